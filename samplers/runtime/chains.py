"""The chain driver: seeds, threads, warm-up, progress and output for every sampler."""

import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from functools import cache
from importlib.metadata import version
from typing import Any, Protocol

import numpy as np
import xarray as xr

from truedraw.models import Layout, Model, checks, memory
from truedraw.models.aliases import Array, Seed
from truedraw.models.layout import as_named, is_whole, tree

from .progress import progress_bar

BLOCK_SECONDS = 0.1  # compiled code cannot see Ctrl-C, so it returns about this often
CACHED_VALUES = 1 << 16  # that are converted at a time
MOST_CHAINS = 10_000

_version = cache(version)


class Chain(Protocol):
    """One stream of draws, which must not depend on how the run is cut into blocks."""

    def fill(self, out: Array) -> None:
        """Write the next draws into the rows of `out`, which may have none."""


def run_chains[C: Chain](
    make_chain: Callable[[np.random.Generator, int], C],
    layout: Layout,
    *,
    name: str,
    draws: int,
    chains: int,
    rng: Seed,
    tune: int = 0,
    cores: int | None = None,
    progressbar: bool = False,
    model: object = None,
    summarise: Callable[[Sequence[C]], Mapping[str, Any]] = lambda _: {},
) -> xr.DataTree:
    """Run `make_chain(its own generator, its index)` for each chain and label the draws.

    `summarise` turns the finished chains into attributes of the posterior.
    """
    draws, chains = checks.whole("draws", draws), checks.whole("chains", chains)
    tune = checks.whole("tune", tune, 0)
    cores = min(chains, usable_cores(cores))
    check_size(chains, tune + draws, layout)
    shape = chains, tune + draws, layout.size

    parent = checks.generator(rng)
    members = [make_chain(child, index) for index, child in enumerate(parent.spawn(chains))]
    out = np.empty(shape)
    members[0].fill(out[0, :0])  # any compiling happens here, off the clock
    started = time.perf_counter()
    with progress_bar(name, chains * shape[1], progressbar) as advance:
        fill_all(members, out, cores, advance)
    attrs = {
        "sampler": name,
        "sampling_time": time.perf_counter() - started,
        "tuning_steps": tune,
        **provenance(model, rng, parent),
        **summarise(members),
    }
    values = layout.split(out)
    values |= {name: _whole_in_place(values[name]) for name in values if name in layout.integers}
    groups = {"posterior": layout.dataset({k: x[:, tune:] for k, x in values.items()}, attrs)}
    if tune:
        groups["warmup_posterior"] = layout.dataset({k: x[:, :tune] for k, x in values.items()})
    return tree(**groups)


def _whole_in_place(values: Array) -> Array:
    """As integers in the same memory, if all are whole. A copy would cost as much as the draws."""
    whole, step = values.view(np.int64), max(1, CACHED_VALUES // max(values[:, :1].size, 1))
    blocks = [np.s_[:, start : start + step] for start in range(0, values.shape[1], step)]
    if not all(is_whole(values[x]) for x in blocks):
        return values
    for block in blocks:
        whole[block] = values[block].astype(np.int64)
    return whole


def check_size(chains: int, length: int, layout: Layout) -> None:
    if chains > MOST_CHAINS:
        raise ValueError(f"chains must be at most {MOST_CHAINS:,}; got {chains:,}")
    memory.require_memory(1.1 * chains * length * layout.size, f"{chains} x {length:,} draws")


def posterior_values(fit: xr.DataTree, layout: Layout) -> dict[str, Array]:
    variables = as_named(fit["posterior"].to_dataset()).variables
    return {name: variables[name].data for name in layout.shapes}


def provenance(model: object, rng: Seed, generator: np.random.Generator) -> dict[str, str]:
    """What it takes to repeat a run. The seed is text, as netCDF has no 128-bit integers."""
    attrs = {"inference_library": "truedraw", "inference_library_version": _version("truedraw")}
    if rng is None or isinstance(rng, int | np.integer):
        attrs["seed"] = str(getattr(generator.bit_generator.seed_seq, "entropy", rng))
    if isinstance(model, Model) and model.prior:
        attrs |= {"model": repr(model), "prior": model.prior}
    return attrs


def usable_cores(asked: int | None = None) -> int:
    if asked is not None:
        return checks.whole("cores", asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def fill_all(
    members: Sequence[Chain], out: Array, cores: int, advance: Callable[[int], None]
) -> None:
    """Each chain fills its own row of `out`."""
    stop = threading.Event()

    def fill(chain: Chain, rows: Array) -> None:
        done, block = 0, 1
        while done < len(rows) and not stop.is_set():
            started = time.perf_counter()
            chain.fill(part := rows[done : done + block])
            done += len(part)
            advance(len(part))
            block = max(1, int(block * min(1000, BLOCK_SECONDS / (time.perf_counter() - started))))

    if cores == 1:
        for chain, rows in zip(members, out, strict=True):
            fill(chain, rows)
        return
    with ThreadPoolExecutor(cores) as pool:
        try:
            running = {pool.submit(fill, *job) for job in zip(members, out, strict=True)}
            while running:  # a wait with no time limit cannot be interrupted on every platform
                done, running = wait(running, BLOCK_SECONDS, FIRST_EXCEPTION)
                for future in done:
                    future.result()
        finally:
            stop.set()  # after an error or Ctrl-C, the other chains stop too
