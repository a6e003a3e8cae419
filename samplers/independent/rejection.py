"""The rejection engine."""

from typing import Any

import numpy as np
import xarray as xr

from truedraw.models.aliases import Array, Seed
from truedraw.models.wrapping import as_model, is_model

from .. import registry
from ..interfaces import Marginal
from .batches import TOLERANCE, X, run_batches
from .densities import Density
from .density_grid import HINT, fit_grid
from .envelopes import Envelope, find_envelope, steps, too_low


def _trial(envelope: Envelope, rng: np.random.Generator, size: int) -> tuple[Array, Array]:
    """Proposals, each kept with probability f(x) / (M g(x)), which must never exceed 1."""
    x, log_g = envelope.propose(rng, size)
    with np.errstate(invalid="ignore"):  # NaN, where both densities vanish, rejects
        log_share = envelope.target.density(x) - log_g - envelope.log_bound
    if (over := log_share > TOLERANCE).any():
        first = over.argmax()
        raise too_low(x[first], log_share[first], f"the search missed this peak, so {HINT}")
    return x, rng.random(size) < np.exp(log_share)


def rejection(
    target: Any,
    proposal: Any = None,
    *,
    bound: float | None = None,
    log_bound: float | None = None,
    search: Any = None,
    support: Any = None,
    near: Any = None,
    draws: int = 1000,
    chains: int = 4,
    rng: Seed = None,
    cores: int | None = None,
    progressbar: bool = False,
) -> xr.DataTree:
    """Independent draws: propose x from g, and keep it with probability f(x) / (M g(x)).

    `target` is a built-in model, a SciPy distribution, or the log of a density f of one variable,
    up to a constant. `proposal` is one of:

    - None, for a step function fitted to the target;
    - a SciPy distribution. The least bound M is found, unless `bound` or `log_bound` gives one;
    - a function from a number to a distribution. The best member within `search` is used.

    `support=(low, high)` cuts the target down, and `near` lists points close to modes too narrow
    for any search to meet. An envelope found to lie below the target is an error.

    >>> from scipy import stats
    >>> fit = rejection(lambda x: -x**2 / 2, stats.cauchy(), rng=1)
    >>> round(fit.posterior.attrs["expected_acceptance_rate"], 4)
    0.6577
    """
    given = {"bound": bound, "log_bound": log_bound, "search": search}
    given |= {"proposal": proposal, "support": support, "near": near}
    marginal: Marginal | None = target if isinstance(target, Marginal) else None
    if is_model(target):
        marginal = registry.algebra(target := as_model(target), "rejection")
    if marginal is None:
        envelope = find_envelope(target, **given)
    elif extra := [name for name, value in given.items() if value is not None]:
        raise ValueError(f"{extra[0]} does not apply to a model, whose envelope is fitted")
    else:  # the built-in posteriors have no needles to comb for
        envelope = steps(fit_grid(Density(marginal.log_density), comb=marginal is target))

    def batch(rng: np.random.Generator, size: int) -> tuple[Array, Array]:
        x, accepted = _trial(envelope, rng, size)
        with np.errstate(over="ignore"):
            return np.column_stack(marginal.complete(rng, x)) if marginal else x, accepted

    attrs = {"proposal": "steps" if proposal is None else "custom", "log_bound": envelope.log_bound}
    if envelope.parameter is not None:
        attrs["proposal_parameter"] = envelope.parameter
    return run_batches(
        batch,
        envelope.acceptance_rate,
        attrs,
        marginal.layout if marginal else X,
        name="rejection",
        draws=draws,
        chains=chains,
        rng=rng,
        cores=cores if cores is not None or marginal else 1,  # users' functions may share state
        progressbar=progressbar,
        model=target,
    )
