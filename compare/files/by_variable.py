"""Several files that are not chains, but each some of the variables of one run."""

import re
from collections.abc import Collection
from pathlib import Path

import numpy as np
import xarray as xr

from .source import listing
from .variables import Run, set_statistics_apart

type Files = list[tuple[Path, list[Run]]]

_UNNAMED = re.compile(r"x|[VX]\d+")  # what R and the readers call a column that has no name


def join_variables(files: Files, expected: Collection[str], notes: list[str]) -> list[Run] | None:
    """One run from a file a variable; None if the files are chains.

    `expected` are the reference's variables, if it is known.
    """
    expected = {name.lower() for name in expected}
    if len(files) < 2 or not _are_variables(files, expected):
        return None
    sizes = [[_size(run) for run in runs] for _, runs in files]
    for (path, _), size in zip(files, sizes, strict=True):
        if size != sizes[0]:
            raise ValueError(
                f"{files[0][0]} and {path} hold different variables, but {_said(sizes[0])} and "
                f"{_said(size)}; save the same iterations of each, or give only chains of one model"
            )
    notes.append(
        f"Read as variables of one run, row by row: {listing([p.name for p, _ in files])}."
    )
    return [
        _joined([(path, runs[k]) for path, runs in files], expected, notes)
        for k in range(len(sizes[0]))
    ]


def _are_variables(files: Files, expected: set[str]) -> bool:
    columns = [_names(runs[0]) for _, runs in files]
    if len(set().union(*columns)) == sum(map(len, columns)) and not any(map(_unnamed, columns)):
        return True
    stems = [path.stem.lower() for path, _ in files]
    numbered = len({re.sub(r"[\d\W_]", "", stem) for stem in stems}) == 1
    named = [name for each in columns if not _unnamed(each) for name in each]
    if len(set(named)) < len(named):
        return False
    if len(set(stems)) == len(stems):
        known = [stem in expected for stem in stems]
        alike = all(each == columns[0] for each in columns)
        if all(known) or (not numbered and (any(known) or not alike)):
            return True
    if not numbered and len(expected) != 1 and all(each == ["x"] for each in columns):
        raise ValueError(
            f"{listing([path for path, _ in files])} have no column names, so each could be a "
            "chain or a variable. Put the variable's name in a header, or name the files chain1, "
            "chain2, ... or after the reference's variables"
        )
    return False


def _joined(parts: list[tuple[Path, Run]], expected: set[str], notes: list[str]) -> Run:
    variables, statistics = xr.Dataset(), xr.Dataset()
    for path, run in parts:
        found = _under_file_name(run, path.stem, expected)
        if twice := set(found.data_vars) & set(variables.data_vars):
            raise ValueError(f"{path} and another file both hold {twice.pop()}; give it once")
        variables = variables.merge(found, join="exact", compat="equals")
        statistics.update(run.groups.get("sample_stats", {}))
    groups = set_statistics_apart(variables, notes)
    if statistics:
        groups["sample_stats"] = statistics.assign(groups.get("sample_stats", {}))
    return Run(listing([path for path, _ in parts]), groups)


def _under_file_name(run: Run, stem: str, expected: set[str]) -> xr.Dataset:
    """The file's name is the variable's, unless its columns have names of their own that serve."""
    posterior, names = run.groups["posterior"], _names(run)
    meant = stem.lower() in expected and not expected & {name.lower() for name in names}
    if not (meant or _unnamed(names)):
        return posterior
    if len(names) == 1:
        dims = [dim for dim in map(str, posterior.dims) if dim.startswith(f"{names[0]}_dim_")]
        return posterior.rename({x: stem + x.removeprefix(names[0]) for x in (names[0], *dims)})
    if any(posterior[name].ndim > 2 for name in names):
        return posterior
    axis = f"{stem}_dim_0"
    return xr.Dataset(
        {stem: (("chain", "draw", axis), np.stack([posterior[x] for x in names], axis=-1))},
        {axis: (axis, np.arange(1, len(names) + 1), {"written": 1})},
    )


def _names(run: Run) -> list[str]:
    return list(map(str, run.groups["posterior"].data_vars))


def _unnamed(names: list[str]) -> bool:
    return bool(names) and all(map(_UNNAMED.fullmatch, names))


def _size(run: Run) -> tuple[int, int]:
    sizes = run.groups["posterior"].sizes
    return sizes.get("chain", 0), sizes.get("draw", 0)


def _said(sizes: list[tuple[int, int]]) -> str:
    return " + ".join(f"{draws:,}" for chains, draws in sizes for _ in range(chains)) + " draws"
