"""Gamma, Beta, Dirichlet and Wishart conditionals, and their truncated forms.

Each piece that holds the variable must be one of a family's sufficient statistics times factors
that do not hold it. Those factors, summed, are the natural parameters.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from truedraw.models.aliases import Array, Values

from ..density import Density
from ..lowering import wishart
from ..machine import draws
from ..machine.writer import Writer
from ..symbolic.algebra import monomial, subtract
from ..symbolic.economies import economical
from ..symbolic.nodes import Node, Read, Variable, is_call, variable_of
from ..symbolic.pieces import Piece, summed
from .base import NoFormError, Step, bounds, confirm, require_lowered

type Statistic = str | float  # "log", "log1m" for log(1 - x), "logdet", or a power of x


def statistic(factors: dict[Node, float]) -> tuple[Statistic, Array] | None:
    """Which statistic of which elements the factors are, if any."""
    if len(factors) != 1:
        return None
    ((node, power),) = factors.items()
    found: list[tuple[Statistic, Node]] = [(power, node)]
    if power == 1 and is_call(node, "logdet"):
        return "logdet", np.zeros(1, np.int64)
    if power == 1 and is_call(node, "log"):
        found = [("log", node.children[0]), ("log1m", subtract(1, node.children[0]))]
    reads = ((kind, x.index) for kind, x in found if isinstance(x, Read) and variable_of(x))
    return next(reads, None)


def coefficients(x: Variable, pieces: Iterable[Piece]) -> dict[Statistic, list[Piece]]:
    found: dict[Statistic, list[Piece]] = {}
    for piece in pieces:
        held, rest = piece.parted([x.name])
        if (kind := statistic(held)) is None:
            raise NoFormError("holds", monomial(held), piece.term)
        found.setdefault(kind[0], []).append(piece.of(rest).to(kind[1]))
    return found


def value_of(kind: Statistic, x: Array) -> Array:
    if kind == "logdet":
        return np.atleast_1d(np.linalg.slogdet(x.reshape(math.isqrt(x.size), -1))[1])
    return np.log(x) if kind == "log" else np.log1p(-x) if kind == "log1m" else x ** float(kind)


@dataclass
class Conjugate(Step):
    """The log density is a t1(x) + b t2(x), for the two `statistics`."""

    x: Variable
    family: str
    statistics: tuple[Statistic, ...]
    sums: list[list[Piece]]

    def __post_init__(self) -> None:
        self.variables = [self.x]
        self.method = "drawn exactly" + ", or by slice steps far in a tail" * self.truncated

    @property
    def truncated(self) -> bool:
        top = {"Beta": 1, "Gamma": math.inf}.get(self.family)
        return top is not None and bool((self.x.low > 0).any() or (self.x.high < top).any())

    def parameters(self, values: Values) -> list[Array]:
        return [summed(pieces, values, self.x.size) for pieces in self.sums]

    def kernel(self, given: Values) -> Callable[[Values], float]:
        pairs = list(zip(self.statistics, self.parameters(given), strict=True))
        return lambda state: sum(np.sum(a * value_of(t, state[self.x.name])) for t, a in pairs)

    def write(self, writer: Writer) -> None:
        x, program = self.x, writer.program
        sums = {writer.cleared(x.size): pieces for pieces in self.sums}
        writer.add_up(sums)
        start = "rng", writer.address(x), x.size, *sums
        power = float(self.statistics[1]) if self.family == "Gamma" else 0.0
        if self.truncated:
            writer.run(draws.draw_truncated, *start, power, program.constant(bounds(x)))
        elif self.family == "Gamma":
            writer.run(draws.draw_gamma, *start, power)
        elif self.family == "Beta":
            writer.run(draws.draw_beta, *start)
        elif self.family == "Dirichlet":
            writer.run(draws.draw_dirichlet, *start, x.shape[-1])
        else:
            writer.run(draws.draw_wishart, *start[:2], x.shape[0], *sums, program.work(2 * x.size))


def conjugate(density: Density, x: Variable) -> Conjugate:
    require_lowered(density, [x.name])
    found = coefficients(x, density.compact([x.name]))
    powers = [kind for kind in found if not isinstance(kind, str)]
    statistics: tuple[Statistic, ...]
    if wishart.is_wishart(density.graph, x.name) and not density.graph.has_own_transform(x.name):
        family, statistics = "Wishart", ("logdet", 1.0)
    elif density.is_simplex(x.name) and not density.graph.has_own_transform(x.name):
        family, statistics = "Dirichlet", ("log",)
    elif not density.is_boxed(x.name):
        raise NoFormError("its transform constrains it")
    elif (x.low < 0).any():
        raise NoFormError("it is not Normal, and may be negative")
    elif not powers and (x.high <= 1).all():
        family, statistics = "Beta", ("log", "log1m")
    elif powers:
        family, statistics = "Gamma", ("log", powers[-1])
    else:
        raise NoFormError("its density is a bare power")
    for kind in found.keys() - set(statistics):
        original = (p for p in density.holding([x.name]) if kind in coefficients(x, [p]))
        piece = next(original)
        raise NoFormError("holds", monomial(piece.parted([x.name])[0]), piece.term)
    step = Conjugate(x, family, statistics, [economical(found.get(t, [])) for t in statistics])
    confirm(density, step.names, step.kernel)
    if family == "Gamma" and not step.truncated:
        for a, b in map(step.parameters, density.probes):
            if not (np.all((a + 1) / float(statistics[-1]) > 0) and np.all(b <= 0)):
                raise NoFormError("its conditional is improper, so the posterior is too")
    return step
