"""Finding variables that are declared continuous, and yet have point masses."""

from pymc.distributions.censored import CensoredRV
from pymc.distributions.custom import CustomSymbolicDistRV
from pymc.distributions.distribution import DiracDeltaRV, SymbolicRandomVariable
from pymc.distributions.mixture import _BaseMixtureRV
from pytensor import scalar
from pytensor.graph.traversal import ancestors
from pytensor.scan.op import Scan
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.random.op import RandomVariable

from ..aliases import PymcModel
from .compiling import Tensor, operation

_FLATTENING = scalar.Clip, scalar.Maximum, scalar.Minimum, scalar.Floor, scalar.Ceil
_NAMED_CENSORED = "DimCensoredRV"  # by name, as importing pymc.dims is slow
_ROUNDING = scalar.RoundHalfToEven, scalar.RoundHalfAwayFromZero


def with_point_masses(model: PymcModel) -> list[str]:
    """The names of such free variables. PyMC's log density gives them a mass where it has one."""
    return [x.name for x in model.free_RVs if x.dtype.startswith("float") and _has_atoms(x)]


def _has_atoms(variable: Tensor) -> bool:
    """Whether a value, given its distribution's parameters, equals some number with a chance."""
    if not _is_random(variable) or not variable.dtype.startswith("float"):
        return True
    op, inputs = operation(variable), variable.owner.inputs
    if isinstance(op, CensoredRV | DiracDeltaRV) or type(op).__name__ == _NAMED_CENSORED:
        return True
    if isinstance(op, _BaseMixtureRV):
        return any(map(_has_atoms, inputs[2:]))  # after the generator and the weights
    if isinstance(op, CustomSymbolicDistRV):
        return _has_atoms(op.inner_outputs[variable.index])
    if isinstance(op, RandomVariable | SymbolicRandomVariable):
        return False
    if isinstance(op, Scan) and _is_random(one_step := op.inner_outputs[variable.index]):
        return _has_atoms(one_step)
    elementwise = op.scalar_op if isinstance(op, Elemwise) else None  # not the largest of several
    if isinstance(elementwise, _FLATTENING + _ROUNDING):
        return True
    if isinstance(elementwise, scalar.Switch):
        return any(map(_has_atoms, inputs[1:]))
    return all(map(_has_atoms, filter(_is_random, inputs)))


def _is_random(variable: Tensor) -> bool:
    return any(map(_draws, map(operation, ancestors([variable]))))


def _draws(op: object) -> bool:
    if isinstance(op, Scan):
        return any(map(_is_random, op.inner_outputs))
    return isinstance(op, RandomVariable | SymbolicRandomVariable)
