"""Rows drawn from the model's own conditionals, on which a user's update functions are tried."""

from collections.abc import Iterable

import numpy as np

from truedraw.models import Model
from truedraw.models.aliases import Array, Values

from .conditionals import Conditional

STATES = 16  # plausible values of the other variables
SETTLING = (4, 8, 28)  # sweeps; the lattices are laid out afresh after each stretch


def conditionals_of(model: Model, rows: Values, names: Iterable[str]) -> list[Conditional]:
    from truedraw.models.graph.coordinates import Coordinates

    return [Conditional(Coordinates(model.graph, name), rows, whole=True) for name in names]


def swept(
    conditionals: list[Conditional], rows: Values, sweeps: int, rng: np.random.Generator
) -> dict[str, Array]:
    """Each row after Gibbs sweeps on lattices, which preserve the conditionals exactly."""
    rows = dict(rows)
    for _ in range(sweeps):
        for conditional in conditionals:
            rows[conditional.name] = conditional.redrawn(rows, rng)
    return rows


def plausible_states(model: Model, rng: np.random.Generator) -> dict[str, Array]:
    """Values near the posterior. They need not follow it, as they are only conditioned on."""
    from truedraw.models.graph.flat import flatten

    flat, free = flatten(model.graph, model.layout), list(model.graph.free)
    starts = [flat.values_at(flat.first_state(rng)) for _ in range(STATES)]
    rows = {name: np.array([each[name] for each in starts]) for name in free}
    if not np.isfinite(model.graph.log_density(rows)).all():
        raise ValueError("the model's density is zero at its initial point; give it an initval")
    for sweeps in SETTLING:
        rows = swept(conditionals_of(model, rows, free), rows, sweeps, rng)
    return rows
