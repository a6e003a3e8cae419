"""The batched density against PyTensor's, and declarations that are easily misread."""

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytensor.tensor as pt
import pytest
from gallery import GALLERY, X, Y
from oracle import assert_follows
from pymc.distributions import transforms
from pytensor.conditional.op import ifelse
from scipy import sparse, stats

from truedraw import compare, models, samplers
from truedraw.models.graph.atoms import with_point_masses
from truedraw.models.graph.compiling import Function

INCOME = np.array([20_000, 50_000, 60_000, 70_000, 80_000, 30_000], np.int32)
CHAIN = sparse.csr_matrix(np.eye(6, k=1) + np.eye(6, k=-1))

# From a real a and a whole k between 0 and 5, to a mean; with the same in NumPy.
MEANS = {
    "whole data": (
        lambda a, k: 1e-9 * a * pm.Data("x", INCOME) * pt.as_tensor(INCOME),
        lambda a, k: 1e-9 * a * INCOME**2.0,
    ),
    "added conditions": (
        lambda a, k: pt.add(a > 0, k > 1, a * X),
        lambda a, k: 1.0 * (a > 0) + (k > 1) + a * X,
    ),
    "small integers": (
        lambda a, k: pt.softplus((k - 20).astype("int8")) * 1e8 + a,
        lambda a, k: np.log1p(np.exp(k - 20)) * 1e8 + a,
    ),
    "crossed bounds": (
        lambda a, k: pt.clip(X, a, k - 2),
        lambda a, k: np.where(a > X, a, np.minimum(X, k - 2)),
    ),
    "slice": (lambda a, k: a * pt.as_tensor(X)[:k].sum(), lambda a, k: a * X[:k].sum()),
    "mask": (lambda a, k: pt.as_tensor(X)[a < X].sum() + k, lambda a, k: X[a < X].sum() + k),
    "count": (lambda a, k: (a * pt.arange(k)).sum(), lambda a, k: a * k * (k - 1) / 2),
    "sparse": (
        lambda a, k: pytensor.sparse.dot(CHAIN, a * X) + k,
        lambda a, k: CHAIN @ (a * X) + k,
    ),
    "ifelse": (lambda a, k: ifelse(k > 2, a, 2 * a), lambda a, k: a if k > 2 else 2 * a),
}


@pytest.mark.parametrize("name", MEANS)
def test_a_batch_is_evaluated_as_each_member_would_be(name):
    declare, plainly = MEANS[name]
    with pm.Model() as model:
        pm.Normal("y", declare(pm.Normal("a"), pm.DiscreteUniform("k", 0, 5)), observed=Y)
    a, k = np.random.default_rng(0).normal(size=(5, 1)), np.arange(6)[None]
    found = models.as_model(model).graph.evaluate({"a": a, "k": k})["y"]
    expected = [[stats.norm.logpdf(Y, plainly(x, j)) for j in k[0]] for x in a[:, 0]]
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def latent_garch():
    """The number of steps comes from the shape of a variable."""
    with pm.Model() as model:
        pm.GARCH11("x", pm.HalfNormal("omega"), 0.2, 0.3, initial_vol=1.0, shape=5)
    return model


SCANS = [GALLERY[name][0] for name in ("garch", "two_lags", "forward_algorithm", "learning")]


@pytest.mark.parametrize("declare", [*SCANS, latent_garch])
def test_a_scan_is_stepped_through_as_pytensor_does(declare):
    graph, rng = models.as_model(declare()).graph, np.random.default_rng(0)
    plain = Function(list(graph.free.values()), [x.expression for x in graph.terms.values()])
    draw = Function([], list(graph.model.free_RVs))
    states = [draw(graph.data, rng=rng) for _ in range(3)]
    batch = dict(zip(graph.free, map(np.array, zip(*states, strict=True)), strict=True))
    for i, state in enumerate(states):
        for found, right in zip(
            graph.evaluate(batch).values(), plain(graph.data, *state), strict=True
        ):
            np.testing.assert_allclose(found[i], right)


@pytest.mark.parametrize(
    "transform, inside, outside",
    [
        (transforms.logodds, [0.2, 0.3], [1.5, 0.3]),
        (transforms.log, [2, 3], [2, -3]),
        (transforms.log_exp_m1, [2, 3], [-2, 3]),
        (transforms.Interval(-1, 2), [0, 1], [0, 2.5]),
        (transforms.Chain([transforms.logodds, transforms.ordered]), [0.2, 0.3], [0.2, 1.3]),
    ],
)
def test_a_transform_s_constraint_belongs_to_the_prior(transform, inside, outside):
    with pm.Model() as model:
        pm.Normal("x", shape=2, default_transform=transform, initval=np.array(inside, float))
    found = models.as_model(model).graph.log_density({"x": np.array([inside, outside])})
    assert found == pytest.approx([stats.norm.logpdf(inside).sum(), -np.inf])


def test_new_data_replace_all_the_old_and_leave_a_sampler_that_was_made_as_it_was():
    with pm.Model() as model:
        x = pm.Data("x", X)
        pm.Normal("y", pm.Flat("b") * x, observed=pm.Data("seen", 2 * X), shape=x.shape)
    wrapped = models.as_model(model)
    old = samplers.conditionals(wrapped)
    pm.set_data({"x": -np.tile(X, 2), "seen": -5 * np.tile(X, 2)}, model=model)
    for sampler, slope, copies in (wrapped, 5, 2), (old, 2, 1):
        exact = stats.norm(slope, (copies * X @ X) ** -0.5)
        assert_follows(samplers.gibbs(sampler, rng=1).posterior["b"], exact)


@pytest.mark.parametrize("name", ["1|g_sigma", "poly(x, 2)", "long", "a, b"])
def test_any_name_will_do(name):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal(name), observed=1.0)
    assert_follows(samplers.gibbs(model, rng=1).posterior[name], stats.norm(0.5, 0.5**0.5))


def test_dimensions_that_xarray_would_refuse():
    with pm.Model(coords={"k": ["a", "b"]}) as model:
        pm.Deterministic("longer", pt.tile(pm.Normal("A", dims=("k", "k"))[0], 2), dims="k")
    posterior = samplers.gibbs(model, rng=1).posterior
    assert posterior["A"].sel(k="a", A_dim_1="b").shape == (4, 1000)
    assert posterior["longer"].shape == (4, 1000, 4)


@pytest.mark.slow
def test_pymc_dims_keeps_its_conjugacy_and_its_angles():
    with pm.Model(coords={"k": range(3)}) as model:
        pmd.Poisson(
            "y", pmd.Gamma("rate", 2, 1, dims="k"), observed=pmd.as_xtensor([1, 0, 4], dims=("k",))
        )
        pmd.Dirichlet("w", pmd.as_xtensor([1.0, 2, 3], dims=("k",)), core_dims="k")
        pmd.Uniform("u", 1, 3), pmd.VonMises("angle", 3.0, 2.0)
    families = {name: x.family for name, x in samplers.derive(model).conditionals.items()}
    assert (families["rate"], families["w"]) == ("Gamma", "Dirichlet")
    assert models.as_model(model).graph.is_circular("angle")
    posterior = samplers.gibbs(model, draws=3000, rng=1).posterior
    assert_follows(posterior["rate"], stats.gamma([3, 2, 6], scale=0.5))
    assert_follows(posterior["u"], stats.uniform(1, 2))


def test_no_rows_and_no_groups_leave_the_prior():
    with pm.Model() as model:
        b, u = pm.Normal("b", 0, 3, shape=2), pm.Normal("u", shape=0)
        mean = pm.Deterministic("mean", np.ones((0, 2)) @ b + u[np.zeros(0, int)])
        pm.Normal("y", mean, pm.HalfNormal("s"), observed=np.ones(0))
    posterior = samplers.gibbs(model, rng=1).posterior
    assert_follows(posterior["b"], stats.norm(0, 3))
    assert_follows(posterior["s"], stats.halfnorm())


def test_a_deterministic_may_be_infinite_or_undefined():
    with pm.Model() as model:
        pm.Deterministic("gap", 1 / pm.Poisson("k", 1))
        pm.Deterministic("root", pt.sqrt(pm.Normal("x")))
    posterior = samplers.gibbs(model, rng=1).posterior
    assert np.array_equal(np.isinf(posterior["gap"]), posterior["k"] == 0)
    assert np.array_equal(np.isnan(posterior["root"]), posterior["x"] < 0)


def test_a_minibatch_and_point_masses_are_refused():
    x, y = pm.Minibatch(X, Y, batch_size=3)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("b") * x, observed=y, total_size=6)
    with pytest.raises(ValueError, match="minibatch"):
        samplers.gibbs(model)
    with pm.Model() as model:
        pm.Censored("x", pm.Normal.dist(), lower=0, upper=None, initval=0.5)
    with pytest.raises(models.NotApplicableError, match="x has point masses"):
        compare.check({"x": np.random.default_rng(1).normal(size=(4, 500)).clip(0)}, model)


def drawn_step_by_step(innovation):
    def series(size):
        def step(last):
            x = innovation(pm.Normal.dist(0.5 * last))
            return x, pm.pytensorf.collect_default_updates([x])

        return pytensor.scan(step, outputs_info=[pt.zeros(())], n_steps=4)[0]

    return series


@pytest.mark.filterwarnings("ignore:Scan return signature")
@pytest.mark.parametrize(
    "law, has_point_masses",
    [
        (drawn_step_by_step(lambda x: x), False),
        (drawn_step_by_step(lambda x: x.clip(-1, 1)), True),
        (lambda size: pt.max(pm.Exponential.dist(1, size=3)), False),
    ],
)
def test_point_masses_are_looked_for_inside_a_scan_and_not_in_a_maximum(law, has_point_masses):
    with pm.Model() as model:
        pm.CustomDist("x", dist=law)
    assert with_point_masses(model) == ["x"] * has_point_masses
