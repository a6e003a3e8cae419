"""The course of a derived run: scout, mend what the scouts show to be wrong or slow, and review.

Every choice rests on draws and on counts of work, never on the clock.
"""

import logging
import math
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from truedraw.models import Model
from truedraw.models.aliases import Array, Values

from ..interfaces import Conditionals, Course, Launch, Request
from ..runtime.mixing import FEWEST_DRAWS, Mixing
from ..sweeping import bound_loop
from . import reviewing
from .density import Density
from .machine.program import Watch
from .planning import Options, Plan
from .probes import Probes
from .scouting import MEASURED_DRAWS, SCOUTS, Scouted, scout
from .sweeps import Sweep

log = logging.getLogger("truedraw")

FEWEST_TUNED_DRAWS = 100  # below which a run is too short to be worth scouting for
DRAWS_PER_EFFECTIVE_DRAW = 6.0  # that thinning aims for, by an estimate that errs high
MOST_THIN = 2000
DEFAULT_TUNE = 400  # draws, as the scouts have done most of the tuning
TUNING_SHARE = 0.5  # of a draw's sweeps, that a draw of warm-up takes once the scouts have tuned
WORK_BUDGET = 4e6  # for a draw: some 20 seconds in all, for 4 chains of 1,000
RETRY_LENGTHENING, MOST_RETRIES = 4, 2
# Remedies are tried on a sweep that needs this many for an effective draw, and this much work.
SLOW_SWEEPS, SLOW_WORK = 15, 3e5
FIRST_LOOK = 16  # sweeps a draw, up to which scouts go before remedies are tried
REMEDIES = "collapsed", "rescaled", "joint", "sliced"
MOST_SLICED = 20  # coordinates
MOST_REDERIVATIONS = 3


def derived_conditionals(model: Model) -> Conditionals:
    guide = _Guide(Density(model))
    return replace(guide.sweep(Options()).conditionals, tune=DEFAULT_TUNE, guide=guide.course)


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
    rederivations: int = 0
    retries: int = 0

    @property
    def sweep(self) -> Sweep:
        return self.guide.sweep(self.options)

    def context(self) -> AbstractContextManager[Any]:
        return self.sweep.context()

    def launch(self, rng: np.random.Generator, chain: int) -> Launch:
        sweep, scouts, tune = self.sweep, self.scouts, self.request.tune
        if scouts is None or self.request.given[chain]:
            plain = super().launch(rng, chain)
            windows = sweep.warm_up(rng, plain.state, plain.data, tune, is_tuned=False)
            return replace(plain, windows=windows)
        if chain < SCOUTS:
            state = sweep.joined(scouts.dispersed[chain])
        else:
            state = scouts.draws[chain % SCOUTS, rng.integers(MEASURED_DRAWS)].copy()
        data = scouts.data[chain % SCOUTS].copy()
        windows = sweep.warm_up(rng, state, data, tune, is_tuned=True)
        tuning_thin = self.request.thin or math.ceil(TUNING_SHARE * self.thin)
        return Launch(state, data, windows, tuning_thin)

    def scouted(self) -> "_Course":
        """With the best sweep that is sound, and the thinning that it needs."""
        request = self.request
        self.sampler, self.scouts, self.thin = self.sweep.conditionals, None, request.thin or 1
        if request.tune < FEWEST_TUNED_DRAWS:
            return self
        best = self._scout(self.options, self._first_states(), FIRST_LOOK)
        if mended := self._mended(best.losses, self._probes(best), each_step=True):
            return mended
        best = self._remedied(best)
        if best.should_go_on(self._most_thin):
            best = self._scout(self.options, best, MOST_THIN)
        self.sampler, self.scouts = self.sweep.conditionals, best
        wanted = best.sweeps_per_effective_draw / DRAWS_PER_EFFECTIVE_DRAW
        self.thin = request.thin or _affordable(wanted, best)
        # Fewer chains than scouts may all sit in one mode, and R-hat would not show the others.
        if best.are_apart and len(request.given) < SCOUTS and not any(request.given):
            self.doubts.append("short runs from other starts settled in separate modes")
        return self

    def _first_states(self) -> list[Array]:
        request = self.request
        if any(request.given):
            return [self.launch(request.rng, i % len(request.given)).state for i in range(SCOUTS)]
        states = self.guide.density.starts.dispersed(request.rng, SCOUTS)
        return list(map(self.sweep.joined, states))

    @property
    def _most_thin(self) -> float:
        """For the scouts, who take no longer than a warm-up whose length the user has set."""
        request = self.request
        return request.thin * request.tune / MEASURED_DRAWS if request.thin else MOST_THIN

    def _scout(self, options: Options, starts: list[Array] | Scouted, most_thin: float) -> Scouted:
        sweep, request = self.guide.sweep(options), self.request
        bound_loop(sweep.conditionals)  # which compiles, off the clock
        started, most_thin = time.perf_counter(), min(most_thin, self._most_thin)
        with sweep.context():
            found = scout(sweep, starts, request.rng, request.cores, most_thin)
        self.seconds += time.perf_counter() - started
        return found

    def _remedied(self, best: Scouted) -> Scouted:
        """Each remedy is added to those that have helped so far, until the sweep is quick."""
        for remedy in REMEDIES:
            if not _is_slow(best):
                break
            options = replace(self.options, **{remedy: True})
            new = self.guide.sweep(options)
            if remedy == "sliced":  # which is a setting of the same code
                applies = 0 < sum(path.u.size for path in new.plan.paths) <= MOST_SLICED
            else:
                applies = new.run is not self.sweep.run
            if not applies:
                continue
            log.info("The derived sampler mixes slowly, so another sweep is being tried")
            other = self._scout(options, list(best.draws[:, -1]), FIRST_LOOK)
            is_sound = not other.losses and new.is_confirmed(self._probes(other), each_step=True)
            if is_sound and other.is_better_than(best):
                best, self.options = other, options
        return best

    def _probes(self, scouts: Scouted) -> Probes:
        return reviewing.probes_at(self.guide.density, [scouts.highest, *scouts.dispersed[:2]])

    def _mended(
        self, losses: Mapping[Watch, float], probes: Probes, *, each_step: bool
    ) -> "_Course | None":
        """Another course, if this one loses digits or strays from PyMC's density."""
        if losses and not self.options.careful:
            return replace(self, options=Options(careful=True)).scouted()
        for watch, share in losses.items():
            names = ", ".join(watch.names)
            if watch.is_careful and share > 0.5:
                raise ValueError(
                    "the posterior is improper, or too nearly so for floating point: neither the "
                    f"data nor the priors determine some combination of {names}. Drop a redundant "
                    "column or level, or use narrower priors"
                )
            self.doubts.append(f"rounding spoils the update of {names}")
        if losses or self.sweep.is_confirmed(probes, each_step=each_step):
            return None
        if self.rederivations < MOST_REDERIVATIONS:
            guide = self.guide.confirmed_at(probes)
            return replace(self, guide=guide, rederivations=self.rederivations + 1).scouted()
        self.doubts.append("PyMC's density does not confirm the derived one where they lie")
        return None

    def revised(self, draws: Values, data: Sequence[Array], mixing: Mixing) -> Course | None:
        has_left_its_start = self.request.tune + self.request.draws >= FEWEST_DRAWS
        if self.doubts or not has_left_its_start:
            return None
        sweep, scouts, some = self.sweep, self.scouts, reviewing.some_of(self.sweep, draws)
        losses = sweep.losses(data, self.request.draws * self.thin)
        probes = reviewing.probes_at(sweep.density, reviewing.outlying(sweep, some))
        if mended := self._mended(losses, probes, each_step=scouts is None):
            return mended
        self.doubts += reviewing.rounded_to_bounds(sweep, some)
        needs_more_sweeps = not (mixing.is_usable or mixing.are_apart or self.doubts)
        if not (needs_more_sweeps and scouts) or self.request.thin or self.retries == MOST_RETRIES:
            return None
        thin = _affordable(self.thin * RETRY_LENGTHENING, scouts)
        return replace(self, thin=thin, retries=self.retries + 1) if thin >= 2 * self.thin else None


def _affordable(thin: float, scouts: Scouted) -> int:
    return max(1, int(min(math.ceil(thin), MOST_THIN, WORK_BUDGET / scouts.work_per_sweep)))


def _is_slow(scouts: Scouted) -> bool:
    is_costly = scouts.work_per_effective_draw > SLOW_WORK
    return scouts.sweeps_per_effective_draw > SLOW_SWEEPS and (is_costly or not scouts.has_mixed)
