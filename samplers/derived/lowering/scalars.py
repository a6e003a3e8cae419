"""PyTensor's scalar operations, in terms of ours."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from ..symbolic.algebra import add, call, divide, multiply, power, subtract, truth
from ..symbolic.nodes import Data, Node, UnsupportedError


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


def _log1mexp(x: Node) -> Node:
    near_zero = call("log", multiply(-1, call("expm1", x)))
    far = call("log1p", multiply(-1, call("exp", x)))
    return call("switch", call("lt", x, -math.log(2)), far, near_zero)


_SAME_NAME = "Exp Log Expm1 Log1p Sigmoid Softplus Tanh ArcTan Erf Erfc Erfcx Sin Cos Abs Sign "
_SAME_NAME += "Floor Switch LT LE EQ IsNan"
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
    "Log1mexp": _log1mexp,
    "GammaLn": partial(call, "lgamma"),
    "Psi": partial(call, "digamma"),
    "Maximum": _chained("max"),
    "Minimum": _chained("min"),
    "Clip": lambda x, low, high: call("min", call("max", x, low), high),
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
