"""Bayesian limits for physics counting experiments.

>>> import bayeslimits as bl
>>> round(bl.fit(bl.Poisson(observed=3)).posterior().upper_limit(0.9), 3)
6.681
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bayeslimits import priors, reporting, studies, validation
    from bayeslimits.errors import (
        BayesLimitsError,
        ImproperPosteriorError,
        InputError,
        IntegrationError,
        NoAnswerError,
        NotApplicableError,
    )
    from bayeslimits.formats import load
    from bayeslimits.formats.published import export_curve, open_curve
    from bayeslimits.inference.fitting import fit
    from bayeslimits.inference.likelihood import Likelihood
    from bayeslimits.inference.posterior import Posterior
    from bayeslimits.inference.storage import open_result
    from bayeslimits.inference.summary import Summary
    from bayeslimits.models.base import Model
    from bayeslimits.models.channels import Channel, Experiment, Normalisation, Poisson, Systematic
    from bayeslimits.models.constraints import Gamma, LogNormal, Normal, Sideband, Uniform
    from bayeslimits.models.effects import Table
    from bayeslimits.models.formula import Formula
    from bayeslimits.models.gaussian import Gaussian, Measurements
    from bayeslimits.models.parameter import Parameter
    from bayeslimits.priors.variables import Variable
    from bayeslimits.studies.combination import combine

# Names load on first use, so that `--help` and saved results do not wait for PyMC.
_HOMES = {
    "errors": "BayesLimitsError ImproperPosteriorError InputError IntegrationError NoAnswerError NotApplicableError",
    "formats": "load",
    "formats.published": "export_curve open_curve",
    "inference.fitting": "fit",
    "inference.likelihood": "Likelihood",
    "inference.posterior": "Posterior",
    "inference.summary": "Summary",
    "inference.storage": "open_result",
    "models.base": "Model",
    "models.channels": "Channel Experiment Normalisation Poisson Systematic",
    "models.constraints": "Gamma LogNormal Normal Sideband Uniform",
    "models.effects": "Table",
    "models.formula": "Formula",
    "models.gaussian": "Gaussian Measurements",
    "models.parameter": "Parameter",
    "priors.variables": "Variable",
    "studies.combination": "combine",
}
_PARTS = ("priors", "reporting", "studies", "validation")
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}
__all__ = sorted([*_HOME_OF, *_PARTS])


def __getattr__(name: str) -> Any:
    if name in _PARTS:
        return import_module(f"{__name__}.{name}")
    if name not in _HOME_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOME_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
