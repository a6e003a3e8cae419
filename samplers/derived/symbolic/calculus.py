"""Derivatives, row by row. They only steer proposals, so a kink or a jump does no harm."""

import math
from collections.abc import Callable
from functools import cache

from .algebra import ONE, ZERO, add, call, combination, divide, monomial, multiply, power, subtract
from .nodes import Call, Node, Product, Sum

_ROOT = 2 / math.sqrt(math.pi)


def _bell(x: Node) -> Node:
    return multiply(_ROOT, call("exp", multiply(-1, power(x, 2))))


# From the argument and the value to the slope. A function that is not here is flat.
_SLOPES: dict[str, Callable[[Node, Node], Node]] = {
    "exp": lambda x, y: y,
    "expm1": lambda x, y: add(y, 1),
    "log": lambda x, y: power(x, -1),
    "log1p": lambda x, y: power(add(1, x), -1),
    "sigmoid": lambda x, y: multiply(y, subtract(1, y)),
    "softplus": lambda x, y: call("sigmoid", x),
    "tanh": lambda x, y: subtract(1, power(y, 2)),
    "arctan": lambda x, y: power(add(1, power(x, 2)), -1),
    "erf": lambda x, y: _bell(x),
    "erfc": lambda x, y: multiply(-1, _bell(x)),
    "erfcx": lambda x, y: subtract(multiply(2, x, y), _ROOT),
    "lgamma": lambda x, y: call("digamma", x),
    "digamma": lambda x, y: call("trigamma", x),
    "sin": lambda x, y: call("cos", x),
    "cos": lambda x, y: multiply(-1, call("sin", x)),
    "logshare": lambda x, y: ONE,
    "abs": lambda x, y: call("sign", x),
}


def derivative(root: Node, leaf: Node) -> Node:
    """With respect to one leaf, all others being held fixed."""

    @cache
    def slope(node: Node) -> Node:
        if node == leaf:
            return ONE
        if not node.children or node.variables.isdisjoint(leaf.variables):
            return ZERO
        if isinstance(node, Sum):
            return combination((slope(x), weight) for x, weight in node.weights.items())
        if isinstance(node, Product):
            powers = node.powers
            return add(
                *(multiply(monomial(powers | {x: p - 1}, p), slope(x)) for x, p in powers.items())
            )
        assert isinstance(node, Call)
        a, b = node.children[0], node.children[-1]
        match node.name:
            case "switch":
                return call("switch", a, *map(slope, node.children[1:]))
            case "max":
                return call("switch", call("lt", a, b), slope(b), slope(a))
            case "min":
                return call("switch", call("lt", a, b), slope(a), slope(b))
            case "pow":
                inner = add(multiply(divide(b, a), slope(a)), multiply(call("log", a), slope(b)))
                return call("switch", call("eq", a, 0), 0, multiply(node, inner))
        return multiply(_SLOPES[node.name](a, node), slope(a)) if node.name in _SLOPES else ZERO

    return slope(root)
