"""Which module holds each built-in model's algebra, and which samplers therefore apply.

A model's module has a function for each sampler that it supports, named after that sampler. One
that applies only sometimes raises NotApplicableError with the reason. `metropolis` gives two
targets: one over the variables themselves (or None), and one over unconstrained coordinates.
"""

from collections.abc import Mapping
from types import ModuleType
from typing import Any

from truedraw import models
from truedraw.models import Model, NotApplicableError

from .algebra import dirichlet, g_squared, log_odds, normal, rayleigh, smoother
from .names import METHODS
from .runtime.compiled import Function

_MODULES: dict[type, ModuleType] = {
    models.Normal: normal,
    models.G2: g_squared,
    models.DirichletMultinomial: dirichlet,
    models.LogOdds: log_odds,
    models.Rayleigh: rayleigh,
    models.Smoother: smoother,
}


def _module(model: object) -> ModuleType | None:
    return next((_MODULES[kind] for kind in type(model).__mro__ if kind in _MODULES), None)


def methods(model: Model) -> dict[str, str | None]:
    """Each sampler written for this kind of model, with the reason if it cannot run on this one."""
    reasons: dict[str, str | None] = {}
    for method in METHODS:
        if build := getattr(_module(model), method, None):
            try:
                build(model)
                reasons[method] = None
            except NotApplicableError as error:
                reasons[method] = str(error)
    return reasons


def algebra(model: Any, method: str, alternative: str) -> Any:
    """What the engine `method` needs from a model. `alternative` is what else that engine takes."""
    if (module := _module(model)) is None:
        raise TypeError(f"{method} takes a truedraw model or {alternative}; got {model!r:.80}")
    reason = getattr(module, "NOT_OFFERED", {}).get(method, "it is not written for this model")
    if build := getattr(module, method, None):
        try:
            return build(model)
        except NotApplicableError as error:
            reason = str(error)
    others = [name for name, obstacle in methods(model).items() if obstacle is None]
    advice = f"Use {' or '.join(others)}" if others else "Nor does any other sampler"
    raise NotApplicableError(f"{method} does not apply to {model}: {reason}. {advice}")


def own_proposals(model: object) -> Mapping[str, Function]:
    """The named Metropolis–Hastings proposals that belong to a model."""
    return getattr(_module(model), "PROPOSALS", {})


def rival_proposals(model: Model) -> list[str]:
    """The proposals that are worth running beside the default."""
    return list(getattr(_module(model), "rivals", lambda _: [])(model))
