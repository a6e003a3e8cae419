"""Right draws may count categories from 1, or measure angles from elsewhere. These convert them."""

import math

import numpy as np

from truedraw.models import Exact, Model, laws
from truedraw.models.aliases import Array

from ..draws.forms import Draws

ROWS_TRIED = 100  # when only the density can tell how categories were counted


def to_laws(draws: Draws, exact: Exact) -> tuple[Draws, list[str]]:
    moved = {
        name: turned
        for name, values in draws.variables().items()
        if (turned := laws.onto_support(exact.marginals.get(name), values)) is not values
    }
    return draws.having(moved), []


def to_model(draws: Draws, model: Model) -> tuple[Draws, list[str]]:
    """PyMC counts categories from 0, and keeps angles within ±pi."""
    values, graph = draws.variables(), model.graph
    changed = {
        name: x - math.tau * np.rint(x / math.tau)
        for name, x in values.items()
        if name in graph.free and graph.is_circular(name)
    }
    counts = {name: count for name, count in graph.categories().items() if name in values}
    lowered = [name for name, count in counts.items() if _from_one(draws, name, count, model)]
    return draws.having(changed | {x: values[x] - 1 for x in lowered}), _said(lowered, 0)


def _from_one(draws: Draws, name: str, count: int, model: Model) -> bool:
    values = draws.variables()
    seen = np.unique(values[name][:, 1:])
    if not np.isin(seen, np.arange(1, count + 1)).all():
        return False
    if count in seen:  # which is impossible from 0
        return True
    if not set(model.graph.free) <= set(values):
        return _elements_from(draws, name) == 1
    few = {x: v[0, -ROWS_TRIED:] for x, v in values.items()}
    try:
        kept, lowered = (model.graph.log_density(few | {name: few[name] - k}) for k in (0, 1))
    except IndexError:  # another variable is counted from 1, and so most likely is this one
        return True
    # A sampler that wrongly skips the first category looks the same, unless the gap is decisive.
    return bool(np.mean(lowered) > np.mean(kept) + (0 if _elements_from(draws, name) == 1 else 3))


def to_other_draws(draws: Draws, other: Draws) -> tuple[Draws, list[str]]:
    """Without a model, only a vector that is itself counted from elsewhere is taken to be."""
    theirs, changed, base = other.variables(), {}, 0
    for name, values in draws.variables().items():
        if name not in theirs:
            continue
        bases = _elements_from(draws, name), _elements_from(other, name)
        if set(bases) == {0, 1} and _are_labels(values, bases[0]):
            base, shifted = bases[1] or 0, values + (1 if bases[1] else -1)
            if np.array_equal(np.unique(shifted), np.unique(theirs[name])):
                changed[name] = shifted
    return draws.having(changed), _said(list(changed), base)


def _are_labels(values: Array, base: int | None) -> bool:
    """Counts thin out towards their largest value, and labels need not."""
    seen, times = np.unique(values[:, -200:], return_counts=True)
    return bool(
        (seen == np.arange(len(seen)) + (base or 0)).all() and times.min() > 0.1 * times.mean()
    )


def _elements_from(draws: Draws, name: str) -> int | None:
    axes = draws.layout.spelled_axes(name)
    return (int(str(next(iter(axes[0]))) == "1")) if axes else None


def _said(names: list[str], base: int) -> list[str]:
    where = "as in R, JAGS and Stan" if base == 0 else "as in Python"
    return [
        f"The categories of {name} were counted from {1 - base}, {where}, and were converted."
        for name in names
    ]
