"""`--distribution` means what R means by the same words, or refuses."""

import math
import re

import numpy as np
import pandas as pd
import pytest

from truedraw.compare.cli import run
from truedraw.compare.cli.distributions import parse, reference


@pytest.mark.parametrize(
    ("text", "mean", "sd"),
    [
        ("norm", 0, 1),
        ("Normal(-1, 2)", -1, 2),
        ("N(mean=1, var=4)", 1, 2),
        ("dnorm(mean = 1, precision = 1/4)", 1, 2),
        ("gamma(4, scale=2)", 8, 4),
        ("scipy.stats.gamma(a=4, loc=1, scale=2)", 9, 4),
        ("gamma(shape=4, rate=2)", 2, 1),
        ("gamma(mean=3, sd=2)", 3, 2),
        ("inverse gamma(3, scale=4)", 2, 2),
        ("inv_gamma(alpha=3, beta=4)", 2, 2),
        ("exp(rate=4)", 0.25, 0.25),
        ("expon(scale=4)", 4, 4),
        ("beta(1, 3)", 0.25, math.sqrt(3 / 80)),
        ("beta(mean=0.2, sd=0.1)", 0.2, 0.1),
        ("student_t(4, 1, 3)", 1, 3 * math.sqrt(2)),
        ("lnorm(meanlog=1, sdlog=1)", math.exp(1.5), math.exp(1.5) * math.sqrt(math.e - 1)),
        ("chisq(8)", 8, 4),
        ("chisq(2, ncp=3)", 5, 4),
        ("f(2, 6)", 1.5, math.sqrt(6.75)),
        ("unif(min=2, max=8)", 5, math.sqrt(3)),
        ("uniform(0, 6)", 3, math.sqrt(3)),  # on which R and SciPy agree
        ("weibull(1, scale=3)", 3, 3),
        ("logis(1, 3)", 1, math.pi * math.sqrt(3)),
        ("double_exponential(1, 3)", 1, 3 * math.sqrt(2)),
        ("half-normal(sigma=1)", math.sqrt(2 / math.pi), math.sqrt(1 - 2 / math.pi)),
        ("pois(lambda=9)", 9, 3),
        ("binom(size=16, prob=.5)", 8, 2),
        ("bernoulli(0.2)", 0.2, 0.4),
        ("nbinom(size=2, mu=2)", 2, 2),
    ],
)
def test_moments(text, mean, sd):
    law, words = parse(text)
    assert (law.mean(), law.std()) == pytest.approx((mean, sd))
    assert f"mean {mean:g}" in words and f"sd {sd:g}" in words


def test_words_for_a_distribution_without_moments():
    words = "Cauchy with location 1 and scale 2; no finite mean, no finite sd"
    assert parse("cauchy(location=1, scale=2)")[1] == words


@pytest.mark.parametrize(
    ("text", "spellings"),
    [
        ("gamma(3, 2)", ["shape=3, rate=2", "shape=3, scale=2", "shape=3, loc=2"]),
        ("exp(2)", ["rate=2", "scale=2", "loc=2"]),
        ("invgamma(3, 2)", ["shape=3, scale=2", "shape=3, loc=2"]),
        ("uniform(1, 3)", ["min=1, max=3", "loc=1, scale=3"]),
        ("lognormal(1, 2)", ["meanlog=1, sdlog=2", "sdlog=1, loc=2"]),
        ("weibull(2, 3)", ["shape=2, scale=3", "shape=2, loc=3"]),
        ("t(5, 1)", ["df=5, loc=1", "df=5, ncp=1"]),
        ("chisq(5, 1)", ["df=5, ncp=1", "df=5, loc=1"]),
    ],
)
def test_ambiguous_numbers_are_refused_with_spellings_that_work(text, spellings):
    with pytest.raises(ValueError, match="ambiguous") as error:
        parse(text)
    offered = re.findall(r"(\w+\(([^)]*)\)) as in", str(error.value))
    assert [arguments for _, arguments in offered] == spellings
    assert len({parse(call)[0].median() for call, _ in offered}) == len(spellings)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["dnorm(0, 4)"], "different meanings"),
        (["N(0, 4)"], "different meanings"),
        (["gamma(3, beta=2)"], "rate in Stan"),
        (["invgamma(3, rate=2)"], "write scale=b"),
        (["lognormal(mean=1, sd=2)"], "of its logarithm"),
        (["gamma(3, rate=2, scale=2)"], "got shape, rate, scale"),
        (["gamma(3, shape=2)"], "shape is given twice"),
        (["gamma"], "got no numbers"),
        (["normal(0, -1)"], "sd must be positive; got -1"),
        (["normal(0, 1, 2)"], "too many numbers"),
        (["normal(sd=1, 0)"], "follows a keyword"),
        (["normal(1/0)"], "not finite"),
        (["normal(0, sqrt(2))"], "not a number"),
        (["binom(2.5, 0.5)"], "no binomial distribution has size 2.5"),
        (["uniform(min=2, max=1)"], "no uniform distribution"),
        (["lognormal(meanlog=1e4, sdlog=1)"], "no lognormal distribution"),
        (["zeta(2)"], "not one of normal, gamma"),
        (["gamma(3"], "a name and numbers"),
        (["a=norm", "norm"], "name each variable"),
        (["a=norm", "a ~ norm"], "a twice"),
    ],
)
def test_bad_text(texts, message):
    with pytest.raises(ValueError, match=message):
        reference(texts)


def test_verdicts_on_the_command_line(tmp_path, capsys):
    rng, path = np.random.default_rng(1), str(tmp_path / "draws.csv")
    columns = {"b[1]": rng.normal(1, 2, 4000), "b[2]": rng.gamma(3, 2, 4000)}
    pd.DataFrame(columns).to_csv(path)
    both = "b[1]=normal(1, 2)", "b[2] ~ gamma(3, scale=2)"
    assert run(["check", path, "--distribution", *both]) == 0
    assert "of b[2]: gamma with shape 3 and scale 2 (rate 0.5)" in capsys.readouterr().out
    pd.Series(columns["b[2]"], name="tau").to_csv(path)
    assert run(["check", "--distribution", "gamma(3, rate=2)", path]) == 1
    assert run(["check", path, "--distribution", "gamma(3, 2)"]) == 2
