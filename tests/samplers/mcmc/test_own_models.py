"""The engines on users' own densities, conditionals and PyMC models."""

import math

import numpy as np
import pymc as pm
import pytest
from numba import njit
from oracle import assert_follows, assert_mean
from scipy import stats

from truedraw import samplers
from truedraw.models import LogOdds


@njit
def log_gamma3(x):
    return 2 * math.log(x) - x if x > 0 else -math.inf


@njit
def log_normal_step(rng, x):
    new = x * rng.lognormal(0, 1.2)
    return new, math.log(new / x)


@pytest.mark.parametrize("jitted", [True, False])
def test_an_asymmetric_proposal_needs_its_hastings_term(jitted):
    density, proposal = (f if jitted else f.py_func for f in (log_gamma3, log_normal_step))
    fit = samplers.metropolis(density, proposal, init=1.0, draws=6000, tune=100, rng=1)
    assert_follows(fit.posterior["x"], stats.gamma(3))
    wrong = samplers.metropolis(
        density,
        lambda rng, x: (x * rng.lognormal(0, 1.5), 0.0),
        init=1.0,
        draws=8000,
        tune=100,
        rng=1,
    )
    assert_follows(wrong.posterior["x"], stats.gamma(2))


def test_plain_and_jitted_functions_give_the_same_draws():
    runs = [
        samplers.metropolis(f, init=1.0, draws=50, tune=200, rng=1)
        for f in (log_gamma3, log_gamma3.py_func)
    ]
    assert runs[0].posterior["x"].to_numpy() == pytest.approx(runs[1].posterior["x"].to_numpy())


def test_adaptation_finds_a_narrow_ridge_at_any_scale():
    scales, rho = np.array([1e-6, 1e6, 1.0]), 0.99999

    @njit
    def log_density(x):
        a, b, c = x[0] / 1e-6, (x[1] - 5e7) / 1e6, x[2]
        return -(a * a + (b - rho * a) ** 2 / (1 - rho**2) + c * c) / 2

    x = samplers.metropolis(log_density, init=np.zeros(3), draws=5000, rng=1).posterior["x"]
    z = (x.to_numpy() - [0, 5e7, 0]) / scales
    assert_follows(z, stats.norm())
    assert_follows(z[..., 1] - rho * z[..., 0], stats.norm(0, np.sqrt(1 - rho**2)))


def test_adaptation_untangles_eight_dimensions_of_very_different_widths():
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(8, 8)))[0] * np.geomspace(1, 1e3, 8)
    density = njit(lambda x: -(((x - 3) @ axes) ** 2).sum() / 2)
    x = samplers.metropolis(density, init=np.zeros(8), draws=4000, rng=1).posterior["x"].to_numpy()
    assert_follows((x - 3) @ axes, stats.norm())


@pytest.mark.parametrize("wrap", [njit, lambda f: f], ids=["jitted", "plain"])
def test_a_density_of_named_variables(wrap):
    density = wrap(lambda s: -((s["a"] - 3) ** 2 + (s["b"][0] - s["a"]) ** 2 + s["b"][1] ** 2) / 2)
    fit = samplers.metropolis(density, init={"a": 0, "b": [0, 0]}, draws=3000, tune=1000, rng=1)
    assert_follows(fit.posterior["b"], stats.norm([3, 0], [np.sqrt(2), 1]), least_ess=2000)


def test_nan_proposals_are_rejected_and_counted():
    fit = samplers.metropolis(njit(lambda x: 2 * np.log(x) - x), init=1.0, draws=8000, rng=1)
    assert_follows(fit.posterior["x"], stats.gamma(3))
    assert fit.posterior.attrs["nan_proposals"] > 0


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((log_gamma3,), {"init": -1.0}, "not finite at init"),
        ((lambda x: -(x**2),), {"init": [0, 0]}, "must return one number"),
        ((lambda x: 0.0,), {"init": 0.0}, "no finite total"),
        ((log_gamma3, lambda rng, x: x + 1), {"init": 1.0}, "must return"),
        ((lambda x: -x @ x, lambda rng, x: x + 1), {"init": [1.0, 1.0]}, "must return"),
        ((log_gamma3,), {"step": 1}, "only to proposal='random-walk'"),
        (("normal",), {}, "takes a truedraw model, a pm.Model or a log density"),
    ],
)
def test_mistakes_are_named(arguments, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        samplers.metropolis(*arguments, **options, rng=1)


@pytest.mark.parametrize("wrap", [njit, lambda f: f], ids=["jitted", "plain"])
def test_gibbs_on_own_conditionals(wrap):
    """Casella and George's beta-binomial pair."""
    updates = {
        "k": wrap(lambda rng, s: rng.binomial(10, s["p"])),
        "p": wrap(lambda rng, s: rng.beta(s["k"] + 2, 14 - s["k"])),
    }
    fit = samplers.gibbs(updates, init={"p": 0.5}, draws=5000, tune=50, rng=1).posterior
    assert_follows(fit["p"], stats.beta(2, 4))
    assert_mean(fit["k"], 10 / 3)
    assert fit["k"].dtype.kind == "i"


def test_gibbs_blocks_vectors_and_mistakes():
    block = {("a", "b"): lambda rng, s: (rng.normal(size=2), rng.normal(5))}
    assert samplers.gibbs(block, draws=9, tune=0).posterior["a"].shape == (4, 9, 2)
    with pytest.raises(ValueError, match="reads 'b' before it is drawn"):
        samplers.gibbs({"a": lambda rng, s: s["b"], "b": lambda rng, s: 1.0})
    with pytest.raises(ValueError, match="update of a gave NaN or infinity"):
        samplers.gibbs({"a": lambda rng, s: s["a"] - 1 if s["a"] > 0 else np.nan}, init={"a": 5.0})


def test_eight_schools():
    y, sd = np.array([28, 8, -3, 7, -1, 1, 18, 12.0]), np.array([15, 10, 16, 11, 9, 11, 10, 18.0])
    with pm.Model(coords={"school": list("ABCDEFGH")}) as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        theta = pm.Deterministic("theta", mu + tau * pm.Normal("z", dims="school"), dims="school")
        pm.Normal("y", theta, sd, observed=y)
    fit = samplers.metropolis(model, draws=10_000, rng=1).posterior
    # posteriordb's reference draws, whose means are good to about 0.03.
    for name, mean, spread in ("mu", 4.41, 3.31), ("tau", 3.60, 3.20):
        assert_mean(fit[name], mean, known_to=0.03)
        assert_mean((fit[name] - mean) ** 2, spread**2, known_to=0.3)
    expected = (fit["mu"] + fit["tau"] * fit["z"]).sel(school="C")
    assert fit["theta"].sel(school="C").to_numpy() == pytest.approx(expected.to_numpy())


@pytest.mark.slow
def test_bounded_simplex_and_discrete_variables_and_changing_data():
    with pm.Model() as model:
        pm.Poisson("count", pm.Data("rate", 3.0))
        pm.Bernoulli("flag", 0.2)
        pm.Beta("share", 2, 5)
        pm.Dirichlet("pi", [1, 2, 4])
    fit = samplers.metropolis(
        model, draws=15_000, init={"share": 0.9, "count": 20}, rng=1
    ).posterior
    assert fit["count"].dtype.kind == "i"
    assert_mean(fit["count"] == 0, math.exp(-3))
    assert_mean(fit["flag"], 0.2)
    assert_follows(fit["share"], stats.beta(2, 5))
    assert_follows(fit["pi"], stats.beta([1, 2, 4], [6, 5, 3]))
    pm.set_data({"rate": 40.0}, model=model)
    assert_mean(samplers.metropolis(model, draws=5000, rng=1).posterior["count"], 40)


def test_changed_observations_are_seen():
    with pm.Model(coords={"i": list("abcd")}) as model:
        pm.Normal(
            "y",
            pm.Normal("mu", 0, 10),
            1,
            observed=pm.Data("data", np.zeros(4), dims="i"),
            dims="i",
        )
    for value in 0.0, 30.0:
        pm.set_data({"data": np.full(4, value)}, model=model)
        assert_mean(samplers.metropolis(model, rng=1).posterior["mu"], value * 4 / 4.01)


def test_a_density_may_work_in_place():
    @njit
    def density(s):
        b = s["b"]
        b -= 3.0
        return -0.5 * (b * b).sum()

    fit = samplers.metropolis(density, init={"b": [0.0, 0.0]}, draws=3000, rng=1)
    assert_follows(fit.posterior["b"], stats.norm([3, 3]))


def test_whole_numbers_and_masks_keep_their_types():
    updates = {
        "k": lambda _, s: np.array([1.0, 10, 100])[s["z"]].sum(),
        "z": lambda rng, _: rng.random(3) < 2,
    }
    assert (
        samplers.gibbs(updates, init={"z": np.ones(3, bool)}, draws=5, tune=0).posterior["k"] == 111
    ).all()
    weights = np.array([1.0, 2, 5])
    fit = samplers.metropolis(
        lambda k: np.log(weights[k]), lambda rng, _: (rng.integers(3), 0.0), init=0, tune=50, rng=1
    )
    assert_mean(fit.posterior["x"] == 2, 5 / 8)


def test_an_own_proposal_sees_the_variables_themselves():
    with pm.Model() as model:
        pm.Beta("theta", 8, 4)
    uniform = njit(lambda rng, _: (rng.random(), 0.0))
    for target in LogOdds(7, 10), model:
        fit = samplers.metropolis(target, uniform, init={"theta": 0.6}, draws=5000, rng=1)
        assert_follows(fit.posterior["theta"], stats.beta(8, 4))


@pytest.mark.slow
def test_a_discrete_index_and_bounds_that_depend_on_another_variable():
    with pm.Model() as model:
        k = pm.Categorical("k", [0.2, 0.3, 0.5])
        pm.Normal("y", pm.math.constant(np.arange(3.0))[k], 1, observed=1.0)
        pm.Uniform("u", 0, pm.HalfNormal("s", 1))
    fit = samplers.metropolis(model, init={"s": 0.01}, draws=5000, rng=1).posterior
    assert_mean(fit["k"] == 1, 0.3 / (0.3 + 0.7 * math.exp(-0.5)))
    assert_follows(fit["u"] / fit["s"], stats.uniform(), least_ess=1000)
