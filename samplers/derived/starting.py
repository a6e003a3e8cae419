"""States of positive density: dispersed ones for chains, and fixed ones for confirming algebra."""

from collections.abc import Mapping

import numpy as np

from truedraw.models import Model
from truedraw.models.aliases import Array, Values
from truedraw.models.graph.flat import flatten

from .symbolic.nodes import Variable

TRIES = 100
WIDEST_JITTER = 10  # of an unbounded discrete variable, about PyMC's initial value
SHARES_REDRAWN = 1.0, 0.3, 0.02  # of a discrete variable's elements, tried in turn


class Starts:
    """A state has a flat array for each free variable."""

    def __init__(self, model: Model, variables: Mapping[str, Variable]) -> None:
        self.graph, self.variables = model.graph, variables
        self.flat = flatten(self.graph, self.graph.layout.only(variables))

    def shaped(self, state: Values) -> dict[str, Array]:
        return {name: state[name].reshape(x.shape) for name, x in self.variables.items()}

    def supports(self, state: Values) -> bool:
        for name, x in self.variables.items():
            value = state[name]
            inside = value == np.rint(value) if x.integer else (value != x.low) & (value != x.high)
            if not np.all(inside & (x.low <= value) & (value <= x.high)):
                return False
        try:
            return bool(np.isfinite(self.graph.log_density(self.shaped(state))))
        except (IndexError, ValueError, ArithmeticError):  # a wild state, as an index or a matrix
            return False

    def dispersed(self, rng: np.random.Generator) -> dict[str, Array]:
        for attempt in range(TRIES + 1):
            point = self.flat.dispersed(rng) if attempt < TRIES else self.flat.centre
            state = {name: value.ravel() for name, value in self.flat.values_at(point).items()}
            if self.supports(redrawn := self._redrawn(state, rng)):
                return redrawn
        raise ValueError(
            "the model's density is zero or undefined at PyMC's initial point and all around it; "
            "give its variables an initval, and check it with model.debug()"
        )

    def _redrawn(self, state: dict[str, Array], rng: np.random.Generator) -> dict[str, Array]:
        """With as many discrete values drawn afresh as the density allows."""
        for x in self.variables.values():
            wide, old = np.isinf(x.high - x.low), state[x.name]
            low = np.where(wide, np.maximum(x.low, old - WIDEST_JITTER), x.low)
            high = np.where(wide, np.minimum(x.high, old + WIDEST_JITTER), x.high)
            for share in SHARES_REDRAWN if x.integer else ():
                new = np.floor(low + (high + 1 - low) * rng.random(x.size))
                trial = state | {x.name: np.where(rng.random(x.size) < share, new, old)}
                if self.supports(trial):
                    state = trial
                    break
        return state

    def size(self, x: Variable) -> int:
        """The number of its coordinates under PyMC's transform."""
        return self.flat.coordinates.only([x.name]).size

    def probes(self, count: int) -> list[dict[str, Array]]:
        rng = np.random.default_rng(0)
        return [self.dispersed(rng) for _ in range(count)]
