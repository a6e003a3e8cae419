"""Moves that carry random effects along with what they are tied to.

One-at-a-time updates crawl through a funnel, and along the ridge between an intercept and the
effects. These moves go straight along both. Whatever the search below picks, the move is valid:
the choice decides only how much it helps.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from ..density import Density
from ..machine.writer import Writer
from ..symbolic.affine import NotAffineError, affine
from ..symbolic.algebra import (
    ZERO,
    add,
    call,
    divide,
    factored,
    multiply,
    number,
    subtract,
    summands,
)
from ..symbolic.economies import economical
from ..symbolic.nodes import (
    Call,
    Node,
    Product,
    Read,
    Total,
    Variable,
    is_call,
    total_of,
    variable_of,
    walk,
)
from ..symbolic.pieces import Piece
from ..symbolic.ranges import range_of
from ..symbolic.rows import substitute
from .base import NoFormError, Step
from .gaussian import Factorised, Quadratic, is_quadratic
from .moves import COORDINATE, Move

ROUNDING = 1e-12  # relative to its terms, a sum this small is 0
INFINITY = number(np.inf)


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


def rescalings(density: Density) -> Iterator[Move]:
    """A scale together with the effects that it spreads, whether they are centred or not."""
    u = Read(coordinate := Variable(COORDINATE, (1,)))
    found: dict[tuple[Variable, float, bool], dict[Variable, Node]] = {}
    for b in (x for x in density.variables.values() if is_effect(density, x)):
        for centre, scale, power, logged in _spreads(density, b):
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
        yield Move(density, coordinate, images, log_jacobian, "rescaled together")


def translations(density: Density, effects: Sequence[Variable]) -> Iterator[Move]:
    """A prior mean together with the effects that lie about it."""
    u = Read(coordinate := Variable(COORDINATE, (1,)))
    for b in effects:
        centre = _prior_centre(density, b)
        for term, weight in summands(centre).items():
            if (mean := variable_of(term)) and mean in _scalars(density, term):
                images = {b: add(Read(b), multiply(weight, u)), mean: add(term, u)}
                yield Move(
                    density, coordinate, images, _inside(mean, images[mean]), "shifted together"
                )


def _predictors(node: Node, rows: int, name: str) -> Iterator[Node]:
    """The largest parts that are affine in a variable."""
    if name in node.variables:
        try:
            affine(node, rows, [name])
            yield node
        except NotAffineError:
            for child in node.children:
                yield from _predictors(child, rows, name)


def _design(node: Node, rows: int, x: Variable) -> tuple[Any, Node] | None:
    """The matrix and the one common factor by which a predictor holds a variable."""
    try:
        form = [each for each in affine(node, rows, [x.name]) if each.variable]
    except NotAffineError:
        return None
    if len({each.factor for each in form}) != 1 or not form[0].factor.uniform:
        return None
    parts = (sparse.csc_array((e.weight, (e.row, e.element)), (rows, x.size)) for e in form)
    return sparse.csc_array(sum(parts)), form[0].factor


class Shift(Step):
    """Fixed effects move one way and random effects the other, so the predictor stays put.

    The Normal pieces give a proposal, and any others decide whether it is accepted.
    """

    def __init__(self, density: Density, u: Variable, changes: dict[Variable, Node]) -> None:
        self.u, self.changes, self.variables = u, changes, list(changes)
        self.method = "shifted against each other, so that the predictor stays put"
        images = {x.name: add(Read(x), change) for x, change in changes.items()}
        moved = [p.of(substitute(p.expression, images)) for p in density.compact(self.names)]
        moved = [p for p in moved if not _stays_put(p.expression, p.rows, u)]
        normal = [p for p in moved if is_quadratic([p], [u.name])]
        self.others = economical([p for p in moved if p not in normal], [u.name])
        self.factor = Factorised(Quadratic([u], normal))

    def write(self, writer: Writer) -> None:
        drawn, u = self.factor.write_draw(writer), writer.address(self.u)
        before = "0.0"
        if self.others:
            writer.cleared(self.u.size, u)
            before = writer.summed(self.others, 1) + "[0]"
        writer.store({self.u: Read(drawn, self.factor.place)})
        # Where the Normal pieces leave a direction flat, the proposal is undefined.
        defined = Piece(
            Call("guard", [Call("lt", [call("abs", Read(self.u)), INFINITY])]), self.u.size
        )
        after = writer.summed([*self.others, defined], 1)
        with writer.block(f"if accepts({after}[0] - {before}, 0.0, exponential(rng))"):
            changes = {x: writer.scratch(x.size) for x in self.changes}
            writer.store({changes[x]: change for x, change in self.changes.items()})
            writer.store({x: add(Read(x), Read(change)) for x, change in changes.items()})


def _stays_put(node: Node, rows: int, u: Variable) -> bool:
    if u.name not in node.variables:
        return True
    try:
        form = [each for each in affine(node, rows, [u.name]) if each.variable]
    except NotAffineError:
        return not total_of(node) and all(_stays_put(x, rows, u) for x in node.children)
    if not all(each.factor.uniform for each in form):
        return False
    for factor in {each.factor for each in form}:
        alike = (e for e in form if e.factor == factor)
        parts = [sparse.csr_array((e.weight, (e.row, e.element)), (rows, u.size)) for e in alike]
        if (abs(sum(parts)) - ROUNDING * sum(map(abs, parts))).max() > 0:  # type: ignore[union-attr]
            return False
    return True


def shift(density: Density, b: Variable, others: Sequence[Variable]) -> Shift | None:
    """For those columns of the others' designs that are constant within b's groups."""
    pieces = [p for p in density.compact([b.name]) if not is_linear(p, b)]
    found = ((p.rows, x) for p in pieces for x in _predictors(p.expression, p.rows, b.name))
    partners = [(n, x) for n, x in found if any(v.name in x.variables for v in others)]
    rows, predictor = max(partners, key=lambda each: each[0], default=(0, ZERO))
    if not rows or (own := _design(predictor, rows, b)) is None:
        return None
    groups, scale = own
    sizes = np.maximum(groups.power(2).sum(axis=0), np.finfo(float).tiny)
    columns: dict[Variable, tuple[Any, Any, Node]] = {}
    for x in others:
        if x.size <= b.size and (design := _design(predictor, rows, x)):
            means = sparse.csc_array(sparse.diags_array(1 / sizes) @ (groups.T @ design[0]))
            left, whole = abs(design[0] - groups @ means).sum(axis=0), abs(design[0]).sum(axis=0)
            if len(kept := np.flatnonzero((left <= ROUNDING * whole) & (whole > 0))):
                columns[x] = kept, means[:, kept], design[1]
    moving = {b.name, *(x.name for x in columns)}
    if not columns or any(f.variables & moving for f in (scale, *(c[2] for c in columns.values()))):
        return None
    ends = np.cumsum([0, *(len(kept) for kept, _, _ in columns.values())])
    u = Variable(COORDINATE, (int(ends[-1]),))
    whole_means = sparse.hstack([means for _, means, _ in columns.values()])
    changes = {b: divide(Read(Total(-whole_means, Read(u))), scale)}
    for (x, (kept, _, factor)), start in zip(columns.items(), ends, strict=False):
        spots = kept, start + np.arange(len(kept))
        matrix = sparse.csr_array((np.ones(len(kept)), spots), (x.size, u.size))
        part = Read(u, spots[1]) if len(kept) == x.size else Read(Total(matrix, Read(u)))
        changes[x] = divide(part, factor)
    try:
        return Shift(density, u, changes)
    except NoFormError:
        return None


def is_linear(piece: Piece, x: Variable) -> bool:
    return list(_predictors(piece.expression, piece.rows, x.name)) == [piece.expression]
