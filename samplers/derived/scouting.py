"""Short runs that find the posterior, and how many sweeps it takes to make an effective draw."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from truedraw.models.aliases import Array

from ..interfaces import Launch
from ..runtime.chains import fill_all
from ..runtime.mixing import assess
from ..sweeping import SweepChain
from .machine.draws import TINY
from .machine.program import WORK, Watch
from .probes import State
from .sweeps import Sweep

SCOUTS = 4
TUNED_DRAWS, MEASURED_DRAWS, WEIGHED_DRAWS = 120, 128, 4  # by each scout, in each stage
ENOUGH_ESS = 80  # to tell how fast they mix
LENGTHENING = 4  # of each stage over the last
MOST_STAGES, MOST_STAGES_APART = 8, 3
WORK_BUDGET = 4e9  # for one stage: some seconds
# A scout is stranded if its log mass is this far below the best one's: this much, and this much
# for each element, as the mass is only a guess.
NEGLIGIBLE, NEGLIGIBLE_PER_ELEMENT = 12.0, 0.5
SETTLED_ESS = 8  # that the best scout must have by itself, or else the gap must be hopeless
HOPELESS = 100  # times as wide
FROZEN = 1e-6  # a scout's spread counts as no less than this share of the widest
DISPERSION = 2.0  # of a chain's start from its scout's mean, as a multiple of a draw's distance


@dataclass(frozen=True)
class Scouted:
    """Each scout's last draws, shaped (scout, draw, element), and its data, which are tuned.

    `dispersed` has a start from each, and `highest` is the densest state that was weighed.
    """

    sweep: Sweep
    draws: Array
    data: list[Array]
    dispersed: list[State]
    highest: State
    thin: int
    sweeps_per_effective_draw: float
    work_per_sweep: float
    has_mixed: bool
    are_apart: bool

    def should_go_on(self, most_thin: float) -> bool:
        return not self.has_mixed and _can_lengthen(self.thin, self.work_per_sweep, most_thin)

    def is_better_than(self, other: "Scouted") -> bool:
        if self.has_mixed != other.has_mixed:
            return self.has_mixed
        return self.work_per_effective_draw < other.work_per_effective_draw

    @property
    def losses(self) -> dict[Watch, float]:
        return self.sweep.losses(self.data, MEASURED_DRAWS * self.thin)

    @property
    def work_per_effective_draw(self) -> float:
        return self.sweeps_per_effective_draw * self.work_per_sweep


def scout(
    sweep: Sweep,
    starts: Sequence[Array] | Scouted,
    rng: np.random.Generator,
    cores: int,
    most_thin: float,
) -> Scouted:
    """In stages, each longer than the last, until the scouts have settled and mixed.

    They set out from some states, or go on from where they stopped with this same sweep.
    """
    streams = np.random.default_rng(rng.integers(2**63)).spawn(SCOUTS)
    if isinstance(starts, Scouted):
        states, data = list(starts.draws[:, -1].copy()), starts.data
        thin, is_tuned = starts.thin * LENGTHENING, True
    else:
        states, data = [x.copy() for x in starts], [sweep.conditionals.data.copy() for _ in starts]
        thin, is_tuned = 1, False
    stages_apart = 0
    for stage in range(1, MOST_STAGES + 1):
        draws, work = _stage(sweep, states, data, streams, thin, cores, is_tuned=is_tuned)
        is_tuned = True
        heights, dispersed, highest = _weighed(sweep, draws)
        if stage < MOST_STAGES and (stranded := _stranded(sweep, draws, heights)):
            for lost, guide in stranded.items():
                states[lost], data[lost] = states[guide].copy(), data[guide].copy()
            continue
        mixing = assess(sweep.free.split(draws), needed=math.inf)
        ess = mixing.ess_within if mixing.are_apart else min(mixing.ess, mixing.ess_of_spread)
        stages_apart += mixing.are_apart
        has_mixed = ess >= ENOUGH_ESS
        if (has_mixed and not mixing.are_apart) or stages_apart == MOST_STAGES_APART:
            break
        if not _can_lengthen(thin, work, most_thin):
            break
        if stage < MOST_STAGES:
            thin *= LENGTHENING
    sweeps = max(thin * SCOUTS * MEASURED_DRAWS / ess, 1.0)
    return Scouted(
        sweep, draws, data, dispersed, highest, thin, sweeps, work, has_mixed, mixing.are_apart
    )


def _can_lengthen(thin: int, work_per_sweep: float, most_thin: float) -> bool:
    sweeps = thin * LENGTHENING * SCOUTS * (TUNED_DRAWS + MEASURED_DRAWS)
    return thin * LENGTHENING <= most_thin and sweeps * work_per_sweep < WORK_BUDGET


def _stage(
    sweep: Sweep,
    states: list[Array],
    data: list[Array],
    streams: list[np.random.Generator],
    thin: int,
    cores: int,
    *,
    is_tuned: bool,
) -> tuple[Array, float]:
    """Warm-up and then draws, with the work that each of their sweeps took."""
    sampler, chains = replace(sweep.conditionals, complete=None), []
    for state, memory, rng in zip(states, data, streams, strict=True):
        windows = sweep.warm_up(rng, state, memory, TUNED_DRAWS, is_tuned=is_tuned)
        chains.append(SweepChain(sampler, Launch(state, memory, windows, thin), rng, thin))
    out = np.empty((SCOUTS, max(TUNED_DRAWS, MEASURED_DRAWS), sweep.layout.size))
    fill_all(chains, out[:, :TUNED_DRAWS], cores, lambda _: None)
    before = sum(memory[WORK] for memory in data)
    fill_all(chains, out[:, :MEASURED_DRAWS], cores, lambda _: None)
    work = sum(memory[WORK] for memory in data) - before
    return out[:, :MEASURED_DRAWS], work / (thin * SCOUTS * MEASURED_DRAWS)


def _weighed(sweep: Sweep, draws: Array) -> tuple[Array, list[State], State]:
    """Each scout's mean log density, unbounded; a start from each; and the densest state."""
    rows = draws[:, :: -(MEASURED_DRAWS // 2 // WEIGHED_DRAWS)][:, :WEIGHED_DRAWS]
    seen = [sweep.parted(row) for each in rows for row in each]
    pushed = [_pushed(sweep, x[-1], x.mean(axis=0)) for x in draws[..., : sweep.free.size]]
    found = sweep.density.starts.log_densities([*seen, *pushed])
    with np.errstate(all="ignore"):  # at a bound, where the density is -inf already
        found += _unbounded(sweep, np.array([sweep.joined(x) for x in (*seen, *pushed)]))[1]
    heights, pushed_heights = found[: len(seen)].reshape(SCOUTS, -1), found[len(seen) :]
    floors = heights.min(axis=1) - NEGLIGIBLE - DISPERSION**2 * sweep.free.size
    dispersed = [
        state if height > floor else sweep.parted(each[-1])
        for state, height, floor, each in zip(pushed, pushed_heights, floors, draws, strict=True)
    ]
    return heights.mean(axis=1), dispersed, seen[int(heights.argmax())]


def _unbounded(sweep: Sweep, rows: Array) -> tuple[Array, Array]:
    """The continuous elements as logs or log-odds if they have bounds, and the log Jacobian."""
    coordinates, log_jacobian = [rows[..., :0]], np.zeros(rows.shape[:-1])
    for name, value in sweep.free.split(rows).items():
        if not (x := sweep.density.variables[name]).integer:
            value = value.reshape(*rows.shape[:-1], x.size)
            above, below = (
                np.log(np.where(np.isinf(gap), 1, gap)) for gap in (value - x.low, x.high - value)
            )
            coordinates.append(np.where(np.isinf(x.low) & np.isinf(x.high), value, above - below))
            log_jacobian += (above + below).sum(axis=-1)
    return np.concatenate(coordinates, axis=-1), log_jacobian


def _pushed(sweep: Sweep, draw: Array, mean: Array) -> State:
    """Further from the mean, where an element's bounds allow it."""
    state, further = sweep.parted(draw), sweep.parted(mean + DISPERSION * (draw - mean))
    for name, x in sweep.density.variables.items():
        if not x.integer and sweep.density.is_boxed(name):
            inside = (x.low < further[name]) & (further[name] < x.high)
            state[name] = np.where(inside, further[name], state[name])
    return state


def _stranded(sweep: Sweep, draws: Array, heights: Array) -> dict[int, int]:
    """For each scout that sits where the posterior has next to no mass, one that does not.

    A low density may be a wide mode, so its mass is guessed from its height and its spread.
    """
    if not np.isfinite(heights).all():  # a draw was too near a bound for PyMC to weigh
        return {}
    spreads = _unbounded(sweep, draws[:, MEASURED_DRAWS // 2 :])[0].std(axis=1)
    widths = np.log(np.maximum(spreads, FROZEN * spreads.max(axis=0) + TINY)).sum(axis=1)
    masses, margin = heights + widths, NEGLIGIBLE + NEGLIGIBLE_PER_ELEMENT * sweep.free.size
    if np.ptp(masses) < margin or np.ptp(heights) < margin:
        return {}
    best = masses.argmax()
    # One that has wandered into a funnel's neck is high too, but has not settled there.
    if assess(sweep.free.split(draws[[best]]), needed=math.inf).ess < SETTLED_ESS:
        margin *= HOPELESS
    sound = np.flatnonzero((masses > masses[best] - margin) | (heights > heights[best] - margin))
    return {i: int(sound[i % len(sound)]) for i in range(SCOUTS) if i not in sound}
