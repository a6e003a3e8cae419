"""The look that all plots share. No global matplotlib state is touched."""

import functools
import io
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import figure
from matplotlib.lines import Line2D

from truedraw.models.aliases import Array

WIDTH, NARROW = 9.5, 4.75  # inches; the second fits a phone
BLUE, ORANGE, GREY, BLACK = "#0072b2", "#d55e00", "#9aa0a6", "#1a1a1a"

_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#80868b",
    "axes.formatter.limits": (-3, 5),
    "xtick.color": "#5f6368",
    "ytick.color": "#5f6368",
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "text.parse_math": False,  # a label with dollar signs stays text
    "text.usetex": False,
}


class Figure(figure.Figure):
    """A figure that shows itself in a notebook without pyplot."""

    def savefig(self, *args: Any, **options: Any) -> None:
        with warnings.catch_warnings():  # a label in a script that the font lacks is no error
            warnings.filterwarnings("ignore", "Glyph .* missing")
            super().savefig(*args, **options)

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png")
        return buffer.getvalue()


def styled[**P, R](plot: Callable[P, R]) -> Callable[P, R]:
    @functools.wraps(plot)
    def wrapper(*args: P.args, **options: P.kwargs) -> R:
        with mpl.rc_context(_STYLE), np.errstate(all="ignore"):
            return plot(*args, **options)

    return wrapper


def grid(
    rows: int,
    columns: int,
    height: float,
    *,
    legend: bool = False,
    gap: float = 0.62,
    wide: bool = False,
    **sharing: Any,
) -> tuple[Figure, Array]:
    """Panels `height` inches tall. Fixed margins take half the time of a layout engine."""
    top, bottom = 0.65 if legend else 0.32, 0.5
    if sharing.get("sharex") in (True, "col"):
        gap = 0.3
    total = top + bottom + rows * height + (rows - 1) * gap
    width = NARROW if columns == 1 and not wide else WIDTH
    between = 0.07 if sharing.get("sharey") else 0.11 * columns**0.75
    margins = {"left": 0.9 / width, "right": 1 - 0.15 / width, "wspace": between}
    margins |= {"top": 1 - top / total, "bottom": bottom / total, "hspace": gap / height}
    fig = Figure((width, total))
    axes = fig.subplots(rows, columns, squeeze=False, gridspec_kw=margins, **sharing)
    for ax in axes.flat:
        ax.locator_params(nbins=5 if columns < 4 else 4)
        # Set places, here and for titles, spare matplotlib from measuring every tick.
        ax.xaxis.set_label_coords(0.5, -0.27 / height)
        ax.yaxis.set_label_coords(-0.58 / (ax.get_position().width * width), 0.5)
    # Ticks are most of a figure's cost, so those that a shared axis leaves unlabelled are dropped.
    for ax in axes[:, 1:].flat if sharing.get("sharey") else ():
        ax.yaxis.set_visible(False)
    for ax in axes[:-1].flat if sharing.get("sharex") else ():
        ax.xaxis.set_visible(False)
    return fig, axes


def wrapped_grid(
    count: int, height: float, *, most: int = 3, **options: Any
) -> tuple[Figure, Array]:
    """`count` panels in reading order."""
    columns = 2 if count == 4 and most == 3 else min(count, most)
    fig, axes = grid(-(-count // columns), columns, height, **options)
    for ax in axes.flat[count:]:
        ax.remove()
    return fig, axes.ravel()[:count]


def title(ax: Any, text: str, colour: str = BLACK) -> None:
    ax.set_title(text if len(text) < 40 else text[:39] + "…", color=colour)


def legend(fig: Figure, colours: Mapping[str, str], dashed: str = "exact") -> None:
    handles = [
        Line2D([], [], color=colour, linestyle="--" if name == dashed else "-", linewidth=2)
        for name, colour in colours.items()
    ]
    # Matplotlib hides a label that starts with an underscore.
    labels = [f" {x}" for x in colours]
    each = 0.45 + 0.07 * sum(map(len, labels)) / max(len(labels), 1)  # inches
    columns = max(1, min(len(labels), int(fig.get_figwidth() / each)))
    # On the left, which is the part that a phone shows first.
    spacing = {"columnspacing": 1, "handlelength": 1.6, "labelspacing": 0.2, "borderaxespad": 0.1}
    fig.legend(handles, labels, loc="upper left", ncols=columns, **spacing)


def thinned(values: Array, most: int) -> Array:
    """At most `most` evenly spaced entries of the last axis."""
    return values[..., :: -(-values.shape[-1] // most)]
