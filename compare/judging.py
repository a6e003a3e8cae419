"""The one path from references and fits to a report, for our draws and a stranger's alike."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from truedraw.models import Layout, Model

from .draws.fits import Fit, prepare
from .draws.forms import as_tree
from .references import kinds
from .reports.report import Report
from .variational import check_cavi
from .verdicts import results
from .verdicts.approximations import Limits
from .verdicts.results import FitResult
from .verdicts.settings import Settings
from .verdicts.vetting import ReferenceSet


@dataclass(frozen=True)
class Candidate:
    """A fit to be judged. `cavi` is the variational fit that made its draws, if one did.

    `audited` asks whether that fit's factors and ELBO are right, which is known of our own.
    """

    fit: Fit
    cavi: Any = None
    approximate: bool = False
    audited: bool = True
    files: Sequence[str | os.PathLike[str]] = ()

    @classmethod
    def of(
        cls,
        source: Any,
        references: ReferenceSet,
        prob: float,
        approximate: bool = False,
        **options: Any,
    ) -> "Candidate":
        cavi = source if hasattr(source, "factors") and hasattr(source, "draw") else None
        tree = cavi.draw(rng=0) if cavi else as_tree(source, references.layout.shapes)
        options |= {"optional": references.optional, "known": references.known}
        fit = prepare(tree, references.layout, prob, convert=references.convert, **options)
        fit = replace(fit, labelling=references.labelling)
        approximate = approximate or bool(fit.attrs.get("approximate"))
        return cls(fit, cavi, approximate, files=paths_in(source))


def paths_in(*sources: object) -> list[str | os.PathLike[str]]:
    flat = [x for each in sources for x in (each if isinstance(each, list | tuple) else [each])]
    return [each for each in flat if isinstance(each, str | os.PathLike)]


def judge_twice_if_need_be(
    references: ReferenceSet, near: Fit, rng: np.random.Generator, *arguments: Any
) -> Report:
    """`judge_fits`, and again with another reference if only a sampled one convicts."""
    report = judge_fits(references, *arguments)
    unexplained = any(
        each.verdict == "differs" and "differs" not in each.updates.values()
        for name, each in report.judgements.items()
        if not report.results[name].approximate
    )
    if unexplained and references.second_opinion(report.settings, rng, near):
        return judge_fits(references, *arguments)
    return report


def judge_fits(
    references: ReferenceSet,
    candidates: Mapping[str, Candidate],
    settings: Settings,
    details: Mapping[str, Any],
    inputs: Sequence[str | os.PathLike[str]],
    limits: Limits = Limits(),  # noqa: B008
) -> Report:
    """Judge every candidate, sharing alpha among them."""
    layouts = [each.fit.draws.layout for each in candidates.values()]
    present = {name for each in layouts for name in each.shapes}
    layout = references.layout.only(name for name in references.layout.shapes if name in present)
    layout = layouts[0] if references.quantities else layout
    # The report uses the labels of the users' files, unless those differ from fit to fit.
    first, *others = (each.spelling for each in layouts)
    layout = replace(layout, spelling=first if all(each == first for each in others) else {})
    rows: dict[str, FitResult] = {
        reference.name: results.reference_result(
            reference,
            layout,
            settings.prob,
            any(reference is each for each in references.trusted),
        )
        for reference in references.shown
    }
    judged = sum(not candidate.approximate for candidate in candidates.values())
    notes = list(references.notes)
    for name, candidate in candidates.items():
        fit = candidate.fit.spelled(layout.spelling)
        if candidate.approximate:
            rows[name] = results.approximate_result(
                fit, candidate.cavi, references.trusted, limits, settings
            )
            if candidate.cavi and candidate.audited and references.model:
                rows[name] = _audited(
                    rows[name], candidate.cavi, references.model, limits, settings
                )
        else:
            rows[name] = results.judged_result(
                fit,
                references.trusted,
                references.model,
                settings.alpha / judged,
                settings.tolerance,
                " ".join(x for x in references.notes if x.startswith("As a reference")),
            )
    for name, candidate in candidates.items():
        notes += [f"{name}: {note}" for note in candidate.fit.notes]
    known = rows.get("exact") or _unshown_closed_form(references, layout, settings.prob)
    absent = known.summary[["mean", "sd"]].isna() if known else None
    if absent is not None and absent.any(axis=None):
        missing = [
            f"the {kind} of {label}" for label, kind in absent.stack().loc[lambda x: x].index
        ]
        notes.append(f"Left blank because they do not exist: {', '.join(missing[:8])}.")
    notes += references.model.remarks() if references.model else []
    base = references.trusted[-1].name if references.trusted else None
    return Report(
        references.title,
        references.model,
        layout,
        rows,
        base,
        absent,
        notes,
        settings,
        details,
        _files(candidates, inputs, "reference" in rows),
        inputs=inputs,
    )


def _files(
    candidates: Mapping[str, Candidate], inputs: Sequence[str | os.PathLike[str]], against: bool
) -> dict[str, list[str]]:
    """The files of each fit. `inputs` lists the candidates' first, and then the reference's."""
    files = {name: each.files for name, each in candidates.items()}
    if rest := inputs[sum(map(len, files.values())) :]:
        # With no other draws, they are those of a lone candidate that was read beforehand.
        files["reference" if against else next(iter(files))] = rest
    return {name: [os.fspath(x) for x in paths] for name, paths in files.items() if paths}


def _audited(
    row: FitResult, cavi: Any, model: Model, limits: Limits, settings: Settings
) -> FitResult:
    """With what is wrong in a mean-field fit's own terms, which fails it wherever errors can."""
    assert row.judgement is not None
    if set(model.graph.free) - set(cavi.factors) or not getattr(cavi, "converged", True):
        return row
    audit = check_cavi(cavi, model, alpha=settings.alpha, tolerance=settings.tolerance, rng=0)
    if audit.verdict != "differs":
        return row
    wrong = [f"q({name}) is not at its optimum: {text}." for name, text in audit.findings.items()]
    if audit.elbo_verdict == "differs" and audit.elbo is not None:
        wrong.append(
            f"Its ELBO is given as {audit.elbo:.6g}, but with every constant it is "
            f"{audit.estimate:.6g} ± {audit.standard_error:.2g}."
        )
    # An ELBO may leave out a constant on purpose, so only a factor can fail the fit.
    failed = "differs" in audit.factors.values() and limits.location < np.inf
    verdict = "differs" if failed else row.judgement.verdict
    reason = " ".join([row.judgement.reason, *wrong])
    return replace(row, judgement=replace(row.judgement, verdict=verdict, reason=reason))


def _unshown_closed_form(references: ReferenceSet, layout: Layout, prob: float) -> FitResult | None:
    """Even when it does not judge, the closed form knows which moments exist."""
    exact = kinds.closed_form(references.model)
    return results.reference_result(exact, layout, prob, True) if exact else None
