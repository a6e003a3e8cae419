"""Posteriors in closed form."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from . import checks, memory
from .aliases import Array, Distribution, Seed, Size, Values
from .describing import describe
from .layout import Layout, tree


@dataclass(frozen=True, repr=False)
class Exact:
    """A posterior in closed form.

    `marginals` holds a frozen SciPy distribution for each variable, and `sample(size, rng)` makes
    joint draws. `to_pivots` maps draws to quantities that are independent under the posterior,
    and `pivots` holds their distributions; both are left out where the variables are independent.
    `bounds` has the least and greatest values of any variable without a marginal.
    `log_evidence` is None under an improper prior.
    """

    layout: Layout
    marginals: Mapping[str, Distribution]
    sample: Callable[[Size, np.random.Generator], Values]
    log_evidence: float | None = None
    pivots: Mapping[str, Distribution] | None = None
    to_pivots: Callable[[Values], Values] = dict
    bounds: Mapping[str, tuple[Any, Any]] = field(default_factory=dict)

    def conditional_cdfs(self, values: Values) -> dict[str, Array]:
        """The Rosenblatt map: right draws become independent uniforms."""
        laws = self.pivots or self.marginals
        return {name: laws[name].cdf(pivot) for name, pivot in self.to_pivots(values).items()}

    def draw(self, draws: int = 1000, *, chains: int = 4, rng: Seed = None) -> xr.DataTree:
        """Independent joint draws."""
        size = draws_shape(chains, draws, self.layout.size)
        return tree(posterior=self.layout.dataset(self.sample(size, checks.generator(rng))))

    def __repr__(self) -> str:
        parts = [
            f"{name} ~ {describe(self.marginals[name])}" if name in self.marginals else name
            for name in self.layout.shapes
        ]
        parts += [] if self.log_evidence is None else [f"log_evidence={self.log_evidence:.6f}"]
        return f"Exact({', '.join(parts)})"


def draws_shape(chains: int, draws: int, width: int) -> Size:
    size = checks.whole("chains", chains), checks.whole("draws", draws)
    memory.require_memory(3 * math.prod(size) * width, f"{chains} x {draws} draws")
    return size
