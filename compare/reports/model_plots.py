"""Plots that belong to one model."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import stats

from truedraw.models import LogOdds, Rayleigh, Smoother, checks
from truedraw.models.aliases import Array, Seed
from truedraw.samplers.runtime.mixing import unwarned

from . import figures
from .figures import BLACK, BLUE, GREY, ORANGE, Figure, styled, thinned, title
from .look import PALETTE


def _require(model: object, kind: type) -> None:
    if not isinstance(model, kind):
        raise TypeError(f"this plot takes a {kind.__name__} model; got {model!r:.80}")


@styled
def plot_curve(model: Smoother, prob: float = 0.9, *, lams: Any = None) -> Figure:
    """The data, the posterior mean and a pointwise credible band, for each of any `lams`."""
    _require(model, Smoother)
    prob = checks.between("prob", prob, 0, 1)
    models = [model]
    if lams is not None:
        models = [replace(model, lam=lam) for lam in checks.vector("lams", lams)]
    x: Array = np.arange(1, model.y.size + 1)
    fig, axes = figures.grid(1, 1, 2.8, legend=True, wide=True)
    ax, colours = axes[0, 0], {"data": GREY}
    ax.plot(thinned(x, 20_000), thinned(model.y, 20_000), ".", color=GREY, ms=2.5, rasterized=True)
    for each, colour in zip(models, itertools.cycle(PALETTE)):
        band = each.exact().marginals["theta"].interval(prob)
        at, lower, upper = (thinned(values, 4000) for values in (x, *band))
        ax.fill_between(at, lower, upper, color=colour, alpha=0.3 / len(models) ** 0.5, lw=0)
        ax.plot(at, (lower + upper) / 2, color=colour, linewidth=1.2)
        colours[f"λ = {each.lam:g}"] = colour
    ax.set(xlabel="position", ylabel="y")
    title(ax, f"posterior mean with its {100 * prob:g}% band")
    figures.legend(fig, colours)
    return fig


@styled
def plot_induced_prior(model: LogOdds, *, draws: int = 100_000, rng: Seed = 0) -> Figure:
    """The prior on the log-odds that a uniform theta induces, by Monte Carlo and in closed form."""
    _require(model, LogOdds)
    gamma = model.draw_prior(draws, rng=rng)["prior"]["gamma"].to_numpy()
    counts, edges = np.histogram(gamma, np.linspace(-7, 7, 71))
    fig, axes = figures.grid(1, 1, 2.3, legend=True)
    x = np.linspace(-7, 7, 400)
    axes[0, 0].stairs(counts / draws / np.diff(edges), edges, fill=True, color=GREY, alpha=0.6)
    axes[0, 0].plot(x, stats.logistic.pdf(x), "--", color=BLACK)
    axes[0, 0].plot(x, model.exact().marginals["gamma"].pdf(x), color=BLUE)
    axes[0, 0].set(xlabel="gamma", ylim=(0, 0.8))
    figures.legend(fig, {"prior draws": GREY, "logistic": BLACK, "posterior": BLUE}, "logistic")
    return fig


@styled
def plot_step_sizes(
    model: Rayleigh,
    steps: Sequence[float] | None = None,
    burn_ins: Sequence[int] = (0, 500),
    *,
    draws: int = 2000,
    chains: int = 4,
    rng: Seed = 0,
) -> Figure:
    """QQ plots of the chi-square proposal and of random walks, started five sigmas out.

    Each row drops one of `burn_ins` from the `draws`, and shows one chain and all chains pooled.
    """
    from truedraw.samplers import metropolis

    _require(model, Rayleigh)
    sizes = (
        model.sigma * np.array([0.05, 1.5, 25]) if steps is None else checks.vector("steps", steps)
    )
    if not len(burn_ins) > 0 or max(checks.whole("a burn-in", b, 0) for b in burn_ins) >= draws:
        raise ValueError(f"each burn-in must be below draws ({draws}); got {burn_ins}")
    proposals: dict[str, dict[str, Any]] = {"chi-square": {"proposal": "chi-square"}}
    proposals |= {f"step {s:.3g}": {"proposal": "random-walk", "step": s} for s in sizes}
    levels, rng = np.linspace(0.01, 0.99, 40), checks.generator(rng)
    expected = model.exact().marginals["x"].ppf(levels)
    fig, axes = figures.grid(
        len(burn_ins), len(proposals), 1.7, legend=True, sharex=True, sharey=True
    )
    for column, (name, options) in zip(axes.T, proposals.items(), strict=True):
        with unwarned():
            fit = metropolis(
                model, draws=draws, tune=0, chains=chains, init=5 * model.sigma, rng=rng, **options
            )["posterior"]
        title(column[0], f"{name}: {1 - fit.attrs['acceptance_rate']:.0%} rejected")
        column[-1].set_xlabel("exact quantile")
        for ax, burn_in in zip(column, burn_ins, strict=True):
            kept = fit["x"].to_numpy()[:, burn_in:]
            ax.plot(expected, expected, color=GREY, linewidth=0.8)
            for values, colour in (kept[0], ORANGE), (kept, BLUE):
                ax.plot(expected, np.quantile(values, levels), "o", color=colour, ms=3, mew=0)
    for ax, burn_in in zip(axes[:, 0], burn_ins, strict=True):
        ax.set_ylabel(f"burn-in {burn_in:,}")
    figures.legend(fig, {"one chain": ORANGE, f"{chains} chains pooled": BLUE})
    return fig


def plots_of(model: object) -> list[str]:
    """The plots that this model's report gains."""
    owners = {"curve": Smoother, "induced_prior": LogOdds, "step_sizes": Rayleigh}
    return [name for name, owner in owners.items() if isinstance(model, owner)]


PLOTS: dict[str, tuple[str, str, Callable[[Any], Figure]]] = {
    "curve": ("The smoothed curve", "From the closed form.", plot_curve),
    "induced_prior": (
        "The induced prior",
        "A uniform prior on theta is far from flat on the log-odds.",
        plot_induced_prior,
    ),
    "step_sizes": (
        "Step sizes and burn-in",
        "Separate runs of 2,000 draws, started five sigmas out. Small steps need a long burn-in, "
        "and large ones are mostly rejected.",
        plot_step_sizes,
    ),
}
