"""A text table as cells, and cells as numbers. The bulk work is Arrow's, which parses exactly."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .dialect import MISSING, SPACE, find_dialect, split
from .source import Lines, listing, matches

type Positions = NDArray[np.intp]

_FLOAT = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)$"
_UNNAMED = re.compile(r"|unnamed: \d+|\.\.\.\d+", re.IGNORECASE)  # as saved, or read and resaved
_INDEX_NAMES = {"x", "i", "id", "index", "idx", "row", "rownames", "no", "nr", "obs", "level_0"}


class TextTable:
    """The rows under a file's header. Cells are addressed by their position in reading order."""

    def __init__(self, lines: Lines, *, whole: bool = False) -> None:
        dialect = find_dialect(lines, whole=whole)
        self.path, self.separator, self.width = lines.path, dialect.separator, dialect.width
        self.is_text, self.has_header = dialect.is_text, dialect.header is not None
        self.names = dialect.header or [f"V{j + 1}" for j in range(self.width)]
        self.lines = lines.numbers[dialect.start :]
        rows = _split_rows(lines.text[dialect.start :], self.separator)
        self.cells = pc.utf8_trim(rows.values, ' \t\u00a0"')
        self.offsets: Positions = np.asarray(rows.offsets, dtype=np.intp)
        self.filled = np.asarray(pc.binary_length(self.cells)) > 0
        self.lengths = np.diff(self.offsets)

    def columns(self) -> list[int]:
        """All columns but the empty, unnamed ones that stray separators make."""
        filled = self.filled[self.grid(range(self.width))].any(axis=0)
        return [j for j, name in enumerate(self.names) if filled[j] or (name and self.has_header)]

    def grid(self, columns: Sequence[int]) -> Positions:
        """Positions of these columns' cells, shaped (row, column). Refuses uneven rows."""
        for row in np.flatnonzero(self.lengths != self.width):
            extra = self.filled[self.offsets[row] + self.width : self.offsets[row + 1]]
            if not extra.size or extra.any():
                cut = not extra.size and row == len(self.lines) - 1
                raise ValueError(
                    f"{self.path}, line {self.lines[row]}: {self.lengths[row]} cells where other "
                    f"rows have {self.width}; "
                    + ("the file looks cut off, so " if cut else "")
                    + "correct or delete that line"
                )
        return self.offsets[:-1, None] + np.asarray(columns, dtype=np.intp)

    def find(self, column: str, option: str) -> int:
        """The column that the user means by a name or a 1-based number."""
        wanted = column.strip()
        for fold in (str, str.casefold):
            found = [j for j, name in enumerate(self.names) if fold(name) == fold(wanted)]
            if len(found) == 1:
                return found[0]
        if wanted.isdecimal() and 1 <= int(wanted) <= self.width:
            return int(wanted) - 1
        raise ValueError(
            f"{self.path} has no single column {column!r}; give {option} a number from 1 to "
            f"{self.width} or one of: {listing([name for name in self.names if name])}"
        )

    def text(self, column: int) -> NDArray[Any]:
        return np.asarray(self.cells.take(self.grid([column])[:, 0]))

    def numbers(self, positions: Positions, *, logical: bool = False) -> NDArray[np.float64]:
        """These cells as floats. NA, NaN and Inf are kept; anything else unclear is refused.

        With `logical`, cells that are all TRUE or FALSE become 1 and 0.
        """
        cells = (
            self.cells if positions.size == len(self.cells) else self.cells.take(positions.ravel())
        )
        self._refuse_grouping(cells, positions, ".")
        with suppress(pa.ArrowInvalid):
            return np.array(cells.cast(pa.float64())).reshape(positions.shape)
        cells = pc.utf8_lower(cells)
        if logical and matches(cells, "^(true|false)$").all():
            return matches(cells, "true").astype(float).reshape(positions.shape)
        cells = pc.if_else(pc.is_in(cells, pa.array(MISSING)), "nan", cells)
        if (commas := matches(cells, r"\d,\d")).any():
            if (points := matches(cells, r"\d\.\d")).any():
                self.refuse(
                    positions,
                    min(commas, points, key=np.count_nonzero),
                    "mixes commas and points with the other numbers; use one decimal mark "
                    "and no thousands separator",
                )
            self._refuse_grouping(cells, positions, ",")
        for written, meant in (",", "."), ("−", "-"), ("d", "e"):  # Fortran writes 1.5D+00
            cells = pc.replace_substring(cells, written, meant)
        try:
            return np.array(cells.cast(pa.float64())).reshape(positions.shape)
        except pa.ArrowInvalid:
            problem = "is not a plain number; correct it or delete the row"
            self.refuse(positions, ~matches(cells, _FLOAT), problem)
            raise

    def refuse(self, positions: Positions, bad: NDArray[np.bool_], problem: str) -> None:
        """Raise for the first bad cell, if there is one, naming its line, column and value."""
        if not bad.any():
            return
        position = positions.ravel()[bad.argmax()]
        row = np.searchsorted(self.offsets, position, side="right") - 1
        column = position - self.offsets[row]
        name = self.has_header and column < self.width and self.names[column]
        cell = self.cells[position].as_py()
        more = f" ({bad.sum() - 1} more like it)" if bad.sum() > 1 else ""
        raise ValueError(
            f"{self.path}, line {self.lines[row]}, column {name or column + 1}: "
            f"{repr(cell[:60]) if cell else 'an empty cell'} {problem}{more}"
        )

    def is_row_index(self, column: int) -> bool:
        """Whether a column just numbers or names the rows."""
        name = self.names[column]
        if not (is_unnamed(name) or name.casefold() in _INDEX_NAMES):
            return False
        if self.is_text[column]:
            return is_unnamed(name)
        values = np.asarray(pd.to_numeric(self.text(column), errors="coerce"))
        return is_whole(values) if is_unnamed(name) else counter_restarts(values, 3) is not None

    def refuse_summary_row(self) -> None:
        """A spreadsheet's last row of totals would otherwise count as one more observation."""
        last = np.arange(self.offsets[-2], self.offsets[-1])
        summary = matches(self.cells.take(last), "(?i)^((grand )?totals?|sum|mean|average):?$")
        self.refuse(last, summary, "marks a summary row; delete it")

    def _refuse_grouping(self, cells: pa.Array, positions: Positions, mark: str) -> None:
        """Refuse "1,234" or "1.234" when nothing shows the mark to be a decimal one."""
        grouped = rf"^[-+]?[1-9]\d?\d?[{mark}]\d\d\d$"
        for some in cells[:1000], cells:  # nearly every file is cleared by its first cells
            marked = matches(some, f"[{mark}]")
            if not marked.any() or not matches(some.filter(marked), grouped).all():
                return
        by_column = marked.reshape(len(positions), -1).any(axis=0)
        hundreds = matches(cells, r"^[-+]?\d\d\d$").reshape(len(positions), -1).any(axis=0)
        if (mark == "," and self.separator != ";") or (by_column & hundreds).any():
            problem = (
                "may have a decimal mark or a thousands separator; "
                "remove the separators, or write a fourth decimal"
            )
            self.refuse(positions, marked, problem)


def _split_rows(lines: pa.Array, separator: str) -> pa.ListArray:
    between = r"\s" if separator == SPACE else separator
    enclosed = rf'^[^"]*("[^"]*"[^"]*)*"[^"]*[{between}]|\[[^\]]*[{between}]'
    if matches(lines, enclosed).any():  # only then do quotes matter
        rows = (split(line.as_py(), separator) for line in lines)
        return pa.array(rows, pa.list_(pa.string()))
    if separator == SPACE:
        return pc.utf8_split_whitespace(pc.utf8_trim_whitespace(lines))
    return pc.split_pattern(lines, separator)


def is_unnamed(name: str) -> bool:
    return _UNNAMED.fullmatch(name) is not None


def is_whole(values: NDArray[Any]) -> bool:
    return bool((np.isfinite(values) & (values == np.round(values))).all())


def counter_restarts(values: NDArray[Any], shortest: int) -> Positions | None:
    """Where a column that counts in even steps starts again; None if it does not count."""
    if len(values) < shortest or not is_whole(values) or values[1] <= values[0]:
        return None
    restarts = np.flatnonzero(np.diff(values) != values[1] - values[0]) + 1
    runs = np.diff(restarts, prepend=0, append=len(values))
    return restarts if (values[restarts] == values[0]).all() and runs.min() >= shortest else None
