"""The search for separated modes: where to send scouts, and which of their finds are new."""

import warnings
from itertools import islice

import numpy as np

from truedraw.models.aliases import Array

from ..interfaces import Start
from .proposals import Adaptive
from .scouts import VALLEY, Mode, Scouts
from .walker import Surface, Walker

MOST_MODES, MOST_ROUNDS = 64, 40
_FEW = 4
_PATIENCE = 6  # rounds that must find nothing new, once there is more than one mode
_CANDIDATES = 2048  # points that a round looks at
_SCOUTS = 12  # of each kind: from the target's wide starts, at random, and beyond a dip
_NEAREST, _FARTHEST = 3.0, 1e3  # how far out candidates lie, in sds of a known mode
_NEGLIGIBLE = 20.0  # how far a mode's log mass may lie below the greatest
_BETWEEN = 1 / (1 + np.exp(np.linspace(-5, 5, 21)))[:, None]  # denser near the ends


class Atlas:
    """The modes of a surface that hold more than a negligible mass.

    A pilot chain from `start` learns axes for the scouts. Rounds of scouts then follow one another
    until they find nothing new.
    """

    def __init__(
        self,
        surface: Surface,
        start: Array,
        axes: Array,
        wide: Start | None,
        rng: np.random.Generator,
        tune: int,
        thin: int,
    ) -> None:
        pilot = Adaptive(start, axes)
        last = Walker(surface, pilot, start, rng, tune, thin).walk(tune)[-1:]
        self.surface, self.scouts = surface, Scouts(surface, pilot)
        self.modes: list[Mode] = []
        self.lesser: list[Mode] = []  # negligible, but a scout that reaches one may stop there
        with np.errstate(all="ignore"):
            self._send(np.concatenate([last, _copies(start)]), rng)  # the pilot may have strayed
            self.complete = not self.modes or self._search(wide, rng)
        if not self.complete:
            warnings.warn(
                f"the target has too many modes to hop between ({len(self.modes)} so far), so each "
                "chain has a few, and their weights may be wrong. If the modes are relabellings "
                "of one another, put the labels in order",
                stacklevel=2,
            )

    def modes_for(self, start: Array, rng: np.random.Generator) -> list[Mode]:
        """The modes, with any other that lies at `start` or could trap a chain from there."""
        if not self.complete:  # chains that shared one partial list would hide that from R-hat
            return [self.modes[i] for i in rng.permutation(len(self.modes))[:_FEW]]
        with np.errstate(all="ignore"):
            here = Mode(start, np.zeros_like(start), self.surface(start.copy()))
            traps = [mode for mode in self.lesser if not self._has_valley(here, mode)]
            own = filter(self._is_new, self.scouts.send(_copies(start), self.modes, rng))
            return [*self.modes, *traps[:_FEW], *islice(own, 1)]

    def _search(self, wide: Start | None, rng: np.random.Generator) -> bool:
        """Whether the search ran out of modes, and not of budget."""
        idle = 0
        for _ in range(MOST_ROUNDS):
            idle = 0 if self._send(self._starts(wide, rng), rng) else idle + 1
            if len(self.modes) > MOST_MODES:
                break
            if idle >= (_PATIENCE if len(self.modes) > 1 else 1):
                return True
        return False

    def _send(self, starts: Array, rng: np.random.Generator) -> int:
        """How many modes the scouts from these starts added."""
        found = self.scouts.send(starts, [*self.modes, *self.lesser], rng)
        return sum(map(self._add, sorted(found, key=lambda mode: -mode.height)))

    def _starts(self, wide: Start | None, rng: np.random.Generator) -> Array:
        """Wide starts: the target's own, and those of our candidates that look most promising."""
        heights_at, home = self.surface.heights, self.modes[rng.integers(len(self.modes))]
        points = _around(home, rng)
        if len(self.modes) > 1:
            points = rng.permutation(np.concatenate([points, _among(self.modes, rng)]))
        heights = heights_at(points)
        points, heights = points[heights > -np.inf], heights[heights > -np.inf]
        # On a mode's own slopes the density never falls on the way in.
        hopeful = np.arange(len(points))
        for mode in self.modes:
            x = points[hopeful]
            inward = x + rng.uniform(0, 0.5, (len(x), 1)) * (mode.centre - x)
            hopeful = hopeful[(heights_at(inward) < heights[hopeful]) & ~mode.holds(x)]
        best = hopeful[np.argsort(-heights[hopeful])[:_SCOUTS]]
        given = np.array([wide(rng) for _ in range(_SCOUTS)] if wide else [])
        given = given.reshape(-1, points.shape[1])
        given = given[heights_at(given) > -np.inf]
        return np.concatenate([given, points[best], points[: 2 * _SCOUTS - len(given)]])

    def _is_new(self, mode: Mode) -> bool:
        """Whether it lies apart from every known mode, with a valley between."""
        if any(map(mode.overlaps, [*self.modes, *self.lesser])):
            return False
        return all(self._has_valley(mode, known) for known in self.modes)

    def _has_valley(self, one: Mode, other: Mode) -> bool:
        between = self.surface.heights(one.centre + _BETWEEN * (other.centre - one.centre))
        return bool(between.min() < min(one.height, other.height) - VALLEY)

    def _add(self, mode: Mode) -> bool:
        """Whether a mode was new and worth keeping."""
        if not self._is_new(mode):
            return False
        ranked = sorted([*self.modes, mode], key=lambda each: -each.log_mass)
        floor = ranked[0].log_mass - _NEGLIGIBLE
        self.modes = [each for each in ranked if each.log_mass > floor]
        self.lesser += ranked[len(self.modes) :]
        return mode.log_mass > floor


def _copies(start: Array) -> Array:
    return np.tile(start, (_SCOUTS // 3, 1))


def _around(home: Mode, rng: np.random.Generator) -> Array:
    """Points at every distance from a mode, out to beyond the origin, and its mirror images."""
    shape = _CANDIDATES, home.centre.size
    near, far = _NEAREST * home.sd, np.maximum(_FARTHEST * home.sd, 10 * np.abs(home.centre) + 10)
    reach = near * np.exp(rng.random((_CANDIDATES, 1)) * np.log(far / near))
    # Moving only some coordinates keeps more of the points inside a bounded support.
    order = rng.random(shape)
    moved = order <= order.min(axis=1, keepdims=True) + rng.uniform(0, 2, (_CANDIDATES, 1))
    points = home.centre + moved * reach * rng.normal(size=shape)
    mirrored = slice(-_CANDIDATES // 16, None)  # a sign that the data hardly tell is common
    points[mirrored] = np.where(moved[mirrored], -home.centre, home.centre)
    points[mirrored] += home.sd * rng.normal(size=points[mirrored].shape)
    return np.asarray(points)


def _among(modes: list[Mode], rng: np.random.Generator) -> Array:
    """Points spread as widely as the known modes are, each coordinate by its own spread or not."""
    centres, sds = np.array([(mode.centre, mode.sd) for mode in modes]).swapaxes(0, 1)
    unit = sds.mean(axis=0)
    spreads = centres.std(axis=0) / unit
    either = np.where(rng.random((_CANDIDATES, 1)) < 0.5, spreads, np.sqrt(np.mean(spreads**2)))
    offsets = unit * either * rng.uniform(0.5, 2, (_CANDIDATES, 1)) * rng.normal(size=either.shape)
    return np.asarray(centres.mean(axis=0) + offsets)
