"""Metropolis steps along Hamiltonian paths, for a block of correlated coordinates.

The path moves in coordinates z with u = S z. Warm-up learns S from secants of the gradient, which
show the *conditional* curvature, where the draws' own covariance would show the marginal one. Any
force gives a valid step, so a density with no gradient gets a random walk from the same code.
No force shows a wall, so where paths keep meeting one, each coordinate also takes a slice step.
"""

import math

import numpy as np

from truedraw.models.aliases import Array

from ...runtime.compiled import accepts, step
from .arithmetic import clear, copy, dot, times_by_columns, times_by_rows
from .draws import Rng
from .pointers import Pointer, floats
from .transitions import SLICE_WORK, exponential, slice_step

ACCEPTANCE, WALK_ACCEPTANCE = 0.82, 0.3
ONWARD = 0.5  # d log distance / d log time at a path's end, where distance² a leap is greatest
RECOIL = 0.4  # by which the log of its duration falls when it meets a wall
MOST_LEAPS, MOST_EARLY_LEAPS = 256.0, 12.0
FIRST_STRIDE, FIRST_DURATION = 0.7, 1.6  # right for a standard Normal
EARLY_WINDOWS = 5
SECANTS_PER_COORDINATE = 2.5  # that it takes to learn correlations
MANY_WALLS, FEWEST_WALLS = 0.25, 3  # as a share of a window's paths, and as a count

_LEAPS, _STRIDE, _DURATION, _ENERGY, _LEAP, _ELAPSED, _TUNED, _SECANTS = range(8)
_MOST_LEAPS, _DENSE, _WINDOWS, _DENSITY, _REMEMBERS, _KNOWN, _ACCEPTED = range(8, 15)
MODE, _WALLS, _SLICES, _MAY_SLICE, _SLICED, _OFFSET, _HEAD = range(15, 22)
_SLICE_FIELDS = len(SLICE_WORK)
_VECTORS = 6 + _SLICE_FIELDS

# What the step does: sample; or just evaluate at the state, or at `u`, or there and move to it.
SAMPLE, READ, EVALUATE, STORE = range(4)


def new_work(size: int, *, dense: bool, walk: bool, alone: bool, sliced: bool | None) -> Array:
    """If the block is `alone` in the sweep, a path starts with the last one's gradient.

    If `sliced` is None, warm-up decides whether each coordinate also takes a slice step.
    """
    scale = np.eye(size).ravel() if dense else np.ones(size)
    head = np.zeros(_HEAD)
    head[[_STRIDE, _DURATION, _DENSE, _REMEMBERS]] = FIRST_STRIDE, FIRST_DURATION, dense, alone
    head[_MOST_LEAPS] = 1 if walk else MOST_EARLY_LEAPS
    head[[_SLICES, _MAY_SLICE]] = bool(sliced), sliced is None
    slices = np.tile(SLICE_WORK, size)
    return np.concatenate([head, np.zeros(6 * size), slices, scale, 0 * scale, 0 * scale])


def axes_in(w: Array, size: int) -> Array | None:
    """A view of S', whose rows are the directions of z's coordinates; None if S is diagonal."""
    return w[_HEAD + _VECTORS * size :][: size * size].reshape(size, size) if w[_DENSE] else None


def forget_strides(w: Array, size: int) -> None:
    """After the state or S has been set from outside."""
    w[_HEAD + _VECTORS * size :].reshape(3, -1)[1:] = 0
    w[[_STRIDE, _DURATION, _SECANTS, _TUNED, _KNOWN]] = FIRST_STRIDE, FIRST_DURATION, 0, 0, 0


@step
def _add_outer(out: Pointer, x: Pointer, size: int, weight: float, dense: bool) -> None:
    for i in range(size):
        if dense:
            for j in range(size):
                out[i * size + j] += weight * x[i] * x[j]
        else:
            out[i] += weight * x[i] * x[i]


@step
def _tune(w: Pointer, size: int, log_ratio: float) -> None:
    momentum, moved, force, first_force = _vectors(w, size)
    chance = math.exp(min(log_ratio, 0.0)) if log_ratio > -math.inf else 0.0
    if w[_TUNED] == 0 and chance < 1e-3:  # still looking for the order of magnitude
        w[_STRIDE] = w[_LEAP] / 4
        return
    w[_TUNED] += 1
    gain, walk = 1.5 / math.pow(w[_TUNED] + 3, 0.7), w[_MOST_LEAPS] == 1
    if not (walk or log_ratio > -math.inf):  # a wall, which shorter strides would meet as well
        w[_WALLS] += 1
        w[_DURATION] *= math.exp(-gain * RECOIL)
        return
    w[_STRIDE] *= math.exp(gain * (chance - (WALK_ACCEPTANCE if walk else ACCEPTANCE)))
    if walk:
        w[_DURATION] = w[_STRIDE]
    squared = dot(moved, moved, size)
    if chance > 1e-3 and squared > 0:
        # Past a full turn the rate swings wildly, so the limits must average below ONWARD.
        onward = min(max(w[_ELAPSED] * dot(moved, momentum, size) / squared, -1.0), 1.1)
        longer = w[_DURATION] * math.exp(gain * chance * (onward - ONWARD))
        w[_DURATION] = min(longer, MOST_LEAPS * w[_STRIDE])
        w[_STRIDE] = min(w[_STRIDE], 2 * w[_DURATION])
        for i in range(size):
            first_force[i] -= force[i]
        dense = w[_DENSE] != 0
        entries = size * size if dense else size
        secants = floats(w, _HEAD + _VECTORS * size + entries)
        weight = chance if walk else chance / squared
        _add_outer(secants, moved, size, weight, dense)
        _add_outer(floats(secants, entries), first_force, size, weight, dense)
        w[_SECANTS] += chance


@step
def _vectors(w: Pointer, size: int) -> tuple[Pointer, Pointer, Pointer, Pointer]:
    v = floats(w, _HEAD)
    return v, floats(v, size), floats(v, 2 * size), floats(v, 3 * size)


@step
def knows_start(w: Pointer) -> bool:
    return bool(w[_LEAPS] == 0 and w[_KNOWN] != 0 and w[MODE] == SAMPLE)


@step
def starts_at_state(w: Pointer) -> bool:
    return bool(w[MODE] <= READ)


@step
def may_end_here(w: Pointer) -> bool:
    return bool(w[_LEAPS] == 1 or w[_SLICED] != 0 or w[MODE] != SAMPLE)


@step
def was_accepted(w: Pointer) -> bool:
    return bool(w[_ACCEPTED] != 0)


@step
def block_step(
    rng: Rng, u: Pointer, size: int, f: float, gradient: Pointer, w: Pointer, tuning: bool
) -> bool:
    """A path, and then any slice steps. `w[_SLICED]` counts the coordinates that have had one."""
    if w[MODE] != SAMPLE:
        w[_ACCEPTED] = w[MODE] == STORE
        return True
    origin, offset = floats(w, _HEAD + 4 * size), floats(w, _OFFSET)
    if w[_SLICED] == 0:
        if not _path_step(rng, u, size, f, gradient, w, tuning):
            return False
        f = w[_DENSITY]
        if w[_SLICES] == 0 or not math.isfinite(f):
            return True
        copy(origin, u, size)
        w[_SLICED], w[_KNOWN], w[_ACCEPTED] = 1, 0, 1
    while w[_SLICED] <= size:
        i = int(w[_SLICED]) - 1
        done = slice_step(rng, offset, f, floats(w, _HEAD + 6 * size + i * _SLICE_FIELDS), tuning)
        u[i] = origin[i] + offset[0]
        if not done:
            return False
        w[_SLICED] += 1
    w[_SLICED] = 0
    return True


@step
def _path_step(
    rng: Rng, u: Pointer, size: int, f: float, gradient: Pointer, w: Pointer, tuning: bool
) -> bool:
    momentum, moved, force, first_force = _vectors(w, size)
    origin, shift = floats(w, _HEAD + 4 * size), floats(w, _HEAD + 5 * size)
    scale, dense = floats(w, _HEAD + _VECTORS * size), w[_DENSE] != 0
    if knows_start(w):
        f = w[_DENSITY]
    elif dense:
        times_by_rows(force, scale, gradient, size, size)
    else:
        for i in range(size):
            force[i] = scale[i] * gradient[i]
    if w[_LEAPS] == 0:
        duration = w[_DURATION] * (0.7 + 0.6 * rng.random())
        w[_LEAPS] = min(np.ceil(duration / w[_STRIDE]), w[_MOST_LEAPS])
        w[_LEAP] = min(duration / w[_LEAPS], w[_STRIDE])
        w[_ELAPSED], w[_DENSITY] = w[_LEAP] * w[_LEAPS], f
        for i in range(size):
            momentum[i] = rng.standard_normal()
        w[_ENERGY], kick = dot(momentum, momentum, size) / 2 - f, w[_LEAP] / 2
        copy(origin, u, size)
        copy(first_force, force, size)
        clear(moved, size)
    else:
        w[_LEAPS] = w[_LEAPS] - 1 if f > -math.inf else 0
        kick = w[_LEAP] if w[_LEAPS] else w[_LEAP] / 2
    for i in range(size):
        momentum[i] += kick * force[i]
    if w[_LEAPS]:
        for i in range(size):
            moved[i] += w[_LEAP] * momentum[i]
        if dense:
            times_by_columns(shift, scale, moved, size, size)
        for i in range(size):
            u[i] = origin[i] + (shift[i] if dense else scale[i] * moved[i])
        return False
    log_ratio = w[_ENERGY] + f - dot(momentum, momentum, size) / 2 if f < math.inf else math.nan
    w[_KNOWN] = 0 if tuning else w[_REMEMBERS]
    if tuning:
        _tune(w, size, log_ratio)
    w[_ACCEPTED] = accepts(log_ratio, 0.0, exponential(rng))
    if w[_ACCEPTED]:
        w[_DENSITY] = f
    else:
        copy(u, origin, size)
        copy(force, first_force, size)
    return True


def learn_scale(w: Array, size: int) -> None:
    """At the end of a window, make the secants of position and of force alike in size."""
    dense, count = bool(w[_DENSE]), w[_SECANTS]
    is_walled = w[_WALLS] > max(FEWEST_WALLS, MANY_WALLS * w[_TUNED])
    if is_walled and w[_MAY_SLICE] and w[_WINDOWS] >= EARLY_WINDOWS:
        w[_SLICES] = 1
    w[_WALLS] = 0
    scale, moves, forces = w[_HEAD + _VECTORS * size :].reshape(3, size, -1)
    a, b = (np.diag(x) if dense else x[:, 0] for x in (moves, forces))
    if count < 3 or not (np.isfinite(b).all() and (a > 0).all()):
        return
    walk = w[_MOST_LEAPS] == 1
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
    moves[:] = forces[:] = w[_SECANTS] = w[_TUNED] = 0
    w[_WINDOWS] += 1
    if not walk and w[_WINDOWS] <= EARLY_WINDOWS:
        w[[_STRIDE, _DURATION]] = FIRST_STRIDE, FIRST_DURATION
    if not walk and w[_WINDOWS] >= EARLY_WINDOWS - 1:
        w[_MOST_LEAPS] = MOST_LEAPS


def _power(matrix: Array, exponent: float) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray((vectors * np.maximum(values, 1e-15 * values[-1]) ** exponent) @ vectors.T)
