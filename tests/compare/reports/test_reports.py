"""What a report prints, draws and writes."""

import base64
import json
import os
import pickle
import re
import shutil
from xml.etree import ElementTree

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from truedraw import compare, samplers
from truedraw.compare.reports import documents, output
from truedraw.compare.reports.look import colours
from truedraw.models import DirichletMultinomial, LogOdds, Normal, Rayleigh, Smoother

MODEL = Normal(Normal.example(), mu0=0, a0=2, b0=2)
HOSTILE = ["<script>alert(1)</script>", "=1+1", r"$\bad{$", "[red]\x1b[2J"]


@pytest.fixture(scope="module")
def report():
    fits = {
        "gibbs": samplers.gibbs(MODEL, draws=3000, rng=1),
        "short": samplers.metropolis(MODEL, draws=150, chains=1, rng=1),
        "wrong": samplers.gibbs(Normal(MODEL.x), rng=1),
        "cavi": samplers.cavi(MODEL, rng=1),
    }
    return compare.side_by_side(MODEL, fits, reference="exact", rng=1)


def test_the_table(report):
    verdicts = {
        "exact": "reference",
        "gibbs": "agrees",
        "short": "inconclusive",
        "wrong": "differs",
        "cavi": "approximate",
    }
    assert report.table.loc["mu", "verdict"].to_dict() == verdicts and report.verdict == "differs"
    assert report.table.loc[("mu", "wrong"), "distance"] == pytest.approx(0.0504 / 0.2031, abs=0.08)
    row = report.table.loc[("sigma2", "gibbs")]
    assert (
        row["ess_per_second"]
        == row["ess_bulk"] / report.fits["gibbs"].posterior.attrs["sampling_time"]
    )


@pytest.mark.parametrize("data", [MODEL.x + 1e9, -1e-9 * MODEL.x, 1e12 * MODEL.x[:2], -MODEL.x])
def test_the_text_fits_80_columns_and_keeps_its_digits(data):
    text = str(compare.side_by_side(Normal(data), reference="exact", rng=1))
    assert max(map(len, text.splitlines())) <= 80
    lower, upper = re.search(r"^exact .*?(\S+) +(\S+) +ref\.", text, re.MULTILINE).groups()
    assert float(lower) < float(upper)


def test_every_fit_is_in_every_plot_in_its_own_colour(report):
    from matplotlib.colors import to_hex

    usual = ["posteriors", "intervals", "traces", "ranks", "qq", "joint"]
    assert report.plots == ["conditional", *usual, "elbo"]
    for name in "posteriors", "intervals", "qq", "joint":
        used = {to_hex(line.get_color()) for ax in report.plot(name).axes for line in ax.lines}
        assert {colours(report)[fit] for fit in ("gibbs", "short", "wrong")} <= used, name
    assert len(report.plot("elbo").axes[0].lines) == 4
    assert report.plot("qq")._repr_png_().startswith(b"\x89PNG")


def test_the_page_renders_offline(report, tmp_path):
    report.save(page := tmp_path / "report.html")
    html = page.read_text(encoding="utf-8")
    assert html.index("Verdict: differs") < html.index("<table") < html.index("<img")
    assert all(url.startswith("data:") for url in re.findall(r'(?:src|href)="([^"]*)"', html))
    assert report._repr_html_().startswith("<iframe")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium).new_page()
        requests, errors = [], []
        tab.on("request", lambda request: requests.append(request.url))
        tab.on("console", lambda message: errors.append(message.text))
        tab.goto(page.as_uri())
        widths = [
            image.evaluate("image => image.naturalWidth") for image in tab.locator("img").all()
        ]
        assert "differs" in tab.inner_text("h1")
        tab.set_viewport_size({"width": 390, "height": 800})
        badge = tab.locator("td .badge").first.bounding_box()
        assert badge["x"] + badge["width"] <= 390
        assert tab.evaluate("document.documentElement.scrollWidth") == 390
        assert tab.locator("img").first.bounding_box()["width"] > 0.75 * widths[0]
    assert len(widths) == len(report.plots) and min(widths) > 300
    assert [url for url in requests if not url.startswith("data:")] == [
        page.as_uri()
    ] and not errors


def test_labels_stay_text(tmp_path):
    model = DirichletMultinomial(pd.DataFrame([[3, 1, 4, 2]], columns=HOSTILE))
    fit = model.exact().draw(rng=1)
    result = compare.side_by_side(model, dict.fromkeys(HOSTILE[:2], fit), reference="exact")
    html = result.to_html()
    pictures = [base64.b64decode(x).decode() for x in re.findall(r"svg\+xml;base64,([^\"]*)", html)]
    assert "&lt;script&gt;" in html and not any("<script" in text for text in [html, *pictures])
    assert all(ElementTree.fromstring(picture).tag.endswith("svg") for picture in pictures)
    assert "\x1b" not in str(result) and r"[red]\x1b[2J" in str(result)
    result.save(tmp_path / "table.csv")
    assert "'=1+1" in pd.read_csv(tmp_path / "table.csv")["fit"].tolist()
    assert {path.parent for path in result.save_fits(tmp_path / "fits")} == {tmp_path / "fits"}


def test_saved_fits_open_in_arviz_and_come_back_whole(report, tmp_path):
    for path in report.save_fits(tmp_path):
        opened, original = az.from_netcdf(path), report.whole_fits[path.stem]
        assert opened.posterior.to_dataset().identical(original.posterior.to_dataset())
        assert compare.check(path, MODEL).verdict == report.results[path.stem].status


def test_json_is_strict(report):
    loaded = json.loads(report.to_json(), parse_constant=pytest.fail)
    assert (loaded["schema_version"], loaded["verdict"]) == (1, "differs")
    assert loaded["fits"]["exact"]["parameters"]["mu"]["r_hat"] is None
    assert loaded["fits"]["exact"]["parameters"]["mu"]["lower"] == pytest.approx(4.705091)


def test_many_parameters_are_summarised_with_the_worst_first():
    x = np.random.default_rng(1).standard_normal((4, 600, 640))
    x[..., 123] += 0.5
    result = compare.check({"x": x}, stats.norm(np.zeros(640)))
    assert result.worst_parameters(4)[0] == "x[123]" and len(result.table) == 1280
    assert len(str(result).splitlines()) < 60 and len(result.to_html()) < 2e6


@pytest.mark.parametrize(
    "x",
    [np.zeros((4, 99)), np.full((2, 99), np.nan), np.ones((1, 1)), np.arange(8.0).reshape(4, 2)],
)
def test_degenerate_draws_still_make_a_page(x):
    assert compare.check({"mu": x, "sigma2": x}, MODEL).to_html().count("<img") == 6


@pytest.mark.parametrize(
    ("model", "plot"),
    [
        (LogOdds(7, 10), "induced_prior"),
        (Rayleigh(4), "step_sizes"),
        (Smoother([1, 3, 2, 5], 2), "curve"),
    ],
)
def test_a_model_brings_its_own_plot(model, plot):
    result = compare.check(model.exact().draw(100, rng=1), model)
    assert result.plots[-1] == plot and result.plot(plot).axes[0].lines


def test_a_file_is_whole_or_absent_and_never_an_input(report, tmp_path, monkeypatch):
    (old := tmp_path / "old.html").write_text("kept")
    with pytest.raises(RuntimeError), output.whole_file(old) as temporary:
        temporary.write_text("half")
        raise RuntimeError
    monkeypatch.setattr(documents.Document, "to_html", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        report.save(old)
    assert old.read_text() == "kept" and list(tmp_path.iterdir()) == [old]
    pd.DataFrame({"x": np.sin(np.arange(99))}).to_csv(draws := tmp_path / "draws.csv")
    os.link(draws, alias := tmp_path / "alias.csv")
    with pytest.raises(ValueError, match="one of the inputs"):
        compare.check(draws, stats.norm()).save(alias)
    with pytest.raises(ValueError, match="is not a folder"):
        report.save(old / "report.json")


def test_a_report_pickles(report):
    assert str(pickle.loads(pickle.dumps(report))) == str(report)
