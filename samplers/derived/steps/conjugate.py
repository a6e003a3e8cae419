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
from ..probes import Probes
from ..symbolic.algebra import add, call, monomial, multiply, subtract
from ..symbolic.economies import economical
from ..symbolic.nodes import Data, Node, Read, Variable, collapsed, is_call, variable_of
from ..symbolic.pieces import Piece, column_of, summed
from ..symbolic.ranges import range_of
from ..symbolic.rows import adding, total
from .base import NoFormError, Step, bounds, confirm_conditional, require_lowered

type Statistic = str | float  # "log", "log1m" for log(1 - x), "logdet", or a power of x

# Under smaller shapes than these, draws come too near 0, or 1, for a float to tell how near.
SMALL_SHAPES = {"log": 0.05, "log1m": 0.5}
DRAW_WORK = 20.0


def statistic(factors: dict[Node, float]) -> tuple[Statistic, Array] | None:
    """Which statistic of which elements the factors are, if any."""
    if len(factors) != 1:
        return None
    ((node, power),) = factors.items()
    found: list[tuple[Statistic, Node]] = [(power, node)]
    if power == 1 and is_call(node, "logdet"):
        return "logdet", np.zeros(1, np.int64)
    if power == 1 and is_call(node, "log"):
        found = [("log", node.children[0])]
    if power == 1 and is_call(node, "log1p"):
        found = [("log1m", multiply(-1, node.children[0]))]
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


def may_be_extreme(density: Density, x: Variable) -> bool:
    """Whether its prior may have a shape that is small, and the data may leave it so."""
    is_unit = bool((x.low == 0).all() and (x.high == 1).all())
    if x.integer or not (x.is_positive or is_unit):
        return False

    def may_be_small(kind: str, pieces: Iterable[Piece]) -> bool:
        parted = ((piece, *piece.parted([x.name])) for piece in pieces)
        own = [
            p.of(rest).to(s[1])
            for p, held, rest in parted
            if (s := statistic(held)) and s[0] == kind
        ]
        low, high, _ = range_of(add(1, column_of(own, x.size)))
        return not np.all((low >= SMALL_SHAPES[kind]) | (high <= -SMALL_SHAPES[kind]))

    prior, every = density.terms.get(x.name, []), density.compact([x.name])
    return any(may_be_small(kind, prior) and may_be_small(kind, every) for kind in SMALL_SHAPES)


def value_of(kind: Statistic, x: Array) -> Array:
    if kind == "logdet":
        return np.atleast_1d(np.linalg.slogdet(x.reshape(math.isqrt(x.size), -1))[1])
    return np.log(x) if kind == "log" else np.log1p(-x) if kind == "log1m" else x ** float(kind)


@dataclass
class Conjugate(Step):
    """The log density is a t1(x) + b t2(x), for the two `statistics`.

    `sums` add up to a and b, with 1 more for a log: a shape, which would lose its digits if it
    were tiny and had the 1 added last.
    """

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
        sizes = (1 if kind == "logdet" else self.x.size for kind in self.statistics)
        return list(map(summed, self.sums, [values] * len(self.sums), sizes))

    def kernel(self, given: Values) -> Callable[[Values], float]:
        found = zip(self.statistics, self.parameters(given), strict=True)
        pairs = [(t, a - isinstance(t, str)) for t, a in found]
        return lambda state: sum(np.sum(a * value_of(t, state[self.x.name])) for t, a in pairs)

    def confirm(self, probes: Probes) -> None:
        confirm_conditional(probes, self.names, self.kernel)

    @property
    def has_integral(self) -> bool:
        return not self.truncated and self.family != "Wishart"

    def log_integral(self) -> list[Piece]:
        """Of the pieces that hold x, over x, up to a constant."""
        size, (a, *others) = self.x.size, (column_of(each, self.x.size) for each in self.sums)
        if self.family == "Gamma":
            shape = multiply(1 / float(self.statistics[1]), a)
            log_rate = call("log", multiply(-1, *others))
            return [Piece(subtract(call("lgamma", shape), multiply(shape, log_rate)), size)]
        parts = [Piece(call("lgamma", shape), size) for shape in (a, *others)]
        if self.family == "Beta":
            return [*parts, Piece(multiply(-1, call("lgamma", add(a, *others))), size)]
        rows = size // self.x.shape[-1]
        whole = total(adding(np.arange(size) // self.x.shape[-1], rows), a)
        return [*parts, Piece(multiply(-1, call("lgamma", whole)), rows)]

    def write(self, writer: Writer) -> None:
        x, program = self.x, writer.program
        sums = {writer.cleared(x.size): pieces for pieces in self.sums}
        writer.add_up(sums)
        start = "rng", writer.address(x), x.size, *sums
        power = float(self.statistics[1]) if self.family == "Gamma" else 0.0
        writer.charge(DRAW_WORK * x.size)
        if self.truncated:
            writer.run(draws.draw_truncated, *start, power, program.constant(bounds(x)))
        elif (logs := program.logs.get(x.name)) and self.family == "Dirichlet":
            writer.run(draws.draw_dirichlet_with_logs, *start, x.shape[-1], logs)
        elif logs:
            writer.run(draws.draw_with_logs, *start, power, logs)
        elif self.family == "Gamma":
            writer.run(draws.draw_gamma, *start, power)
        elif self.family == "Beta":
            writer.run(draws.draw_beta, *start)
        elif self.family == "Dirichlet":
            writer.run(draws.draw_dirichlet, *start, x.shape[-1])
        else:
            writer.run(draws.draw_wishart, *start[:2], x.shape[0], *sums, program.work(2 * x.size))


def _natural(kind: Statistic, pieces: list[Piece], size: int) -> list[Piece]:
    """With the constant pieces first, as one, and for a log with its 1."""
    size = 1 if kind == "logdet" else size
    constant = summed([p for p in pieces if not p.expression.variables], {}, size)
    first = Piece(Data(collapsed(constant + isinstance(kind, str))), size).to(np.arange(size))
    return [first, *economical(p for p in pieces if p.expression.variables)]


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
    sums = [_natural(kind, found.get(kind, []), x.size) for kind in statistics]
    step = Conjugate(x, family, statistics, sums)
    step.confirm(density.probes)
    if family == "Gamma" and not step.truncated:
        for a, b in map(step.parameters, density.probes.states):
            if not (np.all(a / float(statistics[-1]) > 0) and np.all(b <= 0)):
                raise NoFormError("its conditional is improper, so the posterior is too")
    return step
