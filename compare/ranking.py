"""Different models of the same data, ranked."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from truedraw.models import checks
from truedraw.models.aliases import Seed
from truedraw.models.wrapping import as_model, is_model


def rank_models(fits: Mapping[str, Any], *, rng: Seed = None) -> pd.DataFrame:
    """ArviZ's leave-one-out comparison, best first, with the exact log evidence beside it.

    Each value is a fit with a log likelihood (`model.with_log_likelihood(fit)`, or PyMC's), a pair
    `(model, fit)`, or a model alone, which is then sampled. `log_evidence` is NaN where the prior
    is improper or the integral is not known.

    >>> from truedraw.models import G2, Normal, g2
    >>> y = g2(0.5, 1).rvs(200, random_state=1)
    >>> rank_models({"normal": Normal(y), "g2": G2(y, a=0.5)}, rng=1).index.tolist()
    ['g2', 'normal']
    """
    import arviz_stats

    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise ValueError("rank_models needs a dict of at least two fits, by name")
    rng = checks.generator(rng)
    trees = {name: _with_likelihood(name, fit, rng) for name, fit in fits.items()}
    observed = {
        name: np.concatenate(
            [np.ravel(values) for values in tree["observed_data"].data_vars.values()]
        )
        for name, tree in trees.items()
        if "observed_data" in tree.children and tree["observed_data"].data_vars
    }
    first = next(iter(observed), "")
    for name, values in observed.items():
        if not np.array_equal(values, observed[first]):
            raise ValueError(
                f"models can be ranked only on the same data; {first} and {name} differ"
            )
    table = arviz_stats.compare(trees, round_to="none")
    evidence = {n: tree["log_likelihood"].attrs.get("log_evidence") for n, tree in trees.items()}
    return table.assign(log_evidence=pd.Series(evidence, dtype=float))


def _with_likelihood(name: str, fit: Any, rng: np.random.Generator) -> xr.DataTree:
    if is_model(fit):
        from truedraw.samplers import metropolis

        exact = as_model(fit).closed_form()
        fit = fit, exact.draw(rng=rng) if exact else metropolis(fit, rng=rng)
    if isinstance(fit, tuple) and len(fit) == 2 and is_model(fit[0]):
        fit = as_model(fit[0]).with_log_likelihood(fit[1])
    if not isinstance(fit, xr.DataTree) or "log_likelihood" not in fit.children:
        raise ValueError(
            f"{name} has no pointwise log likelihood; give model.with_log_likelihood(fit), the "
            "pair (model, fit), or the model alone"
        )
    return fit
