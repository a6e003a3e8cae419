"""Our own samplers as references, for when PyMC fails or has no model to run on."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from truedraw import samplers
from truedraw.models import NotApplicableError
from truedraw.models.aliases import Array
from truedraw.models.bare import BareDensity
from truedraw.samplers.runtime.mixing import unwarned

from .pymc_engines import PYTHON_CALL_WORK, Engine, Run, SamplingError

SCOUT_STEPS = 4  # a random walk needs this many times the draws of NUTS to settle
REFERENCE_TUNE = 1000  # above the default, as chains from given starts do all their own tuning


class _Ours(Engine):
    def _fit(self, draws: int, tune: int | None, **options: Any) -> xr.DataTree:
        raise NotImplementedError

    def run(
        self, starts: Sequence[Array], draws: int, rng: np.random.Generator, **options: Any
    ) -> Run:
        layout, values = self.model.layout, map(self.flat.values_at, starts)
        init = [{name: each[name] for name in self.flat.graph.free} for each in values]
        try:
            with unwarned():  # its mixing is vetted afterwards, like any reference's
                fit = self._fit(draws, options.get("tune"), init=init, chains=len(init), rng=rng)
        except (NotApplicableError, ValueError) as error:
            raise SamplingError(str(error)) from None
        if doubts := fit["posterior"].attrs.get("doubts"):
            raise SamplingError(doubts)
        kept, warmup = (
            layout.join({name: fit[group][name].to_numpy() for name in layout.shapes})
            for group in ("posterior", "warmup_posterior")
        )
        attrs = fit["posterior"].attrs
        work = len(init) * (draws + attrs["tuning_steps"]) * attrs["thin"] * self.scout_work
        return Run(kept, warmup, xr.Dataset(), work, attrs["sampling_time"])


class DerivedGibbs(_Ours):
    name, title = "derived", "a derived Gibbs run"

    @property
    def scout_work(self) -> float:
        return 3 * self.element_work

    def _fit(self, draws: int, tune: int | None, **options: Any) -> xr.DataTree:
        from truedraw.samplers.algebra import any_model

        thin = None if tune is None else 1  # a search for modes need not mix
        sampler = any_model.gibbs(self.model)
        return samplers.gibbs(
            sampler, draws=draws, tune=tune or REFERENCE_TUNE, thin=thin, **options
        )


class Metropolis(_Ours):
    name, title = "reference", "a Metropolis run"
    model: BareDensity

    @property
    def scout_work(self) -> float:
        return 2 * PYTHON_CALL_WORK

    def _fit(self, draws: int, tune: int | None, **options: Any) -> xr.DataTree:
        tune = tune and SCOUT_STEPS * tune
        return samplers.metropolis(self._target(), draws=draws, tune=tune, **options)

    def _target(self) -> Any:
        from numba.extending import is_jitted

        from truedraw.samplers.mcmc import user_functions

        model, layout = self.model, self.model.layout
        if is_jitted(model.function) and not layout.integers:
            first = layout.split(model.start) if model.form != "vector" else {"x": model.start}
            target = user_functions.target(model.function, first, named=model.form == "dict")
            return dataclasses.replace(target, layout=layout)
        whole = (
            layout.join({x: np.full(s, x in layout.integers) for x, s in layout.shapes.items()}) > 0
        )

        def rounded(states: Array) -> Array:
            return np.where(whole, np.rint(states), states)

        return samplers.Target(
            lambda state, _: model.height(rounded(state)),
            layout,
            lambda _: model.start,
            to_draws=lambda states, out: np.copyto(out, rounded(states)),
        )
