"""A verdict, with what it rests on."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import pandas as pd

from truedraw.models.aliases import Array

from .causes import Cause
from .findings import Finding

type Verdict = Literal["agrees", "differs", "inconclusive", "approximate"]
_EVIDENCE = ["subject", "symptom", "difference", "error", "p", "detectable", "reference"]


@dataclass(frozen=True)
class Update:
    """One variable's verdict against its full conditional, with its corrected p-value."""

    verdict: Verdict
    p: float
    note: str


@dataclass(frozen=True)
class Levels:
    """The conditional CDF at each draw of one variable or element."""

    label: str
    values: Array


@dataclass(frozen=True)
class Judgement:
    """One fit's verdict, with its `reason` in a sentence or two.

    `detectable` holds the errors in location (sds), spread (a fraction) and correlation that would
    be found nine times in ten. `more_draws` is how many more, in all, a verdict needs.
    `levels` are those of the worst update.
    """

    verdict: Verdict
    reason: str
    findings: tuple[Finding, ...] = ()
    causes: tuple[Cause, ...] = ()
    detectable: dict[str, float] = field(default_factory=dict)
    more_draws: int | None = None
    evidence: pd.DataFrame = field(
        default_factory=lambda: pd.DataFrame(columns=_EVIDENCE), repr=False
    )
    update_tests: dict[str, Update] = field(default_factory=dict, repr=False)
    levels: Levels | None = field(default=None, repr=False)

    @property
    def updates(self) -> dict[str, Verdict]:
        """Each variable's verdict, if they were tested against the model's density."""
        return {name: update.verdict for name, update in self.update_tests.items()}

    def _blame(self) -> list[str]:
        def having(verdict: Verdict) -> list[str]:
            return [name for name, each in self.updates.items() if each == verdict]

        if not (wrong := having("differs")):
            every = self.verdict == "differs" and self.updates and not having("inconclusive")
            return ["Every variable follows its full conditional."] if every else []
        text = f"The update of {wrong[0]} is wrong."
        if wrong[1:]:
            text = f"The updates of {in_words(wrong)} are wrong."
        if right := having("agrees"):
            text += (
                f" Those of {in_words(right)} are right."
                if right[1:]
                else f" That of {right[0]} is right."
            )
        if unclear := having("inconclusive"):
            text += f" It cannot be told for {in_words(unclear)}."
        return [text]

    def lines(self) -> list[str]:
        """The reason, then the findings and likely causes."""
        tested = [cause for cause in self.causes if cause.tested]
        causes = [f"Likely cause {i}: {cause.text}" for i, cause in enumerate(tested, 1)]
        causes += [f"A guess, untested: {x.text}" for x in self.causes if not x.tested]
        findings = [finding.text for finding in self.findings[:6]]
        if blame := self._blame():  # the symptoms then matter less
            return [self.reason, *blame, *causes, *findings[:3]]
        return [self.reason, *findings, *causes]

    def to_dict(self) -> dict[str, Any]:
        return {
            "reason": self.reason,
            "findings": list(map(asdict, self.findings)),
            "causes": list(map(asdict, self.causes)),
            "detectable": self.detectable,
            "more_draws": self.more_draws,
            "updates": self.updates,
        }


def in_words(names: Sequence[str], word: str = "and", most: int = 8) -> str:
    shown = [*names[: most - 1], f"{len(names) - most + 1} more"] if len(names) > most else names
    return f" {word} ".join([", ".join(shown[:-1]), shown[-1]] if shown[1:] else shown)


def worst(verdicts: Sequence[Verdict]) -> Verdict:
    order: tuple[Verdict, ...] = "differs", "inconclusive", "agrees", "approximate"
    return next((verdict for verdict in order if verdict in verdicts), "inconclusive")
