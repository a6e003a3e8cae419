"""The family of a conditional, and each term's share of its parameters, read off its lattice.

This only words and proposes explanations. Whether one holds is tested on the lattice itself.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from truedraw.models.aliases import Array
from truedraw.models.graph.aids import JACOBIAN

from .lattices import Lattice

EXACT = 1e-5  # the largest error in a log density that rounding explains
POWERS = {1: "{}", -1: "1/{}", 2: "{}²", -2: "1/{}²"}  # of a variable, that may be Gamma


@dataclass(frozen=True)
class Family:
    """The conditional's log density is `first` times one statistic plus `second` times another.

    Normal: precision times mean with x, and precision with -x²/2. Gamma: shape with log y, and
    rate with -y, where y is x to the `power`. Beta: a with log x, and b with log(1 - x). Each is a
    dict of the terms' parts, shaped (row, element).
    """

    name: str
    statistics: tuple[Array, Array]
    first: dict[str, Array]
    second: dict[str, Array]
    power: int = 1

    @property
    def totals(self) -> tuple[Array, Array]:
        return np.asarray(sum(self.first.values())), np.asarray(sum(self.second.values()))


def family_of(lattice: Lattice) -> Family | None:
    if lattice.x is None or lattice.discrete:
        return None
    with np.errstate(all="ignore"):
        for name, power, u, v in _statistics(lattice.x, lattice.drawn(lattice.x)):
            if (parts := _solve(lattice, u, v)) is None:
                continue
            first, second = parts
            if name == "Normal":  # it was solved about the draw, to keep its digits
                first = {
                    term: x + second[term] * lattice.drawn(lattice.x) for term, x in first.items()
                }
            elif lattice.name in first:  # the -1 of an exponent belongs to the prior
                first[lattice.name] = first[lattice.name] + 1 / power
                if name == "Beta":
                    second[lattice.name] = second[lattice.name] + 1
            family = Family(name, (u, v), first, second, power)
            if (family.totals[1][lattice.usable] > 0).all():
                return family
    return None


def _statistics(x: Array, own: Array) -> Iterator[tuple[str, int, Array, Array]]:
    yield "Normal", 1, x - own, -((x - own) ** 2) / 2
    if (own > 0).all():
        for power in POWERS:
            yield "Gamma", power, power * np.log(x / own), own**power - x**power
        if (own < 1).all():
            yield "Beta", 1, np.log(x / own), np.log1p(-x) - np.log1p(-own)


def _solve(
    lattice: Lattice, u: Array, v: Array
) -> tuple[dict[str, Array], dict[str, Array]] | None:
    """Each term's least-squares coefficients, if every term is exactly such a sum."""
    inside = (lattice.log_weights > -30) & np.isfinite(u + v) & lattice.usable
    inside |= (lattice.log_weights > -np.inf) & (inside.sum(axis=0) < 5) & np.isfinite(u + v)
    u, v = np.where(inside, u, 0), np.where(inside, v, 0)
    uu, uv, vv = (u * u).sum(axis=0), (u * v).sum(axis=0), (v * v).sum(axis=0)
    determinant, first, second = uu * vv - uv**2, {}, {}
    for name, term in lattice.terms.items():
        if name == JACOBIAN:
            continue
        y = np.where(inside, term, 0)
        uy, vy = (u * y).sum(axis=0), (v * y).sum(axis=0)
        a, b = np.nan_to_num([(vv * uy - uv * vy) / determinant, (uu * vy - uv * uy) / determinant])
        error = np.abs(a * u + b * v - y).max(axis=0) / (1 + np.abs(y).max(axis=0))
        if np.mean(error > EXACT) > 0.02:
            return None
        first[name], second[name] = a, b
    return first, second
