import re

import numpy as np
import pandas as pd
import pytest
from calibration_samplers import MODEL, antithetic, exact, flaky, prior, slow, too_narrow

from truedraw import compare, samplers
from truedraw.models import DirichletMultinomial, Normal


@pytest.mark.slow
@pytest.mark.parametrize("sampler", [exact, slow, antithetic])
def test_right_samplers_agree_however_slow(sampler):
    result = compare.calibrate(sampler, MODEL, runs=1000, tolerance=0.3, rng=1)
    assert result.verdict == "agrees" and list(result.ranks) == ["mu", "sigma2", "log likelihood"]


def test_ties_from_underflow_are_no_error():
    model = DirichletMultinomial([3, 0, 1], concentration=1e-3)
    sampler = lambda m, rng: samplers.gibbs(m, draws=200, tune=20, chains=1, rng=rng)  # noqa: E731
    assert compare.calibrate(sampler, model, runs=400, tolerance=0.4, rng=1).verdict == "agrees"


def test_returning_the_prior_is_caught_by_the_likelihood_alone():
    result = compare.calibrate(prior, MODEL, runs=200, rng=1)
    assert result.verdict == "differs" and result.judgement.causes[0].fault == "ignores-data"
    assert [finding.parameter for finding in result.judgement.findings] == ["log likelihood"]


def test_a_narrow_sampler_is_described_and_plotted(tmp_path):
    result = compare.calibrate(too_narrow, MODEL, runs=300, rng=1)
    assert result.verdict == "differs" and re.search(r"mu: spread .* too narrow", str(result))
    result.plot().savefig(tmp_path / "ranks.png")
    assert (tmp_path / "ranks.png").stat().st_size > 10_000 and "Rank ECDF" in result.to_html()


def test_few_runs_are_inconclusive():
    judgement = compare.calibrate(exact, MODEL, runs=100, rng=1).judgement
    assert judgement.verdict == "inconclusive" and 300 < judgement.more_draws < 1500


def test_a_run_that_raises_is_reported_by_a_seed_that_repeats_it():
    result = compare.calibrate(flaky, MODEL, runs=100, rng=1)
    assert len(result.ranks) + len(result.failures) == 100 and len(result.ranks) > 50
    seed, error = next(iter(result.failures.items()))
    assert "ZeroDivisionError" in error and str(seed) in str(result)
    rng = np.random.default_rng(seed)
    with pytest.raises(ZeroDivisionError):
        flaky(MODEL.simulate(rng)[1], rng)


def test_an_improper_prior_is_explained():
    with pytest.raises(ValueError, match=r"improper.*cannot be simulated"):
        compare.calibrate(exact, Normal([1, 2]))


def same_on(executor):
    here, there = (
        compare.calibrate(flaky, MODEL, runs=40, rng=1, executor=e) for e in (None, executor)
    )
    pd.testing.assert_frame_equal(here.ranks, there.ranks, check_exact=True)
    return here.failures == there.failures


@pytest.mark.slow
def test_a_dask_cluster_gives_identical_results():
    from distributed import Client, LocalCluster

    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
    ):
        assert same_on(client.get_executor())
