"""Draws in binary files: NumPy's and netCDF. Nothing is ever unpickled."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from .frames import CHAIN, DRAW, frame_runs
from .source import MAX_ARRAY_BYTES, check_size, decoding, listing
from .variables import Run, set_statistics_apart


def read_numpy(path: Path, notes: list[str]) -> list[Run]:
    cure = "save arrays of numbers with np.save or np.savez, or a table as CSV"
    size = path.stat().st_size
    if zipfile.is_zipfile(path):
        with decoding(path, cure), zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    check_size(path, size, MAX_ARRAY_BYTES)
    with decoding(path, cure), path.open("rb") as file:
        loaded = np.load(file, allow_pickle=False)
        stored = {"x": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    if not all(isinstance(array, np.ndarray) for array in stored.values()):
        raise ValueError(f"{path} is a spreadsheet or an archive, not NumPy arrays; {cure}")
    if list(stored) == ["arr_0"]:
        stored = {"x": stored["arr_0"]}
    arrays: dict[str, NDArray[Any]] = {}
    for name, array in stored.items():
        fields = array.dtype.names
        arrays |= {field: array[field] for field in fields} if fields else {name: array}
    return _array_runs(path, arrays, notes)


def read_netcdf(path: Path, notes: list[str], *, classic: bool = False) -> list[Run]:
    """The classic format has no groups and no compression."""
    cure = "save it again with to_netcdf"
    undecoded: dict[str, Any] = {"decode_times": False, "decode_timedelta": False}
    check_size(path, path.stat().st_size, MAX_ARRAY_BYTES)
    with decoding(path, cure):
        if classic:
            tree = xr.DataTree(xr.load_dataset(path, engine="scipy", **undecoded))
        else:
            tree = xr.open_datatree(path, **undecoded)
    with tree:
        check_size(path, tree.nbytes, MAX_ARRAY_BYTES)
        with decoding(path, cure):
            groups = {name: node.to_dataset().load() for name, node in tree.children.items()}
            root = tree.to_dataset().load()
    labels = {name: c.str.decode("utf-8") for name, c in root.coords.items() if c.dtype.kind == "S"}
    root = root.assign_coords(labels)  # R and C write text as bare characters
    if "posterior" not in groups:
        if not root.data_vars:
            raise ValueError(
                f"{path} has no posterior group (it has: {listing(list(groups)) or 'nothing'}); "
                "save the draws under that name"
            )
        groups = set_statistics_apart(root, notes)
    groups = {name: _chain_and_draw_first(group) for name, group in groups.items()}
    posterior = groups["posterior"]
    if "draw" not in posterior.dims:  # unnamed dimensions go by position, as in NumPy's files
        return _array_runs(path, {str(k): v.to_numpy() for k, v in posterior.items()}, notes)
    unfit = [
        str(name)
        for name, variable in posterior.items()
        if variable.dims[:2] != ("chain", "draw") or variable.dtype.kind not in "biuf"
    ]
    _note_left_out(unfit, notes)
    return [Run(str(path), groups | {"posterior": posterior.drop_vars(unfit)})]


def _chain_and_draw_first(group: xr.Dataset) -> xr.Dataset:
    for name, pattern in ("chain", CHAIN), ("draw", DRAW):
        if name not in group.dims and name not in group.data_vars:
            found = [dim for dim in group.dims if pattern.fullmatch(str(dim))]
            group = group.rename(dict.fromkeys(found[:1], name))
    if "draw" not in group.dims:
        return group
    if "chain" not in group.dims:
        group = group.drop_vars("chain", errors="ignore").expand_dims("chain")
    return group.transpose("chain", "draw", ...)


def _array_runs(path: Path, arrays: dict[str, NDArray[Any]], notes: list[str]) -> list[Run]:
    unfit = [name for name, a in arrays.items() if not a.ndim or a.dtype.kind not in "biuf"]
    _note_left_out(unfit, notes)
    arrays = {name: a.astype(a.dtype.newbyteorder("="), copy=False) for name, a in arrays.items()}
    arrays = {name: a for name, a in arrays.items() if name not in unfit}
    if not arrays:
        raise ValueError(f"{path} holds no array of real numbers")
    shapes = listing([f"{name} {a.shape}" for name, a in arrays.items()])
    if len({a.shape for a in arrays.values()}) == 1 and all(a.ndim == 1 for a in arrays.values()):
        return frame_runs(str(path), pd.DataFrame(arrays).rename_axis("row"), notes)

    indices = [name for name in arrays if CHAIN.fullmatch(name) or DRAW.fullmatch(name)]
    arrays = {
        "x" if name in indices else name: a
        for name, a in arrays.items()
        if name not in indices or a.dtype.kind == "f"
    }
    if any(a.ndim == 1 for a in arrays.values()):  # one chain, so the others are (draw, ...)
        arrays = {name: a[None] for name, a in arrays.items()}
    sizes = {a.shape[:2] for a in arrays.values()}
    if len(sizes) != 1:
        raise ValueError(
            f"{path}: {shapes} do not share a shape (chain, draw, ...); save only draws"
        )
    chains, draws = sizes.pop()
    if chains > draws:
        raise ValueError(
            f"{path}: {shapes} would be {chains} chains of {draws} draws; save arrays shaped "
            "(chain, draw, ...), with np.savez(file, mu=..., sigma=...) to name them"
        )
    if list(arrays) == ["x"]:
        notes.append(f"Read {path} as {chains} chains of {draws} draws of one variable, x.")
    variables = xr.Dataset()
    for name, array in arrays.items():
        dims = {f"{name}_dim_{k}": np.arange(size) for k, size in enumerate(array.shape[2:])}
        variables[name] = xr.DataArray(array, dims, ("chain", "draw", *dims))
    return [Run(str(path), set_statistics_apart(variables, notes))]


def _note_left_out(names: list[str], notes: list[str]) -> None:
    if names:
        notes.append(f"Left out what is not draws of real numbers: {listing(names)}.")
