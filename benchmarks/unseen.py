"""Judge the derived sampler on sixty ordinary models against independent references.

    python unseen.py references FOLDER [NAME...]
    python unseen.py run FOLDER [NAME...]

A reference is a long nutpie run on the model or, where nutpie cannot sample the model well, on
its twin: the same posterior, reparameterised or with the discrete variables summed out. For each
discrete variable X a twin records `X_log_weights`, the unnormalised log conditional probabilities
of the values 0, 1, ..., from which X is then drawn, so every free variable has a reference.
"""

import argparse
import json
import logging
import os
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import unseen_bambi
import unseen_gallery
import unseen_textbooks
from arviz_stats.base import array_stats
from scipy import special, stats

MODELS = unseen_gallery.MODELS | unseen_bambi.MODELS | unseen_textbooks.MODELS
TWINS = unseen_gallery.TWINS | unseen_textbooks.TWINS
CLASSES = ("mixed", "warned", "silently stuck", "silently wrong", "failed")
LEVELS = (0.05, 0.5, 0.95)
FALSE_ALARM_RATE = 0.001
TIME_LIMIT = 300
# Target acceptance rate and draws a chain, tried in turn for a trusted reference of ESS 1000.
ATTEMPTS = ((0.9, 2500), (0.98, 5000), (0.998, 10000))
MOST_DIVERGENT = 0.0003


def columns(draws):
    """Reshape (chain, draw, ...) to (chain, draw, element)."""
    draws = np.asarray(draws)
    return draws.reshape(*draws.shape[:2], -1).astype(float)


def varies(x):
    """Say which elements move by more than rounding error."""
    return np.ptp(x, axis=(0, 1)) > 1e-12 * np.abs(x).max(axis=(0, 1))


def ess(x, method):
    """Give each element's effective sample size, or NaN where it never moves."""
    size = array_stats.ess(x.astype(float), chain_axis=0, draw_axis=1, method=method)
    return np.where(varies(x.astype(float)), size, np.nan)


def mixing(draws):
    """Give the worst rank R-hat, the least bulk ESS and that ESS's variable."""
    worst, least, where = 1.0, np.inf, ""
    for name, x in draws.items():
        with np.errstate(all="ignore"):
            rhat = array_stats.rhat(x, chain_axis=0, draw_axis=1, method="rank")
            size = np.nan_to_num(ess(x, "bulk")).min()
        worst = max(worst, np.where(np.isnan(rhat), np.inf, rhat).max())
        if size < least:
            least, where = size, name
    return float(worst), float(least), where


def share_below(x, cut, level, bulk):
    """Give the share of draws below a cut and a cautious effective sample size for it.

    A run that has visited a tail too seldom overrates its ESS there, so the least is taken of the
    ESS at the cut, the ESS at the run's own quantile and the bulk ESS.
    """
    own = np.quantile(x, level, axis=(0, 1))
    size = np.fmin(np.fmin(ess(x < cut, "mean"), ess(x < own, "mean")), bulk)
    return (x < cut).mean(axis=(0, 1)), np.nan_to_num(size, nan=len(x))


def as_normal(score, size_a, size_b):
    """Shrink a score to allow for the error in the two estimated effective sample sizes."""
    freedom = (1 / size_a + 1 / size_b) ** 2 / (size_a**-3.0 + size_b**-3.0) / 4 + 1
    return np.minimum(stats.norm.isf(stats.t.sf(score, freedom)), score)


def quantile_scores(x, reference):
    """Give |z| for the shares below the reference's quantiles, by binomial likelihood ratio."""
    bulk, reference_bulk = ess(x, "bulk"), ess(reference, "bulk")
    scores = []
    for level in LEVELS:
        cut = np.quantile(reference, level, axis=(0, 1))
        a, n = share_below(x, cut, level, bulk)
        b, m = share_below(reference, cut, level, reference_bulk)
        pooled = (n * a + m * b) / (n + m)
        deviance = sum(
            2 * size * (special.rel_entr(p, pooled) + special.rel_entr(1 - p, 1 - pooled))
            for p, size in ((a, n), (b, m))
        )
        scores.append(as_normal(np.sqrt(np.maximum(deviance, 0)), n, m))
    return np.concatenate(scores)


def mean_scores(x, reference):
    """Give |z| for the means of a discrete variable, using the larger of the two variances."""
    sizes = []
    for run in (x, reference):
        size = ess(run, "mean")
        # An element that never moved is credited with the least ESS of those that did.
        sizes.append(np.nan_to_num(size, nan=np.nanmin([*size, run[..., 0].size])))
    variance = np.maximum(x.var(axis=(0, 1)), reference.var(axis=(0, 1)))
    error = np.sqrt(np.maximum(variance, 1e-12) * (1 / sizes[0] + 1 / sizes[1]))
    return as_normal(abs(x.mean(axis=(0, 1)) - reference.mean(axis=(0, 1))) / error, *sizes)


def classify(posterior, reference, warned=False):
    """Class a run; both arguments map names to (chain, draw, ...) arrays.

    Integer arrays in the reference are the discrete variables. Continuous elements that are
    constant in the reference, such as the diagonal of a correlation matrix, are left out.
    """
    continuous, discrete, scores = {}, {}, {}
    for name, truth in reference.items():
        if posterior[name].shape[2:] != truth.shape[2:]:
            raise ValueError(f"{name} has shape {posterior[name].shape[2:]}")
        x, y = columns(posterior[name]), columns(truth)
        if not np.isfinite(x).all():
            raise ValueError(f"{name} has draws that are not finite")
        if truth.dtype.kind == "f":
            continuous[name] = x[..., varies(y)]
            scores[name] = quantile_scores(continuous[name], y[..., varies(y)])
        else:
            discrete[name] = x
            scores[name] = mean_scores(x, y)
    rhat, least, least_name = mixing(continuous)
    limit = stats.norm.isf(FALSE_ALARM_RATE / 2 / sum(map(len, scores.values())))
    worst = {name: float(np.nan_to_num(z, nan=np.inf).max()) for name, z in scores.items()}
    z_name = max(worst, key=worst.get)
    agrees = bool(worst[z_name] <= limit)
    if warned:
        verdict = "warned"
    elif rhat > 1.05 or least < 100:
        verdict = "silently stuck"
    else:
        verdict = "mixed" if agrees else "silently wrong"
    sizes = [size for x in discrete.values() for size in ess(x, "mean") if np.isfinite(size)]
    return {
        "class": verdict,
        "agrees": agrees,
        "rhat": rhat,
        "ess": least,
        "ess_name": least_name,
        "discrete_ess": float(min(sizes)) if sizes else None,
        "z": worst[z_name],
        "z_name": z_name,
        "z_limit": float(limit),
    }


def describe(result):
    """Put a classified run's diagnostics on one line."""
    text = (
        f"{result['class']:<14} {'agrees' if result['agrees'] else 'DISAGREES':<9} "
        f"R-hat {result['rhat']:.3f}  ESS {result['ess']:.0f} ({result['ess_name']})  "
        f"z {result['z']:.1f} of {result['z_limit']:.1f} ({result['z_name']})"
    )
    if result["discrete_ess"] is not None:
        text += f"  discrete ESS {result['discrete_ess']:.0f}"
    return text


def build(function):
    """Build a model without its notices."""
    logging.getLogger("bambi").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return function()


def free_draws(posterior, model):
    """Take the model's free variables from a nutpie run, drawing any that were summed out."""
    rng = np.random.default_rng(3)
    draws = {}
    for variable in model.free_RVs:
        if variable.name in posterior:
            draws[variable.name] = posterior[variable.name].to_numpy().astype(variable.dtype)
        else:
            weights = posterior[f"{variable.name}_log_weights"].to_numpy()
            draws[variable.name] = (weights + rng.gumbel(size=weights.shape)).argmax(axis=-1)
    return draws


def moving_columns(draws):
    """Keep the elements that are not constants."""
    return {name: columns(x)[..., varies(columns(x))] for name, x in draws.items()}


def simplify_labels(model):
    """Drop dimension labels, since nutpie rejects some of Bambi's.

    nutpie splits labels at commas, even those it makes from a variable's name, so a variable with
    a comma in its name keeps its labels, less the commas.
    """
    for name, dims in list(model.named_vars_to_dims.items()):
        del model.named_vars_to_dims[name]
        if "," in name:
            for dim in dims:
                model.add_coord(dim.replace(",", ""), model.coords[dim])
            model.named_vars_to_dims[name] = tuple(dim.replace(",", "") for dim in dims)


def make_reference(name, folder):
    """Store a model's reference draws and nutpie's speed on it; return a line about them."""
    import nutpie

    model = build(MODELS[name])
    simplify_labels(model)
    options = {"chains": 4, "cores": 1, "progress_bar": False, "save_warmup": False}
    speed, default, default_rhat = np.nan, None, np.nan
    if not model.discrete_value_vars:
        compiled = nutpie.compile_pymc_model(model)
        # A throwaway run takes any lazy compiling off the clock.
        nutpie.sample(compiled, tune=20, draws=5, seed=0, **options)
        start = time.process_time()
        fit = nutpie.sample(compiled, seed=1, **options)
        seconds = time.process_time() - start
        default = free_draws(fit.posterior, model)
        default_rhat, least, _ = mixing(moving_columns(default))
        speed = least / seconds
    method = "nutpie"
    if name in TWINS:
        compiled = nutpie.compile_pymc_model(build(TWINS[name]))
        method = "marginalised twin" if model.discrete_value_vars else "reparameterised twin"
    rhat = default_rhat
    for accept, length in ATTEMPTS:
        if method == "nutpie" and rhat > 1.2:
            # Jitter on the coefficient of an unscaled covariate can strand a chain for good.
            compiled = nutpie.compile_pymc_model(model, jitter_rvs=set())
            method = "nutpie without jitter"
        fit = nutpie.sample(
            compiled, tune=1000, draws=length, target_accept=accept, seed=2, **options
        )
        draws = free_draws(fit.posterior, model)
        continuous = {key: x for key, x in draws.items() if x.dtype.kind == "f"}
        rhat, least, _ = mixing(moving_columns(continuous))
        divergent = int(fit.sample_stats["diverging"].sum())
        line = (
            f"{method}, accept {accept}, 4 x {length}: R-hat {rhat:.3f}  ESS {least:.0f}  "
            f"{divergent} divergent"
        )
        trusted = rhat < 1.02 and least > 400 and divergent <= MOST_DIVERGENT * 4 * length
        if trusted and least > 1000:
            break
    if not trusted:
        raise RuntimeError(line)
    np.savez_compressed(
        folder / f"{name}.npz",
        method=method,
        summary=line,
        nutpie_ess_per_second=speed,
        nutpie_rhat=default_rhat,
        **{f"draws:{key}": x for key, x in draws.items()},
    )
    if default is not None:
        line += f" | at defaults {speed:.0f} ESS/s, {describe(classify(default, draws))}"
    return line


def load_reference(name, folder):
    """Give a model's reference draws, and nutpie's speed and R-hat at its defaults (or NaN)."""
    with np.load(folder / f"{name}.npz") as stored:
        draws = {k.removeprefix("draws:"): stored[k] for k in stored if k.startswith("draws:")}
        return draws, float(stored["nutpie_ess_per_second"]), float(stored["nutpie_rhat"])


def references(folder, names):
    """Make the references, carrying on past any that fail."""
    folder.mkdir(parents=True, exist_ok=True)
    missing = []
    for name in names:
        try:
            line = make_reference(name, folder)
        except Exception as error:
            missing.append(name)
            line = f"NO REFERENCE {error!r:.300}"
        print(f"{name:<24} {line}", flush=True)
    if missing:
        sys.exit(f"no reference for {' '.join(missing)}")


def cpu_seconds():
    """Give the CPU time of this process and its finished children, such as compilers."""
    return sum(os.times()[:4])


def sample(name, scratch):
    """Run the sampler under test in this process and leave its draws in a scratch folder."""
    from truedraw import samplers

    model = build(MODELS[name])
    names = [variable.name for variable in model.free_RVs]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        start = cpu_seconds()
        fit = samplers.gibbs(model, rng=1, cores=1)
        seconds = cpu_seconds() - start
    alarms = [str(w.message) for w in caught if issubclass(w.category, samplers.ConvergenceWarning)]
    sampling = float(fit.posterior.attrs["sampling_time"])
    np.savez(
        scratch / "fit.npz",
        notes=json.dumps({"cpu": seconds, "sampling": sampling, "warnings": alarms}),
        **{f"draws:{key}": fit.posterior[key].to_numpy() for key in names},
    )


def sample_apart(name):
    """Run the sampler in a fresh process under the time limit; give its draws and notes."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, __file__, "sample", scratch, name]
        with subprocess.Popen(
            command,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        ) as child:
            try:
                _, errors = child.communicate(timeout=TIME_LIMIT)
            except subprocess.TimeoutExpired:
                raise TimeoutError(f"not finished in {TIME_LIMIT} s") from None
            finally:
                if child.poll() is None:
                    os.killpg(child.pid, signal.SIGKILL)
        if child.returncode:
            lines = errors.rpartition("Traceback (most recent call last):")[2].splitlines()
            message = " ".join(line for line in lines if not line.startswith(" "))
            raise RuntimeError(f"exit status {child.returncode}: {message.strip()}")
        with np.load(Path(scratch) / "fit.npz") as stored:
            draws = {k.removeprefix("draws:"): stored[k] for k in stored if k.startswith("draws:")}
            return draws, json.loads(str(stored["notes"]))


def run(folder, names):
    """Judge the sampler on each model, printing a line for each and then the counts."""
    counts = Counter()
    for name in names:
        reference, nutpie_speed, nutpie_rhat = load_reference(name, folder)
        try:
            draws, notes = sample_apart(name)
            result = classify(draws, reference, warned=bool(notes["warnings"]))
        except (RuntimeError, TimeoutError, ValueError) as error:
            counts["failed"] += 1
            print(f"{name:<24} {'failed':<14} {error!s:.300}", flush=True)
            continue
        counts[result["class"]] += 1
        speed = result["ess"] / notes["sampling"]
        ratio = f"{speed / nutpie_speed:.2g}" if np.isfinite(nutpie_speed) else "n/a"
        if nutpie_rhat > 1.05:
            ratio += f" (nutpie's own R-hat was {nutpie_rhat:.2f})"
        line = (
            f"{name:<24} {describe(result)}  CPU {notes['cpu']:.1f} s  "
            f"sampling {notes['sampling']:.1f} s  {speed:.1f} ESS/s  ratio to nutpie {ratio}"
        )
        if notes["warnings"]:
            line += f"  [{' '.join(' '.join(notes['warnings']).split()):.200}]"
        print(line, flush=True)
    print(", ".join(f"{counts[verdict]} {verdict}" for verdict in CLASSES), flush=True)


def main():
    """Read the command line; `sample` is the command that `run` gives its subprocesses."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("command", choices=["references", "run", "sample"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    arguments = parser.parse_args()
    names = arguments.names or list(MODELS)
    if unknown := set(names) - set(MODELS):
        parser.error(f"unknown models: {' '.join(sorted(unknown))}")
    if arguments.command == "references":
        references(arguments.folder, names)
    elif arguments.command == "run":
        run(arguments.folder, names)
    else:
        sample(names[0], arguments.folder)


if __name__ == "__main__":
    main()
