"""Draws so far out that bounded scores understate them."""

import numpy as np

from truedraw.models.aliases import Array, Distribution
from truedraw.models.laws import is_discrete

from ..draws.censoring import Censoring
from ..draws.forms import Draws


def settled(values: Array) -> Array:
    """Without the first few draws, which may hold a start too mild to count as warm-up."""
    return values[:, :, max(20, values.shape[2] // 20) :]


def under_laws(draws: Draws, laws: list[Distribution], lost: Censoring) -> Array:
    """For each parameter, a bound on the chance that right draws reach as far as these did.

    It is a union bound, and so holds under any autocorrelation.
    """
    late = settled(draws.values)
    ends = np.stack([late.min(axis=(1, 2)), late.max(axis=(1, 2))], axis=1)
    inward = np.maximum(lost.half_step(ends), 8 * lost.noise * np.abs(ends))
    low, high = (draws.layout.split(each) for each in (ends + [1, -1] * inward).T)
    variables, beyond = Draws(late[:, :, -1000:], draws.layout).variables(), {}
    for name, law in zip(draws.layout.shapes, laws, strict=True):
        with np.errstate(all="ignore"):
            beyond[name] = np.minimum(law.cdf(low[name]), law.sf(high[name]))
        if is_discrete(law):  # a value between the whole numbers
            beyond[name] *= (law.pmf(variables[name]) > 0).all(axis=(0, 1))
    return np.asarray(np.nan_to_num(2 * late[0].size * draws.layout.join(beyond), nan=1.0))


def under_sample(values: Array, ordered: Array, ess: float) -> Array:
    """Markov's bound on every chain spending most of its time outside the reference's range.

    The chance of lying so many ranges beyond it is taken from a tail as heavy as the Cauchy's.
    """
    late = values[:, :, values.shape[2] // 2 :]
    low, high = ordered[:, :1, None], ordered[:, -1:, None]
    outside = np.flatnonzero(((late < low) | (late > high)).mean(axis=2).min(axis=1) > 0.5)
    chances = np.ones(len(values))
    for row in outside:
        gap = np.median(np.maximum(low[row] - late[row], late[row] - high[row]), axis=1)
        width = max((high[row] - low[row]).item(), 1e-9 * abs(high[row].item()), 1e-300)
        with np.errstate(over="ignore"):
            chances[row] = np.minimum(1, 16 / ess / (1 + gap / width))[:4].prod()
    return chances


def outlier(values: Array, ordered: Array) -> tuple[int, float] | None:
    """The row and value of a draw far beyond what the tails of sorted reference draws suggest.

    This is no proof of a fault, as the reference may have missed a rare region.
    """
    late = settled(values)
    for sign, extreme in (1, late.max(axis=(1, 2))), (-1, late.min(axis=(1, 2))):
        tail = sign * ordered[:, ::sign]
        near, middle, far = (tail[:, int(q * tail.shape[1])] for q in (0.8, 0.98, 0.998))
        width = tail[:, -1] - tail[:, 0]
        with np.errstate(all="ignore"):
            # A generalised Pareto tail, a good deal heavier than the one seen.
            shape = np.maximum(np.log10((far - middle) / (middle - near)), 0) + 0.25
            scale = (far - middle) * shape / (1 - 10**-shape)
            chance = 0.002 * (1 + shape * (sign * extreme - far) / scale) ** (-1 / shape)
        smooth = (far > middle) & (middle > near)
        unlikely = np.where(smooth, chance * late[0].size < 0.01, far == middle)
        too_far = unlikely & (sign * extreme - tail[:, -1] > np.where(smooth, 1, 100) * width)
        if (too_far & (width > 0)).any():
            return (row := int((too_far & (width > 0)).argmax())), float(extreme[row])
    return None
