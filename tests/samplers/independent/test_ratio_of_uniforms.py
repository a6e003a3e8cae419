import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from truedraw import compare
from truedraw.samplers import find_box, ratio_of_uniforms


def log_normal(x):
    return -(x**2) / 2


@settings(derandomize=True, deadline=None, max_examples=20, database=None)
@given(st.floats(-30, 30), st.floats(-1e7, 1e7), st.floats(-1e4, 1e4))
def test_the_normal_box_at_any_location_scale_and_constant(log_sd, offset, constant):
    sd = 10**log_sd
    box = find_box(lambda x: constant + log_normal(x / sd - offset))
    assert (box.v_min / sd, box.v_max / sd) == pytest.approx((-0.857764, 0.857764), abs=2e-5)
    assert box.log_height == pytest.approx(constant, abs=1e-9)
    assert box.acceptance_rate == pytest.approx(0.730571, abs=1e-6)


@pytest.mark.parametrize(
    ("target", "options", "cdf"),
    [
        (log_normal, {}, stats.norm.cdf),
        (log_normal, {"box": (1, -0.857764, 0.857764)}, stats.norm.cdf),
        (stats.norm(3), {"box": (0.7, -1, 3)}, stats.norm(3).cdf),
        (log_normal, {"shift": 2}, stats.norm.cdf),
        (stats.norm(1e9, 0.01), {}, stats.norm(1e9, 0.01).cdf),
        (stats.cauchy(), {}, stats.cauchy.cdf),
        (stats.expon(5), {}, stats.expon(5).cdf),
        (lambda x: 0 * x, {"support": (2, 3)}, stats.uniform(2).cdf),
        (lambda x: 2 * math.log(x) - x, {}, stats.gamma(3).cdf),
        (
            lambda x: np.logaddexp(log_normal(x), log_normal(x - 20)),
            {},
            lambda x: (stats.norm.cdf(x) + stats.norm.cdf(x - 20)) / 2,
        ),
    ],
)
def test_draws_and_acceptance(target, options, cdf):
    posterior = ratio_of_uniforms(target, **options, draws=10_000, rng=1).posterior
    assert stats.kstest(posterior["x"].values.ravel(), cdf).pvalue > 1e-6
    rate = posterior.attrs["expected_acceptance_rate"]
    error = math.sqrt(rate * (1 - rate) / posterior.attrs["proposals"])
    assert abs(posterior.attrs["acceptance_rate"] - rate) < 5 * error


def test_a_box_that_misleads_scipy_is_an_error_here():
    from scipy.stats.sampling import RatioUniforms

    theirs = RatioUniforms(
        lambda x: np.exp(log_normal(x)), umax=1, vmin=-0.7, vmax=0.7, random_state=1
    )
    assert compare.check({"x": theirs.rvs((4, 5000))}, stats.norm()).verdict == "differs"
    compare.assert_agrees(ratio_of_uniforms(log_normal, draws=5000, rng=1), stats.norm())
    with pytest.raises(ValueError, match=r"too small.*x = -1\.41421"):
        ratio_of_uniforms(log_normal, box=(1, -0.7, 0.7))


def test_every_proposal_is_checked():
    def shifty(x):  # has a bump only for a first batch of proposals, which the search never sees
        return log_normal(x) + (np.size(x) == 256) * (np.abs(x) < 0.5)

    with pytest.raises(ValueError, match=r"too small.*search missed"):
        ratio_of_uniforms(shifty, rng=1)


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        (log_normal, {"box": (0.99, -1, 1)}, "too small"),
        (log_normal, {"box": (1, 0, 1)}, "too small"),
        (log_normal, {"box": (1e9, -1, 1)}, "hopeless"),
        (log_normal, {"box": (1, 1, -1)}, "box must be"),
        (log_normal, {"shift": 1e9}, "hopeless"),
        (stats.t(0.5), {}, "tails no heavier"),
        (stats.gamma(0.5), {}, "bounded density"),
    ],
)
def test_refusals(target, options, message):
    with pytest.raises(ValueError, match=message):
        ratio_of_uniforms(target, **options)
