"""Observations from a text file."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from .dialect import SPACE
from .source import PathLike, listing, matches, read_lines
from .table import Positions, TextTable

_R_WIDTH = 5  # R's write() puts five numbers on a line, of seven digits at most
_LONG_DECIMAL = r"[1-9]\d*\.\d{7}|\.0*[1-9]\d{7}"
_UNLIKE = 1e-5  # the chance that one vector's five columns are taken for different things


def read_data(path: PathLike, column: str | None = None) -> NDArray[np.float64]:
    """Read observations: one a line, wrapped over lines, or a column of a table.

    `column` is a name in the header, a 1-based number, or "all" for every number in reading
    order. It is needed only when several columns could be meant. A missing or infinite value
    raises ValueError with its line.
    """
    table = TextTable(read_lines(Path(path)))
    table.refuse_summary_row()
    positions = _choose(table, None if column is None else str(column))
    values = table.numbers(positions, logical=True)
    table.refuse(
        positions, ~np.isfinite(values), "is missing or not finite; correct it or delete the row"
    )
    return values.ravel()


def _choose(table: TextTable, column: str | None) -> Positions:
    everything = column is not None and column.casefold() == "all" and column not in table.names
    if column is not None and not everything:
        return table.grid([table.find(column, "--column")])

    full, last = table.lengths[:-1], table.lengths[-1]
    wrapped = (full == table.width).all() and (last < table.width or not full.size)
    bare = not table.has_header and not any(table.is_text)
    if bare and (wrapped or everything or _written_by_r(table)):
        # A separator may end every line, but an empty cell elsewhere is a missing value.
        ends = table.offsets[1:] - 1
        stray = ends[~table.filled[ends]] if not table.filled[ends[:-1]].any() else ends[:0]
        return np.delete(np.arange(len(table.cells)), stray)

    columns = table.columns()
    others = [j for j in columns if table.is_text[j] or not table.is_row_index(j)]
    # Row numbers never stand in for data that are text, so that the text is refused by name.
    candidates = [j for j in others if not table.is_text[j]] or others[-1:] or columns
    if not table.has_header and len(table.lines) == 1:  # one line has no columns to choose among
        return table.grid(columns)
    if len(candidates) != 1 and not (everything and candidates):
        names = listing([table.names[j] for j in candidates])
        raise ValueError(
            f"{table.path} has {len(candidates)} columns of numbers"
            + (f" ({names})" if table.has_header else " and no header")
            + "; choose one with --column NAME or --column NUMBER, or take every number "
            "with --column all"
        )
    return table.grid(candidates)


def _written_by_r(table: TextTable) -> bool:
    """Whether full lines are one vector from R's write(), and not a table of five columns."""
    if table.separator != SPACE or (table.lengths != _R_WIDTH).any():
        return False
    if matches(table.cells, _LONG_DECIMAL).any():
        return False
    values = table.numbers(table.grid(range(_R_WIDTH)))
    ranks = stats.rankdata(values, "ordinal", nan_policy="omit").reshape(values.shape)
    return not stats.f_oneway(*ranks.T).pvalue < _UNLIKE
