"""What a report holds for each fit and reference, and how fits come by their verdicts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from truedraw.models import Layout
from truedraw.models.aliases import Distribution

from ..draws import diagnostics
from ..draws.fits import Fit
from ..references.kinds import ExactReference, Reference, SampledReference
from .findings import distances
from .judge import judge
from .judgement import Judgement

if TYPE_CHECKING:
    from truedraw.samplers import CaviFit


@dataclass(frozen=True)
class FitResult:
    """One fit or reference. `status` is its verdict, or else "reference" or "failed".

    `laws` has its marginals where they are known exactly, and `exact` its closed form.
    """

    status: str
    summary: pd.DataFrame
    fit: Fit | None = None
    judgement: Judgement | None = None
    laws: Mapping[str, Distribution] | None = None
    cavi: "CaviFit | None" = None
    facts: Mapping[str, Any] | None = None  # figures beyond the table's, for the JSON

    @property
    def seconds(self) -> float:
        attrs = self.fit.attrs if self.fit else {}
        seconds = attrs.get("sampling_time", math.nan)
        return float(seconds) if isinstance(seconds, float | int | np.number) else math.nan


def reference_result(reference: Reference, layout: Layout, prob: float, trusted: bool) -> FitResult:
    summary, status = reference.summary(layout, prob), "reference" if trusted else "failed"
    if isinstance(reference, SampledReference):
        return FitResult(status, summary, reference.fit)
    facts = {"log_evidence": reference.exact.log_evidence}
    return FitResult(status, summary, laws=reference.exact.marginals or None, facts=facts)


def judged_result(
    fit: Fit, references: Sequence[Reference], alpha: float, tolerance: float, obstacle: str
) -> FitResult:
    """`obstacle` is what went wrong with the reference, for when none is left."""
    if references:
        judgement = judge(fit, references, alpha, tolerance)
    else:
        judgement = Judgement("inconclusive", f"No verdict, as there is no reference. {obstacle}")
    known = "acceptance_rate", "expected_acceptance_rate", "proposal", "seed", "thin"
    facts = {key: fit.attrs[key] for key in known if key in fit.attrs}
    return FitResult(judgement.verdict, fit.summary, fit, judgement, facts=facts)


def approximate_result(
    fit: Fit, cavi: "CaviFit | None", references: Sequence[Reference], prob: float
) -> FitResult:
    """A variational fit is wrong by design, so it gets its errors in place of a verdict."""
    layout, laws, summary = fit.draws.layout, None, fit.summary
    if cavi is not None and all(hasattr(cavi.factors.get(x), "ppf") for x in layout.shapes):
        laws = cavi.factors
        summary = diagnostics.summarise_laws(laws, layout, prob)
    facts: dict[str, Any] = {
        "converged": bool(fit.attrs.get("converged", True)),
        "elbo": fit.attrs.get("elbo"),
    }
    reason = "A variational fit, which is not exact by design."
    if not facts["converged"]:
        reason = "This variational fit did NOT converge, so it is not an answer; raise max_iter."
    if references:
        sharpest = references[-1]
        shift, ratio = distances(summary, sharpest.summary(layout, prob))
        if shift.notna().any() and ratio.notna().any():
            moved, scaled = shift.abs().idxmax(), (ratio - 1).abs().idxmax()
            facts |= {"location_error": shift[moved], "spread_error": ratio[scaled] - 1}
            reason += (
                f" Its location is off by at most {abs(shift[moved]):.2g} sd ({moved}) and its "
                f"spread by {ratio[scaled] - 1:+.1%} ({scaled})."
            )
        # Only a built-in model's ELBO is known to keep all its constants.
        evidence = sharpest.exact.log_evidence if isinstance(sharpest, ExactReference) else None
        if evidence is not None and "model" in fit.attrs and evidence >= facts["elbo"] - 1e-6:
            facts["kl_divergence"] = max(0.0, evidence - facts["elbo"])
            reason += f" Its KL divergence from the posterior is {facts['kl_divergence']:.3g}."
    if cavi is not None:
        facts["starts"] = [
            {
                "start": dict(run.start),
                "elbo": run.elbo[-1],
                "iterations": len(run.elbo),
                "converged": run.converged,
            }
            for run in cavi.runs
        ]
    return FitResult(
        "approximate", summary, fit, Judgement("approximate", reason), laws, cavi, facts
    )
