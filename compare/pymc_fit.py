"""Running PyMC, for as long as it takes to serve as a reference."""

import logging
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import xarray as xr

from truedraw.models import Layout, checks
from truedraw.models.base import PymcModel

from .diagnostics import least_ess, summarise
from .draws import match

BUDGET_SECONDS = 60.0
CHAINS = 4
MOST_VALUES = 4e7

type Run = Callable[[int, float, int], xr.DataTree]


class PymcError(RuntimeError):
    """PyMC gave no draws."""


def run_pymc(model: PymcModel, layout: Layout, ess: float, rng: np.random.Generator) -> xr.DataTree:
    """Sample until every variable has `ess` effective draws, within a time budget.

    Divergences are answered by one run with shorter steps.
    """
    most = max(1000, int(MOST_VALUES / CHAINS / layout.size))
    draws, accept = min(most, max(1000, int(ess / CHAINS * 1.25))), 0.85
    checks.require_memory(4 * CHAINS * (draws + 1000) * layout.size, "PyMC's draws")
    with _quiet():
        run = _stepping(model) if model.discrete_value_vars else _nuts(model)
        deadline = time.perf_counter() + BUDGET_SECONDS / 2
        for _ in range(3):
            started = time.perf_counter()
            fit = run(draws, accept, int(rng.integers(2**31)))
            seconds = time.perf_counter() - started
            kept = [name for name in fit["posterior"].data_vars if name in layout.shapes]
            for group in {"posterior", "warmup_posterior"} & set(fit.children):
                fit[group] = fit[group].to_dataset()[kept]
            fit["posterior"].attrs.update(sampling_time=seconds, sampler="pymc")
            found = least_ess(summarise(match(fit["posterior"].to_dataset(), layout)[0], 0.9))
            growth = min(1.3 * ess / found, most / draws) if found < 0.8 * ess else 1.0
            retry = divergence_problem(fit) is not None and accept < 0.99
            cost = seconds * growth * (3 if retry else 1)
            if not (retry or growth > 1.1) or time.perf_counter() + cost > deadline:
                break
            draws, accept = int(draws * growth), 0.99 if retry else accept
    return fit


def divergence_problem(fit: xr.DataTree) -> str | None:
    """A stray divergence moves no summary; more than one in a thousand may hide a region."""
    if "sample_stats" in fit.children and "diverging" in fit["sample_stats"]:
        diverging = fit["sample_stats"]["diverging"].to_numpy()
        if diverging.mean() > 1e-3:
            return f"{int(diverging.sum()):,} of {diverging.size:,} transitions diverged"
    return None


def _nuts(model: PymcModel) -> Run:
    import nutpie

    compiled = nutpie.compile_pymc_model(model)

    def run(draws: int, accept: float, seed: int) -> xr.DataTree:
        job = nutpie.sample(
            compiled,
            draws=draws,
            chains=CHAINS,
            seed=seed,
            target_accept=accept,
            progress_bar=False,
            blocking=False,
        )
        try:
            fit: xr.DataTree = job.wait(timeout=BUDGET_SECONDS)
        except TimeoutError:
            job.cancel()
            raise PymcError(f"it did not finish in {BUDGET_SECONDS:.0f} seconds") from None
        except KeyboardInterrupt:
            job.cancel()
            raise
        except RuntimeError as error:
            raise PymcError(str(error).splitlines()[0]) from None
        return fit

    return run


def _stepping(model: PymcModel) -> Run:
    """NUTS cannot move discrete variables, so PyMC assigns its own step methods."""
    import pymc as pm

    def run(draws: int, accept: float, seed: int) -> xr.DataTree:
        options = {"target_accept": accept} if model.continuous_value_vars else {}
        try:
            fit: xr.DataTree = pm.sample(
                draws, chains=CHAINS, cores=1, random_seed=seed, model=model, quiet=True,
                compute_convergence_checks=False, **options,
            )  # fmt: skip
        except pm.exceptions.SamplingError as error:
            raise PymcError(str(error).splitlines()[0]) from None
        if fit["posterior"].sizes["chain"] < CHAINS or fit["posterior"].sizes["draw"] < draws:
            raise KeyboardInterrupt  # PyMC swallows Ctrl-C and returns what it has
        return fit

    return run


@contextmanager
def _quiet() -> Iterator[None]:
    """The report states PyMC's troubles, so its own chatter is held back."""
    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
