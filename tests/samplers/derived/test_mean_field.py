"""Derived CAVI, against hand-written algebra, closed forms and PyMC's density."""

import pickle

import gallery
import numpy as np
import pymc as pm
import pytest

from truedraw import compare, models, samplers


def hierarchical():
    with pm.Model() as model:
        theta = pm.Normal("theta", pm.Normal("mu", 1, 2), tau=pm.Gamma("tau", 3, 2), shape=3)
        pm.Normal("y", theta[gallery.GROUP], tau=pm.Gamma("noise", 2, 1), observed=gallery.Y)
    return model


def poisson_gamma():
    with pm.Model() as model:
        rates = pm.Gamma("rates", 1.5, pm.Gamma("b", 2, 3), shape=6)
        pm.Poisson("y", rates * (1 + gallery.X**2), observed=gallery.COUNTS)
    return model


def factor_analysis():
    with pm.Model() as model:
        scores, loadings = pm.Normal("z", 0.2, shape=(6, 2)), pm.Normal("w", 0.5, shape=(2, 2))
        pm.Normal("y", scores @ loadings, 0.7, observed=gallery.PAIRS)
    return model


OTHERS = (
    gallery.regression,
    gallery.mixture,
    gallery.wishart,
    gallery.change_point,
    gallery.occupancy,
)


@pytest.mark.parametrize("declare", [hierarchical, poisson_gamma, factor_analysis, *OTHERS])
def test_factors_are_optimal_and_the_elbo_is_complete(declare):
    fit = samplers.cavi(model := declare(), starts=2, rng=1)
    check = compare.check_cavi(fit, model, draws=2000, tolerance=0.5, alpha=1e-5, rng=1)
    assert fit.converged and check.verdict == "agrees", check
    draws = pickle.loads(pickle.dumps(fit.factors)), fit.draw(3, rng=1).posterior
    shapes = models.as_model(model).layout.shapes
    assert {name: draws[1][name].shape[2:] for name in draws[0]} == shapes


@pytest.mark.parametrize("offset", [0, 1e9])
def test_it_matches_the_hand_written_algebra(offset):
    model = models.Normal(offset + gallery.Y, mu0=offset + 3, a0=2, b0=5)
    by_hand, derived = (samplers.cavi(m, tol=1e-9, rng=1) for m in (model, model.pymc()))
    assert derived.elbo[-1] == pytest.approx(by_hand.elbo[-1], abs=1e-5)
    for name, law in by_hand.factors.items():
        np.testing.assert_allclose(derived.factors[name].std(), law.std(), rtol=1e-4)


def test_with_one_factor_the_elbo_is_the_evidence():
    model = models.G2(abs(gallery.Y), a=1.5, a0=2, theta0=0.7)
    elbo = samplers.cavi(model.pymc(), rng=1).elbo[-1]
    assert elbo == pytest.approx(model.exact().log_evidence)


@pytest.mark.parametrize(
    "declare, reason",
    [
        (gallery.not_centred, "s has no conjugate update: the term of s holds log1p"),
        (gallery.uniform_sd, "s has no conjugate update: its conditional is truncated"),
    ],
)
def test_it_names_the_variable_in_the_way(declare, reason):
    with pytest.raises(models.NotApplicableError, match=reason):
        samplers.cavi(declare())
