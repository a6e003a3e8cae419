"""The likely faults behind a difference, best supported first.

Each fault earns points from the symptom, from how the chain moves (does it ever stay put? are its
draws independent?) and, where one exists, from a repair that makes the draws match.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..draws.fits import Fit
from ..evidence.binning import BinnedDraws
from ..evidence.scores import SYMPTOMS
from .repairs import MISTAKEN_COLUMNS, Suspect

FAULTS = {
    "wrong-column": "the column holds something other than the parameter",
    "jacobian": "a missing Jacobian or a different prior",
    "hastings": "a Hastings ratio that is missing, partial or inverted for an asymmetric proposal",
    "rate-scale": "a rate passed where a scale is expected, or the reverse",
    "variance-sd": "a variance or a precision passed where an sd is expected, or the reverse",
    "factor-two": "a lost factor of 2, as in a sum of squares that is not halved",
    "shape": "a shape parameter that is off by a half or so, as with n/2 for (n + 1)/2",
    "prior-term": "a prior term left out, or a different prior or data",
    "rejections-dropped": "rejected draws dropped: a rejection must repeat the current value",
    "redrawn": "proposals redrawn until inside the support, which makes them asymmetric",
    "stale-values": "stale values in a sweep: each update must see the newest values of the others",
    "stale-density": "a stale log density: the stored one must follow every change of the state",
    "always-accepts": "always accepting, as when a log ratio is compared with a plain uniform",
    "envelope": "a rejection envelope that is too low, which flattens the peak or cuts a tail",
    "ignores-data": "the data are ignored or misused, as when the sampler returns the prior",
    "one-seed": "one seed for all chains",
    "exploration": "poor exploration: a right sampler that has missed a tail or mode, or is "
    "still warming up",
}
MOST_CAUSES = 4

type Clue = tuple[str, float] | tuple[str, float, str]  # fault, points, and what supports it


@dataclass(frozen=True)
class Cause:
    """`fault` is a key of FAULTS. `tested` says that undoing it made the draws match."""

    fault: str
    text: str
    tested: bool = False

    @classmethod
    def named(cls, fault: str, support: str = "") -> "Cause":
        return cls(fault, f"{FAULTS[fault]}. {support}".strip(), bool(support))


@dataclass(frozen=True)
class _Picture:
    """How one parameter is off, and how its chain moves."""

    shift: float
    log_ratio: float  # of spreads
    log_factor: float  # of medians
    leading: str  # symptom
    stays: bool  # repeats values, as after a rejection
    independent: bool
    positive: bool
    near_edge: bool
    mixed: bool


def likely_causes(
    fit: Fit, binned: BinnedDraws, table: pd.DataFrame, alpha: float, reference: pd.DataFrame
) -> tuple[Cause, ...]:
    """`table` holds the tests, and `reference` the reference's summary."""
    count = fit.draws.layout.size
    table = table.assign(z=(table["difference"].abs() / table["error"]).fillna(5.0))
    found = table[table["p"] < alpha].sort_values("z", ascending=False)
    rows = list(dict.fromkeys(r[0] for r in found["rows"] if len(r) == 1 and r[0] < count))
    clues: list[Clue] = [("exploration", 1.0), ("prior-term", 0.8)]
    if fit.copying:
        clues.append(("one-seed", 20.0))
    with np.errstate(all="ignore"):
        for rank, row in enumerate(rows[:3]):
            tests = table[[index == (row,) for index in table["rows"]]]
            picture = _picture(fit, binned, row, tests, reference)
            # The other parameters may be off only because the worst one is.
            weight = 1.0 if rank == 0 else 0.55
            for fault, points, *support in (
                *_from_symptom(picture),
                *_from_repairs(fit, binned, row, tests, picture, reference),
            ):
                clues.append((fault, weight * points, *support))  # type: ignore[arg-type]
        joint = found[[len(r) > 1 or (len(r) == 1 and r[0] >= count) for r in found["rows"]]]
        if len(joint) and (not rows or joint["z"].max() > 1.3 * found.drop(joint.index)["z"].max()):
            stays = any(_stays(values) for values in fit.independent.values[:20])
            clues += [
                ("stale-values", 9.0),
                ("stale-density", 6.0 * stays),
                ("hastings", 3.0 * stays),
            ]
            clues += [("variance-sd", 2.5), ("factor-two", 2.0)]
    if (found["symptom"] == "range").all():  # a few wild values, as from warm-up in mid-file
        clues.append(("exploration", 8.0))
    if fit.problems(100):
        clues.append(("exploration", 6.0))
    best: dict[str, Clue] = {}
    for clue in sorted(clues, key=lambda clue: -clue[1]):
        if clue[1] > 0:
            best.setdefault(clue[0], clue)
    ranked = list(best)[: MOST_CAUSES - 1]
    if "wrong-column" in ranked[:1]:
        ranked = ranked[:1]
    # No test on draws can rule poor exploration out, so it always ends the list.
    ranked += [] if "exploration" in ranked else ["exploration"]
    return tuple(Cause.named(fault, *best[fault][2:]) for fault in ranked)


def _stays(values: np.ndarray) -> bool:
    return bool(np.mean(values[:, 1:] == values[:, :-1]) > 0.02)


def _picture(
    fit: Fit, binned: BinnedDraws, row: int, tests: pd.DataFrame, reference: pd.DataFrame
) -> _Picture:
    own, there, values = fit.summary.iloc[row], reference.iloc[row], fit.independent.values[row]
    scale = there["scale"] or there["sd"]
    lowest, highest = binned.cuts[row, 1], binned.cuts[row, -1]
    to_edge = min(lowest, 1 - highest if highest <= 1 else math.inf)
    scored = tests[tests["symptom"] != "range"]
    return _Picture(
        shift=float((own["median"] - there["median"]) / scale),
        log_ratio=float(np.log((own["scale"] or own["sd"]) / scale)),
        log_factor=float(np.nan_to_num(np.log(own["median"] / there["median"]))),
        leading=str(scored.loc[scored["z"].idxmax(), "symptom"]),
        stays=_stays(values),
        independent=bool(own["ess_bulk"] > 0.8 * values.size),
        positive=bool(lowest >= 0),
        near_edge=bool(0 <= to_edge < 0.7 * scale),
        mixed=bool(own["ess_bulk"] > 100),
    )


def _from_symptom(p: _Picture) -> Iterator[Clue]:
    small = abs(p.shift) < 1 and abs(p.log_ratio) < 0.5
    # A skewed positive variable can shrink a thousandfold and yet move by only a sd or two.
    rescaled = p.positive and abs(p.log_factor) > 0.4 and abs(p.log_ratio / p.log_factor - 1) < 0.5
    spread_only = (
        not rescaled and p.leading != "location" and abs(p.shift) < 0.3 + 0.3 * abs(p.log_ratio)
    )
    if p.stays:
        yield "hastings", 7.0 if small else 5.5
        yield "jacobian", 4.0 * p.positive
        yield "redrawn", 6.0 * (p.near_edge and small and (p.shift > 0 or p.log_ratio < 0))
        yield "stale-density", 5.5 if spread_only else 3.0
        yield "prior-term", 3.5 * (not spread_only)
    else:
        slow = not p.independent
        yield "rejections-dropped", 7.0 * (slow and small and p.log_ratio > -0.03)
        yield "always-accepts", 9.0 * (not p.mixed) + (5.0 if slow else 3.8) * (p.log_ratio > 0.15)
        yield "ignores-data", 7.6 * (p.independent and p.log_ratio > 0.7 and abs(p.log_factor) < 3)
        yield "envelope", (7.0 if p.leading != "location" else 4.2) * (p.independent and small)
        yield "prior-term", 5.0 * (not spread_only)
        yield "shape", 4.5 * (p.positive and small and not spread_only)
        yield "stale-values", 3.0 * slow
    if spread_only:
        yield "variance-sd", 7.5 if abs(p.log_ratio) > 0.2 else 4.0
        yield "factor-two", 3.6 * (abs(p.log_ratio) > 0.15)
        yield "exploration", 5.0 * (p.log_ratio < 0 and not p.independent)
    elif not small:
        yield "rate-scale", (8.0 if abs(p.shift) > 2 or abs(p.log_ratio) > 1 else 5.0) * p.positive
        yield "factor-two", 8.5 if rescaled and 0.5 < abs(p.log_factor) < 1.1 else 4.8
        yield "variance-sd", 4.4


def _from_repairs(
    fit: Fit,
    binned: BinnedDraws,
    row: int,
    tests: pd.DataFrame,
    p: _Picture,
    reference: pd.DataFrame,
) -> Iterator[Clue]:
    name, centre = binned.labels[row], reference["median"].iloc[row]
    thin = max(1, fit.independent.values[0].size // 50_000)
    x = fit.independent.values[row].ravel()[::thin]
    # The wrong draws' scores may hardly vary, so the repaired ones' errors come from the ESS.
    ess = min(np.nan_to_num(fit.summary["ess_bulk"].iloc[row], nan=1.0), x.size)
    own_error = 0.0 if binned.sample is None else 2 / binned.sample[0].size
    errors = np.full(len(SYMPTOMS), math.sqrt(1 / ess + own_error))
    suspect = Suspect(x, binned.cuts[row], binned.tables[row], errors)
    if ess < 50:
        return

    for holds, restore in MISTAKEN_COLUMNS.items():
        if (support := suspect.mended_by(restore(x))) and suspect.misfit() > 200:
            yield "wrong-column", 14 + support, f"{name} matches as {holds}."
    for other in range(min(len(fit.summary), 50)):
        swapped = fit.independent.values[other].ravel()[::thin]
        if other != row and suspect.misfit() > 200 and suspect.mended_by(swapped):
            back = Suspect(swapped, binned.cuts[other], binned.tables[other], errors)
            if back.mended_by(x):
                yield "wrong-column", 16.0, f"{name} and {binned.labels[other]} match if swapped."

    for factor, word in (2.0, "doubled"), (0.5, "halved"):
        if suspect.mended_by(x * factor):
            yield "factor-two", 12.0, f"The draws of {name} match once {word}."
        if suspect.mended_by(centre + (x - centre) * math.sqrt(factor)):
            yield "factor-two", 12.0, f"The draws of {name} match once their variance is {word}."
        elif abs(abs(p.log_ratio) - math.log(2) / 2) < 0.08 or (
            p.positive and abs(np.log(np.median(x) / centre * factor)) < 0.15
        ):
            yield "factor-two", 7.8
    sd = reference["scale"].iloc[row]
    for power, word in (2, "variance"), (-2, "precision"), (0.5, "root"), (-1, "reciprocal"):
        if suspect.mended_by(centre + (x - centre) * sd ** (1 - power)):
            yield "variance-sd", 12.5, f"The sd of {name} is what its {word} should be."
    if p.positive and not (abs(p.shift) < 2 and abs(p.log_ratio) < 1):
        factor = np.median(x) / centre
        if 0 < factor < math.inf and suspect.mended_by(x / factor):
            yield (
                "rate-scale",
                8.0 if 0.5 < abs(p.log_factor) < 1.1 else 10.0,
                f"The draws of {name} match once divided by {factor:.3g}.",
            )

    bases = {name: x} if p.positive else {}
    if p.positive and binned.cuts[row, -1] <= 1:
        bases[f"{name} (1 - {name})"] = x * (1 - x)
    for base_name, base in bases.items():
        k, support = suspect.best_power(base)
        error = 1 / (np.log(base).std() * math.sqrt(ess))
        near = [c for c in (-2, -1, -0.5, 0.5, 1, 2) if abs(k - c) < 2.5 * error + 0.1 * abs(c)]
        if not support:
            continue
        if near:
            k = min(near, key=lambda c: abs(c - k))
        label = f"({base_name})" if " " in base_name else base_name
        said = f"The draws match once reweighted by {label} to the power {-k:.2g}."
        whole = any(abs(c) >= 1 for c in near)
        yield "jacobian", (11.0 if p.stays else 7.2) if whole else 5.2, said
        if not p.stays and base is x:
            yield "shape", 11.0 if near else 4.6, said
        if p.stays and whole:
            yield "hastings", 9.0, said
    if not p.stays and suspect.mended_by(x - np.median(x) + centre):
        yield "prior-term", 6.5, f"The draws of {name} match once shifted."
