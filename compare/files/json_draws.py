"""Draws as posteriordb keeps them: JSON, zipped or not, with an object for each chain."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

from .source import CUT_OFF, MAX_TEXT_BYTES, check_size, decoding
from .variables import Run, to_run

_CURE = 'save a list of chains, as in [{"mu": [0.1, 0.2], "theta[1]": [1.5, 1.7]}]'


def is_json(path: Path) -> bool:
    return path.suffix.casefold() == ".json" or _zipped(path) is not None


def _zipped(path: Path) -> zipfile.ZipInfo | None:
    if not zipfile.is_zipfile(path):
        return None
    with decoding(path, CUT_OFF), zipfile.ZipFile(path) as archive:
        files = [x for x in archive.infolist() if not (x.is_dir() or "__MACOSX" in x.filename)]
    return files[0] if len(files) == 1 and files[0].filename.endswith(".json") else None


def read_json(path: Path, notes: list[str]) -> list[Run]:
    member = _zipped(path)
    check_size(path, member.file_size if member else path.stat().st_size, MAX_TEXT_BYTES)
    with decoding(path, _CURE):
        if member:
            with zipfile.ZipFile(path) as archive:
                chains = json.loads(archive.read(member))
        else:
            chains = json.loads(path.read_bytes())
    chains = chains if isinstance(chains, list) and chains else [chains]
    return [_run(f"{path}, chain {i}", chain, notes) for i, chain in enumerate(chains, 1)]


def _run(source: str, chain: object, notes: list[str]) -> Run:
    if not isinstance(chain, dict) or not chain:
        raise ValueError(f"{source} has no named variables; {_CURE}")
    columns = {}
    for name, values in chain.items():
        problem = f"{source}: {name} is not a list of numbers; {_CURE}"
        if not isinstance(values, list):
            raise ValueError(problem)
        try:  # R's jsonlite writes NA, NaN and Inf as text
            columns[name] = np.fromiter((None if x == "NA" else x for x in values), float)
        except (TypeError, ValueError):
            raise ValueError(problem) from None
        if len(values) != len(chain[first := next(iter(chain))]):
            raise ValueError(
                f"{source} has {len(chain[first])} draws of {first} and {len(values)} of {name}; "
                "save the same iterations of each"
            )
    return to_run(source, pd.DataFrame(columns), notes)
