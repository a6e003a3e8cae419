"""Pieces of the gamma density, in forms that keep their digits at any shape."""

import math

import numpy as np
from scipy import special

from truedraw.models.aliases import Array


def log_gamma_density(d: Array, shape: float) -> Array:
    """The log density of d = log(G / shape) for G ~ Gamma(shape), relative to its peak at 0."""
    series = d * d * (1 / 2 + d * (1 / 6 + d / 24))
    return -shape * np.where(np.abs(d) < 1e-4, series, np.expm1(d) - d)


def stirling_error(x: Array) -> Array:
    """log Gamma(x) - (x - 1/2) log(x) + x - log(2 pi) / 2."""
    direct = special.gammaln(x) - (x - 0.5) * np.log(x) + x - math.log(math.tau) / 2
    r = 1 / (x * x)
    series = (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r / 1680))) / x
    return np.asarray(np.where(x < 30, direct, series))
