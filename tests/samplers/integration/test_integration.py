import math
import re
import tracemalloc

import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from truedraw.samplers import importance, integrate

EXACT, TAIL = 0.524797143, 3.397673e-6
NORMAL = stats.norm()
LINE, BETTER = (lambda x: 1 - x, 0.5), (lambda x: 1 - 0.9 * x, 0.55)
CURVE = (lambda x: math.exp(-0.5) / (1 + x**2), math.exp(-0.5) * math.pi / 4)


def f(x):
    return np.exp(-x) / (1 + x**2)


def beyond(x):
    return x > 4.5


@pytest.mark.parametrize(
    ("options", "variance"),
    [
        ({}, 0.0600310),
        ({"controls": LINE, "coefficients": 1}, 0.00322599),
        ({"controls": BETTER, "coefficients": 1}, 0.00140649),
        ({"controls": LINE}, 0.00111473),
        ({"controls": BETTER}, 0.00111473),
        ({"controls": [LINE, BETTER, (lambda x: 0 * x + 0.3, 0.3)]}, 0.00111473),
        ({"controls": CURVE}, 0.0600310 * (1 - 0.9482)),
    ],
)
def test_known_variances(options, variance):
    draws = 400_000
    result = integrate(f, (0, 1), **options, draws=draws, rng=1)
    assert abs(result.estimate - EXACT) < 5 * result.standard_error
    allowed = 5 * math.sqrt(3 / draws)  # five errors of a variance, for a kurtosis of up to 4
    assert result.variance == pytest.approx(variance, rel=allowed)
    assert result.gain == pytest.approx(0.0600310 / variance, rel=2 * allowed)
    assert result.reliable


def test_streaming_equals_least_squares_on_all_draws():
    result = integrate(f, (0, 1), controls=[LINE, CURVE], draws=100_001, rng=1)
    x = np.random.default_rng(1).random(100_001)
    design = np.column_stack([np.ones_like(x), *(c(x) - known for c, known in (LINE, CURVE))])
    solution, squares, *_ = np.linalg.lstsq(design, f(x))
    assert (result.estimate, *result.coefficients) == pytest.approx(solution, rel=1e-9)
    assert result.variance == pytest.approx(squares[0] / (x.size - 3), rel=1e-9)
    assert result.history.estimate[-1] == result.estimate


@settings(derandomize=True, deadline=None, max_examples=20, database=None)
@given(st.floats(-200, 200), st.floats(-50, 50), st.floats(-100, 100))
def test_rescaling_changes_nothing_else(log_size, log_control, offset):
    size, factor = 10**log_size, -(10**log_control)
    control = (lambda x: factor * (x + offset), factor * (0.5 + offset))
    base = integrate(f, (0, 1), controls=LINE, draws=500, rng=1)
    result = integrate(lambda x: size * f(x), (0, 1), controls=control, draws=500, rng=1)
    assert (result.estimate / size, result.standard_error / size, result.gain) == pytest.approx(
        (base.estimate, base.standard_error, base.gain), rel=1e-8
    )


T4, EXPONENTIAL = stats.t(4), stats.expon(4.5)
COVERED = {
    "plain": (lambda **run: integrate(np.sin, (0, math.pi), **run), 2),
    "controls": (lambda **run: integrate(f, (0, 1), controls=[LINE, CURVE], **run), EXACT),
    "importance": (lambda **run: importance(beyond, NORMAL, EXPONENTIAL, **run), TAIL),
    "self-normalised": (
        lambda **run: importance(np.exp, lambda x: -((x - 1) ** 2), T4, **run),
        math.exp(1.25),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", COVERED)
def test_standard_errors_cover(case):
    estimate, truth = COVERED[case]
    runs = 250
    results = [estimate(draws=1000, rng=seed) for seed in range(runs)]
    covered = np.mean([each.interval[0] < truth < each.interval[1] for each in results])
    assert abs(covered - 0.9) < 4 * math.sqrt(0.09 / runs)
    scores = np.array([(each.estimate - truth) / each.standard_error for each in results])
    assert abs(scores.mean()) < 4 / math.sqrt(runs)
    assert abs(scores.std() - 1) < 4 / math.sqrt(2 * runs)  # errors 25% too small would fail
    assert np.mean([each.reliable for each in results]) > 0.95


def test_no_hit_gives_an_upper_bound():
    result = integrate(lambda x: x > 7, NORMAL, rng=1)
    assert result.interval == pytest.approx((0, 1 - 0.05 ** (1 / 10_000)))
    assert not result.reliable
    assert "upper bound" in str(result)
    assert "± 0" not in str(result)


@pytest.mark.parametrize(("rate", "relative_sd"), [(1, 1.29882), (4.5, 0.0846667)])
def test_rare_event(rate, relative_sd):
    draws = 400_000
    result = importance(beyond, NORMAL, stats.expon(4.5, 1 / rate), draws=draws, rng=1)
    assert abs(result.estimate - TAIL) < 5 * result.standard_error
    allowed = 5 * math.sqrt(30 / 4 / draws)  # five errors of an sd, for a kurtosis of up to 31
    assert math.sqrt(result.variance) / TAIL == pytest.approx(relative_sd, rel=allowed)
    assert result.gain == pytest.approx(1 / TAIL / relative_sd**2, rel=2 * allowed)
    assert result.reliable


def test_ten_thousand_draws_give_a_tenth_of_a_percent():
    assert importance(beyond, NORMAL, stats.expon(4.5, 1 / 4.5), rng=1).relative_error < 0.001


def test_an_answer_below_the_smallest_float():
    result = importance(lambda x: x > 50, NORMAL, stats.expon(50, 1 / 50), rng=1)
    assert abs(result.log_estimate - NORMAL.logsf(50)) < 5 * result.relative_error
    assert str(result).startswith("exp(-1254.83")


def test_weight_diagnostics_equal_those_of_all_the_weights():
    target, proposal = stats.norm(0, 1.2), NORMAL
    result = importance(np.cos, target, proposal, draws=200_000, rng=1)
    x = np.random.default_rng(1).standard_normal(200_000)
    w = target.pdf(x) / proposal.pdf(x)
    assert result.estimate == pytest.approx(np.mean(w * np.cos(x)))
    assert result.ess == pytest.approx(w.sum() ** 2 / np.sum(w**2))
    assert result.pareto_k == pytest.approx(array_stats.pareto_khat(w[None], r_eff=1, tail="right"))


@pytest.mark.parametrize(
    ("call", "truth"),
    [
        (lambda: integrate(lambda x: math.sqrt(x), (0, 4), rng=1), 16 / 3),
        (lambda: integrate(lambda x: x[0] ** 2, stats.multivariate_normal([0, 0]), rng=1), 1),
        (lambda: integrate(lambda x: 2 * x, (0, 1), controls=LINE, rng=1), 1),
        (lambda: importance(beyond, NORMAL, stats.norm(4.5), rng=1), TAIL),
        (
            lambda: importance(
                lambda x: x, lambda x: -5e3 - (x - 1e9) ** 2, stats.t(4, 1e9), rng=1
            ),
            1e9,
        ),
        (lambda: importance(np.log, stats.gamma(3), stats.t(3, 3, 2), rng=1), special.digamma(3)),
        (
            lambda: importance(lambda x: x > 20, stats.poisson(3), stats.poisson(21), rng=1),
            stats.poisson(3).sf(20),
        ),
        (
            lambda: importance(
                lambda x: x[:, 0] ** 2,
                stats.multivariate_normal([0, 0]),
                stats.multivariate_t([0, 0], df=4),
                rng=1,
            ),
            1,
        ),
    ],
)
def test_other_forms(call, truth):
    result = call()
    assert abs(result.estimate - truth) < 5 * result.standard_error < 0.2
    assert result.reliable


@pytest.mark.parametrize(
    ("call", "doubt"),
    [
        (lambda: integrate(lambda x: x**-0.95, (0, 1), rng=1), "one draw makes"),
        (lambda: integrate(lambda x: 5.0 * (x > 7), stats.norm(), rng=1), "upper bound"),
        (lambda: integrate(lambda x: 1.5 + (x > 7), stats.norm(), rng=1), "same value"),
        (lambda: importance(np.cos, stats.norm(0, 5), NORMAL, draws=100_000, rng=1), "Pareto k"),
        (
            lambda: importance(
                lambda x: x, lambda x: np.logaddexp(-(x**2), -((x - 30) ** 2)), NORMAL, rng=1
            ),
            "seldom reaches x = (30|29.9)",
        ),
    ],
)
def test_unreliable_results_say_so(call, doubt):
    result = call()
    assert not result.reliable
    assert re.search(doubt, str(result))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: integrate(f, (0, np.inf)), "finite interval"),
        (lambda: integrate(f, (1, 0)), "low < high"),
        (lambda: integrate(f, 1), "pair of numbers"),
        (lambda: integrate(3, (0, 1)), "must be a function"),
        (lambda: integrate(np.log, (-1, 1)), "must be finite; got nan at x = -"),
        (lambda: integrate(lambda x: 1j * x, (0, 1)), "real number"),
        (lambda: integrate(f, (0, 1), draws=1), "draws"),
        (lambda: integrate(f, (0, 1), controls=LINE[0]), "controls must be"),
        (lambda: integrate(f, (0, 1), controls=LINE, coefficients=[1, 2]), "one a control"),
        (lambda: integrate(f, (0, 1), controls=(LINE[0], 0.55)), "said to integrate to 0.55"),
        (lambda: importance(f, NORMAL, f), "proposal must be"),
        (lambda: importance(lambda x: x > 4, NORMAL, EXPONENTIAL), r"never reaches x = 4\."),
        (lambda: importance(f, lambda x: np.log(-x), EXPONENTIAL), "zero at every draw"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_memory_does_not_grow_with_the_draws():
    def peak(draws):
        tracemalloc.start()
        try:
            integrate(f, (0, 1), controls=LINE, draws=draws)
            importance(beyond, NORMAL, EXPONENTIAL, draws=draws)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(4e6) - peak(4e5) < 8 * 3.6e6 / 10  # under a tenth of a float for each added draw
