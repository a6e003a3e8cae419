"""Hand-written algorithms, compiled with numba, for the built-in models and for users' own."""

from .cavi import CaviFit, CaviRun, ConvergenceWarning, cavi
from .gauss_seidel import Solution, gauss_seidel
from .gibbs import gibbs
from .interfaces import Conditionals, MeanField, Target
from .metropolis import metropolis
from .registry import methods

__all__ = [
    "CaviFit",
    "CaviRun",
    "Conditionals",
    "ConvergenceWarning",
    "MeanField",
    "Solution",
    "Target",
    "cavi",
    "gauss_seidel",
    "gibbs",
    "methods",
    "metropolis",
]
