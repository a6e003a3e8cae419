"""Exact draws with no loop: acceptance-complement, and one uniform used as two."""

import math
from typing import Any

import numpy as np
import xarray as xr
from scipy import stats

from truedraw.models import checks, laws
from truedraw.models.aliases import Array, Distribution, Seed

from .batches import TOLERANCE, run_batches
from .densities import Density, as_density
from .density_grid import HINT, DensityGrid, fit_grid, maximise
from .envelopes import off_the_ends

MOST_INDICES = 1 << 21  # leaves the fresh uniform 32 of its 53 bits


def _valid_weights(
    target: DensityGrid, g: Density, complement: DensityGrid
) -> tuple[tuple[float, float], tuple[float, float]]:
    """The least and the greatest w with 0 <= f - w c <= g, each after the point that sets it."""
    c, log_total = complement.density, target.log_total

    def least(x: Array) -> Array:
        log_f = target.density(x) - log_total
        excess = -np.expm1(g(x) - log_f)  # (f - g) / f
        counts = target.covers(x) & off_the_ends(g, x) & off_the_ends(c, x) & (excess > 1e-9)
        return np.where(counts, np.exp(log_f - c(x)) * excess, 0.0)

    def minus_greatest(x: Array) -> Array:
        counts = complement.covers(x) & off_the_ends(target.density, x)
        return np.where(counts, -np.exp(target.density(x) - log_total - c(x)), -1.0)

    grid = np.union1d(target.x, complement.x)
    where, negated = maximise(minus_greatest, grid)
    return maximise(least, grid), (where, -negated)


def acceptance_complement(
    target: Any,
    proposal: Distribution,
    complement: Distribution,
    *,
    weight: float | None = None,
    support: Any = None,
    near: Any = None,
    draws: int = 1000,
    chains: int = 4,
    rng: Seed = None,
    cores: int | None = None,
    progressbar: bool = False,
) -> xr.DataTree:
    """Independent draws from f = f1 + f2, with one proposal each and no retries.

    f2 is `weight` times the density c of `complement`. X is drawn from the proposal g and kept
    with probability f1(X) / g(X); otherwise one draw from c takes its place. That needs
    0 <= f1 <= g, which bounds the weight on both sides, and the default is the least valid one.
    `target`, `support` and `near` are as for `rejection`; f is normalised by quadrature.

    >>> flat = stats.uniform(0, 1)
    >>> fit = acceptance_complement(lambda x: np.log(2 + x), flat, flat, support=(0, 1), rng=1)
    >>> [round(fit.posterior.attrs[key], 6) for key in ("least_weight", "greatest_weight")]
    [0.2, 0.8]
    """
    proposal, complement = laws.as_law(proposal, "proposal"), laws.as_law(complement, "complement")
    f, g = fit_grid(as_density(target, support, near)), as_density(proposal)
    c, log_total = as_density(complement), f.log_total
    (high_at, least), (low_at, greatest) = _valid_weights(f, g, fit_grid(c))
    limits = (
        f"f1 <= g at x = {high_at:.6g} needs a complement of weight at least {least:.6g}, and "
        f"f1 >= 0 at x = {low_at:.6g} needs at most {greatest:.6g}"
    )
    if least > greatest + TOLERANCE:
        raise ValueError(f"this proposal and complement cannot make the target: {limits}")
    share = least if weight is None else checks.real("weight", weight)
    if not max(least - TOLERANCE / 10, 0) <= share <= greatest + TOLERANCE / 10:
        raise ValueError(f"a weight of {share:.6g} is not valid: {limits}")

    def batch(rng: np.random.Generator, size: int) -> tuple[Array, Array]:
        log_g = g(x := laws.draw(proposal, (size,), rng).astype(float, copy=False))
        with np.errstate(all="ignore"):
            whole, rest = np.exp(f.density(x) - log_total - log_g), np.exp(c(x) - log_g)
            keep = whole - share * rest
        if (wrong := np.abs(keep - 0.5) > 0.5 + TOLERANCE * (1 + rest)).any():
            raise ValueError(
                f"f1 / g is {keep[wrong][0]:.6g} at x = {x[wrong][0]:.8g}, outside 0 to 1; the "
                f"search missed this part of the target, so {HINT}"
            )
        accepted = rng.random(size) < keep
        x[~accepted] = laws.draw(complement, (size - int(accepted.sum()),), rng)
        return x, accepted

    return run_batches(
        batch,
        1 - share,
        {"weight": share, "least_weight": least, "greatest_weight": greatest},
        replaced=True,
        name="acceptance_complement",
        draws=draws,
        chains=chains,
        rng=rng,
        cores=1 if cores is None else cores,  # users' functions may share state
        progressbar=progressbar,
    )


def truncated_cauchy(
    k: float | None = None,
    *,
    draws: int = 1000,
    chains: int = 4,
    rng: Seed = None,
    cores: int | None = None,
    progressbar: bool = False,
) -> xr.DataTree:
    """f(x) = 2 / (pi (1 + x²)) on [-1, 1], by acceptance-complement with g uniform and f2 = k.

    The complement is used with probability 2k, so the default is the least valid k.

    >>> attrs = truncated_cauchy(rng=1).posterior.attrs
    >>> [round(attrs[key], 6) for key in ("k", "least_k", "greatest_k")]
    [0.13662, 0.13662, 0.31831]
    """
    least, greatest = 2 / math.pi - 0.5, 1 / math.pi  # max f - g, and min f
    k = least if k is None else checks.real("k", k)
    if not least - 4e-7 <= k <= greatest + 4e-7:  # the ends pass when quoted to six digits
        raise ValueError(f"k must be from {least:.6f} to {greatest:.6f}; got {k}")
    flat = stats.uniform(-1, 2)
    fit = acceptance_complement(
        lambda x: -np.log1p(x**2),
        flat,
        flat,
        weight=2 * k,
        support=(-1, 1),
        draws=draws,
        chains=chains,
        rng=rng,
        cores=cores,
        progressbar=progressbar,
    )
    fit["posterior"].attrs |= {"k": k, "least_k": least, "greatest_k": greatest}
    return fit


def split_uniform(u: Any, n: int) -> tuple[Array, Array]:
    """floor(n u) and n u - floor(n u): an index below n and a fresh uniform, independent of it.

    >>> index, fresh = split_uniform([0.25, 0.875], 6)
    >>> index.tolist(), fresh.tolist()
    ([1, 5], [0.5, 0.25])
    """
    if (n := checks.whole("n", n)) > MOST_INDICES:
        raise ValueError(
            f"n must be at most {MOST_INDICES:,}; got {n:,}, which would cost the fresh uniform "
            f"{math.log2(n):.0f} of its 53 bits. Draw two uniforms instead"
        )
    values = checks.finite_array("u", u)
    checks.require_each("u", values, (values >= 0) & (values < 1), "at least 0 and below 1")
    fresh, index = np.modf(n * values)
    return index.astype(np.int64), fresh
