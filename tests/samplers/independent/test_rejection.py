import math
import os
import signal
import threading
import time
import tracemalloc

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from truedraw import compare, models, samplers
from truedraw.samplers import find_envelope, normal_logistic, normal_tail, rejection
from truedraw.samplers.runtime import chains

RUN = {"draws": 10_000, "rng": 1}
ALPHA = 1e-6  # the draws are independent, so the KS test applies
quick = settings(derandomize=True, deadline=None, max_examples=20, database=None)
NORMAL = stats.norm()


def log_normal(x):
    return -(x**2) / 2


def fits(fit, cdf, name="x"):
    return stats.kstest(fit.posterior[name].values.ravel(), cdf).pvalue > ALPHA


def accepts_as_expected(fit):
    attrs = fit.posterior.attrs
    rate = attrs["expected_acceptance_rate"]
    error = math.sqrt(rate * (1 - rate) / attrs["proposals"])
    return abs(attrs["acceptance_rate"] - rate) <= 5 * error + 3 / attrs["proposals"]


def mixture(*parts):
    return (
        lambda x: np.logaddexp.reduce([part.logpdf(x) for part in parts], axis=0),
        lambda x: np.mean([part.cdf(x) for part in parts], axis=0),
    )


AWKWARD = {
    "heavy tails": (stats.t(0.3), stats.t(0.3).cdf),
    "poles at both ends": (stats.beta(0.5, 0.5), stats.beta(0.5, 0.5).cdf),
    "pole inside": (
        lambda x: -np.log(abs(x - 1.2345)) / 2 - abs(x - 1.2345),
        stats.dgamma(0.5, 1.2345).cdf,
    ),
    "NaN off the support": (lambda x: -0.9 * np.log(x) - x, stats.gamma(0.1).cdf),
    "unstated edge": (lambda x: np.where(x > 0.1237, -x, -np.inf), stats.expon(0.1237).cdf),
    "scalar only": (lambda x: 2 * math.log(x) - x, stats.gamma(3).cdf),
    "sums over its argument": (lambda x: x - np.sum(x**2) / 2, stats.norm(1).cdf),
    "new SciPy kind": (stats.Normal(mu=2, sigma=3), stats.norm(2, 3).cdf),
    "far needle": mixture(NORMAL, stats.norm(12345.678, 1e-3)),
    "needle under a heavy tail": mixture(stats.cauchy(), stats.norm(73.337, 1e-3)),
    "two modes far out": mixture(stats.norm(1e6, 1), stats.norm(1e6 + 53, 0.01)),
}


@pytest.mark.parametrize("case", AWKWARD)
def test_default_envelope_suits_awkward_targets(case):
    target, cdf = AWKWARD[case]
    fit = rejection(target, **RUN)
    assert fits(fit, cdf)
    assert accepts_as_expected(fit)
    assert fit.posterior.attrs["acceptance_rate"] > 0.95


@quick
@given(st.floats(-40, 40), st.floats(-1e8, 1e8), st.floats(-1e6, 1e6))
def test_any_location_scale_and_constant(log_sd, offset, constant):
    sd = 10**log_sd
    envelope = find_envelope(lambda x: constant - (x / sd - offset) ** 2 / 2)
    assert envelope.target.log_total == pytest.approx(
        constant + math.log(sd * math.tau**0.5), abs=1e-6
    )
    x = sd * (offset + np.linspace(-7, 7, 5001))
    assert (envelope.log_proposal(x) + envelope.log_bound >= envelope.target.density(x)).all()


@pytest.mark.slow
def test_endless_oscillation():
    x = rejection(lambda x: 2 * np.log(np.abs(np.sinc(x))), **RUN).posterior["x"].values
    inside = 2 * special.sici(2 * np.pi)[0] / np.pi
    assert abs(np.mean(abs(x) < 1) - inside) < 5 * math.sqrt(inside * (1 - inside) / x.size)


def test_support_truncates_and_near_finds_a_needle():
    assert fits(rejection(NORMAL, support=(30, 31), **RUN), stats.truncnorm(30, 31).cdf)
    target, cdf = mixture(stats.cauchy(), stats.norm(987.654321, 1e-7))
    assert fits(rejection(target, near=[987.65432], **RUN), cdf)


@pytest.mark.parametrize(
    ("target", "proposal", "cdf", "rate"),
    [
        (log_normal, stats.cauchy(), NORMAL.cdf, math.sqrt(math.e / math.tau)),
        (log_normal, NORMAL, NORMAL.cdf, 1),
        (stats.logistic(), stats.laplace(), stats.logistic.cdf, 0.5),
        (
            lambda x: np.where(x >= 0, -x * x / 2, -np.inf),
            stats.expon(),
            stats.halfnorm.cdf,
            math.sqrt(math.pi / 2 / math.e),
        ),
        (stats.beta(2, 2), stats.Uniform(a=0, b=1), stats.beta(2, 2).cdf, 2 / 3),
    ],
)
def test_least_bound_is_found(target, proposal, cdf, rate):
    fit = rejection(target, proposal, **RUN)
    assert fit.posterior.attrs["expected_acceptance_rate"] == pytest.approx(rate, abs=1e-7)
    assert fits(fit, cdf)
    assert accepts_as_expected(fit)


def test_best_logistic_scale_comes_out_of_the_search():
    attrs = rejection(NORMAL, lambda s: stats.logistic(0, s), search=(0, 5), rng=1).posterior.attrs
    assert attrs["proposal_parameter"] == pytest.approx(0.647918, abs=1e-6)
    assert math.exp(attrs["log_bound"]) == pytest.approx(1.080846, abs=1e-6)
    assert attrs["expected_acceptance_rate"] == pytest.approx(0.925201, abs=1e-6)


@pytest.mark.parametrize("scale", [None, 0.3, 0.7, 0.5**0.5, 3])
def test_normal_logistic_matches_the_general_search(scale):
    fit = normal_logistic(scale, **RUN)
    attrs = fit.posterior.attrs
    searched = find_envelope(NORMAL, stats.logistic(0, attrs["scale"]))
    assert attrs["log_bound"] == pytest.approx(searched.log_bound, abs=1e-9)
    assert fits(fit, NORMAL.cdf)
    assert accepts_as_expected(fit)


def test_normal_logistic_known_answers():
    assert normal_logistic().posterior.attrs["scale"] == pytest.approx(0.647918, abs=1e-6)
    assert math.exp(normal_logistic(0.5**0.5).posterior.attrs["log_bound"]) == pytest.approx(
        1.128379, abs=1e-6
    )


@pytest.mark.parametrize(
    ("b", "textbook", "best"),
    [(0.5, 0.438182, 0.827528), (1, 0.655680, 0.876469), (4.5, 0.956568, 0.979375)],
)
def test_tail_acceptance(b, textbook, best):
    for rate, expected in (b, textbook), (None, best):
        fit = normal_tail(b, rate=rate, **RUN)
        assert fit.posterior.attrs["expected_acceptance_rate"] == pytest.approx(expected, abs=1e-6)
        assert accepts_as_expected(fit)


@pytest.mark.parametrize(("b", "mean"), [(1, 1.525135), (4.5, 4.704320), (40, 40.024969)])
def test_tail_means_and_independence(b, mean):
    x = normal_tail(b, draws=10**6, chains=1, rng=1).posterior["x"].values[0]
    assert abs(x.mean() - mean) < 5 * x.std() / 1000
    assert (
        abs(np.corrcoef(x[1:], x[:-1])[0, 1]) < 5 / 1000
    )  # the reused exponential leaves no trace


@pytest.mark.parametrize(
    ("b", "rate"),
    [(-1e9, None), (-2, None), (-0.4, None), (0, None), (700, None), (-1, 1), (3, 1), (1, 3)],
)
def test_tail_at_any_b_and_rate(b, rate):
    fit = normal_tail(b, rate=rate, **RUN)
    assert fits(fit, lambda x: -np.expm1(NORMAL.logsf(x) - NORMAL.logsf(b)))
    assert accepts_as_expected(fit)
    assert rate or fit.posterior.attrs["expected_acceptance_rate"] > 0.68


class Scaled:
    """A planted fault: draws that are wider than the stated density."""

    logpdf, support, ppf = NORMAL.logpdf, NORMAL.support, NORMAL.ppf

    def __init__(self, factor):
        self.rvs = stats.norm(0, factor).rvs


def test_the_checks_catch_a_planted_fault():
    assert (
        compare.check(rejection(stats.norm(0, 0.9), Scaled(1), **RUN), stats.norm(0, 0.9)).verdict
        == "agrees"
    )
    fit = rejection(stats.norm(0, 0.9), Scaled(1.2), **RUN)
    assert not fits(fit, stats.norm(0, 0.9).cdf)
    assert not accepts_as_expected(fit)
    assert compare.check(fit, stats.norm(0, 0.9)).verdict == "differs"


def test_every_proposal_is_checked():
    def shifty(x):  # has a bump only for a first batch of proposals, which the search never sees
        return log_normal(x) + (np.size(x) == 256) * (np.abs(x) < 0.5)

    with pytest.raises(ValueError, match=r"too low: at x = -?0\.\d+ the target is 2\.718"):
        rejection(shifty, NORMAL, **RUN)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rejection(NORMAL, stats.cauchy(), bound=1.5), r"too low: at x = -?(1|0\.9999)"),
        (lambda: rejection(stats.cauchy(), NORMAL), r"no usable envelope exists: at x = -?5\.5"),
        (lambda: rejection(stats.norm(0, 1.001), NORMAL), "no usable envelope"),
        (lambda: rejection(stats.gamma(0.5), stats.expon()), "no usable envelope"),
        (lambda: rejection(NORMAL, stats.uniform(-5, 10)), "density is zero"),
        (lambda: rejection(NORMAL, stats.cauchy(), bound=1e9), "hopeless"),
        (lambda: rejection(stats.norm(0, 0.9), Scaled(1e12)), "0 of .* hopeless"),
        (lambda: rejection(NORMAL.pdf), "no finite total"),
        (lambda: rejection(lambda x: -np.log(x), support=(0, 1)), "no finite total"),
        (lambda: rejection(lambda x: np.log(np.exp(x))), "overflows"),
        (lambda: rejection(stats.gamma(0.001)), "than floats can resolve"),
        (lambda: rejection(lambda x: x * np.nan), "not finite at any"),
        (lambda: rejection(lambda x: log_normal(x) - 1e14), "rounding"),
        (lambda: rejection(lambda x: None), "one real number"),
        (lambda: rejection("normal"), "target must be"),
        (lambda: rejection(stats.poisson(3)), "continuous"),
        (lambda: rejection(stats.multivariate_normal([0, 0])), "one variable"),
        (lambda: rejection(stats.norm(0, -1)), "invalid"),
        (lambda: rejection(NORMAL, "t"), "proposal must be"),
        (lambda: rejection(NORMAL, lambda s: stats.t(s)), "search"),
        (lambda: rejection(NORMAL, bound=2), "needs the one proposal"),
        (lambda: rejection(NORMAL, support=(1, 0)), "low < high"),
        (lambda: rejection(NORMAL, draws=0), "draws"),
        (lambda: rejection(NORMAL, draws=1e13), "memory"),
        (lambda: rejection(models.LogOdds(1, 2), NORMAL), "does not apply to a model"),
        (lambda: normal_logistic(0.01), "hopeless"),
        (lambda: normal_logistic(-1), "positive"),
        (lambda: normal_tail(math.nan), "finite"),
        (lambda: normal_tail(0, rate=0), "positive"),
        (lambda: normal_tail(-50, rate=1), "hopeless"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


SAMPLERS = {
    "model": lambda **run: rejection(models.Normal(models.Normal.example()), **run),
    "proposal": lambda **run: rejection(log_normal, stats.t(3), **run),
    "logistic": normal_logistic,
    "tail": lambda **run: normal_tail(1, **run),
    "ratio": lambda **run: samplers.ratio_of_uniforms(log_normal, **run),
    "complement": samplers.truncated_cauchy,
}


@pytest.mark.parametrize("name", SAMPLERS)
def test_a_seed_fixes_the_draws_and_they_survive_netcdf(name, monkeypatch, tmp_path):
    first = SAMPLERS[name](rng=3, cores=1)
    monkeypatch.setattr(chains, "BLOCK_SECONDS", 0)  # one draw a block
    second = SAMPLERS[name](rng=3, cores=2)
    assert first.equals(second)
    first.to_netcdf(tmp_path / "fit.nc")
    with xr.open_datatree(tmp_path / "fit.nc") as saved:
        assert saved.posterior.attrs["proposals"] == second.posterior.attrs["proposals"]


@pytest.mark.parametrize("name", ["model", "tail", "ratio"])
def test_memory_stays_near_the_draws(name):
    SAMPLERS[name]()
    tracemalloc.start()
    try:
        fit = SAMPLERS[name](draws=500_000)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1.5 * sum(each.nbytes for each in fit.posterior.data_vars.values())


@pytest.mark.skipif(os.name != "posix", reason="sends itself a signal")
def test_ctrl_c_stops_a_slow_run():
    normal_logistic()
    timer = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    started = time.perf_counter()
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        normal_logistic(2000, draws=10**6, cores=2)
    assert time.perf_counter() - started < 3
