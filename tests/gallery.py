"""Small PyMC models of many kinds, with the family that each variable's conditional has.

Few data and lopsided priors make a mistake show.
"""

from functools import cache, wraps

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions import transforms
from scipy import sparse

Y = np.array([1.3, -0.4, 2.2, 0.9, 3.1, 1.7])
X = np.array([0.5, -1.0, 1.5, 0.2, 2.0, 0.8])
COUNTS, GROUP = np.array([2, 0, 5, 1, 7, 3]), np.array([0, 0, 1, 2, 1, 2])
PAIRS = np.column_stack([X, Y])
GALLERY = {}


def entry(**families):
    def register(declare):
        @cache  # what is built from a model's graph lasts as long as the model
        @wraps(declare)
        def model():
            with pm.Model() as declared:
                declare()
            return declared

        GALLERY[declare.__name__] = model, families
        return model

    return register


@entry(beta="MvNormal", a="Normal", v="InverseGamma")
def regression():
    line = pm.Normal("a", 1, 2) + np.column_stack([X, X**2]) @ pm.Normal("beta", 0.3, 1, shape=2)
    pm.Normal("y", line, pt.sqrt(pm.InverseGamma("v", 3, 2)), observed=Y)


@entry(mu="Normal", s="InverseGamma", theta="Normal")
def uniform_sd():
    theta = pm.Normal("theta", pm.Normal("mu", 1, 2), pm.Uniform("s", 0, 1.5), shape=3)
    pm.Normal("y", theta[GROUP], 1, observed=Y)


@entry(mu="Normal", s=None, z="Normal")
def not_centred():
    mu, s, z = pm.Normal("mu", 0, 3), pm.HalfCauchy("s", 1), pm.Normal("z", shape=6)
    pm.Normal("y", pm.Deterministic("theta", mu + s * z), 1 + X**2, observed=Y)


@entry(a="Normal", b="Normal", p="Beta", r="Gamma")
def truncated():
    a, b = pm.Uniform("a", -3, 0.2), pm.HalfNormal("b", 1)
    pm.Normal("y", a + b * X, 1, observed=Y)
    pm.Binomial("k", 9, pm.Uniform("p", 0.1, 0.3), observed=COUNTS)
    pm.Poisson("n", pm.Truncated("r", pm.Gamma.dist(2, 1), lower=5.0), observed=COUNTS)


@entry(w="Dirichlet", z="Categorical", mu="Normal", tau="Gamma")
def mixture():
    z = pm.Categorical("z", pm.Dirichlet("w", [2.0, 3.0]), shape=6)
    mu, tau = pm.Normal("mu", [0, 2], 1, shape=2), pm.Gamma("tau", 3, 2, shape=2)
    pm.Normal("y", mu[z], tau=tau[z], observed=Y)


@entry(mu="MvNormal", precision="Wishart")
def wishart():
    precision = pm.Wishart("precision", nu=4, V=np.array([[1, 0.3], [0.3, 0.5]]))
    mu = pm.MvNormal("mu", [0.5, 0], [[2, 0.6], [0.6, 1]])
    pm.MvNormal("y", mu, tau=precision, observed=PAIRS)


@entry(k="Categorical", early="Gamma", late="Gamma")
def change_point():
    k, early, late = (
        pm.DiscreteUniform("k", 0, 5),
        pm.Exponential("early", 1),
        pm.Gamma("late", 3, 1),
    )
    pm.Poisson("y", pt.switch(np.arange(6) < k, early, late), observed=COUNTS)


@entry(psi="Beta", p="Beta", z="Categorical")
def occupancy():
    seen = np.array([0, 0, 2, 1, 0, 3])
    z = pm.Bernoulli("z", pm.Beta("psi", 2, 1), shape=6, initval=np.ones(6, int))
    pm.Binomial("y", 4, z * pm.Beta("p", 1, 2), observed=seen)


@entry(included=None, beta="MvNormal")
def spike_and_slab():
    slopes = pm.Bernoulli("included", 0.4, shape=3) * pm.Normal("beta", 0, 1, shape=3)
    pm.Normal("y", np.column_stack([X, X**2, X**0]) @ slopes, 1, observed=Y)


@entry(state=None, mu="Normal")
def hidden_chain():
    state = pm.Bernoulli("state", 0.4, shape=6)
    pm.Potential("sticky", 0.8 * pt.eq(state[1:], state[:-1]))
    pm.Normal("y", pm.Normal("mu", [0, 2], 0.7, shape=2)[state], 1, observed=Y)


@entry(n=None, p="Beta")
def unknown_trials():
    pm.Binomial("y", pm.Poisson("n", 12), pm.Beta("p", 3, 5), observed=COUNTS)


@entry(cells=None)
def latent_multinomial():
    pm.Normal("y", pm.Multinomial("cells", 7, [0.2, 0.5, 0.3]), 1.5, observed=Y[:3])


@entry(a=None, b=None, u=None, tau="Gamma")
def logistic_effects():
    u = pm.Normal("u", 0, tau=pm.Gamma("tau", 2, 1), shape=6)
    pm.Binomial("y", 8, logit_p=pm.StudentT("a", 4) + pm.Normal("b") * X + u, observed=COUNTS)


@entry(mu="Normal", s=None, theta=None)
def poisson_effects():
    theta = pm.Normal("theta", pm.Normal("mu"), pm.HalfNormal("s"), shape=6)
    pm.Poisson("y", pt.exp(theta), observed=COUNTS)


@entry(a=None, s=None, z=None)
def scaled_poisson_effects():
    effects = pm.HalfNormal("s") * pm.Normal("z", shape=6)
    pm.Poisson("y", pt.exp(pm.Normal("a") + effects), observed=COUNTS)


@entry(level="MvNormal", tau="Gamma")
def random_walk():
    sd, first = pm.Gamma("tau", 2, 1) ** -0.5, pm.Normal.dist(0, 2)
    level = pm.GaussianRandomWalk("level", sigma=sd, init_dist=first, steps=5)
    pm.Normal("y", level, 1, observed=Y)


@entry(a="Normal", b=None, s=None)
def curve():
    mean = pm.Normal("a", 1, 1) * pt.exp(pm.Normal("b", 0, 0.5) * X)
    pm.Normal("y", mean, pm.LogNormal("s", 0, 0.5), observed=Y)


@entry(w=None, mu=None)
def summed_mixture():
    mu = pm.Normal("mu", [0, 2], 0.5, shape=2)
    pm.NormalMixture("y", pm.Dirichlet("w", [2.0, 3.0]), mu, 1, observed=Y)


@entry(spread=None, mu="MvNormal")
def lkj():
    sds = pm.LogNormal.dist(0, 0.5, shape=2)
    root, *_ = pm.LKJCholeskyCov("spread", n=2, eta=2, sd_dist=sds, store_in_trace=False)
    pm.MvNormal("y", pm.Normal("mu", shape=2), chol=root, observed=PAIRS)


@entry(a="Normal", effect=None)
def zero_sum():
    pm.Normal("y", pm.Normal("a") + pm.ZeroSumNormal("effect", shape=3)[GROUP], 1, observed=Y)


@entry(level=None, s=None)
def volatility():
    first = pm.Normal.dist(0, 1)
    level = pm.GaussianRandomWalk("level", sigma=pm.HalfNormal("s"), init_dist=first, steps=5)
    pm.Normal("y", 0, pt.exp(level / 2), observed=Y)


@entry(b=None)
def softmax_regression():
    slopes = pm.Normal("b", [0.5, 0, -0.5])
    pm.Categorical("y", logit_p=X[:, None] * slopes, observed=GROUP)


@entry(k=None, mu=None, rate="Gamma")
def unknown_operation():
    k, mu = pm.Bernoulli("k", 0.3), pm.HalfNormal("mu")
    pm.Potential("bump", -(pt.arccosh(1 + (mu - k) ** 2) ** 2))
    pm.Poisson("y", pm.Gamma("rate", 2, 1) * (1 + k), observed=COUNTS)


@entry(a=None, b=None, p="Beta")
def hierarchical_beta():
    p = pm.Beta("p", pm.Gamma("a", 3, 1), pm.Gamma("b", 4, 1), shape=6)
    pm.Binomial("y", 8, p, observed=COUNTS)


@entry(a=None, b="Gamma", rates="Gamma")
def hierarchical_gamma():
    rates = pm.Gamma("rates", pm.Gamma("a", 4, 2), pm.Gamma("b", 3, 2), shape=6)
    pm.Poisson("y", rates * (1 + X**2), observed=COUNTS)


@entry(a=None, p="Dirichlet")
def hierarchical_dirichlet():
    p = pm.Dirichlet("p", pm.Gamma("a", 5, 2, shape=3), shape=(2, 3))
    pm.Multinomial("y", [7, 11], p, observed=COUNTS.reshape(2, 3))


@entry(rate="Gamma")
def censored_exponential():
    pm.Censored(
        "y", pm.Exponential.dist(pm.Gamma("rate", 2, 1)), None, 5, observed=COUNTS.clip(1, 5)
    )


@entry(a=None, b=None)
def censored_gamma():
    law = pm.Gamma.dist(pm.Gamma("a", 4, 2), pm.Gamma("b", 3, 3))
    pm.Censored("y", law, None, 5, observed=COUNTS.clip(1, 5))


@entry(mu=None, kappa=None)
def angles():
    pm.VonMises("y", pm.VonMises("mu", 1, 1), pm.Gamma("kappa", 3, 1), observed=Y)


@entry(level=None, s=None)
def long_volatility():
    first, s = pm.Normal.dist(0, 1), pm.Gamma("s", 4, 20)
    level = pm.GaussianRandomWalk("level", sigma=s, init_dist=first, steps=83)
    pm.Normal("y", 0, pt.exp(level / 2), observed=np.repeat(Y, 14))


@entry(spread=None, z="MvNormal")
def correlated_slopes():
    sds = pm.LogNormal.dist(0, 0.5, shape=2)
    root, *_ = pm.LKJCholeskyCov("spread", n=2, eta=2, sd_dist=sds, store_in_trace=False)
    u = root @ pm.Normal("z", shape=(2, 3))
    pm.Normal("y", u[0, GROUP] + u[1, GROUP] * X, 0.7, observed=Y)


@entry(length=None, noise=None)
def gaussian_process():
    kernel = pm.gp.cov.Matern52(1, pm.Gamma("length", 3, 2))
    pm.gp.Marginal(cov_func=kernel).marginal_likelihood("y", X[:, None], Y, pm.Gamma("noise", 3, 4))


@entry(length=None, f_rotated_=None)
def latent_process():
    f = pm.gp.Latent(cov_func=pm.gp.cov.Matern32(1, pm.Gamma("length", 3, 4))).prior(
        "f", X[:, None]
    )
    pm.Poisson("y", pt.exp(f), observed=COUNTS)


@entry(rho=None)
def unknown_precision():
    neighbours = np.eye(6, k=1) + np.eye(6, k=-1)
    pm.MvNormal("y", 0 * Y, tau=2.5 * np.eye(6) - pm.Beta("rho", 2, 2) * neighbours, observed=Y)


@entry(alpha=None, f="MvNormal")
def sparse_car():
    neighbours = sparse.csr_matrix(np.eye(6, k=1) + np.eye(6, k=-1))
    pm.Normal("y", pm.CAR("f", np.zeros(6), neighbours, pm.Beta("alpha", 2, 2), 1.0), observed=Y)


def scan(*arguments, **options):
    return pytensor.scan(*arguments, **options, return_updates=False)


@entry(a=None, b=None)
def garch():
    a = pm.Beta("a", 2, 3)
    pm.GARCH11("y", 0.5, a, pm.Uniform("b", 0, 1 - a), initial_vol=1.0, observed=Y)


@entry(a=None, first=None)
def two_lags():
    def step(x, two_back, one_back, a):
        new = pt.tanh(a * one_back - 0.3 * two_back + x)
        return new, new * one_back

    first = {"initial": pm.Normal("first", shape=2), "taps": [-2, -1]}
    path, product = scan(step, [pt.as_tensor(X)], [first, None], [pm.Normal("a")])
    pm.Normal("y", path + product, observed=Y)


@entry(moves=None, mu=None)
def forward_algorithm():
    moves, mu = pm.Dirichlet("moves", [[3.0, 1], [2, 3]]), pm.Normal("mu", [0, 2], 0.5)
    seen = pm.logp(pm.Normal.dist(mu), Y[:, None])

    def step(new, earlier, moves):
        return new + pt.logsumexp(earlier[:, None] + pt.log(moves), axis=0)

    pm.Potential("all", pt.logsumexp(scan(step, [seen[1:]], [seen[0]], [moves])[-1]))


@entry(rate=None)
def learning():
    def step(choice, reward, values, rate):
        return pt.set_subtensor(values[choice], values[choice] + rate * (reward - values[choice]))

    given = [pt.as_tensor(GROUP), pt.as_tensor(X)]
    values = scan(step, given, [pt.as_tensor(np.zeros(3))], [pm.Beta("rate", 2, 2)])
    pm.Normal("y", values[:, 0] - values[:, 2], observed=Y)


@entry(v=None, decay=None)
def products_and_convolution():
    carried = pt.signal.convolve1d(X, pm.Beta("decay", 2, 2) ** np.arange(3))[:6]
    pm.Normal("y", pt.cumprod(pm.Normal("v", 1, 0.5, shape=6)) + carried, observed=Y)


# Near misses: each looks conjugate at most points, or in all but one place.


@entry(mu=None)
def absolute():
    pm.Normal("y", abs(pm.Normal("mu", 0.5, 1)), 3, observed=Y)


@entry(mu=None)
def far_switch():
    mu = pm.Normal("mu", 0, 2)
    pm.Normal("y", pt.switch(mu > 2.5, mu - 2, mu), 2, observed=Y)


@entry(mu=None)
def far_clip():
    pm.Normal("y", pt.clip(pm.Normal("mu", 0, 2), -9, 2), 2, observed=Y)


@entry(tau=None)
def used_twice():
    tau = pm.Gamma("tau", 3, 2)
    pm.Normal("y", tau, tau=tau, observed=Y)


@entry(mu="Normal")
def twice_but_linear():
    mu = pm.Normal("mu", 1, 1)
    pm.Normal("y", mu + mu * X, 2, observed=Y)


@entry(b=None)
def product_of_elements():
    b = pm.Normal("b", 1, 0.6, shape=2)
    pm.Normal("y", b[0] * b[1] * X, 2, observed=Y)


@entry(mu=None, tau="Gamma")
def potential():
    mu, tau = pm.Normal("mu", 0, 1), pm.Gamma("tau", 2, 1)
    pm.Potential("quartic", -(mu**4))
    pm.Potential("tilt", -3 * tau)
    pm.Normal("y", mu, tau=tau, observed=Y)


@entry(a=None, b=None)
def constraint():
    a, b = pm.Normal("a", 1, 1, initval=-1), pm.Normal("b", 0, 1, initval=1)
    pm.Potential("order", pt.switch(a < b, 0, -np.inf))


@entry(mu=None)
def ordered():
    mu = pm.Normal("mu", 1, 1, shape=3, transform=transforms.ordered, initval=[0, 1, 2])
    pm.Normal("y", mu[GROUP], 2, observed=Y)


@entry(mu="Normal", tau="Gamma", y_unobserved="Normal")
def missing_data():
    data = np.where([0, 1, 0, 0, 1, 0], np.nan, Y)
    pm.Normal("y", pm.Normal("mu") * X, tau=pm.Gamma("tau", 3, 2), observed=data)


@entry(mu=None)
def truncated_data():
    pm.TruncatedNormal("y", pm.Normal("mu"), 2, lower=-0.5, observed=Y)


@entry(top=None, x=None)
def moving_bound():
    x = pm.Uniform("x", 0, pm.Gamma("top", 4, 2))
    pm.Normal("y", x, 2, observed=Y)


@entry(rate=None)
def shifted_rate():
    pm.Poisson("y", pm.Gamma("rate", 2, 1) + 0.5, observed=COUNTS)
