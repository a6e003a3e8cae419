"""Plain Monte Carlo integration, and control variates."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import stats

from truedraw.models import checks, laws
from truedraw.models.aliases import Array, Seed

from ..independent.densities import interval, on_arrays
from ..runtime.compiled import Function
from .estimates import Estimate, Moments, Reading, accumulate, require_finite

type Control = tuple[Function, float]


def integrate(
    function: Function,
    over: Any,
    *,
    controls: Control | Sequence[Control] = (),
    coefficients: Any = None,
    draws: int = 10_000,
    prob: float = 0.9,
    rng: Seed = None,
    progressbar: bool = False,
) -> Estimate:
    """A function's integral over `(low, high)`, or its mean under a SciPy distribution.

    A control is a pair: a function c, and its exact integral or mean C. With controls the estimate
    averages f - sum of coefficient (c - the mean of c). The coefficients are fitted by least
    squares unless given. For a function that is only ever 0 or 1 the interval is Clopper and
    Pearson's, which gives an upper bound even if no draw hits.

    >>> result = integrate(lambda x: np.exp(-x) / (1 + x**2), (0, 1),
    ...                    controls=(lambda x: 1 - x, 0.5), rng=1)
    >>> abs(result.estimate - 0.524797) < 5 * result.standard_error, result.gain > 50
    (True, True)
    """
    distribution, volume = _measure(over)
    pairs = _pairs(controls)
    names = ["the function", *(f"controls[{i}]" for i in range(len(pairs)))]
    curves = list(map(on_arrays, [function, *(control for control, _ in pairs)], names))
    known = np.array([0, *(checks.real("a control's integral", exact) for _, exact in pairs)])
    fixed = None if coefficients is None else checks.vector("coefficients", coefficients)
    if fixed is not None and len(fixed) != len(pairs):
        raise ValueError(f"coefficients must be one a control ({len(pairs)}); got {len(fixed)}")
    generator, moments = checks.generator(rng), Moments(len(curves))
    hits, indicator = 0, not pairs

    def sample(size: int) -> tuple[Array, Array]:
        nonlocal hits, indicator
        x = laws.draw(distribution, (size,), generator)
        rows = np.array([require_finite(n, f(x), x) for n, f in zip(names, curves, strict=True)])
        if indicator := indicator and bool(((rows == 0) | (rows == 1)).all()):
            hits += int(rows.sum())
        return rows * volume - known[:, None], np.zeros(len(rows))

    def read(moments: Moments) -> Reading:
        # With fixed coefficients a control can be the largest term, and then sets the unit.
        log_unit = moments.log_unit[0] if fixed is None else moments.log_unit.max()
        units = np.exp(moments.log_unit - log_unit)
        slopes = _fitted(moments) if fixed is None else np.append(1, -fixed) * units
        plain = slopes[0] ** 2 * moments.products[0, 0] / (moments.count - 1)
        fitted = len(pairs) if fixed is None else 0
        return Reading(float(slopes @ moments.mean), log_unit, slopes, float(plain), fitted=fitted)

    result = accumulate(sample, read, moments, draws=draws, prob=prob, progressbar=progressbar)
    if indicator:
        return _counted(result, hits, volume)
    _require_honest(moments, known)
    if fixed is None:
        slopes = _fitted(moments)[1:]
        fixed = -slopes * np.exp(np.where(slopes, moments.log_unit[0] - moments.log_unit[1:], 0))
    return replace(result, coefficients=tuple(fixed.tolist()))


def _measure(over: Any) -> tuple[Any, float]:
    """The distribution to draw from, and the factor that turns a mean into the answer."""
    if laws.is_distribution(over):
        return laws.as_law(over), 1.0
    low, high = interval("over, unless it is a SciPy distribution,", over)
    if not np.isfinite(high - low):
        raise ValueError(
            f"over must be a finite interval; got {over!r}. Give a SciPy distribution, and divide "
            "the function by its density"
        )
    return stats.uniform(low, high - low), high - low


def _pairs(controls: Any) -> Sequence[Control]:
    if isinstance(controls, tuple | list):
        pairs: Sequence[Any] = [controls] if controls and callable(controls[0]) else controls
        if all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
            return pairs
    raise TypeError(
        f"controls must be (function, its exact integral) or a list of them; got {controls!r:.80}"
    )


def _fitted(moments: Moments) -> Array:
    """1, then minus the least-squares coefficients. Constant or repeated controls do no harm."""
    if len(moments.mean) == 1:
        return np.ones(1)
    products = moments.products
    spread = np.sqrt(np.diag(products)[1:])
    inverse = np.divide(1, spread, np.zeros_like(spread), where=spread**2 > 1e-26 * moments.count)
    correlations = products[1:, 1:] * np.outer(inverse, inverse)
    solution = np.linalg.lstsq(correlations, products[0, 1:] * inverse, rcond=1e-12)[0]
    return np.append(1, -solution * inverse)


def _require_honest(moments: Moments, known: Array) -> None:
    """A control's wrong integral would pass straight into the estimate."""
    errors = np.sqrt(np.diag(moments.products)) / moments.count
    wrong = (np.abs(moments.mean) > 8 * errors) & (errors > 1e-13)
    if moments.count >= 100 and wrong[1:].any():
        i = 1 + wrong[1:].argmax()
        unit = np.exp(moments.log_unit[i])
        raise ValueError(
            f"controls[{i - 1}] is said to integrate to {known[i]:.6g}, but the draws give "
            f"{known[i] + moments.mean[i] * unit:.6g} ± {errors[i] * unit:.2g}"
        )


def _counted(result: Estimate, hits: int, volume: float) -> Estimate:
    """The exact interval for a probability."""
    misses, tail = result.draws - hits, (1 - result.prob) / 2
    low = volume * float(stats.beta.ppf(tail, hits, misses + 1)) if hits else 0.0
    high = volume * float(stats.beta.isf(tail, hits + 1, misses)) if misses else volume
    if not hits:
        doubt = f"no draw hit, so there is only an upper bound: {high:.3g}, if a hit counts as 1"
        result = replace(result, doubts=(doubt,))
    return replace(result, interval=(low, high))
