"""Any model's declaration as a compiled target for Metropolis–Hastings."""

from collections.abc import Mapping
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_fn

from truedraw.models import Model
from truedraw.models.aliases import Array
from truedraw.models.graph.compiling import Jitted
from truedraw.models.graph.flat import Expressions, flatten, flatten_untransformed

from ..interfaces import Target
from ..runtime.compiled import Function, adapter


def declared_target(model: Model, *, untransformed: bool) -> Target:
    """Over PyMC's unconstrained coordinates, or over the free variables themselves."""
    graph, layout = model.graph, model.layout
    model.require_no_point_masses()
    free = flatten(graph, layout)
    flat = flatten_untransformed(graph, layout) if untransformed else free
    places = flat.coordinates.split(np.arange(flat.coordinates.size))
    angles = [int(i) for x in graph.free if graph.is_circular(x) for i in places[x].ravel()]
    jitted, log_density, convert = graph.once(
        flat.expressions, lambda: _compile(flat.expressions, angles)
    )
    data = jitted.pack(graph.data)

    def start_at(given: Mapping[str, Any]) -> Array:
        values = {x: np.broadcast_to(given[x], layout.shapes[x]) for x in graph.free if x in given}
        make = make_initial_point_fn(
            model=graph.model, overrides=values, return_transformed=not untransformed
        )
        return flat.coordinates.join(dict(zip(graph.free, make(0).values(), strict=True)))

    def start(rng: np.random.Generator) -> Array:
        state = free.dispersed(rng)  # through the transforms, so as to meet every constraint
        return flat.coordinates.join(free.values_at(state)) if untransformed else state

    transformed = not untransformed and any(graph.model.rvs_to_transforms.values())
    as_they_are = not (transformed or layout.integers) and list(layout.shapes) == list(places)

    def to_draws(states: Array, out: Array) -> None:
        if as_they_are:
            np.copyto(out, states)
        else:
            convert(states, data, out)

    return Target(
        log_density,
        layout,
        start,
        data,
        to_draws=to_draws,
        start_at=start_at,
        wide=None if untransformed else free.wide,
    )


def _compile(expressions: Expressions, angles: list[int]) -> tuple[Jitted, Function, Function]:
    """PyMC lets an angle go round for ever, which has no finite total. One turn is kept."""
    height = expressions.log_density
    if angles:
        height = pt.switch((abs(expressions.state[angles]) <= np.pi).all(), height, -np.inf)
    outputs = [height, expressions.variables, *expressions.gates]
    jitted = Jitted(expressions.state, outputs)
    total, variables_at, *gates = jitted.functions
    log_density: Function = numba.njit(lambda state, data: float(total(state, data).item()))
    for gate in reversed(gates):
        log_density = _gated(gate, log_density)

    @numba.njit(nogil=True)
    def convert(states: Array, data: Array, out: Array) -> None:
        for row in range(len(states)):
            moved = row == 0
            for i in range(states.shape[1]):
                moved |= states[row, i] != states[row - 1, i]
            variables = variables_at(states[row], data) if moved else out[row - 1]
            for i in range(len(variables)):  # assigning the row takes seconds longer to compile
                out[row, i] = variables[i]

    return jitted, log_density, convert


def _gated(gate: Function, rest: Function) -> Function:
    """A discrete value outside its support may be no valid index, so `rest` must not see it."""
    return adapter(lambda x, data: rest(x, data) if gate(x, data).item() > -np.inf else -np.inf)
