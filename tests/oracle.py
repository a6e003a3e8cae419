"""A check on draws that uses ArviZ alone, so that samplers are not judged only by our verdict."""

import arviz as az
import numpy as np

LEVELS = 0.05, 0.3, 0.5, 0.7, 0.95


def assert_follows(values, law, least_ess=2500):
    """The share of draws below each of five quantiles is within five standard errors."""
    for level in LEVELS:
        below = (np.asarray(values) <= law.ppf(level)).astype(float)
        ess = az.ess(below, method="mean")
        assert np.all(ess > least_ess), f"only {np.min(ess):.0f} effective draws"
        errors = (below.mean(axis=(0, 1)) - level) / np.sqrt(level * (1 - level) / ess)
        assert np.all(np.abs(errors) < 5), f"{errors} standard errors off at quantile {level}"


def assert_posterior(fit, model, least_ess=2500):
    """Every marginal, and every conditional of the closed form."""
    exact = model.exact()
    values = {name: fit.posterior[name].to_numpy() for name in exact.marginals}
    for name, law in exact.marginals.items():
        assert_follows(values[name], law, least_ess)
    for name, pivot in exact.to_pivots(values).items() if exact.pivots else ():
        assert_follows(pivot, exact.pivots[name], least_ess)


def assert_mean(values, expected, known_to=0.0):
    values = np.asarray(values, dtype=float)
    error = np.hypot(az.mcse(values), known_to)
    assert np.all(error < 0.05 * values.std(axis=(0, 1))), "too few effective draws to tell"
    assert np.all(np.abs(values.mean(axis=(0, 1)) - expected) < 5 * error)
