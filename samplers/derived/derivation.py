"""Each full conditional of a model, as a textbook would give it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from truedraw.models import as_model

from .density import Density
from .planning import Plan
from .symbolic.printing import words
from .textbook import Textbook


@dataclass(frozen=True)
class Conditional:
    """One variable given all the rest.

    `family` is None if it has no standard form. `subject` is what follows that family: the
    variable, or a power of it. `steps` says how `gibbs` moves it.
    """

    name: str
    family: str | None
    subject: str
    parameters: Mapping[str, str]
    notes: tuple[str, ...]
    steps: tuple[str, ...]
    latex: str = field(repr=False)

    def __str__(self) -> str:
        if self.family is None:
            return f"{self.name} | rest has no standard form: {self.notes[0]}"
        parameters = ", ".join(f"{name} {value}" for name, value in self.parameters.items())
        return ", ".join([f"{self.subject} | rest ~ {self.family}({parameters})", *self.notes])

    def remarks(self) -> list[str]:
        return [*(self.notes[1:] if self.family is None else ()), *self.steps]

    def _repr_latex_(self) -> str:
        return f"$${self.latex}$$"


@dataclass(frozen=True, repr=False)
class Derivation:
    """`conditionals` has a `Conditional` for each free variable."""

    conditionals: Mapping[str, Conditional]
    legend: tuple[str, ...] = ()

    def __repr__(self) -> str:
        blocks = (
            "\n    ".join([str(each), *each.remarks()]) for each in self.conditionals.values()
        )
        return "\n".join([*blocks, *([""] if self.legend else []), *self.legend])

    def _repr_latex_(self) -> str:
        rows = []
        for each in self.conditionals.values():
            rows += [each.latex, *(rf"\qquad {words(line).tex}" for line in each.remarks())]
        rows += [words(line).tex for line in self.legend]
        return "$$\\begin{array}{l}\n" + " \\\\\n".join(rows) + "\n\\end{array}$$"

    def to_dict(self) -> dict[str, Any]:
        keys = "family", "subject", "parameters", "notes", "steps"
        return {name: {k: getattr(x, k) for k in keys} for name, x in self.conditionals.items()}


def derive(model: Any) -> Derivation:
    """Work out each full conditional from a model's PyMC declaration. Nothing is compiled.

    Every form is proved from the graph and confirmed against PyMC's own density.

    >>> import pymc as pm
    >>> with pm.Model() as model:
    ...     tau = pm.Gamma("tau", 2, 2)
    ...     theta = pm.Normal("theta", pm.Normal("mu"), tau=tau, shape=8)
    >>> print(derive(model).conditionals["tau"])
    tau | rest ~ Gamma(shape 2 + 8/2, rate 2 + sum((theta - mu)^2)/2)
    """
    plan = Plan(Density(as_model(model)))
    book = Textbook(plan.density)
    conditionals = {x.name: _conditional(plan, book, x.name) for x in plan.variables}
    return Derivation(conditionals, tuple(book.legend()))


def _conditional(plan: Plan, book: Textbook, name: str) -> Conditional:
    steps = tuple(
        step.method
        + (f" (with {', '.join(x for x in step.names if x != name)})" * (len(step.names) > 1))
        for step in plan.steps
        if name in step.names
    )
    given = r"\mid \text{rest}"
    if name in plan.exact:
        law = book.law(plan.exact[name])
        parts = (rf"\text{{{key} }} {value.tex}" for key, value in law.parameters.items())
        latex = rf"{law.subject.tex} {given} \sim \operatorname{{{law.family}}}"
        latex += r"\left(" + r",\ ".join(parts) + r"\right)"
        latex += "".join(rf",\ {words(note).tex}" for note in law.notes)
        parameters = {key: value.text for key, value in law.parameters.items()}
        return Conditional(
            name, law.family, law.subject.text, parameters, tuple(law.notes), steps, latex
        )
    notes = [book.obstacle(plan.obstacles[name])]
    latex = rf"{words(name).tex} {given} \text{{ has no standard form: }} {words(notes[0]).tex}"
    if not plan.density.opaque_terms([name]):
        notes.append(
            f"log density, up to a constant: {book.log_density(plan.density.variables[name]).text}"
        )
    return Conditional(name, None, name, {}, tuple(notes), steps, latex)
