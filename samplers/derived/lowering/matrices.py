"""Linear algebra: with constant matrices of any size, and small ones that hold variables."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse

from truedraw.models.aliases import Array

from ..symbolic.algebra import ZERO, add, divide, monomial, multiply, power, subtract
from ..symbolic.nodes import Data, Node, UnsupportedError
from ..symbolic.pieces import Piece
from ..symbolic.ranges import is_positive
from ..symbolic.rows import total
from .indexing import merged
from .shaped import Constants, Shaped, elementwise, performed, summed_over

LARGEST_UNROLLED = 4  # the order of a matrix whose factorisation is written out entry by entry
LONGEST_UNROLLED_DOT = 8
MOST_CUMULATIVE_ENTRIES = 4_000_000

type Entries = list[list[Shaped]]


def cumulative(_: Constants, apply: Any, x: Shaped) -> Shaped:
    axis = apply.op.axis or 0
    if apply.op.mode != "add" or x.shape[axis] * x.size > MOST_CUMULATIVE_ENTRIES:
        raise UnsupportedError("a cumulative product, or a long cumulative sum")
    before, after = (sparse.eye_array(math.prod(s)) for s in (x.shape[:axis], x.shape[axis + 1 :]))
    triangle = sparse.csr_array(np.tri(x.shape[axis]))
    matrix = sparse.kron(sparse.kron(before, triangle, "csr"), after, "csr")
    return Shaped(total(matrix, x.node, "cumsum"), x.shape)


def dot(constants: Constants, _: Any, a: Shaped, b: Shaped) -> Shaped:
    if not (a.node.variables or b.node.variables):
        raise UnsupportedError("a product of constants, which NumPy finds faster")
    if len(a.shape) == len(b.shape) == 2 and not (a.node.variables and b.node.variables):
        fixed, x = (b, a) if a.node.variables else (a, b)
        matrix = sparse.csr_array(fixed.array())
        pair = matrix, sparse.eye_array(b.shape[1])
        pair = pair if fixed is a else (sparse.eye_array(a.shape[0]), matrix.T)
        named = (
            fixed.node if isinstance(fixed.node, Data) else constants.constant(fixed.array()).node
        )
        label = getattr(named, "label", "") or "A"
        return Shaped(total(sparse.kron(*pair, "csr"), x.node, label), (a.shape[0], b.shape[1]))
    left, right = a.at(a.positions[..., None]), b.at(b.positions[..., None, :, :])
    terms = elementwise(multiply, left, right)
    if a.shape[-1] > LONGEST_UNROLLED_DOT:
        return summed_over(terms, (len(terms.shape) - 2,))
    return elementwise(add, *map(terms.at, np.moveaxis(terms.positions, -2, 0)))


def _scaled_data(x: Shaped) -> tuple[Node, Array] | None:
    """A matrix as one positive expression times constants, if it is that."""
    held, rest = Piece(x.node, x.size).parted(x.node.variables)
    scale = monomial(held)
    return (scale, Shaped(rest, x.shape).array()) if scale.uniform and is_positive(scale) else None


def _entries(x: Shaped) -> Entries:
    if x.shape[-1] > LARGEST_UNROLLED:
        raise UnsupportedError("the factorisation of a large matrix that depends on variables")
    return [[x.at(x.positions[..., i, j]) for j in range(x.shape[-1])] for i in range(x.shape[-2])]


def _stacked(parts: Sequence[Shaped], axis: int) -> Shaped:
    shape = np.broadcast_shapes(*(x.shape for x in parts))
    return merged(tuple(x.broadcast(shape) for x in parts), lambda rows: np.stack(rows, axis))


def _less_products(first: Shaped, a: Sequence[Shaped], b: Sequence[Shaped]) -> Shaped:
    products = (elementwise(multiply, x, y) for x, y in zip(a, b, strict=False))
    return reduce(lambda left, x: elementwise(subtract, left, x), products, first)


def _root(x: Shaped) -> Entries:
    """The lower Cholesky factor."""
    entries = _entries(x)
    root: Entries = [[] for _ in entries]
    for i, row in enumerate(entries):
        for j in range(i + 1):
            left = _less_products(row[j], root[i], root[j])
            diagonal = Shaped(power(left.node, 0.5), left.shape)
            root[i].append(diagonal if i == j else elementwise(divide, left, root[j][j]))
    return [row + [Shaped(ZERO, x.shape[:-2])] * (len(root) - len(row)) for row in root]


def _substituted(lower: Entries, b: Sequence[Shaped]) -> list[Shaped]:
    solution: list[Shaped] = []
    for i, row in enumerate(lower):
        solution.append(elementwise(divide, _less_products(b[i], row, solution), row[i]))
    return solution


def cholesky(constants: Constants, apply: Any, x: Shaped) -> Shaped:
    if scaled := _scaled_data(x):
        result = constants.constant(performed(apply, [scaled[1]])[0])
        return Shaped(multiply(power(scaled[0], 0.5), result.node), result.shape)
    lower = getattr(apply.op, "core_op", apply.op).lower
    return _stacked([_stacked(row, -1) for row in _root(x)], -2 if lower else -1)


def inverse(constants: Constants, apply: Any, x: Shaped) -> Shaped:
    if scaled := _scaled_data(x):
        result = constants.constant(performed(apply, [scaled[1]])[0])
        return Shaped(divide(result.node, scaled[0]), result.shape)
    raise UnsupportedError("the inverse of a matrix that depends on variables")


def solved(_: Constants, apply: Any, a: Shaped, b: Shaped) -> Shaped:
    op, order = getattr(apply.op, "core_op", apply.op), a.shape[-1]
    if op.b_ndim != 1 or op.unit_diagonal or not op.lower:
        raise UnsupportedError("a triangular solve for a matrix, or an upper one")
    if a.size == order**2 and (scaled := _scaled_data(a)):
        triangle = np.tril(np.linalg.inv(np.tril(scaled[1].reshape(order, order))))
        matrix = sparse.kron(sparse.eye_array(b.size // order), sparse.csr_array(triangle), "csr")
        return Shaped(divide(total(matrix, b.node, "L^-1"), scaled[0]), b.shape)
    columns = [b.at(b.positions[..., i]) for i in range(order)]
    return _stacked(_substituted(_entries(a), columns), -1)
