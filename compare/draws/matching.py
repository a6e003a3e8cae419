"""Draws in any accepted form, matched by name to the reference's variables."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from truedraw.models import Layout, checks
from truedraw.models.checks import Array
from truedraw.models.layout import Values, tree

type DrawSource = Any  # a DataTree, a dict of arrays, a DataFrame, an array, or paths

MOST_PARAMETERS = 100_000


@dataclass(frozen=True)
class Draws:
    """`values` is shaped (parameter, chain, draw), with vectors laid out element by element."""

    values: Array
    layout: Layout

    @classmethod
    def of(cls, variables: Values, layout: Layout) -> "Draws":
        chains, draws = variables[next(iter(layout.shapes))].shape[:2]
        values = np.empty((layout.size, chains, draws))
        for name, view in cls(values, layout).variables().items():
            view[...] = variables[name]
        return cls(values, layout)

    def variables(self) -> dict[str, Array]:
        """Views shaped (chain, draw, ...)."""
        return self.layout.split(np.moveaxis(self.values, 0, -1))


def as_tree(source: DrawSource, shapes: Mapping[str, tuple[int, ...]] | None = None) -> xr.DataTree:
    """`shapes` tells an array (draw, ...) of one chain from one of (chain, draw)."""
    if isinstance(source, xr.DataTree):
        if "posterior" in source.children:
            return source
        if not source.data_vars:
            raise ValueError(f"the draws have no posterior group; found {list(source.children)}")
        source = source.to_dataset()
    if isinstance(source, xr.DataArray):
        source = source.to_dataset(name=source.name or "x")
    if isinstance(source, xr.Dataset):
        if "sample" in source.indexes:  # as az.extract stacks them
            source = source.unstack("sample")
        return tree(posterior=source)
    if isinstance(source, pd.Series):
        source = source.to_frame(source.name or "x")
    if isinstance(source, pd.DataFrame):
        from ..files import frame_to_draws

        return frame_to_draws(source)
    paths = [source] if isinstance(source, str | os.PathLike) else source
    if isinstance(paths, Sequence) and paths and isinstance(paths[0], str | os.PathLike):
        from ..files import read_draws

        return read_draws(*paths)
    if isinstance(source, np.ndarray | Sequence):
        source = {next(iter(shapes)) if shapes and len(shapes) == 1 else "x": source}
    if not isinstance(source, Mapping):
        raise TypeError(
            "draws must be a DataTree, a dict of (chain, draw, ...) arrays, a DataFrame or paths; "
            f"got {type(source).__name__}"
        )
    arrays = {str(k): _with_chains(k, v, (shapes or {}).get(k, ())) for k, v in source.items()}
    sizes = {name: array.shape[:2] for name, array in arrays.items()}
    if len(set(sizes.values())) != 1:
        raise ValueError(f"every variable needs the same (chain, draw) shape; got {sizes}")
    return tree(posterior=Layout({k: v.shape[2:] for k, v in arrays.items()}).dataset(arrays))


def _with_chains(name: str, values: Any, shape: tuple[int, ...]) -> Array:
    try:
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        array = np.asarray(np.ma.filled(np.ma.asarray(values, dtype=float), np.nan))
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"the draws of {name} must be real numbers, in chains of equal length: {error}"
        ) from None
    if array.ndim == 0 or array.size == 0:
        raise ValueError(f"there are no draws of {name}: its shape is {array.shape}")
    return array[None] if array.ndim == 1 or array.shape[1:] == shape else array


def layout_in(group: xr.Dataset) -> Layout:
    """The variables of a posterior group."""
    if not group.data_vars:
        raise ValueError("the draws hold no variables")
    variables = {str(name): _ordered(group[name]) for name in group.data_vars}
    dims = {name: tuple(map(str, v.dims[2:])) for name, v in variables.items()}
    coords = {d: group[d].to_numpy() for each in dims.values() for d in each if d in group.coords}
    return Layout({name: v.shape[2:] for name, v in variables.items()}, dims, coords)


def _ordered(variable: xr.DataArray) -> xr.DataArray:
    if "draw" not in variable.dims:
        raise ValueError(f"{variable.name} has no dimension named draw; it has {variable.dims}")
    if variable.dtype.kind not in "fiub" or variable.size == 0:
        raise ValueError(f"the draws of {variable.name} are empty or not real numbers")
    if "chain" not in variable.dims:
        variable = variable.expand_dims("chain")
    return variable.transpose("chain", "draw", ...)


def match(
    group: xr.Dataset,
    wanted: Layout,
    rename: Mapping[str, str] | None = None,
    optional: Collection[str] = (),
) -> tuple[Draws, list[str]]:
    """The wanted variables, and notes on whatever was not compared."""
    if wanted.size > MOST_PARAMETERS:
        raise ValueError(
            f"at most {MOST_PARAMETERS:,} parameters can be compared; got {wanted.size:,}"
        )
    columns = {str(name): _ordered(group[name]) for name in group.data_vars}
    _rename(columns, rename or {})
    available, notes = ", ".join(list(columns)[:12]) or "nothing", []
    found: dict[str, Array] = {}
    for name, shape in wanted.shapes.items():
        alike = [key for key in columns if key.lower() == name.lower() and key not in wanted.shapes]
        if name in columns or len(alike) == 1:
            found[name] = _aligned(columns.pop(name if name in columns else alike[0]), name, wanted)
        elif shape and any(key.startswith(f"{name}[") for key in columns):
            found[name] = _assembled(columns, name, wanted)
    missing = [name for name in wanted.shapes if name not in found]
    if needed := [name for name in missing if name not in optional or not found]:
        raise ValueError(
            f"the draws have no {', '.join(needed[:12])}; they have {available}. Use the "
            f"reference's names, or in check rename with --map OLD={needed[0]} (rename=), or "
            "compare fewer with --var (var_names=)"
        )
    if missing:
        notes.append(f"Not compared, as the draws lack them: {', '.join(missing)}.")
    if columns:
        notes.append(f"Not compared, having no match in the reference: {', '.join(columns)}.")
    checks.require_memory(3 * sum(array.size for array in found.values()), "comparing these draws")
    return Draws.of(found, wanted.only(found)), notes


def _rename(columns: dict[str, xr.DataArray], rename: Mapping[str, str]) -> None:
    for base in {old.partition("[")[0] for old in rename if old not in columns} & set(columns):
        whole = columns.pop(base)  # one of its elements is being renamed
        labels = layout_in(whole.to_dataset(name=base)).labels()
        for label, index in zip(labels, np.ndindex(whole.shape[2:]), strict=True):
            columns[label.replace(" ", "")] = whole[:, :, *index]
    moved = {}
    for old, new in rename.items():
        if (key := old if old in columns else old.replace(" ", "")) not in columns:
            raise ValueError(f"cannot rename {old}: the draws have {', '.join(list(columns)[:12])}")
        if new in moved:
            raise ValueError(f"two columns are renamed to {new}")
        moved[new] = columns.pop(key)
    for name in set(moved) & set(columns):  # the user has said which column is meant
        columns[f"the original {name}"] = columns.pop(name)
    columns.update(moved)


def _assembled(columns: dict[str, xr.DataArray], name: str, wanted: Layout) -> Array:
    """A variable whose elements are separate columns."""
    keys = {key.replace(" ", ""): key for key in columns}
    labels = [label.replace(" ", "") for label in wanted.only([name]).labels()]
    if absent := [label for label in labels if label not in keys]:
        raise ValueError(f"the draws have no {', '.join(absent[:6])}")
    stacked = np.stack([columns.pop(keys[label]).to_numpy() for label in labels], axis=-1)
    return stacked.reshape(stacked.shape[:2] + wanted.shapes[name])


def _aligned(variable: xr.DataArray, name: str, wanted: Layout) -> Array:
    """Elements go by label where both sides have the same ones, and else by position."""
    axes, shape = wanted.axes(name), wanted.shapes[name]
    if set(variable.dims[2:]) == set(axes):
        variable = variable.transpose("chain", "draw", *axes)
    values = variable.to_numpy()
    if values.shape[2:] != shape:
        if [n for n in values.shape[2:] if n > 1] == [n for n in shape if n > 1]:
            return values.reshape(values.shape[:2] + shape)
        raise ValueError(
            f"{name} has shape {shape} in the reference, so its draws need the shape "
            f"(chain, draw, *{shape}); got {values.shape}"
        )
    for axis, (dim, labels) in enumerate(zip(variable.dims[2:], axes.values(), strict=True), 2):
        if dim not in variable.coords:
            continue
        have, want = [str(x) for x in variable[dim].to_numpy()], [str(x) for x in labels]
        if have == want:
            continue
        if set(have) == set(want) and not _is_index(have):
            position = {label: index for index, label in enumerate(have)}
            values = values.take([position[label] for label in want], axis=axis)
        elif not (_is_index(have) or _is_index(want)):
            raise ValueError(f"{name} is labelled {have[:8]}, but the reference has {want[:8]}")
    return values


def _is_index(labels: list[str]) -> bool:
    return any(labels == [str(i + base) for i in range(len(labels))] for base in (0, 1))
