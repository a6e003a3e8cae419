"""The smoother's curve, with its credible band."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import special

from truedraw.models import Smoother, checks
from truedraw.models.aliases import Array


def curve_table(model: Smoother, prob: float, theta: Array | None = None) -> pd.DataFrame:
    """The data, the curve and a pointwise band. `theta` is the curve, if already solved for."""
    law = model.exact().marginals["theta"]
    theta = law.mean() if theta is None else theta
    reach = special.ndtri((1 + checks.between("prob", prob, 0, 1)) / 2) * law.std()
    columns = {"position": np.arange(1, theta.size + 1), "y": model.y, "theta": theta}
    return pd.DataFrame(columns | {"lower": theta - reach, "upper": theta + reach})


def stacked(tables: Mapping[float, pd.DataFrame]) -> pd.DataFrame:
    """The curves for several penalties in turn, with a column `lam`; or one as it is."""
    if len(tables) == 1:
        return next(iter(tables.values()))
    return pd.concat(tables, names=["lam", None]).reset_index("lam").reset_index(drop=True)
