"""The one path from references and fits to a report, for our draws and a stranger's alike."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from truedraw.models import Layout

from .draws.fits import Fit, prepare
from .draws.forms import as_tree
from .references import kinds
from .reports.report import Report
from .verdicts import results
from .verdicts.results import FitResult
from .verdicts.settings import Settings
from .verdicts.vetting import ReferenceSet


@dataclass(frozen=True)
class Candidate:
    """A fit to be judged. `cavi` is the variational fit that made its draws, if one did."""

    fit: Fit
    cavi: Any = None

    @classmethod
    def of(
        cls, source: Any, reference_set: ReferenceSet, prob: float, **options: Any
    ) -> "Candidate":
        cavi = source if hasattr(source, "factors") and hasattr(source, "draw") else None
        tree = cavi.draw(rng=0) if cavi else as_tree(source, reference_set.layout.shapes)
        return cls(
            prepare(tree, reference_set.layout, prob, optional=reference_set.optional, **options),
            cavi,
        )

    @property
    def approximate(self) -> bool:
        return bool(self.fit.attrs.get("approximate"))


def paths_in(*sources: object) -> list[str | os.PathLike[str]]:
    flat = [x for each in sources for x in (each if isinstance(each, list | tuple) else [each])]
    return [each for each in flat if isinstance(each, str | os.PathLike)]


def judge_fits(
    reference_set: ReferenceSet,
    candidates: Mapping[str, Candidate],
    settings: Settings,
    details: Mapping[str, Any],
    inputs: Sequence[str | os.PathLike[str]],
) -> Report:
    """Judge every candidate, sharing alpha among them."""
    present = {name for each in candidates.values() for name in each.fit.draws.layout.shapes}
    layout = reference_set.layout.only(
        name for name in reference_set.layout.shapes if name in present
    )
    rows: dict[str, FitResult] = {
        reference.name: results.reference_result(
            reference,
            layout,
            settings.prob,
            any(reference is each for each in reference_set.trusted),
        )
        for reference in reference_set.shown
    }
    judged = sum(not candidate.approximate for candidate in candidates.values())
    notes = list(reference_set.notes)
    for name, candidate in candidates.items():
        fit = candidate.fit
        if candidate.approximate:
            rows[name] = results.approximate_result(
                fit, candidate.cavi, reference_set.trusted, settings.prob
            )
        else:
            rows[name] = results.judged_result(
                fit,
                reference_set.trusted,
                settings.alpha / judged,
                settings.tolerance,
                " ".join(notes[-1:]),
            )
    for name, candidate in candidates.items():
        notes += [f"{name}: {note}" for note in candidate.fit.notes]
    known = rows.get("exact") or _unshown_closed_form(reference_set, layout, settings.prob)
    absent = known.summary[["mean", "sd"]].isna() if known else None
    if absent is not None and absent.any(axis=None):
        missing = [
            f"the {kind} of {label}" for label, kind in absent.stack().loc[lambda x: x].index
        ]
        notes.append(f"Left blank because they do not exist: {', '.join(missing[:8])}.")
    notes += reference_set.model.remarks() if reference_set.model else []
    base = reference_set.trusted[0].name if reference_set.trusted else None
    return Report(
        reference_set.title,
        reference_set.model,
        layout,
        rows,
        base,
        absent,
        notes,
        settings,
        details,
        inputs=inputs,
    )


def _unshown_closed_form(
    reference_set: ReferenceSet, layout: Layout, prob: float
) -> FitResult | None:
    """Even when it does not judge, the closed form knows which moments exist."""
    exact = kinds.closed_form(reference_set.model)
    return results.reference_result(exact, layout, prob, True) if exact else None
