"""Draws binned at the reference's quantiles, and the scores that each bin carries.

Bounded scores of bins have known means under any reference. So heavy tails, discrete variables
and any location or scale need no special case, and no CDF is evaluated draw by draw.
"""

import numpy as np
from scipy import special

from truedraw.models.aliases import Array

from ..draws.blocks import row_blocks
from ..draws.standard_errors import SeriesMeans, batch_starts, long_run

# Cuts at these probabilities are a quarter sd apart for a Normal. The first has no mass below it
# unless the reference is discrete, where it sets the lowest common value apart from rarer ones.
LEVELS = np.append(0.0, special.ndtr(np.linspace(-3, 3, 25)))
BINS = len(LEVELS) + 1
SYMPTOMS = "location", "spread", "skew", "kurtosis", "shape", "shape", "left tail", "right tail"
LOCATION, SPREAD, FIRST_TAIL = 0, 1, 6
TAIL = 2.25  # normal score at which a tail begins: 1.2% lies beyond
_CACHED = 1 << 16  # values


def to_bins(values: Array, cuts: Array) -> Array:
    """The bin of every value; each row of `values` has its row of `cuts`."""
    flat = values.reshape(len(values), -1)
    bins = np.zeros(flat.shape, np.uint8)
    # Counting the cuts below, on blocks that stay in cache, is four times as fast as bisection.
    for rows in row_blocks(flat, _CACHED):
        for start in range(0, flat.shape[1], _CACHED):
            block = rows, slice(start, start + _CACHED)
            these, counts = flat[block], bins[block]
            for cut in cuts[rows].T:
                counts += (these > cut[:, None]).view(np.uint8)
    return bins.reshape(values.shape)


def shares(bins: Array) -> Array:
    """Each row's share of draws in every bin."""
    return np.array([np.bincount(row.ravel(), minlength=BINS) / row.size for row in bins])


def score_tables(probabilities: Array) -> Array:
    """Scores (row, bin, symptom) with mean 0 and variance 1 under these bin probabilities.

    A score that a coarse reference cannot tell from an earlier one is zero throughout.
    """
    p = probabilities
    upper = np.clip(p.cumsum(axis=1), 0, 1)
    lower = np.clip(upper - p, 0, 1)
    middle = np.clip((lower + upper) / 2, 5e-4, 1 - 5e-4)
    bell = np.exp(-(special.ndtri(np.stack([lower, upper])) ** 2) / 2) / np.sqrt(2 * np.pi)
    z = np.where(p > 1e-9, (bell[0] - bell[1]) / np.maximum(p, 1e-9), special.ndtri(middle))
    held, u = np.clip(z, -2.5, 2.5), 2 * middle - 1
    raw = [z, held**2, held**3, held**4, u**5, u**6, z < -TAIL, z > TAIL]

    def mean(values: Array) -> Array:
        return np.asarray((p * values).sum(axis=1, keepdims=True))

    tables: list[Array] = []
    for index, score in enumerate(raw):
        score = score - mean(score)
        for earlier in tables if index < FIRST_TAIL else ():
            score = score - mean(score * earlier) * earlier
        sd = np.sqrt(mean(score**2))
        # Against a constant, the location score still shows draws that are anywhere else.
        flat = score if index == LOCATION else 0.0
        tables.append(np.where(sd > 1e-6, score / np.maximum(sd, 1e-6), flat))
    return np.stack(tables, axis=-1)


def look_up(bins: Array, tables: Array, symptom: int) -> Array:
    """One score of every draw."""
    series = np.empty(bins.shape, np.float32)
    for row, table in enumerate(tables[:, :, symptom].astype(np.float32)):
        table.take(bins[row], out=series[row], mode="clip")
    return series


def score_estimates(bins: Array, tables: Array) -> SeriesMeans:
    """The mean of every score (row, symptom), through each batch's histogram."""
    _, chains, draws = bins.shape
    starts = batch_starts(chains, draws, 2048 if len(bins) <= 40 else 256)
    sizes = np.tile(np.diff(starts, append=draws), chains)
    slot = np.repeat(np.arange(sizes.size) * BINS, sizes)
    parts = []
    for block in row_blocks(bins, 2e5):
        table = tables[block]
        counts = np.array(
            [np.bincount(slot + row.ravel(), minlength=sizes.size * BINS) for row in bins[block]],
            dtype=float,
        ).reshape(len(table), -1, BINS)
        means = (table.mT @ counts.mT / sizes).reshape(len(table), len(SYMPTOMS), chains, -1)
        share = counts.sum(axis=1)[..., None] / slot.size
        mean = (share * table).sum(axis=1)
        variance = (share * (table - mean[:, None]) ** 2).sum(axis=1)
        parts.append(SeriesMeans(mean, variance, *long_run(means)))
    return SeriesMeans.joined(parts)
