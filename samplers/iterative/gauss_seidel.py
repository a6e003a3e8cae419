"""The smoother's posterior mean, by iteration."""

import math
import warnings
from dataclasses import dataclass

import numpy as np

from truedraw.models import Smoother, checks
from truedraw.models.aliases import Array

from ..algebra import smoother
from ..runtime.mixing import ConvergenceWarning

_UPDATES_A_CALL = 3e7  # compiled code cannot see Ctrl-C


@dataclass(frozen=True)
class Solution:
    """`error_bound` limits the root mean square error of `theta`, converged or not."""

    theta: Array
    sweeps: int
    converged: bool
    error_bound: float
    omega: float


def gauss_seidel(
    model: Smoother, *, omega: float | None = None, tol: float = 1e-8, max_sweeps: int | None = None
) -> Solution:
    """Solve (I + lam D'D) theta = y by Gauss–Seidel (`omega=1`) or over-relaxation.

    The default `omega` is near the fastest. It stops when the residual, which bounds the error, is
    below `tol` times the spread of y about its trend line. A small step proves nothing when lam is
    large. After `max_sweeps` (by default some seconds' work) it warns, and `converged` is False.

    >>> gauss_seidel(Smoother([1, 3, 2, 5, 4, 7], lam=2)).theta.round(4).tolist()
    [1.2149, 2.1668, 3.0114, 4.0576, 5.109, 6.4403]
    """
    if not isinstance(model, Smoother):
        raise TypeError(f"gauss_seidel takes a Smoother; got {model!r:.80}")
    omega = smoother.default_omega(model) if omega is None else checks.between("omega", omega, 0, 2)
    n = model.y.size
    if max_sweeps is None:
        max_sweeps = int(max(100, 5e9 / max(n, 100)))
    max_sweeps, y = checks.whole("max_sweeps", max_sweeps), model.y - model.trend
    goal = checks.positive("tol", tol) * smoother.root_mean_square(y)

    theta, sweeps, bound = np.zeros(n), 0, smoother.root_mean_square(y)
    while bound > goal and sweeps < max_sweeps:
        # A residual costs several sweeps, so it is looked at more rarely as they mount up.
        batch = min(max(8, sweeps // 16), math.ceil(_UPDATES_A_CALL / n), max_sweeps - sweeps)
        smoother.sweep_often(theta, y, model.lam, omega, batch)
        sweeps += batch
        bound = smoother.residual(theta, y, model.lam)
    if bound > goal:
        # No one error can exceed the root of the sum of all their squares.
        warnings.warn(
            f"Gauss–Seidel did not converge in {sweeps:,} sweeps: the error may be as large as "
            f"{bound * math.sqrt(n):.3g} at one point, and {bound:.3g} in root mean square. Raise "
            "max_sweeps or tol, or solve directly",
            ConvergenceWarning,
            stacklevel=2,
        )
    return Solution(theta + model.trend, sweeps, bound <= goal, bound, omega)
