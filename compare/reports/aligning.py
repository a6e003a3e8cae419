"""Fits brought to one shape, as ArviZ pads unequal ones with NaN and then leaves them out."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from truedraw.models.aliases import Array
from truedraw.models.layout import tree

from ..draws.fits import Fit


def aligned(fits: Mapping[str, Fit]) -> dict[str, xr.DataTree]:
    """The judged draws, as many of each as the smallest fit has, in as many chains as any has."""
    shapes = [fit.draws.values.shape[1:] for fit in fits.values()]
    total = min(chains * draws for chains, draws in shapes)
    chains = min(max(chains for chains, _ in shapes), total)
    return {name: _reshaped(fit, chains, total // chains) for name, fit in fits.items()}


def _reshaped(fit: Fit, chains: int, draws: int) -> xr.DataTree:
    """Evenly spaced draws of the chains laid end to end, so that every chain has its share."""
    _, own_chains, own_draws = fit.draws.values.shape
    places = np.arange(chains * draws) * (own_chains * own_draws) // (chains * draws)
    chain, draw = np.divmod(places.reshape(chains, draws), own_draws)
    values = {name: x[chain, draw] for name, x in fit.draws.variables().items()}
    attrs = {**fit.attrs, "judged_chains": own_chains, "judged_draws": own_draws}
    result = tree(posterior=fit.draws.layout.dataset(values, attrs))
    for name, node in fit.tree.children.items():
        if name == "posterior":
            continue
        group = node.to_dataset()
        size = group.sizes.get("chain"), group.sizes.get("draw")
        if None in size or not name.startswith(("sample_stats", "log_", "posterior_", "predict")):
            result[name] = group
        elif size == (own_chains, fit.set_aside + own_draws) and not fit.weighting:
            result[name] = _rows(group, chain, fit.set_aside + draw)
    return result


def _rows(group: xr.Dataset, chain: Array, draw: Array) -> xr.Dataset:
    """A group that has a row for each draw, cut to match."""
    dims = "new_chain", "new_draw"
    picked = group.drop_vars(["chain", "draw"], errors="ignore").isel(
        chain=xr.Variable(dims, chain), draw=xr.Variable(dims, draw)
    )
    picked = picked.rename_dims(new_chain="chain", new_draw="draw")
    return picked.assign_coords(chain=range(chain.shape[0]), draw=range(chain.shape[1]))
