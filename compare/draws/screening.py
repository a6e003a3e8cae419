"""Faults that show in the draws alone: copies, tangled chains, NaN and short chains."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from truedraw.models.aliases import Array

from .forms import Draws
from .standard_errors import estimate

FEWEST_DRAWS = 50  # a chain
FURTHEST = 3  # robust sds; holding values within it stops one outlier from deciding anything
FEWEST_INTERLEAVED = 1000  # draws; in fewer, a peak of the autocorrelation may be noise
PEAK_CORRELATION, PEAK_RATIO = 0.2, 3  # at the walkers' lag, over all shorter ones
SUSPECT_CORRELATION = 0.2  # of two chains' moves, past which they are tested
SURE_ERRORS = 7  # standard errors; the most alike of many pairs stays below this by chance
COPY_CORRELATION, COPY_MOVES = 0.999, 20  # a copy needs no test, unless it hardly moves
FEWEST_MOVES = 200  # with fewer, a repeated stretch could be chance
COARSE_VALUES = 0.08  # chance of a tie past which stretches of 32 values recur by chance
REPEATED_SHARE = 0.1  # of stretches; a few may recur where chains meet a common start


def unusable(draws: Draws) -> str | None:
    """Why no test can be run on these draws, if that is so."""
    _, chains, length = draws.values.shape
    if not (finite := np.isfinite(draws.values)).all():
        row, chain, draw = np.unravel_index(finite.argmin(), finite.shape)
        return (
            f"{finite.size - finite.sum():,} of the values are NaN or infinite, such as "
            f"{draws.layout.labels()[row]} at draw {draw + 1} of chain {chain + 1}. Look for an "
            "overflow, the log of a negative number, or storage that was never filled"
        )
    if chains > length:
        return (
            f"there are {chains:,} chains of {length:,} draws, so the array looks transposed. Give "
            "it as (chain, draw); if it is right, join the chains end to end"
        )
    if length < FEWEST_DRAWS:
        return f"chains of {length} draws are too short to judge. Draw at least 1,000 a chain"
    return None


def standardised(values: Array) -> Array:
    """Distance from the bulk of the chains' second halves, in robust sds held within `FURTHEST`."""
    late = values[:, :, values.shape[2] // 2 :]
    few = np.sort(late[:, :, :: max(1, late[0].size // 500)].reshape(len(values), -1), axis=1)
    low, middle, high = (few[:, int(q * few.shape[1])] for q in (0.16, 0.5, 0.84))
    scale = np.where(high > low, (high - low) / 2, few[:, -1] - few[:, 0] + 1e-300)
    with np.errstate(over="ignore"):
        z = ((values - middle[:, None, None]) / scale[:, None, None]).astype(np.float32)
    return np.asarray(np.clip(z, -FURTHEST, FURTHEST, out=z))


def interleaved(values: Array) -> int:
    """The number of chains that one chain holds in turn, as flattened walkers do; or 1.

    Its autocorrelation then skips the short lags, where a standard error would look for it.
    """
    if values.shape[1] > 1 or values.shape[2] < FEWEST_INTERLEAVED:
        return 1
    z = standardised(values[:8, :, -200_000:])[:, 0]
    z -= z.mean(axis=1, keepdims=True)
    covariance = fft.irfft(np.square(np.abs(fft.rfft(z, 2 * z.shape[1]))).sum(axis=0))
    correlation = covariance[: int(z.shape[1] ** 0.5)] / max(covariance[0], 1e-30)
    lag = 2 + int(correlation[2:].argmax())
    return (
        lag
        if correlation[lag] > PEAK_CORRELATION + PEAK_RATIO * np.abs(correlation[1:lag]).max()
        else 1
    )


def distinct_chains(values: Array) -> list[int]:
    """The chains left after dropping those that move in step with an earlier one."""
    if values.shape[1] == 1:
        return [0]
    rows = values[:: max(1, len(values) // 16), :, -20_000:]
    moves = np.diff(standardised(rows), axis=2)
    norms = np.sqrt(np.square(moves).sum(axis=2, keepdims=True))
    moves /= np.maximum(norms, 1e-20)
    copies = set()
    for each in moves:  # one parameter in step is enough
        correlation = np.tril(each @ each.T, -1)
        for chain in np.flatnonzero(correlation.max(axis=1) > SUSPECT_CORRELATION):
            other = correlation[chain].argmax()
            together = estimate((each[chain] * each[other])[None])
            alike = (
                correlation[chain, other] > COPY_CORRELATION
                and np.count_nonzero(each[chain]) > COPY_MOVES
            )
            if alike or together.mean > SURE_ERRORS * np.sqrt(together.error_variance):
                copies.add(int(chain))
    return [chain for chain in range(values.shape[1]) if chain not in copies]


def repeats_itself(values: Array) -> bool:
    """Whether long stretches recur, as when a block is copied or a generator is reseeded."""
    first = np.sort(values[:, 0, :500], axis=1)
    row = values[np.count_nonzero(np.diff(first, axis=1), axis=1).argmax(), :, :50_000].ravel()
    moved = row[np.append(True, row[1:] != row[:-1])]
    shares = np.unique(moved[:5000], return_counts=True)[1] / len(moved[:5000])
    if len(moved) < FEWEST_MOVES or shares @ shares > COARSE_VALUES:
        return False
    hashes = moved.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for lag in 1, 2, 4, 8, 16:  # each pass doubles the stretch that a hash covers
        hashes = (hashes[:-lag] ^ (hashes[:-lag] >> np.uint64(29))) * np.uint64(31) + hashes[lag:]
    hashes.sort()
    return bool(np.mean(hashes[1:] == hashes[:-1]) > REPEATED_SHARE)


@dataclass(frozen=True)
class Doubt:
    """Something that rules out "agrees" without proving a difference."""

    problem: str
    advice: str
