"""Explanations that need no density: do all the draws match once a suspected fault is undone?"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from truedraw.models.aliases import Array, Distribution, Values
from truedraw.models.laws import is_scalar_continuous

from ..draws.forms import Draws
from ..draws.weights import resample
from ..evidence.scores import BINS
from .causes import Cause, Movement
from .findings import Differences

PLAUSIBLE = 30.0  # a chi-square on one parameter's 8 scores; below it a repair earns a full test
MOST_TESTED = 12  # repairs
MOST_SCREENED = 50_000  # draws
MOST_PERMUTED, MOST_MATCHED = 5, 1000  # elements

# What a column may hold in place of the parameter, and the way back.
MISTAKEN_COLUMNS: dict[str, Callable[[Array], Array]] = {
    "an sd where a variance was expected (its square matches)": np.square,
    "a precision where a variance was expected, or the reverse (1/x matches)": np.reciprocal,
    "a variance where an sd was expected (its square root matches)": np.sqrt,
    "a precision where an sd was expected (one over its root matches)": lambda x: x**-0.5,
    "an sd where a precision was expected (one over its square matches)": lambda x: x**-2.0,
    "the log of the parameter (its exponential matches)": np.exp,
    "the exponential of the parameter (its log matches)": np.log,
    "the log-odds of the parameter": special.expit,
    "a probability where log-odds were expected": special.logit,
    "the parameter with its sign reversed": np.negative,
    "one minus the parameter": lambda x: 1 - x,
}


@dataclass(frozen=True)
class Repair:
    """`change` gives new values for some variables, and `log_weights` weights for the draws."""

    faults: tuple[str, ...]
    evidence: str
    variable: str | None
    change: Callable[[Values], Values] = lambda _: {}
    log_weights: Callable[[Values], Array] | None = None

    def applied(self, draws: Draws) -> Draws | None:
        """None if the repair makes no sense on these draws."""
        with np.errstate(all="ignore"):
            values = draws.variables()
            mended = draws.having(self.change(values))
            log_weights = self.log_weights(values) if self.log_weights else np.zeros(1)
        if not (np.isfinite(mended.values).all() and np.isfinite(log_weights).all()):
            return None
        if self.log_weights:
            mended, weighting = resample(mended, log_weights)
            return mended if weighting.ess > log_weights.size / 10 else None
        return mended


def column_repairs(draws: Draws, name: str) -> Iterator[Repair]:
    """A column that holds something else: a transform, another variable, or another order."""
    shape, values = draws.layout.shapes[name], draws.variables()[name]

    def changing(faults: tuple[str, ...], evidence: str, way: Callable[[Array], Array]) -> Repair:
        return Repair(faults, evidence, name, lambda v: {name: way(v[name])})

    if (values == np.rint(values)).all():
        for step, word in (1, "added"), (-1, "taken away"):
            evidence = f"{name} matches once 1 is {word}."
            yield changing(("off-by-one",), evidence, lambda x, step=step: x + step)  # type: ignore[misc]
    for holds, way in MISTAKEN_COLUMNS.items():
        yield changing(("wrong-column",), f"{name} matches as {holds}.", way)
    if len(shape) == 2 and shape[0] == shape[1]:
        yield changing(("wrong-column",), f"{name} matches once transposed.", lambda x: x.mT)
        if (np.linalg.det(values) > 0).all():
            yield changing(("wrong-column",), f"{name} matches once inverted.", np.linalg.inv)
    for other, alike in list(draws.layout.shapes.items())[:50]:
        if other != name and alike == shape:
            evidence = f"{name} and {other} match if swapped."
            swap = lambda v, other=other: {name: v[other], other: v[name]}  # noqa: E731
            yield Repair(("wrong-column",), evidence, name, swap)
    if len(shape) == 1 and shape[0] <= MOST_PERMUTED:
        family = [x for x, each in draws.layout.shapes.items() if each == shape]
        for order in list(itertools.permutations(range(shape[0])))[1:]:
            for names in {(name,), tuple(family)}:
                yield _reordering(names, order, draws)


def matched_by_medians(found: Differences, name: str) -> list[Repair]:
    """For a vector too long to try every order, as when names were sorted: 1, 10, 11, 2."""
    layout = found.draws.layout
    if len(layout.shapes[name]) != 1 or layout.shapes[name][0] <= MOST_PERMUTED:
        return []
    own, there = (
        np.column_stack([layout.split(x[kind].to_numpy())[name] for kind in ("median", "scale")])
        for x in (found.own, found.reference)
    )
    if len(own) > MOST_MATCHED or not np.isfinite([own, there]).all():
        return []
    order = optimize.linear_sum_assignment(np.square(there[:, None] - own).sum(axis=2))[1]
    return [_reordering((name,), tuple(order), found.draws)]


def _reordering(names: tuple[str, ...], order: tuple[int, ...], draws: Draws) -> Repair:
    labels = list(draws.layout.spelled_axes(names[0])[0])
    places = ", ".join(str(labels[i]) for i in order[:20]) + ", ..." * (len(order) > 20)
    evidence = f"The draws match with the elements of {' and '.join(names)} in the order {places}."
    variable = None if names[1:] else names[0]
    return Repair(("labels",), evidence, variable, lambda v: {x: v[x][..., order] for x in names})


def marginal_repairs(found: Differences, row: int, chain: Movement) -> Iterator[Repair]:
    """Rescalings and reweightings of one parameter, alone and with the rest of its variable."""
    layout, label = found.draws.layout, found.binned.labels[row]
    places = layout.split(np.arange(layout.size))
    name = layout.owner(row)
    centre, sd = (layout.split(found.reference[x].to_numpy())[name] for x in ("median", "scale"))
    scopes = {label: places[name] == row} | {name: np.ones_like(places[name], bool)}
    for subject, within in scopes.items():

        def changing(
            fault: str, evidence: str, factor: Array | float, about: Array | float = 0.0
        ) -> Repair:
            factor = np.where(within, factor, 1.0)  # noqa: B023
            return Repair(
                (fault,), evidence, name, lambda v: {name: about + factor * (v[name] - about)}
            )

        for factor, word in (2.0, "doubled"), (0.5, "halved"):
            matching = f"The draws of {subject} match once"
            yield changing("factor-two", f"{matching} {word}.", factor)
            yield changing(
                "factor-two", f"{matching} their variance is {word}.", factor**0.5, centre
            )
        for power, word in (2, "variance"), (-2, "precision"), (0.5, "root"), (-1, "reciprocal"):
            evidence = f"The sd of {subject} is what its {word} should be."
            yield changing("variance-sd", evidence, sd ** (1.0 - power), centre)
        factor = found.own["median"].iloc[row] / found.reference["median"].iloc[row]
        if chain.positive and factor > 0 and abs(math.log(factor)) > 1.1 * math.log(2):
            yield changing("rate-scale", f"{matching} divided by {factor:.3g}.", 1 / factor)
        if chain.positive:
            yield from _reweightings(name, subject, within, chain, found.binned.cuts[row, -1] <= 1)


def _reweightings(
    name: str, subject: str, within: Array, chain: Movement, share: bool
) -> Iterator[Repair]:
    bases: dict[str, Callable[[Array], Array]] = {subject: np.log}
    if share:
        bases[f"({subject} (1 - {subject}))"] = lambda x: np.log(x * (1 - x))
    for (label, log_base), power in itertools.product(bases.items(), (1, -1, 0.5, -0.5, 2, -2)):
        faults = ("jacobian", "hastings") if chain.rejects else ("shape", "prior-term")
        if power != round(power) and chain.rejects:
            faults = ("shape", "prior-term")
        elif abs(power) == 2 and chain.rejects:
            faults = faults[::-1]

        def log_weights(
            v: Values, power: float = power, log_base: Callable[[Array], Array] = log_base
        ) -> Array:
            return np.asarray(power * log_base(v[name][:, :, within]).sum(axis=-1))

        evidence = f"The draws match once reweighted by {label} to the power {power:g}."
        yield Repair(faults, evidence, name, log_weights=log_weights)


def temperings(name: str, law: Distribution) -> list[Repair]:
    """A log density that was doubled or halved, as by a lost 1/2 in an exponent."""

    def tempering(word: str, power: float) -> Repair:
        def untempered(values: Values) -> Values:
            """By quantiles, since weights of one over the density have no variance."""
            levels = special.expit(logits := np.linspace(-30, 30, 4001))
            logs = (power - 1) * law.logpdf(law.ppf(levels)) + np.log(levels * (1 - levels))
            masses = special.softmax(np.nan_to_num(logs, nan=-np.inf, posinf=-np.inf))
            tempered = np.cumsum(masses) - masses / 2
            places = np.interp(special.logit(law.cdf(values[name])), logits, tempered)
            return {name: law.ppf(places.clip(1e-15, 1 - 1e-15))}

        evidence = f"The draws follow the log density {word}."
        return Repair(("factor-two",), evidence, name, untempered)

    usable = law is not None and is_scalar_continuous(law)
    return [tempering("doubled", 2.0), tempering("halved", 0.5)] if usable else []


def misfit(found: Differences, row: int, draws: Draws) -> float:
    """The sum of one parameter's squared z-scores, for screening."""
    binned = found.binned
    bins = binned.cuts[row].searchsorted(draws.values[row].ravel())
    means = np.bincount(bins, minlength=BINS) / bins.size @ binned.tables[row]
    # Wrong draws' scores may hardly vary, so the repaired ones' errors come from the ESS.
    ess = min(np.nan_to_num(found.own["ess_bulk"].iloc[row], nan=1.0), bins.size / 2)
    return float(means @ means / (1 / ess + 2 / binned.sample_ess))


def tested(
    repairs: list[Repair],
    draws: Draws,
    screen: Callable[[Draws], float],
    mends: Callable[[Draws], bool],
    limit: float | None = None,
    most: int = MOST_TESTED,
) -> list[Cause]:
    """The repairs that mend everything, as one cause. Only those that pass `screen` are tried."""
    step = max(1, draws.values.size // (100 * MOST_SCREENED), draws.values[0].size // MOST_SCREENED)
    few = Draws(draws.values[:, :, ::step], draws.layout)
    scored = [(screen(x), i) for i, repair in enumerate(repairs) if (x := repair.applied(few))]
    limit = min(PLAUSIBLE, screen(few) / 2) if limit is None else limit
    tried = [repairs[i] for score, i in sorted(scored)[:most] if score < limit]
    working = [each for each in tried if (mended := each.applied(draws)) and mends(mended)]
    distinct = list({each.faults: each for each in reversed(working)}.values())[::-1]
    distinct.sort(key=working.index)
    if not distinct:
        return []
    faults = list(dict.fromkeys(fault for each in distinct for fault in each.faults))
    variables = {each.variable for each in distinct}
    evidence = " ".join(dict.fromkeys(each.evidence for each in distinct))
    return [Cause.shown(faults, evidence, variables.pop() if len(variables) == 1 else None)]
