"""The examples, the manual's code and the docstrings all run."""

import doctest
import importlib
import pkgutil
import re
import runpy
import sys
from pathlib import Path

import pytest

from truedraw import compare, models, samplers

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PACKAGES = models, samplers, compare
FINDINGS = {
    "cavi": "Its KL divergence from the posterior is 0.0048",
    "digits": "Verdict: agrees",
    "find_the_bug": r"R-hat is 1\.00.*Verdict: differs.*cause 1: a missing Jacobian.*is agrees",
    "g_squared": "Verdict: agrees.*Verdict: agrees",
    "in_arviz": "pymc, gibbs, metropolis, cavi, rejection: ",
    "log_odds": "logistic: agrees.*Verdict: agrees",
    "normal": "Verdict: agrees",
    "ranking_models": "g2, a unknown 0 ",
    "rayleigh": "chi-square: agrees.*step 0.1: inconclusive.*step 6: agrees",
    "rejection_family": "0.647918",
    "smoother": "Verdict: agrees.*cavi: approximate",
    "variance_reduction": "0.524797",
}


@pytest.mark.slow
@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.stem)
def test_an_example_prints_its_findings_and_saves_its_work(script, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(script), str(tmp_path / "out")])
    runpy.run_path(str(script), run_name="__main__")
    assert re.search(FINDINGS[script.stem], " ".join(capsys.readouterr().out.split()))
    assert any((tmp_path / "out").iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_a_page_runs_and_its_links_lead_somewhere(page, cli):
    text, namespace = page.read_text(encoding="utf-8"), {}
    for kind, code in re.findall(
        r"^```(python|console)\n(.*?)^```", text, re.DOTALL | re.MULTILINE
    ):
        if kind == "console":
            for line in re.findall(r"^\$ truedraw (.*)", code, re.MULTILINE):
                assert cli(line)[0] != 2, line
        elif file := re.match(r"# (\w+\.py)\n", code):
            Path(file[1]).write_text(code, encoding="utf-8")
        else:
            exec(code, namespace)
    prose = re.sub(r"```.*?```|`.*?`", "", text, flags=re.DOTALL)
    for target in re.findall(r"\]\((?!http)([^)#]+)", prose):
        assert (page.parent / target).exists(), target


def test_docstring_examples():
    tried = 0
    for package in PACKAGES:
        for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            result = doctest.testmod(importlib.import_module(found.name))
            assert not result.failed, found.name
            tried += result.attempted
    assert tried > 30


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.__name__)
def test_the_reference_names_everything_public(package):
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name in package.__all__ if not re.search(rf"`{name}\b", page)] == []
