"""CAVI and Gauss–Seidel."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_follows, assert_mean
from pytest import approx
from scipy import stats

from truedraw import samplers
from truedraw.models import Normal, Smoother
from truedraw.samplers.algebra import smoother

MODEL = Normal(Normal.example(), mu0=0, a0=2, b0=2)
EXAMPLE = Smoother.example()


def test_the_fixed_point():
    fit = samplers.cavi(MODEL, tol=1e-12, rng=1)
    mu, sigma2 = fit.factors["mu"], fit.factors["sigma2"]
    assert (round(mu.mean(), 6), round(mu.var(), 7)) == (5.038943, 0.0404651)
    assert (sigma2.args[0], sigma2.kwds["scale"]) == approx((52.5, 214.56642), abs=1e-5)
    assert fit.converged and fit.elbo[-1] == approx(-219.080922, abs=1e-6)
    assert MODEL.exact().log_evidence - fit.elbo[-1] == approx(0.004800, abs=1e-6)
    assert_follows(fit.draw(2000, rng=1).posterior["sigma2"], sigma2)


def test_every_start_is_kept_and_can_be_repeated():
    fit = samplers.cavi(MODEL, starts=5, rng=1)
    assert len({run.start["scale"] for run in fit.runs}) == 5
    assert fit.elbo[-1] == max(run.elbo[-1] for run in fit.runs)
    assert np.array_equal(samplers.cavi(MODEL, starts=[fit.runs[2].start]).elbo, fit.runs[2].elbo)


def test_the_elbo_keeps_every_constant():
    model = Normal([2.9, 0.4], mu0=-1, a0=3, b0=4)
    fit = samplers.cavi(model, rng=1)
    mu, sigma2 = (values.to_numpy() for values in fit.draw(20_000, rng=1).posterior.values())
    joint = model.log_likelihood({"mu": mu, "sigma2": sigma2}).sum(axis=-1)
    joint += stats.norm.logpdf(mu, -1, np.sqrt(sigma2)) + stats.invgamma.logpdf(sigma2, 3, scale=4)
    assert_mean(
        joint - fit.factors["mu"].logpdf(mu) - fit.factors["sigma2"].logpdf(sigma2), fit.elbo[-1]
    )


@given(
    st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=6),
    st.floats(-1e3, 1e3),
    st.floats(0.01, 100),
    st.floats(1e-6, 1e6),
)
def test_the_elbo_rises_and_stays_below_the_evidence(x, mu0, a0, b0):
    model = Normal(x, mu0=mu0, a0=a0, b0=b0)
    fit = samplers.cavi(model, rng=0)
    assert fit.converged and (np.diff(fit.elbo) > -1e-8).all()
    assert fit.elbo[-1] < model.exact().log_evidence


# A bivariate Normal with unit variances and correlation 0.8.
OWN = samplers.MeanField(
    update=lambda q: {"a": 0.8 * q["b"], "b": 0.64 * q["b"]},
    elbo=lambda q: -(q["a"] ** 2 - 1.6 * q["a"] * q["b"] + q["b"] ** 2) / 0.72,
    factors=lambda q: {name: stats.norm(mean, 0.6) for name, mean in q.items()},
)


def test_own_updates():
    fit = samplers.cavi(OWN, starts=[{"b": 5.0}], tol=1e-12)
    assert fit.converged and fit.factors["a"].mean() == approx(0, abs=1e-5)
    wrong = dataclasses.replace(OWN, update=lambda q: {"a": 1.25 * q["b"], "b": 1.5 * q["b"]})
    with pytest.raises(ValueError, match="the ELBO fell"):
        samplers.cavi(wrong, starts=[{"b": 5.0}])
    with pytest.warns(samplers.ConvergenceWarning):
        assert not samplers.cavi(OWN, starts=[{"b": 5.0}], max_iter=3).converged


def test_mean_field_gets_the_smoother_mean_but_not_its_spread():
    model = Smoother(EXAMPLE, 1000, sigma=0.05)
    fit, exact = samplers.cavi(model, rng=1), model.exact().marginals["theta"]
    assert fit.converged and fit.factors["theta"].mean() == approx(exact.mean(), abs=2e-5)
    assert fit.factors["theta"].var()[500] == approx(0.05**2 / 6001)
    assert (fit.factors["theta"].std() / exact.std()).max() < 0.1


@given(
    st.lists(st.floats(-100, 100), min_size=3, max_size=12), st.floats(0, 50), st.floats(0.1, 1.9)
)
def test_a_sweep_is_the_textbook_one(y, lam, omega):
    y = np.array(y)
    bends = np.diff(np.eye(y.size), 2, axis=0)
    matrix, theta, expected = np.eye(y.size) + lam * bends.T @ bends, y[::-1].copy(), y[::-1].copy()
    smoother.sweep(theta, y, lam, omega)
    for i in range(y.size):
        expected[i] += omega * (y[i] - matrix[i] @ expected) / matrix[i, i]
    assert theta == approx(expected, abs=1e-9)


@pytest.mark.parametrize("lam", [0, 2, 1000, 1e5])
def test_convergence_bounds_the_error(lam):
    model = Smoother(EXAMPLE + 1e6, lam)
    solution = samplers.gauss_seidel(model)
    error = np.sqrt(np.mean((solution.theta - model.solve()) ** 2))
    assert solution.converged and error < solution.error_bound + 1e-9 < 1e-8


def test_small_cases():
    expected = [1.214869, 2.166833, 3.011361, 4.057604, 5.109029, 6.440303]
    assert samplers.gauss_seidel(Smoother([1, 3, 2, 5, 4, 7], 2), omega=1).theta == approx(
        expected, abs=1e-6
    )
    for line in np.arange(9) * 0.3 + 1, np.zeros(5):
        solution = samplers.gauss_seidel(Smoother(line, 50))
        assert solution.converged and solution.theta == approx(line)


def sweeps_until_still(lam, omega):
    theta, count, moved = EXAMPLE.copy(), 0, 1.0
    while moved >= 1e-8:
        before = theta.copy()
        smoother.sweep(theta, EXAMPLE, lam, omega)
        count, moved = count + 1, np.abs(theta - before).max()
    return count, np.abs(theta - Smoother(EXAMPLE, lam).solve()).max()


def test_a_small_step_is_no_proof_of_convergence():
    # The counts depend a little on the noise in the example.
    assert sweeps_until_still(1000.0, 1.0)[0] == approx(12_290, rel=0.2)
    assert sweeps_until_still(1000.0, 1.8)[0] == approx(3211, rel=0.2)
    assert sweeps_until_still(1e5, 1.0)[1] == approx(2e-3, rel=0.6)


def test_the_default_omega_is_near_the_best():
    model = Smoother(EXAMPLE, 1000)
    counts = [
        samplers.gauss_seidel(model, omega=omega).sweeps for omega in (1, 1.7, 1.8, 1.9, 1.95)
    ]
    assert samplers.gauss_seidel(model).sweeps < 1.2 * min(counts) < counts[0] / 4


def test_an_unfinished_run_says_so():
    with pytest.warns(samplers.ConvergenceWarning, match="did not converge in 50 sweeps"):
        assert not samplers.gauss_seidel(Smoother(EXAMPLE, 1e5), max_sweeps=50).converged
    with pytest.raises(ValueError, match="omega must be above 0 and below 2"):
        samplers.gauss_seidel(Smoother(EXAMPLE, 1), omega=2)


def test_a_multivariate_factor():
    family = dataclasses.replace(OWN, factors=lambda _: {"pi": stats.dirichlet([1, 2, 4])})
    fit = samplers.cavi(family, starts=[{"b": 0.0}]).draw(rng=1)
    assert_follows(fit.posterior["pi"], stats.beta([1, 2, 4], [6, 5, 3]))


def test_the_warning_bounds_the_largest_error():
    model = Smoother(np.eye(400)[200], lam=0.3)  # all the error is near one point
    with pytest.warns(samplers.ConvergenceWarning) as caught:
        rough = samplers.gauss_seidel(model, omega=1, max_sweeps=1)
    quoted = float(str(caught[0].message).split("as large as ")[1].split()[0])
    assert (
        rough.error_bound < np.abs(rough.theta - samplers.gauss_seidel(model).theta).max() < quoted
    )
