"""Finding where a density of one variable lives, whatever its location, scale and shape."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np

from truedraw.models.aliases import Array

from .densities import Curve, Density

NEGLIGIBLE = 1e-20  # a share of the mass that no run will ever draw from
FINEST, NEAR, FAR = 1e-300, 1e13, 1e150
MOST_PEAKS = 2000
HINT = "name points near its modes with near=[...], or give support=(low, high)"

_SLACK = 1e-5  # the share of the mass that one cell's two ends may leave in doubt
_MOST_COMBS = 8
_PASSES, _EVEN_POINTS = 32, 4096  # a comb's passes, and the points of each across a finite support
_UNSEEN = 5.0  # a log density this far from its neighbours' on the grid is a piece or a gap missed
_MOST_UNSEEN = 1e-4  # the share of the mass that the last comb may find in such places
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples never repeat, so each comb falls somewhere new
_SPLIT = np.linspace(0, 1, 9)
_ZOOM = np.linspace(0, 1, 33)
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(5)


@dataclass(frozen=True)
class DensityGrid:
    """A log density `y` on a rising grid `x`, which holds its peaks and resolves its slopes."""

    density: Density
    x: Array
    y: Array

    @cached_property
    def top(self) -> float:
        return float(self.y.max())

    @property
    def mode(self) -> float:
        ties = self.x[self.y == self.top]
        return float(ties[np.abs(ties).argmin()])

    @cached_property
    def cells(self) -> tuple[Array, Array]:
        """Points across each cell that has mass, a row a cell, and the log density at them.

        A row is the cell's two ends with the Gauss–Legendre nodes between them.
        """
        heights = np.exp(np.maximum(self.y[:-1], self.y[1:]) - self.top)
        areas = np.diff(self.x) * heights
        first, last = np.flatnonzero(areas >= areas.sum() * NEGLIGIBLE)[[0, -1]]
        kept = first + np.flatnonzero(heights[first : last + 1])
        inner = _across(self.x[kept], self.x[kept + 1], (_NODES + 1) / 2)
        return (
            np.column_stack([self.x[kept], inner, self.x[kept + 1]]),
            np.column_stack([self.y[kept], _values(self.density, inner), self.y[kept + 1]]),
        )

    @cached_property
    def masses(self) -> Array:
        """Each cell's integral, in units of exp(top)."""
        x, y = self.cells
        means = np.einsum("cn,n->c", np.exp(y[:, 1:-1] - self.top), _WEIGHTS / 2)
        return np.asarray((x[:, -1] - x[:, 0]) * means)

    @property
    def log_total(self) -> float:
        return self.top + math.log(self.masses.sum())

    def covers(self, x: Array) -> Array:
        """Whether points lie in the range outside which the mass is negligible."""
        edges = self.cells[0]
        return np.asarray((x >= edges[0, 0]) & (x <= edges[-1, -1]))

    def quantile(self, prob: Array) -> Array:
        """Rough quantiles."""
        return np.interp(prob, np.cumsum(self.masses) / self.masses.sum(), self.cells[0][:, -1])


def fit_grid(density: Density, *, comb: bool = True, strict: bool = True) -> DensityGrid:
    """Scan every order of magnitude, climb each peak, then split cells until they are nearly flat.

    In log space even a narrow, distant mode shows on a coarse grid as a rise towards it. `comb`
    also looks between the grid's points, until a fresh look finds nothing of weight. A normalised
    density is spared that if its total shows that none is missing. With `strict`, a density that
    the grid cannot do justice to is an error.
    """
    with np.errstate(all="ignore"):
        found, unseen = _resolve(density, *_scan(density), MOST_PEAKS), 0.0
        if strict:
            _vet(found)
        whole = density.normalised and abs(found.log_total) < _MOST_UNSEEN
        for turn in range(_MOST_COMBS if comb and not whole else 0):
            new, unseen = _comb(found, turn)
            if len(new):
                x, y = _extend(density, found.x, found.y, new)
                found = _resolve(density, x, y, MOST_PEAKS + len(new))
            if not unseen > _MOST_UNSEEN:
                break
        if strict:
            _vet(found)
            _require_whole(found, unseen)
    return found


def maximise(function: Curve, x: Array) -> tuple[float, float]:
    """Where a function is highest, and its value, climbing from every peak on the grid `x`."""

    def defined(at: Array) -> Array:
        return np.asarray(np.fmax(function(at.ravel()), -np.inf).reshape(at.shape))

    with np.errstate(all="ignore"):
        y = defined(x)
        peaks, heights = _climb(defined, x, y, 1e-13, MOST_PEAKS)
    x, y = np.append(x, peaks), np.append(y, heights)
    return float(x[y.argmax()]), float(y.max())


@cache
def _round_numbers(far: bool) -> Array:
    """Numbers of three digits at everyday sizes, where modes tend to be put, and fewer beyond."""

    def decades(first: float, last: float, step: float) -> Array:
        powers = 10.0 ** np.arange(round(math.log10(first)), round(math.log10(last)))
        return np.outer(powers, np.arange(100, 1000, step)).ravel() / 100

    parts = [decades(FINEST, 1e-20, 300), decades(1e-20, 1e-2, 20), decades(1e-2, 1e7, 1)]
    sizes = np.concatenate([decades(NEAR, FAR, 50)] if far else [*parts, decades(1e7, NEAR, 10)])
    return np.concatenate([-sizes[::-1], [0.0], sizes])


def _ladder(centre: float) -> Array:
    """Points on both sides of `centre`, at every distance from one float to its own size."""
    steps = abs(centre) * _rungs()
    return np.concatenate([centre - steps[::-1], [centre], centre + steps])


@cache
def _rungs() -> Array:
    return np.geomspace(1e-16, 1, 400)


def _scan(density: Density) -> tuple[Array, Array]:
    x = y = np.empty(0)
    ladders = map(_ladder, [*density.ends, *density.landmarks])
    even = np.linspace(density.low, density.high, 2001) if len(density.ends) == 2 else x
    x, y = _extend(density, x, y, _round_numbers(False), even, *ladders)
    # Formulas often lose all their digits at huge x, so go there only if the mass leads there.
    weight = y + np.log(np.abs(x))
    if weight[np.abs(x) > NEAR / 2].max(initial=-np.inf) >= weight.max() + math.log(NEGLIGIBLE):
        x, y = _extend(density, x, y, _round_numbers(True))
    if y.max() == -np.inf:
        raise ValueError(f"the log density is not finite at any of {len(x):,} points; {HINT}")
    return x, y


def _resolve(density: Density, x: Array, y: Array, most_peaks: int) -> DensityGrid:
    values, seen = partial(_values, density), set[float]()
    for _ in range(3):  # a close look around one peak can reveal its neighbours
        peaks, heights = _climb(values, x, y, 1e-10, most_peaks)
        highest = [peak for peak in peaks[np.argsort(-heights)[:8]] if peak not in seen]
        seen.update(peaks)
        x, y = _extend(density, x, y, peaks, *map(_ladder, highest))
        if not highest:
            break
    x, y = _extend(density, x, y, *_subdivisions(density, x, y))
    x, y = _extend(density, x, y, _climb(values, x, y, 1e-10, most_peaks)[0])
    return DensityGrid(density, x, y)


def _comb(found: DensityGrid, turn: int) -> tuple[Array, float]:
    """Fresh points that the grid did not foresee, and the share of the mass it had all wrong."""
    new, unseen = [], 0.0
    for rows in _teeth(found, turn):
        x = np.concatenate(rows)
        widths = np.concatenate([np.gradient(row) for row in rows]) / _PASSES
        y = _values(found.density, x)
        right = np.searchsorted(found.x, x).clip(1, len(found.x) - 1)
        ends = found.y[right - 1], found.y[right]
        foreseen = np.clip(y, np.minimum(*ends), np.maximum(*ends))
        errors = widths * np.abs(np.exp(y - found.log_total) - np.exp(foreseen - found.log_total))
        missed = (np.abs(y - foreseen) > _UNSEEN) & (errors > NEGLIGIBLE)
        unseen += errors[missed].sum()
        hidden = np.intersect1d(_peaks(y), np.flatnonzero(y > foreseen + 1e-3))
        new += [x[missed], x[hidden]]
    return np.concatenate(new), unseen


def _teeth(found: DensityGrid, turn: int) -> Iterator[list[Array]]:
    """Rising rows of points, a pass at a time, each between those of all earlier passes.

    In all, a turn's points are a ten-thousandth of their distance from the median apart. Others lie
    at random in even cells across a finite support, where a regular grid could miss every piece.
    """
    density, rng = found.density, np.random.default_rng(turn)
    low, middle, high = found.quantile(np.array([0.25, 0.5, 0.75]))
    distances = (high - low) * np.exp(np.arange(-3, 14, _PASSES * 1e-4))
    offsets = np.concatenate([-distances[::-1], distances])
    for step in np.arange(_PASSES) + turn * _GOLDEN % 1:
        rows = [middle + offsets * math.exp(step * 1e-4)]
        if len(density.ends) == 2:
            cells = np.arange(_EVEN_POINTS) * _PASSES + int(step)
            shares = (cells + rng.random(_EVEN_POINTS)) / (_EVEN_POINTS * _PASSES)
            rows.append(density.low * (1 - shares) + density.high * shares)
        yield rows


def _peaks(y: Array) -> Array:
    return np.flatnonzero((y[1:-1] > y[:-2]) & (y[1:-1] >= y[2:])) + 1


def _values(density: Density, x: Array) -> Array:
    """A pole has no mass itself, and the points beside it stand for it."""
    y = density(x.ravel()).reshape(x.shape)
    y[y == np.inf] = -np.inf
    return y


def _extend(density: Density, x: Array, y: Array, *points: Array) -> tuple[Array, Array]:
    new = np.concatenate([x[:0], *points])
    if not len(new := new[(new >= density.low) & (new <= density.high)]):
        return x, y
    x, y = np.append(x, new), np.append(y, _values(density, new))
    x = x[order := np.argsort(x, kind="stable")]
    distinct = np.append(True, x[1:] != x[:-1])
    return x[distinct], y[order[distinct]]


def _across(low: Array, high: Array, shares: Array) -> Array:
    return np.asarray(np.minimum(low[:, None] + (high - low)[:, None] * shares, high[:, None]))


def _climb(function: Curve, x: Array, y: Array, flat: float, most: int) -> tuple[Array, Array]:
    """Zoom in on all local peaks at once, until each is `flat` or floats run out."""
    inner = _peaks(y)
    drop = y[inner] - np.minimum(y[inner - 1], y[inner + 1])
    inner, drop = inner[drop > flat], drop[drop > flat]
    inner = inner[np.argsort(-(y[inner] + drop))[:most]]
    peaks, heights, low, high = x[inner], y[inner], x[inner - 1], x[inner + 1]
    active = np.arange(len(inner))
    for _ in range(16):
        if not len(active):
            break
        values = function(points := _across(low, high, _ZOOM))
        best = values.argmax(axis=1)
        rows = np.arange(len(best))
        better = values[rows, best] > heights[active]
        peaks[active[better]] = points[rows, best][better]
        heights[active[better]] = values[rows, best][better]
        step = (high - low) * _ZOOM[1]
        going = (heights[active] - values.min(axis=1) > flat) & (step > np.spacing(np.abs(low)) / 4)
        active, step = active[going], step[going]
        low, high = peaks[active] - step, peaks[active] + step
    return peaks, heights


def _doubt(x: Array, y: Array, top: float) -> tuple[Array, Array]:
    """For the cells along the last axis: the mass their ends leave open, and if they can split."""
    widths = np.diff(x)
    divisible = widths > np.maximum(2 * np.spacing(np.abs(x[..., 1:])), 2 * FINEST)
    return widths * np.abs(np.diff(np.exp(y - top))), divisible


def _subdivisions(density: Density, x: Array, y: Array) -> list[Array]:
    top = y.max()
    total = np.sum(np.diff(x) * np.exp(np.minimum(y[:-1], y[1:]) - top))
    found: list[Array] = []
    x, y = x[None], y[None]
    while sum(map(len, found)) < 200_000:
        doubt, divisible = _doubt(x, y, top)
        # Jumps are pinned down much further, as quadrature cannot see inside them.
        allowed = total * np.where(np.abs(np.diff(y)) > 1, 1e-12, _SLACK)
        if not (split := divisible & (doubt > allowed)).any():
            break
        y = _values(density, x := _across(x[:, :-1][split], x[:, 1:][split], _SPLIT))
        found.append(x[:, 1:-1].ravel())
    return found


def _vet(found: DensityGrid) -> None:
    """Refuse a density that floats cannot represent, or that has no total."""
    x, y, total = found.x, found.y, found.masses.sum()
    beside = x[max(y.argmax() - 3, 0) : y.argmax() + 4]
    if (found.density(beside) == np.inf).sum() > 1:
        raise ValueError(f"the log density overflows to +inf next to x = {found.mode:.6g}")
    if not found.masses[np.abs(found.cells[0][:, 0]) > 1e100].sum() <= 1e-6 * total:
        raise ValueError(
            "the density has no finite total: it has not died away by |x| = 1e100. Is it the log "
            "of the density, and does it need support=(low, high)?"
        )
    doubt, divisible = _doubt(x, y, found.top)
    doubt[divisible] = 0
    if not doubt.max() < 3e-6 * total:
        raise ValueError(
            f"the density's mass is packed closer to x = {x[doubt.argmax()]:.6g} than floats can "
            "resolve, or has no finite total there; sample a shifted or log-transformed variable"
        )
    if abs(found.top) > 1e10:
        raise ValueError(
            f"the log density peaks at {found.top:.3g}, where rounding hides its shape; leave out "
            "its constant terms"
        )


def _require_whole(found: DensityGrid, unseen: float) -> None:
    if unseen > _MOST_UNSEEN:
        raise ValueError(
            f"the density has more pieces than the search can find: after {_MOST_COMBS} rounds it "
            "was still meeting new ones. Sample a narrower support=(low, high) at a time"
        )
    if found.density.normalised and abs(found.log_total) > 1e-3:
        raise ValueError(
            f"the distribution's density integrates to {np.exp(found.log_total):.4g} over the "
            f"places searched, not 1; {HINT}"
        )
