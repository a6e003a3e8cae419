"""A conditional's family and parameters, written from the pieces as the model declared them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from .density import Density
from .lowering import wishart
from .steps.base import NoFormError
from .steps.conjugate import Conjugate, Statistic, coefficients
from .steps.discrete import Tabulated, owner
from .steps.gaussian import Gaussian
from .symbolic.affine import two_forms
from .symbolic.algebra import (
    ONE,
    ZERO,
    as_number,
    combination,
    factored,
    monomial,
    multiply,
    summands,
)
from .symbolic.calculus import derivative
from .symbolic.nodes import Data, Node, Read, Sum, Variable, is_call, total_of, variable_of, walk
from .symbolic.pieces import Piece
from .symbolic.printing import (
    POWER,
    Formula,
    Printer,
    Term,
    applied,
    figure,
    over,
    raised,
    times,
    total,
    words,
)
from .symbolic.rows import substitute

SHOWN = 4  # values of an unnamed array

type Natural = tuple[list[Term], list[Term]]  # of a Normal's precision, and of that times its mean


@dataclass
class Law:
    """`subject` is the variable, or the power of it that has the law."""

    subject: Formula
    family: str
    parameters: dict[str, Formula]
    notes: list[str] = field(default_factory=list)


class Textbook:
    def __init__(self, density: Density) -> None:
        self.density, self.show = density, Printer(density.graph.model.named_vars)
        self.by_element = False

    def law(self, step: object) -> Law:
        if isinstance(step, Conjugate):
            return self._conjugate(step)
        if isinstance(step, Gaussian):
            return self._normal(step)
        assert isinstance(step, Tabulated)
        return self._categorical(step.x)

    def obstacle(self, error: NoFormError) -> str:
        part = f" {self.show(error.part).text}" if error.part else ""
        return f"the term of {error.term} " * bool(error.term) + error.reason + part

    def legend(self) -> Iterator[str]:
        """What the names that were made up stand for."""
        arrays = dict(self.density.anonymous.values())
        for key, name in self.show.names.items():
            if (array := arrays.get(key, getattr(key, "values", None))) is not None:  # type: ignore[call-overload]
                first = ", ".join(f"{x:.4g}" for x in array.flat[:SHOWN])
                first += ", ..." if array.size > SHOWN else ""
                yield f"{name} = [{first}], an unnamed array of shape {array.shape}"
        if self.by_element:
            yield "For one element of an array, sums run over its own rows, and n counts them."

    def terms(self, pieces: Iterable[Piece], size: int, weight: float = 1.0) -> list[Term]:
        """What the pieces add to each of `size` elements."""
        found: list[Term] = []
        for piece in pieces:
            scale, powers = factored(piece.expression)
            counts = np.bincount(np.broadcast_to(piece.target, piece.rows), minlength=size)
            self.by_element |= bool(size > 1 and counts.max() > 1)
            if isinstance(piece.expression, Sum) and len(powers) == 1 and (counts == 1).all():
                parts = summands(piece.expression).items()
                found += [(weight * w, self.show.term(x)[1]) for x, w in parts]
                continue
            common = {x: p for x, p in powers.items() if x.uniform or (counts <= 1).all()}
            varying = self.show.product({x: p for x, p in powers.items() if x not in common})
            summed = varying and applied("sum", varying)
            if (counts != counts[0]).any() and not varying:
                summed = words("n") if counts.max() > 1 else self.show(Data(counts))
            elif counts.max() > 1 and not varying:
                summed = figure(counts[0])
            above = self.show.product({x: p for x, p in common.items() if p > 0})
            below = self.show.product({x: -p for x, p in common.items() if p < 0})
            factors = [above, summed] if varying else [summed, above]
            found.append((weight * scale, over(times(factors), below)))
        return found

    def log_density(self, x: Variable) -> Formula:
        """Of one element if they are independent, and otherwise of all."""
        pieces = self.density.holding([x.name])
        reads = [owner(piece, x.name) for piece in pieces]
        if all(reads):
            pieces = [p.to(read.index) for p, read in zip(pieces, reads, strict=True) if read]
        return total(self.terms(pieces, x.size if all(reads) else 1))

    def _conjugate(self, step: Conjugate) -> Law:
        x, subject = step.x, words(step.x.name)
        found = coefficients(x, self.density.holding([x.name]))

        def formula(kind: Statistic, plus: float, weight: float) -> Formula:
            size = 1 if kind == "logdet" else x.size
            return total([(plus * weight, None), *self.terms(found.get(kind, []), size, weight)])

        if step.family == "Wishart":
            degrees, inverse = formula("logdet", (x.shape[0] + 1) / 2, 2), formula(1.0, 0, -2)
            return Law(
                subject, "Wishart", {"degrees of freedom": degrees, "inverse scale": inverse}
            )
        if step.family == "Dirichlet":
            return Law(subject, "Dirichlet", {"concentration": formula("log", 1, 1)})
        notes = _truncation(x) if step.truncated else []
        if step.family == "Beta":
            shapes = {"alpha": formula("log", 1, 1), "beta": formula("log1m", 1, 1)}
            return Law(subject, "Beta", shapes, notes)
        power = float(step.statistics[1])
        family, second = ("Gamma", "rate") if power > 0 else ("InverseGamma", "scale")
        parameters = {"shape": formula("log", 1, 1 / power), second: formula(power, 0, -1)}
        return Law(raised(subject, abs(power)), family, parameters, notes)

    def _categorical(self, x: Variable) -> Law:
        pieces = []
        for piece in self.density.holding([x.name]):
            weight, powers = factored(piece.expression)
            case = [f for f in powers if is_call(f, "eq") and variable_of(f.children[0]) == x]
            case = [f for f in case if getattr(f.children[1], "label", "") == "k"]
            read = owner(piece, x.name)
            piece = piece.to(read.index) if read else piece
            if case:  # its rows already list the values, and one of them is k
                rest, count = monomial(powers | {case[0]: 0}, weight), _cases(case[0])
                piece = Piece(rest, piece.rows // count, piece.target[::count])
            pieces.append(piece)
        self.show.renamed = {x.name: "k"}
        weights = total(self.terms(pieces, x.size))
        self.show.renamed = {}
        note = f"for k from {x.low.min():g} to {x.high.max():g}"
        return Law(words(x.name), "Categorical", {"log weight": weights}, [note])

    def _normal(self, step: Gaussian) -> Law:
        (x,), notes = step.variables, _truncation(step.variables[0]) if step.bounded else []
        precision, linear = list[Term](), list[Term]()
        for piece in self.density.holding([x.name]):
            more = self._normal_terms(piece, x, notes, step.form.is_diagonal)
            precision, linear = precision + more[0], linear + more[1]
        q, h = total(precision), total(linear)
        if step.form.is_diagonal:
            family, mean = "Normal", over(h, q)
        else:
            family, mean = "MvNormal", times([raised(q, -1), h], " @ ")
        mean = h if h.text == "0" else mean or h
        return Law(words(x.name), family, {"mean": mean, "precision": q}, notes)

    def _normal_terms(self, piece: Piece, x: Variable, notes: list[str], diagonal: bool) -> Natural:
        """For a piece w a b, with a = a1 x + a0 and b likewise."""
        w, *forms = two_forms(piece, [x.name])
        if (read := owner(piece, x.name)) and (diagonal or read == Read(x)):
            precision, linear = self._by_element(piece.of(w).to(read.index), forms, read, x)
            if not diagonal:
                precision = [(c, applied("diag", f) if f else words("I")) for c, f in precision]
            return precision, linear
        graph = self.density.graph
        if matrix := next((n for n in sorted(w.variables) if wishart.is_wishart(graph, n)), None):
            return self._given_wishart(words(matrix), forms[0], piece.rows, x, notes)
        return self._by_matrix(w, forms, x, notes)

    def _by_element(self, weight: Piece, forms: list[Node], read: Read, x: Variable) -> Natural:
        w, linear = weight.expression, list[Term]()
        for one, other in forms, forms[::-1]:
            slope, offset = multiply(w, derivative(one, read)), _offset(other, x)
            if slope != ZERO and offset != ZERO:
                size = abs(factored(slope)[0])
                linear += self.terms([weight.of(multiply(1 / size, slope, offset))], x.size, size)
        curvature = multiply(-2, w, *(derivative(form, read) for form in forms))
        return self.terms([weight.of(curvature)], x.size), linear

    def _given_wishart(
        self, matrix: Formula, form: Node, rows: int, x: Variable, notes: list[str]
    ) -> Natural:
        """Where x is the mean or the value of a multivariate Normal with that precision."""
        first, *others = _leaves(form, x)
        slope, order = derivative(form, first), self.density.variables[matrix.text].shape[0]
        evenly = np.ptp(np.bincount(first.index)) == 0 and x.shape[-1:] == (order,)
        if others or total_of(first) or as_number(slope) not in (1, -1) or not evenly:
            design, offset = words(self.show.fresh((form, x), "A")), self.show(_offset(form, x))
            weighted = [design.transposed(), applied("blocks", matrix)]
            notes.append(f"{design.text} is the matrix of {x.name} in {self.show(form).text}")
            return [(1, times([*weighted, design], " @ "))], [
                (-1, times([*weighted, offset], " @ "))
            ]
        count, other = rows / x.size / order, multiply(-1, slope, _offset(form, x))
        summed = applied("sum", self.show(other)) if count > 1 else self.show(other)
        return [(count, matrix)], [(1, times([matrix, summed], " @ "))] if other != ZERO else []

    def _by_matrix(self, w: Node, forms: list[Node], x: Variable, notes: list[str]) -> Natural:
        designs = [self._design(form, x, notes) for form in forms]
        precision, linear = list[Term](), list[Term]()
        for one, other in (0, 1), (1, 0):
            (slope, left), (other_slope, right) = designs[one], designs[other]
            if left and right:
                precision.append(self._sandwich(left, multiply(-1, w, slope, other_slope), right))
            if left:
                linear.append(self._sandwich(left, multiply(w, slope, _offset(forms[other], x))))
        return precision, linear

    def _sandwich(self, left: Formula, middle: Node, right: Formula | None = None) -> Term:
        """left' middle, or left' diag(middle) right, with common factors taken to the front."""
        scale, powers = factored(middle)
        common = self.show.product({x: p for x, p in powers.items() if x.uniform})
        rest = self.show.product({x: p for x, p in powers.items() if not x.uniform})
        chain = (
            [rest and applied("diag", rest), right]
            if right
            else [(rest or figure(1)).within(POWER)]
        )
        return scale, times([common, times([left.transposed(), *chain], " @ ")])

    def _design(self, form: Node, x: Variable, notes: list[str]) -> tuple[Node, Formula | None]:
        """The slope of an affine form, as a factor and a matrix."""
        if form == ONE:
            return ZERO, None
        first, *others = _leaves(form, x)
        inner = total_of(first)
        if inner and not others and inner.operand == Read(x) and inner.label != "sum":
            return derivative(form, first), self.show.label(inner.label)
        held = {term: w for term, w in summands(form).items() if x.name in term.variables}
        sign = -1 if max(held.values()) < 0 else 1
        form = combination((term, sign * w) for term, w in held.items())
        name = self.show.fresh((form, x), "A")
        if (note := f"{name} is the matrix of {x.name} in {self.show(form).text}") not in notes:
            notes.append(note)
        return multiply(sign), words(name)


def _offset(form: Node, x: Variable) -> Node:
    return substitute(form, {x.name: ZERO})


def _cases(condition: Node) -> int:
    return len(np.unique(condition.children[1].value))


def _leaves(form: Node, x: Variable) -> list[Read]:
    return [node for node in walk(form) if isinstance(node, Read) and x.name in node.variables]


def _truncation(x: Variable) -> list[str]:
    if np.ptp(np.nan_to_num(x.low)) or np.ptp(np.nan_to_num(x.high)):
        return ["truncated to each element's bounds"]
    return [f"truncated to {x.low[0]:g} < {x.name} < {x.high[0]:g}".removesuffix(" < inf")]
