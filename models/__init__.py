"""What is asked: data and prior, with a PyMC declaration and a closed form for each model."""

from .base import Exact, Model, NotApplicableError
from .dirichlet import DirichletMultinomial
from .distributions import g2, logit_beta, pymc_g2
from .g_squared import G2
from .layout import Layout
from .log_odds import LogOdds
from .normal import Normal
from .rayleigh import Rayleigh
from .smoother import Smoother

__all__ = [
    "G2",
    "DirichletMultinomial",
    "Exact",
    "Layout",
    "LogOdds",
    "Model",
    "Normal",
    "NotApplicableError",
    "Rayleigh",
    "Smoother",
    "g2",
    "logit_beta",
    "pymc_g2",
]
