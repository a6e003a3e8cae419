"""Every hand-written sampler against its model's closed form."""

import dataclasses

import arviz as az
import numpy as np
import pytest
from oracle import assert_follows, assert_mean, assert_posterior
from pytest import approx
from scipy import special, stats

from truedraw import samplers
from truedraw.models import (
    G2,
    DirichletMultinomial,
    LogOdds,
    Normal,
    NotApplicableError,
    Rayleigh,
    Smoother,
    g2,
)

X = Normal.example()
SMALL = Normal([2.9, 0.4, 3.8], mu0=-1, a0=3, b0=4)
NORMALS = [
    Normal(X),
    SMALL,
    Normal(X[:3]),
    Normal(X + 1e9),
    Normal(X * 1e-9),
    Normal(X + 1e9, mu0=0, a0=2, b0=2),
]
COUNTS = DirichletMultinomial([[3, 0, 1, 20], [1, 2, 9, 0]], ["a", "b"], 0.6)


@pytest.mark.parametrize(
    "model",
    [*NORMALS, COUNTS, Smoother([1, 3, 2, 5, 4, 7], 20), Smoother([1, 3, 2], 0.5)],
    ids=repr,
)
def test_gibbs(model):
    assert_posterior(samplers.gibbs(model, draws=5000, rng=1), model)


@pytest.mark.parametrize(
    "model",
    [
        *NORMALS,
        COUNTS,
        G2([0.4, 2], 0.6, 3, 2),
        LogOdds(0, 9),
        LogOdds(9, 9),
        LogOdds(4, 10**9),
        Rayleigh(1e-9),
    ],
    ids=repr,
)
def test_adaptive_metropolis(model):
    assert_posterior(samplers.metropolis(model, draws=10_000, rng=1), model)


@pytest.mark.parametrize(
    "model", [SMALL, Normal(X * 1e-9), G2([0.4, 2], 0.6, 3, 2), Rayleigh(3)], ids=repr
)
def test_tuned_random_walk(model):
    assert_posterior(samplers.metropolis(model, "random-walk", draws=60_000, rng=1), model)


def test_the_oracle_rejects_a_shape_off_by_a_half():
    wrong = samplers.gibbs(Normal(SMALL.x, mu0=-1, a0=3.5, b0=4), draws=5000, rng=1)
    with pytest.raises(AssertionError, match="standard errors off"):
        assert_posterior(wrong, SMALL)


def test_gamma_normal_has_its_full_hastings_ratio():
    fit = samplers.metropolis(Normal(X), "gamma-normal", draws=300_000, rng=1)
    assert fit.posterior.attrs["acceptance_rate"] == approx(0.085, abs=0.002)
    assert_mean(fit.posterior["sigma2"], 4.076299)
    assert az.mcse(fit.posterior["sigma2"].to_numpy()) < (4.076 - 4.035) / 10
    assert_posterior(samplers.metropolis(SMALL, "gamma-normal", draws=100_000, rng=1), SMALL)


@pytest.mark.parametrize(("gamma_term", "mean"), [(0, 3.935), (1, 4.035)])
def test_gamma_normal_without_its_hastings_terms(gamma_term, mean):
    from math import lgamma, log

    from numba import njit

    @njit
    def propose(rng, x):
        new = max(rng.gamma(5 * x[1], 0.2), 1e-9)
        back = 5 * new * log(5 * x[1]) - lgamma(5 * new) - log(x[1]) - 5 * x[1]
        forth = 5 * x[1] * log(5 * new) - lgamma(5 * x[1]) - log(new) - 5 * new
        return np.array([rng.normal(x[0], new**0.5), new]), gamma_term * (back - forth)

    sigma2 = samplers.metropolis(Normal(X), propose, draws=300_000, rng=1).posterior["sigma2"]
    assert_mean(sigma2, mean, known_to=0.002)


@pytest.mark.parametrize(("sigma", "rejected"), [(4, 0.405), (2, 0.526)])
def test_chi_square_proposal(sigma, rejected):
    fit = samplers.metropolis(Rayleigh(sigma), "chi-square", draws=250_000, rng=1)
    stayed = np.diff(fit.posterior["x"], axis=1) == 0
    assert_mean(stayed, rejected, known_to=0.001)
    assert 1 - fit.posterior.attrs["acceptance_rate"] == approx(stayed.mean(), abs=1e-4)
    assert_follows(fit.posterior["x"], stats.rayleigh(scale=sigma), least_ess=500)


@pytest.mark.parametrize("method", [samplers.gibbs, samplers.metropolis])
@pytest.mark.parametrize(
    "y", [[0.5, 1, 2.5], g2(40, 3).rvs(5000, random_state=0)], ids=["few", "many"]
)
def test_unknown_shape_against_quadrature(method, y):
    model = G2(y, a=None, a0=2, theta0=0.5)
    n, squares, logs = model.statistics
    a = np.exp(np.linspace(-6, 6, 40_001))
    shape, rate = 2 + n * a, 0.25 + squares
    log_weights = stats.norm.logpdf(np.log(a), np.log(2), 1.5) + 2 * a * logs
    weights = special.softmax(
        log_weights - n * special.gammaln(a) + special.gammaln(shape) - shape * np.log(rate)
    )
    fit = method(model, draws=10_000, rng=1).posterior
    assert_mean(np.log(fit["a"]), weights @ np.log(a))
    assert_mean(fit["theta"] ** 2, weights @ shape / rate)
    assert 0.2 < fit.attrs["acceptance_rate"] < 0.95


@pytest.mark.parametrize("method", [samplers.gibbs, samplers.metropolis])
def test_tiny_concentrations_underflow_to_zero_in_the_right_share(method):
    model = DirichletMultinomial([7, 0, 2, 0], concentration=1e-4)
    pi = method(model, draws=30_000, rng=1).posterior["pi"].to_numpy()
    assert pi.sum(axis=-1) == approx(1) and (pi == 0).mean() > 0.4
    assert_mean(pi[..., [1, 3]] > 1e-200, stats.beta(1e-4, 9).sf(1e-200))
    assert_follows(pi[..., 0], stats.beta(7, 2))


def test_labels_are_coordinates_that_arviz_can_summarise():
    fit = samplers.gibbs(DirichletMultinomial(*DirichletMultinomial.example()), rng=1)
    assert fit.posterior["pi"].sel(group="b", cell="high").mean() == approx(8 / 13, abs=0.02)
    assert "pi[b, high]" in az.summary(fit).index


def levels_of_one_update(sampler, model, name, given):
    """Draws of one update alone, through the CDF that PyMC's density implies for them."""
    rng = np.random.default_rng(0)
    after = [sampler.run(name, rng, given) for _ in range(6000)]
    assert all(each[other] == given[other] for each in after for other in given if other != name)
    t = np.linspace(-40, 40, 80_001) if name == "mu" else np.linspace(-6, 14, 80_001)
    grid, log_jacobian = (t, 0) if name == "mu" else (np.exp(t), t)
    weights = special.softmax(model.graph.log_density(given | {name: grid}) + log_jacobian)
    return np.interp([[each[name] for each in after]], grid, weights.cumsum())


@pytest.mark.parametrize("model", [SMALL, Normal(SMALL.x)], ids=repr)
@pytest.mark.parametrize("given", [{"mu": 0.0, "sigma2": 2.0}, {"mu": 5.0, "sigma2": 0.3}])
@pytest.mark.parametrize("name", ["mu", "sigma2"])
def test_each_normal_update_draws_from_its_conditional(model, name, given):
    levels = levels_of_one_update(samplers.conditionals(model), model, name, given)
    assert_follows(levels, stats.uniform())


@pytest.mark.parametrize(
    ("name", "fault"), [("mu", {"mu0": 0}), ("sigma2", {"a0": 3.5}), ("sigma2", {"b0": 8})]
)
def test_a_planted_fault_in_one_update_is_seen(name, fault):
    wrong = samplers.conditionals(dataclasses.replace(SMALL, **fault))
    with pytest.raises(AssertionError, match="standard errors off"):
        levels = levels_of_one_update(wrong, SMALL, name, {"mu": 0.0, "sigma2": 2.0})
        assert_follows(levels, stats.uniform())


def test_the_sweep_is_its_updates_in_turn():
    sampler, values = samplers.conditionals(SMALL), {"mu": 0.0, "sigma2": 2.0}
    fit = samplers.gibbs(SMALL, draws=3, tune=0, chains=1, init=values, rng=1).posterior
    rng = np.random.default_rng(1).spawn(1)[0]
    sampler.start(rng)
    for draw in range(3):
        for name in fit.attrs["updates"].split(", "):
            values = sampler.run(name, rng, values)
        assert values == {name: fit[name][0, draw] for name in values}


def test_a_method_that_does_not_apply_names_those_that_do():
    with pytest.raises(NotApplicableError, match=r"improper.*Use gibbs or metropolis or rejection"):
        samplers.cavi(Normal(X))
    with pytest.raises(NotApplicableError, match=r"one block.*Use metropolis"):
        samplers.gibbs(G2([1.0]))
    with pytest.raises(NotApplicableError, match="forget its start"):
        samplers.gibbs(Smoother(Smoother.example(), 1e12))
    with pytest.raises(ValueError, match="adaptive, random-walk, chi-square"):
        samplers.metropolis(Rayleigh(1), "gamma-normal")


def test_no_sampler_asks_for_the_closed_form(monkeypatch):
    for model in (
        SMALL,
        COUNTS,
        G2([1.0, 2], None),
        LogOdds(1, 2),
        Rayleigh(1),
        Smoother([1, 3, 2], 1),
    ):
        monkeypatch.setattr(type(model), "exact", lambda _: pytest.fail("a sampler called exact()"))
        ran = [
            getattr(samplers, name)(model, rng=1)
            for name, why in samplers.methods(model).items()
            if not why
        ]
        assert ran
