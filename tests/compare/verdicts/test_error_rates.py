"""A quick seeded subset of benchmarks/verdicts.py."""

import numpy as np
import pytest
import zoo
from scipy import stats

from truedraw import compare
from truedraw.compare.draws.standard_errors import estimate


def reports(case, runs, **options):
    return [
        compare.check(*case.run(np.random.default_rng(seed)), **options) for seed in range(runs)
    ]


@pytest.mark.parametrize("name", zoo.RIGHT)
def test_right_samplers_agree(name):
    assert {report.verdict for report in reports(zoo.RIGHT[name], 2, alpha=1e-4)} == {"agrees"}


@pytest.mark.parametrize(
    "name", ["Gibbs, five points", "one decimal", "Poisson", "200 effective draws"]
)
def test_false_alarms_are_not_above_alpha(name):
    runs, alpha = 150, 0.2
    alarms = sum(
        r.verdict == "differs" for r in reports((zoo.RIGHT | zoo.SHORT)[name], runs, alpha=alpha)
    )
    assert stats.binomtest(alarms, runs, alpha, alternative="greater").pvalue > 1e-4
    assert alarms > 0  # nor is the test so cautious as to be blind


@pytest.mark.parametrize("name", zoo.WRONG)
def test_faults_are_caught(name):
    case = zoo.WRONG[name]
    # Twice the draws of the benchmark, so that the smallest faults are caught at any seed.
    report = compare.check(*case.run(np.random.default_rng(1), scale=2), alpha=0.01)
    assert report.verdict == ("inconclusive" if case.causes == ("one-seed",) else "differs")
    assert {cause.fault for cause in report.causes[:3]} & set(case.causes)


def test_the_stated_sensitivity_is_met_nine_times_in_ten():
    sample, law = zoo.autoregression(0.6), stats.norm()
    size = np.median(
        [
            compare.check(sample(np.random.default_rng(s), 1000), law)
            .judgements["draws"]
            .detectable["location"]
            for s in range(20)
        ]
    )
    shifted = zoo.Case(zoo.autoregression(0.6, lambda z: z + size), law, 1000)
    caught = sum(report.verdict == "differs" for report in reports(shifted, 150))
    assert stats.binomtest(caught, 150, 0.9).pvalue > 1e-4


@pytest.mark.parametrize("phi", [0, 0.9, 0.99])
def test_standard_errors_match_the_autoregression(phi):
    series = np.moveaxis(
        zoo.autoregression(phi, size=(100,))(np.random.default_rng(0), 20_000)["x"], 2, 0
    )
    ratios = estimate(series).error_variance / ((1 + phi) / (1 - phi) / 80_000)
    assert 0.95 < ratios.mean() < 1.15
