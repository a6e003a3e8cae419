"""What users saved with a released version still opens, and keeps its meaning."""

import json
from pathlib import Path

import pytest

from truedraw import compare, models

STORED = Path(__file__).parent / "stored"


def test_format_1():
    fit = compare.read_draws(STORED / "fit-1.nc")
    assert fit.warmup_posterior.sizes["draw"] == 5 and fit.posterior.attrs["sampler"] == "gibbs"
    old = json.loads((STORED / "report-1.json").read_text())
    report = compare.side_by_side(
        models.Normal(models.Normal.example()), {"gibbs": fit}, reference="exact"
    )
    new = json.loads(report.to_json())
    assert new["schema_version"] == old["schema_version"] and set(old) <= set(new)
    for name, stored in old["fits"].items():
        assert set(stored) <= set(new["fits"][name])
        for label, figures in stored["parameters"].items():
            assert new["fits"][name]["parameters"][label] == pytest.approx(figures)
