"""Models of the kind that people bring, each with a right sampler and some wrong ones.

A sampler is a dict of updates, as `gibbs` takes it, and a fault replaces one update. None of them
uses truedraw.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pymc as pm
from scipy import special


@dataclass(frozen=True)
class Case:
    """`faults` are the keys that count as naming the bug, and `culprits` the variables to blame."""

    model: Callable
    updates: dict
    init: dict
    sweeps: int
    thin: int = 1
    culprits: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()
    saved: Callable = dict

    def sample(self, rng, scale=1):
        chains = []
        for _ in range(4):
            state, rows = dict(self.init), []
            for sweep in range(-200, int(self.sweeps * scale)):
                for key, update in self.updates.items():
                    new = update(rng, state)
                    state |= zip(key, new, strict=True) if isinstance(key, tuple) else {key: new}
                if sweep >= 0 and sweep % self.thin == 0:
                    rows.append(dict(state))
            chains.append(rows)
        names = [x for key in self.updates for x in (key if isinstance(key, tuple) else [key])]
        return self.saved(
            {x: np.array([[row[x] for row in rows] for rows in chains]) for x in names}
        )

    def wrong(self, key, update, *faults, culprits=None, **changes):
        updates = self.updates | {key: update}
        return replace(self, updates=updates, culprits=culprits or (key,), faults=faults, **changes)


RIGHT, WRONG = {}, {}


def family(build):
    right, wrong = build(np.random.default_rng(list(build.__name__.encode())))
    title = build.__name__.replace("_", " ")
    RIGHT[title] = right
    WRONG.update({f"{title}: {name}": case for name, case in wrong.items()})


def normal(rng, linear, precision):
    return rng.normal(linear / precision, precision**-0.5)


def gamma(rng, shape, rate):
    return rng.gamma(shape, 1 / rate)


def accepts(rng, log_ratio):
    return np.log(rng.random(np.shape(log_ratio))) < log_ratio


@family
def hierarchical(rng):
    y = rng.normal(rng.normal(2, 1, (8, 1)), 1, (8, 3))

    @cache
    def model():
        with pm.Model() as declared:
            mu, tau, lam = pm.Normal("mu", 0, 1), pm.Gamma("tau", 2, 2), pm.Gamma("lam", 2, 3)
            theta = pm.Normal("theta", mu, tau=tau, shape=8)
            pm.Normal("y", theta[:, None], tau=lam, observed=y)
        return declared

    def theta(power=0.5):
        def update(rng, s):
            precision = s["tau"] + 3 * s["lam"]
            mean = (s["tau"] * s["mu"] + s["lam"] * y.sum(axis=1)) / precision
            return rng.normal(mean, precision**-power)

        return update

    def theta_without_size(rng, s):
        precision = s["tau"] + 3 * s["lam"]
        mean = (s["tau"] * s["mu"] + s["lam"] * y.sum(axis=1)) / precision
        return mean + rng.normal() / precision**0.5

    def mu(prior=1):
        return lambda rng, s: normal(rng, s["tau"] * s["theta"].sum(), prior + 8 * s["tau"])

    def tau(shape=6, half=2, source="theta"):
        return lambda rng, s: gamma(rng, shape, 2 + ((s[source] - s["mu"]) ** 2).sum() / half)

    def lam(prior=3):
        return lambda rng, s: gamma(rng, 14, prior + ((y - s["theta"][:, None]) ** 2).sum() / 2)

    updates = {"theta": theta(), "mu": mu(), "tau": tau(), "lam": lam()}
    right = Case(model, updates, {"theta": y[:, 0], "mu": 0.0, "tau": 1.0, "lam": 1.0}, 1800)
    stale = replace(right, updates={"old": lambda _, s: s["theta"]} | updates)
    return right, {
        "variance for sd": right.wrong("theta", theta(1), "variance-sd"),
        "prior left out": right.wrong("mu", mu(0), "prior-term"),
        "shape off by a half": right.wrong("tau", tau(6.5), "shape"),
        "squares not halved": right.wrong("tau", tau(half=1), "factor-two"),
        "prior rate left out": right.wrong("lam", lam(0), "prior-term"),
        "one random number": right.wrong("theta", theta_without_size, "shared-noise"),
        "stale theta": stale.wrong("tau", tau(source="old"), "stale-values"),
        "thinned, prior left out": right.wrong("mu", mu(0), "prior-term", thin=3, sweeps=3600),
        "variance saved": right.wrong(
            "tau", tau(), "wrong-column", saved=lambda d: d | {"tau": 1 / d["tau"]}
        ),
    }


@family
def regression(rng):
    x = np.column_stack([np.ones(15), rng.normal(size=(15, 2)) + rng.normal(1, 1, (15, 1))])
    y, prior_mean = x @ [1, 2, -1] + rng.normal(0, 1.5, 15), np.array([-1.0, 0, 1])

    @cache
    def model():
        with pm.Model() as declared:
            beta = pm.Normal("beta", prior_mean, 1.5)
            pm.Normal("y", x @ beta, pm.InverseGamma("sigma2", 3, 4) ** 0.5, observed=y)
        return declared

    def beta(transposed=False, mean=prior_mean):
        def update(rng, s):
            covariance = np.linalg.inv(x.T @ x / s["sigma2"] + np.eye(3) / 2.25)
            root = np.linalg.cholesky(covariance)
            centre = covariance @ (x.T @ y / s["sigma2"] + mean / 2.25)
            return centre + (root.T if transposed else root) @ rng.normal(size=3)

        return update

    def sigma2(shape=10.5, power=1):
        return lambda rng, s: (
            1 / gamma(rng, shape, (4 + ((y - x @ s["beta"]) ** 2).sum() / 2) ** power)
        )

    right = Case(
        model, {"beta": beta(), "sigma2": sigma2()}, {"beta": prior_mean, "sigma2": 1.0}, 1400
    )
    return right, {
        "Cholesky transposed": right.wrong("beta", beta(True), "cholesky"),
        "prior mean left out": right.wrong("beta", beta(mean=0), "prior-term"),
        "n for n/2": right.wrong("sigma2", sigma2(18), "factor-two", "shape"),
        "rate for scale": right.wrong("sigma2", sigma2(power=-1), "rate-scale"),
    }


@family
def joint_walk(rng):
    x = rng.normal(size=12)
    y = 1 + 2 * x + rng.normal(size=12)
    y[-1] += 2

    @cache
    def model():
        with pm.Model() as declared:
            line = pm.Normal("a", -1, 1) + pm.Normal("b", 0, 1) * x
            pm.Normal("y", line, pm.HalfNormal("sigma", 1), observed=y)
        return declared

    def walk(jacobian=1, prior=1, likelihood=1, rows=12):
        def height(a, b, sigma):
            fit = -rows * np.log(sigma) - ((y - a - b * x)[:rows] ** 2).sum() / 2 / sigma**2
            return (
                likelihood * fit
                - ((a + 1) ** 2 + prior * b * b + sigma**2) / 2
                + jacobian * np.log(sigma)
            )

        def update(rng, s):
            old, z = (s["a"], s["b"], s["sigma"]), rng.normal(size=3)
            new = old[0] + 0.5 * z[0], old[1] + 0.5 * z[1], old[2] * np.exp(0.27 * z[2])
            return new if accepts(rng, height(*new) - height(*old)) else old

        return update

    key = "a", "b", "sigma"
    right = Case(model, {key: walk()}, {"a": 0.0, "b": 1.0, "sigma": 1.0}, 14_000)
    return right, {
        "Jacobian left out": right.wrong(key, walk(jacobian=0), "jacobian", culprits=("sigma",)),
        "prior left out": right.wrong(key, walk(prior=0), "prior-term", culprits=("b",)),
        "likelihood doubled": right.wrong(key, walk(likelihood=2), "factor-two", culprits=key),
        "last row lost": right.wrong(key, walk(rows=11), "observation", culprits=key),
    }


@family
def probit(rng):
    x = np.column_stack([np.ones(25), rng.normal(size=25)])
    y = (x @ [0.5, 1] + rng.normal(size=25) > 0).astype(int)

    @cache
    def model():
        with pm.Model() as declared:
            pm.Bernoulli("y", pm.math.invprobit(x @ pm.Normal("beta", 0, 0.7, shape=2)), observed=y)
        return declared

    def latent(rng, s):
        mean, sign = x @ s["beta"], 2 * y - 1
        return mean - sign * special.ndtri(rng.random(25) * special.ndtr(sign * mean))

    def beta(prior=1 / 0.49):
        covariance = np.linalg.inv(x.T @ x + prior * np.eye(2))
        root = np.linalg.cholesky(covariance)
        return lambda rng, s: covariance @ x.T @ s["z"] + root @ rng.normal(size=2)

    right = Case(model, {"z": latent, "beta": beta()}, {"beta": np.zeros(2)}, 3000)
    return right, {
        "prior left out": right.wrong("beta", beta(0), "prior-term"),
        "prior variance for precision": right.wrong(
            "beta", beta(0.49), "variance-sd", "prior-term"
        ),
    }


@family
def mixture(rng):
    y, prior_mean = rng.normal(np.where(rng.random(30) < 0.3, -2, 2)), np.array([-2.5, 3])

    @cache
    def model():
        with pm.Model() as declared:
            z = pm.Categorical("z", pm.Dirichlet("w", [4.0, 2]), shape=30)
            pm.Normal("y", pm.Normal("mu", prior_mean, 0.7)[z], 1, observed=y)
        return declared

    def z(half=2, weighted=1):
        def update(rng, s):
            logs = weighted * np.log(s["w"]) - (y[:, None] - s["mu"]) ** 2 / half
            return (rng.random(30) < special.expit(logs[:, 1] - logs[:, 0])).astype(int)

        return update

    def mu(prior=1 / 0.49):
        return lambda rng, s: normal(
            rng,
            prior * prior_mean + np.bincount(s["z"], y, 2),
            prior + np.bincount(s["z"], minlength=2),
        )

    def w(prior=(4, 2)):
        return lambda rng, s: rng.dirichlet(prior + np.bincount(s["z"], minlength=2))

    init = {"z": (y > 0).astype(int), "mu": prior_mean, "w": np.array([0.5, 0.5])}
    right = Case(model, {"z": z(), "mu": mu(), "w": w()}, init, 1600)
    return right, {
        "exponent not halved": right.wrong("z", z(half=1), "factor-two"),
        "weights left out": right.wrong("z", z(weighted=0), "prior-term"),
        "prior of the means left out": right.wrong("mu", mu(1e-9), "prior-term"),
        "flat prior on the weights": right.wrong("w", w((1, 1)), "prior-term"),
    }


@family
def change_point(rng):
    counts = rng.poisson(np.where(np.arange(30) < 12, 4, 1.2))
    before, k = np.append(0, counts.cumsum()), np.arange(1, 30)

    @cache
    def model():
        with pm.Model() as declared:
            early = np.arange(30) < pm.DiscreteUniform("k", 1, 29)
            rate = pm.math.switch(early, pm.Gamma("early", 2, 2), pm.Gamma("late", 3, 1))
            pm.Poisson("counts", rate, observed=counts)
        return declared

    def point(offset=0):
        def update(rng, s):
            logs = before[k] * np.log(s["early"] / s["late"]) - k * (s["early"] - s["late"])
            return min(29, k[(logs + rng.gumbel(size=29)).argmax()] + offset)

        return update

    def early(prior=2):
        return lambda rng, s: gamma(rng, 2 + before[s["k"]], prior + s["k"])

    def late(power=1):
        return lambda rng, s: gamma(rng, 3 + before[-1] - before[s["k"]], (31.0 - s["k"]) ** power)

    updates = {"early": early(), "late": late(), "k": point()}
    right = Case(model, updates, {"k": 15, "early": 1.0, "late": 1.0}, 1600)
    return right, {
        "off by one": right.wrong("k", point(1), "off-by-one"),
        "prior rate left out": right.wrong("early", early(0), "prior-term"),
        "rate for scale": right.wrong("late", late(-1), "rate-scale"),
    }


@family
def poisson_gamma(rng):
    hours = rng.uniform(1, 8, 10)
    failures = rng.poisson(hours * rng.gamma(1.5, 1, 10))

    @cache
    def model():
        with pm.Model() as declared:
            theta = pm.Gamma("theta", pm.Exponential("alpha", 1), pm.Gamma("beta", 2, 1), shape=10)
            pm.Poisson("failures", theta * hours, observed=failures)
        return declared

    def theta(extra=0):
        return lambda rng, s: gamma(rng, s["alpha"] + failures + extra, s["beta"] + hours)

    def beta(count=10):
        return lambda rng, s: gamma(rng, 2 + 10 * s["alpha"], 1 + s["theta"][:count].sum())

    def alpha(hastings=1):
        def update(rng, s):
            old, slope = s["alpha"], np.log(s["beta"] * s["theta"]).sum() - 1
            new = old * rng.lognormal(0, 0.6)
            gain = slope * (new - old) - 10 * (special.gammaln(new) - special.gammaln(old))
            return new if accepts(rng, gain + hastings * np.log(new / old)) else old

        return update

    updates = {"theta": theta(), "beta": beta(), "alpha": alpha()}
    right = Case(model, updates, {"alpha": 1.0, "beta": 1.0}, 14_000)
    return right, {
        "Hastings left out": right.wrong("alpha", alpha(0), "hastings", "jacobian"),
        "shape off by one": right.wrong("theta", theta(1), "shape"),
        "last element lost": right.wrong("beta", beta(9), "observation", "conditional"),
    }


@family
def covariance(rng):
    y = rng.multivariate_normal([1, -1], [[1, 0.7], [0.7, 2]], 10)

    @cache
    def model():
        with pm.Model() as declared:
            precision = pm.Wishart("precision", nu=4, V=np.eye(2) / 4)
            pm.MvNormal("y", pm.Normal("mu", 0, 1, shape=2), tau=precision, observed=y)
        return declared

    def mu(inverted=True):
        def update(rng, s):
            root = np.linalg.cholesky(total := np.eye(2) + 10 * s["precision"])
            noise = np.linalg.solve(root.T if inverted else root, rng.normal(size=2))
            return np.linalg.solve(total, s["precision"] @ y.sum(axis=0)) + noise

        return update

    def precision(df=14, prior=4):
        def update(rng, s):
            scale = np.linalg.inv(prior * np.eye(2) + (y - s["mu"]).T @ (y - s["mu"]))
            z = rng.normal(size=(df, 2)) @ np.linalg.cholesky(scale).T
            return z.T @ z

        return update

    init = {"mu": np.zeros(2), "precision": np.eye(2)}
    right = Case(model, {"mu": mu(), "precision": precision()}, init, 1300)
    return right, {
        "Cholesky not transposed": right.wrong("mu", mu(False), "cholesky"),
        "degrees of freedom": right.wrong("precision", precision(df=10), "shape"),
        "covariance saved": right.wrong(
            "precision",
            precision(),
            "wrong-column",
            saved=lambda d: d | {"precision": np.linalg.inv(d["precision"])},
        ),
    }


@family
def state_space(rng):
    y = rng.normal(size=16).cumsum() + rng.normal(0, 0.7, 16)

    @cache
    def model():
        with pm.Model() as declared:
            q = pm.Gamma("q", 4, 3)
            level = pm.GaussianRandomWalk(
                "level", sigma=q**-0.5, init_dist=pm.Normal.dist(0, 1), steps=15
            )
            pm.Normal("y", level, tau=pm.Gamma("r", 5, 2), observed=y)
        return declared

    links = np.array([1] + [2] * 14 + [1])

    def level(halves=(slice(0, 16, 2), slice(1, 16, 2))):
        def update(rng, s):
            x, precision = s["level"].copy(), s["r"] + s["q"] * links + (np.arange(16) == 0)
            for half in halves:
                beside = np.append(0, x[:-1]) + np.append(x[1:], 0)
                x[half] = normal(rng, (s["r"] * y + s["q"] * beside)[half], precision[half])
            return x

        return update

    def q(shape=11.5):
        return lambda rng, s: gamma(rng, shape, 3 + (np.diff(s["level"]) ** 2).sum() / 2)

    def r(half=2):
        return lambda rng, s: gamma(rng, 13, 2 + ((y - s["level"]) ** 2).sum() / half)

    right = Case(
        model, {"level": level(), "q": q(), "r": r()}, {"level": y, "q": 1.0, "r": 1.0}, 2500
    )
    return right, {
        "all states at once": right.wrong("level", level([slice(16)]), "stale-values"),
        "n for n - 1": right.wrong("q", q(12), "shape"),
        "squares not halved": right.wrong("r", r(1), "factor-two"),
    }


@family
def beta_binomial(rng):
    trials = rng.integers(5, 15, 6)
    hits = rng.binomial(trials, rng.beta(3, 5, 6))

    @cache
    def model():
        with pm.Model() as declared:
            m = pm.Beta("m", 2, 2)
            pm.Binomial("hits", trials, pm.Beta("p", 6 * m, 6 * (1 - m), shape=6), observed=hits)
        return declared

    def p(failures=trials - hits):
        return lambda rng, s: rng.beta(6 * s["m"] + hits, 6 * (1 - s["m"]) + failures)

    def m(jacobian=1):
        def height(m, p):
            prior = (1 + jacobian) * np.log(m * (1 - m))
            return prior + 6 * m * special.logit(p).sum() - 6 * special.betaln(6 * m, 6 * (1 - m))

        def update(rng, s):
            new = special.expit(special.logit(s["m"]) + rng.normal(0, 0.8))
            return new if accepts(rng, height(new, s["p"]) - height(s["m"], s["p"])) else s["m"]

        return update

    right = Case(model, {"p": p(), "m": m()}, {"m": 0.5}, 8000)
    return right, {
        "trials for failures": right.wrong("p", p(trials), "shape"),
        "Jacobian counted twice over": right.wrong("m", m(-1), "jacobian", "hastings"),
    }


@family
def logistic_effects(rng):
    hits = rng.binomial(12, special.expit(rng.normal(0.5, 1, 8)))

    @cache
    def model():
        with pm.Model() as declared:
            b = pm.Normal("b", pm.Normal("mu", -1, 1), tau=pm.Gamma("tau", 3, 2), shape=8)
            pm.Binomial("hits", 12, logit_p=b, observed=hits)
        return declared

    def b(half=2, power=1):
        def update(rng, s):
            def height(b):
                return (
                    hits * b
                    - 12 * np.logaddexp(0, b)
                    - s["tau"] ** power * (b - s["mu"]) ** 2 / half
                )

            new = s["b"] + rng.normal(0, 1.3, 8)
            return np.where(accepts(rng, height(new) - height(s["b"])), new, s["b"])

        return update

    def mu(mean=-1):
        return lambda rng, s: normal(rng, mean + s["tau"] * s["b"].sum(), 1 + 8 * s["tau"])

    def tau(half=2):
        return lambda rng, s: gamma(rng, 7, 2 + ((s["b"] - s["mu"]) ** 2).sum() / half)

    init = {"b": np.zeros(8), "mu": 0.0, "tau": 1.0}
    right = Case(model, {"b": b(), "mu": mu(), "tau": tau()}, init, 6000)
    return right, {
        "prior not halved": right.wrong("b", b(half=1), "factor-two"),
        "prior mean left out": right.wrong("mu", mu(0), "prior-term"),
        "squares not halved": right.wrong("tau", tau(1), "factor-two"),
    }
