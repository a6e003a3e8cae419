"""Models on simulated data, each in PyMC and in the BUGS language."""

# ruff: noqa: C408

from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import expit

MODELS = {}


@dataclass
class Case:
    """`bugs` names its variables as PyMC does. Its indices count from 1."""

    model: pm.Model
    bugs: str | None
    data: dict
    inits: dict


def case(declare):
    def build(**sizes):
        with pm.Model() as model:
            bugs, data, *inits = declare(np.random.default_rng(1), **sizes) or (None, {})
        return Case(model, bugs, data, inits[0] if inits else {})

    MODELS[declare.__name__.replace("_", " ")] = build
    return build


def vague(name):
    return pm.Gamma(name, 1e-3, 1e-3)


def each(count, body, index="i"):
    return f"for ({index} in 1:{count}) {{ {body} }}\n"


def correlated(rng, n, p):
    return 0.7 * rng.normal(size=(n, p)) + 0.7 * rng.normal(size=(n, 1))


@case
def growth_curves(rng, n=30):
    x = np.array([-14.0, -7, 0, 7, 14])
    y = rng.normal(rng.normal(240, 14, (n, 1)) + rng.normal(6, 0.5, (n, 1)) * x, 6)
    a = pm.Normal("a", pm.Normal("a0", 0, 100), tau=vague("ta"), shape=n)
    b = pm.Normal("b", pm.Normal("b0", 0, 100), tau=vague("tb"), shape=n)
    pm.Normal("y", a[:, None] + b[:, None] * x, tau=vague("t"), observed=y)
    rows = each(5, "y[i, j] ~ dnorm(a[i] + b[i] * x[j], t)", "j")
    bugs = each(n, f"a[i] ~ dnorm(a0, ta); b[i] ~ dnorm(b0, tb); {rows}")
    bugs += "a0 ~ dnorm(0, 1e-4); b0 ~ dnorm(0, 1e-4);"
    return bugs + "".join(f"{t} ~ dgamma(1e-3, 1e-3);" for t in ("ta", "tb", "t")), dict(x=x, y=y)


@case
def poisson_gamma(rng, n=10):
    t = rng.lognormal(2.5, 1.5, n)
    y = rng.poisson(rng.gamma(0.8, 1, n) * t)
    theta = pm.Gamma("theta", pm.Exponential("a", 1), pm.Gamma("b", 0.1, 1), shape=n)
    pm.Poisson("y", theta * t, observed=y)
    bugs = each(n, "theta[i] ~ dgamma(a, b); y[i] ~ dpois(theta[i] * t[i])")
    return bugs + "a ~ dexp(1); b ~ dgamma(0.1, 1)", dict(t=t, y=y)


@case
def variance_components(rng, n=6):
    y = rng.normal(rng.normal(1500, 50, (n, 1)), 50, (n, 5))
    mu = pm.Normal("mu", pm.Normal("m", 0, 1e5), tau=vague("tb"), shape=n)
    pm.Normal("y", mu[:, None], tau=vague("tw"), observed=y)
    bugs = each(n, "mu[i] ~ dnorm(m, tb);" + each(5, "y[i, j] ~ dnorm(mu[i], tw)", "j"))
    return bugs + "m ~ dnorm(0, 1e-10); tb ~ dgamma(1e-3, 1e-3); tw ~ dgamma(1e-3, 1e-3)", dict(y=y)


@case
def overdispersed_binomial(rng, n=21):
    u, v, trials = np.arange(n) % 2, np.arange(n) // 11, rng.integers(5, 80, n)
    y = rng.binomial(trials, expit(-0.5 + 1.3 * u - 0.8 * u * v + rng.normal(0, 0.3, n)))
    a = [pm.Normal(f"a{k}", 0, 1000) for k in range(4)]
    b = pm.Normal("b", 0, tau=vague("t"), shape=n)
    pm.Binomial("y", trials, logit_p=a[0] + a[1] * u + a[2] * v + a[3] * u * v + b, observed=y)
    line = "logit(p[i]) <- a0 + a1 * u[i] + a2 * v[i] + a3 * u[i] * v[i] + b[i]"
    bugs = each(n, f"b[i] ~ dnorm(0, t); {line}; y[i] ~ dbin(p[i], n[i])")
    bugs += "".join(f"a{k} ~ dnorm(0, 1e-6);" for k in range(4)) + "t ~ dgamma(1e-3, 1e-3)"
    return bugs, dict(u=u, v=v, n=trials, y=y)


@case
def regression(rng, n=1000, p=10):
    x = correlated(rng, n, p)
    y = rng.normal(x @ rng.normal(size=p))
    pm.Normal("y", x @ pm.Normal("b", 0, 10, shape=p), tau=pm.Gamma("t", 1, 1), observed=y)
    bugs = "m <- x %*% b;" + each(n, "y[i] ~ dnorm(m[i], t)") + each(p, "b[i] ~ dnorm(0, 0.01)")
    return bugs + "t ~ dgamma(1, 1)", dict(x=x, y=y)


@case
def mixture(rng, n=500):
    centres = np.array([-3.0, 0, 4])
    y = rng.normal(rng.choice(centres, n, p=[0.3, 0.3, 0.4]))
    z = pm.Categorical("z", pm.Dirichlet("w", np.ones(3)), shape=n)
    pm.Normal("y", pm.Normal("mu", centres, 1)[z], tau=pm.Gamma("t", 1, 1), observed=y)
    bugs = each(n, "z[i] ~ dcat(w); y[i] ~ dnorm(mu[z[i]], t)") + each(3, "mu[i] ~ dnorm(c[i], 1)")
    return bugs + "w ~ ddirch(one); t ~ dgamma(1, 1)", dict(y=y, c=centres, one=np.ones(3))


@case
def logistic_effects(rng, n=1000, groups=50):
    x, g = rng.normal(size=(n, 3)), rng.integers(groups, size=n)
    y = rng.binomial(1, expit(x @ [1, -0.5, 0.2] - 0.4 + rng.normal(0, 0.8, groups)[g]))
    u = pm.Normal("u", 0, pm.HalfNormal("s", 2), shape=groups)
    line = pm.Normal("a", 0, 5) + x @ pm.Normal("b", 0, 5, shape=3) + u[g]
    pm.Bernoulli("y", logit_p=line, observed=y)
    bugs = each(n, "logit(p[i]) <- a + inprod(x[i, ], b) + u[g[i]]; y[i] ~ dbern(p[i])")
    bugs += each(groups, "u[i] ~ dnorm(0, s^-2)") + each(3, "b[i] ~ dnorm(0, 0.04)")
    return bugs + "a ~ dnorm(0, 0.04); s ~ dnorm(0, 0.25) T(0,)", dict(x=x, g=g + 1, y=y)


@case
def poisson_effects(rng, n=240, groups=60):
    g, x = np.arange(n) % groups, rng.normal(1, 1, n)
    treated = g % 2
    y = rng.poisson(np.exp(1.2 + 0.3 * x - 0.4 * treated + rng.normal(0, 0.5, groups)[g]))
    u = pm.HalfNormal("s", 1) * pm.Normal("z", shape=groups)
    a, b, c = (pm.Normal(name, 0, 10) for name in "abc")
    pm.Poisson("y", pt.exp(a + b * x + c * treated + u[g]), observed=y)
    bugs = each(n, "log(m[i]) <- a + b * x[i] + c * t[i] + s * z[g[i]]; y[i] ~ dpois(m[i])")
    bugs += each(groups, "z[i] ~ dnorm(0, 1)") + "".join(f"{k} ~ dnorm(0, 0.01);" for k in "abc")
    return bugs + "s ~ dnorm(0, 1) T(0,)", dict(x=x, t=treated, g=g + 1, y=y)


@case
def nonlinear_curve(rng, n=27):
    x = np.sort(rng.uniform(1, 30, n))
    y = rng.normal(2.65 - 0.97 * 0.87**x, 0.1)
    a, b, g = pm.Normal("a", 0, 100), pm.Normal("b", 0, 100), pm.Uniform("g", 0.5, 1)
    pm.Normal("y", a - b * g**x, tau=vague("t"), observed=y)
    bugs = each(n, "y[i] ~ dnorm(a - b * g^x[i], t)") + "a ~ dnorm(0, 1e-4); b ~ dnorm(0, 1e-4);"
    return bugs + "g ~ dunif(0.5, 1); t ~ dgamma(1e-3, 1e-3)", dict(x=x, y=y)


@case
def latent_indicators(rng, n=200):
    y = rng.binomial(5, 0.35 * rng.binomial(1, 0.6, n))
    z = pm.Bernoulli("z", pm.Beta("psi", 1, 1), shape=n, initval=np.ones(n, int))
    pm.Binomial("y", 5, z * pm.Beta("p", 1, 1), observed=y)
    bugs = each(n, "z[i] ~ dbern(psi); y[i] ~ dbin(z[i] * p, 5)")
    return bugs + "psi ~ dbeta(1, 1); p ~ dbeta(1, 1)", dict(y=y), dict(z=np.ones(n))


@case
def eight_schools(rng):
    sd = rng.uniform(9, 18, 8)
    y = rng.normal(8, np.hypot(sd, 4))
    theta = pm.Normal("mu", 0, 5) + pm.HalfCauchy("s", 5) * pm.Normal("z", shape=8)
    pm.Normal("y", theta, sd, observed=y)
    bugs = each(8, "z[i] ~ dnorm(0, 1); y[i] ~ dnorm(mu + s * z[i], sd[i]^-2)")
    return bugs + "mu ~ dnorm(0, 0.04); s ~ dt(0, 0.04, 1) T(0,)", dict(y=y, sd=sd)


@case
def logistic_regression(rng, n=1000, p=10):
    x = correlated(rng, n, p)
    y = rng.binomial(1, expit(x @ rng.normal(0, 0.5, p)))
    pm.Bernoulli("y", logit_p=x @ pm.Normal("b", 0, 5, shape=p), observed=y)
    bugs = each(n, "logit(p[i]) <- inprod(x[i, ], b); y[i] ~ dbern(p[i])")
    return bugs + each(p, "b[i] ~ dnorm(0, 0.04)"), dict(x=x, y=y)


@case
def change_point(rng, n=110):
    y = rng.poisson(np.where(np.arange(n) < 40, 3, 1))
    k, a, b = pm.DiscreteUniform("k", 1, n), pm.Exponential("a", 1), pm.Exponential("b", 1)
    pm.Poisson("y", pt.switch(np.arange(1, n + 1) <= k, a, b), observed=y)
    bugs = each(n, "y[i] ~ dpois(ifelse(i <= k, a, b))") + "k ~ dcat(one); a ~ dexp(1); b ~ dexp(1)"
    return bugs, dict(y=y, one=np.ones(n))


@case
def robust_regression(rng, n=200, p=4):
    x = correlated(rng, n, p)
    y = x @ rng.normal(size=p) + rng.standard_t(4, n)
    nu, s = pm.Gamma("nu", 2, 0.1), pm.HalfNormal("s", 5)
    pm.StudentT("y", nu, mu=x @ pm.Normal("b", 0, 10, shape=p), sigma=s, observed=y)
    bugs = each(n, "y[i] ~ dt(inprod(x[i, ], b), s^-2, nu)") + each(p, "b[i] ~ dnorm(0, 0.01)")
    return bugs + "nu ~ dgamma(2, 0.1); s ~ dnorm(0, 0.04) T(0,)", dict(x=x, y=y)


@case
def beta_binomial(rng, n=70):
    trials = rng.integers(10, 50, n)
    y = rng.binomial(trials, rng.beta(2.4, 14, n))
    p = pm.Beta("p", pm.Exponential("a", 0.1), pm.Exponential("b", 0.05), shape=n)
    pm.Binomial("y", trials, p, observed=y)
    bugs = each(n, "p[i] ~ dbeta(a, b); y[i] ~ dbin(p[i], n[i])") + "a ~ dexp(0.1); b ~ dexp(0.05)"
    return bugs, dict(n=trials, y=y)


@case
def item_response(rng, people=150, items=15):
    y = rng.binomial(1, expit(rng.normal(size=(people, 1)) - rng.normal(size=items)))
    ability = pm.Normal("a", 0, pm.HalfNormal("s", 2), shape=people)
    pm.Bernoulli("y", logit_p=ability[:, None] - pm.Normal("d", 0, 3, shape=items), observed=y)
    rows = each(items, "logit(p[i, j]) <- a[i] - d[j]; y[i, j] ~ dbern(p[i, j])", "j")
    bugs = each(people, f"a[i] ~ dnorm(0, s^-2); {rows}") + each(items, "d[i] ~ dnorm(0, 1 / 9)")
    return bugs + "s ~ dnorm(0, 0.25) T(0,)", dict(y=y)


@case
def local_level(rng, n=200):
    y = rng.normal(np.cumsum(rng.normal(0, 0.3, n)))
    step, noise = pm.HalfNormal("step", 1), pm.HalfNormal("noise", 2)
    level = pm.GaussianRandomWalk("x", 0, step, init_dist=pm.Normal.dist(0, 10), steps=n - 1)
    pm.Normal("y", level, noise, observed=y)
    bugs = "x[1] ~ dnorm(0, 0.01);" + each(n - 1, "x[i + 1] ~ dnorm(x[i], step^-2)")
    bugs += each(n, "y[i] ~ dnorm(x[i], noise^-2)")
    return bugs + "step ~ dnorm(0, 1) T(0,); noise ~ dnorm(0, 0.25) T(0,)", dict(y=y)


@case
def weibull_regression(rng, n=150):
    x = rng.normal(size=n)
    y = rng.weibull(1.6, n) * np.exp(1 + 0.5 * x)
    scale = pt.exp(pm.Normal("a", 0, 10) + pm.Normal("b", 0, 10) * x)
    pm.Weibull("y", pm.Gamma("k", 1, 0.1), scale, observed=y)
    bugs = each(n, "y[i] ~ dweib(k, exp(-k * (a + b * x[i])))")
    return (
        bugs + "a ~ dnorm(0, 0.01); b ~ dnorm(0, 0.01); k ~ dgamma(1, 0.1)",
        dict(x=x, y=y),
        {"k": 1},
    )


@case
def variable_selection(rng, n=100, p=10):
    x = rng.normal(size=(n, p))
    y = rng.normal(x[:, :3] @ [1, 0.5, 0.25])
    slopes = pm.Bernoulli("z", 0.3, shape=p) * pm.Normal("b", shape=p)
    pm.Normal("y", x @ slopes, tau=pm.Gamma("t", 1, 1), observed=y)
    bugs = each(p, "z[i] ~ dbern(0.3); b[i] ~ dnorm(0, 1)") + "m <- x %*% (z * b);"
    return bugs + each(n, "y[i] ~ dnorm(m[i], t)") + "t ~ dgamma(1, 1)", dict(x=x, y=y)


@case
def negative_binomial(rng, n=300):
    x = rng.normal(size=(n, 2))
    y = rng.negative_binomial(3, 3 / (3 + np.exp(1 + x @ [0.5, -0.3])))
    mean = pt.exp(pm.Normal("a", 0, 5) + x @ pm.Normal("b", 0, 5, shape=2))
    pm.NegativeBinomial("y", mu=mean, alpha=pm.Exponential("r", 0.1), observed=y)
    bugs = each(n, "y[i] ~ dnegbin(r / (r + exp(a + inprod(x[i, ], b))), r)")
    bugs += each(2, "b[i] ~ dnorm(0, 0.04)") + "a ~ dnorm(0, 0.04); r ~ dexp(0.1)"
    return bugs, dict(x=x, y=y)


# These have no BUGS version here, so nutpie is their only peer.


@case
def stochastic_volatility(rng, n=200):
    y = rng.normal(0, np.exp(np.cumsum(rng.normal(0, 0.15, n)) / 2))
    first, step = pm.Normal.dist(0, 2), pm.Exponential("s", 5)
    level = pm.GaussianRandomWalk("h", sigma=step, init_dist=first, steps=n - 1)
    pm.Normal("y", 0, pt.exp(level / 2), observed=y)


@case
def ordinal_regression(rng, n=300):
    x = rng.normal(size=(n, 2))
    y = np.digitize(x @ [1, -0.5] + rng.logistic(size=n), [-1, 0, 1.5])
    cuts = pm.Normal("c", [-1, 0, 1], 2, transform=pm.distributions.transforms.ordered)
    pm.OrderedLogistic("y", x @ pm.Normal("b", 0, 3, shape=2), cuts, observed=y, compute_p=False)


@case
def crossed_effects(rng, n=600):
    i, j, x = rng.integers(40, size=n), rng.integers(25, size=n), rng.normal(5, 1, n)
    y = rng.normal(rng.normal(size=40)[i] + rng.normal(0, 0.5, 25)[j] + 0.3 * x)
    u = pm.Normal("u", 0, pm.HalfNormal("su", 2), shape=40)
    v = pm.Normal("v", 0, pm.HalfNormal("sv", 2), shape=25)
    line = pm.Normal("a", 0, 10) + pm.Normal("b", 0, 10) * x + u[i] + v[j]
    pm.Normal("y", line, pm.HalfNormal("s", 2), observed=y)


@case
def correlated_slopes(rng, n=18):
    g, x = np.repeat(np.arange(n), 10), np.tile(np.arange(10.0), n)
    y = rng.normal(rng.normal(250, 25, n)[g] + rng.normal(10, 6, n)[g] * x, 25)
    sds = pm.HalfNormal.dist(30, shape=2)
    root, *_ = pm.LKJCholeskyCov("L", n=2, eta=2, sd_dist=sds, store_in_trace=False)
    u = root @ pm.Normal("z", shape=(2, n))
    line = pm.Normal("a", 250, 100) + u[0, g] + (pm.Normal("b", 0, 50) + u[1, g]) * x
    pm.Normal("y", line, pm.HalfNormal("s", 50), observed=y)


@case
def gaussian_process(rng, n=25):
    x = np.linspace(0, 5, n)
    kernel = pm.HalfNormal("e", 2) ** 2 * pm.gp.cov.ExpQuad(1, pm.Gamma("l", 2, 2))
    y, noise = rng.normal(np.sin(2 * x), 0.3), pm.HalfNormal("s", 1)
    pm.gp.Marginal(cov_func=kernel).marginal_likelihood("y", x[:, None], y, noise)
