"""From the tests to a verdict, in words."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from ..draws.fits import Fit
from ..evidence.binning import BinnedDraws, Doubt, bin_against
from ..evidence.score_tests import examine
from ..references.kinds import Reference
from .causes import Cause, likely_causes
from .findings import SPREAD_SLOPE, findings
from .judgement import Judgement

FEWEST_EFFECTIVE = 100
OVERWHELMING = 1e-4  # times alpha: what it takes when the standard errors are themselves in doubt


def judge(fit: Fit, references: Sequence[Reference], alpha: float, tolerance: float) -> Judgement:
    """Test a fit against every reference, which share `alpha`."""
    if fit.unusable:
        return Judgement("inconclusive", f"These draws cannot be judged: {fit.unusable}.")
    level = alpha / len(references)
    binnings = [bin_against(reference, fit.independent, fit.ess) for reference in references]
    tables = [examine(binned, fit.ess, level) for binned in binnings]
    evidence = pd.concat(
        [
            table.drop(columns="rows").assign(
                reference=reference.name, p=np.minimum(1, table["p"] * len(references))
            )
            for table, reference in zip(tables, references, strict=True)
        ],
        ignore_index=True,
    )
    detectable = min(
        (
            sensitivity(table, binned, fit.ess)
            for table, binned in zip(tables, binnings, strict=True)
        ),
        key=lambda sizes: sizes["location"],
    )
    problems = fit.problems(FEWEST_EFFECTIVE)
    doubts = _stuck(fit, binnings[-1])
    problems[:0] = [doubt.problem for doubt in doubts]
    threshold = level * (OVERWHELMING if problems else 1)
    against = " and ".join(reference.title for reference in references)

    # The last reference is the closed form where there is one, and so the sharper witness.
    for binned, table, reference in reversed(list(zip(binnings, tables, references, strict=True))):
        if (table["p"] < threshold).any():
            summary = reference.summary(fit.draws.layout, 0.9)
            found = findings(table[table["p"] < level], fit, summary)
            reason = f"These draws differ from {reference.title} by more than Monte Carlo error."
            if problems:
                reason += f" Also, {' and '.join(problems)}."
            causes = likely_causes(fit, binned, table, level, summary)
            return Judgement("differs", reason, found, causes, detectable, None, evidence)

    doubts += binnings[-1].doubts
    if fit.copying:
        doubts.insert(0, Doubt(fit.copying, "Give each chain its own random stream."))
    if doubts:
        reason = f"No verdict, because {doubts[0].problem}. {doubts[0].advice}"
        causes = (Cause.named("one-seed"),) if fit.copying else ()
        return Judgement("inconclusive", reason, (), causes, detectable, None, evidence)
    shortfall, sizes = _shortfall(detectable, tolerance), sizes_in_words(detectable)
    if not problems and shortfall <= 1:
        reason = f"No difference from {against}. Ruled out: {sizes}."
        if binnings[-1].blur > 0.03:
            reason += " The draws were taken to be rounded, and the reference rounded alike."
        return Judgement("agrees", reason, (), (), detectable, None, evidence)

    needed, there, more = (
        needed_ess(fit.draws.layout.size, level, tolerance),
        references[-1].ess,
        None,
    )
    reason = f"No difference from {against} so far, but the tolerance is {tolerance:g}."
    reason = f"No verdict, because {' and '.join(problems)}." if problems else reason
    if not problems and there < min(1.3 * needed, fit.ess):
        advice = (
            f"The reference has only {there:.0f} effective draws: lengthen it to about "
            f"{round_up(2 * needed):,}."
        )
    else:
        more = _more_draws(fit, tables[-1], shortfall, needed)
        count = fit.independent.values[0].size
        advice = f"Take about {more:,} more draws, beyond the present {count:,}."
    reason += f" {advice} These draws could show only {sizes}."
    return Judgement("inconclusive", reason, (), (), detectable, more, evidence)


def _shortfall(detectable: dict[str, float], tolerance: float) -> float:
    """The factor by which the draws must grow to show errors the size of the tolerance."""
    return (max(detectable["location"], detectable.get("spread", 0)) / tolerance) ** 2


def _more_draws(fit: Fit, table: pd.DataFrame, shortfall: float, needed: float) -> int:
    # A shortfall that rests on a few degrees of freedom overstates the need, so the ESS caps it.
    spread_ess = table["error"][table["symptom"] == "spread"].max() ** -2
    slowest = np.nanmin([fit.ess, fit.summary["ess_tail"].min(), spread_ess])
    growth = max(min(1.2 * shortfall, 3 * needed / slowest), needed / fit.ess, 1.5)
    return round_up(fit.independent.values[0].size * (growth - 1))


def needed_ess(parameters: int, alpha: float, tolerance: float) -> float:
    """About the effective draws it takes to find a shift of `tolerance` nine times in ten."""
    critical = -special.ndtri(alpha / (16 * parameters))
    return float(1.3 * ((critical + special.ndtri(0.9)) / tolerance) ** 2)


def round_up(count: float) -> int:
    """To two significant digits."""
    unit = 10 ** max(0, math.floor(math.log10(max(count, 1))) - 1)
    return int(math.ceil(count / unit) * unit)


def sensitivity(table: pd.DataFrame, binned: BinnedDraws, ess: float) -> dict[str, float]:
    """The worst detectable size of each kind over the parameters, whose least ESS is `ess`."""
    parameters = len(binned.extreme_chances)
    own = np.array([len(rows) == 1 and rows[0] < parameters for rows in table["rows"]])
    symptom, detectable = table["symptom"].to_numpy(), table["detectable"].to_numpy()
    loss = 1 / math.hypot(1, min(binned.blur, 10))  # rounding is noise that dilutes a shift
    sizes = {}
    for name, slope in ("location", loss), ("spread", loss * SPREAD_SLOPE), ("correlation", 1.0):
        if (chosen := (symptom == name) & (own | (name == "correlation"))).any():
            # Among many errors the largest are large by chance, and would not be in another run.
            # The least ESS still speaks for a single slow parameter.
            size = np.quantile(detectable[chosen], 0.95, method="higher")
            if name == "location":
                multiple = np.median(detectable[chosen] / table["error"].to_numpy()[chosen])
                size = max(size, min(detectable[chosen].max(), multiple / math.sqrt(ess)))
            sizes[name] = float(size / slope)
    return sizes


def sizes_in_words(sizes: dict[str, float]) -> str:
    if sizes["location"] > 2:
        return "errors of several sds"
    parts = [f"a shift of {sizes['location']:.2g} sd"]
    if sizes.get("spread", 1) < 0.99:
        parts.append(f"a spread off by {100 * sizes['spread']:.2g}%")
    if sizes.get("correlation", 2) < 1:
        parts.append(f"a correlation off by {sizes['correlation']:.2g}")
    return " or ".join([", ".join(parts[:-1]), parts[-1]] if len(parts) > 1 else parts)


def _stuck(fit: Fit, binned: BinnedDraws) -> list[Doubt]:
    """ArviZ credits a constant chain with a full ESS."""
    values = fit.independent.values
    still = values.min(axis=2) == values.max(axis=2)
    commonest = binned.probabilities[: len(values)].max(axis=1)
    # One chain may well sit on a value that holds most of the mass, but not all of them.
    stuck = (still.any(axis=1) & (commonest < 0.8)) | (still.all(axis=1) & (commonest < 1))
    if not stuck.any():
        return []
    row = int(stuck.argmax())
    problem = f"{binned.labels[row]} is constant in {still[row].sum()} of {still.shape[1]} chains"
    if commonest[row] > 0.99:
        return [Doubt(problem, "Its other values are rare, so draw many more, or leave it out.")]
    return [Doubt(problem, "Check the accept step and the proposal's scale.")]
