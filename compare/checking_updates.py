"""A verdict on a Gibbs sampler's update functions, with no chain run."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from truedraw.models import Model, as_model, checks
from truedraw.models.aliases import Array, Seed, Values
from truedraw.samplers.interfaces import Conditionals, names_in, update_label

from .draws.fits import Fit
from .draws.forms import Draws
from .evidence import replay
from .evidence.density import DensityEvidence
from .reports.documents import Card, Document, Heading, Notes, Part
from .reports.output import SCHEMA_VERSION
from .reports.text import updates_table
from .verdicts.blame import Blame, density_findings
from .verdicts.causes import Cause, Movement, guesses
from .verdicts.judgement import Judgement, Update, Verdict, worst

type Step = Callable[[np.random.Generator, dict[str, Any]], Mapping[str, Any]]

REPEATS = 4  # of a step that keeps its variable's law, so that an error builds up
SETTLING, CONFIRMING = 6, 40  # sweeps that bring such a step's starts to their conditional


@dataclass(frozen=True, repr=False)
class UpdateCheck(Document):
    """The result of `check_updates`."""

    model: Model
    judgement: Judgement
    alpha: float
    seed: int | None

    @property
    def verdict(self) -> Verdict:
        return self.judgement.verdict

    @property
    def updates(self) -> dict[str, Verdict]:
        """A verdict for each variable that the functions update."""
        return self.judgement.updates

    @property
    def causes(self) -> list[Cause]:
        return list(self.judgement.causes)

    def parts(self, illustrated: bool) -> list[Part]:
        seed = [] if self.seed is None else [f"The seed was {self.seed}."]
        return [
            Heading(
                f"Verdict: {self.verdict}.", [f"Model: {self.model!r}", *self.preface], self.verdict
            ),
            Card("updates", self.verdict, self.judgement.lines()),
            updates_table("Updates", self.judgement),
            Notes("Settings", [*seed, f"alpha is {self.alpha:g}."]),
        ]

    def to_dict(self) -> dict[str, Any]:
        about = {
            "schema_version": SCHEMA_VERSION,
            "verdict": self.verdict,
            "model": repr(self.model),
        }
        return (
            about
            | {"settings": {"alpha": self.alpha, "seed": self.seed}}
            | self.judgement.to_dict()
        )

    def to_frame(self) -> pd.DataFrame:
        tests = self.judgement.update_tests
        return pd.DataFrame([{"variable": name, **vars(each)} for name, each in tests.items()])


def check_updates(
    updates: Mapping[Any, Callable[..., Any]] | Conditionals,
    model: Any,
    *,
    draws: int = 4000,
    alpha: float = 0.001,
    rng: Seed = None,
) -> UpdateCheck:
    """Test each of the functions that `gibbs` takes against the model's own density.

    Each is called `draws` times, at several plausible values of the other variables. A direct draw
    must follow its full conditional, and a Metropolis step must preserve it, so poor mixing can
    raise no alarm. Updates of variables that the model lacks, such as latent ones, are run before
    those that read them.

    >>> from truedraw.models import Normal
    >>> model = Normal([1.0, 2.0, 6.0])
    >>> wrong = {"mu": lambda rng, s: rng.normal(3, s["sigma2"] / 3)}
    >>> result = check_updates(wrong, model, rng=1)
    >>> result.updates, result.causes[0].fault
    ({'mu': 'differs'}, 'variance-sd')
    """
    model, rng = as_model(model), checks.repeatable(rng)
    alpha, draws = (
        checks.between("alpha", alpha, 1e-30, 0.5 + 1e-9),
        checks.whole("draws", draws, 400),
    )
    steps, generator = _steps(updates), checks.generator(rng)
    free = model.graph.free
    tested = [key for key in steps if not free.keys().isdisjoint(names_in(key))]
    if not tested:
        raise ValueError(
            f"the updates are of {', '.join(map(update_label, steps))}, but the model's free "
            f"variables are {', '.join(free)}"
        )
    with np.errstate(all="ignore"):
        states = replay.plausible_states(model, generator)
        rows = {name: np.resize(x, (draws, *x.shape[1:])) for name, x in states.items()}
        bench = _Bench(model, steps, rows, alpha / len(tested), generator)
        found = [bench.judge(key) for key in tested]
    verdict = worst([each.verdict for each in found])
    reason = {
        "agrees": f"Each function keeps to its full conditional, in {draws:,} calls.",
        "differs": "A function does not keep to its full conditional.",
    }.get(verdict, "No function was found wrong, but not all could be tested.")
    judgement = Judgement(
        verdict,
        reason,
        tuple(x for each in found for x in each.findings),
        tuple(x for each in found for x in each.causes),
        update_tests={name: x for each in found for name, x in each.update_tests.items()},
    )
    return UpdateCheck(model, judgement, alpha, checks.seed_number(rng))


def _steps(updates: Any) -> dict[Any, Step]:
    """Each update as a function from a state to the new values."""

    def of_record(key: Any) -> Step:
        return lambda rng, state: {
            x: v for x, v in updates.run(key, rng, state).items() if x in names_in(key)
        }

    def of_function(key: Any, function: Any) -> Step:
        plain = getattr(function, "py_func", function)
        if isinstance(key, tuple):
            return lambda rng, state: dict(zip(key, plain(rng, state), strict=True))
        return lambda rng, state: {key: plain(rng, state)}

    if isinstance(updates, Conditionals):
        return {key: of_record(key) for key in updates.updates}
    if not isinstance(updates, Mapping) or not updates or not all(map(callable, updates.values())):
        raise TypeError("updates must be a dict from names to functions of (rng, state)")
    return {key: of_function(key, function) for key, function in updates.items()}


@dataclass(frozen=True)
class _Bench:
    """`rows` repeat a few plausible states, and `level` is each update's share of alpha."""

    model: Model
    steps: dict[Any, Step]
    rows: Values
    level: float
    rng: np.random.Generator

    def judge(self, key: Any) -> Judgement:
        found = self._judge([key])
        keys = list(self.steps)
        # A collapsed update is right only once what it integrated out has been redrawn.
        for last in range(keys.index(key) + 1, len(keys) * (found.verdict == "differs")):
            group = keys[keys.index(key) : last + 1]
            if self._ignores(key, self._free(group[1:])) and self._judge(group).verdict == "agrees":
                note = f"it is right together with the update of {update_label(keys[last])}"
                tests = {x: Update("agrees", np.nan, note) for x in self._free([key])}
                return Judgement("agrees", "", update_tests=tests)
        return found

    def _free(self, keys: list[Any]) -> list[str]:
        return [x for key in keys for x in names_in(key) if x in self.model.graph.free]

    def _judge(self, keys: list[Any]) -> Judgement:
        names, rows = self._free(keys), self.rows
        direct = len(keys) == 1 and self._ignores(keys[0], names)
        # A step's starts must follow the conditional. If it fails, they are settled for longer.
        for sweeps in (0,) if direct else (SETTLING, CONFIRMING):
            for stretch in (sweeps // 3, sweeps - sweeps // 3) if sweeps else ():
                conditionals = replay.conditionals_of(self.model, rows, names)
                rows = replay.swept(conditionals, rows, stretch, self.rng)
            after = self._applied(keys, rows, 1 if direct else REPEATS, self.rng)
            if undefined := [x for x in names if not np.isfinite(after[x]).all()]:
                return _alone("differs", undefined, "it returns NaN or infinity")
            if still := [x for x in names if np.array_equal(after[x], rows[x])]:
                return _alone("inconclusive", still, "it never moves, which preserves anything")
            layout = self.model.layout.only(after)
            fit = Fit.of(Draws.of({name: x[None] for name, x in after.items()}, layout))
            evidence = DensityEvidence(self.model, fit, only=names, before=rows)
            if evidence.least_p >= self.level:
                break
        if evidence.impossible:
            return _alone("differs", names, evidence.impossible[0].text)
        blame = Blame(evidence, self.level, ordered=False)
        if evidence.least_p >= self.level:
            verdict = worst([each.verdict for each in blame.updates.values()])
            return Judgement(verdict, "", update_tests=blame.updates)
        diagnosis, findings = blame.diagnosis(), density_findings(evidence)
        chain = Movement(
            rejects=not direct, independent=True, positive=bool(after[names[0]].min() > 0)
        )
        causes = diagnosis.causes or guesses(findings, chain, next(iter(diagnosis.culprits), None))
        return Judgement("differs", "", findings, tuple(causes), update_tests=diagnosis.updates)

    def _ignores(self, key: Any, names: list[str]) -> bool:
        """Whether an update gives the same values whatever these variables were."""
        few = {name: x[: replay.STATES] for name, x in self.rows.items()}
        others = few | {name: np.roll(few[name], 1, axis=0) for name in names}
        if any(np.array_equal(few[name], others[name]) for name in names):
            return False
        first, second = (
            self._applied([key], x, 1, np.random.default_rng(0)) for x in (few, others)
        )
        return all(np.allclose(first[x], second[x], rtol=1e-9, atol=0) for x in self._free([key]))

    def _applied(
        self, keys: list[Any], rows: Values, times: int, rng: np.random.Generator
    ) -> dict[str, Array]:
        layout, graph = self.model.layout, self.model.graph
        latent = [x for x in self.steps if layout.shapes.keys().isdisjoint(names_in(x))]
        typed = {
            x: v.astype(int if x in layout.integers else float)
            for x, v in graph.completed(rows).items()
        }
        after = {name: np.array(rows[name], dtype=float) for name in graph.free}
        for row in range(len(next(iter(after.values())))):
            state = {name: copy.copy(x[row]) for name, x in typed.items()}
            for key in [*latent, *keys] * times:
                try:
                    state |= self.steps[key](rng, state)
                except KeyError as error:
                    raise ValueError(
                        f"the update of {update_label(key)} reads {error}, which is neither a "
                        "variable of the model nor drawn by another update before it"
                    ) from None
            for name in self._free(keys):
                if np.size(state[name]) != after[name][row].size:
                    raise ValueError(
                        f"the update of {name} must give the shape {layout.shapes[name]}; got "
                        f"{np.shape(state[name])}"
                    )
                after[name][row] = np.reshape(state[name], layout.shapes[name])
        return after


def _alone(verdict: Verdict, names: list[str], note: str) -> Judgement:
    p = 0.0 if verdict == "differs" else np.nan
    return Judgement(verdict, "", update_tests=dict.fromkeys(names, Update(verdict, p, note)))
