"""Hypotheses about one conditional: the slips that people make in drawing from each family."""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from truedraw.models import Model
from truedraw.models.aliases import Array

from ..evidence.families import POWERS, Family
from ..evidence.lattices import VOLUME, Lattice
from .hypotheses import Faults, Hypothesis, amount, dropping, saying, term_title, times, weighted


def of_conditional(model: Model, lattice: Lattice, family: Family | None) -> Iterator[Hypothesis]:
    """One wrong parameter of a known family; or failing that, a shift or a scale."""
    name = lattice.name
    if lattice.discrete:
        yield from _off_by_one(lattice)
        yield Hypothesis(
            {name: lattice.t},
            fitted=lambda size, error: (
                f"The draws follow its conditional times exp({amount(size, error)} times {name})."
            ),
        )
    elif family is None:
        distance = (lattice.t - lattice.centre) / lattice.scale
        yield Hypothesis(
            {name: distance},
            fitted=lambda size, error: (
                f"The draws are shifted by {amount(size, error, '+')} of their conditional's sds."
            ),
        )
        yield Hypothesis({name: -(distance**2) / 2}, fitted=times("their conditional's precision"))
        if (volume := lattice.watched.get(VOLUME)) is not None and np.isfinite(
            lattice.drawn(volume)
        ).all():
            base = "determinant" if len(model.layout.shapes[name]) == 2 else "elements' product"
            sentence = f"The draws follow its conditional times its {base} to the power {{}}."
            named = {
                x: (("shape",), sentence.replace("{}", f"{x:g}")) for x in (-1.0, -0.5, 0.5, 1.0)
            }
            yield Hypothesis({name: volume}, named, saying(sentence), ("shape",))
        if lattice.x is not None and (lattice.drawn(lattice.x) > 0).all():
            fitted = saying(f"The draws follow its conditional times {name} to the power {{}}.")
            yield Hypothesis({name: np.log(lattice.x)}, fitted=fitted, faults=("shape",))
    else:
        build = {"Normal": _normal, "Gamma": _gamma, "Beta": _beta}[family.name]
        yield from build(model, lattice, family)


def _fixed(lattice: Lattice, tilt: Array, faults: Faults, what: str) -> Hypothesis:
    return Hypothesis({lattice.name: tilt}, {1.0: (faults, f"The draws match with {what}.")})


def _off_by_one(lattice: Lattice) -> Iterator[Hypothesis]:
    logs = np.maximum(lattice.log_weights, -700)
    for step, word in (1, "too high"), (-1, "too low"):
        moved = np.roll(logs, step, axis=0)
        if len(logs) > 2:
            moved[0 if step == 1 else -1] = -700
        yield _fixed(
            lattice, moved - logs, ("off-by-one",), f"each value of {lattice.name} one {word}"
        )


def _parts(
    model: Model, lattice: Lattice, parts: Mapping[str, Array], statistic: Array, of: str
) -> Iterator[Hypothesis]:
    """Each term's contribution to one parameter, where several terms contribute."""
    total = np.abs(sum(parts.values()))
    parts = {term: x for term, x in parts.items() if (np.abs(x) > 1e-6 * total).any()}
    for term, part in parts.items():
        subject = f"what {term_title(model, term)} adds to the {of}"
        dropped = dropping(model, term) if term != lattice.name else ("prior-term",)
        yield weighted({lattice.name: part * statistic}, subject, dropped, ("conditional",))
    if len(others := [x for term, x in parts.items() if term != lattice.name]) > 1:
        subject = f"the part of the {of} that is not from its prior"
        directions = {lattice.name: sum(others) * statistic}
        yield weighted(directions, subject, ("ignores-data",), ("conditional",))


def _offset(lattice: Lattice, right: Array, statistic: Array, title: str, rest: str) -> Hypothesis:
    """A shape parameter with something added."""
    constant = np.ptp(right[lattice.usable]) < 1e-3 * np.abs(right).max()
    value = float(np.median(right))

    def said(size: float, error: float | None = None) -> str:
        if constant:
            found = f"{value + size:.5g}" if error is None else amount(value + size, error)
            return (
                f"The draws follow {title} {found} in place of {value:.5g}, with the right {rest}."
            )
        found = f"{size:+g}" if error is None else amount(size, error, "+")
        return f"The draws follow a {title} off by {found}, with the right {rest}."

    named = {size: (("shape",), said(size)) for size in (-1.0, -0.5, 0.5, 1.0)}
    return Hypothesis({lattice.name: statistic}, named, said, ("shape",))


def _gamma(model: Model, lattice: Lattice, family: Family) -> Iterator[Hypothesis]:
    (log, minus), (shape, rate) = family.statistics, family.totals
    yield _offset(lattice, shape, log, "shape", "rate")
    yield from _parts(model, lattice, family.second, minus, "rate")
    yield from _parts(model, lattice, family.first, log, "shape")
    whole = weighted({lattice.name: rate * minus}, "the rate", (), ("conditional",))
    yield Hypothesis(whole.directions, {x: whole.named[x] for x in (1.0, -0.5)}, whole.fitted)
    yield Hypothesis(
        {lattice.name: minus},
        fitted=lambda size, error: (
            f"The draws follow a rate off by {amount(size, error, '+')}, with the right shape."
        ),
    )
    yield _fixed(lattice, (1 / rate - rate) * minus, ("rate-scale",), "the rate used as a scale")
    if (own := family.second.get(lattice.name)) is not None and (own > 1e-9).all():
        yield _fixed(
            lattice, (1 / own - own) * minus, ("rate-scale",), "the prior's rate used as a scale"
        )
    exchanged = (rate - shape) * log + (shape - rate) * minus
    yield _fixed(lattice, exchanged, ("conditional",), "the shape and rate exchanged")
    if lattice.x is not None:
        for power in (x for x in POWERS if x != family.power):
            y, own_y = lattice.x**power, lattice.drawn(lattice.x) ** power
            other = shape * np.log(y / own_y) + rate * (own_y - y)
            drawn, due = (POWERS[x].format(lattice.name) for x in (power, family.power))
            what = f"{drawn} drawn where {due} should be"
            yield _fixed(lattice, other - shape * log - rate * minus, ("variance-sd",), what)


def _beta(model: Model, lattice: Lattice, family: Family) -> Iterator[Hypothesis]:
    (log, log_rest), (a, b) = family.statistics, family.totals
    yield _offset(lattice, a, log, "first shape", "second")
    yield _offset(lattice, b, log_rest, "second shape", "first")
    yield from _parts(model, lattice, family.first, log, "first shape")
    yield from _parts(model, lattice, family.second, log_rest, "second shape")
    yield _fixed(lattice, (b - a) * (log - log_rest), ("shape",), "the two shapes exchanged")
    own = family.first.get(lattice.name, 0) * log + family.second.get(lattice.name, 0) * log_rest
    yield _fixed(lattice, -own, ("prior-term",), "the prior's two shapes left out")
    successes = a - family.first.get(lattice.name, 0)
    yield _fixed(
        lattice,
        successes * log_rest,
        ("shape",),
        "all trials counted as failures, and not just the rest",
    )


def retuned(lattice: Lattice, family: Family, mean: Array, precision: Array) -> Array:
    """The tilt from a Normal conditional to one with this mean and precision."""
    assert lattice.x is not None
    linear, right = family.totals
    return np.asarray(
        (right * (lattice.x - linear / right) ** 2 - precision * (lattice.x - mean) ** 2) / 2
    )


def _normal(model: Model, lattice: Lattice, family: Family) -> Iterator[Hypothesis]:
    name, (linear, precision) = lattice.name, family.totals
    assert lattice.x is not None
    mean = linear / precision
    offset = lattice.x - mean
    mistakes = {
        2.0: "the variance passed as the sd",
        -2.0: "the precision passed as the sd",
        -1.0: "the precision passed as the variance",
        0.5: "the sd passed as the variance",
        -0.5: "the sd passed as the precision",
    }
    for power, what in mistakes.items():
        yield _fixed(
            lattice, retuned(lattice, family, mean, precision**power), ("variance-sd",), what
        )
    named = {
        1.0: (("factor-two",), "The draws match with half the variance, and the right mean."),
        -0.5: (("factor-two",), "The draws match with twice the variance, and the right mean."),
    }
    yield Hypothesis(
        {name: -precision * offset**2 / 2}, named, times("the right mean, and the precision")
    )
    yield from _parts(model, lattice, family.first, offset, "mean")
    yield from _parts(model, lattice, family.second, -(lattice.x**2) / 2, "precision")
    if name in family.second and len(family.second) > 1:
        unshrunk = (linear - family.first.get(name, 0)) / (precision - family.second[name])
        what = "the right variance, and a mean that leaves the prior out"
        yield _fixed(lattice, retuned(lattice, family, unshrunk, precision), ("prior-term",), what)
    # A term's variance taken for its precision, or its sd for its variance.
    for (term, part), power in itertools.product(family.second.items(), (-1.0, 0.5, 2.0)):
        if term == name and len(family.second) > 1 and (part > 0).all():
            how = {
                -1.0: "variance as its precision",
                0.5: "sd as its variance",
                2.0: "variance as its sd",
            }
            tilt = (part ** (power - 1) - 1) * lattice.terms[term]
            yield _fixed(lattice, tilt, ("variance-sd",), f"the prior's {how[power]}")
    yield _fixed(
        lattice,
        retuned(lattice, family, linear, precision),
        ("conditional",),
        "a mean that is not divided by the precision",
    )
    named = {-2.0: (("conditional",), "The draws match with the sign of the mean reversed.")}
    yield Hypothesis({name: linear * offset}, named, times("the right variance, and the mean"))
    yield Hypothesis(
        {name: precision * offset},
        fitted=lambda size, error: (
            f"The draws follow a mean off by {amount(size, error, '+')}, with the right variance."
        ),
    )


def of_block(lattice: Lattice, family: Family, precision: Array, x: Array) -> Iterator[Hypothesis]:
    """A joint Normal draw with the wrong root of its covariance. `x` is (row, element)."""
    covariance = np.linalg.inv(precision)
    slopes = family.totals[0] - family.totals[1] * x
    mean = x + np.matvec(covariance, slopes)
    root, inverse_root = (
        np.linalg.cholesky(covariance),
        np.linalg.inv(np.linalg.cholesky(precision)),
    )
    wrong: list[tuple[Faults, str, Array]] = [
        (("cholesky",), "the covariance's Cholesky factor transposed", root.mT @ root),
        (
            ("cholesky",),
            "the precision's Cholesky factor not transposed",
            inverse_root @ inverse_root.mT,
        ),
        (
            ("variance-sd",),
            "the covariance in place of its Cholesky factor",
            covariance @ covariance,
        ),
        (("variance-sd",), "the precision passed as the covariance", precision),
        (
            ("conditional", "stale-values"),
            "the elements drawn independently",
            covariance * np.eye(x.shape[1]),
        ),
    ]
    for faults, what, instead in wrong:
        joint = np.linalg.inv(instead)
        own = np.diagonal(joint, axis1=1, axis2=2)
        tilt = retuned(lattice, family, x - np.matvec(joint, x - mean) / own, own)
        yield _fixed(lattice, tilt, faults, what)
