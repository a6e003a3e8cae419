"""Samplers for calibration, in a module of their own so that other processes can import them."""

import numpy as np
from scipy import signal, special

from truedraw.models import Normal

MODEL = Normal(np.arange(6.0), mu0=1, a0=3, b0=2)


def exact(model, rng):
    return model.exact().sample((1, 200), rng)


def slow(model, rng):
    """Right, but each draw lasts for 40 steps."""
    return {k: v.repeat(40, axis=1) for k, v in model.exact().sample((1, 15), rng).items()}


def prior(model, rng):
    sigma2 = model.b0 / rng.gamma(model.a0, size=200)
    return {"mu": rng.normal(model.mu0, np.sqrt(sigma2)), "sigma2": sigma2}


def too_narrow(model, rng):
    draws = exact(model, rng)
    return draws | {"mu": (draws["mu"] + draws["mu"].mean()) / 2}


def flaky(model, rng):
    return exact(model, rng) if rng.random() > 0.15 else 1 / 0


def antithetic(model, rng):
    """Right, with a mean that settles at once and a spread that does not."""
    noise = rng.standard_normal((2, 400))
    noise[:, 1:] *= np.sqrt(1 - 0.95**2)
    score, z = signal.lfilter([1], [1, 0.95], noise)
    mu, sigma2 = model.exact().marginals.values()
    variance = sigma2.ppf(special.ndtr(z))
    return {"mu": mu.mean() + score * np.sqrt(variance / (model.x.size + 1)), "sigma2": variance}


def mean_given_data(data, rng):
    """For a standard Normal prior on the mean of `y`, whose variance is 1."""
    count = data["y"].size + 1
    return {"mu": rng.normal(data["y"].sum() / count, count**-0.5, (1, 200))}
