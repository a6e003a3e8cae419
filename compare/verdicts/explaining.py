"""From a difference to its causes: those that were tested, or else guesses."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..draws.fits import Fit
from ..draws.forms import Draws
from ..evidence.binning import bin_against
from ..evidence.score_tests import examine
from ..references.kinds import ExactReference, Reference
from . import repairs
from .causes import MIXED, Cause, Movement, guesses
from .findings import Differences, Finding

MISFIT = 0.01  # a repair has failed if any corrected p-value stays below this
LIKELIHOOD = "log likelihood"  # the quantity that calibration ranks beside the parameters


def explain(
    fit: Fit, reference: Reference, found: Differences, findings: Sequence[Finding]
) -> list[Cause]:
    if found.of_ranks:
        return _of_ranks(findings)
    labels = fit.draws.layout.labels()
    worst = next((x.parameter for x in findings if x.parameter in labels), None)
    row = labels.index(worst) if worst else 0
    chain, causes = Movement.of(fit, row), [Cause.guess("one-seed")] * bool(fit.copying)

    def mends(draws: Draws) -> bool:
        mended = Fit.of(draws)
        return bool(examine(bin_against(reference, mended), mended.ess, MISFIT)["p"].min() > MISFIT)

    if worst and fit.ess > MIXED:
        places = fit.draws.layout.split(np.arange(len(labels)))
        name = next(name for name, rows in places.items() if row in rows)
        with np.errstate(all="ignore"):
            candidates = [
                *repairs.column_repairs(found.draws, name),
                *repairs.marginal_repairs(found, row, chain),
            ]
        if isinstance(reference, ExactReference) and len(labels) == 1:
            candidates += repairs.temperings(name, reference.exact.marginals.get(name))
        screen = lambda draws: repairs.misfit(found, row, draws)  # noqa: E731
        causes[:0] = repairs.tested(candidates, found.draws, screen, mends)
    if not any(cause.tested for cause in causes):
        # With every marginal right, a wrong pivot is wrong dependence.
        joint = worst is None and findings[0].parameter != "all parameters"
        seen = [replace(findings[0], symptom="dependence")] if joint else findings
        causes += guesses(seen, chain, None)
    return causes + [Cause.guess("reference")] * (reference.name == "reference")


def _of_ranks(findings: Sequence[Finding]) -> list[Cause]:
    """Draws that ignore the data fit them far worse than the truth does."""
    own = [finding for finding in findings if finding.parameter != LIKELIHOOD]
    first = findings[0]
    blind = not own or (first.parameter == LIKELIHOOD and first.size < -1.5)
    others = guesses(own, Movement(positive=True), None) if own else [Cause.guess("stale-values")]
    return [Cause.guess("ignores-data")] * blind + others
