"""Running a sampler for as long as it takes to serve as a reference.

Run lengths are decided by counts of work, so that a seed gives the same reference on any machine.
"""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from truedraw.models import Layout, Model, memory
from truedraw.models.aliases import Array
from truedraw.models.bare import BareDensity
from truedraw.models.layout import tree

from ..draws.diagnostics import least_ess, summarise
from ..draws.forms import Draws
from ..draws.labelling import Labelling
from .own_engines import DerivedGibbs, Metropolis
from .pymc_engines import Engine, Run, SamplingError, pymc_engine
from .scouting import missed_mode, scout

CHAINS = 4
FIRST_DRAWS = 1250  # a chain
MOST_VALUES, THINNED_VALUES = 4e7, 4e6
MOST_ATTEMPTS = 4
WORK_BUDGET = 30.0  # in `Run.work`, whose unit is about a second on a laptop
REPLACEABLE_BUDGET = 8.0
WORTH_WAITING = 0.6  # share of the length wanted that a replaceable engine must be able to afford
USUAL_ACCEPT, CAREFUL_ACCEPT = 0.85, 0.99  # NUTS's target; the second takes thrice the steps
STRAY_DIVERGENCES = 1e-3  # fewer move no summary; more may hide a region
HOPELESS_DIVERGENCES = 0.2  # past the help of shorter steps or more draws

type MakeEngine = Callable[[Model], Engine]


@dataclass(frozen=True)
class ReferenceRun:
    """`problems` are those that its own diagnostics cannot show."""

    tree: xr.DataTree
    problems: list[str]


def engines_for(model: Model) -> list[MakeEngine]:
    """In the order in which they are tried."""
    return [Metropolis] if isinstance(model, BareDensity) else [pymc_engine, DerivedGibbs]


def run_reference(
    engine: Engine,
    ess: float,
    rng: np.random.Generator,
    near: Draws | None = None,
    labelling: Labelling | None = None,
    replaceable: bool = False,
    patience: float = 1.0,
) -> ReferenceRun:
    """Sample until every variable has `ess` effective draws, within a budget of work.

    Unless a closed form will vet the run, scouts first look for other modes, from wide starts and
    from `near`. Divergences are answered by one run with shorter steps. A `replaceable` engine
    gets a smaller budget and no such second chance.
    """
    model, layout = engine.model, engine.model.layout
    left = patience * (REPLACEABLE_BUDGET if replaceable else WORK_BUDGET)
    if replaceable and (work := CHAINS * 2 * FIRST_DRAWS * engine.least_work) > left:
        raise SamplingError(
            f"its step methods would take some {work:.0f} seconds, so it was not run"
        )

    def sorted_rows(run: Run) -> Run:
        if labelling is None:
            return run
        return replace(run, kept=layout.join(labelling.in_order(layout.split(run.kept))))

    most = max(1000, int(MOST_VALUES / CHAINS / layout.size))
    draws, accept, thin = min(most, FIRST_DRAWS), USUAL_ACCEPT, 1
    memory.require_memory(4 * CHAINS * (draws + 1000) * layout.size, "PyMC's draws")
    with _quiet():
        scouts = [] if model.closed_form() else scout(engine, near, rng, sorted_rows)
        starts = [scouts[i * len(scouts) // CHAINS].states[-1] for i in range(CHAINS) if scouts]
        starts = starts or [engine.flat.first_state(rng) for _ in range(CHAINS)]
        for _ in range(MOST_ATTEMPTS):
            run = sorted_rows(_thinned(engine.run(starts, draws, rng, accept=accept), thin))
            fit = _labelled(run, layout, engine.name)
            found = least_ess(summarise(Draws.of(layout.split(run.kept), layout), 0.9))
            wanted = min(1.3 * ess / found, most / draws) if found < 0.8 * ess else 1.0
            retry = divergence_problem(fit) is not None and accept < CAREFUL_ACCEPT
            left -= run.work
            affordable = left / run.work / (3 if retry else 1)
            hopeless = affordable < max(1, wanted * (WORTH_WAITING if replaceable else 0.1))
            hopeless |= bool(_diverging(fit).mean() > HOPELESS_DIVERGENCES)
            growth = min(wanted, affordable)
            if hopeless or (retry and replaceable) or not (retry or growth > 1.3):
                break
            # Keeping two draws for each effective one loses under a tenth of those.
            spacing = max(1, int(CHAINS * draws / found / 2))
            draws, accept = int(draws * growth), CAREFUL_ACCEPT if retry else accept
            thin = spacing if CHAINS * draws * layout.size > THINNED_VALUES and not retry else 1
        missed = missed_mode(scouts, engine.flat, run.kept)
    return ReferenceRun(fit, [missed] if missed else [])


def _thinned(run: Run, thin: int) -> Run:
    statistics = run.statistics.isel(draw=slice(None, None, thin), missing_dims="ignore")
    return replace(run, kept=run.kept[:, ::thin], statistics=statistics)


def _labelled(run: Run, layout: Layout, name: str) -> xr.DataTree:
    def group(rows: Array, **attrs: object) -> xr.Dataset:
        return layout.dataset(layout.split(rows), attrs)

    posterior = group(run.kept, sampling_time=run.seconds, sampler=name)
    fit = tree(posterior=posterior, sample_stats=run.statistics)
    if run.warmup.size:
        fit["warmup_posterior"] = group(run.warmup)
    return fit


def _diverging(fit: xr.DataTree) -> Array:
    known = "sample_stats" in fit.children and "diverging" in fit["sample_stats"]
    return fit["sample_stats"]["diverging"].to_numpy() if known else np.zeros(1)


def divergence_problem(fit: xr.DataTree) -> str | None:
    if (diverging := _diverging(fit)).mean() > STRAY_DIVERGENCES:
        return f"{int(diverging.sum()):,} of {diverging.size:,} transitions diverged"
    return None


@contextmanager
def _quiet() -> Iterator[None]:
    """The report states PyMC's troubles, so its own chatter is held back."""
    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            yield
    finally:
        logger.setLevel(level)
