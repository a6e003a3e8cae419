"""The one judge: from the tests to a verdict, for draws and for calibration's ranks alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from truedraw.models import Model

from ..draws.fits import Fit
from ..draws.screening import Doubt
from ..evidence.binning import BinnedDraws, bin_against
from ..evidence.density import DensityEvidence
from ..evidence.extremes import UNSURE
from ..evidence.score_tests import TILE, all_pairs_tested, examine
from ..references.kinds import OTHER_DRAWS, ExactReference, Reference
from . import sensitivity
from .blame import acquittal, density_findings
from .causes import Cause
from .explaining import explain
from .findings import JOINT, Differences, Finding
from .judgement import Judgement, in_words

FEWEST_EFFECTIVE = 100
DENSITY_SHARE = 0.25  # of alpha, beside a sampled reference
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
    model: Model | None = None,
) -> Judgement:
    """Test a fit against every reference, the sharpest last, and against any model's density.

    They share `alpha`. Beside a closed form the density only explains, and so takes no share.
    """
    if fit.unusable:
        reason = f"These draws cannot be judged: {fit.unusable}."
        return Judgement("inconclusive", " ".join([reason, *fit.caveats]))
    exact = any(isinstance(reference, ExactReference) for reference in references)
    share = 0.0 if exact or model is None else DENSITY_SHARE if references else 1.0
    level = alpha * (1 - share) / max(len(references), 1)
    trial = _Trial(
        fit,
        [Comparison.of(fit, x, level, not subject.of_ranks) for x in references],
        subject,
        model,
        alpha * share,
    )
    judgement = trial.decide(tolerance)
    tables = [
        (x.table.drop(columns=["rows", "kinds"]), x.reference.name, x.level)
        for x in trial.comparisons
    ]
    if share and trial.density:
        tables.append((trial.density.table, "density", alpha * share))
    evidence = [
        x.assign(reference=name, p=np.minimum(1, x["p"] * alpha / own))
        for x, name, own in tables
        if len(x)
    ]
    reason = " ".join([judgement.reason, *fit.caveats])
    return replace(
        judgement,
        reason=reason,
        evidence=pd.concat(evidence or [judgement.evidence], ignore_index=True),
    )


@dataclass(frozen=True)
class _Trial:
    """`density_level` is the share of alpha at which the model's density may convict."""

    fit: Fit
    comparisons: list[Comparison]
    subject: Subject
    model: Model | None
    density_level: float

    @cached_property
    def density(self) -> DensityEvidence | None:
        return DensityEvidence(self.model, self.fit) if self.model else None

    def decide(self, tolerance: float) -> Judgement:
        fit, subject, doubts, mixing = self.fit, self.subject, [], []
        if not subject.of_ranks:
            binned = self.comparisons[-1].binned if self.comparisons else None
            doubts, mixing = _doubts_of_chains(fit, binned), fit.problems(FEWEST_EFFECTIVE)
        problems = [*(doubt.problem for doubt in doubts), *mixing]
        caution = OVERWHELMING if problems or subject.problems else 1
        sizes = [sensitivity.sensitivity(x.table, x.binned, fit.ess) for x in self.comparisons]
        best = min(sizes, key=lambda each: each["location"], default={})
        detectable = {kind: size / subject.signal for kind, size in best.items()}

        differing = [x for x in self.comparisons if (x.table["p"] < x.level * caution).any()]
        density = self.density if self.density_level else None
        if differing or (density and density.least_p < self.density_level * caution):
            found = self._differs(differing[-1] if differing else None, problems)
            return replace(found, detectable=detectable)
        if not self.comparisons:
            reason = "No verdict, as there is no reference."
            if density and density.tests:
                reason += " Every variable follows its full conditional, but a mode may be missing."
            found = Judgement("inconclusive", reason + _to_save(density))
        else:
            found = _no_difference(
                fit, self.comparisons, doubts, problems, detectable, tolerance, subject
            )
        return replace(found, update_tests=acquittal(density).updates) if density else found

    def _differs(self, found: Comparison | None, problems: list[str]) -> Judgement:
        fit, subject, density = self.fit, self.subject, self.density
        against = (found.reference, found.differences(fit, subject.of_ranks)) if found else None
        findings = against[1].findings() if against else ()
        if density:
            findings = (*_impossible(density, findings), *findings) or density_findings(density)
        reason = subject.differing.format(found.reference.title if found else "the model's density")
        if problems:
            reason += f" Also, {' and '.join(problems)}."
        only_dependence = all(finding.symptom in JOINT for finding in findings)
        if found and only_dependence and getattr(found.reference, "assumes_independence", False):
            reason += (
                " Every marginal matches, but a reference of marginals assumes that they are "
                "independent. If they need not be, check each alone (var_names=, --var)."
            )
        reason += f" But {subject.obstacle}." if subject.obstacle else _to_save(density)
        diagnosis = explain(fit, findings, against, density)
        return Judgement(
            "inconclusive" if subject.obstacle else "differs",
            reason,
            findings,
            tuple(diagnosis.causes),
            update_tests=diagnosis.updates,
            levels=diagnosis.levels,
        )


def _to_save(density: DensityEvidence | None) -> str:
    if density is None or not density.lacking:
        return ""
    return f" To have each update tested, include {in_words(density.lacking)} as well."


def _impossible(density: DensityEvidence, known: Sequence[Finding]) -> list[Finding]:
    labels = density.draws.layout.labels()
    found = [
        Finding(labels[x.row], x.symptom, np.nan, 0.0, f"{labels[x.row]}: {x.text}.")
        for x in density.impossible
    ]
    return [
        x
        for x in found
        if not any((x.parameter, x.symptom) == (y.parameter, y.symptom) for y in known)
    ]


def _no_difference(
    fit: Fit,
    comparisons: list[Comparison],
    doubts: list[Doubt],
    problems: list[str],
    detectable: dict[str, float],
    tolerance: float,
    subject: Subject,
) -> Judgement:
    sharpest = comparisons[-1]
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
    if not unmixed and there < min(sensitivity.ROOM * needed, fit.ess):
        wanted = sensitivity.round_up(2 * needed)
        advice = f"lengthen it to about {wanted:,}"
        if found.reference.title != OTHER_DRAWS:
            advice = (
                f"sample the model until it has about {wanted:,}, and check against those draws "
                "(--against), or raise the tolerance"
            )
        return f"The reference has only {there:.0f} effective draws: {advice}.", None
    short = sensitivity.shortfall(detectable, tolerance)
    if subject.of_ranks:  # whose ESS is known
        short = min(short, needed / fit.ess)
    more, count = (
        sensitivity.more_draws(fit, found.table, short, needed),
        fit.independent.values[0].size,
    )
    advice = f"Take about {more:,} more {subject.unit}, beyond the present {count:,}"
    return advice + ("." if subject.signal > 0.8 else ", or give each more effective draws."), more


def _doubts_of_chains(fit: Fit, binned: BinnedDraws | None) -> list[Doubt]:
    """Chains that are constant, which ArviZ credits with a full ESS; or frozen, or odd."""
    values = fit.independent.values
    still = values.min(axis=2) == values.max(axis=2)
    commonest = binned.probabilities[: len(values)].max(axis=1) if binned else np.ones(len(values))
    stuck = still.any(axis=1) & (commonest < COMMON_VALUE)
    stuck |= still.all(axis=1) & (commonest < 1 - RARE_OTHERS)
    if stuck.any():
        row = int(stuck.argmax())
        label = fit.draws.layout.labels()[row]
        problem = f"{label} is constant in {still[row].sum()} of {still.shape[1]} chains"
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
