"""A graph evaluated on many sets of values at once, by NumPy, with nothing to compile.

Where it is not certain that a graph means the same in a batch, PyTensor takes one set at a time.
"""

import functools
import math
from collections.abc import Sequence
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

from ..aliases import Array
from .batched_steps import Step, step_for
from .compiling import Data, Function, Tensor, data_leaves, stabilised

LOOP_WORK = 30_000  # elements that NumPy handles in the time of one pass of a Python loop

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
                work += step.work if isinstance(step, _Stepwise) else np.size(results[0])
                if looped:
                    work += LOOP_WORK * np.prod(results[0].shape[: node.op.batch_ndim(node)])
                for x in node.inputs:  # so that memory holds only a few arrays at a time
                    if self.last_use[x] is node and x not in self.outputs:
                        known.pop(x, None)
        self.work = work
        return [np.asarray(value(x)) for x in self.outputs]


def _step(node: Any) -> tuple[Step, bool]:
    """How to compute a node, and whether that loops over the batch in Python."""
    op = node.op
    if isinstance(op, Blockwise) and isinstance(op.core_op, Scan):
        with suppress(NotImplementedError):
            return _Stepwise(op.core_op, op.batch_ndim(node)), False
    return step_for(node)


class _Stepwise:
    """A scan in one pass for the whole batch, where PyTensor makes one for each member."""

    def __init__(self, op: Any, leading: int) -> None:
        self.info, self.leading, self.work = op.info, leading, 0.0
        info, inner = op.info, op.fgraph.unfreeze()
        is_plain = not (info.as_while or info.mit_mot_in_slices or info.n_untraced_sit_sot)
        if not (is_plain and all(isinstance(x.type, pt.TensorType) for x in inner.inputs)):
            raise NotImplementedError
        inputs = {x: x.type() for x in inner.inputs}
        self.outputs = ready_to_batch(clone_replace(inner.outputs, list(inputs.items())))
        if not _can_batch(self.outputs, set(inputs.values())):
            raise NotImplementedError
        self.one_step = evaluator(self.outputs, dict.fromkeys(inputs.values(), (None,) * leading))
        self.taps = [*info.mit_sot_in_slices, *info.sit_sot_in_slices]

    def __call__(self, steps: Array, *arrays: Array) -> list[Array]:
        info, leading = self.info, self.leading
        (count,) = np.unique(steps).tolist()  # a count that comes from a shape is repeated
        batch = np.broadcast_shapes(*(x.shape[:leading] for x in arrays))
        full = [np.broadcast_to(x, batch + x.shape[leading:]) for x in arrays]
        by_step = [np.moveaxis(x, leading, 0) for x in full[: info.n_seqs + len(self.taps)]]
        sequences, fixed = by_step[: info.n_seqs], full[len(full) - info.n_non_seqs :]
        # Each history starts with the values from before the first step.
        histories = [
            list(first[: -min(taps)])
            for first, taps in zip(by_step[info.n_seqs :], self.taps, strict=True)
        ]
        histories += [[] for _ in range(info.n_nit_sot)]
        for t in range(count):
            earlier = (
                x[tap] for x, taps in zip(histories, self.taps, strict=False) for tap in taps
            )
            found = self.one_step(np.asarray, *(x[t] for x in sequences), *earlier, *fixed)
            for history, output, value in zip(histories, self.outputs, found, strict=True):
                core = value.shape[value.ndim - output.ndim :]
                history.append(np.broadcast_to(value, batch + core))
        self.work = count * self.one_step.work
        return [np.stack(history, leading) for history in histories]
