"""Metropolis on heavy tails, separated modes, point masses and hidden constraints."""

import math

import arviz as az
import numpy as np
import pymc as pm
import pytest
from numba import njit
from oracle import assert_follows, assert_mean
from pymc.distributions import transforms
from scipy import stats

from truedraw import samplers
from truedraw.models import Layout, NotApplicableError, as_model


@njit
def student(x, degrees):
    return -((degrees + 1) / 2 * np.log1p(x * x / degrees)).sum()


@njit
def mixture(x, rows):
    """A row is a component's weight, sd and mean."""
    total = -math.inf
    for row in rows.reshape(-1, 2 + len(x)):
        squares = (((x - row[2:]) / row[1]) ** 2).sum()
        total = np.logaddexp(total, math.log(row[0]) - len(x) * math.log(row[1]) - squares / 2)
    return total


def target(log_density, data, start):
    layout = Layout({"x": (len(start),)})
    return samplers.Target(log_density, layout, lambda _: np.array(start, float), np.ravel(data))


@pytest.mark.parametrize("degrees", [[0.5], [1.0], [1.0, 30.0, 2.0]])
def test_heavy_tails_are_visited_as_often_as_they_should_be(degrees):
    start = np.zeros(len(degrees))
    x = samplers.metropolis(target(student, degrees, start), draws=50_000, rng=1).posterior["x"]
    tail = 2 * stats.t(degrees).sf(np.abs(x))
    for share in 0.5, 0.05, 0.005:
        for column in np.moveaxis(tail < share, -1, 0):
            assert_mean(column, share)
            assert az.ess(column.astype(float), method="mean") > 500


@pytest.mark.parametrize(
    "rows",
    [
        [[0.8, 1, 0], [0.2, 0.05, 12]],
        [[0.3, 1e-4, -1], [0.7, 1e-4, 1]],
        [[0.2, 1, -30, 0], [0.5, 2, 0, 40], [0.3, 1, 45, 5]],
        [[0.6, 1, *[0] * 12], [0.4, 1, *[7] * 12]],
    ],
)
def test_separated_modes_get_their_weights_and_shapes(rows):
    weights, sds, *_ = (rows := np.array(rows, float)).T
    fit = samplers.metropolis(target(mixture, rows, rows[0, 2:]), draws=5000, rng=1).posterior
    z = (fit["x"].to_numpy()[:, :, None] - rows[:, 2:]) / sds[:, None]
    nearest = np.square(z).sum(axis=-1).argmin(axis=-1)
    for k, weight in enumerate(weights):
        assert_mean(nearest == k, weight)
    assert_follows(np.take_along_axis(z[..., 0], nearest[..., None], -1), stats.norm())


def test_a_chain_leaves_a_mode_of_no_weight():
    trap = target(mixture, [[1e-30, 1, 0], [1, 1, 50]], [0])
    assert_follows(samplers.metropolis(trap, draws=8000, rng=1).posterior["x"], stats.norm(50))


def test_too_many_modes_do_not_hide_from_r_hat():
    comb = target(mixture, [[1, 0.5, 20 * k] for k in range(100)], [0])
    with pytest.warns(UserWarning, match="too many modes"):
        fit = samplers.metropolis(comb, tune=500, chains=8, rng=1)
    assert az.rhat(fit.posterior["x"].to_numpy()[..., 0]) > 1.01


def test_a_density_may_raise_far_from_its_mass():
    def density(x):
        if -2000 < x < -1000:
            raise RuntimeError("only the search comes here")
        return -math.cosh(x) + math.log(9 - x)

    fit = samplers.metropolis(density, init=1e-3, tune=300, draws=500, chains=1, rng=1)
    assert fit.posterior.attrs["modes"] == 1


def test_an_overflow_is_no_place_to_stop():
    def density(x):
        return math.inf if x > 3 else -x * x / 2

    fit = samplers.metropolis(density, "random-walk", step=3, init=0.0, tune=0, rng=1).posterior
    assert fit["x"].max() <= 3 and fit.attrs["nan_proposals"] > 0


def test_an_angle_stays_within_one_turn():
    with pm.Model() as model:
        pm.VonMises("angle", 3, 2)
    angle = samplers.metropolis(model, draws=5000, rng=1).posterior["angle"]
    assert_mean(np.cos(angle - 3), 0.697775)
    assert_mean(np.sin(angle - 3), 0)


@pytest.mark.parametrize(
    "declare",
    [
        lambda: pm.HurdleGamma("x", 0.5, 2, 1),
        lambda: pm.Mixture("x", [0.5, 0.5], pm.Censored.dist(pm.Normal.dist(shape=2), lower=0)),
        lambda: pm.CustomDist("x", dist=lambda size: 2 * pm.Normal.dist(size=size).clip(-1, 1)),
    ],
)
def test_point_masses_are_refused(declare):
    with pm.Model() as model:
        declare()
    with pytest.raises(NotApplicableError, match="x has point masses"):
        samplers.metropolis(model)


@pytest.mark.parametrize(
    ("law", "transform", "inside", "outside"),
    [
        (pm.Normal, transforms.ordered, [0.2, 0.8], [0.8, 0.2]),
        (pm.Normal, transforms.simplex, [0.2, 0.8], [0.2, 0.7]),
        (pm.Normal, transforms.circular, [0.2, 3], [0.2, 4]),
        (pm.Uniform, transforms.Interval(0.1, 0.5), [0.2, 0.4], [0.2, 0.8]),
    ],
)
def test_a_constraint_in_a_transform_binds_the_variable_itself(law, transform, inside, outside):
    with pm.Model() as model:
        law("x", shape=2, default_transform=transform, initval=inside)
    heights = as_model(model).graph.log_density({"x": np.array([inside, outside])})
    assert np.isfinite(heights).tolist() == [True, False]


def test_an_own_proposal_keeps_an_order_from_its_initval():
    with pm.Model() as model:
        pm.Normal("x", shape=2, transform=transforms.ordered, initval=[-1, 1])
    fit = samplers.metropolis(
        model, lambda rng, x: (x + rng.normal(size=2), 0.0), draws=4000, tune=100, rng=1
    )
    assert_mean(fit.posterior["x"][..., 1], 1 / math.sqrt(math.pi))


def test_a_start_in_whole_numbers_beside_an_index():
    def update(rng, state):
        x = state["x"]
        if rng.random() < 0.5:  # a trial sweep may leave it whole
            x[state["k"]] = rng.normal()
        return x

    updates = {"x": update, "k": lambda rng, _: rng.integers(2)}
    fit = samplers.gibbs(updates, init={"x": [0, 0], "k": 0}, draws=3000, tune=50, rng=1).posterior
    assert_mean(fit["x"][..., 0] ** 2, 1)
    assert fit["k"].dtype.kind == "i"


def test_a_proposal_that_writes_into_a_whole_start():
    def one_at_a_time(rng, x):
        new = x.copy()
        new[rng.integers(2)] += 2 * rng.normal()
        return new, 0.0

    fit = samplers.metropolis(lambda x: -x @ x / 2, one_at_a_time, init=[0, 0], tune=50, rng=1)
    assert_mean(abs(fit.posterior["x"][..., 0]) < 0.5, 0.382925)
