"""Sparse factorisations Q = L D L' of a Normal's precision, and what is worked out from them.

`q` holds the lower triangle by columns, with each diagonal first. A factorisation leaves 1 / D on
the diagonal and L D below it. `pattern` holds where each column starts; the row of each entry;
where each row's list starts; and for each entry of a row, its place and its column.
"""

import math

from ...runtime.compiled import step
from .arithmetic import clear
from .draws import Rng
from .pointers import Pointer, floats, integers

ROUNDING = 2.0**-52
WORST_VARIANCE_ERROR, WORST_MEAN_ERROR = 1e-5, 1e-3  # as a share, and in sds
SINGULAR = 1e-14  # what is left of a column's length, if the others make it up but for rounding
SHORTEST_DENSE_STRETCH = 8


@step
def factorise(q: Pointer, h: Pointer, size: int, work: Pointer, pattern: Pointer) -> bool:
    """In place, with h becoming L^-1 h. False if rounding has spoiled it. `work` holds 3 vectors.

    Q squares the design's condition number, so nearly collinear columns can lose every digit.
    """
    rows = integers(pattern, size + 1)
    lists, diagonal, linear = (
        integers(rows, pattern[size]),
        floats(work, size),
        floats(work, 2 * size),
    )
    for j in range(size):
        start, stop = pattern[j], pattern[j + 1]
        diagonal[j], linear[j] = q[start], h[j]
        if lists[j] < lists[j + 1]:
            for e in range(start, stop):
                work[rows[e]] = q[e]
            for item in range(lists[j], lists[j + 1], 2):
                place, k = pattern[item], pattern[item + 1]
                weight, count = q[place] * q[pattern[k]], pattern[k + 1] - place
                h[j] -= weight * h[k]
                if count > SHORTEST_DENSE_STRETCH and rows[place + count - 1] == j + count - 1:
                    into, source = floats(work, j), floats(q, place)
                    for e in range(count):  # which vectorises
                        into[e] -= weight * source[e]
                else:
                    for e in range(place, place + count):
                        work[rows[e]] -= weight * q[e]
            for e in range(start, stop):
                q[e] = work[rows[e]]
        q[start] = 1 / q[start]
    sound = True
    for j in range(size - 1, -1, -1):  # a draw whose every Normal is 1 shows each element's spread
        total, variance = 0.0, q[pattern[j]]
        for e in range(pattern[j] + 1, pattern[j + 1]):
            total -= q[e] * work[rows[e]]
        work[j] = total * variance + math.copysign(math.sqrt(variance), total)
        sound &= diagonal[j] * work[j] ** 2 < WORST_VARIANCE_ERROR / ROUNDING
        sound &= abs(linear[j] * work[j]) < WORST_MEAN_ERROR / ROUNDING
    return sound


@step
def factorise_by_rotations(
    q: Pointer,
    h: Pointer,
    size: int,
    work: Pointer,
    pattern: Pointer,
    design: Pointer,
    offsets: Pointer,
    count: int,
    design_pattern: Pointer,
) -> bool:
    """The same for x'h - |A x + offsets|² / 2, without forming A'A. False if A is singular.

    Givens rotations merge each row of A into R = sqrt(D) L', whose pattern is that of L'.
    `design_pattern` holds where each row starts, and then each entry's column, in rising order.
    `work` holds three vectors.
    """
    rows, columns = integers(pattern, size + 1), integers(design_pattern, count + 1)
    squared_length, rotated = floats(work, size), floats(work, 2 * size)
    clear(q, pattern[size])
    clear(work, 3 * size)
    for row in range(count):
        first, last, target = design_pattern[row], design_pattern[row + 1], -offsets[row]
        for e in range(first, last):
            work[columns[e]] = design[e]
            squared_length[columns[e]] += design[e] ** 2
        j = columns[first] if first < last else size
        while j < size:
            start, stop = pattern[j], pattern[j + 1]
            if work[j] != 0:
                length = math.sqrt(q[start] ** 2 + work[j] ** 2)
                cos, sin = q[start] / length, work[j] / length
                for e in range(start, stop):
                    kept, new = q[e], work[rows[e]]
                    q[e], work[rows[e]] = cos * kept + sin * new, cos * new - sin * kept
                rotated[j], target = (
                    cos * rotated[j] + sin * target,
                    cos * target - sin * rotated[j],
                )
                work[j] = 0.0
            j = rows[start + 1] if start + 1 < stop else size
    sound = True
    for j in range(size):
        diagonal = q[pattern[j]]
        sound &= diagonal > SINGULAR * math.sqrt(squared_length[j])
        for e in range(pattern[j] + 1, pattern[j + 1]):
            h[rows[e]] -= q[e] / diagonal * h[j]
            q[e] *= diagonal
        h[j] += diagonal * rotated[j]
        q[pattern[j]] = 1 / diagonal**2
    return sound


@step
def draw_factorised(rng: Rng, x: Pointer, size: int, q: Pointer, pattern: Pointer) -> None:
    """From exp(x'h - x'Qx/2), where `x` holds what a factorisation made of h."""
    for j in range(size):
        x[j] += rng.standard_normal() / math.sqrt(q[pattern[j]])
    solve_factorised(x, size, q, pattern)


@step
def solve_factorised(x: Pointer, size: int, q: Pointer, pattern: Pointer) -> None:
    """The mean of the same."""
    rows = integers(pattern, size + 1)
    for j in range(size - 1, -1, -1):
        total = x[j]
        for e in range(pattern[j] + 1, pattern[j + 1]):
            total -= q[e] * x[rows[e]]
        x[j] = total * q[pattern[j]]


@step
def invert_on_pattern(out: Pointer, q: Pointer, size: int, work: Pointer, pattern: Pointer) -> None:
    """The entries of Q^-1 that lie in L's pattern, by Takahashi's recursion."""
    rows = integers(pattern, size + 1)
    for j in range(size - 1, -1, -1):
        start, stop, variance = pattern[j], pattern[j + 1], q[pattern[j]]
        for e in range(start + 1, stop):
            work[e - start] = 0.0
        for e in range(start + 1, stop):  # column j's later rows all lie in column rows[e] too
            place = pattern[rows[e]]
            total = out[place] * q[e]
            for later in range(e + 1, stop):
                while rows[place] < rows[later]:
                    place += 1
                total += out[place] * q[later]
                work[later - start] += out[place] * q[e]
            work[e - start] += total
        out[start] = variance
        for e in range(start + 1, stop):
            out[e] = -work[e - start] * variance
            out[start] -= q[e] * variance * out[e]
