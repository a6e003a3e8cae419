"""What a set of draws could have shown, and how many more a verdict needs."""

import math

import numpy as np
import pandas as pd
from scipy import special

from ..draws.fits import Fit
from ..evidence.binning import BinnedDraws
from ..evidence.score_tests import all_pairs_tested
from .findings import SPREAD_SLOPE
from .judgement import in_words

ROOM = 1.3  # times the effective draws needed, below which a reference is what holds a verdict up


def shortfall(detectable: dict[str, float], tolerance: float) -> float:
    """The factor by which the draws must grow to show errors the size of the tolerance."""
    return (max(detectable["location"], detectable.get("spread", 0)) / tolerance) ** 2


def more_draws(fit: Fit, table: pd.DataFrame, short: float, needed: float) -> int:
    # A shortfall that rests on a few degrees of freedom overstates the need, so the ESS caps it.
    spread_ess = table["error"][table["symptom"] == "spread"].max() ** -2
    slowest = np.nanmin([fit.ess, fit.summary["ess_tail"].min(), spread_ess])
    growth = max(min(1.2 * short, 3 * needed / slowest), needed / fit.ess, 1.5)
    return round_up(fit.independent.values[0].size * (growth - 1))


def needed_ess(parameters: int, alpha: float, tolerance: float) -> float:
    """About the effective draws it takes to find a shift of `tolerance` nine times in ten."""
    critical = -special.ndtri(alpha / (16 * parameters))
    return float(1.3 * ((critical + special.ndtri(0.9)) / tolerance) ** 2)


def round_up(count: float) -> int:
    """To two significant digits."""
    unit = 10 ** max(0, math.floor(math.log10(max(count, 1))) - 1)
    return int(math.ceil(count / unit) * unit)


def sensitivity(table: pd.DataFrame, binned: BinnedDraws, ess: float) -> dict[str, float]:
    """The worst detectable size of each kind over the parameters, whose least ESS is `ess`."""
    parameters = binned.parameters
    own = np.array([len(rows) == 1 and rows[0] < parameters for rows in table["rows"]])
    symptom, detectable = table["symptom"].to_numpy(), table["detectable"].to_numpy()
    # A variable that mostly takes one value has no spread apart from its location.
    lopsided = binned.probabilities.max(axis=1) > 0.5
    own &= (symptom != "spread") | ~lopsided[[rows[0] if rows else 0 for rows in table["rows"]]]
    loss = 1 / math.hypot(1, min(binned.blur, 10))  # rounding is noise that dilutes a shift
    sizes = {}
    for name, slope in ("location", loss), ("spread", loss * SPREAD_SLOPE), ("correlation", 1.0):
        if (chosen := (symptom == name) & (own | (name == "correlation"))).any():
            # Among many errors the largest are large by chance, and would not be in another run.
            # The least ESS still speaks for a single slow parameter.
            size = np.quantile(detectable[chosen], 0.95, method="higher")
            if name == "location":
                multiple = np.median(detectable[chosen] / table["error"].to_numpy()[chosen])
                size = max(size, min(detectable[chosen].max(), multiple / math.sqrt(ess)))
            sizes[name] = float(size / slope)
    return sizes if all_pairs_tested(binned) else {x: sizes[x] for x in sizes if x != "correlation"}


def sizes_in_words(sizes: dict[str, float]) -> str:
    if sizes["location"] > 2:
        return "errors of several sds"
    parts = [f"a shift of {sizes['location']:.2g} sd"]
    if sizes.get("spread", 1) < 0.99:
        parts.append(f"a spread off by {100 * sizes['spread']:.2g}%")
    if sizes.get("correlation", 2) < 1:
        parts.append(f"a correlation off by {sizes['correlation']:.2g}")
    return in_words(parts, "or")
