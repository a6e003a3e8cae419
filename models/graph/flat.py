"""Any `pm.Model` as named variables, and as functions of one flat vector."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..aliases import Array, PymcModel
from ..layout import Layout


def is_pymc_model(target: object) -> bool:
    """Tests without importing PyMC: whoever holds such a model has imported it."""
    return "pymc" in sys.modules and isinstance(target, sys.modules["pymc"].Model)


def layout_of(model: PymcModel) -> Layout:
    """The free variables and deterministics, with the model's dimensions and coordinates."""
    import pytensor

    if not model.free_RVs:
        raise ValueError("the PyMC model has no free variables to sample")
    variables = [*model.free_RVs, *model.deterministics]
    sizes = pytensor.function(
        model.value_vars,
        [value.shape for value in model.replace_rvs_by_values(variables)],
        mode="FAST_COMPILE",
        on_unused_input="ignore",
    )(**model.initial_point(random_seed=0))
    dims = {
        name: tuple(dim or f"{name}_dim_{axis}" for axis, dim in enumerate(named))
        for name, named in model.named_vars_to_dims.items()
    }
    return Layout(
        {v.name: tuple(map(int, size)) for v, size in zip(variables, sizes, strict=True)},
        dims,
        {dim: list(values) for dim, values in model.coords.items() if values is not None},
        frozenset(v.name for v in variables if np.dtype(v.dtype).kind in "iub"),
    )


@dataclass(frozen=True)
class FlatModel:
    """PyTensor graphs of `state`, the vector of all unconstrained values, laid out as `values`.

    `variables` is the vector of the layout's variables, and `centre` PyMC's initial point.
    `gates` has each discrete variable's own log density, parents first.
    """

    state: Any
    log_density: Any
    variables: Any
    gates: list[Any]
    values: Layout
    centre: Array

    def dispersed(self, rng: np.random.Generator) -> Array:
        """A jittered start. Some jitter less, in case the density is zero a short way off."""
        reach = 1.0 if rng.random() < 0.9 else 1e-6
        jitter = reach * rng.uniform(-1, 1, self.centre.size)
        for name, view in self.values.split(jitter).items():
            view *= name not in self.values.integers
        return np.asarray(self.centre + jitter)


def flatten(model: PymcModel, layout: Layout) -> FlatModel:
    import pytensor.tensor as pt
    from pytensor.graph.replace import graph_replace

    point: Mapping[str, Array] = model.initial_point(random_seed=0)
    free = [model[name] for name in layout.shapes if model[name] in model.free_RVs]
    free += [variable for variable in model.free_RVs if variable not in free]
    value_vars = [model.rvs_to_values[variable] for variable in free]
    values = Layout(
        {value.name: point[value.name].shape for value in value_vars},
        integers=frozenset(value.name for value in model.discrete_value_vars),
    )
    state, pieces, start = pt.dvector("state"), {}, 0
    for value, shape in zip(value_vars, values.shapes.values(), strict=True):
        stop = start + int(np.prod(shape))
        piece = state[start:stop].reshape(shape) if shape else state[start]
        if value.name in values.integers:  # each whole number owns the unit interval around it
            piece = pt.floor(piece + 0.5)
        pieces[value], start = value.type.filter_variable(piece.astype(value.dtype)), stop
    outputs = model.replace_rvs_by_values([model[name] for name in layout.shapes])
    joined = pt.concatenate([output.ravel().astype("float64") for output in outputs])
    discrete = [
        model.logp(rv) for rv in model.free_RVs if model.rvs_to_values[rv].name in values.integers
    ]
    log_density, variables, *gates = graph_replace(
        [model.logp(), joined, *discrete], pieces, strict=False
    )
    return FlatModel(state, log_density, variables, gates, values, values.join(point))
