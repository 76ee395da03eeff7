from . import priors as priors, reporting as reporting, studies as studies, validation as validation
from .errors import (
    BayesLimitsError as BayesLimitsError,
    ImproperPosteriorError as ImproperPosteriorError,
    InputError as InputError,
    IntegrationError as IntegrationError,
    NoAnswerError as NoAnswerError,
    NotApplicableError as NotApplicableError,
)
from .formats import load as load
from .formats.published import export_curve as export_curve, open_curve as open_curve
from .formats.saved_result import open_result as open_result
from .inference.fit import fit as fit
from .inference.logdensity.user_model.reader import from_pymc as from_pymc
from .models.base import Model as Model
from .models.constraints import (
    Free as Free,
    Gamma as Gamma,
    LogNormal as LogNormal,
    Normal as Normal,
    Sideband as Sideband,
    Uniform as Uniform,
)
from .models.counting.builders import (
    Channel as Channel,
    Experiment as Experiment,
    Normalisation as Normalisation,
    Poisson as Poisson,
    Systematic as Systematic,
)
from .models.counting.effects import Table as Table
from .models.counting.formula import Formula as Formula
from .models.measurements import Gaussian as Gaussian, Measurements as Measurements
from .models.parameter import Parameter as Parameter
from .models.spectra.builder import Spectra as Spectra
from .models.spectra.spectrum import Component as Component, Spectrum as Spectrum
from .priors.change_of_variable import Variable as Variable
from .results.likelihood import Likelihood as Likelihood
from .results.posterior import Posterior as Posterior
from .results.summary import Summary as Summary
from .results.surface.posterior import JointPosterior as JointPosterior
from .results.surface.surface import Surface as Surface
from .studies.combination import combine as combine
