"""Rearranging an expression's rows, and putting one expression in another's place."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from truedraw.models.aliases import Array

from .algebra import ZERO, call, multiply, rebuilt, summands
from .nodes import Data, Method, Node, Pick, Read, Routine, Total, UnsupportedError, total_of, walk
from .ranges import range_of

MOST_ROWS = 20_000_000  # that listing the cases of a discrete variable may make


def rewrite(root: Node, rule: Callable[[Node], Node | None]) -> Node:
    """`rule` gives a node's replacement, or None to look at its children."""
    memo: dict[int, Node] = {}  # by identity, as equal nodes may have different labels

    def visit(node: Node) -> Node:
        if id(node) not in memo:
            if (new := rule(node)) is None:
                children = list(map(visit, node.children))
                same = all(a is b for a, b in zip(children, node.children, strict=True))
                new = node if same else rebuilt(node, children)
            if isinstance(new, Pick):
                new = pick(new.table, new.size, new.position)
            memo[id(node)] = new
        return memo[id(node)]

    return visit(root)


def replace(root: Node, replacements: Mapping[Node, Node]) -> Node:
    return rewrite(root, replacements.get)


def take(root: Node, rows: Array, label: str = "") -> Node:
    """The expression whose row i is row `rows[i]` of this one."""

    def rule(node: Node) -> Node | None:
        if node.uniform:
            return node
        if isinstance(node, Data):
            return Data(node.values[rows], node.label and node.label + label)
        if isinstance(node, Read):
            return Read(node.source, node.index[rows], node.label + label)
        return None

    return rewrite(root, rule)


def pick(table: Node, size: int, position: Node) -> Node:
    if table.uniform:
        return table
    if position.variables:
        return Pick(table, size, position)
    labels = [x.label for x in walk(position) if isinstance(x, Data) and x.label]
    # A case that cannot arise may point outside the table.
    rows = np.clip(position.value, 0, size - 1).astype(np.int64)
    return take(table, rows, f"[{', '.join(labels)}]" if labels else "")


def substitute(root: Node, images: Mapping[str, Node]) -> Node:
    """Each named variable replaced by an expression that has a row for each of its elements."""

    def rule(node: Node) -> Node | None:
        if node.variables.isdisjoint(images):
            return node
        if not isinstance(node, Read):
            return None
        if isinstance(old := node.source, Routine):
            inner = routine(old.method, [substitute(x, images) for x in old.operands])
            return take(inner, node.index)
        if isinstance(old, Total):
            inner = total(old.matrix, substitute(old.operand, images), old.label)
            return take(inner, node.index)
        return take(images[old.name], node.index)

    return rewrite(root, rule)


def adding(owners: Array, size: int) -> Any:
    """The matrix that adds row i to element `owners[i]`."""
    count = len(owners)
    return sparse.csr_array((np.ones(count), (owners, np.arange(count))), shape=(size, count))


def total(matrix: Any, operand: Node, label: str = "sum") -> Node:
    """`matrix` times the column `operand`, whose picks are first listed case by case."""
    if operand == ZERO:
        return ZERO
    while (selector := first_selector(operand)) is not None:
        operand, origin, _ = by_cases(operand, matrix.shape[1], selector)
        matrix = sparse.csc_array(matrix)[:, origin]
    return Read(Total(matrix, operand, label))


def unpicked(root: Node, rows: int) -> Node:
    """The same column, in a form that compiled code can work out."""
    return total(adding(np.arange(rows), rows), root) if first_selector(root) else root


def routine(method: Method, operands: Iterable[Node]) -> Node:
    return Read(Routine(method, map(unpicked, operands, method.lengths)))


def first_selector(root: Node) -> Node | None:
    """Something that a pick's position depends on, and that holds no pick itself."""
    for node in walk(root):
        if isinstance(node, Pick):
            inner = first_selector(node.position)
            return inner or next(x for x in summands(node.position) if x.variables)
    return None


def listed(root: Node, rows: int, selector: Node) -> tuple[Node, Array, Node]:
    """A row for each row and each whole value of `selector`, which that value replaces.

    Also gives the row from which each came, and the values.
    """
    low, high, _ = range_of(selector)
    low, count = low.min(), high.max() - low.min() + 1
    if not count * rows <= MOST_ROWS:
        raise UnsupportedError("an index with too many possible values")
    origin = np.repeat(np.arange(rows), int(count))
    values = Data(np.tile(low + np.arange(count), rows), "k")
    marker = Read(Total(sparse.eye_array(1), selector))  # survives `take`, as it is uniform
    return (
        replace(take(replace(root, {selector: marker}), origin), {marker: values}),
        origin,
        values,
    )


def by_cases(root: Node, rows: int, selector: Node) -> tuple[Node, Array, Node]:
    """The same, with each row counting only in its own case, so that the total is unchanged."""
    expression, origin, values = listed(root, rows, selector)
    return multiply(call("eq", take(selector, origin), values), expression), origin, values


def leaves(*roots: Node) -> list[Array]:
    """The columns that make one row differ from another."""
    found = (x for x in walk(*roots) if not x.uniform and not x.children)
    return [x.index if isinstance(x, Read) else x.value for x in found]


def classes(columns: Iterable[Array], rows: int) -> tuple[Array, Array]:
    """Rows that agree in every column share a class: a row of each class, and each row's class."""
    first, codes = np.zeros(min(rows, 1), np.int64), np.zeros(rows, np.int64)
    for column in columns:
        if len(column) > 1 and len(first) < rows:
            distinct, ranks = np.unique(column, return_inverse=True)
            combined = codes * len(distinct) + ranks
            _, first, codes = np.unique(combined, return_index=True, return_inverse=True)
    return first, codes


def incidence(root: Node, rows: int, name: str, size: int) -> Any:
    """A sparse matrix that is positive where a row reads an element of the variable."""
    found = sparse.csr_array((rows, size))
    for node in walk(root):
        if isinstance(node, Read) and name in node.variables:
            if isinstance(node.source, Routine):
                raise UnsupportedError("every row may read every element")
            reads = adding(np.broadcast_to(node.index, rows), node.source.size).T
            if inner := total_of(node):
                columns = inner.matrix.shape[1]
                reads = reads @ abs(inner.matrix).sign()
                reads = reads @ incidence(inner.operand, columns, name, size)
            found = found + reads
    return sparse.csr_array(found)
