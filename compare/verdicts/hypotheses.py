"""Ways in which a conditional can be wrong, each as a tilt of its log density on the lattice."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from truedraw.models import Model
from truedraw.models.aliases import Array
from truedraw.models.graph.aids import JACOBIAN

from ..evidence.lattices import Lattice

type Faults = tuple[str, ...]
type Named = Mapping[float, tuple[Faults, str]]


@dataclass(frozen=True)
class Hypothesis:
    """The draws follow the conditional times exp(size * direction), for each variable named.

    `named` has the sizes that a known slip would give, with its faults and a sentence. `fitted`
    words any other size, given its standard error; without it only the named ones are tried.
    `choices` counts the others like it that were passed over, any of which might fit by luck.
    """

    directions: Mapping[str, Array]
    named: Named = field(default_factory=dict)
    fitted: Callable[[float, float], str] | None = None
    faults: Faults = ("conditional",)
    choices: int = 1


def amount(value: float, error: float, sign: str = "") -> str:
    decimals = int(np.clip(1 - np.floor(np.log10(max(error, 1e-12) * 4)), 0, 12))
    return f"{value:{sign}.{decimals}f} ± {error:.{decimals}f}"


def saying(sentence: str, sign: str = "") -> Callable[[float, float], str]:
    return lambda size, error: sentence.replace("{}", amount(size, error, sign))


def times(subject: str) -> Callable[[float, float], str]:
    return lambda size, error: f"The draws follow {subject} times {amount(1 + size, error)}."


def weighted(
    directions: Mapping[str, Array], subject: str, dropped: Faults, other: Faults
) -> Hypothesis:
    named = {
        -1.0: (dropped, f"The draws match with {subject} left out."),
        1.0: (("factor-two",), f"The draws match with {subject} counted twice."),
        -0.5: (("factor-two",), f"The draws match with {subject} halved."),
    }
    return Hypothesis(directions, named, times(subject), other)


def term_title(model: Model, term: str) -> str:
    role = model.graph.terms[term].role
    return f"the potential {term}" if role == "potential" else f"the {role} of {term}"


def dropping(model: Model, term: str) -> Faults:
    return ("ignores-data",) if model.graph.terms[term].role == "likelihood" else ("prior-term",)


def of_terms(model: Model, lattices: Sequence[Lattice], rejects: bool) -> Iterator[Hypothesis]:
    """A term of the model, or a Jacobian, with the wrong weight wherever these lattices hold it."""

    def summed(terms: Sequence[str]) -> dict[str, Array]:
        held = {x.name: [x.terms[term] for term in terms if term in x.terms] for x in lattices}
        return {name: np.asarray(sum(parts)) for name, parts in held.items() if parts}

    yield from _jacobians(lattices, rejects)
    terms = [term for term in model.graph.terms if summed([term])]
    for term in terms:
        other = (
            ("likelihood-term",) if dropping(model, term) != ("prior-term",) else ("prior-term",)
        )
        yield weighted(summed([term]), term_title(model, term), dropping(model, term), other)
    for role, subject in ("likelihood", "every likelihood"), ("prior", "every prior"):
        if len(group := [term for term in terms if model.graph.terms[term].role == role]) > 1:
            yield weighted(summed(group), subject, dropping(model, group[0]), (f"{role}-term",))
    if len(terms) > 1:
        whole = weighted(summed(terms), "the whole log density", (), ("conditional",))
        yield replace(whole, named={x: whole.named[x] for x in (1.0, -0.5)})


def _jacobians(lattices: Sequence[Lattice], rejects: bool) -> Iterator[Hypothesis]:
    """That of PyMC's transform, and that of a log for any variable whose draws are positive."""
    options: dict[tuple[str, str], Array] = {}
    for x in lattices:
        if JACOBIAN in x.terms:
            options[x.name, "transform"] = x.terms[JACOBIAN]
        if x.x is not None and not x.discrete and ((own := x.drawn(x.x)) > 0).all():
            logs = np.log(x.x / own)
            known = options.get((x.name, "transform"))
            if known is not None and np.allclose(known, logs, atol=1e-6, equal_nan=True):
                del options[x.name, "transform"]
            options[x.name, "log"] = logs
    faults = ("jacobian", "hastings") if rejects else ("shape", "jacobian")
    groups = [{name: direction} for (name, _), direction in options.items()]
    titles = [f"the Jacobian of the {how} of {name}" for name, how in options]
    if len(every := {name: direction for (name, _), direction in reversed(options.items())}) > 1:
        groups, titles = [*groups, every], [*titles, f"the Jacobians of {' and '.join(every)}"]
    for directions, title in zip(groups, titles, strict=True):
        named = {
            -1.0: (faults, f"The draws match with {title} left out."),
            1.0: (faults, f"The draws match with {title} put in where none is needed."),
        }
        if rejects:
            named[-2.0] = ("hastings", "jacobian"), f"The draws match with {title} inverted."
        yield Hypothesis(directions, named)


def of_element(
    lattices: Sequence[Lattice], term: str, index: int, label: str, choices: int
) -> Hypothesis:
    directions = {x.name: x.watched[term, index] for x in lattices if (term, index) in x.watched}
    named = {
        -1.0: (("observation",), f"The draws match with {label} left out."),
        1.0: (("observation",), f"The draws match with {label} counted twice."),
    }
    return Hypothesis(directions, named, choices=choices)
