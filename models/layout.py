"""Names, shapes and labels of variables: the link between flat arrays and ArviZ's DataTree."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from .aliases import Array, Values

STORED_SLASH = "\N{DIVISION SLASH}"  # DataTree and netCDF take "/" for a path between groups


@dataclass(frozen=True)
class Layout:
    """Variables laid end to end in one vector, in the order given.

    >>> Layout({"mu": (), "theta": (2,)}).labels()
    ['mu', 'theta[0]', 'theta[1]']
    """

    shapes: Mapping[str, tuple[int, ...]]
    dims: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    coords: Mapping[str, Sequence[Any] | Array] = field(default_factory=dict)
    integers: frozenset[str] = frozenset()
    spelling: Mapping[str, Sequence[Sequence[Any]]] = field(default_factory=dict)  # see `labels`

    @classmethod
    def scalars(cls, *names: str) -> Self:
        return cls(dict.fromkeys(names, ()))

    @property
    def size(self) -> int:
        return sum(math.prod(shape) for shape in self.shapes.values())

    def only(self, names: Iterable[str]) -> "Layout":
        shapes = {name: self.shapes[name] for name in names}
        return replace(self, shapes=shapes)

    def axes(self, name: str) -> dict[str, Any]:
        """Each dimension of a variable with its coordinate."""
        shape = self.shapes[name]
        dims = self.dims.get(name) or [f"{name}_dim_{axis}" for axis in range(len(shape))]
        return {
            dim: self.coords[dim] if dim in self.coords else pd.RangeIndex(length)
            for dim, length in zip(dims, shape, strict=True)
        }

    def spelled_axes(self, name: str) -> Sequence[Any]:
        return self.spelling.get(name) or list(self.axes(name).values())

    def labels(self) -> list[str]:
        """A name for every element, as ArviZ writes it, or by `spelling` as a user's file did."""
        return [
            f"{name}[{', '.join(map(str, index))}]" if index else name
            for name in self.shapes
            for index in itertools.product(*self.spelled_axes(name))
        ]

    def owner(self, row: int) -> str:
        """The variable that holds one element."""
        ends = np.cumsum([math.prod(shape) for shape in self.shapes.values()])
        return list(self.shapes)[int(ends.searchsorted(row, "right"))]

    def split(self, flat: Array) -> dict[str, Array]:
        """Views of the last axis, one a variable."""
        values, start = {}, 0
        for name, shape in self.shapes.items():
            stop = start + math.prod(shape)
            values[name] = flat[..., start:stop].reshape(flat.shape[:-1] + shape)
            start = stop
        return values

    def join(self, values: Mapping[str, Any]) -> Array:
        """The inverse of `split`."""
        parts = []
        for name, shape in self.shapes.items():
            value = np.asarray(values[name], dtype=float)
            leading = value.shape[: value.ndim - len(shape)]
            parts.append(value.reshape(*leading, math.prod(shape)))
        return np.concatenate(parts, axis=-1)

    def dataset(self, values: Values, attrs: Mapping[str, Any] | None = None) -> xr.Dataset:
        """Arrays shaped (chain, draw, ...) as one ArviZ group."""
        chains, draws = next(iter(values.values())).shape[:2]
        coords = {"chain": pd.RangeIndex(chains), "draw": pd.RangeIndex(draws)}
        variables = {}
        for name, value in values.items():
            axes = self.axes(name)
            coords |= axes
            whole = name in self.integers and is_whole(value)
            typed = value.astype(np.int64, copy=False) if whole else value
            variables[name] = (("chain", "draw", *axes), typed)
        return xr.Dataset(variables, coords, attrs)


def is_whole(values: Array) -> bool:
    return values.dtype.kind != "f" or bool(
        (values == np.rint(values)).all() and np.isfinite(values.sum())
    )


def tree(**groups: xr.Dataset) -> xr.DataTree:
    """ArviZ groups as one DataTree."""
    return xr.DataTree(children={name: xr.DataTree(stored(x)) for name, x in groups.items()})


def stored(group: xr.Dataset) -> xr.Dataset:
    """A group with names that a DataTree takes."""
    return _respelled(group, "/", STORED_SLASH)


def as_named(group: xr.Dataset) -> xr.Dataset:
    """A group from `tree`, with the names that its variables were given."""
    return _respelled(group, STORED_SLASH, "/")


def _respelled(group: xr.Dataset, old: str, new: str) -> xr.Dataset:
    names = [name for name in (*group.variables, *group.dims) if old in str(name)]
    return group.rename({name: str(name).replace(old, new) for name in names}) if names else group
