"""From the tests to a verdict, in words."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import special

from .causes import Cause, likely_causes
from .evidence import examine
from .fits import Fit
from .references import Reference
from .yardstick import Yardstick

type Verdict = Literal["agrees", "differs", "inconclusive", "approximate"]

FEWEST_EFFECTIVE = 100
OVERWHELMING = 1e-4  # times alpha: what it takes when the standard errors are themselves in doubt
_HEIGHT = "high", "low"
_SPREAD_SLOPE = 1.38  # the spread score moves by this much as the log of the sd moves by 1


@dataclass(frozen=True)
class Finding:
    """A difference beyond Monte Carlo error. `size` is on the reference's normal-score scale."""

    parameter: str
    symptom: str
    size: float
    p: float
    text: str


@dataclass(frozen=True)
class Judgement:
    """One fit's verdict, with its `reason` in a sentence or two.

    `detectable` holds the errors in location (sds), spread (a fraction) and correlation that would
    be found nine times in ten. `more_draws` is how many more, in all, a verdict needs.
    """

    verdict: Verdict
    reason: str
    findings: tuple[Finding, ...] = ()
    causes: tuple[Cause, ...] = ()
    detectable: dict[str, float] = field(default_factory=dict)
    more_draws: int | None = None
    evidence: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)

    def lines(self) -> list[str]:
        """The reason, then the findings and likely causes."""
        causes = [f"Likely cause {i}: {cause.text}" for i, cause in enumerate(self.causes, 1)]
        return [self.reason, *(finding.text for finding in self.findings[:5]), *causes]

    def to_dict(self) -> dict[str, Any]:
        return {
            "reason": self.reason,
            "findings": list(map(asdict, self.findings)),
            "causes": list(map(asdict, self.causes)),
            "detectable": self.detectable,
            "more_draws": self.more_draws,
        }


def worst(verdicts: Sequence[Verdict]) -> Verdict:
    order: tuple[Verdict, ...] = "differs", "inconclusive", "agrees", "approximate"
    return next((verdict for verdict in order if verdict in verdicts), "inconclusive")


def judge(fit: Fit, references: Sequence[Reference], alpha: float, tolerance: float) -> Judgement:
    """Test a fit against every reference, which share `alpha`."""
    if fit.unusable:
        return Judgement("inconclusive", f"These draws cannot be judged: {fit.unusable}.")
    level = alpha / len(references)
    sticks = [reference.yardstick(fit.independent, fit.ess) for reference in references]
    tables = [examine(stick, fit.ess, level) for stick in sticks]
    evidence = pd.concat(
        [
            table.drop(columns="rows").assign(
                reference=reference.name, p=np.minimum(1, table["p"] * len(references))
            )
            for table, reference in zip(tables, references, strict=True)
        ],
        ignore_index=True,
    )
    detectable = min(
        (sensitivity(table, stick, fit.ess) for table, stick in zip(tables, sticks, strict=True)),
        key=lambda sizes: sizes["location"],
    )
    problems = fit.problems(FEWEST_EFFECTIVE)
    if stuck := _stuck(fit, sticks[-1]):
        problems.insert(0, stuck)
    threshold = level * (OVERWHELMING if problems else 1)
    against = " and ".join(reference.title for reference in references)

    # The last reference is the closed form where there is one, and so the sharper witness.
    for stick, table, reference in reversed(list(zip(sticks, tables, references, strict=True))):
        if (table["p"] < threshold).any():
            summary = reference.summary(fit.draws.layout, 0.9)
            found = findings(table[table["p"] < level], fit.summary, summary)
            reason = f"These draws differ from {reference.title} by more than Monte Carlo error."
            if problems:
                reason += f" Also, {' and '.join(problems)}."
            causes = likely_causes(fit, stick, table, level, summary)
            return Judgement("differs", reason, found, causes, detectable, None, evidence)

    count = fit.independent.values[0].size
    shortfall = (max(detectable["location"], detectable.get("spread", 0)) / tolerance) ** 2
    if not problems and shortfall <= 1:
        reason = f"No difference from {against}. Ruled out: {sizes_in_words(detectable)}."
        return Judgement("agrees", reason, (), (), detectable, None, evidence)

    needed = needed_ess(fit.draws.layout.size, level, tolerance)
    growth = max(min(shortfall * 1.2, 3 * needed / fit.ess), needed / fit.ess, 1.5)
    more: int | None = round_up(count * (growth - 1))
    advice = f"Take about {more:,} more draws, beyond the present {count:,}."
    if stuck:
        more, advice = None, "Check the accept step and the proposal's scale."
    elif fit.copying:
        more, advice = None, "Give each chain its own random stream."
    elif not problems and np.min(sticks[-1].information) < 0.5:
        more, advice = None, "Rounding hides most of the variation: save more digits."
    elif not problems and fit.ess > 2 * needed and sticks[-1].sample is not None:
        advice += " The reference's own draws may be the limit, so lengthen that too."
    if problems:
        reason = f"No verdict, because {' and '.join(problems)}."
    else:
        reason = f"No difference from {against} so far, but the tolerance is {tolerance:g}."
    reason += f" {advice} These draws could show only {sizes_in_words(detectable)}."
    causes = (Cause.named("one-seed"),) if fit.copying else ()
    return Judgement("inconclusive", reason, (), causes, detectable, more, evidence)


def needed_ess(parameters: int, alpha: float, tolerance: float) -> float:
    """About the effective draws it takes to find a shift of `tolerance` nine times in ten."""
    critical = -special.ndtri(alpha / (16 * parameters))
    return float(1.3 * ((critical + special.ndtri(0.9)) / tolerance) ** 2)


def round_up(count: float) -> int:
    """To two significant digits."""
    unit = 10 ** max(0, math.floor(math.log10(max(count, 1))) - 1)
    return int(math.ceil(count / unit) * unit)


def sensitivity(table: pd.DataFrame, stick: Yardstick, ess: float) -> dict[str, float]:
    """The worst detectable size of each kind over the parameters, whose least ESS is `ess`."""
    parameters = len(stick.strays)
    own = np.array([len(rows) == 1 and rows[0] < parameters for rows in table["rows"]])
    symptom, detectable = table["symptom"].to_numpy(), table["detectable"].to_numpy()
    loss = math.sqrt(min(1.0, float(np.min(stick.information))))
    sizes = {}
    for name, slope in ("location", loss), ("spread", loss * _SPREAD_SLOPE), ("correlation", 1.0):
        if (chosen := (symptom == name) & (own | (name == "correlation"))).any():
            # Among many errors the largest are large by chance, and would not be in another run.
            # The least ESS still speaks for a single slow parameter.
            size = np.quantile(detectable[chosen], 0.95, method="higher")
            if name == "location":
                multiple = np.median(detectable[chosen] / table["error"].to_numpy()[chosen])
                size = max(size, min(detectable[chosen].max(), multiple / math.sqrt(ess)))
            sizes[name] = float(size / slope)
    return sizes


def sizes_in_words(sizes: dict[str, float]) -> str:
    if sizes["location"] > 2:
        return "errors of several sds"
    parts = [f"a shift of {sizes['location']:.2g} sd"]
    if sizes.get("spread", 1) < 0.99:
        parts.append(f"a spread off by {100 * sizes['spread']:.2g}%")
    if sizes.get("correlation", 2) < 1:
        parts.append(f"a correlation off by {sizes['correlation']:.2g}")
    return " or ".join([", ".join(parts[:-1]), parts[-1]] if len(parts) > 1 else parts)


def _stuck(fit: Fit, stick: Yardstick) -> str | None:
    """ArviZ credits a constant chain with a full ESS."""
    values = fit.independent.values
    still = values.min(axis=2) == values.max(axis=2)
    commonest = stick.probabilities[: len(values)].max(axis=1)
    # One chain may well sit on a value that holds most of the mass, but not all of them.
    stuck = (still.any(axis=1) & (commonest < 0.8)) | (still.all(axis=1) & (commonest < 1))
    if not stuck.any():
        return None
    row = int(stuck.argmax())
    return f"{stick.labels[row]} is constant in {still[row].sum()} of {still.shape[1]} chains"


def distances(own: pd.DataFrame, reference: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """The shift in the reference's sds, and the ratio of spreads; by quantiles if heavy-tailed."""
    regular = reference["sd"].between(reference["scale"] / 2, 2 * reference["scale"])
    regular |= reference["scale"] == 0
    unit = reference["sd"].where(regular, reference["scale"]).replace(0, np.nan)
    shift = (own["mean"] - reference["mean"]).where(regular, own["median"] - reference["median"])
    return shift / unit, own["sd"].where(regular, own["scale"]) / unit


def findings(
    significant: pd.DataFrame, own: pd.DataFrame, reference: pd.DataFrame
) -> tuple[Finding, ...]:
    """The clearest symptom of each subject, parameters first."""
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
            size = float(ratio[subject] - 1 if test.own else math.expm1(size / _SPREAD_SLOPE))
        elif test.own and (
            test.symptom == "range" or (test.symptom == "location" and abs(size) > 1)
        ):
            size = float(shift[subject])
        text = _describe(subject, test.symptom, size)
        if test.own and test.symptom in ("location", "range"):
            here, there = own.at[subject, "median"], reference.at[subject, "median"]
            digits = 3 + int(
                np.clip(np.log10(abs(there) / (abs(here - there) + 1e-300) + 1), 0, 12)
            )
            text += f" (median {here:.{digits}g} against {there:.{digits}g})"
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
