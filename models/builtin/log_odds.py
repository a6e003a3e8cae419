"""A binomial proportion and its log-odds."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from .. import checks, memory
from ..aliases import Array, PymcModel, Size, Values
from ..exact import Exact
from ..layout import Layout
from ..protocol import Model
from .distributions import logit_beta

MOST_TRIALS = 10**12  # beyond this, rounding in the log density is no longer negligible


@dataclass(frozen=True, eq=False, repr=False)
class LogOdds(Model):
    """successes ~ Binomial(trials, theta), theta ~ Uniform(0, 1) and gamma = logit(theta).

    >>> round(float(LogOdds(7, 10).exact().marginals["gamma"].mean()), 6)
    0.759524
    """

    successes: int
    trials: int

    observed_name = "successes"
    derived = frozenset({"gamma"})

    def __post_init__(self) -> None:
        self._store(
            successes=checks.whole("successes", self.successes, 0),
            trials=checks.whole("trials", self.trials, 0),
        )
        if self.successes > self.trials:
            raise ValueError(f"successes ({self.successes}) cannot exceed trials ({self.trials})")
        if self.trials > MOST_TRIALS:
            raise ValueError(f"trials must be at most {MOST_TRIALS:.0e}; got {self.trials}")

    @property
    def layout(self) -> Layout:
        return Layout.scalars("theta", "gamma")

    @property
    def prior(self) -> str:
        return "theta ~ Uniform(0, 1), so gamma = logit(theta) is standard logistic"

    def remarks(self) -> list[str]:
        theta, gamma = self.exact().marginals.values()
        return [
            f"Means do not carry through the transform: E gamma is {gamma.mean():.6f}, while the "
            f"log-odds of E theta is {special.logit(theta.mean()):.6f}. Quantiles do: the 95% "
            "interval of gamma, {:.6f} to {:.6f}, is the log-odds of theta's.".format(
                *gamma.interval(0.95)
            )
        ]

    def pymc(self) -> PymcModel:
        import pymc as pm

        with pm.Model() as model:
            theta = pm.Uniform("theta", 0, 1)
            pm.Deterministic("gamma", pm.math.logit(theta))
            pm.Binomial("successes", self.trials, theta, observed=self.successes)
        return model

    def exact(self) -> Exact:
        a, b = 1 + self.successes, 1 + self.trials - self.successes
        gamma = logit_beta(a, b)
        return Exact(
            self.layout,
            {"theta": stats.beta(a, b), "gamma": gamma},
            lambda size, rng: _both(gamma.rvs(size, rng)),
            -math.log(self.trials + 1),
            {"gamma": gamma},
            lambda values: {"gamma": values["gamma"]},
        )

    def _sample_prior(self, size: Size, rng: np.random.Generator) -> Values:
        return _both(special.logit(rng.random(size)))

    def _sample_data(self, values: Values, rng: np.random.Generator) -> Array:
        return np.asarray(rng.binomial(self.trials, values["theta"]))

    def log_likelihood(self, values: Values) -> Array:
        """One Bernoulli term a trial, the successes first."""
        gamma = values["gamma"] if "gamma" in values else special.logit(values["theta"])
        memory.require_memory(2 * gamma.size * self.trials, "the log likelihood")
        signs = np.where(np.arange(self.trials) < self.successes, 1.0, -1.0)
        return np.asarray(special.log_expit(signs * gamma[..., None]))


def _both(gamma: Array) -> Values:
    return {"theta": np.asarray(special.expit(gamma)), "gamma": np.asarray(gamma)}
