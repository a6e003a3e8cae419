"""A model as a density over one flat vector, which is what NUTS and Metropolis move in."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.utils import replace_rvs_by_values

from ..aliases import Array, Values
from ..layout import Layout
from .aids import Aids
from .compiling import Function, Tensor, lowered, substituted
from .declaration import Graph

WIDEST_START = 30.0  # in unconstrained units: a variance may start e³⁰ times too large


@dataclass(frozen=True, eq=False)
class Expressions:
    """Graphs of `state`. `variables` is the layout's vector, and `gates` has each discrete
    variable's own log density, parents first. None of them holds the model or its data.
    """

    state: Tensor
    log_density: Tensor
    variables: Tensor
    gates: Sequence[Tensor] = ()


@dataclass(frozen=True)
class FlatModel:
    """`coordinates` lays out the state, and `centre` is PyMC's initial point.

    `state_at(values)` is the state for values of the free variables, where that is known.
    """

    graph: Graph
    layout: Layout
    expressions: Expressions
    coordinates: Layout
    centre: Array
    state_at: Callable[[Values], Array] | None = None

    def _at(self, field: str, state: Array) -> Array:
        found = self.expressions
        build = lambda: Function([found.state], [getattr(found, field)])  # noqa: E731
        return self.graph.once((field, found), build)(self.graph.data, state)[0]

    def values_at(self, state: Array) -> dict[str, Array]:
        """The variables at one state."""
        return self.layout.split(self._at("variables", state))

    def log_density_at(self, state: Array) -> float:
        try:
            return float(self._at("log_density", state))
        except (IndexError, ValueError, ArithmeticError):  # a wild state, as an index or a matrix
            return -math.inf

    def supports(self, state: Array) -> bool:
        return math.isfinite(self.log_density_at(state))

    def first_state(self, rng: np.random.Generator) -> Array:
        """A dispersed start of finite density, or else PyMC's own."""
        return next(filter(self.supports, (self.dispersed(rng) for _ in range(100))), self.centre)

    def _jittered(self, reach: float, rng: np.random.Generator) -> Array:
        jitter = reach * rng.uniform(-1, 1, self.centre.size)
        for name, view in self.coordinates.split(jitter).items():
            view *= name not in self.coordinates.integers
        return np.asarray(self.centre + jitter)

    def dispersed(self, rng: np.random.Generator) -> Array:
        """A jittered start. Some jitter less, in case the density is zero a short way off."""
        return self._jittered(1.0 if rng.random() < 0.9 else 1e-6, rng)

    def wide(self, rng: np.random.Generator) -> Array:
        """A start from which another mode may be found. Its density may be zero.

        Most are draws from the prior. As that may be improper, or say little of where a potential
        puts the mass, the others are jittered by up to `WIDEST_START`.
        """
        if self.state_at and rng.random() < 0.6:
            try:
                state = self.state_at(self.graph.draw(rng))
            except (NotImplementedError, ValueError):  # a prior that cannot be simulated
                pass
            else:
                if np.isfinite(state).all():
                    return state
        return self._jittered(WIDEST_START ** rng.uniform(0.3, 1), rng)


def flatten(graph: Graph, layout: Layout, aids: Aids | None = None) -> FlatModel:
    """Over PyMC's unconstrained coordinates, or over those of `aids`."""
    if aids is not None:
        state = pt.tensor("state", shape=(aids.size,))
        values, log_jacobian = aids.place(state)
        terms = _terms_at(graph, values) | aids.shortcuts(values)
        total = log_jacobian + sum(term.sum() for term in terms.values())
        expressions = Expressions(state, total, _variables_at(graph, layout, values))
        return FlatModel(
            graph, layout, expressions, Layout({"state": (aids.size,)}), np.zeros(aids.size)
        )

    model, start = graph.model, dict(zip(graph.free, graph.initial_values(True), strict=True))
    coordinates = _coordinates(graph, layout, {name: x.shape for name, x in start.items()})

    def build() -> Expressions:
        state, pieces = _cut(coordinates)
        values = {x: model.rvs_to_values[x] for x in model.free_RVs}
        at = {value: pieces[x.name] for x, value in values.items()}
        names = [x.name for x in (*model.basic_RVs, *model.potentials)]
        found = lowered(substituted(graph.log_densities(values, transformed=True), at))
        terms = dict(zip(names, found, strict=True))
        observed = {x: x.type.filter_variable(graph.symbols[x.name]) for x in model.observed_RVs}
        outputs = replace_rvs_by_values(
            [model[name] for name in layout.shapes],
            rvs_to_values=values | observed,
            rvs_to_transforms=model.rvs_to_transforms,
        )
        return _expressions(state, terms, _joined(lowered(substituted(outputs, at))), coordinates)

    def forward() -> Function:
        outputs = [
            transform.forward(x, *x.owner.inputs)
            if (transform := model.rvs_to_transforms[x])
            else x
            for x in model.free_RVs
        ]
        return Function(list(graph.free.values()), graph.in_symbols(outputs))

    def state_at(values: Values) -> Array:
        given = [np.asarray(values[name], symbol.dtype) for name, symbol in graph.free.items()]
        found = graph.once("forward", forward)(graph.data, *given)
        return coordinates.join(dict(zip(graph.free, found, strict=True)))

    key = "unconstrained", tuple(layout.shapes), tuple(coordinates.shapes.items())
    return FlatModel(
        graph, layout, graph.once(key, build), coordinates, coordinates.join(start), state_at
    )


def flatten_untransformed(graph: Graph, layout: Layout) -> FlatModel:
    """Over the free variables themselves."""
    start = dict(zip(graph.free, graph.initial_values(False), strict=True))
    coordinates = _coordinates(graph, layout, {name: x.shape for name, x in start.items()})

    def build() -> Expressions:
        state, values = _cut(coordinates)
        variables = _variables_at(graph, layout, values)
        return _expressions(state, _terms_at(graph, values), variables, coordinates)

    key = "untransformed", tuple(layout.shapes), tuple(coordinates.shapes.items())
    expressions = graph.once(key, build)
    return FlatModel(
        graph, layout, expressions, coordinates, coordinates.join(start), coordinates.join
    )


def _coordinates(graph: Graph, layout: Layout, shapes: dict[str, tuple[int, ...]]) -> Layout:
    """The free variables, in the layout's order."""
    ordered = {name: shapes[name] for name in (*layout.shapes, *shapes) if name in shapes}
    return Layout(ordered, integers=frozenset(shapes) & graph.layout.integers)


def _cut(coordinates: Layout) -> tuple[Tensor, dict[str, Tensor]]:
    state, pieces, start = pt.dvector("state"), {}, 0
    for name, shape in coordinates.shapes.items():
        stop = start + math.prod(shape)
        piece = state[start:stop].reshape(shape) if shape else state[start]
        # Each whole number owns the unit interval around it.
        pieces[name], start = pt.floor(piece + 0.5) if name in coordinates.integers else piece, stop
    return state, pieces


def _expressions(
    state: Tensor, terms: dict[str, Tensor], variables: Tensor, coordinates: Layout
) -> Expressions:
    sums = {name: term.sum() for name, term in terms.items()}
    gates = [total for name, total in sums.items() if name in coordinates.integers]
    return Expressions(state, pt.add(*sums.values(), 0.0), variables, gates)


def _at(graph: Graph, outputs: list[Tensor], values: dict[str, Tensor]) -> list[Tensor]:
    return substituted(outputs, {graph.symbols[name]: value for name, value in values.items()})


def _terms_at(graph: Graph, values: dict[str, Tensor]) -> dict[str, Tensor]:
    found = _at(graph, [term.expression for term in graph.terms.values()], values)
    return dict(zip(graph.terms, found, strict=True))


def _variables_at(graph: Graph, layout: Layout, values: dict[str, Tensor]) -> Tensor:
    return _joined(_at(graph, graph.in_symbols(graph.model[x] for x in layout.shapes), values))


def _joined(outputs: list[Tensor]) -> Tensor:
    return pt.concatenate([output.ravel().astype("float64") for output in outputs])
