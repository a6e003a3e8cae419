"""Validation, simulation, and the PyMC declarations against the closed forms."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_mean
from pytest import approx
from scipy import stats

from truedraw import models
from truedraw.models import G2, DirichletMultinomial, LogOdds, Normal, Rayleigh, Smoother, g2
from truedraw.models.graph.flat import flatten

LONG = g2(3, 2).rvs(2500, random_state=0)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Normal([]), "x is empty"),
        (lambda: Normal([3.0]), "no proper posterior for one observation"),
        (lambda: Normal([0.1] * 7), "no proper posterior for constant data"),
        (lambda: Normal([1, np.nan]), r"x\[1\] = nan"),
        (lambda: Normal([1, None, 2]), r"x\[1\] = nan"),
        (lambda: Normal(["a", "b"]), "real numbers"),
        (lambda: Normal([1j, 2]), "real numbers"),
        (lambda: Normal(np.ma.masked_less([1, 2, 3], 2)), "masked"),
        (lambda: Normal(np.ones((2, 3))), r"shape \(2, 3\)"),
        (lambda: Normal([1e200, 1]), "rescale"),
        (lambda: Normal([1, 2], mu0=0, a0=2), "b0 not given"),
        (lambda: Normal([1, 2], mu0=0, a0=-1, b0=2), "a0 must be positive; got -1"),
        (lambda: G2([1, 0]), r"positive; got y\[1\] = 0"),
        (lambda: G2([1], a="2"), "a must be a number"),
        (lambda: LogOdds(11, 10), "cannot exceed"),
        (lambda: LogOdds(1.5, 10), "whole number"),
        (lambda: Rayleigh(0), "sigma must be positive"),
        (lambda: DirichletMultinomial([1, -2]), "zero or more"),
        (lambda: DirichletMultinomial([1, 2.5]), "whole numbers"),
        (lambda: DirichletMultinomial([4]), "at least two cells"),
        (lambda: DirichletMultinomial([[1, 2]], ["a", "b"]), "one a row"),
        (lambda: DirichletMultinomial([[1, 2], [2, 1]], ["a", None]), "present in every row"),
        (lambda: DirichletMultinomial([1, 2], concentration=[1, 2, 3]), "one number or 2"),
        (lambda: DirichletMultinomial([1, 2]).predict([1, 1]), "made with labels"),
        (lambda: Smoother([1, 2], 1), "at least 3"),
        (lambda: Smoother([1, 2, 4], -1), "lam must be from 0"),
        (lambda: Smoother([1, 2, 3], 1).exact(), "give sigma"),
        (lambda: Normal([1, 2]).simulate(0), "improper"),
        (lambda: G2([1], a=None).exact(), "no closed form"),
        (lambda: Rayleigh(1).exact().draw(10**12), "GB of memory"),
    ],
)
def test_bad_input_names_its_cause(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


@pytest.mark.parametrize(
    "form",
    [
        list,
        tuple,
        np.array,
        pd.Series,
        pd.DataFrame,
        xr.DataArray,
        lambda x: xr.Dataset({"x": x}).reset_index("x").reset_coords(),
    ],
)
def test_any_container_gives_the_same_model(form):
    assert Normal(form([1, 2, 6])).statistics == approx((3, 3, 14))


def test_a_model_is_immutable_and_keeps_its_own_data():
    x = np.array([1.0, 2, 6])
    model = Normal(x)
    x[0] = 100
    assert model.x[0] == 1 and pickle.loads(pickle.dumps(model)).statistics == model.statistics
    with pytest.raises(dataclasses.FrozenInstanceError):
        model.mu0 = 1
    with pytest.raises(ValueError, match="read-only"):
        model.x[0] = 5


@given(st.floats(-1e9, 1e9), st.floats(-3, 9))
def test_the_normal_posterior_moves_with_the_data(location, log_scale):
    x, scale = np.array([0.3, -1.2, 2.0, 0.7]), 10**log_scale
    unit, moved = (Normal(data).exact().marginals for data in (x, location + scale * x))
    assert (moved["mu"].ppf(0.9) - location) / scale == approx(unit["mu"].ppf(0.9), rel=1e-3)
    assert moved["sigma2"].ppf(0.9) / scale**2 == approx(unit["sigma2"].ppf(0.9), rel=1e-3)


def normal_density(model, v):
    exact = model.exact()
    score = exact.to_pivots(v)["mu given sigma2"]
    return exact.marginals["sigma2"].logpdf(v["sigma2"]) - score**2 / 2 - np.log(v["sigma2"]) / 2


def shape_density(model, v):
    prior = stats.lognorm(1.5, scale=2).logpdf(v["a"]) + g2(model.a0, model.theta0).logpdf(
        v["theta"]
    )
    return prior + g2(v["a"], v["theta"]).logpdf(model.y).sum()


def first_marginal(model, v):
    name, law = next(iter(model.exact().marginals.items()))
    return law.logpdf(v[name])


@pytest.mark.parametrize(
    ("model", "density"),
    [
        (Normal([1.0, 2.5, 7]), normal_density),
        (Normal([1.0, 2.5], mu0=-2, a0=0.7, b0=3), normal_density),
        (Normal(LONG, mu0=-2, a0=0.7, b0=3), normal_density),
        (G2([0.4, 2], a=0.6, a0=3, theta0=2), first_marginal),
        (G2([0.4, 2], a=None, a0=3, theta0=2), shape_density),
        (G2(LONG, a=None), shape_density),
        (LogOdds(0, 4), first_marginal),
        (Rayleigh(2), first_marginal),
        (
            DirichletMultinomial([[3, 0, 1], [1, 2, 9]], ["a", "b"], 0.4),
            lambda m, v: np.sum((m.totals - 0.6) * np.log(v["pi"])),
        ),
        (
            Smoother([1, 3, 2, 5, 4, 7], 20),
            lambda m, v: -np.sum(np.square(*m.exact().to_pivots(v).values())) / 2,
        ),
    ],
    ids=lambda value: repr(value) if isinstance(value, models.Model) else "",
)
@pytest.mark.parametrize("aided", [False, True], ids=["plain", "aided"])
def test_pymc_differs_from_the_closed_form_by_a_constant(model, density, aided):
    """The Jacobian of PyMC's transforms is found by finite differences, so ours are tested too."""
    flat = flatten(model.graph, model.layout, model.aids() if aided else None)
    rng = np.random.default_rng(0)

    def evaluate(state):
        return flat.log_density_at(state), model.layout.join(flat.values_at(state))

    free = np.arange(flat.centre.size)
    if isinstance(model, DirichletMultinomial):
        free = np.array([0, 1, 3, 4])
    gaps = []
    for state in flat.centre + rng.uniform(-1, 1, (3, flat.centre.size)):
        log_density, variables = evaluate(state)
        steps = 1e-6 * np.eye(state.size)
        slopes = [(evaluate(state + h)[1] - evaluate(state - h)[1])[free] / 2e-6 for h in steps]
        expected = density(model, model.layout.split(variables)) + np.linalg.slogdet(slopes)[1]
        gaps.append(log_density - expected)
    assert np.ptp(gaps) < 1e-5


def test_pymc_computes_the_same_log_likelihood():
    model = Normal([1.0, 2.5, 7], mu0=0, a0=2, b0=2)
    fit = model.exact().draw(5, rng=1)
    ours = model.with_log_likelihood(fit).log_likelihood["x"]
    theirs = pm.compute_log_likelihood(fit, model=model.pymc(), progressbar=False)
    assert ours.to_numpy() == approx(theirs.log_likelihood["x"].to_numpy())


def test_g2_in_pymc_simulates():
    with pm.Model():
        y = models.pymc_g2("y", 2.0, 0.5)
    assert_mean(pm.draw(y, 4000, random_seed=1, mode="FAST_COMPILE")[None], g2(2, 0.5).mean())


PROPER = [
    Normal([1.0, 2.5], mu0=-2, a0=4, b0=3),
    G2([0.4, 2], a=1.5, a0=3, theta0=2),
    LogOdds(3, 4),
    DirichletMultinomial([[3, 0, 1], [1, 2, 9]], ["a", "b"], 0.4),
]


@pytest.mark.parametrize("model", PROPER, ids=repr)
def test_simulated_truths_are_uniform_under_the_closed_form(model):
    rng, levels = np.random.default_rng(1), []
    for _ in range(400):
        truth, fresh = model.simulate(rng)
        assert fresh.prior == model.prior
        assert all(fresh.data[name].shape == x.shape for name, x in model.data.items())
        levels.append(
            np.hstack([np.ravel(u) for u in fresh.exact().conditional_cdfs(truth).values()])
        )
    scores = stats.norm.ppf(levels)
    assert np.abs(scores.mean(axis=0)).max() < 5 / np.sqrt(400)
    assert np.abs(scores.var(axis=0) - 1).max() < 5 * np.sqrt(2 / 400)


@pytest.mark.parametrize("model", PROPER[:2] + PROPER[3:], ids=repr)
def test_the_likelihood_averages_to_the_evidence_over_the_prior(model):
    prior = model.prior_predictive(50_000, rng=1).prior
    log_likelihood = model.log_likelihood({name: prior[name].to_numpy() for name in prior})
    assert_mean(np.exp(log_likelihood.sum(axis=-1) - model.exact().log_evidence), 1)


def test_posterior_predictive():
    model = Normal([1.0, 2.5, 7, 3], mu0=0, a0=6, b0=2)
    fit = model.posterior_predictive(model.exact().draw(2000, rng=1), rng=2)
    mu, sigma2 = model.exact().marginals.values()
    assert_mean((fit.posterior_predictive["x"] - mu.mean()) ** 2, mu.var() + sigma2.mean())
    assert fit.observed_data["x"].to_numpy().tolist() == [1, 2.5, 7, 3]
