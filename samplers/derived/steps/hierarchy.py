"""Moves that carry random effects along with what they are tied to.

One-at-a-time updates crawl through a funnel, and these moves go straight along it. Whatever the
search below picks, the move is valid: the choice decides only how much it helps.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from ..density import Density
from ..symbolic.algebra import ZERO, add, call, factored, multiply, subtract, summands
from ..symbolic.nodes import Node, Product, Read, Variable, is_call, variable_of, walk
from ..symbolic.ranges import range_of
from .base import NoFormError
from .moves import COORDINATE, Move


def _scalars(density: Density, node: Node) -> list[Variable]:
    found = (x for x in density.variables.values() if x.name in node.variables)
    return [x for x in found if x.size == 1 and not x.integer and _is_free(density, x)]


def _is_free(density: Density, x: Variable) -> bool:
    return density.is_boxed(x.name) and not density.opaque_terms([x.name])


def is_effect(density: Density, x: Variable) -> bool:
    return x.size > 1 and x.is_unbounded and not x.integer and _is_free(density, x)


def _centre(base: Node, b: Variable) -> Node | None:
    """m, if `base` is a multiple of b - m; 0 if it holds b alone, as in a random walk."""
    if weight := summands(base).get(Read(b)):
        centre = subtract(Read(b), multiply(1 / weight, base))
        if b.name not in centre.variables:
            return centre
    return ZERO if base.variables == {b.name} else None


def _scale_of(factor: Node, power: float, density: Density) -> tuple[Variable, float, bool] | None:
    """The scalar s and power p, if a factor is s^p or exp(p s), and whether it is the latter."""
    if (x := variable_of(factor)) and x in _scalars(density, factor) and (x.low >= 0).all():
        return x, power, False
    if is_call(factor, "exp"):
        for term, weight in summands(factor.children[0]).items():
            if (x := variable_of(term)) and x in _scalars(density, term):
                return x, power * weight, True
    return None


def _spreads(density: Density, b: Variable) -> Iterator[tuple[Node, Variable, float, bool]]:
    """Each product of (b - m)^q and a scale^p, as m, the scale, -q/p and the scale's kind.

    In b's prior that is a centred effect's spread. Elsewhere only s b counts, which is an effect
    that is not centred, as (y - b)/s is a residual.
    """
    for piece in density.holding([b.name]):
        prior = piece.term == b.name or density.graph.terms[piece.term].role == "potential"
        for node in walk(piece.expression, deep=True):
            for base, q in node.powers.items() if isinstance(node, Product) else ():
                inner = base.children[0] if is_call(base, "abs") else base
                if b.name not in inner.variables or not (prior or isinstance(inner, Read)):
                    continue
                centre = _centre(inner, b)
                for factor, p in factored(node)[1].items() if centre else ():
                    scale = _scale_of(factor, p, density)
                    if centre and scale and scale[0].name not in centre.variables:
                        yield centre, scale[0], -q / scale[1], scale[2]


def _prior_centre(density: Density, b: Variable) -> Node:
    pieces = (p.expression for p in density.terms.get(b.name, []) if p.rows == b.size)
    centres = (_centre(x, b) for x in walk(*pieces) if len(summands(x)) > 1)
    return next((m for m in centres if m is not None and m.variables), ZERO)


def _inside(x: Variable, image: Node) -> Node:
    low, high, _ = range_of(Read(x))
    tests = call("lt", float(low[0]), image), call("lt", image, float(high[0]))
    return add(*(call("guard", test) for test in tests))


def rescalings(density: Density, collapsed: Collection[Variable]) -> Iterator[Move]:
    """A scale together with the effects that it spreads, whether they are centred or not.

    Where both are `collapsed`, the effects are integrated out, and no funnel is left.
    """
    u = Read(coordinate := Variable(COORDINATE, (1,)))
    found: dict[tuple[Variable, float, bool], dict[Variable, Node]] = {}
    for b in (x for x in density.variables.values() if is_effect(density, x)):
        for centre, scale, power, logged in _spreads(density, b):
            if b not in collapsed or scale not in collapsed:
                found.setdefault((scale, power, logged), {}).setdefault(b, centre)
    for (scale, power, logged), centres in found.items():
        if any(b.name in m.variables for b in centres for m in centres.values()):
            centres = dict([next(iter(centres.items()))])
        stretch = call("exp", u)
        images = {b: add(m, multiply(stretch, subtract(Read(b), m))) for b, m in centres.items()}
        images[scale] = new = (
            add(Read(scale), multiply(power, u))
            if logged
            else multiply(Read(scale), call("exp", multiply(power, u)))
        )
        dimension = sum(b.size for b in centres) + (0 if logged else power)
        log_jacobian = add(multiply(dimension, u), _inside(scale, new))
        with suppress(NoFormError):
            yield Move(density, coordinate, images, log_jacobian, "rescaled together")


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
