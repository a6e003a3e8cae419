"""A graph evaluated on many sets of values at once, by NumPy, with nothing to compile.

Where it is not certain that a graph means the same in a batch, PyTensor takes one set at a time.
"""

import functools
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Constant
from pytensor.graph.replace import clone_replace, vectorize_graph
from pytensor.graph.rewriting.basic import node_rewriter, out2in
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.scan.op import Scan
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import Elemwise

from ..aliases import Array
from .compiling import Data, Function, Tensor, data_leaves, stabilised, without_c

LOOP_WORK = 30_000  # elements that NumPy handles in the time of one pass of a Python loop

type Step = Callable[..., Sequence[Any]]
type Patterns = dict[Tensor, tuple[int | None, ...]]

# No value that is handed to these decides the shape of their result, or whether it is computed.
_FIXED_SHAPE = {
    *("Elemwise", "CAReduce", "DimShuffle", "Blockwise", "Dot", "Join", "MakeVector", "CumOp"),
    *("Softmax", "LogSoftmax", "Argmax", "SortOp", "ArgSortOp", "SearchsortedOp", "ExtractDiag"),
    *("CheckAndRaise", "ViewOp", "TypeCastingOp", "ScalarFromTensor", "TensorFromScalar"),
}
_SHAPED_BY_LATER_INPUTS = {"Reshape", "Alloc", "SpecifyShape", "Split", "Repeat"}
_FIRST_INDEX = {
    "Subtensor": 1,
    "AdvancedSubtensor": 1,
    "IncSubtensor": 2,
    "AdvancedIncSubtensor": 2,
}


def _check_as_switch(_: Any, node: Any) -> list[Tensor]:
    value, *conditions = node.inputs
    if not isinstance(value.type, pt.TensorType) or not value.dtype.startswith("float"):
        return [value]
    otherwise = -np.inf if getattr(node.op, "can_be_replaced_by_ninf", False) else np.nan
    holds = functools.reduce(pt.and_, map(pt.as_tensor, conditions), np.True_)
    return [pt.switch(holds, value, otherwise).astype(value.dtype)]


def ready_to_batch(outputs: Sequence[Tensor]) -> list[Tensor]:
    """Stable forms, in which a bad parameter spoils its own set of values and not the batch."""
    switched = rewrite_graph(
        list(outputs),
        (),
        custom_rewrite=out2in(node_rewriter([CheckAndRaise])(_check_as_switch)),
        clone=True,
    )
    return stabilised(switched)


def evaluator(outputs: Sequence[Tensor], patterns: Patterns) -> "Batched | OneByOne":
    """`outputs` for inputs with leading axes. A pattern has 1 for each that broadcasts, else None.

    Its `work` is the number of elements that the last call computed: a cost, free of any clock.
    """
    if _can_batch(outputs, set(patterns)):
        with suppress(NotImplementedError, TypeError, ValueError):  # PyTensor has no rule for it
            return Batched(outputs, patterns)
    return OneByOne(outputs, list(patterns))


def _can_batch(outputs: Sequence[Tensor], varying: set[Tensor]) -> bool:
    for node in toposort(outputs):
        kinds = {kind.__name__ for kind in type(node.op).__mro__}
        if "IfElse" in kinds or any(hasattr(x.type, "format") for x in node.inputs):  # or sparse
            return False
        places = [i for i, x in enumerate(node.inputs) if x in varying]
        if places and not kinds & {"Shape", "Shape_i"}:
            if not _has_fixed_shape(node, kinds, places):
                return False
            varying.update(node.outputs)
    return True


def _has_fixed_shape(node: Any, kinds: set[str], places: list[int]) -> bool:
    """Whether the result's shape is the same, whatever the inputs in these places may hold."""
    op = node.op
    if kinds & _FIXED_SHAPE or getattr(op, "gufunc_signature", None):
        return True
    if kinds & _SHAPED_BY_LATER_INPUTS:
        return places == [0]
    if (first := _FIRST_INDEX.get(type(op).__name__)) is not None:  # no slice's end, and no mask
        indices = (i for i in places if i >= first)
        return all(i - first in op.idx_list and node.inputs[i].dtype != "bool" for i in indices)
    if isinstance(op, OpFromGraph):
        return _can_batch(op.inner_outputs, {op.inner_inputs[i] for i in places})
    return "Scan" in kinds and 0 not in places and not op.info.as_while


class OneByOne:
    def __init__(self, outputs: Sequence[Tensor], inputs: list[Tensor]) -> None:
        self.inputs, self.function = inputs, Function(inputs, outputs)
        self.work_each = LOOP_WORK * (1 + len(self.function.compiled.maker.fgraph.apply_nodes) / 10)
        self.work = 0.0

    def __call__(self, data: Data, *arrays: Array) -> list[Array]:
        cores = [x.shape[x.ndim - each.ndim :] for x, each in zip(arrays, self.inputs, strict=True)]
        pairs = list(zip(arrays, cores, strict=True))
        batch = np.broadcast_shapes(*(x.shape[: x.ndim - len(core)] for x, core in pairs))
        full = [np.broadcast_to(x, batch + core) for x, core in pairs]
        found, failure = dict[tuple[int, ...], list[Array]](), ValueError("no values were given")
        for index in np.ndindex(batch):
            try:
                found[index] = self.function(data, *(np.array(x[index]) for x in full))
            except ValueError as error:  # such as a singular matrix, which spoils only its own set
                failure = error
        if not found:
            raise failure
        self.work = self.work_each * math.prod(batch)
        undefined = [np.full(np.shape(x), np.nan) for x in next(iter(found.values()))]
        columns = zip(*(found.get(index, undefined) for index in np.ndindex(batch)), strict=True)
        return [np.reshape(column, batch + np.shape(column[0])) for column in columns]


class Batched:
    def __init__(self, outputs: Sequence[Tensor], patterns: Patterns) -> None:
        inputs = {x: pt.tensor(dtype=x.dtype, shape=p + x.type.shape) for x, p in patterns.items()}
        self.inputs, self.outputs = list(inputs.values()), vectorize_graph(list(outputs), inputs)
        self.leaves = data_leaves(self.outputs, self.inputs)
        self.steps = [(node, _step(node)) for node in toposort(self.outputs)]
        self.last_use = {x: node for node, _ in self.steps for x in node.inputs}
        self.work = 0.0

    def __call__(self, data: Data, *arrays: Array) -> list[Array]:
        known = dict(zip(self.inputs, arrays, strict=True)) | {x: data(x) for x in self.leaves}

        def value(x: Tensor) -> Any:
            return x.data if isinstance(x, Constant) else known[x]

        work = 0.0
        with np.errstate(all="ignore"):
            for node, (step, looped) in self.steps:
                results = step(*map(value, node.inputs))
                known.update(zip(node.outputs, results, strict=True))
                work += np.size(results[0])
                if looped:
                    work += LOOP_WORK * np.prod(results[0].shape[: node.op.batch_ndim(node)])
                for x in node.inputs:  # so that memory holds only a few arrays at a time
                    if self.last_use[x] is node and x not in self.outputs:
                        known.pop(x, None)
        self.work = work
        return [np.asarray(value(x)) for x in self.outputs]


def _step(node: Any) -> tuple[Step, bool]:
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

    if isinstance(op, Elemwise):  # vectorising can lose the mark on an axis of length 1
        return lambda *inputs: as_pytensor_does(*_broadcast(*inputs)), False
    if not isinstance(op, Blockwise):
        return as_pytensor_does, False
    carefully = functools.partial(_sparing_the_rest, as_pytensor_does, node)
    if isinstance(op.core_op, Scan) and (stepwise := _scan_step(op.core_op, op.batch_ndim(node))):
        return stepwise, False
    if not (quick := _BLOCKWISE.get(type(op.core_op).__name__)):
        return carefully, not (op.gufunc_spec or getattr(op.core_op, "gufunc_spec", None))

    def quickly(*inputs: Any) -> list[Any]:
        with suppress(NotImplementedError, np.linalg.LinAlgError):
            return [quick(op.core_op, op.batch_ndim(node), *inputs)]
        return carefully(*inputs)

    return quickly, False


def _scan_step(op: Any, leading: int) -> Step | None:
    """One pass through the steps for the whole batch, where PyTensor makes one for each member."""
    info, inner = op.info, op.fgraph.unfreeze()
    if info.as_while or info.mit_mot_in_slices or info.n_untraced_sit_sot:
        return None
    if not all(isinstance(x.type, pt.TensorType) for x in inner.inputs):
        return None
    inputs = [x.type() for x in inner.inputs]
    outputs = ready_to_batch(
        clone_replace(inner.outputs, list(zip(inner.inputs, inputs, strict=True)))
    )
    # A later input, which is the same at every step, may be a shape. Then this will not do.
    one_step = evaluator(outputs, dict.fromkeys(inputs, (None,) * leading))
    if not isinstance(one_step, Batched):
        return None
    taps = [*info.mit_sot_in_slices, *info.sit_sot_in_slices]

    def run(steps: Array, *arrays: Array) -> list[Array]:
        batch = np.broadcast_shapes(*(x.shape[:leading] for x in arrays))
        full = [np.broadcast_to(x, batch + x.shape[leading:]) for x in arrays]
        by_step = [np.moveaxis(x, leading, 0) for x in full[: info.n_seqs + len(taps)]]
        sequences, histories = by_step[: info.n_seqs], [x.copy() for x in by_step[info.n_seqs :]]
        fixed, others = full[len(full) - info.n_non_seqs :], list[list[Array]]()
        for t in range(int(steps.item())):
            earlier = [
                x[t - min(each) + tap]
                for x, each in zip(histories, taps, strict=True)
                for tap in each
            ]
            found = one_step(np.asarray, *(x[t] for x in sequences), *earlier, *fixed)
            for history, each, value in zip(histories, taps, found, strict=False):
                history[t - min(each)] = value
            others.append(found[len(taps) :])
        columns = zip(zip(*others, strict=True), outputs[len(taps) :], strict=True)
        histories += [
            np.array([np.broadcast_to(x, batch + x.shape[x.ndim - out.ndim :]) for x in column])
            for column, out in columns
        ]
        return [np.moveaxis(x, 0, leading) for x in histories]

    return run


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


# And these one set of values at a time.
_BLOCKWISE: dict[str, Callable[..., Array]] = {
    "AdvancedSubtensor": _take,
    "AdvancedSubtensor1": _take,
    "AdvancedIncSubtensor": _put,
    "SolveTriangular": _solve_triangular,
    "Cholesky": lambda op, _, a: np.linalg.cholesky(a, upper=not op.lower),
}
