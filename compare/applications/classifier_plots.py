"""The classifier's plots."""

import math
from collections.abc import Callable

import numpy as np

from ..reports import figures
from ..reports.figures import BLUE, GREY, ORANGE, Figure, styled, title
from .predictions import MOST_SHOWN, Predictions


@styled
def _means(result: Predictions) -> Figure:
    means = result.model.exact().marginals["pi"].mean()[:MOST_SHOWN]
    side = math.isqrt(means.shape[1])
    fig, axes = figures.wrapped_grid(len(means), 1.4, most=5, sharex=True, sharey=True)
    for ax, label, mean in zip(axes, result.model.classes, means, strict=False):
        if side >= 4 and side**2 == mean.size:
            ax.imshow(mean.reshape(side, side), cmap="Greys", vmin=0, vmax=means.max())
            ax.set_axis_off()
        else:
            ax.stairs(mean, np.arange(mean.size + 1) + 0.5, fill=True, color=BLUE)
        title(ax, str(label))
    if axes[0].images:
        bar = fig.add_axes((0.015, 0.2, 0.015, 0.6))
        fig.colorbar(axes[0].images[0], bar)
        bar.set_title("probability", loc="left", fontsize=9)
    return fig


def _edges(largest: float) -> np.ndarray:
    step = math.ceil((largest + 1) / 60)
    return np.arange(0, largest + step + 1, step) - 0.5


@styled
def _cell(result: Predictions) -> Figure:
    model, counts = result.model, result.model.counts[:, result.cell]
    classes, edges = model.classes[:MOST_SHOWN], _edges(counts.max())
    fig, axes = figures.wrapped_grid(len(classes), 1.1, most=5, sharex=True, sharey=True)
    for ax, label in zip(axes, classes, strict=True):
        ax.stairs(*np.histogram(counts[model.labels == label], edges), fill=True, color=BLUE)
        title(ax, str(label))
    fig.supxlabel(f"count in {result.cell_name}", fontsize=9)
    return fig


@styled
def _predictive(result: Predictions) -> Figure:
    fig, axes = figures.grid(1, 1, 2.4, legend=True)
    ax, edges = axes[0, 0], _edges(max(result.observed.index.max(), result.replicated.index.max()))
    ax.stairs(
        *np.histogram(result.observed.index, edges, weights=result.observed), fill=True, color=GREY
    )
    ax.stairs(
        *np.histogram(result.replicated.index, edges, weights=result.replicated), color=ORANGE
    )
    ax.set(yscale="log", xlabel="count", ylabel="share of cells")
    ax.yaxis.set_major_formatter("{x:g}")
    ax.minorticks_off()
    figures.legend(fig, {"training rows": GREY, "posterior predictive": ORANGE})
    return fig


PLOTS: dict[str, tuple[str, str, Callable[[Predictions], Figure]]] = {
    "means": ("Posterior means", "Each label's probability for every cell.", _means),
    "cell": ("One cell", "The training rows' counts in one cell, for each label.", _cell),
    "predictive": (
        "Predictive check",
        "Counts in the training rows, and in rows of the same totals that the model replicates.",
        _predictive,
    ),
}
