"""Parts of a sweep that PyTensor compiles, for terms and transforms that could not be lowered."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from numba.np.numpy_support import carray
from pytensor.gradient import NullTypeGradError, grad

from truedraw.models.graph.compiling import Jitted, Tensor, stabilised, substituted

from .density import Density
from .machine.arithmetic import copy
from .machine.pointers import EXTERNAL, Pointer, floats
from .machine.writer import Writer
from .symbolic.nodes import Read

CALL_WORK, WORK_PER_ELEMENT = 5000, 5  # PyTensor allocates every array that it computes


def transform_graphs(density: Density, name: str) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """A symbol for a variable's coordinates, its value and log Jacobian there, and the inverse."""
    graph, transform = density.graph, density.graph.transform(name)
    variable, shape = graph.model[name], density.starts.flat.coordinates.shapes[name]
    free = pt.tensor(shape=shape)
    if transform is None:
        return free, free, pt.zeros(()), graph.symbols[name]
    value, inputs = graph.model.rvs_to_values[variable], variable.owner.inputs
    typed = value.type.filter_variable(free)
    there = transform.backward(typed, *inputs), transform.log_jac_det(typed, *inputs)
    return free, *graph.in_symbols([*there, transform.forward(variable, *inputs)])


def _cut(density: Density, vector: Tensor) -> tuple[dict[Tensor, Tensor], int]:
    """The free variables as they lie at the start of the state, and where they end."""
    values, start = {}, 0
    for name, x in density.variables.items():
        part = vector[start : start + x.size].reshape(x.shape) if x.shape else vector[start]
        values[density.graph.symbols[name]], start = part, start + x.size
    return values, start


def _callable(function: Any) -> Any:
    """`function(vector, packed)` behind a C address, so that the sweep can be kept on disk.

    The vector and the packed data each follow their length. An error leaves NaN.
    """

    def call(vector: Pointer, packed: Pointer, out: Pointer) -> None:
        out[0] = math.nan
        state = carray(floats(vector, 1), int(vector[0]))
        data = carray(floats(packed, 1), int(packed[0]))
        try:
            result = function(state, data)
        except Exception:
            return
        for i in range(len(result)):
            out[i] = result[i]

    return numba.cfunc(EXTERNAL, error_model="numpy")(call)


class _Outside:
    """Compiled functions of a copy of the free variables, followed by `extra` more numbers."""

    def __init__(
        self,
        writer: Writer,
        density: Density,
        key: Any,
        extra: int,
        build: Callable[[dict[Tensor, Tensor], Tensor], list[Tensor]],
    ) -> None:
        self.writer, self.free = writer, sum(x.size for x in density.variables.values())

        def compiled() -> tuple[Jitted, list[Any]]:
            values, end = _cut(density, vector := pt.dvector("state"))
            jitted = Jitted(vector, build(values, vector[end:]))
            return jitted, list(map(_callable, jitted.functions))

        shapes = tuple(x.shape for x in density.variables.values())
        jitted, self.functions = density.graph.once(("outside", key, shapes), compiled)
        packed, length = jitted.pack(density.graph.data), self.free + extra
        self.work = CALL_WORK + WORK_PER_ELEMENT * density.work_of_terms
        self.packed = writer.program.work(np.concatenate([[len(packed)], packed]))
        self.vector = writer.program.work(np.concatenate([[length], np.zeros(length)]))

    def read_state(self) -> None:
        self.writer.run(copy, f"floats({self.vector}, 1)", "s", self.free)

    def run(self, which: int, out: str) -> None:
        address = self.writer.program.count(self.functions[which].address)
        self.writer.line(f"external({address}, ({self.vector}, {self.packed}, {out}))")
        self.writer.charge(self.work)


def write_terms(writer: Writer, density: Density, terms: Sequence[str]) -> str:
    """Source for the sum of the terms at the present state."""

    def build(values: dict[Tensor, Tensor], _: Tensor) -> list[Tensor]:
        total = pt.add(*(density.graph.terms[name].expression.sum() for name in terms), 0.0)
        return substituted([total[None].astype(float)], values)

    outside = _Outside(writer, density, tuple(terms), 0, build)
    outside.read_state()
    outside.run(0, out := writer.program.work(1))
    return f"{out}[0]"


class Block:
    """The log density of some variables over PyMC's coordinates, and any gradient."""

    def __init__(self, writer: Writer, density: Density, names: Sequence[str]) -> None:
        self.writer, self.model, self.names = writer, density, names
        self.variables = [x for x in density.variables.values() if x.name in names]
        self.size = sum(map(density.starts.size, self.variables))
        self.outside = _Outside(writer, density, ("block", *names), self.size, self._build)
        self.has_gradient = density.graph.once(("has gradient", *names), lambda: self._smooth)
        self.results = writer.program.work(1 + self.size + sum(x.size for x in self.variables))
        self.coordinates = writer.offset(self.outside.vector, 1 + self.outside.free)

    def _build(self, values: dict[Tensor, Tensor], tail: Tensor) -> list[Tensor]:
        graph, u = self.model.graph, pt.dvector("u")
        moved, total, inverses, start = dict(values), [], [], 0
        for x in self.variables:  # parents come first, and their values may bound a child
            free, *there, inverse = transform_graphs(self.model, x.name)
            stop = start + self.model.starts.size(x)
            here = {free: u[start:stop].reshape(free.type.shape) if free.ndim else u[start]}
            moved[graph.symbols[x.name]], log_jacobian = substituted(there, moved | here)
            total.append(log_jacobian.sum())
            inverses.append(inverse.ravel())
            start = stop
        terms = [x.expression.sum() for x in graph.terms.values() if x.variables & set(self.names)]
        log_density = pt.add(*total, *substituted(terms, moved))
        try:
            (stable,) = stabilised([log_density])
            gradient, self._smooth = grad(stable, u, disconnected_inputs="ignore"), True
        except (NullTypeGradError, NotImplementedError):
            gradient, self._smooth = pt.zeros(self.size), False
        placed = [moved[graph.symbols[x.name]].ravel() for x in self.variables]
        result = pt.concatenate([log_density[None], gradient, *placed]).astype(float)
        forward = pt.concatenate(inverses).astype(float)
        return [*substituted([result], {u: tail}), *substituted([forward], values)]

    def write_start(self, u: str) -> None:
        self.outside.read_state()
        self.outside.run(1, u)

    def write_density(self, u: str, f: str, gradient: str) -> None:
        writer = self.writer
        writer.run(copy, self.coordinates, u, self.size)
        self.outside.run(0, self.results)
        writer.line(f"{f}[0] = {self.results}[0]")
        writer.run(copy, gradient, writer.offset(self.results, 1), self.size)

    def write_end(self) -> None:
        """The last evaluation also gave the variables."""
        writer, start = self.writer, 1 + self.size
        for x in self.variables:
            writer.store({x: Read(writer.view(writer.offset(self.results, start), x.size))})
            start += x.size
