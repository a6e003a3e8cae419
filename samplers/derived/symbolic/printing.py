"""Expressions as text and as LaTeX, in the model's own names."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .algebra import add, factored, summands
from .nodes import ANONYMOUS, Call, Data, Node, Pick, Read, Routine, Total, is_condition

SUM, PRODUCT, POWER, ATOM = range(4)  # how tightly a formula binds
_RELATIONS = {"lt": "<", "le": "<=", "eq": "=", "and": "and", "or": "or"}
_TEX_RELATIONS = {"le": r"\le", "and": r"\land", "or": r"\lor"}


class Formula(NamedTuple):
    text: str
    tex: str
    binding: int = ATOM

    def within(self, binding: int) -> "Formula":
        if self.binding >= binding:
            return self
        return Formula(f"({self.text})", rf"\left({self.tex}\right)")

    def transposed(self) -> "Formula":
        inner = self.within(ATOM)
        return Formula(f"{inner.text}'", rf"{inner.tex}^\top", POWER)


type Term = tuple[float, Formula | None]  # a weight, and what it multiplies


def words(text: str) -> Formula:
    """Whatever a user called something stays text: no character of it is read as markup."""
    pieces = (
        rf"\text{{{run}}}" if run else rf"\unicode{{{ord(other)}}}" if other != "_" else r"\_"
        for run, other in re.findall(r"((?:[^\W_]|[ .,:()\[\]+/-])+)|(.)", text, re.DOTALL)
    )
    return Formula(text, f"{{{''.join(pieces)}}}")


def figure(value: float) -> Formula:
    text = f"{value:.7g}"
    tex = re.sub(r"e\+?(-?)0*(\d+)", r"\\times 10^{\1\2}", text).replace("inf", r"\infty")
    return Formula(text, tex, SUM if value < 0 else PRODUCT if "e" in text else ATOM)


def applied(name: str, *arguments: Formula) -> Formula:
    text, tex = (", ".join(each[k] for each in arguments) for k in (0, 1))  # type: ignore[misc]
    if name == "sum":
        return Formula(f"sum({text})", rf"\sum {arguments[0].within(PRODUCT).tex}", POWER)
    return Formula(f"{name}({text})", rf"\operatorname{{{name}}}\left({tex}\right)")


def raised(base: Formula, power: float) -> Formula:
    if power == 1:
        return base
    if power == 0.5:
        return Formula(f"sqrt({base.text})", rf"\sqrt{{{base.tex}}}")
    base = base.within(ATOM)
    return Formula(f"{base.text}^{power:g}", f"{{{base.tex}}}^{{{power:g}}}", POWER)


def times(factors: Iterable[Formula | None], sign: str = " * ") -> Formula | None:
    given = [x for x in factors if x is not None]
    if len(given) < 2:
        return given[0] if given else None
    given = [x.within(PRODUCT) for x in given]
    return Formula(sign.join(x.text for x in given), r"\,".join(x.tex for x in given), PRODUCT)


def over(top: Formula | None, bottom: Formula | None) -> Formula | None:
    if bottom is None:
        return top
    top = top or figure(1)
    text = f"{top.within(PRODUCT).text}/{bottom.within(POWER).text}"
    return Formula(text, rf"\frac{{{top.tex}}}{{{bottom.tex}}}", PRODUCT)


def total(terms: Iterable[Term]) -> Formula:
    """Like terms are gathered, and the first that is positive leads."""
    gathered: dict[Formula | None, float] = {}
    for weight, formula in terms:
        gathered[formula] = gathered.get(formula, 0.0) + weight
    parts = [(w < 0, _scaled(abs(w), x)) for x, w in gathered.items() if abs(w) > 1e-300]
    if not parts:
        return figure(0)
    parts.insert(0, parts.pop(next((i for i, part in enumerate(parts) if not part[0]), 0)))
    if len(parts) == 1 and not parts[0][0]:
        return parts[0][1]
    signed = [(" - ", x.within(PRODUCT)) if minus else (" + ", x) for minus, x in parts]
    joined = ("".join(sign + str(x[k]) for sign, x in signed) for k in (0, 1))
    text, tex = (("-" if parts[0][0] else "") + each[3:] for each in joined)
    return Formula(text, tex, SUM)


def _scaled(weight: float, formula: Formula | None) -> Formula:
    if formula is None or np.isclose(weight, 1, rtol=1e-12):
        return formula or figure(weight)
    if (
        weight < 1
        and np.isclose(1 / weight, round(1 / weight), rtol=1e-12)
        and "/" not in formula.text
    ):
        return over(formula, figure(1 / weight)) or formula
    if formula.text.startswith("1/") and formula.tex.startswith(r"\frac{1}"):
        top = figure(weight)
        return Formula(
            top.text + formula.text[1:], rf"\frac{{{top.tex}}}{formula.tex[8:]}", PRODUCT
        )
    return times([figure(weight), formula]) or formula


class Printer:
    """Names the arrays that the model left unnamed c1, c2 and so on."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.taken, self.names = set(taken), dict[object, str]()
        self.renamed: Mapping[str, str] = {}

    def fresh(self, key: object, stem: str = "c") -> str:
        if key not in self.names:
            candidates = (f"{stem}{i}" for i in range(1, len(self.taken) + 2))
            self.names[key] = next(x for x in candidates if x not in self.taken)
            self.taken.add(self.names[key])
        return self.names[key]

    def label(self, text: str) -> Formula:
        return words(re.sub(f"{ANONYMOUS}.*?{ANONYMOUS}", lambda m: self.fresh(m[0]), text))

    def term(self, node: Node) -> Term:
        weight, powers = factored(node)
        return weight, self.product(powers)

    def product(self, powers: Mapping[Node, float]) -> Formula | None:
        sides: Sequence[list[Formula]] = [], []
        for x, p in sorted(powers.items(), key=lambda item: not item[0].uniform):
            formula = raised(self(x), abs(p))
            # Two factors that differ only in how they are laid out form an outer product.
            sides[p < 0].append(formula.transposed() if formula in sides[p < 0] else formula)
        return over(*map(times, sides))

    def __call__(self, node: Node) -> Formula:
        match node:
            case Data() if node.label:
                return self.label(node.label)
            case Data():
                same = (node.values == node.values[0]).all()
                return figure(node.values[0]) if same else words(self.fresh(node))
            case Read():
                return self._read(node)
            case Pick():
                return applied("element", self(node.table), self(node.position))
            case Call():
                return self._call(node)
        return total(
            self.term(x) if w == 1 else (w, self.term(x)[1]) for x, w in summands(node).items()
        )

    def _read(self, node: Read) -> Formula:
        source = node.source
        if isinstance(source, Routine):
            return applied(source.method.name, *map(words, sorted(source.variables)))
        if isinstance(source, Total):
            inner = self(source.operand)
            if source.label in ("sum", "cumsum"):
                return applied(source.label, inner)
            return times([self.label(source.label), inner.within(POWER)], " @ ") or inner
        if source.name in self.renamed:
            return words(self.renamed[source.name])
        if node.uniform and source.size > 1:
            index = np.unravel_index(node.index[0], source.shape)
            return words(f"{source.name}[{', '.join(map(str, index))}]")
        return self.label(source.name + node.label * (source.size > 1))

    def _call(self, node: Call) -> Formula:
        if node.name == "logdet":
            return applied("logdet", words(min(node.variables)))
        if node.name == "log1p" and factored(node.children[0])[0] < 0:
            return applied("log", self(add(1, *node.children)))
        arguments = list(map(self, node.children))
        if node.name == "not" and is_condition(node.children[0]):
            test = arguments[0].text
            test = test[1:-1] if test.startswith("[") else test
            return Formula(f"[not {test}]", rf"\lnot {arguments[0].tex}")
        if node.name not in _RELATIONS:
            return applied(node.name, *arguments)
        (a, b), sign = arguments, _RELATIONS[node.name]
        tex = rf"\left[{a.tex} {_TEX_RELATIONS.get(node.name, sign)} {b.tex}\right]"
        return Formula(f"[{a.text} {sign} {b.text}]", tex)
