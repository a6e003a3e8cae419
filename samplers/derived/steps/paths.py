"""The step for any block of continuous variables: Metropolis along a Hamiltonian path."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from truedraw.models.aliases import Array, Values

from .. import declared
from ..density import Density
from ..lowering.shaped import Shaped
from ..machine import hamiltonian, path_tuning, path_work
from ..machine.program import Climber
from ..machine.writer import TUNES, Writer
from ..probes import Probes
from ..symbolic.algebra import call, multiply
from ..symbolic.economies import economical
from ..symbolic.nodes import Data, Node, Read, UnsupportedError, Variable, evaluate, is_call, walk
from ..symbolic.pieces import Piece, is_guard, split
from ..symbolic.rows import substitute
from .base import NoFormError, Step, confirm_move, sum_of
from .conjugate import Conjugate
from .gaussian import Gaussian
from .moves import COORDINATE, bounded, unbounded

MOST_CORRELATED = 120  # coordinates whose correlations are learned
LEAP_WORK = 50.0


class Path(Step):
    """Over the variables' unbounded coordinates. PyTensor evaluates what could not be lowered.

    The variables of the `integrated` steps are integrated out, and must be drawn straight after.
    Any variables of theirs that are not the model's take the values of `stand_ins` in confirming.
    """

    def __init__(
        self,
        density: Density,
        variables: Sequence[Variable],
        integrated: Sequence[Conjugate | Gaussian] = (),
        stand_ins: Values | None = None,
    ) -> None:
        self.density, self.variables, self.integrated = density, variables, integrated
        self.stand_ins = dict(stand_ins or {})
        self.alone, self.climbs = False, True
        self.sliced: bool | None = None  # which leaves it to warm-up
        self.method = "a Metropolis step along a Hamiltonian path"
        sizes = list(map(density.starts.size, variables))
        self.u, self.ends = Variable(COORDINATE, (sum(sizes),)), np.cumsum([0, *sizes])
        self.images: dict[Variable, Node] = {}
        self.coordinates: list[Node] = []
        try:
            self.pieces: list[Piece] | None = self._lowered()
        except (UnsupportedError, NoFormError):
            if integrated:
                raise NoFormError("PyTensor cannot integrate anything out") from None
            self.pieces = None

    def _lowered(self) -> list[Piece]:
        if self.density.opaque_terms(self.names):
            raise UnsupportedError
        pieces = []
        for x, start, stop in zip(self.variables, self.ends, self.ends[1:], strict=False):
            free = Read(self.u, np.arange(start, stop))
            if self.density.is_boxed(x.name) and not self.density.has_moving_bounds(x.name):
                self.images[x], log_jacobian = bounded(x, free)
                self.coordinates.append(unbounded(x))
                pieces.append(Piece(log_jacobian, x.size))
            else:
                pieces += self._transformed(x, free)
        less = [p.of(multiply(-1, p.expression)) for p in pieces if not is_guard(p)]
        gone = [name for step in self.integrated for name in step.names]
        pieces += self._moved(p for p in self.density.compact(self.names) if not p.holds(gone))
        integrals = self._moved(p for step in self.integrated for p in step.log_integral())
        pieces += integrals
        less += [p.of(multiply(-1, p.expression)) for p in integrals]
        less += self._moved(self.density.compact(gone))
        if any(is_call(node, "logdet") for node in walk(*(p.expression for p in pieces))):
            raise UnsupportedError
        parts = (x for piece in pieces for x in split(piece) if x.holds([self.u.name]))
        self.pieces = economical(parts, [self.u.name])
        whole = sum_of(self.pieces + less)
        self.joint_density = lambda state: whole(self.stand_ins | state)
        self.confirm(self.density.probes)
        return self.pieces

    def _moved(self, pieces: Iterable[Piece]) -> list[Piece]:
        by_name = {x.name: image for x, image in self.images.items()}
        return [p.of(substitute(p.expression, by_name)) for p in pieces]

    def confirm(self, probes: Probes) -> None:
        if self.pieces is not None:
            confirm_move(probes, self.u, self.images, self.joint_density, self._origin)

    def _origin(self, state: Values) -> Array:
        sizes = zip(self.coordinates, np.diff(self.ends), strict=True)
        return np.concatenate([np.resize(evaluate(node, state), size) for node, size in sizes])

    def _transformed(self, x: Variable, free: Node) -> list[Piece]:
        """By PyMC's own transform. The variable's range is then a constraint like any other."""
        density, lowering = self.density, self.density.lowering()
        symbol, *graphs = declared.transform_graphs(density, x.name)
        lowering.known[symbol] = Shaped(free, density.starts.flat.coordinates.shapes[x.name])
        *there, coordinates = map(lowering, graphs)
        # Its parents come before it, and may bound it.
        image, log_jacobian = self._moved(Piece(each.node, each.size) for each in there)
        self.images[x] = value = image.expression
        self.coordinates.append(coordinates.node)
        inside = call("lt", Data(x.low), value), call("le", value, Data(x.high))
        return [log_jacobian, *(Piece(call("guard", test), x.size) for test in inside)]

    def _free_to_climb(self) -> Array:
        """All coordinates but a parent's, as a spread and its effects peak in a funnel's neck."""
        terms = self.density.graph.terms
        parents = {x for name in self.names for x in terms[name].variables - {name}}
        return self._by_coordinate([name not in parents for name in self.names])

    def _by_coordinate(self, by_variable: list[bool]) -> Array:
        return np.repeat(by_variable, np.diff(self.ends))

    def write(self, writer: Writer) -> None:
        program, size = writer.program, self.u.size
        outside = declared.Block(writer, self.density, self.names) if self.pieces is None else None
        walk = outside is not None and not outside.has_gradient
        dense = size <= MOST_CORRELATED
        are_angles = self._by_coordinate([self.density.graph.is_circular(x) for x in self.names])
        periods = np.where(are_angles, 2 * np.pi, np.inf)
        work = program.work(
            path_work.new_work(
                periods, dense=dense, walk=walk, alone=self.alone, sliced=self.sliced
            )
        )
        program.learners.append((work, partial(path_tuning.learn_scale, size=size)))
        u, f, gradient = writer.address(self.u), program.work(1), program.work(size)
        number = len(program.learners)
        if self.climbs and not walk:
            program.climbers.append(Climber(number, self._free_to_climb(), work, u, f, gradient))
        with writer.chosen(number):
            writer.prepare(self.pieces or [], [self.u.name])
            with writer.block(f"if {writer.call(hamiltonian.starts_at_state, work)}"):
                if outside:
                    outside.write_start(u)
                else:
                    self._write_start(writer, u)
            with writer.block("while True"):
                with writer.block(f"if not {writer.call(hamiltonian.knows_start, work)}"):
                    if outside:
                        outside.write_density(u, f, gradient)
                    else:
                        self._write_density(writer, work, f, gradient)
                writer.charge(LEAP_WORK + size * (size / 2 if dense else 2))
                arguments = u, size, f"{f}[0]", gradient, work, TUNES
                with writer.block(f"if {writer.call(hamiltonian.block_step, 'rng', *arguments)}"):
                    writer.line("break")
            with writer.block(f"if {writer.call(hamiltonian.was_accepted, work)}"):
                if outside:
                    outside.write_end()
                else:
                    writer.store(self.images)

    def _write_start(self, writer: Writer, u: str) -> None:
        for node, start, stop in zip(self.coordinates, self.ends, self.ends[1:], strict=False):
            writer.assign(writer.local(writer.offset(u, start)), node, stop - start)

    def _write_density(self, writer: Writer, work: str, f: str, gradient: str) -> None:
        guards = [x for x in self.pieces or [] if is_guard(x)]
        sums = writer.cleared(1, f), self.u, writer.cleared(self.u.size, gradient)
        writer.add_gradient([x for x in self.pieces or [] if x not in guards], *sums)
        if guards:  # a path may cross them, so long as it ends inside
            with writer.block(f"if {writer.call(hamiltonian.may_end_here, work)}"):
                writer.add_up({f: guards})
