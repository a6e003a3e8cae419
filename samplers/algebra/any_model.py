"""What applies to any model, by way of its declaration."""

from truedraw.models import Model

from ..interfaces import Conditionals, MeanField, Target

NOT_OFFERED = {"rejection": "it needs a density of one variable"}


def gibbs(model: Model) -> Conditionals:
    from ..derived.guiding import derived_conditionals

    return derived_conditionals(model)


def cavi(model: Model) -> MeanField:
    from ..derived.variational.mean_field import derived_mean_field

    return derived_mean_field(model)


def metropolis(model: Model, proposal: str = "adaptive") -> Target:
    """A user's own proposal moves the variables themselves, and ours their transforms."""
    from ..derived.targets import declared_target

    return declared_target(model, untransformed=proposal == "custom")
