"""A plan as one compiled sweep, and the warm-up that tunes it."""

import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from truedraw.models.aliases import Array

from ..interfaces import Conditionals
from .climbing import climb
from .machine.draws import refresh_logs
from .machine.program import ALL_STEPS, CHOSEN, CONTINUOUS_STEPS, TUNING, Program, Watch
from .machine.writer import Writer
from .planning import Plan
from .probes import Probes, State
from .steps.base import NoFormError, Step
from .steps.moves import COORDINATE
from .steps.paths import Path

# The shares of warm-up after which scales are learned afresh. The last tenth tunes strides alone.
WINDOW_ENDS = 0.01, 0.02, 0.035, 0.06, 0.1, 0.16, 0.28, 0.5, 0.9
WINDOW_ENDS_ONCE_TUNED = 0.3, 0.9
MANY_LOST = 1e-3  # a share of the sweeps, as a wild proposal may spoil a factorisation in any model
MOST_CLIMBS, SWEEPS_BETWEEN_CLIMBS = 6, 3


class Sweep:
    """`conditionals` is the record that the Gibbs engine runs."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.density, self.layout = plan, plan.density, plan.density.graph.layout
        self.free = self.layout.only(self.density.variables)
        ends = np.cumsum([0, *map(math.prod, self.layout.shapes.values())]).tolist()
        self.program = Program(dict(zip(self.layout.shapes, ends, strict=False)))
        updates = self._write()
        module = self.program.compiled()
        self.run = module.sweep
        self.conditionals = Conditionals(
            {key: getattr(module, name) for key, name in updates.items()},
            self.layout,
            lambda rng: self.joined(*self.density.starts.dispersed(rng, 1)),
            self.program.data(),
            lambda state: self.density.starts.supports(self.parted(state)),
            whole=module.sweep,
            complete=self._complete if self.density.deterministics is None else None,
        )

    def _write(self) -> dict[Any, str]:
        """The name of each update's function."""
        program, updates = self.program, dict[Any, str]()
        first = Writer(program, "first")
        for x in self.plan.extreme:
            program.logs[x.name] = program.work(np.full(3 * x.size, np.nan))
            first.run(refresh_logs, program.logs[x.name], first.address(x), x.size)
        for key, steps in _by_key(self.plan.steps).items():
            writer = Writer(program, updates.setdefault(key, f"update_{len(updates)}"))
            for part in (part for step in steps for part in step.parts):
                is_discrete = part.variables[0].integer
                with (
                    nullcontext()
                    if isinstance(part, Path)
                    else writer.chosen(is_discrete=is_discrete)
                ):
                    part.write(writer)
                writer.changed([*part.names, COORDINATE])
        Writer(program, "last").store(self.density.deterministics or {})
        functions = program.functions
        before, after = functions.pop("first"), functions.pop("last")
        functions["sweep"] = [line for name in updates.values() for line in functions[name]]
        program.functions = {name: [*before, *body, *after] for name, body in functions.items()}
        return updates

    def joined(self, state: State) -> Array:
        """With room for the deterministics."""
        return np.concatenate([*state.values(), np.zeros(self.layout.size - self.free.size)])

    def parted(self, state: Array) -> State:
        return {name: value.ravel() for name, value in self.free.split(state).items()}

    def _complete(self, states: Array) -> None:
        states[:] = self.layout.join(self.density.graph.completed(self.free.split(states)))

    def context(self) -> AbstractContextManager[Any]:
        """With one thread for BLAS, as chains have their own, and a seed must decide the draws."""
        return threadpool_limits(1, "blas") if self.program.uses_blas else nullcontext()

    def warm_up(
        self, rng: np.random.Generator, state: Array, data: Array, draws: int, *, is_tuned: bool
    ) -> Iterator[int]:
        """Yields the numbers of draws to make between changes to the tuning in `data`."""
        data[TUNING], done, program = 1, 0, self.program
        if draws and not is_tuned:
            self._find_posterior(rng, state, data)
        shares = WINDOW_ENDS_ONCE_TUNED if is_tuned else WINDOW_ENDS
        for end in [round(share * draws) for share in shares] if program.learners else []:
            yield end - done
            done = end
            for pointer, learn in program.learners:
                learn(program.view(data, pointer))
        yield draws - done
        data[TUNING] = 0
        for watch in program.watches:
            program.view(data, watch.count)[:] = 0

    def _find_posterior(self, rng: np.random.Generator, state: Array, data: Array) -> None:
        """Paths cannot travel far, so their blocks climb. The other steps get there unaided."""
        if rng.random() < 0.5:  # so that some mixtures start from their random allocations
            data[CHOSEN] = CONTINUOUS_STEPS
            self.run(rng, state, data)
            data[CHOSEN] = ALL_STEPS
        for attempt in range(MOST_CLIMBS if self.program.climbers else 0):
            moved = [
                climb(self.program, self.run, x, rng, state, data) for x in self.program.climbers
            ]
            if len(self.plan.steps) == 1 or (attempt and not any(moved)):
                return
            for _ in range(SWEEPS_BETWEEN_CLIMBS):
                self.run(rng, state, data)

    def losses(self, data: Sequence[Array], sweeps: int) -> dict[Watch, float]:
        """For factorisations that rounding has often spoiled since warm-up, how often.

        Each chain has its `data`, and has made that many `sweeps`.
        """
        view, watches = self.program.view, self.program.watches
        shares = {x: np.mean([view(each, x.count) for each in data]) / sweeps for x in watches}
        return {x: float(share) for x, share in shares.items() if share > MANY_LOST}

    def is_confirmed(self, probes: Probes, *, each_step: bool) -> bool:
        density = self.density
        if not all(density.agrees(term, probes) for term in density.terms):
            return False
        if not density.determines(density.deterministics or {}, probes):
            return False
        try:
            for step in self.plan.steps if each_step else ():
                step.confirm(probes)
        except NoFormError:
            return False
        return True


def _by_key(steps: list[Step]) -> dict[Any, list[Step]]:
    found: dict[Any, list[Step]] = {}
    for step in steps:
        found.setdefault(step.names if len(step.names) > 1 else step.names[0], []).append(step)
    return found
