"""The tests: each compares the mean of a score under the draws and under the reference."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from truedraw.models.aliases import Array

from ..draws.standard_errors import SeriesMeans, estimate
from . import scores
from .binning import BinnedDraws
from .scores import FIRST_TAIL, LOCATION, SPREAD, SYMPTOMS

# Each family's share of alpha, split evenly within it. The usual faults get the most.
WEIGHTS = {
    "location": 0.24,
    "spread": 0.12,
    "shape": 0.10,
    "tail": 0.03,
    "correlation": 0.42,
    "dependence": 0.05,
    "overall": 0.03,
    "range": 0.01,
}
_FAMILIES = "location", "spread", *["shape"] * 4, "tail", "tail"
SCREENED = 48  # products of a kind that get a standard error; all count towards the correction
TILE = 1024  # parameters on each side of one matrix product
MOST_PRODUCTS = 2e11  # pairs times draws: some seconds. Past it, only neighbouring tiles are paired
_PAIRS: list[tuple[str, tuple[int, ...]]] = [
    ("correlation", (LOCATION, LOCATION)),
    ("dependence", (LOCATION, SPREAD)),
    ("dependence", (SPREAD, SPREAD)),
]
POWER = 0.9
CAUTION = 1.3  # on the variance of scores that lean on the tails, where chains linger


@dataclass(frozen=True)
class Tests:
    """Tests of one family. `rows` has the binned rows that each involves."""

    family: str
    symptom: str
    rows: Array
    difference: Array
    error: Array
    df: Array
    count: int  # including any that screening passed over
    kinds: tuple[int, ...] = ()  # the scores that were multiplied


def examine(binned: BinnedDraws, ess: float, alpha: float, *, jointly: bool = True) -> pd.DataFrame:
    """One row a test. `p` is corrected for all of them, so `p < alpha` is a finding.

    `detectable` is the difference that the test finds nine times in ten. `ess` stands in for a
    score's own where draws lie so far off that it never changes.
    """
    own = scores.score_estimates(binned.bins, binned.tables)
    other = None if binned.sample is None else scores.score_estimates(binned.sample, binned.tables)
    inverse_ess = np.where(own.variance[:, LOCATION] > 0.05, own.inverse_ess[:, LOCATION], 1 / ess)
    fixed = binned.probabilities.max(axis=1) == 1
    inverse_ess = np.where(fixed, 1 / binned.bins[0].size, inverse_ess)
    # A rare score may look quick only because its long excursions have not happened yet.
    least = CAUTION * np.maximum(own.inverse_ess, inverse_ess[:, None] / 2)
    least[:, LOCATION] = inverse_ess
    least[:, FIRST_TAIL:] = 1.5 * np.maximum(inverse_ess, least[:, SPREAD])[:, None]
    difference, error, df = _compare(own, other, least, 1.0, binned.sample_ess)

    tests = []
    for column, (family, symptom) in enumerate(zip(_FAMILIES, SYMPTOMS, strict=True)):
        rows = np.flatnonzero(binned.tables[:, :, column].any(axis=1))
        found = difference[rows, column], error[rows, column], df[rows, column]
        tests.append(Tests(family, symptom, rows[:, None], *found, len(rows)))
    if jointly:
        varying = binned.joint[~fixed[binned.joint]]
        tests += _joint_tests(binned, varying, inverse_ess) if len(varying) > 1 else []
    return _tabulate(tests, binned, alpha)


def _compare(
    own: SeriesMeans,
    other: SeriesMeans | None,
    least_inverse_ess: Array,
    variance: float,
    their_ess: float,
) -> tuple[Array, Array, Array]:
    """Differences of means with their errors and (Welch's) degrees of freedom.

    The draws' variance is never taken to be below the reference's. Otherwise draws that happened
    to miss a tail would get a wrong mean and a small error together.
    """
    expected = variance if other is None else other.variance
    inverse_ess = np.maximum(own.inverse_ess, least_inverse_ess)
    here = (np.maximum(own.variance, expected) + 1e-5) * inverse_ess
    # A constant has no error of its own to be unsure of.
    df = np.minimum(
        np.where(own.variance > 1e-9, own.df, np.inf), np.maximum(1, 1 / inverse_ess / 4)
    )
    if other is None:
        return own.mean, np.sqrt(here), df
    # Likewise, the reference's draws may have missed a rare value that these show.
    varies = other.variance > 1e-9
    there = np.where(varies, other.inverse_ess, 1 / their_ess)
    there *= np.maximum(expected, np.minimum(own.variance, np.where(varies, 2 * expected, 1)))
    welch = (here + there) ** 2 / (here**2 / df + there**2 / np.where(varies, other.df, their_ess))
    return own.mean - other.mean, np.sqrt(here + there), welch


def all_pairs_tested(binned: BinnedDraws) -> bool:
    draws = binned.bins[0].size + (0 if binned.sample is None else binned.sample[0].size)
    return len(binned.joint) <= 2 * TILE or len(binned.joint) ** 2 * draws <= 2 * MOST_PRODUCTS


def _screened(
    sides: list[Array], slowness: Array, kinds: tuple[int, ...], everywhere: bool
) -> tuple[Array, int]:
    """The pairs whose mean product is furthest from the reference's, and the number looked at."""
    flat = [side.reshape(*side.shape[:2], -1) for side in sides]
    squares = np.einsum("rn,rn->r", flat[0][LOCATION], flat[0][LOCATION]) / flat[0].shape[2]
    tiles = np.array_split(np.arange(len(slowness)), -(-len(slowness) // TILE))
    symmetric, pairs, strengths, count = kinds[0] == kinds[1], [], [], 0
    for (i, left), (j, right) in itertools.product(enumerate(tiles), repeat=2):
        if (symmetric and j < i) or (abs(i - j) > 1 and not everywhere):
            continue
        a, b = slice(left[0], left[-1] + 1), slice(right[0], right[-1] + 1)
        own, *other = (x[kinds[0], a] @ x[kinds[1], b].T / x.shape[2] for x in flat)
        noise = np.sqrt(np.minimum.outer(slowness[a], slowness[b]))
        if other and kinds == (LOCATION, LOCATION):
            own -= other[0] * (np.add.outer(squares[a], squares[b]) - 2) / 2
            noise *= 1.01 - np.minimum(other[0] ** 2, 1)
        counted = np.argwhere((np.less if symmetric else np.not_equal).outer(left, right))
        strength = (np.abs(own - sum(other)) / noise)[tuple(counted.T)]
        top = _largest(strength)
        pairs.append(counted[top] + [left[0], right[0]])
        strengths.append(strength[top])
        count += len(counted)
    return np.vstack(pairs)[_largest(np.concatenate(strengths))], count


def _largest(values: Array) -> Array:
    few = len(values) <= SCREENED
    return np.arange(len(values)) if few else np.argpartition(-values, SCREENED)[:SCREENED]


def _joint_tests(binned: BinnedDraws, rows: Array, inverse_ess: Array) -> Iterator[Tests]:
    """Products of location scores z and spread scores s, and their averages over all rows."""
    sides = [
        np.stack([scores.look_up(bins[rows], binned.tables[rows], k) for k in (LOCATION, SPREAD)])
        for bins in (binned.bins, binned.sample)
        if bins is not None
    ]
    size, slowness = len(rows), inverse_ess[rows]

    def products(kinds: tuple[int, ...], picked: Array) -> list[SeriesMeans]:
        factors = [[side[k][i] for k, i in zip(kinds, picked.T, strict=True)] for side in sides]
        series = [functools.reduce(np.multiply, each) for each in factors]
        if sides[1:] and kinds == (LOCATION, LOCATION):
            # The correlation's influence function, far less noisy than z z' when rho is near 1.
            half = series[1].mean(axis=(1, 2), keepdims=True) / 2
            for each, (left, right) in zip(series, factors, strict=True):
                each -= half * (left**2 + right**2)
        return list(map(estimate, series))

    plans = [
        (family, kinds, *_screened(sides, slowness, kinds, all_pairs_tested(binned)))
        for family, kinds in _PAIRS
    ]
    if 3 <= size <= 7:
        triples = np.array(list(itertools.combinations(range(size), 3)))
        plans.append(("dependence", (LOCATION,) * 3, triples, len(triples)))
    for family, kinds, picked, count in plans:
        pieces = min(len(picked), 1 + len(picked) * sides[-1][0, 0].size // 500_000)
        parts = [products(kinds, part) for part in np.array_split(picked, pieces)]
        own, *other = (SeriesMeans.joined(list(each)) for each in zip(*parts, strict=True))
        least = np.maximum(own.inverse_ess, 0.4 * slowness[picked].min(axis=1))
        least *= CAUTION if family == "dependence" else 1
        found = _compare(own, next(iter(other), None), least, 1.0, binned.sample_ess)
        yield Tests(family, family, rows[picked], *found, count, kinds)
    if size >= 4:  # many small errors in one direction
        own, *other = (estimate(side.mean(axis=1)) for side in sides)
        least = CAUTION * np.maximum(own.inverse_ess, 0.4 * slowness.mean())
        found = _compare(own, next(iter(other), None), least, 1 / size, binned.sample_ess)
        for k in LOCATION, SPREAD:
            difference, error, df = (each[[k]] for each in found)
            yield Tests("overall", SYMPTOMS[k], np.empty((1, 0), int), difference, error, df, 1)


def _tabulate(tests: list[Tests], binned: BinnedDraws, alpha: float) -> pd.DataFrame:
    counts = {family: sum(t.count for t in tests if t.family == family) for family in WEIGHTS}
    counts["range"] = 3 * binned.parameters  # far-out values, point masses and unvisited tails
    total = sum(WEIGHTS[family] for family, count in counts.items() if count)
    share = {family: WEIGHTS[family] / total / max(count, 1) for family, count in counts.items()}

    def each(field: str) -> Array:
        return np.concatenate([np.broadcast_to(getattr(t, field), len(t.rows)) for t in tests])

    difference, error, df = each("difference"), each("error"), each("df")
    weight = np.concatenate([np.full(len(t.rows), share[t.family]) for t in tests])
    p = 2 * special.stdtr(df, -np.abs(difference) / error) / weight
    # Only these sensitivities are reported, and the t quantile is slow.
    reported = np.isin(each("family"), ["location", "spread", "correlation"])
    critical = -special.stdtrit(df, alpha * weight / 2, where=reported, out=np.full_like(p, np.nan))
    odd = [each for each in binned.extremes if each.p < 1e-3]
    blank = np.full(len(odd), np.nan)
    rows = [tuple(index) for t in tests for index in t.rows.tolist()] + [(x.row,) for x in odd]
    return pd.DataFrame(
        {
            "subject": [subject_of([binned.labels[i] for i in r]) for r in rows],
            "symptom": np.append(each("symptom"), [x.symptom for x in odd]),
            "difference": np.append(difference, blank),
            "error": np.append(error, blank),
            "p": np.append(p, [x.p / share["range"] for x in odd]),
            "detectable": np.append((critical + special.ndtri(POWER)) * error, blank),
            "rows": rows,
            "kinds": [t.kinds for t in tests for _ in t.rows] + [()] * len(odd),
        }
    )


def subject_of(labels: list[str]) -> str:
    if len(labels) > 1:  # a pivot's name is a phrase
        labels = [f"({x})" if " " in x.partition("[")[0] else x for x in labels]
    return " and ".join(labels) or "all parameters"
