"""Functions of the variables, to be compared like the variables themselves."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from truedraw.models import Exact, Layout
from truedraw.models.aliases import Array, Values

from .forms import Draws


@dataclass(frozen=True)
class Quantities:
    """Each function takes one draw, as a dict. `kept` names the variables compared beside them."""

    functions: Mapping[str, Callable[[Values], Any]]
    kept: tuple[str, ...]

    @classmethod
    def of(cls, functions: Any, layout: Layout, chosen: list[str]) -> "Quantities":
        """If any names are `chosen`, only those are compared."""
        if not isinstance(functions, Mapping) or not all(map(callable, functions.values())):
            raise TypeError("quantities must be a dict from names to functions of one draw")
        if taken := [name for name in functions if name in layout.shapes]:
            raise ValueError(f"the quantity {taken[0]} has the name of a variable; rename it")
        return cls(functions, tuple(x for x in layout.shapes if x in chosen or not chosen))

    def added(self, draws: Draws) -> Draws:
        values, layout = draws.variables(), draws.layout
        found = self._computed(values, layout, draws.values.shape[1:])
        layout = layout.only(name for name in self.kept if name in values)
        shapes = {**layout.shapes, **{name: x.shape[2:] for name, x in found.items()}}
        return Draws.of(values | found, replace(layout, shapes=shapes))

    def added_to_exact(self, exact: Exact) -> Exact:
        """The quantities have no known laws, so this is a closed form only to simulate from."""

        def sample(size: tuple[int, ...], rng: np.random.Generator) -> Values:
            values = exact.sample(size, rng)
            return {**values, **self._computed(values, exact.layout, size)}

        trial = Draws.of(exact.sample((1, 2), np.random.default_rng(0)), exact.layout)
        bounds = dict.fromkeys(self.functions, (-np.inf, np.inf)) | dict(exact.bounds)
        bounds |= {name: law.support() for name, law in exact.marginals.items()}
        return Exact(self.added(trial).layout, {}, sample, exact.log_evidence, bounds=bounds)

    def _computed(self, values: Values, layout: Layout, size: tuple[int, ...]) -> dict[str, Array]:
        columns = [
            np.reshape(values[x], (-1, *shape)).astype(int if x in layout.integers else float)
            for x, shape in layout.shapes.items()
        ]
        found = {}
        for name, function in self.functions.items():
            rows = (
                dict(zip(layout.shapes, row, strict=True)) for row in zip(*columns, strict=True)
            )
            try:
                results = np.array(list(map(function, rows)), dtype=float)
            except Exception as error:
                raise ValueError(
                    f"the quantity {name} must give numbers of one shape from a dict of "
                    f"{', '.join(layout.shapes)}; it raised {type(error).__name__}: {error}"
                ) from error
            found[name] = results.reshape(size + results.shape[1:])
        return found
