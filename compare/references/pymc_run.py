"""Running PyMC, for as long as it takes to serve as a reference."""

import logging
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import xarray as xr

from truedraw.models import Layout, memory
from truedraw.models.aliases import Array, PymcModel
from truedraw.models.graph.flat import flatten

from ..draws.diagnostics import least_ess, summarise
from ..draws.matching import match

BUDGET_SECONDS = 60.0
CHAINS = 4
SMALL_MODEL = 30  # parameters
MOST_PYTHON_STEPS = 150_000  # gradients, which take about as long as compiling
MOST_VALUES = 4e7

type Run = Callable[[int, float, int], xr.DataTree]


class PymcError(RuntimeError):
    """PyMC gave no draws."""


def run_pymc(model: PymcModel, layout: Layout, ess: float, rng: np.random.Generator) -> xr.DataTree:
    """Sample until every variable has `ess` effective draws, within a time budget.

    Divergences are answered by one run with shorter steps.
    """
    most = max(1000, int(MOST_VALUES / CHAINS / layout.size))
    draws, accept = min(most, 1250), 0.85
    memory.require_memory(4 * CHAINS * (draws + 1000) * layout.size, "PyMC's draws")
    with _quiet():
        run = _stepping(model) if model.discrete_value_vars else _Nuts(model, layout)
        deadline = time.perf_counter() + BUDGET_SECONDS / 2
        for _ in range(4):
            fit = run(draws, accept, int(rng.integers(2**31)))
            seconds = fit["posterior"].attrs["sampling_time"]
            for group in {"posterior", "warmup_posterior"} & set(fit.children):
                fit[group] = layout.dataset({x: fit[group][x].to_numpy() for x in layout.shapes})
            fit["posterior"].attrs.update(sampling_time=seconds, sampler="pymc")
            found = least_ess(summarise(match(fit["posterior"].to_dataset(), layout)[0], 0.9))
            growth = min(1.3 * ess / found, most / draws) if found < 0.8 * ess else 1.0
            if _diverging(fit).mean() > 0.2:  # past the help of shorter steps or more draws
                break
            retry = divergence_problem(fit) is not None and accept < 0.99
            affordable = (deadline - time.perf_counter()) / seconds / (3 if retry else 1)
            hopeless = affordable < max(1, growth / 10)
            growth = min(growth, affordable)
            if hopeless or not (retry or growth > 1.3):
                break
            draws, accept = int(draws * growth), 0.99 if retry else accept
    return fit


def divergence_problem(fit: xr.DataTree) -> str | None:
    """A stray divergence moves no summary; more than one in a thousand may hide a region."""
    if (diverging := _diverging(fit)).mean() > 1e-3:
        return f"{int(diverging.sum()):,} of {diverging.size:,} transitions diverged"
    return None


def _diverging(fit: xr.DataTree) -> Array:
    known = "sample_stats" in fit.children and "diverging" in fit["sample_stats"]
    return fit["sample_stats"]["diverging"].to_numpy() if known else np.zeros(1)


def _through_python(model: PymcModel, layout: Layout) -> Any:
    """The model for nutpie, called through Python.

    nutpie's own wrapper takes seconds to compile in every process, which is more than a small
    model's calls could save.
    """
    import pymc as pm
    import pytensor
    from nutpie.compiled_pyfunc import from_pyfunc

    flat = flatten(model, layout)
    log_density = pm.pytensorf.rewrite_pregrad(flat.log_density)
    gradient = pytensor.grad(log_density, flat.state, disconnected_inputs="ignore")
    evaluate, expand = (
        pm.compile([flat.state], outputs, trust_input=True)
        for outputs in ([log_density, gradient], flat.variables)
    )
    evaluate(flat.centre), expand(flat.centre)  # so that compiling is not timed as sampling

    def density(state: Array) -> tuple[float, Array]:
        value, slope = evaluate(state)
        return float(value), slope

    return from_pyfunc(
        flat.centre.size,
        lambda: density,
        lambda *_: lambda state: layout.split(expand(state)),
        [np.dtype(float)] * len(layout.shapes),
        list(layout.shapes.values()),
        list(layout.shapes),
        make_initial_point_fn=lambda seed: flat.dispersed(np.random.default_rng(seed)),
    )


class _Nuts:
    """nutpie, through Python for as long as that is quicker than compiling its wrapper."""

    def __init__(self, model: PymcModel, layout: Layout) -> None:
        self.model, self.steps_a_draw = model, 0.0
        self.through_python = layout.size <= SMALL_MODEL
        self.sampler = _through_python(model, layout) if self.through_python else self._compile()

    def _compile(self) -> Any:
        import nutpie

        self.through_python = False
        return nutpie.compile_pymc_model(self.model)

    def __call__(self, draws: int, accept: float, seed: int) -> xr.DataTree:
        import nutpie

        if self.through_python and CHAINS * draws * self.steps_a_draw > MOST_PYTHON_STEPS:
            self.sampler = self._compile()
        started = time.perf_counter()
        job = nutpie.sample(
            self.sampler,
            draws=draws,
            chains=CHAINS,
            cores=1 if self.through_python else None,  # a PyTensor function serves one thread
            seed=seed,
            target_accept=accept,
            progress_bar=False,
            blocking=False,
        )
        try:
            fit: xr.DataTree = job.wait(timeout=BUDGET_SECONDS / (10 if self.through_python else 1))
        except TimeoutError:
            job.cancel()
            if not self.through_python:
                raise PymcError(f"it did not finish in {BUDGET_SECONDS:.0f} seconds") from None
            self.sampler = self._compile()
            return self(draws, accept, seed)
        except KeyboardInterrupt:
            job.cancel()
            raise
        except RuntimeError as error:
            raise PymcError(str(error).splitlines()[0]) from None
        self.steps_a_draw = float(fit["sample_stats"]["n_steps"].mean())
        fit["posterior"].attrs["sampling_time"] = time.perf_counter() - started
        return fit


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
