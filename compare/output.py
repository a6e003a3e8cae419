"""Writing files that are whole or absent, and never in place of an input."""

import json
import math
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

type PathLike = str | os.PathLike[str]


def writable(path: PathLike, inputs: Iterable[PathLike] = (), *, folder: bool = False) -> Path:
    """The resolved path, if a file (or a folder) may be written there."""
    target = Path(path).expanduser().resolve()
    if target.exists():
        if any(Path(each).exists() and target.samefile(each) for each in inputs):
            raise ValueError(f"cannot write {path}: it is one of the inputs")
        if not (target.is_dir() if folder else target.is_file()):
            raise ValueError(f"cannot write {path}: it is not a {'folder' if folder else 'file'}")
    home = next(each for each in (target, *target.parents)[not folder :] if each.exists())
    if not home.is_dir():
        raise ValueError(f"cannot write {path}: {home} is not a folder")
    if not os.access(home, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
        raise ValueError(f"cannot write {path}: permission denied")
    return target


@contextmanager
def whole_file(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
    """Yields a temporary path, which takes the place of `path` only once it is complete."""
    target = writable(path, inputs)
    temporary = target.with_name(f".{uuid.uuid4().hex}{target.suffix}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise ValueError(f"cannot write {path}: {error.strerror or error}") from None


def write_text(path: PathLike, text: str, inputs: Iterable[PathLike] = ()) -> None:
    with whole_file(path, inputs) as temporary:
        temporary.write_text(text, encoding="utf-8")


def to_json(value: Any) -> str:
    """Strict JSON: a number that does not exist is null."""

    def plain(item: Any) -> Any:
        if isinstance(item, dict):
            return {str(key): plain(each) for key, each in item.items()}
        if isinstance(item, list | tuple):
            return [plain(each) for each in item]
        if hasattr(item, "tolist"):
            return plain(item.tolist())
        return None if isinstance(item, float) and not math.isfinite(item) else item

    return json.dumps(plain(value), allow_nan=False)


def to_csv(frame: "pd.DataFrame") -> str:
    """CSV in which a spreadsheet takes no label for a formula."""

    def inert(cell: Any) -> Any:
        risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{cell}" if risky else cell

    safe = frame.copy()
    for column in safe.select_dtypes(exclude="number"):
        safe[column] = safe[column].map(inert)
    return str(safe.rename(columns=inert).to_csv(index=False, lineterminator="\n"))


def printable(text: object) -> str:
    """Text with its control characters spelled out, so that a label cannot drive a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))
