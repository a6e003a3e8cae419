"""Writing the loops that add pieces up."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..symbolic.algebra import ZERO, call, multiply, subtract
from ..symbolic.calculus import derivative, sloping_reads
from ..symbolic.nodes import (
    Call,
    Computed,
    Data,
    Node,
    Read,
    Routine,
    Total,
    Variable,
    computed_of,
    operands_of,
    variable_of,
    walk,
)
from ..symbolic.operations import LIBRARY_FUNCTIONS
from ..symbolic.pieces import Piece
from .arithmetic import (
    clear,
    column_sum,
    copy,
    running_sum,
    times_by_columns,
    times_by_rows,
    times_sparse,
)
from .columns import KERNELS
from .draws import HUGE, TINY
from .loops import Loop, kept_log
from .program import ALL_STEPS, CHOSEN, TUNING, WORK, Program

DENSE_SHARE = 0.3  # of a matrix's entries, above which its zeros are multiplied too
FEWEST_STAGED, FEWEST_VECTORISED = 12, 48  # rows
# In units of work: a line of a loop, a row of a kernel, a product in a matrix, a call to SciPy.
LINE_WORK, KERNEL_WORK, PRODUCT_WORK, LIBRARY_WORK = 0.2, 3.0, 0.2, 150.0
_KERNEL = {name: kernel for kernel, names in KERNELS.items() for name in names}
TUNES = f"d[{TUNING}] != 0"

type Sums = Mapping[str, Sequence[Piece]]  # the pieces to add to the array at each pointer


class Writer:
    """The body of one function. Each total is worked out once, until its variables change."""

    def __init__(self, program: Program, name: str) -> None:
        self.program, self.lines, self.depth = program, list[str](), 0
        program.functions[name] = self.lines
        self.rooms, self.ready = dict[Variable, str](), dict[Computed, str]()
        self.operands: dict[Routine, list[str]] = {}
        self.staged: dict[tuple[int, Node], str] = {}  # columns already worked out, by length
        self.costs: list[str | None] = [None]  # the number that holds each open block's work

    def line(self, text: str) -> None:
        self.lines.append("    " * self.depth + text)

    def call(self, kernel: Any, *arguments: Any) -> str:
        """Source for a call, in which whole numbers and floats are read from the table."""
        table: dict[type, Any] = {int: self.program.count, float: self.program.number}
        words = (table.get(type(each), str)(each) for each in arguments)
        return f"{kernel.__name__}({', '.join(words)})"

    def run(self, kernel: Any, *arguments: Any, work: float | None = None) -> None:
        """Unless its `work` is given, the first whole number is taken for its rows."""
        rows = next((x for x in arguments if isinstance(x, int)), 1)
        self.charge(KERNEL_WORK * rows if work is None else work)
        self.line(self.call(kernel, *arguments))

    def charge(self, work: float) -> None:
        """Count some work each time that the present block runs."""
        if (cost := self.costs[-1]) is None:
            cost = self.costs[-1] = self.program.number(0)
            self.line(f"d[{WORK}] += {cost}")
        self.program.add_to(cost, work)

    @contextmanager
    def block(self, heading: str) -> Iterator[None]:
        self.line(f"{heading}:")
        self.depth += 1
        self.costs.append(None)
        outside = {*self.ready, *self.staged}
        yield
        self.ready = {total: name for total, name in self.ready.items() if total in outside}
        self.staged = {key: name for key, name in self.staged.items() if key in outside}
        self.costs.pop()
        self.depth -= 1

    def chosen(self, step: int | None = None, *, is_discrete: bool = False) -> Any:
        """A block that runs in a whole sweep, or when the step of that number is chosen alone."""
        test = f"d[{CHOSEN}] {'==' if is_discrete else '<='} {ALL_STEPS}"
        return self.block(f"if {test}" + (f" or d[{CHOSEN}] == {step}" if step else ""))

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

    def view(self, pointer: str, size: int) -> Variable:
        """What lies at a pointer, for expressions to read."""
        self.rooms[x := self.scratch(size)] = pointer
        return x

    def offset(self, pointer: str, start: int) -> str:
        return f"floats({pointer}, {self.program.count(start)})"

    def store(self, values: Mapping[Variable, Node]) -> None:
        for x, value in ((x, value) for x, value in values.items() if x.size):
            if x.name in self.program.logs:
                self._store_with_logs(x, value)
            else:
                self.assign(self.address(x), value if x.is_unbounded else _inside(x, value), x.size)
        self.changed([x.name for x in values])

    def _store_with_logs(self, x: Variable, value: Node) -> None:
        """The new logs are found first, as they are worked out from the old ones."""
        logs, new = self.program.logs[x.name], self.scratch(2 * x.size)
        self.assign(self.address(new), call("log", value), x.size)
        if x.high.max() <= 1:
            complement = call("log", subtract(1, value))
            self.assign(self.offset(self.address(new), x.size), complement, x.size)
        self.run(copy, logs, self.address(new), 2 * x.size)
        self.assign(self.address(x), _inside(x, Call("exp", [Read(new, range(x.size))])), x.size)
        self.run(copy, self.offset(logs, 2 * x.size), self.address(x), x.size)

    def pointer(self, source: Variable | Computed) -> str:
        return self.address(source) if isinstance(source, Variable) else self.ready[source]

    def changed(self, names: Collection[str]) -> None:
        self.ready = {x: name for x, name in self.ready.items() if x.variables.isdisjoint(names)}
        self.staged = {k: x for k, x in self.staged.items() if k[1].variables.isdisjoint(names)}

    def prepare(self, pieces: Iterable[Piece], moving: Collection[str] = ()) -> None:
        """Work out the totals and routines that do not hold the `moving` variables."""
        self.changed(moving)
        for node in walk(*(piece.expression for piece in pieces)):
            if (source := computed_of(node)) and source.variables and source not in self.ready:
                if not source.variables.isdisjoint(moving):
                    self.prepare([Piece(*each) for each in operands_of(source)], moving)
                elif isinstance(source, Total):
                    self.ready[source] = self._total(source)
                else:
                    self.operands[source] = [self._operand(*each) for each in operands_of(source)]
                    self.ready[source] = source.method.write(self, self.operands[source])

    def _operand(self, expression: Node, rows: int) -> str:
        """A pointer to a column that is only read, and so is not copied if it exists."""
        if not expression.variables:
            return self.program.constant(np.broadcast_to(expression.value, rows))
        if isinstance(expression, Read):
            first = expression.index[0]
            if np.array_equal(expression.index, first + np.arange(rows)):
                self.prepare([Piece(expression, rows)])
                return self.offset(self.pointer(expression.source), first)
        return self.column(expression, rows)

    def _total(self, total: Total) -> str:
        program, matrix, (rows, columns) = self.program, total.matrix, total.matrix.shape
        if total.owners is not None:
            if np.array_equal(total.owners, np.arange(rows)):
                return self.column(total.operand, rows)
            return self.summed([Piece(total.operand, columns).to(total.owners)], rows)
        out, x = program.work(rows), self._operand(total.operand, columns)
        if (backward := _running_direction(matrix)) is not None:
            self.run(running_sum, out, x, rows, int(backward))
        elif matrix.nnz < DENSE_SHARE * rows * columns:
            pattern = map(program.constant, (matrix.indptr, matrix.indices))
            entries = program.constant(matrix.data)
            self.run(times_sparse, out, entries, x, rows, *pattern, work=rows + matrix.nnz)
        else:
            kernel, order = (times_by_rows, "C") if columns > rows else (times_by_columns, "F")
            entries = program.constant(matrix.toarray().ravel(order))
            self.run(kernel, out, entries, x, rows, columns, work=PRODUCT_WORK * rows * columns)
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
                places = [loop.index(target) for _, target, _ in additions]
                for (out, target, value), place in zip(additions, places, strict=True):
                    if len(target) == 1 and rows >= FEWEST_VECTORISED and not loop.gathers:
                        # A running sum would have to take the rows one by one.
                        self.line(f"{(column := self.program.work(rows))}[i] = {value}")
                        after.append(f"{out}[{place}] += {self.call(column_sum, column, rows)}")
                    elif len(target) == 1 and rows > 1:
                        running = loop.fixed("0.0")
                        self.line(f"{running} += {value}")
                        after.append(f"{out}[{place}] += {running}")
                    else:
                        self.line(f"{out}[{place}] += {value}")
            for line in after:
                self.line(line)

    def add_gradient(self, pieces: Sequence[Piece], out: str, u: Variable, gradient: str) -> None:
        """Add the pieces to `out`, and their derivatives in `u` to `gradient`."""
        self.add_slopes([(piece, 1.0) for piece in pieces], {u.name: gradient}, {out: pieces})

    def add_slopes(
        self,
        weighted: Sequence[tuple[Piece, Node | float]],
        gradients: Mapping[str, str],
        beside: Sums | None = None,
    ) -> None:
        """Add the derivatives of some weighted pieces in each named variable, in reverse mode.

        Any sums that are wanted `beside` them share their loops.
        """
        pieces = [piece for piece, _ in weighted]
        self.prepare(pieces)
        into: dict[Any, str] = dict(gradients)
        sources = _on_the_way(pieces, gradients)
        into |= {x: self.cleared(x.size) for x in sources}

        def add(parts: Iterable[tuple[Piece, Node | float]], others: Sums) -> None:
            sums = {out: list(each) for out, each in others.items()}
            for piece, weight in parts:
                for leaf in sloping_reads(piece.expression):
                    variable = variable_of(leaf)
                    if out := into.get(variable.name if variable else leaf.source):
                        slope = multiply(weight, derivative(piece.expression, leaf))
                        sums.setdefault(out, []).append(Piece(slope, piece.rows, leaf.index))
            self.add_up(sums)

        add(weighted, beside or {})
        for source in reversed(sources):
            operands = (Piece(*each) for each in operands_of(source))
            add(zip(operands, self._operand_slopes(source, into[source]), strict=True), {})

    def _operand_slopes(self, source: Computed, slopes: str) -> list[Node]:
        if isinstance(source, Routine):
            method, result = source.method, self.ready[source]
            found = method.write_slopes(self, self.operands[source], result, slopes)
            pairs = zip(found, method.lengths, strict=True)
            return [Read(self.view(pointer, size)) if pointer else ZERO for pointer, size in pairs]
        if source.owners is None:
            return [Read(Total(source.matrix.T, Read(self.view(slopes, source.size))))]
        return [Read(self.view(slopes, source.size), source.owners)]

    def _stage(self, roots: Sequence[Node], rows: int) -> None:
        """Work out the costly functions a column at a time, which vectorises."""
        for node in walk(*roots):
            kernel = _KERNEL.get(node.name) if isinstance(node, Call) else None
            if node.uniform or (rows, node) in self.staged or kept_log(node, self.program):
                continue
            if kernel and node.variables:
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
        nodes = list(walk(*roots))
        calls = sum(isinstance(x, Call) and x.name in LIBRARY_FUNCTIONS for x in nodes)
        self.charge(rows * (LINE_WORK * len(nodes) + LIBRARY_WORK * calls))
        if rows == 1:
            yield Loop(self, self.program, None, {})
            return
        if rows >= FEWEST_STAGED:
            self._stage(roots, rows)
        start, staged = len(self.lines), {x: p for (n, x), p in self.staged.items() if n == rows}
        with self.block(f"for i in range({self.program.count(rows)})"):
            yield Loop(self, self.program, start, staged)


def _on_the_way(pieces: Iterable[Piece], names: Collection[str]) -> list[Computed]:
    """The totals and routines between the variables and the pieces, inner ones first."""
    leads: dict[Computed, bool] = {}

    def leads_to_them(read: Read) -> bool:
        source = read.source
        if isinstance(source, Variable):
            return source.name in names
        if source not in leads:
            reads = [x for operand, _ in operands_of(source) for x in sloping_reads(operand)]
            leads[source] = any(list(map(leads_to_them, reads)))  # each must be visited
        return leads[source]

    for piece in pieces:
        for read in sloping_reads(piece.expression):
            leads_to_them(read)
    return [source for source, found in leads.items() if found]


def _running_direction(matrix: Any) -> bool | None:
    """For a triangle of ones, whether it sums backward; for any other matrix, None."""
    order = matrix.shape[0]
    if (
        matrix.shape[1] != order
        or 2 * matrix.nnz != order * (order + 1)
        or (matrix.data != 1).any()
    ):
        return None
    offsets = matrix.indices - np.repeat(np.arange(order), np.diff(matrix.indptr))
    return False if offsets.max() == 0 else True if offsets.min() == 0 else None


def _inside(x: Variable, value: Node) -> Node:
    """A value that rounds to its bound would leave the next update undefined."""
    low = np.maximum(np.nextafter(x.low, np.inf), x.low + TINY).clip(-HUGE)
    high = np.minimum(np.nextafter(x.high, -np.inf), x.high - TINY).clip(max=HUGE)
    return Call("min", [Call("max", [value, Data(low)]), Data(high)])
