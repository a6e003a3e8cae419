"""The derived Gibbs sampler beside JAGS and nutpie: least bulk ESS a CPU second, on one core.

    python benchmarks/derived.py [speed | compiling | scaling] [MODEL...]

Warm-up is on the clock and compiling is not. A peer's figure is in brackets, and does not count,
if its draws disagree with ours; ours counts only if some peer's agree. `jags` must be installed.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import arviz as az
import numpy as np
from derived_models import MODELS
from scipy import stats

from truedraw import compare, samplers

CHAINS, TUNE = 4, 1000  # the warm-up is for JAGS, which has no default
SECONDS = 1.0  # that each sampler's run should take, within the limits below
FEWEST_DRAWS, MOST_DRAWS, MOST_VALUES = 1000, 25_000, 10_000_000
FALSE_ALARMS = 1e-4
LEVELS = 0.05, 0.5, 0.95


def cpu_seconds(call):
    """Of this process and its children, with the call's result."""

    def now():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    started, result = now(), call()
    return now() - started, result


def continuous(case):
    return [x.name for x in case.model.free_RVs if x.dtype == "float64"]


def long_run(case, run, read=lambda fit: fit):
    """`run(draws)` gives seconds and a fit. The result is seconds, and (chain, draw, element)."""
    size = sum(x.size for x in case.model.initial_point().values())
    seconds, fit = run(FEWEST_DRAWS)
    draws = min((FEWEST_DRAWS + TUNE) * SECONDS / seconds, MOST_DRAWS, MOST_VALUES / CHAINS / size)
    if draws > 1.5 * FEWEST_DRAWS:
        seconds, fit = run(int(draws))
    posterior = read(fit)["posterior"]
    parts = [posterior[name].to_numpy() for name in continuous(case)]
    return seconds, np.concatenate([x.reshape(*x.shape[:2], -1) for x in parts], axis=2)


def ours(case):
    sampler = samplers.conditionals(case.model)

    def run(draws):
        options = {"draws": draws, "chains": CHAINS, "cores": 1, "rng": 1}
        return cpu_seconds(lambda: samplers.gibbs(sampler, **options))

    run(1)
    return long_run(case, run)


def nutpie(case):
    import nutpie

    if len(continuous(case)) < len(case.model.free_RVs):
        return None
    compiled = nutpie.compile_pymc_model(case.model, freeze_model=True)
    options = {"chains": CHAINS, "cores": 1, "progress_bar": False, "save_warmup": False, "seed": 1}
    return long_run(
        case, lambda n: cpu_seconds(lambda: nutpie.sample(compiled, draws=n, **options))
    )


def r_dump(values):
    lines = []
    for name, value in values.items():
        array = np.asarray(value, dtype=float)
        text = f"c({', '.join(map(repr, array.ravel('F').tolist()))})"
        shape = ", ".join(map(str, array.shape))
        lines.append(
            f"{name} <- " + (f"structure({text}, .Dim=c({shape}))" if array.ndim > 1 else text)
        )
    return "\n".join(lines) + "\n"


def jags(case, glm):
    """Start-up, compiling and writing text are left off the clock."""
    if case.bugs is None:
        return None
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model.bug").write_text(f"model {{ {case.bugs} }}")
        (folder / "data.R").write_text(r_dump(case.data))
        start = "load glm\n" * glm + 'model in "model.bug"\ndata in "data.R"\n'
        start += f"compile, nchains({CHAINS})\n"
        for chain in range(1, CHAINS + 1):
            seed = f'".RNG.name" <- "base::Mersenne-Twister"\n".RNG.seed" <- {chain}\n'
            (folder / f"{chain}.R").write_text(seed + r_dump(case.inits))
            start += f'parameters in "{chain}.R", chain({chain})\n'

        def script(lines):
            (folder / "run.cmd").write_text(f"{start}initialize\n{lines}\nexit\n")
            options = {"cwd": folder, "capture_output": True, "check": True}
            return cpu_seconds(lambda: subprocess.run(["jags", "run.cmd"], **options))[0]

        def run(draws):
            monitors = "".join(f"monitor {name}\n" for name in continuous(case))
            lines = f"update {TUNE}\n{monitors}update {draws}\n"
            return script(lines) - script(""), lines

        def read(lines):
            script(lines + "coda *")
            return compare.read_draws(*folder.glob("CODA*"))

        return long_run(case, run, read)


PEERS = {"JAGS": lambda c: jags(c, False), "JAGS glm": lambda c: jags(c, True), "nutpie": nutpie}


def rate(run):
    return float(np.min(az.ess(run[1]))) / run[0]


def agree(a, b):
    """In the share of draws below three quantiles of each element, within Monte Carlo error."""
    limit = stats.norm.isf(FALSE_ALARMS / 2 / len(LEVELS) / a.shape[2])
    for level in LEVELS:
        below = [1.0 * (x <= np.quantile(a, level, axis=(0, 1))) for x in (a, b)]
        error = np.sqrt(level * (1 - level) * sum(1 / az.ess(x, method="mean") for x in below))
        if not np.all(
            np.abs(below[0].mean(axis=(0, 1)) - below[1].mean(axis=(0, 1))) < limit * error
        ):
            return False
    return True


def speed(names):
    print("| Model | Derived |", " | ".join(PEERS), "| Ratio |\n|" + "---|" * (len(PEERS) + 3))
    ratios = []
    for name in names:
        case, cells, counted = MODELS[name](), [], []
        mine = ours(case)
        for peer in PEERS.values():
            if (run := peer(case)) is None:
                cells.append("")
            elif agree(mine[1], run[1]):
                counted.append(rate(run))
                cells.append(f"{counted[-1]:,.0f}")
            else:
                cells.append(f"({rate(run):,.0f})")
        ratios.append(rate(mine) / max(counted, default=np.nan))
        print(
            f"| {name} | {rate(mine):,.0f} |",
            " | ".join(cells),
            f"| {ratios[-1]:.1f} |",
            flush=True,
        )
    counted = [ratio for ratio in ratios if np.isfinite(ratio)]
    mean, least = stats.gmean(counted), min(counted)
    print(f"Over {len(counted)} models: geometric mean {mean:.1f}, least {least:.1f}")


def first_draws(name):
    """Run in a fresh process: seconds to derive and compile, then to 1,000 effective draws."""
    case, gibbs = MODELS[name](), samplers.gibbs
    ready, _ = cpu_seconds(lambda: gibbs(case.model, draws=1, tune=0, chains=1, rng=1))
    for draws in 300 * 2 ** np.arange(10):
        seconds, fit = cpu_seconds(lambda n=draws: gibbs(case.model, draws=n, cores=1, rng=1))
        if min(np.min(az.ess(fit["posterior"][x].to_numpy())) for x in continuous(case)) >= 1000:
            break
    print(ready, ready + seconds)


def compiling(names):
    print("| Model | Compiling, cold | In a later process | To 1,000 effective draws, later |")
    print("|---|---|---|---|")
    for name in names:
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, __file__, "first", name]
            env = os.environ | {"NUMBA_CACHE_DIR": cache}
            runs = [subprocess.check_output(command, env=env).split() for _ in range(2)]
        print(
            f"| {name} |",
            " | ".join(f"{float(x):.1f}" for x in (runs[0][0], *runs[1])),
            "|",
            flush=True,
        )


def scaling(_):
    print(
        "| Model | Observations | Effects | Deriving and compiling, s | Sweep, µs |\n"
        + "|---" * 5
        + "|"
    )
    for n in 1000, 10_000, 100_000:
        sized = {
            "growth curves": ({"n": n // 5}, 2 * n // 5),
            "logistic effects": ({"n": n, "groups": n // 10}, n // 10),
            "regression": ({"n": n}, 0),
            "mixture": ({"n": n}, n),
        }
        for name, (sizes, effects) in sized.items():
            model, options = MODELS[name](**sizes).model, {"chains": 1, "rng": 1, "draws": 210}
            ready, sampler = cpu_seconds(lambda m=model: samplers.conditionals(m))
            ready += cpu_seconds(
                lambda s=sampler, o=options: samplers.gibbs(s, tune=0, **o | {"draws": 1})
            )[0]
            fit = samplers.gibbs(sampler, tune=90, **options)  # too short for scouts
            sweep = fit["posterior"].attrs["sampling_time"] / 300 * 1e6
            print(f"| {name} | {n:,} | {effects:,} | {ready:.1f} | {sweep:,.0f} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", samplers.ConvergenceWarning)  # of the short trial runs
    task, *chosen = sys.argv[1:] or ["speed"]
    if task == "first":
        first_draws(*chosen)
    else:
        {"speed": speed, "compiling": compiling, "scaling": scaling}[task](chosen or list(MODELS))
