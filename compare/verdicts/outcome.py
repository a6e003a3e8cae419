"""All that `check` and `side_by_side` found, before any of it is presented."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from truedraw.models import Layout, Model

from ..draws.diagnostics import COLUMNS
from .causes import Cause
from .findings import Finding, distances
from .judgement import Judgement, Verdict, worst
from .results import FitResult
from .settings import Settings


@dataclass(frozen=True, repr=False)
class Outcome:
    """Fits beside their references, with a verdict on each.

    `base` names the sharpest reference, which tables, plots and findings all measure from, and
    `absent` marks the means and sds that do not exist.
    """

    title: str
    model: Model | None
    layout: Layout
    results: Mapping[str, FitResult]
    base: str | None
    absent: pd.DataFrame | None
    notes: list[str]
    settings: Settings
    details: Mapping[str, Any]
    files: Mapping[str, list[str]]  # that each fit was read from, as they were given

    @property
    def judgements(self) -> dict[str, Judgement]:
        """Each fit's verdict, with its reason, findings, causes and sensitivity."""
        return {name: result.judgement for name, result in self.results.items() if result.judgement}

    @property
    def verdict(self) -> Verdict:
        """The worst of the fits' verdicts. It is "approximate" only if every fit is."""
        return worst([judgement.verdict for judgement in self.judgements.values()])

    @property
    def findings(self) -> list[Finding]:
        return [finding for each in self.judgements.values() for finding in each.findings]

    @property
    def causes(self) -> list[Cause]:
        """The likely faults, best supported first within each fit."""
        return [cause for each in self.judgements.values() for cause in each.causes]

    @property
    def evidence(self) -> pd.DataFrame:
        """Every test that was run, by fit, with the smallest corrected p-value first."""
        frames = {name: each.evidence for name, each in self.judgements.items()}
        tests = pd.concat(frames, names=["fit", None]).reset_index("fit")
        return tests.astype({"p": float}).sort_values("p", ignore_index=True)

    @cached_property
    def errors(self) -> dict[str, pd.DataFrame]:
        """Each fit's `distance` from the base in its sds, and its error in `spread`, a fraction."""
        errors = {}
        for name, result in self.results.items():
            frame = pd.DataFrame(np.nan, result.summary.index, ["distance", "spread"])
            if self.base is not None and self.base != name:
                base = self.results[self.base].summary.loc[frame.index]
                frame["distance"], ratio = distances(result.summary, base)
                frame["spread"] = ratio - 1
            errors[name] = frame
        return errors

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each (parameter, fit). `distance` is in the reference's sds."""
        frames = {}
        for name, result in self.results.items():
            frame = result.summary.reindex(columns=COLUMNS)
            if result.approximate:  # R-hat and ESS say nothing of a variational fit
                frame[COLUMNS[4:]] = np.nan
            if self.absent is not None:
                absent = self.absent.loc[frame.index]
                frame["mean"] = frame["mean"].mask(absent["mean"])
                frame[["sd", "mcse"]] = frame[["sd", "mcse"]].mask(absent["sd"], axis=0)
            frame["ess_per_second"] = frame["ess_bulk"] / result.seconds
            frame["distance"] = self.errors[name]["distance"]
            frames[name] = frame.assign(verdict=result.status)
        table = pd.concat(frames, names=["fit", "parameter"]).swaplevel()
        order = pd.Index(self.layout.labels()).get_indexer(table.index.get_level_values(0))
        return table.iloc[np.argsort(order, kind="stable")]

    def worst_parameters(self, count: int) -> list[str]:
        """All parameters if there are no more than `count`; else those furthest from right."""
        labels = self.layout.labels()
        if len(labels) <= count:
            return labels
        judged = [name for name in self.judgements if not self.results[name].approximate]
        rows = pd.concat([self.errors[name] for name in judged or self.results])
        furthest = rows.abs().max(axis=1).groupby(level=0).max().sort_values(ascending=False)
        named = [f.parameter for f in self.findings if f.parameter in furthest.index]
        return list(dict.fromkeys([*named, *furthest.index]))[:count]

    @property
    def versions(self) -> dict[str, str]:
        used = ["pymc", "nutpie"] if "pymc" in self.results else []
        return {x: version(x) for x in ["truedraw", *used, "arviz", "numba", "numpy", "scipy"]}
