"""What every model offers, whether it is built in or a user's."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import xarray as xr

from . import checks
from .aliases import Array, PymcModel, Seed, Size, Values
from .exact import Exact, draws_shape
from .graph.aids import Aids
from .layout import Layout, tree

if TYPE_CHECKING:
    from .graph.declaration import Graph

MOST_REDRAWS = 10_000  # of the prior, to meet a constraint such as `ordered`


class NotApplicableError(ValueError):
    """The method does not apply to this model; the message says why."""


@dataclass(frozen=True, eq=False, repr=False)
class Model(ABC):
    """Data and a prior: immutable, and validated when made.

    Only `pymc` must be written. The rest is read off that declaration, unless a subclass knows a
    quicker way.
    """

    observed_name: ClassVar[str | None] = None  # the field that holds the data

    @abstractmethod
    def pymc(self) -> PymcModel:
        """The PyMC declaration."""

    @property
    def graph(self) -> "Graph":
        """The declaration's log density, its terms, and which variables share a term."""
        graph: Graph | None = self.__dict__.get("_graph")
        if graph is None or not graph.is_current:
            self._store(_graph=(graph := self._new_graph()))
        return graph

    def _new_graph(self) -> "Graph":
        from .graph.declaration import Graph

        return Graph(self.pymc())

    def require_no_point_masses(self) -> None:
        """No continuous step lands on one, and no density describes it."""
        from .graph.atoms import with_point_masses

        if atomic := with_point_masses(self.graph.model):
            raise NotApplicableError(
                f"{atomic[0]} has point masses, on which a continuous step never lands (declare a "
                "continuous variable, and clip or switch it in a pm.Deterministic)"
            )

    def aids(self) -> Aids | None:
        """Starts, scaling and shortcuts for NUTS."""
        return None

    @property
    def layout(self) -> Layout:
        """The model's variables."""
        return self.graph.layout

    @property
    def derived(self) -> frozenset[str]:
        """The variables that others determine."""
        return frozenset(self.layout.shapes) - frozenset(self.graph.free)

    def dispensable(self, held: Collection[str]) -> frozenset[str]:
        """The variables that draws of those `held` may lack."""
        complete = set(self.layout.shapes) - set(held) <= self.derived
        return self.derived if complete else self.derived | self.graph.turned_into(held)

    @property
    def prior(self) -> str | None:
        """The prior in words, where the model has any."""
        return None

    def remarks(self) -> list[str]:
        """What a reader of this model's report should know."""
        return []

    def exact(self) -> Exact:
        """The closed form. Raises NotApplicableError where there is none."""
        raise NotApplicableError(f"{self} has no closed form")

    def closed_form(self) -> Exact | None:
        """The same, or None."""
        try:
            return self.exact()
        except NotApplicableError:
            return None

    def log_evidence(self) -> float | None:
        """log p(data), where the prior is proper and the integral is known."""
        exact = self.closed_form()
        return exact.log_evidence if exact else None

    @property
    def data(self) -> Values:
        """The values of each observed variable."""
        if name := self.observed_name:
            return {name: np.asarray(getattr(self, name))}
        return self.graph.observed

    def with_data(self, **data: Any) -> Self:
        """The same model, with other values for observed variables."""
        for name in data:
            self._require_observed(name)
            if not hasattr(self, name):
                raise NotApplicableError(
                    f"{type(self).__name__} needs a field {name}, or a method with_data, to take "
                    "new data"
                )
        return dataclasses.replace(self, **data)

    def _require_observed(self, name: str) -> None:
        if name not in self.data:
            raise ValueError(f"{self} observes {', '.join(self.data) or 'nothing'}, not {name}")

    def as_argument(self) -> Any:
        """What a user's sampler is handed in calibration."""
        return self

    def _draw_jointly(self, rng: np.random.Generator) -> dict[str, Array]:
        """All variables and the data, from the declaration."""
        graph = self.graph
        if potentials := [x.name for x in graph.terms.values() if x.role == "potential"]:
            raise NotApplicableError(
                f"the potential {potentials[0]} cannot be simulated from; declare it as a "
                "distribution"
            )
        constrained = list(filter(graph.has_own_transform, graph.free))
        for _ in range(MOST_REDRAWS):
            try:
                values = graph.draw(rng)
            except NotImplementedError as error:
                reason = str(error).splitlines()[0]
                raise NotApplicableError(
                    f"the prior is improper, or for another reason cannot be simulated: {reason}"
                ) from None
            if not constrained or graph.log_density(values, constrained) > -np.inf:
                return values
        raise NotApplicableError(f"the prior's draws of {constrained[0]} never meet its constraint")

    def _improper(self) -> NotApplicableError:
        return NotApplicableError(
            f"the prior ({self.prior}) is improper: it has no finite total, so it cannot be "
            "simulated from; use a proper prior"
        )

    def _sample_prior(self, size: Size, rng: np.random.Generator) -> Values:
        return _stacked(size, lambda _: self._draw_jointly(rng), list(self.layout.shapes))

    def _sample_data(self, values: Values, rng: np.random.Generator) -> Array | Values:
        """Data of the observed size for each set of values; a dict, if several are observed."""
        free = self.graph.free
        name, symbol = next(iter(free.items()))
        size = values[name].shape[: values[name].ndim - symbol.ndim]
        return _stacked(
            size, lambda i: self.graph.draw(rng, {x: values[x][i] for x in free}), list(self.data)
        )

    def _likelihoods(self, values: Values) -> Values:
        return self.graph.evaluate(values, self.data)

    def log_likelihood(self, values: Values) -> Array:
        """The log density of each observation (last axis) under each set of values."""
        self._require_data()
        terms = self.graph.terms
        flat = [
            x.reshape(*x.shape[: x.ndim - terms[name].expression.ndim], -1)
            for name, x in self._likelihoods(values).items()
        ]
        return np.concatenate(flat, axis=-1)

    def _require_data(self) -> None:
        if not self.data:
            raise NotApplicableError(f"{self} has no data, so no likelihood or predictions")

    def _by_name(self, result: Array | Values) -> Values:
        return result if isinstance(result, dict) else {next(iter(self.data)): np.asarray(result)}

    def simulate(self, rng: Seed = None) -> tuple[dict[str, Array], Self]:
        """True values from the prior, and the same model on fresh data drawn given them."""
        rng = checks.generator(rng)
        with np.errstate(divide="ignore", over="ignore"):
            truth = dict(self._sample_prior((), rng))
        if not self.data:
            return truth, self
        try:
            return truth, self.with_data(**self._by_name(self._sample_data(truth, rng)))
        except NotApplicableError:
            raise
        except ValueError as error:
            raise ValueError(
                f"the prior is so vague that data simulated from it overflow or underflow ({error})"
            ) from None

    def draw_prior(self, draws: int = 1000, *, chains: int = 1, rng: Seed = None) -> xr.DataTree:
        """The group `prior`."""
        size = draws_shape(chains, draws, self.layout.size)
        with np.errstate(divide="ignore", over="ignore"):
            return tree(prior=self.layout.dataset(self._sample_prior(size, checks.generator(rng))))

    def prior_predictive(
        self, draws: int = 1000, *, chains: int = 1, rng: Seed = None
    ) -> xr.DataTree:
        """The groups `prior`, `prior_predictive` and `observed_data`."""
        rng = checks.generator(rng)
        prior = self.draw_prior(draws, chains=chains, rng=rng)
        values = {name: prior["prior"][name].to_numpy() for name in self.layout.shapes}
        groups = self._pointwise("prior_predictive", values, lambda v: self._sample_data(v, rng))
        return prior.assign(tree(**groups).children)

    def posterior_predictive(self, fit: xr.DataTree, *, rng: Seed = None) -> xr.DataTree:
        """A copy of a fit with the groups `posterior_predictive` and `observed_data`."""
        rng = checks.generator(rng)
        groups = self._pointwise(
            "posterior_predictive", self._values(fit), lambda v: self._sample_data(v, rng)
        )
        return fit.assign(tree(**groups).children)

    def with_log_likelihood(self, fit: xr.DataTree) -> xr.DataTree:
        """A copy of a fit with the pointwise log likelihood that `az.loo` needs."""
        compute = self.log_likelihood if self.observed_name else self._likelihoods
        groups = self._pointwise("log_likelihood", self._values(fit), compute)
        if (evidence := self.log_evidence()) is not None:
            groups["log_likelihood"].attrs["log_evidence"] = evidence
        return fit.assign(tree(**groups).children)

    def _values(self, fit: xr.DataTree) -> Values:
        if not isinstance(fit, xr.DataTree) or "posterior" not in fit.children:
            raise TypeError(f"fit must be a DataTree with a posterior; got {type(fit).__name__}")
        if missing := [name for name in self.layout.shapes if name not in fit["posterior"]]:
            raise ValueError(f"the fit lacks {', '.join(missing)}, which {self} needs")
        return {name: fit["posterior"][name].to_numpy() for name in self.layout.shapes}

    def _pointwise(
        self, group: str, values: Values, compute: Callable[[Values], Array | Values]
    ) -> dict[str, xr.Dataset]:
        self._require_data()
        chains, draws = next(iter(values.values())).shape[:2]
        draws_shape(chains, draws, sum(x.size for x in self.data.values()))
        # A lone observation gets an axis of length 1, which ArviZ's predictive plots need.
        results = {name: np.atleast_3d(x) for name, x in self._by_name(compute(values)).items()}
        data = {name: np.atleast_1d(x) for name, x in self.data.items()}
        observed = {
            name: ([f"{name}_dim_{axis}" for axis in range(x.ndim)], x) for name, x in data.items()
        }
        layout = Layout({name: x.shape[2:] for name, x in results.items()})
        return {group: layout.dataset(results), "observed_data": xr.Dataset(observed)}

    def _store(self, **fields: Any) -> None:
        """Put validated values in place of the raw ones, while the frozen model is being made."""
        self.__dict__.update(fields)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in self.__dict__.items() if key != "_graph"}

    def __repr__(self) -> str:
        parts = [
            f"{field.name}=<{' x '.join(map(str, np.shape(value)))} values>"
            if np.ndim(value)
            else f"{field.name}={value:.10g}"
            if isinstance(value, float | int)
            else f"{field.name}={value!r:.40}"
            for field in dataclasses.fields(self)
            if field.repr and (value := getattr(self, field.name)) is not None
        ]
        return f"{type(self).__name__}({', '.join(parts)})"


def _stacked(size: Size, one: Callable[[Size], Values], names: list[str]) -> Values:
    """`one(index)` for every index of `size`, as arrays with those leading axes."""
    rows = list(map(one, np.ndindex(size)))
    return {x: np.reshape([row[x] for row in rows], size + rows[0][x].shape) for x in names}
