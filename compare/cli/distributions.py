"""`--distribution`: text read as a name and numbers, never evaluated, and said back in words."""

import inspect
import math
import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from truedraw.models.aliases import Distribution

from .families import FAMILIES, Family

type Keywords = list[tuple[str, float]]

_NAMED = re.compile(r"([^=~(]+)[=~](.*)", re.DOTALL)
_CALL = re.compile(r"(?:(?:scipy\.)?stats\.)?([a-z][\w .-]*)(?:\((.*)\))?", re.DOTALL)
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_ARGUMENT = re.compile(rf"(?:([a-z]\w*)\s*=\s*)?({_NUMBER})(?:\s*/\s*({_NUMBER}))?")
_ALIASES = {"location": "loc", "std": "sd"}
_SIGNED = {"loc", "mean", "meanlog", "min", "max", "ncp"}


def reference(texts: Sequence[str]) -> tuple[Distribution | dict[str, Distribution], list[str]]:
    """One distribution, or a dict of independent ones from NAME=... items, and it in words."""
    laws, lines = {}, []
    for text in texts:
        named = _NAMED.fullmatch(text)
        name, call = (named[1].strip(), named[2]) if named else ("", text)
        if not name and len(texts) > 1:
            raise ValueError(f'with several distributions, name each variable: "mu={call}"')
        if name in laws:
            raise ValueError(f"--distribution gives {name} twice")
        laws[name], words = parse(call)
        lines.append(f"Distribution{name and ' of '}{name}: {words}")
    return laws.get("", laws), lines


def parse(text: str) -> tuple[Distribution, str]:
    """SciPy's distribution, and what it is in words.

    >>> parse("gamma(3, rate=1/2)")[1]
    'gamma with shape 3 and scale 2 (rate 0.5); mean 6, sd 3.4641'
    """
    try:
        if not (call := _CALL.fullmatch(text.strip().lower())):
            raise ValueError('write a name and numbers, as in "gamma(3, scale=2)"')
        family, by_position = _family(call[1])
        numbers, keywords = _arguments(call[2] or "")
        if numbers and not by_position:
            raise ValueError(
                f"R, BUGS and books give the numbers of {call[1]} different meanings; name each, "
                f"as in {_signatures(family)}"
            )
        law = _only_reading(family, numbers, keywords)
    except ValueError as error:
        raise ValueError(f"--distribution {text.strip()!r}: {error}") from None
    return law, _in_words(family, law)


def _family(name: str) -> tuple[Family, bool]:
    """Also whether numbers may go by position: dnorm(0, 4) and N(0, 4) need not have sd 4."""
    known = {x.replace("_", ""): family for family in FAMILIES for x in family.names.split()}
    plain = re.sub(r"[\W_]", "", name)
    if plain in known:
        return known[plain], plain != "n"
    if plain[0] in "dr" and plain[1:] in known:
        return known[plain[1:]], False
    raise ValueError(f"{name} is not one of {', '.join(family.name for family in FAMILIES)}")


def _arguments(text: str) -> tuple[list[float], Keywords]:
    numbers: list[float] = []
    keywords: Keywords = []
    for item in map(str.strip, text.split(",") if text.strip() else []):
        if not (match := _ARGUMENT.fullmatch(item)):
            raise ValueError(f"{item!r} is not a number or a fraction, as in 2.5 or rate=1/3")
        divisor = float(match[3] or 1)
        if not divisor or not math.isfinite(value := float(match[2]) / divisor):
            raise ValueError(f"{item} is not finite")
        if match[1]:
            keywords.append((match[1], value))
        elif keywords:
            raise ValueError(f"{item} follows a keyword, so it needs one too")
        else:
            numbers.append(value)
    return numbers, keywords


def _only_reading(family: Family, numbers: list[float], keywords: Keywords) -> Distribution:
    """Numbers go by position only if all who could have meant them mean the same."""
    orders = {who: x.split() for who, x in family.orders.items() if len(x.split()) >= len(numbers)}
    if len(numbers) > len((usual := next(iter(family.orders.values()))).split()):
        raise ValueError(f"too many numbers without keywords; write {_signatures(family)}")
    readings = {who: [*zip(x, numbers, strict=False), *keywords] for who, x in orders.items()}
    law = _build(family, [*zip(usual.split(), numbers, strict=False), *keywords])
    laws = {}
    for who, reading in readings.items():
        with suppress(ValueError):  # then they cannot have meant it
            laws[who] = _build(family, reading)
    if all(np.array_equal(x.ppf([0.1, 0.9]), law.ppf([0.1, 0.9])) for x in laws.values()):
        return law
    spellings = [
        f"{family.name}({', '.join(f'{key}={value:.12g}' for key, value in readings[who])}) "
        f"as in {who}"
        for who in laws
    ]
    raise ValueError(f"this is ambiguous; write {', or '.join(spellings)}")


def _build(family: Family, keywords: Keywords) -> Distribution:
    values = {}
    for written, value in keywords:
        if written in family.unclear:
            raise ValueError(f"{written} {family.unclear[written]}")
        key = _ALIASES.get(written, written)
        if (key := family.aliases.get(key, key)) in values:
            raise ValueError(f"{key} is given twice")
        if key not in _SIGNED and value <= 0:
            raise ValueError(f"{written} must be positive; got {value:g}")
        if key == "prob" and value >= 1:
            raise ValueError(f"{written} must be below 1; got {value:g}")
        values[key] = value
    for form in family.forms:
        try:
            inspect.signature(form).bind(**values)
        except TypeError:
            continue
        with suppress(ArithmeticError), np.errstate(all="ignore"):
            if np.isfinite((law := form(**values)).ppf([0.1, 0.9])).all():
                return law
        given = " and ".join(f"{key} {value:g}" for key, value in values.items())
        raise ValueError(f"no {family.name} distribution has {given}")
    raise ValueError(f"write {_signatures(family)}; got {', '.join(values) or 'no numbers'}")


def _signatures(family: Family) -> str:
    keywords = ("=, ".join(inspect.signature(form).parameters) for form in family.forms)
    return " or ".join(f"{family.name}({each}=)" for each in keywords)


def _in_words(family: Family, law: Distribution) -> str:
    values = {"loc": 0, "scale": 1, **law.kwds}
    loc, scale = values["loc"], values["scale"]
    values |= {"rate": 1 / scale, "variance": scale * scale}
    values |= {"log_scale": math.log(scale), "upper": loc + scale}
    words = family.words.format(**{key: f"{value:g}" for key, value in values.items()})
    if loc and "{loc}" not in family.words:
        words += f", shifted by {loc:g}"
    if "nc" in values:
        words += f", with noncentrality {values['nc']:g}"
    if family.name == "normal":  # whose parameters are its moments
        return words
    with np.errstate(all="ignore"):
        moments = {"mean": law.mean(), "sd": law.std()}
    said = (f"{k} {x:g}" if np.isfinite(x) else f"no finite {k}" for k, x in moments.items())
    return f"{words}; {', '.join(said)}"
