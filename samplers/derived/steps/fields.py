"""The step for a latent Gaussian field, such as a random walk, seen through any likelihood.

The auxiliary gradient sampler of Titsias and Papaspiliopoulos (2018, section 2.1). Its proposal
keeps the Normal pieces whole, so a smooth prior does not shorten its stride. With f the other
pieces and g their gradient, z ~ N(x + v g(x), v), and the proposal is drawn from the Normal pieces
times N(z | x, v).
"""

from collections.abc import Callable

import numpy as np

from truedraw.models.aliases import Values

from ..density import Density
from ..machine import transitions
from ..machine.writer import TUNES, Writer
from ..symbolic.algebra import add, multiply, power, subtract
from ..symbolic.economies import economical
from ..symbolic.nodes import Read, Variable
from ..symbolic.pieces import Piece
from .base import NoFormError, Step, confirm, require_lowered, sum_of
from .discrete import owner
from .gaussian import Factorised, Quadratic, is_quadratic

FIRST_VARIANCE = 0.1


class Field(Step):
    def __init__(self, density: Density, x: Variable) -> None:
        self.x, self.variables = x, [x]
        self.method = "a Metropolis step that keeps its Normal prior whole"
        require_lowered(density, [x.name])
        pieces = density.compact([x.name])
        normal = [piece for piece in pieces if is_quadratic([piece], [x.name])]
        others = [piece for piece in pieces if piece not in normal]
        if not (x.is_unbounded and density.is_boxed(x.name)):
            raise NoFormError("it is bounded")
        if not all(owner(piece, x.name) for piece in others):
            raise NoFormError("more than its Normal pieces tie its elements together")
        self.others = economical(others, [x.name])
        self.z, self.v = Variable(f"\0near {x.name}", (x.size,)), Variable("\0variance", (1,), 0)
        tether = multiply(-0.5, power(subtract(Read(x), Read(self.z)), 2), power(Read(self.v), -1))
        self.factor = Factorised(Quadratic([x], [*normal, Piece(tether, x.size)]))

        def kernel(given: Values) -> Callable[[Values], float]:
            loose = {**given, self.z.name: given[x.name], self.v.name: np.array([np.inf])}
            normal = self.factor.log_density(loose, given[x.name])
            return lambda state: normal(state[x.name]) + sum_of(self.others)(state)

        confirm(density, self.names, kernel)

    def write(self, writer: Writer) -> None:
        x, z, v = Read(self.x), Read(self.z), Read(self.v)
        size, work = self.x.size, writer.program.work([FIRST_VARIANCE, 0.0])
        old, slope, noise = (writer.scratch(size) for _ in range(3))
        writer.line(f"{writer.address(self.v)}[0] = {work}[0]")
        writer.store({old: x})
        writer.run(transitions.fill_normal, "rng", writer.address(noise), size)
        g, scores = Read(slope), []
        for proposed in False, True:
            scores.append(score := writer.cleared(1))
            gradient = writer.cleared(size, writer.address(slope))
            writer.add_gradient(self.others, score, self.x, gradient)
            if not proposed:
                writer.store({self.z: add(x, multiply(v, g), multiply(power(v, 0.5), Read(noise)))})
            lag = subtract(z, add(x, multiply(0.5, v, g)))
            writer.add_up({score: [Piece(multiply(lag, g), size)]})
            if not proposed:
                writer.store({self.x: Read(self.factor.write_draw(writer), self.factor.place)})
        ratio = f"{scores[1]}[0] - {scores[0]}[0]"
        with writer.block(f"if not {writer.call(transitions.settle, 'rng', ratio, work, TUNES)}"):
            writer.store({self.x: Read(old)})
