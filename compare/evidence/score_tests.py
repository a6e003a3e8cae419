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
GROUP = 1024  # pairs are formed within runs of this many parameters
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
    difference, error, df = _compare(own, other, least, 1.0)

    tests = []
    for column, (family, symptom) in enumerate(zip(_FAMILIES, SYMPTOMS, strict=True)):
        rows = np.flatnonzero(binned.tables[:, :, column].any(axis=1))
        found = difference[rows, column], error[rows, column], df[rows, column]
        tests.append(Tests(family, symptom, rows[:, None], *found, len(rows)))
    if jointly:
        varying = binned.joint[~fixed[binned.joint]]
        for start in range(0, len(varying) - 1, GROUP - 1):
            tests += _joint_tests(binned, varying[start : start + GROUP], inverse_ess)
    return _tabulate(tests, binned, alpha)


def _compare(
    own: SeriesMeans, other: SeriesMeans | None, least_inverse_ess: Array, variance: float
) -> tuple[Array, Array, Array]:
    """Differences of means with their errors and (Welch's) degrees of freedom.

    The draws' variance is never taken to be below the reference's. Otherwise draws that happened
    to miss a tail would get a wrong mean and a small error together.
    """
    expected = variance if other is None else other.variance
    inverse_ess = np.maximum(own.inverse_ess, least_inverse_ess)
    here = (np.maximum(own.variance, expected) + 1e-5) * inverse_ess
    df = np.minimum(own.df, np.maximum(1, 1 / inverse_ess / 4))
    if other is None:
        return own.mean, np.sqrt(here), df
    # Likewise, the reference's draws may have missed a rare value that these show.
    there = other.inverse_ess * np.maximum(other.variance, np.minimum(own.variance, 2 * expected))
    welch = (here + there) ** 2 / (here**2 / df + there**2 / other.df)
    return own.mean - other.mean, np.sqrt(here + there), welch


def _joint_tests(binned: BinnedDraws, rows: Array, inverse_ess: Array) -> Iterator[Tests]:
    """Products of location scores z and spread scores s, and their averages over all rows."""
    sides = [
        np.stack([scores.look_up(bins[rows], binned.tables[rows], k) for k in (LOCATION, SPREAD)])
        for bins in (binned.bins, binned.sample)
        if bins is not None
    ]
    size, slowness = len(rows), inverse_ess[rows]
    pairs = np.argwhere(np.triu(np.ones((size, size), bool), 1))
    rho = _gram(sides[1], LOCATION, LOCATION) if sides[1:] else np.zeros((size, size))

    def screened(candidates: Array, left: int, right: int) -> Array:
        """The pairs whose mean product is furthest from the reference's."""
        if len(candidates) <= SCREENED:
            return candidates
        own, *other = (_gram(side, left, right) for side in sides)
        noise = np.sqrt(np.minimum.outer(slowness, slowness))
        if right == LOCATION:
            own -= rho * (np.add.outer(np.diag(own), np.diag(own)) - 2) / 2
            noise *= 1.01 - rho**2
        strength = (np.abs(own - sum(other)) / noise)[tuple(candidates.T)]
        return candidates[np.argpartition(-strength, SCREENED)[:SCREENED]]

    def product(side: Array, kinds: tuple[int, ...], picked: Array) -> Array:
        factors = [side[kind][index] for kind, index in zip(kinds, picked.T, strict=True)]
        series: Array = functools.reduce(np.multiply, factors)
        if sides[1:] and kinds == (LOCATION, LOCATION):
            # The correlation's influence function, far less noisy than z z' when rho is near 1.
            half = (rho[tuple(picked.T)] / 2).astype(np.float32)[:, None, None]
            series -= half * (factors[0] ** 2 + factors[1] ** 2)
        return series

    plans: list[tuple[str, tuple[int, ...], Array]] = [
        ("correlation", (LOCATION, LOCATION), pairs),
        ("dependence", (LOCATION, SPREAD), np.vstack([pairs, pairs[:, ::-1]])),
        ("dependence", (SPREAD, SPREAD), pairs),
    ]
    if 3 <= size <= 7:
        triples = np.array(list(itertools.combinations(range(size), 3)))
        plans.append(("dependence", (LOCATION,) * 3, triples))
    for family, kinds, candidates in plans:
        picked = screened(candidates, *kinds[:2])
        parts = np.array_split(
            picked, min(len(picked), 1 + len(picked) * sides[-1][0, 0].size // 500_000)
        )
        own, *other = (
            SeriesMeans.joined([estimate(product(side, kinds, part)) for part in parts])
            for side in sides
        )
        least = np.maximum(own.inverse_ess, 0.4 * slowness[picked].min(axis=1))
        least *= CAUTION if family == "dependence" else 1
        found = _compare(own, next(iter(other), None), least, 1.0)
        yield Tests(family, family, rows[picked], *found, len(candidates))
    if size >= 4:  # many small errors in one direction
        own, *other = (estimate(side.mean(axis=1)) for side in sides)
        least = CAUTION * np.maximum(own.inverse_ess, 0.4 * slowness.mean())
        found = _compare(own, next(iter(other), None), least, 1 / size)
        for k in LOCATION, SPREAD:
            difference, error, df = (each[[k]] for each in found)
            yield Tests("overall", SYMPTOMS[k], np.empty((1, 0), int), difference, error, df, 1)


def _gram(side: Array, left: int, right: int) -> Array:
    """The mean product of one kind of score and another, for every pair of rows."""
    flat = side.reshape(*side.shape[:2], -1)
    return np.asarray(flat[left] @ flat[right].T / flat.shape[2], dtype=float)


def _tabulate(tests: list[Tests], binned: BinnedDraws, alpha: float) -> pd.DataFrame:
    counts = {family: sum(t.count for t in tests if t.family == family) for family in WEIGHTS}
    counts["range"] = len(binned.extreme_chances)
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
    extreme_rows = np.flatnonzero(binned.extreme_chances < 1e-3)
    blank = np.full(len(extreme_rows), np.nan)
    rows = [tuple(index) for t in tests for index in t.rows.tolist()]
    rows += [(row,) for row in extreme_rows.tolist()]
    return pd.DataFrame(
        {
            "subject": [_subject([binned.labels[i] for i in r]) for r in rows],
            "symptom": np.append(each("symptom"), ["range"] * len(extreme_rows)),
            "difference": np.append(difference, blank),
            "error": np.append(error, blank),
            "p": np.minimum(1, np.append(p, binned.extreme_chances[extreme_rows] / share["range"])),
            "detectable": np.append((critical + special.ndtri(POWER)) * error, blank),
            "rows": rows,
        }
    )


def _subject(labels: list[str]) -> str:
    if len(labels) > 1:  # a pivot's name is a phrase
        labels = [f"({x})" if " " in x.partition("[")[0] else x for x in labels]
    return " and ".join(labels) or "all parameters"
