"""The one judge: from the tests to a verdict, for draws and for calibration's ranks alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..draws.fits import Fit
from ..draws.screening import Doubt
from ..evidence.binning import BinnedDraws, bin_against
from ..evidence.extremes import UNSURE
from ..evidence.score_tests import TILE, all_pairs_tested, examine
from ..references.kinds import Reference
from . import sensitivity
from .causes import Cause
from .explaining import explain
from .findings import JOINT, Differences
from .judgement import Judgement

FEWEST_EFFECTIVE = 100
OVERWHELMING = 1e-4  # times alpha: what it takes when the standard errors are themselves in doubt
SUSPECT_TAIL = 2e-3  # the chance that right draws leave a tail so empty that it raises a doubt
COMMON_VALUE = 0.8  # of the mass: one chain may well sit on such a value throughout
RARE_OTHERS = 0.03  # all may, if the other values hold less: missing them is a shift of 0.18 sd


@dataclass(frozen=True)
class Subject:
    """What is being judged. `signal` is the share of an error in the sampler that it shows.

    `obstacle` is something that may itself have caused a difference, and `problems` put the
    standard errors in doubt.
    """

    unit: str = "draws"
    differing: str = "These draws differ from {} by more than Monte Carlo error."
    agreeing: str = "No difference from {}"
    of_ranks: bool = False
    signal: float = 1.0
    obstacle: str | None = None
    problems: Sequence[str] = ()


@dataclass(frozen=True)
class Comparison:
    """Draws tested against one reference, at its `level` of alpha."""

    reference: Reference
    binned: BinnedDraws
    table: pd.DataFrame
    level: float

    @classmethod
    def of(cls, fit: Fit, reference: Reference, level: float, jointly: bool = True) -> "Comparison":
        binned = bin_against(reference, fit)
        return cls(reference, binned, examine(binned, fit.ess, level, jointly=jointly), level)

    def differences(self, fit: Fit, of_ranks: bool) -> Differences:
        tests, level = self.table[self.table["p"] < self.level], self.level
        summary = self.reference.summary(fit.draws.layout, 0.9)
        return Differences(
            fit.independent, self.binned, tests, fit.summary, summary, fit.ess, level, of_ranks
        )


def judge(
    fit: Fit,
    references: Sequence[Reference],
    alpha: float,
    tolerance: float,
    subject: Subject = Subject(),
) -> Judgement:
    """Test a fit against every reference, which share `alpha`. The sharpest comes last."""
    if fit.unusable:
        judgement = Judgement("inconclusive", f"These draws cannot be judged: {fit.unusable}.")
    else:
        level = alpha / len(references)
        comparisons = [Comparison.of(fit, x, level, not subject.of_ranks) for x in references]
        evidence = [
            x.table.drop(columns=["rows", "kinds"]).assign(
                reference=x.reference.name, p=np.minimum(1, x.table["p"] * alpha / x.level)
            )
            for x in comparisons
        ]
        judgement = _decide(fit, comparisons, tolerance, subject)
        judgement = replace(judgement, evidence=pd.concat(evidence, ignore_index=True))
    return replace(judgement, reason=" ".join([judgement.reason, *fit.caveats]))


def _decide(
    fit: Fit, comparisons: list[Comparison], tolerance: float, subject: Subject
) -> Judgement:
    sharpest = comparisons[-1]
    sizes = (sensitivity.sensitivity(x.table, x.binned, fit.ess) for x in comparisons)
    detectable = {
        x: size / subject.signal for x, size in min(sizes, key=lambda x: x["location"]).items()
    }
    doubts = _doubts_of_chains(fit, sharpest.binned) if not subject.of_ranks else []
    mixing = [] if subject.of_ranks else fit.problems(FEWEST_EFFECTIVE)
    problems = [*(doubt.problem for doubt in doubts), *mixing]
    caution = OVERWHELMING if problems or subject.problems else 1

    for each in reversed(comparisons):
        if (each.table["p"] < each.level * caution).any():
            return replace(_differs(fit, each, problems, subject), detectable=detectable)

    doubts += sharpest.binned.doubts + _doubts_of_tails(sharpest.binned)
    if fit.copying:
        doubts.insert(0, Doubt(fit.copying, "Give each chain its own random stream."))
    if subject.obstacle:
        doubts.insert(0, Doubt(subject.obstacle, "Mend those first."))
    if doubts:
        reason = f"No verdict, because {doubts[0].problem}. {doubts[0].advice}"
        causes = (Cause.guess("one-seed"),) if fit.copying else ()
        return Judgement("inconclusive", reason, (), causes, detectable)

    alike = subject.agreeing.format(" and ".join(x.reference.title for x in comparisons))
    if problems or sensitivity.shortfall(detectable, tolerance) > 1:
        opening = f"{alike} so far, but the tolerance is {tolerance:g}."
        opening = f"No verdict, because {' and '.join(problems)}." if problems else opening
        advice, more = _lengthening(fit, sharpest, detectable, tolerance, bool(problems), subject)
        sight = f"These {subject.unit} could show only {sensitivity.sizes_in_words(detectable)}."
        return Judgement("inconclusive", f"{opening} {advice} {sight}", (), (), detectable, more)
    reason = f"{alike}. Ruled out: {sensitivity.sizes_in_words(detectable)}."
    if sharpest.binned.blur > 0.03:
        reason += " The draws were taken to be rounded, and the reference rounded alike."
    if not all_pairs_tested(sharpest.binned):
        reason += f" Dependence was tested only between parameters up to {TILE // 2} apart."
    return Judgement("agrees", reason, detectable=detectable)


def _differs(fit: Fit, found: Comparison, problems: list[str], subject: Subject) -> Judgement:
    differences = found.differences(fit, subject.of_ranks)
    findings = differences.findings()
    reason = subject.differing.format(found.reference.title)
    if problems:
        reason += f" Also, {' and '.join(problems)}."
    only_dependence = all(finding.symptom in JOINT for finding in findings)
    if only_dependence and getattr(found.reference, "assumes_independence", False):
        reason += (
            " Every marginal matches, but a reference of marginals assumes that they are "
            "independent. If they need not be, check each alone (var_names=, --var)."
        )
    causes = tuple(explain(fit, found.reference, differences, findings))
    if subject.obstacle:
        reason += f" But {subject.obstacle}."
    return Judgement("inconclusive" if subject.obstacle else "differs", reason, findings, causes)


def _lengthening(
    fit: Fit,
    found: Comparison,
    detectable: dict[str, float],
    tolerance: float,
    unmixed: bool,
    subject: Subject,
) -> tuple[str, int | None]:
    """What to lengthen, and by how many draws if it is the fit."""
    needed = sensitivity.needed_ess(fit.draws.layout.size, found.level, tolerance)
    needed, there = needed / subject.signal**2, found.reference.ess
    if not unmixed and there < min(1.3 * needed, fit.ess):
        wanted = sensitivity.round_up(2 * needed)
        return (
            f"The reference has only {there:.0f} effective draws: lengthen it to about {wanted:,}.",
            None,
        )
    short = sensitivity.shortfall(detectable, tolerance)
    if subject.of_ranks:  # whose ESS is known
        short = min(short, needed / fit.ess)
    more, count = (
        sensitivity.more_draws(fit, found.table, short, needed),
        fit.independent.values[0].size,
    )
    advice = f"Take about {more:,} more {subject.unit}, beyond the present {count:,}"
    return advice + ("." if subject.signal > 0.8 else ", or give each more effective draws."), more


def _doubts_of_chains(fit: Fit, binned: BinnedDraws) -> list[Doubt]:
    """Chains that are constant, which ArviZ credits with a full ESS; or frozen, or odd."""
    values = fit.independent.values
    still = values.min(axis=2) == values.max(axis=2)
    commonest = binned.probabilities[: len(values)].max(axis=1)
    stuck = still.any(axis=1) & (commonest < COMMON_VALUE)
    stuck |= still.all(axis=1) & (commonest < 1 - RARE_OTHERS)
    if stuck.any():
        row = int(stuck.argmax())
        problem = (
            f"{binned.labels[row]} is constant in {still[row].sum()} of {still.shape[1]} chains"
        )
        return [Doubt(problem, "Check the accept step and the proposal's scale.")]
    return [fit.odd_chain] if fit.odd_chain else []


def _doubts_of_tails(binned: BinnedDraws) -> list[Doubt]:
    """A tail too empty for "agrees", though a right sampler may just be slow to reach it."""
    advice = "Check that the proposal's tails are heavy enough, and that no value is cut off."
    return [
        Doubt(f"for {binned.labels[each.row]}, {each.text}", advice)
        for each in sorted(binned.extremes, key=lambda each: each.p)
        if each.symptom == "unvisited tail" and each.p * UNSURE * binned.parameters < SUSPECT_TAIL
    ]
