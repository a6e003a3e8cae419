"""How draws were rounded, or lost to underflow, so that the reference can suffer the same."""

from dataclasses import dataclass, replace

import numpy as np

from truedraw.models.aliases import Array

_DIGITS = 12  # rounding finer than this is no different from floating-point noise
_TINY = 1e-290  # below this a double is about to underflow
DOUBLE_NOISE, SINGLE_NOISE = 2.0**-50, 2.0**-23  # relative errors of a few operations
LARGEST_COUNT = 1000  # whole numbers below this are counts, which nobody rounds
FINEST_DISCRETE = 0.1  # in sds; a whole unit finer than this may be rounding of a large value
SHORT_NUMBER = 1e5  # in units of its rounding
ALIKE_GAPS, ALIKE_SHARE = 0.1, 0.2  # continuous draws have such gaps 1 time in 20
OWN_GAPS, OWN_SHARE = 1.5, 0.9  # gaps this many steps wide are not those of plain rounding
FEWEST_DISTINCT = 6  # fewer values share a factor, or have few digits, by chance
SURE_MULTIPLE = 0.25  # of a unit; with more noise than this, anything looks like a multiple
SHALLOWEST_UNDERFLOW = 1e-12  # of the largest value; zeros above that are no underflow
UNDERFLOW_MARGIN = 1e3  # over the least value seen, which is a little above the true floor
LATTICE_REPEATS = 4  # among 200 values; fewer do not suggest that they lie on a lattice
RESAMPLED_SHARE = 0.4  # of values that recur; a chain's own ties stay far below it
CONSTANT_NOISE = 1e-14  # relative; a variable that moves less is a constant
CONSTANT_DIGITS = 1e-3  # relative rounding of a constant that counts as one sd: four digits pass


@dataclass(frozen=True)
class Censoring:
    """One row a parameter: values are multiples of `unit` with at most `digits` digits.

    Values below `floor` became zero, and `noise` is the relative error of the arithmetic.
    `lattices` has the values of any row that was rounded and then transformed.
    """

    unit: Array
    digits: Array
    floor: Array
    noise: Array
    lattices: dict[int, Array]

    def given(self, reference: Array) -> "Censoring":
        """Small counts are never rounded: a chain that skips the odd ones is simply wrong."""
        flat = reference.reshape(len(reference), -1)[:, :2000]
        return self._without(((flat == np.rint(flat)) & (np.abs(flat) < LARGEST_COUNT)).all(axis=1))

    def of_reference(self, values: Array) -> "Censoring":
        """A reference with few values is taken to be discrete, unless its unit is a fraction."""
        sd = values.std(axis=(1, 2))
        return self._without(
            (sd == 0) | ((self.unit[:, 0] >= 1) & (self.unit[:, 0] > FINEST_DISCRETE * sd))
        )

    def _without(self, rows: Array) -> "Censoring":
        return replace(
            self,
            unit=np.where(rows[:, None], 0.0, self.unit),
            digits=np.where(rows[:, None], np.inf, self.digits),
            lattices={row: points for row, points in self.lattices.items() if not rows[row]},
        )

    def half_step(self, values: Array) -> Array:
        """How far each value (row, ...) may be from what it stands for."""
        flat = values.reshape(len(values), -1)
        step = np.maximum(self.unit, _digit_unit(flat, self.digits))
        reach = np.maximum(step / 2, self.noise * np.abs(flat))
        reach = np.where(np.abs(flat) < self.floor, np.maximum(reach, self.floor), reach)
        return np.reshape(reach, values.shape)

    def apply(self, values: Array) -> Array:
        """Censor other values (row, ...) in the same way."""
        flat = values.reshape(len(values), -1).copy()
        for row, x in enumerate(flat):
            if self.noise[row] == SINGLE_NOISE:
                x[:] = x.astype(np.float32)
            if self.unit[row] or np.isfinite(self.digits[row]):
                step = np.maximum(self.unit[row], _digit_unit(x, self.digits[row]))
                x[:] = np.where(step > 0, np.rint(x / np.maximum(step, _TINY)) * step, x)
            if (points := self.lattices.get(row)) is not None:
                nearest = points[((points[1:] + points[:-1]) / 2).searchsorted(x)]
                x[:] = np.where((x < points[0]) | (x > points[-1]), x, nearest)
            x[np.abs(x) < self.floor[row]] = 0
            # A probability beside tiny ones is 1, give or take each sampler's own rounding.
            x[np.abs(x - 1) < 8 * self.noise[row]] = 1
        return flat.reshape(values.shape)


def _digit_unit(values: Array, digits: Array) -> Array:
    exponent = np.floor(np.log10(np.maximum(np.abs(values), _TINY)))
    return np.asarray(10.0 ** (exponent + 1 - digits))


def _multiples(values: Array, unit: Array, noise: Array) -> Array:
    """Whether each row holds only multiples of its unit, and rounding noise could not fake that."""
    ratio = values / unit
    slack = noise * np.abs(ratio)
    return np.asarray(
        ((np.abs(ratio - np.rint(ratio)) <= slack) & (slack < SURE_MULTIPLE)).all(axis=1)
    )


def detect(values: Array) -> Censoring:
    """Read the rounding off draws shaped (row, chain, draw)."""
    flat = values.reshape(len(values), -1)
    picked = flat[:, np.linspace(0, flat.shape[1] - 1, 200).astype(int)]
    with np.errstate(all="ignore"):
        single = (picked == picked.astype(np.float32)).all(axis=1, keepdims=True)
        noise = np.where(single, SINGLE_NOISE, DOUBLE_NOISE)
        unit, digits = np.zeros_like(noise), np.full_like(noise, np.inf)
        # Most draws are not rounded at all, which one test shows.
        finest = _digit_unit(picked, np.array(_DIGITS))
        for row in np.flatnonzero(
            single[:, 0] | _multiples(picked, finest, np.array(DOUBLE_NOISE))
        ):
            unit[row], digits[row] = _rounding(flat[row])
        exact = _multiples(picked, unit, np.array(DOUBLE_NOISE)) & (unit[:, 0] > 8 * SINGLE_NOISE)
        # Short numbers such as 0.5 fit single precision without having been stored in it.
        noise[exact & (np.abs(picked).max(axis=1) < SHORT_NUMBER * unit[:, 0])] = DOUBLE_NOISE
    floor = np.full_like(noise, _TINY)
    for row in np.flatnonzero((flat == 0).any(axis=1)):
        # Samplers underflow at different depths: 1e-308, 1e-45 in single precision, 1e-16 by 1 - x.
        sizes = np.abs(flat[row])
        smallest = sizes[sizes > 0].min(initial=np.inf)
        floor[row] = np.clip(
            UNDERFLOW_MARGIN * smallest, _TINY, SHALLOWEST_UNDERFLOW * (sizes.max() or 1.0)
        )
    lattices = {}
    repeats = (np.diff(np.sort(picked, axis=1), axis=1) == 0).sum(axis=1) > LATTICE_REPEATS
    for row in np.flatnonzero(repeats):
        points = np.unique(flat[row])
        step = np.maximum(unit[row], _digit_unit(points[1:], digits[row]))
        if _evenly_spaced(points) and np.mean(np.diff(points) > OWN_GAPS * step) > OWN_SHARE:
            lattices[int(row)] = points
    return Censoring(unit, digits, floor, noise, lattices)


def _evenly_spaced(points: Array) -> bool:
    """Whether neighbouring gaps are alike, by three standard errors more than chance allows."""
    gaps = np.diff(points)
    alike = np.abs(np.diff(gaps)) < ALIKE_GAPS * gaps[1:]
    return bool(alike.size and alike.mean() > ALIKE_SHARE + 1.5 / np.sqrt(alike.size))


def recurs_irregularly(chains: Array) -> bool:
    """Whether the chains often come back to earlier values that no rounding explains."""
    flat = chains[:, :50_000].ravel()
    points, visits = np.unique(flat[np.append(True, flat[1:] != flat[:-1])], return_counts=True)
    return bool(np.mean(visits > 1) > RESAMPLED_SHARE and not _evenly_spaced(points))


def unify_constants(values: Array, reference: Array) -> tuple[Array, Array]:
    """Where the reference is constant but for noise, remove noise and rounding from both."""
    middle = reference[:, 0, 0].copy()
    for row in np.flatnonzero(np.ptp(reference, axis=(1, 2)) <= CONSTANT_NOISE * np.abs(middle)):
        reference[row] = constant = middle[row]
        unit = _rounding(np.array([constant]))[0]
        reach = max(
            8 * SINGLE_NOISE * abs(constant),
            min(unit / 2, 5 * CONSTANT_DIGITS * abs(constant)) * (unit < 1),
        )
        values[row] = np.where(np.abs(values[row] - constant) <= reach, constant, values[row])
    return values, reference


def blur(before: Array, after: Array) -> Array:
    """Each row's rounding error in its own sds."""
    before, after = (x.reshape(len(x), -1)[:, :20_000] for x in (before, after))
    size = np.maximum(np.abs(before).max(axis=1, keepdims=True), _TINY)
    sd = (before / size).std(axis=1)
    error = np.sqrt(np.square((after - before) / size).mean(axis=1))
    return np.asarray(error / np.where(sd > CONSTANT_NOISE, sd, CONSTANT_DIGITS))


def _rounding(values: Array) -> tuple[float, float]:
    """The coarsest unit, and the fewest significant digits, that fit every value."""
    distinct = np.unique(values[:: max(1, len(values) // 20_000)])
    distinct = distinct[np.abs(distinct) > _TINY][None]
    if distinct.size == 0:
        return 0.0, np.inf
    single = (distinct == distinct.astype(np.float32)).all()
    top = np.floor(np.log10(np.abs(distinct).max()))
    # A few values are multiples of 5 or 2 by chance, so such units need many in support.
    factors = (10, 5, 2.5, 2, 1.25) if distinct.size >= FEWEST_DISTINCT else (10,)
    units = [f * 10.0 ** (top - k) for k in range(1, _DIGITS + 1) for f in factors]
    for noise in (DOUBLE_NOISE, SINGLE_NOISE)[: 1 + single]:
        tolerance = np.array(noise)
        unit = next((u for u in units if _multiples(distinct, np.array(u), tolerance)[0]), 0.0)
        digits = next(
            (
                count
                for count in range(1, _DIGITS + 1)
                if _multiples(distinct, _digit_unit(distinct, np.array(count)), tolerance)[0]
            ),
            np.inf,
        )
        if unit or np.isfinite(digits):
            break
    if (
        distinct.size < FEWEST_DISTINCT
    ):  # too few values to show a unit above 1, or a limit on digits
        return min(unit, 1.0), np.inf
    return unit, digits
