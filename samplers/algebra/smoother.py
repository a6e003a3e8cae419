"""The smoother: one sweep over A theta = y serves Gauss–Seidel, SOR, CAVI and Gibbs.

A = I + lam D'D. Each works on y less its least-squares line, which smoothing leaves alone, so that
a large level or slope costs neither sweeps nor digits.
"""

import math

import numpy as np
from scipy import stats

from truedraw.models import NotApplicableError, Smoother
from truedraw.models.aliases import Array

from ..interfaces import Conditionals, MeanField, Parameters
from ..runtime.compiled import kernel

NOT_OFFERED = {"metropolis": "its Gaussian conditionals make Gibbs the natural sampler"}
MOST_UPDATES = 2e9  # of single values, to forget a start: some seconds' work


def default_omega(model: Smoother) -> float:
    """Near the over-relaxation that converges fastest, as found from the sweep's eigenvalues."""
    return 2 - min(1.0, max(0.9 * (1 + model.lam) ** -0.25, 2.8 / model.y.size))


def relaxation_time(model: Smoother, omega: float) -> float:
    """Roughly the sweeps that shrink the slowest error by a factor e."""
    smooth_mode = 3 * model.lam * (2 - omega) / omega
    travelling_mode = (1 + min(model.lam**0.5, model.lam / 3)) / (2 - omega)
    return float(1 + max(smooth_mode, 1.5 * travelling_mode) * (2 if model.y.size < 30 else 1))


@kernel
def _row(theta: Array, lam: float, i: int) -> tuple[float, float]:
    """(A theta)[i] and A[i, i], for any row: the two at each end have fewer terms."""
    product, diagonal = theta[i], 1.0
    for centre in range(max(1, i - 1), min(len(theta) - 2, i + 1) + 1):
        weight = -2.0 if centre == i else 1.0
        bend = (theta[centre + 1] - theta[centre]) - (theta[centre] - theta[centre - 1])
        product += lam * weight * bend
        diagonal += lam * weight**2
    return product, diagonal


@kernel
def sweep(theta: Array, y: Array, lam: float, omega: float) -> None:
    """Move each theta[i] in turn omega times the way to where row i of A theta = y holds."""
    n = len(theta)
    for i in range(2):
        product, diagonal = _row(theta, lam, i)
        theta[i] += omega * (y[i] - product) / diagonal
    own = omega / (1 + 6 * lam)
    keep, near, far = 1 - omega, 4 * lam * own, lam * own
    older, old = theta[0], theta[1]
    here, next_one, next_two, data = theta[2:-2], theta[3:-1], theta[4:], y[2:-2]
    for i in range(len(here)):
        # Only the last product waits for the value just written.
        ready = keep * here[i] + own * data[i] + near * next_one[i] - far * next_two[i]
        older, old = old, (ready - far * older) + near * old
        here[i] = old
    for i in range(max(2, n - 2), n):
        product, diagonal = _row(theta, lam, i)
        theta[i] += omega * (y[i] - product) / diagonal


def residual(theta: Array, y: Array, lam: float) -> float:
    """The root mean square of y - A theta. As A >= I, that of theta's error is no larger."""
    errors = y - theta - lam * np.convolve(np.diff(theta, 2), [1, -2, 1])
    return root_mean_square(errors)


def root_mean_square(values: Array) -> float:
    largest = float(np.abs(values).max())
    return largest and largest * math.sqrt(np.mean((values / largest) ** 2))


@kernel
def sweep_often(theta: Array, y: Array, lam: float, omega: float, count: int) -> None:
    for _ in range(count):
        sweep(theta, y, lam, omega)


def _diagonal(model: Smoother) -> Array:
    return np.asarray(1 + model.lam * np.convolve(np.ones(model.y.size - 2), [1, 4, 1]))


def _sweeps_to_forget(model: Smoother, folds: int) -> float:
    sweeps = folds * relaxation_time(model, default_omega(model))
    if sweeps * model.y.size > MOST_UPDATES:
        raise NotApplicableError(
            f"at lam = {model.lam:g} it would need about {sweeps:.0e} sweeps of "
            f"{model.y.size:,} values to forget its start"
        )
    return sweeps


@kernel
def _noisy_sweep(rng: np.random.Generator, theta: Array, data: Array) -> None:
    n = len(theta)
    trend, y, noise_sd = data[2 : 2 + n], data[2 + n : 2 + 2 * n], data[2 + 2 * n :]
    noisy = np.empty(n)
    for i in range(n):
        noisy[i] = y[i] + noise_sd[i] * rng.standard_normal()
    for i in range(n):
        theta[i] -= trend[i]
    sweep(theta, noisy, data[0], data[1])
    for i in range(n):
        theta[i] += trend[i]


def gibbs(model: Smoother) -> Conditionals:
    """The sweep with noise added to y. It is Gibbs at omega = 1, and exact at any omega."""
    omega, sigma, n = default_omega(model), model.noise_sd, model.y.size
    warm_up = _sweeps_to_forget(model, 12)
    thin = math.ceil(min(warm_up / 12, max(8, 2e5 / n)))
    noise_sd = sigma * np.sqrt(_diagonal(model) * (2 - omega) / omega)
    return Conditionals(
        {"theta": _noisy_sweep},
        model.layout,
        lambda rng: model.y + sigma * (rng.standard_normal() + rng.standard_normal(n)),
        np.concatenate([[model.lam, omega], model.trend, model.y - model.trend, noise_sd]),
        tune=math.ceil(2 * warm_up / thin if thin * 50 > warm_up else warm_up / thin),
        thin=thin,
    )


def cavi(model: Smoother) -> MeanField:
    """q(theta_i) = N(mean_i, sigma² / A_ii). The ELBO lacks the improper prior's constant."""
    omega, sigma, lam = default_omega(model), model.noise_sd, model.lam
    y, sd = (model.y - model.trend) / sigma, sigma / np.sqrt(_diagonal(model))
    sweeps = math.ceil(_sweeps_to_forget(model, 12) / 12)  # enough for an iteration to matter
    constant = np.log(sd / sigma).sum()

    def standardised(q: Parameters) -> Array:
        return np.asarray((q["mean"] - model.trend) / sigma)

    def update(q: Parameters) -> Parameters:
        # Each step raises the ELBO for any omega between 0 and 2.
        mean = q["centred"].copy() if "centred" in q else standardised(q)
        sweep_often(mean, y, lam, omega, sweeps)
        return {"mean": model.trend + sigma * mean, "centred": mean}

    def elbo(q: Parameters) -> float:
        mean = q["centred"]
        return float(constant - (np.sum((y - mean) ** 2) + lam * np.sum(np.diff(mean, 2) ** 2)) / 2)

    return MeanField(
        update,
        elbo,
        lambda q: {"theta": stats.norm(q["mean"], sd)},
        lambda rng: {"mean": model.y + sigma * rng.standard_normal()},
        lambda q: residual(q["centred"], y, lam) < 1e-4,
        lambda values: {"mean": values["theta"]},
    )
