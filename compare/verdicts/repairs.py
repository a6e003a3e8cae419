"""Testing explanations: do one parameter's draws match once a suspected fault is undone?"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from truedraw.models.aliases import Array

from ..evidence.scores import BINS

_FITS = 22.0  # a chi-square on 8 scores passes this 1 time in 200

# What a column may hold in place of the parameter, and the way back.
MISTAKEN_COLUMNS: dict[str, Callable[[Array], Array]] = {
    "an sd where a variance was expected (its square matches)": np.square,
    "a precision where a variance was expected, or the reverse (1/x matches)": np.reciprocal,
    "a variance where an sd was expected (its square root matches)": np.sqrt,
    "a precision where an sd was expected (one over its root matches)": lambda x: x**-0.5,
    "an sd where a precision was expected (one over its square matches)": lambda x: x**-2.0,
    "the log of the parameter (its exponential matches)": np.exp,
    "the exponential of the parameter (its log matches)": np.log,
    "the log-odds of the parameter": special.expit,
    "a probability where log-odds were expected": special.logit,
    "the parameter with its sign reversed": np.negative,
    "one minus the parameter": lambda x: 1 - x,
}


@dataclass(frozen=True)
class Suspect:
    """One parameter's draws, and the reference's cuts, scores and standard errors for it."""

    values: Array
    cuts: Array
    table: Array
    errors: Array

    def misfit(self, values: Array | None = None, log_weights: Array | None = None) -> float:
        """The sum of squared z-scores of replaced or reweighted draws."""
        values = self.values if values is None else values
        weights = np.ones(1) if log_weights is None else np.exp(log_weights - log_weights.max())
        inflation = np.mean(weights**2) / np.mean(weights) ** 2
        if not (np.isfinite(values).all() and inflation < 10):  # NaN fails this too
            return np.inf
        bins = self.cuts.searchsorted(values)
        weights = np.broadcast_to(weights / weights.mean(), bins.shape)
        mean, second = (np.bincount(bins, w, BINS) / bins.size for w in (weights, weights**2))
        # Weights make a score noisier where they are large.
        variance = np.maximum(1, second @ self.table**2)
        return float(np.sum((mean @ self.table / self.errors) ** 2 / variance))

    def mended_by(self, values: Array | None = None, log_weights: Array | None = None) -> float:
        """Support from 0 to 1 for a repair: above 0 only if the draws then match."""
        return max(0.0, 1 - self.misfit(values, log_weights) / min(_FITS, self.misfit() / 2 + 1e-9))

    def best_power(self, base: Array) -> tuple[float, float]:
        """The k for which the draws follow the reference times base^k, and its support."""
        logs = np.log(base)
        if not np.isfinite(logs).all() or logs.std() == 0:
            return 0.0, 0.0
        low, high = -1.5 / logs.std(), 1.5 / logs.std()
        location, spread = self.table[self.cuts.searchsorted(self.values), :2].T
        # The score that the weights move most pins k down, by bisection.
        score = max(location, spread, key=lambda s: abs(np.mean(s * (logs - logs.mean()))))
        score = score * np.sign(np.mean(score * (logs - logs.mean())))
        for _ in range(14):
            k = (low + high) / 2
            low, high = (k, high) if special.softmax(-k * logs) @ score > 0 else (low, k)
        return k, self.mended_by(log_weights=-k * logs)
