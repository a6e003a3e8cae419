"""Expressions with a shape."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from truedraw.models.aliases import Array

from ..symbolic.algebra import add, multiply, number
from ..symbolic.nodes import (
    ANONYMOUS,
    Data,
    Node,
    UnsupportedError,
    collapsed,
    is_call,
    is_condition,
    walk,
)
from ..symbolic.rows import adding, take, total

LONGEST_WRITTEN_SUM = 8


@dataclass(frozen=True)
class Shaped:
    """A tensor, with a row for each element in C order."""

    node: Node
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def positions(self) -> Array:
        return np.arange(self.size).reshape(self.shape)

    def at(self, positions: Any, label: str = "") -> "Shaped":
        rows = np.ravel(positions)
        same = len(rows) == self.size and (rows == np.arange(self.size)).all()
        node = self.node if same else take(self.node, rows, label) if len(rows) else number(0)
        return Shaped(node, np.shape(positions))

    def broadcast(self, shape: tuple[int, ...]) -> "Shaped":
        if self.node.uniform or shape == self.shape:
            return Shaped(self.node, shape)
        return self.at(np.broadcast_to(self.positions, shape))

    def array(self, dtype: Any = float) -> Array:
        if self.node.variables:
            raise UnsupportedError("a shape, slice or matrix that depends on a variable")
        return np.broadcast_to(self.node.value, self.size).reshape(self.shape).astype(dtype)


@dataclass(frozen=True)
class Sparse(Shaped):
    """A constant sparse matrix. Only sparse operations meet it, and none reads its `node`."""

    matrix: Any

    def array(self, dtype: Any = float) -> Array:
        return self.matrix.astype(dtype)  # type: ignore[no-any-return]


def elementwise(function: Callable[..., Node], *operands: Shaped) -> Shaped:
    shape = np.broadcast_shapes(*(x.shape for x in operands))
    return Shaped(function(*(x.broadcast(shape).node for x in operands)), shape)


def slices(x: Shaped, axes: tuple[int, ...]) -> list[Shaped]:
    moved = np.moveaxis(x.positions, axes, range(len(axes)))
    return [x.at(each) for each in moved.reshape(-1, *moved.shape[len(axes) :])]


def _is_unwieldy(node: Node) -> bool:
    return bool(node.variables) and (is_call(node, "exp") or is_call(node, "switch"))


def summed_over(x: Shaped, axes: tuple[int, ...]) -> Shaped:
    shape = tuple(n for axis, n in enumerate(x.shape) if axis not in axes)
    size = math.prod(shape)
    if x.node.uniform or x.size in (0, size):
        return Shaped(multiply(math.prod(x.shape[axis] for axis in axes), x.node), shape)
    # Written out, a few exponentials or stacked parts can share work with their neighbours.
    if (
        x.size <= LONGEST_WRITTEN_SUM * size
        and not is_condition(x.node)
        and any(map(_is_unwieldy, walk(x.node)))
    ):
        return elementwise(add, *slices(x, axes))
    owners = np.broadcast_to(np.expand_dims(np.arange(size).reshape(shape), axes), x.shape)
    return Shaped(total(adding(owners.ravel(), size), x.node), shape)


class Constants:
    """Arrays as expressions. `anonymous` keeps the label and values of each that has no name."""

    def __init__(self) -> None:
        self.anonymous: dict[bytes, tuple[str, Array]] = {}

    def constant(self, value: Any, name: str | None = None) -> Shaped:
        if sparse.issparse(value):
            return Sparse(number(math.nan), value.shape, value)
        array = np.asarray(value, dtype=float)
        if not array.size or (not name and len(collapsed(array.ravel())) == 1):
            return Shaped(number(array.flat[0] if array.size else 0), array.shape)
        unnamed = f"{ANONYMOUS}{len(self.anonymous)}{ANONYMOUS}"
        label = name or self.anonymous.setdefault(array.tobytes(), (unnamed, array))[0]
        return Shaped(Data(array, label), array.shape)


def performed(apply: Any, values: list[Array]) -> list[Array]:
    storage: list[list[Any]] = [[None] for _ in apply.outputs]
    try:
        apply.op.perform(apply, values, storage)
    except NotImplementedError:
        raise UnsupportedError(f"the operation {type(apply.op).__name__}") from None
    return [cell[0] for cell in storage]
