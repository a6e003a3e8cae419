"""What a variable's transform says about its range, in PyMC proper and in `pymc.dims`."""

from typing import Any

import pytensor.tensor as pt
from pymc.distributions.transforms import _default_transform

from .compiling import Tensor, operation

_KINDS = {
    "LogTransform": "log",
    "LogOddsTransform": "logodds",
    "Interval": "interval",
    "IntervalTransform": "interval",
    "SimplexTransform": "simplex",
    "CircularTransform": "circular",
    "ZeroSumTransform": "zerosum",
    "Ordered": "ordered",
}


def kind_of(transform: Any) -> str:
    """One of `_KINDS` for PyMC's own classes, "none", or "other", as a user's subclass is."""
    if transform is None:
        return "none"
    if not type(transform).__module__.startswith("pymc."):
        return "other"
    return _KINDS.get(type(transform).__name__, "other")


def is_default(transform: Any, variable: Tensor) -> bool:
    """Whether it is the transform that the variable's distribution brings."""
    default = _default_transform(operation(variable), variable)
    if hasattr(variable.type, "dims"):  # whose transforms are twins of the usual ones
        return getattr(transform, "name", None) == getattr(default, "name", None)

    def identity(each: Any) -> Any:  # two intervals differ in the function that gives their bounds
        return type(each), getattr(getattr(each, "args_fn", None), "__code__", None)

    return bool(identity(transform) == identity(default))


def beyond_plain_bounds(transform: Any, value: Tensor) -> Tensor | None:
    """Where a log or a log-odds is undefined. Any other transform gives None."""
    if kind_of(transform) == "log":
        return pt.lt(value, 0)
    if kind_of(transform) == "logodds":
        return pt.lt(value, 0) | pt.gt(value, 1)
    return None
