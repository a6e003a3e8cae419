"""Significant tests, as symptoms with sizes.

A shift moves every score, and a wrong spread all but one. So location is described first, then
spread about the draws' own centre, then shape and dependence with both removed.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from truedraw.models.aliases import Array

from ..draws.forms import Draws
from ..evidence import pictures
from ..evidence.binning import BinnedDraws
from ..evidence.score_tests import examine
from ..evidence.scores import SYMPTOMS

SPREAD_SLOPE = 1.38  # the spread score moves by this much as the log of the sd moves by 1
MOST_SUBJECTS = 20
MOST_RETESTED = 50  # parameters among which dependence hidden by a large shift is looked for
COARSE = 0.1  # a reference with this much mass in one bin is discrete, and cannot be shifted
JOINT = "correlation", "dependence"


@dataclass(frozen=True)
class Finding:
    """A difference beyond Monte Carlo error.

    `size` is in the reference's sds for a location, a fraction for a spread, and otherwise the
    error in the correlation or in the share of draws that the text gives.
    """

    parameter: str
    symptom: str
    size: float
    p: float
    text: str


def distances(own: pd.DataFrame, reference: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """The shift in the reference's sds, and the ratio of spreads; by quantiles if heavy-tailed."""
    regular = _regular(reference)
    unit = reference["sd"].where(regular, reference["scale"]).replace(0, np.nan)
    shift = (own["mean"] - reference["mean"]).where(regular, own["median"] - reference["median"])
    return shift / unit, own["sd"].where(regular, own["scale"]) / unit


def _regular(summary: pd.DataFrame) -> pd.Series:
    alike = summary["sd"].between(summary["scale"] / 2, 2 * summary["scale"])
    return alike | (summary["scale"] == 0)


@dataclass(frozen=True)
class Differences:
    """What is needed to describe draws against one reference. `tests` has the significant ones.

    With `of_ranks`, the draws are the scores of calibration's ranks, whose spread is wide where
    the sampler's is narrow.
    """

    draws: Draws
    binned: BinnedDraws
    tests: pd.DataFrame
    own: pd.DataFrame
    reference: pd.DataFrame
    ess: float
    level: float
    of_ranks: bool = False

    def findings(self) -> tuple[Finding, ...]:
        strength = (self.tests["difference"].abs() / self.tests["error"]).fillna(0)
        tests = self.tests.loc[strength.sort_values(ascending=False).index]
        mirrored = _mirrored(self.draws)
        tests = tests.loc[[mirrored.isdisjoint(rows) for rows in tests["rows"]]]
        single = list(dict.fromkeys(rows[0] for rows in tests["rows"] if len(rows) == 1))
        own = [row for row in single if row < self.binned.parameters]
        found = [x for row in own[:MOST_SUBJECTS] for x in self._of_row(row, tests)]
        # Pivots and averages are off whenever a parameter is, so they speak only alone.
        joint = tests[tests["symptom"].isin(JOINT)]
        if found:
            joint = joint.loc[[max(rows) < self.binned.parameters for rows in joint["rows"]]]
        else:
            found = [x for row in single[:MOST_SUBJECTS] for x in self._of_row(row, tests)]
            found += self._overall(tests[tests["rows"].map(len) == 0])
        return (*found, *self._dependence(joint.head(MOST_SUBJECTS), confirm=bool(found)))

    def _retest(self, rows: list[int], values: list[Array], jointly: bool = False) -> pd.DataFrame:
        """The tests that stay significant with other values, among as many parameters as before."""
        level = self.level * len(rows) / len(self.binned.labels)
        table = examine(self.binned.only(rows, values), self.ess, level, jointly=jointly)
        return table[table["p"] < level].sort_values("p")

    def _of_row(self, row: int, significant: pd.DataFrame) -> Iterator[Finding]:
        label, x = self.binned.labels[row], self.binned.values[row]
        tests = significant.loc[[rows == (row,) for rows in significant["rows"]]].sort_values("p")
        left, pair = tests[tests["symptom"].isin(SYMPTOMS)], self._summaries(row)
        own, there = (summary.iloc[0] for summary in pair)
        shift, ratio = (float(each.iloc[0]) for each in distances(*pair))
        movable = self.binned.probabilities[row].max() < COARSE
        first, done = left.head(1), []

        if len(moved := left[left["symptom"] == "location"]) or (abs(shift) > 1 and len(tests)):
            score = moved["difference"].iloc[0] if len(moved) else shift
            yield self._location(
                label, pair, score, tests["p"].iloc[0] if moved.empty else moved["p"].iloc[0]
            )
            x, done = x + (there["median"] - own["median"]), ["location"]
            left = self._retest([row], [x]) if movable else left.head(0)
        if len(wide := left[left["symptom"] == "spread"]):
            robust = own["scale"] / there["scale"] if there["scale"] else ratio
            ratio = ratio if (ratio - 1) * wide["difference"].iloc[0] > 0 else robust
            yield self._spread(label, ratio, wide["p"].iloc[0])
            done.append("spread")
            scaled = there["median"] + (x - there["median"]) / (robust or 1)
            left = self._retest([row], [x := scaled]) if movable and robust else left.head(0)
        left = left[~left["symptom"].isin(["location", "spread"])] if done else first
        odd = list(self._extremes(row, tests, explained=bool(done)))
        if len(left) and not odd:
            yield self._shape(row, x, left.iloc[0], done)
        yield from odd

    def _extremes(self, row: int, tests: pd.DataFrame, explained: bool) -> Iterator[Finding]:
        """Draws that are merely shifted or stretched also reach too far, and leave a tail empty."""
        label, p = self.binned.labels[row], tests.groupby("symptom")["p"].min().to_dict()
        for each in sorted(self.binned.extremes, key=lambda each: each.p):
            if each.row == row and each.symptom in p and (each.certain or not explained):
                text = f"{label}: {each.text}."
                yield Finding(label, each.symptom, math.nan, float(p.pop(each.symptom)), text)

    def _summaries(self, row: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        if row < self.binned.parameters:
            return self.own.iloc[[row]], self.reference.iloc[[row]]
        # A pivot is known by its quantiles alone.
        own, there = (
            pd.DataFrame([{"mean": q[1], "median": q[1], "sd": np.nan, "scale": (q[2] - q[0]) / 2}])
            for q in pictures.one_sd_quantiles(self.binned, row)
        )
        return own, there

    def _location(
        self, label: str, pair: tuple[pd.DataFrame, pd.DataFrame], score: float, p: float
    ) -> Finding:
        (own, there), size = (x.iloc[0] for x in pair), float(distances(*pair)[0].iloc[0])
        if math.isnan(size):
            mean, constant = own["mean"], there["mean"]
            text = f"{label}: averages {mean:.6g}, where the reference is always {constant:.6g}."
            return Finding(label, "location", float(mean - constant), p, text)
        kind = "mean" if _regular(pair[1]).iloc[0] else "median"
        what = "location"
        if size / score < 0.5 and there["scale"] and own["median"] != there["median"]:
            what = "location" if kind == "median" else "median"  # not the table's distance
            kind, size = "median", float((own["median"] - there["median"]) / there["scale"])
        text = f"{label}: {what} {_two_digits(abs(size))} sd too {'high' if size > 0 else 'low'}"
        if not self.of_ranks:
            closeness = abs(there[kind]) / max(abs(own[kind] - there[kind]), 1e-300)
            digits = 3 + int(math.log10(min(closeness, 1e12) + 1))
            text += f" ({kind} {own[kind]:.{digits}g} against {there[kind]:.{digits}g})"
        return Finding(label, "location", size, float(p), f"{text}.")

    def _spread(self, label: str, ratio: float, p: float) -> Finding:
        ratio = 1 / max(ratio, 1e-9) if self.of_ranks else ratio
        if ratio == 0:
            return Finding(label, "spread", -1.0, float(p), f"{label}: never changes.")
        factor = max(ratio, 1 / ratio)
        amount = f"{_two_digits(factor)} times" if factor > 2 else f"{abs(ratio - 1):.1%}"
        text = f"{label}: spread {amount} too {'wide' if ratio > 1 else 'narrow'}."
        return Finding(label, "spread", ratio - 1, float(p), text)

    def _shape(self, row: int, values: Array, test: pd.Series, done: list[str]) -> Finding:
        label, symptom = self.binned.labels[row], test["symptom"]
        here, there, region = pictures.worst_region(self.binned, row, values)
        what = "wrong shape" + (f" too. With the {' and '.join(done)} put right," if done else ":")
        where = f"of the draws {region}"
        if self.of_ranks:
            where = f"of the ranks' Normal scores {region}"
        text = f"{label}: {what} {here:.1%} {where}, against {there:.1%}."
        return Finding(label, symptom, here - there, float(test["p"]), text)

    def _overall(self, tests: pd.DataFrame) -> list[Finding]:
        found = []
        for test in tests.itertuples():
            if test.symptom == "spread":
                ratio = math.exp(test.difference / SPREAD_SLOPE)
                found.append(self._spread(test.subject, ratio, test.p))
            else:
                side = "high" if test.difference > 0 else "low"
                text = f"{test.subject}: on average {abs(test.difference):.2g} sd too {side}."
                found.append(Finding(test.subject, "location", test.difference, test.p, text))
        return found

    def _dependence(self, tests: pd.DataFrame, confirm: bool) -> Iterator[Finding]:
        """On each parameter's own ranks, which no error in a marginal can move."""
        rows = sorted({row for each in tests["rows"] for row in each})
        if confirm and not self.of_ranks and len(self.binned.joint) <= MOST_RETESTED:
            rows = sorted(set(self.binned.joint.tolist()) - _mirrored(self.draws))
            rows = [row for row in rows if row < self.binned.parameters]
        if len(rows) < 2:
            return
        values = [pictures.with_right_marginal(self.binned, row) for row in rows]
        if confirm:
            tests = self._retest(rows, values, jointly=True)
            tests = tests[tests["symptom"].isin(JOINT)]
        else:
            tests = tests.assign(rows=[tuple(map(rows.index, each)) for each in tests["rows"]])
        ranked, seen = self.binned.only(rows, values), set()
        # A wrong correlation moves the other products too.
        for test in tests.sort_values("symptom", kind="stable").itertuples():
            if (key := frozenset(test.rows)) in seen:
                continue
            seen.add(key)
            if test.symptom == "correlation":
                here, there = pictures.correlations(ranked, test.rows)
                text = f"their correlation is {here:z.3f}, against {there:z.3f}"
            else:
                here, there, event = pictures.worst_corner(ranked, test.rows, test.kinds)
                text = f"{event} in {here:.1%} of the draws, against {there:.1%}"
            text = f"{test.subject}: wrong dependence: {text}."
            yield Finding(test.subject, test.symptom, here - there, float(test.p), text)


def _two_digits(value: float) -> str:
    return f"{value:,.0f}" if 99 < value < 1e6 else f"{value:.2g}"


def _mirrored(draws: Draws) -> set[int]:
    """The rows below the diagonal of any symmetric matrix."""
    rows, found = draws.layout.split(np.arange(draws.layout.size)), set[int]()
    for name, values in draws.variables().items():
        few = values[0, -20:]
        if few.ndim > 2 and few.shape[-1] == few.shape[-2] and np.allclose(few, few.mT, 1e-5, 0):
            found.update(rows[name][..., np.tri(few.shape[-1], k=-1, dtype=bool)].ravel().tolist())
    return found
