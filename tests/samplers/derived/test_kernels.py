"""The compiled building blocks, against NumPy and SciPy."""

import numba
import numpy as np
import pytest
from oracle import assert_follows
from scipy import special, stats

from truedraw.samplers.derived.machine import columns, draws
from truedraw.samplers.derived.machine.pointers import first

EDGES = [0, -0.0, 1, -1, 5e-324, 1e-310, 709.7, 710, -745, -800, np.inf, -np.inf, np.nan]
RNG = np.random.default_rng(0)
POINTS = np.concatenate([EDGES, RNG.normal(0, 5, 2000), np.exp(RNG.uniform(-700, 700, 2000))])
FUNCTIONS = {
    "exp": np.exp,
    "log": np.log,
    "log1p": np.log1p,
    "softplus": lambda x: np.logaddexp(0, x),
    "sigmoid": special.expit,
    "lgamma": special.gammaln,
    "digamma": special.digamma,
    "erfc": special.erfc,
    "erfcx": special.erfcx,
    "logerfc": lambda x: np.log(2) + special.log_ndtr(-np.sqrt(2) * x),
}


@pytest.mark.parametrize("kernel", columns.KERNELS, ids=lambda kernel: kernel.__name__)
def test_columns_are_as_accurate_as_the_c_library_s(kernel):
    names, out = columns.KERNELS[kernel], np.zeros((3, len(POINTS)))
    if len(names) == 1:
        numba.njit(lambda out, x: kernel(first(out), first(x), len(x)))(out, POINTS)
    elif len(names) == 2:
        numba.njit(lambda a, b, x: kernel(first(a), first(b), first(x), len(x)))(*out[:2], POINTS)
    else:
        run = numba.njit(lambda a, b, c, x: kernel(first(a), first(b), first(c), first(x), len(x)))
        run(*out, POINTS)
    for name, found in zip(names, out, strict=False):
        # digamma only steers proposals, and lgamma's zeros leave no relative accuracy.
        slack = {"digamma": 1e-8, "lgamma": 2e-14}.get(name, 0)
        used = (POINTS > 1e-300) | (not slack)
        with np.errstate(all="ignore"):
            expected = FUNCTIONS[name](POINTS[used])
        # The error functions round x², which costs them up to x² units in the last place.
        relative = 1e-13 if "erfc" in name else 1e-15 + slack
        absolute = {"logerfc": 2e-15, "erfcx": 1e-300}.get(name, slack + 1e-307)
        np.testing.assert_allclose(found[used], expected, rtol=relative, atol=absolute)


@numba.njit
def truncated(rng, a, b, power, bounds):
    """Chains of a truncated gamma, or beta if `power` is 0, or Normal if it is NaN."""
    x, out = np.array([min(bounds[0] + 1e-3, bounds[1])]), np.zeros((1, 20_000))
    for i in range(out.size):
        if np.isnan(power):
            draws.draw_truncated_normal(rng, first(x), 1, first(a), first(b), first(bounds))
        else:
            draws.draw_truncated(rng, first(x), 1, first(a), first(b), power, first(bounds))
        out[0, i] = x[0]
    return out


@pytest.mark.parametrize(
    "natural, law, low, high",
    [
        ((0.3, -2.0, 1.0), stats.gamma(0.3, scale=0.5), 0.0, 3.0),
        ((2.0, -2.0, 1.0), stats.gamma(2, scale=0.5), 9.0, np.inf),
        ((-3.0, -2.0, -1.0), stats.invgamma(3, scale=2), 0.0, 0.3),
        ((21.0, 4.0, 0.0), stats.beta(21, 4), 0.1, 0.5),
        ((-2.0, 0.0, np.nan), stats.expon(scale=0.5), 0.2, 1.0),
        ((2.0, 4.0, np.nan), stats.norm(0.5, 0.5), 3.0, 3.2),
        ((2.0, 4.0, np.nan), stats.norm(0.5, 0.5), -9.0, -1.0),
        ((2.0, 4.0, np.nan), stats.norm(0.5, 0.5), 0.3, 1.2),
        ((2.0, 4.0, np.nan), stats.norm(0.5, 0.5), 0.0, np.inf),
    ],
)
def test_truncated_draws_in_the_body_and_far_in_a_tail(natural, law, low, high):
    a, b, power = natural
    x = truncated(
        np.random.default_rng(1), np.array([a]), np.array([b]), power, np.array([low, high])
    )
    assert_follows((law.cdf(x) - law.cdf(low)) / (law.cdf(high) - law.cdf(low)), stats.uniform())
