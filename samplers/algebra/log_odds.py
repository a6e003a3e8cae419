"""The binomial proportion, sampled as its log-odds. `data` is (successes, failures)."""

import math

import numpy as np
from scipy import special

from truedraw.models import LogOdds
from truedraw.models.aliases import Array

from ..interfaces import Marginal, Target
from ..runtime.compiled import step


@step
def log_shares(log_odds: float) -> tuple[float, float]:
    """log(p) and log(1 - p), without overflow at any log-odds."""
    log_larger = -math.log(1 + math.exp(-abs(log_odds)))  # as exact as a sum needs, and fast
    return log_larger + min(log_odds, 0.0), log_larger - max(log_odds, 0.0)


@step
def _free_log_density(state: Array, data: Array) -> float:
    log_theta, log_rest = log_shares(state[0])
    log_jacobian = log_theta + log_rest
    return float(data[0] * log_theta + data[1] * log_rest + log_jacobian)


@step
def _log_density(theta: Array, data: Array) -> float:
    if not 0 < theta[0] < 1:
        return -math.inf
    return float(data[0] * math.log(theta[0]) + data[1] * math.log1p(-theta[0]))


def metropolis(model: LogOdds, proposal: str = "adaptive") -> Target:
    """Over gamma for the adaptive proposal, and else over theta."""
    data = np.array([model.successes, model.trials - model.successes], dtype=float)
    centre, scale = math.log((data[0] + 1) / (data[1] + 1)), math.sqrt((1 / (data + 1)).sum())

    def start(rng: np.random.Generator) -> Array:
        return rng.normal(centre, 3 * scale, 1)

    def from_theta(states: Array, out: Array) -> None:
        out[:, 0], out[:, 1] = states[:, 0], special.logit(states[:, 0])

    def from_gamma(states: Array, out: Array) -> None:
        out[:, 0], out[:, 1] = special.expit(states[:, 0]), states[:, 0]

    if proposal != "adaptive":
        return Target(
            _log_density,
            model.layout,
            lambda rng: special.expit(start(rng)),
            data,
            scale * special.expit(centre) * special.expit(-centre),
            from_theta,
            lambda variables: variables[:1],
        )
    return Target(
        _free_log_density,
        model.layout,
        start,
        data,
        scale,
        from_gamma,
        lambda variables: special.logit(variables[:1]),
        one_mode=True,
    )


def rejection(model: LogOdds) -> Marginal:
    """The log-odds measured from their peak, so that a huge count multiplies only small terms."""
    up, down = model.successes + 1, model.trials - model.successes + 1  # with the Jacobian
    p, q = up / (up + down), down / (up + down)

    def complete(_: np.random.Generator, t: Array) -> tuple[Array, Array]:
        gamma = math.log(up / down) + t
        return special.expit(gamma), gamma

    return Marginal(
        lambda t: -up * np.log1p(q * np.expm1(-t)) - down * np.log1p(p * np.expm1(t)),
        model.layout,
        complete,
    )
