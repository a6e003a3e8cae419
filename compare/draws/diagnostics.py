"""Summaries of draws, with ArviZ's R-hat, effective sample sizes and Monte Carlo error."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy import special

from truedraw.models import Layout
from truedraw.models.aliases import Array, Distribution

from .blocks import row_blocks
from .forms import Draws

COLUMNS = ["mean", "sd", "lower", "upper", "r_hat", "ess_bulk", "ess_tail", "mcse"]
_ONE_SD = special.ndtr([-1, 0, 1])


def summarise(draws: Draws, prob: float) -> pd.DataFrame:
    """One row a parameter: `COLUMNS`, and a median and a scale that exist under any tails."""
    with np.errstate(all="ignore"):
        parts = [_summarise(draws.values[block], prob) for block in row_blocks(draws.values, 2e5)]
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return pd.DataFrame(columns, draws.layout.labels())


def _interval_columns(quantiles: Array) -> dict[str, Array]:
    lower, upper, below, median, above = quantiles[:5]
    return {"lower": lower, "upper": upper, "median": median, "scale": (above - below) / 2}


def _levels(prob: float) -> Array:
    return np.array([(1 - prob) / 2, (1 + prob) / 2, *_ONE_SD])


def _summarise(values: Array, prob: float) -> dict[str, Array]:
    # ArviZ's defaults sort each parameter six times. Ranking once here, and handing ArviZ the
    # transformed chains, gives the same figures in a third of the time.
    flat = values.reshape(len(values), -1)
    ordered = np.sort(flat, axis=1)
    position = np.append(_levels(prob), [0.05, 0.95]) * (flat.shape[1] - 1)
    below, above = (
        ordered[:, np.floor(position).astype(int)],
        ordered[:, np.ceil(position).astype(int)],
    )
    quantiles = (below + (above - below) * (position % 1)).T
    # Standardised, since ArviZ takes a range below 1e-15 for a constant.
    middle, span = quantiles[3][:, None], (ordered[:, -1:] - ordered[:, :1])
    unit = (flat - middle) / np.where(span > 0, span, 1)
    columns = {
        "mean": middle[:, 0] + span[:, 0] * unit.mean(axis=1),
        "sd": span[:, 0] * unit.std(axis=1, ddof=min(1, flat.shape[1] - 1)),
        **_interval_columns(quantiles),
    }
    if values.shape[2] < 8:
        return columns | {name: np.full(len(values), np.nan) for name in COLUMNS[4:]}
    split = _split(values)
    bulk = _normal_scores(split)
    centre = middle if split.size == values.size else np.median(split, axis=(1, 2))[:, None]
    folded = _normal_scores(np.abs(split - centre[..., None]))
    tails = [_ess(split <= limit[:, None, None]) for limit in quantiles[5:]]
    diagnostics = {
        "r_hat": np.fmax(*(array_stats.rhat(x, method="identity") for x in (bulk, folded))),
        "ess_bulk": _ess(bulk),
        "ess_tail": np.minimum(*tails),
        "mcse": columns["sd"] / np.sqrt(_ess(_split(unit.reshape(values.shape)))),
    }
    # ArviZ credits a constant with a full ESS, and overlooks an infinity.
    usable = (span[:, 0] > 0) & np.isfinite(span[:, 0])
    return columns | {name: np.where(usable, x, np.nan) for name, x in diagnostics.items()}


def _ess(split: Array) -> Array:
    return np.asarray(array_stats.ess(split, method="identity"))


def _split(values: Array) -> Array:
    """Each chain as two halves."""
    half = values.shape[2] // 2
    if values.shape[2] % 2:
        values = np.delete(values, half, axis=2)
    return values.reshape(len(values), -1, half)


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


def summarise_laws(laws: Mapping[str, Distribution], layout: Layout, prob: float) -> pd.DataFrame:
    """The same summary of known marginals. A moment that does not exist is NaN."""
    with np.errstate(all="ignore"):
        moments = {name: laws[name].stats(moments="mv") for name in layout.shapes}
        quantiles = {
            name: laws[name].ppf(_levels(prob).reshape(-1, *[1] * len(shape)))
            for name, shape in layout.shapes.items()
        }
    mean, variance = np.nan_to_num(layout.join(moments), nan=np.nan, posinf=np.nan, neginf=np.nan)
    columns = {"mean": mean, "sd": np.sqrt(variance), **_interval_columns(layout.join(quantiles))}
    return pd.DataFrame(columns, layout.labels())


def least_ess(summary: pd.DataFrame) -> float:
    """The smallest bulk ESS among parameters that vary; 1 if none does."""
    ess = summary["ess_bulk"].min()
    return float(ess) if np.isfinite(ess) else 1.0


def mixing_problems(summary: pd.DataFrame, chains: int, needed: float) -> list[str]:
    """What R-hat and ESS have against these draws."""
    problems = []
    # Short chains in number raise R-hat by chance, so the usual 1.01 gets that much slack.
    limit = np.minimum(1.1, 1.01 + 2 * chains / summary["ess_bulk"])
    if (over := summary["r_hat"][summary["r_hat"] > limit]).size:
        problems.append(f"the chains have not mixed (R-hat {over.max():.3g} for {over.idxmax()})")
    if (ess := summary["ess_bulk"]).min() < needed:
        problems.append(f"{ess.idxmin()} has only {ess.min():.0f} effective draws")
    return problems
