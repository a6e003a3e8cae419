"""Factors that SciPy has no frozen distribution for, with the same methods."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from truedraw.models.aliases import Array, Distribution


@dataclass(frozen=True)
class Categorical:
    """Independent elements, each with a last axis of `probabilities` for low, low + 1, ..."""

    probabilities: Array
    low: int = 0

    def mean(self) -> Array:
        return np.asarray(self.low + self.probabilities @ np.arange(self.probabilities.shape[-1]))

    def rvs(self, size: int = 1, random_state: Any = None) -> Array:
        marks = np.random.default_rng(random_state).random((size, *self.probabilities.shape[:-1]))
        steps = np.moveaxis(self.probabilities.cumsum(axis=-1), -1, 0)[:-1]
        return sum((step <= marks for step in steps), np.full(marks.shape, self.low))

    def logpmf(self, x: Array) -> float:
        """Of one value of all the elements."""
        index = (np.asarray(x, np.int64) - self.low)[..., None]
        return float(np.log(np.take_along_axis(self.probabilities, index, -1)).sum())


@dataclass(frozen=True)
class Stacked:
    """Independent multivariate `laws`, whose values lie end to end in an array of some shape."""

    laws: tuple[Distribution, ...]
    shape: tuple[int, ...]

    def mean(self) -> Array:
        means = [law.mean() if callable(law.mean) else law.mean for law in self.laws]
        return np.reshape(means, self.shape)

    def rvs(self, size: int = 1, random_state: Any = None) -> Array:
        rng = np.random.default_rng(random_state)
        parts = [law.rvs(size=size, random_state=rng).reshape(size, -1) for law in self.laws]
        return np.hstack(parts).reshape(size, *self.shape)

    def logpdf(self, x: Array) -> float:
        parts = np.reshape(x, (len(self.laws), -1))
        return float(sum(law.logpdf(part) for law, part in zip(self.laws, parts, strict=True)))
