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
_GAP = r"[-_. ]*"


def natural_order(paths: Iterable[Path]) -> list[Path]:
    """Sorted so that chain2 comes before chain10."""
    return sorted(paths, key=lambda p: re.sub(r"\d+", lambda m: m[0].zfill(20), p.name.casefold()))


def pair_files(paths: list[Path], notes: list[str]) -> dict[Path, Path]:
    """Each chain file with its index, looking beside the given files for whichever is lacking."""
    indices = [path for path in paths if _is_index(path)]
    owners = {path: _owner(path, indices) for path in paths if _is_chain(path)}
    if len(indices) == 1 and indices[0] not in owners.values():  # named unlike its chains
        owners = dict.fromkeys(owners, indices[0])
    sole = indices[0] if len(indices) == 1 else None
    pairs = {chain: index for chain, owner in owners.items() if (index := owner or sole)}
    for index in indices:
        if index not in pairs.values():
            alike = [p for p in _beside(index) if _fit(index, p) and _is_chain(p)]
            if not (found := [p for p in alike if _owner(p, indices) == index]):
                raise ValueError(f"{index} is a CODA index; give its chain files too")
            notes.append(f"Read with {index}: {listing([p.name for p in found])}.")
            pairs |= dict.fromkeys(found, index)

    # JAGS writes monitors pooled over the chains as chain 0, and running means as tables.
    stems = {index.stem.removesuffix("index") for index in pairs.values()}
    pooled = [p for p, index in pairs.items() if index.stem in {f"{s}index0" for s in stems}]
    tables = [p for p in paths if (m := re.fullmatch(r"(.*)table\d+", p.stem)) and m[1] in stems]
    if pairs and (others := [p for p in paths if p not in (*pairs, *indices, *tables)]):
        raise ValueError(f"{listing(others)}: not part of the CODA output; give only its files")
    if summaries := [p.name for p in (*pooled, *tables)]:
        notes.append(f"Left out JAGS's pooled monitors and means: {listing(summaries)}.")
    return {chain: index for chain, index in pairs.items() if chain not in pooled}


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


def _owner(chain: Path, given: list[Path]) -> Path | None:
    """The index whose name best fits a chain's, be it given or only beside the chain."""
    fitting = [p for p in (*given, *_beside(chain)) if _fit(p, chain) and _is_index(p)]
    return max(
        fitting,
        key=lambda p: (_fit(p, chain), p in given, p.parent == chain.parent),
        default=None,
    )


def _fit(index: Path, chain: Path) -> tuple[bool, int] | None:
    """Whether an index begins a chain's name to the letter, and how much of it; None if unrelated.

    fitindex.txt goes with fitchain2.txt but not fit1chain2.txt, and line1.ind with line1.out but
    not line12.out.
    """
    named = re.fullmatch(r"(.*)index(.*)", index.stem, re.IGNORECASE)
    run, rest = named.groups() if named else (index.stem, "")
    before, after = (_GAP.join(map(re.escape, re.split(r"[-_. ]+", s))) for s in (run, rest))
    number = rf"{_GAP}(?:(?<!\d)\d+(?!\d))?{_GAP}"
    pattern = f"{before}{_GAP}(?:chain)?{number}{after}{number if rest else ''}"
    if not re.fullmatch(pattern, chain.stem, re.IGNORECASE):
        return None
    return chain.stem.startswith(f"{run}chain"), sum(map(str.isalnum, run + rest))
