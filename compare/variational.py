"""Is a mean-field fit at its optimum, and is its ELBO right? Asked of PyMC's density alone.

At a factor's optimum, the mean over the other factors of log p - log q does not depend on its own
variable. So it is uncorrelated with any feature of that variable, which paired draws can test.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special, stats

from truedraw.models import Model, as_model, checks, laws, memory
from truedraw.models.aliases import Array, Distribution, Seed, Values

from .reports.output import printable

UNCONVERGED = 0.02  # of a factor's sd: what stopping early may leave, and is no fault
ROUNDING = 1e-7  # of the ELBO
MOST_VALUES_AT_ONCE = 2_000_000
MOST_CATEGORIES = 12
MOST_CROSSED = 12  # elements of a multivariate factor whose correlations are tested
FEWEST_DRAWS = 500


@dataclass(frozen=True, repr=False)
class CaviCheck:
    """`factors` gives each factor's verdict, and `findings` what is off with those that differ.

    `estimate` is the ELBO by Monte Carlo, and `elbo` the fit's own, if it has one.
    """

    factors: Mapping[str, str]
    findings: Mapping[str, str]
    elbo: float | None
    estimate: float
    standard_error: float
    elbo_verdict: str | None
    alpha: float

    @property
    def verdict(self) -> str:
        found = {*self.factors.values(), self.elbo_verdict}
        return next(x for x in ("differs", "inconclusive", "agrees") if x in found)

    def lines(self) -> list[str]:
        """A line for the ELBO, and one for each factor."""
        estimate = f"{self.estimate:.7g} ± {self.standard_error:.2g} by Monte Carlo"
        claim = (
            ""
            if self.elbo is None
            else f"{self.elbo_verdict}: the fit says {self.elbo:.7g}, and it is "
        )
        words = {"agrees": "at its optimum", "inconclusive": "too noisy to tell; use more draws"}
        return [
            f"ELBO: {claim}{estimate}",
            *(
                printable(f"q({name}): {verdict}: {self.findings.get(name) or words[verdict]}")
                for name, verdict in self.factors.items()
            ),
        ]

    def __repr__(self) -> str:
        rate = f"A right fit is told 'differs' at most {self.alpha:g} of the time."
        return "\n".join([f"Verdict: {self.verdict}", *self.lines(), rate])


def check_cavi(
    fit: Any,
    model: Any,
    *,
    elbo: float | None = None,
    draws: int = 4000,
    alpha: float = 0.001,
    tolerance: float = 0.2,
    rng: Seed = None,
) -> CaviCheck:
    """Test each factor of a mean-field fit for its optimum, and the ELBO against Monte Carlo.

    `fit` is a `CaviFit`, or a dict with a frozen SciPy distribution for each free variable, whose
    ELBO (with every constant) may be given as `elbo`. A factor `agrees` if an error of `tolerance`
    of its own sd would have shown. This says nothing of how near the fit is to the posterior, or of
    whether a better optimum lies elsewhere.

    >>> from truedraw import models, samplers
    >>> model = models.Normal([1, 2, 6, 3], mu0=0, a0=2, b0=2)
    >>> factors = dict(samplers.cavi(model, rng=1).factors, sigma2=stats.invgamma(4.5, scale=30))
    >>> check_cavi(factors, model, rng=1).factors["sigma2"]
    'differs'
    """
    model, rng = as_model(model), checks.generator(rng)
    draws, tolerance = (
        checks.whole("draws", draws, FEWEST_DRAWS),
        checks.positive("tolerance", tolerance),
    )
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must be between 0 and 1; got {alpha}")
    if hasattr(fit, "factors") and hasattr(fit, "elbo"):
        fit, elbo = fit.factors, fit.elbo if elbo is None else elbo
    factors = _factors(fit, model)
    claimed = None if elbo is None else float(checks.finite_array("elbo", elbo).flat[-1])
    memory.require_memory(12.0 * draws * model.graph.layout.size, f"{draws:,} draws")

    share = alpha / (len(factors) + 1)
    first, second = ({x: _drawn(x, q, model, draws, rng) for x, q in factors.items()} for _ in "12")
    log_q = {name: _log_density(law, first[name]) for name, law in factors.items()}
    log_p = _log_joint(model, first)
    verdicts, findings = {}, {}
    for name, law in factors.items():
        moved = _log_joint(model, first | {name: second[name]})
        with np.errstate(invalid="ignore"):
            change = moved - log_p - (_log_density(law, second[name]) - log_q[name])
        if (np.isfinite(log_p) & ~np.isfinite(moved)).any():
            verdicts[name], findings[name] = "differs", "it has mass where the model has none"
        elif not np.isfinite(change).all():
            verdicts[name], findings[name] = "inconclusive", "the density is zero at some draws"
        else:
            features = _features(np.concatenate([first[name], second[name]]), law)
            labels = model.graph.layout.only([name]).labels()
            verdicts[name], finding = _judged(change, features, labels, share, tolerance)
            findings |= {name: finding} if finding else {}

    gaps = log_p - sum(log_q.values())
    if not np.isfinite(gaps).all():
        return CaviCheck(verdicts, findings, claimed, -math.inf, 0.0, "differs", alpha)
    (estimate,), (error,), (reach,) = _means(gaps[:, None], share)
    right = claimed is not None and abs(claimed - estimate) <= reach + ROUNDING * (
        1 + abs(estimate)
    )
    verdict = None if claimed is None else "agrees" if right else "differs"
    return CaviCheck(verdicts, findings, claimed, float(estimate), float(error), verdict, alpha)


def _factors(fit: Any, model: Model) -> dict[str, Distribution]:
    if not isinstance(fit, Mapping):
        raise TypeError(f"fit must be a CaviFit or a dict of distributions; got {fit!r:.80}")
    free = list(model.graph.free)
    if unknown := [name for name in fit if name not in model.graph.layout.shapes]:
        raise ValueError(f"the model has no variable {unknown[0]!r}; it has {', '.join(free)}")
    if missing := [name for name in free if name not in fit]:
        raise ValueError(f"the fit has no factor for {', '.join(missing)}")
    return {name: laws.as_law(fit[name], f"the factor of {name}") for name in free}


def _drawn(
    name: str, law: Distribution, model: Model, count: int, rng: np.random.Generator
) -> Array:
    values, shape = laws.draw(law, (count,), rng), model.graph.layout.shapes[name]
    if (
        values[0].size != math.prod(shape)
        or values[0].squeeze().shape != np.empty(shape).squeeze().shape
    ):
        raise ValueError(
            f"the factor of {name} must have the shape {shape}; got {values.shape[1:]}"
        )
    if laws.is_discrete(law) != (name in model.graph.layout.integers):
        kind = "continuous" if laws.is_discrete(law) else "discrete"
        raise ValueError(f"{name} is {kind}, so its factor must be too")
    return values


def _log_density(law: Distribution, values: Array) -> Array:
    function = law.logpmf if laws.is_discrete(law) else law.logpdf
    if laws.is_univariate(law):
        return np.asarray(function(values).reshape(len(values), -1).sum(axis=1))
    return np.array([np.sum(function(each)) for each in values])  # their batch axes all differ


def _log_joint(model: Model, values: Values) -> Array:
    graph, count = model.graph, len(next(iter(values.values())))
    size = graph.layout.size + sum(x.size for x in graph.observed.values())
    shaped = {name: x.reshape(count, *graph.layout.shapes[name]) for name, x in values.items()}
    parts = np.array_split(
        np.arange(count), min(count // 2, 1 + count * size // MOST_VALUES_AT_ONCE)
    )

    def at(rows: Any) -> Array:
        return graph.log_density({name: x[rows] for name, x in shaped.items()})

    found = np.concatenate(list(map(at, parts)))
    # One invalid parameter spoils its whole batch.
    for row in np.flatnonzero(~np.isfinite(found)):
        found[row] = at(row)
    return found


def _features(values: Array, law: Distribution) -> dict[str, Array]:
    """Each has a column for each element, and about unit variance or less."""
    flat = values.reshape(len(values), -1)
    if laws.is_discrete(law):
        if len(categories := np.unique(flat)) <= MOST_CATEGORIES:
            return {f"chance of {k:g}": 2.0 * (flat == k) for k in categories}
        return {"mean": (flat - flat.mean(axis=0)) / np.maximum(flat.std(axis=0), 0.5)}
    scores = special.ndtri(stats.rankdata(flat, axis=0) / (len(flat) + 1))
    features = {"mean": scores, "spread": scores**2 / 2}
    if not laws.is_univariate(law) and 1 < flat.shape[1] <= MOST_CROSSED:
        i, j = np.triu_indices(flat.shape[1], 1)
        features["correlation"] = scores[:, i] * scores[:, j] / 2
    return features


def _means(samples: Array, alpha: float) -> tuple[Array, Array, Array]:
    """Each column's mean and its error, and how far chance may take it, allowing for skew."""
    mean, sd, root = samples.mean(axis=0), samples.std(axis=0), math.sqrt(len(samples))
    skew = np.abs((((samples - mean) / np.where(sd > 0, sd, 1)) ** 3).mean(axis=0))
    z = stats.norm.isf(alpha / 2)
    return mean, sd / root, (z + skew * (2 * z**2 + 1) / (6 * root)) * sd / root


def _judged(
    change: Array, features: dict[str, Array], labels: list[str], alpha: float, tolerance: float
) -> tuple[str, str | None]:
    """The ELBO's slope along each feature, of each element and of all together."""
    count = sum(x.shape[1] + 1 for x in features.values())
    worst, finding, blur = 0.0, None, 0.0
    for feature, values in features.items():
        before, after = np.split(values, 2)
        samples = change[:, None] * (after - before) / 2
        slope, _, reach = _means(np.column_stack([samples, samples.mean(axis=1)]), alpha / count)
        blur = max(blur, reach[-1], np.median(reach))
        excess = np.abs(slope) - reach - UNCONVERGED
        if excess.max() > worst:
            worst, at = excess.max(), int(excess.argmax())
            whose = (
                labels[at] if at < samples.shape[1] and feature != "correlation" else "its elements"
            )
            finding = f"the {feature} of {whose} is too {'low' if slope[at] > 0 else 'high'}"
            finding = f"not at its optimum given the other factors: {finding}"
    return "differs" if finding else "agrees" if blur < tolerance else "inconclusive", finding
