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
from .verdicts import entries
from .verdicts.entries import Entry
from .verdicts.settings import Settings
from .verdicts.vetting import Panel


@dataclass(frozen=True)
class Candidate:
    """A fit to be judged. `cavi` is the variational fit that made its draws, if one did."""

    fit: Fit
    cavi: Any = None

    @classmethod
    def of(cls, source: Any, panel: Panel, prob: float, **options: Any) -> "Candidate":
        cavi = source if hasattr(source, "factors") and hasattr(source, "draw") else None
        tree = cavi.draw(rng=0) if cavi else as_tree(source, panel.layout.shapes)
        return cls(prepare(tree, panel.layout, prob, optional=panel.optional, **options), cavi)

    @property
    def approximate(self) -> bool:
        return bool(self.fit.attrs.get("approximate"))


def paths_in(*sources: object) -> list[str | os.PathLike[str]]:
    flat = [x for each in sources for x in (each if isinstance(each, list | tuple) else [each])]
    return [each for each in flat if isinstance(each, str | os.PathLike)]


def assemble(
    panel: Panel,
    candidates: Mapping[str, Candidate],
    settings: Settings,
    details: Mapping[str, Any],
    inputs: Sequence[str | os.PathLike[str]],
) -> Report:
    """Judge every candidate, sharing alpha among them."""
    present = {name for each in candidates.values() for name in each.fit.draws.layout.shapes}
    layout = panel.layout.only(name for name in panel.layout.shapes if name in present)
    rows: dict[str, Entry] = {
        reference.name: entries.reference_entry(
            reference, layout, settings.prob, any(reference is each for each in panel.trusted)
        )
        for reference in panel.shown
    }
    judged = sum(not candidate.approximate for candidate in candidates.values())
    notes = list(panel.notes)
    for name, candidate in candidates.items():
        fit = candidate.fit
        if candidate.approximate:
            rows[name] = entries.approximate_entry(
                fit, candidate.cavi, panel.trusted, settings.prob
            )
        else:
            rows[name] = entries.judged_entry(
                fit,
                panel.trusted,
                settings.alpha / judged,
                settings.tolerance,
                " ".join(notes[-1:]),
            )
    for name, candidate in candidates.items():
        notes += [f"{name}: {note}" for note in candidate.fit.notes]
    known = rows.get("exact") or _unshown_closed_form(panel, layout, settings.prob)
    absent = known.summary[["mean", "sd"]].isna() if known else None
    if absent is not None and absent.any(axis=None):
        missing = [
            f"the {kind} of {label}" for label, kind in absent.stack().loc[lambda x: x].index
        ]
        notes.append(f"Left blank because they do not exist: {', '.join(missing[:8])}.")
    notes += panel.model.remarks() if panel.model else []
    base = panel.trusted[0].name if panel.trusted else None
    return Report(
        panel.title,
        panel.model,
        layout,
        rows,
        base,
        absent,
        notes,
        settings,
        details,
        inputs=inputs,
    )


def _unshown_closed_form(panel: Panel, layout: Layout, prob: float) -> Entry | None:
    """Even when it does not judge, the closed form knows which moments exist."""
    exact = kinds.closed_form(panel.model)
    return entries.reference_entry(exact, layout, prob, True) if exact else None
