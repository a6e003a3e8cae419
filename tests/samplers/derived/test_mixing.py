"""Ordinary models on which a chain can be stranded or crawl. Each must mix, by default."""

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from oracle import assert_mean
from random_models import p_of
from scipy import stats

from truedraw import models, samplers
from truedraw.samplers.derived.density import Density
from truedraw.samplers.derived.planning import Options, Plan
from truedraw.samplers.derived.sweeps import Sweep

pytestmark = pytest.mark.filterwarnings("error::truedraw.samplers.ConvergenceWarning")
slow = pytest.mark.slow


def on_dose(rng):
    dose = np.repeat([0, 10, 33, 100, 333, 1000], 3)
    a, b, c = (pm.Normal(name, 0, 1000) for name in "abc")
    plates = pm.Normal("plates", 0, tau=pm.Gamma("tau", 1e-3, 1e-3), shape=18)
    y = rng.poisson(np.exp(2.2 + 0.3 * np.log(dose + 10) - 1e-3 * dose + rng.normal(0, 0.3, 18)))
    pm.Poisson("y", pt.exp(a + b * np.log(dose + 10) + c * dose + plates), observed=y)


def on_years_squared(rng):
    t = np.arange(1960.0, 2020)
    y = rng.poisson(np.exp(4 + 0.02 * (t - 1990) - 1e-3 * (t - 1990) ** 2))
    pm.Poisson("y", pt.exp(np.vander(t, 3) @ pm.Normal("b", 0, 1e4, shape=3)), observed=y)


def far_from_its_start(rng):
    pm.Gumbel(
        "y", pm.Normal("mu", 0, 1e5), pm.HalfNormal("b", 1e3), observed=rng.gumbel(3e4, 400, 60)
    )


def epidemic(rng):
    y = rng.poisson(5000 * np.exp(-(((np.arange(50) - 30) / 8) ** 2)))
    first, s = pm.Normal.dist(0, 10), pm.HalfNormal("s", 0.5)
    pm.Poisson("y", pt.exp(pm.GaussianRandomWalk("f", 0, s, init_dist=first, shape=50)), observed=y)


def huge_counts(rng):
    rates = pm.Normal("rates", pm.Normal("mu", 0, 20), pm.HalfNormal("s", 5), shape=12)
    pm.Poisson("y", pt.exp(rates), observed=rng.poisson(rng.lognormal(12, 3, 12)))


def poisson_process(rng):
    x = np.linspace(0, 8, 25)
    kernel = pm.HalfNormal("e", 2) ** 2 * pm.gp.cov.ExpQuad(1, pm.Gamma("l", 4, 3))
    f = pm.gp.Latent(cov_func=kernel).prior("f", x[:, None])
    pm.Poisson("y", pt.exp(f), observed=rng.poisson(np.exp(2 + np.sin(x))))


def errors_in_variables(rng):
    truth, x = rng.normal(size=60), pm.Normal("x", 0, pm.HalfNormal("sx"), shape=60)
    pm.Normal("w", x, 0.5, observed=rng.normal(truth, 0.5))
    pm.Normal(
        "y", pm.Normal("b", 0, 3) * x, pm.HalfNormal("s"), observed=rng.normal(2 * truth, 0.5)
    )


HARD = on_years_squared, far_from_its_start, huge_counts, poisson_process, errors_in_variables


@pytest.mark.parametrize(
    "declare", [on_dose, *(pytest.param(x, marks=slow) for x in (epidemic, *HARD))]
)
def test_it_mixes_from_any_seed(declare):
    with pm.Model() as model:
        declare(np.random.default_rng(0))
    sampler = samplers.conditionals(model)
    for seed in range(3):
        fit = samplers.gibbs(sampler, rng=seed)
        assert az.rhat(fit).to_dataset().max().to_dataarray().max() < 1.03
    assert p_of({name: x.to_numpy() for name, x in fit.posterior.items()}, model) > 1e-5


def test_an_order_constraint():
    y = np.array([0.9, 1.0, 0.7, 1.4, 1.2, 2.0])
    with pm.Model() as model:
        mu = pm.Flat("mu", shape=6, initval=np.arange(6.0))
        pm.Potential("rising", pt.switch(pt.all(pt.diff(mu) > 0), 0, -np.inf))
        pm.Normal("y", mu, 0.5, observed=y)
    free = np.random.default_rng(0).normal(y, 0.5, (1_000_000, 6))
    kept = free[(np.diff(free) > 0).all(axis=1)]
    found = samplers.gibbs(model, draws=2000, rng=1).posterior["mu"]
    assert_mean(found, kept.mean(axis=0), kept.std(axis=0) / len(kept) ** 0.5)


def with_a_spike():
    """PyMC gives these no transform, and their joint density is highest within 1e-15 of 1."""
    with pm.Model() as model:
        pm.LogitNormal("x", pm.Normal("a", 0, 2), pm.LogNormal("b", -0.5, 0.5), shape=10)
    return model


@slow
def test_a_spike_with_no_mass_is_not_climbed():
    sweep = Sweep(Plan(Density(models.as_model(with_a_spike())), Options(collapsed=True)))
    for rng in np.random.default_rng(0).spawn(8):
        state, data = sweep.conditionals.start(rng), sweep.conditionals.data.copy()
        next(sweep.warm_up(rng, state, data, 100, is_tuned=False))
        assert abs(sweep.parted(state)["a"].item()) < 12  # six sds; at the spike it is 35


@slow
def test_draws_beside_a_spike_are_right():
    sampler = samplers.conditionals(with_a_spike())
    for seed in range(3):
        assert_mean(samplers.gibbs(sampler, draws=2000, rng=seed).posterior["a"], 0)


@slow
def test_a_positive_variable_with_no_transform_moves_on_the_log_scale():
    def law(mean, size):
        return pt.exp(pm.Normal.dist(mean, size=size))

    with pm.Model() as model:
        pm.CustomDist("x", pm.Normal("a", 0, 3), dist=law, shape=10)
    fit = samplers.gibbs(model, draws=2000, rng=1)
    assert fit.posterior.attrs["thin"] < 200
    assert_mean(fit.posterior["a"] < -3, stats.norm.cdf(-1))


def two_modes(log_odds):
    with pm.Model() as model:
        x = pm.Flat("x")
        pm.Potential("both", pt.logaddexp(log_odds - 5e3 * (x - 0.5) ** 2, -5e3 * (x + 0.5) ** 2))
    return samplers.conditionals(model)


def test_a_scout_in_a_mode_of_no_weight_is_brought_back():
    sampler = two_modes(60.0)
    for seed in range(4):
        assert samplers.gibbs(sampler, rng=seed).posterior["x"].min() > 0


def test_chains_in_modes_of_like_weight_are_left_there_and_bring_a_warning():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x", shape=6) ** 2, 1e-3, observed=np.ones(6))
    with pytest.warns(samplers.ConvergenceWarning, match="have not mixed"):
        fit = samplers.gibbs(model, rng=1)
    assert fit.posterior.attrs["thin"] < 20  # as more sweeps would not join them


def test_a_slow_sweep_is_thinned_unless_the_user_says_how():
    with pm.Model() as model:
        total = pm.Poisson("n", 200)
        pm.Binomial("y", total, pm.Beta("p", 1, 1), observed=np.tile([38, 42, 45], 30))
    assert samplers.gibbs(model, rng=1).posterior.attrs["thin"] > 5
    with pytest.warns(samplers.ConvergenceWarning, match="effective draws"):
        assert samplers.gibbs(model, thin=1, rng=1).posterior.attrs["thin"] == 1


def test_adding_chains_leaves_the_others_as_they_were():
    with pm.Model() as model:
        on_dose(np.random.default_rng(0))
    few, many = (samplers.gibbs(model, chains=n, rng=1).posterior["c"] for n in (2, 6))
    assert np.array_equal(few, many[:2])


@pytest.mark.parametrize("centres, unit", [([55, 80], 1), ([-3, 30, 60, 100], 1e3)])
def test_cavi_separates_clear_clusters(centres, unit):
    count = len(centres)
    y = unit * np.random.default_rng(0).normal(centres, 4, (40, count))
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 100 * unit, shape=count), pm.Gamma("tau", 1, 1, shape=count)
        z = pm.Categorical("z", pm.Dirichlet("w", np.ones(count)), shape=y.size)
        pm.Normal("y", mu[z], tau=tau[z], observed=y.ravel())
    for seed in range(3):
        means = np.sort(samplers.cavi(model, rng=seed).factors["mu"].mean())
        np.testing.assert_allclose(means, y.mean(axis=0), atol=0.5 * unit)
