"""Models at the edges of floating point, on which draws can be wrong and yet mix well."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from oracle import assert_follows, assert_mean
from scipy import special, stats

from truedraw import models, samplers
from truedraw.compare.references.own_engines import DerivedGibbs
from truedraw.compare.references.pymc_engines import SamplingError
from truedraw.samplers.derived.symbolic import algebra
from truedraw.samplers.derived.symbolic.operations import OPERATIONS, Operation

pytestmark = pytest.mark.filterwarnings("error::truedraw.samplers.ConvergenceWarning")
slow = pytest.mark.slow


def draws_of(model, draws=3000):
    posterior = samplers.gibbs(model, draws=draws, rng=1).posterior
    return {name: values.to_numpy() for name, values in posterior.items()}


def on_grid(log_density, grid):
    """The law of a variable whose log density is given at evenly spaced points."""
    edges = np.append(grid, 2 * grid[-1] - grid[-2]) - (grid[1] - grid[0]) / 2
    return stats.rv_histogram((special.softmax(log_density), edges), density=False)


def survivor(events, longest):
    y = np.append(np.random.default_rng(0).exponential(2, events), longest)
    with pm.Model() as model:
        pm.Censored("y", pm.Exponential.dist(pm.Gamma("rate", 1, 100)), None, longest, observed=y)
    return model, stats.gamma(1 + events, scale=1 / (100 + y.sum()))


@pytest.mark.parametrize("events, longest", [(150, 500), (3000, 9000)])
def test_one_long_survivor(events, longest):
    model, exact = survivor(events, longest)
    assert_follows(draws_of(model)["rate"], exact)


@slow
def test_a_wall_that_lies_only_in_the_posterior_is_found_and_mended(monkeypatch):
    careless = Operation(lambda x: np.log(1 - np.exp(x)), "math.log(1 - math.exp({}))")
    monkeypatch.setitem(OPERATIONS, "log1mexp", careless)
    monkeypatch.delitem(algebra._RULES, "log1mexp")
    model, exact = survivor(150, 500)
    assert "did not confirm" not in str(samplers.derive(model))
    assert_follows(draws_of(model, 6000)["rate"], exact)


@pytest.mark.parametrize("start, spacing", [(1.7e9, 1), (1.7e12, 1e3), (2e7, 1)])
def test_a_regression_on_timestamps(start, spacing):
    t = start + spacing * np.arange(40.0)
    y = np.random.default_rng(0).normal(20 + 0.05 * np.arange(40))
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("a") + pm.Flat("b") * t, 1, observed=y)
    found, u = draws_of(model), t - t.mean()
    assert_follows(found["b"], stats.norm(u @ y / (u @ u), (u @ u) ** -0.5))
    assert_follows(found["a"] + found["b"] * t.mean(), stats.norm(y.mean(), 40**-0.5))


def every_level(prior):
    group = np.arange(30) % 3
    y = np.random.default_rng(0).normal(group, 0.01)
    with pm.Model() as model:
        pm.Normal("y", prior("a") + prior("u", shape=3)[group], 0.01, observed=y)
    return model, y.reshape(-1, 3).mean(axis=0)


def test_an_intercept_with_every_level():
    model, means = every_level(lambda name, **shape: pm.Normal(name, 0, 1e7, **shape))
    found = draws_of(model)
    assert_follows(found["a"], stats.norm(0, 1e7 / 2))
    assert_follows(found["a"][..., None] + found["u"], stats.norm(means, 0.01 / 10**0.5))


def test_the_same_under_flat_priors_is_refused_as_improper():
    with pytest.raises(ValueError, match=r"improper.*combination of a, u"):
        samplers.gibbs(every_level(pm.Flat)[0], rng=1)


def test_cavi_crosses_a_ridge_or_refuses_it():
    def fit(start):
        with pm.Model() as model:
            line = pm.Normal("a", 0, 1e12) + pm.Normal("b", 0, 1e12) * (start + np.arange(40.0))
            pm.Normal("y", line, observed=3 + 0.5 * np.arange(40))
        return samplers.cavi(model, rng=1)

    assert fit(1e5).factors["b"].mean() == pytest.approx(0.5, abs=1e-6)
    with pytest.raises(models.NotApplicableError, match="too nearly collinear"):
        fit(1e9)


def test_a_vague_beta_with_no_data():
    with pm.Model() as model:
        pm.Binomial("y", [10, 0], pm.Beta("p", 0.002, 0.001, shape=2), observed=[3, 0])
    p, law = draws_of(model, 20_000)["p"][..., 1], stats.beta(0.002, 0.001)
    for limit in 1e-200, 0.01, 0.99:
        assert_mean(p < limit, law.cdf(limit))


LOG_SHAPES = np.linspace(-14, 3, 4000)
SHAPES = np.exp(LOG_SHAPES)
ALL_OR_NONE = np.array([0, 0, 0, 10, 10, 10, 10, 0, 0, 10, 10, 0])


def shape_given(log_marginal, prior_shape=1):
    """Of log k, under a gamma prior with mean 0.1."""
    return on_grid(prior_shape * (LOG_SHAPES - 10 * SHAPES) + log_marginal, LOG_SHAPES)


@pytest.mark.parametrize(
    "groups, spoiler",
    [(12, 0), pytest.param(4, 0, marks=slow), pytest.param(12, 1e-12, marks=slow)],
)
def test_the_tiny_shapes_of_a_beta(groups, spoiler):
    """With the chances integrated out, be they many or few, and moved by a general step."""
    y = ALL_OR_NONE[:groups]
    prior_shape = 4 if spoiler else 1  # a general step would crawl down the long tail of log k
    with pm.Model() as model:
        k = pm.Gamma("k", prior_shape, 10 * prior_shape)
        pm.Binomial("y", 10, p := pm.Beta("p", k, k, shape=groups), observed=y)
        if spoiler:
            pm.Potential("bent", spoiler * pt.sin(p))
    marginal = stats.betabinom.logpmf(y[:, None], 10, SHAPES, SHAPES).sum(axis=0)
    assert_follows(np.log(draws_of(model, 20_000)["k"]), shape_given(marginal, prior_shape))


@pytest.mark.parametrize("spoiler", [0, pytest.param(1e-12, marks=slow)])
def test_the_tiny_shape_of_a_gamma(spoiler):
    y = np.array([0, 0, 0, 0])
    with pm.Model() as model:
        pm.Poisson(
            "y", rates := pm.Gamma("rates", pm.Exponential("k", 10), 1e-3, shape=4), observed=y
        )
        if spoiler:
            pm.Potential("bent", spoiler * pt.sin(rates))
    exact = shape_given(4 * stats.nbinom.logpmf(0, SHAPES, 1e-3 / (1 + 1e-3)))
    assert_follows(np.log(draws_of(model, 20_000)["k"]), exact)


@slow
@pytest.mark.parametrize("rows", [1, 6])
def test_the_tiny_concentration_of_a_dirichlet(rows):
    y = 9 * np.eye(4, dtype=int)[np.arange(rows) % 4]
    with pm.Model() as model:
        p = pm.Dirichlet("p", pm.Exponential("k", 10) * np.ones((rows, 4)))
        pm.Multinomial("y", 9, p, observed=y)
    marginal = stats.dirichlet_multinomial.logpmf(y[0], SHAPES[:, None] * np.ones(4), 9)
    assert_follows(np.log(draws_of(model, 10_000)["k"]), shape_given(rows * marginal))


def test_values_that_round_to_a_bound_without_their_logs_bring_a_warning():
    with pm.Model() as model:
        law = pm.Gamma.dist(pm.Uniform("k", 1e-4, 2e-3), 1)
        pm.Truncated("x", law, upper=5, shape=2, initval=[1, 1])
    with pytest.warns(samplers.ConvergenceWarning, match="x is often too near its bound"):
        samplers.gibbs(model, rng=1)
    engine, rng = DerivedGibbs(models.as_model(model)), np.random.default_rng(1)
    with pytest.raises(SamplingError, match="too near its bound"):  # so it is no reference
        engine.run([engine.flat.first_state(rng)], 500, rng)


@slow
def test_a_truncated_draw_leaves_no_stale_log_behind():
    """x is Gamma(k, 2) on (0, 1). Its integral is an incomplete gamma function."""
    with pm.Model() as model:
        k = pm.Gamma("k", 6, 3)
        pm.Potential("tilt", -2 * pm.Beta("x", k, 1))
    grid = np.linspace(0.01, 12, 4000)
    integral = special.gammaln(grid + 1) + np.log(special.gammainc(grid, 2)) - grid * np.log(2)
    exact = on_grid(stats.gamma.logpdf(grid, 6, scale=1 / 3) + integral, grid)
    assert_follows(draws_of(model, 4000)["k"], exact)
