"""Draws in a text table, CmdStan's included."""

import math
import re
from pathlib import Path

import pandas as pd

from .dialect import SPACE
from .frames import frame_runs
from .source import read_lines
from .table import TextTable, counter_restarts
from .variables import Run, to_run

_SETTING = re.compile(r"#\s*(\w+)\s*=\s*(\w+)")


def read_text(path: Path, notes: list[str]) -> list[Run]:
    lines = read_lines(path)
    settings = {m[1]: m[2] for m in map(_SETTING.match, lines.comments.values()) if m}
    frame = _to_frame(TextTable(lines))
    if "stan_version_major" in settings or "save_warmup" in settings:
        return [_stan_run(path, frame, settings, notes)]
    return frame_runs(str(path), frame, notes)


def _to_frame(table: TextTable) -> pd.DataFrame:
    columns = table.columns()
    numeric = [j for j in columns if not table.is_text[j]]
    values = table.numbers(table.grid(numeric))
    if (
        not table.has_header
        and table.separator in (SPACE, "\t")
        and len(numeric) == table.width == 2
    ):
        restarts = counter_restarts(values[:, 0], 5)
        if restarts is not None and restarts.size:  # its variables would pass for chains
            raise ValueError(
                f"{table.path} looks like a CODA chain file; give its index file too, "
                "or add a header if it is a table"
            )
    frame = pd.DataFrame(values, pd.Index(table.lines, name="line"), numeric, copy=False)
    for j in columns:
        if table.is_text[j]:
            text = pd.Series(table.text(j), frame.index, dtype=str)
            truth = text.str.lower()
            frame[j] = truth == "true" if truth.isin(["true", "false"]).all() else text
    return frame[columns].set_axis([table.names[j] for j in columns], axis=1)


def _stan_run(path: Path, frame: pd.DataFrame, settings: dict[str, str], notes: list[str]) -> Run:
    def rows(*keys: str) -> int:
        """Rows written for a number of iterations, under CmdStan's or RStan's name for it."""
        iterations = next((int(settings[k]) for k in keys if settings.get(k, "").isdecimal()), 0)
        thin = settings.get("thin", "")
        return math.ceil(iterations / max(int(thin) if thin.isdecimal() else 1, 1))

    method = settings.get("method", "sample")
    if method in ("optimize", "diagnose"):
        raise ValueError(f"{path} is the output of Stan's {method}, not draws; use method=sample")
    if method == "variational":
        notes.append("Left out the first row of Stan's variational output, which is the mean.")
        frame = frame.iloc[1:]
    saved = settings.get("save_warmup", "").casefold() in ("1", "true")
    adapts = settings.get("algorithm", "").casefold() != "fixed_param"
    warmup = rows("num_warmup", "warmup") if saved and adapts else 0
    if len(frame) <= warmup:
        raise ValueError(
            f"{path} ends after {len(frame)} of {warmup} warm-up rows; rerun the chain"
        )
    if warmup:
        notes.append(f"Set aside the {warmup} warm-up draws a chain that Stan saved.")
    if method == "sample" and len(frame) - warmup < (declared := rows("num_samples")):
        notes.append(f"{path} has {len(frame) - warmup} of the {declared} draws it declares.")
    return to_run(str(path), frame.select_dtypes(["number", "bool"]), notes, warmup=warmup)
