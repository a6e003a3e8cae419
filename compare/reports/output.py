"""Writing files that are whole or absent, and never in place of an input."""

import io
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

SCHEMA_VERSION = 1  # of every JSON result

type PathLike = str | os.PathLike[str]


def writable(path: PathLike, inputs: Iterable[PathLike] = (), *, folder: bool = False) -> Path:
    """The resolved path, if a file (or a folder) may be written there."""
    target = Path(path).expanduser().resolve()
    # /dev/stdout resolves to whatever file the output is being sent to.
    if Path(path).absolute().parent.as_posix().startswith(("/dev/fd", "/proc/")) or (
        Path(path).absolute().parent == Path("/dev")
    ):
        raise ValueError(f"cannot write {path}: it is not an ordinary file")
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
            finite = item.dtype.kind in "fiu" and (abs(item) < math.inf).all()
            return item.tolist() if finite else plain(item.tolist())
        return None if isinstance(item, float) and not math.isfinite(item) else item

    return json.dumps(plain(value), allow_nan=False)


def to_csv(frame: "pd.DataFrame") -> str:
    """CSV in which a spreadsheet takes no label for a formula."""
    import pyarrow as pa
    from pyarrow import csv

    def inert(cell: Any) -> Any:
        risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{cell}" if risky else cell

    safe = frame.copy()
    for column in safe.select_dtypes(exclude="number"):
        safe[column] = safe[column].map(inert)
    # pandas writes the header, and pyarrow the rows in a tenth of its time.
    header = safe.head(0).rename(columns=inert).to_csv(index=False, lineterminator="\n")
    table = pa.table({str(i): safe.iloc[:, i] for i in range(safe.shape[1])})
    csv.write_csv(table, rows := io.BytesIO(), csv.WriteOptions(include_header=False))
    return str(header + rows.getvalue().decode())


def printable(text: object) -> str:
    """Text with its control characters spelled out, so that a label cannot drive a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))
