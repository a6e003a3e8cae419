"""Which update is wrong, and how, from the tests against the model's density."""

import logging
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from truedraw.models import NotApplicableError
from truedraw.models.aliases import Array

from ..evidence import sweep_order
from ..evidence.density import DensityEvidence
from ..evidence.families import POWERS, Family, family_of
from ..evidence.lattices import Lattice
from ..evidence.sweep_order import Seen
from ..evidence.uniformity import Uniformity
from . import hypotheses, observations, slips
from .causes import Cause
from .findings import SPREAD_SLOPE, Finding
from .fitting import Explanation, as_cause, as_guess, best_explanations
from .hypotheses import Hypothesis
from .judgement import Levels, Update, Verdict

log = logging.getLogger("truedraw")

WRONG = 1e-3  # once a difference is established, the corrected p-value that marks a suspect
LIKELIEST = 0.02  # where none reaches that, it marks the one that comes nearest
MISFIT = 2e-3  # an explanation has failed if a p-value stays below this
NEARLY = 0.2  # share of the misfit that an explanation may leave, and still be offered as a guess
RIVAL = 1 / 3  # of the worst effect, at which a second direct update is blamed as well
SAME_LEVEL = 0.1  # median gap between levels: about half a lattice step, and 0.29 if independent
LARGEST_BLOCK = 30  # elements, for the hypotheses about a joint Normal draw


@dataclass(frozen=True)
class Diagnosis:
    """`levels` has the worst culprit's draws as conditional CDFs."""

    updates: dict[str, Update]
    causes: list[Cause] = field(default_factory=list)
    levels: Levels | None = None

    @property
    def culprits(self) -> list[str]:
        return [name for name, update in self.updates.items() if update.verdict == "differs"]


def acquittal(evidence: DensityEvidence) -> Diagnosis:
    """For draws in which no difference was found."""
    return Diagnosis({name: _passed(evidence, name) for name in evidence.variables})


def density_findings(evidence: DensityEvidence) -> tuple[Finding, ...]:
    """For when no reference shows the difference: each failing variable's clearest symptom."""
    found: list[Finding] = []
    for name in sorted(evidence.tests, key=lambda name: -evidence.tests[name].effect):
        tests = evidence.tests[name].tests
        strength = tests["difference"].abs() / tests["error"]
        # A shift or a wrong spread moves every other score too, so those two speak first.
        test = tests.loc[
            (strength * tests["symptom"].map({"location": 2, "spread": 1.5}).fillna(1)).idxmax()
        ]
        if evidence.p(name) < WRONG or not found:
            size, label = float(test["difference"]), evidence.label(name, test["element"])
            what = {
                "location": f"{abs(size):.2g} sd too {'high' if size > 0 else 'low'}",
                "spread": f"too {'wide' if size > 0 else 'narrow'}",
            }.get(test["symptom"], "of the wrong shape, or tied to it in the wrong way")
            symptom = test["symptom"] if test["symptom"] in ("location", "spread") else "shape"
            size = math.expm1(size / SPREAD_SLOPE) if symptom == "spread" else size
            text = f"{label}: given the rest of its row, {what}."
            found.append(Finding(label, symptom, size, min(1.0, evidence.p(name)), text))
    return tuple(found)


def _passed(evidence: DensityEvidence, name: str) -> Update:
    if name not in evidence.tests:
        return Update("inconclusive", np.nan, "it is too coarsely rounded, or too often on a bound")
    return Update("agrees", min(1.0, evidence.p(name)), "it follows its full conditional")


class Blame:
    """`ordered` says that the rows may be consecutive sweeps."""

    def __init__(
        self, evidence: DensityEvidence, level: float = WRONG, ordered: bool = True
    ) -> None:
        self.evidence, self.model = evidence, evidence.model
        self.level = max(level, WRONG)
        self.failing = [name for name in evidence.tests if evidence.p(name) < self.level]
        if not self.failing and evidence.least_p < LIKELIEST:
            self.level, self.failing = LIKELIEST, [min(evidence.tests, key=evidence.p)]
        self.updates = acquittal(evidence).updates
        self.sweep = sweep_order.Sweep(evidence, self.level, ordered)

    def diagnosis(self) -> Diagnosis:
        if len(self.failing) > 1 and (joint := self._joint()):
            return joint
        # An update that is right given the state that it saw is innocent, wherever the error went.
        cleared = [name for name in self.failing if self.sweep.seen(name)]
        for name in cleared:
            self._mark(name, "agrees", "it follows its conditional given the values that it saw")
        suspects = [name for name in self.failing if name not in cleared]
        if not suspects:
            return self._stale() if cleared else Diagnosis(self.updates)
        culprits = self._culprits(suspects, unthinned=bool(cleared))
        for name in suspects:
            if name in culprits:
                self._mark(name, "differs", "it does not follow its full conditional")
            else:
                self._mark(
                    name, "inconclusive", f"it is off too, perhaps only because {culprits[0]} is"
                )
        causes = [cause for name in culprits if (cause := self._own_cause(name))]
        # With several culprits, undoing one fault would not mend every difference.
        if len(causes) < len(culprits) or not all(cause.tested for cause in causes):
            causes = [replace(cause, tested=False) for cause in causes]
        return Diagnosis(self.updates, causes, self._levels(culprits[0]))

    def _mark(self, name: str, verdict: Verdict, note: str) -> None:
        state = self.sweep.seen(name) if verdict == "agrees" else None
        p = min(
            1.0, self.sweep.test(state).p * len(self.updates) if state else self.evidence.p(name)
        )
        self.updates[name] = Update(verdict, p, note)

    def _examine(self, name: str, lattice: Lattice, tilt: Array | float = 0.0) -> Uniformity:
        return self.evidence.variables[name].examine(lattice, self.evidence.slack[name], tilt)

    def _rejects(self, name: str) -> bool:
        return sweep_order.has_accept_step(self.evidence.variables[name])

    def _culprits(self, suspects: list[str], unthinned: bool) -> list[str]:
        """An error spreads, but fades as it goes; and a direct draw in a sweep has no excuse."""
        effects = {name: self.sweep.test(self.sweep.nearest(name)).effect for name in suspects}
        ranked = sorted(suspects, key=lambda name: -effects[name])
        direct = [name for name in ranked if not self._rejects(name)]
        if len(suspects) > 1 and direct and unthinned:
            return [name for name in direct if effects[name] >= RIVAL * effects[direct[0]]]
        # Variables that share no term cannot have passed an error to one another directly.
        apart = [x for x in ranked[1:] if x not in self.model.graph.neighbours(ranked[0])]
        return ranked[:1] + [x for x in apart if effects[x] >= RIVAL * effects[ranked[0]]]

    def _stale(self) -> Diagnosis:
        """Every update is right given what it saw, and yet the rows are wrong."""
        reads = self.sweep.stale_reads(self.failing)
        causes = []
        for reader, other, exchangeable in reads:
            whose = "its own other elements" if other == reader else other
            self._mark(reader, "differs", f"it reads {whose} from the sweep before")
            text = f"The update of {reader} matches once given {whose} from the sweep before."
            if exchangeable:
                text += f" If {reader} is updated first, it is {other} that reads an old {reader}."
            causes.append(Cause.shown(["stale-values"], text, reader))
        if not causes:
            for name in self.failing:
                self._mark(name, "inconclusive", "it fits only given some values of the row before")
            return Diagnosis(self.updates, [Cause.guess("stale-values")])
        return Diagnosis(self.updates, causes, self._levels(reads[0][0]))

    def _levels(self, name: str) -> Levels:
        lattice = self.evidence.variables[name].lattice
        uniforms = np.resize(self.evidence.variables[name].uniforms, lattice.own.shape)
        worst = self._examine(name, lattice).tests.sort_values("p")["element"].iloc[0]
        chosen = lattice.usable & ((lattice.elements == worst) | (worst < 0))
        return Levels(self.evidence.label(name, worst), lattice.levels(uniforms)[chosen])

    def _mending(
        self, found: list[Explanation], lattices: Mapping[str, Lattice]
    ) -> list[Explanation]:
        return [
            each
            for each in found
            if all(
                self._examine(name, x, each.tilt(name)).p * len(lattices) > MISFIT
                for name, x in lattices.items()
            )
        ]

    def _explained(
        self, found: list[Hypothesis], lattices: Mapping[str, Lattice]
    ) -> list[Explanation]:
        slowness = {name: self._slowness(name) for name in lattices}
        return self._mending(best_explanations(found, lattices, slowness), lattices)

    def _slowness(self, name: str) -> float:
        """Draws far off their conditional have scores that hardly vary, so the ESS caps it."""
        variable = self.evidence.variables[name]
        rows = len(variable.rows[name])
        return float(
            np.clip(self.evidence.tests[name].slowness, 1, max(1, 2 * rows / self.evidence.fit.ess))
        )

    def _joint(self) -> Diagnosis | None:
        """A wrong log density that every update shares."""
        lattices = {name: self.evidence.variables[name].lattice for name in self.evidence.tests}
        rejects = any(map(self._rejects, self.failing))
        with np.errstate(all="ignore"):
            found = list(hypotheses.of_terms(self.model, list(lattices.values()), rejects))
            states = {name: Seen(self.evidence.variables[name]) for name in lattices}
            found += observations.hypotheses(self.model, states, self.failing)
        found = [each for each in found if set(self.failing) <= set(each.directions)]
        if not (explanations := self._explained(found, lattices)):
            return None
        for name in self.failing:
            self._mark(name, "differs", "it follows a density with a wrong term")
        worst = max(self.failing, key=lambda name: self.evidence.tests[name].effect)
        return Diagnosis(self.updates, [as_cause(explanations, None)], self._levels(worst))

    def _own_cause(self, name: str) -> Cause | None:
        """A tested cause; or else as a guess, one that removes nearly all of the misfit."""
        log.info("Fitting explanations to the update of %s", name)
        likeliest, *others = self.sweep.states(name)
        plain = [x for x in others if x.sight == "new"][:3]
        others.sort(key=lambda seen: self.sweep.test(seen).effect)
        closest: tuple[float, Cause | None] = NEARLY, None
        for seen in {(x.old, x.sight): x for x in (likeliest, *plain, *others[:2])}.values():
            lattice, family = seen.lattice, family_of(seen.lattice)
            with np.errstate(all="ignore"):
                found = list(self._hypotheses(seen, family))
            best = best_explanations(found, {name: lattice}, {name: self._slowness(name)})
            preface = self._should_be(lattice, family)
            if self._shares_noise(lattice):
                text = f"The elements of {name} lie at the same point of their conditionals."
                return Cause.shown(["shared-noise"], text, name)
            if mending := self._mending(best, {name: lattice}) or self._of_one_element(
                found, lattice
            ):
                return as_cause(self._or_hastings(mending, name), name, preface)
            if best:
                left = self._examine(name, lattice, best[0].tilt(name)).effect
                if (share := left / max(self.sweep.test(seen).effect, 1e-9)) < closest[0]:
                    closest = share, as_guess(self._or_hastings(best, name), name, preface)
        return closest[1]

    def _shares_noise(self, lattice: Lattice) -> bool:
        levels = lattice.levels(np.full(lattice.own.shape, 0.5))[lattice.usable.all(axis=1)]
        if lattice.discrete or min(levels.shape) < 2:
            return False
        if abs(np.mean(np.abs(levels - 0.5) < 0.25) - 0.5) > 0.1:  # each alone must look right
            return False
        return bool(np.median(np.abs(levels - levels[:, :1])[:, 1:]) < SAME_LEVEL)

    def _or_hastings(self, found: list[Explanation], name: str) -> list[Explanation]:
        """Behind an accept step, a wrong Hastings ratio gives a power, or a tilt of any size."""
        if not self._rejects(name):
            return found
        return [
            replace(x, faults=("hastings", *x.faults))
            if "shape" in x.faults or x.size not in x.hypothesis.named
            else x
            for x in found
        ]

    def _hypotheses(self, seen: Seen, family: Family | None) -> Iterator[Hypothesis]:
        lattice, rejects = seen.lattice, self._rejects(seen.lattice.name)
        own = slips.of_conditional(self.model, lattice, family)
        terms = hypotheses.of_terms(self.model, [lattice], rejects)
        yield from (*terms, *own) if rejects or not family else (*own, *terms)
        conditional = seen.variable.conditional
        block = (
            conditional.interacts
            and lattice.own.shape[1] == conditional.start.size <= LARGEST_BLOCK
        )
        if family and family.name == "Normal" and block and seen.sight == "new":
            with suppress(np.linalg.LinAlgError):
                precision = conditional.precision(seen.values, lattice)
                yield from slips.of_block(lattice, family, precision, lattice.drawn(lattice.t))
        yield from observations.hypotheses(self.model, {lattice.name: seen}, [lattice.name])

    def _of_one_element(self, found: list[Hypothesis], lattice: Lattice) -> list[Explanation]:
        """The same slips, in the worst element alone."""
        tests = self._examine(lattice.name, lattice).tests.query("element >= 0")
        if lattice.own.shape[1] == 1 or lattice.x is None:
            return []
        element = int(tests["element"].loc[(tests["difference"].abs() / tests["error"]).idxmax()])
        within, label = lattice.elements == element, self.evidence.label(lattice.name, element)
        alone = [
            replace(x, directions={lattice.name: np.where(within, x.directions[lattice.name], 0)})
            for x in found
            if lattice.name in x.directions
        ]
        explanations = self._explained(alone, {lattice.name: lattice})
        return [replace(x, text=f"{x.text[:-1]}, for {label} alone.") for x in explanations]

    def _should_be(self, lattice: Lattice, family: Family | None) -> str:
        """The derived conditional in symbols, or else the family's typical parameters."""
        from truedraw.samplers import derive

        with suppress(NotApplicableError):
            derived = derive(self.model).conditionals[lattice.name]
            if derived.family:
                formulas = ", ".join(f"{title} {x}" for title, x in derived.parameters.items())
                return f"{derived.subject} given the rest should be {derived.family}({formulas})."
        if family is None:
            return ""
        first, second = (x[lattice.usable] for x in family.totals)
        parameters = {
            "Normal": {"mean": first / second, "sd": second**-0.5},
            "Gamma": {"shape": first, "rate": second},
            "Beta": {"first shape": first, "second shape": second},
        }[family.name]
        values = ", ".join(
            f"{title} {'about ' * bool(np.ptp(x) > 1e-3 * np.abs(x).max())}{np.median(x):.4g}"
            for title, x in parameters.items()
        )
        subject = POWERS[family.power].format(lattice.name)
        return f"{subject} given the rest should be {family.name}({values})."
