"""Targets whose variables are all positive."""

import numpy as np

from truedraw.models import Layout
from truedraw.models.aliases import Array

from ..interfaces import Start, Target
from ..runtime.compiled import Function


def on_log_scale(
    proposal: str,
    log_density: Function,
    of_logs: Function,
    layout: Layout,
    start: Start,
    data: Array,
) -> Target:
    """Over the logs for the adaptive proposal, and else over the variables themselves."""

    def to_draws(logs: Array, out: Array) -> None:
        np.exp(logs, out=out)

    if proposal != "adaptive":
        return Target(log_density, layout, start, data, 0.3 * start(np.random.default_rng(0)))
    return Target(of_logs, layout, lambda rng: np.log(start(rng)), data, 0.3, to_draws, np.log)
