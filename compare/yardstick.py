"""A reference made ready to measure one set of draws: its cuts, scores and own error."""

import zlib
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from truedraw.models import Exact, Layout
from truedraw.models.base import Distribution
from truedraw.models.checks import Array

from . import censoring, scores
from .draws import Draws


@dataclass(frozen=True)
class Yardstick:
    """Rows are the parameters, then any of the closed form's pivots that are not parameters.

    `sample` holds the reference's own binned draws. It is None where the probabilities are exact,
    and then the rows `joint` are independent under the reference. `strays` bounds, for each
    parameter, the chance that right draws reach as far out as these did.
    """

    labels: list[str]
    cuts: Array
    probabilities: Array
    bins: Array
    joint: Array
    strays: Array
    sample: Array | None = None
    information: Array | float = 1.0  # the share left after rounding
    tables: Array = field(init=False)

    def __post_init__(self) -> None:
        same = self.sample is None  # exact probabilities are alike in every row
        tables = scores.score_tables(self.probabilities[:1] if same else self.probabilities)
        self.__dict__["tables"] = np.broadcast_to(tables, (len(self.bins), *tables.shape[1:]))


def seed_from(values: Array) -> int:
    """A seed that the draws decide, so that a verdict repeats yet shares no luck with others."""
    return zlib.crc32(values[0, 0, -1000:].tobytes())


def _quantiles(laws: list[Distribution]) -> Array:
    parts = [law.ppf(scores.LEVELS[1:].reshape(-1, *[1] * _rank(law))) for law in laws]
    inner = np.concatenate([part.reshape(len(part), -1).T for part in parts])
    return np.insert(inner, 0, -np.inf, axis=1)


def _rank(law: Distribution) -> int:
    return np.ndim(law.support()[0])


def from_exact(draws: Draws, exact: Exact, ess: float, derived: bool = False) -> Yardstick:
    """Exact probabilities where the draws are fine enough for them; else simulated draws."""
    layout, values = draws.layout, draws.values
    lost = censoring.detect(values)
    laws = [exact.marginals[name] for name in layout.shapes if name in exact.marginals]
    strays = _exact_strays(draws, laws, lost) if laws else None
    whole = len(layout.shapes) == len(exact.layout.shapes)
    if laws and (layout.size == 1 or (whole and not derived)):
        with np.errstate(all="ignore"):
            if found := _analytic(draws, exact if whole else None, laws, lost):
                labels, cuts, bins, joint = found
                probabilities = np.diff(scores.LEVELS, prepend=0, append=1)
                assert strays is not None
                every = np.broadcast_to(probabilities, (len(bins), scores.BINS))
                return Yardstick(labels, cuts, every, bins, joint, strays)
    size = int(max(4000, min(max(20_000, 10 * ess), 1e6, 1e7 / layout.size)))
    simulated = exact.sample((4, size // 4), np.random.default_rng(seed_from(values)))
    return from_sample(draws, Draws.of(simulated, layout).values, size, strays)


def _analytic(
    draws: Draws, exact: Exact | None, laws: list[Distribution], lost: censoring.Censoring
) -> tuple[list[str], Array, Array, Array] | None:
    """Labels, cuts, bins and independent rows; None if rounding could bias them visibly."""
    labels, cuts, count = draws.layout.labels(), _quantiles(laws), draws.values[0].size
    gaps = np.diff(cuts[:, 1:], axis=1)
    blur = lost.half_step(cuts[:, 1:]) * np.sqrt(count)
    if any(hasattr(law, "pmf") for law in laws) or not (blur[:, 1:] < 2 * gaps).all():
        return None
    if not (blur[:, :-1] < 2 * gaps).all():
        return None
    bins = scores.to_bins(draws.values, cuts)
    if exact is None or exact.pivots is None:
        return labels, cuts, bins, np.arange(len(labels))

    def pivots_of(values: Array) -> Draws:
        pivots = exact.to_pivots(Draws(values, draws.layout).variables())
        return Draws.of(pivots, Layout({name: v.shape[2:] for name, v in pivots.items()}))

    pivots, pivot_cuts = pivots_of(draws.values), _quantiles(list(exact.pivots.values()))
    if not (np.diff(pivot_cuts, axis=1) > 0).all() or not np.isfinite(pivot_cuts[:, 1:]).all():
        return None
    pivot_bins = scores.to_bins(pivots.values, pivot_cuts)
    # A pivot can magnify rounding, so see how far a magnified rounding error moves it.
    few = draws.values[:, :1, -32:]
    signs = np.random.default_rng(0).choice([-1.0, 1.0], few.shape)
    shaken = pivots_of(few + signs * lost.half_step(few) * count**0.25).values
    moved = scores.to_bins(shaken, pivot_cuts) - pivot_bins[:, :1, -32:].astype(float)
    if (np.square(moved).mean(axis=(1, 2)) > 2).any():
        return None
    rows = {label: row for row, label in enumerate(labels)}
    names = pivots.layout.labels()
    new = [index for index, name in enumerate(names) if name not in rows]
    joint = np.array([rows.setdefault(name, len(rows)) for name in names])
    return list(rows), np.vstack([cuts, pivot_cuts[new]]), np.vstack([bins, pivot_bins[new]]), joint


def _exact_strays(draws: Draws, laws: list[Distribution], lost: censoring.Censoring) -> Array:
    """A union bound, which holds under any autocorrelation. Early draws may be warm-up."""
    late = draws.values[:, :, draws.values.shape[2] // 2 :]
    ends = np.stack([late.min(axis=(1, 2)), late.max(axis=(1, 2))], axis=1)
    low, high = (ends + [8, -8] * np.maximum(lost.half_step(ends) / 8, lost.noise * abs(ends))).T
    low, high = draws.layout.split(low), draws.layout.split(high)
    with np.errstate(all="ignore"):
        beyond = {
            name: np.minimum(law.cdf(low[name]), law.sf(high[name]))
            for name, law in zip(draws.layout.shapes, laws, strict=True)
        }
    return np.asarray(np.nan_to_num(2 * late[0].size * draws.layout.join(beyond), nan=1.0))


def from_sample(draws: Draws, sample: Array, ess: float, strays: Array | None = None) -> Yardstick:
    """Cut at the quantiles of reference draws, with both sets censored alike."""
    lost, lost_there = censoring.detect(draws.values), censoring.detect(sample)
    values, censored = (lost.apply(lost_there.apply(each)) for each in (draws.values, sample))
    ordered = np.sort(censored.reshape(len(censored), -1), axis=1)
    cuts = ordered[:, (np.maximum(scores.LEVELS, scores.LEVELS[1]) * ordered.shape[1]).astype(int)]
    # Two programs may spell the same discrete value a bit or two apart.
    slack = 2.0**-50 * np.abs(cuts) + 1e-300
    cuts[:, 0] -= slack[:, 0]
    cuts[:, 1:] += slack[:, 1:]
    sample_bins = scores.to_bins(censored, cuts)
    probabilities = scores.shares(sample_bins)
    if strays is None:
        strays = _sample_strays(values, ordered[:, 0], ordered[:, -1], ess)
    # Rounding hides shifts, whereas a discrete reference or underflow has nothing more to show.
    rounded = (lost.unit[:, 0] > 0) | np.isfinite(lost.digits[:, 0])
    information = np.ones(len(values))
    for row in np.flatnonzero(rounded):
        before = np.unique(sample[row].ravel()[:20_000], return_counts=True)[1]
        information[row] = _information(probabilities[row]) / _information(before / before.sum())
    bins, rows = scores.to_bins(values, cuts), np.arange(len(values))
    return Yardstick(
        draws.layout.labels(), cuts, probabilities, bins, rows, strays, sample_bins, information
    )


def _information(probabilities: Array) -> float:
    """The variance of the normal score once it is known only by its bin."""
    p = probabilities[probabilities > 0]
    bell = np.exp(-(special.ndtri(np.clip(np.append(0, p.cumsum()), 0, 1)) ** 2) / 2)
    return float(np.sum(np.diff(bell) ** 2 / p) / (2 * np.pi) + 1e-9)


def _sample_strays(values: Array, low: Array, high: Array, ess: float) -> Array:
    """Markov's bound on every chain spending most of its time outside the reference's range.

    The chance of lying so many ranges beyond it is taken from a tail as heavy as the Cauchy's.
    """
    late = values[:, :, values.shape[2] // 2 :]
    low, high = low[:, None, None], high[:, None, None]
    outside = np.flatnonzero(((late < low) | (late > high)).mean(axis=2).min(axis=1) > 0.5)
    strays = np.ones(len(values))
    for row in outside:
        gap = np.median(np.maximum(low[row] - late[row], late[row] - high[row]), axis=1)
        width = max((high[row] - low[row]).item(), 1e-9 * abs(high[row].item()), 1e-300)
        with np.errstate(over="ignore"):
            strays[row] = np.minimum(1, 16 / ess / (1 + gap / width))[:4].prod()
    return strays
