"""What every model and every closed form offers."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import xarray as xr

from . import checks
from .aliases import Array, PymcModel, Seed, Size, Values
from .exact import Exact, draws_shape
from .layout import Layout, tree


class NotApplicableError(ValueError):
    """The method does not apply to this model; the message says why."""


@dataclass(frozen=True, eq=False, repr=False)
class Model(ABC):
    """Data and a prior: immutable, and validated when made."""

    observed_name: ClassVar[str | None] = None  # the field that holds the data
    derived: ClassVar[frozenset[str]] = frozenset()  # variables that others determine

    @property
    @abstractmethod
    def layout(self) -> Layout:
        """The model's variables."""

    @property
    @abstractmethod
    def prior(self) -> str:
        """The prior, in words."""

    @abstractmethod
    def pymc(self) -> PymcModel:
        """The PyMC declaration."""

    @abstractmethod
    def exact(self) -> Exact:
        """The closed form. Raises NotApplicableError where there is none."""

    def remarks(self) -> list[str]:
        """What a reader of this model's report should know."""
        return []

    def _sample_prior(self, size: Size, rng: np.random.Generator) -> Values:
        raise NotApplicableError(
            f"the prior ({self.prior}) is improper: it has no finite total, so it cannot be "
            "simulated from; use a proper prior"
        )

    def _sample_data(self, values: Values, rng: np.random.Generator) -> Array:
        """Data of the observed size for each set of values."""
        raise NotApplicableError(f"{type(self).__name__} has no data to predict")

    def log_likelihood(self, values: Values) -> Array:
        """The log density of each observation (last axis) under each set of values."""
        raise NotApplicableError(f"{type(self).__name__} has no data, so no likelihood")

    @property
    def observed(self) -> Array:
        """The data; empty for a bare distribution."""
        return np.asarray(getattr(self, self.observed_name) if self.observed_name else [])

    def simulate(self, rng: Seed = None) -> tuple[dict[str, Array], Self]:
        """True values from the prior, and the same model on fresh data drawn given them."""
        rng = checks.generator(rng)
        with np.errstate(divide="ignore", over="ignore"):
            truth = dict(self._sample_prior((), rng))
        if self.observed_name is None:
            return truth, self
        try:
            fresh: dict[str, Any] = {self.observed_name: self._sample_data(truth, rng)}
            return truth, dataclasses.replace(self, **fresh)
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
        groups = self._pointwise("log_likelihood", self._values(fit), self.log_likelihood)
        try:
            log_evidence = self.exact().log_evidence
        except NotApplicableError:
            log_evidence = None
        if log_evidence is not None:
            groups["log_likelihood"].attrs["log_evidence"] = log_evidence
        return fit.assign(tree(**groups).children)

    def _values(self, fit: xr.DataTree) -> Values:
        if not isinstance(fit, xr.DataTree) or "posterior" not in fit.children:
            raise TypeError(f"fit must be a DataTree with a posterior; got {type(fit).__name__}")
        if missing := [name for name in self.layout.shapes if name not in fit["posterior"]]:
            raise ValueError(f"the fit lacks {', '.join(missing)}, which {self} needs")
        return {name: fit["posterior"][name].to_numpy() for name in self.layout.shapes}

    def _pointwise(
        self, group: str, values: Values, compute: Callable[[Values], Array]
    ) -> dict[str, xr.Dataset]:
        chains, draws = next(iter(values.values())).shape[:2]
        draws_shape(chains, draws, self.observed.size)
        result, name = compute(values), str(self.observed_name)
        layout = Layout({name: result.shape[2:]})
        dims = [f"{name}_dim_{axis}" for axis in range(self.observed.ndim)]
        return {
            group: layout.dataset({name: result}),
            "observed_data": xr.Dataset({name: (dims, self.observed)}),
        }

    def _store(self, **fields: Any) -> None:
        """Put validated values in place of the raw ones, while the frozen model is being made."""
        self.__dict__.update(fields)

    def __repr__(self) -> str:
        parts = [
            f"{field.name}=<{' x '.join(map(str, value.shape))} values>"
            if isinstance(value, np.ndarray)
            else f"{field.name}={value:.10g}"
            for field in dataclasses.fields(self)
            if field.repr and (value := getattr(self, field.name)) is not None
        ]
        return f"{type(self).__name__}({', '.join(parts)})"
