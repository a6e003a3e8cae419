"""One fit, made ready for judging: matched, screened and summarised."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import xarray as xr

from truedraw.models import Layout, checks

from . import diagnostics, screening
from .forms import Draws
from .matching import match
from .warmup import find_warmup


@dataclass(frozen=True)
class Fit:
    """`draws` and `summary` leave out `warmup`, of which `set_aside` came from the posterior group.

    `unusable` says why no test can run. `independent` is `draws` without copied chains.
    """

    tree: xr.DataTree
    draws: Draws
    warmup: Draws | None
    summary: pd.DataFrame
    independent: Draws
    set_aside: int
    unusable: str | None = None
    copying: str | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def attrs(self) -> Mapping[str, object]:
        return {str(key): value for key, value in self.tree["posterior"].attrs.items()}

    @property
    def ess(self) -> float:
        share = self.independent.values.shape[1] / self.draws.values.shape[1]
        return max(1.0, diagnostics.least_ess(self.summary) * share)

    def problems(self, least_ess: float) -> list[str]:
        """Whatever the draws alone show to be wrong with them."""
        if self.unusable:
            return [self.unusable]
        mixing = diagnostics.mixing_problems(self.summary, self.draws.values.shape[1], least_ess)
        return [self.copying, *mixing] if self.copying else mixing


def prepare(
    tree: xr.DataTree,
    layout: Layout,
    prob: float,
    *,
    warmup: int | None = None,
    rename: Mapping[str, str] | None = None,
    optional: Collection[str] = (),
) -> Fit:
    """`warmup` draws are set aside from each chain; None looks for them."""
    whole, notes = match(tree["posterior"].to_dataset(), layout, rename, optional)
    notes += str(tree.attrs.get("notes", "")).splitlines()
    if not screening.unusable(whole) and (count := screening.interleaved(whole.values)) > 1:
        rounds = whole.values[:, 0, whole.values.shape[2] % count :].reshape(
            len(whole.values), -1, count
        )
        whole = Draws(np.ascontiguousarray(rounds.swapaxes(1, 2)), whole.layout)
        notes.append(f"The one chain holds {count} chains in turn, so it was split into them.")
    length = whole.values.shape[2]
    if warmup is None:
        warmup = 0 if screening.unusable(whole) else find_warmup(whole.values)
        if warmup:
            notes.append(
                f"The first {warmup:,} draws of each chain look like warm-up, and were set aside."
            )
    elif (warmup := checks.whole("warmup", warmup, 0)) >= length:
        raise ValueError(f"warmup must be below the chains' length, {length:,}; got {warmup:,}")
    elif warmup:
        notes.append(f"The first {warmup:,} draws of each chain were set aside as warm-up.")
    draws = Draws(np.ascontiguousarray(whole.values[:, :, warmup:]), whole.layout)

    early = [whole.values[:, :, :warmup]] if warmup else []
    if "warmup_posterior" in tree.children and tree["warmup_posterior"].sizes.get("draw"):
        declared = tree["warmup_posterior"].to_dataset()
        alike = set(declared.data_vars) == set(tree["posterior"].data_vars)
        if alike and declared.sizes.get("chain", 1) == whole.values.shape[1]:
            early.insert(0, match(declared, whole.layout, rename)[0].values)
    early_draws = Draws(np.concatenate(early, axis=2), whole.layout) if early else None

    summary = diagnostics.summarise(draws, prob)
    if unusable := screening.unusable(draws):
        return Fit(tree, draws, early_draws, summary, draws, warmup, unusable, notes=notes)
    kept, chains = screening.distinct_chains(draws.values), draws.values.shape[1]
    independent, copying = draws, None
    if len(kept) < chains:
        independent = Draws(draws.values[:, kept], draws.layout)
        copying = (
            f"{chains - len(kept)} of the {chains} chains copy another or move in step with it, "
            "as when all chains get one seed"
        )
    if screening.repeats_itself(independent.values):
        unusable = (
            "long stretches of the draws are copies of others, as when a block is repeated or the "
            "same seed is set again. Seed once, and give each chain its own stream"
        )
    return Fit(tree, draws, early_draws, summary, independent, warmup, unusable, copying, notes)
