"""The Rayleigh distribution, as a target with no data."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from .. import checks
from ..aliases import PymcModel, Size, Values
from ..exact import Exact
from ..layout import Layout
from ..protocol import Model


@dataclass(frozen=True, eq=False, repr=False)
class Rayleigh(Model):
    """f(x) = x exp(-x² / (2 sigma²)) / sigma² for x >= 0."""

    sigma: float

    derived = frozenset()

    def __post_init__(self) -> None:
        self._store(sigma=checks.scale("sigma", self.sigma))

    @property
    def layout(self) -> Layout:
        return Layout.scalars("x")

    @property
    def prior(self) -> str:
        return f"x ~ Rayleigh({self.sigma:g}), with no data"

    @property
    def data(self) -> Values:
        return {}

    def pymc(self) -> PymcModel:
        import pymc as pm

        with pm.Model() as model:
            pm.Weibull("x", alpha=2, beta=np.sqrt(2) * self.sigma)
        return model

    def exact(self) -> Exact:
        return Exact(self.layout, {"x": stats.rayleigh(scale=self.sigma)}, self._sample_prior)

    def _sample_prior(self, size: Size, rng: np.random.Generator) -> Values:
        return {"x": np.asarray(rng.rayleigh(self.sigma, size))}
