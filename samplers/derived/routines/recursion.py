"""A loop in which each step works out some states from their earlier values."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from truedraw.models.aliases import Array

from ..machine.arithmetic import copy
from ..machine.writer import Writer
from ..symbolic.nodes import Node, Read, Variable, evaluate
from ..symbolic.pieces import Piece

STEP_PREFIX = "\0step "  # of the variables that a step reads, which are none of the model's


@dataclass(frozen=True)
class Given:
    """An operand, of which each step sees either its own row or the whole."""

    variable: Variable
    by_step: bool


@dataclass(frozen=True)
class State:
    """`earlier[k]` stands for its value k steps back, and `update` gives the next."""

    earlier: Mapping[int, Variable]
    update: Node
    size: int

    @property
    def depth(self) -> int:
        return max(self.earlier, default=0)


@dataclass(frozen=True)
class _Place:
    """At step t, some values lie `start + t * stride` into a column: an operand, or the result."""

    column: int
    start: int
    stride: int


class Recursion:
    """The operands are what is `given`, and then the first values of each state that has any.

    The result has each state's history: those first values, and then one for each step.
    """

    name = "scan"

    def __init__(self, steps: int, given: Sequence[Given], states: Sequence[State]) -> None:
        self.steps, self.states = steps, states
        self.starts = np.cumsum([0, *((x.depth + steps) * x.size for x in states)]).tolist()
        self.size = self.starts[-1]
        self.firsts = [(self.starts[i], x.depth * x.size) for i, x in enumerate(states) if x.depth]
        self.lengths = (
            *(x.variable.size * (steps if x.by_step else 1) for x in given),
            *(length for _, length in self.firsts),
        )
        self.given = len(given)
        self.reads = {
            x.variable: _Place(i, 0, x.variable.size * x.by_step) for i, x in enumerate(given)
        }
        self.writes = []
        for state, start in zip(states, self.starts, strict=False):
            now = start + state.depth * state.size
            self.writes.append(_Place(-1, now, state.size))
            for lag, x in state.earlier.items():
                self.reads[x] = _Place(-1, now - lag * state.size, state.size)
        places = [(x.key, place) for x, place in self.reads.items()]
        self.identity = steps, places, self.writes, [x.update.key for x in states]

    def evaluate(self, *columns: Array) -> Array:
        result = np.empty(self.size)
        for (start, length), first in zip(self.firsts, columns[self.given :], strict=True):
            result[start : start + length] = first
        every = *columns, result

        def part(place: _Place, step: int, size: int) -> Array:
            start = place.start + step * place.stride
            return every[place.column][start : start + size]

        for step in range(self.steps):
            values = {x.name: part(place, step, x.size) for x, place in self.reads.items()}
            known: dict[Node, Array] = {}
            for state, place in zip(self.states, self.writes, strict=True):
                part(place, step, state.size)[:] = evaluate(state.update, values, known)
        return result

    def _pointer(self, writer: Writer, columns: Sequence[str], place: _Place, step: str) -> str:
        if not place.stride:
            return columns[place.column]
        offset = (
            f"{writer.program.count(place.start)} + {step} * {writer.program.count(place.stride)}"
        )
        return writer.local(f"floats({columns[place.column]}, {offset})")

    @contextmanager
    def _each_step(self, writer: Writer, columns: Sequence[str], *, back: bool) -> Iterator[str]:
        """A loop, within which the step's variables point to their values."""
        step, steps = next(writer.program.names), writer.program.count(self.steps)
        order = f"range({steps} - 1, -1, -1)" if back else f"range({steps})"
        with writer.block(f"for {step} in {order}"):
            for x, place in self.reads.items():
                writer.rooms[x] = self._pointer(writer, columns, place, step)
            yield step

    def write(self, writer: Writer, operands: Sequence[str]) -> str:
        result = writer.program.work(self.size)
        for (start, length), first in zip(self.firsts, operands[self.given :], strict=True):
            writer.run(copy, writer.offset(result, start), first, length)
        with self._each_step(writer, columns := [*operands, result], back=False) as step:
            for state, place in zip(self.states, self.writes, strict=True):
                writer.assign(self._pointer(writer, columns, place, step), state.update, state.size)
        return result

    def write_slopes(
        self, writer: Writer, operands: Sequence[str], result: str, slopes: str
    ) -> Sequence[str]:
        found = [writer.cleared(length) for length in self.lengths[: self.given]]
        into = [*found, slopes]
        with self._each_step(writer, [*operands, result], back=True) as step:
            gradients = {
                x.name: self._pointer(writer, into, place, step)
                for x, place in self.reads.items()
                if not x.integer
            }
            weighted = [
                (
                    Piece(x.update, x.size),
                    Read(writer.view(self._pointer(writer, into, place, step), x.size)),
                )
                for x, place in zip(self.states, self.writes, strict=True)
            ]
            writer.add_slopes(weighted, gradients)
        return [*found, *(writer.offset(slopes, start) for start, _ in self.firsts)]
