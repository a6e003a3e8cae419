"""Checking a user's CAVI."""

import gallery
import numpy as np
import pymc as pm
import pytest
from scipy import stats

from truedraw import compare, models, samplers

Y = np.outer(np.random.default_rng(0).normal(size=30), [1.5, -1, 0.5])
Y += np.random.default_rng(1).normal(size=Y.shape)


@pytest.fixture(scope="module")
def one_factor():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("z", shape=30)[:, None] * pm.Normal("w", shape=3), observed=Y)
    return model


def by_hand(keeps_variance):
    w, w_variance = np.ones(3), 1.0
    for _ in range(2000):
        z_variance = 1 / (1 + w @ w + 3 * w_variance)
        z = z_variance * Y @ w
        w_variance = 1 / (1 + z @ z + 30 * z_variance * keeps_variance)
        w = w_variance * z @ Y
    return {"z": stats.norm(z, z_variance**0.5), "w": stats.norm(w, w_variance**0.5)}


def test_a_dropped_variance_term_is_traced_to_its_factor(one_factor):
    assert compare.check_cavi(by_hand(True), one_factor, rng=1).verdict == "agrees"
    check = compare.check_cavi(by_hand(False), one_factor, rng=1)
    assert check.verdict == check.factors["w"] == "differs" != check.factors["z"]
    assert "q(w): differs: not at its optimum" in str(check)


def test_a_wrong_elbo_is_told_from_right_factors(one_factor):
    fit = samplers.cavi(one_factor, starts=1, rng=1)
    check = compare.check_cavi(fit.factors, one_factor, elbo=fit.elbo[-1] + 1, rng=1)
    assert check.verdict == check.elbo_verdict == "differs"
    assert set(check.factors.values()) == {"agrees"}
    assert abs(check.estimate - fit.elbo[-1]) < 5 * check.standard_error


def test_false_alarms_are_no_more_common_than_stated():
    model = models.Normal(gallery.Y, mu0=3, a0=2, b0=5)
    fit = samplers.cavi(model, rng=1)
    checks = (compare.check_cavi(fit, model, draws=500, alpha=0.1, rng=k) for k in range(100))
    assert sum(check.verdict == "differs" for check in checks) <= stats.binom.isf(1e-4, 100, 0.1)


def test_wrong_allocations_and_mass_outside_the_support():
    factors = samplers.cavi(model := gallery.mixture(), starts=1, rng=1).factors
    flat = dict(factors, z=stats.bernoulli(np.full(6, 0.5)))
    assert compare.check_cavi(flat, model, draws=1000, rng=1).factors["z"] == "differs"
    negative = compare.check_cavi(dict(factors, tau=stats.norm([1, 1])), model, draws=500, rng=1)
    assert [name for name, verdict in negative.factors.items() if verdict == "differs"] == ["tau"]


@pytest.mark.parametrize(
    "change, message",
    [
        ({"w": stats.norm()}, r"must have the shape \(3,\)"),
        ({"w": stats.poisson([1, 1, 1])}, "w is continuous"),
        ({"w": 3.0}, "must be a SciPy distribution"),
        ({"v": stats.norm()}, "no variable 'v'"),
    ],
)
def test_bad_input(one_factor, change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        compare.check_cavi(by_hand(True) | change, one_factor)
