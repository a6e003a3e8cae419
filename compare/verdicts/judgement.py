"""A verdict, with what it rests on."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import pandas as pd

from .causes import Cause
from .findings import Finding

type Verdict = Literal["agrees", "differs", "inconclusive", "approximate"]
_EVIDENCE = ["subject", "symptom", "difference", "error", "p", "detectable", "reference"]


@dataclass(frozen=True)
class Judgement:
    """One fit's verdict, with its `reason` in a sentence or two.

    `detectable` holds the errors in location (sds), spread (a fraction) and correlation that would
    be found nine times in ten. `more_draws` is how many more, in all, a verdict needs.
    `updates` has a verdict on each variable, if they were tested against the model's density.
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
    updates: dict[str, Verdict] = field(default_factory=dict)

    def lines(self) -> list[str]:
        """The reason, then the findings and likely causes."""
        tested = [cause for cause in self.causes if cause.tested]
        causes = [f"Likely cause {i}: {cause.text}" for i, cause in enumerate(tested, 1)]
        causes += [f"A guess, untested: {x.text}" for x in self.causes if not x.tested]
        return [self.reason, *(finding.text for finding in self.findings[:6]), *causes]

    def to_dict(self) -> dict[str, Any]:
        return {
            "reason": self.reason,
            "findings": list(map(asdict, self.findings)),
            "causes": list(map(asdict, self.causes)),
            "detectable": self.detectable,
            "more_draws": self.more_draws,
            "updates": self.updates,
        }


def worst(verdicts: Sequence[Verdict]) -> Verdict:
    order: tuple[Verdict, ...] = "differs", "inconclusive", "agrees", "approximate"
    return next((verdict for verdict in order if verdict in verdicts), "inconclusive")
