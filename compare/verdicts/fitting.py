"""Fitting hypotheses by conditional likelihood of the draws."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from truedraw.models.aliases import Array

from ..evidence.lattices import Lattice
from .causes import Cause
from .hypotheses import Faults, Hypothesis

SCREENED_CELLS = 6000  # draws of one variable on which every hypothesis is first tried
SHORTLIST = 8
FREE_SIZE = 4.5  # log likelihood that a fitted size must gain over a named one: three errors' worth
AS_GOOD = 2.5  # log likelihood within which two explanations fit equally well
MOST_SHARED = 3  # explanations in one sentence
STEEPEST = 1e8  # a direction is held within this, as one at a bound may be infinite


@dataclass(frozen=True)
class Explanation:
    hypothesis: Hypothesis
    size: float
    score: float
    faults: Faults
    text: str

    def tilt(self, name: str) -> Array | float:
        direction = self.hypothesis.directions.get(name)
        return 0.0 if direction is None else self.size * _finite(direction)


def _finite(direction: Array) -> Array:
    return np.asarray(np.nan_to_num(direction).clip(-STEEPEST, STEEPEST))


class _Likelihood:
    """Of one hypothesis's size, in effective draws, on every `step`th row."""

    def __init__(
        self,
        hypothesis: Hypothesis,
        lattices: Mapping[str, Lattice],
        slowness: Mapping[str, float],
        screening: bool,
    ) -> None:
        self.parts = []
        for name, direction in hypothesis.directions.items():
            lattice = lattices[name]
            step = math.ceil(lattice.own.size / SCREENED_CELLS) if screening else 1
            direction = np.broadcast_to(direction, lattice.t.shape)[:, ::step]
            direction = _finite(direction) * lattice.usable[::step]
            direction = direction - np.take_along_axis(direction, lattice.own[None, ::step], 0)
            logs = lattice.log_weights[:, ::step]
            logs = logs - np.take_along_axis(logs, lattice.own[None, ::step], 0)
            self.parts.append((logs, direction, step / slowness[name]))
        self.null = 0.0
        self.null = self.at(0.0)[0]

    def at(self, size: float) -> tuple[float, float, float]:
        """Its gain over size 0, its slope and its curvature."""
        total = np.zeros(3)
        for logs, direction, weight in self.parts:
            tilted = logs + size * direction
            top = tilted.max(axis=0)
            p = np.exp(tilted - top)
            p /= (mass := p.sum(axis=0))
            mean = np.einsum("kre,kre->re", p, direction)
            variance = np.einsum("kre,kre,kre->re", p, direction, direction) - mean**2
            total += weight * np.array([-(top + np.log(mass)).sum(), -mean.sum(), variance.sum()])
        return float(total[0] - self.null), float(total[1]), max(float(total[2]), 1e-300)

    def best(self, size: float) -> tuple[float, float, float]:
        """The size, its standard error and its gain, by Newton's method from `size`."""
        gain, slope, curvature = self.at(size)
        for _ in range(25):
            step = float(np.clip(slope / curvature, -10 * (1 + abs(size)), 10 * (1 + abs(size))))
            if abs(step * slope) < 0.01:
                break
            for _ in range(12):
                if (found := self.at(size + step))[0] > gain:
                    break
                step /= 4
            else:
                break
            size, (gain, slope, curvature) = size + step, found
        return size, curvature**-0.5, gain


def _explanations(hypothesis: Hypothesis, likelihood: _Likelihood) -> list[Explanation]:
    """Its best named size and its best size of all, each less what its freedom costs."""
    cost, found = min(FREE_SIZE, math.log(hypothesis.choices)), []
    for size, (faults, text) in hypothesis.named.items():
        found.append(Explanation(hypothesis, size, likelihood.at(size)[0] - cost, faults, text))
    found = [each for each in found if each.score > 0]
    found = sorted(found, key=lambda each: -each.score)[:1]
    if hypothesis.fitted:
        size, error, gain = likelihood.best(found[0].size if found else 0.0)
        text = hypothesis.fitted(size, error)
        found.append(Explanation(hypothesis, size, gain - FREE_SIZE, hypothesis.faults, text))
    return found


def best_explanations(
    hypotheses: Iterable[Hypothesis],
    lattices: Mapping[str, Lattice],
    slowness: Mapping[str, float],
) -> list[Explanation]:
    """Those that fit as well as any, in the order in which they were given."""
    with np.errstate(all="ignore"):
        tried = [each for each in hypotheses if each.directions]
        small = all(lattice.own.size <= SCREENED_CELLS for lattice in lattices.values())
        fits = [_explanations(x, _Likelihood(x, lattices, slowness, True)) for x in tried]
        tops = [max((each.score for each in found), default=-np.inf) for found in fits]
        short = sorted(np.argsort(-np.nan_to_num(tops, nan=-np.inf), kind="stable")[:SHORTLIST])
        if not small:
            fits = [
                _explanations(x, _Likelihood(x, lattices, slowness, False)) if i in short else []
                for i, x in enumerate(tried)
            ]
        found = [each for i in short for each in fits[i] if each.score > 0]
        best = max((each.score for each in found), default=0.0)
        return [each for each in found if each.score > best - AS_GOOD]


def as_cause(found: list[Explanation], variable: str | None, preface: str = "") -> Cause:
    named = [each for each in found if each.size in each.hypothesis.named]
    shown = list({each.text: each for each in named or found}.values())[:MOST_SHARED]
    faults = list(dict.fromkeys(fault for each in shown for fault in each.faults))
    first, *others = (each.text for each in shown)
    evidence = " ".join([first, *(f"Or: {text[0].lower()}{text[1:]}" for text in others)])
    return Cause.shown(faults, f"{preface} {evidence}".strip(), variable)


def as_guess(found: list[Explanation], variable: str, preface: str) -> Cause:
    cause = as_cause(found, variable, preface)
    return replace(
        cause, text=re.sub(r"draws (match|follow)", r"draws nearly \1", cause.text), tested=False
    )
