"""What is asked: data and prior, with a PyMC declaration and a closed form for each model."""

from .builtin.dirichlet import DirichletMultinomial
from .builtin.distributions import g2, logit_beta, pymc_g2
from .builtin.g_squared import G2
from .builtin.log_odds import LogOdds
from .builtin.normal import Normal
from .builtin.rayleigh import Rayleigh
from .builtin.smoother import Smoother
from .caches import house_pytensor
from .exact import Exact
from .layout import Layout
from .protocol import Model, NotApplicableError
from .wrapping import as_model

house_pytensor()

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
    "as_model",
    "g2",
    "logit_beta",
    "pymc_g2",
]
