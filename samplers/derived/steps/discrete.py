"""Enumeration of discrete variables. Elements that are independent given the rest go together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from truedraw.models.aliases import Array, Values
from truedraw.models.graph.compiling import operation

from ..declared import write_terms
from ..density import Density
from ..machine import draws, transitions
from ..machine.writer import TUNES, Writer
from ..probes import Probes
from ..symbolic.algebra import call
from ..symbolic.economies import economical
from ..symbolic.nodes import Data, Node, Read, UnsupportedError, Variable, variable_of, walk
from ..symbolic.pieces import Piece, cases, summed
from ..symbolic.rows import incidence, replace
from .base import NoFormError, Step, bounds, confirm_conditional, require_lowered, sum_of

MOST_TABULATED_ROWS = 10_000_000
CHOICE_WORK = 5.0  # for each value of each element
MOST_LISTED = 64  # values that are tried in turn, where they cannot be tabulated
WINDOW = 6  # values that are tried of a longer range
MOST_COLOURS = 16  # elements in one row, above which they simply take turns


def owner(piece: Piece, name: str) -> Read | None:
    """The piece's one read of a variable, if each row depends on that element alone."""
    reads = [x for x in walk(piece.expression) if isinstance(x, Read) and name in x.variables]
    return reads[0] if len(reads) == 1 and variable_of(reads[0]) else None


def option_count(x: Variable) -> float:
    return float(x.high.max() - x.low.min() + 1)


def table_pieces(x: Variable, pieces: Sequence[Piece]) -> list[Piece]:
    """Pieces whose target is i * options + k, for the k-th value of element i."""
    count, found = int(option_count(x)), list[Piece]()
    for piece in pieces:
        if (read := owner(piece, x.name)) is None:
            raise NoFormError("ties its elements together", term=piece.term)
        origin, option = np.divmod(np.arange(piece.rows * count), count)
        element = np.broadcast_to(read.index, piece.rows)[origin]
        value = np.clip(x.low.min() + option, x.low[element], x.high[element])
        tiled = piece.at(origin)
        values: dict[Node, Node] = {Read(x, element): Data(value, "k")}
        found += cases(tiled.of(replace(tiled.expression, values)).to(element * count + option))
    values_of_all = x.low.min() + np.arange(count)
    possible = (x.low[:, None] <= values_of_all) & (values_of_all <= x.high[:, None])
    if not possible.all():
        found.append(Piece(call("guard", Data(possible)), possible.size, np.arange(possible.size)))
    return found


@dataclass
class Tabulated(Step):
    """The log weight of every value of every element, in one pass."""

    x: Variable
    table: list[Piece]

    def __post_init__(self) -> None:
        self.variables, self.count, self.low = [self.x], int(option_count(self.x)), self.x.low.min()
        self.method = f"drawn exactly, by listing its {self.count} values"

    def kernel(self, given: Values) -> Callable[[Values], float]:
        table = summed(self.table, given, self.x.size * self.count).reshape(-1, self.count)
        every = np.arange(self.x.size)
        return lambda state: table[every, (state[self.x.name] - self.low).astype(int)].sum()

    def confirm(self, probes: Probes) -> None:
        confirm_conditional(probes, self.names, self.kernel)

    def write(self, writer: Writer) -> None:
        x, size = self.x, self.x.size * self.count
        table = writer.cleared(size, writer.program.work(2 * size))
        writer.add_up({table: self.table})
        arguments = writer.address(x), x.size, table, self.count, float(self.low)
        writer.run(draws.draw_tabulated, "rng", *arguments, work=CHOICE_WORK * size)


def tabulated(density: Density, x: Variable) -> Tabulated:
    require_lowered(density, [x.name])
    pieces = density.compact([x.name])
    if not option_count(x) * (x.size + sum(p.rows for p in pieces)) <= MOST_TABULATED_ROWS:
        raise NoFormError("it has too many values to list")
    step = Tabulated(x, economical(table_pieces(x, pieces)))
    step.confirm(density.probes)
    return step


class InTurn(Step):
    """Each class of mutually independent elements tries its values, while the others stay put."""

    def __init__(self, density: Density, x: Variable) -> None:
        self.density, self.x, self.variables = density, x, [x]
        self.opaque, pieces = density.opaque_terms([x.name]), density.compact([x.name])
        self.pieces = economical(pieces, self.names)
        try:
            self.confirm(density.probes)
        except NoFormError:
            self.opaque, pieces = density.graph.holding(x.name), []
        # The counts of a multinomial can only move in pairs.
        is_multinomial = "Multinomial" in type(operation(density.graph.model[x.name])).__name__
        self.cells = x.shape[-1] if is_multinomial else 0
        span = (x.high - x.low).max() + 1
        self.listed = bool(span <= MOST_LISTED and not self.cells)
        self.options = int(span) if self.listed or span < WINDOW else WINDOW
        self.method = (
            f"drawn exactly, by listing the {self.options} values of each element in turn"
            if self.listed
            else f"drawn from a random window of {self.options} values"
        )
        try:
            reads = [incidence(p.expression, p.rows, x.name, x.size) for p in pieces]
        except UnsupportedError:
            reads = []
        self.reach = sparse.vstack(reads or [sparse.csr_array((1, x.size))], format="csr")
        all_tied = self.opaque or self.cells or not reads
        widest_row = np.diff(self.reach.indptr).max()
        if all_tied or widest_row > MOST_COLOURS or widest_row == x.size:
            self.reach, self.colours = sparse.csr_array(np.ones((1, x.size))), np.arange(x.size)
        else:
            self.colours, ends = _colours(self.reach), np.cumsum([p.rows for p in pieces])
            pieces = [p.to(np.arange(e - p.rows, e)) for p, e in zip(pieces, ends, strict=True)]
        self.pieces = economical(pieces, [x.name])

    def confirm(self, probes: Probes) -> None:
        if not self.opaque:
            confirm_conditional(probes, self.names, lambda _: sum_of(self.pieces))

    def write(self, writer: Writer) -> None:
        x, program, options = self.x, writer.program, self.options
        reach = sparse.csc_array(self.reach)
        lists = program.constant(np.concatenate([reach.indptr + x.size + 1, reach.indices]))
        members = program.constant(np.argsort(self.colours, kind="stable"))
        starts = program.constant(np.cumsum([0, *np.bincount(self.colours)]))
        work = program.work(np.concatenate([bounds(x), np.ones(4 * x.size)]))
        table, rows = program.work(2 * x.size * options), program.work(reach.shape[0])
        writer.prepare(self.pieces, self.names)
        with writer.block(f"for c in range({program.count(self.colours.max() + 1)})"):
            chosen = writer.local(f"integers({members}, {starts}[c])")
            which = writer.address(x), chosen, writer.local(f"{starts}[c + 1] - {starts}[c]")
            partner = program.count(-1)
            if self.cells > 1:
                other = writer.call(transitions.another_in_row, "rng", f"{chosen}[0]", self.cells)
                partner = writer.local(other)
            writer.run(transitions.lay_candidates, "rng", *which, options, work, x.size)
            with writer.block(f"for k in range({program.count(options)})"):
                writer.run(transitions.try_candidate, *which, "k", work, x.size, partner)
                writer.add_up({writer.cleared(reach.shape[0], rows): self.pieces})
                if self.opaque:
                    writer.line(f"{rows}[0] += {write_terms(writer, self.density, self.opaque)}")
                scored = "k", work, x.size, rows, lists, table, options
                writer.run(transitions.score_candidate, *which, *scored)
            kept = work, x.size, partner, table, options, TUNES
            writer.run(transitions.keep_candidate, "rng", *which, *kept)


def _colours(reach: sparse.csr_array) -> Array:
    """A class for each element, such that no row holds two of one class."""
    shared = sparse.csr_array(reach.T @ reach)
    colours = [-1] * shared.shape[0]
    for i, others in enumerate(np.split(shared.indices, shared.indptr[1:-1])):
        taken = {colours[j] for j in others.tolist()}
        colours[i] = next(c for c in range(len(taken) + 1) if c not in taken)
    return np.array(colours)
