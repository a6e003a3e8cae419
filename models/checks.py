"""Validation of what users pass in. Each error names the argument, the rule and the value."""

import math
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from .aliases import Array, Seed

LARGEST = 1e60  # its fourth power, which the sd of a variance needs, still fits a float


def real(name: str, value: Any) -> float:
    """A finite number."""
    if np.ndim(value) == 0 and hasattr(value, "item"):
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number; got {value!r}")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite; got {value}")
    return float(value)


def positive(name: str, value: Any) -> float:
    """A finite number above zero."""
    if (number := real(name, value)) <= 0:
        raise ValueError(f"{name} must be positive; got {value}")
    return number


def between(name: str, value: Any, low: float, high: float) -> float:
    """A number strictly between two bounds."""
    if not low < (number := real(name, value)) < high:
        raise ValueError(f"{name} must be above {low:g} and below {high:g}; got {value}")
    return number


def scale(name: str, value: Any) -> float:
    """A positive number whose powers neither overflow nor underflow."""
    return between(name, positive(name, value), 1 / LARGEST, LARGEST)


def whole(name: str, value: Any, least: int = 1) -> int:
    """A whole number; 1e6 counts as one."""
    if not real(name, value).is_integer() or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}; got {value}")
    return int(value)


def require_each(name: str, values: Array, holds: Array, rule: str) -> None:
    """Name the first element that breaks a rule."""
    if not holds.all():
        index = np.unravel_index(np.argmin(holds), values.shape)
        where = f"[{', '.join(map(str, index))}]" if index else ""
        raise ValueError(f"{name} must be {rule}; got {name}{where} = {values[index]}")


def finite_array(name: str, values: Any) -> Array:
    """A private, read-only float copy of a list or a NumPy, pandas or xarray object."""
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values; remove or fill them")
    if hasattr(values, "data_vars"):
        values = values.to_dataarray().squeeze()
    try:
        if (kind := np.asarray(values).dtype).kind in "cmM":
            raise TypeError(f"got {kind}")
        array = np.array(values, dtype=float, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from None
    if array.size == 0:
        raise ValueError(f"{name} is empty")
    require_each(name, array, np.isfinite(array), "finite, with no missing values")
    require_each(name, array, np.abs(array) < LARGEST, f"below {LARGEST:g} in size (rescale it)")
    array.flags.writeable = False
    return array


def vector(name: str, values: Any) -> Array:
    """One sequence of finite numbers; a table of one row or column counts as one."""
    array = finite_array(name, values)
    if array.size != max(array.shape, default=1):
        raise ValueError(f"{name} must be one sequence of numbers; got shape {array.shape}")
    return array.reshape(-1)


def repeatable(rng: Seed) -> Seed:
    """`rng`, or in place of None a fresh seed that is short enough to be typed again."""
    return int(np.random.default_rng().integers(10**9)) if rng is None else rng


def seed_number(rng: Seed) -> int | None:
    """The seed to quote in a result, if it was a number."""
    return int(rng) if isinstance(rng, int | np.integer) else None


def generator(rng: Seed) -> np.random.Generator:
    """A generator that can spawn others, for a seed, any of NumPy's generators or None."""
    if isinstance(rng, np.random.RandomState):
        return _seeded_by(rng.bytes)
    try:
        made = np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise ValueError(
            f"the seed (rng) must be a non-negative whole number or a Generator; got {rng!r}"
        ) from None
    spawns = isinstance(made.bit_generator.seed_seq, np.random.SeedSequence)  # not Philox(key=1)
    return made if spawns else _seeded_by(made.bytes)


def _seeded_by(random_bytes: Callable[[int], bytes]) -> np.random.Generator:
    return np.random.default_rng(int.from_bytes(random_bytes(16)))
