"""A curve through noisy values, penalised by its second differences."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import stats

from .. import checks
from ..aliases import Array, PymcModel, Size, Values
from ..exact import Exact
from ..graph.aids import Aids, arguments
from ..layout import Layout
from ..protocol import Model

LARGEST_LAM = 1e16


@dataclass(frozen=True, eq=False, repr=False)
class Smoother(Model):
    """y_i ~ N(theta_i, sd sigma), with second differences of theta ~ N(0, sd sigma / sqrt(lam)).

    The posterior mean minimises sum (y - theta)² + lam sum (second differences of theta)².
    Without `sigma`, the noise sd is estimated from the second differences of y.

    >>> Smoother([1, 3, 2, 5, 4, 7], lam=2).solve().round(4).tolist()
    [1.2149, 2.1668, 3.0114, 4.0576, 5.109, 6.4403]
    """

    y: Any
    lam: float
    sigma: float | None = None

    observed_name = "y"
    derived = frozenset()

    def __post_init__(self) -> None:
        self._store(
            y=checks.vector("y", self.y),
            lam=checks.real("lam", self.lam),
            sigma=None if self.sigma is None else checks.scale("sigma", self.sigma),
        )
        if self.y.size < 3:
            raise ValueError(f"y must have at least 3 values to be smoothed; got {self.y.size}")
        if not 0 <= self.lam <= LARGEST_LAM:
            raise ValueError(f"lam must be from 0 to {LARGEST_LAM:g}; got {self.lam:g}")

    @staticmethod
    def example() -> Array:
        """cos(6 pi x) exp(-2x) plus noise of sd 0.05, at x = 0.001, 0.002, ..., 1."""
        x = np.arange(1, 1001) / 1000
        noise = np.random.default_rng(0).normal(0, 0.05, x.size)
        return np.asarray(np.cos(6 * np.pi * x) * np.exp(-2 * x) + noise)

    @cached_property
    def noise_sd(self) -> float:
        """`sigma`, or its estimate: a second difference of pure noise has variance 6 sigma²."""
        if self.sigma is not None:
            return self.sigma
        estimate = float(np.sqrt(np.mean(np.diff(self.y, 2) ** 2) / 6))
        if estimate <= 2 * np.spacing(np.abs(self.y).max()):
            raise ValueError(
                "y is constant or a straight line, so its noise sd cannot be estimated; give sigma"
            )
        return checks.scale("the estimated noise sd", estimate)

    @cached_property
    def trend(self) -> Array:
        """The least-squares line. Smoothing leaves it alone, so solvers work on what remains."""
        x: Array = np.arange(self.y.size) - (self.y.size - 1) / 2
        mean = self.y.mean()
        x *= np.einsum("i,i", x, self.y - mean) / np.einsum("i,i", x, x)
        x += mean
        x.flags.writeable = False
        return x

    @property
    def layout(self) -> Layout:
        return Layout({"theta": self.y.shape})

    @property
    def prior(self) -> str:
        return f"second differences of theta ~ N(0, variance sigma^2 / {self.lam:g})"

    def remarks(self) -> list[str]:
        source = "estimated from second differences" if self.sigma is None else "as given"
        return [f"The noise sd is {self.noise_sd:.6g}, {source}, and is treated as known."]

    def pymc(self) -> PymcModel:
        import pymc as pm

        sigma = np.float64(self.noise_sd)
        with pm.Model() as model:
            theta = pm.Flat("theta", shape=self.y.shape)
            bends = (theta[2:] - theta[1:-1]) - (theta[1:-1] - theta[:-2])
            pm.Potential("penalty", -0.5 * self.lam * (bends / sigma) ** 2)
            pm.Normal("y", theta, sigma, observed=self.y)
        return model

    def aids(self) -> Aids:
        """theta measured from y, in units of the noise."""
        y, sigma = arguments(self.y, self.noise_sd)
        return Aids(self.y.size, lambda state: ({"theta": y + sigma * state}, 0.0))

    @cached_property
    def _factor(self) -> Array:
        from . import banded

        return banded.cholesky(self.y.size, self.lam)

    def solve(self) -> Array:
        """The posterior mean, by a direct banded solve. It needs no noise sd."""
        from . import banded

        theta: Array = self.y - self.trend
        banded.solve_lower(self._factor, theta)
        banded.solve_upper(self._factor, theta[None])
        theta += self.trend
        return theta

    def exact(self) -> Exact:
        from . import banded

        mean, sigma, factor = self.solve(), self.noise_sd, self._factor
        name = "theta given later values"

        def sample(size: Size, rng: np.random.Generator) -> Values:
            noise = rng.standard_normal(size + mean.shape)
            banded.solve_upper(factor, noise.reshape(-1, mean.size))
            return {"theta": mean + sigma * noise}

        def to_pivots(values: Values) -> Values:
            error = (values["theta"] - mean) / sigma
            scores = factor[:, 0] * error
            scores[..., :-1] += factor[:-1, 1] * error[..., 1:]
            scores[..., :-2] += factor[:-2, 2] * error[..., 2:]
            return {name: scores}

        marginal = stats.norm(mean, sigma * np.sqrt(banded.inverse_diagonal(factor)))
        pivots = {name: stats.norm(np.zeros(mean.size))}
        return Exact(self.layout, {"theta": marginal}, sample, None, pivots, to_pivots)

    def _sample_prior(self, size: Size, rng: np.random.Generator) -> Values:
        raise self._improper()

    def _sample_data(self, values: Values, rng: np.random.Generator) -> Array:
        return rng.normal(values["theta"], self.noise_sd)

    def log_likelihood(self, values: Values) -> Array:
        return np.asarray(stats.norm.logpdf(self.y, values["theta"], self.noise_sd))
