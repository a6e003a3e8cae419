"""Are a variable's conditional CDFs uniform, and independent of the rest of the row?"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy import special

from truedraw.models.aliases import Array

from ..draws.standard_errors import estimate
from .lattices import Lattice
from .score_tests import CAUTION

FURTHEST = 3.0  # Normal scores are held within this, so that one wild draw proves nothing
EDGE = 0.04  # share of rows whose conditional lies furthest out, where a missed tail would show

# Each score's share of alpha. The last six are products with what the rest of the row implies.
SYMPTOMS = {
    "location": 0.25,
    "spread": 0.2,
    "skew": 0.05,
    "kurtosis": 0.05,
    "location by centre": 0.15,
    "location by width": 0.05,
    "spread by width": 0.05,
    "location at the low edge": 0.075,
    "location at the high edge": 0.075,
    "location by the element before": 0.05,
}


@dataclass(frozen=True)
class Uniformity:
    """One variable's tests, whose `p` is corrected for them all.

    `effect` is how far from uniform it is, in a measure that does not grow with the rows, and
    `slowness` the rows that make one effective draw.
    """

    tests: pd.DataFrame
    effect: float
    slowness: float

    @property
    def p(self) -> float:
        return float(self.tests["p"].min())


@cache
def _polynomials() -> Array:
    """Coefficients of four polynomials in the held score: mean 0, variance 1 and uncorrelated."""
    held = special.ndtri((np.arange(100_000) + 0.5) / 100_000).clip(-FURTHEST, FURTHEST)
    triangle = np.linalg.qr(np.vander(held, 5, increasing=True) / np.sqrt(held.size), "r")
    return np.asarray(np.linalg.inv(triangle) * np.sign(np.diag(triangle)))[:, 1:]


def _covariate(values: Array, least: Array | float) -> Array:
    """Standardised within each element, or zero if it varies by no more than `least`."""
    low, middle, high = np.quantile(values, [0.1, 0.5, 0.9], axis=0)
    held = np.clip((values - middle) / np.maximum(high - low, 1e-300), -1, 1)
    held -= held.mean(axis=0)
    return np.where(high - low > least, held / np.maximum(held.std(axis=0), 1e-300), 0)


def _discrete_location(lattice: Lattice, p: Array) -> tuple[Array, Array]:
    """The Normal score averaged over the drawn value's step, and its variance for each element.

    Randomising within the step would drown the few rows in which an allocation is in doubt.
    """
    upper = p.cumsum(axis=0).clip(0, 1)
    bell = np.exp(-(special.ndtri(np.stack([(upper - p).clip(0, 1), upper])) ** 2) / 2)
    z = (bell[0] - bell[1]) / np.sqrt(2 * np.pi) / np.maximum(p, 1e-9)
    z = np.where(p > 1e-9, z, np.sign(upper - 0.5) * FURTHEST).clip(-FURTHEST, FURTHEST)
    z = (z - (p * z).sum(axis=0)) * lattice.usable
    return lattice.drawn(z), (p * z**2).sum(axis=0).mean(axis=0) + 1 / p.shape[1]


def scores_of(lattice: Lattice, uniforms: Array, tilt: Array | float) -> tuple[Array, Array]:
    """Scores (symptom, element, row) of mean 0 for right draws, and their variances then."""
    levels = np.nan_to_num(lattice.levels(uniforms, tilt), nan=0.5).clip(0, 1)
    held = special.ndtri(levels).clip(-FURTHEST, FURTHEST)
    z, spread, *shape = np.polynomial.polynomial.polyval(held, _polynomials()) * lattice.usable
    variances = np.ones((len(SYMPTOMS), z.shape[1]))
    if lattice.discrete:
        z, variance = _discrete_location(lattice, lattice.probabilities(tilt))
        variances[0] = variance
    centre = _covariate(lattice.centre, 0.01 * np.median(lattice.scale, axis=0))
    width = _covariate(np.log(lattice.scale), 0.01)
    low, high = np.quantile(lattice.centre, [EDGE, 1 - EDGE], axis=0)
    # Ties must stay ties: rounding error in a centre can depend on the draw itself.
    margin = 0.01 * np.median(lattice.scale, axis=0)
    beyond = lattice.centre < low - margin, lattice.centre > high + margin
    edges = [x / np.sqrt(EDGE) for x in beyond]
    order, before = np.argsort(lattice.elements), np.zeros_like(centre)
    before[:, order[1:]] = _covariate(np.nan_to_num(lattice.drawn(lattice.t)), 0)[:, order[:-1]]
    others = [*edges, before]
    if lattice.discrete:
        largest = np.square([centre, width, *others]).max(axis=1)
        variances[[4, 5, 7, 8, 9]] = variance * largest.clip(1, 4)
    products = [z * centre, z * width, spread * width, *(z * each for each in others)]
    return np.stack([z, spread, *shape, *products]).swapaxes(1, 2), variances


def examine_levels(
    lattice: Lattice, uniforms: Array, tilt: Array | float, chains: int, slack: float
) -> Uniformity:
    """Each element alone, and their average. `slack` is the bias that rounding could cause."""
    series, expected = scores_of(lattice, uniforms, tilt)
    count = series.shape[1]
    if count > 1:
        series = np.concatenate([series, series.mean(axis=1, keepdims=True)], axis=1)
        expected = np.column_stack([expected, expected.mean(axis=1) / count])
    found = estimate(series.reshape(*series.shape[:2], chains, -1), 512 if count < 40 else 64)
    rows = series.shape[2]
    # A rare score may look quick only because its long excursions have not happened yet.
    inverse_ess = np.maximum(np.maximum(found.inverse_ess, 1 / rows), found.inverse_ess[0] / 2)
    inverse_ess[1:] *= CAUTION
    error = np.sqrt(np.maximum(found.variance, expected) * inverse_ess)
    df = np.minimum(
        np.where(found.variance > 1e-9, found.df, np.inf), np.maximum(1, 1 / inverse_ess / 4)
    )
    excess = np.maximum(np.abs(found.mean) - slack, 0)
    share = np.array(list(SYMPTOMS.values()))[:, None] * np.ones(1)
    if count > 1:
        share = share * np.append(np.full(count, 0.5 / count), 0.5)
    tests = pd.DataFrame(
        {
            "element": np.tile([*lattice.elements, *[-1] * (count > 1)], len(SYMPTOMS)),
            "symptom": np.repeat(list(SYMPTOMS), series.shape[1]),
            "difference": found.mean.ravel(),
            "error": error.ravel(),
            "p": (2 * special.stdtr(df, -excess / error) / share).ravel(),
        }
    )
    beyond_noise = (found.mean**2 - error**2)[:, :count].sum(axis=0)
    together = count * (found.mean**2 - error**2)[:, -1].sum()
    effect = max(
        beyond_noise.max(),
        together,
        beyond_noise.sum() - 3 * np.sqrt(2 * (error[:, :count] ** 4).sum()),
    )
    return Uniformity(tests, float(effect), float(rows * np.median(inverse_ess[0])))
