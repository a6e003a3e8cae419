"""The whole workflow on a user's own PyMC model."""

import json
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pymc as pm
import pytest
from calibration_samplers import mean_given_data
from scipy import stats

from truedraw import compare, models, samplers
from truedraw.compare.references import runs
from truedraw.compare.verdicts import vetting

Y = np.array([1.2, -0.3, 2.5, 0.7])
FIVE = models.Normal([2.9, 0.4, 3.8, 1.7, 2.2], mu0=-1, a0=3, b0=4)
SOURCE = """
import pymc as pm
with pm.Model() as model:
    pm.Normal("y", pm.Normal("mu"), 1, observed=[1.2, -0.3, 2.5, 0.7])

def sample(data, rng):
    return {"mu": rng.normal(data["y"].sum() / 5, 1, (1, 200))}
"""


@pytest.fixture(scope="module")
def mean():
    scope = {}
    exec(SOURCE, scope)
    return scope["model"]


@pytest.fixture(scope="module")
def non_centred():
    with pm.Model() as model:
        mu, sd = pm.Normal("mu"), pm.HalfNormal("sd")
        pm.Deterministic("precision", sd**-2)
        theta = pm.Deterministic("theta", mu + sd * pm.Normal("z", shape=4))
        pm.Deterministic("best", theta.max())
        pm.Deterministic("positive", mu > 0)
        pm.Normal("y", theta, 1, observed=Y)
    return models.as_model(model)


@pytest.mark.parametrize(
    ("held", "excused"),
    [
        ("mu sd theta", "z"),
        ("mu precision theta", "z sd"),
        ("mu theta", ""),
        ("mu sd best", ""),
        ("positive sd z", ""),
    ],
)
def test_a_variable_may_be_absent_only_if_others_stand_for_it(non_centred, held, excused):
    assert non_centred.dispensable(held.split()) - non_centred.derived == set(excused.split())


@pytest.mark.slow
def test_centred_draws_are_judged_by_a_non_centred_model(non_centred):
    posterior = samplers.gibbs(non_centred, draws=3000, rng=1)["posterior"]
    draws = {name: posterior[name].to_numpy() for name in ("mu", "precision", "theta")}
    assert compare.check(draws, non_centred, rng=1).verdict == "agrees"
    with pytest.raises(ValueError, match="the draws have no sd, z"):
        compare.check({name: draws[name] for name in ("mu", "theta")}, non_centred)


@pytest.mark.parametrize("kind", ["closed form", "draws"])
def test_quantities_are_compared_beside_the_variables_or_alone(kind):
    reference = FIVE if kind == "closed form" else FIVE.exact().draw(5000, rng=2)
    quantities = {"cv": lambda v: v["sigma2"] ** 0.5 / (5 + abs(v["mu"]))}
    draws = FIVE.exact().sample((4, 1000), np.random.default_rng(1))
    report = compare.check(draws, reference, quantities=quantities)
    assert report.verdict == "agrees" and report.layout.labels()[-1] == "cv" and report.to_html()
    flipped = draws | {"mu": -draws["mu"]}
    assert compare.check(flipped, reference, quantities=quantities).verdict == "differs"
    alone = compare.check(flipped, reference, quantities=quantities, var_names=["cv"])
    assert alone.verdict == "agrees" and alone.layout.labels() == ["cv"]
    wide = draws | {"sigma2": 2 * draws["sigma2"]}
    assert (
        compare.check(wide, reference, quantities=quantities, var_names="cv").verdict == "differs"
    )


def test_a_vector_quantity_against_pymc(mean):
    draws = {"mu": np.random.default_rng(1).normal(Y.sum() / 5, 5**-0.5, (4, 1000))}
    report = compare.check(draws, mean, quantities={"q": lambda v: [v["mu"] ** 2, 1 - v["mu"]]})
    assert report.verdict == "agrees" and report.layout.labels() == ["mu", "q[0]", "q[1]"]
    assert report.judgements["draws"].updates == {"mu": "agrees"}


@pytest.mark.parametrize(
    ("quantities", "message"),
    [
        ({"mu": abs}, "name of a variable"),
        ({"q": lambda v: v["tau"]}, "quantity q .* KeyError"),
        ([abs], "dict from names to functions"),
    ],
)
def test_bad_quantities_are_named(quantities, message):
    with pytest.raises((ValueError, TypeError), match=message):
        compare.check(FIVE.exact().draw(rng=1), FIVE, quantities=quantities)


@pytest.mark.slow
def test_a_short_reference_is_lengthened_unasked(mean, monkeypatch):
    monkeypatch.setattr(runs, "engines_for", lambda model: [runs.pymc_engine])
    monkeypatch.setattr(runs, "WORK_BUDGET", 0.1)
    draws = {"mu": np.random.default_rng(1).normal(Y.sum() / 5, 5**-0.5, (4, 5000))}
    assert compare.check(draws, mean, tolerance=0.08, rng=1).verdict == "agrees"
    monkeypatch.setattr(vetting, "PATIENCE", 1)
    assert (
        "(--against)"
        in compare.check(draws, mean, tolerance=0.08, rng=1).judgements["draws"].reason
    )


def test_a_users_cavi_fit_is_audited():
    right = samplers.cavi(FIVE, rng=1)

    def judged(factors, elbo):
        mine = samplers.MeanField(lambda q: q, lambda q: elbo, lambda q: factors, lambda rng: {})
        return compare.check(samplers.cavi(mine, rng=1), FIVE).judgements["draws"]

    assert "ELBO" not in judged(right.factors, right.elbo[-1]).reason
    assert "given as 992" in judged(right.factors, 992.0).reason
    narrow = judged({**right.factors, "mu": stats.norm(right.factors["mu"].mean(), 0.3)}, 0.0)
    assert narrow.verdict == "differs" and "q(mu) is not at its optimum" in narrow.reason


@pytest.mark.slow
def test_calibration_is_the_same_in_a_process_pool(mean):
    assert pickle.loads(pickle.dumps(models.as_model(mean))).data["y"].tolist() == Y.tolist()
    here = compare.calibrate(mean_given_data, mean, runs=600, tolerance=0.3, rng=1)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        there = compare.calibrate(mean_given_data, mean, runs=600, executor=pool, rng=1)
    assert here.verdict == "agrees" and here.ranks.equals(there.ranks)


def test_the_commands_take_it(cli):
    Path("mine.py").write_text(SOURCE)
    code, out, _ = cli("compare --pymc mine.py:model --json --seed 1")
    assert code == 0 and {"gibbs", "metropolis", "cavi", "pymc"} <= set(json.loads(out)["fits"])
    code, out, _ = cli("calibrate mine.py:sample --pymc mine.py:model --runs 200 --seed 1")
    assert code == 1 and "too wide" in " ".join(out.split())
    code, _, err = cli("compare normal --pymc mine.py:model")
    assert code == 2 and "exactly one of" in err


def test_a_subclass_is_told_what_it_lacks():
    class Bare(models.Model):
        pass

    with pytest.raises(TypeError, match="pymc"):
        Bare()


def test_angles_are_still_converted_beside_quantities():
    law = stats.wrapcauchy(0.4, loc=1)
    x = law.rvs((4, 500), random_state=0) - 2 * np.pi
    report = compare.check({"x": x}, law, quantities={"cosine": lambda v: np.cos(v["x"])})
    assert report.verdict == "agrees"
