"""Metropolis steps along Hamiltonian paths, for a block of correlated coordinates.

The path moves in coordinates z with u = S z. Any force gives a valid step, so a density with no
gradient gets a random walk from the same code. Where paths keep meeting a wall, which no force
shows, or keep straying, each coordinate also takes slice steps, which suit themselves to any width.

Leaps of one length never enter a funnel's neck, and neither R-hat nor ESS shows what they miss. So
a path whose energy strays is refined: taken again in shorter leaps. It is accepted only if the path
back from its end would be refined just as often, which keeps the step reversible.
"""

import math

import numpy as np

from ...runtime.compiled import accepts, step
from . import path_work as at
from .arithmetic import clear, copy, dot, times_by_columns, times_by_rows
from .draws import HUGE, Rng
from .path_tuning import tune_path
from .path_work import vector
from .pointers import Pointer, floats
from .transitions import exponential, slice_step

WIDEST_ENERGY_RANGE = 4.0  # along a path that has not strayed
REFINEMENT = 4.0  # leaps that replace each one
# If a leap changes the first momentum by less, the start is in no neck: the path has hit something.
GENTLE_KICK = 0.25


@step
def knows_start(w: Pointer) -> bool:
    return bool(w[at.LEAPS_LEFT] == 0 and w[at.KNOWN] != 0 and w[at.MODE] == at.SAMPLE)


@step
def starts_at_state(w: Pointer) -> bool:
    return bool(w[at.MODE] <= at.READ)


@step
def may_end_here(w: Pointer) -> bool:
    return bool(w[at.LEAPS_LEFT] == 1 or w[at.SLICED] != 0 or w[at.MODE] != at.SAMPLE)


@step
def was_accepted(w: Pointer) -> bool:
    return bool(w[at.ACCEPTED] != 0)


@step
def block_step(
    rng: Rng, u: Pointer, size: int, f: float, gradient: Pointer, w: Pointer, tuning: bool
) -> bool:
    """A path, and then any slice steps. `w[SLICED]` counts the coordinates that have had one.

    A point that is accepted is the last at which the caller was asked for the density.
    """
    if w[at.MODE] != at.SAMPLE:
        w[at.ACCEPTED] = w[at.MODE] == at.STORE
        return True
    origin, offset = vector(w, size, at.ORIGIN), floats(w, at.OFFSET)
    if w[at.SLICED] == 0:
        if not _path_step(rng, u, size, f, gradient, w, tuning):
            return False
        f = w[at.DENSITY]
        if w[at.SLICE_CHANCE] == 0 or rng.random() >= w[at.SLICE_CHANCE] or not math.isfinite(f):
            return True
        copy(origin, u, size)
        w[at.SLICED], w[at.KNOWN], w[at.ACCEPTED] = 1, 0, 1
    while w[at.SLICED] <= size:
        i = int(w[at.SLICED]) - 1
        slice_work = floats(vector(w, size, at.SLICE_WORKS), i * at.SLICE_FIELDS)
        done = slice_step(rng, offset, f, slice_work, tuning)
        u[i] = origin[i] + offset[0]
        if not done:
            return False
        w[at.SLICED] += 1
    w[at.SLICED] = 0
    return True


@step
def _path_step(
    rng: Rng, u: Pointer, size: int, f: float, gradient: Pointer, w: Pointer, tuning: bool
) -> bool:
    """Takes the density and gradient at `u`. Gives True if `u` is final, and else moves it on."""
    momentum, force = vector(w, size, at.MOMENTUM), vector(w, size, at.FORCE)
    scale = vector(w, size, at.SCALE)
    if knows_start(w):
        f = w[at.DENSITY]
    elif w[at.DENSE] != 0:
        times_by_rows(force, scale, gradient, size, size)
    else:
        for i in range(size):
            force[i] = scale[i] * gradient[i]
    if w[at.HAS_MATCHED] != 0:
        w[at.HAS_MATCHED], w[at.ACCEPTED] = 0, 1
        return True
    if w[at.LEAPS_LEFT] == 0:
        duration = w[at.DURATION] * (0.7 + 0.6 * rng.random())
        w[at.COARSE_LEAPS] = min(np.ceil(duration / w[at.STRIDE]), w[at.MOST_LEAPS])
        w[at.COARSE_LEAP] = min(duration / w[at.COARSE_LEAPS], w[at.STRIDE])
        w[at.REFINEMENTS_TO_MATCH] = 0
        for i in range(size):
            momentum[i] = rng.standard_normal()
        _start_here(u, size, f, w)
        return False
    w[at.LEAPS_LEFT] -= 1
    _half_kick(size, w)
    energy = dot(momentum, momentum, size) / 2 - f
    w[at.LOWEST_ENERGY] = min(w[at.LOWEST_ENERGY], energy)
    w[at.HIGHEST_ENERGY] = max(w[at.HIGHEST_ENERGY], energy)
    is_cut_short = not math.isfinite(f) or (w[at.MAY_REFINE] != 0 and _has_strayed(w))
    if w[at.LEAPS_LEFT] == 0 or is_cut_short:
        log_ratio = w[at.FIRST_ENERGY] - energy if f < math.inf else math.nan
        return _end_path(rng, u, size, f, log_ratio, w, tuning)
    _leap(u, size, w)
    return False


@step
def _end_path(
    rng: Rng, u: Pointer, size: int, f: float, log_ratio: float, w: Pointer, tuning: bool
) -> bool:
    """Gives True if that ends the step, and else sets out on a finer path or on the way back.

    A path that strays is refined until it does not, and then takes the Metropolis test. If it was
    refined, it must pass one more: from its end, with the momentum reversed, every coarser path
    must stray as well. The path as fine as itself need not be run, as that only retraces it.
    """
    refinements, is_way_back = w[at.REFINEMENTS], w[at.REFINEMENTS_TO_MATCH] != 0
    strayed = math.isfinite(f) and _has_strayed(w)
    needs_refining = strayed and w[at.MAY_REFINE] != 0
    if tuning and refinements == 0 and not is_way_back:
        tune_path(w, size, -HUGE if needs_refining else log_ratio)
        w[at.LATE_PATHS] += w[at.MOST_REFINEMENTS] != 0
        w[at.LATE_STRAYS] += needs_refining
    w[at.LEAPS_LEFT], w[at.KNOWN] = 0, 0 if tuning else w[at.ALONE]
    if needs_refining:
        if refinements + 1 == w[at.REFINEMENTS_TO_MATCH]:
            copy(u, vector(w, size, at.ORIGIN), size)
            w[at.HAS_MATCHED], w[at.KNOWN] = 1, 0
        else:
            _set_out(u, size, w, refinements + 1)
        return False
    if is_way_back:  # which needed less refining than the way here
        copy(u, vector(w, size, at.FORMER_ORIGIN), size)
        w[at.DENSITY], w[at.KNOWN], w[at.ACCEPTED] = w[at.FORMER_DENSITY], 0, 0
        return True
    # The way back would stray too, and be refined further unless its start forbids that.
    is_one_way = strayed and _may_refine(vector(w, size, at.FORCE), size, w)
    if not accepts(log_ratio, 0.0, exponential(rng)) or is_one_way:
        copy(u, vector(w, size, at.ORIGIN), size)
        copy(vector(w, size, at.FORCE), vector(w, size, at.FIRST_FORCE), size)
        w[at.ACCEPTED] = 0
        return True
    if refinements == 0:
        w[at.DENSITY], w[at.ACCEPTED] = f, 1
        return True
    copy(vector(w, size, at.FORMER_ORIGIN), vector(w, size, at.ORIGIN), size)
    w[at.FORMER_DENSITY], w[at.REFINEMENTS_TO_MATCH] = w[at.DENSITY], refinements
    momentum = vector(w, size, at.MOMENTUM)
    for i in range(size):
        momentum[i] = -momentum[i]
    _start_here(u, size, f, w)
    return False


@step
def _start_here(u: Pointer, size: int, f: float, w: Pointer) -> None:
    momentum = vector(w, size, at.MOMENTUM)
    copy(vector(w, size, at.ORIGIN), u, size)
    copy(vector(w, size, at.FIRST_MOMENTUM), momentum, size)
    copy(vector(w, size, at.FIRST_FORCE), vector(w, size, at.FORCE), size)
    w[at.DENSITY], w[at.FIRST_ENERGY] = f, dot(momentum, momentum, size) / 2 - f
    _set_out(u, size, w, 0.0)


@step
def _set_out(u: Pointer, size: int, w: Pointer, refinements: float) -> None:
    """The first leap from the origin. A path has one duration, however often it is refined."""
    force, parts = vector(w, size, at.FORCE), 1.0
    if refinements:
        parts = math.pow(REFINEMENT, refinements)
        copy(vector(w, size, at.MOMENTUM), vector(w, size, at.FIRST_MOMENTUM), size)
        copy(force, vector(w, size, at.FIRST_FORCE), size)
    clear(vector(w, size, at.MOVED), size)
    w[at.LEAP], w[at.LEAPS_LEFT] = w[at.COARSE_LEAP] / parts, w[at.COARSE_LEAPS] * parts
    w[at.LOWEST_ENERGY] = w[at.HIGHEST_ENERGY] = w[at.FIRST_ENERGY]
    w[at.REFINEMENTS] = refinements
    w[at.MAY_REFINE] = _may_refine(force, size, w)
    _leap(u, size, w)


@step
def _may_refine(force: Pointer, size: int, w: Pointer) -> bool:
    """For a path that starts under this force."""
    is_steep = w[at.LEAP] ** 2 * dot(force, force, size) > GENTLE_KICK**2
    return bool(is_steep and w[at.REFINEMENTS] < w[at.MOST_REFINEMENTS])


@step
def _has_strayed(w: Pointer) -> bool:
    """By a measure that is the same on the way back."""
    return bool(w[at.HIGHEST_ENERGY] - w[at.LOWEST_ENERGY] > WIDEST_ENERGY_RANGE)


@step
def _half_kick(size: int, w: Pointer) -> None:
    momentum, force, time = vector(w, size, at.MOMENTUM), vector(w, size, at.FORCE), w[at.LEAP] / 2
    for i in range(size):
        momentum[i] += time * force[i]


@step
def _leap(u: Pointer, size: int, w: Pointer) -> None:
    momentum, moved, time = vector(w, size, at.MOMENTUM), vector(w, size, at.MOVED), w[at.LEAP]
    origin, shift = vector(w, size, at.ORIGIN), vector(w, size, at.SHIFT)
    scale, dense = vector(w, size, at.SCALE), w[at.DENSE] != 0
    _half_kick(size, w)
    for i in range(size):
        moved[i] += time * momentum[i]
    if dense:
        times_by_columns(shift, scale, moved, size, size)
    for i in range(size):
        u[i] = origin[i] + (shift[i] if dense else scale[i] * moved[i])
