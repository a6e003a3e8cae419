"""Compiled rejection samplers for the standard Normal and for its tail."""

import math
from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from truedraw.models import checks
from truedraw.models.aliases import Array, Seed

from ..runtime.chains import run_chains
from ..runtime.compiled import kernel, step
from .batches import X, acceptance, require_hope, run_batches

_LOG_ROOT_TAU = math.log(math.tau) / 2


@kernel
def _logistic_trial(
    rng: np.random.Generator, size: int, scale: float, log_bound: float
) -> tuple[Array, Array]:
    x, accepted = np.empty(size), np.empty(size, dtype=np.bool_)
    height = math.exp(log_bound + _LOG_ROOT_TAU) / scale
    for i in range(size):
        u = rng.random()
        x[i] = scale * np.log(u / (1 - u))  # where the logistic density is u (1 - u) / scale
        accepted[i] = rng.random() * height * u * (1 - u) < math.exp(-(x[i] ** 2) / 2)
    return x, accepted


def _logistic_envelope(scale: float | None) -> tuple[float, float]:
    """The scale s and log M(s). The ratio of densities peaks where tanh(x / 2s) = s x."""
    from scipy.optimize import brentq

    if scale is None:  # M(s) is least when that peak lies at x = 1
        scale = brentq(lambda s: math.tanh(0.5 / s) - s, 0.5, 1, xtol=1e-15)
    s, half = checks.scale("scale", scale), 0.0
    if 2 * s**2 < 1 - 1e-12:  # else the only peak is at 0
        half = brentq(lambda h: math.tanh(h) / h - 2 * s**2, 1e-9, 1 / s**2, maxiter=1000)
    log_cosh = np.logaddexp(half, -half) - math.log(2)
    return s, float(math.log(4 * s) - _LOG_ROOT_TAU - 2 * (s * half) ** 2 + 2 * log_cosh)


def normal_logistic(
    scale: float | None = None,
    *,
    draws: int = 1000,
    chains: int = 4,
    rng: Seed = None,
    cores: int | None = None,
    progressbar: bool = False,
) -> xr.DataTree:
    """N(0, 1) by rejection from X = scale log(U / (1 - U)); by default at the best scale.

    >>> attrs = normal_logistic(rng=1).posterior.attrs
    >>> round(attrs["scale"], 6), round(attrs["expected_acceptance_rate"], 6)
    (0.647918, 0.925201)
    """
    s, log_bound = _logistic_envelope(scale)
    require_hope(expected := math.exp(-log_bound), "leave scale out to use the best one")
    return run_batches(
        lambda rng, size: _logistic_trial(rng, size, s, log_bound),
        expected,
        {"scale": s, "log_bound": log_bound},
        name="normal_logistic",
        draws=draws,
        chains=chains,
        rng=rng,
        cores=cores,
        progressbar=progressbar,
    )


@step
def _fill_tail(
    rng: np.random.Generator, b: float, rate: float, budget: float, out: Array
) -> tuple[float, int]:
    """At x = b + t the log ratio of densities is (rate - b) t - t²/2, plus a constant.

    `budget` is an Exp(1) draw. One that has outlasted a cost is a fresh exponential, so it serves
    until it fails. Returns what is left of it, and the number of rejections.
    """
    slope, mean, rejections = rate - b, 1 / rate, 0
    peak = max(slope, 0.0)
    for row in range(len(out)):
        while True:
            t = mean * rng.standard_exponential()
            budget -= (t - peak) * (t + peak - 2 * slope) / 2
            if budget >= 0:
                break
            budget, rejections = rng.standard_exponential(), rejections + 1
        out[row, 0] = b + t
    return budget, rejections


class _TailChain:
    """Writes straight into the draws: batches would add a third to so cheap a proposal."""

    def __init__(self, rng: np.random.Generator, b: float, rate: float) -> None:
        self.rng, self.b, self.rate = rng, b, rate
        self.budget, self.accepted, self.rejected = rng.standard_exponential(), 0, 0

    def fill(self, out: Array) -> None:
        self.budget, rejected = _fill_tail(self.rng, self.b, self.rate, self.budget, out)
        self.accepted, self.rejected = self.accepted + len(out), self.rejected + rejected

    def tally(self) -> tuple[int, int]:
        return self.accepted + self.rejected, self.accepted


def _tail_acceptance(b: float, rate: float) -> float:
    """Mills's ratio at b, over the bound. Both are taken in forms that cannot overflow."""
    if b < 0:
        log_rest = special.log_ndtr(-b) + _LOG_ROOT_TAU + rate * (b - rate / 2)
        return float(rate * np.exp(log_rest))
    mills = math.sqrt(math.pi / 2) * special.erfcx(b / math.sqrt(2))
    return float(mills * rate * math.exp(-(max(rate - b, 0) ** 2) / 2))


def normal_tail(
    b: float,
    *,
    rate: float | None = None,
    draws: int = 1000,
    chains: int = 4,
    rng: Seed = None,
    cores: int | None = None,
    progressbar: bool = False,
) -> xr.DataTree:
    """N(0, 1) beyond b, by rejection from b + Exp(rate).

    The default rate is the best one, (b + sqrt(b² + 4)) / 2, and `rate=b` is the textbook choice.
    Below b = -0.47 plain Normal proposals are accepted more often, and the default uses those.

    >>> round(float(normal_tail(40, rng=1).posterior["x"].mean()), 1)
    40.0
    """
    b = checks.between("b", b, -checks.LARGEST, checks.LARGEST)
    chosen = (b + math.hypot(b, 2)) / 2 if rate is None else checks.scale("rate", rate)
    expected, beyond = _tail_acceptance(b, chosen), float(special.ndtr(-b))
    plain = rate is None and beyond > expected
    require_hope(beyond if plain else expected, "leave rate out to use the best one")

    options: dict[str, Any] = {"name": "normal_tail", "draws": draws, "chains": chains, "rng": rng}
    options |= {"cores": cores, "progressbar": progressbar}
    if plain:
        return run_batches(
            lambda rng, size: (x := rng.standard_normal(size), x > b),
            beyond,
            {"b": b, "proposal": "normal"},
            **options,
        )
    summarise = acceptance(expected, {"b": b, "proposal": "exponential", "rate": chosen})
    return run_chains(lambda rng, _: _TailChain(rng, b, chosen), X, summarise=summarise, **options)
