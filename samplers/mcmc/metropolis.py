"""The Metropolis–Hastings engine."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from truedraw.models import Layout, Model, checks, laws
from truedraw.models.aliases import Array, Seed
from truedraw.models.wrapping import as_model, is_model

from .. import registry
from ..interfaces import Target
from ..runtime import starts
from ..runtime.chains import posterior_values, run_chains
from ..runtime.compiled import Function, all_jitted
from ..runtime.mixing import FEWEST_DRAWS, assess, warn_of
from . import proposals, user_functions
from .hopping import between
from .modes import Atlas
from .proposals import Proposal
from .walker import Surface, Walker

MOST_DIMENSIONS = 3000  # each chain keeps a square matrix of this side
_BLOCK_VALUES = 1 << 17  # states wait in the processor's cache until they become draws


class _Chain:
    def __init__(self, target: Target, walkers: list[Walker]) -> None:
        self.target, self.walkers = target, walkers

    def fill(self, out: Array) -> None:
        block = max(1, _BLOCK_VALUES // out.shape[1])
        for start in range(0, max(len(out), 1), block):
            rows = out[start : start + block]
            parts = [walker.walk(len(rows)) for walker in self.walkers]
            with np.errstate(over="ignore"):
                self.target.to_draws(parts[0] if len(parts) == 1 else np.hstack(parts), rows)


def metropolis(
    target: Any,
    proposal: str | Function = "adaptive",
    *,
    step: Any = None,
    draws: int = 1000,
    tune: int | None = None,
    chains: int = 4,
    thin: int | None = None,
    init: starts.Init = None,
    rng: Seed = None,
    cores: int | None = None,
    progressbar: bool = False,
) -> xr.DataTree:
    """Metropolis–Hastings on a built-in model, a `pm.Model` or a log density.

    A log density takes one argument in the form of `init`: a number, a vector or a dict.
    `proposal` is one of:

    - "adaptive", which needs no tuning at any scale, and finds separated modes to hop between;
    - "random-walk": Normal steps of sd `step`, or of a size tuned in warm-up;
    - "gamma-normal" for the Normal model, or "chi-square" for the Rayleigh;
    - a function `proposal(rng, x) -> (new x, log q(x | new) - log q(new | x))`, where `x` is a
      number or the flat vector of all free variables.

    `thin` steps make a draw: by default a third of the dimension if adaptive, and else 1.

    >>> fit = metropolis(lambda x: -0.5 * (x - 3) ** 2, init=0.0, tune=300, draws=500, rng=1)
    >>> round(float(fit.posterior["x"].mean()))
    3
    """
    if step is not None and proposal != "random-walk":
        raise ValueError("step applies only to proposal='random-walk'")
    target = as_model(target) if is_model(target) else target
    name = proposal if isinstance(proposal, str) else "custom"
    density = _as_target(target, proposal, init, chains)
    given = starts.per_chain(init, chains, density.layout)
    if np.ndim(density.data) > 1 and not density.parts:
        raise ValueError("a Target's data must be one flat vector; reshape it inside the density")
    rows = np.array(density.data, dtype=float).reshape(density.parts or 1, -1)
    size = np.size(density.start(np.random.default_rng(0))) // len(rows)
    if size > MOST_DIMENSIONS:
        raise ValueError(
            f"metropolis takes at most {MOST_DIMENSIONS:,} dimensions; got {size:,}. Use NUTS"
        )
    make_proposal = _proposal_maker(proposal, step, target, density, size)
    if thin is None:
        thin = math.ceil(size / 3) if proposal == "adaptive" else 1
    steps = checks.whole("thin", thin)
    warm_up = 2000 + 100 * min(size, 20) if tune is None else checks.whole("tune", tune, 0)

    surfaces = [Surface(density.log_density, data) for data in rows]
    searching = proposal == "adaptive" and warm_up > 0 and not density.one_mode
    atlases: dict[int, Atlas] = {}

    def make_walker(part: int, x: Array, rng: np.random.Generator) -> Walker:
        surface, moves = surfaces[part], make_proposal(x)
        if isinstance(moves, proposals.Adaptive) and searching:
            if part not in atlases:  # the first chain searches for all
                wide = None if density.parts else density.wide
                atlases[part] = Atlas(surface, x, moves.axes, wide, rng, warm_up, steps)
            if len(modes := atlases[part].modes_for(x, rng)) > 1:
                moves = between(modes, surface, rng, warm_up, steps)
        return Walker(surface, moves, x, rng, warm_up, steps)

    def make_chain(rng: np.random.Generator, index: int) -> _Chain:
        parts = _first_state(density, rows, given[index], rng)
        streams = rng.spawn(len(rows)) if len(rows) > 1 else [rng]
        return _Chain(density, list(map(make_walker, range(len(rows)), parts, streams)))

    def summarise(members: Sequence[_Chain]) -> dict[str, Any]:
        walkers = [walker for chain in members for walker in chain.walkers]
        tried, accepted = np.sum([walker.tallies.sum(axis=0) for walker in walkers], axis=0)
        return {
            "proposal": name,
            "acceptance_rate": float(accepted / tried),
            "nan_proposals": sum(walker.undefined for walker in walkers),
            "thin": steps,
            **({"modes": max(len(atlas.modes) for atlas in atlases.values())} if atlases else {}),
        }

    compiled = all_jitted(density.log_density, *([proposal] if callable(proposal) else []))
    fit = run_chains(
        make_chain,
        density.layout,
        name="metropolis",
        draws=draws,
        tune=warm_up,
        chains=chains,
        rng=rng,
        cores=cores if cores is not None or compiled else 1,
        progressbar=progressbar,
        model=target,
        summarise=summarise,
    )
    layout = density.layout
    mixing = assess(posterior_values(fit, layout))
    if fit["posterior"].attrs["acceptance_rate"] == 0 and chains * draws >= FEWEST_DRAWS:
        mixing = replace(mixing, frozen=next(iter(layout.shapes)))
    warn_of(mixing.problems(layout))
    return fit


def _as_target(target: Any, proposal: str | Function, init: starts.Init, chains: int) -> Target:
    """The adaptive proposal works in unconstrained coordinates, and users' own on the variables."""
    own = proposal if callable(proposal) else None
    if isinstance(target, Target):
        return target
    if laws.is_distribution(target) and laws.is_scalar_continuous(law := laws.as_law(target)):
        init = float(law.ppf(0.5)) if init is None else init
        first = starts.per_chain(init, chains, Layout.scalars("x"))[0]
        return user_functions.target(law.logpdf, first, named=False)
    if callable(target) and not isinstance(target, type | Model):
        named = isinstance(init[0] if isinstance(init, list | tuple) and init else init, Mapping)
        whole = not named and user_functions.keeps_whole(own, init)
        return user_functions.target(target, starts.per_chain(init, chains)[0], named, whole)
    model = registry.model_for("metropolis", target, "a log density")
    found: Target = registry.algebra(model, "metropolis", proposal="custom" if own else proposal)
    return found


def _proposal_maker(
    proposal: str | Function, step: Any, model: object, target: Target, size: int
) -> Callable[[Array], Proposal]:
    """A function from a chain's first state to its own proposal."""
    scale = np.broadcast_to(target.scale, size).astype(float)
    if callable(proposal):
        shape = () if size == 1 and () in target.layout.shapes.values() else (size,)
        whole = target.layout.integers == set(target.layout.shapes)

        def custom(x: Array) -> Proposal:
            user_functions.check_proposal(proposal, x, shape, whole)
            return Proposal(user_functions.proposal(proposal, shape, whole))

        return custom
    if proposal == "adaptive":
        return lambda x: proposals.Adaptive(x, np.diag(scale))
    if proposal == "random-walk":
        if step is not None:
            scale = checks.vector("step", step)
            checks.require_each("step", scale, scale > 0, "positive")
            if scale.size not in (1, size):
                raise ValueError(f"step must be one number or {size}; got {scale.size}")
        return lambda _: proposals.random_walk(np.broadcast_to(scale, size), tuned=step is None)
    own = registry.own_proposals(model) if isinstance(model, Model) else {}
    if proposal not in own:
        choices = ", ".join(["adaptive", "random-walk", *own])
        raise ValueError(f"proposal {proposal!r} does not apply here; use one of {choices}")
    return lambda _: Proposal(own[proposal])


def _first_state(
    target: Target, rows: Array, given: Mapping[str, Any], rng: np.random.Generator
) -> Array:
    """A start of finite density that has the given values, split into the target's parts."""

    def variables(state: Array) -> Array:
        target.to_draws(state.reshape(1, -1), out := np.empty((1, target.layout.size)))
        return np.asarray(out[0])

    for _ in range(100):
        state = np.array(target.start(rng), dtype=float).ravel()
        with np.errstate(all="ignore"):
            if given:
                wanted = starts.overlay(target.layout, variables(state), given)
                moved = target.start_at(given) if target.start_at else target.to_state(wanted)
                state = np.array(moved, dtype=float)
            parts = state.reshape(len(rows), -1)
            if np.isfinite(state).all() and all(
                math.isfinite(target.log_density(x.copy(), data))
                for x, data in zip(parts, rows, strict=True)
            ):
                reached = variables(state)
                wanted = starts.overlay(target.layout, reached, given)
                if not np.allclose(reached, wanted, 1e-6, 1e-9 * np.abs(wanted).max(), True):
                    raise ValueError(
                        f"no state has the values of init = {dict(given)}: one breaks a "
                        "constraint, or is determined by other variables"
                    )
                return parts
    where = f"at init = {dict(given)}" if given else "at any of 100 random starts"
    raise ValueError(f"the log density is not finite {where}; give an init inside the support")
