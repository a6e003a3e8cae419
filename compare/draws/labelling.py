"""Models whose components can be relabelled without changing the density, as in many mixtures.

A right sampler may stay in any one labelling, so both sides are compared with them sorted.
"""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from truedraw.models import Model
from truedraw.models.aliases import Array, Values

from .forms import Draws

MOST_COMPONENTS = 12
ROWS_TRIED = 6
SEPARATED = 2.5  # sds between sorted components; sorting draws that overlap fully gives under 1.5
ONE_ORDER = 0.9  # share of draws in a single order at which a sampler is taken to keep to it


@dataclass(frozen=True)
class Labelling:
    """`count` components, along an axis of some variables and as the values of `allocations`.

    They are sorted by the flat `element` of the variable `key`.
    """

    model: Model
    count: int
    axes: dict[str, int]
    allocations: tuple[str, ...]
    key: str = ""
    element: int = 0

    def permuted(self, values: Values, order: Array) -> dict[str, Array]:
        """`order` is shaped (..., component), with the values' leading axes."""
        changed, leading = dict(values), order.ndim - 1
        for name, axis in self.axes.items():
            shape = [1] * (values[name].ndim - leading)
            shape[axis] = self.count
            index = order.reshape(*order.shape[:-1], *shape)
            changed[name] = np.take_along_axis(values[name], index, leading + axis)
        for name in self.allocations:
            labels = np.clip(values[name], 0, self.count - 1).astype(int)
            found = np.take_along_axis(order.argsort(), labels.reshape(*order.shape[:-1], -1), -1)
            changed[name] = np.where(
                labels == values[name], found.reshape(labels.shape), values[name]
            )
        return changed

    def _keys(self, values: Values) -> Array:
        x = values[self.key]
        leading = x.ndim - len(self.model.layout.shapes[self.key])
        x = np.moveaxis(x, leading + self.axes[self.key], -1)
        return x.reshape(*x.shape[:leading], -1, self.count)[..., self.element, :]

    def in_order(self, values: Values) -> dict[str, Array]:
        """With any deterministics worked out afresh."""
        ordered = self.permuted(values, self._keys(values).argsort())
        return ordered | {
            x: v for x, v in self.model.graph.completed(ordered).items() if x in values
        }

    def separation(self, values: Values) -> float:
        keys = np.sort(self._keys(values)).reshape(-1, self.count)
        sd = keys.std(axis=0)
        return float(np.max(np.diff(keys.mean(axis=0)) / (sd[1:] + sd[:-1] + 1e-300) * 2))

    def keeps_one_order(self, values: Values) -> bool:
        orders = self._keys(values).argsort().reshape(-1, self.count)
        return bool(
            np.unique(orders, axis=0, return_counts=True)[1].max() > ONE_ORDER * len(orders)
        )

    def note(self, values: Values) -> str:
        stays = "stay in one labelling" if self.keeps_one_order(values) else "switch labellings"
        return (
            f"The model's {self.count} components are exchangeable, and the draws {stays}, which "
            f"is no fault. They are compared in order of {self.key}."
        )


def find_labelling(model: Model, draws: Draws) -> Labelling | None:
    """None unless the model is exchangeable, and its labellings are modes or the draws keep one."""
    graph, values = model.graph, draws.variables()
    if not set(graph.free) <= set(values) or not np.isfinite(draws.values).all():
        return None
    categories = graph.categories()
    shapes = {x: draws.layout.shapes[x] for x in graph.free if x not in categories}
    informed = {x for term in graph.terms.values() if term.role != "prior" for x in term.variables}
    for count in sorted(
        {n for shape in shapes.values() for n in shape if 1 < n <= MOST_COMPONENTS}
    ):
        having = {name: shape.index(count) for name, shape in shapes.items() if count in shape}
        allocations = tuple(name for name, k in categories.items() if k == count)
        # A vector may have that length by chance.
        for left_out in itertools.chain(*(itertools.combinations(having, k) for k in range(3))):
            axes = {name: axis for name, axis in having.items() if name not in left_out}
            if informed & set(axes) and _is_symmetry(
                found := Labelling(model, count, axes, allocations), values
            ):
                keyed = [
                    replace(found, key=name, element=i)
                    for name in axes
                    for i in range(min(8, values[name][0, 0].size // count))
                ]
                kept = [each for each in keyed if each.keeps_one_order(values)]
                best = max(kept or keyed, key=lambda each: each.separation(values))
                return best if kept or best.separation(values) > SEPARATED else None
    return None


def _is_symmetry(labelling: Labelling, values: Values) -> bool:
    """A swap and a cycle generate every order."""
    few = {name: x[0, -ROWS_TRIED:] for name, x in values.items()}
    rows, graph, count = len(next(iter(few.values()))), labelling.model.graph, labelling.count
    orders = [1, 0, *range(2, count)], np.roll(np.arange(count), 1)
    try:
        heights = [
            graph.log_density(labelling.permuted(few, np.tile(x, (rows, 1)))) for x in orders
        ]
        here = graph.log_density(few)
    except IndexError:  # an allocation that is no valid index
        return False
    return bool(np.isfinite(here).all() and np.allclose(heights, here, rtol=1e-11, atol=1e-7))
