"""Importance sampling knows when its proposal leaves out part of the answer, and only then."""

import math

import numpy as np
import pytest
from scipy import stats

from truedraw import samplers

normal = stats.multivariate_normal
TABLE = np.array([1.0, 2, 3, 4])


def first(x):
    return x[..., 0]


@pytest.mark.parametrize(
    ("f", "target", "proposal", "message"),
    [
        (abs, stats.poisson(5), stats.binom(10, 0.5), "never reaches x = 11"),
        (lambda k: k >= 30, stats.poisson(5), stats.randint(30, 32), "never reaches x = 32"),
        (abs, lambda k: -abs(k), stats.poisson(1), "never reaches x = -"),
        (abs, stats.poisson(3), stats.norm(3, 3), "target is discrete"),
        (abs, normal([0, 0]), stats.norm(), r"shape \(2,\)"),
        (abs, stats.beta(0.5, 0.02), stats.uniform(0, 0.9), "never reaches"),
        (abs, stats.norm(3), stats.wrapcauchy(0.2, loc=-1), "never reaches"),
        (lambda x: abs(x) > 50, stats.norm(), stats.expon(50, 0.02), "never reaches x = -50"),
        (lambda x: first(x) ** 2, normal([0, 0]), stats.uniform([-2, -2], 4), "never reaches"),
        (
            first,
            stats.multinomial(5, [0.3, 0.3, 0.4]),
            stats.multinomial(5, [0.5, 0.5, 0]),
            "never",
        ),
    ],
)
def test_mass_out_of_reach_is_an_error(f, target, proposal, message):
    with pytest.raises(ValueError, match=message):
        samplers.importance(f, target, proposal, rng=1)


def either(one, other):
    return lambda x: np.logaddexp(one(x), other(x))


@pytest.mark.parametrize(
    ("f", "target", "proposal"),
    [
        (abs, either(stats.poisson(3).logpmf, stats.poisson(900).logpmf), stats.poisson(4)),
        (lambda x: abs(first(x)) > 4.5, normal([0, 0]), normal([4.5, 0])),
        (first, either(normal([0] * 5).logpdf, normal([9] * 5).logpdf), normal([0] * 5, 1.5)),
    ],
)
def test_mass_seldom_reached_is_a_doubt(f, target, proposal):
    assert "seldom reaches" in samplers.importance(f, target, proposal, rng=1).doubts[-1]


@pytest.mark.parametrize(
    ("f", "target", "proposal", "right"),
    [
        (abs, lambda k: np.log(TABLE[k]), stats.randint(0, 4), 2),
        (lambda k: k >= 30, stats.poisson(5), stats.poisson(30), stats.poisson(5).sf(29)),
        (abs, lambda k: k * math.log(3) - math.log(math.factorial(k)), stats.poisson(4), 3),
        (np.cos, lambda x: 2 * np.cos(x), stats.vonmises(0.5), 0.697775),
        (np.square, stats.norm(), normal(0, 2), 1),
        (lambda x: first(x) > 4.5, normal([0, 0]), normal([4.5, 0]), stats.norm.sf(4.5)),
        (lambda x: x[0] ** 2, lambda x: -x @ x / 2, stats.multivariate_t([0] * 6, df=5), 1),
        (lambda x: x[0], lambda x: -x @ x, stats.dirichlet([1, 1, 1]), 1 / 3),
    ],
)
def test_a_proposal_that_covers_the_answer_is_trusted(f, target, proposal, right):
    result = samplers.importance(f, target, proposal, draws=4000, rng=1)
    assert not any("proposal" in doubt for doubt in result.doubts)
    assert abs(result.estimate - right) < 5 * result.standard_error


@pytest.mark.parametrize("f", [lambda k: 2**k, lambda k: (k & 255) * 0 + 2**k])
def test_powers_of_whole_numbers_do_not_overflow(f):
    law = stats.randint(70, 72)
    for result in samplers.integrate(f, law, rng=1), samplers.importance(f, law, law, rng=1):
        assert abs(result.estimate - 1.5 * 2**70) < 5 * result.standard_error
