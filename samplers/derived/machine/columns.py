"""exp, log and their relatives over whole columns, in arithmetic that the compiler can vectorise.

The C library's take most of a sweep's time, one number at a time, and numba has vector ones only
where Intel's SVML is installed. These are good to a few units in the last place, and give the same
bits on any processor. Each takes (out, x, size), and `out` may not be `x`.
"""

import math
from typing import cast

import numba

from ...runtime.compiled import Function, step
from .pointers import Pointer, bits_of, fma, from_bits, select

_LOG2_HIGH, _LOG2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # the first has 32 bits
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest whole number in the lowest bits
_ROUNDER_BITS, _ROOT_HALF_BITS = 0x4338000000000000, 0x3FE6A09E667F3BCD
_EXP = tuple(1 / math.factorial(k) for k in range(13, 1, -1))
_ATANH = tuple(2 / k for k in range(21, 1, -2))
_STIRLING = 1 / 156, -691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12
_ERFCX_CENTRE = 4.0
# (1 + 2x) erfcx(x) for x > 0, as a polynomial in (x - centre) / (x + centre), highest power first.
# It interpolates SciPy's erfcx at 24 Chebyshev points.
_ERFCX = (
    9.456677350148122e-10, 1.7495186815056599e-09, -1.2488217399683415e-08,
    -1.731958796668681e-08, 1.0685411815593485e-07, 7.335649592068195e-08,
    -8.220901439749864e-07, 2.951276664432469e-07, 5.707762381905909e-06,
    -1.122276201296852e-05, -2.439859874609037e-05, 0.0001506218817006018,
    -0.00019925674482561655, -0.0007577733013261586, 0.00503196994865474,
    -0.016197734066789267, 0.037167515547598694, -0.06633036580946068,
    0.093732834997075, -0.10103906603663561, 0.068097054254756,
    0.015379652102634676, -0.13962111684056286, 1.2329951186255526,
)  # fmt: skip
_ERFCX_ODD, _ERFCX_EVEN = _ERFCX[::2], _ERFCX[1::2]
_SHIFT = 8.0  # below it, Stirling's series is reached by the recurrence


def _inlined[F: Function](function: F) -> F:
    return cast(F, numba.njit(inline="always", error_model="numpy")(function))


@_inlined
def _series(x: float, coefficients: tuple[float, ...]) -> float:
    total = 0.0
    for k in range(len(coefficients)):
        total = fma(total, x, coefficients[k])
    return total


@_inlined
def _exp(x: float) -> float:
    x = select(x > 710.0, 710.0, select(x < -746.0, -746.0, x))
    rounded = x * (1 / math.log(2)) + _ROUNDER
    k, whole = rounded - _ROUNDER, bits_of(rounded) - _ROUNDER_BITS
    r = fma(k, -_LOG2_LOW, fma(k, -_LOG2_HIGH, x))
    half = whole >> 1  # in two factors, as 2^k itself may overflow or underflow
    value = (1 + fma(r * r, _series(r, _EXP), r)) * from_bits((half + 1023) << 52)
    return float(value * from_bits((whole - half + 1023) << 52))


@_inlined
def _log(x: float) -> float:
    small = x < 1e-300
    bits = bits_of(select(small, x * 2.0**200, x))
    whole = (bits - _ROOT_HALF_BITS) >> 52
    f = from_bits(bits - (whole << 52)) - 1
    k, s = from_bits(whole + _ROUNDER_BITS) - _ROUNDER - select(small, 200.0, 0.0), f / (2 + f)
    value = k * _LOG2_HIGH + (f - s * (f - s * s * _series(s * s, _ATANH)) + k * _LOG2_LOW)
    edge = select(x == 0, -math.inf, select(x > 0, math.inf, math.nan))
    return float(select((x > 0) & (x < math.inf), value, edge))


@_inlined
def _log1p(x: float) -> float:
    u = 1 + x
    return float(_log(u) + select((u > 0) & (u < math.inf), (x - (u - 1)) / u, 0.0))


@step
def exp_column(out: Pointer, x: Pointer, size: int) -> None:
    for i in range(size):
        out[i] = _exp(x[i])


@step
def log_column(out: Pointer, x: Pointer, size: int) -> None:
    for i in range(size):
        out[i] = _log(x[i])


@step
def log1p_column(out: Pointer, x: Pointer, size: int) -> None:
    for i in range(size):
        out[i] = _log1p(x[i])


@step
def logistic_columns(softplus: Pointer, sigmoid: Pointer, x: Pointer, size: int) -> None:
    exp_of_minus_abs = sigmoid
    for i in range(size):
        exp_of_minus_abs[i] = _exp(-abs(x[i]))
    for i in range(size):
        small, positive = exp_of_minus_abs[i], x[i] > 0
        softplus[i] = select(positive, x[i], 0.0) + _log1p(small)
        sigmoid[i] = select(positive, 1.0, small) / (1 + small)


@step
def gamma_columns(lgamma: Pointer, digamma: Pointer, x: Pointer, size: int) -> None:
    for i in range(size):
        near = x[i] < _SHIFT
        t, y = x[i] * (x[i] + 7), select(near, x[i] + _SHIFT, x[i])
        a, b = t * (t + 6), (t + 10) * (t + 12)  # a b = x (x + 1) ... (x + 7)
        rising = select(near, a * b, 1.0)
        slope = select(near, (2 * x[i] + 7) * ((2 * t + 6) * b + (2 * t + 22) * a), 0.0)
        log, r = _log(y), 1 / y
        stirling = (y - 0.5) * log - y + 0.5 * math.log(math.tau) + r * _series(r * r, _STIRLING)
        lgamma[i] = stirling - _log(rising)
        digamma[i] = (
            log - r * (0.5 + r * (1 / 12 - r * r * (1 / 120 - r * r / 252))) - slope / rising
        )
    for i in range(size):
        if not 0 < x[i] < 1e300:
            lgamma[i] = math.lgamma(x[i])


@step
def error_columns(erfc: Pointer, erfcx: Pointer, logerfc: Pointer, x: Pointer, size: int) -> None:
    for i in range(size):
        a = select(abs(x[i]) > 1e300, 1e300, abs(x[i]))
        t = (a - _ERFCX_CENTRE) / (a + _ERFCX_CENTRE)
        # In two halves, as the compiler does not vectorise a longer series.
        erfcx[i] = fma(t, _series(t * t, _ERFCX_ODD), _series(t * t, _ERFCX_EVEN)) / (1 + 2 * a)
    for i in range(size):
        scaled, square, negative = erfcx[i], x[i] * x[i], x[i] < 0
        bell = _exp(-square)
        erfc[i] = select(negative, 2 - scaled * bell, scaled * bell)
        erfcx[i] = select(negative, 2 / bell - scaled, scaled)
        logerfc[i] = _log(select(negative, erfc[i], scaled)) - select(negative, 0.0, square)


# Each kernel, with the functions whose columns it writes.
KERNELS = {
    exp_column: ("exp",),
    log_column: ("log",),
    log1p_column: ("log1p",),
    logistic_columns: ("softplus", "sigmoid"),
    gamma_columns: ("lgamma", "digamma"),
    error_columns: ("erfc", "erfcx", "logerfc"),
}
