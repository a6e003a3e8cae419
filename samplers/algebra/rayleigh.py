"""The Rayleigh distribution. `data` is (sigma,)."""

import math

import numpy as np

from truedraw.models import Rayleigh
from truedraw.models.aliases import Array

from ..interfaces import Marginal, Target
from ..runtime.compiled import step
from .log_scale import on_log_scale


@step
def _log_density(state: Array, data: Array) -> float:
    return math.log(state[0]) - (state[0] / data[0]) ** 2 / 2 if state[0] > 0 else -math.inf


@step
def _free_log_density(logs: Array, data: Array) -> float:
    return float(2 * logs[0] - (math.exp(logs[0]) / data[0]) ** 2 / 2)


def metropolis(model: Rayleigh, proposal: str = "adaptive") -> Target:
    return on_log_scale(
        proposal,
        _log_density,
        _free_log_density,
        model.layout,
        lambda rng: model.sigma * rng.uniform(0.25, 3, 1),
        np.array([model.sigma]),
    )


def rejection(model: Rayleigh) -> Marginal:
    """The log of x / sigma."""
    return Marginal(
        lambda t: 2 * t - np.exp(2 * t) / 2, model.layout, lambda _, t: [model.sigma * np.exp(t)]
    )


@step
def _log_chi_square(x: float, degrees: float) -> float:
    return (
        (degrees / 2 - 1) * math.log(x) - (x + degrees * math.log(2)) / 2 - math.lgamma(degrees / 2)
    )


@step
def _chi_square(
    rng: np.random.Generator, state: Array, proposed: Array, _: Array
) -> tuple[float, int]:
    """x' ~ chi-square with x degrees of freedom."""
    x = state[0]
    proposed[0] = new = rng.chisquare(x)
    return (_log_chi_square(x, new) - _log_chi_square(new, x) if new > 0 else -math.inf), 0


PROPOSALS = {"chi-square": _chi_square}


def rivals(model: Rayleigh) -> list[str]:
    """Chi-square steps have a size of their own, which suits only these scales."""
    return ["random-walk", *(["chi-square"] if 2 <= model.sigma <= 50 else [])]
