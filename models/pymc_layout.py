"""The variables of a user's `pm.Model`."""

import sys

import numpy as np

from .base import PymcModel
from .layout import Layout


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
