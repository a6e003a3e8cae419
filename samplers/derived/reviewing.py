"""What draws show about the arithmetic that made them."""

import math
from collections.abc import Sequence

import numpy as np

from truedraw.models.aliases import Values

from .density import Density
from .machine.draws import BELOW_ONE, HUGE, TINY
from .probes import Probes, State
from .sweeps import Sweep

IMMATERIAL = 1e-3  # an error in the log density, in the posterior, that no run could show
MILD_LOW, MILD_GAP = 1e-100, 1e-9  # from 0 and from 1, within which PyMC's density loses digits
OUTLYING, REVIEWED_DRAWS = 2, 100  # states that are confirmed, and draws a chain that are looked at
MANY_AT_A_BOUND = 0.01  # of a variable's draws


def probes_at(density: Density, states: Sequence[State]) -> Probes:
    """With values that all but touch 0 or 1 moved to where PyMC can weigh them."""
    mild = [dict(state) for state in states]
    for name, x in density.variables.items():
        if not x.integer and (x.low == 0).all():
            highest = np.where(x.high == 1, 1 - MILD_GAP, 1 / MILD_LOW)
            for state in mild:
                state[name] = state[name].clip(MILD_LOW, highest)
    return Probes(density.graph, mild, IMMATERIAL)


def some_of(sweep: Sweep, draws: Values) -> Values:
    """Evenly spaced draws of the free variables."""
    step = math.ceil(next(iter(draws.values())).shape[1] / REVIEWED_DRAWS)
    return {name: draws[name][:, ::step] for name in sweep.free.shapes}


def outlying(sweep: Sweep, draws: Values) -> list[State]:
    """Those that lie furthest out in any one element, as a false wall would be met there."""
    rows = sweep.free.join(draws).reshape(-1, sweep.free.size)
    with np.errstate(all="ignore"):
        distances = np.nan_to_num(np.abs(rows - rows.mean(axis=0)) / rows.std(axis=0)).max(axis=1)
    return [sweep.parted(row) for row in rows[np.argsort(-distances)[:OUTLYING]]]


def rounded_to_bounds(sweep: Sweep, draws: Values) -> list[str]:
    """Such values are as near as a float can be. They mislead only a step that lacks their logs."""
    density, found = sweep.density, []
    for x in (x for x in sweep.plan.variables if not x.integer and (x.low == 0).all()):
        has_logs = x.name in sweep.program.logs and not density.opaque_terms([x.name])
        is_never_read = sweep.plan.is_exact(x) and not density.graph.neighbours(x.name)
        values = draws[x.name]
        shares = ((values <= TINY) | (values >= HUGE) | (values == BELOW_ONE)).mean(axis=(0, 1))
        if shares.max() > MANY_AT_A_BOUND and not (has_logs or is_never_read):
            found.append(f"{x.name} is often too near its bound for floating point")
    return found
