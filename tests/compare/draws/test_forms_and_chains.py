"""Forms of draws, their labels, warm-up, and single chains that go wrong."""

import arviz as az
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr
import zoo
from scipy import stats

from truedraw import compare

NORMAL = stats.norm()


def noise(*shape, seed=1):
    return np.random.default_rng(seed).standard_normal(shape)


def reason(draws, reference=NORMAL, **options):
    judgement = compare.check(draws, reference, **options).judgements["draws"]
    return f"{judgement.verdict}: {judgement.reason}"


class DeviceArray:
    """Like JAX's and PyTorch's, it is no NumPy array but can become one."""

    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values


def test_other_libraries_containers():
    x = noise(4, 1000)
    subset = az.extract(az.from_dict({"posterior": {"x": x}}), num_samples=3000, random_seed=1)
    for form in DeviceArray(x), {"x": DeviceArray(x)}, pa.table({"x": x.ravel()}), subset:
        assert compare.check(form, NORMAL).verdict == "agrees"


def test_a_shuffled_subset_of_a_slow_chain_regains_its_order():
    fit = az.from_dict({"posterior": zoo.autoregression(0.99)(np.random.default_rng(0), 2000)})
    subset = az.extract(fit, num_samples=5000, random_seed=1)
    assert compare.check(subset, NORMAL).table["ess_bulk"].max() < 200


@pytest.mark.parametrize("shapes", [[(), (3,)], [(2,), (3, 2)]])
def test_one_chain_without_its_axis(shapes):
    one, other = (
        {f"v{i}": noise(4000, *s, seed=i + k) for i, s in enumerate(shapes)} for k in (0, 9)
    )
    assert compare.check(one, other).verdict == "agrees"


@pytest.mark.parametrize("labels", [[2, 0, 1], [3, 1, 2], [30.0, 10.0, 20.0]])
def test_whole_number_labels_are_matched_as_labels(labels):
    def fit(order, seed):
        values = noise(4, 1000, 3, seed=seed) + 5 * np.array(order)
        return xr.Dataset({"a": (("chain", "draw", "site"), values)}, {"site": order})

    reference, ordered = fit(labels, 0), fit(sorted(labels), 1)
    for form in ordered, ordered.to_dataframe(), {"a": fit(labels, 2)["a"].to_numpy()}:
        assert compare.check(form, reference).verdict == "agrees"


def test_a_report_uses_the_labels_of_the_file():
    frame = pd.DataFrame(
        {f"b[{i},{j}]": noise(4000, seed=2 * i + j) for i in (1, 2) for j in (1, 2)}
    )
    frame["b[2,1]"] += 1
    for reference in stats.norm(np.zeros((2, 2))), {"b": noise(4, 2000, 2, 2)}:
        report = compare.check(frame, reference)
        assert report.findings[0].parameter == "b[2, 1]" == report.worst_parameters(1)[0]
        assert report.plot("traces")


@pytest.mark.parametrize(
    "law",
    [stats.beta(2, 2), stats.poisson(4), stats.dirichlet([2, 3]), stats.wishart(4, np.eye(2))],
)
def test_an_impossible_value_counts_anywhere_but_at_the_start(law):
    x = np.reshape(draws := law.rvs(size=4000, random_state=0), (4, 1000, *draws.shape[1:]))
    x[:, 0] = -1
    assert reason({"x": x}, law).startswith("agrees")
    x[1, 3] = -1
    for options in {}, {"warmup": 100}:
        report = compare.check({"x": x}, law, **options)
        assert report.verdict == "differs" and "outside the support" in report.findings[0].text


def test_warm_up_is_searched_for_only_if_undeclared_and_is_named_in_the_verdict():
    x = noise(4, 3000) + 30 * (np.arange(3000) < 400)
    assert reason({"x": x}).startswith("agrees") and "were set aside" in reason({"x": x})
    declared = az.from_dict({"posterior": {"x": x}})
    declared["warmup_posterior"] = declared.posterior.isel(draw=slice(50))
    assert not reason(declared).startswith("agrees")


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda x: x - 0.6, "lower"),
        (lambda x: 1.6 * x, "wider"),
        (lambda x: x + 1.5 * (np.arange(len(x)) > 700), "higher"),
    ],
)
def test_one_odd_chain_among_many_is_named(change, said):
    x = noise(100, 1000)
    x[17] = change(x[17])
    assert f"chain 18 is unlike the others: its x is {said}" in reason({"x": x}, warmup=0)


def test_a_chain_that_froze_is_named_and_no_more_draws_are_asked_for():
    x = zoo.autoregression(0.3, size=(3,), count=8)(np.random.default_rng(0), 3000)["x"]
    x[5, 2200:, 1] = x[5, 2200, 1]
    judgement = compare.check({"x": x}, stats.norm(np.zeros(3))).judgements["draws"]
    assert "chain 6 froze at draw 2,201, with x[1]" in judgement.reason
    assert judgement.verdict != "agrees" and judgement.more_draws is None
