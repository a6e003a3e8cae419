"""The warning that draws are not to be used."""

import arviz as az
import numpy as np
import pytest
from scipy import signal

from truedraw import models, samplers
from truedraw.samplers.runtime import mixing


def chains(seed, rho=0.0, shape=(4, 1000, 30)):
    noise = np.random.default_rng(seed).normal(size=shape)
    return signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], noise, axis=1)


@pytest.mark.parametrize("shape", [(4, 1000, 3000), (1, 1000, 30), (4, 200, 30), (2, 100_000, 3)])
def test_sound_chains_pass(shape):
    for seed in range(3):
        assert mixing.assess({"x": chains(seed, 0.4, shape), "c": np.ones(shape[:2])}).is_usable


def shifted(x):
    x[0] += 0.8


def wider(x):
    x[0] *= 3


def slow(x):
    x[:] = chains(9, 0.95, x.shape)


def stuck(x):
    x[2] = x[2, 0]


def apart_under_heavy_tails(x):
    x[:] = np.random.default_rng(0).standard_cauchy(x.shape) + np.array([[3], [0], [0], [0]])


@pytest.mark.parametrize("spoil", [shifted, wider, slow, stuck, apart_under_heavy_tails])
@pytest.mark.parametrize("size", [3, 3000])
def test_one_bad_element_among_many_is_named(spoil, size):
    values = {"a": chains(0, shape=(4, 1000)), "x": chains(1, 0.3, (4, 1000, size))}
    spoil(values["x"][..., 2])
    problems = mixing.assess(values).problems(models.Layout({"a": (), "x": (size,)}))
    assert problems and all("x[2]" in each for each in problems)


def test_its_figures_are_arviz_s():
    x = chains(0, 0.99, (4, 1000))
    found = mixing.assess({"x": x})
    assert (found.ess, found.r_hat) == pytest.approx((float(az.ess(x)), float(az.rhat(x))))


def test_every_markov_sampler_warns():
    def follow(other):
        return lambda rng, state: rng.normal(0.9999 * state[other], 0.014)

    runs = (
        lambda: samplers.gibbs({"a": follow("b"), "b": follow("a")}, init={"b": 0.0}, rng=1),
        lambda: samplers.metropolis(models.Rayleigh(3), "random-walk", step=0.01, rng=1),
        lambda: samplers.metropolis(
            lambda x: -1e9 * x * x, "random-walk", step=1e9, init=0.0, rng=1
        ),
    )
    for run in runs:
        with pytest.warns(samplers.ConvergenceWarning, match="should not be used") as caught:
            run()
        assert caught[0].filename == __file__


def test_a_variable_that_moves_only_in_its_last_digits_is_frozen():
    noise = np.random.default_rng(0).normal(size=(4, 500, 3))
    assert mixing.assess({"x": 1 + 3e-16 * noise}, must_move={"x"}).frozen == "x"
    assert mixing.assess({"x": 1 + 1e-12 * noise}, must_move={"x"}).is_usable
