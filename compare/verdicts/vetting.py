"""Which references have earned the right to judge."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from truedraw.models import Layout, Model

from ..draws.fits import prepare
from ..draws.forms import Draws
from ..references.kinds import Reference, SampledReference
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

    @classmethod
    def for_model(cls, model: Model) -> "ReferenceSet":
        """With no reference yet."""
        return cls(model.layout, repr(model), model, model.derived)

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
        self, model: Model, ess: float, settings: Settings, rng: np.random.Generator, near: Draws
    ) -> None:
        """Run PyMC, and trust it if it passes its diagnostics and any closed form's audit."""
        log.info("Running PyMC (compiling the model takes some seconds)")
        try:
            run = run_pymc(model, self.layout, ess, rng, near)
        except PymcError as error:
            return self._fail("PyMC", str(error))
        fit = prepare(run.tree, self.layout, settings.prob, warmup=0)
        reference = SampledReference(fit, "pymc", "PyMC")
        problems = run.problems + reference.problems()
        if self.trusted and not problems:
            audit = judge(fit, self.trusted, settings.alpha, settings.tolerance)
            if audit.verdict == "differs":
                problems = [f"it differs from the closed form ({audit.findings[0].text[:-1]})"]
        self.admit(reference, problems)
