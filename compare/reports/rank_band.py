"""How far each chain's ranks stray from the pool's, and how far chance would take them."""

import numpy as np
from scipy import special

from truedraw.models.aliases import Array

LEVELS = np.linspace(0, 1, 41)
BATCHES = 12  # a chain


def rank_excess(chains: Array, alpha: float) -> tuple[Array, Array]:
    """Each chain's ECDF less the pool's at its `LEVELS` quantiles, and a band's half-width.

    Mixed chains leave the band anywhere with probability at most `alpha`, by Bonferroni's bound.
    Its variance comes from batches within chains: the usual ESS falls as chains disagree, which
    would widen the band just when they should leave it. Needs two chains of two draws.
    """
    count, batches = len(chains), min(BATCHES, chains.shape[1])
    size = chains.shape[1] // batches
    rows = np.sort(chains[:, -batches * size :].reshape(-1, size))
    cuts = np.sort(rows, axis=None)[np.rint(LEVELS * (rows.size - 1)).astype(int)]
    below = np.reshape([row.searchsorted(cuts, "right") for row in rows], (count, batches, -1))
    below = below / size
    pooled = below.mean(axis=(0, 1))
    independent, found = pooled * (1 - pooled) / size, below.var(axis=1, ddof=1).mean(axis=0)
    # A tail may look quick only because few draws fell in it, so none is trusted to beat the rest.
    slowness = max(1.0, found.sum() / (independent.sum() or 1))
    variance = np.maximum(found, slowness * independent) / batches * (count - 1) / count
    tests = count * (len(LEVELS) - 2)
    reach = -special.stdtrit(count * (batches - 1), alpha / (2 * tests))
    return below.mean(axis=1) - pooled, reach * np.sqrt(variance)
