import math

import numpy as np
import pytest
from scipy import special, stats

from truedraw import compare, models, samplers
from truedraw.models import G2, LogOdds, Normal

X = Normal.example()
BIG = np.random.default_rng(0).standard_normal(10**6)
MODELS = [
    Normal(X),
    Normal(X, mu0=0, a0=2, b0=2),
    Normal(X[:2]),
    Normal(X[:1], mu0=-30, a0=0.01, b0=5),
    Normal(BIG + 1e9),
    Normal(X * 1e-40),
    Normal(X * 1e40, mu0=1, a0=1e12, b0=3),
    G2(G2.example()),
    G2([3.0], a=0.02, a0=0.02, theta0=7),
    G2(np.abs(BIG), a=0.5),
    LogOdds(7, 10),
    LogOdds(0, 0),
    LogOdds(0, 10**12),
    LogOdds(10**12, 10**12),
    LogOdds(3 * 10**8, 10**9),
]


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_draws_follow_the_closed_form(model):
    assert samplers.methods(model)["rejection"] is None
    fit = samplers.rejection(model, draws=5000, rng=1)
    values = {name: each.values.ravel() for name, each in fit.posterior.data_vars.items()}
    for uniforms in model.exact().conditional_cdfs(values).values():
        assert stats.kstest(uniforms, "uniform").pvalue > 1e-6
    assert fit.posterior.attrs["acceptance_rate"] > 0.99


def test_the_verdict_tells_the_two_priors_apart():
    fit = samplers.rejection(MODELS[1], draws=5000, rng=1)
    compare.assert_agrees(fit, MODELS[1])
    assert compare.check(fit, MODELS[0]).verdict == "differs"


@pytest.mark.parametrize("y", [[0.7], G2.example(), np.linspace(2, 3, 30)])
def test_unknown_shape_against_quadrature_of_the_joint(y):
    model = G2(y, a=None, a0=1.5, theta0=0.4)
    a, theta = np.meshgrid(np.geomspace(1e-3, 300, 300), np.geomspace(1e-4, 60, 700))
    values = {"a": a, "theta": theta}
    prior = stats.norm(math.log(2), 1.5).logpdf(np.log(a)) + 3 * np.log(theta) - (0.4 * theta) ** 2
    weights = special.softmax(prior + model.log_likelihood(values).sum(axis=-1))
    fit = samplers.rejection(model, draws=10_000, rng=1).posterior
    for statistic in (
        lambda v: np.log(v["a"]),
        lambda v: np.log(v["theta"]),
        lambda v: np.log(v["a"]) * np.log(v["theta"]),
    ):
        drawn = statistic(fit).values
        assert abs(drawn.mean() - np.sum(weights * statistic(values))) < 5 * drawn.std() / 200


def test_unknown_shape_keeps_its_digits_when_huge():
    y = 1e3 * np.sqrt(np.random.default_rng(0).gamma(1e7, 1, 10**6))
    a = samplers.rejection(G2(y, a=None), rng=1).posterior["a"].values
    # For a large shape the likelihood is a^(n/2) exp(-n a spread).
    spread = np.log(np.mean(y**2)) - np.mean(np.log(y**2))
    assert (
        stats.kstest(a.ravel(), stats.gamma(y.size / 2, scale=1 / y.size / spread).cdf).pvalue
        > 1e-6
    )


def test_constant_data_with_unknown_shape_is_refused():
    with pytest.raises(models.NotApplicableError, match=r"nearly constant.*Nor does any other"):
        samplers.rejection(G2([1e9, 1e9], a=None))
