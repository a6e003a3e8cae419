"""One fit, made ready for judging: matched, weighted, screened and summarised."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from truedraw.models import Layout, checks

from . import diagnostics, odd_chains, screening
from .forms import Draws
from .labelling import Labelling
from .matching import Dispensable, match
from .screening import Doubt
from .warmup import find_warmup
from .weights import Columns, Weighting, resample

# Brings draws to the reference's conventions, and says in sentences what it did.
type Conversion = Callable[[Draws], tuple[Draws, list[str]]]


@dataclass(frozen=True)
class Fit:
    """`draws` and `summary` leave out `warmup`, of which `set_aside` came from the posterior group.

    `unusable` says why no test can run. `independent` is `draws` without copied chains. `caveats`
    are what was done to the draws that a reader of the verdict must know.
    """

    tree: xr.DataTree
    draws: Draws
    warmup: Draws | None
    summary: pd.DataFrame
    independent: Draws
    set_aside: int = 0
    unusable: str | None = None
    copying: str | None = None
    notes: list[str] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    weighting: Weighting | None = None
    searched: bool = False  # whether the warm-up was found, and not declared
    labelling: Labelling | None = None  # by which exchangeable components were sorted

    @classmethod
    def of(cls, draws: Draws, prob: float = 0.9) -> Self:
        """Draws that need no screening."""
        return cls(xr.DataTree(), draws, None, diagnostics.summarise(draws, prob), draws)

    @property
    def attrs(self) -> Mapping[str, object]:
        return {str(key): value for key, value in self.tree["posterior"].attrs.items()}

    @property
    def columns(self) -> list[str]:
        """The variables, in the order in which they came as far as that is known."""
        given = (
            [str(x).lower() for x in self.tree["posterior"].data_vars] if self.tree.children else []
        )
        place = {name: index for index, name in enumerate(given)}
        return sorted(
            self.draws.layout.shapes, key=lambda name: place.get(name.lower(), len(place))
        )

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

    @cached_property
    def odd_chain(self) -> Doubt | None:
        """A chain that froze, or is unlike the others. Resampled draws have no true chains."""
        if self.weighting or self.unusable:
            return None
        frozen = odd_chains.frozen_chain(self.draws, self.set_aside)
        return frozen or odd_chains.odd_chain(self.draws)

    def spelled(self, spelling: Mapping[str, Any]) -> Self:
        """The same fit, with its elements under other labels."""
        if spelling == (layout := self.draws.layout).spelling:
            return self
        layout = replace(layout, spelling=spelling)
        return replace(
            self,
            draws=Draws(self.draws.values, layout),
            independent=Draws(self.independent.values, layout),
            warmup=self.warmup and Draws(self.warmup.values, layout),
            summary=self.summary.set_axis(layout.labels()),
        )


def prepare(
    tree: xr.DataTree,
    layout: Layout,
    prob: float,
    *,
    warmup: int | None = None,
    rename: Mapping[str, str] | None = None,
    optional: Dispensable = lambda held: (),
    log_weights: Any = None,
    known: Collection[str] = (),
    convert: Conversion = lambda draws: (draws, []),
) -> Fit:
    """`warmup` draws are set aside from each chain; None looks for them, unless they are declared.

    `known` names the reference's variables that are not being compared.
    """
    columns = Columns(tree, [*layout.shapes, *known, *(rename or {})])
    weights, flagged = columns.log_weights(log_weights), columns.warmup()
    posterior = tree["posterior"].to_dataset().drop_vars(columns.used, errors="ignore")
    whole, notes = match(posterior, layout, rename, optional)
    notes += str(tree.attrs.get("notes", "")).splitlines()
    columns.refuse_others(whole)
    declared = _declared_warmup(tree, whole, rename)
    whole, caveats = convert(whole)
    if weights is None and flagged is None:
        whole = _untangled(whole, notes)

    if warmup is None and (flagged is not None or declared or posterior.attrs.get("tuning_steps")):
        warmup = flagged or 0
    length = whole.values.shape[2]
    searched = warmup is None
    if warmup is None:
        warmup = (
            0 if screening.unusable(whole) or weights is not None else find_warmup(whole.values)
        )
        if warmup:
            caveats.append(
                f"The first {warmup:,} of each chain's {length:,} draws look like warm-up, and "
                "were set aside."
            )
    elif (warmup := checks.whole("warmup", warmup, 0)) >= length:
        raise ValueError(f"warmup must be below the chains' length, {length:,}; got {warmup:,}")
    elif warmup:
        caveats.append(f"The first {warmup:,} draws of each chain were set aside as warm-up.")
    draws = Draws(np.ascontiguousarray(whole.values[:, :, warmup:]), whole.layout)
    early = [convert(declared)[0].values] if declared else []
    early += [whole.values[:, :, :warmup]] if warmup else []
    early_draws = Draws(np.concatenate(early, axis=2), whole.layout) if early else None

    weighting = None
    if weights is not None:
        draws, weighting = resample(draws, weights[:, warmup:])
        source = f" by the column {columns.used[0]}" if columns.used else ""
        caveats.append(
            f"The draws were weighted{source}, which leaves {weighting.ess:,.0f} effective ones "
            f"of {weights[:, warmup:].size:,}."
        )
    summary = diagnostics.summarise(draws, prob)
    fit = Fit(
        tree,
        draws,
        early_draws,
        summary,
        draws,
        warmup,
        notes=notes,
        caveats=caveats,
        weighting=weighting,
        searched=searched,
    )
    return _screened(fit)


def _declared_warmup(
    tree: xr.DataTree, draws: Draws, rename: Mapping[str, str] | None
) -> Draws | None:
    if "warmup_posterior" not in tree.children or not tree["warmup_posterior"].sizes.get("draw"):
        return None
    declared = tree["warmup_posterior"].to_dataset()
    alike = set(declared.data_vars) == set(tree["posterior"].data_vars)
    if alike and declared.sizes.get("chain", 1) == draws.values.shape[1]:
        return Draws(match(declared, draws.layout, rename)[0].values, draws.layout)
    return None


def _untangled(draws: Draws, notes: list[str]) -> Draws:
    if screening.unusable(draws) or (count := screening.interleaved(draws.values)) == 1:
        return draws
    rounds = draws.values[:, 0, draws.values.shape[2] % count :].reshape(
        len(draws.values), -1, count
    )
    notes.append(f"The one chain holds {count} chains in turn, so it was split into them.")
    return Draws(np.ascontiguousarray(rounds.swapaxes(1, 2)), draws.layout)


def _screened(fit: Fit) -> Fit:
    draws = fit.draws
    if unusable := screening.unusable(draws) or (fit.weighting and fit.weighting.problem):
        return replace(fit, unusable=unusable)
    kept, chains = screening.distinct_chains(draws.values), draws.values.shape[1]
    if len(kept) < chains:
        copying = (
            f"{chains - len(kept)} of the {chains} chains copy another or move in step with it, "
            "as when all chains get one seed"
        )
        fit = replace(fit, independent=Draws(draws.values[:, kept], draws.layout), copying=copying)
    if screening.repeats_itself(fit.independent.values):
        unusable = (
            "long stretches of the draws are copies of others, as when a block is repeated or the "
            "same seed is set again. Seed once, and give each chain its own stream"
        )
        return replace(fit, unusable=unusable)
    return fit
