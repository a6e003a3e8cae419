"""The g² model, on its sufficient statistics.

`data` is (n, sum of squares, sum of logs, a0, theta0, a), with NaN for an unknown a.
"""

import math

import numpy as np

from truedraw.models import G2, NotApplicableError
from truedraw.models.aliases import Array
from truedraw.models.builtin.g_squared import LOG_SHAPE_MEAN, LOG_SHAPE_SD

from ..interfaces import Conditionals, Marginal, Target
from ..runtime.compiled import accepts, kernel, step
from .log_gamma import log_gamma_density, stirling_error
from .log_scale import on_log_scale

NOT_OFFERED = {
    "cavi": "with a known it would be the closed form, and a's factor has no standard form"
}


def _spread(model: G2) -> float:
    """The log of the arithmetic over the geometric mean of y², with the prior's theta0² added."""
    n, squares, logs = model.statistics
    return math.log((model.theta0**2 + squares) / n) - 2 * logs / n


def _data(model: G2) -> Array:
    return np.array([*model.statistics, model.a0, model.theta0, model.a or math.nan])


def _dispersed(model: G2, rng: np.random.Generator) -> Array:
    n, squares, _ = model.statistics
    a = model.a or 2 * rng.lognormal(0, 0.5)
    reach = min(0.5, 3 / math.sqrt(model.a0 + n * a))
    theta = math.sqrt((model.a0 + n * a) / (model.theta0**2 + squares)) * rng.lognormal(0, reach)
    return np.array([theta, a][: model.layout.size])


@step
def _shape_terms(a: float, data: Array) -> float:
    """The terms of the log density of log(a) that are free of theta."""
    prior = -(((math.log(a) - LOG_SHAPE_MEAN) / LOG_SHAPE_SD) ** 2) / 2
    return float(2 * a * data[2] - data[0] * math.lgamma(a) + prior)


@step
def _free_log_density(logs: Array, data: Array) -> float:
    """The log density of log(theta), and of log(a) if that is unknown."""
    n, squares, a0, theta0 = data[0], data[1], data[3], data[4]
    a = math.exp(logs[1]) if len(logs) == 2 else data[5]
    total = 2 * (a0 + n * a) * logs[0] - (theta0**2 + squares) * math.exp(2 * logs[0])
    return float(total + _shape_terms(a, data) if len(logs) == 2 else total)


@kernel
def _log_density(state: Array, data: Array) -> float:
    if state.min() <= 0:
        return -math.inf
    logs = np.log(state)
    return float(_free_log_density(logs, data) - logs.sum())


def _require_digits(model: G2) -> None:
    """The log density has terms as large as n a, and an unknown a is near 1 / (2 spread)."""
    if model.y.size * (model.a or 0.5 / max(_spread(model), 1e-30)) > 1e12:
        raise NotApplicableError("the shape is so large that rounding would swamp the log density")


def metropolis(model: G2, proposal: str = "adaptive") -> Target:
    _require_digits(model)
    return on_log_scale(
        proposal,
        _log_density,
        _free_log_density,
        model.layout,
        lambda rng: _dispersed(model, rng),
        _data(model),
    )


@step
def _collapsed(a: float, data: Array) -> float:
    """The log density of log(a) with theta integrated out."""
    shape = data[3] + data[0] * a
    log_rate = math.log(data[4] ** 2 + data[1])
    return float(_shape_terms(a, data) + math.lgamma(shape) - shape * log_rate)


@step
def _move_a(rng: np.random.Generator, state: Array, data: Array) -> None:
    # Given theta, a large shape could hardly move, so its step integrates theta out. The sd of
    # log(a) is then near sqrt(1.5 / n); mixing step sizes covers priors that make it less.
    size = (3.0 if rng.random() < 0.7 else 0.7) / math.sqrt(data[0] + 1)
    a = state[1] * math.exp(size * rng.standard_normal())
    if accepts(_collapsed(a, data) - _collapsed(state[1], data), 0.0, rng.standard_exponential()):
        state[1] = a


@step
def _draw_theta(rng: np.random.Generator, state: Array, data: Array) -> None:
    gamma = rng.standard_gamma(data[3] + data[0] * state[1])
    state[0] = math.sqrt(gamma / (data[4] ** 2 + data[1]))


def gibbs(model: G2) -> Conditionals:
    """A Metropolis step for a, then theta | a from its g² conditional."""
    if model.a is not None:
        raise NotApplicableError(
            "with a known there is one block, so Gibbs would be the closed form and prove nothing"
        )
    _require_digits(model)
    return Conditionals(
        {"a": _move_a, "theta": _draw_theta},
        model.layout,
        lambda rng: _dispersed(model, rng),
        _data(model),
        lambda state: state.min() > 0,
        tune=1000 + int(20 * math.sqrt(model.y.size)),  # steps shrink as n grows; the way does not
        proposed="a",
    )


def rejection(model: G2) -> Marginal:
    """log(theta²) measured from its peak; or log(a) with theta integrated out, then theta | a."""
    n, squares, _, a0, theta0, known = _data(model)
    rate = theta0**2 + squares
    if model.a is not None:
        shape = a0 + n * known
        return Marginal(
            lambda t: log_gamma_density(t, shape),
            model.layout,
            lambda _, t: [math.sqrt(shape / rate) * np.exp(t / 2)],
        )
    if (spread := _spread(model)) < 1e-9:
        raise NotApplicableError("y is so nearly constant that rounding would decide a's density")

    def log_density(log_a: Array) -> Array:
        """`_collapsed`, with the huge terms of its log-gammas cancelled by Stirling's formula."""
        total = n * (a := np.exp(log_a))
        prior = -(((log_a - LOG_SHAPE_MEAN) / LOG_SHAPE_SD) ** 2) / 2
        leading = total * (np.log1p(a0 / total) - spread) + (a0 - 0.5) * np.log1p(total / a0)
        rest = stirling_error(a0 + total) + n * (log_a / 2 - stirling_error(a))
        return np.asarray(np.where(np.abs(log_a) < 300, prior + leading + rest, -np.inf))

    def complete(rng: np.random.Generator, log_a: Array) -> tuple[Array, Array]:
        a = np.exp(log_a)
        return np.sqrt(rng.standard_gamma(a0 + n * a) / rate), a

    return Marginal(log_density, model.layout, complete)
