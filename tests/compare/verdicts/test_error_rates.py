"""A quick seeded subset of benchmarks/verdicts.py."""

import numpy as np
import pytest
import zoo
from scipy import stats

from truedraw import compare
from truedraw.compare.draws.fits import Fit
from truedraw.compare.draws.forms import Draws
from truedraw.compare.draws.standard_errors import estimate
from truedraw.compare.evidence import score_tests
from truedraw.compare.evidence.binning import bin_against
from truedraw.compare.references.kinds import from_distribution
from truedraw.models import Layout


def reports(case, runs, **options):
    return [
        compare.check(*case.run(np.random.default_rng(seed)), **options) for seed in range(runs)
    ]


@pytest.mark.parametrize("name", zoo.RIGHT)
def test_right_samplers_agree(name):
    assert {report.verdict for report in reports(zoo.RIGHT[name], 2, alpha=1e-4)} == {"agrees"}


PARAMETERS = 3000


def alarms_among_many(phi, alpha):
    """How many independent parameters would be told "differs" at `alpha`, if each stood alone."""
    sample = zoo.autoregression(phi, size=(PARAMETERS,))(np.random.default_rng(0), 500)["x"]
    draws = Draws(np.moveaxis(sample, 2, 0).copy(), Layout({"x": (PARAMETERS,)}))
    binned = bin_against(from_distribution(stats.norm(np.zeros(PARAMETERS)), "x"), Fit.of(draws))
    table = score_tests.examine(binned, 2000 * (1 - phi) / (1 + phi), alpha, jointly=False)
    return table.loc[table["p"] < alpha * PARAMETERS, "subject"].nunique()


def within(alarms, runs, alpha):
    return stats.binomtest(alarms, runs, alpha, alternative="greater").pvalue > 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("alpha", [0.001, 0.05])
@pytest.mark.parametrize("phi", [0, 0.8])
def test_false_alarms_are_within_alpha(phi, alpha):
    """At 0.05 it refuses a rate of 6.4%, and at the default one of 0.37%."""
    assert within(alarms_among_many(phi, alpha), PARAMETERS, alpha)


@pytest.mark.slow
@pytest.mark.parametrize("alpha", [0.001, 0.05])
def test_standard_errors_a_quarter_too_small_would_show(alpha, monkeypatch):
    honest = score_tests._compare

    def overconfident(*arguments):
        difference, error, df = honest(*arguments)
        return difference, 0.75 * error, df

    monkeypatch.setattr(score_tests, "_compare", overconfident)
    assert not within(alarms_among_many(0, alpha), PARAMETERS, alpha)


def test_whole_verdicts_raise_no_more_alarms():
    """Screening, rounding, discreteness and pivots included. It refuses a rate of 9.5%."""
    names = "Gibbs, five points", "one decimal", "Poisson", "200 effective draws"
    found = [r for x in names for r in reports((zoo.RIGHT | zoo.SHORT)[x], 80, alpha=0.05)]
    assert within(sum(report.verdict == "differs" for report in found), len(found), 0.05)


@pytest.mark.parametrize("name", zoo.WRONG)
def test_faults_are_caught(name):
    case = zoo.WRONG[name]
    # Twice the draws of the benchmark, so that the smallest faults are caught at any seed.
    report = compare.check(*case.run(np.random.default_rng(1), scale=2), alpha=0.01)
    assert report.verdict == ("inconclusive" if case.causes == ("one-seed",) else "differs")
    assert {x for c in report.causes[:3] for x in (c.fault, *c.alternatives)} & set(case.causes)


@pytest.mark.slow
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
