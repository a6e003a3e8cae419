"""The Metropolis–Hastings loop, and one chain's passage through warm-up."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import types

from truedraw.models.aliases import Array

from ..runtime.compiled import MATRIX, RNG, VECTOR, Function, accepts, bind, kernel
from .proposals import Proposal

TARGET_ACCEPTANCE = 0.4

DENSITY = types.FunctionType(types.float64(VECTOR, VECTOR))
_PROPOSE = types.FunctionType(types.Tuple((types.float64, types.intp))(RNG, VECTOR, VECTOR, VECTOR))
_SIGNATURE = types.intp(
    DENSITY, _PROPOSE, RNG, *[VECTOR] * 4, MATRIX, types.float64, types.intp, MATRIX
)
_EVALUATE_SIGNATURE = types.void(DENSITY, MATRIX, VECTOR, VECTOR)


@kernel
def retuning(gain: float, tries: float, accepted: bool) -> float:
    """The factor for a step size, which leads it towards the target's acceptance rate."""
    return math.exp(gain / math.sqrt(1 + tries / 8) * (accepted - TARGET_ACCEPTANCE))


def _loop(
    log_density: Function,
    propose: Function,
    rng: np.random.Generator,
    state: Array,
    scratch: Array,
    data: Array,
    settings: Array,
    tallies: Array,
    gain: float,
    thin: int,
    out: Array,
) -> int:
    """Fill `out` with states, and return the number of proposals that met a NaN or +inf."""
    # The density gets a copy of each point, in case it works in place.
    proposed, point = scratch[: len(state)], scratch[len(state) :]
    for i in range(len(point)):
        point[i] = state[i]
    current = log_density(point, data)
    undefined = 0
    for row in range(len(out)):
        for _ in range(thin):
            log_hastings, move = propose(rng, state, proposed, settings)
            for i in range(len(point)):
                point[i] = proposed[i]
            candidate = log_density(point, data)
            if candidate == math.inf:  # a pole has no mass, and an overflow no meaning
                candidate = math.nan
            accepted = accepts(candidate - current, log_hastings, rng.standard_exponential())
            if accepted:
                current = candidate
                for i in range(len(state)):
                    state[i] = proposed[i]
            undefined += math.isnan(candidate) or math.isnan(log_hastings)
            tallies[move, 0] += 1
            tallies[move, 1] += accepted
            if gain:
                settings[move] *= retuning(gain, tallies[move, 0], accepted)
        for i in range(len(point)):
            out[row, i] = state[i]
    return undefined


def _evaluate(log_density: Function, points: Array, data: Array, out: Array) -> None:
    for row in range(len(points)):
        out[row] = log_density(points[row], data)


@dataclass(frozen=True)
class Surface:
    """A log density with its data: one independent part of a target."""

    log_density: Function
    data: Array

    def __call__(self, x: Array) -> float:
        return float(self.log_density(x, self.data))

    def heights(self, points: Array) -> Array:
        """The log density at each row, or -inf where it is not a finite number or raises."""
        out = np.full(len(points), -np.inf)
        each_or_all(
            lambda rows: self._evaluate(np.array(points[rows], order="C"), self.data, out[rows]),
            len(points),
        )
        return np.where(np.isfinite(out), out, -np.inf)

    @cached_property
    def _evaluate(self) -> Function:
        return bind(_evaluate, _EVALUATE_SIGNATURE, self.log_density)


def each_or_all(work: Callable[[slice], object], count: int) -> None:
    """Work on all rows at once or, as a density may raise far from its mass, on those it can."""
    try:
        work(slice(count))
    except Exception:
        for row in range(count):
            with suppress(Exception):
                work(slice(row, row + 1))


class Walker:
    """One chain on a surface."""

    def __init__(
        self,
        surface: Surface,
        proposal: Proposal,
        start: Array,
        rng: np.random.Generator,
        tune: int,
        thin: int,
    ) -> None:
        self.loop = bind(_loop, _SIGNATURE, surface.log_density, proposal.propose)
        self.surface, self.proposal, self.rng, self.thin = surface, proposal, rng, thin
        self.size, self.state = start.size, proposal.annotate(start)
        self.tallies, self.undefined = np.zeros((proposal.moves, 2)), 0
        self.windows = [end for end in proposal.windows(tune) if end]
        self.done = 0
        self.seen: list[Array] = []

    def walk(self, count: int) -> Array:
        states = rest = np.empty((count, self.size))
        while self.windows and len(rest):
            left = self.windows[0] - self.done
            part, rest = rest[:left], rest[left:]
            self._run(part, self.proposal.gain)
            self.seen.append(part)
            self.done += len(part)
            if self.done == self.windows[0]:
                self._learn()
        if len(rest) or not count:
            self._run(rest, 0.0)
        return states

    def _run(self, out: Array, gain: float) -> None:
        settings, scratch = self.proposal.settings, np.append(self.state, self.state[: self.size])
        self.undefined += self.loop(
            self.rng,
            self.state,
            scratch,
            self.surface.data,
            settings,
            self.tallies,
            gain,
            self.thin,
            out,
        )

    def _learn(self) -> None:
        self.windows.pop(0)
        if not (np.abs(self.state[: self.size]) < 1e150).all():
            raise ValueError("a chain ran off to infinity: the density has no finite total")
        self.proposal.learn(
            np.concatenate(self.seen), self.tallies, len(self.windows), self.surface
        )
        self.state = self.proposal.annotate(self.state[: self.size])
        self.seen, self.tallies[:] = [], 0
