"""Any `pm.Model` as a compiled target."""

import hashlib
import weakref
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_fn
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import graph_inputs

from truedraw.models.base import PymcModel
from truedraw.models.checks import Array
from truedraw.models.pymc_graphs import flatten, layout_of

from .compiled import Function
from .interfaces import Target

_compiled: weakref.WeakKeyDictionary[Any, tuple[Any, Target]] = weakref.WeakKeyDictionary()


def pymc_target(model: PymcModel) -> Target:
    """The model's log density over its unconstrained values, compiled once for its present data."""
    variables = [*model.basic_RVs, *model.potentials, *model.deterministics]
    digest = hashlib.sha256()
    for shared in _shared_data(variables):
        value = np.asarray(shared.get_value(borrow=True))
        digest.update(repr(value.shape).encode() + value.tobytes())
    fingerprint = [id(variable) for variable in variables], digest.digest()
    if model not in _compiled or _compiled[model][0] != fingerprint:
        _compiled[model] = fingerprint, _build(model)
    return _compiled[model][1]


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


def _build(model: PymcModel) -> Target:
    layout = layout_of(model)
    flat = flatten(model, layout)
    logp, back = (jitted(flat.state, graph) for graph in (flat.log_density, flat.variables))
    free = [variable.name for variable in model.free_RVs]
    model_ref = weakref.ref(model)  # a strong one would keep its own cache entry alive

    def to_state(variables: Array) -> Array:
        values = layout.split(variables)
        given = {name: values[name] for name in free}
        make = make_initial_point_fn(model=model_ref(), overrides=given, return_transformed=True)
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

    return Target(
        numba.njit(lambda state, _: float(logp(state)[0].item())),
        layout,
        flat.dispersed,
        to_draws=to_draws,
        to_state=to_state,
        derived=frozenset(layout.shapes) - set(free),
    )
