"""Which single observation, or element of a prior, might have been left out or counted twice."""

from collections.abc import Mapping, Sequence

import numpy as np

from truedraw.models import Layout, Model
from truedraw.models.aliases import Array

from ..evidence.sweep_order import Seen
from .hypotheses import Hypothesis, of_element

SCREENED_VALUES = 2e6  # rows times the elements of the terms
SHORTLIST = 3  # of a term's elements, besides its first and last, where loops go wrong


def hypotheses(
    model: Model, states: Mapping[str, Seen], failing: Sequence[str]
) -> list[Hypothesis]:
    """For the terms that hold every failing variable."""
    shared = set.intersection(*(set(model.graph.holding(name)) for name in failing))
    gains: dict[str, Array] = {}
    for name in failing:
        for term, gain in _gains(
            states[name], shared - {name} if len(failing) == 1 else shared
        ).items():
            gains[term] = gains.get(term, 0) + gain
    choices: dict[tuple[str, int], int] = {}
    for term in (term for term in model.graph.terms if term in gains and gains[term].shape[1] > 1):
        count = gains[term].shape[1]
        choices |= {(term, int(i)): count for i in np.argsort(-gains[term].max(axis=0))[:SHORTLIST]}
        choices |= {(term, 0): 4, (term, count - 1): 3}
    if not choices:
        return []
    lattices = []
    for name, seen in states.items():
        if watch := [key for key in choices if key[0] in model.graph.holding(name)]:
            conditional = seen.variable.conditional
            lattices.append(
                conditional.lattice(seen.values, before=seen.before, sight=seen.sight, watch=watch)
            )
    values = {name: x[0] for name, x in states[failing[0]].values.items()}
    shapes = {term: x.shape for term, x in model.graph.evaluate(values, list(gains)).items()}
    return [
        of_element(lattices, term, i, _label(term, shapes[term], i), count)
        for (term, i), count in choices.items()
    ]


def _label(term: str, shape: tuple[int, ...], index: int) -> str:
    """By position, as R and Python count differently."""
    count = Layout({term: shape}).size
    if index in (0, count - 1):
        return f"the {'last' if index else 'first'} element of {term}"
    return f"one element of {term}, such as number {index + 1} of its {count},"


def _gains(seen: Seen, terms: set[str]) -> dict[str, Array]:
    """The log likelihood that each element would gain, to second order, with weight 0 or 2."""
    conditional, whole = seen.variable.conditional, seen.lattice
    step = max(
        1, int(len(whole.own) * conditional.width * len(conditional.groups) / SCREENED_VALUES)
    )
    lattice, values = whole.rows(step), {name: x[::step] for name, x in seen.values.items()}
    p, base, gains, start = lattice.probabilities(), conditional.flat(values), dict[str, Array](), 0
    if conditional.size != lattice.own.shape[1] or not terms:
        return gains
    for group in conditional.groups:
        columns = slice(start, start := start + len(group.elements))
        for rows, changes, _ in conditional.changes(group, lattice.t[..., columns], base, values):
            for term in terms:
                change, weights = (
                    np.nan_to_num(changes[term], posinf=0, neginf=0),
                    p[:, rows, columns],
                )
                if group.owners is not None:
                    owners = np.minimum(group.owners[term].argmax(axis=0), weights.shape[2] - 1)
                    weights = weights[..., owners]
                mean = (weights * change).sum(axis=0)
                variance = ((weights * change**2).sum(axis=0) - mean**2).sum(axis=0)
                gain = np.array([[1], [-1]]) * mean.sum(axis=0) - variance / 2
                gains[term] = gains.get(term, 0) + gain
    return gains
