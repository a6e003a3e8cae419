"""Draws in R's objects: plain ones, coda's and posterior's."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .frames import CHAIN, DRAW, frame_runs
from .r_objects import RValue, load
from .source import listing
from .variables import Run, to_run

_CHAIN_NAME = re.compile(r"(chain[.:_ ]?)?\d+|", re.IGNORECASE)
_MARKED = "mcmc", "mcmc.list", "draws"  # classes that only draws have
_FITS = "stanfit", "brmsfit", "stanreg"


def read_r(path: Path, chosen: Sequence[str], notes: list[str]) -> list[Run]:
    """Each of `chosen` names objects or members, with commas between, one list further in."""
    value = load(path)
    for depth, names in enumerate(chosen, 1):
        members, wanted = _members(value), [name.strip() for name in names.split(",")]
        if absent := [name for name in wanted if name not in members]:
            raise ValueError(
                f"{path} has no {absent[0]}; it holds {listing(list(members)) or 'no named object'}"
            )
        value = RValue.named_list({name: members[name] for name in wanted})
        value = value.items[0] if depth < len(chosen) else value
    return _runs(":".join([str(path), *chosen[:-1]]), value, notes)


def _runs(source: str, value: RValue, notes: list[str]) -> list[Run]:
    if value.inherits(*_FITS) or not _holds_draws(value):
        kind = (
            f"an R object of class {value.attribute('class')[0]}" if value.inherits(*_FITS) else ""
        )
        raise ValueError(
            f"{source} holds {kind or 'no series of numbers'}; save the draws themselves, which "
            "for a fitted model is saveRDS(posterior::as_draws_array(fit), file)"
        )
    if value.inherits("rvar"):
        value = RValue.named_list({"x": value})
    if value.array is not None:
        return _array_runs(source, value, value.array, notes)
    if value.inherits("data.frame"):
        return frame_runs(source, _frame(source, _members(value)), notes)
    if value.inherits("mcmc.list") or all(map(_CHAIN_NAME.fullmatch, value.attribute("names"))):
        return _chain_runs(source, value.items, notes)
    return _member_runs(source, _members(value), notes)


def _members(value: RValue) -> dict[str, RValue]:
    names = value.attribute("names") if value.items else []
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise ValueError(f"two columns or members of an R object are named {twice[0]}; rename one")
    return {name or f"V{j + 1}": value.items[j] for j, name in enumerate(names)}


def _holds_draws(value: RValue) -> bool:
    if value.inherits("rvar"):
        return _holds_draws(value.attributes["draws"])
    if (array := value.array) is not None:
        return array.dtype.kind != "O" and array.size > 1
    return value.inherits(*_FITS) or any(map(_holds_draws, value.items))


def _chain_runs(source: str, chains: list[RValue], notes: list[str]) -> list[Run]:
    sizes = [len(chain.array) for chain in chains if chain.array is not None]
    if sizes and max(sizes) < len(chains):
        raise ValueError(
            f"{source} is a list of {len(chains)} items of length {max(sizes)}, too short for "
            "chains; if each is a draw, save do.call(rbind, draws)"
        )
    return [
        run
        for i, chain in enumerate(chains, 1)
        for run in _runs(f"{source}, chain {i}", chain, notes)
    ]


def _member_runs(source: str, members: dict[str, RValue], notes: list[str]) -> list[Run]:
    """A named list or a workspace: one object that holds all the draws, or an array a variable."""
    kept = {k: v for k, v in members.items() if _holds_draws(v) and k != ".Random.seed"}
    kept = {k: v for k, v in kept.items() if v.inherits(*_MARKED)} or kept
    if not kept:
        raise ValueError(f"{source} holds no series of numbers")
    if others := [name for name in members if name not in kept and name != ".Random.seed"]:
        notes.append(f"Left out of the R objects: {listing(others)}.")
    if all(map(_CHAIN_NAME.fullmatch, kept)):
        return _chain_runs(source, list(kept.values()), notes)
    first, *rest = kept
    arrays = {k: v.attributes["draws"] if v.inherits("rvar") else v for k, v in kept.items()}
    lengths = {name: len(v.array) for name, v in arrays.items() if v.array is not None}
    if not rest and (first not in lengths or _is_table(kept[first])):
        return _runs(f"{source}:{first}", kept[first], notes)
    plain = {name: n for name, n in lengths.items() if not kept[name].inherits(*_MARKED)}
    if len(plain) < len(kept) or len(set(plain.values())) > 1:
        held = [f"{name} ({plain[name]:,} rows)" if name in plain else name for name in kept]
        longest = [name for name, n in plain.items() if n == max(plain.values())]
        raise ValueError(
            f"{source} holds objects that do not make one set of draws: {listing(held, 20)}. "
            f"Choose by name, as in {source}:{','.join(longest) or first}"
        )
    if not kept[first].inherits("rvar"):
        return frame_runs(source, _frame(source, arrays), notes)
    # An rvar gives even a scalar an axis.
    arrays = {
        name: RValue(v.array[:, 0]) if v.array is not None and v.array.shape[1:] == (1,) else v
        for name, v in arrays.items()
    }
    return _stacked_runs(source, _frame(source, arrays), kept[first], notes)


def _is_table(value: RValue) -> bool:
    """Whether an array names its variables itself."""
    axes = range(1, np.ndim(value.array))  # type: ignore[arg-type]
    return value.inherits(*_MARKED) or (len(axes) < 3 and any(map(value.labels, axes)))


def _frame(source: str, members: dict[str, RValue]) -> pd.DataFrame:
    """A column an element, from arrays shaped (draw, ...)."""
    columns = {}
    for name, value in members.items():
        if (array := value.array) is None:
            raise ValueError(f"{source}: the column {name} is a list; unlist it or drop it")
        axes = [_axis_labels(value.labels(k), array.shape[k]) for k in range(1, array.ndim)]
        for index in np.ndindex(array.shape[1:]):
            label = ",".join(axis[i] for axis, i in zip(axes, index, strict=True))
            columns[f"{name}[{label}]" if index else name] = array[:, *index]
    frame = pd.DataFrame(columns)
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1, name="row"))


def _axis_labels(labels: list[str], length: int) -> list[str]:
    """Positions, unless the labels can stand between a name's brackets."""
    usable = {label for label in labels if re.fullmatch(r"[^,\[\]]+", label)}
    return labels if len(usable) == length else [str(i + 1) for i in range(length)]


def _array_runs(source: str, value: RValue, array: NDArray[Any], notes: list[str]) -> list[Run]:
    if array.ndim > 2:
        chain, variable = _chain_and_variable_axes(source, value, array.shape)
        chains = array.transpose(chain, 3 - chain - variable, variable)
        frames = [_table(each, value.labels(variable)) for each in chains]
        return [to_run(f"{source}, chain {i}", x, notes) for i, x in enumerate(frames, 1)]
    names = value.labels(1) if array.ndim == 2 else []
    frame = _table(array.reshape(len(array), -1), names)
    if (span := value.attribute("mcpar")) and (span[0], span[2]) != (1, 1):
        notes.append(
            f"coda's draws are iterations {span[0]:,.0f} to {span[1]:,.0f}, thinned by "
            f"{span[2]:,.0f}. Counts here, and --warmup, are of saved draws."
        )
    if value.inherits(*_MARKED):
        return _stacked_runs(source, frame, value, notes)
    if not names and frame.shape[1] > len(frame):
        raise ValueError(
            f"{source} would be {len(frame)} draws of {frame.shape[1]} variables; save a row a "
            "draw, with t(), or name the columns"
        )
    return frame_runs(source, frame, notes)


def _table(matrix: NDArray[Any], names: list[str]) -> pd.DataFrame:
    names = names or (["x"] if matrix.shape[1] == 1 else [""] * matrix.shape[1])
    rows = pd.RangeIndex(1, len(matrix) + 1, name="row")
    return pd.DataFrame(matrix, rows, [name or f"V{j + 1}" for j, name in enumerate(names)])


def _stacked_runs(source: str, frame: pd.DataFrame, value: RValue, notes: list[str]) -> list[Run]:
    """posterior keeps chains end to end, and their number in an attribute."""
    count = int(next(iter(value.attribute("nchains")), 1))
    if len(frame) % count:
        raise ValueError(f"{source}: {len(frame)} draws do not make {count} chains of one length")
    return [to_run(source, frame.iloc[x], notes) for x in np.split(np.arange(len(frame)), count)]


def _chain_and_variable_axes(source: str, value: RValue, shape: tuple[int, ...]) -> tuple[int, int]:
    """Stan's arrays are (iteration, chain, variable), and coda's (iteration, variable, chain)."""
    if len(shape) == 3 and value.has_dimnames:
        titles = value.attributes["dimnames"].attribute("names")
        draw = next((k for k, title in enumerate(titles) if DRAW.fullmatch(title)), 0)
        others = {0, 1, 2} - {draw}
        titled = {k for k, title in enumerate(titles) if CHAIN.fullmatch(title)} & others
        unnamed = {k for k in others if all(map(_CHAIN_NAME.fullmatch, value.labels(k)))}
        if len(chains := titled or unnamed) == 1 and shape[draw] >= shape[min(chains)]:
            return min(chains), min(others - chains)
    raise ValueError(
        f"{source} is an array of {' x '.join(map(str, shape))} that does not say which axis is "
        "which. Save posterior::as_draws_array(x) of an iteration x chain x variable array, or "
        "list(beta = x) for one variable with a row a draw"
    )
