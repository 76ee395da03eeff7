"""The profile likelihood, which classical methods use: L(mu) is the maximum over the nuisances, not the integral.

The highest of all the modes that a search finds is followed along the parameter, and held in the usual curve.
"""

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

_DEPTH, _CHECKED_DEPTH = 25.0, 8
"""The curve follows log L down to 7 sigma of a Gaussian. Down to 4 sigma, every maximisation must have converged."""
TOLERANCE, _LOOSE = 1e-8, 1e-5
"""The squared distance to a maximum, in standard deviations, that is aimed at, and that is accepted near a bound."""
_FEW = 8
_WITHOUT, _WITH_FEW, _WITH_MANY = (1e-11, 60), (1e-6, 8), (1e-3, 2)
"""The curve's tolerance and the most splits of a panel, by the number of nuisances, which make each node costly."""


def _is_settled(mode_path: ModePath, values: Array) -> Array:
    """Whether each maximum was found. One on a nuisance's bound is never reached, so a looser test applies too."""
    modes = mode_path.at(values)
    settled = modes.converged.copy()
    if (left := ~settled).any():
        settled[left] = find_modes(mode_path.target, values[None, left], modes.z[:, left], tolerance=_LOOSE).converged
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
            high = values[heights > coarse.heights.max() - _CHECKED_DEPTH]
            if mode_paths and not np.any([_is_settled(mode_path, high) for mode_path in mode_paths], axis=0).all():
                raise IntegrationError("the likelihood has no clear maximum in the nuisances, so it cannot be profiled")
            return heights

        tolerance, splits = _WITHOUT if not mode_paths else _WITH_FEW if density.size <= _FEW else _WITH_MANY
        function = Exactly(height, tolerance)
        curve = Panels(function, lay_out(coarse, _DEPTH, model.landmarks()), coarse, most_splits=splits).resolve()
        laplace = LaplaceApproximation(density, coarse, mode_paths)
        return finished(laplace, curve, function, "profile", DEFAULT_SEED)
