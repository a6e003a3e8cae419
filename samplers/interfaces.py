"""What a model hands to an engine. The built-in models and users' own fill the same records.

Functions that are all jitted with numba run with no Python in the loop. Plain ones work too.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from truedraw.models import Layout
from truedraw.models.aliases import Array, Distribution

type Start = Callable[[np.random.Generator], Any]
type Update = Callable[[np.random.Generator, Array, Array], None]
type Parameters = Mapping[str, Any]


def names_in(key: Any) -> tuple[str, ...]:
    """The variables of an update, whose key is a name or a tuple of names."""
    return key if isinstance(key, tuple) else (key,)


def update_label(key: Any) -> str:
    return " and ".join(map(str, names_in(key)))


def _no_data() -> Array:
    return np.empty(0)


@dataclass(frozen=True)
class Conditionals:
    """A Gibbs sampler.

    `sweep` is a dict of updates, in order, from the name of a variable (or a tuple of names) to a
    function `update(rng, state, data)` that redraws its part of the flat vector `state` in place.
    One function that redraws everything will do too. `start(rng)` gives a dispersed first state,
    and `supports(state)` vets one that the user gave. `thin` sweeps make a draw. `proposed` names
    a variable that moves by a Metropolis step.

    `whole` does what the updates do in turn, in one function. `warm_up(data, draws)` may tune
    `data`, and yields the numbers of draws to make between its changes. `complete(states)` fills
    in, for rows of states, the variables that others determine.
    """

    sweep: Mapping[Any, Update] | Update
    layout: Layout
    start: Start
    data: Array = field(default_factory=_no_data)
    supports: Callable[[Array], Any] = lambda _: True
    tune: int = 1000
    thin: int = 1
    proposed: str | None = None
    whole: Update | None = None
    warm_up: Callable[[Array, int], Iterator[int]] = lambda *_: iter(())
    complete: Callable[[Array], None] | None = None

    @property
    def updates(self) -> dict[Any, Update]:
        if isinstance(self.sweep, Mapping):
            return dict(self.sweep)
        return {tuple(self.layout.shapes): self.sweep}

    def run(self, name: Any, rng: np.random.Generator, values: Mapping[str, Any]) -> dict[str, Any]:
        """The variables after one update alone, starting from `values`."""
        if name not in self.updates:
            raise ValueError(f"there is no update {name!r}; there are {list(self.updates)}")
        state = self.layout.join(values)
        self.updates[name](rng, state, np.array(self.data, dtype=float).ravel())
        if self.complete:
            self.complete(state[None])
        return {key: value[()] for key, value in self.layout.split(state).items()}


@dataclass(frozen=True)
class Target:
    """A density for Metropolis–Hastings: `log_density(state, data)`, up to a constant.

    `start(rng)` gives a dispersed first state, and `scale` rough step sizes. Where the state is
    not the variables themselves, `to_draws(states, out)` writes those for rows of states, and
    either `to_state(variables)` goes back or `start_at(init)` gives the state for a dict of them.
    A state of several independent `parts`, equal in size, has a row of `data` for each.
    `wide(rng)` gives a state from which another mode may be found, and `one_mode` says that there
    is none to look for.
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
    wide: Start | None = None
    one_mode: bool = False


@dataclass(frozen=True)
class MeanField:
    """A variational family, whose parameters travel as a dict.

    `update(parameters)` returns them after one pass over the factors, `elbo(parameters)` scores
    them, and `factors(parameters)` names a frozen SciPy distribution for each variable.
    `start(rng)` gives dispersed parameters. Where a flat ELBO does not prove convergence,
    `settled(parameters)` must hold as well. `start_at(values)` gives parameters near values of the
    variables, in which NaN marks any that are left open.
    """

    update: Callable[[Parameters], Parameters]
    elbo: Callable[[Parameters], float]
    factors: Callable[[Parameters], Mapping[str, Distribution]]
    start: Start | None = None
    settled: Callable[[Parameters], bool] = lambda _: True
    start_at: Callable[[Mapping[str, Any]], Parameters] | None = None


@dataclass(frozen=True)
class Marginal:
    """A posterior for rejection: one coordinate's density, and the variables given that.

    `log_density(t)` takes an array, and `complete(rng, t)` returns an array for each entry of the
    layout, drawing from their conditional whatever t leaves open.
    """

    log_density: Callable[[Array], Array]
    layout: Layout
    complete: Callable[[np.random.Generator, Array], Sequence[Array]]
