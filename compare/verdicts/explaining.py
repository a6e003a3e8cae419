"""From a difference to its causes: those that were tested, or else guesses."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from truedraw.models import Model

from ..draws.fits import Fit
from ..draws.forms import Draws
from ..evidence.binning import bin_against
from ..evidence.density import DensityEvidence
from ..evidence.score_tests import examine
from ..references.kinds import ExactReference, Reference
from . import repairs
from .blame import Blame, Diagnosis
from .causes import MIXED, Cause, Movement, guesses
from .findings import Differences, Finding
from .judgement import Update

MISFIT = 0.01  # a repair has failed if any corrected p-value stays below this
LIKELIHOOD = "log likelihood"  # the quantity that calibration ranks beside the parameters
GROSS_EFFECT = 0.5  # a column that holds something else is at least this far from its conditional
SCREENED_ROWS = 200


def explain(
    fit: Fit,
    findings: Sequence[Finding],
    against: tuple[Reference, Differences] | None,
    density: DensityEvidence | None,
) -> Diagnosis:
    """`against` is the reference from which the draws differ, if it was one that showed it."""
    if against and against[1].of_ranks:
        return Diagnosis({}, _of_ranks(findings))
    labels = fit.draws.layout.labels()
    row = next((labels.index(x.parameter) for x in findings if x.parameter in labels), None)
    name = None if row is None else fit.draws.layout.owner(row)
    diagnosis = Diagnosis({})
    if columns := _mistaken_column(fit, row, against, density):
        diagnosis = _of_column(columns, density)
    elif density and density.impossible:
        outside = fit.draws.layout.owner(density.impossible[0].row)
        diagnosis = Diagnosis({outside: Update("differs", 0.0, "it takes impossible values")})
    elif density and density.tests:
        diagnosis = Blame(density, ordered=fit.weighting is None).diagnosis()
    causes = list(diagnosis.causes)
    chain = Movement.of(fit, _row_of(fit, diagnosis, row))
    if (
        not causes
        and not diagnosis.culprits
        and against
        and row is not None
        and name
        and fit.ess > MIXED
    ):
        causes = _marginal_causes(fit, row, name, chain, *against)
    if not causes and findings:
        # With every marginal right, a wrong pivot is wrong dependence.
        joint = row is None and findings[0].parameter != "all parameters" and against
        seen = [replace(findings[0], symptom="dependence")] if joint else findings
        culprit = next(iter(diagnosis.culprits), None)
        causes = guesses(seen, chain, culprit, fitted=diagnosis.levels is not None)
        if diagnosis.updates and all(x.verdict == "agrees" for x in diagnosis.updates.values()):
            causes = [Cause.guess("exploration")]  # as every conditional is right
    causes += [Cause.guess("one-seed")] * bool(fit.copying)
    causes += [Cause.guess("reference")] * bool(
        against and against[0].name == "reference" and density is None
    )
    return replace(diagnosis, causes=causes)


def _row_of(fit: Fit, diagnosis: Diagnosis, worst: int | None) -> int:
    layout = fit.draws.layout
    if not diagnosis.culprits or (worst is not None and layout.owner(worst) in diagnosis.culprits):
        return worst or 0
    return int(layout.split(np.arange(layout.size))[diagnosis.culprits[0]].flat[0])


def _agrees(reference: Reference, draws: Draws) -> bool:
    mended = Fit.of(draws)
    return bool(examine(bin_against(reference, mended), mended.ess, MISFIT)["p"].min() > MISFIT)


def _tested_against(
    reference: Reference, found: Differences, row: int, candidates: list[repairs.Repair]
) -> list[Cause]:
    return repairs.tested(
        candidates,
        found.draws,
        lambda x: repairs.misfit(found, row, x),
        lambda x: _agrees(reference, x),
    )


def _mistaken_column(
    fit: Fit,
    row: int | None,
    against: tuple[Reference, Differences] | None,
    density: DensityEvidence | None,
) -> list[Cause]:
    draws = fit.independent
    if against and row is not None:
        reference, found = against
        with np.errstate(all="ignore"):
            candidates = list(repairs.column_repairs(draws, draws.layout.owner(row)))
        candidates += repairs.matched_by_medians(found, draws.layout.owner(row))
        return _tested_against(reference, found, row, candidates)
    if density is None or density.lacking:
        return []
    names = [draws.layout.owner(x.row) for x in density.impossible]
    names += [name for name, found in density.tests.items() if found.effect > GROSS_EFFECT]
    with np.errstate(all="ignore"):
        candidates = [each for name in names for each in repairs.column_repairs(draws, name)]
    model = density.model
    height = _height(model, draws)

    def screen(mended: Draws) -> float:
        """Below the limit only for a repair that raises the density, and lower the more it does."""
        if (raised := _height(model, mended)) <= height:
            return np.inf
        return float(-np.arcsinh(1e3 if height == -np.inf else raised - height))

    mends = lambda x: DensityEvidence(model, Fit.of(x)).least_p > MISFIT  # noqa: E731
    return repairs.tested(candidates, draws, screen, mends, limit=0.0, most=3)


def _height(model: Model, draws: Draws) -> float:
    values = {name: x[0, -SCREENED_ROWS:] for name, x in draws.variables().items()}
    try:
        return float(
            np.nan_to_num(np.median(model.graph.log_density(values)), nan=-np.inf, neginf=-np.inf)
        )
    except (IndexError, ValueError):  # a value that is no valid index
        return -np.inf


def _of_column(causes: list[Cause], density: DensityEvidence | None) -> Diagnosis:
    free = (
        [x for x in density.draws.layout.shapes if x in density.model.graph.free] if density else []
    )
    updates = {
        name: Update("agrees", np.nan, "it matches once the column is put right") for name in free
    }
    if causes[0].variable in updates:
        updates[causes[0].variable] = Update("differs", 0.0, "its column holds something else")
    return Diagnosis(updates, causes)


def _marginal_causes(
    fit: Fit, row: int, name: str, chain: Movement, reference: Reference, found: Differences
) -> list[Cause]:
    with np.errstate(all="ignore"):
        candidates = list(repairs.marginal_repairs(found, row, chain))
    if isinstance(reference, ExactReference) and fit.draws.layout.size == 1:
        candidates += repairs.temperings(name, reference.exact.marginals.get(name))
    return _tested_against(reference, found, row, candidates)


def _of_ranks(findings: Sequence[Finding]) -> list[Cause]:
    """Draws that ignore the data fit them far worse than the truth does."""
    own = [finding for finding in findings if finding.parameter != LIKELIHOOD]
    first = findings[0]
    blind = not own or (first.parameter == LIKELIHOOD and first.size < -1.5)
    others = guesses(own, Movement(positive=True), None) if own else [Cause.guess("stale-values")]
    return [Cause.guess("ignores-data")] * blind + others
