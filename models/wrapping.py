"""The door: a user's `pm.Model` becomes a `Model` here, and nothing further in asks."""

import pickle
import sys
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .aliases import Array, PymcModel, Values
from .protocol import Model

if TYPE_CHECKING:
    from .graph.declaration import Graph

MOST_NAMED = 12  # free variables in a model's description


def is_model(value: object) -> bool:
    """Tests without importing PyMC: whoever holds a `pm.Model` has imported it."""
    declared = "pymc" in sys.modules and isinstance(value, sys.modules["pymc"].Model)
    return declared or isinstance(value, Model)


def as_model(value: Any, name: str = "model") -> Model:
    """A `pm.Model` with the methods of the built-in models, or one of those unchanged."""
    if not is_model(value):
        raise TypeError(f"{name} must be a truedraw model or a pm.Model; got {value!r:.80}")
    return value if isinstance(value, Model) else _Wrapped(value)


@dataclass(frozen=True, eq=False, repr=False)
class _Wrapped(Model):
    """A `pm.Model`, with the `replaced` values for some of its observed variables."""

    declared: PymcModel
    replaced: Values = field(default_factory=dict)

    def _new_graph(self) -> "Graph":
        from .graph.declaration import Graph

        return Graph(self.declared, self.replaced)

    def pymc(self) -> PymcModel:
        import pymc as pm

        return pm.observe(self.declared, self.replaced) if self.replaced else self.declared

    def with_data(self, **data: Any) -> Self:
        present, fresh = self.data, dict(self.replaced)
        for name, value in data.items():
            self._require_observed(name)
            fresh[name] = _like(name, value, present[name])
        return replace(self, replaced=fresh)

    def as_argument(self) -> Values:
        return {name: value.copy() for name, value in self.data.items()}

    def __repr__(self) -> str:
        free = [each.name for each in self.declared.free_RVs]
        if len(free) > MOST_NAMED:
            free[MOST_NAMED - 1 :] = [f"{len(free) - MOST_NAMED + 1} more"]
        name = f" named {self.declared.name}" if self.declared.name else ""
        return f"a PyMC model{name} ({', '.join(free) or 'no free variables'})"

    def __reduce__(self) -> tuple[Any, ...]:
        """For process pools. A `pm.Model` holds functions that only cloudpickle can send."""
        import cloudpickle

        return _received, (cloudpickle.dumps(self.declared), self.replaced)


def _received(declared: bytes, replaced: Values) -> Model:
    return _Wrapped(_loaded_once(declared), replaced)


_loaded_once = lru_cache(1)(pickle.loads)  # so that a worker compiles once, and not once a batch


def _like(name: str, value: Any, present: Array) -> Array:
    array = np.array(value)
    if array.shape != present.shape:
        raise ValueError(
            f"new data for {name} must have the shape {present.shape}; got {array.shape}. To "
            "change the size, declare them with pm.Data and call pm.set_data"
        )
    if array.dtype.kind not in "biuf" or (array != (typed := array.astype(present.dtype))).any():
        kind = "numbers" if present.dtype.kind == "f" else "whole numbers"
        raise ValueError(f"new data for {name} must be {kind}, with none missing")
    return typed
