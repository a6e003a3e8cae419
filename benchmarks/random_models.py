"""Hierarchical PyMC models composed at random, with conjugate parts and near misses mixed.

    python benchmarks/random_models.py [FIRST] LAST

tests the derived sampler on each against PyMC's density, and prints its p-value.
"""

import itertools
import sys

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt

from truedraw import models, samplers
from truedraw.compare.draws.fits import Fit
from truedraw.compare.draws.forms import Draws
from truedraw.compare.evidence.density import DensityEvidence

ROWS, GROUPS = 9, 5
LEAST_ESS = 200


def random_model(seed):
    rng, names = np.random.default_rng(seed), (f"v{i}" for i in itertools.count())

    def one_of(*options):
        return options[rng.integers(len(options))]()

    def new(family, *parameters, **options):
        return family(next(names), *parameters, **options)

    def about(value):
        return value * rng.uniform(0.6, 1.6)

    def location(**options):
        return one_of(
            lambda: new(pm.Normal, about(0.3), about(1), **options),
            lambda: new(pm.Normal, about(-0.3), about(1), **options),
            lambda: new(pm.Laplace, 0.1, about(0.7), **options),
            lambda: new(pm.Uniform, about(-1), about(2), **options),
            lambda: new(pm.HalfNormal, about(1), **options),
        )

    def sd():
        return one_of(
            lambda: new(pm.Gamma, about(4), about(3)) ** -0.5,
            lambda: pt.sqrt(new(pm.InverseGamma, about(4), about(3))),
            lambda: new(pm.HalfNormal, about(1)) + rng.choice([0, 0.2]),
            lambda: new(pm.Uniform, 0.2, about(2)),
            lambda: pt.exp(new(pm.Normal, 0, about(0.4))),
        )

    def effects():
        return one_of(
            lambda: new(pm.Normal, location(), sd(), shape=GROUPS),
            lambda: sd() * new(pm.Normal, shape=GROUPS),
            lambda: new(pm.StudentT, 5, mu=0, sigma=sd(), shape=GROUPS),
            lambda: pt.cumsum(new(pm.Normal, 0, sd(), shape=GROUPS)),
        )[rng.permutation(ROWS) % GROUPS]

    def allocated():
        weights = new(pm.Dirichlet, rng.uniform(1, 3, 3))
        return location(shape=3)[new(pm.Categorical, weights, shape=ROWS)]

    def part():
        x = rng.normal(0.3, 0.6, ROWS)
        value = one_of(
            location,
            effects,
            effects,
            allocated,
            lambda: location() * x,
            lambda: rng.normal(0.3, 0.6, (ROWS, 2)) @ location(shape=2),
            lambda: new(pm.Bernoulli, new(pm.Beta, 2, 3), shape=ROWS) * location(),
            lambda: location() * (np.arange(ROWS) > new(pm.DiscreteUniform, 0, ROWS - 1)),
        )
        bent = abs, pt.tanh, lambda v: pt.switch(v > 1, 1, v), lambda v: v + v * x
        return one_of(lambda: value, lambda: value, lambda: rng.choice(bent)(value))

    with pm.Model() as model:
        mean = sum(part() for _ in range(rng.integers(1, 4))) + np.zeros(ROWS)
        y, counts = rng.normal(0.5, 1.2, ROWS), rng.poisson(2, ROWS)
        one_of(
            lambda: pm.Normal("y", mean, sd(), observed=y),
            lambda: pm.Normal("y", mean, sd() * rng.uniform(1, 2, ROWS), observed=y),
            lambda: pm.StudentT("y", 4, mu=mean, sigma=sd(), observed=y),
            lambda: pm.Poisson("y", pt.exp(mean) * new(pm.Gamma, 3, 2), observed=counts),
            lambda: pm.Binomial("y", counts + 2, logit_p=mean, observed=counts),
        )
        if rng.random() < 0.3:
            pm.Potential("penalty", -0.2 * (mean[0] - mean[1]) ** rng.choice([2, 4]))
    return model


def least_p(model, draws=2000, seed=1):
    """The chance of so poor a fit between the derived sampler's draws and PyMC's density."""
    fit = samplers.gibbs(model, draws=draws, tune=300, rng=seed)["posterior"]
    return p_of({name: values.to_numpy() for name, values in fit.items()}, model)


def p_of(values, model):
    """Raises AssertionError unless the draws could have shown a fault in every variable."""
    wrapped = models.as_model(model)
    for name in wrapped.graph.free:
        draws = values[name].reshape(*values[name].shape[:2], -1)
        # An element may be fixed by the data or by its kind, as a correlation's diagonal is.
        moving = draws[..., np.ptp(draws, axis=(0, 1)) > 0]
        assert moving.size, f"{name} never moved"
        ess = np.min(az.ess(moving))
        assert ess > LEAST_ESS, f"{name} has only {ess:.0f} effective draws"
    evidence = DensityEvidence(wrapped, Fit.of(Draws.of(values, wrapped.layout)))
    assert not evidence.impossible, evidence.impossible
    assert set(evidence.tests) == set(wrapped.graph.free), f"only {set(evidence.tests)} were tested"
    return evidence.least_p


if __name__ == "__main__":
    for seed in range(*map(int, sys.argv[1:] or [100])):
        print(seed, f"{least_p(random_model(seed)):.2g}", flush=True)
