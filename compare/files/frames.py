"""From a table of draws to chains: which columns place a row, and which hold its values."""

import re
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .side_by_side import split_chains
from .source import listing
from .table import counter_restarts, is_unnamed, is_whole
from .variables import Run, to_run

CHAIN = re.compile(r"\.?(chains?|walker)([ ._]?(id|idx|index|no|number))?(__)?", re.IGNORECASE)
DRAW = re.compile(
    r"\.?(iter|iterations?|draws?)([ ._]?(id|idx|index|no|number))?(__)?", re.IGNORECASE
)
_VARIABLE = re.compile(r"\.?(parameters?|param|variable|var|name|term|key|node)", re.IGNORECASE)
_TUPLE = re.compile(r"\('([^']+)', (?:'([^']+)')?.*\)")


def frame_runs(source: str, frame: pd.DataFrame, notes: list[str]) -> list[Run]:
    """The chains in a frame with text column names, indexed by line or row number."""
    if frame.empty:
        raise ValueError(f"{source} holds no draws")
    frame = _without_arviz_groups(frame, notes)
    frame, chain, draw = _take_indices(source, frame, notes)
    text = [j for j, dtype in enumerate(frame.dtypes) if dtype.kind not in "biuf"]
    if draw is None and (named := [j for j in text if _VARIABLE.fullmatch(frame.columns[j])]):
        draw = frame.groupby([chain, frame.iloc[:, named[0]]]).cumcount().to_numpy()
    if draw is not None:
        places = pd.MultiIndex.from_arrays([chain, draw])
        named = [j for j in text if _VARIABLE.fullmatch(frame.columns[j])]
        if places.has_duplicates or named:
            frame, text = _widen(source, frame, places, text), []
        else:
            frame = frame.set_axis(places)
        frame = frame.sort_index()
        chain = frame.index.get_level_values(0).to_numpy()
    if text:
        notes.append(f"Left out columns of text: {listing(list(frame.columns[text]))}.")
        frame = _without(frame, text)
    if frame.columns.empty:
        raise ValueError(f"{source} has no column of draws, only indices or text")

    frame = _name_unnamed(frame)
    chains = [rows for _, rows in frame.groupby(chain)]
    if len(chains) == 1:
        chains = split_chains(source, frame, notes)
    sources = (
        [source] if len(chains) == 1 else [f"{source}, chain {i + 1}" for i in range(len(chains))]
    )
    return [to_run(name, rows, notes) for name, rows in zip(sources, chains, strict=True)]


def _without(frame: pd.DataFrame, columns: list[int]) -> pd.DataFrame:
    """Drop by position, as names may repeat."""
    return frame.iloc[:, np.delete(np.arange(frame.shape[1]), columns)] if columns else frame


def _without_arviz_groups(frame: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Flatten InferenceData.to_dataframe's names, such as "('posterior', 'theta[0]', 'a')"."""
    names, others = list(frame.columns), {}
    for j, name in enumerate(names):
        if match := _TUPLE.fullmatch(name):
            if match[1] == "posterior" and match[2]:
                names[j] = match[2]
            elif match[1] == "sample_stats" and match[2]:
                names[j] = f"{match[2]}__"
            elif "[" in match[1]:
                names[j] = match[1]
            else:
                others[j] = match[1]
    if others:
        notes.append(f"Left out groups: {listing(sorted(set(others.values())))}.")
    return _without(frame.set_axis(names, axis=1), list(others))


def _take_indices(
    source: str, frame: pd.DataFrame, notes: list[str]
) -> tuple[pd.DataFrame, NDArray[Any], NDArray[Any] | None]:
    """Remove the index columns. Gives each row's chain and, if the table says, its iteration."""
    chain, draw, restarts, taken = None, None, None, []
    for j, name in enumerate(frame.columns if frame.shape[1] > 1 else []):
        is_chain, is_draw = CHAIN.fullmatch(name), DRAW.fullmatch(name)
        if not (is_chain or is_draw or is_unnamed(name) or j < 3 or j == frame.shape[1] - 1):
            continue
        values = frame.iloc[:, j].to_numpy()
        if values.dtype.kind not in "iuf":
            if is_chain:
                chain = pd.factorize(values, use_na_sentinel=False)[0]
            if is_chain or is_draw or is_unnamed(name):
                taken.append(j)
            continue
        known = np.isfinite(values)
        if not is_whole(values[known]):
            continue  # whatever its name, this holds draws
        if (is_chain or is_draw) and not known.all():
            raise ValueError(
                f"{source}, {frame.index.name} {frame.index[known.argmin()]}: {name} is missing; "
                "fill it in or delete the row"
            )
        counts = counter_restarts(values, 2 if is_draw or is_unnamed(name) else 5)
        if is_chain:
            chain = values
        elif is_draw:
            draw = values if draw is None else draw
        elif counts is None and not is_unnamed(name):
            continue
        elif not is_unnamed(name):
            notes.append(f"Column {name} only counts the rows, so it is not a parameter.")
        taken.append(j)
        if counts is not None and counts.size:
            restarts = counts

    if chain is None:
        chain = np.zeros(len(frame), dtype=int)
        is_long = any(map(_VARIABLE.fullmatch, frame.select_dtypes(exclude=["number", "bool"])))
        if restarts is not None and not is_long:
            chain = np.searchsorted(restarts, np.arange(len(frame)), side="right")
            notes.append(f"The row count starts again in {source}: read as {chain[-1] + 1} chains.")
            if frame.columns[0] == "V1" and np.ptp(frame.iloc[:, 0].to_numpy() - chain) == 0:
                taken.append(0)  # the chain's number in a file with no header
    return _without(frame, taken), chain, draw


def _widen(
    source: str, frame: pd.DataFrame, places: pd.MultiIndex, text: list[int]
) -> pd.DataFrame:
    """Turn a long table, with several rows a draw, into one with a column a scalar."""

    def keyed() -> pd.MultiIndex:
        levels = [places.get_level_values(0), places.get_level_values(1)]
        return pd.MultiIndex.from_arrays([*levels, *(frame.iloc[:, j] for j in keys)])

    # The keys are the text columns and as many leading whole-number ones as tell the rows apart.
    keys, repeated = list(text), places.duplicated()
    for j in range(frame.shape[1] - 1):
        if j not in text:
            if not keyed().has_duplicates or not is_whole(frame.iloc[:, j].to_numpy()):
                break
            keys.append(j)
    keys.sort()
    index = keyed()
    sizes = places.value_counts()
    if index.has_duplicates or sizes.min() < len(index.droplevel([0, 1]).unique() if keys else [0]):
        row = index.duplicated().argmax() if index.has_duplicates else None
        if row is None:
            row = places.isin([sizes.idxmin()]).argmax() if text else repeated.argmax()
        raise ValueError(
            f"{source}, {frame.index.name} {frame.index[row]}: iteration {places[row][1]:g} does "
            "not have each variable exactly once; remove repeated or incomplete rows, or add a "
            "chain column"
        )

    names = [frame.columns[j] for j in keys]
    values = _without(frame, keys).set_axis(index.set_names(range(index.nlevels)))
    variable = next((k for k, name in enumerate(names) if _VARIABLE.fullmatch(name)), None)
    columns = {}
    for name, series in values.items():
        levels = list(range(2, index.nlevels))
        for level in [level for level in levels if level - 2 != variable]:
            # xarray repeats a variable along the dimensions it does not have.
            others = [0, 1, *(other for other in levels if other != level)]
            if series.groupby(level=others).nunique(dropna=False).max() == 1:
                levels.remove(level)
        labels = [index.get_level_values(level) for level in levels]
        for key, part in series.groupby(labels, sort=False) if labels else [((), series)]:
            parts = [f"{k:.0f}" if isinstance(k, float) else str(k) for k in key]
            base = name if variable is None else parts.pop(levels.index(variable + 2))
            if variable is not None and values.shape[1] > 1:
                base = f"{name}_{base}"
            part = part.droplevel(list(range(2, index.nlevels)))
            columns[f"{base}[{','.join(parts)}]" if parts else base] = part[
                ~part.index.duplicated()
            ]
    return pd.DataFrame(columns)


def _name_unnamed(frame: pd.DataFrame) -> pd.DataFrame:
    """Columns that pandas numbered, or nobody named, are V1, V2, ...; a single one is x."""
    names = list(frame.columns)
    if len(names) == 1 and re.fullmatch(r"V\d|0|", names[0]):
        return frame.set_axis(["x"], axis=1)
    numbered = all(map(str.isdecimal, names))
    names = [f"V{j + 1}" if numbered or not name else name for j, name in enumerate(names)]
    return frame.set_axis(names, axis=1)
