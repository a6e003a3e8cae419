"""Whether Markov chains have mixed, at a cost that does not grow with their length.

A quick screen of every element picks the few that look worst, and ArviZ examines those.
"""

import math
import warnings
from collections.abc import Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special

from truedraw.models import Layout
from truedraw.models.aliases import Array, Values

LEAST_ESS, LEAST_ESS_A_CHAIN = 400, 100  # Vehtari and others (2021), as PyMC applies it
LEAST_ESS_A_DRAW = 0.25  # so that a short run is not faulted for being short
FEWEST_DRAWS = 20  # a chain, below which the diagnostics say nothing
MOST_DRAWS = 1000  # a chain; of more, an evenly spaced set is examined
MOST_SCREENED, FEWEST_SCREENED_DRAWS = 4_000_000, 250  # values, and draws a chain
BATCHES, PIVOT_DRAWS, EXAMINED = 8, 64, 6
APART_ESS, APART_ESS_WITHIN = 20, 80
ROUNDING = 1e-14  # as a share of a value: its last two digits
CLEARLY_ENOUGH = 2.5  # times the ESS that is needed, at which the screen's word is taken


class ConvergenceWarning(RuntimeWarning):
    """Chains have not mixed, or an iteration has not converged, so the result is not an answer."""


@dataclass(frozen=True)
class Mixing:
    """The worst elements' figures, and their places in the layout. Some may have `frozen`.

    `ess_within` leaves out how far the chains' centres lie from one another.
    """

    needed: float
    ess: float = math.inf
    slowest: int = 0
    r_hat: float = 1.0  # the highest that is past its limit, or else 1
    furthest_apart: int = 0
    ess_of_spread: float = math.inf
    ess_within: float = math.inf
    frozen: str | None = None

    @property
    def is_usable(self) -> bool:
        return self.ess >= self.needed and self.r_hat == 1 and self.frozen is None

    @property
    def are_apart(self) -> bool:
        """Whether the chains each mix, but in separate places. Longer ones would not meet."""
        return bool(self.ess < APART_ESS and APART_ESS_WITHIN <= self.ess_within < math.inf)

    def problems(self, layout: Layout) -> list[str]:
        found = [f"{self.frozen} never moved"] if self.frozen else []
        if self.r_hat > 1:
            label = _label(layout, self.furthest_apart)
            found.append(f"the chains have not mixed (R-hat {self.r_hat:.3g} for {label})")
        if self.ess < self.needed:
            found.append(f"{_label(layout, self.slowest)} has only {self.ess:.0f} effective draws")
        return found


def _label(layout: Layout, element: int) -> str:
    return layout.labels()[element]


def warn_of(problems: list[str]) -> None:
    """On behalf of the caller's caller."""
    if problems:
        warnings.warn(
            f"these draws should not be used: {'; '.join(problems)}. More draws may help, unless "
            "the chains sit in separate modes, such as a mixture's labellings",
            ConvergenceWarning,
            stacklevel=3,
        )


def unwarned() -> AbstractContextManager[None]:
    """For a caller that judges or reports the mixing itself."""
    return warnings.catch_warnings(action="ignore", category=ConvergenceWarning)


def r_hat_limit(chains: int, ess: Any) -> Any:
    """Short chains in number raise R-hat by chance, so the usual 1.01 gets that much slack."""
    return np.minimum(1.1, 1.01 + 2 * chains / ess)


def assess(values: Values, must_move: Collection[str] = (), needed: float | None = None) -> Mixing:
    """For arrays shaped (chain, draw, ...), in the layout's order."""
    chains, draws = next(iter(values.values())).shape[:2]
    if needed is None:
        needed = min(LEAST_ESS, LEAST_ESS_A_CHAIN * chains, LEAST_ESS_A_DRAW * chains * draws)
    if draws < FEWEST_DRAWS:
        return Mixing(needed)
    flat = {name: _spaced(x, MOST_DRAWS) for name, x in values.items()}
    flat = {name: x.reshape(*x.shape[:2], math.prod(x.shape[2:])) for name, x in flat.items()}
    ends = np.cumsum([0, *(x.shape[2] for x in flat.values())])
    count = max(FEWEST_SCREENED_DRAWS, MOST_SCREENED // (chains * max(ends[-1], 1)))
    rough = _rough_ess(np.concatenate([_spaced(x, count) for x in flat.values()], axis=2))
    for name in (name for name in flat if name in must_move and flat[name].size):
        if _is_still(_spaced(flat[name], PIVOT_DRAWS)) and _is_still(values[name]):
            return Mixing(needed, frozen=name)
    worst = np.argsort(rough)[:EXAMINED]
    if not len(worst := worst[rough[worst] < CLEARLY_ENOUGH * needed]):
        return Mixing(needed)
    arrays, owners = list(flat.values()), ends.searchsorted(worst, "right") - 1
    series = [arrays[owner][..., i - ends[owner]] for owner, i in zip(owners, worst, strict=True)]
    return _examined(np.array(series, dtype=float), worst, needed)


def _is_still(values: Array) -> bool:
    """In every chain and element, but for rounding error, in which a chain can be trapped."""
    return bool((np.ptp(values, axis=1) <= ROUNDING * np.abs(values[:, 0])).all())


def _spaced(values: Array, most: int) -> Array:
    return values[:, :: math.ceil(values.shape[1] / most)]


def _rough_ess(values: Array) -> Array:
    """From how often each batch lies above, below and far from the median; inf for a constant."""
    chains, draws, size = values.shape
    length = draws // (batches := min(BATCHES, draws // 4))
    grouped = values[:, : batches * length].reshape(chains * batches, length, size)
    sample = grouped[:, :: max(1, len(grouped) * length // PIVOT_DRAWS)]
    ordered = np.sort(sample.reshape(len(sample) * sample.shape[1], size), axis=0)
    low, middle, high = (ordered[len(ordered) * quarter // 4] for quarter in (1, 2, 3))
    found = np.full(size, np.inf)
    for marks in grouped > middle, grouped < middle, (grouped < low) | (grouped > high):
        shares = marks.sum(axis=1, dtype=np.int16) / length
        mean, variance = shares.mean(axis=0), shares.var(axis=0, ddof=1)
        with np.errstate(all="ignore"):
            ess = np.minimum(len(shares) * mean * (1 - mean) / variance, 10 * chains * draws)
        found = np.fmin(found, ess)
    return found


def _examined(series: Array, elements: Array, needed: float) -> Mixing:
    halves = split(series)
    with np.errstate(all="ignore"):
        bulk, folded = bulk_and_folded(halves, np.median(halves, axis=(1, 2)))
        centred = (
            bulk
            - bulk.reshape(len(bulk), -1, 2, bulk.shape[2])
            .mean(axis=(2, 3))
            .repeat(2, 1)[..., None]
        )
        ess, of_spread, within = np.nan_to_num(
            ess_of(np.stack([bulk, folded, centred])), nan=np.inf
        )
        r_hat = r_hat_of(bulk, folded)
        r_hat = np.where(r_hat > r_hat_limit(series.shape[1], ess), r_hat, 1.0)
    slowest, furthest = elements[ess.argmin()], elements[r_hat.argmax()]
    return Mixing(needed, ess.min(), slowest, r_hat.max(), furthest, of_spread.min(), within.min())


def split(values: Array) -> Array:
    """Each chain of (element, chain, draw) as two halves."""
    half = values.shape[2] // 2
    if values.shape[2] % 2:
        values = np.delete(values, half, axis=2)
    return values.reshape(len(values), -1, half)


def bulk_and_folded(halves: Array, medians: Array) -> tuple[Array, Array]:
    """The normal scores of the draws, and of their distances from the median."""
    return _normal_scores(halves), _normal_scores(np.abs(halves - medians[:, None, None]))


def ess_of(halves: Array) -> Array:
    from arviz_stats.base import array_stats

    return np.asarray(array_stats.ess(halves, method="identity"))


def r_hat_of(bulk: Array, folded: Array) -> Array:
    from arviz_stats.base import array_stats

    return np.asarray(np.fmax(*(array_stats.rhat(x, method="identity") for x in (bulk, folded))))


@lru_cache(maxsize=2)
def _blom_scores(count: int) -> Array:
    return np.asarray(special.ndtri((np.arange(1, count + 1) - 3 / 8) / (count + 1 / 4)))


def _normal_scores(values: Array) -> Array:
    """Rank normalisation within each row, with ties at their average rank."""
    flat = values.reshape(len(values), -1)
    count, result = flat.shape[1], np.empty_like(flat)
    for row, out in zip(flat, result, strict=True):
        order = row.argsort()
        ordered = row[order]
        edges = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]))
        if len(edges) > count:
            out[order] = _blom_scores(count)
        else:
            ranks = (edges[:-1] + edges[1:] + 1) / 2
            out[order] = special.ndtri((ranks - 3 / 8) / (count + 1 / 4)).repeat(np.diff(edges))
    return result.reshape(values.shape)
