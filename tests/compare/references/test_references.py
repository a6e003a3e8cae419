"""A reference must earn trust, and right draws may follow other conventions than it does."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytensor.compile.ops import wrap_py
from scipy import stats

from truedraw import compare, models
from truedraw.compare.draws.forms import Draws
from truedraw.compare.references import conventions, runs
from truedraw.compare.references.pymc_engines import pymc_engine
from truedraw.models import Layout, as_model

RNG = np.random.default_rng(0)


def two_modes(weight, far):
    """The prior knows nothing of the second mode."""
    with pm.Model() as model:
        x = pm.Flat("x", shape=2)
        heights = [
            np.log1p(-weight) - (x**2).sum() / 2,
            np.log(weight) - ((x - far) ** 2).sum() / 2,
        ]
        pm.Potential("modes", pt.logaddexp(*heights))
    return model


@pytest.mark.slow
def test_a_reference_that_could_miss_a_mode_neither_acquits_nor_convicts():
    model, z = two_modes(0.2, 900.0), RNG.normal(size=(4, 1000, 2))
    right = z + 900 * (RNG.random((4, 1000, 1)) < 0.2)
    assert compare.check({"x": right}, model, rng=1).verdict != "differs"
    assert compare.check({"x": z + 900}, model, rng=1).verdict != "agrees"
    assert compare.check({"x": z}, two_modes(0.2, 14.0), rng=1).verdict != "agrees"


@pytest.mark.slow
def test_a_mode_of_no_weight_does_not_spoil_the_reference():
    model, z = two_modes(1e-12, 14.0), RNG.normal(size=(4, 1000, 2))
    assert compare.check({"x": z}, model, rng=1).verdict == "agrees"
    assert compare.check({"x": z + 14}, model, rng=1).verdict == "differs"


@pytest.mark.slow
def test_a_seed_repeats_pymc_however_slow_the_machine(monkeypatch):
    with pm.Model() as declared:
        pm.Gamma("x", 2, 1)
    model = as_model(declared)

    def run():
        fit = runs.run_reference(pymc_engine(model), 3000, np.random.default_rng(1))
        return fit.tree.posterior["x"].to_numpy()

    first, ticks = run(), iter(range(10**6))
    monkeypatch.setattr("time.perf_counter", lambda: 0.5 * next(ticks))
    assert first.shape[1] > 1250 and np.array_equal(first, run())


@pytest.mark.slow
def test_a_likelihood_with_no_gradient():
    @wrap_py(itypes=[pt.dscalar], otypes=[pt.dscalar])
    def simulator(rate):
        return np.asarray(3 * np.log(rate) - rate)

    with pm.Model() as model:
        pm.Potential("fit", simulator(pm.Exponential("rate", 1)))
    assert compare.check({"rate": RNG.gamma(4, 0.5, (4, 800))}, model, rng=1).verdict == "agrees"


def converted(model, **values):
    layout = Layout({name: x.shape[2:] for name, x in values.items()})
    draws, said = conventions.to_model(Draws.of(values, layout), as_model(model))
    return draws.variables(), said


def test_categories_counted_from_one_are_converted_and_counts_are_not():
    with pm.Model() as model:
        pm.Categorical("z", [0.6, 0.4, 1e-9])
        pm.Poisson("k", 9)
    z, k = RNG.choice(2, (2, 500), p=[0.6, 0.4]), RNG.poisson(9, (2, 500)) + 1
    for given, notes in (z, 0), (z + 1, 1):  # the last category never comes up
        values, said = converted(model, z=given, k=k)
        assert (values["z"] == z).all() and (values["k"] == k).all() and len(said) == notes


def test_categories_against_other_draws():
    def draws():
        return RNG.choice(3, (4000, 2), p=[0.2, 0.5, 0.3])

    from_r = pd.DataFrame(draws() + 1, columns=["z[1]", "z[2]"])
    report = compare.check(from_r, {"z": draws()[None]})
    assert report.verdict == "agrees" and "counted from 1" in report.judgements["draws"].reason
    assert compare.check({"z": draws()[None] + 1}, {"z": draws()[None]}).verdict == "differs"


@pytest.mark.slow
@pytest.mark.parametrize("law", [stats.vonmises(1.5, loc=2.5), stats.wrapcauchy(0.4, loc=1)])
def test_angles_on_any_turn(law):
    x = law.rvs((4, 1000), random_state=0)
    for angles in x % (2 * np.pi), x - 2 * np.pi:
        assert compare.check(angles, law).verdict == "agrees"
    assert compare.check(x + 0.4, law).verdict == "differs"


def test_tuple_valued_and_new_style_discrete_laws():
    pair = stats.normal_inverse_gamma(1, 2, 4, 3)
    x = np.stack(pair.rvs((4, 1000), random_state=0), axis=-1)
    assert compare.check(x, pair).verdict == "agrees"
    assert compare.check(x * [1, 1.3], pair).verdict == "differs"
    k = RNG.binomial(9, 0.3, (4, 1000))
    assert compare.check(k, stats.Binomial(n=9, p=0.3)).verdict == "agrees"


def test_a_run_in_which_only_some_chains_diverge():
    with pm.Model() as model:
        x = pm.Normal("x")
        pm.Potential("cliff", pm.math.switch(x > 2.5, -1e6 * x, 0))
    engine, rng = pymc_engine(models.as_model(model)), np.random.default_rng(1)
    diverged = engine.run([np.zeros(1)] * 24, 30, rng, tune=10).statistics["diverging"].any("draw")
    assert diverged.any() and not diverged.all()
