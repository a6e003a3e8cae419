"""One operation of a batched graph: by NumPy where that is known to agree, and else by PyTensor."""

import functools
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import Elemwise
from scipy import special

from ..aliases import Array
from .compiling import without_c

type Step = Callable[..., Sequence[Any]]


def step_for(node: Any) -> tuple[Step, bool]:
    """How to compute a node, and whether that loops in Python."""
    op = node.op
    if isinstance(op, Elemwise) and (function := _ELEMENTWISE.get(type(op.scalar_op).__name__)):
        dtype = node.outputs[0].dtype  # in which it computes, lest whole numbers overflow
        return lambda *inputs: [
            np.asarray(function(*(np.asarray(x, dtype) for x in inputs)))
        ], False
    storage: dict[Any, list[Any]] = {x: [None] for x in (*node.inputs, *node.outputs)}
    with without_c():
        thunk = op.make_thunk(node, storage, {x: [False] for x in storage}, [], impl="py")

    def as_pytensor_does(*inputs: Any) -> list[Any]:
        for x, value in zip(node.inputs, inputs, strict=True):
            storage[x][0] = value
        thunk()
        results = [storage[x][0] for x in node.outputs]
        for cell in storage.values():
            cell[0] = None
        return results

    def elementwise(*inputs: Any) -> list[Any]:
        try:
            return as_pytensor_does(*inputs)
        except ValueError:  # vectorising can lose the mark on an axis of length 1
            return as_pytensor_does(*_broadcast(*inputs))

    if isinstance(op, Elemwise):
        return elementwise, False
    if not isinstance(op, Blockwise):
        return as_pytensor_does, False
    carefully = functools.partial(_sparing_the_rest, as_pytensor_does, node)
    if not (quick := _BLOCKWISE.get(type(op.core_op).__name__)):
        return carefully, not (op.gufunc_spec or getattr(op.core_op, "gufunc_spec", None))

    def quickly(*inputs: Any) -> list[Any]:
        with suppress(NotImplementedError, np.linalg.LinAlgError):
            return [quick(op.core_op, op.batch_ndim(node), *inputs)]
        return carefully(*inputs)

    return quickly, False


def _sparing_the_rest(step: Step, node: Any, *inputs: Array) -> list[Any]:
    """A singular or undefined matrix gives NaN for its own set of values, found by halving."""
    try:
        return list(step(*inputs))
    except ValueError:  # as LinAlgError is
        batch = np.broadcast_shapes(*(x.shape[: node.op.batch_ndim(node)] for x in inputs))
        if not all(x.dtype.startswith("float") for x in node.outputs):
            raise
    if max(batch, default=1) == 1:
        harmless = [
            np.eye(x.shape[-1]) + np.zeros(x.shape) if _is_matrix(x, batch) else np.nan_to_num(x)
            for x in inputs
        ]
        return [np.full_like(result, np.nan) for result in step(*harmless)]
    axis = int(np.argmax(batch))
    halves = (np.array_split(x, 2, axis) if x.shape[axis] > 1 else [x, x] for x in inputs)
    parts = [_sparing_the_rest(step, node, *half) for half in zip(*halves, strict=True)]
    return [np.concatenate(pair, axis) for pair in zip(*parts, strict=True)]


def _is_matrix(x: Array, batch: tuple[int, ...]) -> bool:
    return x.ndim == len(batch) + 2 and x.shape[-1] == x.shape[-2]


def _broadcast(*inputs: Array) -> list[Array]:
    """NumPy's own `broadcast_arrays` refuses some read-only views."""
    shape = np.broadcast_shapes(*map(np.shape, inputs))
    return [np.broadcast_to(x, shape) for x in inputs]


def _folding(function: Callable[[Array, Array], Array]) -> Callable[..., Array]:
    return lambda *inputs: functools.reduce(function, sorted(inputs, key=np.size))


def _power(base: Array, exponent: Array) -> Array:
    return np.square(base) if exponent.size == 1 and exponent.item() == 2 else base**exponent


def _log_one_minus_exp(x: Array) -> Array:
    return np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


# PyTensor's Python mode takes these one element at a time.
_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "Add": _folding(np.add),
    "Mul": _folding(np.multiply),
    "Pow": _power,
    "Cast": np.asarray,
    "Identity": np.asarray,
    "Clip": lambda x, low, high: np.where(x < low, low, np.where(x > high, high, x)),
    "Second": lambda like, value: _broadcast(like, value)[1],
    "Softplus": lambda x: np.logaddexp(0, x),
    "Log1mexp": _log_one_minus_exp,
}


def _require_arrays_first(op: Any, indices: Sequence[Array]) -> None:
    whole = all(index.dtype.kind in "iu" for index in indices)
    if not whole or tuple(getattr(op, "idx_list", (0,))) != tuple(range(len(indices))):
        raise NotImplementedError


def _selection(batch: tuple[int, ...], indices: Sequence[Array]) -> tuple[Array, ...]:
    """Indices that pair each set of values with its own."""
    rank = max(index.ndim for index in indices)
    padded = [
        x.reshape(x.shape[: len(batch)] + (1,) * (rank - x.ndim) + x.shape[len(batch) :])
        for x in indices
    ]
    return (*np.indices(batch + (1,) * (rank - len(batch)), sparse=True)[: len(batch)], *padded)


def _take(op: Any, leading: int, x: Array, *indices: Array) -> Array:
    _require_arrays_first(op, indices)
    return np.asarray(x[_selection(x.shape[:leading], indices)])


def _put(op: Any, leading: int, x: Array, y: Array, *indices: Array) -> Array:
    _require_arrays_first(op, indices)
    if not op.set_instead_of_inc:
        raise NotImplementedError
    batch = np.broadcast_shapes(*(each.shape[:leading] for each in (x, y, *indices)))
    result, where = np.broadcast_to(x, batch + x.shape[leading:]).copy(), _selection(batch, indices)
    rank = where[0].ndim + x.ndim - leading - len(indices)
    result[where] = y.reshape(y.shape[:leading] + (1,) * (rank - y.ndim) + y.shape[leading:])
    return result


def _solve_triangular(op: Any, _: int, a: Array, b: Array) -> Array:
    if op.unit_diagonal:
        raise NotImplementedError
    inverse = np.linalg.inv(np.tril(a) if op.lower else np.triu(a))
    return np.asarray(np.matvec(inverse, b) if op.b_ndim == 1 else inverse @ b)


def _log_sum_exp(op: Any, leading: int, x: Array) -> Array:
    axes = range(x.ndim - leading) if op.axis is None else op.axis
    return np.asarray(special.logsumexp(x, tuple(leading + axis for axis in axes)))


# And these one set of values at a time.
_BLOCKWISE: dict[str, Callable[..., Array]] = {
    "AdvancedSubtensor": _take,
    "AdvancedSubtensor1": _take,
    "AdvancedIncSubtensor": _put,
    "ViewOp": lambda _, __, x: x,
    "LogSumExp": _log_sum_exp,
    "SolveTriangular": _solve_triangular,
    "Cholesky": lambda op, _, a: np.linalg.cholesky(a, upper=not op.lower),
}
