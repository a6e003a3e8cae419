"""Which references have earned the right to judge."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from truedraw.models import Layout, Model

from ..draws.fits import Fit, prepare
from ..draws.forms import Draws
from ..references import conventions, kinds
from ..references.kinds import ExactReference, Reference, SampledReference
from ..references.pymc_engines import PymcError
from ..references.pymc_run import run_pymc
from .judge import judge
from .settings import Settings

log = logging.getLogger("truedraw")


@dataclass
class ReferenceSet:
    """The references for one question. Only the `trusted` judge, the closed form last."""

    layout: Layout
    title: str
    model: Model | None = None
    optional: Collection[str] = ()  # variables that a fit may lack
    shown: list[Reference] = field(default_factory=list)
    trusted: list[Reference] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    known: Collection[str] = ()  # all its variables, whether or not they are compared

    @classmethod
    def for_model(cls, model: Model, closed_form: bool = True) -> "ReferenceSet":
        """With any closed form, and no other reference yet."""
        references = cls(model.layout, repr(model), model, model.derived)
        if closed_form and (exact := kinds.closed_form(model)):
            references.admit(exact)
        return references

    def restrict(self, names: Sequence[str]) -> None:
        """Compare only these variables, if any are named."""
        self.known = list(self.layout.shapes)
        if unknown := [name for name in names if name not in self.known]:
            raise ValueError(f"the reference has no {unknown[0]}; it has {', '.join(self.known)}")
        if names:
            self.layout, self.optional = self.layout.only(dict.fromkeys(names)), ()

    def convert(self, draws: Draws) -> tuple[Draws, list[str]]:
        """Draws in the reference's conventions."""
        sharpest = self.shown[-1] if self.shown else None
        if isinstance(sharpest, ExactReference):
            return conventions.to_laws(draws, sharpest.exact)
        if self.model:
            return conventions.to_model(draws, self.model)
        return conventions.to_other_draws(draws, sharpest.fit.draws) if sharpest else (draws, [])

    def distrust(self, reference: Reference, why: str) -> None:
        self.trusted = [each for each in self.trusted if each is not reference]
        self._fail(reference.title, why)

    def admit(self, reference: Reference, problems: Sequence[str] = ()) -> None:
        self.shown.insert(0, reference)
        if not problems:
            self.trusted.insert(0, reference)
        else:
            self._fail(reference.title, " and ".join(problems))

    def _fail(self, title: str, why: str) -> None:
        then = "The closed form judges alone." if self.trusted else "That is no fault of the draws."
        self.notes.append(f"As a reference, {title} failed: {why}. {then}")

    def admit_pymc(
        self, ess: float, settings: Settings, rng: np.random.Generator, near: Fit
    ) -> None:
        """Run PyMC, and trust it if it passes its diagnostics and any closed form's audit."""
        assert self.model is not None
        log.info("Running PyMC (compiling the model takes some seconds)")
        try:
            run = run_pymc(self.model, self.layout, ess, rng, near.draws)
        except PymcError as error:
            return self._fail("PyMC", str(error))
        fit = prepare(run.tree, self.layout, settings.prob, warmup=0, log_weights=False)
        reference = SampledReference(fit, "pymc", "PyMC", 400)
        problems = run.problems + reference.problems()
        if self.trusted and not problems:
            audit = judge(fit, self.trusted, settings.alpha, settings.tolerance)
            if audit.verdict == "differs":
                problems = [f"it differs from the closed form ({audit.findings[0].text[:-1]})"]
        self.admit(reference, problems)
