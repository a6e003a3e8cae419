"""The options that every verdict shares."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from truedraw.models import checks

if TYPE_CHECKING:
    pass


@dataclass(frozen=True)
class Settings:
    """The options that every verdict shares."""

    alpha: float
    tolerance: float
    prob: float

    def __post_init__(self) -> None:
        checks.between("alpha", self.alpha, 1e-30, 0.5 + 1e-9)
        checks.between("tolerance", self.tolerance, 1e-4, 1 + 1e-9)
        checks.between("prob", self.prob, 0, 1)
