"""Expressions. Each stands for a column of numbers, one a row; a column of one serves every row.

Indexing and broadcasting live in the leaves, so an expression's size does not grow with the data.
Nodes are immutable and equal when their contents are. `algebra` makes them in simplified form.
"""

import hashlib
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from truedraw.models.aliases import Array, Values

from .operations import OPERATIONS

ANONYMOUS = "\0"  # encloses the label of an array that the model does not name


class UnsupportedError(Exception):
    """Part of a graph has no counterpart here, so PyTensor must evaluate it."""


def collapsed(column: Array) -> Array:
    """A column of one, if all rows are the same."""
    return column[:1] if len(column) > 1 and (column == column[0]).all() else column


class _Keyed:
    key: bytes
    variables: frozenset[str] = frozenset()

    def _identify(self, *contents: Any) -> None:
        digest = hashlib.sha1(type(self).__name__.encode(), usedforsecurity=False)
        for each in contents:
            raw = each.tobytes() if isinstance(each, np.ndarray) else each
            digest.update(raw if isinstance(raw, bytes) else repr(raw).encode())
            digest.update(b"|")
        self.key = digest.digest()

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Keyed) and self.key == other.key


class Node(_Keyed):
    """`uniform` says that all rows are the same, and `variables` names those that it reads."""

    children: tuple["Node", ...] = ()
    uniform = True
    bounds: Any = None  # `ranges` keeps its result here

    def _adopt(self, children: Iterable["Node"]) -> None:
        self.children = tuple(children)
        self.variables = frozenset().union(*(child.variables for child in self.children))
        self.uniform = all(child.uniform for child in self.children)

    @cached_property
    def value(self) -> Array:
        """The column of an expression that holds no variable."""
        return evaluate(self, {})


class Variable(_Keyed):
    """Unknowns, flattened. Continuous ones lie strictly between `low` and `high`."""

    def __init__(
        self,
        name: str,
        shape: tuple[int, ...],
        low: Any = -math.inf,
        high: Any = math.inf,
        integer: bool = False,
    ) -> None:
        self.name, self.shape, self.size, self.integer = name, shape, math.prod(shape), integer
        self.low, self.high = (np.full(self.size, x, dtype=float) for x in (low, high))
        self.variables = frozenset([name])
        self._identify(name, self.low, self.high)

    @property
    def is_unbounded(self) -> bool:
        return bool(np.isinf(self.low).all() and np.isinf(self.high).all())

    @property
    def is_positive(self) -> bool:
        """Whether it ranges over exactly the positive numbers."""
        return bool((self.low == 0).all() and np.isinf(self.high).all() and not self.integer)


class Total(_Keyed):
    """A constant sparse matrix times a column: any sum, dot product or other linear map."""

    def __init__(self, matrix: Any, operand: Node, label: str = "sum") -> None:
        self.matrix = m = sparse.csr_array(matrix, dtype=float)
        self.operand, self.label, self.size = operand, label, m.shape[0]
        self.variables = operand.variables
        self._identify(m.shape, m.indptr, m.indices, m.data, operand.key)

    @cached_property
    def owners(self) -> Array | None:
        """For a plain sum, the element to which each row of the operand is added."""
        by_column = self.matrix.tocsc()
        plain = (np.diff(by_column.indptr) == 1).all() and (by_column.data == 1).all()
        return by_column.indices.astype(np.int64) if plain else None


class Method(Protocol):
    """How a routine works. Its operands have these `lengths`, and its result this `size`."""

    @property
    def name(self) -> str: ...

    @property
    def lengths(self) -> tuple[int, ...]: ...

    @property
    def size(self) -> int: ...

    @property
    def identity(self) -> Any:
        """What tells it from other methods of its name."""

    def evaluate(self, *columns: Array) -> Array: ...

    def write(self, writer: Any, operands: Sequence[str]) -> str:
        """Source for the result, from pointers to the operands. Gives a pointer to that."""

    def write_slopes(
        self, writer: Any, operands: Sequence[str], result: str, slopes: str
    ) -> Sequence[str | None]:
        """From the `slopes` in the result, which it may overwrite, any in each operand."""


class Routine(_Keyed):
    """A function of whole columns that is not linear, such as a Cholesky factor or a recursion."""

    def __init__(self, method: Method, operands: Iterable[Node]) -> None:
        self.method, self.operands, self.size = method, tuple(operands), method.size
        self.variables = frozenset().union(*(x.variables for x in self.operands))
        self._identify(method.name, method.identity, *(x.key for x in self.operands))


type Computed = Total | Routine


def operands_of(source: Computed) -> list[tuple[Node, int]]:
    """Each with its number of rows."""
    if isinstance(source, Total):
        return [(source.operand, source.matrix.shape[1])]
    return list(zip(source.operands, source.method.lengths, strict=True))


class Data(Node):
    def __init__(self, values: Any, label: str = "") -> None:
        self.values, self.label = np.asarray(values, dtype=float).ravel(), label
        self.uniform = len(self.values) == 1
        self._identify(self.values)


class Read(Node):
    """For each row, one element of a variable or a computed column. `label` shows its index."""

    def __init__(self, source: Variable | Computed, index: Any = None, label: str = "") -> None:
        index = np.arange(source.size) if index is None else index
        self.index = collapsed(np.asarray(index, dtype=np.int64).ravel())
        self.source, self.label = source, label
        self.variables, self.uniform = source.variables, len(self.index) == 1
        self._identify(source.key, self.index)


class Pick(Node):
    """The row of `table` at a `position` that depends on variables, as in mu[z]."""

    def __init__(self, table: Node, size: int, position: Node) -> None:
        self._adopt([position])
        self.table, self.size, self.position = table, size, position
        self.variables |= table.variables
        self._identify(table.key, position.key)


class Call(Node):
    def __init__(self, name: str, arguments: Iterable[Node]) -> None:
        self.name = name
        self._adopt(arguments)
        self._identify(name, *(child.key for child in self.children))


class Product(Node):
    """Factors, each with its power. A false condition among them makes it 0, come what may."""

    def __init__(self, powers: Mapping[Node, float]) -> None:
        self.powers = dict(powers)
        self._adopt(powers)
        self._identify(*sorted((x.key, float(power)) for x, power in powers.items()))


class Sum(Node):
    """Terms, each with its weight, and a constant. With no terms it is a number."""

    def __init__(self, weights: Mapping[Node, float], constant: float = 0.0) -> None:
        self.weights, self.constant = dict(weights), float(constant) + 0.0
        self._adopt(weights)
        self._identify(self.constant, *sorted((x.key, float(w)) for x, w in weights.items()))


def is_condition(node: Node) -> bool:
    return isinstance(node, Call) and OPERATIONS[node.name].is_condition


def is_call(node: Node, name: str) -> bool:
    return isinstance(node, Call) and node.name == name


def variable_of(node: Node) -> Variable | None:
    return node.source if isinstance(node, Read) and isinstance(node.source, Variable) else None


def total_of(node: Node) -> Total | None:
    return node.source if isinstance(node, Read) and isinstance(node.source, Total) else None


def computed_of(node: Node) -> Computed | None:
    return node.source if isinstance(node, Read) and not isinstance(node.source, Variable) else None


def walk(*roots: Node, deep: bool = False) -> Iterator[Node]:
    """Each distinct node, parents first; if `deep`, also those inside totals and the like."""
    seen, stack = set(), list(reversed(roots))
    while stack:
        if (node := stack.pop()) not in seen:
            seen.add(node)
            yield node
            stack += reversed(node.children)
            if deep and (source := computed_of(node)):
                stack += [operand for operand, _ in operands_of(source)]
            elif deep and isinstance(node, Pick):
                stack.append(node.table)


def evaluate(root: Node, values: Values, known: dict[Any, Array] | None = None) -> Array:
    """The column, for flat `values` of the variables. `known` keeps results between calls."""
    memo = {} if known is None else known

    def column(node: Any) -> Array:
        if node not in memo:
            memo[node] = np.atleast_1d(np.asarray(compute(node), dtype=float))
        return memo[node]

    def compute(node: Any) -> Any:
        match node:
            case Data():
                return node.values
            case Variable():
                return values[node.name]
            case Total():
                return node.matrix @ np.broadcast_to(column(node.operand), node.matrix.shape[1])
            case Routine():
                whole = (np.broadcast_to(column(x), rows) for x, rows in operands_of(node))
                return node.method.evaluate(*whole)
            case Read():
                return column(node.source)[node.index]
            case Pick():
                table = np.broadcast_to(column(node.table), node.size)
                return table.take(column(node.position).astype(np.int64), mode="clip")
            case Call():
                return OPERATIONS[node.name].numpy(*map(column, node.children))
            case Sum():
                return sum((w * column(x) for x, w in node.weights.items()), node.constant)
        result = math.prod(column(x) ** power for x, power in node.powers.items())
        for condition in filter(is_condition, node.powers):
            result = np.where(column(condition), result, 0)
        return result

    with np.errstate(all="ignore"):
        return column(root)
