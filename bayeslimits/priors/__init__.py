"""Priors on the parameter of interest.

Wherever a prior is wanted, its text form (`"gamma:2,0.5"`), a SciPy or PyMC distribution, a log-density
function or an earlier posterior will do as well.
"""

from bayeslimits.priors.base import Prior
from bayeslimits.priors.change_of_variable import InVariable
from bayeslimits.priors.families import Exponential, Gamma, HalfNormal, LogNormal, Normal, Triangular
from bayeslimits.priors.joint import Joint
from bayeslimits.priors.mixture import Mixture
from bayeslimits.priors.objective import Flat, InverseSqrt, Jeffreys, LogFlat, Power, Reference
from bayeslimits.priors.wrapped import LogDensity, Tabulated

__all__ = [
    "Exponential",
    "Flat",
    "Gamma",
    "HalfNormal",
    "InVariable",
    "InverseSqrt",
    "Jeffreys",
    "Joint",
    "LogDensity",
    "LogFlat",
    "LogNormal",
    "Mixture",
    "Normal",
    "Power",
    "Prior",
    "Reference",
    "Tabulated",
    "Triangular",
]
