"""One free variable in PyMC's unconstrained coordinates, with the others held still."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..aliases import Array, Values
from .aids import JACOBIAN
from .compiling import Tensor, operation, placeholder, plain, substituted
from .declaration import Graph


@dataclass(frozen=True)
class Coordinates:
    """The terms that hold a variable, as functions of its coordinates: its full conditional."""

    graph: Graph
    name: str

    @cached_property
    def _transform(self) -> Any:
        # An angle's transform is periodic, and so no change of coordinates.
        return None if self.graph.is_circular(self.name) else self.graph.transform(self.name)

    @property
    def transformed(self) -> bool:
        return self._transform is not None

    @property
    def elementwise(self) -> bool:
        """Whether each coordinate moves just the element in its place."""
        if self._transform is None:
            return True
        return not self.graph.has_own_transform(self.name) and not getattr(
            operation(self.graph.model[self.name]), "ndim_supp", 0
        )

    @property
    def _value(self) -> Tensor:
        return self.graph.model.rvs_to_values[self.graph.model[self.name]]

    def _apply(self, method: str, argument: Tensor) -> Tensor:
        variable = self.graph.model[self.name]
        result = getattr(self._transform, method)(argument, *variable.owner.inputs)
        return self.graph.in_symbols([result])[0]

    def of(self, values: Values) -> Array:
        """The coordinates of each set of values."""
        if self._transform is None:
            return np.asarray(values[self.name], dtype=float)
        forward = lambda: [self._apply("forward", self.graph.model[self.name])]  # noqa: E731
        return np.asarray(self.graph.batched(("forward", self.name), forward, values)[0])

    def at(self, point: Array, values: Values, terms: list[str]) -> tuple[dict[str, Array], Array]:
        """The terms, with the `JACOBIAN`, and the variable itself, at other coordinates."""
        graph, name = self.graph, self.name
        if self._transform is None:
            return graph.evaluate({**values, name: point}, terms), point
        symbol = graph.once(("coordinate", name), lambda: placeholder(plain(self._value)))

        def outputs() -> list[Tensor]:
            typed = self._value.type.filter_variable(symbol)
            moved = self._apply("backward", typed)
            held = [graph.terms[term].expression for term in terms]
            held = substituted(held, {graph.symbols[name]: moved}) if held else []
            return [*held, self._apply("log_jac_det", typed), moved]

        key, inputs = ("conditional", name, *terms), graph.free | {name: symbol}
        *found, moved = graph.batched(key, outputs, {**values, name: point}, inputs)
        return dict(zip([*terms, JACOBIAN], found, strict=True)), moved
