"""A PyMC declaration with its data: its variables, the terms of its density, and simulation."""

import threading
import weakref
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pytensor.tensor as pt
from pymc.data import MinibatchOp
from pymc.initial_point import make_initial_point_expression
from pymc.logprob.basic import transformed_conditional_logp
from pymc.logprob.utils import replace_rvs_by_values
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import ancestors, graph_inputs

from ..aliases import Array, PymcModel, Values
from ..layout import Layout
from . import transforms
from .batching import evaluator, ready_to_batch
from .compiling import Function, Tensor, lowered, operation, placeholder, plain, substituted

type Shapes = Mapping[str, tuple[int, ...]]
type Role = Literal["prior", "likelihood", "potential"]

_ROUNDING = 1e-4  # how far rounded values may miss a constraint, such as a sum of 1

# What was built from each model's graph. None of it holds data, so `pm.set_data` leaves it valid.
_built: weakref.WeakKeyDictionary[Any, tuple[list[Any], dict[Hashable, Any]]]
_built = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class Term:
    """One summand of the log density, named after its variable. It holds the free `variables`."""

    name: str
    role: Role
    variables: frozenset[str]
    expression: Tensor


class Graph:
    """A `pm.Model`, on its own data or with other values for some observed variables.

    It keeps the data that the model had when it was made, so that old and new are never mixed.
    """

    def __init__(self, model: PymcModel, observed: Values | None = None) -> None:
        if not model.free_RVs:
            raise ValueError("the PyMC model has no free variables to sample")
        self.model, self.replaced = model, dict(observed or {})
        parts = [*model.basic_RVs, *model.potentials, *model.deterministics]
        parts += [*model.rvs_to_values.values(), *model.rvs_to_initial_values.values()]
        known = _built.get(model, ([], {}))
        if list(map(id, known[0])) != list(map(id, parts)):
            known = _built[model] = parts, {}
        self._built = known[1]
        self.work = 0.0  # array elements that the last evaluation computed
        self._names = len(model.named_vars)
        self._kept = {x: x.get_value(borrow=True) for x in self.once("shared", self._shared)}

    def _shared(self) -> list[Tensor]:
        """Every `pm.Data`, and the like, that the model reads."""
        model = self.model
        roots = [*model.basic_RVs, *model.potentials, *model.deterministics]
        found = list(ancestors([*roots, *model.rvs_to_values.values()]))
        if any(isinstance(operation(x), MinibatchOp) for x in found):
            raise ValueError(
                "the model's data are a random minibatch, so it has no one density; declare it on "
                "all the data"
            )
        return [x for x in found if isinstance(x, SharedVariable) and hasattr(x.type, "dtype")]

    @property
    def is_current(self) -> bool:
        """False once the model has been given other data, or more variables."""
        same_data = all(x.get_value(borrow=True) is kept for x, kept in self._kept.items())
        return same_data and len(self.model.named_vars) == self._names

    def once[T](self, key: Hashable, build: Callable[[], T]) -> T:
        """`build()`, kept for as long as the model lives. It must hold neither model nor data."""
        if key not in self._built:
            self._built[key] = build()
        result: T = self._built[key]
        return result

    @property
    def symbols(self) -> dict[str, Tensor]:
        """A tensor for the value of each free and observed variable, on its own scale."""
        variables = self.model.basic_RVs
        return self.once("symbols", lambda: {x.name: placeholder(x, x.name) for x in variables})

    @property
    def free(self) -> dict[str, Tensor]:
        return {x.name: self.symbols[x.name] for x in self.model.free_RVs}

    @cached_property
    def observed(self) -> dict[str, Array]:
        """The data of each observed variable."""

        def present(variable: Tensor) -> Array:
            value = self.model.rvs_to_values[variable]
            if not isinstance(value, Constant):
                read = self.once(("observed", variable.name), lambda: Function([], [value]))
                if read.compiled.get_shared():
                    raise ValueError(f"the data of {variable.name} are random")
                return read(self.data)[0].astype(variable.dtype)
            return np.asarray(value.data, variable.dtype)

        return {x.name: present(x) for x in self.model.observed_RVs} | self.replaced

    def data(self, leaf: Tensor) -> Array:
        """The value of a `pm.Data`, or of an observed variable's symbol."""
        if not isinstance(leaf, SharedVariable):
            return self.observed[leaf.name]
        return np.asarray(self._kept.get(leaf, leaf.get_value(borrow=True)))

    def in_symbols(self, outputs: Iterable[Tensor], symbols: Values | None = None) -> list[Tensor]:
        """Graphs of the model's variables, as graphs of `symbols`."""
        values = self._typed(self.symbols if symbols is None else symbols)
        return lowered(replace_rvs_by_values(list(outputs), rvs_to_values=values))

    def _typed(self, symbols: Values) -> dict[Tensor, Tensor]:
        variables = (x for x in self.model.basic_RVs if x.name in symbols)
        return {x: x.type.filter_variable(symbols[x.name]) for x in variables}

    def log_densities(self, values: Mapping[Tensor, Tensor], transformed: bool) -> list[Tensor]:
        """PyMC's terms for the variables and then the potentials, at the free variables' `values`.

        If `transformed`, those are in PyMC's unconstrained coordinates, with the Jacobians.
        """
        model = self.model
        stand_ins = {x: x.type(name=x.name) for x in model.observed_RVs} | dict(values)
        in_use = model.rvs_to_transforms if transformed else {}
        options = {"rvs_to_values": stand_ins, "rvs_to_transforms": in_use}
        terms = transformed_conditional_logp(model.basic_RVs, **options)
        terms += replace_rvs_by_values(model.potentials, **options) if model.potentials else []
        return substituted(terms, {stand_ins[x]: self.symbols[x.name] for x in model.observed_RVs})

    @property
    def terms(self) -> dict[str, Term]:
        """Each prior, likelihood and potential, elementwise, over the variables themselves."""
        return self.once("terms", self._terms)

    def _terms(self) -> dict[str, Term]:
        model = self.model
        values = {x: x.type(name=x.name) for x in model.free_RVs}
        symbols = {values[x]: self.symbols[x.name] for x in values}
        expressions = lowered(substituted(self.log_densities(values, False), symbols))
        terms = {}
        for x, expression in zip([*model.basic_RVs, *model.potentials], expressions, strict=True):
            role: Role = "likelihood" if x in model.observed_RVs else "potential"
            if x in values:
                role, expression = "prior", self._within_transform(x, expression)
            inputs = set(graph_inputs([expression]))
            held = frozenset(name for name, symbol in self.free.items() if symbol in inputs)
            terms[x.name] = Term(x.name, role, held | ({x.name} & set(self.free)), expression)
        return terms

    def _within_transform(self, variable: Tensor, prior: Tensor) -> Tensor:
        """A constraint such as `ordered` lives in the transform alone, and belongs to the prior."""
        if not self.has_own_transform(variable.name):
            return prior
        transform, value = self.transform(variable.name), self.symbols[variable.name]
        if (beyond := transforms.beyond_plain_bounds(transform, value)) is not None:
            return pt.switch(beyond.any(tuple(range(prior.ndim, value.ndim))), -np.inf, prior)
        inputs = variable.owner.inputs
        forward = transform.forward(variable, *inputs)
        there, back = self.in_symbols([forward, transform.backward(forward, *inputs)])
        moved = ~pt.isclose(back, value, _ROUNDING, _ROUNDING)
        # PyTensor may cancel the way back against the way there, even where that is undefined.
        undefined = pt.isnan(there)
        if getattr(transform, "ndim_supp", None) != 0:
            core = there.ndim - min(prior.ndim, value.ndim - 1)
            undefined = undefined.any(tuple(range(-core, 0)))
            undefined = pt.shape_padright(undefined, value.ndim - undefined.ndim)
        moved |= undefined
        outside = moved.any(axis=tuple(range(prior.ndim, moved.ndim)))
        if outside.type.shape != prior.type.shape and getattr(transform, "ndim_supp", 0):
            outside = outside.any(axis=-1, keepdims=True) if outside.ndim else outside
        return pt.switch(outside, -np.inf, prior)

    def transform(self, name: str) -> Any:
        return self.model.rvs_to_transforms[self.model[name]]

    def transform_kind(self, name: str) -> str:
        return transforms.kind_of(self.transform(name))

    def has_own_transform(self, name: str) -> bool:
        """Whether a free variable's transform is not the one that its distribution brings."""
        transform = self.transform(name)
        return transform is not None and not transforms.is_default(transform, self.model[name])

    def is_circular(self, name: str) -> bool:
        return self.transform_kind(name) == "circular"

    def categories(self) -> dict[str, int]:
        """The number of values of each free variable whose values are mere labels."""
        operations = {x: operation(x) for x in self.model.free_RVs}
        named = [x for x, op in operations.items() if getattr(op, "name", "") == "categorical"]
        counts = {
            x.name: 2 for x, op in operations.items() if getattr(op, "name", "") == "bernoulli"
        }
        if named:
            sizes = self.once(
                "categories",
                lambda: Function(
                    list(self.free.values()),
                    [p.shape[-1] for p in self.in_symbols(x.owner.inputs[-1] for x in named)],
                ),
            )(self.data, *self.initial_values(transformed=False))
            counts |= {x.name: int(size) for x, size in zip(named, sizes, strict=True)}
        return counts

    def holding(self, name: str) -> list[str]:
        """The terms that hold a free variable, and so make up its full conditional."""
        return [term.name for term in self.terms.values() if name in term.variables]

    def neighbours(self, name: str) -> set[str]:
        """The other free variables that share a term with this one."""
        return {x for term in self.holding(name) for x in self.terms[term].variables} - {name}

    def batched(
        self,
        key: Hashable,
        outputs: Callable[[], list[Tensor]],
        values: Values,
        inputs: dict[str, Tensor] | None = None,
    ) -> list[Array]:
        """Graphs of the free variables, or of `inputs`, at values whose leading axes broadcast."""
        inputs = inputs or self.free
        arrays = [np.asarray(values[name], symbol.dtype) for name, symbol in inputs.items()]
        leading = [x.shape[: x.ndim - s.ndim] for x, s in zip(arrays, inputs.values(), strict=True)]
        patterns = [tuple(1 if n == 1 else None for n in shape) for shape in leading]
        single = self.once(("single", key), lambda: ready_to_batch(outputs()))
        function = self.once(
            ("batched", key, *patterns),
            lambda: evaluator(single, dict(zip(inputs.values(), patterns, strict=True))),
        )
        with self.once("lock", threading.Lock):
            results, self.work = function(self.data, *arrays), function.work
        batch = np.broadcast_shapes(*leading)
        return [
            np.broadcast_to(result, batch + result.shape[result.ndim - each.ndim :])
            for result, each in zip(results, single, strict=True)
        ]

    def evaluate(self, values: Values, terms: Iterable[str] | None = None) -> dict[str, Array]:
        """Terms, element by element, for each set of values."""
        if not (names := tuple(self.terms if terms is None else terms)):
            return {}
        found = self.batched(names, lambda: [self.terms[x].expression for x in names], values)
        return dict(zip(names, found, strict=True))

    def log_density(self, values: Values, terms: Iterable[str] | None = None) -> Array:
        """The sum of the terms, for each set of values."""
        return np.asarray(
            sum(
                value.sum(axis=tuple(range(-self.terms[name].expression.ndim, 0)))
                for name, value in self.evaluate(values, terms).items()
            )
        )

    def completed(self, values: Values) -> dict[str, Array]:
        """The free variables' values, followed by those of the deterministics."""
        derived = self.model.deterministics
        found = self.batched("derived", lambda: self.in_symbols(derived), values) if derived else []
        return {name: values[name] for name in self.free} | {
            x.name: value for x, value in zip(derived, found, strict=True)
        }

    def turned_into(self, held: Collection[str]) -> set[str]:
        """The absent free variables for which deterministics among `held` stand.

        Those must depend on nothing else that is absent, and have at least as many elements.
        """
        derived = [x for x in self.model.deterministics if x.name in held and "float" in x.dtype]
        sources = {
            x.name: {name for name, symbol in self.free.items() if symbol in inputs}
            for x, graph in zip(derived, self.in_symbols(derived) if derived else [], strict=True)
            for inputs in [set(graph_inputs([graph]))]
        }
        found: set[str] = set()
        for _ in self.free:  # each one found may free another
            absent = set(self.free) - set(held) - found
            for name in absent:
                standing = [x for x, inputs in sources.items() if inputs & absent == {name}]
                if self.layout.only(standing).size >= self.layout.only([name]).size:
                    found.add(name)
        return found

    def initial_values(self, transformed: bool) -> list[Array]:
        """PyMC's initial point, with a value for each free variable."""

        def build() -> Function:
            model = self.model
            points = make_initial_point_expression(
                free_rvs=model.free_RVs,
                rvs_to_transforms=model.rvs_to_transforms,
                initval_strategies=model.rvs_to_initial_values,
                return_transformed=transformed,
            )
            observed = {x.name: self.symbols[x.name] for x in model.observed_RVs}
            return Function([], self.in_symbols(points, observed))

        return self.once(("initial", transformed), build)(self.data, rng=np.random.default_rng(0))

    @cached_property
    def layout(self) -> Layout:
        """The free variables and deterministics, with the model's dimensions and coordinates."""
        model, start = self.model, self.initial_values(transformed=False)
        variables = [*model.free_RVs, *model.deterministics]
        sizes = self.once(
            "shapes",
            lambda: Function(
                list(self.free.values()), [x.shape for x in self.in_symbols(variables)]
            ),
        )(self.data, *start)
        shapes = {x.name: tuple(map(int, size)) for x, size in zip(variables, sizes, strict=True)}
        integers = frozenset(x.name for x in variables if np.dtype(x.dtype).kind in "iub")
        return Layout(shapes, *self._dims_and_coords(shapes), integers)

    def _dims_and_coords(self, shapes: Shapes) -> tuple[dict[str, tuple[str, ...]], dict[str, Any]]:
        """An axis gets a name of its own if xarray would refuse the one that it was declared with:
        one that the variable has twice, or that has another length elsewhere.
        """
        coords = {dim: list(x) for dim, x in self.model.coords.items() if x is not None}
        dims, lengths = {}, {dim: len(labels) for dim, labels in coords.items()}
        for name, shape in shapes.items():
            axes: list[str] = []
            for dim, length in zip(
                self.model.named_vars_to_dims.get(name, ()), shape, strict=False
            ):
                own_name = f"{name}_dim_{len(axes)}"
                fits = dim is not None and lengths.setdefault(dim, length) == length
                if fits and dim in axes and dim in coords:
                    coords[own_name] = coords[dim]
                axes.append(dim if fits and dim not in axes else own_name)
            if axes and len(axes) == len(shape):
                dims[name] = tuple(axes)
        return dims, coords

    def draw(self, rng: np.random.Generator, given: Values | None = None) -> dict[str, Array]:
        """Every variable from its own distribution; or the observed ones, `given` the free."""
        model, free = self.model, {} if given is None else self.free
        variables = model.observed_RVs if free else [*model.basic_RVs, *model.deterministics]
        function = self.once(
            ("draw", bool(free)),
            lambda: Function(list(free.values()), self.in_symbols(map(plain, variables), free)),
        )
        values = [np.asarray(given[x], s.dtype) for x, s in free.items()] if given else []
        drawn = function(self.data, *values, rng=rng)
        return {x.name: value for x, value in zip(variables, drawn, strict=True)}
