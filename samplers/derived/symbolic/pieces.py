"""A term cut into pieces, each a product that is summed over its rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from truedraw.models.aliases import Array, Values

from . import rows as by_row
from .algebra import ONE, ZERO, add, as_number, call, factored, monomial, multiply, number, summands
from .nodes import (
    Call,
    Data,
    Node,
    Read,
    Sum,
    Total,
    collapsed,
    evaluate,
    is_call,
    is_condition,
    total_of,
    variable_of,
    walk,
)

DEEPEST_CASES = 24  # splits of one piece, each on a condition, before it is left whole
MOST_BRANCHING = 4  # of those, the ones on variables, as each doubles the work
WORTH_MERGING = 0.7  # rows are merged if no more than this share is left

_HIDING = "log", "log1p", "switch"  # functions that a 0-or-1 variable inside may keep from a form
_FIRST = np.zeros(1, np.int64)


@dataclass(frozen=True, eq=False)
class Piece:
    """Each of `rows` values of `expression` is added to its element `target` of some result."""

    expression: Node
    rows: int
    target: Array = field(default_factory=lambda: _FIRST)
    term: str = ""

    def of(self, expression: Node) -> "Piece":
        return replace(self, expression=expression)

    def to(self, target: Array) -> "Piece":
        return replace(self, target=collapsed(target))

    def at(self, rows: Array, expression: Node | None = None) -> "Piece":
        """The given rows; with `expression`, if it is already laid out over them."""
        target = self.target if len(self.target) == 1 else collapsed(self.target[rows])
        return Piece(expression or by_row.take(self.expression, rows), len(rows), target, self.term)

    def holds(self, names: Iterable[str]) -> bool:
        return not self.expression.variables.isdisjoint(names)

    def parted(self, names: Iterable[str]) -> tuple[dict[Node, float], Node]:
        """The factors that hold any of the variables, and the product of all else."""
        weight, powers = factored(self.expression)
        held = {x: p for x, p in powers.items() if not x.variables.isdisjoint(names)}
        return held, monomial({x: p for x, p in powers.items() if x not in held}, weight)


def summed(pieces: Iterable[Piece], values: Values, size: int = 1) -> Array:
    result, known = np.zeros(size), dict[Any, Array]()
    for piece in pieces:
        column = np.broadcast_to(evaluate(piece.expression, values, known), piece.rows)
        result += np.bincount(np.broadcast_to(piece.target, piece.rows), column, size)
    return result


def column_of(pieces: Iterable[Piece], size: int) -> Node:
    """The same totals, as an expression with a row for each."""
    parts = []
    for piece in pieces:
        target = np.broadcast_to(piece.target, piece.rows)
        counts = np.bincount(target, minlength=size)
        if piece.expression.uniform:
            parts.append(multiply(Data(collapsed(counts)), piece.expression))
        elif (counts == 1).all():
            parts.append(by_row.take(piece.expression, np.argsort(target)))
        else:
            parts.append(by_row.total(by_row.adding(target, size), piece.expression))
    return add(*parts)


def split(piece: Piece) -> Iterator[Piece]:
    """Pieces with the same total, none of which is a sum. A constraint becomes a `guard`."""
    for term, weight in summands(piece.expression).items():
        part = piece.of(multiply(weight, term))
        smaller = _smaller(part)
        yield from [part] if smaller is None else (x for each in smaller for x in split(each))


def _smaller(piece: Piece) -> list[Piece] | None:
    weight, powers = factored(piece.expression)
    sums = [x for x, p in powers.items() if x.variables and p == 1 and isinstance(x, Sum)]
    for factor in (x for x, p in powers.items() if x.variables and p == 1):
        rest = monomial(powers | {factor: 0}, weight)
        if sums == [factor]:
            terms = summands(factor)
        elif (inner := total_of(factor)) and not sums:
            if opened := _opened(piece, rest, factor, inner):
                return [opened]
            continue
        elif (parts := _unguarded(factor)) is not None:
            terms = dict.fromkeys(parts, 1.0)
        elif (bad := _forbidden(factor)) and (inner := total_of(bad)) and not rest.variables:
            inner = Total(inner.matrix, call("guard", call("not", inner.operand)))
            return [piece.of(multiply(rest, Read(inner, bad.index)))]
        else:
            continue
        return [piece.of(multiply(rest, w, term)) for term, w in terms.items()]
    return None


def _unguarded(factor: Node) -> list[Node] | None:
    """Summands for a value that holds only under a condition, or for a guard of two conditions."""
    if is_call(factor, "switch"):
        test, yes, no = factor.children
        if as_number(no) == -np.inf:
            return [yes, call("guard", test)]
        if as_number(yes) == -np.inf:
            return [no, call("guard", call("not", test))]
    if is_call(factor, "guard"):
        (test,) = factor.children
        if is_call(test, "and"):
            return [call("guard", x) for x in test.children]
        if is_call(test, "not") and is_call(test.children[0], "or"):
            return [call("guard", call("not", x)) for x in test.children[0].children]
    return None


def _forbidden(factor: Node) -> Read | None:
    """The count, in a guard that a count of true conditions is 0."""
    if is_call(factor, "guard") and is_call(test := factor.children[0], "eq"):
        count, zero = test.children
        inner = total_of(count)
        if zero == ZERO and inner and is_condition(inner.operand) and inner.owners is not None:
            assert isinstance(count, Read)
            return count
    return None


def _opened(piece: Piece, rest: Node, read: Any, inner: Total) -> Piece | None:
    """`rest` times a total, as a piece over the total's own rows."""
    index = np.broadcast_to(read.index, piece.rows)
    if inner.owners is not None and np.array_equal(index, np.arange(inner.size)):
        return piece.at(inner.owners, multiply(by_row.take(rest, inner.owners), inner.operand))
    common, varying = _uniform_apart(rest)
    if varying.variables or len(piece.target) > 1:
        return None
    weights = Total(inner.matrix[index].T, varying, f"{inner.label}'")
    used = call("not", call("eq", Read(weights), 0))
    return replace(piece, rows=weights.size).of(
        multiply(common, used, Read(weights), inner.operand)
    )


def _uniform_apart(node: Node) -> tuple[Node, Node]:
    weight, powers = factored(node)
    common = {x: p for x, p in powers.items() if x.uniform}
    return monomial(common, weight), monomial({x: p for x, p in powers.items() if x not in common})


def cases(piece: Piece, depth: int = 0, branching: int = 0) -> Iterator[Piece]:
    """`split`, with a piece or a row for each case of the discrete choices, so no pick is left.

    Each case has its condition as a factor. That is what makes mu[z] linear in mu.
    """
    for part in split(piece):
        if (selector := by_row.first_selector(part.expression)) is not None:
            expression, origin, _ = by_row.by_cases(part.expression, part.rows, selector)
            yield from cases(part.at(origin, expression), depth, branching)
        elif not np.any(weights(part)):
            continue
        elif depth < DEEPEST_CASES and (choice := _choice(part, branching < MOST_BRANCHING)):
            for value in ONE, ZERO:
                test = choice if is_condition(choice) else call("eq", choice, 1)
                test = test if value == ONE else call("not", test)
                case = multiply(test, by_row.replace(part.expression, {choice: value}))
                yield from cases(part.of(case), depth + 1, branching + bool(choice.variables))
        else:
            yield part


def _choice(piece: Piece, may_branch: bool) -> Node | None:
    """The condition of a switch, or a 0-or-1 variable, that hides the form of a factor."""
    factors = [x for x in factored(piece.expression)[1] if not _is_discrete(x)]
    for node in walk(*factors):
        if is_call(node, "switch") and node.variables:
            test = node.children[0]
            if not test.variables or (may_branch and (_is_discrete(test) or is_threshold(test))):
                return test
    if may_branch:
        logs = (x for x in factors if isinstance(x, Call) and x.name in _HIDING)
        for node in walk(*logs):
            if (x := variable_of(node)) and x.integer and (x.low == 0).all() and x.high.max() == 1:
                return node
    return None


def is_threshold(node: Node) -> bool:
    """Whether it compares a variable with something that differs by row, as a change point is."""
    if not (is_call(node, "lt") or is_call(node, "le")):
        return False
    return any(variable_of(a) and not b.uniform for a, b in (node.children, node.children[::-1]))


def is_guard(piece: Piece) -> bool:
    return any(is_call(factor, "guard") for factor in factored(piece.expression)[1])


def _is_discrete(node: Node) -> bool:
    """Whether it holds no continuous variable."""
    return all(x.integer for each in walk(node, deep=True) if (x := variable_of(each)))


def weights(piece: Piece) -> Array:
    """The product of the factors that hold no variable."""
    weight, powers = factored(piece.expression)
    columns = [x.value**p for x, p in powers.items() if not x.variables and p > 0]
    constant = piece.parted(piece.expression.variables)[1].value if powers else np.array([weight])
    for column in columns:
        constant = np.where(column == 0, 0, constant)
    return constant


def compact(pieces: Iterable[Piece]) -> list[Piece]:
    """The same totals from as few rows as may be, with the data's factors multiplied out.

    Rows that differ only in their data become one, which is what a sufficient statistic is.
    """
    alike: dict[Any, tuple[Piece, Array]] = {}
    for piece in pieces:
        moving = piece.of(Sum({monomial(piece.parted(piece.expression.variables)[0]): 1}))
        key = moving.expression, piece.rows, piece.target.tobytes()
        with np.errstate(all="ignore"):
            alike[key] = moving, weights(piece) + alike.get(key, (None, 0))[1]
    merged = (_merged(piece, np.broadcast_to(w, piece.rows)) for piece, w in alike.values())
    return [piece for piece in merged if piece is not None]


def _merged(piece: Piece, column: Array) -> Piece | None:
    piece = piece.of(piece.expression.children[0])
    if len(kept := np.flatnonzero(column)) < piece.rows:
        if not len(kept):
            return None
        piece, column = piece.at(kept), column[kept]
    first, codes = by_row.classes([piece.target, *by_row.leaves(piece.expression)], piece.rows)
    if len(first) <= WORTH_MERGING * piece.rows:
        piece, column = piece.at(first), np.bincount(codes, column)
    column = collapsed(column)
    weight = number(column[0]) if len(column) == 1 and abs(column[0]) == 1 else Data(column)
    return piece.of(multiply(weight, piece.expression))
