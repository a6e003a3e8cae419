"""Source for the value of an expression in one row of a loop."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from truedraw.models.aliases import Array

from ..symbolic.algebra import multiply
from ..symbolic.nodes import (
    Call,
    Computed,
    Node,
    Product,
    Read,
    Sum,
    Variable,
    collapsed,
    is_call,
    is_condition,
    variable_of,
)
from ..symbolic.operations import OPERATIONS
from .libraries import special_address
from .program import Program


class Body(Protocol):
    """The function that a loop is part of."""

    def local(self, source: str, before: int | None = None) -> str: ...

    def pointer(self, source: Variable | Computed) -> str: ...


class Loop:
    """Source for values in one loop. What is the same in every row is found before it starts."""

    def __init__(
        self, writer: Body, program: Program, start: int | None, staged: Mapping[Node, str]
    ) -> None:
        self.writer, self.program, self.start = writer, program, start
        self.gathers = False  # through an array of indices, which keeps a loop from vectorising
        self.row = "0" if start is None else "i"
        self.known: dict[Any, str] = {node: f"{column}[i]" for node, column in staged.items()}

    def fixed(self, source: str) -> str:
        name = self.writer.local(source, self.start)
        self.start = None if self.start is None else self.start + 1
        return name

    def index(self, index: Array) -> str:
        if len(index) == 1:
            return self.program.count(index[0])
        key, least = (index - index.min()).tobytes(), int(index.min())
        if key not in self.known:  # indices that differ by a constant share one array
            is_plain = np.array_equal(index - least, np.arange(len(index)))
            self.gathers |= not is_plain
            self.known[key] = (
                "i" if is_plain else self.writer.local(f"{self.program.constant(index - least)}[i]")
            )
        offset = f" + {self.fixed(self.program.count(least))}" if least else ""
        return str(self.known[key] + offset)

    def value(self, node: Node) -> str:
        if node not in self.known:
            source = self._source(node)
            self.known[node] = self.fixed(source) if _is_fixed(node) else self.writer.local(source)
        return self.known[node]

    def _source(self, node: Node) -> str:
        if not node.variables:
            if len(column := collapsed(node.value)) == 1:
                return self.program.number(column[0])
            return f"{self.program.constant(column)}[i]"
        if isinstance(node, Read):
            return f"{self.writer.pointer(node.source)}[{self.index(node.index)}]"
        if kept := kept_log(node, self.program):
            return f"{kept[0]}[{self.index(kept[1])}]"
        if isinstance(node, Call):
            arguments = list(map(self.value, node.children))
            if source := OPERATIONS[node.name].source:
                return source.format(*arguments)
            address = self.program.count(special_address(node.name))
            return f"special({address}, ({', '.join(arguments)},))"
        if isinstance(node, Sum):
            return self._sum(node)
        assert isinstance(node, Product)
        return self._product(node)

    def _gathered(self, parts: Mapping[Node, float]) -> list[dict[Node, float]]:
        """The parts that hold only data, those that are the same in every row, and the rest."""
        groups: list[dict[Node, float]] = [{}, {}, {}]
        for part, value in parts.items():
            groups[0 if not part.variables else 1 if part.uniform else 2][part] = value
        return groups

    def _sum(self, node: Sum) -> str:
        data, common, rest = self._gathered(node.weights)
        if len(common) > 1 and not node.uniform:
            common = {Sum(common): 1}
        terms = ({Sum(data, node.constant): 1} if data or node.constant else {}) | common | rest
        return " ".join(
            f"{'-' if weight == -1 else '+'} {self.value(term)}"
            + ("" if abs(weight) == 1 else f" * {self.value(Sum({}, weight))}")
            for term, weight in terms.items()
        ).removeprefix("+ ")

    def _product(self, node: Product) -> str:
        tests = [x for x in node.powers if is_condition(x)]
        data, common, rest = self._gathered(
            {x: p for x, p in node.powers.items() if x not in tests}
        )
        if common and not node.uniform and list(common.values()) != [1]:
            common = {Product(common): 1}
        factors = ({Product(data): 1} if data else {}) | common | rest
        source = " * ".join(self._power(x, p) for x, p in factors.items()) or "1.0"
        for test in tests:
            source = f"select({self.value(test)} != 0, {source}, 0.0)"
        return source

    def _power(self, base: Node, power: float) -> str:
        if power < 0:
            return self._named(base, power, f"1.0 / ({self._power(base, -power)})")
        x = self.value(base)
        if power in (1, 2, 3, 4):
            return " * ".join([x] * int(power))
        if power in (0.5, 1.5):
            return f"math.sqrt({x})" + (f" * {x}" if power > 1 else "")
        return f"math.pow({x}, {self.value(Sum({}, power))})"

    def _named(self, base: Node, power: float, source: str) -> str:
        if (base, power) not in self.known:
            self.known[base, power] = (self.fixed if _is_fixed(base) else self.writer.local)(source)
        return self.known[base, power]


def kept_log(node: Node, program: Program) -> tuple[str, Array] | None:
    """Where to read log(x) or log(1 - x), if the node is one of those and the program keeps it."""
    is_complement = is_call(node, "log1p")
    if not (is_complement or is_call(node, "log") or is_call(node, "keptlog")):
        return None
    read = multiply(-1, *node.children) if is_complement else node.children[0]
    x = variable_of(read)
    if x is None or x.name not in program.logs or (is_complement and x.high.max() > 1):
        return None
    assert isinstance(read, Read)
    return program.logs[x.name], read.index + is_complement * x.size


def _is_fixed(node: Node) -> bool:
    return node.uniform or (not node.variables and len(collapsed(node.value)) == 1)
