"""The ratio-of-uniforms engine."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from truedraw.models import checks
from truedraw.models.aliases import Array, Seed

from ..runtime.compiled import kernel
from .batches import TOLERANCE, require_hope, run_batches
from .densities import as_density
from .density_grid import HINT, DensityGrid, fit_grid, maximise


@dataclass(frozen=True, repr=False)
class Box:
    """0 < u < 1 and v_min < v < v_max, around the region u² < h(shift + v / u).

    h is the target divided by exp(log_height), which keeps the box in range for any constant.
    """

    target: DensityGrid
    shift: float
    log_height: float
    v_min: float
    v_max: float

    @property
    def acceptance_rate(self) -> float:
        area = math.exp(min(self.target.log_total - self.log_height, 700)) / 2
        return area / (self.v_max - self.v_min)

    def __repr__(self) -> str:
        shown = "shift", "log_height", "v_min", "v_max", "acceptance_rate"
        return f"Box({', '.join(f'{name}={getattr(self, name):.6g}' for name in shown)})"

    def root(self, x: Array) -> Array:
        """sqrt(h(x)): how far the region reaches in u along the ray of x."""
        values = self.target.density(x)
        values -= self.log_height
        values *= 0.5
        with np.errstate(over="ignore"):
            return np.exp(values, out=values)

    def require_inside(self, x: Array, cure: str) -> None:
        """Raise if the region's edge leaves the box along the ray of any x."""
        if (first := _judge(x, np.zeros_like(x), self.root(x), *self.limits)[1]) >= 0:
            raise ValueError(
                f"the box is too small: the region sticks out of it at x = {x[first]:.8g}; {cure}"
            )

    @property
    def limits(self) -> tuple[float, float, float]:
        return self.shift, self.v_min, self.v_max


def find_box(
    target: Any,
    *,
    box: Any = None,
    shift: float | None = None,
    support: Any = None,
    near: Any = None,
) -> Box:
    """The box that `ratio_of_uniforms` uses with the same arguments.

    >>> box = find_box(lambda x: -x**2 / 2)
    >>> round(box.v_max, 6), round(box.acceptance_rate, 6)
    (0.857764, 0.730571)
    """
    found = fit_grid(as_density(target, support, near))
    default = found.mode if box is None else 0.0
    centre = default if shift is None else checks.real("shift", shift)

    def reach(sign: int) -> tuple[float, float]:
        def log_v(x: Array) -> Array:
            log_h = found.density(x) - found.top
            return np.where(log_h < np.inf, np.log(sign * (x - centre)) + log_h / 2, -np.inf)

        where, largest = maximise(log_v, found.x)
        return where, sign * math.exp(largest)

    (left, v_min), (right, v_max) = reach(-1), reach(1)
    if box is None:
        least = Box(found, centre, found.top, v_min, v_max)
        require_hope(
            least.acceptance_rate,
            f"the region reaches from x = {left:.6g} to {right:.6g} and peaks at {found.mode:.6g}. "
            "The method needs a bounded density with tails no heavier than 1/x²; use rejection",
        )
        return least
    sides = checks.vector("box", box)
    if len(sides) != 3 or not (sides[0] > 0 and sides[1] < sides[2]):
        raise ValueError(f"box must be (u_max > 0, v_min, v_max > v_min); got {box!r}")
    u_max, v_min, v_max = map(float, sides)
    # The region touches the origin, so a box must too.
    given = Box(found, centre, 2 * math.log(u_max), min(v_min, 0) / u_max, max(v_max, 0) / u_max)
    given.require_inside(np.array([found.mode, left, right]), "enlarge it, or leave it out")
    require_hope(given.acceptance_rate, "shrink the box, or leave it out")
    return given


@kernel
def _ratios(words: Array, shift: float, v_min: float, v_max: float) -> tuple[Array, Array]:
    """u and x. Half a word each places (u, v) on one of 2^64 points, ample for one 53-bit ratio."""
    u, x = np.empty(len(words)), np.empty(len(words))
    for i in range(len(words)):
        u[i] = (np.uint32(words[i]) + 0.5) / 2**32
        share = (np.uint32(words[i] >> np.uint64(32)) + 0.5) / 2**32
        x[i] = shift + (v_min + (v_max - v_min) * share) / u[i]
    return u, x


@kernel
def _judge(
    x: Array, u: Array, root: Array, shift: float, v_min: float, v_max: float
) -> tuple[Array, int]:
    """Which points are in the region, and the first whose ray shows it leaving the box, or -1."""
    middle, half = (v_min + v_max) / 2, (v_max - v_min) / 2 * (1 + TOLERANCE)
    accepted, outside, faults = np.empty(len(x), np.bool_), np.empty(len(x), np.bool_), 0
    for i in range(len(x)):  # no early exit, so that the loop is vectorised
        accepted[i] = u[i] <= root[i]
        outside[i] = (root[i] > 1 + TOLERANCE) | (abs((x[i] - shift) * root[i] - middle) > half)
        faults += outside[i]
    return accepted, int(outside.argmax()) if faults else -1


def ratio_of_uniforms(
    target: Any,
    *,
    box: Any = None,
    shift: float | None = None,
    support: Any = None,
    near: Any = None,
    draws: int = 1000,
    chains: int = 4,
    rng: Seed = None,
    cores: int | None = None,
    progressbar: bool = False,
) -> xr.DataTree:
    """Independent draws X = shift + V / U, for (U, V) uniform on 0 < u <= sqrt(h(shift + v / u)).

    `target` is a SciPy distribution or log h, up to a constant. By default `shift` is the mode and
    the box around the region is the least one. A given `box=(u_max, v_min, v_max)` belongs to h as
    written and a shift of 0, as in SciPy, and is an error if it is too small. `support` and `near`
    are as for `rejection`.

    >>> fit = ratio_of_uniforms(lambda x: -((x - 1e6) / 0.01) ** 2 / 2, rng=1)
    >>> round(float(fit.posterior["x"].std()), 2)
    0.01
    """
    found = find_box(target, box=box, shift=shift, support=support, near=near)

    def batch(rng: np.random.Generator, size: int) -> tuple[Array, Array]:
        u, x = _ratios(rng.integers(2**64, size=size, dtype=np.uint64), *found.limits)
        accepted, first = _judge(x, u, found.root(x), *found.limits)
        if first >= 0:
            found.require_inside(x, f"the search missed this peak, so {HINT}")
        return x, accepted

    return run_batches(
        batch,
        found.acceptance_rate,
        {key: getattr(found, key) for key in ("shift", "log_height", "v_min", "v_max")},
        name="ratio_of_uniforms",
        draws=draws,
        chains=chains,
        rng=rng,
        cores=1 if cores is None else cores,  # users' functions may share state
        progressbar=progressbar,
    )
