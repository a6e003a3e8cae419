"""Which step updates each variable, and in what order."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from .density import Density
from .steps import hierarchy
from .steps.base import NoFormError, Step
from .steps.collapsing import collapse
from .steps.conjugate import conjugate, may_be_extreme
from .steps.discrete import InTurn, tabulated
from .steps.fields import Field
from .steps.gaussian import Gaussian, gaussian
from .steps.moves import by_element
from .steps.paths import Path
from .steps.quadratics import is_quadratic
from .steps.shifts import shift
from .symbolic.algebra import factored
from .symbolic.nodes import Variable, is_condition, variable_of, walk
from .symbolic.pieces import is_guard

FEW = 4  # elements, up to which a variable is no set of random effects
SEVERAL = 24  # the same, if its prior is fixed
MOST_SCALES = 8  # in a vector, each of which is to be rescaled with its effects


@dataclass(frozen=True)
class Options:
    """Remedies, for a sweep that has been seen to lose digits or to mix slowly."""

    careful: bool = False  # factorise Normal blocks by rotations
    collapsed: bool = False  # integrate out every Normal block that can be
    rescaled: bool = False  # rescale each element of a vector of scales with its effects
    joint: bool = False  # add a path through all the continuous variables
    sliced: bool = False  # follow each path with a slice step for each coordinate


def _paths_in(steps: Sequence[Step]) -> list[Path]:
    return [part for step in steps for part in step.parts if isinstance(part, Path)]


class Plan:
    """`exact` has the step of each variable whose conditional is known, and `obstacles` says why
    the others have none. `steps` is the sweep.
    """

    def __init__(self, density: Density, options: Options | None = None) -> None:
        self.options = options or Options()
        self.density, self.variables = density, [x for x in density.variables.values() if x.size]
        self.exact: dict[str, Step] = {}
        self.obstacles: dict[str, NoFormError] = {}
        for x in self.variables:
            try:
                self.exact[x.name] = tabulated(density, x) if x.integer else self._closed_form(x)
            except NoFormError as obstacle:
                self.obstacles[x.name] = obstacle

    def _closed_form(self, x: Variable) -> Step:
        try:
            return gaussian(self.density, [x], self.options.careful)
        except NoFormError:
            if (x.low < 0).any() and self.density.is_boxed(x.name):
                raise
        return conjugate(self.density, x)

    @cached_property
    def steps(self) -> list[Step]:
        """Discrete variables come first, so that a dispersed start decides their first values."""
        density, exact = self.density, self.exact
        discrete = [exact.get(x.name) or InTurn(density, x) for x in self.variables if x.integer]
        normal = [step for step in exact.values() if isinstance(step, Gaussian)]
        blocks = self.normal_blocks
        others = [x for x in exact.values() if x not in (*discrete, *normal)]
        small = [step for step in normal if step.variables[0].size <= SEVERAL]
        truncated = [step for step in normal if step.bounded and step.exact]
        proposals = [x for x in self._blocks(small) if not x.exact] if truncated else []
        unknown = [x for x in self.variables if not (x.integer or self.is_exact(x))]
        general = self._general(unknown, [block.variables for block in blocks])
        steps = [*discrete, *blocks, *truncated, *proposals, *general, *others]
        beside = self.options.careful or self.options.collapsed
        steps = collapse(density, steps, every_block=self.options.collapsed, beside=beside)
        steps += self._hierarchy(steps)
        for field in (step for step in steps if isinstance(step, Field)):
            if self.options.collapsed or field.is_long_chain:
                field.carry_hyperparameters(density)
        continuous = [x for x in self.variables if not x.integer]
        paths = _paths_in(steps)
        if self.options.joint and continuous not in ([], *(path.variables for path in paths)):
            steps.append(joint := Path(density, continuous))
            paths.append(joint)
            joint.climbs = False  # all the variables together may peak in a funnel's neck
        for path in paths:
            path.sliced = self.options.sliced or None
            path.alone = len(steps) == 1
        return steps

    @property
    def paths(self) -> list[Path]:
        return _paths_in(self.steps)

    @cached_property
    def extreme(self) -> list[Variable]:
        """The variables whose logs must be kept, as they may be too near a bound for a float."""
        truncated = {x for x, step in self.exact.items() if getattr(step, "truncated", False)}
        candidates = (x for x in self.variables if x.name not in truncated)  # whose draws have none
        return [x for x in candidates if may_be_extreme(self.density, x)]

    @cached_property
    def normal_blocks(self) -> list[Gaussian]:
        return self._blocks(
            [x for x in self.exact.values() if isinstance(x, Gaussian) and not x.bounded]
        )

    def is_exact(self, x: Variable) -> bool:
        return x.name in self.exact and getattr(self.exact[x.name], "exact", True)

    def _blocks(self, singles: Sequence[Gaussian]) -> list[Gaussian]:
        """Neighbours are drawn together, as far as they are jointly Normal and that is cheap."""
        alone = {step.variables[0]: step for step in singles}

        def joins(group: list[Variable], other: list[Variable]) -> bool:
            names = [x.name for x in group], [x.name for x in other]
            shared = [p for p in self.density.compact(names[0]) if p.holds(names[1])]
            return bool(shared) and is_quadratic(shared, names[0] + names[1])

        def drawn(group: list[Variable]) -> list[Gaussian]:
            if len(group) == 1:
                return [alone[group[0]]]
            try:
                return [gaussian(self.density, group, self.options.careful)]
            except NoFormError:
                largest = max(group, key=lambda x: x.size)
                return [alone[largest], *drawn([x for x in group if x != largest])]

        return [step for group in self._grouped(alone, joins) for step in drawn(group)]

    def _grouped(
        self, variables: Iterable[Variable], joins: Callable[[list[Variable], list[Variable]], bool]
    ) -> list[list[Variable]]:
        groups: list[list[Variable]] = []
        for x in variables:
            group = [x]
            for other in list(groups):
                if joins(group, other):
                    groups.remove(other)
                    group = other + group
            groups.append(sorted(group, key=self.variables.index))
        return groups

    def _general(self, unknown: Sequence[Variable], blocks: list[Sequence[Variable]]) -> list[Step]:
        """Random effects move element by element, and all else in blocks of neighbours."""
        density, moves = self.density, dict[Variable, Step]()
        for x in unknown:
            kinds: list[Callable[[Density, Variable], Step]] = [by_element, Field]
            for kind in kinds if x.size > FEW else kinds[:1]:
                with suppress(NoFormError):
                    moves[x] = moves.get(x) or kind(density, x)
        apart = [x for x in moves if x.size > (FEW if self._has_parents(x) else SEVERAL)]
        apart += [x for x in moves if self._meets(x, walls=False)]
        few = [x for x in self.variables if x.size <= FEW and not x.integer]
        with_effects = {x for block in blocks if not set(block) <= set(few) for x in block}
        few = [x for x in few if x not in with_effects]
        steps: list[Step] = [moves[x] for x in apart]
        joined = [x for x in self.variables if x not in apart and (x in unknown or x in few)]
        for group in self._grouped(joined, self._are_tied):
            if len(group) == 1 and group[0] in moves:
                steps.append(moves[group[0]])
            elif any(x in unknown for x in group):
                steps.append(Path(density, group))
                walled = (x for x in group if not density.has_moving_bounds(x.name))
                steps += [moves[x] for x in walled if x in moves and self._meets(x, walls=True)]
        return steps

    def _has_parents(self, x: Variable) -> bool:
        return len(self.density.graph.terms[x.name].variables) > 1

    def _are_tied(self, group: list[Variable], other: list[Variable]) -> bool:
        """Whether they share a piece, other than as the location and the scale of a square."""
        names, others = {x.name for x in group}, {x.name for x in other}
        if set(self.density.opaque_terms(names)) & set(self.density.opaque_terms(others)):
            return True
        for piece in self.density.compact(names):
            if piece.holds(others):
                powers = factored(piece.expression)[1]
                squares = [x.variables for x, p in powers.items() if p == 2]
                if not squares or any(x.variables & names and x.variables & others for x in powers):
                    return True
        return False

    def _meets(self, x: Variable, *, walls: bool) -> bool:
        """Whether the density ends (or else jumps) as a scalar passes data or other variables.

        No force shows either, so a slice step does better than a path.
        """
        pieces = (p for p in self.density.compact([x.name]) if is_guard(p) == walls)
        return x.size == 1 and any(
            variable_of(a) == x and (b.variables or not b.uniform)
            for node in walk(*(p.expression for p in pieces), deep=True)
            if is_condition(node) and len(node.children) == 2
            for a, b in (node.children, node.children[::-1])
        )

    def _hierarchy(self, steps: Sequence[Step]) -> list[Step]:
        density, shifts = self.density, dict[frozenset[str], Step]()
        collapsed = {x for step in steps if len(step.parts) > 1 for x in step.variables}
        effects = [x for x in self.variables if hierarchy.is_effect(density, x)]
        locations = [x for x in self.variables if x.is_unbounded and not x.integer]
        locations = [x for x in locations if density.is_boxed(x.name)]
        for b in effects:
            together = {name for step in steps if b in step.variables for name in step.names}
            others = [x for x in locations if x.name not in together]
            others = [x for x in others if not density.opaque_terms([x.name])]
            if step := shift(density, b, others):
                shifts.setdefault(frozenset(step.names), step)  # two effects may find one ridge
        alone = [b for b in effects if not self.is_exact(b)]
        return [
            *shifts.values(),
            *hierarchy.translations(density, alone),
            *hierarchy.rescalings(density, collapsed, MOST_SCALES if self.options.rescaled else 1),
        ]
