"""What a model hands to an engine. The built-in models and users' own fill the same records.

Functions that are all jitted with numba run with no Python in the loop. Plain ones work too.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from truedraw.models import Layout
from truedraw.models.aliases import Array, Distribution, Values

from .runtime import starts
from .runtime.mixing import Mixing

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

    `whole` does what the updates do in turn, in one function. `complete(states)` fills in, for rows
    of states, the variables that others determine. A sampler that tunes itself has a `guide`.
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
    complete: Callable[[Array], None] | None = None
    guide: Callable[["Request"], "Course"] | None = None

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
class Request:
    """A run of a Gibbs sampler that is asked for. `thin` is None if the sampler may choose it.

    `given` has the values at which the user wants each chain to start.
    """

    rng: np.random.Generator
    given: Sequence[Mapping[str, Any]]
    draws: int
    tune: int
    thin: int | None
    cores: int


@dataclass(frozen=True)
class Launch:
    """How a chain begins. `windows` yields the numbers of draws in each stretch of warm-up, and
    may change `state` and `data` in between. A draw of warm-up is `tuning_thin` sweeps.
    """

    state: Array
    data: Array
    windows: Iterator[int]
    tuning_thin: int


@dataclass
class Course:
    """How a request is to be met. `seconds` were spent sampling to find that out.

    This one takes a sampler as it is. `doubts` are reasons not to use the draws.
    """

    sampler: Conditionals
    request: Request
    thin: int
    seconds: float = 0.0
    doubts: list[str] = field(default_factory=list)

    def launch(self, rng: np.random.Generator, chain: int) -> Launch:
        sampler, given = self.sampler, self.request.given[chain]
        state = starts.overlay(sampler.layout, sampler.start(rng), given)
        if not sampler.supports(state):
            raise ValueError(f"init is outside the model's support: {dict(given)}")
        return Launch(state, np.array(sampler.data, dtype=float).ravel(), iter(()), self.thin)

    def context(self) -> AbstractContextManager[Any]:
        """Within which the chains are to run."""
        return nullcontext()

    def revised(self, draws: Values, data: Sequence[Array], mixing: Mixing) -> "Course | None":
        """Another course, if the draws or the chains' `data` show that this one would not do."""
        return None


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
