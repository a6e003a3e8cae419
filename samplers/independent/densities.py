"""Users' densities and distributions, wrapped as functions on arrays."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from truedraw.models import Model, checks, laws
from truedraw.models.aliases import Array, Distribution

from ..runtime.compiled import Function
from ..runtime.plain import value_or_nan

type Curve = Callable[[Array], Array]

_QUANTILES = np.array([0.001, 0.1, 0.3, 0.5, 0.7, 0.9, 0.999])


@dataclass(frozen=True)
class Density:
    """A log density on the open interval (low, high). `landmarks` are points worth a close look.

    NaN means zero density, so that `np.log(x) - x` needs no guard for negative x.
    """

    function: Curve
    low: float = -math.inf
    high: float = math.inf
    landmarks: tuple[float, ...] = ()
    normalised: bool = False

    def __call__(self, x: Array) -> Array:
        with np.errstate(all="ignore"):
            if not self.ends or ((inside := (x > self.low) & (x < self.high)).all()):
                return np.asarray(np.fmax(self.function(x), -np.inf))
            values = np.full(len(x), -np.inf)
            if inside.any():
                values[inside] = np.fmax(self.function(x[inside]), -np.inf)
            return values

    @property
    def ends(self) -> list[float]:
        """The finite ends of the support."""
        return [end for end in (self.low, self.high) if math.isfinite(end)]


def as_density(target: Any, support: Any = None, near: Any = None) -> Density:
    """A SciPy distribution or a log density of one variable, cut down to `support`."""
    low, high = (-math.inf, math.inf) if support is None else interval("support", support)
    landmarks = () if near is None else tuple(checks.vector("near", near))
    if not laws.is_distribution(target):
        if not callable(target) or isinstance(target, type | Model):
            raise TypeError(
                f"target must be a SciPy distribution or a log density; got {target!r:.80}"
            )
        return Density(on_arrays(target, "the log density"), low, high, landmarks)
    if not laws.is_scalar_continuous(law := laws.as_law(target)):
        raise TypeError(f"a continuous distribution of one variable is needed; got {target!r:.80}")
    first, last = map(float, law.support())
    if not first < last:
        raise ValueError("the distribution's parameters are invalid: SciPy gives it no support")
    quantiles = law.ppf(_QUANTILES)
    return Density(
        _lean_logpdf(law, quantiles),
        max(low, first),
        min(high, last),
        (*landmarks, *quantiles[np.isfinite(quantiles)]),
        normalised=low <= first and last <= high,
    )


def interval(name: str, value: Any) -> tuple[float, float]:
    """Two numbers in rising order, which may be infinite."""
    try:
        low, high = map(float, value)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be a pair of numbers; got {value!r:.80}") from None
    if not low < high:
        raise ValueError(f"{name} must be (low, high) with low < high; got {value!r}")
    return low, high


def _lean_logpdf(frozen: Distribution, trial: Array) -> Curve:
    """`logpdf` without SciPy's argument handling, which costs several times the formula."""
    with suppress(Exception):  # whatever the reason, the public method will do
        names = (frozen.dist.shapes or "").replace(",", " ").split()
        given = dict(zip([*names, "loc", "scale"], frozen.args, strict=False)) | frozen.kwds
        loc, scale = given.get("loc", 0.0), given.get("scale", 1.0)

        def lean(x: Array) -> Array:
            shapes = [np.broadcast_to(given[name], x.shape) for name in names]
            values = frozen.dist._logpdf((x - loc) / scale, *shapes)
            return np.asarray(values - math.log(scale))

        with np.errstate(all="ignore"):
            if lean(trial).shape == trial.shape and np.allclose(lean(trial), frozen.logpdf(trial)):
                return lean
    return lambda x: np.asarray(frozen.logpdf(x))


def on_arrays(function: Function, name: str) -> Curve:
    """One value for each point, from a function of arrays or of single points.

    NumPy's integers overflow in silence, so whole numbers are passed as floats. A function that
    refuses those, as an index does, gets Python's integers, and NumPy's only as a last resort.
    """
    if not callable(function):
        raise TypeError(f"{name} must be a function; got {function!r:.80}")
    curves = {kind: _pointwise(function, name) for kind in (float, object, int)}

    def evaluate(x: Array) -> Array:
        if x.dtype.kind not in "iu":
            return curves[float](x)
        for kind in float, object:
            with suppress(Exception):
                return curves[kind](x.astype(kind))
        return curves[int](x)

    return evaluate


def _pointwise(function: Function, name: str) -> Curve:
    """The first call settles whether the function takes arrays.

    Taking one proves nothing, since a function that sums over its argument does that too, so the
    values must also match those of points given alone.
    """
    chosen: Curve | None = None

    def together(x: Array) -> Array:
        return np.asarray(function(x.copy())).astype(float, casting="same_kind", copy=False)

    def alone(point: Any) -> float:
        if isinstance(value := value_or_nan(function, point), float):
            return value
        if (array := np.asarray(value)).size != 1 or array.dtype.kind not in "biuf":
            raise TypeError(f"{name} must return one real number a point; got {value!r:.80}")
        return float(array.item())

    def one_by_one(x: Array) -> Array:
        return np.fromiter(map(alone, x.copy()), float, len(x))

    def evaluate(x: Array) -> Array:
        nonlocal chosen
        if chosen is None:
            with suppress(Exception):  # a real fault is raised again, point by point
                values = together(x)
                trial = {0, len(x) // 3, len(x) - 1, int(np.argmax(np.fmax(values, -np.inf)))}
                singly = np.hstack([together(x[i : i + 1]) for i in trial])
                if values.shape == (len(x),) and np.allclose(
                    values[list(trial)], singly, rtol=1e-9, atol=0, equal_nan=True
                ):
                    chosen = together
                    return values
            chosen = one_by_one
        return np.atleast_1d(chosen(x))  # SciPy squeezes a single point

    return evaluate
