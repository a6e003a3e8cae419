"""The plots that tell a fit's chains, or its starts, apart."""

from typing import Any

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from truedraw.models.aliases import Array

from ..verdicts.results import FitResult
from . import figures
from .figures import Figure, title
from .look import CHAIN_COLOURS
from .plot_view import View
from .rank_band import LEVELS, rank_excess

RANK_ALPHA = 0.05  # shared by all the panels
FEWEST_EARLY, MOST_EARLY = 100, 5000  # draws in a panel of first draws
STRETCHES = 150  # of a long trace, each of which is drawn by its two extremes


def _by_fit(view: View, labels: list[str], height: float, **options: Any) -> tuple[Figure, Array]:
    """A row of panels for each label, with a column for each fit."""
    fig, axes = figures.grid(
        len(labels), len(view.chained), height, legend=True, sharey="row", **options
    )
    for ax, name in zip(axes[0], view.chained, strict=True):
        title(ax, name, view.colours[name])
    for ax, label in zip(axes[:, 0], labels, strict=True):
        ax.set_ylabel(label)
    most = max(len(view.chains(result, x)) for x in view.labels for result in view.chained.values())
    figures.legend(fig, {f"chain {i}": c for i, c in enumerate(CHAIN_COLOURS[:most], 1)})
    return fig, axes


def traces(view: View) -> Figure:
    """For each parameter, a row of first draws on a scale that holds the starts, then the run."""
    labels = [f"{x[:14]}\n{part}" for x in view.labels for part in ("first draws", "whole run")]
    fig, axes = _by_fit(view, labels, 0.95, gap=0.42, wide=True)
    bins = max(2, min(8, 16 // len(view.chained)))  # as many ticks as have room
    for column, result in zip(axes.T, view.chained.values(), strict=True):
        early = _early_length(view, result)
        for label, (first, whole) in zip(view.labels, column.reshape(-1, 2), strict=True):
            run, warmup = view.run(result, label)
            starts = view.starts(result, label)
            for chain, start, colour in zip(run, starts, CHAIN_COLOURS, strict=False):
                # A start that is known comes before draw 1. Otherwise the first draw stands for it.
                head, dot = np.append(start, chain[:early]), int(np.isnan(start))
                first.plot(head, "-o", color=colour, lw=0.7, ms=4, markevery=[dot])
                at = extremes(chain)
                whole.add_artist(Line2D(at + 1, chain[at], color=colour, lw=0.5, alpha=0.6))
            # The scale is left to the kept draws, which a far start would flatten.
            if (kept := view.finite(result, label)).size:
                whole.update_datalim([(0, kept.min()), (0, kept.max())])
                whole.autoscale(axis="y")
            for ax, length in (first, min(early, run.shape[1])), (whole, run.shape[1]):
                if warmup:
                    ax.axvspan(0, min(warmup, length), color="#f6efdc", lw=0, zorder=0)
                ax.set_xlim(-0.04 * max(length, 1), 1.04 * max(length, 1))
                ax.xaxis.set_major_locator(MaxNLocator(bins, steps=[1, 2, 5, 10], integer=True))
                ax.xaxis.set_major_formatter(EngFormatter(sep=""))
                ax.locator_params(axis="y", nbins=4)
        column[-1].set_xlabel("draw")
    return fig


def _early_length(view: View, result: FitResult) -> int:
    """Twice as long as the last chain takes to reach the middle of the kept draws."""
    arrival = result.fit.set_aside if result.fit and result.fit.searched else 0
    for label in view.labels:
        if (run := view.run(result, label)[0]).size:
            median, scale = result.summary.loc[label, ["median", "scale"]]
            arrival = max(arrival, (np.abs(run - median) <= 0.7 * scale).argmax(axis=1).max())
    return int(np.clip(2 * arrival, FEWEST_EARLY, MOST_EARLY))


def extremes(chain: Array) -> Array:
    """Where each stretch is lowest and highest. Unlike thinning, it loses no flat and no spike."""
    if (width := -(-len(chain) // STRETCHES)) <= 2:
        return np.arange(len(chain))
    rows = np.pad(chain, (0, -len(chain) % width), "edge").reshape(-1, width)
    ends = np.stack([rows.argmin(axis=1), rows.argmax(axis=1)]) + width * np.arange(len(rows))
    return np.union1d(ends, [0, len(chain) - 1])


def ranks(view: View) -> Figure:
    fig, axes = _by_fit(view, [label[:18] for label in view.labels], 1.1, sharex="col")
    for row, label in zip(axes, view.labels, strict=True):
        for ax, result in zip(row, view.chained.values(), strict=True):
            ax.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])
            chains = view.chains(result, label)
            if len(chains) == 1:  # it is compared with itself, half against half
                chains = chains[:, : chains.size // 2 * 2].reshape(2, -1)
            if chains.shape[1] < 2:
                continue
            excess, band = rank_excess(chains, RANK_ALPHA / axes.size)
            ax.fill_between(LEVELS, -band, band, color="#eceff1", lw=0)
            for chain, colour in zip(excess, CHAIN_COLOURS, strict=False):
                ax.plot(LEVELS, chain, color=colour, linewidth=1)
    return fig


def elbo(view: View) -> Figure:
    fits = {name: result.cavi for name, result in view.results.items() if result.cavi}
    fig, axes = figures.grid(len(fits), 2, 2.1, legend=True)
    colours: dict[str, str] = {}
    for (level, gain), (name, fit) in zip(axes, fits.items(), strict=True):
        for index, run in enumerate(fit.runs):
            colour = CHAIN_COLOURS[index % len(CHAIN_COLOURS)]
            colours.setdefault(colour, f"start {index + 1}")
            x, gains = np.arange(1, len(run.elbo) + 1), np.diff(run.elbo)
            level.plot(x, run.elbo, "-o", color=colour, ms=4)
            gain.plot(x[1:], np.log10(np.where(gains > 0, gains, np.nan)), "-o", color=colour, ms=4)
        title(level, f"{name}: best ELBO {fit.elbo[-1]:.6f}", view.colours[name])
        title(gain, "gain in each iteration")
        level.set_ylabel("ELBO")
        gain.yaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        gain.yaxis.set_major_formatter("1e{x:z.0f}")
        for ax in level, gain:
            ax.set_xlabel("iteration")
            ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    figures.legend(fig, {label: colour for colour, label in colours.items()})
    return fig
