"""Linear algebra: as sums where one matrix is constant or all are small, and else by LAPACK.

Sums are preferred, as they show whether the result is affine in a variable.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse

from truedraw.models.aliases import Array
from truedraw.models.graph.compiling import operation

from ..routines import linear_algebra
from ..symbolic.algebra import ZERO, add, call, divide, monomial, multiply, power, subtract
from ..symbolic.nodes import Data, Node, Routine, UnsupportedError, computed_of, walk
from ..symbolic.pieces import Piece
from ..symbolic.ranges import is_positive
from ..symbolic.rows import adding, routine, total
from .indexing import stacked
from .recursions import running
from .shaped import Constants, Shaped, Sparse, elementwise, summed_over

LARGEST_UNROLLED = 4  # the order of a matrix whose factorisation is written out entry by entry
LONGEST_UNROLLED_DOT = 8
MOST_CUMULATIVE_ENTRIES = 4_000_000
MOST_SUMMED_PRODUCTS = 2_000_000
LARGEST_ORDER = 5000  # of a dense matrix that depends on variables

type Entries = list[list[Shaped]]


def cumulative(_: Constants, apply: Any, x: Shaped) -> Shaped:
    axis = apply.op.axis or 0
    is_product = apply.op.mode == "mul"
    if (is_product and not is_positive(x.node)) or x.shape[axis] * x.size > MOST_CUMULATIVE_ENTRIES:
        return running(x, axis, multiply if is_product else add)
    before, after = (sparse.eye_array(math.prod(s)) for s in (x.shape[:axis], x.shape[axis + 1 :]))
    triangle = sparse.csr_array(np.tri(x.shape[axis]))
    matrix = sparse.kron(sparse.kron(before, triangle, "csr"), after, "csr")
    if is_product:
        return Shaped(call("exp", total(matrix, call("log", x.node), "cumsum")), x.shape)
    return Shaped(total(matrix, x.node, "cumsum"), x.shape)


def convolved(_: Constants, __: Any, a: Shaped, b: Shaped, full: Shaped) -> Shaped:
    if a.size * b.size > MOST_SUMMED_PRODUCTS:
        raise UnsupportedError("a convolution of two long series")
    i, j = np.indices((a.size, b.size)).reshape(2, -1)
    length, products = a.size + b.size - 1, multiply(a.at(i).node, b.at(j).node)
    whole = Shaped(total(adding(i + j, length), products), (length,))
    edge = 0 if full.array() else min(a.size, b.size) - 1
    return whole.at(np.arange(edge, length - edge))


def dot(constants: Constants, _: Any, a: Shaped, b: Shaped) -> Shaped:
    if not (a.node.variables or b.node.variables):
        raise UnsupportedError("a product of constants, which NumPy finds faster")
    if len(b.shape) == 1:  # only a sparse matrix is multiplied by a bare vector
        return dot(constants, _, a, Shaped(b.node, (b.size, 1))).at(np.arange(a.shape[0]))
    if len(a.shape) == 1:
        return dot(constants, _, Shaped(a.node, (1, a.size)), b).at(np.arange(b.shape[1]))
    if len(a.shape) == len(b.shape) == 2 and not (a.node.variables and b.node.variables):
        fixed, x = (b, a) if a.node.variables else (a, b)
        matrix = sparse.csr_array(fixed.array())
        pair = matrix, sparse.eye_array(b.shape[1])
        pair = pair if fixed is a else (sparse.eye_array(a.shape[0]), matrix.T)
        is_named = isinstance(fixed.node, Data) or isinstance(fixed, Sparse)
        named = fixed.node if is_named else constants.constant(fixed.array()).node
        label = getattr(named, "label", "") or "A"
        return Shaped(total(sparse.kron(*pair, "csr"), x.node, label), (a.shape[0], b.shape[1]))
    if _holds_a_routine(a) or _holds_a_routine(b) or a.size * b.shape[-1] > MOST_SUMMED_PRODUCTS:
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        method = linear_algebra.Product(math.prod(batch), a.shape[-2], a.shape[-1], b.shape[-1])
        factors = (x.broadcast(batch + x.shape[-2:]).node for x in (a, b))
        return Shaped(routine(method, factors), (*batch, a.shape[-2], b.shape[-1]))
    left, right = a.at(a.positions[..., None]), b.at(b.positions[..., None, :, :])
    terms = elementwise(multiply, left, right)
    if a.shape[-1] > LONGEST_UNROLLED_DOT:
        return summed_over(terms, (len(terms.shape) - 2,))
    return elementwise(add, *map(terms.at, np.moveaxis(terms.positions, -2, 0)))


def _holds_a_routine(x: Shaped) -> bool:
    large = min(x.shape[-2:]) > LARGEST_UNROLLED
    return large and any(isinstance(computed_of(node), Routine) for node in walk(x.node))


def _transposed(x: Shaped) -> Shaped:
    return x.at(np.swapaxes(x.positions, -1, -2))


def _order(x: Shaped) -> int:
    if x.shape[-1] > LARGEST_ORDER:
        raise UnsupportedError("a very large matrix that depends on variables")
    return x.shape[-1]


def _scaled_data(x: Shaped) -> tuple[Node, Array] | None:
    """A matrix as one positive expression times constants, if it is that."""
    held, rest = Piece(x.node, x.size).parted(x.node.variables)
    scale = monomial(held)
    return (scale, Shaped(rest, x.shape).array()) if scale.uniform and is_positive(scale) else None


def _entries(x: Shaped) -> Entries:
    return [[x.at(x.positions[..., i, j]) for j in range(x.shape[-1])] for i in range(x.shape[-2])]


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


def _lower_root(constants: Constants, x: Shaped) -> Shaped:
    if scaled := _scaled_data(x):
        result = constants.constant(np.linalg.cholesky(scaled[1]))
        return Shaped(multiply(power(scaled[0], 0.5), result.node), result.shape)
    if (order := _order(x)) <= LARGEST_UNROLLED:
        return stacked([stacked(row, -1) for row in _root(x)], -2)
    half = x.at(x.positions[..., *np.tril_indices(order)])
    method = linear_algebra.Cholesky(x.size // order**2, order)
    return Shaped(routine(method, [half.node]), x.shape)


def cholesky(constants: Constants, apply: Any, x: Shaped) -> Shaped:
    if operation(apply.outputs[0]).lower:
        return _lower_root(constants, x)
    return _transposed(_lower_root(constants, _transposed(x)))


def inverse(constants: Constants, _: Any, x: Shaped) -> Shaped:
    if scaled := _scaled_data(x):
        result = constants.constant(np.linalg.inv(scaled[1]))
        return Shaped(divide(result.node, scaled[0]), result.shape)
    method = linear_algebra.Inverse(x.size // x.shape[-1] ** 2, _order(x))
    return Shaped(routine(method, [x.node]), x.shape)


def _lower_solved(a: Shaped, b: Shaped) -> Shaped:
    """For each vector along b's last axis, the x with a x = b."""
    order = _order(a)
    if a.size == order**2 and (scaled := _scaled_data(a)):
        triangle = np.tril(np.linalg.inv(np.tril(scaled[1].reshape(order, order))))
        matrix = sparse.kron(sparse.eye_array(b.size // order), sparse.csr_array(triangle), "csr")
        return Shaped(divide(total(matrix, b.node, "L^-1"), scaled[0]), b.shape)
    if order <= LARGEST_UNROLLED:
        columns = [b.at(b.positions[..., i]) for i in range(order)]
        return stacked(_substituted(_entries(a), columns), -1)
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-1])
    a, b = (
        a if a.size == order**2 else a.broadcast((*batch, order, order)),
        b.broadcast((*batch, order)),
    )
    count = a.size // order**2
    method = linear_algebra.LowerSolve(count, order, b.size // order // count)
    return Shaped(routine(method, [a.node, b.node]), b.shape)


def _triangle_solved(a: Shaped, b: Shaped, *, lower: bool) -> Shaped:
    """Read backwards, an upper triangle is a lower one."""
    if lower:
        return _lower_solved(a, b)
    x = _lower_solved(a.at(a.positions[..., ::-1, ::-1]), b.at(b.positions[..., ::-1]))
    return x.at(x.positions[..., ::-1])


def solved(constants: Constants, apply: Any, a: Shaped, b: Shaped) -> Shaped:
    op = operation(apply.outputs[0])
    kind, as_vectors = type(op).__name__, op.b_ndim == 2
    if getattr(op, "unit_diagonal", False) or getattr(op, "assume_a", "gen") not in ("gen", "pos"):
        raise UnsupportedError("a solve that reads only part of its matrix")
    if as_vectors:  # each column, against the same matrix
        a, b = a.at(a.positions[..., None, :, :]), _transposed(b)
    if kind == "SolveTriangular":
        x = _triangle_solved(a, b, lower=op.lower)
    elif kind == "CholeskySolve":
        root = a if op.lower else _transposed(a)
        x = _triangle_solved(_transposed(root), _lower_solved(root, b), lower=False)
    else:
        terms = elementwise(multiply, inverse(constants, apply, a), b.at(b.positions[..., None, :]))
        x = summed_over(terms, (len(terms.shape) - 1,))
    return _transposed(x) if as_vectors else x
