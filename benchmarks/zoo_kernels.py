"""Textbook samplers with switches for the faults that people ship. They use none of truedraw."""

import math

import numpy as np
from numba import njit

compiled = njit(cache=True, error_model="numpy")  # a wrong sampler may overflow, as in NumPy


@compiled
def gamma_metropolis(rng, draws, shape, proposal, step, fault):
    """A Gamma(shape, 1) target, by a log-normal, additive or exponential proposal."""
    out = np.empty(draws)
    x, done = rng.standard_gamma(shape), -200
    stored = (shape - 1) * math.log(x) - x
    while done < draws:
        log_hastings = 0.0
        if proposal == "log-normal":
            new = x * math.exp(step * rng.standard_normal())
            log_hastings = math.log(new / x)
        elif proposal == "exponential":
            new = step * rng.standard_exponential()
            log_hastings = (new - x) / step
        else:
            new = x + step * rng.standard_normal()
            while fault == "redrawn" and new <= 0:
                new = x + step * rng.standard_normal()
        if fault == "no-hastings":
            log_hastings = 0.0
        elif fault == "inverted":
            log_hastings = -log_hastings
        candidate = (shape - 1) * math.log(new) - new if new > 0 else -math.inf
        log_ratio = candidate - stored + log_hastings
        if fault == "doubled":
            log_ratio += candidate - stored
        accepted = math.log(rng.random()) < log_ratio or (fault == "always" and new > 0)
        if accepted:
            x, stored = new, candidate
        if fault == "stores-rejected" and new > 0:
            stored = candidate
        if accepted or fault != "dropped":
            if done >= 0:
                out[done] = x
            done += 1
    return out


@compiled
def normal_gibbs(rng, draws, x, mu0, a0, b0, fault):
    n, mean = x.size, x.mean()
    squares = ((x - mean) ** 2).sum()
    out, mu, sigma2 = np.empty((draws, 2)), mean, 1.0
    for i in range(-100, draws):
        centre = mean if fault == "no-prior-mean" else (n * mean + mu0) / (n + 1)
        variance = sigma2 / (n + 1)
        old, mu = mu, centre + (variance if fault == "variance" else variance**0.5) * rng.normal()
        seen = old if fault == "stale" else mu
        total = squares + n * (mean - seen) ** 2
        total += 0.0 if fault == "no-prior-square" else (seen - mu0) ** 2
        rate = b0 + (total if fault == "not-halved" else total / 2)
        shape = a0 + (n / 2 if fault == "half" else (n + 1) / 2)
        sigma2 = 1 / rng.gamma(shape, rate if fault == "rate" else 1 / rate)
        if i >= 0:
            out[i] = mu, sigma2
    return out


@compiled
def normal_metropolis(rng, draws, x, mu0, a0, b0, proposal, fault):
    """The conjugate Normal model, by gamma-normal proposals or a walk on log(sigma2)."""

    def log_density(mu, sigma2):
        squares = (mu - mu0) ** 2
        for value in x:
            squares += (value - mu) ** 2
        return -(a0 + 1 + (x.size + 1) / 2) * math.log(sigma2) - (b0 + squares / 2) / sigma2

    def log_gamma(to, origin):
        return 5 * origin * math.log(5 * to) - math.lgamma(5 * origin) - math.log(to) - 5 * to

    out, mu, sigma2 = np.empty((draws, 2)), x.mean(), x.var()
    for i in range(-500, draws):
        if proposal == "gamma-normal":
            new2 = max(rng.gamma(5 * sigma2, 0.2), 1e-300)
            new = rng.normal(mu, new2**0.5)
            extra = log_gamma(sigma2, new2) - log_gamma(new2, sigma2)
            if fault != "partial":
                extra += math.log(new2 / sigma2) / 2 + (new - mu) ** 2 * (1 / new2 - 1 / sigma2) / 2
        else:
            new, new2 = rng.normal(mu, 0.8), sigma2 * rng.lognormal(0, 0.7)
            extra = math.log(new2 / sigma2)
        extra = 0.0 if fault == "none" else extra
        if math.log(rng.random()) < log_density(new, new2) - log_density(mu, sigma2) + extra:
            mu, sigma2 = new, new2
        if i >= 0:
            out[i] = mu, sigma2
    return out


@compiled
def gaussian_sweeps(rng, draws, precision, metropolis, fault):
    """A multivariate Normal, one coordinate at a time."""
    size = len(precision)
    out, x = np.empty((draws, size)), rng.standard_normal(size)
    for i in range(-200, draws):
        seen = x.copy() if fault == "stale" else x
        stored = -0.5 * (x * (precision * x).sum(axis=1)).sum()
        for j in range(size):
            sd = precision[j, j] ** -0.5
            centre = seen[j] - (precision[j] * seen).sum() * sd**2
            if not metropolis:
                x[j] = rng.normal(centre, sd)
                continue
            old = x[j]
            x[j] += 2.4 * sd * rng.standard_normal()
            candidate = -0.5 * (x * (precision * x).sum(axis=1)).sum()
            if math.log(rng.random()) > candidate - stored:
                x[j] = old
            elif fault != "stale-density":
                stored = candidate
        if i >= 0:
            out[i] = x
    return out


@compiled
def walk(rng, draws, target, step, start):
    """A right Metropolis sampler, on targets that are hard in different ways."""

    def log_density(x):
        if target == "t3":
            return -2 * math.log1p(x * x / 3)
        if target == "poisson":
            return x * math.log(3.0) - math.lgamma(x + 1) if x >= 0 else -math.inf
        if target == "narrow":  # the weight of a N(0, step²) independence proposal
            return x * x / 2 * (step**-2 - 1)
        return -x * x / 2

    out, x = np.empty(draws), start
    for i in range(draws):
        move = step * rng.standard_normal()
        new = move if target == "narrow" else x + (np.rint(move) if target == "poisson" else move)
        if math.log(rng.random()) < log_density(new) - log_density(x):
            x = new
        out[i] = x
    return out
