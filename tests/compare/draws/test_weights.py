"""Columns that change what the draws mean."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

from truedraw import compare

TARGET, PROPOSAL = stats.gamma(3), stats.expon(scale=4)
X = PROPOSAL.rvs(20_000, random_state=0)
LOG_W = TARGET.logpdf(X) - PROPOSAL.logpdf(X)


@pytest.mark.parametrize(
    ("draws", "options"),
    [
        ({"x": X}, {"log_weights": LOG_W}),
        ({"x": X.reshape(4, -1)}, {"log_weights": LOG_W.reshape(4, -1) - 900}),
        ({"x": X, "log_weights": LOG_W}, {}),
        (pd.DataFrame({"x": X, ".log_weight": LOG_W}), {}),
        (pd.DataFrame({"theta": X, "Weight": 7 * np.exp(LOG_W)}), {}),
        (pd.DataFrame({"x": X, "ratio": LOG_W}), {"log_weights": "ratio"}),
    ],
)
def test_weighted_draws_are_judged_by_their_weights(draws, options):
    report = compare.check(draws, TARGET, **options)
    assert report.verdict == "agrees" and "weighted" in report.judgements["draws"].reason
    assert report.table["mean"].iloc[-1] == approx(np.average(X, weights=np.exp(LOG_W)), abs=0.02)
    assert compare.check(draws, PROPOSAL, **options).verdict == "differs"


def test_weights_can_be_declined_and_a_parameter_is_never_taken_for_them():
    frame = pd.DataFrame({"x": X, "weight": X[::-1]})
    assert compare.check(frame, {"x": PROPOSAL}, log_weights=False).verdict == "agrees"
    both = {"x": PROPOSAL, "weight": PROPOSAL}
    assert compare.check(frame, both, var_names=["x"]).verdict == "agrees"


def test_a_weighted_reference_and_impossible_draws_of_no_weight():
    x = stats.t(3, 3, 3).rvs(30_000, random_state=1)
    weighted = pd.DataFrame({"x": x, "log_w": TARGET.logpdf(x) - stats.t(3, 3, 3).logpdf(x)})
    assert compare.check(weighted, TARGET).verdict == "agrees"
    assert compare.check(TARGET.rvs(4000, random_state=2), weighted).verdict == "agrees"
    assert compare.check(X, weighted).verdict == "differs"


def test_heavy_tailed_weights_give_no_verdict():
    x = np.random.default_rng(0).normal(0, 0.25, 20_000)
    report = compare.check(x, stats.norm(), log_weights=7.5 * x**2)
    assert report.verdict == "inconclusive" and "Pareto k" in str(report)


def test_flagged_warm_up_is_set_aside():
    x = np.append(np.full(300, 50.0), TARGET.rvs(4000, random_state=0))
    report = compare.check(pd.DataFrame({"x": x, "warmup": np.arange(4300) < 300}), TARGET)
    assert report.verdict == "agrees" and "first 300" in report.judgements["draws"].reason


@pytest.mark.parametrize(
    ("column", "options", "message"),
    [
        ({"weight": LOG_W}, {}, "negative values"),
        ({"accepted": LOG_W > 0}, {}, "rejected proposals"),
        ({"temperature": 1 + (LOG_W > 0)}, {}, "tempered"),
        ({"warmup": LOG_W > 0}, {}, "mid-chain"),
        ({}, {"log_weights": LOG_W[1:]}, "one a draw"),
        ({}, {"log_weights": LOG_W * np.nan}, "must be finite"),
        ({}, {"log_weights": "w"}, "no column w"),
    ],
)
def test_what_cannot_be_honoured_is_refused(column, options, message):
    with pytest.raises(ValueError, match=message):
        compare.check(pd.DataFrame({"x": X, **column}), {"x": TARGET}, **options)


def test_a_chain_may_record_its_acceptances():
    moved = np.random.default_rng(0).random(9000) < 0.6
    x = TARGET.rvs(9000, random_state=1)[np.cumsum(moved)]
    assert compare.check(pd.DataFrame({"x": x, "accepted": moved}), TARGET).verdict == "agrees"
