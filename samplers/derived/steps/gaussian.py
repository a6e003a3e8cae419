"""Normal conditionals: of one variable, or of a block, through any affine predictors."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from truedraw.models.aliases import Array, Values

from ..density import Density
from ..machine import draws
from ..machine.writer import Writer
from ..symbolic.affine import Entries, NotAffineError, affine, products, two_forms
from ..symbolic.algebra import add, call, multiply
from ..symbolic.economies import economical
from ..symbolic.nodes import Data, Node, Read, Variable
from ..symbolic.pieces import Piece, summed
from .base import NoFormError, Step, bounds, confirm, require_lowered

# A factorisation may take this many operations, and this many for each number in the density.
FREE_OPERATIONS, OPERATIONS_PER_NUMBER = 200_000, 100
MOST_PRODUCTS = 30_000_000


def forms(piece: Piece, names: Sequence[str]) -> tuple[Piece, list[Entries], list[Entries]]:
    """The piece as a weight and two affine forms, which are one list if it is a square."""
    try:
        weight, a, b = two_forms(piece, names)
        left = affine(a, piece.rows, names)
        return piece.of(weight), left, left if a == b else affine(b, piece.rows, names)
    except NotAffineError as error:
        raise NoFormError("holds", error.args[0], piece.term) from None


def is_quadratic(pieces: Iterable[Piece], names: Sequence[str]) -> bool:
    try:
        for piece in pieces:
            forms(piece, names)
    except NoFormError:
        return False
    return True


class Quadratic:
    """x'h - x'Qx/2, for the variables end to end. Q's pieces add to its lower triangle."""

    def __init__(self, variables: Sequence[Variable], pieces: Iterable[Piece]) -> None:
        ends = np.cumsum([0, *(x.size for x in variables)])
        self.whole, self.size = Variable("\0block", (int(ends[-1]),)), int(ends[-1])
        self.starts = dict(zip(variables, ends, strict=False))
        self.linear: list[Piece] = []
        self.entries: list[tuple[Piece, Array, Array]] = []
        self.numbers = 0
        for piece in pieces:
            weight, left, right = forms(piece, [x.name for x in variables])
            square, left = left is right, self._joined(left)
            right = left if square else self._joined(right)
            self.numbers += sum(len(each.row) for each in left)
            for i, a in enumerate(left):
                for j, b in enumerate(right[: i + 1] if square else right):
                    twice = square and i != j
                    self._add(weight.of(multiply(1 + twice, weight.expression)), a, b)

    def _joined(self, form: list[Entries]) -> list[Entries]:
        """Over the block's elements, with entries that share a factor made one set."""
        alike: dict[object, list[Entries]] = {}
        for each in form:
            key = (each.variable is None, each.factor) if each.factor.uniform else each
            alike.setdefault(key, []).append(each)
        return [
            Entries(
                group[0].variable and self.whole,
                np.concatenate([x.row for x in group]),
                np.concatenate([x.element + self.starts.get(x.variable, 0) for x in group]),  # type: ignore[arg-type]
                np.concatenate([x.weight for x in group]),
                group[0].factor,
            )
            for group in alike.values()
        ]

    def _add(self, weight: Piece, a: Entries, b: Entries) -> None:
        if a.variable is None and b.variable is None:
            return
        counts = [np.bincount(each.row, minlength=weight.rows) for each in (a, b)]
        if min(int(counts[0] @ counts[1]), self.size**2) > MOST_PRODUCTS:
            raise NoFormError("its Normal conditional is too large to factorise")
        for piece, i, j in products(weight, a, b):
            if a.variable and b.variable:
                scale = Data(np.where(i == j, -2, -1))
                self.entries.append((piece.of(multiply(scale, piece.expression)), i, j))
            else:
                self.linear.append(piece.to(i if a.variable else j))

    @cached_property
    def pattern(self) -> sparse.csr_array:
        every = np.arange(self.size)
        i, j = (np.concatenate([every, *(x[k] for x in self.entries)]) for k in (1, 2))
        half = sparse.csr_array((np.ones(len(i)), (i, j)), shape=(self.size, self.size))
        return sparse.csr_array(half + half.T)

    @property
    def is_diagonal(self) -> bool:
        return bool(self.pattern.nnz == self.size)


class Factorised:
    """The sums that fill a sparse Cholesky factor's pattern, with the sparsest columns first."""

    def __init__(self, form: Quadratic) -> None:
        self.size, pattern = form.size, form.pattern
        order = np.argsort(np.diff(pattern.indptr), kind="stable")
        self.place = np.argsort(order)
        lower = sparse.csc_array(sparse.tril(pattern[order][:, order]))
        if not form.is_diagonal:
            lower = _filled(lower, FREE_OPERATIONS + OPERATIONS_PER_NUMBER * form.numbers)
        self.starts, self.rows = lower.indptr.astype(np.int64), lower.indices.astype(np.int64)
        self.columns = np.repeat(np.arange(self.size), np.diff(self.starts))
        keys, entries = self.columns * self.size + self.rows, []
        for piece, i, j in form.entries:
            a, b = self.place[i], self.place[j]
            entries.append(
                piece.to(keys.searchsorted(np.minimum(a, b) * self.size + np.maximum(a, b)))
            )
        self.precision = economical(entries)
        self.linear = economical(piece.to(self.place[piece.target]) for piece in form.linear)

    def log_density(self, given: Values, origin: Array) -> Callable[[Array], float]:
        """Measured from `origin`, which keeps the digits of values far from 0."""
        h, q = summed(self.linear, given, self.size), summed(self.precision, given, len(self.rows))
        lower = sparse.csc_array((q, self.rows, self.starts), shape=(self.size, self.size))
        precision = (lower + sparse.tril(lower, -1).T).tocsr()[self.place][:, self.place]
        slope = h[self.place] - precision @ origin
        return lambda x: float((x - origin) @ (slope - precision @ (x - origin) / 2))

    def write_sums(self, writer: Writer, into: str | None = None) -> tuple[str, str]:
        h, q = writer.cleared(self.size, into), writer.cleared(len(self.rows))
        writer.add_up({h: self.linear, q: self.precision})
        return h, q

    def write_draw(self, writer: Writer) -> Variable:
        """Element i of the block is element `place[i]` of the variable that this returns."""
        drawn = writer.scratch(self.size)
        h, q = self.write_sums(writer, writer.address(drawn))
        below = np.flatnonzero(self.rows > self.columns)
        below = below[np.argsort(self.rows[below], kind="stable")]
        lists = 2 * (self.size + 1) + len(self.rows)
        lists += 2 * self.rows[below].searchsorted(np.arange(self.size + 1))
        items = np.column_stack([below, self.columns[below]]).ravel()
        pattern = writer.program.constant(np.concatenate([self.starts, self.rows, lists, items]))
        work = writer.program.work(self.size)
        writer.run(draws.draw_gaussian, "rng", h, self.size, q, work, pattern)
        return drawn


def _filled(lower: sparse.csc_array, budget: float) -> sparse.csc_array:
    """The pattern of the Cholesky factor: each column hands its rows to the first of them."""
    columns = [set(x.tolist()) for x in np.split(lower.indices, lower.indptr[1:-1])]
    for j, rows in enumerate(columns):
        if below := rows - {j}:
            columns[min(below)] |= below
        if (budget := budget - len(rows) ** 2 / 2) < 0:
            raise NoFormError("its Normal conditional is too large to factorise")
    starts, rows_in_order = (
        np.cumsum([0, *map(len, columns)]),
        [i for x in columns for i in sorted(x)],
    )
    return sparse.csc_array((np.ones(starts[-1]), rows_in_order, starts), shape=lower.shape)


@dataclass
class Gaussian(Step):
    """If a block of several coupled elements has bounds, a draw outside them is rejected."""

    variables: Sequence[Variable]
    form: Quadratic
    factor: Factorised

    def __post_init__(self) -> None:
        self.bounded = not all(x.is_unbounded for x in self.variables)
        self.exact = not self.bounded or (self.form.is_diagonal and len(self.variables) == 1)
        self.method = "drawn exactly" if self.exact else "a joint Normal proposal"

    def kernel(self, given: Values) -> Callable[[Values], float]:
        def block(state: Values) -> Array:
            return np.concatenate([state[name] for name in self.names])

        log_density = self.factor.log_density(given, block(given))
        return lambda state: log_density(block(state))

    def write(self, writer: Writer) -> None:
        if self.bounded and self.exact:
            (x,), sums = self.variables, self.factor.write_sums(writer)
            limits = writer.program.constant(bounds(x))
            writer.run(draws.draw_truncated_normal, "rng", writer.address(x), x.size, *sums, limits)
            return
        drawn, place = self.factor.write_draw(writer), self.factor.place
        new = {x: Read(drawn, place[at : at + x.size]) for x, at in self.form.starts.items()}
        if not self.bounded:
            writer.store(new)
            return
        outside = writer.summed([Piece(_outside(x, value), x.size) for x, value in new.items()], 1)
        with writer.block(f"if {outside}[0] == 0"):
            writer.store(new)


def _outside(x: Variable, value: Node) -> Node:
    above, below = call("lt", Data(x.low), value), call("lt", value, Data(x.high))
    return add(call("not", above), call("not", below))


def gaussian(density: Density, variables: Sequence[Variable]) -> Gaussian:
    names = [x.name for x in variables]
    require_lowered(density, names)
    if not all(map(density.is_boxed, names)):
        raise NoFormError("its transform constrains it")
    form = Quadratic(variables, density.compact(names))
    if not form.entries:
        raise NoFormError("its density has no square")
    step = Gaussian(variables, form, Factorised(form))
    confirm(density, names, step.kernel)
    diagonal = step.factor.starts[:-1]
    for state in density.probes:
        if (summed(step.factor.precision, state, len(step.factor.rows))[diagonal] < 0).any():
            raise NoFormError("its density curves upward")
    return step
