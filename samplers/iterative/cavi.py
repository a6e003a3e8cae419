"""Coordinate-ascent variational inference."""

import copy
import math
import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from truedraw.models import Layout, Model, checks, laws
from truedraw.models.aliases import Array, Distribution, Seed
from truedraw.models.describing import describe

from .. import registry
from ..interfaces import MeanField, Parameters
from ..runtime.chains import run_chains
from ..runtime.mixing import ConvergenceWarning


@dataclass(frozen=True)
class CaviRun:
    """The ascent from one start. `cavi(model, starts=[run.start])` repeats it."""

    start: Parameters
    parameters: Parameters
    elbo: Array
    converged: bool


@dataclass(frozen=True, repr=False)
class CaviFit:
    """Every start's run. The other attributes are those of the run with the highest ELBO."""

    runs: tuple[CaviRun, ...]
    seconds: float
    family: MeanField
    model: object

    @property
    def best(self) -> CaviRun:
        return max(self.runs, key=lambda run: (run.elbo[-1], run.converged))

    @property
    def elbo(self) -> Array:
        """The ELBO after each iteration."""
        return self.best.elbo

    @property
    def converged(self) -> bool:
        return self.best.converged

    @cached_property
    def factors(self) -> Mapping[str, Distribution]:
        """A frozen SciPy distribution for each variable."""
        factors = self.family.factors(self.best.parameters)
        return {name: laws.as_law(law, f"the factor of {name}") for name, law in factors.items()}

    def __repr__(self) -> str:
        factors = ", ".join(f"q({name}) = {describe(law)}" for name, law in self.factors.items())
        return f"CaviFit({factors}, elbo={self.elbo[-1]:.6f}, converged={self.converged})"

    def __getstate__(self) -> dict[str, object]:
        # The family is made of closures, which do not pickle, and only `factors` needs it.
        return self.__dict__ | {
            "factors": self.factors,
            "family": None,
            "model": self.model if isinstance(self.model, Model) else None,
        }

    def draw(self, draws: int = 1000, *, chains: int = 4, rng: Seed = None) -> xr.DataTree:
        """Independent draws from the factors, marked as approximate."""
        trial = np.random.default_rng(0)
        layout = Layout({x: laws.draw(q, (0,), trial).shape[1:] for x, q in self.factors.items()})
        attrs = {
            "approximate": 1,
            "converged": int(self.converged),
            "elbo": float(self.elbo[-1]),
            "sampling_time": self.seconds,
        }
        return run_chains(
            lambda rng, _: _Draws(self.factors, layout, rng.spawn(len(self.factors))),
            layout,
            name="cavi",
            draws=draws,
            chains=chains,
            rng=rng,
            cores=1,
            model=self.model,
            summarise=lambda _: attrs,
        )


@dataclass
class _Draws:
    factors: Mapping[str, Distribution]
    layout: Layout
    streams: list[np.random.Generator]

    def fill(self, out: Array) -> None:
        for (name, view), rng in zip(self.layout.split(out).items(), self.streams, strict=True):
            view[...] = laws.draw(self.factors[name], (len(out),), rng)


def cavi(
    model: Any,
    *,
    starts: int | Sequence[Parameters] = 4,
    max_iter: int = 100,
    tol: float = 1e-5,
    rng: Seed = None,
) -> CaviFit:
    """Maximise the ELBO one factor at a time, from each of several starts.

    A `pm.Model` whose conditionals are all conjugate gets a factor for each variable.
    `starts` is a number of random starts, or the starts themselves. A run stops when its ELBO
    moves by less than `tol`. The ELBO cannot fall under right updates, so a fall raises.
    A mean-field fit understates spread wherever the variables are correlated.

    >>> from truedraw.models import Normal
    >>> fit = cavi(Normal(Normal.example(), mu0=0, a0=2, b0=2), rng=1)
    >>> round(float(fit.elbo[-1]), 4), fit.converged
    (-219.0809, True)
    """
    max_iter, tol = checks.whole("max_iter", max_iter), checks.positive("tol", tol)
    if not isinstance(model, MeanField):
        model = registry.model_for("cavi", model, "a MeanField")
    family = model if isinstance(model, MeanField) else registry.algebra(model, "cavi")
    started = time.perf_counter()
    runs = tuple(_ascend(family, start, max_iter, tol) for start in _starts(family, starts, rng))
    fit = CaviFit(runs, time.perf_counter() - started, family, model)
    if not fit.converged:
        warnings.warn(
            f"CAVI did not converge in {max_iter} iterations; raise max_iter",
            ConvergenceWarning,
            stacklevel=2,
        )
    return fit


def _starts(family: MeanField, starts: int | Sequence[Parameters], rng: Seed) -> list[Parameters]:
    if isinstance(starts, Mapping):
        starts = [starts]
    if not isinstance(starts, Sequence):
        count, generator = checks.whole("starts", starts), checks.generator(rng)
        if family.start is None:
            raise ValueError("give starts as a list of dicts, or the MeanField a start function")
        return [family.start(generator) for _ in range(count)]
    if not starts or not all(isinstance(start, Mapping) for start in starts):
        raise TypeError(f"starts must be a number or a list of dicts; got {starts!r}")
    return list(starts)


def _ascend(family: MeanField, start: Parameters, max_iter: int, tol: float) -> CaviRun:
    parameters, history = copy.deepcopy(start), list[float]()
    for iteration in range(1, max_iter + 1):
        try:
            parameters = family.update(parameters)
        except KeyError as error:
            raise ValueError(f"the update reads {error}, which {dict(start)} lacks") from None
        elbo = float(family.elbo(parameters))
        if not math.isfinite(elbo):
            raise ValueError(f"the ELBO is {elbo} at iteration {iteration} from {dict(start)}")
        gain = elbo - history[-1] if history else math.inf
        history.append(elbo)
        if gain < -1e-9 * (1 + abs(elbo)):
            raise ValueError(
                f"the ELBO fell from {history[-2]:.10g} to {elbo:.10g} at iteration {iteration}. "
                "Right updates never lower it, so an update or the ELBO is wrong"
            )
        if gain < tol and family.settled(parameters):
            return CaviRun(start, parameters, np.array(history), True)
    return CaviRun(start, parameters, np.array(history), False)
