"""Single chains that froze or went their own way, which pooled tests and R-hat dilute."""

import numpy as np
from scipy import special

from truedraw.models.aliases import Array

from .blocks import row_blocks
from .forms import Draws
from .screening import Doubt, standardised
from .standard_errors import estimate

FROZEN_DRAWS, FROZEN_SHARE = 100, 0.05  # the shortest stay, and share of a chain, that is a freeze
FROZEN_RATIO = 20  # and how many times as long as nearly all other stays
FALSE_DOUBTS = 1e-4  # the chance that right chains seem to hold an odd one
SKEW_ALLOWANCE = 1.3  # on the critical value, as one long excursion skews a chain's mean
LEAST_GAP = 0.1  # in sds; a chain nearer than this to the others does no harm


def frozen_chain(draws: Draws, skipped: int) -> Doubt | None:
    """`skipped` draws were set aside before these."""
    length = draws.values.shape[2]
    shortest = max(FROZEN_DRAWS, int(FROZEN_SHARE * length))
    marks = draws.values[:, :, :: shortest // 2]  # any freeze holds two marks in a row
    for row in np.flatnonzero((marks[..., 1:] == marks[..., :-1]).any(axis=(1, 2))):
        values = draws.values[row]
        starts = np.flatnonzero(np.diff(values, axis=1, prepend=np.nan) != 0)
        stays = np.diff(starts, append=values.size)
        long = np.flatnonzero(
            (stays >= shortest) & (stays > FROZEN_RATIO * np.quantile(stays, 0.9))
        )
        # A discrete variable may rest long on a common value, but it also comes back to it.
        held = values.ravel()[starts]
        frozen = [i for i in long[:64] if np.sum(held == held[i]) <= len(long)]
        if frozen:
            chain, draw = divmod(int(starts[frozen[0]]), length)
            others = sorted({int(starts[i]) // length + 1 for i in frozen} - {chain + 1})
            problem = (
                f"chain {chain + 1} froze at draw {skipped + draw + 1:,}, with "
                f"{draws.layout.labels()[row]} at {held[frozen[0]]:.6g} for "
                f"{stays[frozen[0]]:,} draws"
            )
            if others:
                names = ", ".join(map(str, others[:8]))
                problem += f" (so did chain{'s' * (len(others) > 1)} {names})"
            advice = (
                "Look there for a NaN or infinite log density, or a proposal that cannot leave."
            )
            return Doubt(problem, advice)
    return None


def odd_chain(draws: Draws) -> Doubt | None:
    """The chain furthest from the others in level or spread, if that is beyond chance."""
    rows, chains, _ = draws.values.shape
    if chains < 3:
        return None
    parts = [_gaps(draws.values[block]) for block in row_blocks(draws.values, 5e5)]
    gaps, errors, df = (np.concatenate(each, axis=1) for each in zip(*parts, strict=True))
    critical = -SKEW_ALLOWANCE * special.stdtrit(df, FALSE_DOUBTS / (4 * rows * chains))
    excess = np.where(np.abs(gaps) > LEAST_GAP, np.abs(gaps) / errors / critical, 0)
    kind, row, chain = np.unravel_index(excess.argmax(), excess.shape)
    if excess.max() <= 1:
        return None
    how = [("lower", "higher"), ("narrower", "wider")][kind][int(gaps[kind, row, chain] > 0)]
    problem = f"chain {chain + 1} is unlike the others: its {draws.layout.labels()[row]} is {how}"
    return Doubt(problem, "Look at that chain's start, seed and data, and at its trace.")


def _gaps(values: Array) -> tuple[Array, Array, Array]:
    """For (level or spread, row, chain): the gap from the typical chain, its error and df."""
    z = standardised(values)
    each = estimate(np.stack([z, np.abs(z)])[..., None, :], 64)
    gaps = each.mean - np.median(each.mean, axis=-1, keepdims=True)
    # The odd chain's own error would hide a change in mid-run, and a rare value gives most none.
    typical = np.median(each.error_variance, axis=-1, keepdims=True)
    between = np.square(1.5 * np.median(np.abs(gaps), axis=-1, keepdims=True))
    variance = np.maximum(typical, between) * (1 + 1.6 / values.shape[1])
    common = (z == 0).mean(axis=(1, 2))[:, None] > 0.8
    df = np.median(each.df, axis=-1, keepdims=True) * values.shape[1] / 2
    return gaps, np.where(common | (variance == 0), np.inf, np.sqrt(variance)), df
