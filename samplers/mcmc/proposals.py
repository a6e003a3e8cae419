"""Proposals that suit any target, and how they learn during warm-up.

A compiled proposal is `propose(rng, state, proposed, settings) -> (log_hastings, move)`. It fills
`proposed` and says which of its moves it made; `settings[move]` is that move's step size, which the
engine tunes. It may keep notes in the state, after the target's own coordinates.
"""

import math
from itertools import pairwise

import numpy as np

from truedraw.models.aliases import Array

from ..runtime.compiled import Function, step

T_DEGREES = 8.0  # of the independence proposal: tails heavy enough to cover a skewed posterior
AXIS_STEP = 3.7  # half-width that a standard Normal accepts about 42% of the time
MOST_PROBED = 40  # dimensions; the curvature takes the square of this many evaluations
MOST_JUMPING = 64  # past this many dimensions, independence proposals are never accepted


class Proposal:
    """A proposal that learns nothing, or only a step size."""

    def __init__(self, propose: Function, settings: Array | None = None, gain: float = 0) -> None:
        self.propose = propose
        self.settings = np.ones(1) if settings is None else settings
        self.moves = 1
        self.gain = gain  # how briskly step sizes follow acceptance during warm-up

    def windows(self, tune: int) -> list[int]:
        """The draw counts at which `learn` is called; the last is `tune`."""
        return [tune // 2, tune]

    def annotate(self, x: Array) -> Array:
        """The state, with this proposal's notes, at a point."""
        return x.copy()

    def learn(self, states: Array, tallies: Array, windows_left: int, density: Function) -> None:
        """Adapt to one window's states, and its counts of (tried, accepted) by move."""
        self.gain /= 4


@step
def _random_walk(
    rng: np.random.Generator, state: Array, proposed: Array, settings: Array
) -> tuple[float, int]:
    for i in range(len(state)):
        proposed[i] = state[i] + settings[0] * settings[1 + i] * rng.standard_normal()
    return 0.0, 0


def random_walk(sd: Array, *, tuned: bool) -> Proposal:
    """Normal steps with these sds, or a tuned multiple of them."""
    return Proposal(_random_walk, np.append(1.0, sd), gain=2.0 * tuned)


@step
def _axis_or_jump(
    rng: np.random.Generator, state: Array, proposed: Array, settings: Array
) -> tuple[float, int]:
    # state: x, its offset from the centre, and that offset in the axes' coordinates, w.
    # settings: a step for each move, the chance of a jump, the centre, and the axes row by row.
    d = len(state) // 3
    offset, w, centre, axes = d, 2 * d, d + 2, 2 * d + 2
    jump_chance, pick = settings[d + 1], rng.random()
    if pick < jump_chance:
        move = d
        stretch = math.sqrt(T_DEGREES / 2 / rng.standard_gamma(T_DEGREES / 2))
        before, after = T_DEGREES, T_DEGREES
        for i in range(d):
            proposed[w + i] = stretch * rng.standard_normal()
            before += state[w + i] ** 2
            after += proposed[w + i] ** 2
            total = 0.0
            for axis in range(i + 1):
                total += proposed[w + axis] * settings[axes + axis * d + i]
            proposed[offset + i] = total
        log_hastings = (T_DEGREES + d) / 2 * math.log(after / before)
    else:
        move = min(d - 1, int((pick - jump_chance) / (1 - jump_chance) * d))
        size = settings[move] * (2 * rng.random() - 1)
        for i in range(d):
            proposed[offset + i] = state[offset + i] + size * settings[axes + move * d + i]
            proposed[w + i] = state[w + i]
        proposed[w + move] += size
        log_hastings = 0.0
    for i in range(d):
        proposed[i] = settings[centre + i] + proposed[offset + i]
    return log_hastings, move


class Adaptive(Proposal):
    """A mixture of steps along the posterior's own axes and jumps to a fitted Student t.

    The axes are the Cholesky factor of the covariance, learnt over growing windows. Within a
    window each axis tunes its own step geometrically, so scales of 1e-9 or 1e9 are found in a
    few hundred draws. The first windows take their axes from the density's curvature, which shows
    a narrow ridge long before a chain could walk it. Jumps are proposed about as often as they are
    accepted.
    """

    def __init__(self, start: Array, scale: Array) -> None:
        d = start.size
        steps = np.full(d + 1, AXIS_STEP)
        settings = np.concatenate([steps, [0.0], start, np.diag(scale).ravel()])
        super().__init__(_axis_or_jump, settings, gain=2.0)
        self.moves = d + 1
        self.steps, self.jump_chance, self.centre, axes = np.split(
            settings, [d + 1, d + 2, 2 * d + 2]
        )
        self.axes = axes.reshape(d, d)  # upper triangular: offset = w @ axes
        self.whitening = np.diag(1 / scale)  # its inverse
        self.windows_done = 0

    def windows(self, tune: int) -> list[int]:
        ends = [tune, int(0.85 * tune)]  # the last window tunes only step sizes
        while ends[-1] > 150:
            ends.append(int(ends[-1] / 1.5))
        return [end for end, earlier in pairwise([*ends, 0]) if end > earlier][::-1]

    def annotate(self, x: Array) -> Array:
        offset = x - self.centre
        return np.concatenate([x, offset, offset @ self.whitening])

    def learn(self, states: Array, tallies: Array, windows_left: int, density: Function) -> None:
        d = self.centre.size
        tried, accepted = tallies[d]
        if d <= MOST_JUMPING:
            least = 0.1 if windows_left else 0.0
            self.jump_chance[:] = np.clip(1.2 * accepted / max(tried, 1), least, 0.9)
        if not windows_left or len(states) < 10:
            return
        states = states[len(states) // 5 :]  # the window's start may still be travelling
        if windows_left > 2 and density(states[-1].copy()) - density(states[0].copy()) > 1e4 * d:
            self.centre[:] = states[-1]  # a climb this steep says nothing of the shape at the top
            return
        centre = states[0] + (states - states[0]).mean(axis=0)
        self.windows_done += 1
        early = self.windows_done <= 4 and windows_left > 2 and 1 < d <= MOST_PROBED
        shape = self._from_curvature(states[-1], density) if early else None
        if shape is None:
            shape = self._from_states(
                states - centre, 1 + 0.5 * tallies[:d, 1].mean() + 0.4 * accepted
            )
        axes = shape @ self.axes
        if np.isfinite(axes).all() and (np.diag(axes) > 1e-300).all():
            self.centre[:], self.axes[:], self.steps[:] = centre, axes, AXIS_STEP
            self.whitening = np.linalg.inv(axes)
        self.gain = 2.0 if windows_left > 1 else 0.5

    def _from_states(self, offsets: Array, effective: float) -> Array:
        """The upper Cholesky factor of the covariance, in the present axes' coordinates."""
        w, d = offsets @ self.whitening, self.centre.size
        covariance = w.T @ w / len(w)
        # An axis that hardly moved is at least as wide as its tuned step suggests.
        sd = np.maximum(np.sqrt(covariance.diagonal()), 0.3 * self.steps[:d] / AXIS_STEP)
        correlation = covariance / sd / sd[:, None]
        np.fill_diagonal(correlation, 0)
        # Shrink towards the present axes by the share of the correlations that is noise.
        noise = (np.sum((1 - correlation**2) ** 2) - d) / effective
        correlation *= 1 - np.clip(noise / max(np.sum(correlation**2), 1e-300), 1e-6, 1)
        np.fill_diagonal(correlation, 1)
        return np.asarray(np.linalg.cholesky(correlation).T * sd)

    def _from_curvature(self, x: Array, density: Function) -> Array | None:
        """The same from second differences over about one sd; None where they would mislead."""
        sd = self.steps[: x.size] / AXIS_STEP
        moves, here = sd[:, None] * self.axes, density(x.copy())
        bends = np.zeros((x.size, x.size))
        with np.errstate(all="ignore"):
            for i, j in zip(*np.triu_indices(x.size), strict=True):
                move = moves[i] + moves[j] * (i != j)
                bends[i, j] = bends[j, i] = 2 * here - density(x + move) - density(x - move)
            own = bends.diagonal()
            precision = (bends - own - own[:, None]) / 2
        np.fill_diagonal(precision, own)
        # Far from the bulk, tuned steps say nothing of the curvature, nor it of the posterior.
        if not np.isfinite(precision).all() or own.min() < 1e-6 or own.max() > 1e4:
            return None
        values, vectors = np.linalg.eigh(precision)
        covariance = vectors / np.maximum(np.abs(values), 1e-10 * values[-1]) @ vectors.T
        return np.asarray(np.linalg.cholesky(covariance).T * sd)
