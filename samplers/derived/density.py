"""A model's log density as pieces, each term confirmed against PyMC's own."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from pymc.distributions import transforms

from truedraw.models import Model, NotApplicableError
from truedraw.models.aliases import Array
from truedraw.models.graph.atoms import with_point_masses

from .lowering import wishart
from .lowering.graphs import Lowering
from .lowering.shaped import Shaped
from .starting import Starts
from .symbolic.nodes import Node, Read, UnsupportedError, Variable, evaluate, is_call, variable_of
from .symbolic.pieces import Piece, cases, compact, split, summed, weights
from .symbolic.rows import adding, first_selector, total

PROBES = 3  # states at which each derivation is set against PyMC's density
AGREEMENT = 1e-9  # relative to the size of the terms
LEAST_SIZE = 1e3  # of a term, as PyMC rounds some constants to single precision


@dataclass
class Density:
    """`terms` holds the pieces of each term that could be lowered, and `opaque` says why not.

    The pieces hold on the variables' ranges, which their priors' own constraints give.
    """

    model: Model
    variables: dict[str, Variable] = field(init=False)
    terms: dict[str, list[Piece]] = field(init=False, default_factory=dict)
    opaque: dict[str, str] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        self.graph, layout = self.model.graph, self.model.graph.layout
        if atomic := with_point_masses(self.graph.model):
            raise NotApplicableError(
                f"{atomic[0]} has point masses, on which a continuous step never lands"
            )
        self.variables = {
            name: Variable(name, layout.shapes[name], *self._transformed_range(name), integer)
            for name in self.graph.free
            for integer in [name in layout.integers]
        }
        for name, x in self.variables.items():  # parents first, as one may index its child's prior
            self.variables[name] = self._narrowed(x)
        self.starts = Starts(self.model, self.variables)
        self.probes = self.starts.probes(PROBES)
        lowering = self.lowering()
        self.anonymous = lowering.anonymous
        for name in self.graph.terms:
            try:
                whole = self._lowered(name, lowering)
                self.terms[name] = list(cases(whole))
                self._confirm(name)
            except UnsupportedError as error:
                self.opaque[name] = str(error)
                self.terms.pop(name, None)

    def transform(self, name: str) -> Any:
        return self.graph.model.rvs_to_transforms[self.graph.model[name]]

    def is_simplex(self, name: str) -> bool:
        return type(self.transform(name)) is transforms.SimplexTransform

    def is_boxed(self, name: str) -> bool:
        """Whether the variable's range and the pieces' guards say all that its transform does."""
        kind = type(self.transform(name))
        if kind in (type(None), transforms.LogTransform, transforms.LogOddsTransform):
            return True
        by_element = transforms.Interval, transforms.IntervalTransform
        return kind in by_element and not self.graph.has_own_transform(name)

    def _transformed_range(self, name: str) -> tuple[float, float]:
        kind = type(self.transform(name))
        if kind in (transforms.LogOddsTransform, transforms.SimplexTransform):
            return 0, 1
        return (0 if kind is transforms.LogTransform else -math.inf), math.inf

    def lowering(self) -> Lowering:
        known = {self.graph.symbols[n]: Shaped(Read(x), x.shape) for n, x in self.variables.items()}
        return Lowering(known, self.graph.data, frozenset(filter(self.is_simplex, self.variables)))

    def _lowered(self, name: str, lowering: Lowering) -> Piece:
        term = wishart.term(self.graph, name, lowering)
        term = term or lowering(self.graph.terms[name].expression)
        return Piece(term.node, term.size, term=name)

    def _narrowed(self, x: Variable) -> Variable:
        """With the constant bounds that its prior puts on it."""
        low, high = x.low.copy(), x.high.copy()
        try:
            pieces = list(split(self._lowered(x.name, self.lowering())))
        except UnsupportedError:
            pieces = []
        for piece in pieces:
            if piece.expression.variables == {x.name} and (found := _bound(piece)):
                read, limit, is_lower, strict = found
                if x.integer:
                    inward = np.floor(limit) + 1 if strict else np.ceil(limit)
                    limit = (
                        inward if is_lower else np.ceil(limit) - 1 if strict else np.floor(limit)
                    )
                index, limit, weight = np.broadcast_arrays(read.index, limit, weights(piece))
                tighten, ends = (np.maximum, low) if is_lower else (np.minimum, high)
                tighten.at(ends, index[weight > 0], limit[weight > 0])
        return Variable(x.name, x.shape, low, high, x.integer)

    def reference(
        self, states: list[dict[str, Array]], terms: Iterable[str]
    ) -> tuple[Array, Array]:
        """PyMC's sum of the terms at each state, and the rounding error that it may hold."""
        found = self._at_probes if states is self.probes else self._evaluated(states)
        rows = np.array([np.concatenate([x[name].ravel() for name in terms]) for x in found])
        return rows.sum(axis=1), AGREEMENT * (np.abs(rows) + LEAST_SIZE).sum(axis=1)

    def _evaluated(self, states: list[dict[str, Array]]) -> list[dict[str, Array]]:
        return [self.graph.evaluate(self.starts.shaped(state)) for state in states]

    @cached_property
    def _at_probes(self) -> list[dict[str, Array]]:
        return self._evaluated(self.probes)

    def _confirm(self, name: str) -> None:
        expected, error = self.reference(self.probes, [name])
        found = np.array([summed(self.terms[name], probe)[0] for probe in self.probes])
        if not np.all(np.abs(found - expected) <= error):
            raise UnsupportedError("a form that PyMC's own density did not confirm")

    def deterministics(self) -> dict[Variable, Node]:
        """Raises UnsupportedError unless all can be lowered, and then agree with PyMC's."""
        graph, lowering, found = self.graph, self.lowering(), dict[Variable, Node]()
        expected = graph.completed(self.starts.shaped(self.probes[0]))
        for x in graph.model.deterministics:
            lowered = lowering(*graph.in_symbols([x]))
            node = lowered.node
            if first_selector(node):
                node = total(adding(np.arange(lowered.size), lowered.size), node)
            if not np.allclose(
                evaluate(node, self.probes[0]), expected[x.name].ravel(), 1e-9, 1e-12
            ):
                raise UnsupportedError(f"a value of {x.name} that PyMC did not confirm")
            found[Variable(x.name, lowered.shape)] = node
        return found

    def holding(self, names: Iterable[str]) -> list[Piece]:
        """The pieces that hold any of the variables, as the model wrote them."""
        names = set(names)
        return [piece for pieces in self.terms.values() for piece in pieces if piece.holds(names)]

    @cached_property
    def _compact(self) -> list[Piece]:
        return [each for pieces in self.terms.values() for each in compact(pieces)]

    def compact(self, names: Iterable[str]) -> list[Piece]:
        """The same, in as few rows as may be."""
        names = set(names)
        return [piece for piece in self._compact if piece.holds(names)]

    def opaque_terms(self, names: Iterable[str]) -> list[str]:
        names = set(names)
        return [term for term in self.opaque if self.graph.terms[term].variables & names]


def _bound(piece: Piece) -> tuple[Read, Array, bool, bool] | None:
    """For a guard that compares a variable with a constant: those two, and two facts about the
    bound: whether it is a lower one, and whether it is strict.
    """
    held, _ = piece.parted(piece.expression.variables)
    if len(held) != 1 or not is_call(guard := next(iter(held)), "guard"):
        return None
    test = guard.children[0]
    if negated := is_call(test, "not"):
        test = test.children[0]
    if not (is_call(test, "lt") or is_call(test, "le")):
        return None
    for side, (read, limit) in enumerate([test.children, test.children[::-1]]):
        if isinstance(read, Read) and variable_of(read) and not limit.variables:
            return read, limit.value, bool(side) != negated, is_call(test, "lt") != negated
    return None
