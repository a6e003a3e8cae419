"""Hand-written algorithms, compiled with numba, for the built-in models and for users' own."""

from .independent.acceptance_complement import (
    acceptance_complement,
    split_uniform,
    truncated_cauchy,
)
from .independent.envelopes import Envelope, find_envelope
from .independent.normal_draws import normal_logistic, normal_tail
from .independent.ratio_of_uniforms import Box, find_box, ratio_of_uniforms
from .independent.rejection import rejection
from .integration.estimates import Estimate
from .integration.importance import importance
from .integration.integrate import integrate
from .interfaces import Conditionals, Marginal, MeanField, Target
from .iterative.cavi import CaviFit, CaviRun, ConvergenceWarning, cavi
from .iterative.gauss_seidel import Solution, gauss_seidel
from .mcmc.gibbs import gibbs
from .mcmc.metropolis import metropolis
from .registry import methods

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
