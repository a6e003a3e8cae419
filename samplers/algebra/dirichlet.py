"""The Dirichlet–multinomial model, on the counts summed within each label.

A cell's weight is its concentration plus its count: the density is the product of pi^(weight - 1).
"""

import math

import numpy as np
from scipy import special

from truedraw.models import DirichletMultinomial
from truedraw.models.aliases import Array

from ..interfaces import Conditionals, Target
from ..runtime.compiled import step
from . import any_model
from .log_odds import log_shares

NOT_OFFERED = {"cavi": "its one factor would be the closed form itself"}


def _weights(model: DirichletMultinomial) -> Array:
    return np.array(model.totals + model.concentration, ndmin=2)


def _dispersed(weights: Array, rng: np.random.Generator) -> Array:
    rough = (weights + 1) * rng.lognormal(0, np.minimum(1, 3 / np.sqrt(weights + 1)))
    return np.asarray(rough / rough.sum(axis=1, keepdims=True))


def _on_simplex(pi: Array) -> bool:
    return bool((pi >= 0).all() and np.allclose(pi.sum(axis=-1), 1, rtol=0, atol=1e-9))


@step
def _split(rng: np.random.Generator, a: float, b: float) -> tuple[float, float]:
    """A Beta(a, b) draw and its complement, each accurate however small."""
    if min(a, b) >= 1:
        first, second = rng.standard_gamma(a), rng.standard_gamma(b)
        return first / (first + second), second / (first + second)
    log_odds = math.log(rng.standard_gamma(a + 1) / rng.standard_gamma(b + 1))
    log_odds += rng.standard_exponential() / b - rng.standard_exponential() / a
    log_first, log_second = log_shares(log_odds)
    return math.exp(log_first), math.exp(log_second)


@step
def _redraw_pairs(rng: np.random.Generator, pi: Array, data: Array) -> None:
    # `data` is the number of cells, every cell's weight, and each label's fullest cell. Pairing
    # with that cell gives an empty one something to share; a random partner spreads mass faster.
    cells = int(data[0])
    for i in range(len(pi)):
        label = i // cells
        pick = int(2 * cells * rng.random())
        j = label * cells + (pick if pick < cells else int(data[1 + len(pi) + label]))
        if j == i:
            j = label * cells + (i + 1) % cells
        total = pi[i] + pi[j]
        first, second = _split(rng, data[1 + i], data[1 + j])
        pi[i], pi[j] = total * first, total * second
    for start in range(0, len(pi), cells):  # rounding errors must not pile up
        total = 0.0
        for i in range(start, start + cells):
            total += pi[i]
        for i in range(start, start + cells):
            pi[i] /= total


def gibbs(model: DirichletMultinomial) -> Conditionals:
    """Take two cells at a time, and redraw the split of their total from its Beta conditional."""
    weights = _weights(model)
    return Conditionals(
        {"pi": _redraw_pairs},
        model.layout,
        lambda rng: _dispersed(weights, rng),
        np.concatenate([weights.shape[1:], weights.ravel(), weights.argmax(axis=1)]),
        lambda state: _on_simplex(state.reshape(weights.shape)),
        tune=300,
    )


@step
def _log_density(sticks: Array, weights: Array) -> float:
    """Over each cell's log-odds against all later cells. The Jacobian is the product of all pi."""
    total, log_left = 0.0, 0.0
    for i in range(len(sticks)):
        log_share, log_rest = log_shares(sticks[i])
        total += weights[i] * (log_left + log_share)
        log_left += log_rest
    return float(total + weights[-1] * log_left)


def metropolis(model: DirichletMultinomial, proposal: str = "adaptive") -> Target:
    """Each label's simplex is an independent part, in stick-breaking coordinates."""
    if proposal == "custom":
        return any_model.metropolis(model, proposal)
    weights = _weights(model)
    labels, cells = weights.shape

    def to_draws(states: Array, out: Array) -> None:
        sticks = states.reshape(len(states), labels, cells - 1)
        log_pi = np.zeros((len(states), labels, cells))
        log_pi[..., 1:] = np.cumsum(special.log_expit(-sticks), axis=-1)
        log_pi[..., :-1] += special.log_expit(sticks)
        np.exp(log_pi.reshape(out.shape), out=out)

    def to_sticks(pi: Array) -> Array:
        pi = pi.reshape(weights.shape)
        later = np.cumsum(pi[:, :0:-1], axis=1)[:, ::-1]
        return np.asarray(np.log(pi[:, :-1] / later) if _on_simplex(pi) else later * math.nan)

    return Target(
        _log_density,
        model.layout,
        lambda rng: to_sticks(_dispersed(weights, rng)),
        weights,
        0.3,
        to_draws,
        to_sticks,
        parts=labels,
        one_mode=True,
    )
