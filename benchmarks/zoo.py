"""Right and deliberately wrong samplers, each with its reference.

A case is `sample(rng, draws) -> dict of (chain, draw, ...) arrays`. `draws` is set to give about
4,000 effective draws in all, unless the case is about having fewer.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import zoo_kernels as kernels
from scipy import signal, special, stats

from truedraw import models


@dataclass(frozen=True)
class Case:
    """`causes` are the keys of `FAULTS` that count as naming this fault."""

    sample: Callable
    reference: object
    draws: int
    causes: tuple[str, ...] = ()
    sampled: bool = False  # the reference is a function that makes MCMC draws afresh

    def run(self, rng, scale=1):
        reference = self.reference(rng, 2 * self.draws) if self.sampled else self.reference
        return self.sample(rng, int(self.draws * scale)), reference


DATA, PRIOR = np.array([2.9, 0.4, 3.8, 1.7, 2.2]), (-1.0, 3.0, 4.0)
SMALL = models.Normal(DATA, mu0=PRIOR[0], a0=PRIOR[1], b0=PRIOR[2])
SPARSE = models.DirichletMultinomial([7, 0, 2, 0, 0], concentration=1e-4)


def chains(kernel, *arguments, names=("x",), count=4):
    def sample(rng, draws):
        out = np.stack([kernel(rng, draws, *arguments) for _ in range(count)])
        return {name: out[..., i] for i, name in enumerate(names)} if names[1:] else {"x": out}

    return sample


def gamma(shape, proposal, step, fault, draws, *causes):
    sample = chains(kernels.gamma_metropolis, float(shape), proposal, step, fault)
    return Case(sample, stats.gamma(shape), draws, causes)


def normal(kernel, *options, draws, causes=()):
    return Case(
        chains(kernel, DATA, *PRIOR, *options, names=("mu", "sigma2")), SMALL, draws, causes
    )


def gaussian(size, rho, metropolis, fault, draws, *causes):
    covariance = rho ** np.abs(np.subtract.outer(np.arange(size), np.arange(size)))
    sample = chains(kernels.gaussian_sweeps, np.linalg.inv(covariance), metropolis, fault)
    return Case(sample, stats.multivariate_normal(cov=covariance), draws, causes)


def autoregression(phi, then=lambda z: z, size=(), count=4):
    """Stationary standard Normal chains, passed through `then`."""

    def sample(rng, draws):
        noise = rng.standard_normal((count, draws, *size))
        noise[:, 1:] *= np.sqrt(1 - phi**2)
        return {"x": then(signal.lfilter([1], [1, -phi], noise, axis=1))}

    return sample


def changed(case, change, *causes):
    return Case(lambda rng, n: change(case.sample(rng, n)), case.reference, case.draws, causes)


def low_envelope(target, proposal, bound):
    def sample(rng, draws):
        x = proposal.rvs(int(8 * bound + 8) * draws, random_state=rng)
        kept = x[rng.random(x.size) * bound * proposal.pdf(x) < target.pdf(x)]
        return {"x": kept[: 4 * draws].reshape(4, -1)}

    return Case(sample, target, 1000, ("envelope",))


def one_seed(rng, draws):
    seed = rng.integers(2**32)
    starts = -2.0, -1.0, 1.0, 2.0
    runs = [kernels.walk(np.random.default_rng(seed), draws, "normal", 2.4, x) for x in starts]
    return {"x": np.stack(runs)}


def ten_normals(change, *causes):
    """Ten independent parameters with the smallest fault that the power target covers."""

    def sample(rng, draws):
        z = autoregression(0.5, size=(10,))(rng, draws)["x"]
        z[..., 3] = change(z[..., 3], z[..., 7])
        return {"x": z}

    return Case(sample, stats.norm(np.zeros(10)), 3000, causes)


def sparse_dirichlet(rng, draws):
    return {"pi": rng.dirichlet(SPARSE.counts[0] + 1e-4, (4, draws))}


def three_digits(z):
    x = np.exp(z)
    unit = 10 ** (np.floor(np.log10(x)) - 2)
    return np.rint(x / unit) * unit


_gibbs = normal(kernels.normal_gibbs, "", draws=1300)
_log_walk = normal(kernels.normal_metropolis, "log", "", draws=10_000)
_rho = 2 * np.sin(np.pi * 0.1 / 6)  # a rank correlation of 0.1

RIGHT = {
    "independent": Case(autoregression(0), stats.norm(), 1000),
    "slow chains": Case(autoregression(0.95), stats.norm(), 30_000),
    "antithetic chains": Case(autoregression(-0.8), stats.norm(), 3000),
    "one chain": Case(autoregression(0.7, count=1), stats.norm(), 20_000),
    "Cauchy tails": Case(
        autoregression(0.5, lambda z: np.tan(np.pi * (special.ndtr(z) - 0.5))), stats.cauchy(), 3000
    ),
    "random walk on t(3)": Case(chains(kernels.walk, "t3", 3.0, 0.0), stats.t(3), 8000),
    "Poisson": Case(chains(kernels.walk, "poisson", 4.0, 3.0), stats.poisson(3), 5000),
    "rare Bernoulli": Case(
        autoregression(0.5, lambda z: z > special.ndtri(0.98)), stats.bernoulli(0.02), 2000
    ),
    "one decimal": Case(
        autoregression(0.5, lambda z: (5 + 0.2 * z).round(1)), stats.norm(5, 0.2), 3000
    ),
    "three digits": Case(autoregression(0.5, three_digits), stats.lognorm(1), 3000),
    "single precision at 1e6": Case(
        autoregression(0.5, lambda z: np.float32(1e6 + z)), stats.norm(1e6), 3000
    ),
    "mean 1e9, sd 1e-3": Case(
        autoregression(0.5, lambda z: 1e9 + z / 1e3), stats.norm(1e9, 1e-3), 3000
    ),
    "sd 1e-18": Case(autoregression(0.5, lambda z: z * 1e-18), stats.norm(0, 1e-18), 3000),
    "200 parameters": Case(autoregression(0.3, size=(200,)), stats.norm(np.zeros(200)), 1500),
    "underflow to zero": Case(sparse_dirichlet, SPARSE, 1000),
    "warm-up left in": Case(chains(kernels.walk, "normal", 0.8, 60.0), stats.norm(), 10_000),
    "Gibbs, five points": _gibbs,
    "walk on log variance": _log_walk,
    "gamma-normal proposal": normal(kernels.normal_metropolis, "gamma-normal", "", draws=40_000),
    "log-normal proposal": gamma(3, "log-normal", 1.4, "", 5000),
    "walk against a boundary": gamma(1, "additive", 2.0, "", 10_000),
    "correlated Gibbs": gaussian(10, 0.6, False, "", 2300),
    "MCMC reference": Case(
        _log_walk.sample, normal(kernels.normal_gibbs, "", draws=0).sample, 10_000, sampled=True
    ),
    "slow MCMC reference": Case(
        _gibbs.sample, lambda rng, n: _log_walk.sample(rng, 4 * n), 1300, sampled=True
    ),
}

# Right too, but too short to earn "agrees".
SHORT = {
    "200 effective draws": Case(chains(kernels.walk, "normal", 0.5, 0.0), stats.norm(), 1100),
    "30 effective draws": Case(autoregression(0.97), stats.norm(), 500),
    "short gamma-normal": normal(kernels.normal_metropolis, "gamma-normal", "", draws=3000),
}

POOR = {
    "narrow independence proposal": Case(
        chains(kernels.walk, "narrow", 0.6, 0.0), stats.norm(), 5000
    )
}

WRONG = {
    "Hastings missing, log-normal": gamma(4, "log-normal", 1.2, "no-hastings", 5000, "hastings"),
    "Hastings missing, independence": gamma(2, "exponential", 6.0, "no-hastings", 4000, "hastings"),
    "Hastings missing, gamma-normal": normal(
        kernels.normal_metropolis, "gamma-normal", "none", draws=30_000, causes=("hastings",)
    ),
    "Hastings partial": normal(
        kernels.normal_metropolis, "gamma-normal", "partial", draws=30_000, causes=("hastings",)
    ),
    "Hastings inverted": gamma(6, "log-normal", 1.0, "inverted", 5000, "hastings"),
    "Jacobian missing": normal(
        kernels.normal_metropolis, "log", "none", draws=9000, causes=("jacobian",)
    ),
    "rate for scale": normal(kernels.normal_gibbs, "rate", draws=1000, causes=("rate-scale",)),
    "variance for sd": normal(
        kernels.normal_gibbs, "variance", draws=1400, causes=("variance-sd",)
    ),
    "squares not halved": normal(
        kernels.normal_gibbs, "not-halved", draws=1400, causes=("factor-two",)
    ),
    "log density doubled": gamma(30, "additive", 10.0, "doubled", 4500, "factor-two"),
    "shape off by a half": normal(kernels.normal_gibbs, "half", draws=1300, causes=("shape",)),
    "prior mean left out": normal(
        kernels.normal_gibbs, "no-prior-mean", draws=1300, causes=("prior-term",)
    ),
    "prior square left out": normal(
        kernels.normal_gibbs, "no-prior-square", draws=1300, causes=("prior-term",)
    ),
    "rejections dropped": gamma(2, "additive", 2.0, "dropped", 5000, "rejections-dropped"),
    "redrawn until positive": gamma(1, "additive", 1.5, "redrawn", 7000, "redrawn"),
    "stale values, Normal": normal(
        kernels.normal_gibbs, "stale", draws=1300, causes=("stale-values",)
    ),
    "stale values, right marginals": gaussian(2, 0.5, False, "stale", 1700, "stale-values"),
    "stale values, ten parameters": gaussian(10, 0.4, False, "stale", 1500, "stale-values"),
    "stale density in a sweep": gaussian(4, 0.5, True, "stale-density", 8000, "stale-density"),
    "rejected density stored": gamma(
        8, "additive", 2.0, "stores-rejected", 20_000, "stale-density"
    ),
    "always accepting": gamma(3, "log-normal", 0.3, "always", 5000, "always-accepts"),
    "always accepting, independence": gamma(
        2, "exponential", 2.0, "always", 1000, "always-accepts"
    ),
    "envelope too low, Normal": low_envelope(stats.norm(), stats.cauchy(), 0.9),
    "envelope too low, Beta": low_envelope(stats.beta(2, 6), stats.uniform(), 1.8),
    "one seed for all chains": Case(one_seed, stats.norm(), 4500, ("one-seed",)),
    "sd for variance": changed(
        _gibbs, lambda d: d | {"sigma2": d["sigma2"] ** 0.5}, "wrong-column"
    ),
    "precision for variance": changed(
        _gibbs, lambda d: d | {"sigma2": 1 / d["sigma2"]}, "wrong-column"
    ),
    "one of ten shifted 0.1 sd": ten_normals(lambda z, _: z + 0.1, "prior-term"),
    "one of ten 10% wider": ten_normals(lambda z, _: 1.1 * z, "variance-sd"),
    "one of ten 10% narrower": ten_normals(lambda z, _: 0.9 * z, "variance-sd"),
    "one pair of ten correlated 0.1": ten_normals(
        lambda z, w: np.sqrt(1 - _rho**2) * z + _rho * w, "stale-values"
    ),
}
