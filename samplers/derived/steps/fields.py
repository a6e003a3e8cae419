"""The step for a latent Gaussian field, such as a random walk, seen through any likelihood.

The auxiliary gradient sampler of Titsias and Papaspiliopoulos (2018, section 2.1). Its proposal
keeps the Normal pieces whole, so a smooth prior does not shorten its stride. To those we add the
likelihood's expansion to second order, about a point that warm-up learns. With f the rest of the
likelihood and g its gradient, z ~ N(x + v g(x), v), and the proposal is drawn from the Normal
pieces times N(z | x, v). Each element has its own v, as a count of 1,000 says more than one of 0.

Given z the field is Normal, so its prior's hyperparameters can first take a path with the field
integrated out. As a path is reversible, so is the proposal, and both are accepted or
rejected together.
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from truedraw.models.aliases import Values

from ..density import Density
from ..machine import transitions
from ..machine.writer import TUNES, Writer
from ..probes import Probes
from ..symbolic.algebra import add, call, divide, multiply, power, subtract
from ..symbolic.calculus import derivative
from ..symbolic.economies import economical
from ..symbolic.nodes import Read, Variable
from ..symbolic.pieces import Piece
from ..symbolic.rows import substitute
from .base import NoFormError, Step, confirm_conditional, require_lowered, sum_of
from .conjugate import may_be_extreme
from .discrete import owner
from .gaussian import Gaussian
from .paths import Path
from .quadratics import Factorised, Quadratic, is_quadratic

FIRST_LOOSENESS = 0.1  # v, as a multiple of the variance that the likelihood alone would give
LONG_CHAIN, ENTRIES_IN_A_CHAIN = 80, 4  # elements, and entries of the factor for each
MOST_CARRIED = 10  # elements of hyperparameters
LEAST_TETHER = 0.01  # where the likelihood says nothing, as a share of the posterior precision


class Field(Step):
    def __init__(self, density: Density, x: Variable) -> None:
        self.x, self.variables = x, [x]
        self.method = "a Metropolis step that keeps its Normal prior whole"
        require_lowered(density, [x.name])
        if not (x.is_unbounded and density.is_boxed(x.name)):
            raise NoFormError("it is bounded")
        pieces = density.compact([x.name])
        normal = [piece for piece in pieces if is_quadratic([piece], [x.name])]
        others = [piece for piece in pieces if piece not in normal]
        self.centre, self.slope, self.bend, self.z, self.v = (
            Variable(f"\0{role} of {x.name}", (x.size,))
            for role in ("centre", "slope", "bend", "auxiliary", "looseness")
        )
        self.slopes, self.curvatures = list[Piece](), list[Piece]()
        for piece in others:
            if (read := owner(piece, x.name)) is None:
                raise NoFormError("more than its Normal pieces tie its elements together")
            expression = piece.expression
            for found in self.slopes, self.curvatures:
                expression = derivative(expression, read)
                at_centre = substitute(expression, {x.name: Read(self.centre)})
                found.append(piece.of(at_centre).to(read.index))
        self.others = economical(others, [x.name])
        gap, lag = (subtract(Read(x), Read(each)) for each in (self.centre, self.z))
        added = (
            multiply(Read(self.slope), gap),
            multiply(-0.5, Read(self.bend), power(gap, 2)),
            multiply(-0.5, power(lag, 2), power(Read(self.v), -1)),
        )
        form = Quadratic([x], [*normal, *(Piece(a, x.size) for a in added)])
        self.normal = Gaussian([x], form, Factorised(form), is_only_step=False)
        self.confirm(density.probes)
        self.path: Path | None = None

    @property
    def is_long_chain(self) -> bool:
        """As a time series is. It pins its hyperparameters down, and is cheap to integrate out."""
        size, entries = self.x.size, self.normal.factor.triangle.entries
        return size >= LONG_CHAIN and entries <= ENTRIES_IN_A_CHAIN * size

    def carry_hyperparameters(self, density: Density) -> None:
        """Those that the likelihood does not hold, as its expansion must not change with them."""
        x = self.x
        names = {name for piece in self.normal.form.pieces for name in piece.expression.variables}
        names -= {name for piece in self.others for name in piece.expression.variables} | {x.name}
        found = [each for each in density.variables.values() if each.name in names]
        found = [each for each in found if not (each.integer or may_be_extreme(density, each))]
        if 0 < sum(each.size for each in found) <= MOST_CARRIED:
            with suppress(NoFormError):
                self.path = Path(density, found, [self.normal], self._plain(tether=1.0))
                self.path.sliced = False  # slices taken in turn are not reversible
                self.path.climbs, self.variables = False, [x, *found]
                self.method += ", and carries that prior's parameters along"

    def _plain(self, tether: float) -> Values:
        """Values under which nothing is added to the Normal pieces but a tether to 0."""
        zeros = np.zeros(self.x.size)
        added = {x.name: zeros for x in (self.centre, self.slope, self.bend, self.z)}
        return added | {self.v.name: zeros + (1 / tether if tether else np.inf)}

    def confirm(self, probes: Probes) -> None:
        def kernel(given: Values) -> Callable[[Values], float]:
            loose = {**given, **self._plain(tether=0.0)}
            normal = self.normal.factor.log_density(loose, given[self.x.name])
            return lambda state: normal(state[self.x.name]) + sum_of(self.others)(state)

        confirm_conditional(probes, [self.x.name], kernel)

    def write(self, writer: Writer) -> None:
        size, work = self.x.size, writer.program.work([FIRST_LOOSENESS, 0.0])
        variances = writer.view(writer.program.work(np.ones(size)), size)
        with writer.block(f"if {TUNES}"):
            moments = map(writer.address, (self.centre, variances, self.x))
            writer.run(transitions.follow, *moments, size, f"{work}[1]")
        self._write_expansion(writer, Read(writer.view(work, 1)), Read(variances))
        x, z, v = Read(self.x), Read(self.z), Read(self.v)
        slope, noise = writer.scratch(size), writer.scratch(size)
        old = {each: writer.scratch(each.size) for each in self.variables}
        writer.store({copy: Read(each) for each, copy in old.items()})
        writer.run(transitions.fill_normal, "rng", writer.address(noise), size)
        gap = subtract(x, Read(self.centre))
        g = add(subtract(Read(slope), Read(self.slope)), multiply(Read(self.bend), gap))
        expansion = multiply(gap, subtract(Read(self.slope), multiply(0.5, Read(self.bend), gap)))
        scores, is_sound = [], ""
        for proposed in False, True:
            scores.append(score := writer.cleared(1))
            gradient = writer.cleared(size, writer.address(slope))
            writer.add_gradient(self.others, score, self.x, gradient)
            if not proposed:
                writer.store({self.z: add(x, multiply(v, g), multiply(power(v, 0.5), Read(noise)))})
            lag = subtract(z, add(x, multiply(0.5, v, g)))
            writer.add_up({score: [Piece(subtract(multiply(lag, g), expansion), size)]})
            if not proposed:
                if self.path:
                    self.path.write(writer)
                    writer.changed([*self.path.names, self.path.u.name])
                drawn, is_sound = self.normal.factor.write_draw(writer)
                writer.store({self.x: drawn})
        ratio = f"select({is_sound}, {scores[1]}[0] - {scores[0]}[0], math.nan)"
        with writer.block(f"if not {writer.call(transitions.settle, 'rng', ratio, work, TUNES)}"):
            writer.store({each: Read(copy) for each, copy in old.items()})

    def _write_expansion(self, writer: Writer, looseness: Read, variances: Read) -> None:
        """Of the likelihood as it now stands, since the other variables have moved."""
        size = self.x.size
        slope, curvature = (
            writer.cleared(size, writer.address(x)) for x in (self.slope, self.bend)
        )
        writer.add_up({slope: self.slopes, curvature: self.curvatures})
        writer.store({self.bend: call("max", multiply(-1, Read(self.bend)), 0)})
        tether = add(Read(self.bend), divide(LEAST_TETHER, variances))
        writer.store({self.v: divide(looseness, tether)})
