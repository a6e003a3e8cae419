"""The Dirichlet–multinomial classifier, scored on a test table."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from truedraw.models import DirichletMultinomial, checks
from truedraw.models.aliases import Seed
from truedraw.models.builtin.dirichlet import Rule

from ..reports.documents import Document, Heading, Notes, Part, Picture, Table
from ..reports.output import SCHEMA_VERSION
from .predictions import MOST_SHOWN, Predictions

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Classification(Predictions, Document):
    """Predictions with their scores, as text, plots and files."""

    def plot(self, name: str) -> "Figure":
        """One of "means", "cell" and "predictive"."""
        from .classifier_plots import PLOTS

        if name not in PLOTS:
            raise ValueError(f"there is no plot {name!r}; choose from {', '.join(PLOTS)}")
        return PLOTS[name][2](self)

    def parts(self, illustrated: bool) -> list[Part]:
        total, scored = len(self.predicted), self.actual is not None
        headline = f"{total:,} rows classified."
        if scored:
            headline = f"{self.right} right and {self.wrong} wrong, of {total} test rows"
            headline += f" ({self.right / total:.1%})."
        rule = "posterior mean" if self.rule == "mean" else "full posterior predictive"
        parts: list[Part] = [
            Heading(headline, [f"Rule: {rule}", f"Prior: {self.model.prior}", *self.preface])
        ]
        columns = ["label", "training rows", "predicted"]
        if scored:
            columns = ["label", "training rows", "test rows", "right", "wrong", "predicted"]
        cells = []
        for index, (label, rows) in enumerate(
            zip(self.model.classes, self.model.rows, strict=True)
        ):
            figures = [label, rows, np.sum(self.predicted == label)]
            if scored:
                row = self.confusion.iloc[index]
                figures[2:2] = [row.sum(), row.iloc[index], row.sum() - row.iloc[index]]
            cells.append(list(map(str, figures)))
        if scored:  # labels that only the test rows have
            for label, row in self.confusion.iloc[len(cells) :].iterrows():
                cells.append(list(map(str, [label, 0, row.sum(), 0, row.sum(), 0])))
        parts.append(Table("Labels", columns, [("", cells)]))
        if scored and len(self.confusion) <= MOST_SHOWN:
            matrix = [[label, *map(str, row)] for label, row in self.confusion.iterrows()]
            caption = "Rows are actual labels, and columns predicted ones."
            columns = ["actual", *(f"{label:>3}" for label in self.confusion.columns)]
            parts.append(Table("Confusion matrix", columns, [("", matrix)], caption))
        if illustrated:
            from .classifier_plots import PLOTS

            parts += [Picture(*PLOTS[name][:2], self.plot(name)) for name in PLOTS]
        check = (
            f"Predictive check: no training count exceeds {self.observed.index.max():.0f}, and "
            f"{self.excess:.1%} of the counts that the model replicates do."
        )
        if self.excess * self.model.counts.size > 20:
            check += " The multinomial gives weight to counts that these data do not have."
        return [*parts, Notes("Notes", [*self.notes, check])]

    def to_dict(self) -> dict[str, Any]:
        labels = list(map(str, self.model.classes))
        scores = {}
        if self.actual is not None:
            confusion = self.confusion.to_dict("index")
            scores = {"right": self.right, "wrong": self.wrong, "confusion": confusion}
        return {
            "schema_version": SCHEMA_VERSION,
            "rule": self.rule,
            "prior": self.model.prior,
            "notes": [*self.preface, *self.notes],
            "training_rows": dict(zip(labels, self.model.rows, strict=True)),
            **scores,
            "largest_count": self.observed.index.max(),
            "share_replicated_above": self.excess,
            "labels": labels,
            "predicted": self.predicted.astype(str),
            "probabilities": self.probabilities.to_numpy(),
        }

    def to_frame(self) -> pd.DataFrame:
        labels = {"predicted": self.predicted}
        labels |= {} if self.actual is None else {"actual": self.actual}
        return pd.DataFrame(labels).join(self.probabilities.rename(columns="p({})".format))


def classify(
    model: DirichletMultinomial,
    counts: Any,
    labels: Any = None,
    *,
    rule: Rule = "mean",
    cell: str | int | None = None,
    rng: Seed = 0,
) -> Classification:
    """Classify rows of `counts`, score them against any `labels`, and check the model's fit.

    `cell` (a name, or a number from 1) is the cell whose histogram is drawn for each label; by
    default, the one in which the labels differ most.
    """
    if not isinstance(model, DirichletMultinomial):
        raise TypeError(f"classify takes a DirichletMultinomial; got {model!r:.80}")
    probabilities = model.predict_proba(counts, rule)
    actual = None if labels is None else np.asarray(labels)
    if actual is not None and actual.shape != probabilities.shape[:1]:
        raise ValueError(f"labels must be one a row ({len(probabilities)}); got {actual.shape}")
    if actual is not None and {actual.dtype.kind, model.classes.dtype.kind} <= set("iuf"):
        same = actual == actual.astype(model.classes.dtype)  # 7.0 is the label 7
        actual = actual.astype(model.classes.dtype) if same.all() else actual
    rng = checks.generator(rng)
    copies = math.ceil(5e5 / model.counts.size)
    fit = model.posterior_predictive(model.exact().draw(copies, chains=1, rng=rng), rng=rng)
    observed, replicated = (
        pd.Series(np.ravel(values)).value_counts(normalize=True).sort_index()
        for values in (model.counts, fit["posterior_predictive"]["counts"])
    )
    result = Classification(
        model,
        rule,
        pd.DataFrame(probabilities, columns=model.classes),
        model.classes[probabilities.argmax(axis=1)],
        actual,
        observed,
        replicated,
        _cell_index(model, cell),
        [],
    )
    if actual is not None and (unseen := list(result.confusion.index[len(model.classes) :])):
        result.notes.append(f"Counted wrong, having no training rows: {', '.join(unseen[:10])}.")
    return result


def _cell_index(model: DirichletMultinomial, cell: str | int | None) -> int:
    width = model.counts.shape[1]
    if cell is None:
        return int((model.totals / model.rows[:, None]).var(axis=0).argmax())
    if model.cells and str(cell) in model.cells:
        return int(model.cells.index(str(cell)))
    if str(cell).isdecimal() and 1 <= int(cell) <= width:
        return int(cell) - 1
    raise ValueError(f"there is no cell {cell!r}; give a column's name, or 1 to {width}")
