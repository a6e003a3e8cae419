"""What every update has, and the check that each derived form must pass."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from truedraw.models.aliases import Array, Values

from ..density import Density
from ..machine.writer import Writer
from ..probes import Probes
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

    @property
    def parts(self) -> Sequence["Step"]:
        """Steps that leave the posterior as it is only when they are taken together."""
        return [self]

    @abstractmethod
    def confirm(self, probes: Probes) -> None:
        """Raises NoFormError unless its density changes as PyMC's does, at these states."""

    @abstractmethod
    def write(self, writer: Writer) -> None: ...


def require_lowered(density: Density, names: Sequence[str]) -> None:
    for term in density.opaque_terms(names):
        raise NoFormError(f"uses {density.opaque[term]}", term=term)


def confirm_conditional(
    probes: Probes, names: Sequence[str], kernel: Callable[[Values], Callable[[Values], float]]
) -> None:
    """`kernel(state)` gives the derived log conditional there, up to a constant.

    As the named variables alone change, it must change just as PyMC's density does.
    """
    states = probes.states
    others = zip(states, states[1:] + states[:1], strict=True)
    moved = [state | {name: other[name] for name in names} for state, other in others]
    with np.errstate(all="ignore"):
        pairs = zip(map(kernel, states), states, moved, strict=True)
        _compare(probes, names, moved, [f(new) - f(old) for f, old, new in pairs])


def confirm_move(
    probes: Probes,
    u: Variable,
    images: Mapping[Variable, Node],
    log_density: Callable[[Values], float],
    origin: Callable[[Values], Array] | None = None,
) -> None:
    """The same for a density over a move's coordinates, less its Jacobian, near their `origin`.

    A block with an origin moves towards the next state. Other moves go as far as changes no value
    by more than the states differ.
    """
    rng, moved, changes, states = np.random.default_rng(0), [], [], probes.states

    def placed(state: Values) -> dict[str, Array]:
        return {x.name: np.resize(evaluate(image, state), x.size) for x, image in images.items()}

    with np.errstate(all="ignore"):
        for state, other in zip(states, states[1:] + states[:1], strict=True):
            start = origin(state) if origin else np.zeros(u.size)
            if origin:
                step = NEAR * (origin(other) - start)
            else:
                step = NEAR * rng.uniform(-1, 1, u.size)
                step *= _share_within(state, other, placed(state | {u.name: step}))
            old, new = state | {u.name: start}, state | {u.name: start + step}
            moved.append(state | placed(new))
            changes.append(log_density(new) - log_density(old))
        _compare(probes, [x.name for x in images], moved, changes)


def _share_within(state: Values, other: Values, moved: Values) -> float:
    shares = [np.abs(other[x] - state[x]).max() / np.abs(moved[x] - state[x]).max() for x in moved]
    return float(min([1.0, *(share for share in shares if share > 0)]))


def _compare(
    probes: Probes, names: Sequence[str], moved: list[dict[str, Array]], changes: list[float]
) -> None:
    terms = sorted({term for name in names for term in probes.graph.holding(name)})
    before, slack = probes.reference(terms)
    after, more_slack = probes.at(moved).reference(terms)
    alike = np.abs(changes - (after - before)) <= slack + more_slack
    if not np.all(np.where(np.isfinite(after), alike, ~np.isfinite(changes))):
        raise NoFormError("PyMC's own density did not confirm the form that was derived")


def sum_of(pieces: Iterable[Piece]) -> Callable[[Values], float]:
    """Whatever their targets."""
    whole = [Piece(piece.expression, piece.rows) for piece in pieces]
    return lambda state: float(summed(whole, state)[0])


def bounds(x: Variable) -> Array:
    return np.concatenate([x.low, x.high])
