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
from truedraw.models.pymc_layout import layout_of

from .compiled import Function, kernel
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
    point = model.initial_point(random_seed=0)
    state = pt.dvector("state")
    pieces, start = {}, 0
    for value in model.value_vars:
        shape = point[value.name].shape
        piece = state[start : start + int(np.prod(shape))].reshape(shape) if shape else state[start]
        # A discrete variable owns the unit interval around each whole number.
        rounded = value.dtype in pm.vartypes.discrete_types
        piece = (pt.floor(piece + 0.5) if rounded else piece).astype(value.dtype)
        pieces[value] = value.type.filter_variable(piece)
        start += int(np.prod(shape))

    outputs = model.replace_rvs_by_values([model[name] for name in layout.shapes])
    joined = pt.concatenate([output.ravel().astype("float64") for output in outputs])
    logp = jitted(state, graph_replace(model.logp(), pieces, strict=False))
    back = jitted(state, graph_replace(joined, pieces, strict=False))

    def flatten(values: dict[str, Array]) -> Array:
        return np.concatenate([np.ravel(values[name]) for name in names], dtype=float)

    names = [value.name for value in model.value_vars]
    centre = flatten(point)
    continuous = flatten({name: np.full(v.shape, v.dtype.kind == "f") for name, v in point.items()})
    free = [variable.name for variable in model.free_RVs]
    model_ref = weakref.ref(model)  # a strong one would keep its own cache entry alive

    def to_state(variables: Array) -> Array:
        values = layout.split(variables)
        given = {name: values[name] for name in free}
        make = make_initial_point_fn(model=model_ref(), overrides=given, return_transformed=True)
        return flatten(make(0))

    def dispersed(rng: np.random.Generator) -> Array:
        # Some starts jitter less, in case the density is zero a short way off.
        reach = 1.0 if rng.random() < 0.9 else 1e-6
        return np.asarray(centre + reach * continuous * rng.uniform(-1, 1, centre.size))

    @numba.njit(nogil=True)
    def to_draws(states: Array, out: Array) -> None:
        for row in range(len(states)):
            if row and _same(states[row], states[row - 1]):
                out[row] = out[row - 1]
            else:
                out[row] = back(states[row])[0]

    log_density = numba.njit(lambda state, _: float(logp(state)[0].item()))
    derived = frozenset(layout.shapes) - set(free)
    return Target(
        log_density, layout, dispersed, to_draws=to_draws, to_state=to_state, derived=derived
    )


@kernel
def _same(a: Array, b: Array) -> bool:
    for i in range(len(a)):  # noqa: SIM110  (numba compiles no generator)
        if a[i] != b[i]:
            return False
    return True
