"""What a report names and measures, and what it hands to ArviZ."""

import json
import re
from pathlib import Path

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import stats

from truedraw import compare, models, samplers
from truedraw.compare.reports.look import colours
from truedraw.models import LogOdds, Normal, Smoother

MODEL = Normal(Normal.example(), mu0=0, a0=2, b0=2)


def beside(**fits):
    return compare.side_by_side(MODEL, fits, reference="exact")


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_draws_every_fit_whatever_its_size(tmp_path):
    long = MODEL.with_log_likelihood(MODEL.exact().draw(900, rng=1))
    report = beside(long=long, lone=MODEL.exact().draw(1200, chains=1, rng=2))
    thinned = report.fits["long"]
    assert (thinned.posterior["mu"].values == long.posterior["mu"].values[:, ::3]).all()
    assert (thinned.log_likelihood["x"].values == long.log_likelihood["x"].values[:, ::3]).all()
    forest = az.plot_forest(report.fits, combined=True, backend="matplotlib")
    for name in report.fits:
        trunk = forest.viz["trunk"]["mu"].sel(model=name).item()
        assert np.isfinite(trunk.get_xdata()).all()
    assert az.from_netcdf(report.save_fits(tmp_path)[0]).posterior.sizes["draw"] == 900


@pytest.mark.filterwarnings("ignore")
def test_one_observation_has_predictive_plots():
    model = LogOdds(7, 10)
    fit = model.posterior_predictive(model.exact().draw(50, rng=1), rng=1)
    assert fit.observed_data["successes"].values.tolist() == [7]
    assert "observed_dist" in az.plot_ppc_dist(fit, num_samples=5, backend="matplotlib").viz


def test_the_fitted_factors_are_given():
    report = beside(cavi=(fit := samplers.cavi(MODEL, rng=1)))
    for text in str(report), repr(fit):
        assert "q(mu) = N(5.0389, 0.040465)" in text and "InverseGamma(52.5, 214.57)" in text
    factor = json.loads(report.to_json())["fits"]["cavi"]["factors"]["mu"]
    assert factor["parameters"] == pytest.approx({"mean": 5.0389, "variance": 0.040465}, 1e-4)


def test_a_large_model_shows_its_worst_spread():
    model = Smoother(Smoother.example()[::40], lam=10, sigma=0.05)
    fit = samplers.cavi(model, rng=1)
    ratio = (fit.factors["theta"].std() / model.exact().marginals["theta"].std()).min()
    text = str(compare.side_by_side(model, {"cavi": fit}, reference="exact"))
    assert re.search(rf"cavi +0\.00 +{ratio - 1:.0%} approx", text)


def test_the_table_and_the_findings_measure_from_the_closed_form():
    draws = MODEL.exact().draw(rng=1)
    draws["posterior"]["mu"] = draws["posterior"]["mu"] + 0.08
    report = compare.side_by_side(MODEL, {"high": draws}, rng=1)
    assert report.base == "exact" and "pymc" in report.results
    assert report.findings[0].size == pytest.approx(report.table.at[("mu", "high"), "distance"])
    assert report.plot("qq").axes[0].get_xlabel() == "quantile of the exact answer"


def test_a_vector_has_one_unit():
    law = stats.norm([0.03, 0.004, 2e-6], [0.003, 0.001, 3e-7])
    text = str(compare.check({"p": law.rvs((4, 500, 3), random_state=1)}, law))
    assert re.findall(r"in units of (\S+)", text) == ["1e-2"] * 3
    assert re.findall(r"^exact +(\S+)", text, re.MULTILINE) == ["3.000", "0.400", "2.0e-4"]


def test_a_fit_keeps_its_colour_between_reports():
    fit = MODEL.exact().draw(50, rng=1)
    few, more = beside(rejection=fit, mine=fit), beside(mine=fit, gibbs=fit, rejection=fit)
    assert colours(few).items() <= colours(more).items()
    crowd = colours(beside(**dict.fromkeys("abcdefgh", fit)))
    assert len({crowd[name] for name in "abcdefgh"}) == 8


def test_a_report_names_its_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["a&b.npz", "other.npz"]):
        np.savez(name, x=np.random.default_rng(seed).standard_normal((2, 50)))
    report = compare.check("./a&b.npz", Path("other.npz"))
    assert report.to_dict()["files"] == {"draws": ["./a&b.npz"], "reference": ["other.npz"]}
    assert "Draws: ./a&b.npz\nReference draws: other.npz" in str(report)
    assert "Draws: ./a&amp;b.npz" in report.to_html()
    assert compare.check("other.npz", stats.norm()).files == {"draws": ["other.npz"]}


def test_things_print_as_what_they_are():
    with pm.Model("line") as declared:
        pm.Normal("y", pm.Normal("slope"), observed=[1.0])
    assert repr(models.as_model(declared)) == "a PyMC model named line (line::slope)"
    assert repr(LogOdds(7, 10).exact()) == (
        "Exact(theta ~ beta(a=8, b=4), gamma ~ logit_beta(a=8, b=4), log_evidence=-2.397895)"
    )
    assert repr(samplers.find_box(stats.norm())).endswith("0.857764, acceptance_rate=0.730571)")
    envelope = samplers.find_envelope(stats.norm(), stats.cauchy())
    assert repr(envelope) == "Envelope(log_bound=0.418939, acceptance_rate=0.657745)"


def test_the_step_reaches_the_random_walk(cli):
    line = "compare rayleigh --reference exact --samplers metropolis --draws 200 --seed 1 --json"
    small, large = (json.loads(cli(line, f"--step {step}")[1]) for step in (0.01, 1000))
    assert small["settings"]["step"] == 0.01
    assert small["fits"]["metropolis"]["acceptance_rate"] > 0.9
    assert large["fits"]["metropolis"]["acceptance_rate"] < 0.1
    assert cli(line, "--step 1 --proposal chi-square")[0] == 2


def test_several_penalties_share_a_plot_and_a_table(cli):
    model = Smoother(Smoother.example(), 1e4)
    curves = compare.plot_curve(model, lams=[10, 1e4]).axes[0].lines[1:]
    assert len(curves) == 2 and curves[1].get_ydata() == pytest.approx(model.solve())
    result = json.loads(cli("smooth --lam 10 --lam 1e4 --plot none --json")[1])
    assert result["lam"] == [10] * 1000 + [1e4] * 1000
    assert result["theta"][1000:] == pytest.approx(model.solve())
