"""What a report holds for each fit and reference, and how fits come by their verdicts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from truedraw.models import Layout, Model, describing
from truedraw.models.aliases import Distribution

from ..draws import diagnostics
from ..draws.fits import Fit
from ..references.kinds import Reference, SampledReference
from .approximations import Limits, appraise
from .judge import judge
from .judgement import Judgement
from .settings import Settings

if TYPE_CHECKING:
    from truedraw.samplers import CaviFit

STARTS = "initial_point"  # the group of a fit that holds the starts given to its chains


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
    approximate: bool = False

    @property
    def seconds(self) -> float:
        attrs = self.fit.attrs if self.fit else {}
        seconds = attrs.get("sampling_time", math.nan)
        return float(seconds) if isinstance(seconds, float | int | np.number) else math.nan


def reference_result(reference: Reference, layout: Layout, prob: float, trusted: bool) -> FitResult:
    summary, status = reference.summary(layout, prob), "reference" if trusted else "failed"
    if isinstance(reference, SampledReference):
        return FitResult(status, summary, reference.fit.spelled(layout.spelling))
    facts = {"log_evidence": reference.exact.log_evidence}
    return FitResult(status, summary, laws=reference.exact.marginals or None, facts=facts)


def judged_result(
    fit: Fit,
    references: Sequence[Reference],
    model: Model | None,
    alpha: float,
    tolerance: float,
    obstacle: str,
) -> FitResult:
    """`obstacle` is what went wrong with the reference, for when none is left."""
    judgement = judge(fit, references, alpha, tolerance, model=model)
    if not references and judgement.verdict == "inconclusive":
        judgement = replace(judgement, reason=f"{judgement.reason} {obstacle}")
    known = "acceptance_rate", "expected_acceptance_rate", "proposal", "seed", "thin"
    facts = {key: fit.attrs[key] for key in known if key in fit.attrs}
    return FitResult(judgement.verdict, fit.summary, fit, judgement, facts=facts)


def approximate_result(
    fit: Fit,
    cavi: "CaviFit | None",
    references: Sequence[Reference],
    limits: Limits,
    settings: Settings,
) -> FitResult:
    layout, laws, summary = fit.draws.layout, None, fit.summary
    if cavi is not None and all(hasattr(cavi.factors.get(x), "ppf") for x in layout.shapes):
        laws = cavi.factors
        summary = diagnostics.summarise_laws(laws, layout, settings.prob)
    judgement, facts = appraise(fit, summary, references, limits, settings.alpha)
    if cavi is not None:
        facts["factors"] = {
            name: dict(zip(("family", "parameters"), describing.parameters(law), strict=True))
            for name, law in cavi.factors.items()
        }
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
        judgement.verdict, summary, fit, judgement, laws, cavi, facts, approximate=True
    )
