"""Steps along a path through the present state, for one coordinate or many independent ones.

A move sends the state x to T(x, u), where T(x, 0) = x and T(T(x, u), v) = T(x, u + v). A step for u
from 0 under the density p(T(x, u)) |dT/dx| then leaves p as it is (Liu and Sabatti 2000).
"""

from collections.abc import Mapping, Sequence

import numpy as np

from ..density import Density
from ..machine import transitions
from ..machine.writer import TUNES, Writer
from ..probes import Probes
from ..symbolic.algebra import ZERO, add, call, multiply, subtract
from ..symbolic.calculus import derivative
from ..symbolic.economies import along, economical
from ..symbolic.nodes import (
    Data,
    Node,
    Read,
    Total,
    Variable,
    collapsed,
    computed_of,
    is_condition,
    total_of,
    walk,
)
from ..symbolic.pieces import Piece, is_guard, split
from ..symbolic.rows import substitute
from .base import NoFormError, Step, confirm_move, sum_of
from .conjugate import may_be_extreme
from .discrete import owner

COORDINATE = "\0u"
NEWTON_WORK = 15.0  # for each element, in each phase
MOST_SLICED_ROWS = 32  # a slice takes about six evaluations, and a Newton proposal two


class Move(Step):
    """`images` gives each variable's new values, from its own and from those that stay put."""

    def __init__(
        self,
        density: Density,
        u: Variable,
        images: Mapping[Variable, Node],
        log_jacobian: Node,
        purpose: str = "",
    ) -> None:
        self.u, self.images, self.variables = u, images, list(images)
        by_name = {x.name: image for x, image in images.items()}
        changing = (p for p in density.compact(self.names) if not _says_sum_is_zero(density, p))
        moved = [p.of(substitute(p.expression, by_name)) for p in changing]
        pieces = [x for p in (*moved, Piece(log_jacobian, u.size)) for x in along(p, u.name)]
        if u.size > 1:
            pieces = [piece.to(_owner(piece, u).index) for piece in pieces]
        self.pieces = economical(pieces, [u.name])
        less = Piece(multiply(-1, log_jacobian), u.size)
        self.without_jacobian = sum_of([*self.pieces, *_finite(less)])
        self.confirm(density.probes)
        self.rows = sum(piece.rows for piece in self.pieces if piece.rows > 1)
        held = [x for x in walk(*(p.expression for p in self.pieces)) if u.name in x.variables]
        smooth = not any(computed_of(x) or is_condition(x) for x in held)
        self.sliced = u.size == 1 and (self.rows <= MOST_SLICED_ROWS or not smooth)
        kind = "a slice step" if self.sliced else "a Metropolis step with Newton's proposal"
        self.method = f"{purpose}, by {kind}" if purpose else kind

    def confirm(self, probes: Probes) -> None:
        confirm_move(probes, self.u, self.images, self.without_jacobian)

    def write(self, writer: Writer) -> None:
        u, program = writer.address(self.u), writer.program
        writer.prepare(self.pieces, [self.u.name])
        writer.cleared(self.u.size, u)
        if self.sliced:
            with writer.block("while True"):
                f, work = writer.summed(self.pieces, 1), program.work(transitions.slice_work())
                done = writer.call(transitions.slice_step, "rng", u, f"{f}[0]", work, TUNES)
                with writer.block(f"if {done}"):
                    writer.line("break")
        else:
            size = self.u.size
            with writer.block("for phase in range(2)"):
                sums = writer.summed(self._expansion(), 3 * size)
                arguments = u, size, sums, program.work(np.ones(3 * size + 2)), "phase", TUNES
                writer.run(transitions.newton_step, "rng", *arguments, work=NEWTON_WORK * size)
        writer.store(self.images)

    def _expansion(self) -> Sequence[Piece]:
        """The density, then its first derivatives, then its second."""
        found = []
        for piece in self.pieces:
            for order in range(3):
                found.append(piece.to(piece.target + order * self.u.size))
                piece = piece.of(_slope(piece.expression, self.u))
        return found


def _says_sum_is_zero(density: Density, piece: Piece) -> bool:
    """Which no move changes. Left in, the guard would rule out Newton's proposal."""
    own = is_guard(piece) and piece.expression.variables == {piece.term}
    is_on_a_sum = any(map(computed_of, walk(piece.expression)))
    return own and is_on_a_sum and density.is_zero_sum(piece.term)


def _finite(piece: Piece) -> list[Piece]:
    return [part for part in split(piece) if not is_guard(part)]


def _slope(expression: Node, u: Variable) -> Node:
    """Through any part that is worked out once for several rows."""
    parts = []
    for leaf in walk(expression):
        if isinstance(leaf, Read) and u.name in leaf.variables:
            inner = total_of(leaf)
            chain = Read(Total(inner.matrix, _slope(inner.operand, u)), leaf.index) if inner else 1
            parts.append(multiply(derivative(expression, leaf), chain))
    return add(*parts)


def _owner(piece: Piece, u: Variable) -> Read:
    if (read := owner(piece, u.name)) is None:
        raise NoFormError("ties its elements together", term=piece.term)
    return read


def limits(x: Variable) -> tuple[Node | None, Node | None]:
    """Its lower and upper bounds, where every element has one."""
    found = []
    for ends in x.low, x.high:
        if np.isfinite(ends).any() != np.isfinite(ends).all():
            raise NoFormError("only some of its elements are bounded")
        column = collapsed(ends)
        bound = add(float(column[0])) if len(column) == 1 else Data(column)
        found.append(bound if np.isfinite(ends).all() else None)
    return found[0], found[1]


def unbounded(x: Variable) -> Node:
    """The variable on a scale with no bounds: itself, a log or a logit."""
    low, high = limits(x)
    above = call("log", subtract(Read(x), low)) if low else ZERO
    below = call("log", subtract(high, Read(x))) if high else ZERO
    return subtract(above, below) if low or high else Read(x)


def bounded(x: Variable, free: Node) -> tuple[Node, Node]:
    """The inverse of `unbounded`, and the log of its derivative up to a constant."""
    match limits(x):
        case None, None:
            return free, ZERO
        case Node() as low, None:
            return add(low, call("exp", free)), free
        case None, Node() as high:
            return subtract(high, call("exp", multiply(-1, free))), multiply(-1, free)
        case Node() as low, Node() as high:
            value = add(low, multiply(subtract(high, low), call("sigmoid", free)))
            return value, subtract(free, multiply(2, call("softplus", free)))
    raise AssertionError


def by_element(density: Density, x: Variable) -> Move:
    """Every element at once, each on its unbounded scale. They must be independent."""
    if density.opaque_terms([x.name]) or not density.is_boxed(x.name):
        raise NoFormError("its elements cannot be told apart")
    u = Variable(COORDINATE, (x.size,))
    low, high = limits(x)
    if x.is_positive and may_be_extreme(density, x):
        return Move(density, u, {x: call("exp", add(call("keptlog", Read(x)), Read(u)))}, Read(u))
    if low and not high:
        image = add(low, multiply(subtract(Read(x), low), call("exp", Read(u))))
        return Move(density, u, {x: image}, Read(u))
    image, log_jacobian = bounded(x, add(unbounded(x), Read(u)))
    return Move(density, u, {x: image}, log_jacobian)
