"""Integrating effects out while their hyperparameters move.

Given many effects, a hyperparameter hardly can. The integral is known wherever the effects'
conditional is, so the hyperparameters take a path without them, and the effects are drawn after.
"""

from collections.abc import Sequence
from contextlib import suppress

from ..density import Density
from ..machine.writer import Writer
from ..probes import Probes
from ..symbolic.nodes import Variable
from .base import NoFormError, Step
from .conjugate import Conjugate, may_be_extreme
from .gaussian import Gaussian
from .paths import MOST_CORRELATED, Path
from .quadratics import Quadratic

FEWEST_INTEGRATED = 5  # elements, below which they hold nothing back
MOST_MOVED = 40  # elements of hyperparameters, unless the sweep has been seen to be slow
ROWS_PER_ENTRY = 4

type Leaf = Conjugate | Gaussian


class Collapsed(Step):
    def __init__(self, path: Path) -> None:
        gone = [x for step in path.integrated for x in step.variables]
        self.path, self.variables = path, [*path.variables, *gone]
        names = ", ".join(x.name for x in gone)
        self.method = f"{path.method} that integrates out {names}, then an exact draw of that"

    @property
    def parts(self) -> Sequence[Step]:
        return [self.path, *self.path.integrated]

    def confirm(self, probes: Probes) -> None:
        for part in self.parts:
            part.confirm(probes)

    def write(self, writer: Writer) -> None:
        for part in self.parts:
            part.write(writer)


def collapse(density: Density, steps: list[Step], *, every_block: bool, beside: bool) -> list[Step]:
    """The sweep with collapsed steps: `beside` those that they make needless, or in their place."""
    leaves = [x for x in steps if isinstance(x, Conjugate | Gaussian) and x.has_integral]
    found: list[Collapsed] = []
    for leaf in sorted(leaves, key=lambda leaf: -_size(leaf.variables)):
        is_taken = any(not set(x.variables).isdisjoint(leaf.variables) for x in found)
        if is_taken or not (every_block or _is_worth_it(density, leaf, steps)):
            continue
        moved = _hyperparameters(density, leaf, steps)
        sharing = [x for x in found if not moved.isdisjoint(x.path.variables)]
        moved = moved.union(*(x.path.variables for x in sharing))
        others = [each for x in sharing for each in x.path.integrated]
        gone = [name for each in others for name in each.names]
        are_apart = not any(piece.holds(gone) for piece in density.compact(leaf.names))
        are_apart &= not any(x.name in gone for x in moved)
        if are_apart and 0 < _size(moved) <= (MOST_CORRELATED if every_block else MOST_MOVED):
            with suppress(NoFormError):
                own = leaf.twin() if beside and isinstance(leaf, Gaussian) else leaf
                own.confirm(density.probes)
                in_order = [x for x in density.variables.values() if x in moved]
                new = Collapsed(Path(density, in_order, [*others, own]))
                found = [*(x for x in found if x not in sharing), new]

    def is_needless(step: Step) -> bool:
        return not beside and any(set(step.variables) <= set(x.variables) for x in found)

    return [*(step for step in steps if not is_needless(step)), *found]


def _size(variables: Sequence[Variable] | set[Variable]) -> int:
    return sum(x.size for x in variables)


def _parents(density: Density, leaf: Leaf) -> set[str]:
    return {x for name in leaf.names for x in density.graph.terms[name].variables} - set(leaf.names)


def _hyperparameters(density: Density, leaf: Leaf, steps: Sequence[Step]) -> set[Variable]:
    """Its continuous neighbours, but for other effects, and whatever shares a path with those."""
    near = {name for piece in density.compact(leaf.names) for name in piece.expression.variables}
    found = {x for x in density.variables.values() if x.name in near and not x.integer}
    found = {x for x in found if x.size <= MOST_MOVED}
    for step in steps:
        if isinstance(step, Path) and not found.isdisjoint(step.variables):
            found |= set(step.variables)
    return found - set(leaf.variables)


def _is_worth_it(density: Density, leaf: Leaf, steps: Sequence[Step]) -> bool:
    """Simple Normal effects are not, as rescaling them with their spread is cheaper."""
    has_tiny_shapes = any(may_be_extreme(density, x) for x in leaf.variables)  # a deep funnel
    if _size(leaf.variables) < FEWEST_INTEGRATED and not has_tiny_shapes:
        return False
    parents = _parents(density, leaf)
    if isinstance(leaf, Conjugate):
        exact = {x for step in steps if isinstance(step, Conjugate | Gaussian) for x in step.names}
        return any(x not in exact and not density.variables[x].integer for x in parents)
    rows = sum(piece.rows for piece in leaf.factor.precision)
    if rows > ROWS_PER_ENTRY * leaf.factor.triangle.entries + leaf.form.numbers:
        return False  # each leap would multiply its whole design out
    on_paths = {x for step in steps if isinstance(step, Path) for x in step.names}
    if any(piece.holds(on_paths) for piece in density.compact(leaf.names)):
        return True
    return any(_is_field(density, x) for x in leaf.variables)


def _is_field(density: Density, x: Variable) -> bool:
    """Whether its prior ties its elements together, by an amount that is unknown."""
    prior = [p for p in density.compact([x.name]) if p.term == x.name]
    has_parents = len(density.graph.terms[x.name].variables) > 1
    return has_parents and not Quadratic([x], prior).is_diagonal
