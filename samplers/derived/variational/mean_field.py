"""The log density multiplied out, so that its mean under independent factors can be read off.

It becomes a sum of products with one statistic of each variable. Replacing each by its expectation
gives the ELBO's first part, and leaving one variable's out gives that factor's natural parameters.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from truedraw.models import Model, NotApplicableError
from truedraw.models.aliases import Array, Distribution

from ...interfaces import MeanField, Parameters
from ..density import Density
from ..planning import Plan
from ..steps.base import NoFormError
from ..steps.conjugate import Conjugate
from ..steps.gaussian import Gaussian
from ..symbolic.affine import Entries, affine, products
from ..symbolic.algebra import ONE, add, factored, monomial
from ..symbolic.nodes import Data, Node, Read, Sum, total_of
from ..symbolic.pieces import Piece, compact, split, weights
from ..symbolic.rows import substitute
from ..textbook import Textbook
from .factors import FAMILIES, CategoricalFactor, Factor, NormalFactor, product

PASSES = 10  # over the factors in one iteration, as tied factors converge slowly


@dataclass(frozen=True)
class _Term:
    weight: Array
    statistics: Mapping[str, Any]


class _Family:
    def __init__(self, plan: Plan, origins: Mapping[str, Array]) -> None:
        self.density, self.factors = plan.density, dict[str, Factor]()
        steps = sorted(
            plan.exact.values(),
            key=lambda s: (not s.variables[0].integer, isinstance(s, Conjugate)),
        )
        for step in steps:
            (x,) = step.variables
            try:
                self.factors[x.name] = _factor(step, origins.get(x.name, np.zeros(x.size)))
            except NoFormError as error:
                raise _in_the_way(x.name, error.reason) from None
        variables = self.density.variables
        images = {name: add(Data(at), Read(variables[name])) for name, at in origins.items()}
        pieces = [p for term in self.density.terms.values() for p in compact(term)]
        pieces = [
            x for p in pieces for x in _multiplied_out(p.of(substitute(p.expression, images)))
        ]
        self.terms = list(map(self._term, compact(pieces)))

    def _term(self, piece: Piece) -> _Term:
        statistics = {}
        for name in (name for name in self.factors if piece.holds([name])):
            held, _ = piece.parted([name])
            try:
                if others := monomial(held).variables - {name}:
                    raise NoFormError(f"it cannot be parted from {min(others)}")
                statistics[name] = self.factors[name].statistic(held)
            except NoFormError as error:
                raise _in_the_way(name, error.reason) from None
        return _Term(np.broadcast_to(weights(piece), piece.rows), statistics)

    def _mean(self, q: Parameters, term: _Term, without: str | None = None) -> Array:
        others = (x for x in term.statistics if x != without)
        means = (self.factors[x].expected(q[x], term.statistics[x]) for x in others)
        return reduce(product if np.isinf(term.weight).any() else np.multiply, means, term.weight)

    def optimum(self, q: Parameters, name: str) -> Parameters:
        holding = (term for term in self.terms if name in term.statistics)
        terms = [(term.statistics[name], self._mean(q, term, name)) for term in holding]
        return {**q, name: self.factors[name].optimum(terms)}

    def update(self, q: Parameters) -> Parameters:
        return reduce(self.optimum, list(self.factors) * PASSES, q)

    def elbo(self, q: Parameters) -> float:
        joint = sum(self._mean(q, term).sum() for term in self.terms)
        return float(joint + sum(factor.entropy(q[x]) for x, factor in self.factors.items()))

    def laws(self, q: Parameters) -> dict[str, Distribution]:
        return {name: self.factors[name].law(q[name]) for name in self.density.variables}

    def near(self, state: Mapping[str, Array]) -> Parameters:
        return {name: factor.near(state[name]) for name, factor in self.factors.items()}


def _factor(step: Any, origin: Array) -> Factor:
    if getattr(step, "bounded", False) or getattr(step, "truncated", False):
        raise NoFormError("its conditional is truncated")
    if isinstance(step, Gaussian):
        return NormalFactor(step.variables[0], not step.form.is_diagonal, origin)
    return FAMILIES[step.family](step) if isinstance(step, Conjugate) else CategoricalFactor(step.x)


def _in_the_way(name: str, reason: str) -> NotApplicableError:
    return NotApplicableError(f"{name} has no conjugate update: {reason}")


def _multiplied_out(piece: Piece) -> Iterator[Piece]:
    for part in split(piece):
        weight, powers = factored(part.expression)
        sums = [x for x in powers if x.variables and (isinstance(x, Sum) or total_of(x))]
        a, b, *_ = [x for x in sums if powers[x] in (1, 2) for _ in range(int(powers[x]))] + [
            ONE
        ] * 2
        if a == ONE:
            yield part
            continue
        rest = dict(powers)
        for each in {a, b} - {ONE}:
            rest[each] -= (each == a) + (each == b)
        for left in _entries(a, part.rows):
            for right in _entries(b, part.rows):
                for found, _i, _j in products(part.of(monomial(rest, weight)), left, right):
                    yield from _multiplied_out(found)


def _entries(node: Node, rows: int) -> list[Entries]:
    """With the constants added up first, so that they cancel before they are squared."""
    form = affine(node, rows, [])
    constants = [np.bincount(e.row, e.weight, rows) for e in form if e.factor == ONE]
    offset = Entries(None, np.arange(rows), np.zeros(rows, np.int64), np.sum(constants, axis=0))
    return [offset] * bool(constants) + [each for each in form if each.factor != ONE]


def derived_mean_field(model: Model) -> MeanField:
    """A factor for each variable, in its conditional's family."""
    plan = Plan(density := Density(model))
    for name, obstacle in plan.obstacles.items():
        raise _in_the_way(name, Textbook(density).obstacle(obstacle))
    for term, reason in density.opaque.items():
        raise NotApplicableError(f"the term of {term} uses {reason}")
    rough = _Family(plan, {})
    normal = [name for name, factor in rough.factors.items() if isinstance(factor, NormalFactor)]
    q = reduce(rough.optimum, normal * PASSES, rough.near(density.probes.states[0]))
    family = _Family(plan, {name: q[name]["mean"] for name in normal})
    return MeanField(
        family.update,
        family.elbo,
        family.laws,
        lambda rng: family.near(density.starts.dispersed(rng)),
    )
