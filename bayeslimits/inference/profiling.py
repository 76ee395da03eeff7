"""The profile likelihood: the nuisances maximised over, as classical methods have it."""

import numpy as np

from bayeslimits.choices import DEFAULT_SEED
from bayeslimits.errors import IntegrationError
from bayeslimits.inference.density import Density
from bayeslimits.inference.exploration import every_ridge
from bayeslimits.inference.integrate import finished
from bayeslimits.inference.likelihood import Likelihood
from bayeslimits.inference.live import Live
from bayeslimits.inference.panels import Exactly, Panels, lay_out
from bayeslimits.inference.ridge import Ridge
from bayeslimits.inference.surveying import marginal_survey, nominal_survey
from bayeslimits.inference.terrain import Terrain
from bayeslimits.inference.threads import one_blas_thread
from bayeslimits.models.base import Model
from bayeslimits.values import Array

_DEPTH = 25.0
TOLERANCE = 1e-8


def profile(model: Model) -> Likelihood:
    """Each constraint counts as an auxiliary measurement; a lognormal one is Gaussian in the logarithm."""
    with one_blas_thread(), np.errstate(all="ignore"):
        density = Density(model, jacobian=False)
        survey = nominal_survey(density)
        ridges = [Ridge(density, tolerance=TOLERANCE)] if density.size else []
        if ridges:
            rough, survey = survey, marginal_survey(density, ridges, survey, _DEPTH, profile=True)
            ridges, values = every_ridge(Terrain(density, survey, ridges), np.random.default_rng(DEFAULT_SEED))
            if len(ridges) > 1:
                survey = marginal_survey(density, ridges, rough, _DEPTH, profile=True, also=values)

        def height(values: Array) -> Array:
            heights = survey.function(values)
            settled = np.any([ridge.at(values).converged for ridge in ridges], axis=0) if ridges else True
            if np.any(~np.asarray(settled) & (heights > survey.heights.max() - 8)):
                raise IntegrationError("the likelihood has no clear maximum in the nuisances, so it cannot be profiled")
            return heights

        function = Exactly(height, 1e-11 if not ridges else 1e-6 if density.size <= 8 else 1e-3)
        layout = lay_out(survey, _DEPTH, model.landmarks())
        curve = Panels(
            function, layout, survey, most_splits=60 if not ridges else 8 if density.size <= 8 else 2
        ).resolve()
        terrain = Terrain(density, survey, ridges)
        return finished(terrain, curve, function, "profile", DEFAULT_SEED, Live(terrain))
