"""Hand-written algorithms, compiled with numba, for the built-in models and for users' own."""

from .acceptance_complement import acceptance_complement, split_uniform, truncated_cauchy
from .cavi import CaviFit, CaviRun, ConvergenceWarning, cavi
from .envelopes import Envelope, find_envelope
from .estimates import Estimate
from .gauss_seidel import Solution, gauss_seidel
from .gibbs import gibbs
from .importance import importance
from .integrate import integrate
from .interfaces import Conditionals, Marginal, MeanField, Target
from .metropolis import metropolis
from .normal_draws import normal_logistic, normal_tail
from .ratio_of_uniforms import Box, find_box, ratio_of_uniforms
from .registry import methods
from .rejection import rejection

__all__ = [
    "Box",
    "CaviFit",
    "CaviRun",
    "Conditionals",
    "ConvergenceWarning",
    "Envelope",
    "Estimate",
    "Marginal",
    "MeanField",
    "Solution",
    "Target",
    "acceptance_complement",
    "cavi",
    "find_box",
    "find_envelope",
    "gauss_seidel",
    "gibbs",
    "importance",
    "integrate",
    "methods",
    "metropolis",
    "normal_logistic",
    "normal_tail",
    "ratio_of_uniforms",
    "rejection",
    "split_uniform",
    "truncated_cauchy",
]
