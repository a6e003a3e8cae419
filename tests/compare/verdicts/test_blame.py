"""A quick seeded subset of benchmarks/updates.py, and the ways in which users meet it."""

import numba
import numpy as np
import own_models
import pymc as pm
import pytest
from scipy import stats

from truedraw import compare, models, samplers
from truedraw.compare.draws.fits import prepare
from truedraw.compare.draws.forms import as_tree
from truedraw.compare.verdicts.judge import judge

FIVE = models.Normal([2.9, 0.4, 3.8, 1.7, 2.2], mu0=-1, a0=3, b0=4)


def without_a_reference(draws, model):
    model = models.as_model(model)
    return judge(prepare(as_tree(draws), model.layout, 0.9), [], 0.001, 0.2, model=model)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "hierarchical: variance for sd",
        "hierarchical: stale theta",
        "hierarchical: one random number",
        "hierarchical: thinned, prior left out",
        "hierarchical: variance saved",
        "regression: Cholesky transposed",
        "joint walk: likelihood doubled",
        "joint walk: last row lost",
        "change point: off by one",
        "state space: all states at once",
    ],
)
def test_the_culprit_alone_is_blamed_for_its_true_fault(name):
    case = own_models.WRONG[name]
    judgement = without_a_reference(case.sample(np.random.default_rng(1)), case.model())
    blamed = {x for x, verdict in judgement.updates.items() if verdict == "differs"}
    first = judgement.causes[0]
    assert judgement.verdict == "differs" and blamed and blamed <= set(case.culprits)
    assert first.tested and {first.fault, *first.alternatives} & set(case.faults)


def test_columns_in_any_order_and_the_density_never_acquits():
    right, wrong = (
        own_models.RIGHT["hierarchical"],
        own_models.WRONG["hierarchical: squares not halved"],
    )
    judgement = without_a_reference(right.sample(np.random.default_rng(1)), right.model())
    assert judgement.verdict == "inconclusive" and set(judgement.updates.values()) == {"agrees"}
    draws = wrong.sample(np.random.default_rng(1))
    shuffled = {name: draws[name] for name in ("tau", "lam", "theta", "mu")}
    updates = without_a_reference(shuffled, wrong.model()).updates
    assert updates == {"mu": "agrees", "tau": "differs", "lam": "agrees", "theta": "agrees"}


def test_the_report_names_the_update_and_shows_it():
    case = own_models.WRONG["hierarchical: shape off by a half"]
    draws = case.sample(np.random.default_rng(1), scale=2)
    report = compare.check(draws, case.model(), rng=1)
    text = " ".join(str(report).split())
    assert "The update of tau is wrong." in text and "shape 6.5" in text
    assert "tau given the rest should be Gamma(shape 2 + 8/2, rate 2 + " in text
    assert report.causes[0].variable == "tau" and report.plots[0] == "conditional"
    assert "Updates of draws" in report.to_html()
    assert report.to_dict()["fits"]["draws"]["updates"]["tau"] == "differs"


def test_missing_variables_are_asked_for():
    draws = {"sigma2": 1.5 * FIVE.exact().draw(rng=1).posterior["sigma2"].to_numpy()}
    judgement = compare.check(draws, FIVE, var_names=["sigma2"]).judgements["draws"]
    assert "include mu" in judgement.reason and not judgement.updates


@pytest.mark.slow
def test_one_labelling_of_an_exchangeable_model_is_no_fault():
    rng = np.random.default_rng(0)
    y = rng.normal(np.repeat([-4, 4], 10))
    with pm.Model() as model:
        pm.NormalMixture("y", [0.5, 0.5], pm.Normal("mu", 0, 10, shape=2), 1, observed=y)
    mu = rng.normal(y.reshape(2, 10).sum(axis=1)[::-1] / 10.01, 10.01**-0.5, (4, 1000, 2))
    judgement = compare.check({"mu": mu}, model, rng=1).judgements["draws"]
    assert judgement.verdict == "agrees" and "stay in one labelling" in judgement.reason
    assert without_a_reference({"mu": mu + np.array([0.2, 0])}, model).verdict == "differs"


def log_gamma(x):
    return 2 * np.log(x) - x if x > 0 else -np.inf


@pytest.mark.slow
@pytest.mark.parametrize("density", [log_gamma, numba.njit(log_gamma)], ids=["plain", "jitted"])
def test_a_bare_density(density):
    x = stats.gamma(3).rvs((4, 500), random_state=0)
    assert compare.check(x, density, rng=1).verdict == "agrees"
    report = compare.check({"rate": stats.gamma(2).rvs((4, 500), random_state=0)}, density, rng=1)
    assert report.verdict == "differs" and report.causes[0].variable == "rate"


@pytest.mark.slow
def test_a_bare_density_of_several_variables_or_of_none_that_fit():
    a, z = np.random.default_rng(0).normal(size=(2, 4, 500))
    density = lambda s: -(s["a"] ** 2 + (s["b"] - s["a"]) ** 2) / 2  # noqa: E731
    report = compare.check({"a": a, "b": a + 1.4 * z}, density, rng=1)
    assert report.verdict == "differs" and report.judgements["draws"].updates["b"] == "differs"
    with pytest.raises(TypeError, match=r"cannot take the draws.*KeyError"):
        compare.check({"a": a, "c": z}, density)


@pytest.mark.parametrize("name", ["probit", "logistic effects"])
def test_right_functions_pass(name):
    case = own_models.RIGHT[name]
    result = compare.check_updates(case.updates, case.model(), draws=1000, rng=1)
    assert result.verdict == "agrees" and set(result.updates) == set(
        models.as_model(case.model()).graph.free
    )


@pytest.mark.parametrize(
    "name",
    [
        "mixture: exponent not halved",
        "poisson gamma: Hastings left out",
    ],
)
def test_one_wrong_function_alone(name):
    case = own_models.WRONG[name]
    (culprit,) = case.culprits
    result = compare.check_updates({culprit: case.updates[culprit]}, case.model(), rng=1)
    assert result.updates == {culprit: "differs"} and f"update of {culprit} is wrong" in str(result)
    assert {result.causes[0].fault, *result.causes[0].alternatives} & set(case.faults)
    assert result.to_json() and result.to_html()


def test_a_tiny_step_is_no_fault_and_a_collapsed_one_is_judged_with_the_next():
    def timid(rng, s):
        new = s["mu"] + 0.01 * rng.normal()
        gain = 3 * ((s["mu"] - 10 / 6) ** 2 - (new - 10 / 6) ** 2) / s["sigma2"]
        return new if np.log(rng.random()) < gain else s["mu"]

    assert compare.check_updates({"mu": timid}, FIVE, draws=1000, rng=1).verdict == "agrees"
    model = models.G2([0.5, 1, 2.5], a=None)
    assert (
        compare.check_updates(samplers.conditionals(model), model, draws=1000, rng=1).verdict
        == "agrees"
    )


@pytest.mark.parametrize(
    ("updates", "message"),
    [
        ({"tau": lambda rng, s: 1.0}, "free variables are sigma2, mu"),
        ({"mu": lambda rng, s: s["tau"]}, "reads 'tau'"),
        ({"mu": lambda rng, s: rng.normal(size=2)}, r"must give the shape \(\)"),
        ({"mu": 3}, "dict from names to functions"),
    ],
)
def test_bad_functions_are_named(updates, message):
    with pytest.raises((ValueError, TypeError), match=message):
        compare.check_updates(updates, FIVE, draws=400, rng=1)
