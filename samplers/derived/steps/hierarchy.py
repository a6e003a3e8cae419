"""Moves that carry random effects along with what they are tied to.

One-at-a-time updates crawl through a funnel, and these moves go straight along it. Whatever the
search below picks, the move is valid: the choice decides only how much it helps.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from truedraw.models.aliases import Array

from ..density import Density
from ..symbolic.algebra import ZERO, add, call, multiply, subtract, summands
from ..symbolic.nodes import Data, Node, Product, Read, Variable, is_call, variable_of, walk
from ..symbolic.rows import take
from .base import NoFormError
from .moves import COORDINATE, Move


def _scalars(density: Density, node: Node) -> list[Variable]:
    found = (x for x in density.variables.values() if x.name in node.variables)
    return [x for x in found if x.size == 1 and _is_free(density, x)]


def _is_free(density: Density, x: Variable) -> bool:
    return not x.integer and density.is_boxed(x.name) and not density.opaque_terms([x.name])


def is_effect(density: Density, x: Variable) -> bool:
    return x.size > 1 and x.is_unbounded and _is_free(density, x)


def _centre(base: Node, b: Variable) -> Node | None:
    """m, if `base` is a multiple of b - m; 0 if it holds b alone, as in a random walk."""
    if weight := summands(base).get(Read(b)):
        centre = subtract(Read(b), multiply(1 / weight, base))
        if b.name not in centre.variables:
            return centre
    return ZERO if base.variables == {b.name} else None


def _may_be_rescaled(density: Density, x: Variable) -> bool:
    """A sum of 0 stays so, if all the elements are stretched alike."""
    is_zero_sum = density.is_zero_sum(x.name) and not density.opaque_terms([x.name])
    return is_effect(density, x) or is_zero_sum


@dataclass(frozen=True)
class _Scale:
    """An `element` of x that is a `power` of the effects' spread, or if `logged` the log of one."""

    x: Variable
    element: int
    power: float
    logged: bool


@dataclass(frozen=True)
class _Spread:
    """Which elements of some effects a scale spreads, and about what."""

    members: Array
    centre: Node


def _scale_in(factor: Node, power: float) -> tuple[Read, float, bool] | None:
    """The read s and power p, if a factor is s^p or exp(p s), and whether it is the latter."""
    if isinstance(factor, Read) and (x := variable_of(factor)) and (x.low >= 0).all():
        return factor, power, False
    if is_call(factor, "exp"):
        for term, weight in summands(factor.children[0]).items():
            if isinstance(term, Read) and variable_of(term):
                return term, power * weight, True
    return None


def _members(scale: Read, base: Node, b: Variable) -> dict[int, Array]:
    """For each element of a scale, which elements of b it meets in these rows."""
    if scale.uniform:
        return {int(scale.index[0]): np.ones(b.size, dtype=bool)}
    reads = [x for x in walk(base) if isinstance(x, Read) and variable_of(x) == b]
    if len(reads) != 1 or reads[0].uniform:
        return {}
    rows = {int(k): scale.index == k for k in np.unique(scale.index)}
    return {k: np.isin(np.arange(b.size), reads[0].index[own]) for k, own in rows.items()}


def _spread_products(density: Density, b: Variable) -> Iterator[tuple[Product, Node, Node]]:
    """Each product with a power of b - m among its factors, with that factor and m.

    In b's prior that is a centred effect's spread. Elsewhere only s b counts, which is an effect
    that is not centred, as (y - b)/s is a residual.
    """
    for piece in density.holding([b.name]):
        prior = piece.term == b.name or density.graph.terms[piece.term].role == "potential"
        for node in (x for x in walk(piece.expression, deep=True) if isinstance(x, Product)):
            for base in node.powers:
                inner = base.children[0] if is_call(base, "abs") else base
                counts = b.name in inner.variables and (prior or isinstance(inner, Read))
                if counts and (centre := _centre(inner, b)):
                    yield node, base, centre


def _spreads(density: Density, b: Variable, longest: int) -> Iterator[tuple[_Scale, _Spread]]:
    """Each scale of b, with what it spreads. A vector of scales may have `longest` elements."""
    for product, base, centre in _spread_products(density, b):
        for factor, exponent in product.powers.items():
            if (found := _scale_in(factor, exponent)) is None:
                continue
            read, power, logged = found
            x = variable_of(read)
            if not x or x.size > longest or x.name in centre.variables or not _is_free(density, x):
                continue
            for element, members in _members(read, base, b).items():
                keeps_a_zero_sum = members.all() and centre == ZERO
                if keeps_a_zero_sum or not density.is_zero_sum(b.name):
                    scale = _Scale(x, element, -product.powers[base] / power, logged)
                    yield scale, _Spread(members, centre)


def _prior_centre(density: Density, b: Variable) -> Node:
    pieces = (p.expression for p in density.terms.get(b.name, []) if p.rows == b.size)
    centres = (_centre(x, b) for x in walk(*pieces) if len(summands(x)) > 1)
    return next((m for m in centres if m is not None and m.variables), ZERO)


def _inside(x: Variable, image: Node, element: int = 0) -> Node:
    value = take(image, np.array([element]))
    tests = call("lt", float(x.low[element]), value), call("lt", value, float(x.high[element]))
    return add(*(call("guard", test) for test in tests))


def _only(members: Array, node: Node) -> Node:
    """The node in the members' rows, and 0 in the others."""
    return node if members.all() else multiply(Data(members), node)


def rescalings(density: Density, collapsed: Collection[Variable], longest: int) -> Iterator[Move]:
    """A scale together with the effects that it spreads, whether they are centred or not.

    Where both are `collapsed`, the effects are integrated out, and no funnel is left. In a vector
    of scales, up to the `longest`, each element has a move of its own.
    """
    found: dict[_Scale, dict[Variable, _Spread]] = {}
    for b in (x for x in density.variables.values() if _may_be_rescaled(density, x)):
        for scale, spread in _spreads(density, b, longest):
            if b != scale.x and not (b in collapsed and scale.x in collapsed):
                found.setdefault(scale, {}).setdefault(b, spread)
    for scale, spreads in found.items():
        if any(b.name in each.centre.variables for b in spreads for each in spreads.values()):
            spreads = dict([next(iter(spreads.items()))])
        with suppress(NoFormError):
            yield _rescaling(density, scale, spreads)


def _rescaling(density: Density, scale: _Scale, spreads: Mapping[Variable, _Spread]) -> Move:
    u, x = Read(coordinate := Variable(COORDINATE, (1,))), scale.x
    images, dimension = {}, 0.0 if scale.logged else scale.power
    for b, spread in spreads.items():
        stretch = call("exp", _only(spread.members, u))
        images[b] = add(spread.centre, multiply(stretch, subtract(Read(b), spread.centre)))
        dimension += density.starts.size(b) if spread.members.all() else int(spread.members.sum())
    change = _only(np.arange(x.size) == scale.element, multiply(scale.power, u))
    images[x] = add(Read(x), change) if scale.logged else multiply(Read(x), call("exp", change))
    log_jacobian = add(multiply(dimension, u), _inside(x, images[x], scale.element))
    return Move(density, coordinate, images, log_jacobian, "rescaled together")


def translations(density: Density, effects: Sequence[Variable]) -> Iterator[Move]:
    """A prior mean together with the effects that lie about it."""
    u = Read(coordinate := Variable(COORDINATE, (1,)))
    for b in effects:
        centre = _prior_centre(density, b)
        for term, weight in summands(centre).items():
            if (mean := variable_of(term)) and mean in _scalars(density, term):
                images = {b: add(Read(b), multiply(weight, u)), mean: add(term, u)}
                with suppress(NoFormError):
                    yield Move(
                        density, coordinate, images, _inside(mean, images[mean]), "shifted together"
                    )
