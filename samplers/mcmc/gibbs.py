"""The Gibbs engine."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from numba import types

from truedraw.models import as_model, checks
from truedraw.models.aliases import Array, Seed

from .. import registry
from ..interfaces import Conditionals, names_in, update_label
from ..runtime import starts
from ..runtime.chains import run_chains
from ..runtime.compiled import MATRIX, RNG, VECTOR, Function, all_jitted, bind, in_turn
from . import user_functions

_SWEEP = types.FunctionType(types.none(RNG, VECTOR, VECTOR))
_SIGNATURE = types.none(_SWEEP, RNG, VECTOR, VECTOR, types.intp, MATRIX)


def _loop(
    sweep: Function, rng: np.random.Generator, state: Array, data: Array, thin: int, out: Array
) -> None:
    for row in range(len(out)):
        for _ in range(thin):
            sweep(rng, state, data)
        for column in range(len(state)):
            out[row, column] = state[column]


@dataclass
class _Chain:
    sampler: Conditionals
    loop: Function
    rng: np.random.Generator
    state: Array
    data: Array
    thin: int
    windows: Iterator[int]
    left: float = 0  # of the draws in the present window of warm-up

    def fill(self, out: Array) -> None:
        done = 0
        while done < len(out):
            self.left = self.left or next(self.windows, math.inf)
            count = int(min(self.left, len(out) - done))
            self._run(out[done : done + count])
            done, self.left = done + count, self.left - count
        if self.sampler.complete and done:
            self.sampler.complete(out)

    def _run(self, out: Array) -> None:
        before = self.state.copy()
        self.loop(self.rng, self.state, self.data, self.thin, out)
        if not np.isfinite(self.state).all():
            culprit = self._first_undefined(np.vstack([before, out]))
            raise ValueError(
                f"the update of {culprit} gave NaN or infinity; check it and the start"
            )

    def _first_undefined(self, states: Array) -> str:
        """The earliest update in the first sweep that left a variable undefined."""
        values = self.sampler.layout.split(states[np.isfinite(states).all(axis=1).argmin()])
        labels = (
            update_label(key)
            for key in self.sampler.updates
            if not all(np.isfinite(values.get(name, 0)).all() for name in names_in(key))
        )
        return next(labels, "a variable")


def conditionals(model: Any) -> Conditionals:
    """The named updates that `gibbs` runs on a model, each of which can be run alone.

    >>> from truedraw.models import Normal
    >>> sampler, rng = conditionals(Normal([1, 2, 6])), np.random.default_rng(1)
    >>> list(sampler.updates), float(sampler.run("mu", rng, {"mu": 0, "sigma2": 4})["sigma2"])
    (['mu', 'sigma2'], 4.0)
    """
    sampler: Conditionals = registry.algebra(as_model(model), "gibbs")
    return sampler


def gibbs(
    model: Any,
    *,
    draws: int = 1000,
    tune: int | None = None,
    chains: int = 4,
    thin: int | None = None,
    init: starts.Init = None,
    rng: Seed = None,
    cores: int | None = None,
    progressbar: bool = False,
) -> xr.DataTree:
    """Draw each variable in turn from its full conditional.

    `model` is a `pm.Model`, whose updates are worked out as `derive` shows them; a built-in model;
    or a dict from each variable's name to a function
    `conditional(rng, state)` that returns its new value given the others in `state`. A tuple of
    names updates a block. The dict form needs `init`, and runs compiled if every function is
    jitted. `tune` draws (1000, unless the model says otherwise) go to `warmup_posterior`.

    >>> rho, sd = 0.6, 0.8
    >>> fit = gibbs(
    ...     {"a": lambda rng, s: rng.normal(rho * s["b"], sd),
    ...      "b": lambda rng, s: rng.normal(rho * s["a"], sd)},
    ...     init={"b": 0.0}, draws=500, rng=1)
    >>> fit.posterior["a"].shape
    (4, 500)
    """
    if isinstance(model, Mapping):
        sampler = user_functions.conditionals(model, starts.per_chain(init, chains)[0])
    elif isinstance(model, Conditionals):
        sampler = model
    else:
        model = registry.model_for("gibbs", model, "a dict of conditionals")
        sampler = conditionals(model)
    sweep = sampler.whole or in_turn(*sampler.updates.values())
    given = starts.per_chain(init, chains, sampler.layout)
    sweeps = sampler.thin if thin is None else checks.whole("thin", thin)
    warm_up = sampler.tune if tune is None else checks.whole("tune", tune, 0)

    def make_chain(rng: np.random.Generator, index: int) -> _Chain:
        state = starts.overlay(sampler.layout, sampler.start(rng), given[index])
        if not sampler.supports(state):
            raise ValueError(f"init is outside the model's support: {dict(given[index])}")
        loop = bind(_loop, _SIGNATURE, sweep)
        data = np.array(sampler.data, dtype=float).ravel()
        return _Chain(sampler, loop, rng, state, data, sweeps, sampler.warm_up(data, warm_up))

    fit = run_chains(
        make_chain,
        sampler.layout,
        name="gibbs",
        draws=draws,
        tune=warm_up,
        chains=chains,
        rng=rng,
        cores=cores if cores is not None or all_jitted(sweep) else 1,
        progressbar=progressbar,
        model=model,
        summarise=lambda _: {
            "thin": sweeps,
            "updates": ", ".join(map(update_label, sampler.updates)),
        },
    )
    if sampler.proposed and sweeps == 1 and draws > 1:
        values = fit["posterior"][sampler.proposed].to_numpy()
        fit["posterior"].attrs["acceptance_rate"] = float(np.mean(values[:, 1:] != values[:, :-1]))
    return fit
