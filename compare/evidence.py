"""The tests: each compares the mean of a score under the draws and under the reference."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from truedraw.models.checks import Array

from . import scores
from .scores import FIRST_TAIL, LOCATION, SPREAD, SYMPTOMS
from .standard_errors import Estimate, estimate
from .yardstick import Yardstick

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


@dataclass(frozen=True)
class Tests:
    """Tests of one family. `rows` has the yardstick rows that each involves."""

    family: str
    symptom: str
    rows: Array
    difference: Array
    error: Array
    df: Array
    count: int  # including any that screening passed over


def examine(stick: Yardstick, ess: float, alpha: float, *, jointly: bool = True) -> pd.DataFrame:
    """One row a test. `p` is corrected for all of them, so `p < alpha` is a finding.

    `detectable` is the difference that the test finds nine times in ten. `ess` stands in for a
    score's own where draws lie so far off that it never changes.
    """
    own = scores.score_estimates(stick.bins, stick.tables)
    other = None if stick.sample is None else scores.score_estimates(stick.sample, stick.tables)
    inverse_ess = np.where(own.variance[:, LOCATION] > 0.05, own.inverse_ess[:, LOCATION], 1 / ess)
    fixed = stick.probabilities.max(axis=1) == 1
    inverse_ess = np.where(fixed, 1 / stick.bins[0].size, inverse_ess)
    # A rare score may look quick only because its long excursions have not happened yet.
    least = np.outer(inverse_ess, [1, 0.5, 0.5, 0.5, 0.5, 0.5, 1, 1])
    least[:, FIRST_TAIL:] = 1.5 * np.maximum(inverse_ess, own.inverse_ess[:, SPREAD])[:, None]
    difference, error, df = _compare(own, other, least, 1.0)

    tests = []
    for column, (family, symptom) in enumerate(zip(_FAMILIES, SYMPTOMS, strict=True)):
        rows = np.flatnonzero(stick.tables[:, :, column].any(axis=1))
        found = difference[rows, column], error[rows, column], df[rows, column]
        tests.append(Tests(family, symptom, rows[:, None], *found, len(rows)))
    if jointly:
        varying = stick.joint[~fixed[stick.joint]]
        for start in range(0, len(varying) - 1, GROUP - 1):
            tests += _joint_tests(stick, varying[start : start + GROUP], inverse_ess)
    return _tabulate(tests, stick, alpha)


def _compare(
    own: Estimate, other: Estimate | None, least_inverse_ess: Array, variance: float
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


def _joint_tests(stick: Yardstick, rows: Array, inverse_ess: Array) -> Iterator[Tests]:
    """Products of location scores z and spread scores s, and their averages over all rows."""
    sides = [bins[rows] for bins in (stick.bins, stick.sample) if bins is not None]
    z, s = ([scores.look_up(b, stick.tables[rows], k) for b in sides] for k in (LOCATION, SPREAD))
    size, slowness = len(rows), inverse_ess[rows]

    def run(series: list[Iterator[Array]], least: Array, variance: float = 1.0) -> list[Array]:
        found = [Estimate.joined([estimate(each[None]) for each in side]) for side in series]
        return list(_compare(found[0], found[1] if len(found) > 1 else None, least, variance))

    def products(family: str, symptom: str, picked: Array, count: int, *series: object) -> Tests:
        least = 0.4 * slowness[picked].min(axis=1)
        return Tests(family, symptom, rows[picked], *run(list(series), least), count)  # type: ignore

    rho = _gram(z[1], z[1]) if len(sides) > 1 else np.zeros((size, size))
    pairs = np.argwhere(np.triu(np.ones((size, size), bool), 1))
    noise = np.sqrt(np.minimum.outer(slowness, slowness))

    def screen(candidates: Array, left: list[Array], right: list[Array], scale: Array) -> Array:
        if len(candidates) <= SCREENED:
            return candidates
        grams = [_gram(a, b) for a, b in zip(left, right, strict=True)]
        if left is z and right is z:
            grams[0] -= rho * np.add.outer(*[np.diag(grams[0]) - 1] * 2) / 2
        strength = np.abs(grams[0] - sum(grams[1:])) / scale
        return candidates[np.argpartition(-strength[tuple(candidates.T)], SCREENED)[:SCREENED]]

    def correlations(x: Array) -> Iterator[Array]:
        # The correlation's influence function: far less noisy than z z' when rho is near 1.
        return (x[i] * x[j] - np.float32(rho[i, j] / 2) * (x[i] ** 2 + x[j] ** 2) for i, j in top)

    top = screen(pairs, z, z, noise * (1.01 - rho**2))
    yield products("correlation", "correlation", top, len(pairs), *map(correlations, z))

    def plain(factors: list[list[Array]], picked: Array) -> list[Iterator[Array]]:
        def one_side(side: int) -> Iterator[Array]:
            for index in picked:
                yield math.prod(x[side][i] for x, i in zip(factors, index, strict=True))  # type: ignore

        return [one_side(side) for side in range(len(sides))]

    for left, candidates in (z, np.vstack([pairs, pairs[:, ::-1]])), (s, pairs):
        picked = screen(candidates, left, s, noise)
        yield products(
            "dependence", "dependence", picked, len(candidates), *plain([left, s], picked)
        )
    if 3 <= size <= 8:
        picked = np.array(list(itertools.combinations(range(size), 3)))
        yield products("dependence", "dependence", picked, len(picked), *plain([z, z, z], picked))
    if size >= 4:  # many small errors in one direction
        for symptom, score in ("location", z), ("spread", s):
            averages = [iter([side.mean(axis=0)]) for side in score]
            found = run(averages, 0.4 * slowness.mean(keepdims=True), 1 / size)
            yield Tests("overall", symptom, np.empty((1, 0), int), *found, 1)  # type: ignore


def _gram(left: Array, right: Array) -> Array:
    flat = left.reshape(len(left), -1)
    other = flat if right is left else right.reshape(len(right), -1)
    return np.asarray(flat @ other.T / flat.shape[1], dtype=float)


def _tabulate(tests: list[Tests], stick: Yardstick, alpha: float) -> pd.DataFrame:
    counts = {family: sum(t.count for t in tests if t.family == family) for family in WEIGHTS}
    counts["range"] = len(stick.strays)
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
    strays = np.flatnonzero(stick.strays < 1e-3)
    blank = np.full(len(strays), np.nan)
    rows = [tuple(index) for t in tests for index in t.rows.tolist()]
    rows += [(row,) for row in strays.tolist()]
    return pd.DataFrame(
        {
            "subject": [" and ".join(stick.labels[i] for i in r) or "all parameters" for r in rows],
            "symptom": np.append(each("symptom"), ["range"] * len(strays)),
            "difference": np.append(difference, blank),
            "error": np.append(error, blank),
            "p": np.minimum(1, np.append(p, stick.strays[strays] / share["range"])),
            "detectable": np.append((critical + special.ndtri(POWER)) * error, blank),
            "rows": rows,
        }
    )
