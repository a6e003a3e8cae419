"""The search for warm-up that was left in the draws."""

import numpy as np

from truedraw.models.aliases import Array

from .blocks import row_blocks
from .screening import standardised
from .standard_errors import batch_means, batch_starts, long_run

MARGIN = 3.0  # standard errors, over the largest that chance gives among the stretches tried
STRETCHES = 40  # about as many independent ones as are tried for each parameter
TAIL_FACTOR = 2.5  # a transient's tail outlasts the stretch in which it shows most
LEAST_VARIANCE = 1e-4  # of a score, so that a nearly constant second half proves nothing


def find_warmup(values: Array) -> int:
    """How many draws at the start of every chain are unlike the second half; at most half.

    The reference plays no part, so the search cannot shop for a favourable verdict.
    """
    threshold = MARGIN + np.sqrt(2 * np.log(STRETCHES * len(values)))
    found = max(
        max(_far_start(values[block]), _different_start(values[block], threshold))
        for block in row_blocks(values, 5e5)
    )
    return min(found, values.shape[2] // 2)


def _far_start(values: Array) -> int:
    """For a start far outside the later range: twice the time until the chain arrives."""
    half = values.shape[2] // 2
    low, high = values[:, :, half:].min(axis=(1, 2)), values[:, :, half:].max(axis=(1, 2))
    first, width = values[:, :, 0].T, high - low
    found = 0
    for chain, row in np.argwhere((first < low - width) | (first > high + width)):
        side = values[row, chain] > np.median(values[row, :, half:])
        crossed = np.flatnonzero(side != side[0])
        found = max(found, 2 * int(crossed[0]) if crossed.size else half)
    return found if np.any(width > 0) else 0


def _different_start(values: Array, threshold: float) -> int:
    """The end of a first stretch whose level or spread differs beyond doubt from the last half."""
    _, chains, length = values.shape
    z = standardised(values)
    starts = batch_starts(chains, length, 512 if len(values) <= 40 else 256)
    means = np.concatenate([batch_means(z, starts), batch_means(np.abs(z), starts)])
    half = len(starts) // 2
    late = means[..., half:]
    error_variance, df = long_run(late)
    excess = (means[..., :half] - late.mean(axis=(1, 2), keepdims=True)).mean(axis=1)
    share = np.arange(1, half + 1) / late.shape[2]
    error = np.sqrt((error_variance[:, None] + LEAST_VARIANCE / late[0].size) * (1 / share + 1))
    strength = np.abs(excess.cumsum(axis=1) / np.arange(1, half + 1)) / error
    # An error that is itself uncertain needs a higher threshold, as under Student's t.
    limit = np.sqrt(df * np.expm1(np.minimum(threshold**2 / df, 2)))
    varies = late.std(axis=(1, 2)) > 0
    ends = strength.argmax(axis=1)[(strength.max(axis=1) > np.maximum(limit, threshold)) & varies]
    return int(TAIL_FACTOR * starts[ends.max() + 1]) if ends.size else 0
