"""What every update has, and the check that each derived form must pass."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from truedraw.models.aliases import Array, Values

from ..density import Density
from ..machine.writer import Writer
from ..symbolic.nodes import Node, Variable, evaluate
from ..symbolic.pieces import Piece, summed

NEAR = 0.2  # how far a move is tried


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
    probes = density.probes
    others = zip(probes, probes[1:] + probes[:1], strict=True)
    moved = [state | {name: other[name] for name in names} for state, other in others]
    with np.errstate(all="ignore"):
        pairs = zip(map(kernel, probes), probes, moved, strict=True)
        _compare(density, names, moved, [f(new) - f(old) for f, old, new in pairs])


def confirm_move(
    density: Density,
    u: Variable,
    images: Mapping[Variable, Node],
    log_density: Callable[[Values], float],
    origin: Callable[[Values], Array] | None = None,
) -> None:
    """The same for a density over a move's coordinates, less its Jacobian, near their `origin`."""
    rng, moved, changes = np.random.default_rng(0), [], []
    with np.errstate(all="ignore"):
        for state in density.probes:
            start = origin(state) if origin else np.zeros(u.size)
            old, new = (state | {u.name: start + k * rng.uniform(-1, 1, u.size)} for k in (0, NEAR))
            values = {
                x.name: np.resize(evaluate(image, new), x.size) for x, image in images.items()
            }
            moved.append(state | values)
            changes.append(log_density(new) - log_density(old))
        _compare(density, [x.name for x in images], moved, changes)


def _compare(
    density: Density, names: Sequence[str], moved: list[dict[str, Array]], changes: list[float]
) -> None:
    terms = sorted({term for name in names for term in density.graph.holding(name)})
    before, slack = density.reference(density.probes, terms)
    after, more_slack = density.reference(moved, terms)
    alike = np.abs(changes - (after - before)) <= slack + more_slack
    if not np.all(np.where(np.isfinite(after), alike, ~np.isfinite(changes))):
        raise NoFormError("PyMC's own density did not confirm the form that was derived")


def sum_of(pieces: Iterable[Piece]) -> Callable[[Values], float]:
    """Whatever their targets."""
    whole = [Piece(piece.expression, piece.rows) for piece in pieces]
    return lambda state: float(summed(whole, state)[0])


def bounds(x: Variable) -> Array:
    return np.concatenate([x.low, x.high])
