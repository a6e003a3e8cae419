"""Linear, logistic, censored and robust regression."""

import numpy as np
import pymc as pm
from blind_core import accept, family, inv_gamma, normal_above

# Linear regression with correlated predictors.
_rng = np.random.default_rng(101)
_x = _rng.normal(0.8, 1, 20)
LIN_X = np.column_stack([np.ones(20), _x, 0.7 * _x + _rng.normal(0, 0.6, 20)])
LIN_Y = LIN_X @ [1.0, -0.8, 1.5] + _rng.normal(0, 1.5, 20)
LIN_MEAN, LIN_SD = np.array([0.5, -0.3, 1.0]), np.array([1.5, 0.7, 1.0])


def linear_model():
    with pm.Model() as model:
        beta = pm.Normal("beta", LIN_MEAN, LIN_SD)
        sigma2 = pm.InverseGamma("sigma2", alpha=3, beta=4)
        pm.Normal("y", pm.math.dot(LIN_X, beta), pm.math.sqrt(sigma2), observed=LIN_Y)
    return model


def linear_chain(rng, bug):
    X, y, sigma2 = LIN_X, LIN_Y, 1.0
    while True:
        precision = X.T @ X / sigma2 + np.diag(LIN_SD**-2)
        shift = X.T @ y / sigma2
        if bug != "prior-mean-forgotten":
            shift = shift + LIN_MEAN / LIN_SD**2
        lower = np.linalg.cholesky(precision)
        factor = lower if bug == "lower-solve" else lower.T
        beta = np.linalg.solve(precision, shift) + np.linalg.solve(factor, rng.normal(size=3))
        residual = y - X @ beta
        n = len(y) + 3 if bug == "conjugate-shape" else len(y)
        sigma2 = inv_gamma(rng, 3 + n / 2, 4 + residual @ residual / 2)
        yield {"beta": beta, "sigma2": sigma2}


LINEAR_BUGS = [
    (
        "lower-solve",
        "beta",
        "cholesky",
        "The noise is solved against the precision's lower factor instead of its transpose.",
    ),
    (
        "prior-mean-forgotten",
        "beta",
        "prior-term conditional",
        "The conditional mean of beta lacks the prior precision times the prior mean.",
    ),
    (
        "conjugate-shape",
        "sigma2",
        "shape",
        "The shape uses (n + p) / 2 although the prior of beta does not depend on sigma2.",
    ),
]

# Logistic regression by joint random-walk Metropolis.
_rng = np.random.default_rng(102)
LOGIT_X = _rng.normal(0.4, 1, 30)
LOGIT_Y = _rng.binomial(1, 1 / (1 + np.exp(0.5 - 1.3 * LOGIT_X)))


def logistic_model():
    with pm.Model() as model:
        a = pm.Normal("a", -0.3, 1.2)
        b = pm.Normal("b", 0.5, 0.5)
        pm.Bernoulli("y", logit_p=a + b * LOGIT_X, observed=LOGIT_Y)
    return model


def logistic_chain(rng, bug):
    def log_post(point):
        a, b = point
        eta = a + b * LOGIT_X
        log_lik = LOGIT_Y @ eta - np.logaddexp(0, eta).sum()
        if bug == "mean-log-likelihood":
            log_lik /= len(eta)
        return log_lik - 0.5 * ((a + 0.3) / 1.2) ** 2 - 0.5 * ((b - 0.5) / 0.5) ** 2

    point, step = rng.normal(size=2), np.array([0.7, 0.6])
    current = log_post(point)
    while True:
        proposal = point + step * rng.normal(size=2)
        proposed = log_post(proposal)
        moved = accept(rng, proposed - current)
        if moved:
            point = proposal
        if moved or bug == "density-overwritten":
            current = proposed
        yield {"a": point[0], "b": point[1]}


LOGISTIC_BUGS = [
    (
        "mean-log-likelihood",
        "a b",
        "likelihood-term",
        "The log likelihood is averaged over the observations instead of summed.",
    ),
    (
        "density-overwritten",
        "a b",
        "stale-density",
        "The cached log density takes the proposal's value even after a rejection.",
    ),
]

# Regression with a detection ceiling; the censored values are imputed and not saved.
_rng = np.random.default_rng(103)
TOBIT_X, CEILING = _rng.normal(0.3, 1, 30), 2.6
TOBIT_Y = np.minimum(1.5 + 1.2 * TOBIT_X + _rng.normal(0, 1.6, 30), CEILING)


def tobit_model():
    with pm.Model() as model:
        a = pm.Normal("a", 1, 1.5)
        b = pm.Normal("b", 0.6, 0.4)
        tau = pm.Gamma("tau", 3, 5)
        latent = pm.Normal.dist(a + b * TOBIT_X, tau=tau)
        pm.Censored("y", latent, lower=None, upper=CEILING, observed=TOBIT_Y)
    return model


def tobit_chain(rng, bug):
    x, y, censored = TOBIT_X, TOBIT_Y.copy(), TOBIT_Y >= CEILING
    a, b, tau = 0.0, 0.0, 1.0
    while True:
        mean = a + b * x[censored]
        if bug == "imputation-clipped":
            y[censored] = np.maximum(rng.normal(mean, tau**-0.5), CEILING)
        else:
            y[censored] = normal_above(rng, mean, tau**-0.5, CEILING)
        precision = len(y) * tau + 1.5**-2
        a = rng.normal((tau * (y - b * x).sum() + 1 / 1.5**2) / precision, precision**-0.5)
        prior = 1 / 0.4 if bug == "prior-sd-as-variance" else 1 / 0.4**2
        precision = tau * (x @ x) + prior
        b = rng.normal((tau * (x @ (y - a)) + 0.6 * prior) / precision, precision**-0.5)
        residual = (TOBIT_Y if bug == "raw-residuals" else y) - a - b * x
        tau = rng.gamma(3 + len(y) / 2, 1 / (5 + residual @ residual / 2))
        yield {"a": a, "b": b, "tau": tau}


TOBIT_BUGS = [
    (
        "imputation-clipped",
        "a b tau",
        "clipping",
        "Censored values are untruncated normal draws pushed up to the ceiling.",
    ),
    (
        "prior-sd-as-variance",
        "b",
        "variance-sd prior-term",
        "The prior sd of the slope is used as its variance.",
    ),
    (
        "raw-residuals",
        "tau",
        "conditional",
        "The precision is updated from the recorded responses instead of the imputed ones.",
    ),
]

# Student-t location model as a scale mixture of normals.
_rng = np.random.default_rng(104)
ROBUST_Y = np.append(_rng.normal(3, 1.7, 11), 11.5)
NU = 4


def robust_model():
    with pm.Model() as model:
        mu = pm.Normal("mu", 2, 2)
        s2 = pm.InverseGamma("s2", alpha=4, beta=7)
        w = pm.Gamma("w", NU / 2, NU / 2, shape=len(ROBUST_Y))
        pm.Normal("y", mu, pm.math.sqrt(s2 / w), observed=ROBUST_Y)
    return model


def robust_chain(rng, bug):
    y, mu, s2 = ROBUST_Y, 0.0, 1.0
    while True:
        shape = NU / 2 if bug == "weight-shape" else (NU + 1) / 2
        w = rng.gamma(shape, 2 / (NU + (y - mu) ** 2 / s2))
        precision = w.sum() / s2 + 1 / 4
        sd = 1 / precision if bug == "variance-as-scale" else precision**-0.5
        mu = rng.normal((w @ y / s2 + 2 / 4) / precision, sd)
        weights = w**2 if bug == "weights-squared" else w
        s2 = inv_gamma(rng, 4 + len(y) / 2, 7 + weights @ (y - mu) ** 2 / 2)
        yield {"w": w, "mu": mu, "s2": s2}


ROBUST_BUGS = [
    ("weight-shape", "w", "shape", "The weights get shape nu / 2 instead of (nu + 1) / 2."),
    (
        "variance-as-scale",
        "mu",
        "variance-sd",
        "The conditional variance of mu is passed where an sd is expected.",
    ),
    (
        "weights-squared",
        "s2",
        "conditional likelihood-term",
        "The residuals are multiplied by the weights before squaring instead of after.",
    ),
]

CASES = {
    **family("linear", linear_model, linear_chain, LINEAR_BUGS, draws=1100),
    **family("logistic", logistic_model, logistic_chain, LOGISTIC_BUGS, draws=1600, thin=5),
    **family("tobit", tobit_model, tobit_chain, TOBIT_BUGS, draws=1800),
    **family("robust", robust_model, robust_chain, ROBUST_BUGS, 1400, columns=("mu", "s2", "w")),
}
