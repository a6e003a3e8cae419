"""A model's log density as pieces, each term confirmed against PyMC's own."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from truedraw.models import Model
from truedraw.models.aliases import Array

from .lowering import wishart
from .lowering.graphs import Lowering
from .lowering.shaped import Shaped
from .probes import Probes
from .starting import Starts
from .symbolic.algebra import ZERO
from .symbolic.nodes import Node, Read, UnsupportedError, Variable, evaluate, is_call, variable_of
from .symbolic.pieces import Piece, cases, compact, is_guard, split, summed, weights
from .symbolic.rows import unpicked

PROBES = 3  # states near the initial point at which each derivation is set against PyMC's density
SHARES_OF_JITTER = 1.0, 0.3  # tried in turn, as far out PyMC's own arithmetic may lose its digits
CLOSE = 1e-6  # the relative error that is allowed in a deterministic
_RANGES = {"log": (0, math.inf), "logodds": (0, 1), "simplex": (0, 1)}


@dataclass
class Density:
    """`terms` holds the pieces of each term that could be lowered, and `opaque` says why not.

    The pieces hold on the variables' ranges, which their priors' own constraints give. They are
    confirmed near the initial point, and at any states that chains have `visited`.
    """

    model: Model
    visited: Probes | None = None
    variables: dict[str, Variable] = field(init=False)
    terms: dict[str, list[Piece]] = field(init=False, default_factory=dict)
    opaque: dict[str, str] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        self.model.require_no_point_masses()
        self.graph, layout = self.model.graph, self.model.graph.layout
        self.variables = {
            name: Variable(name, layout.shapes[name], *self._transformed_range(name), integer)
            for name in self.graph.free
            for integer in [name in layout.integers]
        }
        for name, x in self.variables.items():  # parents first, as one may index its child's prior
            self.variables[name] = self._narrowed(x)
        self.starts = Starts(self.model, self.variables)
        lowering = self.lowering()
        self.anonymous = lowering.anonymous
        for name in self.graph.terms:
            try:
                whole = self._lowered(name, lowering)
                self.terms[name] = list(cases(whole)) if whole.rows else []
            except UnsupportedError as error:
                self.opaque[name] = str(error)
        for share in SHARES_OF_JITTER:
            self.probes = self.starts.probes(PROBES, share)
            if self.visited:
                self.probes = self.visited.at(self.probes.states + self.visited.states)
            if not (refuted := [x for x in self.terms if not self.agrees(x, self.probes)]):
                break
        self.work_of_terms = self.graph.work
        for name in refuted:
            self.opaque[name] = "a form that PyMC's own density did not confirm"
            del self.terms[name]

    def is_simplex(self, name: str) -> bool:
        transform, variable = self.graph.transform(name), self.graph.model[name]
        along_last = not hasattr(transform, "core_dim") or transform.core_dim == variable.dims[-1]
        return self.graph.transform_kind(name) == "simplex" and along_last

    def is_zero_sum(self, name: str) -> bool:
        kind = self.graph.transform_kind(name)
        return kind == "zerosum" and not self.graph.has_own_transform(name)

    def is_boxed(self, name: str) -> bool:
        """Whether the variable's range and the pieces' guards say all that its transform does."""
        kind = self.graph.transform_kind(name)
        by_prior = kind == "interval" and not self.graph.has_own_transform(name)
        return by_prior or kind in ("none", "log", "logodds")

    def has_moving_bounds(self, name: str) -> bool:
        """Whether its prior puts it between other variables."""
        guards = filter(is_guard, self.terms.get(name, ()))
        is_tied = any(x.holds([name]) and len(x.expression.variables) > 1 for x in guards)
        return is_tied and self.graph.transform_kind(name) == "interval"

    def _transformed_range(self, name: str) -> tuple[float, float]:
        return _RANGES.get(self.graph.transform_kind(name), (-math.inf, math.inf))

    def lowering(self) -> Lowering:
        known = {
            self.graph.symbols[name]: Shaped(Read(x) if x.size else ZERO, x.shape)
            for name, x in self.variables.items()
        }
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

    def agrees(self, term: str, probes: Probes) -> bool:
        """Whether a term's pieces add up to PyMC's at each state, or neither is finite."""
        expected, error = probes.reference([term])
        found = np.array([summed(self.terms[term], state)[0] for state in probes.states])
        with np.errstate(invalid="ignore"):
            near = np.abs(found - expected) <= error
        return bool(np.all(np.where(np.isfinite(expected), near, ~np.isfinite(found))))

    @cached_property
    def deterministics(self) -> dict[Variable, Node] | None:
        """None unless all can be lowered, and then agree with PyMC's."""
        graph, lowering, found = self.graph, self.lowering(), dict[Variable, Node]()
        for x in graph.model.deterministics:
            try:
                lowered = lowering(*graph.in_symbols([x]))
                found[Variable(x.name, lowered.shape)] = unpicked(lowered.node, lowered.size)
            except UnsupportedError:
                return None
        return found if self.determines(found, self.probes) else None

    def determines(self, deterministics: dict[Variable, Node], probes: Probes) -> bool:
        expected = self.graph.completed(probes.values) if deterministics else {}
        for x, node in deterministics.items():
            for state, values in zip(probes.states, expected[x.name], strict=False):
                size = np.abs(values[np.isfinite(values)]).max(initial=0) if x.shape else 1.0
                found = np.resize(evaluate(node, state), x.shape)
                if not np.allclose(found, values, CLOSE, CLOSE**2 * size, equal_nan=True):
                    return False
        return True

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
