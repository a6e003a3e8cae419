"""Pictures of how the exact samplers and the Monte Carlo estimates work."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.patches import Rectangle
from scipy import special

from truedraw.models import checks
from truedraw.samplers import Estimate, find_box, find_envelope

from .figures import BLACK, BLUE, ORANGE, WIDTH, Figure, styled


@styled
def plot_envelope(target: Any, proposal: Any = None, **options: Any) -> Figure:
    """The normalised target under the envelope that `samplers.rejection` would use.

    The arguments are those of `samplers.find_envelope`.
    """
    envelope = find_envelope(target, proposal, **options)
    found = envelope.target
    low, first, last, high = found.quantile(np.array([0.001, 0.05, 0.95, 0.999]))
    span = last - first
    low, high = max(low - span / 10, first - span), min(high + span / 10, last + span)
    x = np.union1d(np.linspace(low, high, 600), found.x[(found.x > low) & (found.x < high)])
    density = np.exp(found.density(x) - found.log_total)
    cover = np.exp(envelope.log_proposal(x) + envelope.log_bound - found.log_total)

    fig = Figure((6.4, 3.8), layout="constrained")
    ax = fig.subplots()
    ax.fill_between(x, density, color=BLUE, alpha=0.2, linewidth=0)
    ax.fill_between(x, density, cover, color=ORANGE, alpha=0.2, linewidth=0)
    ax.plot(x, density, color=BLUE, label="target")
    ax.plot(x, cover, color=ORANGE, linestyle="--", label="envelope")
    # Heights where the mass is, so that a pole does not flatten the rest.
    typical = np.interp(found.quantile(np.linspace(0.15, 0.85, 49)), x, cover).max()
    ax.set(xlim=(low, high), ylim=(0, 1.05 * min(cover.max(), 3 * typical)))
    ax.set(xlabel="x", ylabel="density")
    ax.set_title(f"Rejection accepts {envelope.acceptance_rate:.2%} of proposals")
    ax.legend()
    return fig


@styled
def plot_region(target: Any, **options: Any) -> Figure:
    """The ratio-of-uniforms region in its box, scaled to a height of 1.

    The arguments are those of `samplers.find_box`.
    """
    box = find_box(target, **options)
    x = box.target.x[box.target.covers(box.target.x)]
    u = np.pad(box.root(x), 1)
    v = u * np.pad(x - box.shift, 1)

    fig = Figure((5.4, 4.2), layout="constrained")
    ax = fig.subplots()
    ax.fill(v, u, facecolor=(BLUE, 0.2), edgecolor=BLUE, label="region")
    outline = Rectangle((box.v_min, 0), box.v_max - box.v_min, 1, fill=False, color=ORANGE)
    ax.add_patch(outline).set(linestyle="--", label="box")
    ax.autoscale_view()
    ax.set(xlabel=f"v, where x = {box.shift:.6g} + v / u", ylabel="u")
    ax.set_title(f"The region fills {box.acceptance_rate:.2%} of its box")
    fig.legend(loc="outside lower center", ncols=2)
    return fig


@styled
def plot_convergence(
    estimates: Estimate | Mapping[str, Estimate], truth: float | None = None
) -> Figure:
    """Running estimates with their intervals as bands, and their standard errors beside them."""
    named = estimates if isinstance(estimates, Mapping) else {"estimate": estimates}
    if not named or not all(isinstance(each, Estimate) for each in named.values()):
        raise TypeError(
            "estimates must be a result of integrate or importance, or a dict of them; got "
            f"{estimates!r:.80}"
        )
    fig = Figure((WIDTH, 3.8), layout="constrained")
    left, right = fig.subplots(1, 2, sharex=True)
    for name, result in named.items():
        draws, estimate, error = result.history
        half = error * special.ndtri((1 + result.prob) / 2)
        label = f" {name}" + ("" if result.reliable else " (unreliable)")
        colour = left.plot(draws, estimate, label=label)[0].get_color()
        left.fill_between(draws, estimate - half, estimate + half, color=colour, alpha=0.2, lw=0)
        right.plot(draws, np.where(error > 0, error, np.nan), color=colour)
    if truth is not None:
        left.axhline(checks.real("truth", truth), color=BLACK, linestyle="--", label=" exact")
    left.set(xscale="log", xlabel="draws", title="Estimate and interval")
    right.set(xlabel="draws", title="Standard error")
    if any(each.standard_error > 0 for each in named.values()):
        right.set_yscale("log")
    fig.legend(loc="outside lower center", ncols=min(len(named) + 1, 5))
    return fig
