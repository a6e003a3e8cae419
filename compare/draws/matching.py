"""Draws in any accepted form, matched by name to the reference's variables."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

import numpy as np
import xarray as xr

from truedraw.models import Layout, memory
from truedraw.models.aliases import Array

from .forms import Draws
from .renaming import how_to_choose, how_to_map, renamed

MOST_PARAMETERS = 100_000

type Dispensable = Callable[[Collection[str]], Collection[str]]  # from those held, those not needed


def match(
    group: xr.Dataset,
    wanted: Layout,
    rename: Mapping[str, str] | None = None,
    optional: Dispensable = lambda held: (),
) -> tuple[Draws, list[str]]:
    """The wanted variables, and notes on whatever was not compared."""
    if wanted.size > MOST_PARAMETERS:
        raise ValueError(
            f"at most {MOST_PARAMETERS:,} parameters can be compared; got {wanted.size:,}"
        )
    columns = renamed(group, rename or {}, wanted)
    available, notes = ", ".join(list(columns)[:12]) or "nothing", []
    found: dict[str, Array] = {}
    spelling: dict[str, list[list[str]]] = {}
    for name, shape in wanted.shapes.items():
        alike = [key for key in columns if key.lower() == name.lower() and key not in wanted.shapes]
        if name in columns or len(alike) == 1:
            column = columns.pop(name if name in columns else alike[0])
            found[name], labels = _aligned(column, name, wanted)
            spelling |= {name: labels} if labels else {}
        elif shape and any(key.startswith(f"{name}[") for key in columns):
            found[name] = _assembled(columns, name, wanted)
    missing = [name for name in wanted.shapes if name not in found]
    excused = optional(found) if missing and found else ()
    if needed := [name for name in missing if name not in excused]:
        raise ValueError(
            f"the draws have no {', '.join(needed[:12])}; they have {available}. "
            + how_to_map(columns, needed, wanted, rename or {})
        )
    if missing:
        notes.append(f"Not compared, as the draws lack them: {', '.join(missing)}.")
    if columns:
        notes.append(f"Not compared, having no match in the reference: {', '.join(columns)}.")
    memory.require_memory(3 * sum(array.size for array in found.values()), "comparing these draws")
    return Draws.of(found, replace(wanted.only(found), spelling=spelling)), notes


def _assembled(columns: dict[str, xr.DataArray], name: str, wanted: Layout) -> Array:
    """A variable whose elements are separate columns."""
    keys = {key.replace(" ", ""): key for key in columns}
    labels = [label.replace(" ", "") for label in wanted.only([name]).labels()]
    if absent := [label for label in labels if label not in keys]:
        raise ValueError(f"the draws have no {', '.join(absent[:6])}")
    stacked = np.stack([columns.pop(keys[label]).to_numpy() for label in labels], axis=-1)
    return stacked.reshape(stacked.shape[:2] + wanted.shapes[name])


def _aligned(variable: xr.DataArray, name: str, wanted: Layout) -> tuple[Array, list[list[str]]]:
    """Elements go by label where both sides have the same ones, and else by position.

    The labels of each axis come too, if the draws have their own.
    """
    axes, shape = wanted.axes(name), wanted.shapes[name]
    if set(variable.dims[2:]) == set(axes):
        variable = variable.transpose("chain", "draw", *axes)
    values = variable.to_numpy()
    if values.shape[2:] != shape:
        if [n for n in values.shape[2:] if n > 1] == [n for n in shape if n > 1]:
            return values.reshape(values.shape[:2] + shape), []
        raise ValueError(
            f"{name} has shape {shape} in the reference, so its draws need the shape "
            f"(chain, draw, *{shape}); got {values.shape}"
            + ("" if shape else how_to_choose(variable, name))
        )
    theirs = [list(map(_text, labels)) for labels in axes.values()]
    spelled = list(theirs)
    for axis, (dim, want) in enumerate(zip(variable.dims[2:], theirs, strict=True)):
        have = _labels(variable, str(dim))
        if have is None or have == want:
            continue
        if set(have) == set(want):
            position = {label: index for index, label in enumerate(have)}
            values = values.take([position[label] for label in want], axis=axis + 2)
        elif _is_index(have) or _is_index(want):
            spelled[axis] = have
        else:
            raise ValueError(f"{name} is labelled {have[:8]}, but the reference has {want[:8]}")
    return values, [] if spelled == theirs else spelled


def _labels(variable: xr.DataArray, dim: str) -> list[str] | None:
    """None where the coordinate is only the numbering that ArviZ gives to a bare array."""
    if dim not in variable.coords:
        return None
    labels = list(map(_text, variable[dim].to_numpy()))
    unnamed = re.search(r"_dim_\d+$", dim) and not variable[dim].attrs.get("written")
    return None if unnamed and labels == list(map(str, range(len(labels)))) else labels


def _text(label: object) -> str:
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def _is_index(labels: list[str]) -> bool:
    return any(labels == [str(i + base) for i in range(len(labels))] for base in (0, 1))
