"""Means of autocorrelated series, with standard errors and their degrees of freedom."""

from dataclasses import dataclass, fields

import numpy as np
from scipy import fft

from truedraw.models.aliases import Array

COARSE_BATCHES = 32
COARSE_EXCESS = 1.7  # chance alone passes this ratio of variances once in a hundred times


@dataclass(frozen=True)
class SeriesMeans:
    """Arrays with one entry a series. `error_variance` is the square of the mean's error."""

    mean: Array
    variance: Array
    error_variance: Array
    df: Array

    @classmethod
    def joined(cls, parts: "list[SeriesMeans]") -> "SeriesMeans":
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    @property
    def inverse_ess(self) -> Array:
        """Zero for a constant series."""
        return np.asarray(self.error_variance / np.maximum(self.variance, 1e-12))


def batch_starts(chains: int, draws: int, batches: int) -> Array:
    """Where each of a chain's batches begins, for about `batches` in all."""
    count = min(draws, max(8, batches // chains))
    return np.arange(count) * draws // count


def batch_means(series: Array, starts: Array) -> Array:
    sizes = np.diff(starts, append=series.shape[-1])
    return np.asarray(np.add.reduceat(series, starts, axis=-1) / sizes)


def estimate(series: Array, batches: int = 2048) -> SeriesMeans:
    """For series shaped (..., chain, draw)."""
    means = batch_means(series, batch_starts(series.shape[-2], series.shape[-1], batches))
    mean = series.mean(axis=(-2, -1), dtype=float)
    variance = np.square(series).mean(axis=(-2, -1), dtype=float) - mean**2
    return SeriesMeans(mean, np.maximum(variance, 0), *long_run(means))


def long_run(means: Array) -> tuple[Array, Array]:
    """The variance of the grand mean of batch means (..., chain, batch), and its df.

    This is Geyer's initial monotone sequence. Centring on the grand mean makes chains that
    disagree look like one long correlation, which leaves about a degree of freedom a chain.
    """
    chains, length = means.shape[-2:]
    count = chains * length
    centred = (means - means.mean(axis=(-2, -1), keepdims=True)).astype(np.float32)
    spectrum = fft.rfft(centred, 2 * length)
    power = (spectrum.real**2 + spectrum.imag**2).sum(axis=-2)
    covariance = fft.irfft(power)[..., : length - length % 2].astype(float) / count
    pairs = np.minimum.accumulate(covariance[..., ::2] + covariance[..., 1::2], axis=-1)
    beyond = 2 * np.maximum(pairs, 0)[..., ::-1].cumsum(axis=-1)[..., ::-1]
    total = beyond[..., 0] - covariance[..., 0]
    total = np.maximum(total, covariance[..., 0])  # antithetic luck is not counted on
    # Each lag summed costs degrees of freedom, but as in Satterthwaite's rule, only as far as the
    # total rests on it. The factor makes the two counts agree for an autoregression.
    weight = np.square(beyond[..., 1:] / np.maximum(total, 1e-300)[..., None]).sum(axis=-1)
    window = np.clip(np.minimum(4 * (pairs > 0).sum(axis=-1) - 1, 3 + 24 * weight), 3, length)
    df = np.maximum(count / window - 1, 1)
    variance = total / count * (1 + 1 / df)  # the grand mean took a degree of freedom

    # A weak but slow correlation hides below the noise at each lag, and shows in long batches.
    each = max(1, COARSE_BATCHES // chains)
    coarse = batch_means(centred, np.arange(min(each, length)) * length // min(each, length))
    coarse_df = coarse.shape[-1] * chains - 1
    coarse_variance = np.square(coarse, dtype=float).mean(axis=(-2, -1)) / coarse_df
    slow = coarse_variance > COARSE_EXCESS * variance
    return np.where(slow, coarse_variance, variance), np.where(slow, np.minimum(df, coarse_df), df)
