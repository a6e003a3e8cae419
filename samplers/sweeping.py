"""One chain of a Gibbs sampler."""

import math

import numpy as np
from numba import types

from truedraw.models.aliases import Array

from .interfaces import Conditionals, Launch, names_in, update_label
from .runtime.compiled import MATRIX, RNG, VECTOR, Function, bind, in_turn

_SWEEP = types.FunctionType(types.none(RNG, VECTOR, VECTOR))
_SIGNATURE = types.none(_SWEEP, RNG, VECTOR, VECTOR, types.intp, MATRIX)


def _loop(
    sweep: Function, rng: np.random.Generator, state: Array, data: Array, thin: int, out: Array
) -> None:
    for row in range(len(out)):
        for _ in range(thin):
            sweep(rng, state, data)
        for column in range(len(state)):
            out[row, column] = state[column]


def whole_sweep(sampler: Conditionals) -> Function:
    return sampler.whole or in_turn(*sampler.updates.values())


def bound_loop(sampler: Conditionals) -> Function:
    return bind(_loop, _SIGNATURE, whole_sweep(sampler))


class SweepChain:
    def __init__(
        self, sampler: Conditionals, launch: Launch, rng: np.random.Generator, thin: int
    ) -> None:
        self.sampler, self.launch, self.rng, self.thin = sampler, launch, rng, thin
        self.state, self.data = launch.state, launch.data
        self.loop = bound_loop(sampler)
        self.left: float = 0  # of the draws in the present window of warm-up

    def fill(self, out: Array) -> None:
        done = 0
        while done < len(out):
            self.left = self.left or next(self.launch.windows, math.inf)
            count = int(min(self.left, len(out) - done))
            self._run(out[done : done + count])
            done, self.left = done + count, self.left - count
        if self.sampler.complete and done:
            self.sampler.complete(out)

    def _run(self, out: Array) -> None:
        before = self.state.copy()
        thin = self.thin if math.isinf(self.left) else self.launch.tuning_thin
        self.loop(self.rng, self.state, self.data, thin, out)
        if not np.isfinite(self.state).all() and self._first_undefined(self.state):
            labels = map(self._first_undefined, np.vstack([before, out]))
            raise ValueError(
                f"the update of {next(filter(None, labels))} gave NaN or infinity; check it and "
                "the start"
            )

    def _first_undefined(self, state: Array) -> str | None:
        """The earliest update whose variables are not finite. A deterministic need not be."""
        values = self.sampler.layout.split(state)
        for key in self.sampler.updates:
            held = [values[name] for name in names_in(key) if name in values] or [state]
            if not all(np.isfinite(x).all() for x in held):
                return update_label(key)
        return None
