"""What is said about a difference."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from truedraw import compare, models, samplers

Z = np.random.default_rng(0).standard_normal((4, 2000, 3))
THREE = stats.norm(np.zeros(3))


def symptoms(report):
    return [(finding.parameter, finding.symptom) for finding in report.findings]


@pytest.mark.parametrize("reference", [THREE, {"x": np.random.default_rng(1).normal(size=Z.shape)}])
def test_location_then_spread_then_dependence_each_with_the_others_removed(reference):
    x = Z.copy()
    x[..., 2] = 0.6 * Z[..., 1] + 0.8 * Z[..., 2] - 40
    x[..., 0] = 12 + 3 * Z[..., 0]
    report = compare.check({"x": x}, reference)
    assert dict(zip(symptoms(report), (f.size for f in report.findings), strict=True)) == approx(
        {
            ("x[0]", "location"): 12,
            ("x[0]", "spread"): 2,
            ("x[2]", "location"): -40,
            ("x[1] and x[2]", "correlation"): 0.6,
        },
        rel=0.08,
    )
    assert not any(cause.tested for cause in report.causes)


def test_a_wrong_shape_is_given_as_a_share_of_the_draws():
    x = stats.t(3).rvs((4, 2000), random_state=0)
    finding = compare.check({"x": 5 + x}, stats.norm()).findings[-1]
    assert "wrong shape too. With the location" in finding.text and "% of the draws" in finding.text


def test_dependence_beyond_correlation_is_given_as_an_event():
    x = Z[..., :2].copy()
    x[..., 1] = np.take_along_axis(x[..., 1], np.abs(x[..., 1]).argsort(), 1)
    x[..., 0] = np.take_along_axis(x[..., 0], np.abs(x[..., 0]).argsort(), 1)
    report = compare.check(
        {"x": np.random.default_rng(0).permutation(x, axis=1)}, stats.norm([0, 0])
    )
    assert " while x[1] is " in report.findings[0].text
    assert "assumes that they are independent" in report.judgements["draws"].reason


def test_a_symmetric_matrix_lists_an_entry_once():
    x = stats.wishart(9, [[1, 0.3], [0.3, 1]]).rvs(4000, random_state=0)[None]
    named = {name for name, _ in symptoms(compare.check({"x": x}, stats.wishart(9, np.eye(2))))}
    assert "x[0, 1]" in named and not any("x[1, 0]" in name for name in named)


def test_a_tested_cause_mends_every_element():
    report = compare.check({"x": 2**0.5 * Z}, THREE)
    assert [(c.fault, c.tested, c.variable) for c in report.causes] == [("factor-two", True, "x")]
    assert not compare.check({"x": [2**0.5, 1, 0.7] * Z}, THREE).causes[0].tested


def test_a_long_vector_in_the_order_of_its_sorted_names():
    law, order = stats.norm(np.arange(12.0)), sorted(range(12), key=str)
    x = law.rvs((4, 500, 12), random_state=0)
    cause = compare.check({"x": x[..., order]}, law).causes[0]
    assert cause.fault == "labels" and cause.tested and "order 0, 1, 4, 5" in cause.text


def test_other_draws_may_be_the_wrong_side():
    report = compare.check({"x": Z[..., 0] + 1}, {"x": Z[..., 1]})
    assert report.causes[-1].fault == "reference"


@pytest.mark.parametrize(
    ("x", "options", "verdict"),
    [
        (0.3 + 0.5 * Z, {"approximate": True}, "approximate"),
        (1.5 + 0.5 * Z, {"approximate": True}, "differs"),
        (0.1 + 0.9 * Z, {"max_error": 0.3}, "agrees"),
        (0.1 + 0.5 * Z, {"max_error": 0.3}, "differs"),
        (Z * np.nan, {"approximate": True}, "inconclusive"),
    ],
)
def test_approximations_pass_or_fail_on_their_errors(x, options, verdict):
    assert compare.check({"x": x}, THREE, **options).verdict == verdict


def test_a_far_off_variational_fit_fails_a_check_but_not_a_comparison():
    model, other = (models.Normal(np.arange(9) + k, mu0=k, a0=2, b0=2) for k in (0, 50))
    fit = samplers.cavi(other, rng=1)
    assert compare.check(fit, model).verdict == "differs"
    assert compare.side_by_side(model, {"q": fit}, reference="exact").verdict == "approximate"


def test_init_reaches_cavi():
    model = models.Normal([1, 2, 6], mu0=0, a0=2, b0=2)
    options = {"reference": "exact", "samplers": ["cavi"], "init": {"sigma2": 70}}
    (start,) = compare.side_by_side(model, **options).to_dict()["fits"]["cavi"]["starts"]
    assert start["start"]["scale"] / start["start"]["shape"] == 70
