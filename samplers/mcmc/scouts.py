"""Short chains that climb from wide starts, and the modes where they settle."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import types

from truedraw.models.aliases import Array

from ..runtime.compiled import MATRIX, RNG, VECTOR, Function, accepts, bind
from .proposals import IQR_IN_SDS, Adaptive
from .walker import DENSITY, Surface, each_or_all, retuning

VALLEY = 3.0  # how far the log density must fall between two modes
_LEG, _MOST_LEGS = 48, 12  # a scout's sweeps between looks at it, and the most such looks
_GAIN = 2.0
_SIGNATURE = types.void(DENSITY, RNG, VECTOR, VECTOR, MATRIX, MATRIX, types.float64[:, :, ::1])


@dataclass(frozen=True, eq=False)
class Mode:
    """A high point, each coordinate's sd around it, and the log density there."""

    centre: Array
    sd: Array
    height: float

    @property
    def log_mass(self) -> float:
        return self.height + float(np.log(self.sd).sum())

    def holds(self, x: Array) -> Array:
        """Whether points are within about twice the usual squared distance."""
        return np.asarray(
            np.square((x - self.centre) / self.sd).sum(axis=-1) < 2 * len(self.sd) + 4
        )

    def overlaps(self, other: "Mode") -> bool:
        """Short chains' centres are noisy, which adds to the distance in every dimension."""
        z = (self.centre - other.centre) / np.hypot(self.sd, other.sd)
        return bool(z @ z < 4 + len(z) / 2)


def _leg(
    log_density: Function,
    rng: np.random.Generator,
    data: Array,
    point: Array,
    axes: Array,
    steps: Array,
    traces: Array,
) -> None:
    """Fill each scout's trace with sweeps of axis steps, starting from its last row."""
    scouts, sweeps, d = traces.shape
    for scout in range(scouts):
        for i in range(d):
            point[i] = traces[scout, -1, i]
        current = log_density(point, data)
        for sweep in range(sweeps):
            x = traces[scout, sweep]
            for i in range(d):
                x[i] = traces[scout, sweep - 1, i]
            for axis in range(d):
                size = steps[scout, axis] * (2 * rng.random() - 1)
                for i in range(d):
                    point[i] = x[i] + size * axes[axis, i]
                candidate = log_density(point, data)
                accepted = accepts(candidate - current, 0.0, rng.standard_exponential())
                if accepted := accepted and candidate < math.inf:
                    current = candidate
                    for i in range(d):
                        x[i] += size * axes[axis, i]
                steps[scout, axis] *= retuning(_GAIN, sweep**2 / 8, accepted)


class Scouts:
    """They step along the axes that a `pilot` chain has learnt."""

    def __init__(self, surface: Surface, pilot: Adaptive) -> None:
        self.surface, self.axes, self.steps = surface, pilot.axes, pilot.steps[: len(pilot.axes)]
        self.leg = bind(_leg, _SIGNATURE, surface.log_density)

    def send(self, starts: Array, known: Sequence[Mode], rng: np.random.Generator) -> list[Mode]:
        """Where they stop climbing, leaving out those that meet a known mode or fail."""
        # Some start with short steps, so as not to stride out of a narrow mode.
        ends, steps = starts, self.steps * 0.01 ** rng.random((len(starts), 1))
        heights, rests, found = np.full(len(starts), -np.inf), np.zeros(len(starts)), []
        for leg in range(_MOST_LEGS):
            late = self._walk(ends, steps, rng)[:, _LEG // 2 :]
            # Quartiles, as a scout that strays to a second mode would blur the two into one.
            ranks = np.array([1, 2, 3]) * late.shape[1] // 4
            lows, medians, highs = np.sort(late, axis=1)[:, ranks].swapaxes(0, 1)
            ends, earlier = late[:, -1], heights
            at_medians, at_ends = np.split(self.surface.heights(np.concatenate([medians, ends])), 2)
            off_ridge = at_medians < at_ends - VALLEY
            centres = np.where(off_ridge[:, None], ends, medians)
            heights = np.where(off_ridge, at_ends, at_medians)
            rests = np.where(heights > earlier + 1 + math.sqrt(len(self.axes)) / 2, 0, rests + 1)
            going = at_ends > -np.inf
            for mode in known:
                going &= ~mode.holds(ends)
            settled = going & ((rests == 2) | (leg == _MOST_LEGS - 1))
            for i in np.flatnonzero(settled):
                # A coordinate that did not move is at least as wide as its tuned step suggests.
                sd = np.maximum(
                    (highs[i] - lows[i]) / IQR_IN_SDS, 0.15 * steps[i] * self.axes.diagonal()
                )
                found.append(Mode(centres[i], sd, float(heights[i])))
            going &= ~settled
            if not going.any():
                break
            ends, steps, heights, rests = (each[going] for each in (ends, steps, heights, rests))
        return list(filter(self._is_sound, found))

    def _walk(self, starts: Array, steps: Array, rng: np.random.Generator) -> Array:
        traces, point = np.repeat(starts[:, None], _LEG, axis=1), np.empty(len(self.axes))
        data, finished = self.surface.data, np.zeros(len(starts), dtype=bool)

        def walk(rows: slice) -> None:
            self.leg(rng, data, point, self.axes, steps[rows], traces[rows])
            finished[rows] = True

        each_or_all(walk, len(starts))
        traces[~finished] = starts[~finished, None]
        steps[~finished] = 0
        return traces

    def _is_sound(self, mode: Mode) -> bool:
        """Far out, a formula may lose all its digits and peak anywhere."""
        nudged = mode.centre + 1e-6 * mode.sd * np.arange(4)[:, None]
        return math.isfinite(mode.log_mass) and bool(np.ptp(self.surface.heights(nudged)) < 0.1)
