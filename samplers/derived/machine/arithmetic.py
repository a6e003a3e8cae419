"""Special functions that numba lacks, and products of matrices with vectors.

Sums run in a fixed order, whatever the processor, so that a seed decides the draws.
"""

import math

from ...runtime.compiled import step
from .pointers import LANES, Pointer, floats, lane_sums

ASYMPTOTIC = 6.0  # from here on, the series below are good to 1e-9, which proposals only need


@step
def sigmoid(x: float) -> float:
    small = math.exp(-abs(x))
    return (1.0 if x > 0 else small) / (1 + small)


@step
def softplus(x: float) -> float:
    return max(x, 0.0) + math.log1p(math.exp(-abs(x)))


@step
def erfcx(x: float) -> float:
    if x < 25:
        return math.exp(x * x) * math.erfc(x)
    r = 0.5 / (x * x)
    return (1 - r * (1 - 3 * r * (1 - 5 * r * (1 - 7 * r)))) / (x * math.sqrt(math.pi))


@step
def logerfc(x: float) -> float:
    return math.log(math.erfc(x)) if x < 25 else math.log(erfcx(x)) - x * x


@step
def log1mexp(x: float) -> float:
    return math.log1p(-math.exp(x)) if x < -math.log(2) else math.log(-math.expm1(x))


@step
def digamma(x: float) -> float:
    if not x > 0:
        return math.nan
    total = 0.0
    while x < ASYMPTOTIC:
        total, x = total - 1 / x, x + 1
    r = 1 / (x * x)
    return total + math.log(x) - 0.5 / x - r * (1 / 12 - r * (1 / 120 - r * (1 / 252 - r / 240)))


@step
def trigamma(x: float) -> float:
    if not x > 0:
        return math.nan
    total = 0.0
    while x < ASYMPTOTIC:
        total, x = total + 1 / (x * x), x + 1
    r = 1 / (x * x)
    return total + 0.5 * r + (1 + r * (1 / 6 - r * (1 / 30 - r / 42))) / x


@step
def clear(out: Pointer, size: int) -> None:
    for i in range(size):
        out[i] = 0.0


@step
def copy(out: Pointer, source: Pointer, size: int) -> None:
    for i in range(size):
        out[i] = source[i]


@step
def dot(a: Pointer, b: Pointer, size: int) -> float:
    """In several running sums, as one would wait on each addition."""
    total = lane_sums(size // LANES, (a, b)) if size >= LANES else 0.0
    for i in range(size - size % LANES, size):
        total += a[i] * b[i]
    return float(total)


@step
def column_sum(x: Pointer, size: int) -> float:
    total = lane_sums(size // LANES, (x,))
    for i in range(size - size % LANES, size):
        total += x[i]
    return float(total)


@step
def times_by_rows(out: Pointer, matrix: Pointer, x: Pointer, rows: int, columns: int) -> None:
    for i in range(rows):
        out[i] = dot(floats(matrix, i * columns), x, columns)


@step
def times_by_columns(out: Pointer, matrix: Pointer, x: Pointer, rows: int, columns: int) -> None:
    """`matrix` is stored column by column."""
    clear(out, rows)
    for j in range(0, columns - 3, 4):  # four at a time, to spare reading and writing `out`
        a, b = floats(matrix, j * rows), floats(matrix, (j + 1) * rows)
        c, d = floats(matrix, (j + 2) * rows), floats(matrix, (j + 3) * rows)
        p, q, r, s = x[j], x[j + 1], x[j + 2], x[j + 3]
        for i in range(rows):
            out[i] += (p * a[i] + q * b[i]) + (r * c[i] + s * d[i])
    for j in range(columns - columns % 4, columns):
        column, weight = floats(matrix, j * rows), x[j]
        for i in range(rows):
            out[i] += weight * column[i]


@step
def running_sum(out: Pointer, x: Pointer, size: int, backward: int) -> None:
    total = 0.0
    for k in range(size):
        i = size - 1 - k if backward else k
        total += x[i]
        out[i] = total


@step
def unpack_lower(matrix: Pointer, half: Pointer, order: int) -> None:
    """`half` has the lower triangle, row by row."""
    for i in range(order):
        copy(floats(matrix, i * order), floats(half, i * (i + 1) // 2), i + 1)
        clear(floats(matrix, i * order + i + 1), order - i - 1)


@step
def pack_folded(half: Pointer, matrix: Pointer, order: int) -> None:
    """The lower triangle, row by row, with the upper one added to it."""
    for i in range(order):
        row = floats(half, i * (i + 1) // 2)
        for j in range(i):
            row[j] = matrix[i * order + j] + matrix[j * order + i]
        row[i] = matrix[i * order + i]


@step
def keep_lower(matrix: Pointer, order: int, diagonal_share: float) -> None:
    for i in range(order):
        matrix[i * order + i] *= diagonal_share
        clear(floats(matrix, i * order + i + 1), order - i - 1)


@step
def times_sparse(
    out: Pointer, entries: Pointer, x: Pointer, rows: int, starts: Pointer, columns: Pointer
) -> None:
    for i in range(rows):
        total = 0.0
        for k in range(starts[i], starts[i + 1]):
            total += entries[k] * x[columns[k]]
        out[i] = total
