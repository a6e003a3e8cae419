"""Pieces that are quadratic in some variables, and two ways to factorise their Normal density."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from truedraw.models.aliases import Array, Values

from ..machine import factorising
from ..machine.writer import Writer
from ..routines.normal import Triangle
from ..symbolic.affine import Entries, NotAffineError, affine, products, two_forms
from ..symbolic.algebra import multiply, power
from ..symbolic.economies import economical, triangular
from ..symbolic.nodes import Data, Read, Variable
from ..symbolic.pieces import Piece, summed
from ..symbolic.ranges import is_nonnegative
from ..symbolic.rows import take
from .base import NoFormError

# A factorisation may take this many operations, and this many for each number in the density.
FREE_OPERATIONS, OPERATIONS_PER_NUMBER = 200_000, 100
MOST_PRODUCTS = 30_000_000
ROTATION_WORK = 5.0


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
        self.pieces = list(pieces)
        self.linear: list[Piece] = []
        self.entries: list[tuple[Piece, Array, Array]] = []
        self.numbers = 0
        for piece in self.pieces:
            weight, left, right = forms(piece, [x.name for x in variables])
            square, left = left is right, self.joined(left)
            right = left if square else self.joined(right)
            self.numbers += sum(len(each.row) for each in left)
            for i, a in enumerate(left):
                for j, b in enumerate(right[: i + 1] if square else right):
                    twice = square and i != j
                    self._add(weight.of(multiply(1 + twice, weight.expression)), a, b)

    def joined(self, form: list[Entries]) -> list[Entries]:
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

    def shortened(self) -> list[Piece]:
        """Its pieces, with long sums of squares made short."""
        return [short for piece in self.pieces for short in triangular(piece)]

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
    """The sums that fill a sparse Cholesky factor's pattern, with the sparsest columns first.

    Element i of the block is element `place[i]` there.
    """

    def __init__(self, form: Quadratic, pattern: sparse.csr_array | None = None) -> None:
        self.size, pattern = form.size, form.pattern if pattern is None else pattern
        order = np.argsort(np.diff(pattern.indptr), kind="stable")
        self.place = np.argsort(order)
        lower = sparse.csc_array(sparse.tril(pattern[order][:, order]))
        if lower.nnz > self.size:
            lower = _filled(lower, FREE_OPERATIONS + OPERATIONS_PER_NUMBER * form.numbers)
        self.triangle = Triangle(lower.indptr.astype(np.int64), lower.indices.astype(np.int64))
        entries = (
            p.to(self.triangle.find(self.place[i], self.place[j])) for p, i, j in form.entries
        )
        self.precision = economical(entries)
        self.linear = economical(piece.to(self.place[piece.target]) for piece in form.linear)

    def log_density(self, given: Values, origin: Array) -> Callable[[Array], float]:
        """Measured from `origin`, which keeps the digits of values far from 0."""
        h = summed(self.linear, given, self.size)[self.place]
        q, order = summed(self.precision, given, self.triangle.entries), np.argsort(self.place)

        def times(x: Array) -> Array:
            return np.asarray(self.triangle.times(q, x[order])[self.place])

        slope = h - times(origin)
        return lambda x: float((x - origin) @ (slope - times(x - origin) / 2))

    def write_sums(self, writer: Writer) -> tuple[str, str]:
        h, q = writer.cleared(self.size), writer.cleared(self.triangle.entries)
        writer.add_up({h: self.linear, q: self.precision})
        return h, q

    def write_factor(self, writer: Writer) -> tuple[str, str, str]:
        """Pointers to what is made of h and of Q, and the name of whether those are sound."""
        h, q = self.write_sums(writer)
        return h, q, self.triangle.write_factor(writer, q, h)

    def write_draw(self, writer: Writer) -> tuple[Read, str]:
        """The block's elements, and the name of whether they are sound."""
        h, q, is_sound = self.write_factor(writer)
        pattern = writer.program.constant(self.triangle.pattern)
        writer.run(factorising.draw_factorised, "rng", h, self.size, q, pattern)
        return Read(writer.view(h, self.size), self.place), is_sound


class Rotated(Factorised):
    """The same by QR, from x'h - |A x + b|² / 2. That is slower, and loses half as many digits."""

    def __init__(self, form: Quadratic) -> None:
        variables, self.count = list(form.starts), 0
        self.offsets, entries, linear = list[Piece](), list[tuple[Piece, Array, Array]](), []
        for piece in form.shortened():
            weight, left, right = forms(piece, [x.name for x in variables])
            if left is not right:
                linear.append(piece)
                continue
            if not is_nonnegative(precision := multiply(-2, weight.expression)):
                raise NoFormError("one of its squares may curve upward")
            for each in form.joined(left):
                root = take(power(precision, 0.5), each.row)
                value = Piece(multiply(Data(each.weight), each.factor, root), len(each.row))
                if each.variable:
                    entries.append((value, self.count + each.row, each.element))
                else:
                    self.offsets.append(value.to(self.count + each.row))
            self.count += piece.rows
        if (rest := Quadratic(variables, linear)).entries or not entries:
            raise NoFormError("it is not a sum of squares")
        rows, elements = (np.concatenate([x[k] for x in entries]) for k in (1, 2))
        held = sparse.csr_array((np.ones(len(rows)), (rows, elements)), (self.count, form.size))
        rest.numbers = form.numbers
        super().__init__(rest, sparse.csr_array(held.T @ held + rest.pattern))
        keys = np.unique(rows * self.size + self.place[elements])
        self.design_rows, self.design_columns = np.divmod(keys, self.size)
        self.design = [
            p.to(keys.searchsorted(i * self.size + self.place[j])) for p, i, j in entries
        ]

    def log_density(self, given: Values, origin: Array) -> Callable[[Array], float]:
        linear, order = super().log_density(given, origin), np.argsort(self.place)
        values = summed(self.design, given, len(self.design_rows))
        offsets = summed(self.offsets, given, self.count)

        def log_density(x: Array) -> float:
            products = values * x[order][self.design_columns]
            residuals = np.bincount(self.design_rows, products, self.count) + offsets
            return linear(x) - float(residuals @ residuals) / 2

        return log_density

    def write_factor(self, writer: Writer) -> tuple[str, str, str]:
        program, (h, q) = writer.program, self.write_sums(writer)
        design, offsets = writer.cleared(len(self.design_rows)), writer.cleared(self.count)
        writer.add_up({design: self.design, offsets: self.offsets})
        starts = self.design_rows.searchsorted(np.arange(self.count + 1))
        factor = (
            q,
            h,
            self.size,
            program.work(3 * self.size),
            program.constant(self.triangle.pattern),
        )
        rows = design, offsets, self.count, program.constant(np.append(starts, self.design_columns))
        writer.charge(ROTATION_WORK * len(self.design_rows) * self.triangle.entries / self.size)
        return h, q, writer.local(writer.call(factorising.factorise_by_rotations, *factor, *rows))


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
