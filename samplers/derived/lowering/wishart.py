"""The terms that hold a Wishart matrix, written so that they are linear in it.

PyMC writes them with Cholesky factors, which hide that. Like any other term, these are confirmed
against PyMC's.
"""

import math
from typing import Any

import numpy as np
from scipy import special

from truedraw.models.graph.declaration import Graph

from ..symbolic.algebra import add, call, multiply, subtract
from ..symbolic.nodes import Node
from .graphs import Lowering
from .shaped import Shaped, elementwise, summed_over


def _kind(tensor: Any) -> str:
    op = getattr(tensor.owner, "op", None)
    return type(getattr(op, "core_op", op)).__name__


def is_wishart(graph: Graph, name: str) -> bool:
    variable = graph.model[name]
    return name in graph.free and _kind(variable) == "WishartRV" and variable.ndim == 2


def _unpadded(tensor: Any) -> Any:
    while _kind(tensor) == "DimShuffle" and tensor.owner.op.is_left_expand_dims:
        tensor = tensor.owner.inputs[0]
    return tensor


def log_determinant(matrix: Shaped) -> Node:
    return call("logdet", *(matrix.at(i).node for i in range(matrix.size)))


def term(graph: Graph, name: str, lowering: Lowering) -> Shaped | None:
    """A Wishart prior, or a multivariate Normal whose precision has one; otherwise None."""
    variable = graph.model[name]
    if _kind(variable) not in ("WishartRV", "MvNormalRV") or name not in graph.symbols:
        return None
    first, second = variable.owner.op.dist_params(variable.owner)
    value = lowering(graph.symbols[name])
    if is_wishart(graph, name):
        degrees, root = (lowering(x).array() for x in graph.in_symbols([first, second]))
        return _prior(value, float(degrees), root @ root.T, lowering)
    if _kind(covariance := _unpadded(second)) != "MatrixInverse":
        return None
    precision = _unpadded(covariance.owner.inputs[0])
    if precision not in graph.model.free_RVs or not is_wishart(graph, precision.name):
        return None
    if _kind(mean := _unpadded(first)) == "Elemwise" and str(mean.owner.op.scalar_op) == "second":
        mean = mean.owner.inputs[1]  # PyMC broadcasts the mean against the covariance
    residual = elementwise(subtract, value, lowering(*graph.in_symbols([mean])))
    return _normal(residual, lowering(graph.symbols[precision.name]))


def _prior(value: Shaped, degrees: float, scale: Any, lowering: Lowering) -> Shaped:
    order, inverse = len(scale), lowering.constant(np.linalg.inv(scale))
    trace = summed_over(elementwise(multiply, inverse, value), (0, 1)).node
    constant = degrees / 2 * (order * math.log(2) + np.linalg.slogdet(scale)[1])
    constant += special.multigammaln(degrees / 2, order)
    determinant = multiply((degrees - order - 1) / 2, log_determinant(value))
    return Shaped(add(determinant, multiply(-0.5, trace), -constant), ())


def _normal(residual: Shaped, precision: Shaped) -> Shaped:
    rows = residual.positions
    terms = elementwise(
        multiply, residual.at(rows[..., None]), precision, residual.at(rows[..., None, :])
    )
    form = summed_over(terms, (rows.ndim - 1, rows.ndim))
    constant = -rows.shape[-1] / 2 * math.log(math.tau)
    node = add(multiply(0.5, log_determinant(precision)), multiply(-0.5, form.node), constant)
    return Shaped(node, form.shape)
