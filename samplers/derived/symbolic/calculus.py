"""Derivatives, row by row. They only steer proposals, so a kink or a jump does no harm."""

import math
from collections.abc import Callable
from functools import cache

from .algebra import ONE, ZERO, add, call, combination, divide, monomial, multiply, power, subtract
from .nodes import Call, Node, Product, Read, Sum, is_call, is_condition
from .operations import LIBRARY_FUNCTIONS

_ROOT = 2 / math.sqrt(math.pi)
DIFFERENCE, SMALLEST_ARGUMENT = (
    1e-5,
    1e-6,
)  # a step as a share of the argument, and of at least that


def _bell(x: Node) -> Node:
    return multiply(_ROOT, call("exp", multiply(-1, power(x, 2))))


# From the argument and the value to the slope. A function that is not here is flat.
_SLOPES: dict[str, Callable[[Node, Node], Node]] = {
    "exp": lambda x, y: y,
    "expm1": lambda x, y: add(y, 1),
    "log": lambda x, y: power(x, -1),
    "log1p": lambda x, y: power(add(1, x), -1),
    "log1mexp": lambda x, y: multiply(-1, power(call("expm1", multiply(-1, x)), -1)),
    "sigmoid": lambda x, y: multiply(y, subtract(1, y)),
    "softplus": lambda x, y: call("sigmoid", x),
    "tanh": lambda x, y: subtract(1, power(y, 2)),
    "arctan": lambda x, y: power(add(1, power(x, 2)), -1),
    "sinh": lambda x, y: call("cosh", x),
    "cosh": lambda x, y: call("sinh", x),
    "arcsinh": lambda x, y: power(add(1, power(x, 2)), -0.5),
    "arcsin": lambda x, y: power(subtract(1, power(x, 2)), -0.5),
    "erf": lambda x, y: _bell(x),
    "erfc": lambda x, y: multiply(-1, _bell(x)),
    "erfcx": lambda x, y: subtract(multiply(2, x, y), _ROOT),
    "logerfc": lambda x, y: multiply(-_ROOT, power(call("erfcx", x), -1)),
    "gamma": lambda x, y: multiply(y, call("digamma", x)),
    "lgamma": lambda x, y: call("digamma", x),
    "digamma": lambda x, y: call("trigamma", x),
    "sin": lambda x, y: call("cos", x),
    "cos": lambda x, y: multiply(-1, call("sin", x)),
    "logshare": lambda x, y: ONE,
    "abs": lambda x, y: call("sign", x),
}


def sloping_reads(root: Node) -> list[Read]:
    """The leaves, but for those that lie only within conditions and other flat functions."""
    found, seen, stack = [], set(), [root]
    while stack:
        if (node := stack.pop()) not in seen and node.variables:
            seen.add(node)
            if isinstance(node, Read):
                found.append(node)
            elif not (is_condition(node) or is_call(node, "held") or is_call(node, "peak")):
                stack += reversed(node.children)
    return found


def _difference(node: Call, place: int) -> Node:
    """The slope in one argument by a central difference, as few of these have it in closed form."""
    before, (x, *after) = node.children[:place], node.children[place:]
    step = multiply(DIFFERENCE, call("peak", call("abs", x), SMALLEST_ARGUMENT))
    above, below = (call(node.name, *before, f(x, step), *after) for f in (add, subtract))
    return divide(subtract(above, below), multiply(2, step))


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
        if node.name in LIBRARY_FUNCTIONS:
            inner_slopes = enumerate(map(slope, node.children))
            return add(*(multiply(_difference(node, i), x) for i, x in inner_slopes if x != ZERO))
        match node.name:
            case "arctan2":
                turning = subtract(multiply(b, slope(a)), multiply(a, slope(b)))
                return divide(turning, add(power(a, 2), power(b, 2)))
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
