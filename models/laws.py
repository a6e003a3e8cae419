"""SciPy's distributions: recognising them, and drawing from them."""

from typing import Any

import numpy as np

from .aliases import Array


def draws_from(law: Any, size: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Draws shaped (*size, ...) from a frozen SciPy distribution, univariate or not."""
    if hasattr(law, "ppf"):
        return np.asarray(law.rvs(size=size + np.shape(law.support()[0]), random_state=rng))
    # Multivariate ones drop or keep an axis of length 1 as they please.
    count = int(np.prod(size))
    shape = np.shape(law.rvs(size=2, random_state=0))[1:]
    flat = law.rvs(size=count, random_state=rng) if count else np.empty(0)
    return np.reshape(flat, size + shape)
