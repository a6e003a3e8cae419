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
from .symbolic.algebra import ONE, ZERO, combination, factored, monomial, multiply, summands
from .symbolic.calculus import derivative
from .symbolic.nodes import Data, Node, Read, Sum, Variable, is_call, total_of, variable_of, walk
from .symbolic.pieces import Piece
from .symbolic.printing import (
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
                first = ", ".join(f"{x:.4g}" for x in array.flat[:SHOWN]) + ", ..." * (
                    array.size > SHOWN
                )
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
            for into, terms in self._normal_terms(piece, x, notes, step.form.is_diagonal):
                (precision if into == "precision" else linear).extend(terms)
        q, h = total(precision), total(linear)
        if step.form.is_diagonal:
            family, mean = "Normal", over(h, q)
        else:
            family, mean = "MvNormal", times([raised(q, -1), h], " @ ")
        mean = h if h.text == "0" else mean or h
        return Law(words(x.name), family, {"mean": mean, "precision": q}, notes)

    def _normal_terms(
        self, piece: Piece, x: Variable, notes: list[str], diagonal: bool
    ) -> Iterator[tuple[str, list[Term]]]:
        """For w a b, with a = a1 x + a0 and b likewise."""
        w, a, b = two_forms(piece, [x.name])
        a0, b0 = (substitute(each, {x.name: ZERO}) for each in (a, b))
        read = owner(piece, x.name)
        if read and (diagonal or read == Read(x)):
            a1, b1, piece = derivative(a, read), derivative(b, read), piece.to(read.index)
            found = self.terms([piece.of(multiply(-2, w, a1, b1))], x.size)
            wrap = (lambda f: applied("diag", f) if f else words("I")) if not diagonal else None
            yield "precision", [(c, wrap(f) if wrap else f) for c, f in found]
            for slope, offset in (multiply(w, a1), b0), (multiply(w, b1), a0):
                if slope != ZERO and offset != ZERO:
                    size = abs(factored(slope)[0])
                    pull = piece.of(multiply(1 / size, slope, offset))
                    yield "linear", self.terms([pull], x.size, size)
            return
        graph = self.density.graph
        if matrix := next((n for n in sorted(w.variables) if wishart.is_wishart(graph, n)), None):
            count = piece.rows / x.size / x.shape[-1]
            residual = self.show(multiply(-1, a0, derivative(a, _leaves(a, x)[0])))
            yield "precision", [(count, words(matrix))]
            summed = applied("sum", residual) if count > 1 else residual
            yield "linear", [(1, times([words(matrix), summed], " @ "))] * (a0 != ZERO)
            return
        (a1, left), (b1, right) = (self._design(each, x, notes) for each in (a, b))
        for one, other, slope, design in (a1, b0, b1, (left, right)), (b1, a0, a1, (right, left)):
            for into, factor, matrix_or_none, sign in (
                ("precision", slope, design[1], -1),
                ("linear", other, None, 1),
            ):
                scale, powers = factored(multiply(sign, w, one, factor))
                if scale and design[0]:
                    common = self.show.product({f: p for f, p in powers.items() if f.uniform})
                    rest = self.show.product({f: p for f, p in powers.items() if not f.uniform})
                    if matrix_or_none:
                        chain = [rest and applied("diag", rest), matrix_or_none]
                    else:
                        chain = [(rest or figure(1)).within(2)]
                    product = times([design[0].transposed(), *chain], " @ ")
                    yield into, [(scale, times([common, product]))]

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


def _cases(condition: Node) -> int:
    return len(np.unique(condition.children[1].value))


def _leaves(form: Node, x: Variable) -> list[Read]:
    return [node for node in walk(form) if isinstance(node, Read) and x.name in node.variables]


def _truncation(x: Variable) -> list[str]:
    if np.ptp(np.nan_to_num(x.low)) or np.ptp(np.nan_to_num(x.high)):
        return ["truncated to each element's bounds"]
    return [f"truncated to {x.low[0]:g} < {x.name} < {x.high[0]:g}".removesuffix(" < inf")]
