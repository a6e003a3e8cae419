"""Interval arithmetic, which proves the signs and conditions that simplifying relies on."""

import math
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from .nodes import Call, Node, Pick, Product, Read, Routine, Sum, Total, Variable
from .operations import OPERATIONS


class Range(NamedTuple):
    """Bounds for each row; NaN where the value may be undefined. `strict` ones are never met."""

    low: Any
    high: Any
    strict: Any = False

    @property
    def finite(self) -> Any:
        return (np.isfinite(self.low) & np.isfinite(self.high)) | (self.strict & self.defined)

    @property
    def defined(self) -> Any:
        return self.low <= self.high

    @property
    def positive(self) -> Any:
        return (self.low > 0) | ((self.low == 0) & self.strict)

    @property
    def nonzero(self) -> Any:
        return self.positive | (self.high < 0) | ((self.high == 0) & self.strict)


UNKNOWN = Range(np.nan, np.nan)


def range_of(node: Node) -> Range:
    if node.bounds is None:
        with np.errstate(all="ignore"):
            low, high, strict = _range(node) if node.variables else Range(node.value, node.value)
        node.bounds = Range(np.atleast_1d(low), np.atleast_1d(high), strict & (low < high))
    bounds: Range = node.bounds
    return bounds


def is_nonnegative(node: Node) -> bool:
    return bool(np.all(range_of(node).low >= 0))


def is_positive(node: Node) -> bool:
    return bool(np.all(range_of(node).positive))


def _range(node: Any) -> Range:
    match node:
        case Read(source=Variable() as x):
            return Range(x.low[node.index], x.high[node.index], not x.integer)
        case Read(source=Total() as total):
            return Range(*(each[node.index] for each in _total(total)))
        case Read(source=Routine()):
            return UNKNOWN
        case Pick():
            low, high, strict = range_of(node.table)
            return Range(low.min(), high.max(), np.all(strict))
        case Sum():
            terms = (_times(range_of(x), Range(w, w)) for x, w in node.weights.items())
            return reduce(_plus, terms, Range(node.constant, node.constant))
        case Product():
            return reduce(_times, (_power(range_of(x), p) for x, p in node.powers.items()))
    return _call(node, *map(range_of, node.children))


def _plus(a: Range, b: Range) -> Range:
    return Range(a.low + b.low, a.high + b.high, (a.strict | b.strict) & a.finite & b.finite)


def _times(a: Range, b: Range) -> Range:
    corners = [np.where((x == 0) | (y == 0), 0.0, x * y) for x in a[:2] for y in b[:2]]
    low = np.where(a.defined & b.defined, reduce(np.minimum, corners), np.nan)
    high = reduce(np.maximum, corners)
    # Zero is the one bound that a factor at its own bound can force.
    avoids_zero = (a.nonzero & b.nonzero) | ((low != 0) & (high != 0))
    return Range(low, high, (a.strict | b.strict) & a.finite & b.finite & avoids_zero)


def _power(a: Range, power: float) -> Range:
    if power == 1:
        return a
    if power % 2 == 0:
        a = _magnitude(a)
    ends = np.power(a.low + 0.0, power), np.power(a.high, power)
    low, high = np.minimum(*ends), np.maximum(*ends)
    pole = (power < 0) & (a.low < 0) & (a.high >= 0) & (power % 1 == 0)
    low = np.where((a.low < 0) & (power % 1 != 0), np.nan, low)
    return Range(np.where(pole, -np.inf, low), np.where(pole, np.inf, high), a.strict & ~pole)


def _magnitude(a: Range) -> Range:
    low = np.maximum(np.maximum(a.low, -a.high), 0)
    return Range(low, np.maximum(-a.low, a.high), a.strict & a.nonzero)


def _total(total: Total) -> Range:
    inner, matrix = range_of(total.operand), total.matrix
    low, high, finite, strict = (
        np.broadcast_to(x, matrix.shape[1]) for x in (*inner[:2], inner.finite, inner.strict)
    )
    above, below = matrix.maximum(0), matrix.minimum(0)
    pattern = abs(matrix)
    interior = (pattern @ strict > 0) & (pattern @ ~finite == 0)
    return Range(above @ low + below @ high, above @ high + below @ low, interior)


def _call(node: Call, *arguments: Range) -> Range:
    operation, a, b = OPERATIONS[node.name], arguments[0], arguments[-1]
    if operation.is_condition:
        true, false = _decided(node.name, a, b)
        return Range(1.0 * true, 1.0 - false)
    if operation.rising:
        within = (a.low >= operation.rising[0]) & (a.high <= operation.rising[1])
        low = np.where(within, operation.numpy(a.low), np.nan)
        return Range(low, operation.numpy(a.high), a.strict)
    match node.name:
        case "abs":
            return _magnitude(a)
        case "logshare":
            return Range(np.where(a.defined, -math.inf, np.nan), 0.0, a.finite)
        case "max" | "min" | "peak":
            low, high = operation.numpy(a.low, b.low), operation.numpy(a.high, b.high)
            return Range(low, high, a.strict & b.strict)
        case "erfc" | "logerfc" | "log1mexp":  # which fall
            return Range(operation.numpy(a.high), operation.numpy(a.low), a.strict)
        case "floor" | "round":
            return Range(operation.numpy(a.low), operation.numpy(a.high))
        case "gamma":
            return Range(np.where(a.positive, 0.0, np.nan), math.inf, a.positive & a.finite)
        case "lgamma":
            return Range(np.where(a.defined, -math.inf, np.nan), math.inf, a.positive & a.finite)
        case "switch":
            yes = arguments[1]
            either = np.minimum(yes.low, b.low), np.maximum(yes.high, b.high), yes.strict & b.strict
            never = (a.low == 0) & (a.high == 0)
            rows = zip(yes, b, either, strict=True)
            return Range(*(np.where(a.nonzero, x, np.where(never, y, z)) for x, y, z in rows))
    if len(arguments) > 1 or not operation.source:
        return UNKNOWN
    return Range(np.where(a.finite, operation.image[0], np.nan), operation.image[1])


def always_below(a: Range, b: Range) -> Any:
    return ((a.high < b.low) | ((a.high == b.low) & (a.strict | b.strict))) & a.defined & b.defined


def never_above(a: Range, b: Range) -> Any:
    return (a.high <= b.low) & a.defined & b.defined


def _decided(name: str, a: Range, b: Range) -> tuple[Any, Any]:
    """The rows in which a condition is surely true, and those in which it is surely false."""
    match name:
        case "lt":
            return always_below(a, b), never_above(b, a)
        case "le":
            return never_above(a, b), always_below(b, a)
        case "eq":
            return never_above(a, b) & never_above(b, a), always_below(a, b) | always_below(b, a)
        case "and":
            return a.nonzero & b.nonzero, _is_zero(a) | _is_zero(b)
        case "or":
            return a.nonzero | b.nonzero, _is_zero(a) & _is_zero(b)
        case "not":
            return _is_zero(a), a.nonzero
    return np.False_, a.defined


def _is_zero(a: Range) -> Any:
    return (a.low == 0) & (a.high == 0)
