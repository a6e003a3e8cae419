"""A report's draws and laws, as its plots need them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from truedraw.models.aliases import Array
from truedraw.models.layout import as_named

from ..verdicts.outcome import Outcome
from ..verdicts.results import STARTS, FitResult
from . import figures
from .figures import Figure, thinned
from .look import colours

MOST_PANELS, WORST_PANELS = 6, 3  # parameters: all up to the first, else the second


class View:
    """The parameters that a report shows, and each result's draws or law for them."""

    def __init__(self, report: Outcome) -> None:
        size = report.layout.size
        self.report, self.colours = report, colours(report)
        self.labels = report.worst_parameters(size if size <= MOST_PANELS else WORST_PANELS)
        shapes = report.layout.shapes.items()
        elements = ((name, index) for name, shape in shapes for index in np.ndindex(shape))
        self.elements = dict(zip(report.layout.labels(), elements, strict=True))
        # The closed form is drawn last, on top.
        self.results = dict(sorted(report.results.items(), key=lambda item: item[0] == "exact"))
        self.chained = {
            name: result
            for name, result in report.results.items()
            if result.fit and not result.approximate
        }
        self.base = report.results[report.base or next(iter(report.results))]

    def having(self, label: str) -> Iterator[tuple[str, FitResult]]:
        return ((name, e) for name, e in self.results.items() if label in e.summary.index)

    def legend(self, fig: Figure, *without: str) -> None:
        figures.legend(fig, {n: self.colours[n] for n in self.report.results if n not in without})

    def chains(self, result: FitResult, label: str, warmup: bool = False) -> Array:
        draws = result.fit and (result.fit.warmup if warmup else result.fit.draws)
        if not draws or label not in (labels := draws.layout.labels()):
            return np.empty((0, 0))
        values = draws.values[labels.index(label)]
        return np.where(np.isfinite(values), values, np.nan)

    def run(self, result: FitResult, label: str) -> tuple[Array, int]:
        """The chains from their first draw, and the length of their warm-up."""
        kept, early = self.chains(result, label), self.chains(result, label, warmup=True)
        return (np.hstack([early, kept]), early.shape[1]) if len(early) == len(kept) else (kept, 0)

    def starts(self, result: FitResult, label: str) -> Array:
        """Each chain's starting value, or NaN where it was not recorded."""
        name, index = self.elements[label]
        unknown = np.full(len(self.chains(result, label)), np.nan)
        if not result.fit or STARTS not in result.fit.tree.children:
            return unknown
        given = as_named(result.fit.tree[STARTS].to_dataset())
        return np.array([x[0][index] for x in given[name].values]) if name in given else unknown

    def finite(self, result: FitResult, label: str) -> Array:
        values = self.chains(result, label).ravel()
        return values[~np.isnan(values)]

    def law(self, result: FitResult, label: str, method: str, at: Array) -> Array | None:
        """One element's density or quantiles, if the result knows them exactly."""
        name, index = self.elements[label]
        law: Any = (result.laws or {}).get(name)
        if not hasattr(law, method):
            return None
        if not hasattr(law, "dist"):
            return np.asarray(getattr(law, method)(at.reshape(-1, *[1] * len(index)))[:, *index])

        def own(parameter: Any) -> Any:  # evaluating every element's law would be slow
            return np.broadcast_to(parameter, self.report.layout.shapes[name])[index]

        keywords = {key: own(value) for key, value in law.kwds.items()}
        return np.asarray(getattr(law.dist, method)(at, *map(own, law.args), **keywords))

    def quantiles(self, result: FitResult, label: str, levels: Array) -> Array:
        if (known := self.law(result, label, "ppf", levels)) is not None:
            return known
        values = self.finite(result, label)
        return np.quantile(thinned(values, 200_000), levels) if values.size else levels * np.nan

    def limits(self, label: str) -> tuple[float, float]:
        """A range that holds the bulk of every fit, and little of a heavy tail."""
        ends = []
        for _, result in self.having(label):
            q = self.quantiles(result, label, np.array([0.001, 0.16, 0.84, 0.999]))
            reach = 3 * (q[2] - q[1]) or np.inf
            ends += [max(q[0], q[1] - reach), min(q[3], q[2] + reach)]
        ends = [end for end in ends if np.isfinite(end)] or [0.0]
        low, high = min(ends), max(ends)
        least = 1e-12 * abs(low) or 1.0
        return (
            (low, high) if high - low > 1e-13 * abs(low) + 1e-280 else (low - least, high + least)
        )
