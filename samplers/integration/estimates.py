"""Monte Carlo estimates, accumulated in bounded memory."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from truedraw.models import checks
from truedraw.models.aliases import Array

from ..runtime.progress import progress_bar

FEWEST_DRAWS = 10
_BLOCK = 1 << 15


class History(NamedTuple):
    """The estimate and its standard error as the draws grew."""

    draws: Array
    estimate: Array
    standard_error: Array


@dataclass(frozen=True)
class Estimate:
    """An estimate, with an `interval` that holds the truth with probability `prob`.

    `variance` is that of one draw, and `gain` is how many plain Monte Carlo draws one of these is
    worth. `doubts` says why the standard error should not be trusted, if so. `log_estimate`, the
    log of the estimate's size, and `relative_error` survive where the estimate underflows.
    """

    estimate: float
    standard_error: float
    interval: tuple[float, float]
    prob: float
    draws: int
    variance: float
    gain: float
    log_estimate: float
    relative_error: float
    history: History
    doubts: tuple[str, ...] = ()
    coefficients: tuple[float, ...] = ()
    ess: float | None = None
    pareto_k: float | None = None

    @property
    def reliable(self) -> bool:
        return not self.doubts

    def __str__(self) -> str:
        precision = np.clip(np.nan_to_num(self.relative_error, nan=1), 1e-14, 1)
        digits = 3 - math.ceil(math.log10(precision))  # enough to show two of the error's
        value, low, high = (f"{each:.{digits}g}" for each in (self.estimate, *self.interval))
        span = f"{self.prob * 100:g}% interval {low} to {high}"
        if math.isnan(self.standard_error):
            text = f"{value} with no standard error ({span})"
        elif self.standard_error:
            text = f"{value} ± {self.standard_error:.2g} ({span})"
        else:
            text = f"exp({self.log_estimate:.4f} ± {self.relative_error:.2g}) in size"
        text += f", {self.draws:,} draws" + (f", gain {self.gain:.4g}" if self.gain > 0 else "")
        if self.ess:
            text += f", ESS {self.ess:,.0f}, Pareto k {self.pareto_k:.2f}"
        return "\n".join([text, *(f"unreliable: {doubt}" for doubt in self.doubts)])


class Moments:
    """Running means and sums of products of several quantities, about their means.

    Each is held in a unit exp(log_unit) of its own, near its largest value, so that no square
    overflows or underflows.
    """

    def __init__(self, size: int) -> None:
        self.count, self.log_unit = 0, np.full(size, -1e300)
        self.mean, self.products = np.zeros(size), np.zeros((size, size))

    def rescale(self, rows: Array, log_units: Array) -> Array:
        """Rows that came in the given units, in ours, which grow to suit them."""
        sizes = np.abs(rows).max(axis=1)
        log_sizes = np.log(sizes) + log_units
        grown = np.maximum(self.log_unit, log_sizes)
        shrink, self.log_unit = np.exp(self.log_unit - grown), grown
        self.mean *= shrink
        self.products *= np.outer(shrink, shrink)
        return np.asarray(rows / np.where(sizes, sizes * np.exp(grown - log_sizes), 1)[:, None])

    def add(self, rows: Array) -> None:
        size, mean = rows.shape[1], rows.mean(axis=1)
        centred, shift = rows - mean[:, None], mean - self.mean
        self.count += size
        share = size / self.count
        self.products += np.einsum("in,jn->ij", centred, centred)
        self.products += np.outer(shift, shift) * size * (1 - share)
        self.mean += shift * share


@dataclass(frozen=True)
class Reading:
    """An estimate, `offset + value * exp(log_unit)`, and how it depends on the moments.

    To first order, `value` is in error by `slopes` times the errors of the means. `fitted` counts
    the coefficients estimated along the way, and `plain` is the variance of a plain Monte Carlo
    draw, in the square of the same unit.
    """

    value: float
    log_unit: float
    slopes: Array
    plain: float
    offset: float = 0.0
    fitted: int = 0

    def squares(self, moments: Moments) -> float:
        """The residuals' sum of squares, never put below the rounding in it."""
        rounding = 1e-15 * self.slopes**2 @ np.diag(moments.products)
        return float(max(self.slopes @ moments.products @ self.slopes, rounding))

    def variance(self, moments: Moments) -> float:
        return self.squares(moments) / max(moments.count - 1 - self.fitted, 1)

    def error(self, moments: Moments) -> float:
        """The standard error of `value`, which draws that never varied cannot give."""
        variance = self.variance(moments)
        return math.sqrt(variance / moments.count) if variance > 1e-30 else math.nan

    def in_full(self, moments: Moments) -> tuple[float, float]:
        unit = np.exp(self.log_unit)
        return float(self.offset + self.value * unit), float(self.error(moments) * unit)


def _blocks(draws: int) -> Iterator[tuple[int, int]]:
    """Even blocks, so that none is a single point, which SciPy would squeeze."""
    count = -(-draws // _BLOCK)
    return ((i * draws // count, (i + 1) * draws // count) for i in range(count))


def accumulate(
    sample: Callable[[int], tuple[Array, Array]],
    read: Callable[[Moments], Reading],
    moments: Moments,
    *,
    draws: int,
    prob: float,
    progressbar: bool,
) -> Estimate:
    """Feed `moments` from `sample(size)`, which gives a row a quantity and their log units."""
    draws, prob = checks.whole("draws", draws, FEWEST_DRAWS), checks.between("prob", prob, 0, 1)
    marks = np.unique(np.rint(np.geomspace(FEWEST_DRAWS, draws, 40)).astype(np.int64))
    history, log_largest = [], -math.inf
    with progress_bar("draws", draws, progressbar) as advance, np.errstate(all="ignore"):
        for start, stop in _blocks(draws):
            rows = moments.rescale(*sample(stop - start))
            for part in np.split(rows, marks[(marks > start) & (marks < stop)] - start, axis=1):
                moments.add(part)
                reading = read(moments)
                if moments.count in marks:
                    history.append(reading.in_full(moments))
            residuals = np.einsum("i,in->n", reading.slopes, rows) - reading.slopes @ moments.mean
            log_largest = max(log_largest, np.log(np.abs(residuals).max()) + reading.log_unit)
            advance(stop - start)

        (estimate, error), doubts = history[-1], []
        half = error * special.stdtrit(max(draws - 1 - reading.fitted, 1), (1 + prob) / 2)
        dominance = np.exp(2 * (log_largest - reading.log_unit)) / reading.squares(moments)
        if math.isnan(error):
            half = math.inf
            doubts.append("every draw gave the same value, which says nothing of rarer ones")
        elif dominance > 0.1:
            doubts.append(
                f"one draw makes {min(dominance, 1):.0%} of the variance: there are too few draws "
                "where it matters, or the variance is infinite"
            )
        log_size = np.log(abs(reading.value)) + reading.log_unit
        log_size = np.log(abs(estimate)) if reading.offset else log_size
        log_error = np.log(reading.error(moments)) + reading.log_unit
        return Estimate(
            estimate,
            error,
            (float(estimate - half), float(estimate + half)),
            prob,
            draws,
            variance=error * error * draws,
            gain=math.nan if math.isnan(error) else reading.plain / reading.variance(moments),
            log_estimate=float(log_size),
            relative_error=float(np.exp(log_error - log_size)),
            history=History(marks, *np.transpose(history)),
            doubts=tuple(doubts),
        )


def require_finite(name: str, values: Array, x: Array) -> Array:
    if not (finite := np.isfinite(values)).all():
        raise ValueError(f"{name} must be finite; got {values[~finite][0]} at x = {x[~finite][0]}")
    return values
