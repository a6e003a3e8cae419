"""Proposals that suit any target, and how they learn during warm-up.

A compiled proposal is `propose(rng, state, proposed, settings) -> (log_hastings, move)`. It fills
`proposed` and says which of its moves it made; `settings[move]` is that move's step size, which the
engine tunes. It may keep notes in the state, after the target's own coordinates.
"""

import math
from itertools import pairwise

import numpy as np
from scipy import linalg

from truedraw.models.aliases import Array

from ..runtime.compiled import Function, step

T_DEGREES = 8.0  # of the independence proposal: tails heavy enough to cover a skewed posterior
AXIS_STEP = 3.7  # half-width that a standard Normal accepts about 42% of the time
MOST_PROBED = 40  # dimensions; the curvature takes the square of this many evaluations
MOST_JUMPING = 64  # past this many dimensions, independence proposals are never accepted
IQR_IN_SDS = 1.349  # for a Normal
LONGEST_STRETCH = 10.0  # the log of the largest factor by which one move scales a distance

# Moves after the d axis steps, and the entries of the settings after all the moves' step sizes.
JUMP, FROM_CENTRE, FROM_ZERO, RADIAL, JUMP_CHANCE, STRETCH_CHANCE, CENTRE = range(7)

_FAR_OUT = 5.0  # robust sds; no state counts for more than this in the covariance
_HEAVY_SHARE = 0.02  # with this share of the states that far out, tails are fully heavy
_STRETCH_SHARES = 0.05, 0.6  # of the moves that are not jumps, under light and heavy tails
_JUMP_LIMITS = 0.9, 0.5  # the greatest chance of a jump, likewise
_CHEAP_STRETCH = 20  # dimensions; beyond, a stretch costs many steps and is made more rarely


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
def locate(state: Array, settings: Array) -> None:
    """Work out the notes that `adaptive_move` keeps, from x."""
    d = len(state) // 3
    w, centre, axes = 2 * d, d + CENTRE, 3 * d + CENTRE
    for i in range(d):
        state[w + i] = state[d + i] = state[i] - settings[centre + i]
    for axis in range(d):
        state[w + axis] /= settings[axes + axis * d + axis]
        for i in range(axis + 1, d):
            state[w + i] -= state[w + axis] * settings[axes + axis * d + i]


@step
def place(state: Array, settings: Array) -> None:
    """The reverse: x and its offset, from w."""
    d = len(state) // 3
    w, centre, axes = 2 * d, d + CENTRE, 3 * d + CENTRE
    for i in range(d):
        total = 0.0
        for axis in range(i + 1):
            total += state[w + axis] * settings[axes + axis * d + i]
        state[d + i], state[i] = total, settings[centre + i] + total


@step
def _stretch(
    rng: np.random.Generator, state: Array, proposed: Array, settings: Array
) -> tuple[float, int]:
    """A step in the log of a distance, which crosses a heavy tail as fast as a light one."""
    d = len(state) // 3
    kind, i = FROM_CENTRE + int(3 * rng.random()), int(d * rng.random())
    size = min(settings[d + kind], LONGEST_STRETCH) * (2 * rng.random() - 1)
    for j in range(d):
        proposed[j] = state[j]
    if kind == FROM_CENTRE:
        centre, spread = settings[d + CENTRE + i], settings[2 * d + CENTRE + i]
        before = math.asinh((state[i] - centre) / spread)
        proposed[i] = centre + spread * np.sinh(before + size)
        log_hastings = np.log(np.cosh(before + size) / np.cosh(before))
    elif kind == FROM_ZERO:
        proposed[i] *= math.exp(size)
        log_hastings = size
    else:
        for j in range(d):
            proposed[j] = settings[d + CENTRE + j] + math.exp(size) * state[d + j]
        log_hastings = d * size
    locate(proposed, settings)
    return log_hastings, d + kind


@step
def adaptive_move(
    rng: np.random.Generator, state: Array, proposed: Array, settings: Array
) -> tuple[float, int]:
    # state: x, its offset from the centre, and that offset in the axes' coordinates, w.
    # settings: each move's step, two chances, the centre, the spreads, and the axes row by row.
    d = len(state) // 3
    offset, w, centre, axes = d, 2 * d, d + CENTRE, 3 * d + CENTRE
    jump_chance, pick = settings[d + JUMP_CHANCE], rng.random()
    if pick < jump_chance:
        width = math.sqrt(T_DEGREES / 2 / rng.standard_gamma(T_DEGREES / 2))
        before, after = T_DEGREES, T_DEGREES
        for i in range(d):
            proposed[w + i] = width * rng.standard_normal()
            before += state[w + i] ** 2
            after += proposed[w + i] ** 2
        place(proposed, settings)
        return (T_DEGREES + d) / 2 * np.log(after / before), d + JUMP
    taken = jump_chance + settings[d + STRETCH_CHANCE]
    if pick < taken:
        return _stretch(rng, state, proposed, settings)
    move = min(d - 1, int((pick - taken) / (1 - taken) * d))
    size = settings[move] * (2 * rng.random() - 1)
    for i in range(d):
        proposed[offset + i] = state[offset + i] + size * settings[axes + move * d + i]
        proposed[i] = settings[centre + i] + proposed[offset + i]
        proposed[w + i] = state[w + i]
    proposed[w + move] += size
    return 0.0, move


class Adaptive(Proposal):
    """A mixture of steps along the posterior's own axes, jumps to a fitted t, and stretches.

    The axes are the Cholesky factor of the covariance, learnt over growing windows. Within a
    window each axis tunes its own step geometrically, so scales of 1e-9 or 1e9 are found in a
    few hundred draws. The first windows take their axes from the density's curvature, which shows
    a narrow ridge long before a chain could walk it. Jumps are proposed about as often as they are
    accepted, and stretches more often as the tails are heavier.

    It starts from upper triangular `axes`. `extra` follows its own settings.
    """

    def __init__(self, start: Array, axes: Array, extra: Array | tuple[()] = ()) -> None:
        d = start.size
        self.moves = d + JUMP_CHANCE
        own = [np.full(self.moves, AXIS_STEP), np.zeros(2), start, _spreads(axes), axes.ravel()]
        self.propose, self.settings, self.gain = adaptive_move, np.concatenate([*own, extra]), 2.0
        parts = np.split(self.settings, np.cumsum([len(part) for part in own]))
        self.steps, self.chances, self.centre, self.spreads = parts[:4]
        self.axes = parts[4].reshape(d, d)  # offset = w @ axes
        self.windows_done, self.heaviness = 0, 0.0

    def windows(self, tune: int) -> list[int]:
        ends = [tune, int(0.85 * tune)]  # the last window tunes only step sizes
        while ends[-1] > 150:
            ends.append(int(ends[-1] / 1.5))
        return [end for end, earlier in pairwise([*ends, 0]) if end > earlier][::-1]

    def annotate(self, x: Array) -> Array:
        locate(state := np.concatenate([x, x, x]), self.settings)
        return state

    def learn(self, states: Array, tallies: Array, windows_left: int, density: Function) -> None:
        if windows_left and len(states) >= 10:
            # The window's start may still be travelling.
            self._refit(states[len(states) // 5 :], tallies, windows_left, density)
        d, jump = self.centre.size, 0.0
        if d <= MOST_JUMPING:
            tried, accepted = tallies[d + JUMP]
            most = float(np.interp(self.heaviness, (0, 1), _JUMP_LIMITS))
            jump = min(max(1.2 * accepted / max(tried, 1), 0.1 if windows_left else 0.0), most)
        share = np.interp(self.heaviness, (0, 1), _STRETCH_SHARES) * min(1, _CHEAP_STRETCH / d)
        self.chances[:] = jump, (1 - jump) * share

    def _refit(self, states: Array, tallies: Array, windows_left: int, density: Function) -> None:
        d = self.centre.size
        if windows_left > 2 and density(states[-1].copy()) - density(states[0].copy()) > 1e4 * d:
            self.centre[:] = states[-1]  # a climb this steep says nothing of the shape at the top
            return
        w = linalg.solve_triangular(self.axes, (states - states[0]).T, "T", check_finite=False).T
        w, far_share = _pulled_in(w)
        middle = w.mean(axis=0)
        self.heaviness = max(self.heaviness / 2, far_share / _HEAVY_SHARE) * (windows_left <= 3)
        self.windows_done += 1
        early = self.windows_done <= 4 and windows_left > 2 and 1 < d <= MOST_PROBED
        shape = self._from_curvature(states[-1], density) if early else None
        if shape is None:
            effective = 1 + 0.5 * tallies[:d, 1].mean() + 0.4 * tallies[d + JUMP, 1]
            shape = self._from_states(w - middle, effective)
        axes = shape @ self.axes
        if np.isfinite(axes).all() and (np.diag(axes) > 1e-300).all():
            self.centre[:] = states[0] + middle @ self.axes
            self.axes[:], self.spreads[:], self.steps[:d] = axes, _spreads(axes), AXIS_STEP
        self.gain = 2.0 if windows_left > 1 else 0.5

    def _from_states(self, w: Array, effective: float) -> Array:
        """The upper Cholesky factor of the covariance, in the present axes' coordinates."""
        d = self.centre.size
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


def _spreads(axes: Array) -> Array:
    """Each coordinate's sd."""
    return np.asarray(np.hypot.reduce(axes, axis=0))


def _pulled_in(w: Array) -> tuple[Array, float]:
    """Rows with the farthest drawn in towards the median, and the share that were.

    A heavy tail has no covariance, and one excursion would set the axes.
    """
    low, median, high = np.sort(w, axis=0)[[len(w) // 4, len(w) // 2, 3 * len(w) // 4]]
    limit = np.where(high > low, _FAR_OUT * (high - low) / IQR_IN_SDS, np.inf)
    excess = np.maximum((np.abs(w - median) / limit).max(axis=1), 1)
    return median + (w - median) / excess[:, None], float(np.mean(excess > 1))
