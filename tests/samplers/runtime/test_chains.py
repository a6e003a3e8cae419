"""The chain driver: seeds, threads, starts, memory and interruption."""

import _thread
import threading
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from truedraw import samplers
from truedraw.models import DirichletMultinomial, Layout, LogOdds, Normal
from truedraw.samplers.runtime import chains
from truedraw.samplers.runtime.compiled import accepts

MODEL = Normal(Normal.example())
ENGINES = [samplers.gibbs, samplers.metropolis]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    "model", [MODEL, DirichletMultinomial(*DirichletMultinomial.example())], ids=repr
)
def test_a_seed_fixes_the_draws_whatever_the_cores_chains_and_blocks(engine, model, monkeypatch):
    name = next(iter(model.layout.shapes))

    def run(**options):
        return engine(model, draws=200, tune=300, **options).posterior[name].to_numpy()

    first = run(rng=5, cores=1)
    assert np.array_equal(first, run(rng=5, cores=3))
    assert np.array_equal(first[:2], run(rng=5, chains=2))
    assert not np.array_equal(first[0], first[1]) and not np.array_equal(first, run(rng=6))
    monkeypatch.setattr(chains, "BLOCK_SECONDS", 0)  # one draw a block
    assert np.array_equal(first[:1], run(rng=5, chains=1))


@pytest.mark.parametrize("engine", ENGINES)
def test_the_recorded_seed_repeats_an_unseeded_run(engine):
    first = engine(MODEL, draws=10, tune=7)
    again = engine(MODEL, draws=10, tune=7, rng=int(first.posterior.attrs["seed"]))
    assert np.array_equal(first.posterior["mu"], again.posterior["mu"])
    assert first.warmup_posterior.sizes["draw"] == 7 and first.posterior.attrs["sampling_time"] > 0
    assert first.posterior.attrs["prior"] == MODEL.prior


def test_each_chain_starts_where_it_is_told():
    starts = [{"mu": -50, "sigma2": 1}, {"mu": 80}]
    fit = samplers.metropolis(
        MODEL, "random-walk", step=1e-9, draws=1, tune=0, chains=2, init=starts
    )
    assert fit.posterior["mu"][:, 0].to_numpy() == pytest.approx([-50, 80])
    far = samplers.metropolis(MODEL, init={"mu": 1e6, "sigma2": 1e-6}, rng=1)
    assert (
        far.warmup_posterior["mu"][:, 0].min() > 1e4
        and abs(far.posterior["mu"].mean() - 5.09) < 0.05
    )


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"draws": 0}, "draws must be a whole number of at least 1"),
        ({"chains": 2.5}, "chains must be a whole number"),
        ({"tune": -1}, "tune must be"),
        ({"rng": -3}, "seed"),
        ({"draws": 10**12}, "GB of memory"),
        ({"init": {"sigma2": -1}}, "support"),
        ({"init": {"tau": 1}}, "the variables are mu, sigma2"),
        ({"init": {"mu": [1, 2]}}, "must have shape"),
        ({"init": [{"mu": 1}] * 3}, r"one a chain \(4\); got 3"),
    ],
)
def test_impossible_settings(engine, options, message):
    with pytest.raises(ValueError, match=message):
        engine(MODEL, **options)


def test_a_derived_variable_cannot_be_a_start():
    with pytest.raises(ValueError, match="determined by other variables"):
        samplers.metropolis(LogOdds(1, 2), init={"gamma": 0})


@pytest.mark.parametrize("engine", ENGINES)
def test_peak_memory_is_close_to_the_draws(engine):
    engine(MODEL, draws=10)
    tracemalloc.start()
    fit = engine(MODEL, draws=2 * 10**6, chains=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * 2 * fit.posterior["mu"].nbytes


@pytest.mark.parametrize("cores", [1, 2])
def test_an_interrupt_stops_every_chain(cores):
    """The full run would take hours, so finishing at all shows that it was stopped."""
    samplers.gibbs(MODEL, draws=1)
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        samplers.gibbs(MODEL, draws=10**6, thin=10**5, cores=cores)


@given(st.lists(st.floats(0.01, 100), min_size=2, max_size=5), st.integers(0, 99), st.booleans())
def test_the_accept_rule_leaves_any_weights_invariant(weights, seed, symmetric):
    target, size = np.array(weights) / sum(weights), len(weights)
    proposal = np.random.default_rng(seed).uniform(0.1, 1, (size, size))
    proposal = (proposal + proposal.T if symmetric else proposal) / (2 * size)

    def chance(i, j):
        """The rule accepts above some exponential draw, found here by bisection."""
        ratios = np.log(target[j] / target[i]), np.log(proposal[j, i] / proposal[i, j])
        low, high = 0.0, 50.0
        for _ in range(60):
            middle = (low + high) / 2
            low, high = (low, middle) if accepts(*ratios, middle) else (middle, high)
        return np.exp(-high)

    moves = proposal * [[chance(i, j) for j in range(size)] for i in range(size)]
    moves += np.diag(1 - moves.sum(axis=1))
    assert target @ moves == pytest.approx(target, abs=1e-12)


@given(
    st.dictionaries(
        st.sampled_from("abcd"), st.lists(st.integers(1, 3), max_size=2).map(tuple), min_size=1
    )
)
def test_a_layout_splits_and_joins(shapes):
    layout = Layout(shapes)
    flat = np.arange(6.0 * layout.size).reshape(2, 3, -1)
    assert np.array_equal(layout.join(layout.split(flat)), flat)
    assert len(set(layout.labels())) == layout.size


@pytest.mark.parametrize(
    "stream",
    [
        lambda: np.random.RandomState(3),
        lambda: np.random.Philox(key=3),
        lambda: np.random.Generator(np.random.Philox(key=3)),
        lambda: np.random.Generator(np.random.SFC64(3)),
    ],
)
def test_any_of_numpys_generators_is_a_seed(stream):
    used = stream()
    first, later, again = (
        samplers.gibbs(MODEL, draws=5, rng=rng).posterior["mu"] for rng in (used, used, stream())
    )
    assert first.equals(again) and not first.equals(later)
