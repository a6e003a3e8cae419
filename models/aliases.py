"""Names for the types that every folder uses."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Stream = np.random.Generator | np.random.BitGenerator | np.random.RandomState
type Seed = int | np.random.SeedSequence | Stream | None

type Values = Mapping[str, Array]

type Distribution = Any  # a frozen SciPy distribution; SciPy has no public type for one
type PymcModel = Any  # naming the class would import PyMC
type Size = tuple[int, ...]
