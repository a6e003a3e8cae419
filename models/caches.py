"""Compiled code is kept on disk where a folder can be written, and compiled afresh elsewhere."""

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba


def jit[F: Callable[..., Any]](function: F, **options: Any) -> F:
    """Compile on first use. Division by zero gives inf or NaN, as in NumPy."""
    compiled: Any = numba.njit(error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # numba found no folder to write to
        compiled.enable_caching()
    return cast(F, compiled)


def house_pytensor() -> None:
    """PyTensor cannot be imported without a folder to write to, so lend it one if need be."""
    local = os.environ.get("LOCALAPPDATA")
    usual = Path(local, "PyTensor") if local else Path(os.path.expanduser("~/.pytensor"))  # noqa: PTH111
    nearest = next(each for each in (usual, *usual.parents) if os.path.exists(each))  # noqa: PTH110
    if nearest.is_dir() and os.access(nearest, os.W_OK):
        return
    with suppress(OSError):  # what needs no PyTensor still runs
        settings = Path(_scratch().name, "pytensorrc")
        settings.write_text(f"[global]\nbase_compiledir = {settings.parent}\n")
        # Later files override earlier ones, so a folder that the user has chosen still wins.
        theirs = os.environ.get("PYTENSORRC", "~/.pytensorrc")
        os.environ["PYTENSORRC"] = f"{settings}{os.pathsep}{theirs}"


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    """A private folder that lasts as long as the process."""
    return tempfile.TemporaryDirectory(prefix="truedraw-", ignore_cleanup_errors=True)
