"""Short chains from wide starts, and from the user's draws, that look for modes.

A reference whose chains all start near one point can miss a mode and pass every diagnostic.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from truedraw.models.aliases import Array, Values

from ..draws.forms import Draws
from .pymc_engines import Engine, Run, SamplingError

if TYPE_CHECKING:
    from truedraw.models.graph.flat import FlatModel

TUNE, DRAWS = 120, 40  # for each scout
FEWEST_WIDE, MOST_WIDE, FROM_DRAWS = 4, 32, 6  # scouts
WORK_BUDGET = 5.0
NEGLIGIBLE = 7.0  # a mode this far below the heaviest in log mass holds under 0.1% of it


@dataclass(frozen=True)
class Scout:
    """A short chain's `states`, and the log of the mass around them, as if that were Normal."""

    states: Array
    log_mass: float


def scout(
    engine: Engine, near: Draws | None, rng: np.random.Generator, tidy: Callable[[Run], Run]
) -> list[Scout]:
    """Those scouts that ended where there is mass that matters, the heaviest first."""
    flat = engine.flat
    if flat.state_at is None:
        return []
    affordable = WORK_BUDGET / (engine.scout_work * (TUNE + DRAWS))
    count = int(np.clip(affordable, FEWEST_WIDE, MOST_WIDE))
    wide = filter(flat.supports, (flat.wide(rng) for _ in range(20 * count)))
    starts = [flat.first_state(rng), *islice(wide, count)]
    if near is not None and set(flat.graph.free) <= set(near.layout.shapes):
        starts += _far_apart(flat, near.variables(), min(FROM_DRAWS, count // 2))
    try:
        run = tidy(engine.run(starts, DRAWS, rng, tune=TUNE))
    except SamplingError:  # the run itself will say what is wrong, if it is not just a wild start
        return []
    chains = (_states(flat, flat.layout.split(chain[None]), DRAWS) for chain in run.kept)
    scouts = [Scout(states, _log_mass(flat, states)) for states in chains if len(states) > 3]
    scouts.sort(key=lambda each: -each.log_mass)
    # Each coordinate's sd is known only roughly, and their errors add up.
    margin = NEGLIGIBLE + np.sqrt(flat.centre.size)
    return [each for each in scouts if each.log_mass > scouts[0].log_mass - margin]


def _states(flat: "FlatModel", values: Values, most: int) -> Array:
    """Evenly spaced draws as states, leaving out any that the model rules out."""
    assert flat.state_at is not None
    chains, length = next(iter(values.values())).shape[:2]
    picked = np.unique(np.linspace(0, chains * length - 1, most).astype(int))
    rows = ({x: values[x][divmod(i, length)] for x in flat.graph.free} for i in picked)
    states = np.array(list(map(flat.state_at, rows)))
    return np.asarray(states[np.isfinite(states).all(axis=1)])


def _far_apart(flat: "FlatModel", values: Values, count: int) -> list[Array]:
    """Draws that are each as far as can be from those before, so that every cluster gets one."""
    states = _states(flat, values, 400)
    if not len(states):
        return []
    scaled = (states - np.median(states, axis=0)) / (states.std(axis=0) + 1e-300)
    distance, picked = -np.square(scaled).sum(axis=1), []
    for turn in range(count):
        picked.append(index := int(distance.argmax()))
        away = np.square(scaled - scaled[index]).sum(axis=1)
        distance = np.minimum(distance, away) if turn else away
    return list(filter(flat.supports, states[picked]))


def _log_mass(flat: "FlatModel", states: Array) -> float:
    sd = flat.coordinates.split(spread := states.std(axis=0))
    for name in flat.coordinates.integers:  # one whole number is as wide as a Normal of this sd
        sd[name][...] = np.maximum(sd[name], 0.25)
    height = np.mean([flat.log_density_at(state) for state in states[::4]])
    return float(np.nan_to_num(height + np.log(spread).sum(), nan=-np.inf, neginf=-np.inf))


def missed_mode(scouts: list[Scout], flat: "FlatModel", kept: Array) -> str | None:
    """Where a scout found mass that the run never came near, if anywhere."""
    if not scouts or len(states := _states(flat, flat.layout.split(kept), 1000)) < 100:
        return None
    centre, variance = states.mean(axis=0), states.var(axis=0)
    for each in scouts:
        # One half picks the direction and the other is tested, or in many dimensions noise would
        # always find one. Each coordinate alone is a direction too.
        first, second = np.array_split(each.states, 2)
        direction = (first.mean(axis=0) - centre) / np.maximum(variance, 1e-300)
        run, here = (np.column_stack([x, (x - centre) @ direction]) for x in (states, second))
        low, high = run.min(axis=0), run.max(axis=0)
        gap = np.maximum(here.min(axis=0) - high, low - here.max(axis=0))
        if (gap > np.maximum(run.std(axis=0), here.std(axis=0))).any():
            return _where(flat, second[-1], kept)
    return None


def _where(flat: "FlatModel", state: Array, kept: Array) -> str:
    there, middle = flat.layout.join(flat.values_at(state)), np.median(kept, axis=(0, 1))
    row = int((np.abs(there - middle) / (kept.std(axis=(0, 1)) + 1e-300)).argmax())
    return (
        f"its chains stayed near {flat.layout.labels()[row]} = {middle[row]:.3g} and missed a mode "
        f"near {there[row]:.3g}"
    )
