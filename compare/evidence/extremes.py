"""What bounded scores miss: impossible and far-out values, point masses and unvisited tails."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from truedraw.models.aliases import Array, Distribution
from truedraw.models.laws import is_discrete

from ..draws.censoring import Censoring
from ..draws.forms import Draws

MOST_SEARCHED = 200_000  # draws of a parameter
BLOCKS = 256  # stretches of a run that count as separate chances to meet a value
FEWEST_RETURNS = 6  # to one value; tempering's swaps make a few
INNER_TAIL = 5  # an unvisited tail is set beside one that holds this many times its mass
WIDEST_TAIL = 0.05  # the scores see a larger gap than this well enough
UNSURE = 1e-4  # how hard a tail is to reach varies by sampler, so its p-value is divided by this


@dataclass(frozen=True)
class Extreme:
    """One oddity of one parameter. `p` is not yet corrected for the number of parameters.

    It is `certain` if no mere error of location or spread could be behind it.
    """

    row: int
    symptom: str
    p: float
    text: str
    certain: bool = False


def settled(values: Array) -> Array:
    """Without the first few draws, which may hold a start too mild to count as warm-up."""
    return values[:, :, max(20, values.shape[2] // 20) :]


def after_start(draws: Draws, warmup: Draws | None, searched: bool) -> list[Array]:
    """Every stretch that a right chain cannot have left the support in: all but its start."""
    if warmup is None:
        return [draws.values[:, :, 1:]]
    early = warmup.values
    # Declared warm-up may rest on its start for a while, until a first proposal is accepted.
    resting = np.logical_and.accumulate((early == early[:, :, :1]).all(axis=0), axis=1)
    resting[:, 1:] &= not searched
    return [np.where(resting | np.isnan(early), draws.values[:, :1, -1:], early), draws.values]


def impossible(stretches: list[Array], low: Array, high: Array, lost: Censoring) -> list[Extreme]:
    """Values beyond each parameter's bounds by more than rounding."""
    ends = np.stack(
        [
            np.min([x.min(axis=(1, 2)) for x in stretches], axis=0),
            np.max([x.max(axis=(1, 2)) for x in stretches], axis=0),
        ],
        axis=1,
    )
    slack = np.maximum(lost.half_step(ends), 8 * lost.noise * np.abs(ends))
    below, above = ends[:, 0] + slack[:, 0] < low, ends[:, 1] - slack[:, 1] > high
    found = []
    for row in np.flatnonzero(below | above):
        count = sum(int(np.sum((x[row] < low[row]) | (x[row] > high[row]))) for x in stretches)
        found.append(outside_support(int(row), count, ends[row, 0 if below[row] else 1]))
    return found


def outside_support(row: int, count: int, value: float) -> Extreme:
    some = "1 draw is" if count == 1 else f"{count:,} draws are"
    return Extreme(row, "range", 0.0, f"{some} outside the support, such as {value:.6g}", True)


def _far_out(chances: Array, late: Array) -> list[Extreme]:
    return [
        Extreme(
            int(row),
            "range",
            float(chances[row]),
            "draws reach values that the reference all but rules out, running from "
            f"{late[row].min():.6g} to {late[row].max():.6g}",
        )
        for row in np.flatnonzero(chances < 1e-3)
    ]


def under_laws(
    draws: Draws, laws: list[Distribution], lost: Censoring, ess: float
) -> list[Extreme]:
    """Against known marginals. That on far-out values is a union bound, and so always holds."""
    layout, late = draws.layout, settled(draws.values)

    def each(method: str, at: Array) -> Array:
        """One method of every parameter's law, at values (row, k)."""
        values = zip(layout.split(at.T).items(), laws, strict=True)
        with np.errstate(all="ignore"):
            return layout.join({x: getattr(law, method)(v) for (x, v), law in values}).T

    ends = np.stack([late.min(axis=(1, 2)), late.max(axis=(1, 2))], axis=1)
    slack = np.maximum(lost.half_step(ends), 8 * lost.noise * np.abs(ends))
    inward = ends + [1, -1] * slack
    beyond = np.minimum(each("cdf", inward[:, :1]), each("sf", inward[:, 1:]))[:, 0]
    recent = Draws(late[:, :, -1000:], layout).variables()
    discrete = layout.join(
        {
            x: np.full(layout.shapes[x], is_discrete(law))
            for x, law in zip(recent, laws, strict=True)
        }
    ).astype(bool)
    between = {  # a value between the whole numbers
        x: (law.pmf(v) > 0).all(axis=(0, 1)) if is_discrete(law) else np.ones(v.shape[2:])
        for (x, v), law in zip(recent.items(), laws, strict=True)
    }
    chances = np.nan_to_num(2 * late[0].size * beyond * layout.join(between), nan=1.0)
    found = _far_out(chances, late)

    for row, values, returns, expected in _recurring(late, ~discrete):
        at = np.broadcast_to(values, (len(late), len(values)))
        reach = np.maximum(lost.half_step(at), _lattice_step(lost, row))
        mass = (each("cdf", at + reach) - each("cdf", at - reach))[row]
        expected = np.maximum(expected, 2 * mass * min(late[0].size, MOST_SEARCHED))
        found += _point_mass(row, late[row], values, special.pdtrc(returns - 1, expected + 1e-9))

    outward = ends + [-1, 1] * np.where(discrete[:, None], 0.5, slack)
    for row in lost.lattices:
        outward[row] += np.array([-1, 1]) * _lattice_step(lost, row)
    mass = np.hstack([each("cdf", outward[:, :1]), each("sf", outward[:, 1:])])
    if (_worth_testing(mass, late)).any():
        inner = np.clip(INNER_TAIL * mass, 1e-12, 0.5)
        edges = each("ppf", np.abs([0, 1] - inner))
        inner = np.hstack([each("cdf", edges[:, :1]), each("sf", edges[:, 1:] - discrete[:, None])])
        found += _unvisited(late, ends, mass, mass / inner, edges, ess)
    return found


def under_sample(
    values: Array, sample: Array, ordered: Array, ess: tuple[float, float]
) -> list[Extreme]:
    """Against draws, which `ordered` has sorted. `ess` is that of these, and of the sample."""
    late, (own_ess, their_ess) = settled(values), ess
    found = _far_out(_always_outside(values, ordered, their_ess), late)
    distinct = (np.diff(ordered[:, :: max(1, ordered.shape[1] // 500)], axis=1) > 0).mean(axis=1)
    for row, candidates, returns, expected in _recurring(late, distinct > 0.1):
        there = np.array([_returns(sample[row], value) for value in candidates])
        # Were the atom real, each return would as likely have come in the reference's draws.
        own = min(late[0].size, MOST_SEARCHED)
        two_sample = special.bdtrc(returns - 1, returns + there, own / (own + min(their_ess, own)))
        p = np.maximum(special.pdtrc(returns - 1, expected + 1e-9), two_sample)
        found += _point_mass(row, late[row], candidates, np.where(there > returns / 8, 1, p))

    ends = np.stack([late.min(axis=(1, 2)), late.max(axis=(1, 2))], axis=1)
    outside = np.stack([sample < ends[:, :1, None], sample > ends[:, 1:, None]], axis=1)
    mass, count = outside.mean(axis=(2, 3)), ordered.shape[1]
    edges, reach = np.zeros_like(ends), np.zeros_like(ends)
    for row, side in np.argwhere(_worth_testing(mass, late)):
        depth = min(int(INNER_TAIL * mass[row, side] * count), count // 2)
        edges[row, side] = edge = ordered[row, -1 - depth if side else depth]
        inner = np.mean(ordered[row] >= edge if side else ordered[row] <= edge)
        # The reference's own share out there is uncertain too.
        surely = max(0.0, 1 - 3 / np.sqrt(_visits(outside[row, side], their_ess)))
        reach[row, side] = surely * mass[row, side] / inner
    return found + _unvisited(late, ends, mass, reach, edges, own_ess)


def _lattice_step(lost: Censoring, row: int) -> float:
    return float(np.diff(lost.lattices[row]).max()) if row in lost.lattices else 0.0


def _thinned(chains: Array) -> Array:
    return chains[..., :: -(-chains.shape[-2] * chains.shape[-1] // MOST_SEARCHED)]


def _returns(chains: Array, value: float) -> int:
    """The separate stretches of a run in which it arrives at a value."""
    at = _thinned(chains).ravel() == value
    arrivals = np.flatnonzero(at & ~np.append(False, at[:-1]))
    return len(np.unique(arrivals * BLOCKS // at.size))


def _recurring(late: Array, continuous: Array) -> Iterator[tuple[int, Array, Array, Array]]:
    """A row, its most revisited values, their returns, and the returns that others suggest."""
    for row in np.flatnonzero(continuous):
        flat = _thinned(late[row]).ravel()
        arrivals = np.sort(flat[np.append(True, flat[1:] != flat[:-1])])
        if not (arrivals[FEWEST_RETURNS - 1 :] == arrivals[: 1 - FEWEST_RETURNS]).any():
            continue
        points, visits = np.unique(arrivals, return_counts=True)
        # Rounding makes neighbours recur alike, and resampling makes many values recur.
        padded = np.pad(visits, 2)
        beside = np.max([padded[:-4], padded[1:-3], padded[3:-1], padded[4:]], axis=0)
        usual = 2 * (np.maximum(beside, np.quantile(visits, 0.99, method="lower")) - 1)
        top = np.argsort(usual - visits)[:2]
        top = top[visits[top] > np.maximum(usual[top], FEWEST_RETURNS - 1)]
        returns = np.array([_returns(late[row], value) for value in points[top]], dtype=int)
        if (often := returns >= FEWEST_RETURNS).any():
            yield int(row), points[top][often], returns[often], usual[top][often]


def _point_mass(row: int, chains: Array, values: Array, p: Array) -> list[Extreme]:
    value = values[p.argmin()]
    text = (
        f"{np.mean(chains == value):.2%} of the draws are exactly {value:.6g}, where the "
        "reference has no point mass"
    )
    # Any of the distinct values could have been the one.
    return [
        Extreme(row, "point mass", float(p.min()) * min(chains.size, MOST_SEARCHED), text, True)
    ]


def _worth_testing(mass: Array, late: Array) -> Array:
    return np.asarray((mass * late[0].size > 10) & (mass < WIDEST_TAIL))


def _visits(inside: Array, ess: float) -> int:
    """The nearly independent stretches of a run (chain, draw) that enter a region."""
    where = np.flatnonzero(inside)
    return len(np.unique(where * int(min(ess, inside.size)) // inside.size))


def _unvisited(
    late: Array, ends: Array, mass: Array, reach: Array, edges: Array, ess: float
) -> list[Extreme]:
    """Tails that none of many visits to their threshold, `edges`, went on into.

    An independent draw beyond the threshold lies in the tail with chance `reach`. A chain's visit
    is given half of that.
    """
    found = []
    for row, side in np.argwhere(_worth_testing(mass, late)):
        inside = late[row] >= edges[row, side] if side else late[row] <= edges[row, side]
        p = 2 * (1 - reach[row, side] / 2) ** _visits(inside, ess)
        text = (
            f"no draw lies {'above' if side else 'below'} {ends[row, side]:.4g}, where the "
            f"reference has {100 * mass[row, side]:.2g}% of its mass"
        )
        found.append(Extreme(int(row), "unvisited tail", float(p) / UNSURE, text))
    return found


def _always_outside(values: Array, ordered: Array, ess: float) -> Array:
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
