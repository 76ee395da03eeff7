"""The profile likelihood: the nuisances maximised over, as classical methods have it."""

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits._core.defaults import DEFAULT_SEED
from bayeslimits.errors import IntegrationError
from bayeslimits.inference.engines.base import finished
from bayeslimits.inference.laplace.approximation import LaplaceApproximation
from bayeslimits.inference.laplace.coarse_scans import marginal_scan, nominal_scan
from bayeslimits.inference.logdensity.density import Density
from bayeslimits.inference.modes.mode_path import ModePath
from bayeslimits.inference.modes.newton import find_modes
from bayeslimits.inference.search.other_modes import folds_of, search
from bayeslimits.models.base import Model
from bayeslimits.parallel.threads import one_blas_thread
from bayeslimits.results.curve.adaptive_fit import Exactly, Panels, lay_out
from bayeslimits.results.likelihood import Likelihood

_DEPTH = 25.0
TOLERANCE, _LOOSE = 1e-8, 1e-5


def _is_settled(mode_path: ModePath, values: Array) -> Array:
    """A maximum at a nuisance's bound is approached for ever, and counts once next to nothing is left to gain."""
    modes = mode_path.at(values)
    settled = modes.converged.copy()
    if not settled.all():
        settled[~settled] = find_modes(
            mode_path.target, values[None, ~settled], modes.z[:, ~settled], tolerance=_LOOSE
        ).converged
    return settled


def profile(model: Model) -> Likelihood:
    """Each constraint counts as an auxiliary measurement; a lognormal one is Gaussian in the logarithm."""
    with one_blas_thread(), np.errstate(all="ignore"):
        density = Density(model, jacobian=False)
        coarse = nominal_scan(density)
        mode_paths = [ModePath(density, tolerance=TOLERANCE)] if density.size else []
        if mode_paths:
            rough, coarse = coarse, marginal_scan(density, mode_paths, coarse, _DEPTH, profile=True)
            first = LaplaceApproximation(density, coarse, mode_paths)
            found = search(first, folds_of(first), np.random.default_rng(DEFAULT_SEED))
            if not found.is_complete:
                raise IntegrationError(
                    "the nuisances have too many modes to tell which is highest, so there is no profile"
                )
            if len(mode_paths := found.mode_paths(mode_paths[0], len(found.values) + 1)) > 1:
                coarse = marginal_scan(density, mode_paths, rough, _DEPTH, profile=True, also=found.values)

        def height(values: Array) -> Array:
            heights = coarse.function(values)
            high = values[heights > coarse.heights.max() - 8]
            if mode_paths and not np.any([_is_settled(mode_path, high) for mode_path in mode_paths], axis=0).all():
                raise IntegrationError("the likelihood has no clear maximum in the nuisances, so it cannot be profiled")
            return heights

        function = Exactly(height, 1e-11 if not mode_paths else 1e-6 if density.size <= 8 else 1e-3)
        layout = lay_out(coarse, _DEPTH, model.landmarks())
        curve = Panels(
            function, layout, coarse, most_splits=60 if not mode_paths else 8 if density.size <= 8 else 2
        ).resolve()
        laplace = LaplaceApproximation(density, coarse, mode_paths)
        return finished(laplace, curve, function, "profile", DEFAULT_SEED)
