"""The tests against a model's density, with no reference, on exact draws and planted faults."""

import numpy as np
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import assert_follows
from scipy import stats

from truedraw.compare.draws.fits import Fit
from truedraw.compare.draws.forms import Draws
from truedraw.compare.evidence.density import DensityEvidence
from truedraw.models import Normal, as_model


def evidence(model, values):
    model = as_model(model)
    return DensityEvidence(model, Fit.of(Draws.of(values, model.layout.only(values))))


def zoo():
    """No data, so that draws from the prior are exact. It has every kind of variable."""
    with pm.Model() as model:
        scale = pm.HalfCauchy("scale", 1)
        pm.StudentT("heavy", nu=1.5, sigma=scale, shape=3)
        pm.Uniform("below", 0, scale)
        pm.NormalMixture("two modes", [0.3, 0.7], [-4, 3], [0.2, 1])
        z = pm.Categorical("z", pm.Dirichlet("w", [0.8, 2, 3]), shape=12)
        pm.Normal("picked", pm.Normal("mu", [-2, 0, 5])[z], shape=12)
        pm.Poisson("count", pm.Gamma("rate", 30, 0.5))
        pm.GaussianRandomWalk("walk", init_dist=pm.Normal.dist(), steps=9)
        pm.MvNormal("pair", cov=pm.Wishart("cov", nu=5, V=np.eye(2)))
        pm.ZeroSumNormal("balanced", shape=3)
        pm.VonMises("angle", 3.0, 1.0)
    return model


@pytest.fixture(scope="module")
def exact():
    model = zoo()
    drawn = pm.draw(model.free_RVs, 1500, random_seed=1, mode="FAST_COMPILE")
    return model, {rv.name: x[None] for rv, x in zip(model.free_RVs, drawn, strict=True)}


def test_exact_draws_give_uniform_levels_for_every_kind_of_variable(exact):
    found = evidence(*exact)
    assert set(found.tests) == set(exact[1]) and found.least_p > 1e-4
    for variable in found.variables.values():
        levels = variable.lattice.levels(variable.uniforms)[None, :, :2]
        assert_follows(levels, stats.uniform(), least_ess=100)
    assert [len(found.variables[x].conditional.groups) for x in ("z", "picked", "mu")] == [1, 1, 3]


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("heavy", lambda x: 1.3 * x),
        ("below", lambda x: 0.9 * x),
        ("count", lambda x: x + 2),
        ("walk", lambda x: x + 0.3),
        ("angle", lambda x: -x * 0.8),
    ],
)
def test_a_planted_fault_is_placed(exact, name, fault):
    model, values = exact
    values = values | {name: fault(values[name])}
    draws = Draws.of(values, as_model(model).layout)
    found = DensityEvidence(as_model(model), Fit.of(draws), only=[name, "two modes"])
    assert found.p(name) < 1e-4 < found.p("two modes")


@settings(max_examples=12)
@given(st.floats(-1e9, 1e9), st.floats(-2, 9), st.integers(3, 50))
def test_at_any_location_scale_and_size(location, log_scale, size):
    model = Normal(location + 10**log_scale * np.random.default_rng(size).normal(size=size))
    values = model.exact().sample((2, 1000), np.random.default_rng(0))
    assert evidence(model, values).least_p > 1e-5
    assert evidence(model, values | {"sigma2": 1.6 * values["sigma2"]}).least_p < 1e-5


@pytest.mark.parametrize("decimals", [0, 1, 2])
def test_rounding_raises_no_alarm(decimals):
    model = Normal(Normal.example())
    values = model.exact().sample((4, 2000), np.random.default_rng(0))
    found = evidence(model, {name: x.round(decimals) for name, x in values.items()})
    assert found.least_p > 1e-4 and (decimals < 2 or len(found.tests) == 2)


def test_impossible_values_are_found_even_with_variables_missing(exact):
    model, values = exact
    some = {name: values[name].copy() for name in ("scale", "below")}
    assert not evidence(model, some).impossible
    some["below"][0, 700] = 2 * some["scale"][0, 700]
    assert "1 draw is outside" in evidence(model, some).impossible[0].text
