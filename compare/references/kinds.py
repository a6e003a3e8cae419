"""What draws are judged against: a closed form, a distribution, PyMC or other draws."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from truedraw.models import Exact, Layout, Model, laws
from truedraw.models.aliases import Size, Values

from ..draws import diagnostics
from ..draws.fits import Fit
from ..draws.forms import Draws
from .runs import divergence_problem

OTHER_DRAWS = "the other draws"  # the title of a sampled reference that the user gave


@dataclass(frozen=True)
class ExactReference:
    exact: Exact
    name: str = "exact"
    title: str = "the closed form"
    derived: frozenset[str] = frozenset()
    assumes_independence: bool = False  # it was given as marginals alone
    ess = math.inf

    def summary(self, layout: Layout, prob: float) -> pd.DataFrame:
        if self.exact.marginals:
            return diagnostics.summarise_laws(self.exact.marginals, layout, prob)
        draws = Draws.of(self.exact.sample((1, 100_000), np.random.default_rng(0)), layout)
        return diagnostics.summarise(draws, prob).drop(columns=diagnostics.COLUMNS[4:])


@dataclass(frozen=True)
class SampledReference:
    fit: Fit
    name: str
    title: str
    least_ess: float = 100

    @property
    def ess(self) -> float:
        return self.fit.ess

    def summary(self, layout: Layout, prob: float) -> pd.DataFrame:
        own = self.fit.draws.layout
        rows = layout.join(own.split(np.arange(own.size))).astype(int)
        return self.fit.summary.iloc[rows].set_axis(layout.labels())

    def problems(self) -> list[str]:
        """A reference must pass its own diagnostics before it is trusted."""
        diverged = divergence_problem(self.fit.tree)
        odd = self.fit.odd_chain
        others = [odd and odd.problem, diverged]
        return self.fit.problems(self.least_ess) + [each for each in others if each]


type Reference = ExactReference | SampledReference


def closed_form(model: Model | None) -> ExactReference | None:
    exact = model.closed_form() if model else None
    return ExactReference(exact, derived=model.derived) if model and exact else None


def is_distribution(reference: object) -> bool:
    """One, or a dict of them."""
    if isinstance(reference, Mapping):
        return bool(reference) and all(map(is_distribution, reference.values()))
    return laws.is_distribution(reference)


def from_distribution(reference: Any, name: str) -> ExactReference:
    """A SciPy distribution of the variable `name`, or a dict of independent ones."""
    given = reference if isinstance(reference, Mapping) else {name: reference}
    given = {key: laws.as_law(law) for key, law in given.items()}
    univariate = all(map(laws.is_univariate, given.values()))
    try:
        trial = {
            key: laws.draw(law, (1, 2), np.random.default_rng(0)) for key, law in given.items()
        }
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"the reference needs valid parameters, as in stats.gamma(2, scale=3): {error}"
        ) from None

    def sample(size: Size, rng: np.random.Generator) -> Values:
        return {key: laws.draw(law, size, rng) for key, law in given.items()}

    layout = Layout({key: value.shape[2:] for key, value in trial.items()})
    bounds = {key: laws.bounds(law, layout.shapes[key]) for key, law in given.items()}
    exact = Exact(layout, given if univariate else {}, sample, bounds=bounds)
    apart = len(given) > 1 or (univariate and layout.size > 1)
    return ExactReference(exact, title="the distribution", assumes_independence=apart)
