"""Importance sampling, plain and self-normalised."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from truedraw.models import checks, laws
from truedraw.models.aliases import Array, Distribution, Seed

from ..independent.densities import on_arrays
from ..runtime.compiled import Function
from . import coverage
from .estimates import FEWEST_DRAWS, Estimate, Moments, Reading, accumulate, require_finite
from .surveys import log_density_of

HEAVY = 0.5  # above this Pareto k the weights have no finite variance
_MOST_FITTED = 10**6  # the tail fitted is at most as long as for this many draws, to bound memory


class _Weights:
    """The effective sample size and the upper tail of a stream of log weights."""

    def __init__(self, draws: int) -> None:
        self.count, self.log_sums = 0, np.full(2, -np.inf)
        self.room = math.ceil(15 * min(draws, _MOST_FITTED) ** 0.5)  # five times the tail
        self.largest, self.floor = np.empty(0), -np.inf

    def add(self, log_w: Array, w: Array, log_unit: float) -> None:
        self.count += int(np.count_nonzero(log_w > -np.inf))
        sums = np.log([w.sum(), np.square(w).sum()]) + np.array([1, 2]) * log_unit
        self.log_sums = np.logaddexp(self.log_sums, sums)
        self.largest = np.append(self.largest, log_w[log_w > self.floor])
        if len(self.largest) > 2 * self.room:
            self.largest = np.partition(self.largest, -self.room)[-self.room :]
            self.floor = self.largest[0]

    @property
    def ess(self) -> float:
        return math.exp(2 * self.log_sums[0] - self.log_sums[1]) if self.count else 0.0

    def pareto_k(self) -> float:
        """ArviZ's k for all the weights: `r_eff` makes it fit the same tail from the kept ones."""
        from arviz_stats.base import array_stats

        if self.count < 25:
            return math.nan
        weights = np.exp(self.largest - self.largest.max())[None]
        try:
            with np.errstate(all="ignore"):
                r_eff = weights.size / min(self.count, _MOST_FITTED)
                return float(array_stats.pareto_khat(weights, r_eff=r_eff, tail="right"))
        except ValueError:  # the largest weights are all equal, so there is no tail
            return -math.inf


def _exponentiate(log_w: Array) -> tuple[Array, float]:
    """Weights in units of the largest, and the log of that unit."""
    log_unit = max(float(log_w.max()), -1e300)
    return np.exp(log_w - log_unit), log_unit


def importance(
    function: Function,
    target: Any,
    proposal: Distribution,
    *,
    self_normalised: bool | None = None,
    draws: int = 10_000,
    prob: float = 0.9,
    rng: Seed = None,
    progressbar: bool = False,
) -> Estimate:
    """The mean of a function under `target`, from draws of `proposal` weighted by w = p / q.

    `target` is a SciPy distribution, for which the default is the plain estimate mean(w f), or a
    log density up to a constant, for which it is the self-normalised sum(w f) / sum(w). `ess` and
    `pareto_k` describe the weights that enter the estimate: in the plain one, where f is not 0.

    >>> from scipy import stats
    >>> result = importance(lambda x: x > 4.5, stats.norm(), stats.expon(4.5, 1 / 4.5), rng=1)
    >>> f"{result.estimate:.1e}", result.standard_error / result.estimate < 0.001
    ('3.4e-06', True)
    """
    proposal = laws.as_law(proposal, "proposal")
    f, log_p, log_q = on_arrays(function, "the function"), *map(log_density_of, (target, proposal))
    coverage.require_same_space(target, proposal)
    ratio = not laws.is_distribution(target) if self_normalised is None else self_normalised
    generator = checks.generator(rng)
    weights = _Weights(checks.whole("draws", draws, FEWEST_DRAWS))
    centre = None if ratio else 0.0  # taken off f, so that a large mean cannot swallow its spread

    def sample(size: int) -> tuple[Array, Array]:
        nonlocal centre
        x = laws.draw(proposal, (size,), generator)
        log_w = np.fmax(log_p(x) - log_q(x), -np.inf)
        require_finite("the log weight", np.maximum(log_w, 0), x)
        values = require_finite("the function", np.where(log_w > -np.inf, f(x), 0.0), x)
        if not ratio:
            log_w[values == 0] = -np.inf
        w, log_unit = _exponentiate(log_w)
        weights.add(log_w, w, log_unit)
        if centre is None and w.any():
            heaviest = values[w.argmax()]
            centre = float(heaviest + np.average(values - heaviest, weights=w))
        values -= centre or 0.0
        scale = float(np.abs(values).max()) or 1.0
        values /= scale
        return np.array([w, w * values, w * values**2]), log_unit + np.arange(3) * np.log(scale)

    def read(moments: Moments) -> Reading:
        (_, wf, wff), (_, unit_wf, unit_wff) = moments.mean, moments.log_unit
        w, unit_w = (moments.mean[0], moments.log_unit[0]) if ratio else (1.0, 0.0)
        value, log_unit = wf / w, unit_wf - unit_w
        plain = wff / w * np.exp(unit_wff - unit_w - 2 * log_unit) - value**2
        slopes = np.array([-value * ratio, 1, 0]) / w
        return Reading(value, log_unit, slopes, float(max(plain, 0)), centre or 0.0)

    result = accumulate(sample, read, Moments(3), draws=draws, prob=prob, progressbar=progressbar)
    if centre is None:
        raise ValueError("the target's density is zero at every draw; the proposal must cover it")
    doubts, k = list(result.doubts), weights.pareto_k()
    if k > HEAVY and weights.ess < 0.99 * weights.count:  # k is blind to how little they vary
        doubts.append(
            f"the weights' Pareto k is {k:.2f}, above {HEAVY}, so their variance looks infinite; "
            "use a proposal with heavier tails"
        )
    doubts += coverage.doubts(f, target, proposal, ratio, result)
    return replace(result, doubts=tuple(doubts), ess=weights.ess, pareto_k=k)
