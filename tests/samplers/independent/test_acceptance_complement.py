import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from truedraw.samplers import acceptance_complement, split_uniform, truncated_cauchy

FLAT = stats.uniform(-1, 2)


@pytest.mark.parametrize(
    ("k", "used"), [(None, 0.273240), (0.136620, 0.273240), (0.2, 0.4), (0.318310, 0.636620)]
)
def test_truncated_cauchy(k, used):
    posterior = truncated_cauchy(k, draws=10_000, rng=1).posterior
    x, attrs = posterior["x"].values.ravel(), posterior.attrs
    assert stats.kstest(x, lambda x: 0.5 + 2 * np.arctan(x) / np.pi).pvalue > 1e-6
    assert stats.kstest(x, FLAT.cdf).pvalue < 1e-6
    assert attrs["proposals"] == x.size
    assert 1 - attrs["expected_acceptance_rate"] == pytest.approx(used, abs=1e-6)
    assert abs(1 - attrs["acceptance_rate"] - used) < 5 * math.sqrt(used * (1 - used) / x.size)
    searched = attrs["least_weight"] / 2, attrs["greatest_weight"] / 2
    assert searched == pytest.approx((0.136620, 0.318310), abs=1e-6)


def test_unbounded_supports_and_an_unnormalised_target():
    def log_target(x):
        return 5 + np.logaddexp(math.log(0.7) - x**2 / 2, math.log(0.3) - (x - 3) ** 2 / 2)

    posterior = acceptance_complement(
        log_target, stats.norm(), stats.norm(3), draws=10_000, rng=1
    ).posterior
    assert posterior.attrs["weight"] == pytest.approx(0.3, abs=1e-6)
    x = posterior["x"].values.ravel()
    assert (
        stats.kstest(x, lambda x: 0.7 * stats.norm.cdf(x) + 0.3 * stats.norm.cdf(x - 3)).pvalue
        > 1e-6
    )


def test_the_complement_is_not_needed_when_the_proposal_is_the_target():
    attrs = acceptance_complement(stats.norm(), stats.norm(), FLAT, rng=1).posterior.attrs
    assert (attrs["weight"], attrs["acceptance_rate"]) == (0, 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: truncated_cauchy(0.13), "from 0.136620 to 0.318310; got 0.13"),
        (lambda: truncated_cauchy(0.32), "from 0.136620 to 0.318310"),
        (lambda: acceptance_complement(stats.norm(), FLAT, FLAT), "cannot make the target"),
        (lambda: acceptance_complement(FLAT, FLAT, FLAT, weight=1.1), "weight of 1.1 is not valid"),
        (lambda: acceptance_complement(FLAT, FLAT, 0.2), "complement must be"),
        (lambda: split_uniform(0.5, 2**40), "40 of its 53 bits"),
        (lambda: split_uniform([0.5, 1], 3), r"u\[1\] = 1"),
        (lambda: split_uniform(0.5, 0), "n must be"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_the_parts_of_a_uniform_are_uniform_and_independent():
    index, fresh = split_uniform(np.random.default_rng(1).random(100_000), 7)
    counts = np.histogram2d(index, fresh, [7, 10], [(0, 7), (0, 1)])[0]
    assert stats.chisquare(counts.ravel()).pvalue > 1e-6


@settings(derandomize=True, database=None)
@given(st.floats(0, 1, exclude_max=True), st.integers(1, 2**21))
def test_the_parts_are_in_range_and_add_up(u, n):
    index, fresh = split_uniform(u, n)
    assert 0 <= index < n
    assert 0 <= fresh < 1
    assert index + fresh == n * u
