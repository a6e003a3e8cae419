"""Hierarchical normal and Poisson models, and a multivariate normal."""

import numpy as np
import pymc as pm
from blind_core import accept, family, inv_gamma
from scipy.special import gammaln

# One-way random effects with unequal groups.
_rng = np.random.default_rng(201)
SIZES = np.array([2, 7, 3, 5, 1, 9, 4, 2, 6, 3, 4])
GROUP = np.repeat(np.arange(11), SIZES)
GROUP_Y = _rng.normal(5, 1.5, 11)[GROUP] + _rng.normal(0, 1.6, len(GROUP))


def groups_model():
    with pm.Model() as model:
        mu = pm.Normal("mu", 4, 1.5)
        tau = pm.Gamma("tau", 4, 3)
        sigma2 = pm.InverseGamma("sigma2", alpha=3, beta=5)
        theta = pm.Normal("theta", mu, tau, shape=11)
        pm.Normal("y", theta[GROUP], pm.math.sqrt(sigma2), observed=GROUP_Y)
    return model


def groups_chain(rng, bug):
    def log_tau(t, squares):
        return (3 - 11) * np.log(t) - 3 * t - squares / (2 * t**2)

    means = np.bincount(GROUP, GROUP_Y) / SIZES
    sizes = np.full(11, SIZES.mean()) if bug == "balanced-formula" else SIZES
    order = sorted(range(11), key=lambda j: f"theta{j + 1}" if bug == "names-sorted" else j)
    mu, tau, sigma2 = 0.0, 3.0, 1.0
    while True:
        precision = sizes / sigma2 + tau**-2
        centre = (sizes * means / sigma2 + mu / tau**2) / precision
        theta = centre + rng.normal(size=11) / np.sqrt(precision)
        precision = 11 / tau**2 + 1.5**-2
        mu = rng.normal((theta.sum() / tau**2 + 4 / 1.5**2) / precision, precision**-0.5)
        squares = ((theta - mu) ** 2).sum()
        proposal = tau * np.exp(0.5 * rng.normal())
        log_ratio = log_tau(proposal, squares) - log_tau(tau, squares)
        if bug != "log-walk-uncorrected":
            log_ratio += np.log(proposal / tau)
        if accept(rng, log_ratio):
            tau = proposal
        residual = GROUP_Y - theta[GROUP]
        sigma2 = inv_gamma(rng, 3 + len(GROUP) / 2, 5 + residual @ residual / 2)
        yield {"theta": theta[order], "mu": mu, "tau": tau, "sigma2": sigma2}


GROUPS_BUGS = [
    (
        "balanced-formula",
        "theta",
        "conditional likelihood-term",
        "Every group mean is weighted by the average group size instead of its own.",
    ),
    (
        "names-sorted",
        "theta",
        "labels",
        "The theta columns are saved in alphabetical order, with theta10 before theta2.",
    ),
    (
        "log-walk-uncorrected",
        "tau",
        "jacobian hastings",
        "The random walk on log tau lacks its Jacobian.",
    ),
]

# Failure counts with gamma-distributed rates.
_rng = np.random.default_rng(202)
HOURS = np.array([9.4, 1.6, 6.3, 0.5, 3.1])
FAILURES = _rng.poisson(HOURS * _rng.gamma(0.7, 1.5, 5))


def pumps_model():
    with pm.Model() as model:
        alpha = pm.TruncatedNormal("alpha", 1, 1.5, lower=1)
        beta = pm.Gamma("beta", 2, 2.5)
        lam = pm.Gamma("lam", alpha, beta, shape=5)
        pm.Poisson("y", lam * HOURS, observed=FAILURES)
    return model


def pumps_chain(rng, bug):
    def log_alpha(a, slope):
        return a * slope - 5 * gammaln(a) - 0.5 * ((a - 1) / 1.5) ** 2

    alpha, beta = 1.5, 1.0
    while True:
        hours = 1 if bug == "exposure-forgotten" else HOURS
        lam = rng.gamma(alpha + FAILURES) / (beta + hours)
        prior_rate = 1 / 2.5 if bug == "prior-scale-as-rate" else 2.5
        beta = rng.gamma(2 + 5 * alpha) / (prior_rate + lam.sum())
        slope = 5 * np.log(beta) + np.log(lam).sum()
        proposal = rng.normal(alpha, 0.7)
        while bug == "retry-until-in-range" and proposal <= 1:
            proposal = rng.normal(alpha, 0.7)
        if proposal > 1 and accept(rng, log_alpha(proposal, slope) - log_alpha(alpha, slope)):
            alpha = proposal
        yield {"lam": lam, "beta": beta, "alpha": alpha}


PUMPS_BUGS = [
    (
        "exposure-forgotten",
        "lam",
        "conditional",
        "The rates' conditional adds 1 instead of each unit's exposure.",
    ),
    (
        "prior-scale-as-rate",
        "beta",
        "rate-scale prior-term",
        "The prior's scale is added to the sum of the rates where its rate belongs.",
    ),
    (
        "retry-until-in-range",
        "alpha",
        "redrawn hastings",
        "Proposals for alpha are redrawn until above 1, with no correction.",
    ),
]

# Trivariate normal with a Wishart prior on the precision.
_rng = np.random.default_rng(203)
_cov = [[2.0, 1.1, -0.5], [1.1, 1.5, -0.2], [-0.5, -0.2, 0.8]]
MVN_Y = _rng.multivariate_normal([1.0, -1.0, 2.0], _cov, 12)
MVN_MEAN, MVN_DF = np.array([0.3, -0.4, 1.5]), 6
MVN_V = np.array([[0.2, -0.06, 0.02], [-0.06, 0.15, 0.0], [0.02, 0.0, 0.3]])


def mvnormal_model():
    with pm.Model() as model:
        mu = pm.Normal("mu", MVN_MEAN, 0.8)
        omega = pm.Wishart("omega", nu=MVN_DF, V=MVN_V)
        pm.MvNormal("y", mu, tau=omega, observed=MVN_Y)
    return model


def mvnormal_chain(rng, bug):
    n, mu = len(MVN_Y), np.zeros(3)
    prior = MVN_V if bug == "prior-scale-not-inverted" else np.linalg.inv(MVN_V)
    below = np.tri(3, k=-1)
    while True:
        residual = MVN_Y - (MVN_Y.mean(0) if bug == "scatter-about-mean" else mu)
        lower = np.linalg.cholesky(np.linalg.inv(prior + residual.T @ residual))
        df = MVN_DF + n - (np.zeros(3) if bug == "bartlett-constant-df" else np.arange(3))
        root = lower @ (below * rng.normal(size=(3, 3)) + np.diag(np.sqrt(rng.chisquare(df))))
        omega = root @ root.T
        cov = np.linalg.inv(n * omega + np.eye(3) / 0.8**2)
        centre = cov @ (omega @ MVN_Y.sum(0) + MVN_MEAN / 0.8**2)
        mu = centre + np.linalg.cholesky(cov) @ rng.normal(size=3)
        yield {"omega": omega, "mu": mu}


MVNORMAL_BUGS = [
    (
        "prior-scale-not-inverted",
        "omega",
        "rate-scale prior-term",
        "The Wishart scale matrix is added to the scatter matrix without being inverted.",
    ),
    (
        "scatter-about-mean",
        "omega",
        "conditional",
        "The scatter matrix is taken about the sample mean instead of the current mu.",
    ),
    (
        "bartlett-constant-df",
        "omega",
        "shape",
        "The Bartlett factor uses the same degrees of freedom all down its diagonal.",
    ),
]

CASES = {
    **family(
        "groups",
        groups_model,
        groups_chain,
        GROUPS_BUGS,
        draws=1200,
        thin=8,
        columns=("mu", "tau", "sigma2", "theta"),
    ),
    **family("pumps", pumps_model, pumps_chain, PUMPS_BUGS, draws=1300, thin=10),
    **family("mvnormal", mvnormal_model, mvnormal_chain, MVNORMAL_BUGS, draws=1200),
}
