"""Walking a graph, with a rule for each kind of operation."""

import math
from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import Any

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Constant
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import toposort

from truedraw.models.aliases import Array
from truedraw.models.graph.compiling import Tensor, operation

from ..symbolic.algebra import ONE, add, call, number, subtract, truth
from ..symbolic.nodes import Data, Node, UnsupportedError, variable_of
from ..symbolic.ranges import is_positive
from . import indexing, matrices, recursions, scalars
from .shaped import Constants, Shaped, elementwise, performed, slices, summed_over

LONGEST_UNROLLED = 32  # elements of a maximum or a product, which are written out one by one
LARGEST_UNROLLED_BATCH = 16


class Lowering(Constants):
    """Lowers tensors whose leaves are `known`, constant, or given by `data`."""

    def __init__(
        self,
        known: Mapping[Tensor, Shaped],
        data: Callable[[Tensor], Array],
        simplexes: frozenset[str] = frozenset(),
    ) -> None:
        super().__init__()
        self.known, self.data, self.simplexes = dict(known), data, simplexes

    def __call__(self, tensor: Tensor) -> Shaped:
        for apply in toposort([tensor], blockers=list(self.known)):
            inputs = [self._leaf(x) for x in apply.inputs]
            try:
                for output, x in zip(apply.outputs, self._apply(apply, inputs), strict=True):
                    assert len(x.shape) == getattr(output.type, "ndim", 0)
                    self.known[output] = x if x.size else Shaped(number(0), x.shape)
            except UnsupportedError:
                raise
            except Exception as error:  # PyTensor can still evaluate it
                raise UnsupportedError(f"{apply.op} in an unforeseen way") from error
        result: Shaped = self._leaf(tensor)
        return result

    def fresh(self, known: Mapping[Tensor, Shaped]) -> "Lowering":
        """For an inner graph, whose tensors may stand for other things at another use."""
        inner = Lowering(known, self.data, self.simplexes)
        inner.anonymous = self.anonymous
        return inner

    def _leaf(self, tensor: Tensor) -> Any:
        if tensor not in self.known:
            if not hasattr(tensor.type, "dtype"):
                raise UnsupportedError(f"a value of type {tensor.type}")
            value = tensor.data if isinstance(tensor, Constant) else self.data(tensor)
            self.known[tensor] = self.constant(value, tensor.name)
        return self.known[tensor]

    def _apply(self, apply: Any, inputs: list[Shaped]) -> list[Shaped]:
        try:
            return self._by_rule(apply, inputs)
        except Exception:
            if any(x.node.variables for x in inputs):
                raise
        values = [x.array(t.type.dtype) for x, t in zip(inputs, apply.inputs, strict=True)]
        return [self.constant(x) for x in performed(apply, values)]

    def _by_rule(self, apply: Any, inputs: list[Shaped]) -> list[Shaped]:
        op = getattr(apply.op, "core_op", apply.op)
        names = [kind.__name__ for kind in type(op).__mro__]
        rule = next((_RULES[name] for name in names if name in _RULES), None)
        is_batch = op is not apply.op
        if rule and (rule in _BATCHED or not is_batch):
            return [rule(self, apply, *inputs)]
        if names[0] == "Split" and not is_batch:
            sizes = inputs[1].array(np.int64)
            return list(map(inputs[0].at, performed(apply, [inputs[0].positions, sizes])))
        if isinstance(op, OpFromGraph):
            return self._inlined(apply, op, inputs)
        if is_batch and any(x.node.variables for x in inputs):
            return self._one_by_one(apply, inputs)
        if names[0] == "Scan" and not is_batch:
            return recursions.scanned(self.fresh, op, inputs)
        raise UnsupportedError(f"the operation {type(op).__name__}")

    def _inlined(self, apply: Any, op: Any, inputs: list[Shaped]) -> list[Shaped]:
        if op is apply.op:
            inner = self.fresh(dict(zip(op.inner_inputs, inputs, strict=True)))
            return list(map(inner, op.inner_outputs))
        outer = [x.type() for x in apply.inputs]
        outputs = vectorize_graph(op.inner_outputs, dict(zip(op.inner_inputs, outer, strict=True)))
        return list(map(self.fresh(dict(zip(outer, inputs, strict=True))), outputs))

    def _one_by_one(self, apply: Any, inputs: list[Shaped]) -> list[Shaped]:
        """A batch of some operation, as that operation on each member."""
        leading = apply.op.batch_ndim(apply)
        batch = np.broadcast_shapes(*(x.shape[:leading] for x in inputs))
        if math.prod(batch) > LARGEST_UNROLLED_BATCH:
            raise UnsupportedError(f"a large batch of the operation {apply.op.core_op}")
        members = [x.type.clone(shape=x.type.shape[leading:])() for x in apply.inputs]
        core, found = apply.op.core_op.make_node(*members), []
        for index in np.ndindex(batch):
            parts = (x.broadcast(batch + x.shape[leading:]) for x in inputs)
            known = {t: x.at(x.positions[index]) for t, x in zip(members, parts, strict=True)}
            found.append(list(map(self.fresh(known), core.outputs)))
        joined = (indexing.stacked(parts, 0) for parts in zip(*found, strict=True))
        return [Shaped(x.node, batch + x.shape[1:]) for x in joined]

    def sums_to_one(self, tensor: Tensor) -> bool:
        """Whether the last axis is that of a simplex or a softmax, whatever was done to others."""
        x, apply = self.known[tensor], tensor.owner
        variable = variable_of(x.node)
        if apply is None:
            return bool(variable and variable.name in self.simplexes)
        match type(apply.op).__name__:
            case "Softmax":
                return _axes(apply, x) == (len(x.shape) - 1,)
            case "DimShuffle":
                kept = apply.op.new_order[-1:] == (apply.inputs[0].ndim - 1,)
            case "Subtensor" | "AdvancedSubtensor":
                kept = len(apply.op.idx_list) < apply.inputs[0].ndim
                kept &= all(index.dtype != "bool" for index in apply.inputs[1:])
            case "SpecifyShape" | "Alloc":
                kept = self.known[apply.inputs[0]].shape[-1:] == x.shape[-1:]
            case _:
                kept = False
        return kept and self.sums_to_one(apply.inputs[0])


def _elemwise(lowering: Lowering, apply: Any, *inputs: Shaped) -> Shaped:
    if _is_function(apply.outputs[0], "Log") and (stable := _log_of_sum(lowering, *apply.inputs)):
        return stable
    return elementwise(scalars.lowered(getattr(apply.op, "scalar_op", apply.op), apply), *inputs)


def _is_function(tensor: Tensor, name: str) -> bool:
    return type(getattr(operation(tensor), "scalar_op", None)).__name__ == name


def _log_of_sum(lowering: Lowering, whole: Tensor) -> Shaped | None:
    """The log of a sum or a difference of exponentials, which PyTensor too keeps in range."""
    is_difference = _is_function(whole, "Sub")
    if not (is_difference or _is_function(whole, "Add")):
        return None
    if not all(_is_function(x, "Exp") for x in whole.owner.inputs):
        return None
    logs = [lowering(x.owner.inputs[0]) for x in whole.owner.inputs]
    if is_difference:
        return elementwise(lambda a, b: add(a, call("log1mexp", subtract(b, a))), *logs)
    if type(whole.owner.op).__name__ == "Sum":
        return _log_sum_exp(lowering, whole.owner, *logs)
    return reduce(partial(elementwise, scalars.log_add_exp), logs)


def _checked(_: Lowering, __: Any, x: Shaped, *conditions: Shaped) -> Shaped:
    valid = reduce(lambda a, b: call("and", a, b), (each.node for each in conditions), ONE)
    return Shaped(call("switch", valid, x.node, -math.inf), x.shape)


def _either(_: Lowering, __: Any, test: Shaped, yes: Shaped, no: Shaped) -> Shaped:
    if yes.shape != no.shape:
        raise UnsupportedError("a choice between arrays of different shapes")
    return Shaped(call("switch", test.node, yes.node, no.node), yes.shape)


def _axes(apply: Any, x: Shaped) -> tuple[int, ...]:
    """PyTensor lets a scalar be summed along an axis that it lacks."""
    return tuple(range(len(x.shape)) if apply.op.axis is None or not x.shape else apply.op.axis)


def _unrolled(x: Shaped, axes: tuple[int, ...], function: Callable[..., Node]) -> Shaped:
    if not (count := math.prod(x.shape[axis] for axis in axes)):
        raise UnsupportedError("a maximum or a product of no values")
    if count <= LONGEST_UNROLLED:
        return reduce(partial(elementwise, function), slices(x, axes))
    moved = np.moveaxis(x.positions, axes, range(len(axes)))
    every = recursions.running(x.at(moved.reshape(count, *moved.shape[len(axes) :])), 0, function)
    return every.at(every.positions[-1])


def _reduced(lowering: Lowering, apply: Any, x: Shaped) -> Shaped:
    axes, kind = _axes(apply, x), type(apply.op.scalar_op).__name__
    if kind == "Add":
        if axes == (len(x.shape) - 1,) and lowering.sums_to_one(apply.inputs[0]):
            return Shaped(ONE, x.shape[:-1])
        return summed_over(x, axes)
    if kind == "Mul" and is_positive(x.node):
        logs = summed_over(Shaped(call("log", x.node), x.shape), axes)
        return Shaped(call("exp", logs.node), logs.shape)
    stacked = type(getattr(apply.inputs[0].owner, "op", None)).__name__ == "MakeVector"
    if kind not in ("AND", "OR") or stacked:
        return _unrolled(x, axes, scalars.lowered(apply.op.scalar_op, apply))
    found = Shaped(truth(x.node) if kind == "OR" else call("not", x.node), x.shape)
    count = summed_over(found, axes)
    some = found.node if found.node.uniform else truth(count.node)
    return Shaped(some if kind == "OR" else call("not", some), count.shape)


def _log_sum_exp(_: Lowering, apply: Any, x: Shaped) -> Shaped:
    axes = _axes(apply, x)
    peak = _unrolled(x, axes, partial(call, "peak"))
    peak = Shaped(call("peak", peak.node, scalars.LOWEST), peak.shape)
    shares = elementwise(subtract, x, peak.at(np.expand_dims(peak.positions, axes)))
    whole = summed_over(Shaped(call("exp", shares.node), x.shape), axes)
    return Shaped(add(peak.node, call("log", whole.node)), peak.shape)


def _log_softmax(lowering: Lowering, apply: Any, x: Shaped) -> Shaped:
    whole = _log_sum_exp(lowering, apply, x)
    shares = elementwise(subtract, x, whole.at(np.expand_dims(whole.positions, _axes(apply, x))))
    return Shaped(call("logshare", shares.node), x.shape)


def _softmax(lowering: Lowering, apply: Any, x: Shaped) -> Shaped:
    return Shaped(call("exp", _log_softmax(lowering, apply, x).node), x.shape)


_BATCHED = {matrices.dot, matrices.solved, matrices.inverse, matrices.cholesky}
_RULES: dict[str, Callable[..., Shaped]] = {
    **dict.fromkeys(["Elemwise", "ScalarOp"], _elemwise),
    **dict.fromkeys(["DimShuffle", "Reshape", "ExtractDiag"], indexing.rearranged),
    **dict.fromkeys(["Subtensor", "AdvancedSubtensor"], indexing.indexed),
    **dict.fromkeys(["IncSubtensor", "AdvancedIncSubtensor"], indexing.assigned),
    **dict.fromkeys(
        ["SpecifyShape", "ScalarFromTensor", "TensorFromScalar", "ViewOp", "SpecifyAssumptions"],
        lambda _, __, x, *___: x,
    ),
    "CheckAndRaise": _checked,
    "CAReduce": _reduced,
    "LogSumExp": _log_sum_exp,
    "LogSoftmax": _log_softmax,
    "Softmax": _softmax,
    "CumOp": matrices.cumulative,
    **dict.fromkeys(["Dot", "StructuredDot"], matrices.dot),
    "Convolve1d": matrices.convolved,
    "IfElse": _either,
    "AllocEmpty": lambda _, __, *shape: Shaped(number(0), tuple(int(n.array()) for n in shape)),
    "MatrixInverse": matrices.inverse,
    "Cholesky": matrices.cholesky,
    **dict.fromkeys(["SolveTriangular", "CholeskySolve", "Solve"], matrices.solved),
    "Shape": lambda _, __, x: Shaped(Data(x.shape), (len(x.shape),)),
    "Shape_i": lambda _, apply, x: Shaped(number(x.shape[apply.op.i]), ()),
    "Alloc": lambda _, __, x, *shape: x.broadcast(tuple(int(n.array()) for n in shape)),
    "MakeVector": lambda _, __, *parts: indexing.merged(parts, lambda x: np.array(x, np.int64)),
    "Join": lambda _, apply, *parts: indexing.merged(
        parts, lambda x: np.concatenate(x, apply.op.axis)
    ),
}
