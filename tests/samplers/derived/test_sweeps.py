"""The derived sampler's draws, and how it fits the engine."""

import runpy

import arviz as az
import gallery
import numpy as np
import pymc as pm
import pytest
from oracle import assert_follows, assert_mean, assert_posterior
from scipy import stats

from truedraw import models, samplers
from truedraw.samplers.derived.density import Density
from truedraw.samplers.derived.planning import Plan
from truedraw.samplers.derived.sweeps import Sweep
from truedraw.samplers.runtime import chains

BUILT_IN = {
    "improper Normal": lambda: models.Normal(gallery.Y),
    "conjugate Normal": lambda: models.Normal(gallery.Y, mu0=3, a0=2, b0=5),
    "g2": lambda: models.G2(abs(gallery.Y), a=1.5, a0=2, theta0=0.7),
    "g2, a unknown": lambda: models.G2(abs(gallery.Y), a=None),
    "Dirichlet": lambda: models.DirichletMultinomial(gallery.COUNTS.reshape(2, 3), [0, 1], 0.7),
    "log-odds": lambda: models.LogOdds(2, 9),
    "Rayleigh": lambda: models.Rayleigh(3),
    "smoother": lambda: models.Smoother(gallery.Y, lam=5, sigma=0.5),
}


def assert_alike(ours, theirs):
    """In mean and in mean absolute deviation."""
    centre = theirs.mean(axis=(0, 1))
    for feature in np.asarray, lambda x: np.abs(x - centre):
        other = feature(theirs)
        assert_mean(feature(ours), other.mean(axis=(0, 1)), az.mcse(other))


@pytest.mark.parametrize("name", BUILT_IN)
def test_it_agrees_with_each_hand_written_sampler_and_closed_form(name):
    model = BUILT_IN[name]()
    derived = samplers.gibbs(model.pymc(), draws=8000, rng=1)
    if model.closed_form():
        assert_posterior(derived, model)
    if samplers.methods(model).get("gibbs", "absent") is None:
        by_hand = samplers.gibbs(model, draws=8000, rng=2)
        for key in model.layout.shapes:
            assert_alike(derived.posterior[key].to_numpy(), by_hand.posterior[key].to_numpy())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["rats", "pump", "dyes", "seeds"])
def test_it_agrees_with_jags(name, shared):
    model = runpy.run_path(shared / "classics" / "classics.py")["MODELS"][name]()
    fit, jags = samplers.gibbs(model, draws=4000, rng=1), np.load(shared / f"classics/{name}.npz")
    for key, values in fit.posterior.items():
        scale = np.log if key.startswith("tau") else np.asarray
        ours, theirs = scale(values.to_numpy()), scale(jags[key])
        assert_mean(ours, theirs.mean(axis=(0, 1)), az.mcse(theirs))


def test_it_reaches_the_neck_of_a_funnel():
    with pm.Model() as model:
        pm.Normal("x", 0, pm.math.exp(pm.Normal("v", 0, 3) / 2), shape=9)
    assert_follows(samplers.gibbs(model, draws=4000, rng=1).posterior["v"], stats.norm(0, 3))


def test_a_seed_decides_the_draws_however_the_run_is_cut(monkeypatch):
    model = gallery.curve()
    first = samplers.gibbs(model, draws=50, tune=200, rng=3, cores=2)
    monkeypatch.setattr(chains, "BLOCK_SECONDS", 1e-9)
    assert first.posterior.equals(samplers.gibbs(model, draws=50, tune=200, rng=3).posterior)


def test_steps_are_tuned_in_warm_up_and_frozen_after():
    sweep, rng = Sweep(Plan(Density(models.as_model(gallery.absolute())))), np.random.default_rng(1)
    sampler = sweep.conditionals
    state, data = sampler.start(rng), sampler.data.copy()
    for count in sweep.warm_up(rng, state, data, 100, is_tuned=False):
        for _ in range(count):
            sampler.whole(rng, state, data)

    def next_draw(memory):
        sampler.whole(np.random.default_rng(2), fixed := np.array([0.5]), memory.copy())
        return fixed[0]

    tuned = next_draw(data)
    for _ in range(100):
        sampler.whole(rng, state, data)
    assert next_draw(sampler.data) != tuned == next_draw(data)


def test_chains_start_apart_unless_told_where():
    model = gallery.mixture()
    sampler = samplers.conditionals(model)
    starts = np.array([sampler.start(rng) for rng in np.random.default_rng(1).spawn(12)])
    assert (starts.std(axis=0) > 0.05).all()
    with pytest.raises(ValueError, match="outside the model's support"):
        samplers.gibbs(model, init={"z": 2})


def test_each_named_update_changes_its_own_variables_and_the_deterministics():
    sampler, rng = samplers.conditionals(gallery.not_centred()), np.random.default_rng(1)
    assert list(sampler.updates) == [("mu", "z"), "s", ("z", "s")]
    after = sampler.run("s", rng, {"mu": 1, "s": 2, "z": gallery.X, "theta": np.zeros(6)})
    assert after["mu"] == 1 and after["s"] != 2
    np.testing.assert_allclose(after["theta"], 1 + after["s"] * gallery.X)


def test_new_data_of_any_size_reuse_the_compiled_sweep():
    with pm.Model() as model:
        y = pm.Data("data", gallery.COUNTS)
        pm.Poisson("y", pm.Gamma("rate", 2, 3), observed=y, shape=y.shape)
    first = samplers.conditionals(model).whole
    pm.set_data({"data": np.arange(500) % 7}, model=model)
    assert samplers.conditionals(model).whole is first
    exact = stats.gamma(2 + (np.arange(500) % 7).sum(), scale=1 / 503)
    assert_follows(samplers.gibbs(model, rng=1).posterior["rate"], exact)


def test_data_far_from_zero_lose_no_digits():
    shifted = models.Normal(1e9 + np.tile(gallery.Y, 5))
    assert_posterior(samplers.gibbs(shifted.pymc(), draws=2000, rng=1), shifted)


def test_a_model_with_no_positive_density_is_refused():
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.Beta("top", 1, 1), observed=2.0)
    with pytest.raises(ValueError, match="density is zero or undefined"):
        samplers.gibbs(model)


def test_values_too_near_a_bound_to_be_represented_do_not_trap_a_chain():
    with pm.Model() as model:
        pm.Potential("bent", 1e-9 * pm.Beta("p", 0.05, 0.05) ** 2)
    draws = samplers.gibbs(model, draws=4000, rng=1).posterior["p"].to_numpy()
    assert_mean(draws < 1e-6, stats.beta(0.05, 0.05).cdf(1e-6))


def test_point_masses_are_refused():
    with pm.Model() as model:
        pm.Censored("x", pm.Normal.dist(), lower=0, upper=None)
    with pytest.raises(models.NotApplicableError, match="x has point masses"):
        samplers.gibbs(model)
