"""Steps for conditionals of no known form. Each tunes itself while `tuning`, and never after.

Control is inverted, so that a kernel is compiled once for all models: the caller evaluates the
density at `u`, hands it over, and repeats until the kernel says that `u` is final.
"""

import math

from ...runtime.compiled import accepts, step
from .draws import MOST_SHRINKS, Rng, choose
from .pointers import Pointer, floats, integers

MEMORY = 0.95  # of the running averages of jumps that set widths
FORGETTING = 8.0  # a running mean remembers about one draw in this many
MOST_WIDTHS = 32  # by which a slice steps out
WIDTH_PER_JUMP = 4.0
LONGEST_DRIFT = 2.5  # of a Newton proposal, in its own sds
STRANDED = 10.0  # sds from Newton's target, past which warm-up heads straight there
GRADIENT_ACCEPTANCE = 0.55
LOOSEST = 1e3  # a field's tether, which by then holds nothing back
LONGEST_WALK = 20.0  # as a multiple of the usual width, to cross a heavy tail
WALK_SHARE = 0.1  # of Newton proposals, which drop the drift, as it overshoots from a light tail

_PHASE, _LEVEL, _LEFT, _RIGHT, _LEFT_STEPS, _RIGHT_STEPS, _WIDTH, _WIDEST = range(8)


def slice_work(widest: float = math.inf) -> tuple[float, ...]:
    """Round a circle every jump looks like progress, so there the width needs a limit."""
    return (0.0,) * _WIDTH + (1.0, widest)


@step
def exponential(rng: Rng) -> float:
    return -math.log(1 - rng.random())


@step
def slice_step(rng: Rng, u: Pointer, f: float, w: Pointer, tuning: bool) -> bool:
    """Stepping out and shrinking, from u = 0 (Neal 2003, section 4). It ends on the last `u`."""
    phase, inside = w[_PHASE], f > w[_LEVEL]
    if phase == 0:
        w[_LEVEL] = f - exponential(rng) if f > -math.inf else -math.inf
        u[0] = w[_LEFT] = -w[_WIDTH] * rng.random()
        w[_RIGHT], w[_LEFT_STEPS] = w[_LEFT] + w[_WIDTH], int(MOST_WIDTHS * rng.random())
        w[_PHASE], w[_RIGHT_STEPS] = 1, MOST_WIDTHS - 1 - w[_LEFT_STEPS]
    elif phase == 1 and inside and w[_LEFT_STEPS] > 0:
        u[0] = w[_LEFT] = w[_LEFT] - w[_WIDTH]
        w[_LEFT_STEPS] -= 1
    elif phase == 1:
        u[0], w[_PHASE] = w[_RIGHT], 2
    elif phase == 2 and inside and w[_RIGHT_STEPS] > 0:
        u[0] = w[_RIGHT] = w[_RIGHT] + w[_WIDTH]
        w[_RIGHT_STEPS] -= 1
    elif phase > 2 and (inside or phase > MOST_SHRINKS):
        w[_PHASE] = 0
        if tuning:
            wanted = min(WIDTH_PER_JUMP * abs(u[0]), w[_WIDEST])
            w[_WIDTH] += (1 - MEMORY) * (wanted - w[_WIDTH])
        return True
    elif phase == MOST_SHRINKS:  # give up, and go back to the start
        u[0], w[_PHASE] = 0.0, phase + 1
    else:
        if phase > 2:
            w[_LEFT if u[0] < 0 else _RIGHT] = u[0]
        u[0], w[_PHASE] = w[_LEFT] + (w[_RIGHT] - w[_LEFT]) * rng.random(), phase + 1
    return False


@step
def _newton(slope: float, curvature: float, widest: float, pull: float) -> tuple[float, float]:
    """The drift and sd of a proposal that is exact for a Normal, even if it must be narrower."""
    bend = -curvature * widest
    if bend >= 1:
        sd = 1 / math.sqrt(-curvature)
    else:
        sd = math.sqrt(widest)
        slope /= 1 + math.sqrt(1 - bend if bend > 0 else 1.0)
    drift = min(max(slope * sd, -LONGEST_DRIFT), LONGEST_DRIFT) if math.isfinite(slope) else 0.0
    return pull * drift * sd, sd


@step
def _is_stranded(slope: float, curvature: float) -> bool:
    return curvature < 0 and abs(slope) > STRANDED * math.sqrt(-curvature)


@step
def newton_step(
    rng: Rng, u: Pointer, size: int, sums: Pointer, w: Pointer, phase: int, tuning: bool
) -> None:
    """Metropolis–Hastings for independent elements, from u = 0, in two phases.

    `sums` holds each one's log density, slope and curvature. `w` starts with the largest variance
    that each proposal may have, which follows the jumps made in warm-up.
    """
    before, width, pull = floats(w, size), floats(w, 2 * size), floats(w, 3 * size)
    if phase == 0:
        pull[0] = rng.random() > WALK_SHARE
        pull[1] = 1.0 if pull[0] else math.pow(LONGEST_WALK, 1.3 * rng.random() - 0.3)
    for i in range(size):
        drift, sd = _newton(sums[size + i], sums[2 * size + i], w[i], pull[0])
        sd *= pull[1]
        if phase == 0 and tuning and _is_stranded(sums[size + i], sums[2 * size + i]) and pull[0]:
            share = math.pow(8.0, 2 * rng.random() - 1)
            u[i], before[i], width[i] = -share * sums[size + i] / sums[2 * size + i], sums[i], 0.0
            continue
        if phase == 1 and width[i] == 0:
            u[i] = u[i] if sums[i] > before[i] else 0.0
            continue
        if phase == 0:
            z = rng.standard_normal()
            u[i], before[i], width[i] = drift + sd * z, sums[i] - z * z / 2, sd
            continue
        back = (u[i] + drift) / sd
        # The ratio of the two proposals' sds shares the uniform's logarithm.
        threshold = -math.log((1 - rng.random()) * sd / width[i])
        if not accepts(sums[i] - before[i], -back * back / 2, threshold):
            u[i] = 0.0
        if tuning:
            w[i] += (1 - MEMORY) * (WIDTH_PER_JUMP * u[i] * u[i] - w[i])


@step
def lay_candidates(
    rng: Rng, x: Pointer, members: Pointer, count: int, options: int, w: Pointer, size: int
) -> None:
    """For each member, a lattice of `options` whole numbers: its first point and its stride.

    `w` holds the bounds, the typical jump, the present value and then those two. A range too long
    to list gets a window at a random place about the present value.
    """
    for m in range(count):
        i = members[m]
        start, stride = w[i], 1.0
        if w[size + i] - w[i] >= options:
            stride += int(w[2 * size + i] * rng.random())
            start = x[i] - stride * int(options * rng.random())
        w[3 * size + i], w[4 * size + i], w[5 * size + i] = x[i], start, stride


@step
def try_candidate(
    x: Pointer, members: Pointer, count: int, option: int, w: Pointer, size: int, partner: int
) -> None:
    """A `partner` (if not -1) makes up the difference, so that a total stays as it is."""
    for m in range(count):
        i = members[m]
        value = w[4 * size + i] + option * w[5 * size + i]
        value = value if option >= 0 and w[i] <= value <= w[size + i] else w[3 * size + i]
        if partner >= 0:
            other = x[partner] + x[i] - value
            if not w[partner] <= other <= w[size + partner]:
                value = w[3 * size + i]
            x[partner] += x[i] - value
        x[i] = value


@step
def score_candidate(
    x: Pointer,
    members: Pointer,
    count: int,
    option: int,
    w: Pointer,
    size: int,
    rows: Pointer,
    reach: Pointer,
    table: Pointer,
    options: int,
) -> None:
    """`reach` says where each element's list of rows starts, and then holds the lists."""
    for m in range(count):
        i = members[m]
        total = 0.0 if x[i] == w[4 * size + i] + option * w[5 * size + i] else -math.inf
        for k in range(reach[i], reach[i + 1]):
            total += rows[reach[k]]
        table[m * options + option] = total


@step
def keep_candidate(
    rng: Rng,
    x: Pointer,
    members: Pointer,
    count: int,
    w: Pointer,
    size: int,
    partner: int,
    table: Pointer,
    options: int,
    tuning: bool,
) -> None:
    choose(rng, table, count, options)
    for m in range(count):
        i, chosen = members[m], int(table[m])
        try_candidate(x, integers(members, m), 1, chosen, w, size, partner)
        if tuning:
            w[2 * size + i] += (1 - MEMORY) * (2 * abs(x[i] - w[3 * size + i]) - w[2 * size + i])


@step
def another_in_row(rng: Rng, element: int, cells: int) -> int:
    return element - element % cells + (element + 1 + int((cells - 1) * rng.random())) % cells


@step
def fill_normal(rng: Rng, out: Pointer, size: int) -> None:
    for i in range(size):
        out[i] = rng.standard_normal()


@step
def follow(means: Pointer, variances: Pointer, x: Pointer, size: int, count: float) -> None:
    """Running moments, whose memory is a share of the `count` of draws so far."""
    gain = min(FORGETTING / (count + 1), 1.0)
    for i in range(size):
        gap = x[i] - means[i]
        means[i] += gain * gap
        variances[i] += min(gain, 1 - MEMORY) * (gap * gap - variances[i])


@step
def settle(rng: Rng, log_ratio: float, w: Pointer, tuning: bool) -> bool:
    """Whether to accept. `w` holds the proposal's variance, and how often that has been tuned."""
    accepted = accepts(log_ratio, 0.0, exponential(rng))
    if tuning:
        w[1] += 1
        w[0] = min(
            w[0] * math.exp(3 * (accepted - GRADIENT_ACCEPTANCE) / (w[1] + 3) ** 0.6), LOOSEST
        )
    return accepted
