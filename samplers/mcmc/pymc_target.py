"""Any `pm.Model` as a compiled target."""

import dataclasses
import hashlib
import weakref
from collections.abc import Mapping
from typing import Any, cast

import numba
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_fn
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import graph_inputs

from truedraw.models import Layout
from truedraw.models.aliases import Array, PymcModel
from truedraw.models.graph.flat import flatten, layout_of

from ..interfaces import Target
from ..runtime.compiled import Function, adapter

_compiled: weakref.WeakKeyDictionary[Any, dict[Any, Target]] = weakref.WeakKeyDictionary()


def pymc_target(model: PymcModel, *, constrained: bool) -> Target:
    """The model's log density, compiled once for its present data.

    It is over PyMC's unconstrained values, or if `constrained` over the free variables themselves.
    """
    variables = [*model.basic_RVs, *model.potentials, *model.deterministics]
    variables += [model.rvs_to_values[observed] for observed in model.observed_RVs]
    digest = hashlib.sha256(repr([id(variable) for variable in variables]).encode())
    for shared in _shared_data(variables):
        value = np.asarray(shared.get_value(borrow=True))
        digest.update(repr(value.shape).encode() + value.tobytes())
    current = digest.digest()
    known = {key: x for key, x in _compiled.get(model, {}).items() if key[0] == current}
    if (current, False) not in known:
        known[current, False] = _build(model, layout_of(model))
    if (current, constrained) not in known:
        known[current, True] = _constrained(model, known[current, False])
    _compiled[model] = known
    return known[current, constrained]


def _constrained(model: PymcModel, free: Target) -> Target:
    """Without transforms. Starts still come through them, so as to meet every constraint."""
    size = free.layout.only(variable.name for variable in model.free_RVs).size

    def variables(state: Any) -> Array:
        free.to_draws(np.array([state], dtype=float), out := np.empty((1, free.layout.size)))
        return out[0, :size]

    try:
        plain = pm.model.transform.conditioning.remove_value_transforms(model)
    except NotImplementedError as error:
        raise ValueError(
            f"your own proposal needs the model's transforms removed: {error}"
        ) from None
    start_at = cast(Function, free.start_at)
    return dataclasses.replace(
        _build(plain, free.layout),
        start=lambda rng: variables(free.start(rng)),
        start_at=lambda given: variables(start_at(given)),
    )


def _shared_data(outputs: list[Any]) -> list[Any]:
    return [
        variable
        for variable in graph_inputs(outputs)
        if isinstance(variable, SharedVariable) and isinstance(variable.type, pt.TensorType)
    ]


def jitted(vector: Any, output: Any) -> Function:
    """A graph as a function that numba code can call; it returns a tuple of one array."""
    constants = {
        shared: pt.constant(shared.get_value(), dtype=shared.dtype)
        for shared in _shared_data([output])
    }
    function = pm.compile([vector], graph_replace(output, constants, strict=False), mode="NUMBA")
    if function.get_shared():
        raise ValueError("metropolis cannot run on a model that draws random numbers as it goes")
    jit_fn: Function = function.vm.jit_fn  # the one call outside PyTensor's public interface
    return jit_fn


def _gated(gate: Function, rest: Function) -> Function:
    """A discrete value outside its support may be no valid index, so `rest` must not see it."""
    return adapter(lambda x, data: rest(x, data) if gate(x)[0].item() > -np.inf else -np.inf)


def _build(model: PymcModel, layout: Layout) -> Target:
    flat = flatten(model, layout)
    logp, back = (jitted(flat.state, graph) for graph in (flat.log_density, flat.variables))
    log_density: Function = numba.njit(lambda state, _: float(logp(state)[0].item()))
    for gate in reversed(flat.gates):
        log_density = _gated(jitted(flat.state, gate), log_density)
    free = {variable.name for variable in model.free_RVs}
    model_ref = weakref.ref(model)  # a strong one would keep its own cache entry alive

    def start_at(given: Mapping[str, Any]) -> Array:
        values = {x: np.broadcast_to(given[x], layout.shapes[x]) for x in free & set(given)}
        make = make_initial_point_fn(model=model_ref(), overrides=values, return_transformed=True)
        return flat.values.join(make(0))

    @numba.njit(nogil=True)
    def to_draws(states: Array, out: Array) -> None:
        for row in range(len(states)):
            moved = row == 0
            for i in range(states.shape[1]):
                moved |= states[row, i] != states[row - 1, i]
            variables = back(states[row])[0] if moved else out[row - 1]
            for i in range(len(variables)):  # assigning the row takes seconds longer to compile
                out[row, i] = variables[i]

    return Target(log_density, layout, flat.dispersed, to_draws=to_draws, start_at=start_at)
