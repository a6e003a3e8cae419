"""Densities whose width varies. Leaps of one length miss their necks, and R-hat does not tell."""

import numba
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from oracle import assert_follows
from scipy import stats

from truedraw import samplers
from truedraw.samplers.derived.machine import path_work
from truedraw.samplers.derived.machine.hamiltonian import block_step, was_accepted
from truedraw.samplers.derived.machine.pointers import first

pytestmark = pytest.mark.filterwarnings("error::truedraw.samplers.ConvergenceWarning")
slow = pytest.mark.slow
LOG_SCALE = stats.norm(0, 1.5)
EFFECTS = 3


@numba.njit
def funnel(u, gradient):
    """Neal's: a log scale, and then Normal effects of that scale."""
    precision, squares = np.exp(-2 * u[0]), (u[1:] ** 2).sum()
    gradient[0] = -u[0] / 2.25 - EFFECTS + precision * squares
    for i in range(1, len(u)):
        gradient[i] = -precision * u[i]
    return -(u[0] ** 2) / 4.5 - EFFECTS * u[0] - precision * squares / 2


@numba.njit
def cliff(u, gradient):
    """A standard Normal, whose log density rises by 5 beyond 2."""
    gradient[0] = -u[0]
    return 5.0 * (u[0] > 2) - u[0] ** 2 / 2


@numba.njit
def take_paths(rng, log_density, points, work, paths):
    gradient = np.zeros(points.shape[1])
    for u in points:
        work[path_work.KNOWN] = 0
        for _ in range(paths):
            done = False
            while not done:
                f, last_weighed = log_density(u, gradient), u[0]
                done = block_step(rng, first(u), len(u), f, first(gradient), first(work), False)
            if was_accepted(first(work)) and u[0] != last_weighed:
                raise ValueError("the caller would keep the values of another point")


def moved(log_density, points, refinements, alone=False, sliced=False):
    periods = np.full(points.shape[1], np.inf)
    work = path_work.new_work(periods, dense=True, walk=False, alone=alone, sliced=sliced)
    work[path_work.MOST_REFINEMENTS], after = refinements, points.copy()
    take_paths(np.random.default_rng(2), log_density, after, work, 20)
    return after


def moved_in_a_funnel(refinements, alone=False):
    """Exact draws before and after some paths."""
    rng = np.random.default_rng(1)
    log_scales = LOG_SCALE.rvs((40_000, 1), random_state=rng)
    before = np.hstack([log_scales, np.exp(log_scales) * rng.normal(size=(40_000, EFFECTS))])
    return before, moved(funnel, before, refinements, alone)


@pytest.mark.parametrize("refinements, alone", [(1, False), (4, False), (4, True)])
def test_refined_paths_leave_the_density_as_it_is(refinements, alone):
    _, after = moved_in_a_funnel(refinements, alone)
    assert stats.kstest(after[:, 0], LOG_SCALE.cdf).pvalue > 1e-5
    assert stats.kstest((after[:, 1:] / np.exp(after[:, :1])).ravel(), "norm").pvalue > 1e-5


def test_only_refined_paths_move_in_the_neck():
    for refinements, expected in (0, 0), (4, 1):
        before, after = moved_in_a_funnel(refinements)
        in_neck = before[:, 0] < LOG_SCALE.ppf(0.02)
        assert (after != before)[in_neck].mean() == pytest.approx(expected, abs=0.05)


@slow
def test_refined_paths_cross_a_jump_as_often_each_way():
    rng = np.random.default_rng(1)
    x = rng.normal(size=4_000_000)
    before = x[(x > 2) | (rng.exponential(size=len(x)) > 5), None]
    crossings = np.sign(moved(cliff, before, 4) - 2) - np.sign(before - 2)
    up, down = (crossings > 0).sum(), (crossings < 0).sum()
    assert up > 500 and abs(up - down) < 5 * np.sqrt(up + down)


@numba.njit
def needle(u, gradient):
    """Its first coordinate is too narrow for any slice to shrink to, and its second is Normal."""
    gradient[0] = gradient[1] = 0.0
    return -(u[1] ** 2) / 2 - 1e3 * (u[0] != 0)


@slow
def test_a_slice_that_gives_up_does_not_mislead_the_next():
    before = np.random.default_rng(1).normal(size=(2000, 2)) * [0, 1]
    after = moved(needle, before, 0, sliced=True)
    assert (after[:, 0] == 0).all() and (after != before)[:, 1].all()
    assert stats.kstest(after[:, 1], "norm").pvalue > 1e-5


@slow
def test_angles_that_are_now_loose_and_now_tight():
    with pm.Model() as model:
        pm.VonMises("x", 0, pm.LogNormal("kappa", 2, 3), shape=3)
    found = samplers.gibbs(model, draws=12_000, rng=1).posterior["kappa"]
    assert_follows(np.log(found), stats.norm(2, 3))


def scale(**shape):
    return pm.LogNormal("scale", 0, LOG_SCALE.std(), **shape)


def tied(x):
    """By too little to change the density, so that its elements must move together."""
    pm.Potential("tie", 1e-12 * pt.arctan(x.sum(axis=-1)))


def left_to_pytensor(x):
    pm.Potential("determinant", 1e-12 * pt.arctan(pt.linalg.det(pt.diag(x))))


FUNNELS = {
    "truncated": lambda: pm.TruncatedNormal("x", pm.Normal("m", 3), scale(), lower=0, shape=4),
    "one effect": lambda: pm.StudentT("x", 4, sigma=scale()),
    "shares": lambda: tied(pm.Dirichlet("x", 30 * scale() * np.ones(4))),
    "not lowered": lambda: left_to_pytensor(pm.VonMises("x", 0, 20 * scale(), shape=3)),
    "zero sum": lambda: pm.ZeroSumNormal("x", scale(), shape=6),
    "three scales": lambda: tied(pm.Normal("x", 0, scale(shape=3), shape=(8, 3))),
}


@pytest.mark.parametrize(
    "name", [x if x == "truncated" else pytest.param(x, marks=slow) for x in FUNNELS]
)
def test_a_scale_with_no_data_follows_its_prior(name):
    with pm.Model() as model:
        FUNNELS[name]()
    found = samplers.gibbs(model, draws=12_000, rng=1).posterior["scale"]
    assert_follows(np.log(found), LOG_SCALE)
