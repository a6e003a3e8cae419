"""Significant tests, as symptoms with sizes."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..draws.fits import Fit
from ..evidence import extremes

_HEIGHT = "high", "low"
SPREAD_SLOPE = 1.38  # the spread score moves by this much as the log of the sd moves by 1


@dataclass(frozen=True)
class Finding:
    """A difference beyond Monte Carlo error. `size` is on the reference's normal-score scale."""

    parameter: str
    symptom: str
    size: float
    p: float
    text: str


def distances(own: pd.DataFrame, reference: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """The shift in the reference's sds, and the ratio of spreads; by quantiles if heavy-tailed."""
    regular = reference["sd"].between(reference["scale"] / 2, 2 * reference["scale"])
    regular |= reference["scale"] == 0
    unit = reference["sd"].where(regular, reference["scale"]).replace(0, np.nan)
    shift = (own["mean"] - reference["mean"]).where(regular, own["median"] - reference["median"])
    return shift / unit, own["sd"].where(regular, own["scale"]) / unit


def findings(significant: pd.DataFrame, fit: Fit, reference: pd.DataFrame) -> tuple[Finding, ...]:
    """The clearest symptom of each subject, parameters first."""
    own = fit.summary
    shift, ratio = distances(own, reference)
    strength = (significant["difference"].abs() / significant["error"]).fillna(0)
    # A shift or a wrong spread moves every other score too, so those two speak first.
    strength *= significant["symptom"].map({"location": 2, "spread": 1.5}).fillna(1)
    ranked = significant.assign(strength=strength, own=significant["subject"].isin(own.index))
    ranked = ranked.sort_values(["own", "strength"], ascending=False).drop_duplicates("subject")
    found = []
    for test in ranked.head(20).itertuples():
        size, subject = float(test.difference), test.subject
        if test.symptom == "spread":
            size = float(ratio[subject] - 1 if test.own else math.expm1(size / SPREAD_SLOPE))
        elif test.own and (
            test.symptom == "range" or (test.symptom == "location" and abs(size) > 1)
        ):
            size = float(shift[subject])
        text = _describe(subject, test.symptom, size)
        if test.own and test.symptom == "range":
            late = extremes.settled(fit.independent.values)[own.index.get_loc(subject)]
            text += f", running from {late.min():.6g} to {late.max():.6g}"
        elif test.own and test.symptom == "location":
            kind = (
                "mean" if own.at[subject, "median"] == reference.at[subject, "median"] else "median"
            )
            here, there = own.at[subject, kind], reference.at[subject, kind]
            closeness = np.nan_to_num(
                abs(there) / max(abs(here - there), 1e-16 * abs(there), 1e-300)
            )
            digits = 3 + min(int(math.log10(closeness + 1)), 12)
            text += f" ({kind} {here:.{digits}g} against {there:.{digits}g})"
        found.append(Finding(subject, test.symptom, size, float(test.p), text + "."))
    return tuple(found)


def _describe(subject: str, symptom: str, size: float) -> str:
    def word(above: str, below: str) -> str:
        return above if size > 0 else below

    match symptom:
        case "location":
            return f"{subject}: location {abs(size):.2g} sd too {word(*_HEIGHT)}"
        case "spread":
            amount = f"{size + 1:.3g} times" if size > 1 else f"{abs(size):.1%}"
            return f"{subject}: spread {amount} too {word('wide', 'narrow')}"
        case "range":
            return f"{subject}: draws reach values that the reference all but rules out"
        case "correlation":
            return f"{subject}: wrong dependence, correlation {abs(size):.2g} too {word(*_HEIGHT)}"
        case "skew":
            detail = f"skewed too far {word('right', 'left')}"
        case "kurtosis":
            detail = word("too peaked, with heavy tails", "too flat, with light tails")
        case "left tail" | "right tail":
            detail = f"{symptom} too {word('heavy', 'light')}"
        case "dependence":
            detail = "dependence is wrong beyond the correlation"
        case _:
            detail = "shape is wrong"
    return f"{subject}: {detail} (by {abs(size):.2g} sd of its score)"
