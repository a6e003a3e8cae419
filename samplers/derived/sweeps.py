"""A plan as the record that the Gibbs engine runs."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from truedraw.models import Model
from truedraw.models.aliases import Array

from ..interfaces import Conditionals
from .density import Density
from .machine.program import TUNING, Program
from .machine.writer import Writer
from .planning import Plan
from .steps.base import Step
from .steps.moves import COORDINATE
from .symbolic.nodes import UnsupportedError

# The shares of warm-up after which scales are learned afresh. The last tenth tunes strides alone.
WINDOW_ENDS = 0.01, 0.02, 0.035, 0.06, 0.1, 0.16, 0.28, 0.5, 0.9


def derived_conditionals(model: Model) -> Conditionals:
    density = Density(model)
    graph, layout = density.graph, density.graph.layout
    free = layout.only(density.variables)
    ends = np.cumsum([0, *map(math.prod, layout.shapes.values())]).tolist()
    program, updates = Program(dict(zip(layout.shapes, ends, strict=False))), dict[Any, str]()
    for key, steps in _by_key(Plan(density).steps).items():
        writer = Writer(program, updates.setdefault(key, f"update_{len(updates)}"))
        for step in steps:
            step.write(writer)
            writer.changed([*step.names, COORDINATE])
    program.functions["sweep"] = [x for name in updates.values() for x in program.functions[name]]
    determined = _append_deterministics(program, density)
    data, module = program.data(), program.compiled()

    def start(rng: np.random.Generator) -> Array:
        values = density.starts.dispersed(rng)
        return np.concatenate([*values.values(), np.zeros(layout.size - free.size)])

    def complete(states: Array) -> None:
        states[:] = layout.join(graph.completed(free.split(states)))

    return Conditionals(
        {key: getattr(module, name) for key, name in updates.items()},
        layout,
        start,
        data,
        lambda state: density.starts.supports({k: x.ravel() for k, x in free.split(state).items()}),
        whole=module.sweep,
        warm_up=partial(_warm_up, program),
        complete=None if determined else complete,
    )


def _append_deterministics(program: Program, density: Density) -> bool:
    """To every function, if they can be lowered."""
    try:
        values = density.deterministics()
    except UnsupportedError:
        return False
    Writer(program, "deterministics").store(values)
    lines = program.functions.pop("deterministics")
    for body in program.functions.values():
        body += lines
    return True


def _by_key(steps: list[Step]) -> dict[Any, list[Step]]:
    found: dict[Any, list[Step]] = {}
    for step in steps:
        found.setdefault(step.names if len(step.names) > 1 else step.names[0], []).append(step)
    return found


def _warm_up(program: Program, data: Array, draws: int) -> Iterator[int]:
    data[TUNING], done = 1, 0
    for end in [round(share * draws) for share in WINDOW_ENDS] if program.learners else []:
        yield end - done
        done = end
        for pointer, learn in program.learners:
            learn(program.view(data, pointer))
    yield draws - done
    data[TUNING] = 0
