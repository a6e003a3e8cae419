"""Warm-up for Hamiltonian paths: their stride and duration, and the scale matrix S.

S is learned from secants of the gradient, which show the *conditional* curvature, where the draws'
own covariance would show the marginal one.
"""

import math

import numpy as np

from truedraw.models.aliases import Array

from ...runtime.compiled import step
from . import path_work as at
from .arithmetic import dot
from .path_work import vector
from .pointers import Pointer, floats

ACCEPTANCE, WALK_ACCEPTANCE = 0.82, 0.3
ONWARD = 0.5  # d log distance / d log time at a path's end, where distance² a leap is greatest
RECOIL = 0.4  # by which the log of its duration falls when it meets a wall
MOST_LEAPS, MOST_REFINEMENTS = 256.0, 4  # once the early windows are over
EARLY_WINDOWS = 5
SECANTS_PER_COORDINATE = 2.5  # that it takes to learn correlations
MANY_WALLS, FEWEST_WALLS = 0.25, 3  # as a share of a window's paths, and as a count
MANY_STRAYS, FEWEST_STRAYS = 0.05, 10  # the same, of all paths since the early windows
EVALUATIONS_PER_SLICE = 6


@step
def _add_outer(out: Pointer, x: Pointer, size: int, weight: float, dense: bool) -> None:
    for i in range(size):
        if dense:
            for j in range(size):
                out[i * size + j] += weight * x[i] * x[j]
        else:
            out[i] += weight * x[i] * x[i]


@step
def tune_path(w: Pointer, size: int, log_ratio: float) -> None:
    momentum, moved = vector(w, size, at.MOMENTUM), vector(w, size, at.MOVED)
    force, first_force = vector(w, size, at.FORCE), vector(w, size, at.FIRST_FORCE)
    chance = math.exp(min(log_ratio, 0.0)) if log_ratio > -math.inf else 0.0
    if w[at.TUNED] == 0 and chance < 1e-3:  # still looking for the order of magnitude
        w[at.STRIDE] = w[at.LEAP] / 4
        return
    w[at.TUNED] += 1
    gain, walk = 1.5 / math.pow(w[at.TUNED] + 3, 0.7), w[at.MOST_LEAPS] == 1
    if not (walk or log_ratio > -math.inf):  # a wall, which shorter strides would meet as well
        w[at.WALLS] += 1
        w[at.DURATION] *= math.exp(-gain * RECOIL)
        return
    w[at.STRIDE] *= math.exp(gain * (chance - (WALK_ACCEPTANCE if walk else ACCEPTANCE)))
    if walk:
        w[at.DURATION] = w[at.STRIDE]
    squared = dot(moved, moved, size)
    if chance > 1e-3 and squared > 0:
        # Past a full turn the rate swings wildly, so the limits must average below ONWARD.
        elapsed = w[at.LEAP] * w[at.COARSE_LEAPS]
        onward = min(max(elapsed * dot(moved, momentum, size) / squared, -1.0), 1.1)
        longer = w[at.DURATION] * math.exp(gain * chance * (onward - ONWARD))
        w[at.DURATION] = min(longer, MOST_LEAPS * w[at.STRIDE])
        w[at.STRIDE] = min(w[at.STRIDE], 2 * w[at.DURATION])
        for i in range(size):
            first_force[i] -= force[i]
        dense = w[at.DENSE] != 0
        entries = size * size if dense else size
        secants = floats(vector(w, size, at.SCALE), entries)
        weight = chance if walk else chance / squared
        _add_outer(secants, moved, size, weight, dense)
        _add_outer(floats(secants, entries), first_force, size, weight, dense)
        w[at.SECANTS] += chance


def learn_scale(w: Array, size: int) -> None:
    """At the end of a window, make the secants of position and of force alike in size."""
    dense, count = bool(w[at.DENSE]), w[at.SECANTS]
    if w[at.MAY_SLICE] and w[at.WINDOWS] >= EARLY_WINDOWS:
        w[at.SLICE_CHANCE] = max(w[at.SLICE_CHANCE], _slice_chance(w, size))
    w[at.WALLS] = 0
    scale, moves, forces = at.matrices_in(w, size)
    a, b = (np.diag(x) if dense else x[:, 0] for x in (moves, forces))
    if count < 3 or not (np.isfinite(b).all() and (a > 0).all()):
        return
    walk = w[at.MOST_LEAPS] == 1
    # A coordinate that feels no force keeps its scale.
    own = np.sqrt(a / a.mean()) if walk else (a / np.where(b > 0, b, a)) ** 0.25
    scale *= own[:, None]
    if dense and count > SECANTS_PER_COORDINATE * size * (size if walk else 1):
        outer, ridge = np.outer(own, own), 1 + 1e-7 * np.eye(size)
        spread = moves / outer * ridge
        if walk:
            spread /= np.diag(spread).mean()
        else:
            stiffness = forces * outer * ridge + np.diag(np.where(b > 0, 0, a))
            root = _power(spread, 0.5)
            spread = root @ _power(root @ stiffness @ root, -0.5) @ root
        scale[:] = _power(spread, 0.5) @ scale
    moves[:] = forces[:] = w[at.SECANTS] = w[at.TUNED] = 0
    w[at.WINDOWS] += 1
    if not walk and w[at.WINDOWS] <= EARLY_WINDOWS:
        w[[at.STRIDE, at.DURATION]] = at.FIRST_STRIDE, at.FIRST_DURATION
    if not walk and w[at.WINDOWS] >= EARLY_WINDOWS - 1:
        w[[at.MOST_LEAPS, at.MOST_REFINEMENTS]] = MOST_LEAPS, MOST_REFINEMENTS


def _slice_chance(w: Array, size: int) -> float:
    """How often the coordinates should take slice steps, by what the paths have met.

    Where paths often stray, the density's width varies, and they are too short for its wide parts.
    """
    if w[at.WALLS] > max(FEWEST_WALLS, MANY_WALLS * w[at.TUNED]):
        return 1.0
    if w[at.LATE_STRAYS] > max(FEWEST_STRAYS, MANY_STRAYS * w[at.LATE_PATHS]):
        leaps = math.ceil(w[at.DURATION] / w[at.STRIDE])
        return min(1.0, leaps / (EVALUATIONS_PER_SLICE * size))  # which doubles the work
    return 0.0


def _power(matrix: Array, exponent: float) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray((vectors * np.maximum(values, 1e-15 * values[-1]) ** exponent) @ vectors.T)
