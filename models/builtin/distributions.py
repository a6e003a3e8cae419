"""Distributions that SciPy and PyMC lack."""

from typing import Any

import numpy as np
from scipy import special, stats

from ..aliases import Array

_TINY = 1e-100


class _G2(stats.rv_continuous):  # type: ignore[misc]
    """The g² distribution: `g2(a, theta)`, for which (theta y)² is Gamma(a, 1).

    Its density is 2 theta^(2a) y^(2a-1) exp(-theta² y²) / Gamma(a) for y > 0.
    """

    def _logpdf(self, y: Array, a: Array, theta: Array) -> Any:
        scaled = theta * y
        return np.log(2 * theta) + special.xlogy(2 * a - 1, scaled) - scaled**2 - special.gammaln(a)

    def _pdf(self, y: Array, a: Array, theta: Array) -> Any:
        return np.exp(self._logpdf(y, a, theta))

    def _cdf(self, y: Array, a: Array, theta: Array) -> Any:
        # For a small shape, much of the mass lies where the square underflows.
        leading = (theta * np.minimum(y, _TINY / theta)) ** (2 * a) / special.gamma(a + 1)
        return np.where(theta * y < _TINY, leading, special.gammainc(a, (theta * y) ** 2))

    def _sf(self, y: Array, a: Array, theta: Array) -> Any:
        direct = special.gammaincc(a, (theta * y) ** 2)
        return np.where(theta * y < _TINY, 1 - self._cdf(y, a, theta), direct)

    def _ppf(self, q: Array, a: Array, theta: Array) -> Any:
        direct = np.sqrt(special.gammaincinv(a, q))
        leading = np.exp((np.log(q) + special.gammaln(a + 1)) / (2 * a))
        return np.where(direct < _TINY, leading, direct) / theta

    def _isf(self, q: Array, a: Array, theta: Array) -> Any:
        return np.sqrt(special.gammainccinv(a, q)) / theta

    def _rvs(self, a: Array, theta: Array, size: Any = None, random_state: Any = None) -> Any:
        return np.exp(log_gamma_draws(a, size, random_state) / 2) / theta

    def _munp(self, order: int, a: Array, theta: Array) -> Any:
        return special.poch(a, order / 2) / theta**order

    def _stats(self, a: Array, theta: Array) -> Any:
        # With d = log(Gamma(a + 1/2) / (Gamma(a) sqrt(a))), the variance is -a expm1(2d) / theta²:
        # no overflow, and no cancellation once Stirling's series gives d for large a.
        x = 1 / np.maximum(a, 30.0)
        series = -x / 8 + x**3 / 192 - x**5 / 640 + 17 * x**7 / 14336
        d = np.where(a < 30, np.log(special.poch(a, 0.5) / np.sqrt(a)), series)
        unit_variance = -a * np.expm1(2 * d)
        unit_mean = np.sqrt(a) * np.exp(d)
        # 1 - 4 variance and the fourth cumulant cancel as a grows; their leading terms take over.
        skew = unit_mean * (0.5 - 2 * unit_variance) / unit_variance**1.5
        kurtosis = (4 * a * unit_variance - a + 2 * unit_variance) / unit_variance**2 - 6
        skew = np.where(a < 1e6, skew, 0.5 / np.sqrt(a))
        kurtosis = np.where(a < 1e3, kurtosis, 3 / 16 * x**2)
        return unit_mean / theta, unit_variance / theta**2, skew, kurtosis


class _LogitBeta(stats.rv_continuous):  # type: ignore[misc]
    """The log-odds of a Beta(a, b) variable: `logit_beta(a, b)`."""

    def _logpdf(self, x: Array, a: Array, b: Array) -> Any:
        return a * special.log_expit(x) + b * special.log_expit(-x) - special.betaln(a, b)

    def _pdf(self, x: Array, a: Array, b: Array) -> Any:
        return np.exp(self._logpdf(x, a, b))

    def _cdf(self, x: Array, a: Array, b: Array) -> Any:
        # Each side uses the share that is near 0, where floats are dense.
        share = special.expit(-np.abs(x))
        return np.where(x < 0, special.betainc(a, b, share), special.betaincc(b, a, share))

    def _sf(self, x: Array, a: Array, b: Array) -> Any:
        return self._cdf(-x, b, a)

    def _ppf(self, q: Array, a: Array, b: Array) -> Any:
        share = special.betaincinv(a, b, q)
        rest = special.betainccinv(b, a, q, where=share > 0.5, out=np.array(1 - share))
        with np.errstate(divide="ignore"):
            return np.log(share) - np.log(rest)

    def _isf(self, q: Array, a: Array, b: Array) -> Any:
        return -self._ppf(q, b, a)

    def _rvs(self, a: Array, b: Array, size: Any = None, random_state: Any = None) -> Any:
        return log_gamma_draws(a, size, random_state) - log_gamma_draws(b, size, random_state)

    def _stats(self, a: Array, b: Array) -> Any:
        k1, k2, k3, k4 = (
            special.polygamma(n, a) - (-1) ** n * special.polygamma(n, b) for n in range(4)
        )
        return k1, k2, k3 / k2**1.5, k4 / k2**2


g2 = _G2(a=0.0, name="g2", shapes="a, theta")
logit_beta = _LogitBeta(name="logit_beta", shapes="a, b")


def log_gamma_draws(shape: Array, size: Any, rng: np.random.Generator) -> Array:
    """Logs of Gamma(shape, 1) draws, which stay finite where the draws would underflow."""
    logs = np.log(rng.standard_gamma(shape + 1, size))
    return np.asarray(logs - rng.standard_exponential(size) / shape)


def pymc_g2(name: str, a: Any, theta: Any, **options: Any) -> Any:
    """A g² variable in the current PyMC model. `options` are PyMC's: `observed`, `dims`, ..."""
    import pymc as pm

    def root_of_gamma(a: Any, theta: Any, size: Any) -> Any:
        return pm.math.sqrt(pm.Gamma.dist(a, theta**2, size=size))

    if options.get("observed") is None:
        options.setdefault("default_transform", pm.distributions.transforms.log)
    return pm.CustomDist(name, a, theta, dist=root_of_gamma, **options)
