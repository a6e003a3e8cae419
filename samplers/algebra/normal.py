"""The Normal model, on its sufficient statistics.

`data` is (n, mean, sum of squares, k0, mu0, a0, b0). The prior counts as k0 observations at mu0:
k0 is 1 under the conjugate prior, and k0 = a0 = b0 = 0 gives the prior 1/sigma2.
"""

import math

import numpy as np
from scipy import special, stats

from truedraw.models import Normal, NotApplicableError
from truedraw.models.aliases import Array

from ..interfaces import Conditionals, Marginal, MeanField, Parameters, Target
from ..runtime.compiled import step
from .log_gamma import log_gamma_density

GAMMA_RATE = 5.0  # of the gamma-normal proposal


def _data(model: Normal) -> Array:
    n, mean, squares = model.statistics
    prior = (0, mean, 0, 0) if model.conjugate is None else (1, *model.conjugate)
    return np.array([n, mean, squares, *prior], dtype=float)


def _rough_variance(data: Array) -> float:
    n, mean, squares, k0, mu0, a0, b0 = data
    return float((squares + k0 * (mean - mu0) ** 2 + 2 * b0) / (n + 2 * a0))


def _dispersed(data: Array, rng: np.random.Generator) -> Array:
    """A start several posterior sds wide of the mark, in a random direction."""
    variance, reach = _rough_variance(data), min(1.0, 5 / math.sqrt(data[0]))
    a, b = reach * rng.standard_normal(2)
    return np.array([data[1] + a * math.sqrt(variance), variance * math.exp(b)])


@step
def _draw_mu(rng: np.random.Generator, state: Array, data: Array) -> None:
    n, mean, k0, mu0 = data[0], data[1], data[3], data[4]
    normal, share = rng.standard_normal(), 1 / (n + k0)
    state[0] = mean + (k0 * (mu0 - mean) * share + math.sqrt(state[1] * share) * normal)


@step
def _draw_sigma2(rng: np.random.Generator, state: Array, data: Array) -> None:
    n, mean, squares, k0, mu0 = data[0], data[1], data[2], data[3], data[4]
    gamma, mu = rng.standard_gamma(data[5] + (n + k0) / 2), state[0]
    state[1] = (data[6] + (squares + n * (mu - mean) ** 2 + k0 * (mu - mu0) ** 2) / 2) / gamma


def gibbs(model: Normal) -> Conditionals:
    """mu | sigma2 is Normal, and sigma2 | mu is inverse gamma."""
    data = _data(model)
    return Conditionals(
        {"mu": _draw_mu, "sigma2": _draw_sigma2},
        model.layout,
        lambda rng: _dispersed(data, rng),
        data,
        lambda state: state[1] > 0,
    )


@step
def _log_joint(z: float, log_sigma2: float, data: Array) -> float:
    """The log density of (mu, sigma2), at mu = mean + z sigma."""
    n, mean, squares, k0, mu0, a0, b0 = (
        data[0],
        data[1],
        data[2],
        data[3],
        data[4],
        data[5],
        data[6],
    )
    inverse_sd = math.exp(-log_sigma2 / 2)
    likelihood = -(n * log_sigma2 + squares * inverse_sd**2 + n * z**2) / 2
    prior_mu = -k0 * (log_sigma2 + (z + (mean - mu0) * inverse_sd) ** 2) / 2
    return float(likelihood + prior_mu - (a0 + 1) * log_sigma2 - b0 * inverse_sd**2)


@step
def _log_density(state: Array, data: Array) -> float:
    if not state[1] > 0:
        return -math.inf
    return _log_joint((state[0] - data[1]) / math.sqrt(state[1]), math.log(state[1]), data)


@step
def _free_log_density(state: Array, data: Array) -> float:
    """Over (z, log sigma2), which has no funnel however few the data. The Jacobian is sigma³."""
    return float(_log_joint(state[0], state[1], data) + 1.5 * state[1])


def metropolis(model: Normal, proposal: str = "adaptive") -> Target:
    data = _data(model)
    mean, variance, unit = data[1], _rough_variance(data), 1 / math.sqrt(data[0])

    def to_draws(states: Array, out: Array) -> None:
        sigma = np.exp(0.5 * states[:, 1])
        np.square(sigma, out=out[:, 1])
        sigma *= states[:, 0]
        np.add(sigma, mean, out=out[:, 0])

    def to_state(variables: Array) -> Array:
        return np.array([(variables[0] - mean) / np.sqrt(variables[1]), np.log(variables[1])])

    def start(rng: np.random.Generator) -> Array:
        return _dispersed(data, rng)

    if proposal != "adaptive":
        scale = unit * np.array([math.sqrt(variance), math.sqrt(2) * variance])
        return Target(_log_density, model.layout, start, data, scale)
    return Target(
        _free_log_density,
        model.layout,
        lambda rng: to_state(start(rng)),
        data,
        unit,
        to_draws,
        to_state,
        one_mode=True,
    )


@step
def _log_gamma_normal(to: Array, origin: Array) -> float:
    shape = GAMMA_RATE * origin[1]
    log_gamma = shape * math.log(GAMMA_RATE) - math.lgamma(shape) - GAMMA_RATE * to[1]
    return float(log_gamma + (shape - 1.5) * np.log(to[1]) - (to[0] - origin[0]) ** 2 / (2 * to[1]))


@step
def _gamma_normal(
    rng: np.random.Generator, state: Array, proposed: Array, _: Array
) -> tuple[float, int]:
    """sigma2' ~ Gamma(5 sigma2, rate 5), then mu' ~ N(mu, variance sigma2'); both asymmetric."""
    proposed[1] = rng.standard_gamma(GAMMA_RATE * state[1]) / GAMMA_RATE
    proposed[0] = state[0] + math.sqrt(proposed[1]) * rng.standard_normal()
    if proposed[1] == 0:
        return -math.inf, 0
    return _log_gamma_normal(state, proposed) - _log_gamma_normal(proposed, state), 0


PROPOSALS = {"gamma-normal": _gamma_normal}


def cavi(model: Normal) -> MeanField:
    """q(mu) = N(mean, variance) and q(sigma2) = InverseGamma(shape, scale)."""
    if model.conjugate is None:
        raise NotApplicableError(
            "the prior 1/sigma2 is improper, so the ELBO is undefined (mu0, a0 and b0 give a "
            "proper prior)"
        )
    (n, mean, squares), (mu0, a0, b0) = model.statistics, model.conjugate

    def expected_scale(q: Parameters) -> float:
        """b0 plus half of all squared deviations, averaged over q(mu)."""
        m, v = q["mean"], q["variance"]
        return float(b0 + (squares + n * (mean - m) ** 2 + (m - mu0) ** 2 + (n + 1) * v) / 2)

    def update(q: Parameters) -> Parameters:
        if not (q["scale"] > 0 and q["shape"] > 0):
            raise ValueError(f"a start's shape and scale must be positive; got {dict(q)}")
        mu = {"mean": mean + (mu0 - mean) / (n + 1), "variance": q["scale"] / q["shape"] / (n + 1)}
        return mu | {"shape": a0 + (n + 1) / 2, "scale": expected_scale(mu)}

    def elbo(q: Parameters) -> float:
        a, b = q["shape"], q["scale"]
        log_sigma2 = math.log(b) - special.digamma(a)
        joint = (
            a0 * math.log(b0) - math.lgamma(a0) - (n + 1) / 2 * math.log(2 * math.pi)
            - (a0 + 1 + (n + 1) / 2) * log_sigma2 - a / b * expected_scale(q)
        )  # fmt: skip
        entropy_mu = math.log(2 * math.pi * math.e * q["variance"]) / 2
        entropy_sigma2 = a + math.lgamma(a) - a * math.log(b) + (a + 1) * log_sigma2
        return float(joint + entropy_mu + entropy_sigma2)

    def factors(q: Parameters) -> Parameters:
        return {
            "mu": stats.norm(q["mean"], math.sqrt(q["variance"])),
            "sigma2": stats.invgamma(q["shape"], scale=q["scale"]),
        }

    def start(rng: np.random.Generator) -> Parameters:
        return {"shape": 1.0, "scale": _rough_variance(_data(model)) * rng.lognormal(0, 2)}

    def start_at(values: Parameters) -> Parameters:
        """q(mu) is updated first, so mu counts only through the variance that it implies."""
        about_mu = expected_scale({"mean": np.nan_to_num(values["mu"], nan=mean), "variance": 0})
        sigma2 = np.nan_to_num(values["sigma2"], nan=about_mu / (a0 + (n + 1) / 2))
        return {"shape": 1.0, "scale": float(sigma2)}

    return MeanField(update, elbo, factors, start, start_at=start_at)


def rejection(model: Normal) -> Marginal:
    """The log precision with mu integrated out, measured from its peak; then mu | sigma2."""
    n, mean, squares, k0, mu0, a0, b0 = _data(model)
    offset = k0 * (mu0 - mean) / (n + k0)
    # The joint's exponent at the best mu. Integrating over mu gives back one factor of sigma.
    least = b0 + (squares + n * offset**2 + k0 * (offset + (mean - mu0)) ** 2) / 2
    shape = a0 + (n + k0 - 1) / 2

    def complete(rng: np.random.Generator, t: Array) -> tuple[Array, Array]:
        sigma2 = least / shape * np.exp(-t)
        return mean + (offset + np.sqrt(sigma2 / (n + k0)) * rng.standard_normal(len(t))), sigma2

    return Marginal(lambda t: log_gamma_density(t, shape), model.layout, complete)
