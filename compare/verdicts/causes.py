"""The faults that can lie behind a difference, and guesses for when no tested one does."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..draws.fits import Fit
from .findings import JOINT, Finding

FAULTS = {
    "wrong-column": "the column holds something other than the parameter",
    "labels": "components or elements in another order",
    "jacobian": "a missing Jacobian",
    "hastings": "a Hastings ratio that is missing, partial or inverted for an asymmetric proposal",
    "rate-scale": "a rate passed where a scale is expected, or the reverse",
    "variance-sd": "a variance or a precision passed where an sd is expected, or the reverse",
    "factor-two": "a lost factor of 2, as in a sum of squares that is not halved",
    "shape": "a shape parameter that is off, as with n/2 for (n + 1)/2",
    "prior-term": "a prior term left out, or a different prior",
    "likelihood-term": "a likelihood with the wrong weight",
    "observation": "one observation left out or counted twice",
    "conditional": "a wrong parameter in one full conditional",
    "cholesky": "a Cholesky factor that should be transposed, or should not be",
    "shared-noise": "one random number for a whole vector, as when `size` is left out",
    "off-by-one": "a discrete value off by one",
    "rejections-dropped": "rejected draws dropped: a rejection must repeat the current value",
    "redrawn": "proposals redrawn until inside the support, which makes them asymmetric",
    "stale-values": "stale values in a sweep: each update must see the newest values of the others",
    "stale-density": "a stale log density: the stored one must follow every change of the state",
    "always-accepts": "always accepting, as when a log ratio is compared with a plain uniform",
    "envelope": "a rejection envelope that is too low, which flattens the peak or cuts a tail",
    "clipping": "values clipped or floored, or storage that was never filled",
    "ignores-data": "the data are ignored or misused, as when the sampler returns the prior",
    "one-seed": "one seed for all chains",
    "reference": "the other draws are the wrong ones, as no model says which side is right",
    "exploration": "poor exploration: a right sampler that has missed a tail or mode, or is "
    "still warming up",
}
FITTED = {"shape", "factor-two", "variance-sd", "rate-scale", "jacobian", "off-by-one"}
MOST_GUESSES = 3
REPEATS = 0.02  # share of repeated values above which a chain has an accept step
INDEPENDENT, MIXED = 0.8, 100  # ESS: as a share of the draws, and in all
LARGE_SHIFT, LARGE_RATIO = 1.0, 0.5  # sds, and log of the spreads; an accept step errs by less
NEAR_EDGE = 1.5  # sds from the lowest draw to the median, within which a bound is in play


@dataclass(frozen=True)
class Cause:
    """`fault` is a key of FAULTS, and `alternatives` are others that the draws fit as well.

    `tested` says that undoing it mends every difference found. `variable` is the one to blame.
    """

    fault: str
    text: str
    tested: bool = False
    variable: str | None = None
    alternatives: tuple[str, ...] = ()

    @classmethod
    def guess(cls, fault: str, variable: str | None = None) -> "Cause":
        return cls(fault, f"{FAULTS[fault]}.", variable=variable)

    @classmethod
    def shown(cls, faults: Sequence[str], evidence: str, variable: str | None) -> "Cause":
        """Faults that fit equally well share one sentence."""
        text = f"{'; or '.join(FAULTS[fault] for fault in faults)}. {evidence}"
        return cls(faults[0], text, True, variable, tuple(faults[1:]))


@dataclass(frozen=True)
class Movement:
    """How one parameter's chain moves, which rules some kinds of sampler out."""

    rejects: bool = False
    independent: bool = False
    mixed: bool = True
    alone: bool = False  # the only parameter, so that this is no Gibbs sampler
    positive: bool = False
    near_edge: bool = False
    whole: bool = False

    @classmethod
    def of(cls, fit: Fit, row: int) -> "Movement":
        values, summary = fit.independent.values[row], fit.summary.iloc[row]
        repeats = np.mean(values[:, 1:] == values[:, :-1])
        by_chance = np.mean(
            values[:, : values.shape[1] // 2] == values[:, ::-1][:, : values.shape[1] // 2]
        )
        return cls(
            rejects=bool(repeats > REPEATS + 2 * by_chance) and fit.weighting is None,
            independent=bool(summary["ess_bulk"] > INDEPENDENT * values.size),
            mixed=bool(summary["ess_bulk"] > MIXED),
            alone=fit.draws.layout.size == 1,
            positive=bool(values.min() >= 0),
            near_edge=bool(summary["median"] - values.min() < NEAR_EDGE * summary["scale"]),
            whole=bool((values == np.rint(values)).all()),
        )


def guesses(
    found: Sequence[Finding], chain: Movement, variable: str | None, fitted: bool = False
) -> list[Cause]:
    """Faults that would give the first finding's symptoms, in a chain that moves like this one.

    If explanations were `fitted` to the variable's conditional and failed, those are not offered.
    """
    sizes = {x.symptom: x.size for x in found if x.parameter == found[0].parameter}
    faults = list(dict.fromkeys(_suiting(sizes, chain)))
    if fitted:
        faults = [fault for fault in faults if fault not in FITTED]
        evident = sum(fault in ("clipping", "stale-values") for fault in faults)
        faults.insert(len(faults) if chain.rejects else evident, "conditional")
    faults = faults[:MOST_GUESSES]
    explored = chain.independent and "unvisited tail" not in sizes
    # No test on draws can rule poor exploration out.
    return [Cause.guess(x, variable) for x in faults] + [Cause.guess("exploration")] * (
        not explored
    )


def _suiting(sizes: dict[str, float], chain: Movement) -> Iterator[str]:
    shift, log_ratio = sizes.get("location", 0.0), np.log1p(max(sizes.get("spread", 0.0), -0.999))
    small = abs(shift) < LARGE_SHIFT and abs(log_ratio) < LARGE_RATIO
    spread_alone = abs(log_ratio) > abs(shift)
    walks = chain.alone and not chain.rejects and not chain.independent
    direct = chain.alone and chain.independent
    rules = [
        ("clipping", "point mass" in sizes),
        ("off-by-one", chain.whole and ("range" in sizes or abs(shift) > abs(log_ratio))),
        ("stale-values", not sizes.keys().isdisjoint(JOINT)),
        ("always-accepts", not chain.rejects and not chain.mixed and not small),
        ("redrawn", chain.rejects and chain.near_edge and chain.positive and small and shift > 0),
        ("stale-density", chain.rejects and (spread_alone or not shift)),
        ("hastings", chain.rejects),
        ("rejections-dropped", walks and small),
        ("always-accepts", (walks and log_ratio > 0) or (direct and bool(shift))),
        ("envelope", direct and small),
        ("rate-scale", chain.positive and not small and not spread_alone),
        ("variance-sd", spread_alone),
        ("jacobian", chain.rejects and chain.positive and bool(shift)),
        ("stale-density", chain.rejects),
        ("prior-term", bool(shift)),
        ("shape", chain.positive and small and bool(shift) and not (chain.rejects or chain.whole)),
        ("factor-two", not small or spread_alone),
    ]
    return (fault for fault, suits in rules if suits)
