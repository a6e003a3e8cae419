"""The search finds every piece of a density, or says that it cannot."""

import itertools
import time

import numpy as np
import pytest
from scipy import stats

from truedraw import samplers

PIECES = 1000
FLAT = stats.uniform(0, PIECES)


def teeth(width):
    return lambda t: np.where(abs(t % 1 - 0.25) < width / 2, 0, -np.inf)


@pytest.mark.parametrize(
    ("engine", "target", "others"),
    [
        (samplers.rejection, teeth(0.02), ()),
        (samplers.rejection, lambda t: -200 * np.cos(4 * np.pi * t), ()),
        (samplers.ratio_of_uniforms, teeth(0.3), ()),
        (samplers.acceptance_complement, lambda t: np.log(3 - np.cos(4 * np.pi * t)), (FLAT, FLAT)),
    ],
)
def test_pieces_in_step_with_a_regular_grid(engine, target, others):
    x = engine(target, *others, support=(0, PIECES), draws=10_000, rng=1).posterior["x"]
    counts = np.bincount(x.values.ravel().astype(int), minlength=PIECES)
    assert counts.all() and stats.chisquare(counts).pvalue > 1e-5


def test_too_many_pieces_are_refused():
    with pytest.raises(ValueError, match="more pieces than the search can find"):
        samplers.rejection(teeth(0.001), support=(0, 3000))


def test_the_search_ignores_the_clock(monkeypatch):
    def needle(x):
        return np.logaddexp(-np.log1p(x * x), 4 - ((x + 811.37) / 0.02) ** 2)

    quick = samplers.find_envelope(needle)
    monkeypatch.setattr(time, "perf_counter", itertools.count(0, 100).__next__)
    assert samplers.find_envelope(needle).log_bound == quick.log_bound > np.log(4)
