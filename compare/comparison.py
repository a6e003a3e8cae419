"""Every sampler that applies, beside PyMC and the closed form."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from truedraw import samplers as library
from truedraw.models import Model, NotApplicableError, checks, memory
from truedraw.models.aliases import Array, Seed
from truedraw.models.layout import stored
from truedraw.models.wrapping import as_model
from truedraw.samplers.names import METHODS
from truedraw.samplers.registry import algebra, rival_proposals
from truedraw.samplers.runtime import starts
from truedraw.samplers.runtime.mixing import unwarned

from .draws.forms import DrawSource
from .judging import Candidate, judge_twice_if_need_be, paths_in
from .reports.report import Report
from .verdicts.results import STARTS
from .verdicts.sensitivity import needed_ess, round_up
from .verdicts.settings import Settings
from .verdicts.vetting import ReferenceSet, log

MOST_WORK = 1.5e9  # single updates of a value in one sampler's run: some tens of seconds
JUDGING_WORK = 20  # what judging a value costs, in the same unit
MOST_VALUES = 2e7  # past this a longer run is thinned, to bound memory


def side_by_side(
    model: Any,
    fits: Mapping[str, DrawSource] | None = None,
    *,
    reference: Literal["pymc", "exact"] | None = None,
    draws: int | None = None,
    chains: int = 4,
    rng: Seed = None,
    prob: float = 0.9,
    alpha: float = 0.001,
    tolerance: float = 0.2,
    samplers: Sequence[str] | None = None,
    proposal: str | None = None,
    step: Any = None,
    tune: int | None = None,
    init: Any = None,
    progressbar: bool = False,
) -> Report:
    """Judge fits of a built-in model or a `pm.Model` against PyMC and any closed form.

    Without `fits` it runs every sampler that applies, or those in `samplers`, passing on
    `proposal`, `step` (which implies the random walk), `tune` and `init`. Unless `draws` is given
    it lengthens each run, on ESS alone and within a budget of work, until it can be judged.
    `reference` picks one reference alone.

    >>> from truedraw.models import Normal
    >>> side_by_side(Normal(Normal.example()), reference="exact", rng=1).verdict
    'agrees'
    """
    settings = Settings(alpha, tolerance, prob)
    model = as_model(model)
    if reference not in (None, "pymc", "exact"):
        raise ValueError(f"reference must be 'pymc', 'exact' or None; got {reference!r}")
    if step is not None:
        if (proposal := proposal or "random-walk") != "random-walk":
            raise ValueError(f"step applies only to the random-walk proposal; got {proposal!r}")
        step = checks.vector("step", step).squeeze().tolist()
    rng = checks.repeatable(rng)
    pymc_rng, *streams = checks.generator(rng).spawn(1 + len(METHODS))
    references = ReferenceSet.for_model(model, closed_form=reference != "pymc")
    if reference == "exact" and not references.trusted:
        raise ValueError(f"{references.title} has no closed form; use the reference 'pymc'")

    goal = needed_ess(references.layout.size, alpha / 8, tolerance)
    goal *= 3 if references.layout.size <= 20 else 1.2
    goal *= 1 if references.trusted else 2  # PyMC's own error then takes half the room
    skipped: list[str] = []
    if fits is None:
        plan = _Plan(model, references, prob, goal, draws, chains, tune, init, progressbar)
        candidates = {}
        for method in _methods(model, samplers, skipped):
            stream = streams[METHODS.index(method)]
            for name, options in _variants(model, method, proposal, step).items():
                log.info("Running %s", name)
                candidates[name] = plan.run(method, options, stream)
        if proposal and "metropolis" not in candidates:
            raise ValueError(f"the proposal {proposal!r} is for metropolis, which is not being run")
    else:
        if not isinstance(fits, Mapping) or not fits:
            raise TypeError(
                "fits must be a dict from names to draws, such as {'mine': 'draws.csv'}"
            )
        if taken := {"pymc", "exact", "derived"} & set(fits):
            raise ValueError(f"the name {taken.pop()!r} belongs to a reference; rename that fit")
        candidates = {str(name): Candidate.of(fit, references, prob) for name, fit in fits.items()}
    near = next(iter(candidates.values())).fit
    if reference != "exact":
        longest = max(candidate.fit.ess for candidate in candidates.values())
        alone = not references.trusted and references.layout.size <= 20
        ess = max(goal, min(longest, 40_000)) if alone else min(goal, 4000)
        references.admit_sampled(ess, settings, pymc_rng, near, alone=reference == "pymc")
    references.notes[:0] = skipped
    sampled = fits is None or reference != "exact"
    details = {"seed": checks.seed_number(rng) if sampled else None}
    details |= {"step": step} if step is not None and fits is None else {}
    return judge_twice_if_need_be(
        references, near, pymc_rng, candidates, settings, details, paths_in(*(fits or {}).values())
    )


def _methods(model: Model, chosen: Sequence[str] | None, skipped: list[str]) -> list[str]:
    """The samplers to run. Why others cannot is added to `skipped`."""
    obstacles = library.methods(model)
    names = list(obstacles) if chosen is None else [chosen] if isinstance(chosen, str) else chosen
    usable = [name for name, obstacle in obstacles.items() if obstacle is None]
    for name in names:
        if name not in METHODS:
            raise ValueError(f"there is no sampler {name!r}; choose from {', '.join(METHODS)}")
        if name not in usable:
            why = obstacles.get(name) or "it does not apply to this model"
            skipped.append(f"{name} was not run: {why}.")
    if not (running := [name for name in usable if name in names]):
        others = f"Use {' or '.join(usable)}." if usable else "No sampler applies."
        raise NotApplicableError(" ".join([*skipped, others]))
    return running


def _variants(
    model: Model, method: str, proposal: str | None, step: Any
) -> dict[str, dict[str, Any]]:
    if method != "metropolis":
        return {method: {}}
    if proposal:
        return {method: {"proposal": proposal, "step": step}}
    return {method: {}} | {name: {"proposal": name} for name in rival_proposals(model)}


@dataclass(frozen=True)
class _Plan:
    """How our own samplers are run: until they have `goal` effective draws, if `draws` is None."""

    model: Model
    references: ReferenceSet
    prob: float
    goal: float
    draws: int | None
    chains: int
    tune: int | None
    init: Any
    progressbar: bool

    def _cavi_starts(self) -> Any:
        if self.init is None:
            return 4
        family, layout = algebra(self.model, "cavi"), self.model.layout
        if family.start_at is None:
            self.references.notes.append(
                "cavi took its own starts, as its factors are not set by init."
            )
            return 4
        distinct = {row.tobytes(): row for row in self._starts()}.values()
        return [family.start_at(layout.split(row)) for row in distinct]

    def _starts(self) -> Array:
        """A row for each chain, with NaN for what `init` leaves open."""
        layout = self.model.layout
        given = starts.per_chain(self.init, self.chains, layout)
        return np.array([starts.overlay(layout, np.full(layout.size, np.nan), x) for x in given])

    def run(self, method: str, options: dict[str, Any], rng: np.random.Generator) -> Candidate:
        if method == "cavi":
            with unwarned():
                fit = library.cavi(self.model, starts=self._cavi_starts(), rng=rng)
            return replace(Candidate.of(fit, self.references, self.prob), audited=False)
        options = options | {"chains": self.chains, "progressbar": self.progressbar}
        if method != "rejection":
            options |= {"tune": self.tune, "init": self.init}
        width = checks.whole("chains", self.chains) * self.references.layout.size
        draws = self.draws
        if draws is None:
            draws = round_up(max(1000, min(1.25 * self.goal / self.chains, MOST_VALUES / width)))
        # Judging holds several copies of the draws, so that is the size to refuse before sampling.
        memory.require_memory(5 * width * checks.whole("draws", draws), f"{draws:,} draws a chain")
        spent, size = 0.0, self.references.layout.size
        data = 0 if self.model.aids() else sum(x.size for x in self.model.data.values())
        while True:
            seed = int(rng.integers(2**63))
            with unwarned():
                tree = getattr(library, method)(self.model, draws=draws, rng=seed, **options)
            if options.get("init") is not None:  # a trace can then begin where its chain did
                layout = self.model.layout
                tree[STARTS] = stored(layout.dataset(layout.split(self._starts()[:, None])))
            candidate = Candidate.of(tree, self.references, self.prob)
            attrs = tree["posterior"].attrs
            steps = self.chains * attrs.get("thin", 1) * (size + data + 10)
            work, warm_up = draws * (steps + JUDGING_WORK * width), attrs["tuning_steps"] * steps
            spent += work + warm_up
            wanted = min(1.3 * self.goal / candidate.fit.ess, 30)
            growth = min(wanted, (MOST_WORK - spent - warm_up) / work)
            # A run that the budget cannot bring near the goal would only waste it.
            hopeless = growth < wanted / 2.5
            if self.draws is not None or candidate.fit.ess >= self.goal or hopeless or growth < 1.2:
                return candidate
            thinning = math.ceil(growth * draws * width / MOST_VALUES)
            if thinning > 1 and "thin" not in attrs:
                return candidate
            draws = round_up(growth * draws / thinning)
            if thinning > 1:
                options["thin"] = attrs["thin"] * thinning
