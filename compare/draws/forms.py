"""Draws in any accepted form, as one DataTree or one array."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from truedraw.models import Layout
from truedraw.models.aliases import Array, Size, Values
from truedraw.models.layout import as_named, tree

type DrawSource = Any  # a DataTree, a dict of arrays, a DataFrame, an array, or paths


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

    def having(self, changed: Values) -> "Draws":
        """These draws with other values for some variables."""
        return Draws.of(self.variables() | dict(changed), self.layout) if changed else self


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
        return tree(posterior=_unstacked(source) if "sample" in source.dims else source)
    if hasattr(source, "to_pandas"):  # polars and Arrow
        source = source.to_pandas()
    if isinstance(source, pd.Series):
        source = source.to_frame(source.name or "x")
    if isinstance(source, pd.DataFrame):
        from ..files import frame_to_draws

        return frame_to_draws(source)
    paths = [source] if isinstance(source, str | os.PathLike) else source
    if isinstance(paths, Sequence) and paths and isinstance(paths[0], str | os.PathLike):
        from ..files import read_draws

        return read_draws(*paths, expected=shapes or ())
    if isinstance(source, Sequence) or hasattr(source, "__array__"):
        source = {next(iter(shapes)) if shapes and len(shapes) == 1 else "x": source}
    if not isinstance(source, Mapping):
        raise TypeError(
            "draws must be a DataTree, a dict of (chain, draw, ...) arrays, a DataFrame or paths; "
            f"got {type(source).__name__}"
        )
    arrays = _with_chains({str(k): _numbers(k, v) for k, v in source.items()}, shapes or {})
    sizes = {name: array.shape[:2] for name, array in arrays.items()}
    if len(set(sizes.values())) != 1:
        raise ValueError(f"every variable needs the same (chain, draw) shape; got {sizes}")
    return tree(posterior=Layout({k: v.shape[2:] for k, v in arrays.items()}).dataset(arrays))


def _unstacked(source: xr.Dataset) -> xr.Dataset:
    """Chains in order again, from `az.extract`, which may have shuffled them and kept only some."""
    count = source.sizes["sample"]
    chain = source["chain"].to_numpy() if "chain" in source.coords else np.zeros(count)
    draw = source["draw"].to_numpy() if "draw" in source.coords else np.arange(count)
    order = np.lexsort((draw, chain))
    chains = np.split(order, np.unique(chain[order], return_index=True)[1][1:])
    rows = np.array([each[: min(map(len, chains))] for each in chains])
    plain = source.drop_vars(["sample", "chain", "draw"], errors="ignore")
    return plain.isel(sample=xr.Variable(("chain", "draw"), rows))


def _with_chains(arrays: dict[str, Array], shapes: Mapping[str, Size]) -> dict[str, Array]:
    """One chain has no axis of its own. Any variable that shows this speaks for all."""
    one_chain = {name: x.ndim == 1 or x.shape[1:] == shapes.get(name) for name, x in arrays.items()}
    lengths, seconds = ({x.shape[axis : axis + 1] for x in arrays.values()} for axis in (0, 1))
    if len(lengths) == 1 and (
        any(one_chain.values()) or (len(seconds) > 1 and max(lengths) > max(seconds))
    ):
        one_chain = dict.fromkeys(arrays, True)
    return {name: x[None] if one_chain[name] else x for name, x in arrays.items()}


def _numbers(name: str, values: Any) -> Array:
    try:
        values = values if isinstance(values, np.ndarray) else np.asarray(values)
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        array = np.asarray(np.ma.filled(np.ma.asarray(values, dtype=float), np.nan))
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"the draws of {name} must be real numbers, in chains of equal length: {error}"
        ) from None
    if array.ndim == 0 or array.size == 0:
        raise ValueError(f"there are no draws of {name}: its shape is {array.shape}")
    return array


def layout_in(group: xr.Dataset) -> Layout:
    """The variables of a posterior group."""
    if not group.data_vars:
        raise ValueError("the draws hold no variables")
    group = as_named(group)
    variables = {str(name): chain_and_draw_first(group[name]) for name in group.data_vars}
    dims = {name: tuple(map(str, v.dims[2:])) for name, v in variables.items()}
    coords = {d: group[d].to_numpy() for each in dims.values() for d in each if d in group.coords}
    return Layout({name: v.shape[2:] for name, v in variables.items()}, dims, coords)


def chain_and_draw_first(variable: xr.DataArray) -> xr.DataArray:
    if "draw" not in variable.dims:
        raise ValueError(f"{variable.name} has no dimension named draw; it has {variable.dims}")
    if variable.dtype.kind not in "fiub" or variable.size == 0:
        raise ValueError(f"the draws of {variable.name} are empty or not real numbers")
    if "chain" not in variable.dims:
        variable = variable.expand_dims("chain")
    return variable.transpose("chain", "draw", ...)
