"""Every other public function and command, at a usual size and at ten times it.

Usage: python benchmarks/scaling.py [WORD]. Only rows whose name has WORD are run.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from timing import command_seconds, timed

from truedraw import compare, models, samplers

RNG = np.random.default_rng(7)


def normal(n=300):
    return models.Normal(RNG.normal(-40, 7, n), mu0=-30, a0=3, b0=50)


def counts(rows, cells=30):
    return models.DirichletMultinomial(RNG.poisson(3, (rows, cells)), RNG.integers(4, size=rows))


def smoother(n):
    return models.Smoother(np.sin(np.arange(n) / 40) + RNG.normal(0, 0.2, n), 30)


def saved(frame, **options):
    frame.to_csv(path := Path(FOLDER, f"{RNG.integers(10**9)}.csv"), **options)
    return path


def draws_file(n):
    return saved(MODEL.exact().draw(n // 4).posterior.to_dataset().to_dataframe())


def data_file(n):
    return saved(pd.Series(RNG.normal(size=n), name="y"), index=False)


def counts_file(n):
    model = counts(n)
    return saved(pd.DataFrame(model.counts.astype(int)).add_prefix("c").assign(label=model.labels))


def page(model, **options):
    return compare.side_by_side(model, reference="exact", **options).to_html()


MODEL = normal()
# Each row: the usual size, what makes the input of a given size, and the call to be timed on it.
CALLS = {
    "read_draws, rows": (10**5, draws_file, compare.read_draws),
    "read_data, values": (10**5, data_file, compare.read_data),
    "read_counts, rows": (10**4, counts_file, compare.read_counts),
    "check against draws, draws": (
        10**5,
        lambda n: [MODEL.exact().draw(n // 4) for _ in "ab"],
        lambda x: compare.check(*x),
    ),
    "check of rounded draws, draws": (
        10**5,
        lambda n: RNG.normal(size=(4, n // 4)).round(2),
        lambda x: compare.check(x, stats.norm()),
    ),
    "check of wrong draws, parameters": (
        100,
        lambda n: RNG.normal(0.2, 1, (4, 1000, n)),
        lambda x: compare.check(x, stats.norm(np.zeros(x.shape[2]))),
    ),
    "report, Normal, draws": (10**5, int, lambda n: page(MODEL, draws=n // 4)),
    "report, g2, observations": (10**5, lambda n: models.G2(RNG.gamma(3, size=n)), page),
    "report, log-odds, trials": (10**3, lambda n: models.LogOdds(n // 3, n), page),
    "report, Rayleigh, draws": (10**4, int, lambda n: page(models.Rayleigh(3), draws=n // 4)),
    "report, Dirichlet, parameters": (
        64,
        lambda n: counts(200, n // 4),
        lambda m: page(m, draws=1000),
    ),
    "report, smoother, points": (100, smoother, page),
    "calibrate, runs": (
        100,
        int,
        lambda n: compare.calibrate(lambda m, rng: samplers.gibbs(m, rng=rng), MODEL, runs=n),
    ),
    "rank_models, observations": (
        100,
        lambda n: RNG.gamma(3, size=n),
        lambda y: compare.rank_models({"a": models.Normal(y), "b": models.G2(y)}),
    ),
    "classify with its page, rows": (
        4000,
        counts,
        lambda m: compare.classify(m, m.counts, m.labels, rule="predictive").to_html(),
    ),
    "posterior_predictive, observations": (
        300,
        normal,
        lambda m: m.posterior_predictive(m.exact().draw()),
    ),
    "gauss_seidel, points": (10**5, smoother, samplers.gauss_seidel),
    "cavi on the smoother, points": (10**4, smoother, samplers.cavi),
    "rejection, draws": (10**5, int, lambda n: samplers.rejection(stats.gamma(2.5), draws=n // 4)),
    "normal_logistic, draws": (10**6, int, lambda n: samplers.normal_logistic(draws=n // 4)),
    "truncated_cauchy, draws": (10**6, int, lambda n: samplers.truncated_cauchy(draws=n // 4)),
    "integrate, draws": (
        10**6,
        int,
        lambda n: samplers.integrate(np.sin, (0, 2), controls=(lambda x: x, 2), draws=n),
    ),
    "importance, draws": (
        10**6,
        int,
        lambda n: samplers.importance(np.cos, stats.norm(), stats.t(4), draws=n),
    ),
}
COMMANDS = {
    "truedraw check, rows": (10**5, lambda n: f"check {draws_file(n)} --against {draws_file(n)}"),
    "truedraw compare, observations": (10**5, lambda n: f"compare normal {data_file(n)}"),
    "truedraw classify, rows": (4000, lambda n: "classify {0} {0} --json".format(counts_file(n))),
    "truedraw smooth, points": (10**5, lambda n: f"smooth {data_file(n)} --lam 500"),
}


def show(name, size, seconds, extra=""):
    growth = seconds[1] / seconds[0]
    print(
        f"{name:36}{size:10,}{seconds[0]:9.3f} s{seconds[1]:9.3f} s{growth:6.1f} x  {extra}",
        flush=True,
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    word = "".join(sys.argv[1:2])
    with tempfile.TemporaryDirectory() as FOLDER:
        for name, (size, make, call) in CALLS.items():
            if word in name:
                runs = [timed(lambda x=make(n), f=call: f(x), 1) for n in (size, 10 * size)]  # noqa: B008
                result = runs[1][1]
                weight = f"{len(result) / 1e6:.1f} MB" if isinstance(result, str) else ""
                show(name, size, [seconds for seconds, _ in runs], weight)
        for name, (size, line) in COMMANDS.items():
            if word in name:
                show(name, size, [command_seconds(line(n), 1) for n in (size, 10 * size)])
