"""Runs of columns are gathered in order, and a proposed --map does fit."""

import re
import shlex

import numpy as np
import pytest
from scipy import stats

from truedraw import compare
from truedraw.compare.draws.forms import as_tree
from truedraw.compare.draws.matching import match
from truedraw.models import Layout

WANTED = Layout({"beta": (4,), "sigma2": ()})
NUMBERED = {f"V{j}": np.full((2, 9), j) for j in range(1, 6)}
PACKED = {"p": np.stack(list(NUMBERED.values()), axis=-1)}


def matched(columns, wanted=WANTED, rename=None):
    group = as_tree(columns)["posterior"].to_dataset()
    return match(group, wanted, rename)[0].values[:, 0, 0].tolist()


def test_a_run_of_columns_or_of_elements():
    assert matched(NUMBERED, rename={"V2:V5": "beta", "V1": "sigma2"}) == [2, 3, 4, 5, 1]
    assert matched(PACKED, rename={"p[1]:p[4]": "beta", "p[0]": "sigma2"}) == [2, 3, 4, 5, 1]
    assert matched({"a:b": NUMBERED["V3"]}, Layout({"c": ()}), {"a:b": "c"}) == [3]


@pytest.mark.parametrize(
    ("columns", "wanted", "given", "values"),
    [
        (NUMBERED, WANTED, {}, [1, 2, 3, 4, 5]),
        (NUMBERED, WANTED, {"V1": "sigma2"}, [2, 3, 4, 5, 1]),
        (PACKED, WANTED, {}, [1, 2, 3, 4, 5]),
        ({"sig2": NUMBERED["V1"], "b": PACKED["p"][..., 1:]}, WANTED, {}, [2, 3, 4, 5, 1]),
        (PACKED, Layout({"p": ()}), {}, [1]),
        (NUMBERED, Layout({"B": (2, 2)}), {"V1:V4": "B"}, [1, 3, 2, 4]),
    ],
)
def test_the_map_in_an_error_fits(columns, wanted, given, values):
    with pytest.raises(ValueError) as error:
        matched(columns, wanted, given)
    option = re.search(r"--map (.*?)( \(rename=|$)", str(error.value))[1]
    assert matched(columns, wanted, dict(x.split("=") for x in shlex.split(option))) == values


@pytest.mark.parametrize(
    ("rename", "message"),
    [
        ({"V1:V3": "beta"}, "V1:V3 is 3 columns, but beta has 4"),
        ({"V4:V1": "beta"}, "V1 comes before V4"),
        ({"V1:V9": "beta"}, "cannot rename V1:V9"),
        ({"V1:V4": "beta", "V4": "sigma2"}, "V4 is renamed to both beta and sigma2"),
    ],
)
def test_bad_runs(rename, message):
    with pytest.raises(ValueError, match=message):
        matched(NUMBERED, rename=rename)


def test_a_run_against_a_distribution():
    rng = np.random.default_rng(1)
    draws = {"V1": rng.normal(0, 1, (4, 1000)), "V2": rng.normal(5, 1, (4, 1000))}
    rename = {"V1:V2": "beta"}
    assert compare.check(draws, stats.norm([0, 5]), rename=rename).verdict == "agrees"
    assert compare.check(draws, stats.norm([5, 0]), rename=rename).verdict == "differs"
