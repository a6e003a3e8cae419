"""Taking a block from wherever it starts to its conditional's peak, and measuring the peak's axes.

Nothing here need be exact: it only decides where warm-up goes on from.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

from truedraw.models.aliases import Array

from .machine import path_work
from .machine.program import ALL_STEPS, CHOSEN, Climber, Program

type Surface = Callable[[Array], tuple[float, Array]]  # a log density, with its gradient

MOST_ROUNDS = 12  # of ascending and then measuring
MOST_ASCENTS, REMEMBERED_ASCENTS, MOST_HALVINGS = 300, 8, 50
MOST_APPROACHES = 100  # halvings of the distance from the start to the peak
SMALL_RISE = 0.05  # in the log density
FLATTEST, ROUND_ENOUGH = 1e-4, 4.0  # curvatures along the axes, which should be 1
STEEPEST_FALL = 8.0  # of the log density one axis away, summed over both sides; a Normal's is 1
DISPERSION = 1.5  # in the peak's own sds
TYPICAL_DEPTH, DEPTH_PER_COORDINATE = 10.0, 2.0  # below the peak, within which a start is left be


def climb(
    program: Program,
    sweep: Callable[..., None],
    block: Climber,
    rng: np.random.Generator,
    state: Array,
    data: Array,
) -> bool:
    """Whether the block was far from its peak, and so has been moved."""
    work, u, density, gradient = (
        program.view(data, x)
        for x in (block.work, block.coordinates, block.density, block.gradient)
    )

    def run(mode: int, point: Array) -> tuple[float, Array]:
        u[:], work[path_work.MODE], data[CHOSEN] = point, mode, block.step
        sweep(rng, state, data)
        work[path_work.MODE], data[CHOSEN] = path_work.SAMPLE, ALL_STEPS
        is_defined = np.isfinite(density[0] + gradient.sum())
        return (float(density[0]) if is_defined else -np.inf), gradient.copy()

    def surface(point: Array) -> tuple[float, Array]:
        return run(path_work.EVALUATE, point)

    with np.errstate(all="ignore"):
        first, start = run(path_work.READ, u)[0], u.copy()
        if first == -np.inf or not block.free.any():
            return False
        learned = path_work.axes_in(work, len(u))
        peak, height, axes = _peak(surface, start, block.free, measure=learned is not None)
        floor = height - TYPICAL_DEPTH - DEPTH_PER_COORDINATE * len(u)
        if first <= floor:
            heaviest = _heaviest_between(surface, start, peak, int(block.free.sum()))
            if surface(heaviest)[0] <= floor:  # the peak is a spike, with next to no mass
                run(path_work.STORE, heaviest)
                return False
        if learned is not None and axes is not None:
            learned[block.free] = axes
            learned[~block.free] = np.eye(len(u))[~block.free]
            path_work.forget_strides(work, len(u))
        if first > floor:
            return False
        jitter = (
            np.zeros(len(u)) if axes is None else DISPERSION * rng.normal(size=len(axes)) @ axes
        )
        points = (peak + jitter / 2**k for k in range(4))
        run(path_work.STORE, next((x for x in points if surface(x)[0] > floor), peak))
    return True


def _heaviest_between(surface: Surface, start: Array, peak: Array, dimensions: int) -> Array:
    """The point at whose distance from the peak there seems to lie the most mass."""
    shares = 0.5 ** np.arange(MOST_APPROACHES)
    points = peak + shares[:, None] * (start - peak)
    heights = np.array([surface(point)[0] for point in points])
    return np.asarray(points[np.argmax(heights + dimensions * np.log(shares))])


def _peak(
    surface: Surface, point: Array, free: Array, *, measure: bool
) -> tuple[Array, float, Array | None]:
    """With its height, and rows along which the log density falls as a standard Normal's does.

    Each round ascends in the axes that the last one measured, so that no scale is too extreme.
    """
    if not measure:
        return *_ascend(surface, point, lambda slope: slope * free), None
    axes = np.eye(len(point))[free]
    for _ in range(MOST_ROUNDS):
        before = surface(point)[0]
        point, height = _ascend(surface, point, lambda slope, a=axes: a @ slope @ a)  # type: ignore[misc]
        if (found := _measured(surface, point, height, axes)) is None:
            return point, height, None
        axes, is_round = found
        if is_round and height - before < 1:
            return point, height, axes
    return point, height, None


def _ascend(surface: Surface, point: Array, guess: Callable[[Array], Array]) -> tuple[Array, float]:
    """By L-BFGS, from a `guess` at the inverse curvature. SciPy's stops at an infinite value."""
    (height, slope), past, small_rises = (
        surface(point),
        deque[tuple[Array, Array]](maxlen=REMEMBERED_ASCENTS),
        0,
    )
    for _ in range(MOST_ASCENTS):
        step = _direction(slope, past, guess)
        for _ in range(MOST_HALVINGS):
            new_height, new_slope = surface(point + step)
            if new_height > height:
                break
            step = step / 4
        else:
            break
        if step @ (slope - new_slope) > 0:
            past.append((step, slope - new_slope))
        else:  # it curves upward, so stride on
            past.clear()
        small_rises = small_rises + 1 if new_height - height < SMALL_RISE else 0
        point, height, slope = point + step, new_height, new_slope
        if small_rises == 2:
            break
    return point, height


def _direction(
    slope: Array, past: deque[tuple[Array, Array]], guess: Callable[[Array], Array]
) -> Array:
    if not past:
        step = guess(slope / max(1.0, np.abs(slope).max() * 1e-100))  # lest its square overflow
        return np.asarray(step / max(1.0, np.sqrt(step @ slope)))
    weights = []
    for step, change in reversed(past):
        weights.append(step @ slope / (step @ change))
        slope = slope - weights[-1] * change
    step, change = past[-1]
    found = guess(slope) * (step @ change) / (change @ guess(change))
    for (step, change), weight in zip(past, reversed(weights), strict=True):
        found = found + (weight - change @ found / (step @ change)) * step
    return np.asarray(found)


def _measured(
    surface: Surface, peak: Array, height: float, axes: Array
) -> tuple[Array, bool] | None:
    """Better axes, from the gradient one axis to either side, and whether these were good already.

    None if the peak lies against a wall.
    """
    axes, changes = axes.copy(), np.empty_like(axes)
    for axis, change in zip(axes, changes, strict=True):
        for _ in range(MOST_HALVINGS // 4):
            (above, slope_above), (below, slope_below) = surface(peak + axis), surface(peak - axis)
            if (fall := 2 * height - above - below) < STEEPEST_FALL:
                break
            axis *= max(fall**-0.5, 0.03)
        else:
            return None
        change[:] = (slope_below - slope_above) / 2
    curvature = axes @ changes.T
    if not np.isfinite(curvature).all():
        return None
    values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
    is_round = values[0] > 1 / ROUND_ENOUGH and values[-1] < ROUND_ENOUGH
    return (vectors / np.sqrt(np.maximum(np.abs(values), FLATTEST))).T @ axes, bool(is_round)
