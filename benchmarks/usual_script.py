"""What one would write without truedraw: PyMC, a Gibbs loop, two summaries and three plots."""

import sys

import arviz as az
import numpy as np
import pymc as pm

x = np.loadtxt(sys.argv[1])
with pm.Model():
    sigma2 = pm.InverseGamma("sigma2", 2, 2)
    mu = pm.Normal("mu", 0, sigma2**0.5)
    pm.Normal("x", mu, sigma2**0.5, observed=x)
    reference = pm.sample(chains=4, quiet=True)

rng, n, draws = np.random.default_rng(), x.size, np.empty((2, 4, 1000))
for chain in range(4):
    variance = 1.0
    for draw in range(1000):
        mean = rng.normal(x.sum() / (n + 1), (variance / (n + 1)) ** 0.5)
        variance = (2 + (((x - mean) ** 2).sum() + mean**2) / 2) / rng.gamma(2 + (n + 1) / 2)
        draws[:, chain, draw] = mean, variance
fits = {
    "PyMC": reference,
    "Gibbs": az.from_dict({"posterior": {"mu": draws[0], "sigma2": draws[1]}}),
}
for fit in fits.values():
    print(az.summary(fit))
for plot in az.plot_dist, az.plot_forest, az.plot_trace:
    plot(fits).savefig(f"{plot.__name__}.png")
