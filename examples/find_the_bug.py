"""A sampler that R-hat passes and truedraw does not, and the one line that mends it."""

import sys
from pathlib import Path

import arviz as az
import numpy as np

from truedraw import compare, models

out = Path(sys.argv[1] if len(sys.argv) > 1 else "out")
x = models.Normal.example()[:12]


def log_posterior(mu, sigma2):
    return -(x.size / 2 + 1) * np.log(sigma2) - ((x[:, None] - mu) ** 2).sum(axis=0) / (2 * sigma2)


def my_sampler(jacobian, draws=20_000, chains=4):
    """A random walk on mu and on the log of sigma2."""
    rng = np.random.default_rng(1)
    state, kept = np.stack([rng.normal(4, 1, chains), rng.uniform(2, 6, chains)]), []
    for _ in range(draws):
        new = np.stack([rng.normal(state[0], 1.0), state[1] * rng.lognormal(0, 0.7, chains)])
        log_ratio = log_posterior(*new) - log_posterior(*state)
        if jacobian:
            log_ratio += np.log(new[1] / state[1])
        state = np.where(np.log(rng.random(chains)) < log_ratio, new, state)
        kept.append(state)
    return dict(zip(["mu", "sigma2"], np.moveaxis(kept, 0, -1), strict=True))


buggy, mended = my_sampler(jacobian=False), my_sampler(jacobian=True)
r_hat = max(az.rhat(values) for values in buggy.values())
print(f"Without the Jacobian, R-hat is {r_hat:.4f}, which looks fine. But:\n")
print(compare.check(buggy, models.Normal(x)))
print(f"\nWith it, the verdict is {compare.check(mended, models.Normal(x)).verdict}.")

fits = {"buggy": buggy, "mended": mended}
compare.side_by_side(models.Normal(x), fits, reference="exact").save(out / "find_the_bug.html")
