"""What the classifier found, before any of it is presented."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from truedraw.models import DirichletMultinomial
from truedraw.models.aliases import Array

if TYPE_CHECKING:
    pass

MOST_SHOWN = 20  # labels in a confusion matrix or a grid of plots


@dataclass(frozen=True, repr=False)
class Predictions:
    """`probabilities` has a row for each test row and a column for each label.

    `observed` and `replicated` give the share of cells holding each count, in the training rows
    and in rows drawn from the posterior predictive.
    """

    model: DirichletMultinomial
    rule: str
    probabilities: pd.DataFrame
    predicted: Array
    actual: Array | None
    observed: pd.Series
    replicated: pd.Series
    cell: int
    notes: list[str]

    @cached_property
    def confusion(self) -> pd.DataFrame:
        """Test rows by actual label (rows) and predicted label (columns)."""
        if self.actual is None:
            raise ValueError("the test rows have no labels, so they cannot be scored")
        classes = list(map(str, self.model.classes))
        counts = pd.crosstab(self.actual.astype(str), self.predicted.astype(str))
        rows = classes + [label for label in counts.index if label not in classes]
        counts = counts.reindex(index=rows, columns=classes, fill_value=0)
        return counts.rename_axis(index="actual", columns="predicted")

    @property
    def right(self) -> int:
        return int(np.trace(self.confusion))

    @property
    def wrong(self) -> int:
        return len(self.predicted) - self.right

    @property
    def excess(self) -> float:
        """The share of replicated counts that exceed every count in the training rows."""
        return float(self.replicated[self.replicated.index > self.observed.index.max()].sum())

    @property
    def cell_name(self) -> str:
        return str(self.model.cells[self.cell]) if self.model.cells else f"cell {self.cell + 1}"
