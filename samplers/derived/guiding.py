"""The course of a derived run: scout, mend what the scouts show to be wrong or slow, and review.

Every choice rests on draws and on counts of work, never on the clock.
"""

import logging
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from truedraw.models import Model
from truedraw.models.aliases import Array, Values

from ..interfaces import Conditionals, Course, Launch, Request
from ..runtime.mixing import Mixing
from ..sweeping import bound_loop
from .density import Density
from .machine.draws import BELOW_ONE, HUGE, TINY
from .planning import Options, Plan
from .probes import Probes, State
from .scouting import MEASURED_DRAWS, SCOUTS, Scouted, scout
from .steps.paths import Path
from .sweeps import Sweep

log = logging.getLogger("truedraw")

FEWEST_TUNED_DRAWS = 100  # below which a run is too short to be worth scouting for
DRAWS_PER_EFFECTIVE_DRAW = 6.0  # that thinning aims for, by an estimate that errs high
MOST_THIN, TUNING_SHARE = 2000, 0.25  # a draw of warm-up takes this share of the sweeps
WORK_BUDGET = 4e6  # for a draw: some 20 seconds in all, for 4 chains of 1,000
RETRY_LENGTHENING, MOST_RETRIES = 4, 2
# Remedies are tried on a sweep that needs this many for an effective draw, and this much work.
SLOW_SWEEPS, SLOW_WORK = 15, 3e5
FIRST_LOOK = 16  # sweeps a draw, up to which scouts go before remedies are tried
REMEDIES = "collapsed", "joint", "sliced"
MOST_SLICED = 20  # coordinates
MOST_MENDINGS = 3
IMMATERIAL = 1e-3  # an error in the log density, in the posterior, that no run could show
MANY_LOST = 1e-3  # of the factorisations, as a wild proposal may spoil one
MANY_AT_A_BOUND = 0.01  # of a variable's draws
MILD_LOW, MILD_GAP = 1e-100, 1e-9  # from 0 and from 1, within which PyMC's density loses digits


def derived_conditionals(model: Model) -> Conditionals:
    guide = _Guide(Density(model))
    return replace(guide.sweep(Options()).conditionals, guide=guide.course)


class _Guide:
    """Makes each variant of a density's sweep once."""

    def __init__(self, density: Density) -> None:
        self.density, self.sweeps = density, dict[Options, Sweep]()

    def sweep(self, options: Options) -> Sweep:
        if options not in self.sweeps:
            self.sweeps[options] = Sweep(Plan(self.density, options))
        return self.sweeps[options]

    def confirmed_at(self, probes: Probes) -> "_Guide":
        """Whatever fails there is left to PyTensor."""
        earlier = self.density.visited.states if self.density.visited else []
        return _Guide(Density(self.density.model, probes.at(earlier + probes.states)))

    def course(self, request: Request) -> Course:
        return _Course(self.sweep(Options()).conditionals, request, 1, guide=self).scouted()


@dataclass(kw_only=True)
class _Course(Course):
    guide: _Guide
    options: Options = field(default_factory=Options)
    scouts: Scouted | None = None
    mendings: int = 0
    retries: int = 0

    @property
    def sweep(self) -> Sweep:
        return self.guide.sweep(self.options)

    def context(self) -> AbstractContextManager[Any]:
        return self.sweep.context()

    def launch(self, rng: np.random.Generator, chain: int) -> Launch:
        sweep, scouts = self.sweep, self.scouts
        if scouts is None or self.request.given[chain]:
            plain = super().launch(rng, chain)
            state, data, is_tuned = plain.state, plain.data, False
        else:
            turn, which = divmod(chain, SCOUTS)
            state = sweep.joined(scouts.dispersed[which])
            if turn:
                state = scouts.draws[which, rng.integers(MEASURED_DRAWS)].copy()
            data, is_tuned = scouts.data[which].copy(), True
        windows = sweep.warm_up(rng, state, data, self.request.tune, is_tuned=is_tuned)
        is_brief = is_tuned and self.request.thin is None
        return Launch(
            state, data, windows, math.ceil(self.thin * (TUNING_SHARE if is_brief else 1))
        )

    def scouted(self) -> "_Course":
        """With the best sweep that is sound, and the thinning that it needs."""
        request = self.request
        self.sampler, self.scouts, self.thin = self.sweep.conditionals, None, request.thin or 1
        if request.tune < FEWEST_TUNED_DRAWS:
            return self
        if any(request.given):
            starts = [self.launch(request.rng, i % len(request.given)).state for i in range(SCOUTS)]
        else:
            starts = list(
                map(self.sweep.joined, self.guide.density.starts.dispersed(request.rng, SCOUTS))
            )
        best = self._scout(self.options, starts, FIRST_LOOK)
        if mended := self._mended(best):
            return mended
        for other in self._remedies(best):
            is_better = other.work_per_effective_draw < best.work_per_effective_draw
            if (other.has_mixed, is_better) > (best.has_mixed, False) and self._is_sound(other):
                best, self.options = other, other.sweep.plan.options
            if not _is_slow(best):
                break
        if best.should_go_on(self._most_thin):
            best = self._scout(self.options, best, MOST_THIN)
        self.sampler, self.scouts = self.sweep.conditionals, best
        wanted = best.sweeps_per_effective_draw / DRAWS_PER_EFFECTIVE_DRAW
        self.thin = request.thin or self._affordable(wanted)
        return self

    @property
    def _most_thin(self) -> float:
        """For the scouts, who take no longer than a warm-up whose length the user has set."""
        request = self.request
        return request.thin * request.tune / MEASURED_DRAWS if request.thin else MOST_THIN

    def _scout(
        self, options: Options, starts: Sequence[Array] | Scouted, most_thin: int
    ) -> Scouted:
        sweep, request = self.guide.sweep(options), self.request
        bound_loop(sweep.conditionals)  # which compiles, off the clock
        started = time.perf_counter()
        with sweep.context():
            found = scout(
                sweep, starts, request.rng, request.cores, min(most_thin, self._most_thin)
            )
        self.seconds += time.perf_counter() - started
        return found

    def _remedies(self, first: Scouted) -> Iterator[Scouted]:
        """Each is added to those that have helped so far."""
        for remedy in REMEDIES if _is_slow(first) else ():
            options = replace(self.options, **{remedy: True})
            new, old = self.guide.sweep(options), self.sweep
            if _is_worth_slicing(new) if remedy == "sliced" else new.run is not old.run:
                log.info("The derived sampler mixes slowly, so another sweep is being tried")
                yield self._scout(options, list(first.draws[:, -1]), FIRST_LOOK)

    def _affordable(self, thin: float) -> int:
        assert self.scouts is not None
        return max(
            1, int(min(math.ceil(thin), MOST_THIN, WORK_BUDGET / self.scouts.work_per_sweep))
        )

    def _probes(self, states: Sequence[State]) -> Probes:
        density = self.guide.density
        return Probes(density.graph, [_mild(density, state) for state in states], IMMATERIAL)

    def _is_sound(self, scouts: Scouted) -> bool:
        probes = self._probes([scouts.highest, *scouts.dispersed[:2]])
        return not _lost(scouts) and scouts.sweep.is_confirmed(probes, each_step=True)

    def _mended(self, scouts: Scouted) -> "_Course | None":
        if lost := _lost(scouts):
            return self._more_careful(lost)
        probes = self._probes([scouts.highest, *scouts.dispersed[:2]])
        return None if self.sweep.is_confirmed(probes, each_step=True) else self._rederived(probes)

    def _more_careful(self, lost: dict[Any, float]) -> "_Course | None":
        if not self.options.careful:
            return replace(self, options=Options(careful=True)).scouted()
        for watch, share in lost.items():
            if watch.is_careful and share > 0.5:
                raise ValueError(
                    "the posterior is improper, or too nearly so for floating point: neither the "
                    f"data nor the priors determine some combination of {', '.join(watch.names)}. "
                    "Drop a redundant column or level, or use narrower priors"
                )
        self.doubts.append(f"rounding spoils the update of {', '.join(next(iter(lost)).names)}")
        return None

    def _rederived(self, probes: Probes) -> "_Course | None":
        if self.mendings == MOST_MENDINGS:
            self.doubts.append("PyMC's density does not confirm the derived one where they lie")
            return None
        guide = self.guide.confirmed_at(probes)
        return replace(self, guide=guide, mendings=self.mendings + 1).scouted()

    def revised(self, draws: Values, data: Sequence[Array], mixing: Mixing) -> Course | None:
        if self.doubts:
            return None
        sweep, sweeps = self.sweep, len(data) * self.request.draws * self.thin
        if lost := _shares(sweep, data, sweeps):
            return self._more_careful(lost)
        probes = self._probes(_outlying(sweep, draws))
        if not sweep.is_confirmed(probes, each_step=self.scouts is None):
            return self._rederived(probes)
        self.doubts += _rounded_to_bounds(sweep, draws)
        is_slow = not mixing.is_usable and mixing.ess_within < RETRY_LENGTHENING * mixing.needed
        is_slow |= not mixing.is_usable and mixing.ess > mixing.needed / RETRY_LENGTHENING**2
        if is_slow and self.scouts and not self.request.thin and self.retries < MOST_RETRIES:
            if (thin := self._affordable(self.thin * RETRY_LENGTHENING)) >= 1.5 * self.thin:
                return replace(self, thin=thin, retries=self.retries + 1, doubts=[])
        return None


def _is_slow(scouts: Scouted) -> bool:
    is_costly = scouts.work_per_effective_draw > SLOW_WORK
    return scouts.sweeps_per_effective_draw > SLOW_SWEEPS and (is_costly or not scouts.has_mixed)


def _is_worth_slicing(sweep: Sweep) -> bool:
    sizes = [
        path.u.size for step in sweep.plan.steps for path in step.parts if isinstance(path, Path)
    ]
    return 0 < sum(sizes) <= MOST_SLICED


def _shares(sweep: Sweep, data: Sequence[Array], sweeps: int) -> dict[Any, float]:
    """Of the sweeps in which each factorisation was spoiled, where that was often."""
    return {x: n / sweeps for x, n in sweep.losses(data).items() if n > MANY_LOST * sweeps}


def _lost(scouts: Scouted) -> dict[Any, float]:
    return _shares(scouts.sweep, scouts.data, SCOUTS * MEASURED_DRAWS * scouts.thin)


def _mild(density: Density, state: State) -> State:
    """With values that all but touch 0 or 1 moved to where PyMC can weigh them."""
    found = dict(state)
    for name, x in density.variables.items():
        if not x.integer and (x.low == 0).all():
            found[name] = state[name].clip(
                MILD_LOW, np.where(x.high == 1, 1 - MILD_GAP, 1 / MILD_LOW)
            )
    return found


def _outlying(sweep: Sweep, draws: Values, count: int = 2, among: int = 50) -> list[State]:
    """Of some draws from each chain, those that lie furthest out in any one element."""
    step = math.ceil(next(iter(draws.values())).shape[1] / among)
    rows = sweep.free.join({name: draws[name][:, ::step] for name in sweep.free.shapes})
    rows = rows.reshape(-1, sweep.free.size)
    with np.errstate(all="ignore"):
        distances = np.nan_to_num(np.abs(rows - rows.mean(axis=0)) / rows.std(axis=0)).max(axis=1)
    return [sweep.parted(row) for row in rows[np.argsort(-distances)[:count]]]


def _rounded_to_bounds(sweep: Sweep, draws: Values) -> list[str]:
    """Such values are as near as a float can be. They mislead only a step that lacks their logs."""
    found = []
    for name, x in sweep.density.variables.items():
        has_logs = name in sweep.program.logs and not sweep.density.opaque_terms([name])
        if not (x.integer or has_logs) and (x.low == 0).all():
            values = draws[name][:, :: math.ceil(draws[name].shape[1] / 200)]
            rounded = (values <= TINY) | (values >= HUGE) | (values == BELOW_ONE)
            is_alone = not sweep.density.graph.neighbours(name) and sweep.plan.is_exact(x)
            if not is_alone and rounded.mean(axis=(0, 1)).max(initial=0) > MANY_AT_A_BOUND:
                found.append(f"{name} is often too near its bound for floating point")
    return found
