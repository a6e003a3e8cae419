"""Which references have earned the right to judge."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from truedraw.models import Exact, Layout, Model

from ..draws.fits import Fit, prepare
from ..draws.forms import Draws
from ..draws.labelling import Labelling, find_labelling
from ..draws.matching import Dispensable
from ..draws.quantities import Quantities
from ..evidence.density import DensityEvidence
from ..references import conventions, kinds, runs
from ..references.kinds import ExactReference, Reference, SampledReference
from ..references.pymc_engines import Engine, SamplingError
from .judge import judge
from .sensitivity import ROOM, needed_ess
from .settings import Settings

log = logging.getLogger("truedraw")

LEAST_ESS = 400  # of a run that we make
TOO_SHORT = 0.4  # share of the effective draws wanted, below which another sampler is tried
PATIENCE = 4.0  # times the usual work, for a run too short to give any verdict
SECOND_OPINION = 0.05  # the level at which two runs are said to differ
UNSOUND = 1e-3  # the p-value at which a run is taken not to follow the model's density


@dataclass
class ReferenceSet:
    """The references for one question. Only the `trusted` judge, the closed form last."""

    layout: Layout
    title: str
    model: Model | None = None
    optional: Dispensable = lambda held: ()
    shown: list[Reference] = field(default_factory=list)
    trusted: list[Reference] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    known: Collection[str] = ()  # all its variables, whether or not they are compared
    labelling: Labelling | None = None
    untried: list[runs.MakeEngine] = field(default_factory=list)  # samplers that could take over
    quantities: Quantities | None = None
    plain_exact: Exact | None = None  # with its marginals, which adding quantities drops

    @classmethod
    def for_model(cls, model: Model, closed_form: bool = True) -> "ReferenceSet":
        """With any closed form, and no other reference yet."""
        references = cls(model.layout, repr(model), model, model.dispensable)
        if closed_form and (exact := kinds.closed_form(model)):
            references.admit(exact)
        return references

    def restrict(self, names: list[str], functions: Any = None) -> None:
        """Compare only these variables, if any are named, and beside them these quantities."""
        self.known = list(self.layout.shapes)
        choices = [*self.known, *(functions if isinstance(functions, Mapping) else ())]
        if unknown := [name for name in names if name not in choices]:
            raise ValueError(f"the reference has no {unknown[0]}; it has {', '.join(choices)}")
        if functions:
            self.quantities = added = Quantities.of(functions, self.layout, names)
            if names:  # the other variables are still read, as the functions may need them
                self.optional = lambda held: set(self.known) - set(names)
            exacts = (x.exact for x in self.shown if isinstance(x, ExactReference))
            self.plain_exact = next(exacts, None)
            self.shown = [
                replace(x, exact=added.added_to_exact(x.exact), derived=frozenset(functions))
                for x in self.shown
                if isinstance(x, ExactReference)
            ]
            self.trusted = list(self.shown)
        elif names:
            self.layout, self.optional = self.layout.only(dict.fromkeys(names)), lambda held: ()

    def with_quantities(self, draws: Draws) -> tuple[Draws, list[str]]:
        return self.quantities.added(draws) if self.quantities else draws, []

    def convert(self, draws: Draws) -> tuple[Draws, list[str]]:
        """Draws in the reference's conventions, with any quantities."""
        draws, said = self._conventional(draws)
        return self.with_quantities(draws)[0], said

    def _conventional(self, draws: Draws) -> tuple[Draws, list[str]]:
        sharpest = self.shown[-1] if self.shown else None
        if isinstance(sharpest, ExactReference):
            return conventions.to_laws(draws, self.plain_exact or sharpest.exact)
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
        self.model.require_no_point_masses()
        first, *others = runs.engines_for(self.model)
        vetted_by_closed_form = bool(self.trusted)
        self.untried = [] if alone or self.trusted else others
        made = [(first, self._sampled(first, ess, settings, rng, near))]
        if self.untried and ((reference := made[0][1]) is None or reference.ess < TOO_SHORT * ess):
            made.append((make := self.untried.pop(), self._sampled(make, ess, settings, rng, near)))
        sound = sorted(((make, x) for make, x in made if x), key=lambda pair: -pair[1].ess)
        if not sound or vetted_by_closed_form:
            return
        (make, best), *weaker = sound
        for _, each in weaker:
            self.distrust(each, f"it reached only {each.ess:,.0f} effective draws")
        if make is not first and not weaker:
            self.notes.append(f"In its place, {best.title} was vetted alike and judges.")
        # This looks at no test's result, so the error rate stands.
        needed = ROOM * needed_ess(self.layout.size, settings.alpha, settings.tolerance)
        if needed / PATIENCE < best.ess < min(needed, near.ess):
            log.info("Lengthening the reference, which has %.0f effective draws", best.ess)
            shown, trusted, notes = list(self.shown), list(self.trusted), list(self.notes)
            longer = self._sampled(make, 2 * needed, settings, rng, near, PATIENCE)
            kept = longer if longer and longer.ess > best.ess else best
            self.shown, self.trusted = (
                [kept if x is best else x for x in xs] for xs in (shown, trusted)
            )
            self.notes = notes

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
        patience: float = 1.0,
    ) -> SampledReference | None:
        """One run, if it passes its diagnostics and an audit by the closed form or the density."""
        assert self.model is not None
        engine: Engine = make(self.model)
        log.info("Making a reference by %s (compiling the model takes some seconds)", engine.title)
        try:
            run = runs.run_reference(
                engine, ess, rng, near.draws, self.labelling, bool(self.untried), patience
            )
        except SamplingError as error:
            self._fail(engine.title, str(error))
            return None
        whole = prepare(run.tree, self.model.layout, settings.prob, warmup=0, log_weights=False)
        fit = whole
        if self.quantities or self.layout.shapes != self.model.layout.shapes:
            part = run.tree.map_over_datasets(
                lambda x: x.drop_vars(
                    set(whole.draws.layout.shapes) - set(self.layout.shapes), errors="ignore"
                )
            )
            fit = prepare(
                part,
                self.layout,
                settings.prob,
                warmup=0,
                log_weights=False,
                convert=self.with_quantities,
            )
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
