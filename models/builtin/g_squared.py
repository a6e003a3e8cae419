"""Positive observations from the g² distribution."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special, stats

from .. import checks
from ..aliases import Array, PymcModel, Size, Values
from ..exact import Exact
from ..graph.aids import Aids, Tensors, arguments
from ..layout import Layout
from ..protocol import Model, NotApplicableError
from .distributions import g2, pymc_g2

# The prior on an unknown shape: median 2, and 95% of its mass between 0.1 and 38.
LOG_SHAPE_MEAN, LOG_SHAPE_SD = math.log(2), 1.5


@dataclass(frozen=True, eq=False, repr=False)
class G2(Model):
    """y_i ~ g²(a, theta), with the prior theta ~ g²(a0, theta0).

    With `a=None` the shape is unknown, and log(a) ~ N(log 2, sd 1.5) independently of theta.

    >>> round(float(G2(G2.example()).exact().marginals["theta"].mean()), 6)
    0.853821
    """

    y: Any
    a: float | None = 2
    a0: float = 1
    theta0: float = 1

    observed_name = "y"
    derived = frozenset()

    def __post_init__(self) -> None:
        y = checks.vector("y", self.y)
        checks.require_each("y", y, y > 0, "positive")
        self._store(
            y=y,
            a=None if self.a is None else checks.scale("a", self.a),
            a0=checks.scale("a0", self.a0),
            theta0=checks.scale("theta0", self.theta0),
        )

    @staticmethod
    def example() -> Array:
        return np.array([0.5, 1, 1.5, 2, 2.5])

    @cached_property
    def statistics(self) -> tuple[int, float, float]:
        """The number of observations, the sum of their squares and the sum of their logs."""
        return self.y.size, float(np.sum(self.y**2)), float(np.log(self.y).sum())

    @property
    def layout(self) -> Layout:
        return Layout.scalars("theta", "a") if self.a is None else Layout.scalars("theta")

    @property
    def prior(self) -> str:
        shape = f", log(a) ~ N(log 2, sd {LOG_SHAPE_SD})" if self.a is None else ""
        return f"theta ~ g2({self.a0:g}, {self.theta0:g}){shape}"

    def pymc(self) -> PymcModel:
        import pymc as pm

        with pm.Model() as model:
            theta = pymc_g2("theta", np.float64(self.a0), np.float64(self.theta0))
            if self.a is None:
                a = pm.LogNormal("a", LOG_SHAPE_MEAN, LOG_SHAPE_SD)
            else:
                a = np.float64(self.a)
            pymc_g2("y", a, theta, observed=self.y)
        return model

    def aids(self) -> Aids:
        """The logs, about rough values; and sufficient statistics."""
        import pytensor.tensor as pt

        n, squares, logs, shape = arguments(*self.statistics, self.a or 2)
        rough = pt.sqrt(n * shape / (squares + self.theta0**2))

        def place(state: Any) -> tuple[Tensors, Any]:
            unknown = {"a": shape * pt.exp(state[1])} if self.a is None else {}
            return {"theta": rough * pt.exp(state[0]), **unknown}, state.sum()

        def shortcuts(values: Tensors) -> Tensors:
            theta, a = values["theta"], values.get("a", shape)
            each = 2 * a * (pt.log(theta) + logs / n) - pt.gammaln(a)
            return {"y": n * each - theta**2 * squares}

        return Aids(self.layout.size, place, shortcuts)

    def exact(self) -> Exact:
        if self.a is None:
            raise NotApplicableError("g² with an unknown shape has no closed form")
        n, squares, _ = self.statistics
        shape, rate = self.a0 + n * self.a, math.sqrt(self.theta0**2 + squares)
        theta = g2(shape, rate)
        return Exact(
            self.layout,
            {"theta": theta},
            lambda size, rng: {"theta": theta.rvs(size, rng)},
            float(self._log_evidence_given(self.a)),
        )

    def _log_evidence_given(self, a: Any) -> Any:
        """log p(y | a), with theta integrated out."""
        n, squares, logs = self.statistics
        shape = self.a0 + n * a
        return (
            n * (math.log(2) - special.gammaln(a)) + (2 * a - 1) * logs
            + 2 * self.a0 * math.log(self.theta0) - math.lgamma(self.a0)
            - shape * math.log(self.theta0**2 + squares) + special.gammaln(shape)
        )  # fmt: skip

    def log_evidence(self) -> float | None:
        """With an unknown shape, by the trapezoid rule over log(a)."""
        if self.a is not None:
            return super().log_evidence()
        prior = stats.norm(LOG_SHAPE_MEAN, LOG_SHAPE_SD)
        low, high = LOG_SHAPE_MEAN - 20 * LOG_SHAPE_SD, LOG_SHAPE_MEAN + 20 * LOG_SHAPE_SD
        # Many data make a narrow peak, so the grid closes in on where the mass is.
        for _ in range(4):
            t, step = np.linspace(low, high, 1001, retstep=True)
            heights = prior.logpdf(t) + self._log_evidence_given(np.exp(t))
            low, high = t[heights >= heights.max() - 40][[0, -1]] + [-step, step]
        return float(special.logsumexp(heights) + math.log(step))

    def _sample_prior(self, size: Size, rng: np.random.Generator) -> Values:
        values = {"theta": np.asarray(g2.rvs(self.a0, self.theta0, size=size, random_state=rng))}
        if self.a is None:
            values["a"] = np.asarray(rng.lognormal(LOG_SHAPE_MEAN, LOG_SHAPE_SD, size))
        return values

    def _parameters(self, values: Values) -> tuple[Any, Array]:
        return self.a or values["a"][..., None], values["theta"][..., None]

    def _sample_data(self, values: Values, rng: np.random.Generator) -> Array:
        size = values["theta"].shape + self.y.shape
        return np.asarray(g2.rvs(*self._parameters(values), size=size, random_state=rng))

    def log_likelihood(self, values: Values) -> Array:
        # Factored by hand: `g2.logpdf` would take a log and a log-gamma for every pair.
        a, theta = self._parameters(values)
        constant = math.log(2) + 2 * a * np.log(theta) - special.gammaln(a)
        return np.asarray(constant + (2 * a - 1) * np.log(self.y) - theta**2 * self.y**2)
