"""Draws from files or a DataFrame, gathered into one DataTree."""

import os
import re
import warnings
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from truedraw.models.layout import tree

from .arrays import read_netcdf, read_numpy
from .by_variable import join_variables
from .coda import natural_order, pair_files, read_coda
from .frames import frame_runs
from .json_draws import is_json, read_json
from .r_draws import read_r
from .r_objects import COMPRESSED, is_r_file
from .source import PathLike, first_bytes, listing, reading
from .text import read_text
from .variables import Run

# A folder is read for the first of these kinds that it holds, which passes over a run's logs.
_KINDS = (
    (".nc",),
    (".npz", ".npy"),
    (".csv", ".tsv"),
    (".out", ".ind"),
    (".rds", ".rdata", ".rda"),
    (".txt", ".dat"),
)
_R_OBJECTS = re.compile(r"(.+\.(?:rds|rdata|rda)):(.+)", re.IGNORECASE)


def read_draws(
    *paths: PathLike | Iterable[PathLike], expected: Collection[str] = ()
) -> xr.DataTree:
    """Read draws from netCDF, NumPy, R, CmdStan, CODA, JSON or table files, or a folder of them.

    Several files are further chains, unless they hold different variables or are named after the
    `expected` ones. "fit.RData:mu,tau" chooses R objects. Variables are in `posterior`, shaped
    (chain, draw, ...); warm-up that a file declares is in `warmup_posterior`, and sampler
    statistics are in `sample_stats`. `attrs["notes"]` says, a line each, what was left out or
    assumed. Chains of unequal length are cut to the shortest, with a warning.
    """
    notes: list[str] = []
    given = [
        Path(p) for arg in paths for p in ([arg] if isinstance(arg, str | os.PathLike) else arg)
    ]
    files = [
        file for path in given for file in (_in_folder(path, notes) if path.is_dir() else [path])
    ]
    if not files:
        raise ValueError("no file of draws was given")
    if len({file.resolve() for file in files}) < len(files):
        raise ValueError(f"a file is given twice among {listing(files)}; give each chain once")
    if pairs := pair_files([_file_and_objects(file)[0] for file in files], notes):
        indices = list(dict.fromkeys(pairs.values()))
        if 1 < len(indices) < len(pairs) and not set(files) & set(given):
            raise ValueError(f"{listing(indices)} belong to different runs; name the one to read")
        return _gather([read_coda(chain, index, notes) for chain, index in pairs.items()], notes)

    read = [(file, _read_file(*_file_and_objects(file), notes)) for file in files]
    if runs := join_variables(read, expected, notes):
        return _gather(runs, notes)
    runs = []
    for file, found in read:
        chains = sum(run.groups["posterior"].sizes.get("chain", 0) for run in found)
        if chains > 1 and len(files) > 1 and file not in given:  # likely different samplers' fits
            raise ValueError(
                f"{file} holds {chains} chains, so its folder is not a file a chain; "
                "name the files to read"
            )
        runs += found
    return _gather(runs, notes)


def frame_to_draws(frame: pd.DataFrame) -> xr.DataTree:
    """Draws from a DataFrame, read as `read_draws` reads a table. Its index may place the rows."""
    notes: list[str] = []
    frame = frame.set_axis([str(name).strip() for name in frame.columns], axis=1)
    levels = [name or "" for name in frame.index.names]
    if levels == ["", ""]:
        levels = ["chain", "draw"]  # as pd.concat(chains, keys=...) leaves them
    index = frame.index.to_frame(index=False).set_axis(list(map(str, levels)), axis=1)
    index = index.loc[:, [not name or name not in frame.columns for name in index.columns]]
    if levels == [""] and frame.index.is_unique:
        index = index.iloc[:, :0]
    frame = pd.concat([index, frame.reset_index(drop=True)], axis=1).rename_axis("row")
    for j, dtype in enumerate(frame.dtypes):
        if not isinstance(dtype, np.dtype) or dtype.kind == "O":
            frame.isetitem(j, _plain(frame.iloc[:, j]))
    return _gather(frame_runs("the DataFrame", frame, notes), notes)


def _plain(column: pd.Series) -> pd.Series:
    """A nullable or object column as NumPy numbers, unless it is mostly text."""
    if column.dtype.kind == "f":
        return column.astype(column.dtype.numpy_dtype)
    numbers = pd.to_numeric(column.astype(object), errors="coerce")
    bad = numbers.isna() & column.notna()
    if 2 * bad.sum() > column.count():
        return column.astype(str)
    if bad.any():
        raise ValueError(
            f"the DataFrame, row {bad.idxmax()}, column {column.name}: {column[bad.idxmax()]!r} "
            "is not a number; correct it or drop the row"
        )
    return (
        column.astype(object)
        .where(column.notna(), np.nan)
        .astype(numbers.dtype if numbers.dtype.kind == "b" else float)
    )


def _in_folder(folder: Path, notes: list[str]) -> list[Path]:
    with reading(folder):
        files = natural_order(p for p in folder.iterdir() if p.is_file() and p.name[0] != ".")
    for suffixes in _KINDS:
        if found := [file for file in files if file.suffix.casefold() in suffixes]:
            notes.append(f"Read from {folder}: {listing([file.name for file in found])}.")
            return found
    raise ValueError(f"the folder {folder} holds no file of draws; name the files to read")


def _file_and_objects(path: Path) -> tuple[Path, list[str]]:
    if match := _R_OBJECTS.fullmatch(str(path)):
        return Path(match[1]), match[2].split(":")
    return path, []


def _read_file(path: Path, objects: list[str], notes: list[str]) -> list[Run]:
    start = first_bytes(path)
    if start.startswith((b"\x89HDF", b"CDF\x01", b"CDF\x02")):
        return read_netcdf(path, notes, classic=start.startswith(b"CDF"))
    if start.startswith(b"CDF\x05"):
        raise ValueError(f"{path} is in netCDF's CDF-5 format; convert it with nccopy -k nc4")
    if is_r_file(path):
        return read_r(path, objects, notes)
    if is_json(path):
        return read_json(path, notes)
    if start.startswith((b"\x93NUMPY", b"PK\x03\x04")):
        return read_numpy(path, notes)
    if start.startswith((b"\x80", *COMPRESSED)):
        raise ValueError(
            f"{path} is a pickle or compressed text, and these are never opened; "
            "save the draws as CSV, .npz or netCDF"
        )
    return read_text(path, notes)


def _gather(runs: list[Run], notes: list[str]) -> xr.DataTree:
    for run in runs:
        posterior = run.groups["posterior"]
        if not posterior.data_vars or not posterior.sizes["draw"] * posterior.sizes["chain"]:
            raise ValueError(f"{run.source} holds no draws of a parameter")
        if difference := _difference(runs[0].groups["posterior"], posterior):
            raise ValueError(
                f"{runs[0].source} and {run.source} differ in {difference}; "
                "give only chains of the same model"
            )
    lengths = [run.groups["posterior"].sizes["draw"] for run in runs]
    if min(lengths) < max(lengths):
        notes.append(
            f"Chains have {min(lengths)} to {max(lengths)} draws "
            f"({runs[np.argmin(lengths)].source} is the shortest); "
            f"kept the first {min(lengths)} of each."
        )
        warnings.warn(notes[-1], UserWarning, stacklevel=3)

    groups = {}
    for name, first in runs[0].groups.items():
        parts = [run.groups[name] for run in runs if name in run.groups]
        if "draw" not in first.dims:
            groups[name] = first
        elif len(parts) == len(runs) and not any(_difference(first, part) for part in parts):
            groups[name] = _join(parts)
        else:
            notes.append(f"Left out {name}, which differs from file to file.")
    gathered = tree(**groups)
    gathered.attrs["notes"] = "\n".join(dict.fromkeys(notes))
    return gathered


def _difference(first: xr.Dataset, other: xr.Dataset) -> str:
    """What keeps two sets of chains from being joined, if anything does."""
    if names := set(first.data_vars) ^ set(other.data_vars):
        return f"their variables ({listing(sorted(map(str, names)))})"
    ours, theirs = first.variables, other.variables
    for name in first.data_vars:
        dims = ours[name].dims
        if dims != theirs[name].dims or any(
            set(first.get_index(dim)) != set(other.get_index(dim)) for dim in dims[2:]
        ):
            return f"the elements of {name}"
    return ""


def _join(parts: list[xr.Dataset]) -> xr.Dataset:
    draws = min(part.sizes["draw"] for part in parts)
    parts = [
        part.drop_vars(["chain", "draw"], errors="ignore").isel(draw=slice(draws)) for part in parts
    ]
    joined = parts[0]
    if len(parts) > 1:
        # A variable at a time, as xr.concat takes time quadratic in their number.
        aligned = [part.reindex(joined.indexes, copy=False).variables for part in parts]
        variables = {
            name: (first.dims, np.concatenate([part[name].data for part in aligned]))
            for name, first in joined.data_vars.variables.items()
            if first.dims[:1] == ("chain",)
        }
        joined = xr.Dataset(variables, joined.drop_dims(["chain", "draw"]).coords)
    return joined.assign_coords(chain=np.arange(joined.sizes["chain"]), draw=np.arange(draws))
