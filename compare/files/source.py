"""Getting at a file: size limits, failures as ValueError, and its numbered lines."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

type PathLike = str | os.PathLike[str]

MAX_TEXT_BYTES = 10**9
MAX_ARRAY_BYTES = 4 * 10**9
CUT_OFF = "it may be cut off, so save it again"

_EMPTY = r"^[\s\x{a0},;|]*$"
_COMMENT = r'^\s*(#|```|"?sep=)'
_SPREADSHEET_ERROR = r"^\s*#(N/A|[A-Z/0]+[!?]|#+\s*[,;\t])"  # a cell, though it starts with #


@dataclass(frozen=True)
class Lines:
    """The lines of a file that hold something, with their 1-based numbers, and its comments."""

    path: Path
    text: pa.Array
    numbers: NDArray[np.intp]
    comments: dict[int, str]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report a missing, unreadable or non-text file as bad input."""
    try:
        yield
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror or error}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path}, line {line}: not UTF-8 text; save it as CSV UTF-8") from error


@contextmanager
def decoding(path: Path, cure: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # on a damaged file the decoders raise errors of every kind
        cause = str(error) or type(error).__name__
        raise ValueError(f"cannot read {path} ({cause}); {cure}") from error


def check_size(path: Path, size: int, limit: int) -> None:
    if size > limit:
        raise ValueError(
            f"{path} holds {size / 1e9:.1f} GB, over the limit of {limit / 1e9:g} GB a file; "
            "thin it, save fewer variables or split it into a file a chain"
        )


def first_bytes(path: Path) -> bytes:
    """Enough of a file to tell its format."""
    with reading(path), path.open("rb") as file:
        return file.read(1024)


def read_lines(path: Path) -> Lines:
    with reading(path):
        check_size(path, path.stat().st_size, MAX_TEXT_BYTES)
        text = pc.split_pattern(path.read_text(encoding="utf-8-sig"), "\n").values
    comment = matches(text, _COMMENT) & ~matches(text, _SPREADSHEET_ERROR)
    content = ~comment & ~matches(text, _EMPTY)
    comments = {int(i) + 1: text[i].as_py() for i in np.flatnonzero(comment)}
    return Lines(path, text.filter(content), np.flatnonzero(content) + 1, comments)


def matches(strings: pa.Array, pattern: str) -> NDArray[np.bool_]:
    """Which strings contain a match of a regular expression."""
    return np.asarray(pc.match_substring_regex(strings, pattern), dtype=bool)


def listing(names: Sequence[str | Path], most: int = 8) -> str:
    """Names for a message, shortened when there are many."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + rest
