"""Distributions and arrays in a line of text."""

from typing import Any

import numpy as np

from .aliases import Distribution

NOTATION = {
    "N": "N(mean, variance)",
    "Gamma": "Gamma(shape, rate)",
    "InverseGamma": "InverseGamma(shape, scale)",
}
# What multivariate distributions, and those of our own, call their parameters.
_ATTRIBUTES = "mean", "cov", "alpha", "df", "scale", "n", "p", "probabilities"


def brief(value: Any, digits: int = 5) -> str:
    """A number, a short vector, or the size and range of anything larger."""
    array = np.asarray(value)
    if array.dtype.kind not in "fiu" or not array.size:
        return str(value)
    if array.ndim == 0:
        return f"{array:.{digits}g}"
    if array.ndim == 1 and array.size <= 4:
        return f"[{', '.join(brief(each, digits) for each in array)}]"
    low, high = brief(array.min(), digits), brief(array.max(), digits)
    span = f"of {low}" if low == high else f"from {low} to {high}"
    return f"<{' x '.join(map(str, array.shape))} values {span}>"


def parameters(law: Distribution) -> tuple[str, dict[str, Any]]:
    """A law's family and parameters: those of `NOTATION` for its families, and else SciPy's."""
    if parts := getattr(law, "laws", None):  # several of one family, end to end
        families, values = zip(*map(parameters, parts), strict=True)
        return families[0], {key: np.array([each[key] for each in values]) for key in values[0]}
    if not hasattr(law, "dist"):
        found = {key: getattr(law, key, None) for key in _ATTRIBUTES}
        family = type(law).__name__.strip("_").removesuffix("_frozen")
        return family, {key: x for key, x in found.items() if x is not None and not callable(x)}
    names = [*(law.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
    given = dict(zip(names, law.args, strict=False)) | law.kwds
    given = {name: np.asarray(given[name]) for name in names if name in given}
    loc, scale = given.get("loc", 0.0), given.get("scale", 1.0)
    match law.dist.name:
        case "norm":
            return "N", {"mean": loc, "variance": scale**2}
        case "gamma" if not np.any(loc):
            return "Gamma", {"shape": given["a"], "rate": 1 / scale}
        case "invgamma" if not np.any(loc):
            return "InverseGamma", {"shape": given["a"], "scale": scale}
    return law.dist.name, given


def describe(law: Distribution) -> str:
    """A law as it is written.

    >>> from scipy import stats
    >>> describe(stats.norm(5, 0.2)), describe(stats.t(3, scale=[1, 2]))
    ('N(5, 0.04)', 't(df=3, scale=[1, 2])')
    """
    family, values = parameters(law)
    named = family not in NOTATION
    words = ", ".join(f"{key}=" * named + brief(value) for key, value in values.items())
    return f"{family}({words})" if words else family
