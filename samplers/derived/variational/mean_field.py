"""The log density multiplied out, so that its mean under independent factors can be read off.

It becomes a sum of products with one statistic of each variable. Replacing each by its expectation
gives the ELBO's first part, and leaving one variable's out gives that factor's natural parameters.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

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
from .factors import FAMILIES, CategoricalFactor, Factor, NormalFactor, Weighted, product

PASSES = 10  # over the factors in one iteration, as tied factors converge slowly
LEAST_PIVOT = 1e-11  # of a precision with a unit diagonal, below which rounding decides the means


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
        self.blocks = [x.names for x in plan.normal_blocks if not x.form.is_diagonal]
        self.discrete = {name for name, x in variables.items() if x.integer}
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

    def _mean(self, q: Parameters, term: _Term, without: Collection[str] = ()) -> Array:
        others = (x for x in term.statistics if x not in without)
        means = (self.factors[x].expected(q[x], term.statistics[x]) for x in others)
        return reduce(product if np.isinf(term.weight).any() else np.multiply, means, term.weight)

    def _weighted(self, q: Parameters, name: str) -> Weighted:
        holding = (term for term in self.terms if name in term.statistics)
        return [(term.statistics[name], self._mean(q, term, [name])) for term in holding]

    def optimum(self, q: Parameters, name: str) -> Parameters:
        return {**q, name: self.factors[name].optimum(self._weighted(q, name))}

    def start(self, rng: np.random.Generator) -> Parameters:
        q = self.near(*self.density.starts.dispersed(rng, 1))
        for name, factor in self.factors.items():
            if isinstance(factor, CategoricalFactor) and factor.x.size >= 2 * len(factor.values):
                with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
                    seeded = self._seeded(q, name, factor, rng)
                    q = seeded if np.isfinite(self.elbo(seeded)) else q
        return q

    def _seeded(
        self, q: Parameters, name: str, factor: CategoricalFactor, rng: np.random.Generator
    ) -> Parameters:
        """As k-means++ starts: each category is given one element that the earlier ones fit badly.

        From anywhere else, one component takes all the data, or all take the same share of it.
        """
        count, continuous = len(factor.values), [x for x in self.factors if x not in self.discrete]
        # Only factors with a value for each category can set those apart.
        apart = [x for x in continuous if count in self.factors[x].x.shape]
        locations = [x for x in apart if isinstance(self.factors[x], NormalFactor)] or apart
        q = reduce(self.optimum, continuous * 2, q)  # random allocations give the data's own scale
        seeds, misfit = np.zeros((factor.x.size, count)), np.ones(factor.x.size)
        for k in range(count):
            chances = np.where(factor.possible[:, k] & ~seeds.any(axis=1), misfit, 0)
            if not 0 < chances.sum() < np.inf:
                return q
            seeds[rng.choice(len(chances), p=chances / chances.sum()), k] = factor.x.size / count
            q = reduce(self.optimum, locations, {**q, name: {"probabilities": seeds}})
            fits = factor.log_weights(self._weighted(q, name))[:, : k + 1].max(axis=1)
            misfit = np.nan_to_num(fits.max() - fits, posinf=0) ** 2
        nearest = factor.log_weights(self._weighted(q, name)).argmax(axis=1)
        return reduce(self.optimum, continuous, {**q, name: factor.near(factor.values[nearest])})

    def joint_means(self, q: Parameters, block: Sequence[str]) -> Parameters:
        """The best means for Normal factors that are tied. One at a time, they would creep along a
        ridge so slowly that the ELBO would seem to have settled.
        """
        ends = np.cumsum([0, *(self.factors[name].x.size for name in block)])
        linear, precision = np.zeros(ends[-1]), sparse.csc_array((ends[-1], ends[-1]))
        for term in (x for x in self.terms if not x.statistics.keys().isdisjoint(block)):
            weights = self._mean(q, term, block)
            i, *j = (
                np.broadcast_to(start + index, weights.shape)
                for name, start in zip(block, ends, strict=False)
                for index in term.statistics.get(name, ())
            )
            if j:
                half = sparse.csc_array((weights, (i, j[0])), precision.shape)
                precision = precision - half - half.T
            else:
                linear += np.bincount(i, weights, len(linear))
        means, found = _solved(precision, linear, block), dict(q)
        for name, start, stop in zip(block, ends, ends[1:], strict=False):
            factor = self.factors[name]
            assert isinstance(factor, NormalFactor)
            found[name] = {**q[name], "mean": factor.origin + means[start:stop]}
        return found

    def update(self, q: Parameters) -> Parameters:
        q = reduce(self.optimum, list(self.factors), q)
        q = reduce(self.joint_means, self.blocks, q)
        return reduce(self.optimum, list(self.factors) * (PASSES - 1), q)

    def elbo(self, q: Parameters) -> float:
        joint = sum(self._mean(q, term).sum() for term in self.terms)
        return float(joint + sum(factor.entropy(q[x]) for x, factor in self.factors.items()))

    def laws(self, q: Parameters) -> dict[str, Distribution]:
        return {name: self.factors[name].law(q[name]) for name in self.density.variables}

    def near(self, state: Mapping[str, Array]) -> Parameters:
        return {name: factor.near(state[name]) for name, factor in self.factors.items()}


def _solved(precision: Any, linear: Array, block: Sequence[str]) -> Array:
    scale = sparse.diags_array(precision.diagonal() ** -0.5)
    with suppress(RuntimeError):  # it is singular
        factor = splu(sparse.csc_array(scale @ precision @ scale))
        if np.abs(factor.U.diagonal()).min() > LEAST_PIVOT:
            return np.asarray(scale @ factor.solve(scale @ linear))
    raise NotApplicableError(
        f"the columns that multiply {', '.join(block)} are too nearly collinear for its algebra "
        "(centre any that lie far from 0, and drop any that is redundant)"
    )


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
    q = reduce(rough.joint_means, rough.blocks, rough.near(density.probes.states[0]))
    q = reduce(rough.optimum, normal * PASSES, q)
    family = _Family(plan, {name: q[name]["mean"] for name in normal})
    return MeanField(family.update, family.elbo, family.laws, family.start)
