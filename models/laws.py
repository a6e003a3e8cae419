"""SciPy's distributions: recognising them, and drawing from them.

SciPy has two generations of objects, and multivariate and circular ones with habits of their own.
`as_law` brings each to the methods of a frozen distribution, and `draw` to one rule for shapes.
"""

import math
from typing import Any

import numpy as np
from scipy import stats

from .aliases import Array, Distribution, Size

_CIRCULAR = "vonmises", "vonmises_line", "wrapcauchy"  # SciPy wraps their draws around a circle


class _Modern:
    """One of SciPy's newer objects, under the method names of a frozen distribution."""

    def __init__(self, law: Any) -> None:
        self.law = law
        self.cdf, self.sf, self.ppf, self.support = law.cdf, law.ccdf, law.icdf, law.support
        # Both kinds have `pdf` and `pmf`. A discrete one's `pdf` is infinite or zero everywhere.
        median = law.median()
        if np.all((law.pdf(median) == np.inf) & (law.pdf(median + 0.5) == 0)):
            self.pmf, self.logpmf = law.pmf, law.logpmf
        else:
            self.pdf, self.logpdf = law.pdf, law.logpdf

    def rvs(self, size: Size, random_state: np.random.Generator) -> Any:
        batch = np.ndim(self.support()[0])
        return self.law.sample(size[: len(size) - batch], rng=random_state)

    def stats(self, moments: str) -> tuple[Any, Any]:
        return self.law.mean(), self.law.variance()


def is_distribution(value: object) -> bool:
    return not isinstance(value, type) and (hasattr(value, "rvs") or hasattr(value, "icdf"))


def as_law(value: Any, name: str = "the distribution") -> Distribution:
    """Any SciPy distribution, with the methods of a frozen one."""
    if not is_distribution(value):
        raise TypeError(
            f"{name} must be a SciPy distribution, such as scipy.stats.t(3); got {value!r:.80}"
        )
    if hasattr(value, "icdf"):
        return _Modern(value)
    if _family(value) == "vonmises":  # whose density repeats along the whole line
        return stats.vonmises_line(*value.args, **value.kwds)
    return value


def _family(law: Distribution) -> str | None:
    return getattr(getattr(law, "dist", None), "name", None)


def is_univariate(law: Distribution) -> bool:
    """Whether it has quantiles. Its parameters may still be arrays, for independent elements."""
    return hasattr(law, "ppf")


def is_discrete(law: Distribution) -> bool:
    family = getattr(law, "dist", law)  # a frozen one has both `logpdf` and `logpmf`
    return hasattr(family, "logpmf")


def is_scalar_continuous(law: Distribution) -> bool:
    return is_univariate(law) and not is_discrete(law) and np.ndim(law.support()[0]) == 0


def bounds(law: Distribution, shape: Size) -> tuple[Any, Any]:
    """The least and greatest value of each element. Multivariate laws do not state theirs."""
    if is_univariate(law):
        return law.support()  # type: ignore[no-any-return]
    kind = type(law).__name__.removesuffix("_frozen")
    if kind in ("wishart", "invwishart") and shape:
        return np.where(np.eye(shape[0]), 0, -np.inf), np.inf
    if kind == "normal_inverse_gamma":
        return np.array([-np.inf, 0]), np.inf
    positive = is_discrete(law) or kind in ("dirichlet", "wishart", "invwishart")
    return 0 if positive else -np.inf, 1 if kind == "dirichlet" else np.inf


def onto_support(law: Distribution, values: Array) -> Array:
    """Angles moved by whole turns to where a circular law's CDF expects them; others unchanged."""
    if _family(law) not in _CIRCULAR:
        return values
    low, high = law.support()
    turn = np.maximum(high - low, math.tau)
    return np.asarray(values - turn * np.rint((values - (low + high) / 2) / turn))


def draw(law: Distribution, size: Size, rng: np.random.Generator) -> Array:
    """Draws shaped (*size, ...) from what `as_law` gave."""
    if is_univariate(law):
        shape = size + np.shape(law.support()[0])
        return onto_support(law, np.asarray(law.rvs(size=shape, random_state=rng)))

    def rows(count: int, rng: np.random.Generator) -> Array:
        values = law.rvs(size=count, random_state=rng)
        return np.stack(values, axis=-1) if isinstance(values, tuple) else np.asarray(values)

    # Multivariate ones drop or keep an axis of length 1 as they please.
    shape = rows(2, np.random.default_rng(0)).shape[1:]
    return (rows(count, rng) if (count := math.prod(size)) else np.empty(0)).reshape(size + shape)
