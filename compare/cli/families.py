"""The distributions that `--distribution` knows, as R, Stan and SciPy parameterise them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from scipy import stats

from truedraw.models.aliases import Distribution


@dataclass(frozen=True)
class Family:
    """`forms` are its parameterisations, each giving SciPy's distribution by keywords alone.

    `words` is filled from those keywords. `orders` is what numbers without keywords mean, and to
    whom. `aliases` are further keywords, and `unclear` those whose meaning varies.
    """

    names: str
    words: str
    orders: Mapping[str, str]
    forms: list[Any]  # functions, though mypy cannot match lambdas with defaults to a Callable
    aliases: Mapping[str, str] = field(default_factory=dict)
    unclear: Mapping[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.names.split()[0]


def _beta(mean: float, sd: float) -> Distribution:
    total = mean * (1 - mean) / sd**2 - 1
    return stats.beta(a=mean * total, b=(1 - mean) * total)


def _location_and_scale(names: str, title: str, law: Callable[..., Distribution]) -> Family:
    return Family(
        names,
        f"{title} with location {{loc}} and scale {{scale}}",
        {"all": "loc scale"},
        [lambda loc=0, scale=1: law(loc=loc, scale=scale)],
        {"mu": "loc", "sigma": "scale"},
    )


def _from_zero(names: str, title: str, law: Callable[..., Distribution]) -> Family:
    return Family(
        names,
        f"{title} with scale {{scale}}",
        {"most libraries": "scale", "SciPy": "loc scale"},
        [lambda scale=1, loc=0: law(loc=loc, scale=scale)],
        {"sigma": "scale"},
    )


_LOG_SCALE = "could be that of the variable or of its logarithm; write meanlog= and sdlog="

FAMILIES = [
    Family(
        "normal norm gaussian n",
        "normal with mean {loc} and sd {scale} (variance {variance})",
        {"all": "mean sd"},
        [
            lambda mean=0, sd=1: stats.norm(loc=mean, scale=sd),
            lambda variance, mean=0: stats.norm(loc=mean, scale=math.sqrt(variance)),
            lambda precision, mean=0: stats.norm(loc=mean, scale=1 / math.sqrt(precision)),
        ],
        {"mu": "mean", "loc": "mean", "sigma": "sd", "scale": "sd", "var": "variance"},
        {"tau": "is a precision in BUGS and often an sd elsewhere; write precision= or sd="},
    ),
    Family(
        "gamma",
        "gamma with shape {a} and scale {scale} (rate {rate})",
        {"R and Stan": "shape rate", "NumPy": "shape scale", "SciPy": "shape loc scale"},
        [
            lambda shape, scale=1, loc=0: stats.gamma(a=shape, loc=loc, scale=scale),
            lambda shape, rate: stats.gamma(a=shape, scale=1 / rate),
            lambda mean, sd: stats.gamma(a=(mean / sd) ** 2, scale=sd**2 / mean),
        ],
        {"a": "shape", "alpha": "shape"},
        {"beta": "is the rate in Stan and the scale in many books; write rate= or scale="},
    ),
    Family(
        "inverse_gamma invgamma",
        "inverse gamma with shape {a} and scale {scale} (its reciprocal is gamma with rate "
        "{scale})",
        {"R and Stan": "shape scale", "SciPy": "shape loc scale"},
        [lambda shape, scale=1, loc=0: stats.invgamma(a=shape, loc=loc, scale=scale)],
        {"a": "shape", "alpha": "shape", "beta": "scale"},
        {"rate": "differs among R's packages; for 1 / rgamma(n, a, rate = b) write scale=b"},
    ),
    Family(
        "exponential exp expon",
        "exponential with rate {rate} (scale {scale})",
        {"R and Stan": "rate", "NumPy": "scale", "SciPy": "loc scale"},
        [
            lambda scale=1, loc=0: stats.expon(loc=loc, scale=scale),
            lambda rate: stats.expon(scale=1 / rate),
            lambda mean: stats.expon(scale=mean),
        ],
        {"lambda": "rate", "lam": "rate"},
    ),
    Family(
        "beta",
        "beta with shapes {a} and {b}",
        {"all": "shape1 shape2"},
        [lambda shape1, shape2: stats.beta(a=shape1, b=shape2), _beta],
        {"a": "shape1", "b": "shape2", "alpha": "shape1", "beta": "shape2"},
    ),
    Family(
        "t student_t student",
        "Student's t with {df} degrees of freedom, location {loc} and scale {scale}",
        {"Stan and SciPy": "df loc scale", "R": "df ncp"},
        [
            lambda df, loc=0, scale=1: stats.t(df=df, loc=loc, scale=scale),
            lambda df, ncp: stats.nct(df=df, nc=ncp) if ncp else stats.t(df=df),
        ],
        {"nu": "df", "mu": "loc", "mean": "loc", "sigma": "scale"},
        {"sd": "is not the scale of a t distribution, though often used for it; write scale="},
    ),
    Family(
        "lognormal lnorm lognorm",
        "log-normal whose logarithm has mean {log_scale} and sd {s}",
        {"R and Stan": "meanlog sdlog", "SciPy": "sdlog loc scale"},
        [
            lambda sdlog, meanlog=0: stats.lognorm(s=sdlog, scale=math.exp(meanlog)),
            lambda sdlog, scale=1, loc=0: stats.lognorm(s=sdlog, loc=loc, scale=scale),
        ],
        {"mu": "meanlog", "sigma": "sdlog", "s": "sdlog"},
        {"mean": _LOG_SCALE, "sd": _LOG_SCALE},
    ),
    Family(
        "chisq chi2 chi_square chi_squared",
        "chi-square with {df} degrees of freedom",
        {"R": "df ncp", "SciPy": "df loc"},
        [
            lambda df, loc=0: stats.chi2(df=df, loc=loc),
            lambda df, ncp: stats.ncx2(df=df, nc=ncp) if ncp else stats.chi2(df=df),
        ],
        {"nu": "df"},
    ),
    Family(
        "f",
        "F with {dfn} and {dfd} degrees of freedom",
        {"all": "df1 df2"},
        [lambda df1, df2: stats.f(dfn=df1, dfd=df2)],
        {"dfn": "df1", "dfd": "df2"},
    ),
    Family(
        "uniform unif",
        "uniform from {loc} to {upper}",
        {"R and Stan": "min max", "SciPy": "loc scale"},
        [
            lambda min=0, max=1: stats.uniform(loc=min, scale=max - min),
            lambda loc=0, scale=1: stats.uniform(loc=loc, scale=scale),
        ],
        {"lower": "min", "upper": "max", "low": "min", "high": "max"},
    ),
    Family(
        "weibull weibull_min",
        "Weibull with shape {c} and scale {scale}",
        {"R and Stan": "shape scale", "SciPy": "shape loc scale"},
        [lambda shape, scale=1, loc=0: stats.weibull_min(c=shape, loc=loc, scale=scale)],
        {"c": "shape", "alpha": "shape", "sigma": "scale"},
    ),
    _location_and_scale("cauchy", "Cauchy", stats.cauchy),
    _location_and_scale("logistic logis", "logistic", stats.logistic),
    _location_and_scale("laplace double_exponential", "Laplace", stats.laplace),
    _from_zero("half_normal halfnorm", "half-normal", stats.halfnorm),
    _from_zero("half_cauchy", "half-Cauchy", stats.halfcauchy),
    _from_zero("rayleigh", "Rayleigh", stats.rayleigh),
    Family(
        "poisson pois",
        "Poisson with rate {mu}",
        {"all": "rate"},
        [lambda rate: stats.poisson(mu=rate)],
        {"lambda": "rate", "lam": "rate", "mu": "rate", "mean": "rate"},
    ),
    Family(
        "binomial binom",
        "binomial with {n} trials of probability {p}",
        {"all": "size prob"},
        [lambda size, prob: stats.binom(n=size, p=prob)],
        {"n": "size", "p": "prob", "theta": "prob"},
    ),
    Family(
        "bernoulli",
        "Bernoulli with probability {p}",
        {"all": "prob"},
        [lambda prob: stats.bernoulli(p=prob)],
        {"p": "prob", "theta": "prob"},
    ),
    Family(
        "nbinom negative_binomial",
        "negative binomial, the failures before {n} successes of probability {p}",
        {"all": "size prob"},
        [
            lambda size, prob: stats.nbinom(n=size, p=prob),
            lambda size, mean: stats.nbinom(n=size, p=size / (size + mean)),
        ],
        {"n": "size", "p": "prob", "mu": "mean"},
    ),
]
