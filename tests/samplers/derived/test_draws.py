"""Derived draws against PyMC's own density, by tests that know nothing of the derivation."""

import gallery
import numpy as np
import pytest
from oracle import assert_mean
from random_models import least_p, p_of, random_model
from scipy import stats

from truedraw import compare, samplers
from truedraw.samplers.derived.steps import conjugate, hierarchy, moves

RARE = 1e-5

# Between them, these use most kinds of step. The near misses come last.
MODELS = """wishart truncated hidden_chain logistic_effects volatility
ordered far_switch missing_data hierarchical_beta"""
OTHERS = [
    pytest.param(x, marks=pytest.mark.slow)
    for x in gallery.GALLERY
    if x not in [*MODELS.split(), "latent_multinomial"]
]


@pytest.mark.filterwarnings("ignore:Data in y contains missing")
@pytest.mark.parametrize("name", [*MODELS.split(), *OTHERS])
def test_each_kind_of_step(name):
    assert least_p(gallery.GALLERY[name][0](), draws=500) > RARE


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(x, marks=pytest.mark.slow) for x in range(1, 13))]
)
def test_models_composed_at_random(seed):
    assert least_p(random_model(seed), draws=500) > RARE


def test_counts_that_can_only_move_in_pairs():
    """No element has a conditional to be tested against, so every state is listed."""
    states = np.array([(a, b, 7 - a - b) for a in range(8) for b in range(8 - a)])
    chances = stats.multinomial.pmf(states, 7, [0.2, 0.5, 0.3])
    chances *= stats.norm.pdf(gallery.Y[:3], states, 1.5).prod(axis=1)
    cells = samplers.gibbs(gallery.latent_multinomial(), draws=4000, rng=1).posterior["cells"]
    for power in 1, 2:
        assert_mean(cells**power, chances @ states**power / chances.sum())


def test_each_named_update_keeps_to_its_conditional():
    model = gallery.mixture()
    check = compare.check_updates(
        samplers.conditionals(model), model, draws=1000, alpha=RARE, rng=1
    )
    assert check.verdict == "agrees"


def test_a_planted_fault_in_a_jacobian_is_found(monkeypatch):
    def careless(density, u, images, log_jacobian, purpose):
        one_too_many = moves.add(log_jacobian, moves.Read(u))
        return moves.Move(density, u, images, one_too_many, purpose)

    monkeypatch.setattr(hierarchy, "Move", careless)
    assert least_p(gallery.not_centred(), draws=2000) < RARE


def test_a_planted_fault_in_a_sum_is_found(monkeypatch):
    monkeypatch.setattr(conjugate, "confirm_conditional", lambda *_: None)
    monkeypatch.setattr(conjugate, "economical", lambda pieces: [])
    assert least_p(gallery.regression(), draws=500) < RARE


def test_a_planted_fault_in_an_integral_is_found(monkeypatch):
    right = conjugate.Conjugate.log_integral
    monkeypatch.setattr(
        conjugate.Conjugate,
        "log_integral",
        lambda step: (
            right(step)[1:]
            + [piece.of(moves.multiply(0.98, piece.expression)) for piece in right(step)[:1]]
        ),
    )
    assert least_p(gallery.hierarchical_beta(), draws=2000) < RARE


@pytest.mark.parametrize(
    "spoil, complaint",
    [
        (lambda x: np.broadcast_to(x[:1, :1], x.shape), "never moved"),
        (lambda x: np.broadcast_to(x[:, :1], x.shape), "effective draws"),
        (lambda x: np.repeat(x[:, :10], 50, axis=1), "effective draws"),
    ],
)
def test_the_oracle_fails_chains_that_hardly_move(spoil, complaint):
    fit = samplers.gibbs(model := gallery.regression(), draws=500, rng=1).posterior
    with pytest.raises(AssertionError, match=complaint):
        p_of({name: spoil(x.to_numpy()) for name, x in fit.items()}, model)
