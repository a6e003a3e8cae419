"""How draws were rounded, or lost to underflow, so that the reference can suffer the same."""

from dataclasses import dataclass

import numpy as np

from truedraw.models.checks import Array

_DIGITS = 12  # rounding finer than this is no different from floating-point noise
_TINY = 1e-290


@dataclass(frozen=True)
class Censoring:
    """One row a parameter: values are multiples of `unit` with at most `digits` digits.

    Values below `floor` became zero, and `noise` is the relative error of the arithmetic.
    """

    unit: Array
    digits: Array
    floor: Array
    noise: Array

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
            if self.noise[row] > 1e-10:
                x[:] = x.astype(np.float32)
            if self.unit[row] or np.isfinite(self.digits[row]):
                step = np.maximum(self.unit[row], _digit_unit(x, self.digits[row]))
                x[:] = np.where(step > 0, np.rint(x / np.maximum(step, _TINY)) * step, x)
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
    return np.asarray(((np.abs(ratio - np.rint(ratio)) <= slack) & (slack < 0.25)).all(axis=1))


def detect(values: Array) -> Censoring:
    """Read the rounding off draws shaped (row, chain, draw)."""
    flat = values.reshape(len(values), -1)
    picked = flat[:, np.linspace(0, flat.shape[1] - 1, 200).astype(int)]
    with np.errstate(all="ignore"):
        single = (picked == picked.astype(np.float32)).all(axis=1, keepdims=True)
        noise = np.where(single, 2.0**-23, 2.0**-50)
        unit, digits = np.zeros_like(noise), np.full_like(noise, np.inf)
        # Most draws are not rounded at all, which one test shows.
        finest = _digit_unit(picked, np.array(_DIGITS))
        for row in np.flatnonzero(single[:, 0] | _multiples(picked, finest, np.array(2.0**-50))):
            unit[row], digits[row] = _rounding(flat[row])
        exact = _multiples(picked, unit, np.array(2.0**-50)) & (unit[:, 0] > 1e-6)
        noise[exact & (np.abs(picked).max(axis=1) < 1e5 * unit[:, 0])] = 2.0**-50
    floor = np.full_like(noise, _TINY)
    for row in np.flatnonzero((flat == 0).any(axis=1)):
        # Samplers underflow at different depths: 1e-308, 1e-45 in single precision, 1e-16 by 1 - x.
        sizes = np.abs(flat[row])
        smallest = sizes[sizes > 0].min(initial=np.inf)
        floor[row] = np.clip(1e3 * smallest, _TINY, 1e-12 * (sizes.max() or 1.0))
    return Censoring(unit, digits, floor, noise)


def _rounding(values: Array) -> tuple[float, float]:
    """The coarsest unit, and the fewest significant digits, that fit every value."""
    distinct = np.unique(values[:: max(1, len(values) // 20_000)])
    distinct = distinct[np.abs(distinct) > _TINY][None]
    if distinct.size == 0:
        return 0.0, np.inf
    single = (distinct == distinct.astype(np.float32)).all()
    top = np.floor(np.log10(np.abs(distinct).max()))
    # A few values are multiples of 5 or 2 by chance, so such units need many in support.
    factors = (10, 5, 2.5, 2, 1.25) if distinct.size >= 6 else (10,)
    units = [f * 10.0 ** (top - k) for k in range(1, _DIGITS + 1) for f in factors]
    for noise in (2.0**-50, 2.0**-23)[: 1 + single]:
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
    if distinct.size < 6:  # too few values to show a unit above 1, or a limit on digits
        return min(unit, 1.0), np.inf
    return unit, digits
