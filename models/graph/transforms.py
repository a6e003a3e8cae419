"""Coordinates in which NUTS finds our posteriors easy. They change its speed, not its answer."""

from typing import Any

import pytensor.tensor as pt
from pymc.logprob.transforms import Transform


def starting_at(value: Any, transform: Transform) -> dict[str, Any]:
    """Options that start a CustomDist at `value`.

    `initval` would do the same, but `pm.compute_log_likelihood` refuses models that use it.
    """
    return {"support_point": lambda *_: pt.as_tensor(value), "default_transform": transform}


class Standardised(Transform):  # type: ignore[misc]
    """Distance from `centre` in units of `factor` times the variable's last parameter, an sd."""

    name = "standardised"

    def __init__(self, centre: Any, factor: Any) -> None:
        self.centre, self.factor = centre, factor

    def _unit(self, inputs: Any) -> Any:
        parameters = [each for each in inputs if isinstance(each.type, pt.TensorType)]
        return self.factor * parameters[-1]

    def forward(self, value: Any, *inputs: Any) -> Any:
        return (value - self.centre) / self._unit(inputs)

    def backward(self, value: Any, *inputs: Any) -> Any:
        return self.centre + value * self._unit(inputs)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.zeros_like(value) + pt.log(self._unit(inputs))


class StickBreaking(Transform):  # type: ignore[misc]
    """Each cell's log-odds against all later cells.

    PyMC's own simplex transform ties every cell to the emptiest, and NUTS then needs hundreds of
    steps a draw.
    """

    name = "stick"

    def forward(self, value: Any, *inputs: Any) -> Any:
        later = pt.cumsum(value[..., ::-1], axis=-1)[..., ::-1]
        return pt.log(value[..., :-1]) - pt.log(later[..., 1:])

    def _log_cells(self, value: Any) -> Any:
        zero = pt.zeros_like(value[..., :1])
        left = pt.concatenate([zero, -pt.cumsum(pt.softplus(value), axis=-1)], axis=-1)
        return left + pt.concatenate([-pt.softplus(-value), zero], axis=-1)

    def backward(self, value: Any, *inputs: Any) -> Any:
        return pt.exp(self._log_cells(value))

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return self._log_cells(value).sum(axis=-1)
