"""Rewrites that leave a sum as it is and make it cheaper."""

from collections.abc import Collection, Iterable, Iterator

import numpy as np
from scipy import sparse

from .affine import constant_matrix
from .algebra import ONE, add, call, combination, factored, monomial, multiply, power, summands
from .nodes import (
    Call,
    Data,
    Node,
    Product,
    Read,
    Sum,
    Total,
    Variable,
    computed_of,
    is_call,
    is_condition,
    total_of,
    variable_of,
    walk,
)
from .pieces import Piece, compact, split, weights
from .rows import adding, classes, leaves, rewrite, substitute, take

WORTH_SHARING = 0.5  # a result is kept for other rows if no more than this share are distinct
MOST_DENSE_ENTRIES = 30_000_000
_CHEAP = {"abs", "sign", "max", "min", "peak", "held", "logshare", "switch", "guard"}


def economical(pieces: Iterable[Piece], moving: Collection[str] = ()) -> list[Piece]:
    """For pieces that are summed once, or again and again while only `moving` variables change."""
    found = [x for piece in compact(pieces) for x in triangular(piece)]
    return [_shared(_separated(piece, moving) if moving else piece) for piece in found]


def triangular(piece: Piece) -> list[Piece]:
    """A long sum of squares of A x + b as a short one, by QR, which loses no digits."""
    held, _ = piece.parted(piece.expression.variables)
    varying = {x: p for x, p in held.items() if not x.uniform}
    if len(piece.target) > 1 or list(varying.values()) != [2]:
        return [piece]
    (base,), weight = varying, np.broadcast_to(weights(piece), piece.rows)
    linear, products = _with_products_named(base, piece.rows)
    form = constant_matrix(linear, piece.rows)
    if form is None or (weight * weight[0] <= 0).any():
        return [piece]
    matrix, offset, variables = form
    used = np.unique(matrix.indices)
    if 2 * len(used) ** 2 > matrix.nnz or len(used) * piece.rows > MOST_DENSE_ENTRIES:
        return [piece]
    whole = np.column_stack([matrix[:, used].toarray(), offset]) * np.sqrt(abs(weight))[:, None]
    triangle = np.linalg.qr(whole, mode="r")
    short = sparse.csr_array(triangle[:, :-1]) @ adding(used, matrix.shape[1]).T
    ends = np.cumsum([0, *(x.size for x in variables)])
    parts = [
        Data(short[:, [start]].toarray())
        if x.size == 1
        else Read(Total(short[:, start:stop], Read(x)))
        for x, start, stop in zip(variables, ends, ends[1:], strict=False)
    ]
    terms = (
        multiply(p, Read(x)) if x.size == 1 else p for x, p in zip(variables, parts, strict=True)
    )
    common = monomial(held | {base: 0}, float(np.sign(weight[0])))
    squares = multiply(common, power(add(Data(triangle[:, -1]), *terms), 2))
    return [Piece(substitute(squares, products), len(triangle), piece.target)]


def _with_products_named(root: Node, rows: int) -> tuple[Node, dict[str, Node]]:
    """X @ (z * b) is linear in the product, so that stands as a variable. Also gives each one."""
    named: dict[str, Node] = {}

    def rule(node: Node) -> Node | None:
        inner = total_of(node)
        if not (inner and inner.variables and isinstance(node, Read)):
            return None
        if (columns := inner.matrix.shape[1]) >= rows or variable_of(inner.operand):
            return node
        named[name := f"\0product {len(named)}"] = inner.operand
        return Read(Total(inner.matrix, Read(Variable(name, (columns,)))), node.index)

    return rewrite(root, rule), named


def _kept(node: Node, rows: int) -> Node:
    """The same column, worked out in a loop of its own."""
    return Read(Total(sparse.eye_array(rows), node))


def _separated(piece: Piece, moving: Collection[str]) -> Piece:
    """With all that does not move summed beforehand, as far as the moving factors allow."""
    held, rest = piece.parted(moving)
    first, codes = classes([piece.target, *leaves(*held)], piece.rows)
    if len(first) <= WORTH_SHARING * piece.rows:
        statistic = Read(Total(adding(codes, len(first)), rest))
        if len(first) == 1 or not any(map(is_condition, factored(rest)[1])):
            return piece.at(first, multiply(statistic, take(monomial(held), first)))

    def rule(node: Node) -> Node | None:
        if node.uniform or not node.variables:
            return node
        if node.variables.isdisjoint(moving):
            return _kept(node, piece.rows) if _is_costly(node) else node
        if isinstance(node, Sum):
            still = {x: w for x, w in summands(node).items() if x.variables.isdisjoint(moving)}
            if sum(bool(x.variables) and not x.uniform for x in still) > 1:
                others = ((rewrite(x, rule), w) for x, w in node.weights.items() if x not in still)
                return add(_kept(combination(still.items()), piece.rows), combination(others))
        return None

    return piece.of(rewrite(piece.expression, rule))


def _is_costly(node: Node) -> bool:
    for each in walk(node):
        if each.variables and not each.uniform:
            if isinstance(each, Call) and each.name not in _CHEAP and not is_condition(each):
                return True
            if isinstance(each, Product) and any(
                p not in (1, 2) and x.variables and not x.uniform for x, p in each.powers.items()
            ):
                return True
    return False


def _shared(piece: Piece) -> Piece:
    """With costly parts that few rows tell apart, such as log(w[k]), worked out once each."""

    def once(node: Node) -> Node | None:
        first, codes = classes(leaves(node), piece.rows)
        if len(first) > WORTH_SHARING * piece.rows:
            return None
        return take(_kept(take(node, first), len(first)), codes)

    def rule(node: Node) -> Node | None:
        if not _is_costly(node) or is_condition(node):
            return node
        if (found := once(node)) is not None or not isinstance(node, Product):
            return found
        factors = ((x, p, monomial({x: p})) for x, p in node.powers.items())
        return multiply(
            *(
                (p != 1 and _is_costly(whole) and once(whole)) or power(rewrite(x, rule), p)
                for x, p, whole in factors
            )
        )

    return piece.of(rewrite(piece.expression, rule))


def along(piece: Piece, name: str) -> Iterator[Piece]:
    """The pieces that hold a move's coordinate, with that drawn out of totals, squares and `exp`.

    Where it becomes a factor of its own, the rest is summed once for the whole move.
    """
    for part in split(piece.of(_out_of_totals(piece.expression, name))):
        held, rest = part.parted([name])
        expansions = [_expansion(x, p, name) for x, p in held.items()]
        terms = [rest]
        for expansion in expansions:
            terms = [multiply(a, b) for a in terms for b in expansion]
        yield from (part.of(term) for term in terms if name in term.variables)


def _by_coordinate(node: Node, name: str) -> dict[Node, Node] | None:
    """A sum as the coefficient of each function of the coordinate alone, if it is of that form."""
    found: dict[Node, Node] = {}
    for term, weight in summands(node).items():
        held, rest = Piece(term, 1).parted([name])
        moving = monomial(held)
        if isinstance(moving, Sum) and held:
            parts = _by_coordinate(moving, name)
        else:
            mixed = (x.variables != {name} or len(leaves(x)) > 1 or computed_of(x) for x in held)
            parts = None if any(mixed) else {moving: ONE}
        if parts is None:
            return None
        for function, coefficient in parts.items():
            found[function] = add(found.get(function, 0), multiply(weight, rest, coefficient))
    return found


def _out_of_totals(root: Node, name: str) -> Node:
    def rule(node: Node) -> Node | None:
        if name not in node.variables:
            return node
        if not (isinstance(node, Read) and (inner := total_of(node))):
            return None
        parts = _by_coordinate(_out_of_totals(inner.operand, name), name)
        if parts is None or not all(x.uniform for x in parts):
            return node
        return add(
            *(multiply(x, Read(Total(inner.matrix, y), node.index)) for x, y in parts.items())
        )

    return rewrite(root, rule)


def _expansion(factor: Node, p: float, name: str) -> list[Node]:
    if p == 2 and isinstance(factor, Sum) and (parts := _by_coordinate(factor, name)):
        terms = [multiply(x, y) if x != ONE else y for x, y in parts.items()]
        return [
            multiply(1 if i == j else 2, a, b)
            for i, a in enumerate(terms)
            for j, b in enumerate(terms[: i + 1])
        ]
    if is_call(factor, "exp") and (parts := _by_coordinate(factor.children[0], name)):
        offset = parts.pop(ONE, None)
        # A kept log may be beyond the range of `exp`, until the move brings it back.
        if offset is not None and any(is_call(x, "keptlog") for x in walk(offset)):
            return [monomial({factor: p})]
        if offset is not None and all(y.uniform for y in parts.values()):
            moving = add(*(multiply(x, y) for x, y in parts.items()))
            return [power(multiply(call("exp", offset), call("exp", moving)), p)]
    return [monomial({factor: p})]
