"""Closed forms against published figures and against quadrature."""

import numpy as np
import pandas as pd
import pytest
from oracle import assert_follows, assert_mean, assert_posterior
from pytest import approx
from scipy import integrate, special, stats

from truedraw.models import (
    G2,
    DirichletMultinomial,
    LogOdds,
    Normal,
    Rayleigh,
    Smoother,
    g2,
    logit_beta,
)

X = Normal.example()
CONJUGATE = {"mu0": 0, "a0": 2, "b0": 2}


def figures(law):
    return [law.mean(), law.std(), *law.interval(0.9)]


def test_the_normal_example():
    assert (X.size, X.mean(), X.std(ddof=1)) == approx((100, 5.089332, 1.998487), abs=1e-6)


@pytest.mark.parametrize(
    ("prior", "name", "expected"),
    [
        ({}, "mu", [5.089332, 0.201898, 4.757505, 5.421159]),
        ({}, "sigma2", [4.076299, 0.591452, 3.208767, 5.131990]),
        (CONJUGATE, "mu", [5.038943, 0.203122, 4.705091, 5.372794]),
        (CONJUGATE, "sigma2", [4.167116, 0.589319, 3.299945, 5.217350]),
    ],
)
def test_normal_marginals(prior, name, expected):
    assert figures(Normal(X, **prior).exact().marginals[name]) == approx(expected, abs=1e-6)


def test_normal_evidence():
    assert Normal(X, **CONJUGATE).exact().log_evidence == approx(-219.076122, abs=1e-6)
    assert Normal(X).exact().log_evidence is None


def test_normal_by_quadrature_on_small_data_and_a_lopsided_prior():
    x, mu0, a0, b0 = np.array([2.9, 0.4, 3.8]), -1.0, 3.0, 4.5
    mu, log_sigma2 = np.meshgrid(np.linspace(-25, 25, 1501), np.linspace(-3, 7, 801))
    sd = np.exp(log_sigma2 / 2)
    joint = stats.norm.pdf(x, mu[..., None], sd[..., None]).prod(axis=-1) * sd**2
    joint *= stats.norm.pdf(mu, mu0, sd) * stats.invgamma.pdf(sd**2, a0, scale=b0)
    exact = Normal(x, mu0=mu0, a0=a0, b0=b0).exact()
    assert np.log(joint.sum() * 50 / 1500 * 10 / 800) == approx(exact.log_evidence, abs=1e-6)
    for name, values in ("mu", mu), ("sigma2", sd**2):
        assert np.average(values, weights=joint) == approx(exact.marginals[name].mean(), rel=1e-5)


def test_g2_posterior():
    exact = G2(G2.example()).exact()
    theta = exact.marginals["theta"]
    assert theta.args == approx((11, 3.840573), abs=1e-6)
    assert (theta.mean(), *theta.interval(0.9)) == approx((0.853821, 0.646713, 1.072372), abs=1e-6)
    assert theta.var() == approx(0.0167523, abs=1e-7)


def test_g2_evidence_by_quadrature():
    model = G2([0.3, 2.2], a=0.7, a0=2.5, theta0=0.4)
    total = integrate.quad(lambda t: g2.pdf(model.y, 0.7, t).prod() * g2.pdf(t, 2.5, 0.4), 0, 20)[0]
    assert np.log(total) == approx(model.exact().log_evidence)


@pytest.mark.parametrize("a", [0.3, 1, 5, 29.9, 30.1, 200])
def test_g2_is_a_rescaled_nakagami(a):
    ours, theirs = g2(a, 1.7), stats.nakagami(a, scale=np.sqrt(a) / 1.7)
    y = theirs.ppf([1e-6, 0.2, 0.5, 0.99])
    for method in "pdf", "cdf", "sf":
        assert getattr(ours, method)(y) == approx(getattr(theirs, method)(y), rel=1e-9)
    assert ours.ppf(0.2) == approx(y[1]) and ours.isf(0.01) == approx(y[3])
    assert ours.stats("mvs") == approx(theirs.stats("mvs"), rel=1e-6)
    assert ours.moment(2) == approx(a / 1.7**2)


def test_g2_keeps_its_digits_for_a_million_observations():
    theta = G2(g2(2, 3).rvs(10**6, random_state=1)).exact().marginals["theta"]
    shape, rate = theta.args
    # Stirling's series, whose next terms are below 1e-13 here.
    assert theta.mean() * rate == approx(np.sqrt(shape) * (1 - 1 / (8 * shape)), rel=1e-12)
    assert theta.var() * rate**2 == approx(1 / 4 - 1 / (32 * shape), rel=1e-11)


def test_log_odds():
    exact = LogOdds(7, 10).exact()
    theta, gamma = exact.marginals["theta"], exact.marginals["gamma"]
    assert (gamma.mean(), special.logit(theta.mean())) == approx((0.759524, 0.693147), abs=1e-6)
    assert gamma.interval(0.95) == approx((-0.446230, 2.098287), abs=1e-6)
    assert gamma.interval(0.95) == approx(special.logit(theta.interval(0.95)))
    assert exact.log_evidence == approx(
        np.log(integrate.quad(lambda p: stats.binom.pmf(7, 10, p), 0, 1)[0])
    )


def test_logit_beta_moments_and_far_tails():
    law = logit_beta(2, 5)
    mean, variance, skew = law.stats("mvs")
    assert law.expect(lambda x: (x - mean) ** 2) == approx(variance)
    assert law.expect(lambda x: (x - mean) ** 3) / variance**1.5 == approx(skew)
    assert logit_beta(10**9, 1).ppf(0.5) == approx(np.log(1e9 / np.log(2)))
    assert law.sf(law.isf(1e-100)) == approx(1e-100)


def test_the_induced_prior_is_logistic():
    prior = LogOdds(7, 10).prior_predictive(10_000, chains=2, rng=1)
    assert_follows(prior.prior["gamma"], stats.logistic())
    assert_mean(prior.prior_predictive["successes"] == 3, 1 / 11)


def test_rayleigh_is_g2_with_a_of_one():
    x = np.array([0.5, 4, 11])
    assert Rayleigh(4).exact().marginals["x"].pdf(x) == approx(g2.pdf(x, 1, 1 / np.sqrt(32)))


def test_dirichlet_evidence_and_marginals():
    model = DirichletMultinomial([[3, 0, 1], [1, 2, 2]], ["a", "b"], [0.5, 1, 2])
    each = [stats.dirichlet_multinomial([0.5, 1, 2], sum(row)).logpmf(row) for row in model.counts]
    assert model.exact().log_evidence == approx(sum(each))
    assert model.exact().marginals["pi"].mean()[0] == approx(np.array([3.5, 1, 3]) / 7.5)


def test_digits(shared):
    train, test = (pd.read_csv(shared / "data" / f"digits-{x}.csv") for x in ("train", "test"))
    model = DirichletMultinomial(train.drop(columns="id"), train["id"])
    assert model.rows.tolist() == [375, 389, 380, 389, 387, 376, 377, 387, 380, 382]
    assert model.exact().marginals["pi"].mean()[0, 9] == approx(0.00359294, abs=1e-8)
    counts = test.drop(columns="id")
    assert np.sum(model.predict(counts) == test["id"]) == 1597
    assert np.sum(model.predict(counts, "predictive") == test["id"]) == 1598
    assert np.array_equal(model.predict(counts.iloc[:, ::-1]), model.predict(counts))


def test_class_probabilities_match_scikit_learn_and_scipy():
    from sklearn.naive_bayes import MultinomialNB

    rng = np.random.default_rng(1)
    counts, labels, new = rng.poisson(2, (30, 5)), rng.integers(3, size=30), rng.poisson(2, (4, 5))
    model = DirichletMultinomial(counts, labels, 0.3)
    peer = MultinomialNB(alpha=0.3).fit(counts, labels)
    assert model.predict_proba(new) == approx(peer.predict_proba(new))
    joint = model.rows * stats.dirichlet_multinomial(model.totals + 0.3, new[0].sum()).pmf(new[0])
    assert model.predict_proba(new, "predictive")[0] == approx(joint / joint.sum())


def test_smoother_figures():
    expected = [1.214869, 2.166833, 3.011361, 4.057604, 5.109029, 6.440303]
    assert Smoother([1, 3, 2, 5, 4, 7], 2).solve() == approx(expected, abs=1e-6)
    line = 3 - 0.25 * np.arange(50)
    assert Smoother(line, 1e6).solve() == approx(line)
    assert Smoother(Smoother.example(), 100).noise_sd == approx(0.05, rel=0.15)


@pytest.mark.parametrize(("n", "lam"), [(3, 5), (4, 1), (5, 0), (9, 1e-9), (300, 10), (300, 1e6)])
def test_smoother_against_dense_algebra(n, lam):
    y = np.random.default_rng(n).normal(size=n)
    bends = np.diff(np.eye(n), 2, axis=0)
    covariance = np.linalg.inv(np.eye(n) + lam * bends.T @ bends)
    theta = Smoother(y, lam, sigma=2).exact().marginals["theta"]
    assert theta.mean() == approx(covariance @ y, abs=1e-8)
    assert theta.var() == approx(4 * np.diag(covariance), rel=1e-7)


def test_smoother_tends_to_least_squares_as_lam_grows():
    x, y = np.arange(200) - 99.5, np.random.default_rng(0).normal(size=200)
    theta = Smoother(y, 1e16, sigma=1).exact().marginals["theta"]
    assert theta.mean() == approx(np.polyval(np.polyfit(x, y, 1), x), abs=1e-7)
    assert theta.var() == approx(1 / 200 + x**2 / (x @ x), rel=1e-6)


def test_smoother_solves_a_million_points():
    y = np.random.default_rng(0).normal(size=10**6)
    theta = Smoother(y, 1e4).solve()
    assert np.abs(y - theta - 1e4 * np.convolve(np.diff(theta, 2), [1, -2, 1])).max() < 1e-9


@pytest.mark.parametrize(
    "model",
    [
        Normal([1.0, 2.5, 7]),
        Normal([1.0], mu0=-2, a0=0.7, b0=3),
        G2([0.4, 2], a=0.6, a0=3, theta0=2),
        LogOdds(0, 4),
        Rayleigh(2),
        DirichletMultinomial([[3, 0, 1], [1, 2, 9]], ["a", "b"], 0.4),
        Smoother([1, 3, 2, 5, 4, 7], 20),
    ],
    ids=repr,
)
def test_joint_draws_follow_the_marginals_and_map_to_independent_uniforms(model):
    fit = model.exact().draw(2500, rng=1)
    assert_posterior(fit, model)
    values = {name: variable.to_numpy() for name, variable in fit.posterior.items()}
    uniforms = [u.reshape(10_000, -1) for u in model.exact().conditional_cdfs(values).values()]
    for score in np.hstack(uniforms), np.abs(np.hstack(uniforms) - 0.5):
        correlation = np.atleast_2d(np.corrcoef(score.T))
        assert np.abs(correlation - np.eye(len(correlation))).max() < 5 / np.sqrt(10_000)


def test_g2_with_a_tiny_shape_reaches_below_the_root_of_the_smallest_float():
    law = g2(0.002, 3)
    assert law.ppf(0.2) < 1e-170 and law.cdf(law.ppf(0.2)) == approx(0.2) == 1 - law.sf(
        law.ppf(0.2)
    )
    assert_mean(law.rvs((4, 2000), random_state=1) < law.ppf(0.2), 0.2)


@pytest.mark.parametrize("size", [1, 5, 150])
def test_the_evidence_of_g2_with_an_unknown_shape(size):
    # A sum over both parameters, with SciPy's Nakagami density, which is g² under another name.
    def log_density(y, a, theta):
        return stats.nakagami.logpdf(y, a, scale=np.sqrt(a) / theta)

    y = np.random.default_rng(1).gamma(2, size=size)
    (log_a, across), (log_theta, up) = (
        np.linspace(*ends, 350, retstep=True) for ends in [(-7, 7), (-9, 3)]
    )
    a, theta = np.exp(log_a)[:, None], np.exp(log_theta)
    joint = stats.norm.logpdf(log_a, np.log(2), 1.5)[:, None] + log_density(theta, 3, 2) + log_theta
    joint = joint + sum(log_density(each, a, theta) for each in y)
    expected = special.logsumexp(joint) + np.log(across * up)
    assert G2(y, a=None, a0=3, theta0=2).log_evidence() == approx(expected, abs=1e-6)
