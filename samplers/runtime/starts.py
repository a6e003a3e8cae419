"""Starting values that users give."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from truedraw.models import Layout, checks
from truedraw.models.aliases import Array

type Init = Any  # a dict of values for all chains or one for each; or a bare value of `x`


def per_chain(init: Init, chains: int, layout: Layout | None = None) -> list[Mapping[str, Any]]:
    """One dict of starting values a chain."""
    chains = checks.whole("chains", chains)
    if init is None or isinstance(init, Mapping):
        return [init or {}] * chains
    if isinstance(init, Sequence) and init and all(isinstance(each, Mapping) for each in init):
        starts = list(init)
    else:
        values = checks.finite_array("init", init)
        if layout is not None and len(layout.shapes) > 1:
            raise ValueError(f"init must be a dict with keys from {', '.join(layout.shapes)}")
        name, shape = next(iter(layout.shapes.items())) if layout else ("x", values.shape[-1:])
        starts = [{name: each} for each in (values if values.ndim > len(shape) else [values])]
    if len(starts) not in (1, chains):
        raise ValueError(f"init must give one start or one a chain ({chains}); got {len(starts)}")
    return starts * (chains // len(starts))


def overlay(layout: Layout, default: Array, given: Mapping[str, Any]) -> Array:
    """A flat vector of variables, with the given ones in place of the defaults."""
    flat = np.array(default, dtype=float).reshape(layout.size)
    views = layout.split(flat)
    for name, value in given.items():
        if name not in views:
            raise ValueError(f"init names {name!r}, but the variables are {', '.join(views)}")
        array = checks.finite_array(f"init[{name!r}]", value)
        try:
            views[name][...] = array
        except ValueError:
            raise ValueError(
                f"init[{name!r}] must have shape {views[name].shape}; got {array.shape}"
            ) from None
    return flat
