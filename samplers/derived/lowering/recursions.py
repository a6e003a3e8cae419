"""`scan`, and running sums and the like, as a recursion with as little as may be in its loop."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import toposort

from truedraw.models.graph.compiling import Tensor

from ..routines.recursion import STEP_PREFIX, Given, Recursion, State
from ..symbolic.nodes import Node, Read, UnsupportedError, Variable
from ..symbolic.ranges import range_of
from ..symbolic.rows import routine, unpicked
from .shaped import Shaped

type Lower = Callable[[Tensor], Shaped]
type Fresh = Callable[[Mapping[Tensor, Shaped]], Lower]  # a lowering that knows these tensors


class _Builder:
    """Collects what a step is given and what it carries on, and then makes the recursion."""

    def __init__(self, steps: int) -> None:
        self.steps, self.count = steps, 0
        self.given: list[tuple[Given, Node]] = []
        self.states: list[tuple[State, Node, tuple[int, ...]]] = []

    def variable(self, shape: tuple[int, ...], *bounds: Any) -> Variable:
        self.count += 1
        return Variable(f"{STEP_PREFIX}{self.count}", shape, *bounds)

    def give(self, x: Shaped, *, by_step: bool, integer: bool = False) -> Shaped:
        """What a step sees of `x`: all of it, or else its own row."""
        if not (by_step or x.node.variables):
            return x
        variable = self.variable(x.shape[by_step:], *_bounds(x.node, integer), integer)
        self.given.append((Given(variable, by_step), x.node))
        return Shaped(Read(variable), variable.shape)

    def carry(self, earlier: Mapping[int, Variable], first: Shaped, update: Shaped) -> None:
        state = State(earlier, unpicked(update.node, update.size), update.size)
        self.states.append((state, first.node, update.shape))

    def histories(self) -> list[Shaped]:
        """Of each state: its first values, and then one for each step."""
        method = Recursion(self.steps, [x for x, _ in self.given], [x for x, *_ in self.states])
        firsts = [first for state, first, _ in self.states if state.depth]
        whole = Shaped(routine(method, [*(x for _, x in self.given), *firsts]), (method.size,))
        return [
            whole.at(np.arange(start, stop).reshape(-1, *shape))
            for (*_, shape), start, stop in zip(
                self.states, method.starts, method.starts[1:], strict=False
            )
        ]


def _bounds(node: Node, integer: bool) -> tuple[float, float]:
    """Bounds that every value meets: as it may, if it is a whole number, and else strictly."""
    found = range_of(node)
    if not np.all(found.defined):
        return -np.inf, np.inf
    low, high = found.low.min(), found.high.max()
    if integer or np.all(found.strict):
        return low, high
    return np.nextafter(low, -np.inf), np.nextafter(high, np.inf)


def running(x: Shaped, axis: int, function: Callable[[Node, Node], Node]) -> Shaped:
    """Each element combined with the result before it along an axis."""
    rows = np.moveaxis(x.positions, axis, 0)
    if len(rows) < 2:
        return x
    builder = _Builder(len(rows) - 1)
    new, so_far = builder.give(x.at(rows[1:]), by_step=True), builder.variable(rows.shape[1:])
    builder.carry({1: so_far}, x.at(rows[0]), Shaped(function(Read(so_far), new.node), new.shape))
    (history,) = builder.histories()
    return history.at(np.moveaxis(history.positions, 0, axis))


def scanned(fresh: Fresh, op: Any, inputs: Sequence[Shaped]) -> list[Shaped]:
    """The outputs of a `Scan`: those that are fed back, and then those that are not."""
    info, inner = op.info, op.inner_inputs
    if info.as_while or info.mit_mot_in_slices or info.n_untraced_sit_sot:
        raise UnsupportedError("a scan that stops early, draws at random or is itself a gradient")
    if any(x.node.variables and min(x.node.variables).startswith(STEP_PREFIX) for x in inputs):
        raise UnsupportedError("a scan within a scan")
    steps, taps = int(inputs[0].array()), [*info.mit_sot_in_slices, *info.sit_sot_in_slices]
    sequences = (x.at(x.positions[:steps]) for x in inputs[1 : 1 + info.n_seqs])
    by_step = dict(zip(inner[: info.n_seqs], sequences, strict=True))
    fixed = dict(zip(inner[::-1], inputs[::-1][: info.n_non_seqs], strict=False))
    buffers, fed_back = inputs[1 + info.n_seqs :], iter(inner[info.n_seqs :])
    lags = [{-tap: next(fed_back) for tap in each} for each in taps]
    updates, others = op.inner_outputs[: len(taps)], op.inner_outputs[len(taps) :]

    def looped(outputs: Sequence[Tensor]) -> list[Shaped]:
        builder = _Builder(steps)
        earlier = [
            {lag: builder.variable(buffer.shape[1:]) for lag in each}
            for each, buffer in zip(lags, buffers, strict=False)
        ]
        known = {
            lags[i][lag]: Shaped(Read(x), x.shape)
            for i, each in enumerate(earlier)
            for lag, x in each.items()
        }
        lower = fresh(known | _hoisted(fresh, builder, outputs, set(known), by_step, fixed))
        for each, buffer, update in zip(earlier, buffers, outputs, strict=False):
            builder.carry(each, buffer.at(buffer.positions[: max(each)]), lower(update))
        for output in map(lower, outputs[len(earlier) :]):
            builder.carry({}, output, output)
        return builder.histories()

    histories = looped(updates) if updates else []
    seen = {
        tensor: history.at(history.positions[max(each) - lag :][:steps])
        for each, history in zip(lags, histories, strict=True)
        for lag, tensor in each.items()
    }
    try:
        return histories + [_all_steps(fresh, x, by_step | seen, fixed, steps) for x in others]
    except UnsupportedError:
        return looped([*updates, *others])


def _all_steps(
    fresh: Fresh,
    tensor: Tensor,
    by_step: Mapping[Tensor, Shaped],
    fixed: Mapping[Tensor, Shaped],
    steps: int,
) -> Shaped:
    """An inner tensor at every step at once, from inner inputs that are known at every step."""
    stand_ins = {x: x.type.clone(shape=(None, *x.type.shape))() for x in by_step}
    try:
        whole = vectorize_graph(tensor, stand_ins) if stand_ins else tensor
    except Exception as error:  # whatever its kind, the loop can do the work
        raise UnsupportedError("a step that PyTensor cannot vectorise") from error
    found = fresh({**fixed, **{stand_ins[x]: value for x, value in by_step.items()}})(whole)
    return found.broadcast((steps, *found.shape[whole.ndim - tensor.ndim :]))


def _hoisted(
    fresh: Fresh,
    builder: _Builder,
    outputs: Sequence[Tensor],
    fed_back: set[Tensor],
    by_step: Mapping[Tensor, Shaped],
    fixed: Mapping[Tensor, Shaped],
) -> dict[Tensor, Shaped]:
    """The largest parts of a step that need no earlier result, worked out before the loop."""
    carried, stepping, wanted = set(fed_back), set(by_step), list(outputs)
    for apply in toposort(outputs):
        if not stepping.isdisjoint(apply.inputs):
            stepping.update(apply.outputs)
        if not carried.isdisjoint(apply.inputs):
            carried.update(apply.outputs)
            wanted += apply.inputs
    found: dict[Tensor, Shaped] = {}
    while wanted:
        if (x := wanted.pop()) in carried or x in found:
            continue
        integer = np.dtype(x.type.dtype).kind != "f"
        if x not in stepping:
            found[x] = builder.give(fresh(fixed)(x), by_step=False, integer=integer)
            continue
        try:
            whole = by_step.get(x) or _all_steps(fresh, x, by_step, fixed, builder.steps)
        except UnsupportedError:
            wanted += x.owner.inputs
            continue
        if integer and not whole.node.variables and not np.ptp(whole.array(), axis=0).any():
            found[x] = whole.at(whole.positions[0])  # such as a shape, which must be a constant
        else:
            found[x] = builder.give(whole, by_step=True, integer=integer)
    return found
