"""Traces, rank plots and the ELBO."""

import numpy as np
import pytest
from scipy import signal, stats

from truedraw import compare, samplers
from truedraw.compare.reports.chain_plots import extremes
from truedraw.compare.reports.rank_band import rank_excess
from truedraw.models import Normal

MODEL = Normal(Normal.example(), mu0=0, a0=2, b0=2)


def autoregressive(rng, rho, shape):
    noise = rng.standard_normal((shape[0], shape[1] + 200)) * np.sqrt(1 - rho**2)
    return signal.lfilter([1], [1, -rho], noise)[:, 200:]


def leaves_the_band(chains, alpha=0.05):
    excess, band = rank_excess(chains, alpha)
    return bool((np.abs(excess) > band + 1e-12).any())


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: rng.standard_normal((4, 1000)),
        lambda rng: rng.standard_normal((2, 40)),
        lambda rng: rng.poisson(0.3, (4, 500)),
        lambda rng: autoregressive(rng, 0.9, (4, 1000)),
    ],
    ids=["independent", "short", "discrete", "correlated"],
)
def test_mixed_chains_keep_within_the_band(make):
    rng, runs = np.random.default_rng(1), 400
    share = np.mean([leaves_the_band(make(rng)) for _ in range(runs)])
    assert share < 0.05 + 3 * np.sqrt(0.05 * 0.95 / runs)


@pytest.mark.parametrize("shift", [0.4, 5])
def test_a_stray_chain_leaves_the_band(shift):
    chains = np.random.default_rng(1).standard_normal((4, 1000))
    chains[0] += shift
    assert leaves_the_band(chains)


def test_traces_begin_at_the_starts_and_skip_no_early_draw():
    starts = [{"mu": -20, "sigma2": 1}, {"mu": 30, "sigma2": 50}]
    report = compare.side_by_side(
        MODEL,
        samplers=["metropolis"],
        step=0.3,
        init=starts,
        chains=2,
        draws=500,
        reference="exact",
        rng=1,
    )
    first, whole = report.plot("traces").axes[:2]
    warmup = report.whole_fits["metropolis"].warmup_posterior["mu"].to_numpy()
    for line, start, chain in zip(first.lines, starts, warmup, strict=True):
        assert line.get_ydata()[:101].tolist() == [start["mu"], *chain[:100]]
    assert first.get_ylim()[0] < -20 and first.get_ylim()[1] > 30
    assert 3 < whole.get_ylim()[0] < whole.get_ylim()[1] < 7
    assert len({line.get_color() for line in first.lines}) == 2


def test_the_first_draws_last_until_the_chains_arrive():
    x = np.random.default_rng(1).standard_normal((4, 5000))
    x[0, :600] += np.linspace(40, 0, 600)
    first = compare.check({"x": x}, stats.norm()).plot("traces").axes[0]
    assert first.lines[0].get_ydata()[1:701].tolist() == x[0, :700].tolist()


def test_a_long_trace_keeps_its_spikes_and_flats():
    chain = np.random.default_rng(1).standard_normal(100_001)
    chain[777], chain[50_000:53_000] = 9, 0.5
    at = extremes(chain)
    assert len(at) < 310 and {0, 777, 100_000} <= set(at) and np.sum(chain[at] == 0.5) >= 3


def test_the_elbo_plot_shows_late_gains_and_names_the_starts():
    fit = samplers.cavi(MODEL, starts=2, rng=1)
    figure = compare.side_by_side(MODEL, {"cavi": fit}, reference="exact").plot("elbo")
    assert 10 ** figure.axes[1].lines[0].get_ydata() == pytest.approx(np.diff(fit.runs[0].elbo))
    assert [x.get_text().strip() for x in figure.legends[0].texts] == ["start 1", "start 2"]
