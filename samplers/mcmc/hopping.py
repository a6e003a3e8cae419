"""The adaptive proposal on several modes: a frame fitted to each, and hops between the frames.

The state gains a label k, and the target becomes p(x) r(k | x), where r shares each point among
the modes. That leaves p as it was. A hop keeps w, the position within a frame, and changes
the frame.
"""

import math

import numpy as np

from truedraw.models.aliases import Array

from ..runtime.compiled import step
from .proposals import T_DEGREES, Adaptive, Proposal, adaptive_move, locate, place
from .scouts import Mode
from .walker import Surface, Walker

HOP_CHANCE = 0.4
_RELABEL_SHARE = 0.2  # of hops, which keep x in place of w, and so cross where two modes meet
_EVEN_SHARE = 0.2  # of hops, which go to any mode alike, in case its mass was underrated

# The settings are the frames, then a row for each mode, then the number of modes and a frame's
# length. That length is 0 while a lone frame is being fitted, and there are then no hops.
# A row holds these entries, and then the mode's centre and sds.
_CUMULATIVE, _LOG_CHANCE, _LOG_VOLUME, _LOG_HEIGHT, _ROW = range(5)


@step
def _row(settings: Array, d: int, k: int) -> int:
    return len(settings) - 2 - (int(settings[-2]) - k) * (_ROW + 2 * d)


@step
def log_share(state: Array, settings: Array, k: int) -> float:
    """log r(k | x), from a Student t at each mode."""
    d, own, top, total = len(state) // 3, 0.0, -math.inf, 0.0
    for j in range(int(settings[-2])):
        row, squares = _row(settings, d, j), 0.0
        for i in range(d):
            squares += ((state[i] - settings[row + _ROW + i]) / settings[row + _ROW + d + i]) ** 2
        value = settings[row + _LOG_HEIGHT] - (T_DEGREES + d) / 2 * math.log1p(squares / T_DEGREES)
        own = value if j == k else own
        if value > top:
            top, total = value, total * math.exp(top - value) + 1
        else:
            total += math.exp(value - top)
    return own - top - math.log(total)


@step
def _move_or_hop(
    rng: np.random.Generator, state: Array, proposed: Array, settings: Array
) -> tuple[float, int]:
    # The state ends with k and log r(k | x).
    d, length = len(state) // 3, int(settings[-1])
    old = new = int(state[-2])
    pick = rng.random() if length else 1.0
    if pick < HOP_CHANCE:
        while new == old:
            new, u = 0, rng.random()
            while settings[_row(settings, d, new) + _CUMULATIVE] <= u:
                new += 1
        here, there = _row(settings, d, old), _row(settings, d, new)
        log_hastings, move = settings[here + _LOG_CHANCE] - settings[there + _LOG_CHANCE], d
        for i in range(len(state)):
            proposed[i] = state[i]
        if pick < HOP_CHANCE * _RELABEL_SHARE:
            locate(proposed, settings[new * length :])
        else:
            place(proposed, settings[new * length :])
            log_hastings += settings[there + _LOG_VOLUME] - settings[here + _LOG_VOLUME]
    else:
        log_hastings, move = adaptive_move(rng, state, proposed, settings[old * length :])
    proposed[-2], proposed[-1] = new, log_share(proposed, settings, new)
    return log_hastings + proposed[-1] - state[-1], move


def _labelled(x: Array, settings: Array, k: int) -> Array:
    state = np.concatenate([x, x, x, [k, 0]])
    locate(state, settings[k * int(settings[-1]) :])
    state[-1] = log_share(state, settings, k)
    return state


class _Frame(Adaptive):
    """Learns one mode's shape, from a chain that keeps its label."""

    def __init__(self, mode: Mode, label: int, table: Array) -> None:
        super().__init__(mode.centre, np.diag(mode.sd), np.append(table, [len(table), 0]))
        self.propose, self.label = _move_or_hop, label

    def annotate(self, x: Array) -> Array:
        return _labelled(x, self.settings, self.label)


class _Hopping(Proposal):
    def __init__(self, frames: list[_Frame], table: Array) -> None:
        own = [frame.settings[: -table.size - 2] for frame in frames]
        super().__init__(
            _move_or_hop, np.concatenate([*own, table.ravel(), [len(own), len(own[0])]])
        )
        self.moves, self.count = frames[0].moves, len(frames)

    def annotate(self, x: Array) -> Array:
        states = (_labelled(x, self.settings, k) for k in range(self.count))
        return max(states, key=lambda state: float(state[-1]))


def between(
    modes: list[Mode], surface: Surface, rng: np.random.Generator, tune: int, thin: int
) -> Proposal:
    """A finished proposal, after a warm-up at each mode."""
    table = np.array([[0, 0, 0, -np.log(m.sd).sum(), *m.centre, *m.sd] for m in modes])
    frames, log_masses = [_Frame(mode, k, table) for k, mode in enumerate(modes)], []
    for row, frame, mode in zip(table, frames, modes, strict=True):
        states = Walker(surface, frame, mode.centre, rng, tune, thin).walk(tune)
        row[_LOG_VOLUME] = np.log(frame.axes.diagonal()).sum()
        log_masses.append(np.median(surface.heights(states[-tune // 4 :])) + row[_LOG_VOLUME])
    masses = np.exp(np.array(log_masses) - max(log_masses))
    chances = (1 - _EVEN_SHARE) * masses / masses.sum() + _EVEN_SHARE / len(modes)
    # A hop goes from j to k with chance c[k] / (1 - c[j]), so c (1 - c) is what enters the ratio.
    table[:, _LOG_CHANCE], table[:, _CUMULATIVE] = np.log(chances - chances**2), np.cumsum(chances)
    table[-1, _CUMULATIVE] = 1
    return _Hopping(frames, table)
