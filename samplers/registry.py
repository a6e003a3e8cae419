"""Which module holds each model's algebra, and which samplers therefore apply.

A model's module has a function for each sampler that it supports, named after that sampler. One
that applies only sometimes raises NotApplicableError with the reason. A model with no module
of its own gets `any_model`.
"""

from collections.abc import Mapping
from types import ModuleType
from typing import Any

from truedraw import models
from truedraw.models import Model, NotApplicableError
from truedraw.models.wrapping import is_model

from .algebra import any_model, dirichlet, g_squared, log_odds, normal, rayleigh, smoother
from .names import METHODS
from .runtime.compiled import Function

_MODULES: dict[type, ModuleType] = {
    models.Normal: normal,
    models.G2: g_squared,
    models.DirichletMultinomial: dirichlet,
    models.LogOdds: log_odds,
    models.Rayleigh: rayleigh,
    models.Smoother: smoother,
    Model: any_model,
}


def _module(model: Model) -> ModuleType:
    return next(_MODULES[kind] for kind in type(model).__mro__ if kind in _MODULES)


def model_for(method: str, value: Any, alternative: str) -> Model:
    """An engine's argument as a model. `alternative` is what else that engine takes."""
    if not is_model(value):
        raise TypeError(
            f"{method} takes a truedraw model, a pm.Model or {alternative}; got {value!r:.80}"
        )
    return models.as_model(value)


def methods(model: Any) -> dict[str, str | None]:
    """Each sampler written for this kind of model, with the reason if it cannot run on this one."""
    model, reasons = models.as_model(model), dict[str, str | None]()
    for method in METHODS:
        if build := getattr(_module(model), method, None):
            try:
                build(model)
                reasons[method] = None
            except NotApplicableError as error:
                reasons[method] = str(error)
    return reasons


def algebra(model: Model, method: str, **options: Any) -> Any:
    """What the engine `method` needs from a model."""
    module = _module(model)
    reason = getattr(module, "NOT_OFFERED", {}).get(method, "it is not written for this model")
    if build := getattr(module, method, None):
        try:
            return build(model, **options)
        except NotApplicableError as error:
            reason = str(error)
    others = [name for name, obstacle in methods(model).items() if obstacle is None]
    advice = f"Use {' or '.join(others)}" if others else "Nor does any other sampler"
    raise NotApplicableError(f"{method} does not apply to {model}: {reason}. {advice}")


def own_proposals(model: Model) -> Mapping[str, Function]:
    """The named Metropolis–Hastings proposals that belong to a model."""
    return getattr(_module(model), "PROPOSALS", {})


def rival_proposals(model: Model) -> list[str]:
    """The proposals that are worth running beside the default."""
    return list(getattr(_module(model), "rivals", lambda _: [])(model))
