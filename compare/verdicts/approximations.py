"""A variational fit is wrong by design, so it gets its errors, and a verdict only on their size."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ..draws.fits import Fit
from ..references.kinds import ExactReference, Reference
from .findings import Finding, distances
from .judgement import Judgement, Verdict


@dataclass(frozen=True)
class Limits:
    """The largest errors that pass. With neither, a fit is only described."""

    location: float = np.inf
    spread: float = np.inf

    @property
    def stated(self) -> bool:
        return bool(self.spread < np.inf)


def appraise(
    fit: Fit, summary: pd.DataFrame, references: Sequence[Reference], limits: Limits, alpha: float
) -> tuple[Judgement, dict[str, Any]]:
    """The judgement, and figures for the JSON. `summary` may be exact, from the factors."""
    facts: dict[str, Any] = {
        "converged": bool(fit.attrs.get("converged", True)),
        "elbo": fit.attrs.get("elbo"),
    }
    reason = "A variational fit, which is not exact by design."
    if not facts["converged"]:
        reason = "This variational fit did NOT converge, so it is not an answer; raise max_iter."
    if not references or not np.isfinite(fit.draws.values).all():
        why = fit.unusable if references else "there is no reference"
        verdict: Verdict = "inconclusive" if limits.location < np.inf else "approximate"
        return Judgement(verdict, f"{reason} Its errors are unknown, as {why}."), facts
    sharpest = references[-1]
    shift, ratio = distances(summary, sharpest.summary(fit.draws.layout, 0.9))
    errors = {"location": shift.fillna(0), "spread": (ratio - 1).fillna(0)}
    worst = {kind: each.abs().idxmax() for kind, each in errors.items()}
    facts |= {f"{kind}_error": float(errors[kind][label]) for kind, label in worst.items()}
    reason += (
        f" Its location is off by at most {abs(facts['location_error']):.2g} sd "
        f"({worst['location']}) and its spread by {facts['spread_error']:+.1%} ({worst['spread']})."
    )
    reason += _divergence(fit, sharpest, facts)

    # Errors are measured with some of their own, which must not fail a fit.
    noise = np.sqrt((1 / fit.ess if summary is fit.summary else 0) + 1 / sharpest.ess)
    slack = -special.ndtri(alpha / (4 * len(summary))) * noise
    sizes = {kind: abs(facts[f"{kind}_error"]) - getattr(limits, kind) for kind in errors}
    findings = tuple(
        _finding(kind, worst[kind], facts, limits) for kind, over in sizes.items() if over > slack
    )
    if findings:
        return Judgement("differs", f"{reason} That is more than is allowed.", findings), facts
    if not limits.stated:
        return Judgement("approximate", reason), facts
    if max(sizes.values()) > 0 or slack > limits.spread or not facts["converged"]:
        reason += f" It is not clear whether that is within {limits.spread:g}; take more draws."
        return Judgement("inconclusive", reason), facts
    return Judgement("agrees", f"{reason} Both are within {limits.spread:g}."), facts


def _finding(kind: str, label: str, facts: Mapping[str, Any], limits: Limits) -> Finding:
    size, limit = facts[f"{kind}_error"], getattr(limits, kind)
    amount = f"{size:+.2g} sd, against a limit of {limit:g}"
    if kind == "spread":
        amount = f"{size:+.0%}, against a limit of {limit:.0%}"
    return Finding(label, kind, size, np.nan, f"{label}: {kind} off by {amount}.")


def _divergence(fit: Fit, reference: Reference, facts: dict[str, Any]) -> str:
    # Only a built-in model's ELBO is known to keep all its constants.
    evidence = reference.exact.log_evidence if isinstance(reference, ExactReference) else None
    if (
        evidence is None
        or "model" not in fit.attrs
        or not evidence >= (facts["elbo"] or np.nan) - 1e-6
    ):
        return ""
    facts["kl_divergence"] = max(0.0, evidence - facts["elbo"])
    return f" Its KL divergence from the posterior is {facts['kl_divergence']:.3g}."
