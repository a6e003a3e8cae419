"""Exact samplers beside their theory: acceptance rates, verdicts, and a bound that is too low."""

import sys
from pathlib import Path

import numpy as np
from scipy import stats

from truedraw import compare, models, samplers

out = Path(sys.argv[1] if len(sys.argv) > 1 else "out")
out.mkdir(parents=True, exist_ok=True)


def log_normal(x):
    return -(x**2) / 2


normal, tail = stats.norm(), stats.truncnorm(1, np.inf)
cauchy = stats.truncate(stats.make_distribution(stats.cauchy)(), -1, 1)
posterior = models.Normal(models.Normal.example())
run = {"draws": 10_000, "rng": 1}
fits = {
    "Normal from a Cauchy": (samplers.rejection(log_normal, stats.cauchy(), **run), normal),
    "Normal from the best logistic": (samplers.normal_logistic(**run), normal),
    "Normal by ratio of uniforms": (samplers.ratio_of_uniforms(log_normal, **run), normal),
    "Tail beyond 1, rate 1": (samplers.normal_tail(1, rate=1, **run), tail),
    "Tail beyond 1, best rate": (samplers.normal_tail(1, **run), tail),
    "Cauchy on [-1, 1], with a complement": (samplers.truncated_cauchy(**run), cauchy),
    "Posterior of a Normal model": (samplers.rejection(posterior, **run), posterior),
}
print(f"{'':38}accepted  in theory  verdict")
for name, (fit, reference) in fits.items():
    attrs = fit.posterior.attrs
    rates = f"{attrs['acceptance_rate']:8.2%}{attrs['expected_acceptance_rate']:11.2%}"
    print(f"{name:38}{rates}  {compare.check(fit, reference).verdict}")

best = samplers.find_envelope(normal, lambda s: stats.logistic(0, s), search=(0.1, 10))
print(f"\nThe best logistic scale is {best.parameter:.6f}, with M = {np.exp(best.log_bound):.6f}.")
try:
    samplers.rejection(normal, stats.logistic(0, best.parameter), bound=1.05)
except ValueError as error:
    print(f"With M = 1.05, {error}.")

compare.plot_envelope(normal, stats.logistic(0, best.parameter)).savefig(out / "envelope.png")
compare.plot_region(log_normal).savefig(out / "ratio_of_uniforms.png")
