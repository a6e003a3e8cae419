"""What `derive` proves, what it refuses to, and how it says so."""

import json
import re
from pathlib import Path

import gallery
import numpy as np
import pymc as pm
import pytest
from numba.core import event

from truedraw import models, samplers
from truedraw.samplers.derived.lowering import scalars
from truedraw.samplers.derived.steps import conjugate


@pytest.mark.filterwarnings("ignore:Data in y contains missing")
@pytest.mark.parametrize("name", gallery.GALLERY)
def test_each_family_is_found_and_no_near_miss_passes_for_one(name):
    declare, families = gallery.GALLERY[name]
    with event.install_recorder("numba:compile") as compiling:
        derivation = samplers.derive(declare())
    assert {key: x.family for key, x in derivation.conditionals.items()} == families
    assert all(x.steps for x in derivation.conditionals.values())
    assert not compiling.buffer
    assert "did not confirm" not in str(derivation)
    latex = derivation._repr_latex_()
    assert latex.count("{") == latex.count("}") and "\0" not in latex + str(derivation)


def test_formulas_are_a_textbook_s():
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 10), pm.Gamma("tau", 2, 2)
        theta = pm.Normal("theta", mu, tau=tau, shape=3)
        variance, slopes = pm.InverseGamma("v", 3, 4), pm.Normal("b", shape=2)
        line = theta[pm.Data("g", gallery.GROUP)] + pm.Data("X", gallery.PAIRS) @ slopes
        pm.Normal("y", line, variance**0.5, observed=gallery.Y)
        pm.Binomial("k", pm.Data("n", np.full(6, 9)), pm.Beta("p", 2, 3), observed=gallery.COUNTS)
    found = {name: x.parameters for name, x in samplers.derive(model).conditionals.items()}
    assert found["tau"] == {"shape": "2 + 3/2", "rate": "2 + sum((theta - mu)^2)/2"}
    assert found["mu"] == {
        "mean": "tau * sum(theta)/(0.01 + 3 * tau)",
        "precision": "0.01 + 3 * tau",
    }
    assert found["v"] == {"shape": "3 + 6/2", "scale": "4 + sum((y - theta[g] - X @ b)^2)/2"}
    assert found["p"] == {"alpha": "2 + sum(k)", "beta": "3 + sum(n - k)"}
    assert found["b"]["precision"] == "I + 1/v * X' @ X"


def test_an_sd_is_reported_through_its_square():
    found = samplers.derive(gallery.uniform_sd()).conditionals["s"]
    assert str(found) == (
        "s^2 | rest ~ InverseGamma(shape 3/2 - 0.5, scale sum((theta - mu)^2)/2), "
        "truncated to 0 < s < 1.5"
    )


def test_it_says_what_is_in_the_way():
    text = str(samplers.derive(gallery.absolute()))
    assert "mu | rest has no standard form: the term of y holds" in text
    assert "abs(mu)" in text and "slice step" in text


def test_built_in_models_are_derived_from_their_declarations():
    found = samplers.derive(models.Normal([1, 2, 6], mu0=0, a0=2, b0=2)).conditionals
    assert [found[name].family for name in ("mu", "sigma2")] == ["Normal", "InverseGamma"]


def test_a_wrong_reading_of_the_graph_is_caught_by_pymc_s_density(monkeypatch):
    monkeypatch.setitem(scalars._FUNCTIONS, "Sin", lambda x: x)
    with pm.Model() as model:
        pm.Normal("y", pm.math.sin(pm.Normal("mu")), observed=gallery.Y)
    found = samplers.derive(model).conditionals["mu"]
    assert found.family is None and "did not confirm" in str(found)


def test_a_wrong_parameter_is_caught_by_pymc_s_density(monkeypatch):
    monkeypatch.setattr(conjugate, "economical", lambda pieces: [])
    found = samplers.derive(gallery.regression()).conditionals["v"]
    assert found.family is None and "did not confirm" in str(found)


def test_names_stay_text_in_mathematics():
    with pm.Model() as model:
        pm.Normal(r"y$\href{x}", pm.Normal("a_b<i>%"), observed=1.0)
    latex = samplers.derive(model)._repr_latex_()
    assert not re.search(r"\\href|<i>|%|[^\\]_", latex) and latex.count("$") == 4


def test_the_command(cli):
    Path("m.py").write_text("from gallery import regression\nmodel, three = regression(), 3\n")
    code, out, _ = cli("derive m.py:model")
    assert code == 0 and "v | rest ~ InverseGamma(shape 3 + 6/2" in out
    assert json.loads(cli("derive m.py:regression --json")[1])["a"]["family"] == "Normal"
    code, _, error = cli("derive m.py:three")
    assert code == 2 and "must be a pm.Model" in error
