"""The move along the ridge between fixed effects and the random effects that could absorb them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from truedraw.models.aliases import Values

from ..density import Density
from ..machine.writer import Writer
from ..probes import Probes
from ..symbolic.affine import NotAffineError, affine
from ..symbolic.algebra import add, divide
from ..symbolic.economies import economical
from ..symbolic.nodes import Node, Read, Total, Variable, computed_of
from ..symbolic.pieces import Piece
from ..symbolic.rows import substitute
from .base import NoFormError, Step, confirm_move, sum_of
from .moves import COORDINATE
from .quadratics import Factorised, Quadratic, is_quadratic

ROUNDING = 1e-12  # relative to its terms, a sum this small is 0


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
        self.images = {x: images[x.name] for x in changes}
        self.confirm(density.probes)

    def confirm(self, probes: Probes) -> None:
        def log_density(state: Values) -> float:
            normal = self.factor.log_density(state, np.zeros(self.u.size))
            return normal(state[self.u.name]) + sum_of(self.others)(state)

        confirm_move(probes, self.u, self.images, log_density)

    def write(self, writer: Writer) -> None:
        drawn, is_sound = self.factor.write_draw(writer)
        # Where the Normal pieces leave a direction flat, there is no proposal.
        with writer.block(f"if {is_sound}"):
            writer.cleared(self.u.size, writer.address(self.u))
            writer.changed([self.u.name])
            before = writer.summed(self.others, 1)
            writer.store({self.u: drawn})
            after = writer.summed(self.others, 1)
            with writer.block(f"if accepts({after}[0] - {before}[0], 0.0, exponential(rng))"):
                changes = {x: writer.scratch(x.size) for x in self.changes}
                writer.store({changes[x]: change for x, change in self.changes.items()})
                writer.store({x: add(Read(x), Read(change)) for x, change in changes.items()})


def _stays_put(node: Node, rows: int, u: Variable) -> bool:
    if u.name not in node.variables:
        return True
    try:
        form = [each for each in affine(node, rows, [u.name]) if each.variable]
    except NotAffineError:
        return not computed_of(node) and all(_stays_put(x, rows, u) for x in node.children)
    if not all(each.factor.uniform for each in form):
        return False
    for factor in {each.factor for each in form}:
        alike = (e for e in form if e.factor == factor)
        parts = [sparse.csr_array((e.weight, (e.row, e.element)), (rows, u.size)) for e in alike]
        if (abs(sum(parts)) - ROUNDING * sum(map(abs, parts))).max() > 0:  # type: ignore[union-attr]
            return False
    return True


def _stacked_design(predictors: Sequence[tuple[Node, int]], x: Variable) -> tuple[Any, Node] | None:
    matrices, factors = [], set()
    for node, rows in predictors:
        matrices.append(sparse.csc_array((rows, x.size)))
        if x.name in node.variables:
            if (design := _design(node, rows, x)) is None:
                return None
            matrices[-1] = design[0]
            factors.add(design[1])
    return (sparse.vstack(matrices, format="csc"), factors.pop()) if len(factors) == 1 else None


def shift(density: Density, b: Variable, others: Sequence[Variable]) -> Shift | None:
    """For those columns of the others' designs that are constant within b's groups."""
    pieces = [p for p in density.compact([b.name]) if p.term != b.name and not _is_linear(p, b)]
    predictors = [(x, p.rows) for p in pieces for x in _predictors(p.expression, p.rows, b.name)]
    if (own := _stacked_design(predictors, b)) is None:
        return None
    groups, scale = own
    sizes = np.maximum(groups.power(2).sum(axis=0), np.finfo(float).tiny)
    columns: dict[Variable, tuple[Any, Any, Node]] = {}
    for x in others:
        if x.size <= b.size and (design := _stacked_design(predictors, x)):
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


def _is_linear(piece: Piece, x: Variable) -> bool:
    return list(_predictors(piece.expression, piece.rows, x.name)) == [piece.expression]
