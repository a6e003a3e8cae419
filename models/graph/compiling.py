"""PyTensor graphs as functions that take their data as arguments, so that new data cost nothing."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numba.extending import intrinsic
from numba.np.numpy_support import carray
from numba.np.unsafe.ndarray import to_fixed_tuple
from pymc.pytensorf import replace_rng_nodes, reseed_rngs
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Constant
from pytensor.graph.replace import graph_replace
from pytensor.graph.rewriting.basic import EquilibriumGraphRewriter, dfs_rewriter, node_rewriter
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.tensor.basic import Alloc
from pytensor.tensor.rewriting import math as rewrites

from ..aliases import Array

type Tensor = Any  # a PyTensor variable
type Data = Callable[[Tensor], Array]  # the present value of each leaf that holds data


def plain(variable: Tensor) -> Tensor:
    """A variable of `pymc.dims` as an ordinary tensor; any other unchanged."""
    return pt.as_tensor(variable, allow_xtensor_conversion=True)


def operation(variable: Tensor) -> Any:
    """What makes a variable, without the wrapper that batches it or names its dimensions."""
    op = getattr(variable.owner, "op", None)
    return getattr(op, "core_op", op)


def lowered(outputs: Sequence[Tensor]) -> list[Tensor]:
    """Graphs with nothing of `pymc.dims` left in them, so that they vectorise and differentiate."""
    outputs = list(map(plain, outputs))
    named = any(hasattr(out.type, "dims") for node in toposort(outputs) for out in node.outputs)
    if not named:
        return outputs
    # A deterministic is a view, and one of a named tensor would stop the lowering.
    unviewed = dfs_rewriter(node_rewriter([ViewOp])(lambda _, node: list(node.inputs)))
    outputs = rewrite_graph(outputs, include=(), custom_rewrite=unviewed)
    return list(rewrite_graph(outputs, include=("lower_xtensor",)))


def placeholder(like: Tensor, name: str | None = None) -> Tensor:
    # Not `pt.tensor`, which parses a name such as "poly(x, 2)" as a dtype.
    return pt.TensorType(like.type.dtype, like.type.shape)(name)


def data_leaves(outputs: Sequence[Tensor], inputs: Sequence[Tensor]) -> list[Tensor]:
    return [
        leaf
        for leaf in graph_inputs(outputs, blockers=inputs)
        if hasattr(leaf.type, "dtype") and not isinstance(leaf, Constant) and leaf not in inputs
    ]


def substituted(outputs: Sequence[Tensor], values: dict[Tensor, Tensor]) -> list[Tensor]:
    typed = {old: old.type.filter_variable(new.astype(old.dtype)) for old, new in values.items()}
    return list(graph_replace(list(outputs), typed, strict=False))


def _complement_inward(_: Any, node: Any) -> list[Tensor] | None:
    """Censoring takes the complement of a complement, and checks on the support lie between."""
    inner = node.inputs[0].owner
    if inner and inner.op == pt.switch and any(isinstance(x, Constant) for x in inner.inputs[1:]):
        found = pt.switch(inner.inputs[0], *map(pt.log1mexp, inner.inputs[1:]))
    elif inner and isinstance(inner.op, Alloc):
        found = pt.alloc(pt.log1mexp(inner.inputs[0]), *inner.inputs[1:])
    else:
        return None
    return [found.astype(node.outputs[0].dtype)]


def stabilised(outputs: Sequence[Tensor]) -> list[Tensor]:
    """With the range that PyMC's compiled density has, in a form that still differentiates.

    `rewrite_pregrad` lacks a few rewrites that come later, such as that of log1p(-sigmoid(x)).
    """
    rules = rewrites.local_mul_specialize, rewrites.local_exp_log_nan_switch
    later = [*rules, rewrites.log1p_neg_sigmoid, rewrites.local_1msigmoid]
    later.append(node_rewriter([pt.log1mexp])(_complement_inward))
    rewriter = EquilibriumGraphRewriter(later, max_use_ratio=pytensor.config.optdb__max_use_ratio)
    return list(rewrite_graph(pm.pytensorf.rewrite_pregrad(list(outputs)), (), rewriter))


def without_c() -> Any:
    """Even on NumPy, PyTensor would spend seconds compiling C for a graph within a graph."""
    return pytensor.config.change_flags(cxx="")


class Function:
    """`outputs` as a function of `inputs`. The default mode runs on NumPy, and compiles at once."""

    def __init__(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], mode: Any = "FAST_COMPILE"
    ) -> None:
        self.leaves = data_leaves(outputs, inputs)
        arguments = {leaf: placeholder(leaf) for leaf in self.leaves}
        outputs = replace_rng_nodes(lowered(substituted(outputs, arguments)))
        with without_c():
            self.compiled = pm.compile(
                [*inputs, *arguments.values()], outputs, mode=mode, on_unused_input="ignore"
            )
        self.lock = threading.Lock()  # a PyTensor function serves one thread at a time

    def __call__(self, data: Data, *values: Any, rng: Any = None) -> list[Array]:
        with self.lock, np.errstate(all="ignore"):
            if rng is not None:
                reseed_rngs(self.compiled.get_shared(), int(rng.integers(2**63)))
            return list(self.compiled(*values, *map(data, self.leaves)))

    def bound(self, data: Data) -> Callable[..., list[Array]]:
        """The same with no checks, for one thread's inner loop."""
        compiled, given = self.compiled, [np.array(data(x), x.dtype) for x in self.leaves]
        compiled.trust_input = True
        return lambda *values: compiled(*values, *given)


def with_shared_data(
    outputs: Sequence[Tensor], inputs: dict[Tensor, Tensor], data: Data
) -> list[Tensor]:
    """Graphs with `inputs` replaced, for a library that looks for data in shared variables."""
    leaves = enumerate(data_leaves(outputs, list(inputs)))
    shared = {leaf: pytensor.shared(np.array(data(leaf)), f"data_{i}") for i, leaf in leaves}
    return substituted(outputs, inputs | shared)


class Jitted:
    """One output as `function(vector, packed)`, which numba code can call.

    `pack(data)` gives the second argument. Whatever the data alone decide is worked out there,
    once, as PyTensor would have done for constants.
    """

    def __init__(self, vector: Tensor, outputs: Sequence[Tensor]) -> None:
        fixed = _decided_by_data(outputs, vector)
        arguments = {each: placeholder(each) for each in fixed}
        self.prepare = Function([], fixed) if fixed else None
        self.functions = []
        for output in substituted(outputs, arguments):
            used = data_leaves([output], [vector])
            compiled = pm.compile([vector, *used], output, mode="NUMBA", on_unused_input="ignore")
            if compiled.get_shared():
                raise ValueError("a model that draws random numbers as it goes has no density")
            slots = [(list(arguments.values()).index(each), each.type) for each in used]
            # `jit_fn` is the one step outside PyTensor's public interface.
            self.functions.append(_unpacking(compiled.vm.jit_fn, slots))

    def pack(self, data: Data) -> Array:
        """Where each array starts, then each one's shape and bytes."""
        arrays = self.prepare(data) if self.prepare else []
        blocks = [np.array(x.shape, np.int64).tobytes() + x.tobytes() for x in arrays]
        blocks = [block + bytes(-len(block) % 8) for block in blocks]
        starts = np.cumsum([len(blocks), *(len(block) // 8 for block in blocks)], dtype=np.int64)
        return np.frombuffer(b"".join([starts[:-1].tobytes(), *blocks])).copy()


def _decided_by_data(outputs: Sequence[Tensor], vector: Tensor) -> list[Tensor]:
    """The largest parts of a graph that hold data and not `vector`."""
    moving, holding = {vector}, set(data_leaves(outputs, [vector]))
    found: list[Tensor] = []
    for node in toposort(outputs):
        tensors = all(isinstance(each.type, pt.TensorType) for each in node.outputs)
        if not moving.isdisjoint(node.inputs) or not (tensors or holding.isdisjoint(node.inputs)):
            moving.update(node.outputs)
            found += [each for each in node.inputs if each in holding]
        elif not holding.isdisjoint(node.inputs):
            holding.update(node.outputs)
    return list(dict.fromkeys(found + [each for each in outputs if each in holding]))


def _unpacking(function: Callable[..., Any], slots: Sequence[tuple[int, Any]]) -> Any:
    def reading(earlier: Any, slot: int, ndim: int, dtype: Any) -> Any:
        @numba.njit(inline="always")
        def read(packed: Array) -> tuple[Array, ...]:
            return (*earlier(packed), _array(packed, slot, ndim, dtype))

        return read

    read = numba.njit(lambda _: (), inline="always")
    for slot, kind in slots:
        read = reading(read, slot, kind.ndim, np.dtype(kind.dtype).type)
    return numba.njit(lambda vector, packed: function(vector, *read(packed))[0], inline="always")


def _as_pointer(_: Any, address: Any) -> tuple[Any, Callable[..., Any]]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return numba.types.voidptr(address), generate


_pointer: Any = intrinsic(_as_pointer)
_as_tuple: Any = to_fixed_tuple


@numba.njit(inline="always")
def _array(packed: Array, slot: int, ndim: int, dtype: Any) -> Any:
    """By address, as a slice counts references, which would cost as much as a small density."""
    base = np.int64(packed.ctypes.data)
    start = carray(_pointer(base), slot + 1, np.int64)[slot]
    shape = _as_tuple(carray(_pointer(base + 8 * start), ndim, np.int64), ndim)
    return carray(_pointer(base + 8 * (start + ndim)), shape, dtype)
