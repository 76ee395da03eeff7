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
    from bayeslimits.formats.saved_result import open_result
    from bayeslimits.inference.fit import fit
    from bayeslimits.models.base import Model
    from bayeslimits.models.constraints import Gamma, LogNormal, Normal, Sideband, Uniform
    from bayeslimits.models.counting.builders import Channel, Experiment, Normalisation, Poisson, Systematic
    from bayeslimits.models.counting.effects import Table
    from bayeslimits.models.counting.formula import Formula
    from bayeslimits.models.measurements import Gaussian, Measurements
    from bayeslimits.models.parameter import Parameter
    from bayeslimits.priors.change_of_variable import Variable
    from bayeslimits.results.likelihood import Likelihood
    from bayeslimits.results.posterior import Posterior
    from bayeslimits.results.summary import Summary
    from bayeslimits.studies.combination import combine

# Names load on first use, so that `--help` and saved results do not wait for PyMC.
_HOMES = {
    "errors": "BayesLimitsError ImproperPosteriorError InputError IntegrationError NoAnswerError NotApplicableError",
    "formats": "load",
    "formats.published": "export_curve open_curve",
    "inference.fit": "fit",
    "results.likelihood": "Likelihood",
    "results.posterior": "Posterior",
    "results.summary": "Summary",
    "formats.saved_result": "open_result",
    "models.base": "Model",
    "models.counting.builders": "Channel Experiment Normalisation Poisson Systematic",
    "models.constraints": "Gamma LogNormal Normal Sideband Uniform",
    "models.counting.effects": "Table",
    "models.counting.formula": "Formula",
    "models.measurements": "Gaussian Measurements",
    "models.parameter": "Parameter",
    "priors.change_of_variable": "Variable",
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
