"""Calibration's runs: simulate, sample, and rank the truth among the draws."""

import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, as_completed
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from truedraw.models import Model
from truedraw.models.aliases import Array
from truedraw.samplers.runtime.mixing import unwarned

from .draws import screening
from .draws.forms import DrawSource, as_tree
from .draws.matching import match
from .draws.standard_errors import estimate
from .draws.warmup import find_warmup
from .verdicts.explaining import LIKELIHOOD

type Sampler = Callable[[Any, np.random.Generator], DrawSource]

MOST_KEPT = 200  # thinned draws that the truth is ranked among


@dataclass(frozen=True)
class Ranks:
    """One run: the truth's randomised rank for each quantity, among `kept` thinned draws."""

    labels: list[str]
    ranks: Array
    kept: int


def run_all(
    sampler: Sampler, model: Model, seeds: list[int], executor: Executor | None
) -> Iterator[dict[int, Ranks | str]]:
    if executor is None:
        yield from (_run_batch(sampler, model, [seed]) for seed in seeds)
        return
    size = max(1, len(seeds) // 200)
    batches = [seeds[start : start + size] for start in range(0, len(seeds), size)]
    futures = {executor.submit(_run_batch, sampler, model, batch): batch for batch in batches}
    try:
        for future in as_completed(futures):
            try:
                yield future.result()
            except Exception as error:  # a worker died, or the sampler could not be sent to it
                yield dict.fromkeys(futures[future], f"{type(error).__name__}: {error}")
    finally:
        for future in futures:
            future.cancel()


def _run_batch(sampler: Sampler, model: Model, seeds: list[int]) -> dict[int, Ranks | str]:
    outcomes: dict[int, Ranks | str] = {}
    for seed in seeds:
        try:
            outcomes[seed] = _run(sampler, model, np.random.default_rng(seed))
        except (Exception, SystemExit) as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            where = f"{Path(frame.filename).name}, line {frame.lineno}"
            outcomes[seed] = f"{type(error).__name__}: {error} ({where})"
    return outcomes


def _run(sampler: Sampler, model: Model, rng: np.random.Generator) -> Ranks:
    truth, fresh = model.simulate(rng)
    with unwarned():  # a short run is fine here, as its draws are thinned below
        result = sampler(fresh.as_argument(), rng)
    result = result.draw(rng=rng) if hasattr(result, "factors") else result
    group = as_tree(result, model.layout.shapes)["posterior"].to_dataset()
    draws = match(group, model.layout, optional=model.dispensable)[0]
    if not np.isfinite(draws.values).all():
        raise ValueError("the sampler returned NaN or infinite draws")

    values = draws.values
    if values.shape[2] >= screening.FEWEST_DRAWS:
        # The truth's rank is uniform only among independent draws, so thin by autocorrelation.
        values = values[:, :, find_warmup(values) :]
        z = screening.standardised(values)  # in an antithetic chain it is |z| that is slow
        slowest = estimate(np.concatenate([z, np.abs(z)]), 256).inverse_ess.max()
        count = int(np.clip(0.7 / max(slowest, 1e-9), 1, MOST_KEPT))
    else:
        count = values.shape[1]  # too short to tell, so one draw a chain
    flat = values.reshape(len(values), -1)
    picked = flat[:, np.linspace(flat.shape[1], 0, count, endpoint=False).astype(int) - 1]

    # The truth goes last, through the same arithmetic as the draws.
    quantities = np.column_stack([picked, draws.layout.join(truth)])
    labels = draws.layout.labels()
    if model.data and set(model.layout.shapes) - set(draws.layout.shapes) <= model.derived:
        with np.errstate(all="ignore"):
            likelihood = fresh.log_likelihood(draws.layout.split(quantities.T)).sum(axis=-1)
        quantities = np.vstack([quantities, np.nan_to_num(likelihood, nan=-np.inf)])
        labels = [*labels, LIKELIHOOD]
    others, true = quantities[:, :-1], quantities[:, -1:]
    # Values that differ only by rounding or underflow are ties, which are broken at random.
    tied = np.isclose(others, true, rtol=1e-14, atol=1e-290)
    below = ((others < true) & ~tied).sum(axis=1)
    ranks = (below + rng.random(len(true)) * (tied.sum(axis=1) + 1)) / (count + 1)
    return Ranks(labels, ranks, count)
