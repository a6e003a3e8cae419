"""Summaries of draws, with ArviZ's R-hat, effective sample sizes and Monte Carlo error."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import special

from truedraw.models import Layout
from truedraw.models.aliases import Array, Distribution
from truedraw.samplers.runtime.mixing import bulk_and_folded, ess_of, r_hat_limit, r_hat_of, split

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
    halves = split(values)
    medians = middle[:, 0] if halves.size == values.size else np.median(halves, axis=(1, 2))
    bulk, folded = bulk_and_folded(halves, medians)
    tails = [ess_of(halves <= limit[:, None, None]) for limit in quantiles[5:]]
    diagnostics = {
        "r_hat": r_hat_of(bulk, folded),
        "ess_bulk": ess_of(bulk),
        "ess_tail": np.minimum(*tails),
        "mcse": columns["sd"] / np.sqrt(ess_of(split(unit.reshape(values.shape)))),
    }
    # ArviZ credits a constant with a full ESS, and overlooks an infinity.
    usable = (span[:, 0] > 0) & np.isfinite(span[:, 0])
    return columns | {name: np.where(usable, x, np.nan) for name, x in diagnostics.items()}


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
    limit = r_hat_limit(chains, summary["ess_bulk"])
    if (over := summary["r_hat"][summary["r_hat"] > limit]).size:
        problems.append(f"the chains have not mixed (R-hat {over.max():.3g} for {over.idxmax()})")
    if (ess := summary["ess_bulk"]).min() < needed:
        problems.append(f"{ess.idxmin()} has only {ess.min():.0f} effective draws")
    return problems
