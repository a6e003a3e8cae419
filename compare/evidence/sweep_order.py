"""What each update saw.

In unthinned Gibbs output that is this row for some variables, and the row before for the others. A
right update follows its conditional given that, whatever else is wrong.
"""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from truedraw.models.aliases import Values

from .conditionals import Sight
from .density import DensityEvidence, Variable
from .lattices import Lattice
from .uniformity import Uniformity

MOST_STATES = 24  # tried for one update
MOST_WORK = 1e10  # array elements computed in trying them
REPEATS = 0.01  # share of repeated values above which an update has an accept step


@dataclass(frozen=True)
class Seen:
    """A state that an update may have seen: `old` values of some neighbours, and of its own."""

    variable: Variable
    old: frozenset[str] = frozenset()
    sight: Sight = "new"

    @property
    def values(self) -> Values:
        return {
            x: (self.variable.before if x in self.old else self.variable.rows)[x]
            for x in self.variable.rows
        }

    @property
    def before(self) -> Values:
        name = self.variable.conditional.name
        return {name: self.variable.before[name]}

    @cached_property
    def lattice(self) -> Lattice:
        if not self.old and self.sight == "new":
            return self.variable.lattice
        return self.variable.conditional.lattice(self.values, before=self.before, sight=self.sight)


def has_accept_step(variable: Variable) -> bool:
    name = variable.conditional.name
    repeats = np.mean(variable.rows[name] == variable.before[name])
    if not variable.conditional.discrete:  # where rounding also makes some
        return bool(
            repeats > REPEATS + 3 * np.mean(variable.rows[name] == variable.rows[name][::-1])
        )
    # A draw from the conditional lands on the last value about as often as on its own.
    lattice = variable.lattice
    return bool(repeats > 0.1 + lattice.drawn(lattice.probabilities()).mean() * 1.2)


class Sweep:
    """The search for the state that each update saw. `level` is the p-value that rules one out."""

    def __init__(self, evidence: DensityEvidence, level: float, ordered: bool) -> None:
        self.evidence, self.level, self.ordered = evidence, level, ordered
        self._tested: dict[tuple[str, frozenset[str], Sight], Uniformity] = {}

    def test(self, seen: Seen) -> Uniformity:
        name = seen.variable.conditional.name
        if not seen.old and seen.sight == "new":
            return self.evidence.tests[name]
        if (key := (name, seen.old, seen.sight)) not in self._tested:
            self._tested[key] = seen.variable.examine(seen.lattice, self.evidence.slack[name])
        return self._tested[key]

    def fits(self, seen: Seen) -> bool:
        return self.test(seen).p * len(self.evidence.tests) > self.level

    def states(self, name: str) -> list[Seen]:
        """The likeliest first: a sweep in the order of the columns, or of the model."""
        variable, graph = self.evidence.variables[name], self.evidence.model.graph
        # An update with an accept step also depends on its own last value, and so has no such test.
        if not self.ordered or has_accept_step(variable):
            return [Seen(variable)]
        neighbours = [x for x in graph.free if x in graph.neighbours(name)]
        orders = self.evidence.fit.columns, list(graph.free)[::-1], list(graph.free)
        later = [frozenset(order[order.index(name) :]) & set(neighbours) for order in orders]
        flips = (itertools.combinations(neighbours, k) for k in range(1, len(neighbours) + 1))
        others = itertools.islice(itertools.chain(*flips), MOST_STATES)
        olds = [later[0], frozenset[str](), *later[1:], frozenset(neighbours)]
        olds = list(dict.fromkeys([*olds, *(later[0] ^ set(flip) for flip in others)]))
        sights: list[Sight] = (
            ["new", "earlier new", "old"] if variable.conditional.interacts else ["new"]
        )
        affordable = MOST_WORK / (
            variable.conditional.cost * len(variable.rows[name]) * len(sights)
        )
        return [
            Seen(variable, old, x)
            for old in olds[: int(np.clip(affordable, 4, MOST_STATES))]
            for x in sights
        ]

    def seen(self, name: str) -> Seen | None:
        """A state given which the update follows its conditional, if there is one."""
        return next(filter(self.fits, self.states(name)), None)

    def nearest(self, name: str) -> Seen:
        return self.seen(name) or min(self.states(name), key=lambda x: self.test(x).effect)

    def stale_reads(self, failing: list[str]) -> list[tuple[str, str, bool]]:
        """(reader, variable, whether the two could be exchanged) for each stale value.

        Two updates that each saw the other's old value cannot both have come first. The others may
        show which did; failing that, the order of the columns is taken to be that of the sweep.
        """
        seen = {name: found for name in self.evidence.tests if (found := self.seen(name))}
        if own := [name for name in failing if seen[name].sight == "old"]:
            return [(name, name, False) for name in own]
        old, precedes = set[tuple[str, str]](), set[tuple[str, str]]()
        for name, state in seen.items():
            for other in self.evidence.model.graph.neighbours(name):
                if not self.fits(replace(state, old=state.old ^ {other})):
                    old |= {(name, other)} if other in state.old else set()
                    precedes.add((name, other) if other in state.old else (other, name))
        clashes = {(a, b) for a, b in old if (b, a) in old}
        order, place = precedes - clashes, self.evidence.fit.columns.index
        for middle in seen:
            order |= {(a, b) for a, x in order if x == middle for y, b in order if y == middle}
        reads = []
        for a, b in sorted(clashes or {pair for pair in old if pair[0] in failing}):
            known = bool(clashes) and ((a, b) in order) != ((b, a) in order)
            if (b, a) in order if known else place(a) > place(b):
                reads.append((a, b, not known))
        return reads
