"""Targets whose variables are all positive."""

import numpy as np

from truedraw.models import Layout
from truedraw.models.aliases import Array

from ..interfaces import Start, Target
from ..runtime.compiled import Function


def on_log_scale(
    log_density: Function, of_logs: Function, layout: Layout, start: Start, data: Array
) -> tuple[Target, Target]:
    """The target over the variables themselves, and over their logs."""

    def to_draws(logs: Array, out: Array) -> None:
        np.exp(logs, out=out)

    typical = start(np.random.default_rng(0))
    return Target(log_density, layout, start, data, 0.3 * typical), Target(
        of_logs, layout, lambda rng: np.log(start(rng)), data, 0.3, to_draws, np.log
    )
