"""truedraw beside its peers, as ratios measured in one run. It needs Linux and the peers group.

Usage: python benchmarks/speed.py [NAME ...], with names from BENCHMARKS. Each figure is the best of
several warm public calls, result object included, on one core unless stated. MCMC is scored by its
least bulk ESS a second, and only if its verdict is "agrees".
"""

import os
import shutil
import sys
import tracemalloc
import warnings
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import arviz as az
import numpy as np
import peers
from scipy import signal, sparse, stats
from scipy.stats import sampling
from timing import command_seconds, on_cores, process_seconds, timed

from truedraw import compare, models, samplers
from truedraw.samplers.algebra import smoother

X = models.Normal.example()
FLAT, CONJUGATE = models.Normal(X), models.Normal(X, mu0=0, a0=2, b0=2)
MILLION = 10**6


def show(work, ours, peer, theirs, target=None, unit="ESS/s"):
    """Rates, so that more is better. For times, the unit is "s" and less is better."""
    ratio = theirs / ours if unit == "s" else ours / theirs
    met = "" if target is None else f"target {target:.3g}: {'met' if ratio >= target else 'MISSED'}"
    print(f"{work:34}{ours:9.3g} {unit:8}{peer:20}{theirs:9.3g}{ratio:9.3g} x  {met}", flush=True)


def rate(seconds, draws, reference):
    report = compare.check(draws, reference, warmup=0)
    if report.verdict != "agrees":
        print(f"  (a run does not count: its verdict is {report.verdict})")
        return np.nan
    return report.table["ess_bulk"].xs("draws", level="fit").min() / seconds


def ess_rate(call, reference, repeats=5):
    return rate(*timed(call, repeats), reference)


def gibbs():
    limit = ess_rate(peers.numpy_exact(FLAT, MILLION), FLAT)
    one = ess_rate(lambda: samplers.gibbs(FLAT, draws=MILLION, cores=1, rng=1), FLAT)
    with on_cores(2):
        two = ess_rate(lambda: samplers.gibbs(FLAT, draws=MILLION, cores=2, rng=1), FLAT)
    show("Gibbs", one, "NumPy, exact", limit, 0.9)
    show("Gibbs, two cores", two, "NumPy, exact", limit, 1.7)
    if shutil.which("jags"):
        ours = ess_rate(lambda: samplers.gibbs(CONJUGATE, draws=MILLION, cores=1, rng=1), CONJUGATE)
        for peer, sufficient in ("JAGS, raw data", False), ("JAGS, sufficient", True):
            theirs = rate(*peers.jags(CONJUGATE, 100_000, sufficient), CONJUGATE)
            show("Gibbs, conjugate prior", ours, peer, theirs, 30)


def metropolis():
    ours = ess_rate(lambda: samplers.metropolis(FLAT, draws=MILLION, cores=1, rng=1), FLAT)
    show("Default MH", ours, "BlackJAX", ess_rate(peers.blackjax_walk(FLAT, 60_000), FLAT), 3)


def pymc_models():
    for name, model in peers.pymc_models(X).items():
        reference = peers.nutpie(model, 50_000)()
        nuts = ess_rate(peers.nutpie(model, 20_000), reference, 2)
        ours = ess_rate(
            lambda m=model: samplers.metropolis(m, draws=100_000, cores=1, rng=1), reference, 2
        )
        show(f"MH on a pm.Model: {name}", ours, "nutpie", nuts, 2 if name == "Normal" else None)
        theirs = ess_rate(peers.pymc_metropolis(model, 20_000), reference, 1)
        show(f"MH on a pm.Model: {name}", ours, "pm.Metropolis", theirs, 100)


def cavi():
    ours, fit = timed(lambda: samplers.cavi(models.Normal(X, mu0=0, a0=2, b0=2), starts=1), 200)
    theirs, elbo = timed(peers.bayespy(CONJUGATE), 20)
    assert abs(fit.elbo[-1] - elbo) < 1e-4
    show("CAVI, one start", ours, "BayesPy", theirs, 10, "s")


def exact_samplers():
    size, rng = 10 * MILLION, np.random.default_rng(1)

    def speed(call):
        return size / timed(call)[0]

    class Bell:
        def pdf(self, x):
            return np.exp(-x * x / 2)

    for b in 0.5, 1, 2, 4.5:
        inverse = sampling.NumericalInversePolynomial(
            Bell(), domain=(b, np.inf), center=b + 0.1, random_state=rng
        )
        ours = speed(lambda b=b: samplers.normal_tail(b, draws=size // 4, cores=1))
        show(
            f"Normal tail beyond {b}",
            ours,
            "UNU.RAN",
            speed(lambda g=inverse: g.rvs(size)),
            2,
            "draws/s",
        )
    box = sampling.RatioUniforms(
        Bell().pdf, umax=1, vmin=-0.857764, vmax=0.857764, random_state=rng
    )
    ours = speed(lambda: samplers.ratio_of_uniforms(lambda x: -x * x / 2, draws=size // 4, cores=1))
    show("Ratio of uniforms", ours, "SciPy", speed(lambda: box.rvs(size)), 2, "draws/s")


def digit_counts():
    """scikit-learn's digits, resampled to the size of the UCI training and test sets."""
    from sklearn.datasets import load_digits

    counts, labels = load_digits(return_X_y=True)
    rows = np.random.default_rng(0).integers(len(labels), size=3822)
    return counts[rows].astype(int), labels[rows], counts.astype(int)


def digits():
    from sklearn.naive_bayes import MultinomialNB

    train, labels, test = digit_counts()
    ours, found = timed(lambda: models.DirichletMultinomial(train, labels).predict(test), 200)
    theirs, expected = timed(lambda: MultinomialNB().fit(train, labels).predict(test), 200)
    assert np.array_equal(found, expected)
    show("Digits, fit and predict", ours, "scikit-learn", theirs, 2, "s")


def smoothing():
    from pyamg.relaxation.relaxation import gauss_seidel

    y, lam = np.random.default_rng(0).normal(size=MILLION), 1000.0
    ours, theta = timed(lambda: models.Smoother(y, lam).solve())
    theirs, expected = timed(lambda: signal.whittaker_henderson(y, lamb=lam).x)
    assert np.allclose(theta, expected)
    show("Smoother, direct solve", ours, "SciPy", theirs, 1, "s")
    bends = sparse.diags_array([1.0, -2, 1], offsets=[0, 1, 2], shape=(MILLION - 2, MILLION))
    matrix, here, there = (
        (sparse.eye_array(MILLION) + lam * bends.T @ bends).tocsr(),
        y.copy(),
        y.copy(),
    )
    ours = timed(lambda: smoother.sweep(here, y, lam, 1.0))[0]
    theirs = timed(lambda: gauss_seidel(matrix, there, y))[0]
    assert np.allclose(here, there)
    show("Smoother, one sweep", ours, "PyAMG", theirs, 2, "s")


def check():
    wide = models.DirichletMultinomial(*digit_counts()[:2])
    for name, model, draws in ("4 x 1e6 x 2", FLAT, MILLION), ("4 x 1000 x 640", wide, 1000):
        fit = samplers.gibbs(model, draws=draws, rng=1)
        ours = timed(lambda f=fit, m=model: compare.check(f, m).table, 2)[0]
        show(f"check, {name}", ours, "az.summary", timed(lambda f=fit: az.summary(f), 2)[0], 1, "s")


def commands():
    data = Path(models.__file__).parent / "builtin" / "data" / "normal100.txt"
    job = "compare normal --mu0 0 --a0 2 --b0 2 --seed 1"
    with on_cores(2):
        script = process_seconds(
            str(Path(__file__).with_name("usual_script.py").resolve()), str(data)
        )
        show(
            "compare normal, report; two cores",
            command_seconds(f"{job} --report r.html"),
            "the usual script",
            script,
            1 / 0.8,
            "s",
        )
        show(
            "compare normal, exact; two cores",
            command_seconds(f"{job} --reference exact"),
            "the usual script",
            script,
            1 / 0.4,
            "s",
        )
    show("--help", command_seconds("--help"), "the limit", 0.3, 1, "s")


def growth():
    large = models.Normal(stats.norm.rvs(size=10**7, random_state=0))
    for engine in samplers.gibbs, samplers.metropolis, samplers.rejection:
        many, few = (
            timed(lambda m=m, e=engine: e(m, draws=10**5, cores=1))[0] for m in (large, FLAT)
        )
        tracemalloc.start()
        returned = 2 * engine(FLAT, draws=MILLION).posterior["mu"].nbytes
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        show(f"{engine.__name__}, n = 1e7", many, "itself, n = 100", few, unit="s")
        print(f"  peak memory: {peak / returned:.2f} x the draws returned")


BENCHMARKS = (
    gibbs,
    metropolis,
    pymc_models,
    cavi,
    exact_samplers,
    digits,
    smoothing,
    check,
    commands,
    growth,
)

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for benchmark in BENCHMARKS:
        if benchmark.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with on_cores(1):
                benchmark()
