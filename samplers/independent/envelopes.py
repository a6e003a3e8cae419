"""Envelopes for rejection: a multiple of the user's proposal, or steps fitted to the target."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from truedraw.models import checks, laws
from truedraw.models.aliases import Array, Distribution

from ..runtime.compiled import kernel
from .batches import HOPELESS, TOLERANCE, require_hope
from .densities import Curve, Density, as_density, interval
from .density_grid import DensityGrid, fit_grid, maximise

_UNDERFLOW = -700.0  # below this, a log density computed as log(density) is losing its digits


@dataclass(frozen=True, repr=False)
class Envelope:
    """M g(x), which lies above the target: g is the proposal's density and M the bound.

    `propose(rng, size)` gives draws from g with log g at each. `parameter` is the best member of
    the proposal family, if one was searched.
    """

    target: DensityGrid
    log_proposal: Curve
    propose: Callable[[np.random.Generator, int], tuple[Array, Array]]
    log_bound: float
    parameter: float | None = None

    @property
    def acceptance_rate(self) -> float:
        return math.exp(min(self.target.log_total - self.log_bound, 0))

    def __repr__(self) -> str:
        best = "" if self.parameter is None else f", parameter={self.parameter:.6g}"
        rate = f"acceptance_rate={self.acceptance_rate:.6g}"
        return f"Envelope(log_bound={self.log_bound:.6g}{best}, {rate})"


def find_envelope(
    target: Any,
    proposal: Any = None,
    *,
    bound: float | None = None,
    log_bound: float | None = None,
    search: Any = None,
    support: Any = None,
    near: Any = None,
) -> Envelope:
    """The envelope that `rejection` uses with the same arguments.

    >>> from scipy import stats
    >>> best = find_envelope(stats.norm(), lambda s: stats.logistic(0, s), search=(0.1, 10))
    >>> round(best.parameter, 5), round(best.acceptance_rate, 6)
    (0.64792, 0.925201)
    """
    if bound is not None and log_bound is not None:
        raise ValueError("give bound or log_bound, not both")
    if bound is not None:
        log_bound = math.log(checks.positive("bound", bound))
    family = callable(proposal) and not laws.is_distribution(proposal)
    if family != (search is not None):
        raise TypeError(
            "a proposal family and search=(low, high) go together: the family is a function from "
            "a number in that range to a SciPy distribution"
        )
    if log_bound is not None and (proposal is None or family):
        raise ValueError("a bound needs the one proposal distribution that it belongs to")
    found = fit_grid(as_density(target, support, near))
    if proposal is None:
        return steps(found)
    if not family:
        return _scaled(found, proposal, log_bound)
    best = _best_parameter(found, proposal, search)
    return replace(_scaled(found, proposal(best), None), parameter=best)


def too_low(x: float, log_excess: float, cure: str) -> ValueError:
    factor = f"{math.exp(log_excess):.6g}" if log_excess < 700 else f"exp({log_excess:.3g})"
    return ValueError(
        f"the envelope is too low: at x = {x:.8g} the target is {factor} times as high; {cure}"
    )


def off_the_ends(proposal: Density, x: Array) -> Array:
    """False within rounding of the support's ends, where it is moot whether x is inside."""
    clear = np.ones(len(x), dtype=bool)
    for end in proposal.ends:
        clear &= np.abs(x - end) > 4 * np.spacing(abs(end))
    return clear


def _largest_ratio(target: DensityGrid, proposal: Density) -> tuple[float, float, Curve]:
    """Where log(target / proposal) peaks, its value there, and the function itself."""

    def log_ratio(x: Array) -> Array:
        log_f, log_g = target.density(x), proposal(x)
        # Far out, rounding and underflow say more about the formulas than about the densities.
        underflowed = (log_g == -np.inf) | (np.abs(log_g - _UNDERFLOW + 25) < 25)
        counts = (target.covers(x) | ~underflowed) & off_the_ends(proposal, x) & (log_f < np.inf)
        with np.errstate(invalid="ignore"):
            ratio = log_f - log_g - 1e-14 * np.abs(log_f - target.top)
        return np.where(counts & (log_f > -np.inf), ratio, -np.inf)

    return *maximise(log_ratio, np.union1d(target.x, proposal.landmarks)), log_ratio


def _scaled(target: DensityGrid, proposal: Distribution, log_bound: float | None) -> Envelope:
    density = as_density(proposal := laws.as_law(proposal, "proposal"))
    where, needed, log_ratio = _largest_ratio(target, density)
    if needed > (limit := target.log_total - math.log(HOPELESS)):
        points = np.append(target.x[log_ratio(target.x) > limit], where)
        where = points[np.abs(points - target.mode).argmin()]
        size = "zero" if density(np.array([where]))[0] == -np.inf else "far too small"
        raise ValueError(
            f"no usable envelope exists: at x = {where:.8g} the proposal's density is {size} "
            f"beside the target's, so under {HOPELESS:g} of proposals could be accepted, which is "
            "hopeless. The proposal must cover the target, with tails at least as heavy; or "
            "leave it out to have one fitted"
        )
    log_bound = needed if log_bound is None else checks.real("log_bound", log_bound)
    if needed > log_bound + TOLERANCE:
        raise too_low(where, needed - log_bound, "raise the bound, or leave it out")

    def propose(rng: np.random.Generator, size: int) -> tuple[Array, Array]:
        x = laws.draw(proposal, (size,), rng).astype(float, copy=False)
        return x, density(x)

    envelope = Envelope(target, density, propose, log_bound)
    require_hope(envelope.acceptance_rate, "lower the bound, or leave it out")
    return envelope


def _best_parameter(
    target: DensityGrid, family: Callable[[float], Distribution], search: Any
) -> float:
    from scipy import optimize

    low, high = (checks.real("search", end) for end in interval("search", search))

    def cost(parameter: float) -> float:
        member = family(parameter)
        try:
            density = as_density(laws.as_law(member, "each member of the proposal family"))
        except ValueError:  # such as a scale of 0 at the end of the range
            return 1e9
        return min(_largest_ratio(target, density)[1] - target.log_total, 1e9)

    # The cost can be infinite over much of the range, so a scan comes before the descent.
    grid = (np.geomspace if low > 0 else np.linspace)(low, high, 17)
    best = int(np.argmin(costs := [cost(parameter) for parameter in grid]))
    left, right = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    step = optimize.minimize_scalar(
        lambda share: cost(left + share * (right - left)), bounds=(0, 1), options={"xatol": 1e-7}
    )
    return float(left + step.x * (right - left) if step.fun < costs[best] else grid[best])


@kernel
def _draw_steps(
    rng: np.random.Generator, table: Array, guide: Array, x: Array, log_g: Array
) -> None:
    """A row of `table` is a step's (cumulative probability, left end, width, log density)."""
    for i in range(len(x)):
        u = rng.random()
        step = guide[int(u * len(guide))]
        while table[step, 0] <= u:
            step += 1
        x[i], log_g[i] = table[step, 1] + table[step, 2] * rng.random(), table[step, 3]


def steps(target: DensityGrid) -> Envelope:
    """A step over each cell of the grid, as high as the target gets within it."""
    x, y = target.cells
    left, right, heights = x[:, 0], x[:, -1], y.max(axis=1)
    # A cell that goes both up and down hides detail: it gets headroom and its neighbours' height.
    moves = np.diff(np.maximum(y, heights[:, None] - 5))
    wobble = np.minimum(np.abs(moves).sum(axis=1) - np.abs(moves.sum(axis=1)), 1)
    around = np.maximum(np.append(heights[1:], -np.inf), np.append(-np.inf, heights[:-1]))
    heights = np.where(wobble > 0.1, np.clip(around, heights, heights + 5), heights) + wobble + 1e-3

    cumulative = np.cumsum((right - left) * np.exp(heights - target.top))
    log_bound = target.top + math.log(cumulative[-1])
    table = np.column_stack([cumulative / cumulative[-1], left, right - left, heights - log_bound])
    guide = np.searchsorted(table[:, 0], np.arange(1 << 13) / (1 << 13), side="right")

    def log_proposal(at: Array) -> Array:
        step = np.searchsorted(left, at, side="right") - 1
        return np.where((step >= 0) & (at <= right[step]), table[step, 3], -np.inf)

    def propose(rng: np.random.Generator, size: int) -> tuple[Array, Array]:
        points, log_g = np.empty(size), np.empty(size)
        _draw_steps(rng, table, guide, points, log_g)
        return points, log_g

    return Envelope(target, log_proposal, propose, log_bound)
