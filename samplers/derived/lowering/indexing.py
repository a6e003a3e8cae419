"""Operations that select, join or move elements."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from pytensor.tensor.subtensor import unflatten_index_variables

from truedraw.models.aliases import Array

from ..symbolic.algebra import add, call, multiply, number
from ..symbolic.nodes import Data, Node, Read, UnsupportedError, collapsed
from ..symbolic.ranges import range_of
from ..symbolic.rows import adding, pick, take, total
from .shaped import Constants, Shaped, performed

MOST_ASSIGNED_PLACES = 16


def rearranged(_: Constants, apply: Any, x: Shaped, *others: Shaped) -> Shaped:
    """An operation that only moves elements about is run on their positions."""
    settings = [each.array(np.int64) for each in others]
    return x.at(performed(apply, [x.positions, *settings])[0])


def _indices(apply: Any, inputs: tuple[Shaped, ...], first: int) -> tuple[Any, ...]:
    typed = zip(inputs, apply.inputs[first:], strict=True)
    indices: tuple[Any, ...] = unflatten_index_variables(
        [x.array(t.type.dtype)[()] for x, t in typed], apply.op.idx_list
    )
    return indices


def indexed(_: Constants, apply: Any, x: Shaped, *inputs: Shaped) -> Shaped:
    if not any(each.node.variables for each in inputs):
        indices = _indices(apply, inputs, 1)
        return x.at(x.positions[indices], _label(indices, [i.node for i in inputs]))
    # A variable index counts as 0 here, and its share of the position is added after.
    moving = {i: each for i, each in enumerate(inputs) if each.node.variables}
    if any(i not in apply.op.idx_list or apply.inputs[1 + i].dtype == "bool" for i in moving):
        raise UnsupportedError("a slice or mask that depends on a variable")
    fixed = tuple(Shaped(number(0), a.shape) if i in moving else a for i, a in enumerate(inputs))
    indices = _indices(apply, fixed, 1)
    base = x.positions[indices]
    position = Data(collapsed(np.ravel(base))) if np.any(base) else number(0)
    for i, index in moving.items():
        axis, (low, high, _strict) = apply.op.idx_list.index(i), range_of(index.node)
        if not (low.min() >= 0 and high.max() < x.shape[axis]):
            raise UnsupportedError("an index that may be out of range")
        probe = (*indices[:axis], index.positions, *indices[axis + 1 :])
        extent = [index.size if a == axis else 1 for a in range(len(x.shape))]
        shape = (*x.shape[:axis], index.size, *x.shape[axis + 1 :])
        rows = np.broadcast_to(np.arange(index.size).reshape(extent), shape)[probe]
        position = add(position, multiply(math.prod(x.shape[axis + 1 :]), index.at(rows).node))
    return Shaped(pick(x.node, x.size, position), np.shape(base))


def merged(parts: tuple[Shaped, ...], arrange: Callable[[list[Array]], Array]) -> Shaped:
    """Elements from several tensors, placed as `arrange` places their positions."""
    starts = np.cumsum([0, *(x.size for x in parts)])
    placed = arrange([x.positions + start for x, start in zip(parts, starts, strict=False)])
    rows, owner = placed.ravel(), np.searchsorted(starts, placed.ravel(), side="right") - 1
    if not any(x.node.variables for x in parts):
        values = np.concatenate([x.array().ravel() for x in parts])[rows]
        return Shaped(Data(values), placed.shape)
    result = None
    for i in np.unique(owner):
        mine = owner == i
        node = take(parts[i].node, np.where(mine, rows, rows[mine][0]) - starts[i])
        result = node if result is None else _either(mine, node, result)
    return Shaped(result or number(0), placed.shape)


def stacked(parts: Sequence[Shaped], axis: int) -> Shaped:
    shape = np.broadcast_shapes(*(x.shape for x in parts))
    return merged(tuple(x.broadcast(shape) for x in parts), lambda rows: np.stack(rows, axis))


def _either(mask: Array, a: Node, b: Node) -> Node:
    if isinstance(a, Read) and isinstance(b, Read) and a.source == b.source:
        return Read(a.source, np.where(mask, a.index, b.index))
    return call("switch", call("eq", Data(mask), 1), a, b)


def assigned(constants: Constants, apply: Any, x: Shaped, y: Shaped, *inputs: Shaped) -> Shaped:
    for i, index in enumerate(inputs):
        low, high, _strict = range_of(index.node)
        if index.node.variables and index.size == 1 and high[0] - low[0] < MOST_ASSIGNED_PLACES:
            result = x.node
            for k in np.arange(low[0], high[0] + 1):  # each place that it may point to
                fixed = *inputs[:i], Shaped(number(k), index.shape), *inputs[i + 1 :]
                case = assigned(constants, apply, x, y, *fixed).node
                result = call("switch", call("eq", index.node, k), case, result)
            return Shaped(result, x.shape)
    indices = _indices(apply, inputs, 2)
    if not apply.op.set_instead_of_inc:
        if getattr(apply.op, "ignore_duplicates", False):
            raise UnsupportedError("an increment that ignores repeats")
        owners = x.positions[indices]
        spread = total(adding(np.ravel(owners), x.size), y.broadcast(np.shape(owners)).node)
        return Shaped(add(x.node, spread), x.shape)

    def arrange(positions: list[Array]) -> Array:
        positions[0][indices] = positions[1]
        return positions[0]

    return merged((x, y), arrange)


def _label(indices: Sequence[Any], nodes: Sequence[Node]) -> str:
    """Indices as they might have been written."""
    names = iter(getattr(x, "label", "") for x in nodes if not x.uniform)

    def written(index: Any) -> str:
        if isinstance(index, slice):
            ends = index.start, index.stop, *([] if index.step is None else [index.step])
            return ":".join("" if end is None else str(end) for end in ends)
        return (next(names, "") or "...") if np.size(index) != 1 else str(np.ravel(index)[0])

    return f"[{', '.join(map(written, indices))}]"
