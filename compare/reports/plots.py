"""The plots of a report. Fits may differ in length, and each keeps its colour throughout."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from matplotlib.colors import to_rgb
from scipy import ndimage, special

from ..verdicts.findings import distances
from ..verdicts.outcome import Outcome
from ..verdicts.results import FitResult
from . import figures, model_plots
from .figures import GREY, Figure, styled, thinned, title
from .look import MOST_ROWS
from .plot_view import View

MOST_CHAINS = 8


def _posteriors(view: View) -> Figure:
    fig, axes = figures.wrapped_grid(len(view.labels), 2.3, legend=True)
    for ax, label in zip(axes, view.labels, strict=True):
        edges = np.linspace(*view.limits(label), 257)
        x, width = (edges[1:] + edges[:-1]) / 2, edges[1] - edges[0]
        for name, result in view.having(label):
            style = {"color": view.colours[name], "linestyle": "--" if name == "exact" else "-"}
            if (density := view.law(result, label, "pdf", x)) is not None:
                ax.plot(x, density, **style)
            elif (values := view.finite(result, label)).size:
                counts = np.diff(np.sort(values).searchsorted(edges)) / values.size / width
                # Silverman's bandwidth, on the effective number of draws.
                row = result.summary.loc[label]
                ess = np.nan_to_num(row.get("ess_bulk", values.size), nan=values.size)
                bandwidth = np.nan_to_num(0.9 * row["scale"] * ess**-0.2 / width)
                ax.plot(x, ndimage.gaussian_filter1d(counts, np.clip(bandwidth, 0.5, 30)), **style)
        title(ax, label)
        ax.set(yticks=[], ylim=(0, None))
        ax.spines["left"].set_visible(False)
    view.legend(fig)
    return fig


def _intervals(view: View) -> Figure:
    names = list(view.report.results)
    fig, axes = figures.wrapped_grid(len(view.labels), 0.25 * len(names) + 0.2, sharey=True)
    for ax, label in zip(axes, view.labels, strict=True):
        if label in view.base.summary.index:
            ax.axvspan(*view.base.summary.loc[label, ["lower", "upper"]], color="#f1f3f4", lw=0)
        for name, result in view.having(label):
            ends = result.summary.loc[label, ["lower", "median", "upper"]]
            height = [names.index(name)] * 3
            ax.plot(ends, height, "-o", markevery=[1], color=view.colours[name], lw=2, ms=6)
        title(ax, label)
        ax.tick_params(axis="y", length=0)
    axes[0].set_yticks(range(len(names)), [name[:12] for name in names])
    axes[0].set_ylim(len(names) - 0.5, -0.5)
    return fig


def _shades(colour: str, count: int) -> list[Any]:
    """One for each chain, from the fit's colour towards white."""
    return [np.add(np.multiply(to_rgb(colour), 1 - t), t) for t in np.linspace(0, 0.6, count)]


def _by_fit(view: View, height: float) -> tuple[Figure, Iterator[tuple[Any, str, FitResult, str]]]:
    """A row of panels for each parameter, with a column for each fit."""
    fig, axes = figures.grid(
        len(view.labels), len(view.chained), height, sharex="col", sharey="row"
    )
    for ax, name in zip(axes[0], view.chained, strict=True):
        title(ax, name, view.colours[name])
    for ax, label in zip(axes[:, 0], view.labels, strict=True):
        ax.set_ylabel(label[:24])
    return fig, (
        (ax, label, result, view.colours[name])
        for row, label in zip(axes, view.labels, strict=True)
        for ax, (name, result) in zip(row, view.chained.items(), strict=True)
    )


def _traces(view: View) -> Figure:
    fig, panels = _by_fit(view, 1.25)
    limits = {label: view.limits(label) for label in view.labels}
    for ax, label, result, colour in panels:
        kept, early = view.chains(result, label), view.chains(result, label, warmup=True)
        whole = (np.hstack([early, kept]) if len(early) == len(kept) else kept)[:MOST_CHAINS]
        if not whole.size:
            continue
        x = thinned(np.arange(kept.shape[1] - whole.shape[1], kept.shape[1]), 400)
        for chain, shade in zip(thinned(whole, 400), _shades(colour, len(whole)), strict=True):
            ax.plot(x, chain, color=shade, linewidth=0.5)
        if x[0] < 0:
            ax.axvspan(x[0], 0, color="#f1e9d2", alpha=0.6, lw=0, zorder=3)
        low, high = limits[label]
        ax.set(ylim=(low - 0.3 * (high - low), high + 0.3 * (high - low)), xmargin=0)
        ax.locator_params(axis="x", nbins=3)
    return fig


def _ranks(view: View) -> Figure:
    fig, panels = _by_fit(view, 1.1)
    levels = np.linspace(0, 1, 41)
    for ax, label, result, colour in panels:
        chains = view.chains(result, label)
        if not chains.size:
            continue
        cuts = view.quantiles(result, label, levels)
        # One chain is compared with itself, half against half.
        chains = chains[:, : chains.size // 2 * 2].reshape(2, -1) if len(chains) == 1 else chains
        below = np.array([np.sort(x).searchsorted(cuts, "right") / len(x) for x in chains])
        ess = np.nan_to_num(result.summary.at[label, "ess_bulk"], nan=1.0)
        band = 3 * np.sqrt(levels * (1 - levels) * (len(chains) - 1) / ess)
        ax.fill_between(levels, -band, band, color="#eceff1", lw=0)
        excess = (below - below.mean(axis=0))[:MOST_CHAINS]
        for chain, shade in zip(excess, _shades(colour, len(excess)), strict=True):
            ax.plot(levels, chain, color=shade, linewidth=1)
        ax.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])
    return fig


def _qq(view: View) -> Figure:
    fig, axes = figures.wrapped_grid(len(view.labels), 2.3, legend=True)
    levels = special.ndtr(np.linspace(-2.6, 2.6, 41))
    for ax, label in zip(axes, view.labels, strict=True):
        expected = view.quantiles(view.base, label, levels)
        ax.plot(expected, expected, color=GREY, linewidth=0.8)
        for name, result in view.having(label):
            if result is not view.base:
                found = view.quantiles(result, label, levels)
                ax.plot(expected, found, "o", color=view.colours[name], ms=3, alpha=0.75, mew=0)
        title(ax, label)
        ax.set_xlabel("reference quantile")
    axes[0].set_ylabel("fit's quantile")
    view.legend(fig, *(name for name, result in view.results.items() if result is view.base))
    return fig


def _joint(view: View) -> Figure:
    labels = view.report.layout.labels()
    pairs = [f.parameter.split(" and ") for f in view.report.findings]
    x, y = next(
        (pair for pair in pairs if len(pair) == 2 and set(pair) <= set(labels)), view.labels[:2]
    )
    sampled = {name: result for name, result in view.report.results.items() if result.fit}
    fig, axes = figures.wrapped_grid(len(sampled), 1.8, most=5, sharex=True, sharey=True)
    for ax, (name, result) in zip(axes, sampled.items(), strict=True):
        across, up = (view.chains(result, label).ravel() for label in (x, y))
        if across.size and up.size:
            style = {"color": view.colours[name], "ms": 2.5, "alpha": 0.35, "mew": 0}
            ax.plot(thinned(across, 2000), thinned(up, 2000), "o", rasterized=True, **style)
        title(ax, name, view.colours[name])
        ax.set_xlabel(x[:24])
    axes[0].set(xlim=view.limits(x), ylim=view.limits(y), ylabel=y[:24])
    return fig


def _elbo(view: View) -> Figure:
    fits = {name: result.cavi for name, result in view.results.items() if result.cavi}
    fig, axes = figures.wrapped_grid(len(fits), 2.1)
    for ax, (name, fit) in zip(axes, fits.items(), strict=True):
        for run, shade in zip(fit.runs, _shades(view.colours[name], len(fit.runs)), strict=True):
            ax.plot(np.arange(1, len(run.elbo) + 1), run.elbo, "-o", color=shade, ms=4)
        title(ax, f"{name}: best ELBO {fit.elbo[-1]:.6f}", view.colours[name])
        ax.set(xlabel="iteration", ylabel="ELBO")
        ax.locator_params(axis="x", integer=True)
    return fig


def _conditional(view: View) -> Figure:
    blamed = {name: x for name, x in view.report.judgements.items() if x.levels is not None}
    fig, axes = figures.wrapped_grid(len(blamed), 2.3, legend=True)
    for ax, (name, judgement) in zip(axes, blamed.items(), strict=True):
        assert judgement.levels is not None
        scores = special.ndtri(judgement.levels.values).clip(-4.9, 4.9)
        edges, x = np.linspace(-5, 5, 51), np.linspace(-5, 5, 200)
        ax.stairs(
            *np.histogram(scores, edges, density=True),
            fill=True,
            color=view.colours[name],
            alpha=0.6,
        )
        ax.plot(x, np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi), "--", color=figures.BLACK)
        title(ax, f"{judgement.levels.label} given the rest")
        ax.set(xlabel="Normal score under its full conditional", yticks=[])
        ax.spines["left"].set_visible(False)
    figures.legend(
        fig,
        {name: view.colours[name] for name in blamed} | {"conditional": figures.BLACK},
        "conditional",
    )
    return fig


def _overview(view: View) -> Figure:
    fig, axes = figures.grid(2, 1, 1.6, legend=True, sharex=True)
    position = {label: index for index, label in enumerate(view.report.layout.labels())}
    for name, result in view.results.items():
        if result is not view.base:
            own = result.summary.iloc[:: -(-len(result.summary) // 5000)]
            own = own[own.index.isin(view.base.summary.index)]
            x = [position[label] for label in own.index]
            for ax, y in zip(
                axes.flat, distances(own, view.base.summary.loc[own.index]), strict=True
            ):
                ax.plot(
                    x, y, "o", color=view.colours[name], ms=2.5, alpha=0.6, mew=0, rasterized=True
                )
    for ax, level, text in zip(
        axes.flat, (0, 1), ("shift, in sds", "ratio of spreads"), strict=True
    ):
        ax.axhline(level, color=GREY, linewidth=0.8)
        ax.set_ylabel(text)
    axes[1, 0].set_xlabel("parameter, in order")
    view.legend(fig, *(name for name, result in view.results.items() if result is view.base))
    return fig


_PLOTS: dict[str, tuple[str, str, Callable[[View], Figure]]] = {
    "conditional": (
        "The wrong update",
        "Each draw's place in its own full conditional, beside where right draws would fall. The "
        "bars at either end hold all that lie beyond.",
        _conditional,
    ),
    "overview": (
        "Every parameter",
        "Each fit's location and spread against the reference's. Later plots show the worst few.",
        _overview,
    ),
    "posteriors": ("Posteriors", "Right samplers lie on top of one another.", _posteriors),
    "intervals": (
        "Intervals",
        "Medians and credible intervals. The grey band is the reference's interval.",
        _intervals,
    ),
    "traces": (
        "Traces",
        "Value against draw, one line a chain, thinned for display. Warm-up is shaded.",
        _traces,
    ),
    "ranks": (
        "Rank plots",
        "Each chain's cumulative share of the pooled ranks, less its fair share. Chains that have "
        "mixed keep within the grey band of three standard errors, whether or not they are right.",
        _ranks,
    ),
    "qq": (
        "QQ plots",
        "Each fit's quantiles against the reference's. Right draws follow the line.",
        _qq,
    ),
    "joint": ("Joint posterior", "Up to 2,000 draws of each fit, on shared axes.", _joint),
    "elbo": ("ELBO", "One line for each start. Right updates never lower it.", _elbo),
}


def available(report: Outcome) -> list[str]:
    view = View(report)
    applies = {
        "conditional": any(each.levels is not None for each in report.judgements.values()),
        "overview": report.layout.size > MOST_ROWS,
        "traces": bool(view.chained),
        "ranks": bool(view.chained),
        "joint": len(view.labels) > 1,
        "elbo": any(result.cavi for result in report.results.values()),
    }
    return [name for name in _PLOTS if applies.get(name, True)] + model_plots.plots_of(report.model)


def describe(name: str) -> tuple[str, str]:
    """A plot's title and caption."""
    return (_PLOTS.get(name) or model_plots.PLOTS[name])[:2]


@styled
def draw(report: Outcome, name: str) -> Figure:
    if name not in (names := available(report)):
        raise ValueError(f"this report has no plot {name!r}; it has {', '.join(names)}")
    if name in _PLOTS:
        return _PLOTS[name][2](View(report))
    return model_plots.PLOTS[name][2](report.model)
