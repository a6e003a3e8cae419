"""What a model hands to an engine. The built-in models and users' own fill the same records.

Functions that are all jitted with numba run with no Python in the loop. Plain ones work too.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from truedraw.models import Layout
from truedraw.models.aliases import Array, Distribution

type Start = Callable[[np.random.Generator], Any]
type Parameters = Mapping[str, Any]


def _no_data() -> Array:
    return np.empty(0)


@dataclass(frozen=True)
class Conditionals:
    """A Gibbs sampler.

    `sweep(rng, state, data)` redraws every entry of the flat vector `state` in place, and
    `start(rng)` gives a dispersed first state. `supports(state)` vets a start that the user gave.
    `thin` sweeps make a draw. `proposed` names a variable that moves by a Metropolis step.
    """

    sweep: Callable[[np.random.Generator, Array, Array], None]
    layout: Layout
    start: Start
    data: Array = field(default_factory=_no_data)
    supports: Callable[[Array], Any] = lambda _: True
    tune: int = 1000
    thin: int = 1
    proposed: str | None = None


@dataclass(frozen=True)
class Target:
    """A density for Metropolis–Hastings: `log_density(state, data)`, up to a constant.

    `start(rng)` gives a dispersed first state, and `scale` rough step sizes. Where the state is
    not the variables themselves, `to_draws(states, out)` writes those for rows of states, and
    either `to_state(variables)` goes back or `start_at(init)` gives the state for a dict of them.
    A state of several independent `parts`, equal in size, has a row of `data` for each.
    """

    log_density: Callable[[Array, Array], float]
    layout: Layout
    start: Start
    data: Array = field(default_factory=_no_data)
    scale: Any = 1.0
    to_draws: Callable[[Array, Array], None] = lambda states, out: np.copyto(out, states)
    to_state: Callable[[Array], Any] = np.asarray
    start_at: Callable[[Mapping[str, Any]], Array] | None = None
    parts: int | None = None


@dataclass(frozen=True)
class MeanField:
    """A variational family, whose parameters travel as a dict.

    `update(parameters)` returns them after one pass over the factors, `elbo(parameters)` scores
    them, and `factors(parameters)` names a frozen SciPy distribution for each variable.
    `start(rng)` gives dispersed parameters. Where a flat ELBO does not prove convergence,
    `settled(parameters)` must hold as well.
    """

    update: Callable[[Parameters], Parameters]
    elbo: Callable[[Parameters], float]
    factors: Callable[[Parameters], Mapping[str, Distribution]]
    start: Start | None = None
    settled: Callable[[Parameters], bool] = lambda _: True


@dataclass(frozen=True)
class Marginal:
    """A posterior for rejection: one coordinate's density, and the variables given that.

    `log_density(t)` takes an array, and `complete(rng, t)` returns an array for each entry of the
    layout, drawing from their conditional whatever t leaves open.
    """

    log_density: Callable[[Array], Array]
    layout: Layout
    complete: Callable[[np.random.Generator, Array], Sequence[Array]]
