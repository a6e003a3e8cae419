"""Writing the loops that add pieces up."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..symbolic.algebra import ZERO, multiply
from ..symbolic.calculus import derivative
from ..symbolic.nodes import Call, Data, Node, Read, Total, Variable, total_of, walk
from ..symbolic.pieces import Piece
from .arithmetic import clear, times_by_columns, times_by_rows, times_sparse
from .columns import KERNELS
from .draws import HUGE, TINY
from .loops import Loop
from .program import TUNING, Program

DENSE_SHARE = 0.3  # of a matrix's entries, above which its zeros are multiplied too
FEWEST_STAGED = 12  # rows
_KERNEL = {name: kernel for kernel, names in KERNELS.items() for name in names}
TUNES = f"d[{TUNING}] != 0"

type Sums = Mapping[str, Sequence[Piece]]  # the pieces to add to the array at each pointer


class Writer:
    """The body of one function. Each total is worked out once, until its variables change."""

    def __init__(self, program: Program, name: str) -> None:
        self.program, self.lines, self.depth = program, list[str](), 0
        program.functions[name] = self.lines
        self.rooms, self.ready = dict[Variable, str](), dict[Total, str]()
        self.staged: dict[tuple[int, Node], str] = {}  # columns already worked out, by length

    def line(self, text: str) -> None:
        self.lines.append("    " * self.depth + text)

    def call(self, kernel: Any, *arguments: Any) -> str:
        """Source for a call, in which whole numbers and floats are read from the table."""
        table: dict[type, Any] = {int: self.program.count, float: self.program.number}
        words = (table.get(type(each), str)(each) for each in arguments)
        return f"{kernel.__name__}({', '.join(words)})"

    def run(self, kernel: Any, *arguments: Any) -> None:
        self.line(self.call(kernel, *arguments))

    @contextmanager
    def block(self, heading: str) -> Iterator[None]:
        self.line(f"{heading}:")
        self.depth += 1
        outside = {*self.ready, *self.staged}
        yield
        self.ready = {total: name for total, name in self.ready.items() if total in outside}
        self.staged = {key: name for key, name in self.staged.items() if key in outside}
        self.depth -= 1

    def local(self, source: str, before: int | None = None) -> str:
        """A new name for a value, set here or before the loop that starts at a given line."""
        name = next(self.program.names)
        if before is None:
            self.line(f"{name} = {source}")
        else:
            self.lines.insert(before, "    " * (self.depth - 1) + f"{name} = {source}")
        return name

    def address(self, variable: Variable) -> str:
        """A pointer to a variable of the model, or to room for any other."""
        if variable.name not in self.program.addresses and variable not in self.rooms:
            self.rooms[variable] = self.program.work(variable.size)
        return self.rooms.get(variable) or self.program.addresses[variable.name]

    def scratch(self, size: int) -> Variable:
        return Variable(f"\0{next(self.program.names)}", (size,))

    def store(self, values: Mapping[Variable, Node]) -> None:
        for x, value in values.items():
            self.assign(self.address(x), value if x.is_unbounded else _inside(x, value), x.size)
        self.changed([x.name for x in values])

    def pointer(self, source: Variable | Total) -> str:
        return self.ready[source] if isinstance(source, Total) else self.address(source)

    def changed(self, names: Collection[str]) -> None:
        self.ready = {x: name for x, name in self.ready.items() if x.variables.isdisjoint(names)}
        self.staged = {k: x for k, x in self.staged.items() if k[1].variables.isdisjoint(names)}

    def prepare(self, pieces: Iterable[Piece], moving: Collection[str] = ()) -> None:
        """Work out the totals that do not hold the `moving` variables."""
        self.changed(moving)
        for node in walk(*(piece.expression for piece in pieces)):
            if (total := total_of(node)) and total.variables and total not in self.ready:
                if total.variables.isdisjoint(moving):
                    self.ready[total] = self._total(total)
                else:
                    self.prepare([Piece(total.operand, 1)], moving)

    def _total(self, total: Total) -> str:
        program, matrix, (rows, columns) = self.program, total.matrix, total.matrix.shape
        if total.owners is not None:
            if np.array_equal(total.owners, np.arange(rows)):
                return self.column(total.operand, rows)
            return self.summed([Piece(total.operand, columns).to(total.owners)], rows)
        out, x = program.work(rows), self.column(total.operand, columns)
        if matrix.nnz < DENSE_SHARE * rows * columns:
            pattern = map(program.constant, (matrix.indptr, matrix.indices))
            self.run(times_sparse, out, program.constant(matrix.data), x, rows, *pattern)
        else:
            kernel, order = (times_by_rows, "C") if columns > rows else (times_by_columns, "F")
            self.run(kernel, out, program.constant(matrix.toarray().ravel(order)), x, rows, columns)
        return out

    def column(self, expression: Node, rows: int) -> str:
        """A pointer to the expression's values."""
        self.assign(out := self.program.work(rows), expression, rows)
        return out

    def assign(self, out: str, expression: Node, rows: int) -> None:
        self.prepare([Piece(expression, rows)])
        with self._loop(rows, [expression]) as loop:
            self.line(f"{out}[{loop.row}] = {loop.value(expression)}")

    def summed(self, pieces: Sequence[Piece], size: int) -> str:
        """A pointer to the pieces' totals."""
        self.add_up({(out := self.cleared(size)): pieces})
        return out

    def cleared(self, size: int, out: str | None = None) -> str:
        out = out or self.program.work(size)
        self.line(f"{out}[0] = 0.0" if size == 1 else self.call(clear, out, size))
        return out

    def add_up(self, sums: Sums) -> None:
        """Pieces with as many rows share a loop, and so whatever they have in common."""
        loops: dict[int, dict[tuple[str, bytes], list[Piece]]] = {}
        for out, pieces in sums.items():
            self.prepare(pieces)
            for piece in pieces:
                if piece.expression != ZERO and piece.rows:
                    together = loops.setdefault(piece.rows, {})
                    together.setdefault((out, piece.target.tobytes()), []).append(piece)
        for rows, together in loops.items():
            after = []
            roots = [x.expression for alike in together.values() for x in alike]
            with self._loop(rows, roots) as loop:
                additions = [
                    (out, alike[0].target, " + ".join(loop.value(x.expression) for x in alike))
                    for (out, _), alike in together.items()
                ]
                for out, target, value in additions:
                    if len(target) == 1 and rows > 1:
                        running = loop.fixed("0.0")
                        self.line(f"{running} += {value}")
                        after.append(f"{out}[{self.program.count(target[0])}] += {running}")
                    else:
                        self.line(f"{out}[{loop.index(target)}] += {value}")
            for line in after:
                self.line(line)

    def add_gradient(self, pieces: Sequence[Piece], out: str, u: Variable, gradient: str) -> None:
        """Add the pieces to `out`, and their derivatives in `u` to `gradient`, in reverse mode."""
        self.prepare(pieces)
        totals = [x for x in self.ready if u.name in x.variables]  # inner ones come first
        adjoints = {x: self.scratch(x.size) for x in totals}
        pointers = {x: self.cleared(x.size, self.address(a)) for x, a in adjoints.items()}

        def slopes(piece: Piece, weight: Node | float, sums: dict[str, list[Piece]]) -> Sums:
            for leaf in walk(piece.expression):
                if isinstance(leaf, Read) and u.name in leaf.variables:
                    slope = multiply(weight, derivative(piece.expression, leaf))
                    into = pointers[total] if (total := total_of(leaf)) else gradient
                    sums.setdefault(into, []).append(Piece(slope, piece.rows, leaf.index))
            return sums

        outermost = {out: list(pieces)}
        for piece in pieces:
            slopes(piece, 1.0, outermost)
        self.add_up(outermost)
        for total in reversed(totals):
            adjoint = adjoints[total]
            if total.owners is None:
                weight = Read(Total(total.matrix.T, Read(adjoint)))
            else:
                weight = Read(adjoint, total.owners)
            self.add_up(slopes(Piece(total.operand, total.matrix.shape[1]), weight, {}))

    def _stage(self, roots: Sequence[Node], rows: int) -> None:
        """Work out the costly functions a column at a time, which vectorises."""
        for node in walk(*roots):
            kernel = _KERNEL.get(node.name) if isinstance(node, Call) else None
            if kernel and node.variables and not node.uniform and (rows, node) not in self.staged:
                (argument,) = node.children
                if (rows, argument) not in self.staged:
                    column = self.column(argument, rows)
                    self.staged[rows, argument] = column
                results = [self.program.work(rows) for _ in KERNELS[kernel]]
                self.run(kernel, *results, self.staged[rows, argument], rows)
                for name, column in zip(KERNELS[kernel], results, strict=True):
                    self.staged[rows, Call(name, [argument])] = column

    @contextmanager
    def _loop(self, rows: int, roots: Sequence[Node]) -> Iterator[Loop]:
        if rows == 1:
            yield Loop(self, self.program, None, {})
            return
        if rows >= FEWEST_STAGED:
            self._stage(roots, rows)
        start, staged = len(self.lines), {x: p for (n, x), p in self.staged.items() if n == rows}
        with self.block(f"for i in range({self.program.count(rows)})"):
            yield Loop(self, self.program, start, staged)


def _inside(x: Variable, value: Node) -> Node:
    """A value that rounds to its bound would leave the next update undefined."""
    low = np.maximum(np.nextafter(x.low, np.inf), x.low + TINY).clip(-HUGE)
    high = np.minimum(np.nextafter(x.high, -np.inf), x.high - TINY).clip(max=HUGE)
    return Call("min", [Call("max", [value, Data(low)]), Data(high)])
