"""Weighted points that stand for a target, found with no help from the proposal's own draws."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import optimize, special, stats

from truedraw.models import laws
from truedraw.models.aliases import Array, Distribution

from ..independent.densities import Curve, Density, as_density, on_arrays
from ..independent.density_grid import fit_grid

_DRAWS = 20_000  # in a survey made of random points
_STRETCHES = 2.0 ** np.arange(7)
_CLIMBS, _CLIMB_STEPS = 3, 50  # searches for a mode from each stretch, and the steps of each
_FARTHEST = 1e12
# A user's mass function may cost more as k grows, as a factorial does. So it is followed only this
# far beyond that multiple of the proposal's draws.
_COUNTS_BEYOND, _COUNTS_TIMES = 4096, 4


@dataclass(frozen=True)
class Survey:
    """Points `x`, the target's log density at each, and the log of the mass that it stands for.

    Mass beyond `horizon` in size is taken to go on for ever.
    """

    x: Array
    log_density: Array
    log_mass: Array
    horizon: float = math.inf


def log_density_of(value: Any) -> Curve:
    """Like `as_density`, but for discrete and multivariate distributions too."""
    if not laws.is_distribution(value) or laws.is_scalar_continuous(law := laws.as_law(value)):
        return as_density(value)
    each = law.logpmf if laws.is_discrete(law) else law.logpdf
    # A distribution of one variable with arrays for parameters has independent elements.
    axes = tuple(range(-np.ndim(law.support()[0]), 0)) if laws.is_univariate(law) else ()
    return Density(on_arrays(lambda x: np.sum(each(x), axis=axes), "the log density"))


def where_defined(curve: Curve, x: Array, otherwise: float) -> Array:
    """A function's values at points where it was never meant to go, and may raise."""
    values = np.full(len(x), otherwise)
    with suppress(Exception):
        return curve(x)
    for i in range(len(x)):
        with suppress(Exception):
            values[i] = curve(x[i : i + 1])[0]
    return values


def surveys(target: Any, proposal: Distribution) -> Iterator[Survey]:
    """Each survey is of the whole target, and each may see what another misses."""
    rng = np.random.default_rng(0)  # the user's stream is left as it was
    law = laws.as_law(target) if laws.is_distribution(target) else None
    example = laws.draw(proposal if law is None else law, (2,), rng)
    discrete, log_p = laws.is_discrete(proposal), log_density_of(target)
    if example.ndim == 1 and discrete:
        typical = np.append(example, laws.draw(proposal, (2,), rng))
        reach = _COUNTS_BEYOND + _COUNTS_TIMES * np.abs(typical).max()
        yield _lattice(log_p, typical, reach if law is None else _FARTHEST)
    elif example.ndim == 1:
        yield _cells(_on_the_line(log_p, proposal))
    if law is not None and (discrete or example.ndim > 1):
        x = laws.draw(law, (_DRAWS,), rng)
        yield Survey(x, log_p(x), np.full(_DRAWS, -math.log(_DRAWS)))
    if example.ndim > 1 and not discrete:
        sources = [proposal] if law is None else [proposal, law]
        with suppress(ValueError):  # SciPy refuses points that are off a simplex or a sphere
            parts = [part for source in sources for part in _stretched(source, _STRETCHES, rng)]
            yield _mixture(log_p, parts + (_at_modes(log_p, parts, rng) if law is None else []))


def _guarded(log_p: Curve) -> Curve:
    return lambda x: where_defined(log_p, x, -np.inf)


def _on_the_line(log_p: Curve, proposal: Distribution) -> Density:
    """The target, to be looked at closely where the proposal ends; or one turn, for an angle."""
    density = log_p if isinstance(log_p, Density) else Density(log_p)
    if not laws.is_univariate(proposal):
        return density
    reach = as_density(proposal)
    if math.isclose(reach.high - reach.low, math.tau):
        x = np.array(reach.landmarks)
        if np.allclose(_guarded(log_p)(x), _guarded(log_p)(x + math.tau)):
            return replace(density, low=reach.low, high=reach.high)
    return replace(density, landmarks=(*density.landmarks, *reach.ends))


def _cells(density: Density) -> Survey:
    """The midpoints of a fitted grid."""
    found = fit_grid(replace(density, function=_guarded(density.function)), strict=False)
    x = (found.x[:-1] + found.x[1:]) / 2
    log_p = found.density(x)
    return Survey(x, log_p, log_p + np.log(np.diff(found.x)), _FARTHEST)


def _lattice(log_p: Curve, examples: Array, reach: float) -> Survey:
    """Values a whole number apart: all where the mass changes fast, and fewer elsewhere."""
    origin, low = examples[0] % 1, -reach
    try:
        log_p(np.array([int(low), 0]))
    except IndexError:  # a table, which would answer for -1 with its last entry
        low = -0.5
    except Exception:
        pass

    def stairs(at: Array) -> Array:
        whole, position = np.unique(np.rint(at).astype(np.int64), return_inverse=True)
        return np.asarray(_guarded(log_p)(whole + origin)[position])

    density = Density(stairs, low, reach, tuple(examples))
    whole = np.unique(np.rint(fit_grid(density, comb=False, strict=False).x).astype(np.int64))
    values = stairs(whole)
    return Survey(whole + origin, values, values + np.log(np.gradient(whole)), reach / 2)


type _Part = tuple[Array, Curve]  # draws, and the log density that they came from


def _stretched(law: Distribution, factors: Array, rng: np.random.Generator) -> list[_Part]:
    """A distribution widened about its centre by each factor."""
    log_density = log_density_of(law)
    draws = laws.draw(law, (len(factors), _DRAWS // (2 * len(_STRETCHES))), rng)
    centre = np.median(draws[0], axis=0)

    def part(x: Array, factor: float) -> _Part:
        wider, log_volume = centre + factor * (x - centre), centre.size * math.log(factor)
        log_density(wider[:2])  # raises if there is no such place
        return wider, lambda at: log_density(centre + (at - centre) / factor) - log_volume

    return list(map(part, draws, factors))


def _at_modes(log_p: Curve, parts: list[_Part], rng: np.random.Generator) -> list[_Part]:
    """Student t distributions at the modes reached by climbing from the parts' draws."""
    if parts[0][0].ndim != 2:
        return []
    found: list[Distribution] = []
    for x, log_r in parts:
        promising = np.argmax(_guarded(log_p)(x) - log_r(x))
        for start in x[[promising, *range(_CLIMBS - 1)]]:
            with suppress(Exception):  # a climb that fails has found nothing
                top = optimize.minimize(
                    lambda at: -log_p(at[None])[0], start, options={"maxiter": _CLIMB_STEPS}
                )
                law = stats.multivariate_t(top.x, (top.hess_inv + top.hess_inv.T) / 2, df=4)
                new = all(each.logpdf(top.x) < each.logpdf(each.loc) - 1 for each in found)
                if new and np.isfinite(top.fun) and len(top.x) > 1:
                    found.append(law)
    return [part for law in found for part in _stretched(law, _STRETCHES[:1], rng)]


def _mixture(log_p: Curve, parts: list[_Part]) -> Survey:
    """Importance sampling from all the parts at once."""
    x = np.concatenate([draws for draws, _ in parts])
    log_rate = special.logsumexp([log_r(x) + math.log(len(own)) for own, log_r in parts], axis=0)
    values = _guarded(log_p)(x)
    return Survey(x, values, values - log_rate)
