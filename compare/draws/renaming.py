"""The user's names for columns: renaming, gathering runs into vectors, and proposing both."""

import difflib
import math
import shlex
from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr

from truedraw.models import Layout
from truedraw.models.layout import as_named

from .forms import chain_and_draw_first, layout_in

type Named = dict[str, xr.DataArray]

MOST_PROPOSED = 30  # variables in a --map that is still worth reading


def renamed(group: xr.Dataset, rename: Mapping[str, str], wanted: Layout | None = None) -> Named:
    """The variables in order, under their new names. "V1:V4" is a run of columns, as a vector."""
    group = as_named(group)
    columns = {str(name): chain_and_draw_first(group[name]) for name in group.data_vars}
    ends = {end.strip() for old in rename if old not in columns for end in old.split(":")}
    columns = _split(columns, {end.partition("[")[0] for end in ends if end not in columns})
    owners: dict[str, str] = {}
    moved: Named = {}
    for old, new in rename.items():
        if new in moved:
            raise ValueError(f"two columns are renamed to {new}")
        keys = _selected(old, columns)
        if twice := [key for key in keys if key in owners]:
            raise ValueError(f"{twice[0]} is renamed to both {owners[twice[0]]} and {new}")
        owners |= dict.fromkeys(keys, new)
        if len(keys) == 1:
            moved[new] = columns[keys[0]]
            continue
        if wanted and new in wanted.shapes:
            _require_vector(old, keys, wanted.only([new]))
        values = np.stack([columns[key].to_numpy() for key in keys], axis=-1)
        moved[new] = xr.DataArray(values, dims=("chain", "draw", f"{new}_dim_0"), name=new)
    result: Named = {}
    for key, column in columns.items():
        if key in owners:
            result[owners[key]] = moved[owners[key]]
        else:  # where names clash, the user has said which column is meant
            result[f"the original {key}" if key in moved else key] = column
    return result


def _split(columns: Named, names: set[str]) -> Named:
    """With these variables taken apart, an element a column."""
    result = {}
    for name, whole in columns.items():
        if name not in names:
            result[name] = whole
            continue
        labels = _labels(layout_in(whole.to_dataset(name=name)))
        for label, index in zip(labels, np.ndindex(whole.shape[2:]), strict=True):
            result[label] = whole[:, :, *index].reset_coords(drop=True)
    return result


def _labels(layout: Layout) -> list[str]:
    return [label.replace(" ", "") if "[" in label else label for label in layout.labels()]


def _selected(old: str, columns: Named) -> list[str]:
    names = list(columns)
    for ends in [old], old.split(":", 1):
        keys = [end.strip() if end.strip() in columns else end.replace(" ", "") for end in ends]
        if all(key in columns for key in keys):
            break
    else:
        raise ValueError(f"cannot rename {old}: the draws have {', '.join(names[:12])}")
    run = names[names.index(keys[0]) : names.index(keys[-1]) + 1]
    if not run:
        raise ValueError(f"cannot gather {old}: {keys[-1]} comes before {keys[0]} in the draws")
    if len(run) > 1 and (arrays := [key for key in run if columns[key].ndim > 2]):
        raise ValueError(f"cannot gather {old}: {arrays[0]} is not a single column")
    return run


def _require_vector(old: str, keys: list[str], variable: Layout) -> None:
    ((name, shape),) = variable.shapes.items()
    if len(keys) != variable.size:
        raise ValueError(
            f"{old} is {len(keys)} columns, but {name} has {variable.size} in the reference"
        )
    if variable.size not in shape:
        labels = np.reshape(_labels(variable), shape).ravel(order="F")
        pairs = _option([f"{key}={label}" for key, label in zip(keys[:6], labels, strict=False)])
        raise ValueError(
            f"{name} has shape {shape}, and {old} could fill it by column, as R does, or by row, "
            f"as NumPy does. Put the indices in the columns' names, or map each; by column that "
            f"is {pairs}{' ...' if len(keys) > 6 else ''}"
        )


def how_to_map(
    spare: Named, needed: Sequence[str], wanted: Layout, given: Mapping[str, str]
) -> str:
    """Advice for draws that lack the `needed` variables."""
    if len(needed) <= MOST_PROPOSED and (option := _proposed(spare, needed, wanted, given)):
        return (
            f"Going only by names and order, {option} (rename=) would fit: see that each pair is "
            "the same quantity. Or compare fewer with --var (var_names=)"
        )
    return (
        f"Use the reference's names, or in check rename with --map OLD={needed[0]} (rename=), or "
        "compare fewer with --var (var_names=)"
    )


def how_to_choose(variable: xr.DataArray, name: str) -> str:
    """Advice for an array where the reference has one number."""
    first = next(iter(_split({name: variable}, {name})))
    return f"; choose one element, as in {_option([f'{first}={name}'])}"


def _proposed(
    spare: Named, needed: Sequence[str], wanted: Layout, given: Mapping[str, str]
) -> str | None:
    """A `--map` that gives the shapes needed, going by similar names and then by order."""
    spare = {key: column for key, column in spare.items() if key not in given.values()}
    pairs = {}
    for name in needed:
        fitting = {x.lower(): x for x in spare if spare[x].shape[2:] == wanted.shapes[name]}
        if alike := difflib.get_close_matches(name.lower(), fitting, 1):
            pairs[name] = fitting[alike[0]]
            del spare[pairs[name]]
    for name in (name for name in needed if name not in pairs):
        shape = wanted.shapes[name]
        if not (keys := [x for x in spare if spare[x].shape[2:] == shape][:1]):
            spare = _split(spare, set(list(spare)[:1]))  # perhaps all parameters in one vector
            keys = list(spare)[: math.prod(shape)]
            if len(shape) > 1 or [spare[x].ndim for x in keys] != [2] * math.prod(shape):
                return None
        pairs[name] = ":".join(dict.fromkeys([keys[0], keys[-1]]))
        spare = {key: column for key, column in spare.items() if key not in keys}
    earlier = [f"{old}={new}" for old, new in given.items()]
    return _option(earlier + [f"{pairs[name]}={name}" for name in needed])


def _option(pairs: list[str]) -> str:
    return f"--map {shlex.join(pairs)}"
