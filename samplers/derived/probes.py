"""States at which derived algebra is set against PyMC's own density."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from truedraw.models.aliases import Array
from truedraw.models.graph.declaration import Graph

AGREEMENT = 1e-9  # relative to the size of the terms
LEAST_SIZE = 1e3  # of a term, as PyMC rounds some constants to single precision

type State = dict[str, Array]  # a flat array for each free variable


@dataclass(frozen=True)
class Probes:
    """`slack` is an error in the log density that is allowed besides rounding."""

    graph: Graph
    states: list[State]
    slack: float = 0.0

    def at(self, states: list[State]) -> "Probes":
        return replace(self, states=states)

    @cached_property
    def values(self) -> dict[str, Array]:
        """As a batch. A lone state is there twice, as a batch of one needs its own evaluator."""
        states, shapes = self.states * (2 if len(self.states) == 1 else 1), self.graph.layout.shapes
        return {
            name: np.reshape([state[name] for state in states], (len(states), *shapes[name]))
            for name in self.graph.free
        }

    @cached_property
    def terms(self) -> dict[str, Array]:
        """A row for each state, with each element of the term."""
        found, count = self.graph.evaluate(self.values), len(self.states)
        return {name: x[:count].reshape(count, x[0].size) for name, x in found.items()}

    def log_densities(self) -> Array:
        """PyMC's at each state, and -inf at one that it cannot evaluate."""
        try:
            with np.errstate(invalid="ignore"):
                total = self.reference(self.graph.terms)[0]
        except (IndexError, ValueError, ArithmeticError):  # a wild state, as an index or a matrix
            if len(self.states) == 1:
                return np.array([-np.inf])
            return np.concatenate([self.at([state]).log_densities() for state in self.states])
        return np.where(np.isfinite(total), total, -np.inf)

    def reference(self, terms: Iterable[str]) -> tuple[Array, Array]:
        """PyMC's sum of the terms at each state, and the error that is allowed in it."""
        rows = np.hstack([self.terms[name] for name in terms]).astype(float)
        return rows.sum(axis=1), self.slack + AGREEMENT * (np.abs(rows) + LEAST_SIZE).sum(axis=1)
