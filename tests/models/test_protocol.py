"""A `pm.Model`, a bare subclass and a built-in model all answer the same questions."""

import pickle
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pymc.dims
import pytest
from oracle import assert_follows, assert_mean
from pytest import approx
from scipy import stats

from truedraw import compare, models, samplers
from truedraw.models import NotApplicableError, as_model

Y = np.array([0.3, 2.0, -1.0])


def hierarchy():
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 1, 2), pm.Gamma("tau", 3, 2)
        theta = pm.Normal("theta", mu, tau=tau, shape=3)
        pm.Deterministic("sd", tau**-0.5)
        pm.Normal("y", theta, 0.5, observed=Y)
    return model


def test_terms_are_elementwise_and_know_their_variables():
    graph = as_model(hierarchy()).graph
    values = {"mu": np.array([0.0, 1]), "tau": 4.0, "theta": np.array([[0, 1, 2], [1, 1, 1.0]])}
    terms = graph.evaluate(values)
    assert terms["theta"] == approx(stats.norm.logpdf(values["theta"], [[0], [1]], 0.5))
    assert terms["y"] == approx(stats.norm.logpdf(Y, values["theta"], 0.5))
    assert terms["tau"] == approx([stats.gamma.logpdf(4, 3, scale=0.5)] * 2)
    assert graph.log_density(values)[1] == approx(sum(x[1].sum() for x in terms.values()))
    assert [term.role for term in graph.terms.values()] == [*["prior"] * 3, "likelihood"]
    assert graph.holding("theta") == ["theta", "y"] and graph.neighbours("mu") == {"theta", "tau"}
    assert graph.completed(values)["sd"] == approx([0.5, 0.5])


def test_a_built_in_model_is_declared_plainly_at_any_size():
    for size in 3, 5000:
        x = np.random.default_rng(0).normal(size=size)
        model = models.Normal(x, mu0=0, a0=2, b0=2)
        declared = model.pymc()
        assert [type(rv.owner.op).__name__ for rv in declared.basic_RVs] == [
            "InvGammaRV",
            "NormalRV",
            "NormalRV",
        ]
        assert not declared.potentials
        terms = model.graph.evaluate({"mu": 1.0, "sigma2": 4.0})
        assert terms["x"] == approx(stats.norm.logpdf(x, 1, 2))


def test_simulation_and_new_data():
    model, rng = as_model(hierarchy()), np.random.default_rng(1)
    runs = [model.simulate(rng) for _ in range(1500)]
    assert_follows([[truth["tau"] for truth, _ in runs]], stats.gamma(3, scale=0.5), 800)
    errors = [[fresh.data["y"] - truth["theta"] for truth, fresh in runs]]
    assert_follows(errors, stats.norm(0, 0.5), 800)
    truth, fresh = runs[0]
    assert fresh.log_likelihood(truth) == approx(stats.norm.logpdf(errors[0][0], 0, 0.5))
    assert model.data["y"] == approx(Y) and model.closed_form() is None
    assert as_model(fresh.pymc()).data["y"] == approx(fresh.data["y"])
    assert model.simulate(5)[0]["mu"] == model.simulate(5)[0]["mu"]


@pytest.mark.parametrize(
    ("data", "message"),
    [({"z": Y}, "observes y, not z"), ({"y": Y[:2]}, "shape"), ({"y": Y * np.nan}, "none missing")],
)
def test_bad_new_data(data, message):
    with pytest.raises(ValueError, match=message):
        as_model(hierarchy()).with_data(**data)


def test_a_constraint_in_a_transform_belongs_to_the_prior():
    with pm.Model() as declared:
        pm.Normal("x", [-0.1, 0.1], transform=pm.distributions.transforms.ordered)
    model = as_model(declared)
    assert np.isfinite(model.graph.log_density({"x": [[0, 1], [1, 0]]})).tolist() == [True, False]
    assert (np.diff(model.draw_prior(50, rng=1).prior["x"]) > 0).all()


def test_what_cannot_be_simulated_is_named():
    with pm.Model() as flat:
        pm.Flat("x")
    with pm.Model() as tilted:
        pm.Potential("tilt", 2 * pm.Normal("x"))
    for declared, message in (flat, "improper"), (tilted, "potential tilt"):
        with pytest.raises(NotApplicableError, match=message):
            as_model(declared).simulate(0)


def test_named_dimensions():
    with pm.Model(coords={"g": ["a", "b"]}) as declared:
        sd = pymc.dims.HalfNormal("sd", 1)
        mu = pymc.dims.Normal("mu", 0, sd, dims=("g",))
        pymc.dims.Normal("y", mu, 1, observed=pymc.dims.Data("seen", [1.0, 2.0], dims=("g",)))
    model = as_model(declared)
    assert model.layout.labels() == ["sd", "mu[a]", "mu[b]"]
    terms = model.graph.evaluate({"sd": 2.0, "mu": [0.0, 0.5]})
    assert terms["y"] == approx(stats.norm.logpdf([1, 1.5]))
    assert model.simulate(0)[1].data["y"].shape == (2,)


@dataclass(frozen=True, eq=False, repr=False)
class Counts(models.Model):
    k: np.ndarray

    def pymc(self):
        with pm.Model() as model:
            pm.Poisson("k", pm.Gamma("rate", 2, 1), observed=self.k)
        return model


def test_a_subclass_needs_only_its_declaration():
    model = Counts(np.array([3, 1, 4]))
    fit = samplers.metropolis(model, draws=3000, rng=1)
    assert_follows(fit.posterior["rate"], stats.gamma(10, scale=1 / 4))
    assert_mean(
        model.posterior_predictive(fit.isel(draw=slice(400)), rng=1).posterior_predictive["k"], 2.5
    )
    assert model.with_log_likelihood(fit).log_likelihood["k"].shape == (4, 3000, 3)
    assert isinstance(model.simulate(0)[1], Counts)
    assert compare.check(fit, model).verdict == "agrees"


def test_a_model_pickles_after_its_graph_was_used():
    model = models.Rayleigh(2)
    assert model.graph.terms and pickle.loads(pickle.dumps(model)).sigma == 2
