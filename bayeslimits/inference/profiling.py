"""The profile likelihood: the nuisances maximised over, as classical methods have it."""

import numpy as np

from bayeslimits.choices import DEFAULT_SEED
from bayeslimits.errors import IntegrationError
from bayeslimits.inference.density import Density
from bayeslimits.inference.integrate import finished
from bayeslimits.inference.likelihood import Likelihood
from bayeslimits.inference.live import Live
from bayeslimits.inference.mode_search import folds_of, search
from bayeslimits.inference.modes import find_modes
from bayeslimits.inference.panels import Exactly, Panels, lay_out
from bayeslimits.inference.ridge import Ridge
from bayeslimits.inference.surveying import marginal_survey, nominal_survey
from bayeslimits.inference.terrain import Terrain
from bayeslimits.inference.threads import one_blas_thread
from bayeslimits.models.base import Model
from bayeslimits.values import Array

_DEPTH = 25.0
TOLERANCE, _LOOSE = 1e-8, 1e-5


def _is_settled(ridge: Ridge, values: Array) -> Array:
    """A maximum at a nuisance's bound is approached for ever, and counts once next to nothing is left to gain."""
    modes = ridge.at(values)
    settled = modes.converged.copy()
    if not settled.all():
        settled[~settled] = find_modes(
            ridge.target, values[None, ~settled], modes.z[:, ~settled], tolerance=_LOOSE
        ).converged
    return settled


def profile(model: Model) -> Likelihood:
    """Each constraint counts as an auxiliary measurement; a lognormal one is Gaussian in the logarithm."""
    with one_blas_thread(), np.errstate(all="ignore"):
        density = Density(model, jacobian=False)
        survey = nominal_survey(density)
        ridges = [Ridge(density, tolerance=TOLERANCE)] if density.size else []
        if ridges:
            rough, survey = survey, marginal_survey(density, ridges, survey, _DEPTH, profile=True)
            first = Terrain(density, survey, ridges)
            found = search(first, folds_of(first), np.random.default_rng(DEFAULT_SEED))
            if not found.is_complete:
                raise IntegrationError(
                    "the nuisances have too many modes to tell which is highest, so there is no profile"
                )
            if len(ridges := found.ridges(ridges[0], len(found.values) + 1)) > 1:
                survey = marginal_survey(density, ridges, rough, _DEPTH, profile=True, also=found.values)

        def height(values: Array) -> Array:
            heights = survey.function(values)
            high = values[heights > survey.heights.max() - 8]
            if ridges and not np.any([_is_settled(ridge, high) for ridge in ridges], axis=0).all():
                raise IntegrationError("the likelihood has no clear maximum in the nuisances, so it cannot be profiled")
            return heights

        function = Exactly(height, 1e-11 if not ridges else 1e-6 if density.size <= 8 else 1e-3)
        layout = lay_out(survey, _DEPTH, model.landmarks())
        curve = Panels(
            function, layout, survey, most_splits=60 if not ridges else 8 if density.size <= 8 else 2
        ).resolve()
        terrain = Terrain(density, survey, ridges)
        return finished(terrain, curve, function, "profile", DEFAULT_SEED, Live(terrain))
