"""PyMC's samplers, run from given starts: NUTS by nutpie, or else PyMC's own step methods."""

import dataclasses
import itertools
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from truedraw.models import Model
from truedraw.models.aliases import Array

if TYPE_CHECKING:
    from truedraw.models.graph.flat import FlatModel

TIME_LIMIT = 120.0  # seconds a run; passing it gives no reference, and never a different one
SMALL_MODEL = 30  # parameters
MOST_PYTHON_STEPS = 150_000  # gradients, which take about as long as compiling
# Rough seconds, for budgets that do not read the clock.
CALL_WORK, PYTHON_CALL_WORK, ELEMENT_WORK = 2e-6, 2e-5, 1e-8
SCOUT_DEPTH = 5  # a scout far from any mode would otherwise take 1,000 steps a draw
STEPS_A_SWEEP = 20  # evaluations that PyMC's own samplers spend on the continuous variables
# Those that every draw has. Others, such as a divergence's details, come only in some chains.
NUTS_STATISTICS = (
    *("depth", "maxdepth_reached", "index_in_trajectory", "logp", "energy", "energy_error"),
    *("diverging", "step_size", "step_size_bar", "mean_tree_accept", "mean_tree_accept_sym"),
    *("n_steps", "tuning", "max_energy_error", "fisher_distance", "transformation_index"),
)


class SamplingError(RuntimeError):
    """A sampler gave no draws."""


@dataclass(frozen=True)
class Run:
    """`kept` and `warmup` are shaped (chain, draw, the layout's size)."""

    kept: Array
    warmup: Array
    statistics: xr.Dataset
    work: float
    seconds: float


class Engine(ABC):
    name, title = "pymc", "PyMC"

    def __init__(self, model: Model, flat: "FlatModel | None" = None) -> None:
        from truedraw.models.graph.flat import flatten

        self.model, self.flat = model, flat or flatten(model.graph, model.layout, model.aids())
        data = 0 if model.aids() else sum(x.size for x in model.data.values())
        self.element_work = ELEMENT_WORK * (data + 10 * self.flat.centre.size)

    @abstractmethod
    def run(
        self, starts: Sequence[Array], draws: int, rng: np.random.Generator, **options: Any
    ) -> Run:
        """A chain from each start. The options are `accept`, and for scouts `tune`."""

    @property
    @abstractmethod
    def scout_work(self) -> float:
        """The most that a scout's draw can cost."""

    @property
    def least_work(self) -> float:
        """What a draw is sure to cost."""
        return 0.0


def pymc_engine(model: Model) -> Engine:
    import pymc as pm
    import pytensor

    flat = (stepping := _Stepping(model)).flat
    if flat.coordinates.integers:
        return stepping
    log_density = pm.pytensorf.rewrite_pregrad(flat.expressions.log_density)
    try:
        gradient = pytensor.grad(log_density, flat.expressions.state, disconnected_inputs="ignore")
    except (NotImplementedError, pytensor.gradient.NullTypeGradError):
        return stepping
    return _Nuts(model, flat, [log_density, gradient])


class _Nuts(Engine):
    """nutpie, through Python for as long as that is quicker than compiling its wrapper."""

    def __init__(self, model: Model, flat: "FlatModel", outputs: list[Any]) -> None:
        super().__init__(model, flat)
        self.outputs = outputs
        self.compiled, self.steps_a_draw = self.flat.centre.size > SMALL_MODEL, 0.0

    @property
    def scout_work(self) -> float:
        return float(2**SCOUT_DEPTH * (CALL_WORK + self.element_work))

    @cached_property
    def _in_python(self) -> Any:
        from nutpie.compiled_pyfunc import from_pyfunc

        from truedraw.models.graph.compiling import Function

        flat, found, size = self.flat, self.flat.expressions, self.model.layout.size

        def compiled(key: str, outputs: list[Any]) -> Any:
            function = flat.graph.once((key, found), lambda: Function([found.state], outputs, None))
            return function.bound(flat.graph.data)

        evaluate, expand = compiled("gradient", self.outputs), compiled("expand", [found.variables])
        evaluate(flat.centre), expand(flat.centre)  # so that compiling is not timed as sampling

        def density(state: Array) -> tuple[float, Array]:
            try:
                value, slope = evaluate(state)
            except (ValueError, ArithmeticError):  # such as a matrix that overflowed
                return -np.inf, np.zeros_like(state)
            return float(value), slope

        return from_pyfunc(
            flat.centre.size,
            lambda: density,
            lambda *_: lambda state: {"variables": expand(state)[0]},
            [np.dtype(float)],
            [(size,)],
            ["variables"],
        )

    @cached_property
    def _in_machine_code(self) -> Any:
        import nutpie
        import pymc as pm

        from truedraw.models.graph.compiling import with_shared_data

        found = self.flat.expressions
        with pm.Model(model=None) as stand_in:
            state = pm.Flat("state", shape=self.flat.centre.size)
            log_density, variables = with_shared_data(
                [found.log_density, found.variables], {found.state: state}, self.flat.graph.data
            )
            pm.Potential("log_density", log_density)
            pm.Deterministic("variables", variables)
        return nutpie.compile_pymc_model(stand_in, var_names=["variables"])

    def _launch(self, start: Array, draws: int, seed: int, options: dict[str, Any]) -> Any:
        import nutpie

        tries = itertools.count()

        def first_state(seed: int) -> Array:  # asked again if the gradient fails at the start
            return self.flat.dispersed(np.random.default_rng(seed)) if next(tries) else start

        if self.compiled:
            sampler = dataclasses.replace(self._in_machine_code, initial_point_func=first_state)
        else:
            sampler = dataclasses.replace(self._in_python, _make_initial_points=first_state)
        # Making a DataTree of a scout's trace would take longer than the scout.
        options = options | {"progress_bar": False, "blocking": False, "return_raw_trace": True}
        return nutpie.sample(sampler, draws=draws, chains=1, seed=seed, **options)

    def run(
        self, starts: Sequence[Array], draws: int, rng: np.random.Generator, **options: Any
    ) -> Run:
        settings = {"target_accept": options.get("accept", 0.8)}
        if scouting := "tune" in options:
            settings |= {"tune": options["tune"], "maxdepth": SCOUT_DEPTH}
        waiting = list(zip(starts, rng.integers(2**31, size=len(starts)).tolist(), strict=True))
        chains, seconds = list[dict[str, Array]](), 0.0
        while waiting:
            self.compiled |= len(waiting) * draws * self.steps_a_draw > MOST_PYTHON_STEPS
            _ = self._in_machine_code if self.compiled else self._in_python
            count = 4 if self.compiled else 1  # a PyTensor function serves one thread
            started = time.perf_counter()
            jobs = [self._launch(start, draws, seed, settings) for start, seed in waiting[:count]]
            chains += _finished(jobs, TIME_LIMIT - seconds)
            waiting, seconds = waiting[count:], seconds + time.perf_counter() - started
            if not scouting:
                self.steps_a_draw = float(chains[-1]["n_steps"][-draws:].mean())

        columns = {name: np.stack([chain[name] for chain in chains]) for name in chains[0]}
        warmup, kept = np.split(columns.pop("variables"), [-draws], axis=1)
        statistics = {name: (("chain", "draw"), x[:, -draws:]) for name, x in columns.items()}
        work = float(columns["n_steps"].sum()) * (CALL_WORK + self.element_work)
        return Run(kept, warmup, xr.Dataset(statistics), work, seconds)


def _columns(trace: Any) -> dict[str, Array]:
    """One chain's variables and statistics, warm-up included.

    This is not nutpie's public interface, so pyproject.toml bounds its version.
    """
    import pyarrow as pa

    (draws,), (statistics,) = (map(pa.record_batch, x) for x in trace.get_arrow_trace())
    variables = draws.column("variables").flatten().to_numpy().reshape(draws.num_rows, -1)
    return {"variables": variables} | {
        name: statistics.column(name).to_numpy(zero_copy_only=False) for name in NUTS_STATISTICS
    }


def _finished(jobs: list[Any], seconds: float) -> list[dict[str, Array]]:
    deadline, done = time.perf_counter() + seconds, []
    try:
        for job in jobs:
            done.append(_columns(job.wait(timeout=max(deadline - time.perf_counter(), 1e-3))))
    except TimeoutError:
        raise SamplingError(f"it did not finish in {TIME_LIMIT:.0f} seconds") from None
    except RuntimeError as error:
        raise SamplingError(str(error).splitlines()[0]) from None
    finally:
        for job in jobs[len(done) :]:
            with suppress(RuntimeError, ValueError):  # it has ended already
                job.cancel()
    return done


class _Stepping(Engine):
    """For discrete variables, and densities without a gradient, PyMC assigns step methods."""

    @property
    def scout_work(self) -> float:
        coordinates = self.flat.coordinates
        evaluations = coordinates.only(coordinates.integers).size + STEPS_A_SWEEP
        return evaluations * (PYTHON_CALL_WORK + self.element_work)

    @property
    def least_work(self) -> float:
        return self.scout_work

    def run(
        self, starts: Sequence[Array], draws: int, rng: np.random.Generator, **options: Any
    ) -> Run:
        import pymc as pm

        layout, tune, free = self.model.layout, options.get("tune", 1000), self.flat.graph.free
        values = map(self.flat.values_at, starts)
        # Only a run that diverged is known to hold a NUTS step that could take this option.
        careful = {"target_accept": options["accept"]} if options.get("accept", 0) > 0.9 else {}
        try:
            fit = pm.sample(
                draws, tune=tune, chains=len(starts), cores=1, model=self.model.pymc(), quiet=True,
                initvals=[{x: each[x].astype(free[x].dtype) for x in free} for each in values],
                random_seed=int(rng.integers(2**31)), nuts_sampler="pymc",
                compute_convergence_checks=False, **careful,
            )  # fmt: skip
        except (pm.exceptions.SamplingError, RuntimeError) as error:
            raise SamplingError(str(error).splitlines()[0]) from None
        posterior = fit["posterior"]
        if posterior.sizes["chain"] < len(starts) or posterior.sizes["draw"] < draws:
            raise KeyboardInterrupt  # PyMC swallows Ctrl-C and returns what it has
        kept = layout.join({name: posterior[name].to_numpy() for name in layout.shapes})
        work = len(starts) * (tune + draws) * self.scout_work
        statistics = fit["sample_stats"].to_dataset()
        return Run(kept, kept[:, :0], statistics, work, posterior.attrs["sampling_time"])
