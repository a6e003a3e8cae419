"""Each element's full conditional, from the model's density, on a lattice through its draw.

The lattice's spacing and windows depend on the rest of the row alone. So given the window that
holds a right draw, it lies on each point with a probability in proportion to the density there.
That is exact for any spacing, with no error of quadrature, at jumps and bounds too.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from truedraw.models.aliases import Array

VOLUME = "", 0  # the key of `_log_volume` among what is watched


@dataclass(frozen=True)
class Lattice:
    """Arrays shaped (point, row, element); `own`, `centre`, `scale` and `usable` lack the first.

    `own` is the point drawn. `terms` are relative to their value there, and `measure` is the log of
    each point's width, without the Jacobian, which is among the terms. `x` is the variable itself
    where a coordinate `t` moves one element.
    """

    name: str
    elements: Array
    own: Array
    centre: Array
    scale: Array
    t: Array
    x: Array | None
    measure: Array
    terms: dict[str, Array]
    watched: dict[tuple[str, int], Array]
    usable: Array
    discrete: bool

    @cached_property
    def log_weights(self) -> Array:
        total = np.fmax(sum(self.terms.values(), self.measure), -np.inf)
        return np.where(self.usable & (total < np.inf), total, np.where(self.usable, -np.inf, 0))

    def drawn(self, values: Array) -> Array:
        return np.asarray(np.take_along_axis(values, self.own[None], axis=0)[0])

    def probabilities(self, tilt: Array | float = 0.0) -> Array:
        logs = self.log_weights + tilt
        weights = np.exp(logs - logs.max(axis=0))
        return np.asarray(weights / weights.sum(axis=0))

    def levels(self, uniforms: Array, tilt: Array | float = 0.0) -> Array:
        """The conditional CDF at each draw, randomised within its step: uniform for right draws."""
        p = self.probabilities(tilt)
        return np.asarray(self.drawn(p.cumsum(axis=0)) - uniforms * self.drawn(p))

    def rows(self, step: int) -> "Lattice":
        def thin(values: Array) -> Array:
            return values[..., ::step, :]

        fields = "own", "centre", "scale", "t", "measure", "usable"
        return replace(
            self,
            **{name: thin(getattr(self, name)) for name in fields},  # type: ignore[arg-type]
            x=None if self.x is None else thin(self.x),
            terms={name: thin(x) for name, x in self.terms.items()},
            watched={name: thin(x) for name, x in self.watched.items()},
        )
