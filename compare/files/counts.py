"""Tables of counts, with or without a column of labels."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .source import PathLike, listing, read_lines
from .table import TextTable, counter_restarts

_LABEL_NAMES = {"label", "labels", "class", "id", "digit", "target", "group", "category", "y"}
_COUNT_NAMES = {"count", "counts", "freq", "frequency", "n"}


@dataclass(frozen=True, eq=False)
class CountTable:
    """Rows of counts, a column a cell. Labels are integers if all are whole numbers, else text."""

    counts: pd.DataFrame
    labels: NDArray[Any] | None


def read_counts(
    path: PathLike, label: str | None = None, *, labelled: bool | None = None
) -> CountTable:
    """Read a table of counts. A single row or a single column is one row of counts.

    `label` is the label column's name or 1-based number, or "none". Without it the column is
    found when only one fits; `labelled=True` insists on one, and `labelled=False` looks for none.
    """
    table = TextTable(read_lines(Path(path)), whole=True)
    table.refuse_summary_row()
    columns = [j for j in table.columns() if not table.is_row_index(j)] or table.columns()
    if label is None:
        chosen = None if labelled is False else _find_label(table, columns)
    else:
        chosen = None if str(label).casefold() == "none" else table.find(str(label), "--label")
    cells = [j for j in columns if j != chosen and not table.is_text[j]]
    if not cells:
        raise ValueError(f"{table.path} has no column of counts; check --label")
    if labelled and (chosen is None or len(cells) == 1):
        raise ValueError(
            f"{table.path} needs a column of labels beside its counts; give its name or its "
            f"number (1 to {table.width}) with --label"
        )

    counts = _counts(table, cells)
    labels = None if chosen is None else _labels(table, chosen)
    if len(cells) == 1:
        if labels is None and table.is_text[0]:
            labels = _labels(table, 0)
        names = [f"V{i + 1}" for i in range(len(counts))] if labels is None else labels.astype(str)
        counts, labels = pd.DataFrame(counts.to_numpy().T, columns=names), None
    if counts.columns.has_duplicates:
        twice = counts.columns[counts.columns.duplicated()][0]
        raise ValueError(f"{table.path} names the cell {twice!r} twice; give each its own name")
    return CountTable(counts, labels)


def _find_label(table: TextTable, columns: list[int]) -> int | None:
    names = {j: table.names[j].casefold() for j in columns}
    if len(columns) == 2 and names[columns[1]] in _COUNT_NAMES:
        return columns[0]  # a frequency table: value, count
    hints = _LABEL_NAMES - ({"y"} if "z" in names.values() or len(columns) < 3 else set())
    found = [j for j in columns if table.is_text[j] or (names[j] in hints and len(columns) > 1)]
    unique = [j for j in found if 1 < len(set(table.text(j))) == len(table.lines)]
    for j in unique:
        # What differs in every row identifies the row, unless nothing else could be the label.
        if names[j] == "id" or (table.is_text[j] and names[j] not in hints and len(found) > 1):
            found.remove(j)
            columns.remove(j)
    if any(names[j] in hints - {"id", "y"} for j in found):
        found = [j for j in found if names[j] in hints]  # the others are remarks
    if len(found) > 1:
        raise ValueError(
            f"{table.path}: the labels could be in any of "
            f"{listing([table.names[j] for j in found])}; choose with --label"
        )
    return found[0] if found else None


def _counts(table: TextTable, cells: list[int]) -> pd.DataFrame:
    positions = table.grid(cells)
    values = table.numbers(positions)
    valid = (values >= 0) & (values <= 2**53) & (values == np.round(values))
    problem = (
        "is not a count (a whole number, 0 or more); correct it, or if it is a label use --label"
    )
    table.refuse(positions, ~valid, problem)
    counts = pd.DataFrame(values.astype(np.int64), columns=[table.names[j] for j in cells])
    if len(cells) > 1 and counter_restarts(values[:, 0], 10) is not None:
        counts = counts.iloc[:, 1:]  # row numbers under a name of their own
    is_total = counts.columns[-1].casefold() in ("total", "sum")
    if is_total and (counts.sum(axis=1) == 2 * counts.iloc[:, -1]).all():
        counts = counts.iloc[:, :-1]
    return counts


def _labels(table: TextTable, column: int) -> NDArray[Any]:
    """Labels in one spelling, so that 7, 7.0 and "7" are equal from file to file."""
    text = pd.Series(table.text(column), dtype=str).str.normalize("NFC")
    missing = text.isin(["", "NA", "NaN", "nan", "#N/A"]).to_numpy()
    table.refuse(table.grid([column]), missing, "is a missing label; fill it in or delete the row")
    numbers = pd.to_numeric(text.str.replace(",", "."), errors="coerce").astype(float)
    whole = (numbers % 1 == 0) & (numbers.abs() < 2**53)
    if whole.all():
        return np.asarray(numbers, dtype=np.int64)
    text = text.mask(text.str.lower().isin(["true", "false"]), text.str.capitalize())
    # Single letters may well be labels in both cases.
    respelt = (text != text.groupby(text.str.casefold()).transform("first")) & (text.str.len() > 1)
    problem = "differs from an earlier label only in letter case; spell them alike"
    table.refuse(table.grid([column]), respelt.to_numpy(), problem)
    text = text.mask(numbers % 1 > 0, numbers.astype(str))
    return np.asarray(text.mask(whole, numbers[whole].astype(np.int64).astype(str)), dtype=str)
