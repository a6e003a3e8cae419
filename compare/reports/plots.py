"""The plots of a report. Fits may differ in length, and each keeps its colour throughout."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage, special

from ..verdicts.findings import distances
from ..verdicts.outcome import Outcome
from . import chain_plots, figures, model_plots
from .figures import GREY, Figure, styled, thinned, title
from .look import MOST_ROWS, base_name
from .plot_view import View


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
        ax.set_xlabel(f"quantile of {base_name(view.report)}")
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
    fig, axes = figures.grid(2, 1, 1.6, legend=True, wide=True, sharex=True)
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
        "Each fit's location and spread against {base}. Later plots show the worst few.",
        _overview,
    ),
    "posteriors": ("Posteriors", "Right samplers lie on top of one another.", _posteriors),
    "intervals": (
        "Intervals",
        "Medians and credible intervals. The grey band is the interval of {base}.",
        _intervals,
    ),
    "traces": (
        "Traces",
        "One colour a chain, for up to eight. The first draws are unthinned, with a dot at each "
        "start, or at the first draw where the start is unknown. The whole run is scaled to the "
        "kept draws, and keeps the extremes of every stretch. Warm-up is shaded.",
        chain_plots.traces,
    ),
    "ranks": (
        "Rank plots",
        "Each chain's cumulative share of the pooled ranks, less its fair share; a lone chain is "
        "cut in two. Chains that have mixed, right or not, all keep within the grey bands in at "
        f"least {1 - chain_plots.RANK_ALPHA:.0%} of reports.",
        chain_plots.ranks,
    ),
    "qq": (
        "QQ plots",
        "Each fit's quantiles against those of {base}. Right draws follow the line.",
        _qq,
    ),
    "joint": ("Joint posterior", "Up to 2,000 draws of each fit, on shared axes.", _joint),
    "elbo": (
        "ELBO",
        "One line for each start. Right updates never lower it. The gains are on a log scale.",
        chain_plots.elbo,
    ),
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


def describe(report: Outcome, name: str) -> tuple[str, str]:
    """A plot's title and caption."""
    heading, caption, _ = _PLOTS.get(name) or model_plots.PLOTS[name]
    return heading, caption.format(base=base_name(report))


@styled
def draw(report: Outcome, name: str) -> Figure:
    if name not in (names := available(report)):
        raise ValueError(f"this report has no plot {name!r}; it has {', '.join(names)}")
    if name in _PLOTS:
        return _PLOTS[name][2](View(report))
    return model_plots.PLOTS[name][2](report.model)
