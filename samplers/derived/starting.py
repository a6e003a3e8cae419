"""States of positive density, spread about PyMC's initial point as widely as is safe."""

import itertools
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from truedraw.models import Model
from truedraw.models.aliases import Array, Values
from truedraw.models.graph.flat import flatten

from .probes import Probes, State
from .symbolic.nodes import Variable

TRIES, TRIES_AT_A_REACH = 100, 3
WIDEST_JITTER = 10  # of an unbounded discrete variable, about PyMC's initial value
SHARES_REDRAWN = 1.0, 0.3, 0.02  # of a discrete variable's elements, tried in turn
REACHES = 10.0 ** -np.arange(0, 21)  # of a variable's jitter, tried in turn
# A jitter may lower the log density by this multiple of its size, and by this much a coordinate.
FALL_MULTIPLE, FALL_PER_COORDINATE = 2.0, 10.0


class Starts:
    def __init__(self, model: Model, variables: Mapping[str, Variable]) -> None:
        self.graph, self.variables = model.graph, variables
        self.flat = flatten(self.graph, self.graph.layout.only(variables))

    def shaped(self, state: Values) -> dict[str, Array]:
        return {name: state[name].reshape(x.shape) for name, x in self.variables.items()}

    def log_densities(self, states: list[State]) -> Array:
        found, inside = np.full(len(states), -np.inf), list(map(self._is_in_range, states))
        if any(inside):
            kept = [state for state, keep in zip(states, inside, strict=True) if keep]
            found[inside] = Probes(self.graph, kept).log_densities()
        return found

    def supports(self, state: State) -> bool:
        return bool(self.log_densities([state])[0] > -np.inf)

    def _is_in_range(self, state: State) -> bool:
        for name, x in self.variables.items():
            value = state[name]
            inside = value == np.rint(value) if x.integer else (value != x.low) & (value != x.high)
            if not np.all(inside & (x.low <= value) & (value <= x.high)):
                return False
        return True

    def _state(self, point: Array) -> State:
        return {name: value.ravel() for name, value in self.flat.values_at(point).items()}

    def _jitter(self, rng: np.random.Generator, reaches: Mapping[str, float]) -> Array:
        jitter = rng.uniform(-1, 1, self.flat.centre.size)
        for name, view in self.flat.coordinates.split(jitter).items():
            view *= 0 if self.variables[name].integer else reaches.get(name, 0)
        return jitter

    @cached_property
    def _anchor(self) -> tuple[Array, State]:
        """A point of positive density, with its state: PyMC's initial point, if that will do."""
        rng, centre = np.random.default_rng(0), self.flat.centre
        point, state = centre, self._state(centre)
        for _ in range(2 * TRIES):
            if self.supports(state):
                return point, state
            # An intercept may have to move far, and a slope hardly at all.
            reaches = {x: 10.0 ** rng.choice([1, 0, 0, -2, -6]).item() for x in self.variables}
            state = self._redrawn(self._state(point := centre + self._jitter(rng, reaches)), rng)
        raise ValueError(
            "the model's density is zero or undefined at PyMC's initial point and all around it; "
            "give its variables an initval, and check it with model.debug()"
        )

    def _near_anchor(self, jitter: Array) -> State:
        point, anchor = self._anchor
        whole = {name: anchor[name] for name, x in self.variables.items() if x.integer}
        return self._state(point + jitter) | whole

    @cached_property
    def _reaches(self) -> dict[str, float]:
        """How far each variable may be jittered. A slope on age or dose cannot take ±1."""
        rng, (height,) = np.random.default_rng(0), self.log_densities([self._anchor[1]])
        floor = height - FALL_MULTIPLE * abs(height) - FALL_PER_COORDINATE * self.flat.centre.size

        def is_safe(reaches: Mapping[str, float]) -> bool:
            jitters = [self._jitter(rng, reaches) for _ in range(2)]
            states = [self._near_anchor(sign * x) for x in jitters for sign in (1, -1)]
            heights = self.log_densities(states)
            return bool(np.all(heights > floor))

        if is_safe(widest := dict.fromkeys(self.variables, 1.0)):
            return widest
        return {x: next((r for r in REACHES if is_safe({x: r})), 0.0) or 1.0 for x in widest}

    def dispersed(self, rng: np.random.Generator, count: int, share: float = 1.0) -> list[State]:
        found: list[State] = []
        for attempt in range(TRIES):
            # In opposite pairs, so that modes on either side of the initial point are both found.
            drawn = [share * self._jitter(rng, self._reaches) for _ in range(count - len(found))]
            jitters = [-drawn[i - 1] if i % 2 else x for i, x in enumerate(drawn)]
            states = [self._near_anchor(x * 0.5 ** (attempt // TRIES_AT_A_REACH)) for x in jitters]
            found += itertools.compress(states, self.log_densities(states) > -np.inf)
            if len(found) == count:
                break
        found += [self._anchor[1]] * (count - len(found))
        return [self._redrawn(state, rng) for state in found]

    def _redrawn(self, state: State, rng: np.random.Generator) -> State:
        """With as many discrete values drawn afresh as the density allows."""
        for x in (x for x in self.variables.values() if x.integer):
            wide, old = np.isinf(x.high - x.low), state[x.name]
            low = np.where(wide, np.maximum(x.low, old - WIDEST_JITTER), x.low)
            high = np.where(wide, np.minimum(x.high, old + WIDEST_JITTER), x.high)
            for share in SHARES_REDRAWN:
                new = np.floor(low + (high + 1 - low) * rng.random(x.size))
                trial = state | {x.name: np.where(rng.random(x.size) < share, new, old)}
                if self.supports(trial):
                    state = trial
                    break
        return state

    def size(self, x: Variable) -> int:
        """The number of its coordinates under PyMC's transform."""
        return self.flat.coordinates.only([x.name]).size

    def probes(self, count: int, share: float) -> Probes:
        return Probes(self.graph, self.dispersed(np.random.default_rng(0), count, share))
