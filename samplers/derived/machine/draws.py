"""Draws from the conjugate families, each from the coefficients of its sufficient statistics."""

import math

import numpy as np

from ...runtime.compiled import step
from .arithmetic import sigmoid, softplus
from .columns import exp_column
from .pointers import Pointer, floats, select

type Rng = np.random.Generator

TINY, HUGE = 1e-300, 1e300  # a draw that rounds to its bound would make the next update undefined
BELOW_ONE = 1 - 2.0**-53
NEGLIGIBLE = -700.0  # a log weight whose exp is still a normal number, as others are slow
TRIES = 12  # of the untruncated family, before a truncated one falls back on slices
SLICES, WIDEST_SLICE, MOST_SHRINKS = 4, 40.0, 200
MOST_REJECTIONS = 1000  # of proposals that are accepted about half the time


@step
def _gamma(rng: Rng, shape: float) -> float:
    """For a shape of at least 1 (Marsaglia and Tsang 2000). numba's own is slower to compile."""
    d = shape - 1 / 3
    c = 1 / math.sqrt(9 * d)
    for _ in range(MOST_REJECTIONS):
        z = rng.standard_normal()
        v = (1 + c * z) ** 3
        if v > 0:
            u = 1 - rng.random()
            if u < 1 - 0.0331 * z**4 or math.log(u) < z * z / 2 + d * (1 - v + math.log(v)):
                return d * v
    return math.nan


@step
def _log_gamma(rng: Rng, shape: float) -> float:
    """The log of a draw, which for a small shape may itself be too small for a float."""
    if not shape > 0:
        return math.nan
    boost = 0.0 if shape >= 1 else math.log(1 - rng.random()) / shape
    return math.log(_gamma(rng, shape if shape >= 1 else shape + 1)) + boost


@step
def _sliced(rng: Rng, x: float, a: float, b: float, power: float, low: float, high: float) -> float:
    """Slice steps in log x for x^(a - 1) exp(b x^power), or for Beta(a, b) if `power` is 0."""

    def log_density(t: float) -> float:
        return a * t + (b * math.exp(power * t) if power else (b - 1) * math.log(-math.expm1(t)))

    t = math.log(x)
    for _ in range(SLICES):
        level = log_density(t) + math.log(1 - rng.random())
        left = t - WIDEST_SLICE * rng.random()
        left, right = max(left, math.log(low)), min(left + WIDEST_SLICE, math.log(high))
        for _ in range(MOST_SHRINKS):
            trial = left + (right - left) * rng.random()
            if log_density(trial) > level and low < math.exp(trial) < high:
                t = trial
                break
            left, right = (trial, right) if trial < t else (left, trial)
    return math.exp(t)


@step
def _within(x: float, high: float) -> float:
    """The nearest value that leaves the next update defined. NaN stays as it is."""
    return TINY if x < TINY else high if x > high else x


@step
def _log_powered_gamma(rng: Rng, a: float, b: float, power: float) -> float:
    """From x^(a - 1) exp(b x^power), under which x^power is Gamma(a / power, rate -b)."""
    return (_log_gamma(rng, a / power) - math.log(-b)) / power if b < 0 else math.nan


@step
def _powered_gamma(rng: Rng, a: float, b: float, power: float) -> float:
    if a / power >= 1 and b < 0 and abs(power) == 1:
        y = _gamma(rng, a / power) / -b
        return _within(y if power == 1 else 1 / y, HUGE)
    return _within(math.exp(_log_powered_gamma(rng, a, b, power)), HUGE)


@step
def _beta(rng: Rng, a: float, b: float) -> float:
    if a >= 1 and b >= 1:
        y = _gamma(rng, a)
        return _within(y / (y + _gamma(rng, b)), BELOW_ONE)
    return _within(sigmoid(_log_gamma(rng, a) - _log_gamma(rng, b)), BELOW_ONE)


@step
def draw_gamma(rng: Rng, x: Pointer, size: int, a: Pointer, b: Pointer, power: float) -> None:
    for i in range(size):
        x[i] = _powered_gamma(rng, a[i], b[i], power)


@step
def draw_beta(rng: Rng, x: Pointer, size: int, a: Pointer, b: Pointer) -> None:
    for i in range(size):
        x[i] = _beta(rng, a[i], b[i])


@step
def draw_with_logs(
    rng: Rng, x: Pointer, size: int, a: Pointer, b: Pointer, power: float, logs: Pointer
) -> None:
    """A gamma, or a beta if `power` is 0. `logs` is laid out as `refresh_logs` says."""
    for i in range(size):
        if power:
            logs[i] = _log_powered_gamma(rng, a[i], b[i], power)
        else:
            log_odds = _log_gamma(rng, a[i]) - _log_gamma(rng, b[i])
            logs[i], logs[size + i] = -softplus(-log_odds), -softplus(log_odds)
        x[i] = logs[2 * size + i] = _within(math.exp(logs[i]), HUGE if power else BELOW_ONE)


@step
def refresh_logs(logs: Pointer, x: Pointer, size: int) -> None:
    """`logs` holds log(x), log(1 - x), and the x to which they belong, unless another was given."""
    for i in range(size):
        if x[i] != logs[2 * size + i]:
            logs[i], logs[size + i], logs[2 * size + i] = math.log(x[i]), math.log1p(-x[i]), x[i]


@step
def draw_truncated(
    rng: Rng, x: Pointer, size: int, a: Pointer, b: Pointer, power: float, bounds: Pointer
) -> None:
    """A gamma, or a beta if `power` is 0. Whether the tries all fail does not depend on x, so
    either branch leaves the conditional as it is.
    """
    for i in range(size):
        low, high = bounds[i], bounds[size + i]
        for _ in range(TRIES):
            trial = _powered_gamma(rng, a[i], b[i], power) if power else _beta(rng, a[i], b[i])
            if low < trial < high:
                x[i] = trial
                break
        else:
            x[i] = _sliced(rng, x[i], a[i], b[i], power, low, high)


@step
def _standard_between(rng: Rng, low: float, high: float) -> float:
    """A standard Normal between bounds, of which `high` is the further from 0 (Robert 1995)."""
    rate = (low + math.sqrt(low * low + 4)) / 2
    for _ in range(MOST_REJECTIONS):
        if low > 0:
            z = low - math.log1p(rng.random() * math.expm1(-rate * (high - low))) / rate
            excess = (z - rate) ** 2 - (min(rate, high) - rate) ** 2
        elif high - low < 2.5:
            z = low + (high - low) * rng.random()
            excess = z * z
        else:
            z, excess = rng.standard_normal(), 0.0
        if low <= z <= high and (excess == 0 or rng.random() < math.exp(-excess / 2)):
            return z
    return math.nan


@step
def draw_truncated_normal(
    rng: Rng, x: Pointer, size: int, linear: Pointer, precision: Pointer, bounds: Pointer
) -> None:
    for i in range(size):
        low, high = bounds[i], bounds[size + i]
        if precision[i] == 0 and linear[i] == 0:  # a uniform prior, and no data of its own
            trial = low + (high - low) * rng.random()
        elif precision[i] == 0:  # an exponential one
            share = rng.random() * math.expm1(-abs(linear[i]) * (high - low))
            trial = (low if linear[i] < 0 else high) + math.log1p(share) / linear[i]
        else:
            mean, sd = linear[i] / precision[i], 1 / math.sqrt(precision[i])
            a, b = (low - mean) / sd, (high - mean) / sd
            sign = -1.0 if a + b < 0 else 1.0
            z = _standard_between(rng, min(sign * a, sign * b), max(sign * a, sign * b))
            trial = mean + sign * sd * z
        if not (trial <= low or trial >= high):  # rounding may land on a bound
            x[i] = trial


@step
def draw_dirichlet(rng: Rng, x: Pointer, size: int, a: Pointer, cells: int) -> None:
    """For concentrations that are too large for a whole row to underflow."""
    for start in range(0, size, cells):
        total = 0.0
        for i in range(start, start + cells):
            x[i] = _powered_gamma(rng, a[i], -1.0, 1.0)
            total += x[i]
        for i in range(start, start + cells):
            x[i] = _within(x[i] / total, BELOW_ONE)


@step
def draw_dirichlet_with_logs(
    rng: Rng, x: Pointer, size: int, a: Pointer, cells: int, logs: Pointer
) -> None:
    for start in range(0, size, cells):
        top, total = -math.inf, 0.0
        for i in range(start, start + cells):
            logs[i] = _log_gamma(rng, a[i])
            top = max(top, logs[i])
        for i in range(start, start + cells):
            x[i] = math.exp(logs[i] - top)
            total += x[i]
        for i in range(start, start + cells):
            logs[i] -= top + math.log(total)
            x[i] = logs[2 * size + i] = _within(x[i] / total, BELOW_ONE)
            logs[size + i] = math.log1p(-x[i])


@step
def draw_wishart(rng: Rng, x: Pointer, order: int, a: Pointer, b: Pointer, work: Pointer) -> None:
    """From |X|^(a - 1) exp(sum(b X)), by Bartlett's decomposition. `work` holds two matrices."""
    root, columns = work, floats(work, order * order)
    for i in range(order):  # the Cholesky factor of the inverse scale
        for j in range(i + 1):
            entry = -(b[i * order + j] + b[j * order + i])
            for k in range(j):
                entry -= root[i * order + k] * root[j * order + k]
            root[i * order + j] = math.sqrt(entry) if i == j else entry / root[j * order + j]
    for j in range(order):
        for i in range(order - 1, -1, -1):
            entry = rng.standard_normal() if i > j else 0.0
            if i == j:
                entry = math.sqrt(_powered_gamma(rng, a[0] + (order - 1 - i) / 2, -0.5, 1.0))
            for k in range(i + 1, order):
                entry -= root[k * order + i] * columns[k * order + j]
            columns[i * order + j] = entry / root[i * order + i]
    for i in range(order * order):
        x[i] = 0.0
        for k in range(order):
            x[i] += columns[i // order * order + k] * columns[i % order * order + k]


@step
def choose(rng: Rng, table: Pointer, size: int, count: int) -> None:
    """For each of `size` rows of log weights, leave a drawn index in table[row]; -1 if none has
    any weight. NaN has none. The table must be followed by as much room again.
    """
    weights = floats(table, size * count)
    for i in range(size):
        row, top = floats(table, i * count), -HUGE
        for k in range(count):
            top = select(row[k] > top, row[k], top)
        for k in range(count):
            row[k] = select(row[k] - top > NEGLIGIBLE, row[k] - top, NEGLIGIBLE)
    exp_column(weights, table, size * count)
    for i in range(size):
        row, total = floats(weights, i * count), 0.0
        for k in range(count):
            total += select(table[i * count + k] > NEGLIGIBLE, row[k], 0.0)
            row[k] = total
        mark, chosen = total * rng.random(), 0
        for k in range(count - 1):
            chosen += row[k] <= mark
        table[i] = chosen if total > 0 else -1


@step
def draw_tabulated(rng: Rng, x: Pointer, size: int, table: Pointer, count: int, low: float) -> None:
    choose(rng, table, size, count)
    for i in range(size):
        x[i] = select(table[i] < 0, x[i], low + table[i])
