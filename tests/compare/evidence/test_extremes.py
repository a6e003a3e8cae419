"""Faults that bounded scores miss, and right draws that look like them."""

import numpy as np
import pytest
from scipy import stats

from truedraw import compare
from truedraw.compare.evidence import score_tests

LAW = stats.gamma(2)


def sample(seed, draws=2000):
    return LAW.rvs((4, draws), random_state=seed)


REFERENCES = pytest.mark.parametrize(
    "reference", [LAW, {"x": sample(9, 5000)}], ids=["law", "draws"]
)


@REFERENCES
@pytest.mark.parametrize(
    "fault",
    [
        lambda x: np.maximum(x, LAW.ppf(0.008)),
        lambda x: np.where(sample(5) > LAW.ppf(0.99), 1.0, x),
        lambda x: np.minimum(x, LAW.ppf(0.992)).round(4),
    ],
)
def test_a_point_mass_in_a_continuous_law(fault, reference):
    report = compare.check({"x": fault(sample(1))}, reference)
    assert report.verdict == "differs" and "point mass" in {x.symptom for x in report.findings}
    assert report.causes[0].fault == "clipping"


def test_a_point_mass_that_the_reference_has_too():
    one, other = (np.minimum(sample(seed), 6.0) for seed in (1, 2))
    assert compare.check({"x": one}, {"x": other}).verdict == "agrees"


@REFERENCES
def test_a_tail_that_was_cut_off(reference):
    x = LAW.ppf(np.random.default_rng(0).uniform(0, 0.994, (4, 2000)))
    report = compare.check({"x": x}, reference)
    assert report.verdict != "agrees" and "no draw lies above 7" in " ".join(str(report).split())


@pytest.mark.parametrize("rare", [0.0002, 0.002])
def test_a_discrete_variable_may_never_leave_its_dominant_value(rare):
    rng = np.random.default_rng(0)
    own = {"x": sample(1, 500), "z": np.zeros((4, 500))}
    other = {"x": sample(2), "z": rng.random((4, 2000)) < 4 * rare}
    assert compare.check(own, {"x": LAW, "z": stats.bernoulli(rare)}).verdict == "agrees"
    assert compare.check(own, {"x": LAW, "z": stats.bernoulli(0.1)}).verdict == "differs"
    assert compare.check(other | {"z": rng.random((4, 2000)) < rare}, own).verdict == "agrees"


@pytest.mark.parametrize(
    ("saved", "agrees"), [(3.1416, True), (np.float32(np.pi), True), (3.143, False)]
)
def test_a_rounded_constant_on_either_side(saved, agrees):
    one, other = (
        {"x": sample(k), "c": np.full((4, 2000), c)} for k, c in enumerate([np.pi, saved])
    )
    assert (compare.check(one, other).verdict == "agrees") == agrees
    assert (compare.check(other, one).verdict == "agrees") == agrees


def test_distant_pairs_are_tested_or_not_claimed(monkeypatch):
    monkeypatch.setattr(score_tests, "TILE", 8)
    x, law = np.random.default_rng(0).normal(size=(4, 1000, 40)), stats.norm(np.zeros(40))
    x[..., 39] = 0.6 * x[..., 0] + 0.8 * x[..., 39]
    assert compare.check({"x": x}, law).findings[0].parameter == "x[0] and x[39]"
    monkeypatch.setattr(score_tests, "MOST_PRODUCTS", 0)
    judgement = compare.check({"x": x}, law).judgements["draws"]
    assert "correlation" not in judgement.detectable and "tested only between" in judgement.reason
