"""Which references have earned the right to judge."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from truedraw.models import Layout, Model

from ..draws.fits import Fit, prepare
from ..draws.forms import Draws
from ..draws.labelling import Labelling, find_labelling
from ..evidence.density import DensityEvidence
from ..references import conventions, kinds, runs
from ..references.kinds import ExactReference, Reference, SampledReference
from ..references.pymc_engines import Engine, SamplingError
from .judge import judge
from .settings import Settings

log = logging.getLogger("truedraw")

LEAST_ESS = 400  # of a run that we make
TOO_SHORT = 0.4  # share of the effective draws wanted, below which another sampler is tried
SECOND_OPINION = 0.05  # the level at which two runs are said to differ
UNSOUND = 1e-3  # the p-value at which a run is taken not to follow the model's density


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
    labelling: Labelling | None = None
    untried: list[runs.MakeEngine] = field(default_factory=list)  # samplers that could take over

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
        if self.model is None:
            return (
                conventions.to_other_draws(draws, sharpest.fit.draws) if sharpest else (draws, [])
            )
        draws, said = conventions.to_model(draws, self.model)
        if not self.shown:  # a run that has been made keeps its own labels
            self.labelling = self.labelling or find_labelling(self.model, draws)
        if self.labelling and set(self.model.graph.free) <= set(values := draws.variables()):
            return draws.having(self.labelling.in_order(values)), [
                *said,
                self.labelling.note(values),
            ]
        return draws, said

    def admit(self, reference: Reference, problems: Sequence[str] = ()) -> None:
        self.shown.insert(0, reference)
        if not problems:
            self.trusted.insert(0, reference)
        else:
            self._fail(reference.title, " and ".join(problems))

    def distrust(self, reference: Reference, why: str) -> None:
        self.trusted = [each for each in self.trusted if each is not reference]
        self._fail(reference.title, why)

    def _fail(self, title: str, why: str) -> None:
        then = "That is no fault of the draws."
        if self.trusted:
            then = f"{self.trusted[-1].title[0].upper()}{self.trusted[-1].title[1:]} judges alone."
        self.notes.append(f"As a reference, {title} failed: {why}. {then}")

    def admit_sampled(
        self,
        ess: float,
        settings: Settings,
        rng: np.random.Generator,
        near: Fit,
        alone: bool = False,
    ) -> None:
        """Run PyMC. Unless it is wanted `alone`, a derived Gibbs run takes over if it fails."""
        assert self.model is not None
        first, *others = runs.engines_for(self.model)
        self.untried = [] if alone or self.trusted else others
        reference = self._sampled(first, ess, settings, rng, near)
        if self.untried and (reference is None or reference.ess < TOO_SHORT * ess):
            second = self._sampled(self.untried.pop(), ess, settings, rng, near)
            if second and reference:
                weaker = min(reference, second, key=lambda each: each.ess)
                self.distrust(weaker, f"it reached only {weaker.ess:,.0f} effective draws")
            elif second:
                self.notes.append(f"In its place, {second.title} was vetted alike and judges.")

    def second_opinion(self, settings: Settings, rng: np.random.Generator, near: Fit) -> bool:
        """Whether another sampler has taken over from a run that alone convicts the draws.

        NUTS can miss the neck of a funnel and pass every test, where the derived moves reach it.
        """
        if not self.untried or not self.trusted:
            return False
        (first,) = self.trusted
        assert isinstance(first, SampledReference)
        second = self._sampled(self.untried.pop(), first.ess, settings, rng, near)
        if second is None:
            return False
        audit = judge(first.fit, [second], SECOND_OPINION, 1.0)
        why = "it alone found a difference, which no update showed"
        if audit.verdict == "differs":
            why = f"it differs from {second.title} ({audit.findings[0].text[:-1]})"
        self.distrust(first, why)
        return True

    def _sampled(
        self,
        make: runs.MakeEngine,
        ess: float,
        settings: Settings,
        rng: np.random.Generator,
        near: Fit,
    ) -> SampledReference | None:
        """One run, if it passes its diagnostics and an audit by the closed form or the density."""
        assert self.model is not None
        engine: Engine = make(self.model)
        log.info("Making a reference by %s (compiling the model takes some seconds)", engine.title)
        try:
            run = runs.run_reference(
                engine, ess, rng, near.draws, self.labelling, bool(self.untried)
            )
        except SamplingError as error:
            self._fail(engine.title, str(error))
            return None
        whole = prepare(run.tree, self.model.layout, settings.prob, warmup=0, log_weights=False)
        fit = whole
        if self.layout.shapes != self.model.layout.shapes:
            part = run.tree.map_over_datasets(
                lambda x: x.drop_vars(
                    set(whole.draws.layout.shapes) - set(self.layout.shapes), errors="ignore"
                )
            )
            fit = prepare(part, self.layout, settings.prob, warmup=0, log_weights=False)
        reference = SampledReference(fit, engine.name, engine.title, LEAST_ESS)
        problems = run.problems + reference.problems()
        if not problems and (exact := [x for x in self.trusted if isinstance(x, ExactReference)]):
            if (
                audit := judge(fit, exact, settings.alpha, settings.tolerance)
            ).verdict == "differs":
                problems = [f"it differs from the closed form ({audit.findings[0].text[:-1]})"]
        elif not problems:
            density = DensityEvidence(
                self.model, replace(whole, warmup=None, labelling=self.labelling)
            )
            if density.tests and density.least_p < UNSOUND:
                worst = min(density.tests, key=density.p)
                problems = [f"its draws of {worst} do not follow their full conditional"]
        self.admit(reference, problems)
        return None if problems else reference
