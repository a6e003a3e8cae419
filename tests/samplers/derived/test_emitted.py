"""The compiled code, its derivatives, the rewrites and the ranges, each against PyTensor."""

import gallery
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import special

from truedraw import models
from truedraw.models.graph.batching import ready_to_batch
from truedraw.models.graph.compiling import Function
from truedraw.samplers.derived.density import Density
from truedraw.samplers.derived.lowering.graphs import Lowering
from truedraw.samplers.derived.lowering.shaped import Shaped
from truedraw.samplers.derived.machine.program import Program
from truedraw.samplers.derived.machine.writer import Writer
from truedraw.samplers.derived.symbolic import algebra, calculus
from truedraw.samplers.derived.symbolic.nodes import Read, Variable, evaluate
from truedraw.samplers.derived.symbolic.pieces import Piece, is_guard
from truedraw.samplers.derived.symbolic.ranges import range_of

ROWS = 16  # enough for the vectorised kernels to be used
REAL, POSITIVE, UNIT = INPUTS = pt.dvector("real"), pt.dvector("positive"), pt.dvector("unit")
VARIABLES = [
    Variable("real", (ROWS,)),
    Variable("positive", (ROWS,), 0),
    Variable("unit", (ROWS,), 0, 1),
]
slow = pytest.mark.slow


def emitted(variables, groups):
    """A function from a state to each group of pieces' sum by row, and its total's gradient."""
    ends = np.cumsum([0, *(x.size for x in variables)]).tolist()
    program = Program({x.name: end for x, end in zip(variables, ends, strict=False)})
    writer, outputs = Writer(program, "sweep"), []
    for pieces, size in groups:
        values, gradient = writer.cleared(size), writer.cleared(ends[-1])
        into = {
            x.name: writer.offset(gradient, end) for x, end in zip(variables, ends, strict=False)
        }
        smooth = [(piece, 1.0) for piece in pieces if not is_guard(piece)]
        writer.prepare(pieces)
        writer.add_slopes(smooth, into, {values: pieces})
        outputs.append((values, gradient))
    data, function = program.data(), program.compiled().sweep

    def run(state):
        function(np.random.default_rng(0), np.concatenate(state), data)
        return [[program.view(data, x).copy() for x in pair] for pair in outputs]

    return run


def lowered(tensor):
    known = {t: Shaped(Read(x), x.shape) for t, x in zip(INPUTS, VARIABLES, strict=True)}
    return Lowering(known, data=None)(tensor).node


def stable(inputs, outputs):
    """As PyMC evaluates them."""
    return Function(inputs, ready_to_batch(outputs))


def mild_state(rng):
    return rng.normal(0, 1.5, ROWS), rng.lognormal(0, 0.7, ROWS), rng.uniform(0.05, 0.95, ROWS)


def extreme_state(rng):
    signs = rng.choice([-1, 1], (2, ROWS))
    real = signs[0] * 10 ** rng.uniform(-8, 3, ROWS)
    log_odds = np.where(signs[1] > 0, rng.uniform(0, 30, ROWS), -rng.uniform(0, 200, ROWS))
    return real, 10 ** rng.uniform(-12, 12, ROWS), special.expit(log_odds)


def random_expression(seed, rounding=0.0):
    """Each function gets an argument within its domain. Each part may be off by `rounding`."""
    rng = np.random.default_rng(seed)

    def one_of(*options):
        part, error = options[rng.integers(len(options))](), rounding * rng.uniform(-1, 1, ROWS)
        return part * (1 + error) if rounding else part

    def real(d):
        if not d:
            return one_of(lambda: REAL, lambda: REAL[::-1], lambda: REAL - rng.normal(size=ROWS))
        d -= 1
        return one_of(
            lambda: real(d) + rng.normal() * positive(d),
            lambda: real(d) * unit(d),
            lambda: real(d) / positive(d),
            lambda: pt.log(positive(d)),
            lambda: pt.log1p(-unit(d)),
            lambda: pt.log(1 - unit(d)),
            lambda: pt.log1mexp(-positive(d)),
            lambda: pt.logaddexp(real(d), real(d)),
            lambda: pt.gammaln(positive(d)),
            lambda: rng.choice([pt.tanh, pt.arctan, pt.erf, pt.sin, pt.arcsinh, pt.sinh])(real(d)),
            lambda: rng.choice([pt.arcsin, pt.arccos, pt.arctanh, pt.tan, pt.erfinv])(unit(d)),
            lambda: pt.switch(real(0) > unit(0), real(d), positive(d)),
            lambda: pt.clip(real(d), real(0) + 0.1, positive(0)),
            lambda: pt.maximum(real(d), unit(d)),
            lambda: pt.arctan2(real(d), real(0) + 0.3),
            lambda: pt.cumsum(real(d)),
            lambda: rng.normal(size=(ROWS, ROWS)) @ real(d),
        )

    def positive(d):
        if not d:
            return POSITIVE * rng.choice([1, 0.3])
        d -= 1
        return one_of(
            lambda: positive(0),
            lambda: positive(d) + unit(d),
            lambda: positive(d) * positive(d),
            lambda: positive(d) ** rng.choice([-2, -1, -0.5, 0.5, 1.5, 2, 3, 12]),
            lambda: positive(d) ** unit(d),
            lambda: pt.exp(real(d)),
            lambda: pt.softplus(real(d)),
            lambda: pt.log1p(positive(d)),
            lambda: pt.sqrt(real(d) ** 2 + 1),
            lambda: rng.choice([pt.erfc, pt.erfcx, pt.cosh, pt.i0])(real(0)),
        )

    def unit(d):
        if not d:
            return UNIT
        d -= 1
        return one_of(
            lambda: UNIT,
            lambda: 1 - unit(d),
            lambda: unit(d) * unit(d),
            lambda: pt.sigmoid(real(0)),
            lambda: pt.exp(-positive(0)),
            lambda: pt.gammainc(positive(0) + 0.5, positive(0)),
            lambda: pt.betainc(1.5, positive(0) + 0.2, UNIT),
        )

    return real(rng.integers(1, 4))


def assert_within_range(node, values):
    low, high, _ = range_of(node)
    slack = 1e-12 * np.abs(values)
    assert not np.any((values < low - slack) | (values > high + slack))


@pytest.mark.parametrize("seed", [0, *(pytest.param(x, marks=slow) for x in range(1, 8))])
@np.errstate(all="ignore")
def test_random_expressions(seed):
    rng = np.random.default_rng(seed)
    tensors = [random_expression([seed, k]) for k in range(10)]
    rounded = stable(INPUTS, [random_expression([seed, k], 1e-13) for k in range(10)])
    nodes = list(map(lowered, tensors))
    compiled = emitted(VARIABLES, [([Piece(x, ROWS).to(np.arange(ROWS))], ROWS) for x in nodes])
    reference = stable(INPUTS, tensors)
    compared = 0
    for draw in [mild_state] * 5 + [extreme_state] * 20:
        state = draw(rng)
        values = {x.name: value for x, value in zip(VARIABLES, state, strict=True)}
        expected = reference(None, *state)
        shaken = rounded(None, *state)
        for node, (found, _), right, nearby in zip(
            nodes, compiled(state), expected, shaken, strict=True
        ):
            interpreted = np.broadcast_to(evaluate(node, values), ROWS)
            assert_within_range(node, interpreted)
            # Where rounding decides the value, PyTensor's is no reference.
            known = np.isfinite(right) & (np.abs(right - nearby) <= 1e-9 * np.abs(right))
            compared += known.sum()
            for ours in found, interpreted:
                np.testing.assert_allclose(ours[known], right[known], rtol=1e-6, atol=1e-9)
    assert compared > 0.5 * 25 * 10 * ROWS

    state, direction = mild_state(rng), rng.normal(size=(3, ROWS))
    above, below = (reference(None, *(state + h * direction)) for h in (1e-7, -1e-7))
    for (_, gradient), high, low in zip(compiled(state), above, below, strict=True):
        slopes = (high - low) / 2e-7
        error = 1e-4 * np.abs(slopes).sum() + 1e-7 * np.abs(high).sum()
        assert not abs(gradient @ direction.ravel() - slopes.sum()) > error


def censored(law, upper):
    return pm.logp(pm.Censored.dist(law, None, upper), upper)


# Each is finite in PyTensor far past where its plain formula would overflow or round to log(0).
FRAGILE = {
    "a long survivor": lambda: censored(pm.Exponential.dist(POSITIVE), 800.0),
    "a Weibull's": lambda: censored(pm.Weibull.dist(UNIT + 1, POSITIVE), 50.0),
    "a Normal's": lambda: censored(pm.Normal.dist(REAL, 0.5), 3.0),
    "a tiny chance": lambda: 1e15 * pt.log1p(-1e-20 * UNIT),
    "its plain form": lambda: 1e15 * pt.log(1 - 1e-20 * UNIT),
    "two remote parts": lambda: pt.logaddexp(-(REAL**2) - 800, -POSITIVE - 900),
    "many of them": lambda: REAL + pt.log(pt.exp(pt.tile(-POSITIVE, (40, 1)) - 800).sum(axis=0)),
    "their difference": lambda: pt.log(pt.exp(-UNIT - 800) - pt.exp(-POSITIVE - 802)),
    "a far tail": lambda: pt.log(pt.erfc(REAL)),
    "a high power": lambda: (1e-7 * (1e7 + UNIT)) ** 60,
    "a power in a mixture": lambda: pt.exp(200 * pt.log(200 + UNIT) - 1050),
    "a logistic": lambda: pt.log(pt.sigmoid(REAL)) + pt.log1p(-pt.sigmoid(2 * REAL)),
}


@np.errstate(all="ignore")
def test_rewrites_keep_the_range_of_floating_point():
    tensors = [build() for build in FRAGILE.values()]
    pieces = [([Piece(lowered(x), ROWS).to(np.arange(ROWS))], ROWS) for x in tensors]
    compiled, reference = emitted(VARIABLES, pieces), stable(INPUTS, tensors)
    rng = np.random.default_rng(1)
    for state in [mild_state(rng), *(extreme_state(rng) for _ in range(10))]:
        for name, (found, _), right in zip(
            FRAGILE, compiled(state), reference(None, *state), strict=True
        ):
            known = np.isfinite(right)
            np.testing.assert_allclose(found[known], right[known], 1e-8, 1e-12, err_msg=name)


def test_a_rewrite_that_loses_range_is_found(monkeypatch):
    monkeypatch.setattr(algebra, "HIGHEST_POWER_OUT_OF_EXP", np.inf)
    with pytest.raises(AssertionError, match="a power in a mixture"):
        test_rewrites_keep_the_range_of_floating_point()


QUICK = "gaussian_process", "two_lags", "forward_algorithm"


def assert_emitted_density_is_pymc_s(model):
    density = Density(models.as_model(model))
    graph, variables = density.graph, list(density.variables.values())
    pieces = [piece for term in density.terms.values() for piece in term]
    compiled = emitted(variables, [(pieces, 1)])
    total = pt.add(0.0, *(graph.terms[name].expression.sum() for name in density.terms))
    continuous = [graph.symbols[x.name] for x in variables if not x.integer]
    gradient = pytensor.grad(total, continuous, disconnected_inputs="ignore")
    reference = Function(list(graph.free.values()), [total, *gradient])
    for state in density.probes.states:
        ((found, slopes),) = compiled(list(state.values()))
        shaped = (
            x.astype(graph.symbols[name].dtype) for name, x in density.starts.shaped(state).items()
        )
        right, *right_slopes = reference(graph.data, *shaped)
        assert found[0] == pytest.approx(right, abs=1e-5)
        is_continuous = np.concatenate([np.full(x.size, not x.integer) for x in variables])
        expected = np.concatenate([np.zeros(0), *(x.ravel() for x in right_slopes)])
        np.testing.assert_allclose(slopes[is_continuous], expected, rtol=1e-5, atol=1e-6)
    return density


# A Wishart's determinant is never compiled, and a sum that is known to be 1 is given no slope.
UNSUITED = "wishart", "mixture", "summed_mixture", "softmax_regression"


@pytest.mark.filterwarnings("ignore:Data in y contains missing")
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(x, marks=[] if x in QUICK else slow)
        for x in gallery.GALLERY
        if x not in UNSUITED
    ],
)
def test_a_model_s_density_and_gradient(name):
    density = assert_emitted_density_is_pymc_s(gallery.GALLERY[name][0]())
    assert not density.opaque or name == "unknown_operation"


@slow
def test_batches_of_large_matrices():
    rng = np.random.default_rng(1)
    with pm.Model() as model:
        a, b = pm.Normal("a", shape=(2, 5, 5)), pm.Normal("b", shape=(2, 5, 3))
        square = a @ a.mT + 3 * np.eye(5)
        lower, upper = pt.linalg.cholesky(square), pt.linalg.cholesky(square, lower=False)
        results = (
            lower @ square,
            pt.linalg.solve_triangular(upper, b, lower=False, b_ndim=2),
            pt.linalg.cho_solve((lower, True), b, b_ndim=2),
            pt.linalg.solve(a + 6 * np.eye(5), b[0, :, 0], b_ndim=1),
            pt.max(pt.tile(b.ravel(), 2) * rng.normal(size=60))[None],
        )
        pm.Potential(
            "all", sum((x * rng.normal(size=x.type.shape[-1] or 1)).sum() for x in results)
        )
    assert not assert_emitted_density_is_pymc_s(model).opaque


def test_a_wrong_derivative_is_found(monkeypatch):
    monkeypatch.setitem(calculus._SLOPES, "tanh", lambda x, y: algebra.subtract(1, y))
    with pytest.raises(AssertionError, match="Not equal"):
        assert_emitted_density_is_pymc_s(gallery.two_lags())
