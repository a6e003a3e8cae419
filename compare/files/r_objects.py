"""R's saved objects as arrays and lists with their attributes. Nothing in them is evaluated."""

import bz2
import gzip
import lzma
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .source import CUT_OFF, MAX_ARRAY_BYTES, check_size, decoding, first_bytes

COMPRESSED: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\x00": lzma.open,
}
# The format's letter and version, after a line of its own if `save` wrote it.
_HEADER = re.compile(rb"(RD[XAB][23]\n)?([XB]\n\0*[\2\3]\0|A\r?\n[23]\r?\n\d{6}\r?\n\d{6}\r?\n)")
_CURE = "save only the draws, as in saveRDS(posterior::as_draws_array(fit), file)"


@dataclass(frozen=True)
class RValue:
    """`array` is shaped as R shows it, with NA as NaN. A function or the like has no contents."""

    array: NDArray[Any] | None = None
    items: list["RValue"] = field(default_factory=list)
    attributes: dict[str, "RValue"] = field(default_factory=dict)

    def attribute(self, name: str) -> list[Any]:
        return self.attributes[name].to_list() if name in self.attributes else []

    def to_list(self) -> list[Any]:
        return [] if self.array is None else list(self.array.ravel(order="F").tolist())

    def inherits(self, *classes: str) -> bool:
        return bool(set(classes) & set(self.attribute("class")))

    def labels(self, axis: int) -> list[str]:
        """One of its dimnames."""
        return self.attributes["dimnames"].items[axis].to_list() if self.has_dimnames else []

    @property
    def has_dimnames(self) -> bool:
        return "dimnames" in self.attributes

    @classmethod
    def named_list(cls, members: dict[str, "RValue"]) -> "RValue":
        return cls(None, list(members.values()), {"names": cls(np.array(list(members), object))})


def is_r_file(path: Path) -> bool:
    with _open(path) as file, decoding(path, CUT_OFF):
        return _HEADER.match(file.read(64)) is not None


def load(path: Path) -> RValue:
    """The object of `saveRDS`, or those of `save` as a named list."""
    from rdata.parser import parse_data

    data = bytearray()
    with _open(path) as file:
        while len(data) <= MAX_ARRAY_BYTES:
            with decoding(path, CUT_OFF):
                if not (block := file.read(2**24)):
                    break
            data += block
    check_size(path, len(data), MAX_ARRAY_BYTES)
    workspace = data.startswith(b"RD")
    with decoding(path, _CURE):
        parsed = parse_data(data, extension=".rda" if workspace else ".rds")  # type: ignore[arg-type]
        encoding = parsed.extra.encoding or "utf-8"
        if workspace:
            return RValue.named_list(_pairs(parsed.object, encoding))
        value = _convert(parsed.object, encoding)
    if _ends_inside_a_vector(parsed.object, data):
        raise ValueError(f"cannot read {path} (it ends inside a vector); {CUT_OFF}")
    return value


def _ends_inside_a_vector(node: Any, data: bytearray) -> bool:
    """rdata returns as much of a last vector as there is, so look for its length before it."""
    while node.attributes is None and node.info.type.name == "VEC" and node.value:
        node = node.value[-1]
    if node.attributes is not None or node.info.type.name not in ("INT", "REAL"):
        return False
    if not data.startswith(b"X") or data.endswith(b"\0\0\0\xfe"):  # text, or a form such as 1:n
        return False
    return data[-node.value.nbytes - 4 :][:4] != len(node.value).to_bytes(4)


def _open(path: Path) -> Any:
    start = first_bytes(path)
    return next((f for magic, f in COMPRESSED.items() if start.startswith(magic)), open)(path, "rb")


def _convert(node: Any, encoding: str) -> RValue:
    """rdata's own converter drops the attributes that tell chains apart, and stops at functions."""
    kind = node.info.type.name
    if kind not in ("LGL", "INT", "REAL", "STR", "VEC", "S4"):
        return RValue()
    attributes = _pairs(node.attributes, encoding)
    if kind in ("VEC", "S4"):
        return RValue(None, [_convert(item, encoding) for item in node.value or []], attributes)
    if kind == "STR":
        array = np.array([_text(item, encoding) for item in node.value], dtype=object)
    elif np.ma.is_masked(node.value):
        array = node.value.astype(float).filled(np.nan)
    else:
        array = np.asarray(node.value)
    if kind == "REAL":
        array = np.where(np.isnan(array), np.nan, array)  # NA signals, so sums of it would warn
    if "levels" in attributes:
        array = np.array(["NA", *attributes["levels"].to_list()], dtype=object)[
            np.nan_to_num(array).astype(int)
        ]
    if "dim" in attributes:
        array = array.reshape(attributes["dim"].to_list(), order="F")
    return RValue(array, [], attributes)


def _pairs(node: Any, encoding: str) -> dict[str, RValue]:
    pairs = {}
    while node is not None and node.info.type.name == "LIST":
        symbol = node.tag.referenced_object or node.tag
        value, node = node.value
        pairs[_text(symbol.value, encoding)] = _convert(value, encoding)
    return pairs


def _text(node: Any, encoding: str) -> str:
    from rdata.conversion import convert_char

    text = convert_char(node, default_encoding=encoding)
    return "NA" if text is None else str(text)
