"""What helps NUTS on a model, kept apart from its declaration. Aids change speed, not answers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

JACOBIAN = "the Jacobian"  # its key among the terms of a conditional

type Tensors = dict[str, Any]


@dataclass(frozen=True)
class Aids:
    """Coordinates in which the posterior lies near 0 at unit scale, and cheaper forms of terms.

    `place(state)` gives the free variables for a vector of `size` coordinates, with the log of the
    Jacobian. `shortcuts(values)` gives what may replace some terms, up to a constant.
    """

    size: int
    place: Callable[[Any], tuple[Tensors, Any]]
    shortcuts: Callable[[Tensors], Tensors] = lambda _: {}


def arguments(*values: Any) -> list[Any]:
    """Figures from the data, as tensors that compiled code takes as arguments."""
    import pytensor

    return [pytensor.shared(np.array(value, dtype=float)) for value in values]
