"""Normal observations with unknown mean and variance."""

import math
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from importlib.resources import files
from typing import Any

import numpy as np
from scipy import stats

from .. import checks
from ..aliases import Array, PymcModel, Size, Values
from ..exact import Exact
from ..graph.aids import Aids, Tensors, arguments
from ..layout import Layout
from ..protocol import Model


@dataclass(frozen=True, eq=False, repr=False)
class Normal(Model):
    """x_i ~ N(mu, variance sigma2).

    The prior is 1/sigma2, or with `mu0`, `a0` and `b0` the conjugate one:
    mu | sigma2 ~ N(mu0, variance sigma2) and sigma2 ~ InverseGamma(shape a0, scale b0).

    >>> round(float(Normal(Normal.example()).exact().marginals["sigma2"].mean()), 6)
    4.076299
    """

    x: Any
    _: KW_ONLY
    mu0: float | None = None
    a0: float | None = None
    b0: float | None = None

    observed_name = "x"
    derived = frozenset()

    def __post_init__(self) -> None:
        self._store(x=checks.vector("x", self.x))
        missing = [name for name in ("mu0", "a0", "b0") if getattr(self, name) is None]
        if not missing:
            self._store(
                mu0=checks.between("mu0", self.mu0, -checks.LARGEST, checks.LARGEST),
                a0=checks.scale("a0", self.a0),
                b0=checks.scale("b0", self.b0),
            )
        elif len(missing) < 3:
            raise ValueError(
                f"the conjugate prior needs mu0, a0 and b0 together; {' and '.join(missing)} "
                "not given. Give all three, or none for the prior 1/sigma2"
            )
        elif self.x.min() == self.x.max():
            found = "one observation" if self.x.size == 1 else "constant data"
            raise ValueError(
                f"the prior 1/sigma2 gives no proper posterior for {found} (x = {self.x[0]:g}): it "
                "needs two different values. Add data, or give a proper prior with mu0, a0 and b0"
            )
        else:
            checks.scale("the range of x", np.ptp(self.x))

    @staticmethod
    def example() -> Array:
        """100 draws from N(5, sd 2), by R's `set.seed(30027); rnorm(100, 5, 2)`."""
        text = (files(__package__) / "data" / "normal100.txt").read_text()
        return np.array(text.split(), dtype=float)

    @cached_property
    def statistics(self) -> tuple[int, float, float]:
        """The number of observations, their mean, and their sum of squares about it."""
        shifted = self.x - self.x[0]  # keeps the digits that a large mean would swallow
        return self.x.size, float(self.x[0] + shifted.mean()), float(shifted.var() * self.x.size)

    @property
    def conjugate(self) -> tuple[float, float, float] | None:
        """(mu0, a0, b0), or None under the prior 1/sigma2."""
        if self.mu0 is None or self.a0 is None or self.b0 is None:
            return None
        return self.mu0, self.a0, self.b0

    @property
    def layout(self) -> Layout:
        return Layout.scalars("mu", "sigma2")

    @property
    def prior(self) -> str:
        if self.conjugate is None:
            return "p(mu, sigma2) proportional to 1/sigma2"
        return "mu | sigma2 ~ N({:.10g}, sigma2), sigma2 ~ InverseGamma({:g}, {:g})".format(
            *self.conjugate
        )

    def pymc(self) -> PymcModel:
        import pymc as pm

        with pm.Model() as model:
            if self.conjugate is None:
                mu, sigma2 = pm.Flat("mu"), pm.HalfFlat("sigma2")
                pm.Potential("prior", -pm.math.log(sigma2))
            else:
                mu0, a0, b0 = map(np.float64, self.conjugate)
                sigma2 = pm.InverseGamma("sigma2", a0, b0)
                mu = pm.Normal("mu", mu0, pm.math.sqrt(sigma2))
            pm.Normal("x", mu, pm.math.sqrt(sigma2), observed=self.x)
        return model

    def aids(self) -> Aids:
        """A standardised mu and log sigma2, about rough values; and sufficient statistics."""
        import pytensor.tensor as pt

        points = self.x if self.mu0 is None else np.append(self.x, self.mu0)
        rough = points.var() + (self.b0 or 0) / (self.x.size + (self.a0 or 0))
        n, mean, squares, centre, spread = arguments(*self.statistics, points.mean(), rough)

        def place(state: Any) -> tuple[Tensors, Any]:
            sigma2 = spread * pt.exp(state[1])
            return {"mu": centre + state[0] * pt.sqrt(sigma2 / n), "sigma2": sigma2}, 1.5 * state[1]

        def shortcuts(values: Tensors) -> Tensors:
            mu, sigma2 = values["mu"], values["sigma2"]
            return {"x": -(n * pt.log(sigma2) + (squares + n * (mean - mu) ** 2) / sigma2) / 2}

        return Aids(2, place, shortcuts)

    def exact(self) -> Exact:
        n, mean, squares = self.statistics
        if self.conjugate is None:
            weight, centre, a, b, log_evidence = n, mean, (n - 1) / 2, squares / 2, None
        else:
            mu0, a0, b0 = self.conjugate
            weight = n + 1
            centre = mean + (mu0 - mean) / weight
            a, b = a0 + n / 2, b0 + (squares + n * (mean - mu0) ** 2 / weight) / 2
            log_evidence = (
                math.lgamma(a) - math.lgamma(a0) + a0 * math.log(b0) - a * math.log(b)
                - (math.log(weight) + n * math.log(2 * math.pi)) / 2
            )  # fmt: skip

        def sample(size: Size, rng: np.random.Generator) -> Values:
            sigma2 = b / rng.standard_gamma(a, size)
            mu = centre + np.sqrt(sigma2 / weight) * rng.standard_normal(size)
            return {"mu": mu, "sigma2": sigma2}

        def to_pivots(values: Values) -> Values:
            sigma2 = values["sigma2"]
            score = (values["mu"] - centre) / np.sqrt(sigma2 / weight)
            return {"mu given sigma2": score, "sigma2": sigma2}

        variance = stats.invgamma(a, scale=b)
        return Exact(
            self.layout,
            {"mu": stats.t(2 * a, centre, math.sqrt(b / a / weight)), "sigma2": variance},
            sample,
            log_evidence,
            {"mu given sigma2": stats.norm(), "sigma2": variance},
            to_pivots,
        )

    def _sample_prior(self, size: Size, rng: np.random.Generator) -> Values:
        if self.conjugate is None:
            raise self._improper()
        mu0, a0, b0 = self.conjugate
        sigma2 = b0 / np.asarray(rng.standard_gamma(a0, size))
        return {"mu": np.asarray(rng.normal(mu0, np.sqrt(sigma2))), "sigma2": np.asarray(sigma2)}

    def _sample_data(self, values: Values, rng: np.random.Generator) -> Array:
        mu, sd = values["mu"][..., None], np.sqrt(values["sigma2"][..., None])
        return rng.normal(mu, sd, mu.shape[:-1] + self.x.shape)

    def log_likelihood(self, values: Values) -> Array:
        mu, sigma2 = values["mu"][..., None], values["sigma2"][..., None]
        return np.asarray(-0.5 * ((self.x - mu) ** 2 / sigma2 + np.log(2 * np.pi * sigma2)))
