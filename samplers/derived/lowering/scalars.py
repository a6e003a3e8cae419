"""PyTensor's scalar operations, in terms of ours."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from ..symbolic.algebra import add, call, divide, multiply, power, subtract, truth
from ..symbolic.nodes import Data, Node, UnsupportedError
from ..symbolic.ranges import never_above, range_of

LOWEST = -1e300  # stands in for a largest value of -inf, from which nothing can be taken


def _chained(name: str) -> Callable[..., Node]:
    return lambda *xs: reduce(lambda a, b: call(name, a, b), xs)


def _ceil(x: Node) -> Node:
    return multiply(-1, call("floor", multiply(-1, x)))


def _truncated(x: Node) -> Node:
    return multiply(call("sign", x), call("floor", call("abs", x)))


def _quotient(a: Node, b: Node) -> Node:
    if a.variables or b.variables:
        raise UnsupportedError("a whole quotient of variables")
    return Data(a.value // b.value)


def _remainder(a: Node, b: Node) -> Node:
    return subtract(a, multiply(b, _quotient(a, b)))


def _clipped(x: Node, low: Node, high: Node) -> Node:
    """Where the bounds cross, PyTensor tries the lower one first."""
    if np.all(never_above(range_of(low), range_of(high))):
        return call("min", call("max", x, low), high)
    return call("switch", call("lt", x, low), low, call("min", x, high))


def log_add_exp(a: Node, b: Node) -> Node:
    larger = call("max", a, b)
    return add(larger, call("softplus", subtract(call("min", a, b), call("max", larger, LOWEST))))


_SAME_NAME = (
    "Exp Log Expm1 Log1p Log1mexp Sigmoid Softplus Tanh Sinh Cosh ArcSinh ArcSin ArcTan ArcTan2 "
    "Sin Cos Erf Erfc Erfcx Gamma Abs Sign Floor Switch LT LE EQ IsNan "
    "GammaInc GammaIncC GammaIncInv GammaIncCInv BetaInc BetaIncInv Erfinv Erfcinv Owens_t Hyp2F1 "
    "I0 I1 I0e I1e Ive Kve J0 J1 Jv"
)
_FUNCTIONS: dict[str, Callable[..., Node]] = {
    **{name: partial(call, name.lower()) for name in _SAME_NAME.split()},
    "Add": add,
    "Sub": subtract,
    "Mul": multiply,
    "TrueDiv": divide,
    "IntDiv": _quotient,
    "Pow": power,
    "Neg": partial(multiply, -1),
    "Sqr": lambda x: power(x, 2),
    "Sqrt": lambda x: power(x, 0.5),
    "Reciprocal": lambda x: power(x, -1),
    "Identity": lambda x: x,
    "Second": lambda _, x: x,
    "Ceil": _ceil,
    "Log2": lambda x: multiply(1 / math.log(2), call("log", x)),
    "Log10": lambda x: multiply(1 / math.log(10), call("log", x)),
    "Exp2": lambda x: call("exp", multiply(math.log(2), x)),
    "Tan": lambda x: divide(call("sin", x), call("cos", x)),
    "ArcCos": lambda x: subtract(math.pi / 2, call("arcsin", x)),
    "ArcTanh": lambda x: multiply(0.5, subtract(call("log1p", x), call("log1p", multiply(-1, x)))),
    "NdtriExp": partial(call, "ndtri_exp"),
    "Mod": _remainder,
    "Trunc": _truncated,
    "RoundHalfToEven": partial(call, "round"),
    "GammaLn": partial(call, "lgamma"),
    "Psi": partial(call, "digamma"),
    "Maximum": _chained("max"),
    "Minimum": _chained("min"),
    "Clip": _clipped,
    "GT": lambda a, b: call("lt", b, a),
    "GE": lambda a, b: call("le", b, a),
    "NEQ": lambda a, b: call("not", call("eq", a, b)),
    "IsInf": lambda x: call("or", call("eq", x, math.inf), call("eq", x, -math.inf)),
}
_LOGICAL: dict[str, Callable[..., Node]] = {
    "AND": _chained("and"),
    "OR": _chained("or"),
    "Invert": partial(call, "not"),
}


def lowered(op: Any, apply: Any) -> Callable[..., Node]:
    name, result = type(op).__name__, np.dtype(apply.outputs[0].type.dtype).kind
    if name == "Cast":
        to_whole = result in "iu" and np.dtype(apply.inputs[0].type.dtype).kind == "f"
        return truth if result == "b" else _truncated if to_whole else _FUNCTIONS["Identity"]
    if result == "b" and name in _LOGICAL:
        return _LOGICAL[name]
    if result == "b" and name == "Add":
        return _LOGICAL["OR"]
    if name not in _FUNCTIONS:
        raise UnsupportedError(f"the function {op}")
    return _FUNCTIONS[name]
