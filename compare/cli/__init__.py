"""The `truedraw` command: its streams and its exit code.

Python exits with 1 on an uncaught error, and 1 means "differs". So this module imports only the
standard library, and everything else inside the handler.
"""

import gc
import os
import sys
import traceback
from contextlib import suppress
from typing import Any

from ..reports.output import printable

BAD_INPUT, INTERRUPTED = 2, 130


class _Stream:
    """An output stream that outlives its reader, and spells out what its encoding lacks.

    After `truedraw check ... | head`, the report is still written and the exit code is the verdict.
    """

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        stream.reconfigure(errors="backslashreplace")

    def write(self, text: str) -> int:
        with suppress(BrokenPipeError):
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with suppress(BrokenPipeError):
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def run(arguments: list[str] | None = None) -> int:
    """The exit code of one command, by default that on the command line."""
    try:
        from .commands import dispatch

        return dispatch(arguments)
    except KeyboardInterrupt:
        code, message = INTERRUPTED, "Interrupted."
    except BaseException as error:  # a library may call sys.exit(1), or panic in Rust
        if isinstance(error, SystemExit) and not error.code:  # as shell completion ends
            raise
        wanted = os.environ.get("TRUEDRAW_TRACEBACK")
        code, message = BAD_INPUT, traceback.format_exc() if wanted else f"error: {_cause(error)}"
    with suppress(OSError):
        print(message, file=sys.stderr)
    return code


def _cause(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return "out of memory; ask for fewer draws or use less data"
    text = printable(" ".join(str(error).split()))
    if isinstance(error, ValueError | TypeError | OSError):
        return text
    return f"{type(error).__name__}: {text}"


def main() -> None:
    # The libraries make a million long-lived objects, and scanning them is a fifth of a short run.
    gc.set_threshold(5_000_000)
    sys.stdout, sys.stderr = (stream and _Stream(stream) for stream in (sys.stdout, sys.stderr))
    code = run()
    gc.freeze()
    sys.exit(code)
