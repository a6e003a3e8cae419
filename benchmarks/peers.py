"""Other libraries' samplers, each set up as favourably as we know how.

Each function does its compiling and set-up, and returns a call that makes draws.
"""

import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pymc as pm

from truedraw import compare


def numpy_exact(model, draws):
    """The practical limit: independent draws, straight from the posterior under 1/sigma2."""
    (n, mean, squares), rng = model.statistics, np.random.default_rng(1)

    def sample():
        sigma2 = squares / 2 / rng.standard_gamma((n - 1) / 2, (4, draws))
        return {
            "mu": mean + np.sqrt(sigma2 / n) * rng.standard_normal((4, draws)),
            "sigma2": sigma2,
        }

    return sample


def jags(model, draws, sufficient):
    """Conjugate Gibbs, on sufficient statistics or raw data. Returns seconds, and the draws."""
    (n, mean, squares), (mu0, a0, b0) = model.statistics, model.conjugate
    prior = f"tau ~ dgamma({a0}, {b0}); mu ~ dnorm({mu0}, tau); sigma2 <- 1 / tau"
    if sufficient:
        likelihood = f"average ~ dnorm(mu, {n} * tau); squares ~ dgamma({(n - 1) / 2}, tau / 2)"
        data = f"average <- {mean!r}\nsquares <- {squares!r}\n"
    else:
        likelihood = f"for (i in 1:{n}) {{ x[i] ~ dnorm(mu, tau) }}"
        data = f"x <- c{tuple(model.x.tolist())}\n"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model.bug").write_text(f"model {{ {prior}; {likelihood} }}")
        (folder / "data.R").write_text(data)

        def run(count, then=""):
            script = 'model in "model.bug"\ndata in "data.R"\ncompile, nchains(4)\ninitialize\n'
            script += f"update 100\nmonitor mu\nmonitor sigma2\nupdate {count}\n{then}\nexit\n"
            (folder / "run.cmd").write_text(script)
            started = time.perf_counter()
            subprocess.run(["jags", "run.cmd"], cwd=folder, capture_output=True, check=True)
            return time.perf_counter() - started

        seconds = min(run(draws) for _ in range(3)) - min(run(1) for _ in range(3))
        run(draws, "coda *")  # writing text, like start-up, is left off the clock
        return seconds, compare.read_draws(*folder.glob("CODA*"))


def nutpie(declared, draws):
    import nutpie

    compiled = nutpie.compile_pymc_model(declared, freeze_model=True)
    options = {"chains": 4, "cores": 1, "progress_bar": False, "save_warmup": False, "seed": 1}
    return lambda: nutpie.sample(compiled, draws=draws, **options)


def pymc_metropolis(declared, draws):
    step = pm.Metropolis(model=declared)
    options = {"chains": 4, "cores": 1, "quiet": True, "compute_convergence_checks": False}
    return lambda: pm.sample(draws, step=step, model=declared, random_seed=1, **options)


def blackjax_walk(model, draws, chains=64):
    """A random walk on (mu, log sigma2) at the ideal scale, vectorised over chains, no warm-up."""
    import blackjax
    import jax

    jax.config.update("jax_enable_x64", True)
    n, mean, squares = model.statistics

    def log_density(x):
        return -n / 2 * x[1] - (squares + n * (x[0] - mean) ** 2) / 2 * jax.numpy.exp(-x[1])

    sd = np.sqrt([squares / n**2, 2 / n])
    walk = blackjax.normal_random_walk(log_density, jax.numpy.asarray(2.38 / np.sqrt(2) * sd))

    def chain(key):
        def step(state, key):
            state = walk.step(key, state)[0]
            return state, state.position

        start = walk.init(jax.numpy.array([mean, np.log(squares / n)]))
        return jax.lax.scan(step, start, jax.random.split(key, draws))[1]

    run = jax.jit(jax.vmap(chain))

    def sample():
        x = np.asarray(run(jax.random.split(jax.random.key(1), chains)))
        return {"mu": x[..., 0], "sigma2": np.exp(x[..., 1])}

    return sample


def bayespy(model):
    from bayespy.inference import VB
    from bayespy.nodes import Gamma, GaussianARD

    mu0, a0, b0 = model.conjugate

    def fit():
        tau = Gamma(a0, b0)
        mu = GaussianARD(mu0, tau)
        x = GaussianARD(mu, tau, plates=model.x.shape)
        x.observe(model.x)
        inference = VB(x, mu, tau)
        inference.update(mu, tau, repeat=100, tol=1e-5 / 219, verbose=False)  # its tol is relative
        return inference.compute_lowerbound()

    return fit


def pymc_models(x):
    """The Normal on its sufficient statistics, eight schools, and a ten-coefficient regression."""
    with pm.Model() as normal:
        mu, log_sigma2 = pm.Flat("mu"), pm.Flat("log_sigma2")
        deviations = x.size * (x.var() + (mu - x.mean()) ** 2)
        pm.Potential("x", -(x.size * log_sigma2 + deviations * pm.math.exp(-log_sigma2)) / 2)
    with pm.Model() as schools:
        theta = pm.Normal("mu", 0, 5) + pm.HalfCauchy("tau", 5) * pm.Normal("z", shape=8)
        sd = np.array([15, 10, 16, 11, 9, 11, 10, 18.0])
        pm.Normal("y", theta, sd, observed=[28, 8, -3, 7, -1, 1, 18, 12])
    rng = np.random.default_rng(0)
    design = rng.normal(size=(200, 10)) + 0.6 * rng.normal(size=(200, 1))
    y = design @ rng.normal(size=10) + rng.normal(size=200)
    with pm.Model() as regression:
        pm.Normal(
            "y", design @ pm.Normal("beta", 0, 5, shape=10), pm.HalfNormal("sd", 2), observed=y
        )
    return {"Normal": normal, "eight schools": schools, "regression": regression}
