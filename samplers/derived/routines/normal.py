"""A sparse precision's factor, and what it takes to integrate a Normal block out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from truedraw.models.aliases import Array

from ..machine import factorising
from ..machine.arithmetic import copy
from ..machine.program import Watch
from ..machine.writer import Writer
from ..symbolic.algebra import call, multiply
from ..symbolic.nodes import Data, Read
from ..symbolic.pieces import Piece

WORK_PER_ROW = 20.0


@dataclass(frozen=True, eq=False)
class Triangle:
    """The pattern of a Cholesky factor: where each column starts, and each entry's row."""

    starts: Array
    rows: Array

    @property
    def size(self) -> int:
        return len(self.starts) - 1

    @property
    def entries(self) -> int:
        return len(self.rows)

    @property
    def work(self) -> float:
        return WORK_PER_ROW * self.size + float(np.square(np.diff(self.starts)).sum()) / 2

    @cached_property
    def columns(self) -> Array:
        return np.repeat(np.arange(self.size), np.diff(self.starts))

    @cached_property
    def pattern(self) -> Array:
        """As `factorising` reads it."""
        below = np.flatnonzero(self.rows > self.columns)
        below = below[np.argsort(self.rows[below], kind="stable")]
        first_item = 2 * (self.size + 1) + self.entries
        lists = first_item + 2 * self.rows[below].searchsorted(np.arange(self.size + 1))
        items = np.column_stack([below, self.columns[below]]).ravel()
        return np.concatenate([self.starts, self.rows, lists, items])

    def find(self, i: Array, j: Array) -> Array:
        """The place of each entry (i, j), or of its mirror image."""
        keys = self.columns * self.size + self.rows
        return np.asarray(keys.searchsorted(np.minimum(i, j) * self.size + np.maximum(i, j)))

    def times(self, q: Array, x: Array) -> Array:
        """Q x, for the symmetric Q whose lower triangle is `q`."""
        above = q * (self.rows > self.columns) * x[self.rows]
        return np.bincount(self.rows, q * x[self.columns]) + np.bincount(self.columns, above)

    def write_factor(self, writer: Writer, q: str, h: str) -> str:
        """Gives the name of whether it is sound."""
        work, pattern = writer.program.work(3 * self.size), writer.program.constant(self.pattern)
        writer.charge(self.work)
        return writer.local(writer.call(factorising.factorise, q, h, self.size, work, pattern))


def write_watch(writer: Writer, is_sound: str, names: tuple[str, ...], *, careful: bool) -> None:
    """Count the factorisations that rounding has spoiled."""
    writer.program.watches.append(watch := Watch(names, writer.program.work(1), careful))
    writer.line(f"{watch.count}[0] += not {is_sound}")


class NormalIntegral:
    """From Q and h, to the mean of exp(x'h - x'Qx/2) and then -log|Q| / 2.

    The density at that mean, plus that number, is the log of its integral. As the density is level
    there, the mean passes on no slope. Spoiled factorisations are counted if it has `names`.
    """

    name = "integral"

    def __init__(self, triangle: Triangle, names: tuple[str, ...]) -> None:
        self.triangle, self.names, self.identity = triangle, names, triangle.pattern
        self.lengths: tuple[int, ...] = triangle.entries, triangle.size
        self.size = triangle.size + 1

    def evaluate(self, *columns: Array) -> Array:
        (q, h), order = columns, self.triangle.size
        lower = sparse.csc_array((q, self.triangle.rows, self.triangle.starts), (order, order))
        try:
            factor = splu(sparse.csc_array(lower + sparse.tril(lower, -1).T))
        except RuntimeError:  # it is singular
            return np.full(self.size, np.nan)
        return np.append(factor.solve(h), -np.log(np.abs(factor.U.diagonal())).sum() / 2)

    def write(self, writer: Writer, operands: Sequence[str]) -> str:
        """The factor is kept after the result."""
        triangle, order = self.triangle, self.triangle.size
        result = writer.program.work(self.size + triangle.entries)
        writer.run(copy, q := writer.offset(result, self.size), operands[0], triangle.entries)
        writer.run(copy, result, operands[1], order)
        is_sound = triangle.write_factor(writer, q, result)
        if self.names:
            write_watch(writer, is_sound, self.names, careful=False)
        pattern = writer.program.constant(triangle.pattern)
        writer.run(factorising.solve_factorised, result, order, q, pattern)
        variances = Read(writer.view(q, triangle.entries), triangle.starts[:-1])
        last = writer.cleared(1, writer.offset(result, order))
        writer.add_up({last: [Piece(multiply(0.5, call("log", variances)), order)]})
        writer.line(f"{last}[0] = select({is_sound}, {last}[0], math.nan)")
        return result

    def write_slopes(
        self, writer: Writer, operands: Sequence[str], result: str, slopes: str
    ) -> Sequence[str | None]:
        """The slope of log|Q| is Q^-1, in which an entry below the diagonal counts twice."""
        triangle, order, program = self.triangle, self.triangle.size, writer.program
        inverse, q = program.work(triangle.entries), writer.offset(result, self.size)
        arguments = inverse, q, order, program.work(order), program.constant(triangle.pattern)
        writer.run(factorising.invert_on_pattern, *arguments, work=2 * triangle.work)
        shares = Data(np.where(triangle.rows == triangle.columns, -0.5, -1))
        weight, entries = (
            Read(writer.view(slopes, self.size), order),
            writer.view(inverse, triangle.entries),
        )
        writer.assign(inverse, multiply(shares, weight, Read(entries)), triangle.entries)
        return inverse, None
