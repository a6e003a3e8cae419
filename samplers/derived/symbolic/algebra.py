"""Making expressions, in a simplified form. A rule applies only where the ranges prove it."""

import math
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from .nodes import Call, Data, Node, Pick, Product, Sum, is_call, is_condition
from .operations import OPERATIONS
from .ranges import is_nonnegative, is_positive, never_above, range_of

type Operand = Node | float

# Taken apart under a higher power, factors may overflow and underflow where their product does not.
HIGHEST_SHARED_POWER = 8
HIGHEST_POWER_OUT_OF_EXP = 2


def number(value: float) -> Node:
    return Sum({}, value)


ZERO, ONE = number(0), number(1)


def as_number(node: Node) -> float | None:
    return node.constant if isinstance(node, Sum) and not node.weights else None


def _node(value: Operand) -> Node:
    return value if isinstance(value, Node) else number(value)


def summands(node: Node) -> dict[Node, float]:
    """Each term with its weight; the constant is the weight of ONE."""
    if not isinstance(node, Sum):
        return {node: 1.0}
    return node.weights | ({ONE: node.constant} if node.constant else {})


def factored(node: Node) -> tuple[float, dict[Node, float]]:
    """A number, and each factor with its power."""
    weight, terms = 1.0, summands(node)
    if len(terms) < 2:
        node, weight = next(iter(terms.items()), (ONE, 0.0))
    return weight, {} if node == ONE else node.powers if isinstance(node, Product) else {node: 1.0}


def combination(terms: Iterable[tuple[Node, float]]) -> Node:
    weights: dict[Node, float] = {}
    for term, outer in terms:
        for each, inner in summands(term).items():
            weights[each] = weights.get(each, 0.0) + outer * inner
    constant = weights.pop(ONE, 0.0)
    weights = {x: weight for x, weight in weights.items() if weight and constant != -math.inf}
    if not constant and list(weights.values()) == [1.0]:
        return next(iter(weights))
    return Sum(weights, constant)


def add(*terms: Operand) -> Node:
    return combination((_node(term), 1.0) for term in terms)


def subtract(a: Operand, b: Operand) -> Node:
    return combination([(_node(a), 1.0), (_node(b), -1.0)])


def monomial(powers: Mapping[Node, float], weight: float = 1.0) -> Node:
    """The inverse of `factored`."""
    powers = {x: 1.0 if is_condition(x) and p > 0 else p for x, p in powers.items() if p}
    if not powers or not weight:
        return number(weight)
    if math.isinf(weight):  # as a factor, so that a false condition still makes the product 0
        return Product(powers | {Data([weight]): 1.0})
    core = next(iter(powers)) if list(powers.values()) == [1.0] else Product(powers)
    return core if weight == 1 else combination([(core, weight)])


def multiply(*factors: Operand) -> Node:
    weight, powers = 1.0, dict[Node, float]()
    for factor in factors:
        scale, more = factored(_node(factor))
        if not scale:
            return ZERO
        weight *= scale
        for x, p in more.items():
            powers[x] = powers.get(x, 0.0) + p
    return monomial(powers, weight)


def _apart(node: Node, passes: Callable[[Node], bool]) -> tuple[float, dict[Node, float], Node]:
    """A positive number, the factors that pass a test, and the product of all else."""
    weight, powers = factored(node)
    passing = {x: p for x, p in powers.items() if passes(x)}
    rest = monomial({x: p for x, p in powers.items() if x not in passing}, float(np.sign(weight)))
    return abs(weight) or 1.0, passing, rest


def power(base: Node, exponent: Operand) -> Node:
    p = as_number(exponent := _node(exponent))
    if p is None:
        if is_positive(base):
            return call("exp", multiply(exponent, call("log", base)))
        return call("pow", base, exponent)
    if as_number(base) is not None or p == 0:
        return call("pow", base, p) if p else ONE
    if abs(p) > HIGHEST_SHARED_POWER and (factored(base)[0] != 1 or len(factored(base)[1]) > 1):
        return Product({base: p})
    if p % 1 == 0:
        weight, powers = factored(base)
        return multiply(weight**p, *(_raised(x, q * p) for x, q in powers.items()))
    weight, powers, rest = _apart(base, is_nonnegative)
    raised = (_raised(x, q * p) for x, q in powers.items())
    return multiply(weight**p, *raised, ONE if rest == ONE else Product({rest: p}))


def _raised(factor: Node, p: float) -> Node:
    if not math.isclose(p, round(p), abs_tol=1e-14):
        return monomial({factor: p})
    is_compound = factored(factor) != (1, {factor: 1})
    return power(factor, round(p)) if is_compound else monomial({factor: round(p)})


def divide(a: Operand, b: Node) -> Node:
    return multiply(a, power(b, -1))


def call(name: str, *operands: Operand) -> Node:
    arguments = list(map(_node, operands))
    if all(as_number(x) is not None for x in arguments):
        return number(Call(name, arguments).value[0])
    if name in _RULES and (simpler := _RULES[name](*arguments)) is not None:
        return simpler
    node = Call(name, arguments)
    if OPERATIONS[name].is_condition:
        low, high, _ = range_of(node)
        if np.all(low == 1) or np.all(high == 0):
            return number(low[0])
        if node.variables and np.all(low == high):
            return call("eq", Data(low), 1)
    return node


def truth(node: Node) -> Node:
    """The condition that `node` is not 0."""
    return node if is_condition(node) else call("not", call("eq", node, 0))


def _log(x: Node) -> Node | None:
    if is_call(x, "exp"):
        return x.children[0]
    if is_call(x, "sigmoid"):
        return subtract(x.children[0], call("softplus", x.children[0]))
    if is_call(x, "erfc"):
        return call("logerfc", *x.children)
    if is_call(negative := multiply(-1, x), "expm1"):
        return call("log1mexp", *negative.children)
    if isinstance(x, Sum) and x.constant > 0:
        # log(1 - x) has one form, so that Beta's is recognised, and that form keeps its digits.
        divides_exactly = x.constant == 1 or set(map(abs, x.weights.values())) == {x.constant}
        if divides_exactly:
            rest = combination((term, w / x.constant) for term, w in x.weights.items())
            return add(math.log(x.constant), call("log1p", rest))
    weight, powers, rest = _apart(x, is_positive)
    if rest == x or powers == {x: 1}:
        return None
    logs = [(call("log", factor), p) for factor, p in powers.items()]
    return add(math.log(weight), combination(logs), call("log", rest))


def _log1p(x: Node) -> Node | None:
    negative = multiply(-1, x)
    if isinstance(x, Sum) and x.constant == -1:
        return call("log", add(1, x))
    if is_call(x, "exp"):
        return call("softplus", *x.children)
    if is_call(x, "expm1"):
        return x.children[0]
    if is_call(negative, "exp"):
        return call("log1mexp", *negative.children)
    if is_call(negative, "sigmoid"):
        return multiply(-1, call("softplus", *negative.children))
    return None


def _log1mexp(x: Node) -> Node | None:
    """The log of a complement's complement, as censoring gives, is the log of the chance itself."""
    if is_call(x, "log1mexp") and np.all(range_of(x.children[0]).high <= 0):
        return x.children[0]
    return None


def _exp(x: Node) -> Node | None:
    terms = summands(x)
    logs = {
        t: w
        for t, w in terms.items()
        if is_call(t, "log") and abs(w) <= HIGHEST_POWER_OUT_OF_EXP and is_positive(t.children[0])
    }
    if not logs:
        return None
    rest = combination((t, w) for t, w in terms.items() if t not in logs)
    return multiply(call("exp", rest), *(power(t.children[0], w) for t, w in logs.items()))


def _switch(condition: Node, yes: Node, no: Node) -> Node | None:
    if (decided := as_number(test := truth(condition))) is not None:
        return yes if decided else no
    if is_call(test, "not"):
        return call("switch", test.children[0], no, yes)
    if yes == no or (yes == ZERO and _vanishes_where(no, test)):
        return no
    return Call("switch", [test, yes, no])


def _vanishes_where(node: Node, test: Node) -> bool:
    """Whether the test is a = b, and the node is a - b times something finite."""
    if not (is_call(test, "eq") and test.variables):
        return False
    powers, needed = factored(node)[1], factored(subtract(*test.children))[1]
    has_factor = bool(needed) and all(p > 0 and powers.get(x, 0) > 0 for x, p in needed.items())
    return has_factor and all(np.all(range_of(monomial({x: p})).finite) for x, p in powers.items())


def _extreme(largest: bool) -> Callable[[Node, Node], Node | None]:
    def rule(a: Node, b: Node) -> Node | None:
        for low, high in (a, b), (b, a):
            if np.all(never_above(range_of(low), range_of(high))):
                return high if largest else low
        return None

    return rule


def _connective(neutral: Node) -> Callable[[Node, Node], Node | None]:
    return lambda a, b: truth(b) if a == neutral else truth(a) if b in (neutral, a) else None


def _isnan(x: Node) -> Node | None:
    """PyMC asks this of a log Jacobian, which is how a transformed variable states its range."""
    if isinstance(x, Sum) and len(x.weights) == 1 and math.isfinite(x.constant):
        return call("isnan", *x.weights)
    defined_log = is_call(x, "log") and np.all(range_of(x.children[0]).defined)
    return call("lt", x.children[0], 0) if defined_log else None


_RULES: dict[str, Callable[..., Node | None]] = {
    "log": _log,
    "log1p": _log1p,
    "log1mexp": _log1mexp,
    "exp": _exp,
    "abs": lambda x: x if is_nonnegative(x) else None,
    "sign": lambda x: ONE if is_positive(x) else None,
    "pow": lambda x, p: None if as_number(p) is None else power(x, p),
    "gamma": lambda x: call("exp", call("lgamma", x)) if is_positive(x) else None,
    "switch": _switch,
    "max": _extreme(largest=True),
    "min": _extreme(largest=False),
    "and": _connective(ONE),
    "or": _connective(ZERO),
    "not": lambda x: truth(x.children[0]) if is_call(x, "not") else None,
    "isnan": _isnan,
}


def rebuilt(node: Node, children: list[Node]) -> Node:
    """A sum, product or call with other children, simplified afresh."""
    match node:
        case Sum():
            terms = zip(children, node.weights.values(), strict=True)
            return combination([*terms, (ONE, node.constant)])
        case Product():
            return multiply(*map(power, children, node.powers.values()))
        case Call():
            return call(node.name, *children)
        case Pick():
            return Pick(node.table, node.size, *children)
    return node
