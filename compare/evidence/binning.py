"""A reference made ready to measure one set of draws: its cuts, scores and own error."""

import math
import zlib
from dataclasses import dataclass, field, replace

import numpy as np

from truedraw.models import Exact, Layout
from truedraw.models.aliases import Array, Distribution
from truedraw.models.laws import is_discrete

from ..draws import censoring
from ..draws.censoring import Censoring
from ..draws.fits import Fit
from ..draws.forms import Draws
from ..draws.screening import Doubt
from ..references.kinds import ExactReference, Reference
from . import extremes, scores
from .extremes import Extreme

COARSEST = 0.35  # rounding error, in sds: that of a step of 1.2 sds


@dataclass(frozen=True)
class BinnedDraws:
    """Rows are the parameters, then any of the closed form's pivots that are not parameters.

    `sample` holds the reference's own binned draws. It is None where the probabilities are exact,
    and then the rows `joint` are independent under the reference. `values` has each row's draws.
    """

    labels: list[str]
    cuts: Array
    probabilities: Array
    bins: Array
    joint: Array
    values: list[Array]
    parameters: int
    extremes: list[Extreme]
    doubts: list[Doubt]
    sample: Array | None = None
    sample_ess: float = math.inf
    blur: float = 0.0  # the largest rounding error, in sds
    tables: Array = field(init=False)

    def __post_init__(self) -> None:
        same = self.sample is None  # exact probabilities are alike in every row
        tables = scores.score_tables(self.probabilities[:1] if same else self.probabilities)
        self.__dict__["tables"] = np.broadcast_to(tables, (len(self.bins), *tables.shape[1:]))

    def only(self, rows: list[int], values: list[Array]) -> "BinnedDraws":
        """Some rows, with other draws in place of theirs."""
        bins = scores.to_bins(np.array(values), self.cuts[rows])
        sample = None if self.sample is None else self.sample[rows]
        labels, everyone = [self.labels[row] for row in rows], np.arange(len(rows))
        return BinnedDraws(
            labels,
            self.cuts[rows],
            self.probabilities[rows],
            bins,
            everyone,
            values,
            len(rows),
            [],
            [],
            sample,
            self.sample_ess,
        )


def seed_from(values: Array) -> int:
    """A seed that the draws decide, so that a verdict repeats yet shares no luck with others."""
    return zlib.crc32(values[0, 0, -1000:].tobytes())


def _quantiles(laws: list[Distribution]) -> Array:
    parts = [law.ppf(scores.LEVELS[1:].reshape(-1, *[1] * _rank(law))) for law in laws]
    inner = np.concatenate([part.reshape(len(part), -1).T for part in parts])
    return np.insert(inner, 0, -np.inf, axis=1)


def _rank(law: Distribution) -> int:
    return np.ndim(law.support()[0])


def bin_against(reference: Reference, fit: Fit) -> BinnedDraws:
    draws = fit.independent
    if isinstance(reference, ExactReference):
        lost, exact = censoring.detect(draws.values), reference.exact
        tied = not reference.derived.isdisjoint(draws.layout.shapes)
        binned = _from_exact(draws, exact, lost, fit.ess, tied)
        stretches = extremes.after_start(fit.draws, fit.warmup, fit.searched)
        outside = extremes.impossible(stretches, *_bounds(exact, draws.layout), lost)
        return replace(binned, extremes=outside + binned.extremes)
    sample = reference.fit.independent
    if sample.layout.shapes.keys() != draws.layout.shapes.keys():
        sample = Draws.of(sample.variables(), draws.layout)
    # The reference's draws may have been rounded as well.
    values = censoring.detect(sample.values).of_reference(sample.values).apply(draws.values)
    lost, ess = censoring.detect(draws.values), (fit.ess, reference.ess)
    return _sampled(Draws(values, draws.layout), sample.values, lost, ess, None)


def _bounds(exact: Exact, layout: Layout) -> tuple[Array, Array]:
    known = {name: law.support() for name, law in exact.marginals.items()} | dict(exact.bounds)
    low, high = (
        layout.join(
            {x: np.broadcast_to(known[x][end], shape) for x, shape in layout.shapes.items()}
        )
        for end in (0, 1)
    )
    return low, high


def _from_exact(
    draws: Draws, exact: Exact, lost: Censoring, ess: float, derived: bool
) -> BinnedDraws:
    """Exact probabilities where the draws are fine enough for them; else simulated draws."""
    layout, values = draws.layout, draws.values
    laws = [exact.marginals[name] for name in layout.shapes if name in exact.marginals]
    odd = extremes.under_laws(draws, laws, lost, ess) if laws else None
    whole = len(layout.shapes) == len(exact.layout.shapes)
    rng = np.random.default_rng(seed_from(values))
    if odd is not None and (layout.size == 1 or (whole and not derived)):
        with np.errstate(all="ignore"):
            found = _analytic(draws, exact if whole else None, laws, lost)
        if found:
            labels, cuts, bins, joint, rows = found
            shares = np.tile(np.diff(scores.LEVELS, prepend=0, append=1), (len(bins), 1))
            doubts = _resampled(values)
            if layout.size > len(layout.shapes):
                doubts += _broken_sums(draws, Draws.of(exact.sample((1, 4), rng), layout), lost)
            return BinnedDraws(labels, cuts, shares, bins, joint, rows, layout.size, odd, doubts)
    size = int(max(4000, min(max(20_000, 10 * ess), 1e6, 1e7 / layout.size)))
    simulated = Draws.of(exact.sample((4, size // 4), rng), layout)
    return _sampled(draws, simulated.values, lost, (ess, size), odd)


def _resampled(values: Array) -> list[Doubt]:
    """A continuous variable never returns to a value, unless its draws were copied or resampled."""
    if not censoring.recurs_irregularly(values[0]):
        return []
    problem = "many draws are copies of others, out of order, so their Monte Carlo error is unknown"
    return [Doubt(problem, "Give each chain as it was drawn, not resampled or shuffled.")]


def _analytic(
    draws: Draws, exact: Exact | None, laws: list[Distribution], lost: Censoring
) -> tuple[list[str], Array, Array, Array, list[Array]] | None:
    """Labels, cuts, bins, independent rows and values; None if rounding could bias them visibly."""
    labels, cuts, count = draws.layout.labels(), _quantiles(laws), draws.values[0].size
    gaps = np.diff(cuts[:, 1:], axis=1)
    blur = lost.half_step(cuts[:, 1:]) * np.sqrt(count)
    if any(map(is_discrete, laws)) or not (blur[:, 1:] < 2 * gaps).all():
        return None
    if lost.lattices or not (blur[:, :-1] < 2 * gaps).all():
        return None
    bins = scores.to_bins(draws.values, cuts)
    if exact is None or exact.pivots is None:
        return labels, cuts, bins, np.arange(len(labels)), list(draws.values)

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
    cuts, bins = np.vstack([cuts, pivot_cuts[new]]), np.vstack([bins, pivot_bins[new]])
    return list(rows), cuts, bins, joint, [*draws.values, *(pivots.values[i] for i in new)]


def _sampled(
    draws: Draws,
    sample: Array,
    lost: Censoring,
    ess: tuple[float, float],
    odd: list[Extreme] | None,
) -> BinnedDraws:
    """Cut at the quantiles of reference draws, once they are censored like these.

    `ess` is that of the draws and of the sample, and `odd` what exact marginals have shown.
    """
    labels, units, lost = draws.layout.labels(), lost.unit[:, 0], lost.given(sample)
    values, censored = censoring.unify_constants(lost.apply(draws.values), lost.apply(sample))
    ordered = np.sort(censored.reshape(len(censored), -1), axis=1)
    cuts = ordered[:, (np.maximum(scores.LEVELS, scores.LEVELS[1]) * ordered.shape[1]).astype(int)]
    # Two programs may spell the same discrete value a bit or two apart.
    slack = censoring.DOUBLE_NOISE * np.abs(cuts) + 1e-300
    cuts[:, 0] -= slack[:, 0]
    cuts[:, 1:] += slack[:, 1:]
    sample_bins = scores.to_bins(censored, cuts)

    doubts, blur = [], censoring.blur(sample, censored)
    if blur.max() > COARSEST:
        problem = f"{labels[blur.argmax()]} takes values too coarse to show the reference's spread"
        doubts.append(Doubt(problem, "If it was rounded, save more digits."))
    for row in np.flatnonzero((units > 1) & (lost.unit[:, 0] == 0)):
        if np.mean(sample[row] % units[row] != 0) > 0.2:
            problem = f"{labels[row]} takes only multiples of {units[row]:g}, unlike the reference"
            doubts.append(Doubt(problem, "Check that the proposal can reach every value."))
    if odd is None:
        odd = extremes.under_sample(values, censored, ordered, ess)
        if found := extremes.outlier(values, ordered):
            problem = f"{labels[found[0]]} reaches {found[1]:.6g}, far beyond the reference's draws"
            doubts.append(
                Doubt(
                    problem,
                    "If that is a real tail, check against a longer run of reference draws.",
                )
            )
    doubts += _broken_sums(draws, Draws(sample, draws.layout), lost)
    return BinnedDraws(
        labels,
        cuts,
        scores.shares(sample_bins),
        scores.to_bins(values, cuts),
        np.arange(len(values)),
        list(values),
        len(values),
        odd,
        doubts,
        sample_bins,
        ess[1],
        float(blur.max()),
    )


def _broken_sums(draws: Draws, reference: Draws, lost: Censoring) -> list[Doubt]:
    """A vector whose sum is fixed in the reference, as on a simplex, must keep it here."""
    few = draws.values[:, :, -100:]
    own, slack = (Draws(x, draws.layout).variables() for x in (few, lost.half_step(few)))
    doubts = []
    for name, values in Draws(reference.values[:, :1, -50:], draws.layout).variables().items():
        totals, size = values.sum(axis=-1), np.abs(values).sum(axis=-1).max()
        if (
            values.ndim > 2
            and np.ptp(totals, axis=1).max() < 1e-9 * size < np.ptp(values, axis=1).max()
        ):
            error = np.abs(own[name].sum(axis=-1) - totals[:, :1]) - slack[name].sum(axis=-1)
            if error.max() > 1e-5 * size:
                problem = (
                    f"the sum of {name} is fixed in the reference, and off by {error.max():.2g}"
                )
                doubts.append(Doubt(problem, "Check how it is normalised."))
    return doubts
