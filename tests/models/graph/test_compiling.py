"""Data are arguments of compiled code."""

import numpy as np
import pymc as pm
from numba.core import event
from oracle import assert_follows
from scipy import stats

from truedraw import samplers
from truedraw.models import as_model


def test_new_data_of_any_length_compile_nothing():
    with pm.Model() as model:
        group, exposure = pm.Data("group", np.array([0, 1, 1])), pm.Data("exposure", 1.0)
        rate = pm.Gamma("rate", 2, 1, shape=2)
        seen = pm.Data("seen", np.array([3, 1, 4]))
        pm.Poisson("k", exposure * rate[group], observed=seen, shape=group.shape)
    fit = samplers.metropolis(model, draws=4000, rng=1)
    assert_follows(fit.posterior["rate"], stats.gamma([5, 7], scale=[1 / 2, 1 / 3]))
    with event.install_recorder("numba:compile") as compiled:
        new = {"group": [1, 0, 0, 0, 1], "seen": [9, 0, 1, 0, 20], "exposure": 3.0}
        pm.set_data(new, model=model)
        fit = samplers.metropolis(model, draws=4000, rng=1)
        other = samplers.metropolis(as_model(model).with_data(k=[0] * 5), draws=4000, rng=1)
    assert not compiled.buffer
    assert_follows(fit.posterior["rate"], stats.gamma([3, 31], scale=[1 / 10, 1 / 7]))
    assert_follows(other.posterior["rate"], stats.gamma([2, 2], scale=[1 / 10, 1 / 7]))


def test_a_model_that_grows_is_compiled_afresh():
    with pm.Model() as model:
        x = pm.Normal("x")
    assert list(as_model(model).graph.terms) == ["x"]
    with model:
        pm.Normal("y", x, observed=2.0)
    assert as_model(model).graph.log_density({"x": 1.0}) == 2 * stats.norm.logpdf(1)
