"""Generated source and its data. The source holds no size or datum, so other data reuse its code.

A function sees the state `s` and one block of memory: a table of numbers, read as floats through
`d` or as integers through `t`, and then the arrays. `d[TUNING]` is 1 during warm-up, `d[WORK]`
counts the work done, in units of about a nanosecond, and `d[CHOSEN]` says which steps run.
"""

import hashlib
import itertools
import os
import re
import sys
import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.misc.appdirs import user_cache_dir

from truedraw.models.aliases import Array

from ...runtime import compiled

TUNING, WORK, CHOSEN = range(3)
ALL_STEPS, CONTINUOUS_STEPS = 0, -1  # any other choice is the number of one step
_HEADER = f"""import math
import numpy as np
from truedraw.samplers.runtime.compiled import accepts
from {__package__}.arithmetic import *
from {__package__}.columns import *
from {__package__}.draws import *
from {__package__}.factorising import *
from {__package__}.hamiltonian import *
from {__package__}.pointers import *
from {__package__}.transitions import *
"""


@dataclass(frozen=True)
class Climber:
    """A block whose density can be evaluated from outside, by choosing its step alone.

    The last four are pointers. Only its `free` coordinates are to be climbed along.
    """

    step: int
    free: Array
    work: str
    coordinates: str
    density: str
    gradient: str


@dataclass(frozen=True)
class Watch:
    """`count` points to the number of times that a factorisation has lost too many digits."""

    names: tuple[str, ...]
    count: str
    is_careful: bool


class Program:
    """`places` says where each variable starts in the state.

    `logs` points, for some variables, to their logs, those of 1 less them, and the values to which
    these belong. Such a variable may lie nearer to a bound than a float can tell.
    """

    def __init__(self, places: Mapping[str, int]) -> None:
        self.table: list[float | int] = [0.0, 0.0, 0.0]
        self.arrays: dict[int, Array] = {}
        self.declarations: dict[str, str] = {}
        self.addresses = {name: self._declare("floats(s", at) for name, at in places.items()}
        self.learners: list[tuple[str, Callable[[Array], None]]] = []
        self.climbers, self.watches = list[Climber](), list[Watch]()
        self.logs: dict[str, str] = {}
        self.uses_blas = False
        self.functions: dict[str, list[str]] = {}
        self.names = (f"v{i}" for i in itertools.count())
        self._constants: dict[tuple[str, bytes], str] = {}

    def _slot(self, value: float | int) -> int:
        self.table.append(value)
        return len(self.table) - 1

    def _declare(self, start: str, offset: int) -> str:
        slot = self._slot(offset)
        self.declarations[f"p{slot}"] = f"{start}, t[{slot}])"
        return f"p{slot}"

    def number(self, value: float) -> str:
        return f"d[{self._slot(float(value))}]"

    def add_to(self, number: str, amount: float) -> None:
        self.table[int(number[2:-1])] += float(amount)

    def count(self, value: Any) -> str:
        return f"t[{self._slot(int(value))}]"

    def work(self, contents: Any) -> str:
        """A pointer to room of its own: that many zeros, or a copy of the array."""
        array = np.zeros(contents) if np.ndim(contents) == 0 else np.ravel(contents)
        whole = array.dtype.kind in "iu"
        name = self._declare("integers(d" if whole else "floats(d", 0)
        self.arrays[int(name[1:])] = array.astype(np.int64 if whole else float).view(float)
        return name

    def constant(self, array: Array) -> str:
        """A pointer to an array that is only read."""
        key = array.dtype.kind, array.tobytes()
        if key not in self._constants:
            self._constants[key] = self.work(array)
        return self._constants[key]

    def data(self) -> Array:
        end = len(self.table)
        for slot, array in self.arrays.items():
            self.table[slot], end = end, end + len(array)
        table = [np.array([x], type(x)).view(float) for x in self.table]
        return np.concatenate([*table, *self.arrays.values()])

    def view(self, data: Array, pointer: str) -> Array:
        start = int(self.table[slot := int(pointer[1:])])
        return data[start : start + len(self.arrays[slot])]

    def source(self) -> str:
        parts = [_HEADER]
        for name, lines in self.functions.items():
            used = dict.fromkeys(re.findall(r"\bp\d+\b", "\n".join(lines)))
            start = ["s, d = first(state), first(data)", "t = integers(d, 0)"]
            body = [*start, *(f"{each} = {self.declarations[each]}" for each in used), *lines]
            parts.append("\n    ".join([f"def {name}(rng, state, data):", *body]))
        return "\n\n".join(parts) + "\n"

    def compiled(self) -> Any:
        """A module of the functions, each of which compiles when first used."""
        return _module(self.source(), tuple(self.functions))


@cache
def _kernels_digest() -> bytes:
    """numba's cache ignores edits to a function called from another file."""
    files = [*sorted(Path(__file__).parent.glob("*.py")), Path(compiled.__file__)]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).digest()


@cache
def _module(source: str, names: tuple[str, ...]) -> Any:
    name = "sweep_" + hashlib.sha256(_kernels_digest() + source.encode()).hexdigest()[:24]
    path = _kept(name, source)
    module = sys.modules[f"truedraw.{name}"] = types.ModuleType(f"truedraw.{name}")
    exec(compile(source, path or f"<{name}>", "exec"), vars(module))
    for each in names:
        setattr(module, each, compiled.generated(getattr(module, each)))
    return module


def _kept(name: str, source: str) -> Path | None:
    """numba keeps compiled code only for source that is in a file."""
    folder = Path(getattr(numba.config, "CACHE_DIR", "") or user_cache_dir("truedraw")) / "sweeps"
    path, draft = folder / f"{name}.py", folder / f"{name}.{os.getpid()}"
    try:
        if not path.exists():
            folder.mkdir(parents=True, exist_ok=True)
            draft.write_text(source, encoding="utf-8")
            draft.replace(path)
    except OSError:
        return None
    return path if os.access(folder, os.W_OK) else None
