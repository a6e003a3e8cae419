"""`check`: forms of draws and references, and draws that must never pass."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zoo
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import special, stats

from truedraw import compare, samplers
from truedraw.models import DirichletMultinomial, LogOdds, Normal, Smoother

MODEL = Normal(Normal.example())
NORMAL = stats.norm()


def exact_draws(model=MODEL, draws=2000, rng=1):
    return {name: x.to_numpy() for name, x in model.exact().draw(draws, rng=rng).posterior.items()}


def noise(*shape):
    return np.random.default_rng(1).standard_normal(shape)


def with_value(value):
    x = noise(4, 2000)
    x[2, 77] = value
    return x


@pytest.mark.parametrize(
    ("x", "said"),
    [
        (np.zeros((4, 2000)), "constant"),
        (np.vstack([noise(3, 5000), np.full(5000, 0.1)]), "constant in 1 of 4"),
        (np.tile(noise(5000), (4, 1)), "one seed"),
        (noise(5000) + 1e-3 * noise(4, 5000), "one seed"),
        (np.tile(noise(4, 500), 8), "copies"),
        (np.stack([np.roll(noise(5000), 100 * k) for k in range(4)]), "copies"),
        (with_value(np.nan), "draw 78 of chain 3"),
        (with_value(np.inf), "NaN or infinite"),
        (noise(2000, 4), "transposed"),
        (noise(4, 3), "too short|transposed"),
        (noise(1, 1), "too short"),
        (noise(40, 40), "too short"),
        (1e-18 * noise(4, 2000).cumsum(axis=1), "not mixed"),
    ],
)
def test_degenerate_draws_never_agree(x, said):
    report = compare.check({"x": x}, NORMAL)
    assert report.verdict != "agrees"
    assert any(word in report.judgements["draws"].reason for word in said.split("|"))
    assert report.to_json() and str(report) and "p" in report.evidence


def test_inconclusive_says_how_many_more_draws_would_do():
    sample = zoo.autoregression(0.8)
    judgement = compare.check(sample(np.random.default_rng(1), 500), NORMAL).judgements["draws"]
    assert judgement.verdict == "inconclusive" and judgement.detectable["location"] > 0.2
    enough = 500 + judgement.more_draws // 4
    assert enough < 6000
    assert compare.check(sample(np.random.default_rng(2), enough), NORMAL).verdict == "agrees"


def test_overwhelming_evidence_outranks_bad_mixing():
    apart = noise(4, 1000) + np.array([[20], [30], [40], [50]])
    for reference in NORMAL, {"x": noise(4, 3000)}:
        assert compare.check({"x": apart}, reference).verdict == "differs"
    modest = noise(4, 1000) * 0.5 + np.array([[-1], [-0.3], [0.3], [1]])
    assert "not mixed" in compare.check({"x": modest}, NORMAL).judgements["draws"].reason


def test_warmup_is_found_reported_and_can_be_overridden():
    x = noise(4, 3000) + 8 * np.exp(-np.arange(3000) / 60)
    found = compare.check({"x": x}, NORMAL)
    assert found.verdict == "agrees" and "look like warm-up" in found.judgements["draws"].reason
    assert 200 < found.to_dict()["fits"]["draws"]["warmup_set_aside"] < 1000
    assert compare.check({"x": x}, NORMAL, warmup=0).verdict != "agrees"
    assert compare.check({"x": x}, NORMAL, warmup=700).to_dict()["fits"]["draws"]["draws"] == 2300
    assert (
        compare.check({"x": np.insert(noise(4, 2000), 0, 1e6, axis=1)}, NORMAL)
        .table["mean"]
        .abs()
        .max()
        < 0.1
    )
    with pytest.raises(ValueError, match="below the chains' length"):
        compare.check({"x": x}, NORMAL, warmup=3000)


def test_right_marginals_with_a_wrong_joint():
    model = Normal([1.0, 4, 2, 2.5])
    draws = exact_draws(model)
    draws["mu"] = np.random.default_rng(0).permuted(draws["mu"], axis=1)
    report = compare.check(draws, model)
    assert report.verdict == "differs" and report.causes[0].fault == "stale-values"
    both = exact_draws(LogOdds(7, 10))
    assert compare.check(both | {"gamma": both["gamma"][::-1]}, LogOdds(7, 10)).verdict == "differs"
    z = noise(4, 2000, 3)
    z[..., 2] = np.abs(z[..., 2]) * np.sign(z[..., 0] * z[..., 1])  # every pair is independent
    assert compare.check({"x": z}, stats.norm(np.zeros(3))).verdict == "differs"


def test_many_small_errors_add_up():
    assert (
        compare.check({"x": 1.015 * noise(4, 1000, 100)}, stats.norm(np.zeros(100)))
        .findings[0]
        .parameter
        == "all parameters"
    )


def test_a_finding_has_the_parameter_symptom_and_size():
    draws = exact_draws()
    report = compare.check(draws | {"mu": draws["mu"] + 0.5 * 0.2019}, MODEL)
    finding = report.findings[0]
    assert (finding.parameter, finding.symptom) == ("mu", "location")
    assert finding.size == approx(0.5, abs=0.06) and report.evidence["p"][0] < 1e-20


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda d: d | {"sigma2": np.sqrt(d["sigma2"])}, "sigma2 matches as an sd"),
        (lambda d: d | {"sigma2": 1 / d["sigma2"]}, "sigma2 matches as a precision"),
        (lambda d: d | {"sigma2": np.log(d["sigma2"])}, "the log of the parameter"),
        (lambda d: {"mu": d["sigma2"], "sigma2": d["mu"]}, "match if swapped"),
    ],
)
def test_a_mistaken_column_is_named(change, said):
    cause = compare.check(change(exact_draws()), MODEL).causes[0]
    assert cause.tested and said in cause.text


def test_a_missing_jacobian_is_tested_by_reweighting():
    report = compare.check(*zoo.WRONG["Jacobian missing"].run(np.random.default_rng(0)))
    assert (report.causes[0].fault, report.causes[0].tested) == ("jacobian", True)
    assert report.causes[0].variable == "sigma2"


@pytest.mark.parametrize(
    "censor",
    [
        lambda x: x.round(2),
        lambda x: x.astype(np.float32),
        lambda x: np.vectorize(lambda v: float(f"{v:.3g}"))(x),
        lambda x: np.rint(x * 8) / 8,
    ],
)
def test_rounding_is_not_an_error_and_hides_no_real_one(censor):
    draws = exact_draws(draws=10_000)
    assert compare.check({k: censor(v) for k, v in draws.items()}, MODEL).verdict == "agrees"
    assert (
        compare.check({k: censor(v + 0.03) for k, v in draws.items()}, MODEL).verdict == "differs"
    )


def test_rounding_that_leaves_nothing_is_inconclusive():
    x = (5 + 0.1 * noise(4, 2000)).round()
    assert compare.check({"x": x}, stats.norm(5, 0.1)).verdict == "inconclusive"


@pytest.mark.slow
@pytest.mark.parametrize("concentration", [1e-4, 1e-2, 0.1])
@pytest.mark.parametrize("counts", [[9, 0, 0], [4, 0, 3, 0]])
def test_underflow_is_censoring(concentration, counts):
    model = DirichletMultinomial(counts, concentration=concentration)
    alpha = np.add(counts, concentration)
    numpy = np.random.default_rng(1).dirichlet(alpha, (4, 5000))
    for draws in (
        {"pi": numpy},
        {"pi": numpy.astype(np.float32)},
        samplers.gibbs(model, draws=5000, rng=1),
    ):
        assert compare.check(draws, model).verdict == "agrees"
    assert (
        compare.check(
            {"pi": numpy}, DirichletMultinomial(counts, concentration=3 * concentration)
        ).verdict
        == "differs"
    )


def test_rounding_that_a_pivot_magnifies():
    model = Smoother(Smoother.example()[:12], 1e9)
    theta = exact_draws(model)["theta"].round(5)
    assert compare.check({"theta": theta}, model).verdict == "agrees"


@given(st.floats(-1e9, 1e9), st.floats(-2, 30))
def test_the_verdict_is_free_of_location_and_scale(location, log_scale):
    x, scale = noise(4, 1000), 10**log_scale
    law = stats.norm(location, scale)
    assert compare.check({"x": location + scale * x}, law).verdict == "agrees"
    assert compare.check({"x": location + scale * (x + 0.3)}, law).verdict == "differs"


def test_every_form_of_draws_gives_the_same_table(tmp_path):
    draws = exact_draws()
    tree = az.from_dict({"posterior": draws})
    frame = tree.posterior.to_dataset().to_dataframe()
    frame.to_csv(tmp_path / "draws.csv")
    turned = tree.posterior.to_dataset().transpose("draw", "chain")
    tables = [
        compare.check(form, MODEL).table
        for form in (draws, tree, frame, turned, az.extract(tree), tmp_path / "draws.csv")
    ]
    for table in tables[1:]:
        pd.testing.assert_frame_equal(table, tables[0])
    for one_chain in noise(4000), list(noise(4000)), pd.Series(noise(4000), name="z"):
        assert compare.check(one_chain, NORMAL).verdict == "agrees"


@pytest.mark.parametrize("draws", [1000, 1001])
def test_the_diagnostics_are_arvizs(draws):
    fit = samplers.metropolis(MODEL, "random-walk", draws=draws, rng=1)
    ours = compare.check(fit, MODEL, warmup=0).table.xs("draws", level="fit")
    theirs = az.summary(fit, ci_prob=0.9, round_to="none").rename(
        columns={"mcse_mean": "mcse", "eti90_lb": "lower", "eti90_ub": "upper"}
    )
    theirs["ess_tail"] = az.ess(fit, method="tail", prob=(0.05, 0.95)).to_dataset().to_pandas()
    for column in "mean", "sd", "lower", "upper", "r_hat", "ess_bulk", "ess_tail", "mcse":
        assert ours[column].to_numpy() == approx(theirs[column].to_numpy(dtype=float), rel=1e-9)


def test_every_form_of_reference():
    z = noise(4, 2000, 2)
    correlated = z @ np.array([[1, 0.6], [0, 0.8]])
    joint = stats.multivariate_normal(cov=[[1, 0.6], [0.6, 1]])
    for draws, right, wrong in [
        ({"x": z[..., 0]}, stats.Normal(), stats.Normal(mu=0.3, sigma=1)),
        ({"x": correlated}, joint, stats.multivariate_normal([0, 0])),
        (
            {"a": z[..., 0], "b": special.ndtr(z[..., 1])},
            {"a": NORMAL, "b": stats.uniform()},
            {"a": NORMAL, "b": stats.beta(1, 1.3)},
        ),
        (
            {"k": stats.binom(5, 0.3).ppf(special.ndtr(z[..., 0]))},
            stats.binom(5, 0.3),
            stats.poisson(1.5),
        ),
        ({"x": correlated}, {"x": joint.rvs((4, 2000), 5)}, {"x": z[::-1]}),
    ]:
        assert (compare.check(draws, right).verdict, compare.check(draws, wrong).verdict) == (
            "agrees",
            "differs",
        )


def test_a_bad_reference_blames_no_sampler():
    stuck = noise(4, 1000) + np.arange(4)[:, None]
    report = compare.check({"x": noise(4, 2000)}, {"x": stuck})
    assert compare.check(noise(4, 2000), {"x": noise(4, 2000)}).verdict == "inconclusive"
    assert report.verdict == "inconclusive" and report.results["reference"].status == "failed"


def test_names_are_matched_and_never_guessed():
    draws = exact_draws()
    unnamed = {"V1": draws["mu"], "V2": draws["sigma2"], "extra": noise(4, 2000)}
    with pytest.raises(ValueError, match=r"no mu, sigma2; they have V1, V2, extra.*--map"):
        compare.check(unnamed, MODEL)
    report = compare.check(unnamed, MODEL, rename={"V1": "mu", "V2": "sigma2"})
    assert report.verdict == "agrees" and "no match in the reference: extra" in report.notes[0]
    packed = {"b": np.stack([draws["sigma2"], draws["mu"]], axis=-1)}
    assert compare.check(packed, MODEL, rename={"b[0]": "sigma2", "b[1]": "mu"}).verdict == "agrees"
    assert compare.check({"MU": draws["mu"]}, MODEL, var_names=["mu"]).verdict == "agrees"
    theta = compare.check({"theta": exact_draws(LogOdds(2, 9))["theta"]}, LogOdds(2, 9))
    assert theta.verdict == "agrees" and "lack them: gamma" in theta.notes[0]


def test_labelled_elements_are_matched_by_label():
    model = DirichletMultinomial(*DirichletMultinomial.example())
    pi = model.exact().draw(2000, rng=1).posterior["pi"]
    shuffled = pi.sel(cell=["mid", "high", "low"]).transpose("cell", ...)
    assert compare.check(shuffled, model).verdict == "agrees"
    with pytest.raises(ValueError, match="labelled"):
        compare.check(pi.assign_coords(cell=["x", "y", "z"]), model)


@pytest.mark.parametrize(
    ("draws", "reference", "options", "message"),
    [
        ({}, NORMAL, {}, "no variables|same"),
        ({"x": []}, NORMAL, {}, "no draws"),
        ({"x": ["a", "b"]}, NORMAL, {}, "real numbers"),
        ({"x": [[1, 2], [1]]}, NORMAL, {}, "equal length"),
        ({"mu": noise(2, 99), "sigma2": noise(3, 99)}, MODEL, {}, "same"),
        ({"x": noise(4, 99, 3)}, NORMAL, {}, "shape"),
        (xr.DataTree(), NORMAL, {}, "no posterior group"),
        (3, NORMAL, {}, "draws must be"),
        (noise(99), 3, {}, "reference must be"),
        (noise(99), stats.gamma, {}, "valid parameters"),
        (noise(99), stats.norm(0, -1), {}, "valid parameters"),
        (noise(99), NORMAL, {"alpha": 0}, "alpha must be above"),
        (noise(99), NORMAL, {"prob": 90}, "prob must be above 0 and below 1"),
        (noise(99), NORMAL, {"rename": {"y": "x"}}, "cannot rename y"),
    ],
)
def test_bad_input(draws, reference, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        compare.check(draws, reference, **options)


def test_assert_agrees():
    assert compare.assert_agrees(exact_draws(), MODEL).verdict == "agrees"
    with pytest.raises(AssertionError, match=r"(?s)'differs'.*Likely cause 1"):
        compare.assert_agrees(noise(4, 2000), stats.norm(0, 2))
    with pytest.raises(AssertionError, match="'inconclusive'"):
        compare.assert_agrees(noise(4, 60), NORMAL)


@pytest.mark.parametrize(
    "files",
    ["gibbs_chain?.csv", "gibbs_csv2.csv", "gibbs_draws_array.csv", "gibbs_draws_df.csv", "CODA*"],
)
def test_real_draws_from_r_and_jags(shared, files):
    report = compare.check(sorted((shared / "draws" / "r").glob(files)), MODEL)
    assert report.verdict == "agrees"
    if files != "CODA*":
        assert report.table["mean"].xs("draws", level="fit").tolist() == approx(
            [5.093569, 4.090356], abs=1e-6
        )


def test_real_draws_from_stan(shared):
    report = compare.check(
        sorted((shared / "draws" / "cmdstanpy_bernoulli").glob("*.csv")), stats.beta(3, 9)
    )
    assert report.verdict == "inconclusive"
    assert report.table.loc[("theta", "draws"), "mean"] == approx(0.2488, abs=5e-5)


def outliers(x, value, every):
    x[:, 150::every] = value
    return x


EVEN = 2 * np.random.default_rng(0).binomial(100, 0.5, (4, 2000))
UNIFORM = special.ndtr(noise(4, 2000))


@pytest.mark.parametrize(
    ("x", "reference"),
    [
        (UNIFORM.round(), stats.uniform()),
        (UNIFORM, stats.bernoulli(0.5)),
        (UNIFORM, {"x": UNIFORM[::-1].round()}),
        (1 + 0.1 * noise(4, 2000), {"x": np.ones((4, 2000))}),
        (EVEN, stats.poisson(100)),
        ((0.3 * noise(4, 2000)).round(), stats.norm(0, 0.3)),
        (outliers(noise(4, 2000), 1e6, 400), {"x": noise(8, 2000)[4:]}),
        (outliers(noise(4, 2000), 1e6, 9999), NORMAL),
        (np.random.default_rng(0).permuted(np.tile(noise(3000), (4, 1)), axis=1), NORMAL),
    ],
)
def test_neither_rounding_nor_bounded_scores_excuse_nonsense(x, reference):
    assert compare.check({"x": x}, reference).verdict != "agrees"


@pytest.mark.parametrize(
    ("value", "agrees"), [(0.333333, True), (1 / 3 + 1e-16, True), (0.0, False), (0.4, False)]
)
def test_a_constant_beside_a_variable(value, agrees):
    z = noise(8, 2000)
    reference = {"z": z[4:], "c": (z[4:] + 1 / 3) - z[4:]}
    assert (
        compare.check({"z": z[:4], "c": np.full((4, 2000), value)}, reference).verdict == "agrees"
    ) == agrees


def test_a_simplex_must_sum_to_one():
    model = DirichletMultinomial([4, 2, 7])
    pi = exact_draws(model)["pi"] * (1 + 0.01 * noise(4, 2000, 1))
    assert "the sum of pi" in compare.check({"pi": pi}, model).judgements["draws"].reason


def test_rounded_and_then_transformed():
    draws = exact_draws(draws=10_000)
    sd = np.sqrt(draws["sigma2"]).round(2)
    assert compare.check(draws | {"sigma2": sd**2}, MODEL).verdict == "agrees"
    assert (
        compare.check(draws | {"sigma2": (sd + 0.01) ** 2 * 1.0000001}, MODEL).verdict == "differs"
    )


def test_flattened_walkers_are_told_apart():
    walkers = zoo.autoregression(0.9, count=32)(np.random.default_rng(1), 2000)["x"]
    report = compare.check(walkers.T.ravel(), NORMAL)
    assert "holds 32 chains" in report.notes[0] and report.verdict == "agrees"
    assert report.table.equals(compare.check(walkers, NORMAL).table)
    for phi in -0.9, 0, 0.9:
        assert not compare.check(
            zoo.autoregression(phi, count=1)(np.random.default_rng(1), 9000), NORMAL
        ).notes


def test_a_short_reference_is_named_as_the_limit():
    reason = (
        compare.check(noise(4, 5000), {"x": noise(6, 5000)[4:, :200]}).judgements["draws"].reason
    )
    assert "The reference has only" in reason


def test_flipping_between_two_values_is_not_copying():
    model = DirichletMultinomial([0, 0, 0], concentration=1e-4)
    assert compare.check(model.exact().draw(20_000, rng=1), model).verdict == "agrees"
