"""Linear algebra on the smoother's five-banded matrix A = I + lam D'D, in time linear in n."""

import numpy as np

from ..aliases import Array
from ..caches import jit


@jit
def cholesky(n: int, lam: float) -> Array:
    """The rows (U[i, i], U[i, i + 1], U[i, i + 2]) of the upper factor of A = U'U.

    It is the R of the QR decomposition of I stacked on sqrt(lam) D, by Givens rotations. Forming A
    would round away the 1 in 1 + 6 lam as lam grows.
    """
    factor = np.zeros((n, 3))
    factor[:, 0] = 1.0
    root = np.sqrt(lam)
    for i in range(n - 2):
        # Far from both ends the rows stop changing, and the rotations can be skipped.
        if i > 2 and _same(factor, i - 1, i - 2) and _same(factor, i - 2, i - 3):
            for k in range(3):
                factor[n - 3, k], factor[n - 2, k] = factor[i, k], factor[i + 1, k]
                factor[i : n - 3, k] = factor[i - 1, k]
            _absorb(factor, n - 3, root)
            break
        _absorb(factor, i, root)
    return factor


@jit
def _same(factor: Array, i: int, j: int) -> bool:
    return bool(abs(factor[i, 0] - factor[j, 0]) + abs(factor[i, 1] - factor[j, 1]) == 0)


@jit
def _absorb(factor: Array, i: int, root: float) -> None:
    """Rotate row i of sqrt(lam) D into the factor."""
    a, b, c = root, -2 * root, root
    for row in range(i, i + 3):
        p, q, r = factor[row, 0], factor[row, 1], factor[row, 2]
        length = np.sqrt(p * p + a * a)
        cos, sin = p / length, a / length
        factor[row, 0], factor[row, 1], factor[row, 2] = (
            length,
            cos * q + sin * b,
            cos * r + sin * c,
        )
        a, b, c = cos * b - sin * q, cos * c - sin * r, 0.0


@jit
def solve_lower(factor: Array, x: Array) -> None:
    """Replace x with the solution of U' result = x."""
    carry, next_carry = 0.0, 0.0
    for i in range(x.size):
        x[i] = value = (x[i] - carry) * (1 / factor[i, 0])
        carry, next_carry = next_carry + factor[i, 1] * value, factor[i, 2] * value


@jit
def solve_upper(factor: Array, rows: Array) -> None:
    """Replace each row with the solution of U result = row."""
    for x in rows:
        near, far = 0.0, 0.0
        for i in range(x.size - 1, -1, -1):
            x[i] = (x[i] - factor[i, 2] * far - factor[i, 1] * near) * (1 / factor[i, 0])
            near, far = x[i], near


@jit
def inverse_diagonal(factor: Array) -> Array:
    """The diagonal of A's inverse.

    Row i of U x = noise gives x[i] from the two values after it. Their covariance is carried as a
    Cholesky factor (p, 0; q, r), which unlike the covariance itself does not cancel at large lam.
    """
    variances = np.empty(len(factor))
    p, q, r = 0.0, 0.0, 0.0
    for i in range(len(factor) - 1, -1, -1):
        noise = 1 / factor[i, 0]
        shared = -(factor[i, 1] * p + factor[i, 2] * q) * noise
        own = (factor[i, 2] * r * noise) ** 2 + noise**2
        variances[i] = shared**2 + own
        sd = np.sqrt(variances[i])
        p, q, r = sd, p * shared / sd, p * np.sqrt(own) / sd
    return variances
