"""The scalar functions that expressions may call: on NumPy, and as compiled source.

Truth is 1.0 and falsehood 0.0, so that a condition can be a factor.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from truedraw.models.aliases import Array

INF = math.inf


@dataclass(frozen=True)
class Operation:
    """`rising` is the domain of a strictly increasing function, and `image` bounds any other."""

    numpy: Callable[..., Any]
    source: str
    rising: tuple[float, float] | None = None
    image: tuple[float, float] = (-INF, INF)
    is_condition: bool = False


def _condition(numpy: Callable[..., Any], source: str) -> Operation:
    return Operation(numpy, f"select({source}, 1.0, 0.0)", image=(0, 1), is_condition=True)


def _log_determinant(*entries: Array) -> Array:
    order = math.isqrt(len(entries))
    matrices = np.stack(np.broadcast_arrays(*entries), axis=-1).reshape(-1, order, order)
    return np.asarray(np.linalg.slogdet(matrices)[1])


_LINE = -INF, INF
OPERATIONS = {
    "exp": Operation(np.exp, "math.exp({})", _LINE),
    "log": Operation(np.log, "math.log({})", (0, INF)),
    "expm1": Operation(np.expm1, "math.expm1({})", _LINE),
    "log1p": Operation(np.log1p, "math.log1p({})", (-1, INF)),
    "sigmoid": Operation(special.expit, "sigmoid({})", _LINE),
    "softplus": Operation(lambda x: np.logaddexp(0, x), "softplus({})", _LINE),
    "tanh": Operation(np.tanh, "math.tanh({})", _LINE),
    "arctan": Operation(np.arctan, "math.atan({})", _LINE),
    "erf": Operation(special.erf, "math.erf({})", _LINE),
    "erfc": Operation(special.erfc, "math.erfc({})", image=(0, 2)),
    "erfcx": Operation(special.erfcx, "erfcx({})", image=(0, INF)),
    "lgamma": Operation(special.gammaln, "math.lgamma({})"),
    "digamma": Operation(special.digamma, "digamma({})"),
    "trigamma": Operation(lambda x: special.polygamma(1, x), "trigamma({})"),
    "sin": Operation(np.sin, "math.sin({})", image=(-1, 1)),
    "cos": Operation(np.cos, "math.cos({})", image=(-1, 1)),
    "abs": Operation(np.abs, "abs({})", image=(0, INF)),
    "sign": Operation(np.sign, "np.sign({})", image=(-1, 1)),
    "floor": Operation(np.floor, "np.floor({})"),
    "pow": Operation(np.power, "math.pow({}, {})"),
    "max": Operation(np.maximum, "np.maximum({}, {})"),
    "peak": Operation(np.maximum, "np.maximum({}, {})"),  # a maximum that cancels, so has no slope
    "logshare": Operation(lambda x: x, "{}", image=(-INF, 0)),  # marks the log of a softmax
    "min": Operation(np.minimum, "np.minimum({}, {})"),
    "switch": Operation(np.where, "select({} != 0, {}, {})"),
    "guard": Operation(lambda x: np.where(x, 0, -INF), "select({} != 0, 0.0, -math.inf)"),
    "logdet": Operation(_log_determinant, ""),  # only conjugate updates meet it
    "lt": _condition(np.less, "{} < {}"),
    "le": _condition(np.less_equal, "{} <= {}"),
    "eq": _condition(np.equal, "{} == {}"),
    "and": _condition(np.logical_and, "({} != 0) & ({} != 0)"),
    "or": _condition(np.logical_or, "({} != 0) | ({} != 0)"),
    "not": _condition(np.logical_not, "{} == 0"),
    "isnan": _condition(np.isnan, "math.isnan({})"),
}
