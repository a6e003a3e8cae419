"""Proving that an expression is affine in some variables, and multiplying such forms out."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from truedraw.models.aliases import Array

from .algebra import ONE, call, factored, monomial, multiply, summands
from .nodes import Data, Node, Read, Sum, Total, Variable, is_call, is_condition
from .pieces import Piece, weights
from .rows import classes, leaves, take


class NotAffineError(Exception):
    """Holds the part of the expression that is in the way."""


@dataclass(frozen=True, eq=False)
class Entries:
    """Part of an affine form: each entry adds weight * factor * variable[element] to its row.

    `factor` has a row for each entry, and holds none of the chosen variables. With no `variable`,
    the entries are part of the offset.
    """

    variable: Variable | None
    row: Array
    element: Array
    weight: Array
    factor: Node = ONE

    def times(self, factor: Node) -> "Entries":
        """`factor` has a row for each row of the form."""
        piece = Piece(take(factor, self.row), len(self.row))
        moving = monomial(piece.parted(factor.variables)[0])
        scale = np.broadcast_to(weights(piece), piece.rows)
        kept = np.flatnonzero(scale)
        product = multiply(self.factor, moving)
        return self._at(kept, self.row[kept], scale[kept], product)

    def _at(self, entries: Array, row: Array, scale: Array, factor: Node) -> "Entries":
        factor = take(factor, entries) if len(entries) else ONE
        return Entries(
            self.variable, row, self.element[entries], self.weight[entries] * scale, factor
        )

    def mapped(self, matrix: Any) -> "Entries":
        """The entries of `matrix` times the form."""
        found = sparse.coo_array(sparse.csc_array(matrix)[:, self.row])
        return self._at(found.col, found.row.astype(np.int64), found.data, self.factor)


def affine(node: Node, rows: int, names: Collection[str]) -> list[Entries]:
    """Raises NotAffineError unless sums and products alone show `node` to be affine in `names`."""
    every = np.arange(rows)
    unit = Entries(None, every, np.zeros(rows, np.int64), np.ones(rows))
    if isinstance(node, Sum) and node.variables:
        terms = summands(node).items()
        parts = [(each, w) for term, w in terms for each in affine(term, rows, names)]
        return [Entries(x.variable, x.row, x.element, w * x.weight, x.factor) for x, w in parts]
    if isinstance(node, Read) and node.variables:
        index = np.broadcast_to(node.index, rows)
        if isinstance(inner := node.source, Total):
            parts_inside = affine(inner.operand, inner.matrix.shape[1], names)
            return [each.mapped(inner.matrix[index]) for each in parts_inside]
        if isinstance(inner, Variable) and inner.name in names:
            return [Entries(inner, every, index, unit.weight)]
    if node.variables.isdisjoint(names):
        return [unit.times(node)]
    if is_call(node, "switch") and node.children[0].variables.isdisjoint(names):
        test, yes, no = node.children
        branches = (yes, test), (no, call("not", test))
        return [x.times(when) for each, when in branches for x in affine(each, rows, names)]
    held, rest = Piece(node, rows).parted(names)
    if list(held.values()) != [1] or node in held:
        raise NotAffineError(node)
    return [each.times(rest) for each in affine(next(iter(held)), rows, names)]


def two_forms(piece: Piece, names: Collection[str]) -> tuple[Node, Node, Node]:
    """A piece as w a b, where w is free of `names`. If it is quadratic, a and b are affine."""
    held, rest = piece.parted(names)
    if any(p not in (1, 2) or is_condition(x) for x, p in held.items()) or sum(held.values()) > 2:
        raise NotAffineError(monomial(held))
    a, b, *_ = [x for x, p in held.items() for _ in range(int(p))] + [ONE, ONE]
    return rest, a, b


def products(piece: Piece, a: Entries, b: Entries) -> Iterator[tuple[Piece, Array, Array]]:
    """The piece times two sets of entries, with like products gathered.

    Also gives the elements of a's and b's variables that multiply each row of the result. As the
    data's factors are summed here, a design matrix X leaves only X'X.
    """
    a = a.times(piece.expression)
    if not len(a.row) or not len(b.row):
        return
    target = np.broadcast_to(piece.target, piece.rows)
    sides = []
    for side, extra in (a, [target[a.row]]), (b, []):
        first, codes = classes([side.element, *extra, *leaves(side.factor)], len(side.row))
        shape = piece.rows, len(first)
        sides.append((first, sparse.csr_array((side.weight, (side.row, codes)), shape=shape)))
    (first_a, left), (first_b, right) = sides
    found = _cross_product(left, right)
    if found.nnz:
        i, j = first_a[found.row], first_b[found.col]
        expression = multiply(Data(found.data), take(a.factor, i), take(b.factor, j))
        yield Piece(expression, found.nnz).to(target[a.row[i]]), a.element[i], b.element[j]


def _cross_product(left: Any, right: Any) -> Any:
    if all(2 * each.nnz > each.shape[0] * each.shape[1] for each in (left, right)):
        return sparse.coo_array(left.toarray().T @ right.toarray())
    return sparse.coo_array(left.T @ right)


def constant_matrix(node: Node, rows: int) -> tuple[Any, Array, list[Variable]] | None:
    """A, b and the variables x, end to end, if `node` is A x + b for a constant A and b."""
    try:
        form = affine(node, rows, node.variables)
    except NotAffineError:
        return None
    offset, blocks = np.zeros(rows), dict[Variable, Any]()
    for each in form:
        weight = each.weight * factored(each.factor)[0]
        if each.variable is None:
            offset += np.bincount(each.row, weight, rows)
        else:
            block = sparse.csr_array((weight, (each.row, each.element)), (rows, each.variable.size))
            blocks[each.variable] = blocks.get(each.variable, 0) + block
    return sparse.hstack(list(blocks.values()), format="csr"), offset, list(blocks)
