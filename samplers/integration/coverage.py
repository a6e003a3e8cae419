"""Looking for a part of the answer that lies where the proposal seldom or never goes.

The weights cannot show such a part, since none of them comes from it.
"""

import math
from typing import Any

import numpy as np
from scipy import special

from truedraw.models import laws
from truedraw.models.aliases import Array, Distribution

from ..independent.densities import Curve
from .estimates import Estimate
from .surveys import Survey, log_density_of, surveys, where_defined

# In standard errors: how far one draw must move the estimate for its place to count as rare, and
# how much of the answer may lie in rare places, or out of the proposal's reach.
RARE_MOVE, MOST_RARE, MOST_UNREACHED = 3.0, 2.0, 0.25
_ROUNDING = 1e-12  # of the estimate
_DEEPEST = 700.0  # f is not called where the log mass is this far below the answer's


def require_same_space(target: Any, proposal: Distribution) -> None:
    """A ratio of densities means nothing unless both are densities of the same thing."""
    if not laws.is_distribution(target):
        return

    def kind(law: Distribution) -> str:
        shape = laws.draw(law, (2,), np.random.default_rng(0)).shape[1:]
        name = "discrete" if laws.is_discrete(law) else "continuous"
        return f"{name} with shape {shape}" if math.prod(shape) > 1 else name

    if (ours := kind(laws.as_law(target))) != (theirs := kind(proposal)):
        raise ValueError(f"the target is {ours}, so the proposal must be too; it is {theirs}")


def doubts(
    f: Curve, target: Any, proposal: Distribution, ratio: bool, result: Estimate
) -> list[str]:
    """Why the proposal's reach is in doubt. One that surely falls short is an error."""
    with np.errstate(all="ignore"):
        found = [_doubt(each, f, proposal, ratio, result) for each in surveys(target, proposal)]
    return [doubt for doubt in found if doubt][:1]


def _doubt(
    survey: Survey, f: Curve, proposal: Distribution, ratio: bool, result: Estimate
) -> str | None:
    finite = np.isfinite(survey.log_mass)
    log_total = special.logsumexp(survey.log_mass[finite]) if ratio and finite.any() else 0.0
    log_size = result.log_estimate if result.log_estimate > -np.inf else 0.0
    kept = finite & (survey.log_mass - log_total > min(log_size, 0) - _DEEPEST)
    if not kept.any():
        return None
    x = survey.x[kept]
    values = np.nan_to_num(
        where_defined(f, x, np.nan) - ratio * result.estimate, posinf=0, neginf=0
    )
    log_values = np.log(np.abs(values)) - log_total
    log_parts = log_values + survey.log_mass[kept]
    log_q = where_defined(log_density_of(proposal), x, -np.inf)
    log_error = _log_error(result)

    log_moves = log_values + survey.log_density[kept] - log_q - math.log(result.draws)
    rare = log_moves > log_error + math.log(RARE_MOVE)
    never = rare & (log_q == -np.inf) & _outside(proposal, x)
    unreached = np.where(never, log_parts, -np.inf)
    allowed = max(log_error + math.log(MOST_UNREACHED), result.log_estimate + math.log(_ROUNDING))
    if special.logsumexp(unreached, b=np.sign(values), return_sign=True)[0] > allowed:
        if np.abs(where := x[unreached.argmax()]).max() > survey.horizon:
            return (
                "the target does not die away outside the proposal's support, which was taken "
                "for its own; if that is meant, make its log density -inf there"
            )
        raise ValueError(
            f"the proposal never reaches x = {_point(where)}, which counts towards the answer; "
            "its support must cover the target's"
        )
    seldom = np.where(rare, log_parts, -np.inf)
    if special.logsumexp(seldom) > max(log_error + math.log(MOST_RARE), allowed):
        where = x[np.where(rare, log_values + survey.log_density[kept], -np.inf).argmax()]
        return f"the proposal seldom reaches x = {_point(where)}, which counts towards the answer"
    return None


def _log_error(result: Estimate) -> float:
    """The log of the standard error, even if that underflows; -inf if there is none."""
    underflowed = result.log_estimate + np.log(result.relative_error)
    return float(np.fmax(np.fmax(np.log(result.standard_error), underflowed), -np.inf))


def _outside(proposal: Distribution, x: Array) -> Array:
    """Where a density of zero is no underflow."""
    if not laws.is_scalar_continuous(proposal):
        return np.ones(len(x), dtype=bool)
    low, high = proposal.support()
    return np.asarray((x <= low) | (x >= high))


def _point(x: Array) -> str:
    return np.array2string(np.asarray(x, float), formatter={"all": "{:.6g}".format}, threshold=8)
