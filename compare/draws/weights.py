"""Columns that change what the draws mean: weights, warm-up flags, and those that are refused."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from truedraw.models.aliases import Array

from .forms import Draws, chain_and_draw_first

HEAVY_TAIL = 0.7  # the Pareto k past which weighted means converge too slowly to be of use
EVEN_WEIGHTS = 0.9  # share of effective draws above which k describes only harmless detail

_LOG_WEIGHT = re.compile(r"(log|ln)(importance)?(weights?|wt?)|lw")
_WEIGHT = re.compile(r"(importance|normali[sz]ed|sample|particle)?weights?|wt|multiplicity")
_WARMUP = re.compile(r"(is|in)?(warmup|burnin|tune|tuning)")
_ACCEPTED = re.compile(r"(is)?accept(ed)?")
_TEMPERATURE = re.compile(r"(inv|inverse)?temp(erature)?")


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def changes_meaning(name: str) -> bool:
    """Whether a column's name marks it as weights or as flags of warm-up."""
    return any(pattern.fullmatch(_plain(name)) for pattern in (_LOG_WEIGHT, _WEIGHT, _WARMUP))


class Columns:
    """The scalar columns beside the draws that are no variable of the reference."""

    def __init__(self, tree: xr.DataTree, variables: Collection[str]) -> None:
        groups = [tree[name] for name in ("sample_stats", "posterior") if name in tree.children]
        taken, posterior = {name.lower() for name in variables}, tree["posterior"]
        self.shape = posterior.sizes.get("chain", 1), posterior.sizes.get("draw", 0)
        self.values = {
            str(name): chain_and_draw_first(column).to_numpy().astype(float)
            for group in groups
            for name, column in group.data_vars.items()
            if str(name).lower() not in taken
            and set(column.dims) - {"chain"} == {"draw"}
            and column.dtype.kind in "biuf"
            and column.size == np.prod(self.shape)
        }
        self.used: list[str] = []

    def _find(self, pattern: re.Pattern[str]) -> str | None:
        found = (x for x in self.values if pattern.fullmatch(_plain(x)))
        return next(found, None)

    def log_weights(self, given: Any) -> Array | None:
        """`given` is an array, a column's name, False for no weights, or None to look for them."""
        if given is False:
            return None
        if isinstance(given, str):
            if (name := given if given in self.values else given.strip("._")) not in self.values:
                raise ValueError(f"the draws have no column {given} to take log weights from")
        elif given is not None:
            return _validated("log_weights", given, self.shape)
        elif not (name := self._find(_LOG_WEIGHT) or self._find(_WEIGHT) or ""):
            return None
        self.used.append(name)
        values = self.values[name]
        if given is None and not self._find(_LOG_WEIGHT):
            if (values < 0).any():
                raise ValueError(
                    f"the column {name} has negative values, so it holds no weights. If they are "
                    f"logs, say --log-weights {name}; if it is something else, --log-weights none"
                )
            with np.errstate(divide="ignore"):
                values = np.log(values)
        return _validated(name, values, self.shape)

    def warmup(self) -> int | None:
        """The number of rows that a column of flags marks as warm-up."""
        name = self._find(_WARMUP)
        if name is None or not np.isin(flags := self.values[name], (0, 1)).all():
            return None
        if (np.diff(flags, axis=1) > 0).any():
            raise ValueError(
                f"the column {name} marks warm-up in mid-chain; add a chain column, or drop those "
                "rows"
            )
        self.used.append(name)
        return int(flags.sum(axis=1).max())

    def refuse_others(self, draws: Draws) -> None:
        if (name := self._find(_TEMPERATURE)) and np.ptp(self.values[name]) > 0:
            raise ValueError(
                f"the column {name} varies, so these look like tempered draws. Keep only the rows "
                "at temperature 1, or drop that column if it means something else"
            )
        if (name := self._find(_ACCEPTED)) and set(np.unique(self.values[name])) == {0, 1}:
            # A chain repeats some value where it rejected, be the flag on that row or the last.
            stays, rejected = np.diff(draws.values, axis=2) == 0, self.values[name] == 0
            repeated = [stays[:, x].mean(axis=1) for x in (rejected[:, 1:], rejected[:, :-1])]
            if rejected[:, 1:-1].any() and np.max(repeated) < 0.9:
                raise ValueError(
                    f"the rows where {name} is false hold new values, so they look like rejected "
                    "proposals. Save the chain's state, or keep only the accepted rows of a "
                    "rejection sampler; or drop that column if it means something else"
                )


def _validated(name: str, values: Any, shape: tuple[int, int]) -> Array:
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be real numbers: {error}") from None
    if array.shape not in (shape, (shape[0] * shape[1],)):
        raise ValueError(f"{name} must be one a draw, shaped {shape}; got {array.shape}")
    if not (array < np.inf).all() or array.max() == -np.inf:
        raise ValueError(f"the weights in {name} must be finite, and not all zero")
    return array.reshape(shape)


@dataclass(frozen=True)
class Weighting:
    """`ess` is (sum w)² / sum w², and `pareto_k` the tail index of the weights."""

    ess: float
    pareto_k: float
    count: int

    @property
    def problem(self) -> str | None:
        if not self.pareto_k > HEAVY_TAIL or self.ess > EVEN_WEIGHTS * self.count:
            return None
        return (
            f"the weights' tail is too heavy (Pareto k {self.pareto_k:.2f}, above {HEAVY_TAIL}), "
            "so a few draws decide everything. Check the weights, or use a wider proposal"
        )


def resample(draws: Draws, log_weights: Array) -> tuple[Draws, Weighting]:
    """Each draw repeated in place, in proportion to its weight.

    That is what a chain does when it rejects, so the usual standard errors allow for the weights.
    """
    from arviz_stats.base import array_stats

    weights = np.exp(log_weights - log_weights.max()).ravel()
    positions = (np.arange(weights.size) + 0.5) * weights.mean()
    picked = np.minimum(weights.cumsum().searchsorted(positions), weights.size - 1)
    values = draws.values.reshape(len(draws.values), -1)[:, picked].reshape(draws.values.shape)
    positive = weights[weights > 0]
    try:
        with np.errstate(all="ignore"):
            few_values = len(np.unique(np.sort(positive)[-50:])) < 25  # counts have no smooth tail
            k = (
                -np.inf
                if few_values
                else array_stats.pareto_khat(positive[None], r_eff=1.0, tail="right")
            )
    except ValueError:
        k = -np.inf
    ess = float(weights.sum() ** 2 / np.square(weights).sum())
    return Draws(values, draws.layout), Weighting(ess, float(k), len(positive))
