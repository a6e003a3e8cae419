"""What every update has, and the check that each derived form must pass."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from truedraw.models.aliases import Array, Values

from ..density import Density
from ..machine.writer import Writer
from ..symbolic.nodes import Node, Variable


class NoFormError(Exception):
    """A conditional is not of some form. `part` is the expression in the way, if there is one."""

    def __init__(self, reason: str, part: Node | None = None, term: str = "") -> None:
        self.reason, self.part, self.term = reason, part, term


class Step(ABC):
    """Changes `variables`. `method` says how, in words."""

    variables: Sequence[Variable]
    method: str

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(x.name for x in self.variables)

    @abstractmethod
    def write(self, writer: Writer) -> None: ...


def require_lowered(density: Density, names: Sequence[str]) -> None:
    for term in density.opaque_terms(names):
        raise NoFormError(f"uses {density.opaque[term]}", term=term)


def confirm(
    density: Density, names: Sequence[str], kernel: Callable[[Values], Callable[[Values], float]]
) -> None:
    """`kernel(state)` gives the derived log conditional there, up to a constant.

    As the named variables alone change, it must change just as PyMC's density does.
    """
    probes, terms = density.probes, {x for name in names for x in density.graph.holding(name)}
    moved = [
        state | {name: other[name] for name in names}
        for state, other in zip(probes, probes[1:] + probes[:1], strict=True)
    ]
    before, slack = density.reference(probes, sorted(terms))
    after, more_slack = density.reference(moved, sorted(terms))
    with np.errstate(all="ignore"):
        pairs = zip(map(kernel, probes), probes, moved, strict=True)
        found = np.array([f(new) - f(old) for f, old, new in pairs])
        right = (np.abs(found - (after - before)) <= slack + more_slack) & np.isfinite(after)
    if not np.all(right | ((after == -np.inf) & (found == -np.inf))):
        raise NoFormError("PyMC's own density did not confirm the form that was derived")


def bounds(x: Variable) -> Array:
    return np.concatenate([x.low, x.high])
