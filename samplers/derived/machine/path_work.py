"""The workspace `w` of a Hamiltonian step: some numbers, then vectors, then three matrices."""

import numpy as np

from truedraw.models.aliases import Array

from ...runtime.compiled import step
from .pointers import Pointer, floats
from .transitions import slice_work

MOST_EARLY_LEAPS = 12.0
FIRST_STRIDE, FIRST_DURATION = 0.7, 1.6  # right for a standard Normal

# What the step does: sample; or just evaluate at the state, or at `u`, or there and move to it.
SAMPLE, READ, EVALUATE, STORE = range(4)

# Settings: one of those four; whether correlations are learned; whether the block is alone.
MODE, DENSE, ALONE = range(3)
# What warm-up learns, and the counts that it learns from. Late ones follow the early windows.
STRIDE, DURATION, MOST_LEAPS, MOST_REFINEMENTS, SLICE_CHANCE, MAY_SLICE = range(3, 9)
WINDOWS, TUNED, SECANTS, WALLS, LATE_PATHS, LATE_STRAYS = range(9, 15)
# The present path: how long a leap is, and how many there are, before and after refining.
COARSE_LEAP, COARSE_LEAPS, REFINEMENTS, LEAP, LEAPS_LEFT = range(15, 20)
FIRST_ENERGY, LOWEST_ENERGY, HIGHEST_ENERGY, MAY_REFINE = range(20, 24)
# The way back from a refined path's end: how often that was refined, and the density at its start.
REFINEMENTS_TO_MATCH, FORMER_DENSITY, HAS_MATCHED = range(24, 27)
# The log density at the origin, and whether that and the force are known from the last step.
DENSITY, KNOWN, ACCEPTED = range(27, 30)
SLICED, OFFSET, HEAD = range(30, 33)

MOMENTUM, FIRST_MOMENTUM, FORCE, FIRST_FORCE, MOVED, SHIFT, ORIGIN, FORMER_ORIGIN = range(8)
SLICE_WORKS, SLICE_FIELDS = 8, len(slice_work())
SCALE = SLICE_WORKS + SLICE_FIELDS  # which the secants of position and of force follow


def new_work(periods: Array, *, dense: bool, walk: bool, alone: bool, sliced: bool | None) -> Array:
    """Each coordinate has a period, which is infinite unless it is an angle.

    If the block is `alone` in the sweep, a path starts with the last one's gradient.
    If `sliced` is None, warm-up decides whether each coordinate also takes a slice step.
    """
    size = len(periods)
    scale = np.eye(size).ravel() if dense else np.ones(size)
    head = np.zeros(HEAD)
    head[[STRIDE, DURATION, DENSE, ALONE]] = FIRST_STRIDE, FIRST_DURATION, dense, alone
    head[MOST_LEAPS] = 1 if walk else MOST_EARLY_LEAPS
    head[[SLICE_CHANCE, MAY_SLICE]] = bool(sliced), sliced is None
    vectors, slices = np.zeros(SLICE_WORKS * size), np.ravel(list(map(slice_work, periods)))
    return np.concatenate([head, vectors, slices, scale, 0 * scale, 0 * scale])


@step
def vector(w: Pointer, size: int, which: int) -> Pointer:
    return floats(w, HEAD + which * size)


def matrices_in(w: Array, size: int) -> Array:
    """Views of S' and of the two sums of secants. Each has one column if S is diagonal."""
    return w[HEAD + SCALE * size :].reshape(3, size, -1)


def axes_in(w: Array, size: int) -> Array | None:
    """A view of S', whose rows are the directions of z's coordinates; None if S is diagonal."""
    return matrices_in(w, size)[0] if w[DENSE] else None


def forget_strides(w: Array, size: int) -> None:
    """After the state or S has been set from outside."""
    matrices_in(w, size)[1:] = 0
    w[[STRIDE, DURATION, SECANTS, TUNED, KNOWN]] = FIRST_STRIDE, FIRST_DURATION, 0, 0, 0
