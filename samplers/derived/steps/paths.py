"""The step for any block of continuous variables: Metropolis along a Hamiltonian path."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from truedraw.models.aliases import Array, Values

from .. import declared
from ..density import Density
from ..lowering.shaped import Shaped
from ..machine import hamiltonian
from ..machine.writer import TUNES, Writer
from ..symbolic.algebra import call, multiply
from ..symbolic.economies import economical
from ..symbolic.nodes import Data, Node, Read, UnsupportedError, Variable, evaluate, is_call, walk
from ..symbolic.pieces import Piece, is_guard, split
from ..symbolic.rows import substitute
from .base import NoFormError, Step, confirm_move, sum_of
from .moves import COORDINATE, bounded, unbounded

MOST_CORRELATED = 120  # coordinates whose correlations are learned


class Path(Step):
    """Over the variables' unbounded coordinates. PyTensor evaluates what could not be lowered."""

    def __init__(self, density: Density, variables: Sequence[Variable]) -> None:
        self.density, self.variables, self.alone = density, variables, False
        self.method = "a Metropolis step along a Hamiltonian path"
        sizes = [x.size if density.is_boxed(x.name) else density.starts.size(x) for x in variables]
        self.u, self.ends = Variable(COORDINATE, (sum(sizes),)), np.cumsum([0, *sizes])
        self.images: dict[Variable, Node] = {}
        self.coordinates: list[Node] = []
        try:
            self.pieces: list[Piece] | None = self._lowered()
        except (UnsupportedError, NoFormError):
            self.pieces = None

    def _lowered(self) -> list[Piece]:
        if self.density.opaque_terms(self.names):
            raise UnsupportedError
        pieces = []
        for x, start, stop in zip(self.variables, self.ends, self.ends[1:], strict=False):
            free = Read(self.u, np.arange(start, stop))
            if self.density.is_boxed(x.name):
                self.images[x], log_jacobian = bounded(x, free)
                self.coordinates.append(unbounded(x))
                pieces.append(Piece(log_jacobian, x.size))
            else:
                pieces += self._transformed(x, free)
        less = [p.of(multiply(-1, p.expression)) for p in pieces if not is_guard(p)]
        by_name = {x.name: image for x, image in self.images.items()}
        pieces += [
            p.of(substitute(p.expression, by_name)) for p in self.density.compact(self.names)
        ]
        if any(is_call(node, "logdet") for node in walk(*(p.expression for p in pieces))):
            raise UnsupportedError
        parts = (x for piece in pieces for x in split(piece) if x.holds([self.u.name]))
        pieces = economical(parts, [self.u.name])
        confirm_move(self.density, self.u, self.images, sum_of(pieces + less), self._origin)
        return pieces

    def _origin(self, state: Values) -> Array:
        sizes = zip(self.coordinates, np.diff(self.ends), strict=True)
        return np.concatenate([np.resize(evaluate(node, state), size) for node, size in sizes])

    def _transformed(self, x: Variable, free: Node) -> list[Piece]:
        """By PyMC's own transform. The variable's range is then a constraint like any other."""
        density, lowering = self.density, self.density.lowering()
        symbol, *graphs = declared.transform_graphs(density, x.name)
        lowering.known[symbol] = Shaped(free, density.starts.flat.coordinates.shapes[x.name])
        image, log_jacobian, coordinates = map(lowering, graphs)
        if image.node.variables != {self.u.name}:
            raise UnsupportedError
        self.images[x] = image.node
        self.coordinates.append(coordinates.node)
        inside = call("lt", Data(x.low), image.node), call("le", image.node, Data(x.high))
        guards = [Piece(call("guard", test), x.size) for test in inside]
        return [Piece(log_jacobian.node, log_jacobian.size), *guards]

    def write(self, writer: Writer) -> None:
        program, outside = writer.program, None
        if self.pieces is None:
            outside = declared.Block(writer, self.density, self.names)
            u, size = outside.coordinates, outside.size
            outside.write_start()
        else:
            u, size = writer.address(self.u), self.u.size
            writer.prepare(self.pieces, [self.u.name])
            for node, start, stop in zip(self.coordinates, self.ends, self.ends[1:], strict=False):
                part = writer.local(f"floats({u}, {program.count(start)})")
                writer.assign(part, node, stop - start)
        walk_only = outside is not None and not outside.has_gradient
        dense = size <= MOST_CORRELATED
        work = program.work(
            hamiltonian.new_work(size, dense=dense, walk=walk_only, alone=self.alone)
        )
        program.learners.append((work, partial(hamiltonian.learn_scale, size=size)))
        f, gradient = (
            (outside.density, outside.gradient) if outside else map(program.work, (1, size))
        )
        with writer.block("while True"):
            with writer.block(f"if not {writer.call(hamiltonian.knows_start, work)}"):
                if outside:
                    outside.write_density()
                else:
                    sums = writer.cleared(1, f), self.u, writer.cleared(size, gradient)
                    guards = [x for x in self.pieces or [] if is_guard(x)]
                    writer.add_gradient([x for x in self.pieces or [] if x not in guards], *sums)
                    if guards:  # a path may cross them, so long as it ends inside
                        with writer.block(f"if {writer.call(hamiltonian.is_last_leap, work)}"):
                            writer.add_up({f: guards})
            arguments = u, size, f"{f}[0]", gradient, work, TUNES
            with writer.block(f"if {writer.call(hamiltonian.path_step, 'rng', *arguments)}"):
                writer.line("break")
        with writer.block(f"if {writer.call(hamiltonian.was_accepted, work)}"):
            if outside:
                outside.write_end()
            else:
                writer.store(self.images)
