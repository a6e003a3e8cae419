"""PyMC as the reference, and our samplers beside it."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from oracle import assert_posterior
from pytest import approx

from truedraw import compare, samplers
from truedraw.compare.references import pymc_engines, runs
from truedraw.models import G2, DirichletMultinomial, LogOdds, Normal, Rayleigh, Smoother, g2

X = Normal.example()


def statuses(report):
    return {name: result.status for name, result in report.results.items()}


@pytest.mark.parametrize(
    "model",
    [Normal(X + 1e9), Normal(X[:3] * 1e-9), Normal(X + 1e9, mu0=0, a0=2, b0=2)],
    ids=["far", "three", "conflict"],
)
def test_pymc_is_right_at_any_location_and_scale(model):
    report = compare.side_by_side(model, rng=1)
    assert report.verdict == "agrees" and statuses(report)["pymc"] == "reference"
    assert_posterior(report.whole_fits["pymc"], model, least_ess=1000)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (Normal(X), ["gibbs", "metropolis", "rejection"]),
        (G2(G2.example()), ["metropolis", "rejection"]),
        (LogOdds(10, 10), ["metropolis", "rejection"]),
        (Rayleigh(4), ["metropolis", "random-walk", "chi-square", "rejection"]),
        (DirichletMultinomial(*DirichletMultinomial.example(), 1e-4), ["gibbs", "metropolis"]),
        (Smoother(Smoother.example()[:40], 10), ["gibbs", "cavi"]),
    ],
    ids=repr,
)
def test_every_sampler_that_applies_is_run_and_agrees(model, expected):
    report = compare.side_by_side(model, reference="exact", rng=1)
    assert list(report.judgements) == expected and report.verdict == "agrees"


@pytest.mark.slow
def test_pymc_judges_alone_without_a_closed_form():
    model = G2(G2.example(), a=None)
    wrong = samplers.gibbs(G2(G2.example(), a=None, a0=3), draws=5000, rng=1)
    report = compare.side_by_side(
        model, {"right": samplers.gibbs(model, draws=5000, rng=2), "wrong": wrong}, rng=1
    )
    assert statuses(report) == {"pymc": "reference", "right": "agrees", "wrong": "differs"}
    assert report.verdict == "differs"
    with pytest.raises(ValueError, match="no closed form"):
        compare.side_by_side(model, reference="exact")


def test_moments_that_do_not_exist_are_blank():
    table = compare.side_by_side(Normal(X[:3]), reference="exact", rng=1).table
    assert table["sd"].isna().all() and table.loc["sigma2", "mean"].isna().all()
    assert table.loc["mu", "mean"].notna().all() and table["lower"].notna().all()


def test_runs_are_lengthened_unless_draws_is_given():
    options = {
        "reference": "exact",
        "samplers": ["metropolis"],
        "proposal": "gamma-normal",
        "rng": 1,
    }
    assert compare.side_by_side(Normal(X), **options).verdict == "agrees"
    short = compare.side_by_side(Normal(X), draws=500, **options)
    assert (
        short.verdict == "inconclusive" and short.fits["metropolis"].posterior.sizes["draw"] == 500
    )


def test_cavi_is_labelled_with_its_errors_or_explained():
    report = compare.side_by_side(Normal(X, mu0=0, a0=2, b0=2), reference="exact", rng=1)
    cavi = report.to_dict()["fits"]["cavi"]
    assert (report.verdict, cavi["verdict"], len(cavi["starts"])) == ("agrees", "approximate", 4)
    assert (cavi["kl_divergence"], cavi["spread_error"]) == approx(
        (0.0048, np.sqrt(0.0404651) / 0.203122 - 1), abs=1e-5
    )
    assert "ELBO is undefined" in compare.side_by_side(Normal(X), reference="exact", rng=1).notes[0]


def test_a_seed_repeats_the_table():
    first, again = (
        compare.side_by_side(Normal(X), reference="exact", rng=3).table for _ in range(2)
    )
    assert first["mean"].equals(again["mean"])


@pytest.mark.parametrize("fault", ["biased", "diverging", "crashed"])
def test_the_closed_form_judges_alone_when_pymc_fails(monkeypatch, fault):
    def run(*_):
        if fault == "crashed":
            raise pymc_engines.SamplingError("it could not start")
        fit = Normal(X + 0.1 * (fault == "biased")).exact().draw(rng=1)
        fit["sample_stats"] = (fit.posterior.to_dataset()[["mu"]] > 5.4).rename(mu="diverging") & (
            fault == "diverging"
        )
        return runs.ReferenceRun(fit, [])

    monkeypatch.setattr(runs, "run_reference", run)
    report = compare.side_by_side(Normal(X), samplers=["gibbs"], rng=1)
    assert (
        report.verdict == "agrees" and "PyMC failed" in report.notes[0] and report.base == "exact"
    )
    if fault != "biased":
        assert (
            compare.side_by_side(Normal(X), samplers=["gibbs"], reference="pymc", rng=1).verdict
            == "inconclusive"
        )


@pytest.mark.slow
def test_at_large_lam_pymc_fails_and_no_sampler_is_blamed(monkeypatch):
    monkeypatch.setattr(pymc_engines, "TIME_LIMIT", 1)
    report = compare.side_by_side(
        Smoother(Smoother.example()[:30], 1e6), samplers=["gibbs"], draws=100, rng=1
    )
    assert report.verdict == "inconclusive" and "PyMC failed" in report.notes[0]


def test_a_derived_fits_starts_are_not_spelled_out():
    fit = samplers.cavi(Normal(X, mu0=0, a0=2, b0=2).pymc(), rng=1)
    text = str(compare.check(fit, Normal(X, mu0=0, a0=2, b0=2)))
    assert "draws start" in text and "{" not in text


@pytest.mark.slow
def test_a_users_own_pymc_model():
    with pm.Model() as model:
        sd = pm.HalfNormal("sd", 2)
        pm.Deterministic("variance", sd**2)
        pm.Normal("y", pm.Normal("beta", 0, 3, shape=2).sum(), sd, observed=X[:8])
    report = compare.side_by_side(model, rng=1)
    assert statuses(report) == {"pymc": "reference", "gibbs": "agrees", "metropolis": "agrees"}
    free = report.fits["metropolis"].posterior.to_dataset().drop_vars("variance")
    wrong, reference = free.assign(sd=free["sd"] ** 2), report.whole_fits["pymc"]
    assert compare.check(wrong, reference, var_names=["sd", "beta"]).verdict == "differs"


@pytest.mark.slow
def test_a_pymc_model_with_a_discrete_variable():
    with pm.Model() as model:
        pm.Binomial("k", 6, 0.3)
    k = np.random.default_rng(1).binomial(6, 0.3, (4, 500))
    assert compare.check({"k": k}, model, tolerance=0.3).verdict == "agrees"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"samplers": ["nuts"]}, "no sampler 'nuts'"),
        ({"samplers": ["cavi"]}, "improper"),
        ({"samplers": ["gibbs"], "proposal": "random-walk"}, "not being run"),
        ({"fits": {"pymc": {}}}, "belongs to a reference"),
        ({"fits": []}, "fits must be a dict"),
        ({"draws": 10**11}, "GB of memory"),
        ({"reference": "stan"}, "reference must be"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        compare.side_by_side(Normal(X), **options)


def test_models_are_ranked_with_their_evidence():
    y = g2(0.5, 1).rvs(150, random_state=1)
    normal, right = Normal(y), G2(y, a=0.5)
    fit = right.with_log_likelihood(samplers.metropolis(right, rng=1))
    table = compare.rank_models({"normal": (normal, samplers.gibbs(normal, rng=1)), "g2": fit})
    assert table.index.tolist() == ["g2", "normal"] and np.isnan(
        table.loc["normal", "log_evidence"]
    )
    assert table.loc["g2", "log_evidence"] == right.exact().log_evidence
    # Leaving one out has a closed form here: a ratio of evidences.
    without = [G2(np.delete(y, i), a=0.5).exact().log_evidence for i in range(150)]
    assert az.loo(fit).elpd == approx(
        np.sum(right.exact().log_evidence - np.array(without)), abs=0.2
    )
    with pytest.raises(ValueError, match="same data"):
        compare.rank_models({"a": right, "b": G2(y[1:])})
    with pytest.raises(ValueError, match="no pointwise log likelihood"):
        compare.rank_models({"a": right, "b": samplers.gibbs(normal)})
