"""Normal conditionals: of one variable, or of a block, through any affine predictors."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from truedraw.models.aliases import Array, Values

from ..density import Density
from ..machine import draws
from ..machine.writer import Writer
from ..probes import Probes
from ..routines.normal import NormalIntegral, write_watch
from ..symbolic.algebra import add, call
from ..symbolic.nodes import Data, Node, Variable
from ..symbolic.pieces import Piece, column_of, summed
from ..symbolic.rows import routine, substitute, take
from .base import NoFormError, Step, bounds, confirm_conditional, require_lowered
from .quadratics import Factorised, Quadratic, Rotated

MOST_INTEGRATED_PIECES = 50


@dataclass
class Gaussian(Step):
    """If a block of several coupled elements has bounds, a draw outside them is rejected.

    Where rounding spoils the factorisation, the block stays put. That does not depend on the
    block's own values, so the posterior is left as it is. If it `is_only_step` that moves them,
    such times are counted.
    """

    variables: Sequence[Variable]
    form: Quadratic
    factor: Factorised
    is_only_step: bool = True

    def __post_init__(self) -> None:
        self.bounded = not all(x.is_unbounded for x in self.variables)
        self.exact = not self.bounded or (self.form.is_diagonal and len(self.variables) == 1)
        self.method = "drawn exactly" if self.exact else "a joint Normal proposal"

    def kernel(self, given: Values) -> Callable[[Values], float]:
        def block(state: Values) -> Array:
            return np.concatenate([state[name] for name in self.names])

        log_density = self.factor.log_density(given, block(given))
        return lambda state: log_density(block(state))

    def confirm(self, probes: Probes) -> None:
        confirm_conditional(probes, self.names, self.kernel)

    @property
    def has_integral(self) -> bool:
        """Of many pieces, it would take too long to differentiate and compile."""
        pieces = len(self.factor.precision) + len(self.factor.linear)
        return not self.bounded and pieces <= MOST_INTEGRATED_PIECES

    def twin(self) -> "Gaussian":
        """A second step for the same block, which may lose digits and do no harm."""
        return Gaussian(self.variables, self.form, Factorised(self.form), is_only_step=False)

    def log_integral(self) -> list[Piece]:
        """Of the pieces that hold the block, over the block, up to a constant."""
        factor, triangle = self.factor, self.factor.triangle
        sums = column_of(factor.precision, triangle.entries), column_of(factor.linear, factor.size)
        found = routine(NormalIntegral(triangle, self.names if self.is_only_step else ()), sums)
        mean = call("held", take(found, factor.place))
        means = {x.name: part for x, part in self._parts(mean).items()}
        at_mean = [piece.of(substitute(piece.expression, means)) for piece in self.form.shortened()]
        return [*at_mean, Piece(take(found, np.array([factor.size])), 1)]

    def _parts(self, block: Node) -> dict[Variable, Node]:
        return {x: take(block, at + np.arange(x.size)) for x, at in self.form.starts.items()}

    def write(self, writer: Writer) -> None:
        if self.bounded and self.exact:
            (x,), sums = self.variables, self.factor.write_sums(writer)
            limits = writer.program.constant(bounds(x))
            writer.run(draws.draw_truncated_normal, "rng", writer.address(x), x.size, *sums, limits)
            return
        drawn, is_kept = self.factor.write_draw(writer)
        new = self._parts(drawn)
        if self.bounded:
            outside = [Piece(_outside(x, value), x.size) for x, value in new.items()]
            is_kept += f" and {writer.summed(outside, 1)}[0] == 0"
        elif self.is_only_step:
            write_watch(writer, is_kept, self.names, careful=isinstance(self.factor, Rotated))
        with writer.block(f"if {is_kept}"):
            writer.store(new)


def _outside(x: Variable, value: Node) -> Node:
    above, below = call("lt", Data(x.low), value), call("lt", value, Data(x.high))
    return add(call("not", above), call("not", below))


def gaussian(density: Density, variables: Sequence[Variable], careful: bool = False) -> Gaussian:
    """A `careful` one is factorised by rotations if it can be, as is one that rounding spoils."""
    names = [x.name for x in variables]
    require_lowered(density, names)
    if not all(map(density.is_boxed, names)):
        raise NoFormError("its transform constrains it")
    form = Quadratic(variables, density.compact(names))
    if not form.entries:
        raise NoFormError("its density has no square")
    step = Gaussian(variables, form, Factorised(form))
    triangle = step.factor.triangle
    for state in density.probes.states:
        if (summed(step.factor.precision, state, triangle.entries)[triangle.starts[:-1]] < 0).any():
            raise NoFormError("its density curves upward")
    failure = None
    try:
        step.confirm(density.probes)
    except NoFormError as error:
        failure = error
    if (careful or failure) and not step.bounded:
        with suppress(NoFormError):
            (rotated := Gaussian(variables, form, Rotated(form))).confirm(density.probes)
            return rotated
    if failure:
        raise failure
    return step
