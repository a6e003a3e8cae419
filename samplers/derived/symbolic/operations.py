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
    """`rising` is the domain of a strictly increasing function, and `image` bounds any other.

    One with no `source` is called in SciPy's compiled library, under the same name.
    """

    numpy: Callable[..., Any]
    source: str = ""
    rising: tuple[float, float] | None = None
    image: tuple[float, float] = (-INF, INF)
    is_condition: bool = False


def _condition(numpy: Callable[..., Any], source: str) -> Operation:
    return Operation(numpy, f"select({source}, 1.0, 0.0)", image=(0, 1), is_condition=True)


def _log_determinant(*entries: Array) -> Array:
    order = math.isqrt(len(entries))
    matrices = np.stack(np.broadcast_arrays(*entries), axis=-1).reshape(-1, order, order)
    return np.asarray(np.linalg.slogdet(matrices)[1])


def _log_one_minus_exp(x: Array) -> Array:
    return np.where(x < -math.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


def _log_erfc(x: Array) -> Array:
    return np.asarray(math.log(2) + special.log_ndtr(-math.sqrt(2) * x))


_LINE = -INF, INF
OPERATIONS = {
    "exp": Operation(np.exp, "math.exp({})", _LINE),
    "log": Operation(np.log, "math.log({})", (0, INF)),
    "expm1": Operation(np.expm1, "math.expm1({})", _LINE),
    "log1p": Operation(np.log1p, "math.log1p({})", (-1, INF)),
    "log1mexp": Operation(_log_one_minus_exp, "log1mexp({})"),
    "sigmoid": Operation(special.expit, "sigmoid({})", _LINE),
    "softplus": Operation(lambda x: np.logaddexp(0, x), "softplus({})", _LINE),
    "tanh": Operation(np.tanh, "math.tanh({})", _LINE),
    "arctan": Operation(np.arctan, "math.atan({})", _LINE),
    "arctan2": Operation(np.arctan2, "math.atan2({}, {})"),
    "sinh": Operation(np.sinh, "math.sinh({})", _LINE),
    "cosh": Operation(np.cosh, "math.cosh({})", image=(1, INF)),
    "arcsinh": Operation(np.arcsinh, "math.asinh({})", _LINE),
    "arcsin": Operation(np.arcsin, "math.asin({})", (-1, 1)),
    "erf": Operation(special.erf, "math.erf({})", _LINE),
    "erfc": Operation(special.erfc, "math.erfc({})", image=(0, 2)),
    "erfcx": Operation(special.erfcx, "erfcx({})", image=(0, INF)),
    "logerfc": Operation(_log_erfc, "logerfc({})"),
    "gamma": Operation(special.gamma, "math.gamma({})"),
    "lgamma": Operation(special.gammaln, "math.lgamma({})"),
    "digamma": Operation(special.digamma, "digamma({})"),
    "trigamma": Operation(lambda x: special.polygamma(1, x), "trigamma({})"),
    "sin": Operation(np.sin, "math.sin({})", image=(-1, 1)),
    "cos": Operation(np.cos, "math.cos({})", image=(-1, 1)),
    "abs": Operation(np.abs, "abs({})", image=(0, INF)),
    "sign": Operation(np.sign, "np.sign({})", image=(-1, 1)),
    "round": Operation(np.rint, "np.rint({})"),
    "floor": Operation(np.floor, "np.floor({})"),
    "pow": Operation(np.power, "math.pow({}, {})"),
    "max": Operation(np.maximum, "np.maximum({}, {})"),
    "peak": Operation(np.maximum, "np.maximum({}, {})"),  # a maximum that cancels, so has no slope
    "held": Operation(lambda x: x, "{}", _LINE),  # marks a value that passes on no slope
    "logshare": Operation(lambda x: x, "{}", image=(-INF, 0)),  # marks the log of a softmax
    "min": Operation(np.minimum, "np.minimum({}, {})"),
    "switch": Operation(np.where, "select({} != 0, {}, {})"),
    "guard": Operation(lambda x: np.where(x, 0, -INF), "select({} != 0, 0.0, -math.inf)"),
    # A variable's log, read from the copy that a sweep keeps. No rule takes `exp` of it apart.
    "keptlog": Operation(np.log, "math.log({})", (0, INF)),
    "logdet": Operation(_log_determinant),  # only conjugate updates meet it
    "lt": _condition(np.less, "{} < {}"),
    "le": _condition(np.less_equal, "{} <= {}"),
    "eq": _condition(np.equal, "{} == {}"),
    "and": _condition(np.logical_and, "({} != 0) & ({} != 0)"),
    "or": _condition(np.logical_or, "({} != 0) | ({} != 0)"),
    "not": _condition(np.logical_not, "{} == 0"),
    "isnan": _condition(np.isnan, "math.isnan({})"),
}
LIBRARY_FUNCTIONS = (
    *("gammainc", "gammaincc", "gammaincinv", "gammainccinv", "betainc", "betaincinv"),
    *("erfinv", "erfcinv", "ndtri_exp", "owens_t", "hyp2f1"),
    *("i0", "i1", "i0e", "i1e", "ive", "kve", "j0", "j1", "jv"),
)
OPERATIONS |= {name: Operation(getattr(special, name)) for name in LIBRARY_FUNCTIONS}
