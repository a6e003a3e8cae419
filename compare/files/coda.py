"""CODA, as JAGS and BUGS write it: an index of row ranges, and a file of rows for each chain."""

import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from .source import first_bytes, listing, read_lines, reading
from .table import TextTable
from .variables import Run, to_run

_ENTRY = re.compile(r"""\s*"?([^\W\d][^"]*?)"?\s+(\d+)\s+(\d+)\s*""")
_ROW = re.compile(r"\s*\d+\s+\S+\s*")


def natural_order(paths: Iterable[Path]) -> list[Path]:
    """Sorted so that chain2 comes before chain10."""
    return sorted(paths, key=lambda p: re.sub(r"\d+", lambda m: m[0].zfill(20), p.name.casefold()))


def pair_files(paths: list[Path]) -> dict[Path, Path]:
    """Each chain file with its index, looking beside the given files for whichever is lacking."""
    indices = [path for path in paths if _is_index(path)]
    chains = [path for path in paths if _is_chain(path)]
    pairs = {}
    for chain in chains:
        fitting = [index for index in indices if _belong(index, chain)]
        if not fitting and len(indices) == 1:
            fitting = indices
        fitting = fitting or [p for p in _beside(chain) if _belong(p, chain) and _is_index(p)]
        if fitting:  # line1.ind before line.ind, and a neighbour before a namesake elsewhere
            pairs[chain] = max(fitting, key=lambda p: (p.parent == chain.parent, len(_stem(p))))
    for index in indices:
        if index not in pairs.values():
            found = [p for p in _beside(index) if _belong(index, p) and _is_chain(p)]
            if not found:
                raise ValueError(f"{index} is a CODA index; give its chain files too")
            pairs |= dict.fromkeys(found, index)
    if pairs and (others := [p for p in paths if p not in pairs and p not in indices]):
        raise ValueError(f"{listing(others)}: not part of the CODA output; give only its files")
    return pairs


def read_coda(chain: Path, index: Path, notes: list[str]) -> Run:
    ranges = _read_index(index)
    table = TextTable(read_lines(chain))
    if len(table.lines) != (expected := max(rows.stop for rows in ranges.values())):
        raise ValueError(
            f"{chain} ends at line {table.lines[-1]} after {len(table.lines)} rows, but {index} "
            f"describes {expected}; it is cut off or belongs to another index"
        )
    iteration, value = table.numbers(table.grid([0, 1])).T
    series = {name: pd.Series(value[rows], iteration[rows]) for name, rows in ranges.items()}
    for name, draws in series.items():
        if not (draws.index.is_monotonic_increasing and draws.index.is_unique):
            raise ValueError(
                f"{chain}: the iterations of {name} from line {table.lines[ranges[name].start]} "
                f"do not rise; check that {index} is its index"
            )
    frame = pd.concat(series, axis=1, join="inner")
    if len(frame) < max(map(len, series.values())):
        notes.append(f"Kept the {len(frame)} iterations at which every variable was monitored.")
    return to_run(str(chain), frame, notes)


def _read_index(path: Path) -> dict[str, slice]:
    lines, ranges = read_lines(path), {}
    for number, line in zip(lines.numbers, lines.text.to_pylist(), strict=True):
        entry = _ENTRY.fullmatch(line)
        if not entry or entry[1] in ranges or not 1 <= int(entry[2]) <= int(entry[3]):
            raise ValueError(
                f"{path}, line {number}: {line[:60]!r} should be a new name, its first row and "
                "its last row; correct or delete that line"
            )
        ranges[entry[1]] = slice(int(entry[2]) - 1, int(entry[3]))
    return ranges


def _first_line(path: Path) -> str:
    return next(iter(first_bytes(path).decode("utf-8-sig", "replace").strip().splitlines()), "")


def _is_index(path: Path) -> bool:
    entry = _ENTRY.fullmatch(_first_line(path))
    return entry is not None and entry[2] == "1"


def _is_chain(path: Path) -> bool:
    return _ROW.fullmatch(_first_line(path)) is not None


def _beside(path: Path) -> list[Path]:
    with reading(path.parent):
        return natural_order(p for p in path.parent.iterdir() if p.is_file() and p != path)


def _stem(path: Path) -> str:
    return re.sub(r"index|chain|[-_. ]", "", path.stem.casefold())


def _belong(index: Path, chain: Path) -> bool:
    """CODAindex.txt goes with CODAchain2.txt, and line1.ind with line1.out but not line12.out."""
    return _stem(index) in (_stem(chain), _stem(chain).rstrip("0123456789"))
