"""The chain of every exact sampler: proposals come in batches, and the kept ones become draws."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from truedraw.models import Layout
from truedraw.models.aliases import Array

from ..runtime.chains import run_chains
from ..runtime.compiled import kernel

# `batch(rng, size)` gives that many proposals, a value or a row each, and which were accepted.
type Batch = Callable[[np.random.Generator, int], tuple[Array, Array]]

HOPELESS = 1e-5  # below this acceptance rate a run is refused
TOLERANCE = 1e-5  # a bound may fall short by this share, so one quoted to six digits passes
X = Layout.scalars("x")

_SMALLEST, _LARGEST = 256, 1 << 14  # the largest batch still fits the processor's cache


@kernel
def _take(values: Array, keep: Array, position: int, out: Array) -> tuple[int, int]:
    """Copy kept rows from `position` on until either side runs out. Returns how far both got."""
    row, at = np.uint64(0), np.uint64(position)  # unsigned indices skip the test for negatives
    rows, size, width = np.uint64(len(out)), np.uint64(len(keep)), out.shape[1]
    while row < rows and at < size:
        # Every row is written and only a kept one stays: a branch here would be mispredicted.
        out[row, 0] = values[at, 0]
        if width > 1:
            for column in range(1, width):
                out[row, column] = values[at, column]
        row += np.uint64(keep[at])
        at += np.uint64(1)
    return int(at), int(row)


class _Chain:
    def __init__(self, batch: Batch, rng: np.random.Generator, replaced: bool) -> None:
        self.batch, self.rng, self.replaced = batch, rng, replaced
        self.values, self.accepted = np.empty((0, 1)), np.empty(0, dtype=bool)
        self.position, self.earlier = 0, (0, 0)

    def tally(self) -> tuple[int, int]:
        """Proposals used so far, and how many of them were accepted."""
        accepted = int(np.count_nonzero(self.accepted[: self.position]))
        return self.earlier[0] + self.position, self.earlier[1] + accepted

    def fill(self, out: Array) -> None:
        if not len(out):
            self.batch(np.random.default_rng(0), 2)
            _take(self.values, self.accepted, 0, out)
        while len(out):
            if self.position == len(self.accepted):
                self._next_batch()
            keep = np.ones_like(self.accepted) if self.replaced else self.accepted
            self.position, rows = _take(self.values, keep, self.position, out)
            out = out[rows:]

    def _next_batch(self) -> None:
        proposals, accepted = self.earlier = self.tally()
        if not self.replaced and proposals * HOPELESS > 2 * accepted + 30:
            raise ValueError(
                f"only {accepted} of {proposals:,} proposals were accepted, which is hopeless; do "
                "the proposal's draws follow its own density?"
            )
        size = min(max(proposals // 2, _SMALLEST), _LARGEST)
        values, self.accepted = self.batch(self.rng, size)
        self.values, self.position = values.reshape(size, -1), 0


def require_hope(acceptance: float, cure: str) -> None:
    if not acceptance >= HOPELESS:
        raise ValueError(f"the acceptance rate would be a hopeless {acceptance:.2g}: {cure}")


def run_batches(
    batch: Batch,
    expected: float,
    attrs: Mapping[str, Any],
    layout: Layout = X,
    *,
    replaced: bool = False,
    **options: Any,
) -> xr.DataTree:
    """Independent draws, with the measured acceptance rate beside the `expected` one.

    With `replaced`, the batch has put a draw in the place of each rejected proposal. `options` are
    those of `run_chains`.
    """
    summarise = acceptance(expected, attrs)
    return run_chains(
        lambda rng, _: _Chain(batch, rng, replaced), layout, summarise=summarise, **options
    )


def acceptance(
    expected: float, attrs: Mapping[str, Any]
) -> Callable[[Sequence[Any]], dict[str, Any]]:
    """A summary of chains that each have a `tally()` of proposals and acceptances."""

    def summarise(members: Sequence[Any]) -> dict[str, Any]:
        proposals, accepted = map(sum, zip(*(chain.tally() for chain in members), strict=True))
        return {
            "acceptance_rate": accepted / proposals,
            "expected_acceptance_rate": float(expected),
            "proposals": proposals,
            **attrs,
        }

    return summarise
