"""A difference as something to picture: a share of the draws, or a correlation, on each side."""

import itertools

import numpy as np

from truedraw.models.aliases import Array

from . import scores
from .binning import BinnedDraws
from .scores import LEVELS, LOCATION

_ONE_SD = [9, 13, 17]  # of `LEVELS`: one sd below the median, the median, and one above


def one_sd_quantiles(binned: BinnedDraws, row: int) -> tuple[Array, Array]:
    """Those of the draws, and those of the reference."""
    return np.quantile(binned.values[row], LEVELS[_ONE_SD]), binned.cuts[row, _ONE_SD]


def worst_region(binned: BinnedDraws, row: int, values: Array) -> tuple[float, float, str]:
    """The draws' and the reference's share of the interval where they disagree most."""
    cuts = binned.cuts[row]
    own = scores.shares(scores.to_bins(values[None], cuts[None]))[0]
    here, there = (np.append(0, np.cumsum(x)) for x in (own, binned.probabilities[row]))
    low, high = np.triu_indices(len(here), 1)
    here, there = here[high] - here[low], there[high] - there[low]
    gap = np.abs(np.arcsin(np.sqrt(here.clip(0, 1))) - np.arcsin(np.sqrt(there.clip(0, 1))))
    # A tail is easier to picture than an interval, and a small share than its complement.
    tail = (low == 0) | (high == scores.BINS)
    best = int((gap * np.where(tail, 1.1, 1) * np.where(there < 0.6, 1, 0.5)).argmax())
    ends = np.concatenate([[-np.inf], cuts, [np.inf]])[[low[best], high[best]]]
    spread = max(cuts[-1] - cuts[1], 1e-300)
    digits = 3 + int(np.log10(1 + min(np.abs(cuts[1:]).max() / spread, 1e12)))
    first, last = (f"{end:.{digits}g}" for end in ends)
    if ends[0] == -np.inf:
        region = f"lie {'below' if high[best] == 1 else 'at or below'} {last}"
    elif ends[1] == np.inf:
        region = f"lie above {first}"
    else:
        region = f"are {last}" if first == last else f"lie above {first} and up to {last}"
    return float(here[best]), float(there[best]), region


def with_right_marginal(binned: BinnedDraws, row: int) -> Array:
    """A row's draws, each moved to the reference's bin of its own rank."""
    values, cuts = binned.values[row], binned.cuts[row]
    ordered = np.sort(values, axis=None)
    ranks = (ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / 2
    bins = binned.probabilities[row].cumsum().searchsorted(ranks / values.size)
    return np.asarray(np.append(cuts, np.inf)[np.minimum(bins, len(cuts))])


def _scores(binned: BinnedDraws, rows: tuple[int, ...], kinds: tuple[int, ...]) -> list[Array]:
    """For the draws, and for any sample of the reference."""
    return [
        np.array([binned.tables[r, bins[r].ravel(), k] for r, k in zip(rows, kinds, strict=True)])
        for bins in (binned.bins, binned.sample)
        if bins is not None
    ]


def correlations(binned: BinnedDraws, rows: tuple[int, ...]) -> tuple[float, float]:
    """Of the Normal scores."""
    with np.errstate(all="ignore"):
        found = [
            np.nan_to_num(np.corrcoef(z)[0, 1]) for z in _scores(binned, rows, (LOCATION,) * 2)
        ]
    return float(found[0]), float(found[1]) if found[1:] else 0.0


def worst_corner(
    binned: BinnedDraws, rows: tuple[int, ...], kinds: tuple[int, ...]
) -> tuple[float, float, str]:
    """The shares of the event, such as "a is high and b is far out", on which they differ most."""
    own, *other = (z > 0 for z in _scores(binned, rows, kinds))
    corners = []
    for signs in itertools.product((True, False), repeat=len(rows)):
        met = [side == np.array(signs)[:, None] for side in (own, *other)]
        there = met[1].all(axis=0).mean() if other else met[0].mean(axis=1).prod()
        corners.append((float(met[0].all(axis=0).mean()), float(there), signs))
    here, there, signs = max(corners, key=lambda x: abs(np.sqrt(x[0]) - np.sqrt(x[1])))
    words = {True: ("low", "high"), False: ("central", "far out")}
    parts = [
        f"{binned.labels[row]} is {words[kind == LOCATION][sign]}"
        for row, kind, sign in zip(rows, kinds, signs, strict=True)
    ]
    return here, there, " while ".join([parts[0], " and ".join(parts[1:])])
