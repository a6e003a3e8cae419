"""From named columns to variables: arrays assembled, sampler statistics set apart."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from .source import listing

type Index = tuple[int | str, ...]

_BRACKETS = re.compile(r"([^\[]+?)\s*\[(.+)\]")
_DOTS = re.compile(r"(.*?[^.])((?:\.{1,2}\d+){1,8})(\.?)")  # Stan's a.1.2; R's a.1.2. and a.1..2.
_ARVIZ_NAMES = {
    "accept_stat": "acceptance_rate",
    "divergent": "diverging",
    "n_leapfrog": "n_steps",
    "stepsize": "step_size",
    "treedepth": "tree_depth",
}
_STATISTICS = {
    *_ARVIZ_NAMES,
    *_ARVIZ_NAMES.values(),
    *("accept", "accepted", "accept_prob", "deviance", "log_weight"),
    *("lp", "logp", "log_prob", "logpost", "log_post", "log_posterior", "log_density"),
}


@dataclass(frozen=True)
class Run:
    """One or more chains of equal length, as ArviZ's groups, and where they came from."""

    source: str
    groups: dict[str, xr.Dataset]


def to_run(source: str, chain: pd.DataFrame, notes: list[str], *, warmup: int = 0) -> Run:
    """One chain, given as a row a draw and a column a scalar."""
    groups = set_statistics_apart(_assemble(source, chain, notes), notes)
    if not groups["posterior"].data_vars:
        raise ValueError(f"{source} holds no draws of a parameter, only sampler statistics")
    kept = {name: group.isel(draw=slice(warmup, None)) for name, group in groups.items()}
    if warmup:
        kept |= {f"warmup_{name}": group.isel(draw=slice(warmup)) for name, group in groups.items()}
    return Run(source, kept)


def set_statistics_apart(variables: xr.Dataset, notes: list[str]) -> dict[str, xr.Dataset]:
    statistics: dict[str, str] = {}
    for name in map(str, variables.data_vars):
        plain = re.sub(r"[-. ]", "_", name.casefold()).strip("_")
        if name.endswith("__") or plain in _STATISTICS:
            plain = _ARVIZ_NAMES.get(plain, plain)
            taken = plain in variables or plain in statistics.values()
            statistics[name] = name if taken else plain
    if not statistics:
        return {"posterior": variables}
    if unmarked := [name for name in statistics if not name.endswith("__")]:
        notes.append(f"Read as sampler statistics, not parameters: {listing(unmarked)}.")
    stats = variables[list(statistics)].rename_vars(statistics)
    if "diverging" in stats:
        stats["diverging"] = stats["diverging"] > 0
    return {"posterior": variables.drop_vars(statistics), "sample_stats": stats}


def _assemble(source: str, chain: pd.DataFrame, notes: list[str]) -> xr.Dataset:
    names = list(chain.columns)
    if chain.columns.has_duplicates:
        twice = chain.columns[chain.columns.duplicated()][0]
        raise ValueError(
            f"{source} has two columns named {twice!r}; rename one, or if they are chains "
            "save a file a chain"
        )
    members: dict[str, list[tuple[Index, int]]] = defaultdict(list)
    for j, name in enumerate(names):
        base, index = parse_name(name)
        members[base].append((index, j))

    variables, coords = {}, {}
    for base, elements in members.items():
        axes = _axes([index for index, _ in elements])
        if not axes:
            if len(elements) > 1:
                notes.append(f"The columns of {base} do not fill an array, so each is a variable.")
            for _, j in elements:
                variables[names[j]] = xr.Variable(
                    ("chain", "draw"), chain[names[j]].to_numpy()[None]
                )
            continue
        position = dict(elements)
        order = [position[index] for index in pd.MultiIndex.from_product(axes)]
        values = chain.iloc[:, order].to_numpy().reshape(1, len(chain), *map(len, axes))
        dims = [f"{base}_dim_{k}" for k in range(len(axes))]
        variables[base] = xr.Variable(("chain", "draw", *dims), values)
        for dim, axis in zip(dims, axes, strict=True):
            coords[dim] = xr.Variable(dim, np.array(axis), {"written": 1})  # not mere positions
    if clash := variables.keys() & {"chain", "draw", *coords}:
        name = clash.pop()
        notes.append(f"The variable {name} is named {name}_, since {name} is a dimension.")
        variables = {f"{k}_" if k in (name, *clash) else k: v for k, v in variables.items()}
    return xr.Dataset(variables, coords)


def parse_name(name: str) -> tuple[str, Index]:
    """A column's variable and its index there, which is empty for a scalar."""
    if match := _BRACKETS.fullmatch(name):
        parts = [part.strip(" '\"") for part in re.split(r",|\]\[", match[2])]
        return match[1], tuple(int(p) if re.fullmatch(r"-?\d{1,18}", p) else p for p in parts)
    if match := _DOTS.fullmatch(name):
        return match[1], tuple(map(int, re.findall(r"\d+", match[2])))
    return name, ()


def _axes(indices: list[Index]) -> list[list[int | str]]:
    """The coordinates of the array that these indices fill exactly; empty if there is none."""
    if len(set(map(len, indices))) > 1 or len(set(indices)) < len(indices):
        return []
    if len(indices) == 1 and any(isinstance(i, int) and i > 1 for i in indices[0]):
        return []  # alone, sigma.2 is a name and theta[3] is not all of theta
    axes = [list(dict.fromkeys(axis)) for axis in zip(*indices, strict=True)]
    if math.prod(map(len, axes)) != len(indices):
        return []
    return [sorted(axis) if all(isinstance(i, int) for i in axis) else axis for axis in axes]
