"""Derived draws against PyMC's own density, by tests that know nothing of the derivation."""

import gallery
import pytest
from random_models import least_p, random_model

from truedraw import compare, samplers
from truedraw.samplers.derived.steps import conjugate, hierarchy, moves

RARE = 1e-5

# Between them, these use every kind of step. The near misses come last.
MODELS = """wishart truncated hidden_chain latent_multinomial logistic_effects volatility
unknown_operation ordered far_switch missing_data"""


@pytest.mark.filterwarnings("ignore:Data in y contains missing")
@pytest.mark.parametrize("name", MODELS.split())
def test_each_kind_of_step(name):
    assert least_p(gallery.GALLERY[name][0](), draws=500) > RARE


@pytest.mark.parametrize("seed", range(2))
def test_models_composed_at_random(seed):
    assert least_p(random_model(seed), draws=500) > RARE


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
    monkeypatch.setattr(conjugate, "confirm", lambda *_: None)
    monkeypatch.setattr(conjugate, "economical", lambda pieces: pieces[:1])
    assert least_p(gallery.regression(), draws=500) < RARE
