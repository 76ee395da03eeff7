"""The profile likelihood, which classical methods use: L(mu) is the maximum over the nuisances, not the integral.

The highest of all the modes that a search finds is followed along the parameter, and held in the usual curve.
"""

from collections.abc import Callable

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits._core.defaults import DEFAULT_SEED
from bayeslimits.errors import IntegrationError
from bayeslimits.inference.engines.base import finished
from bayeslimits.inference.laplace.approximation import LaplaceApproximation
from bayeslimits.inference.laplace.coarse_scans import coarse_scan_of, marginal_scan, nominal_scan
from bayeslimits.inference.logdensity.density import Density
from bayeslimits.inference.modes.mode_path import ModePath
from bayeslimits.inference.modes.newton import find_modes
from bayeslimits.inference.profiling.profiles import Profiles
from bayeslimits.inference.search.other_modes import folds_of, search
from bayeslimits.models.base import Model
from bayeslimits.parallel.threads import one_blas_thread
from bayeslimits.results.curve.adaptive_fit import Exactly, Panels, lay_out
from bayeslimits.results.curve.coarse_scan import CoarseScan
from bayeslimits.results.likelihood import Likelihood

_DEPTH, _CHECKED_DEPTH = 25.0, 8
"""The curve follows log L down to 7 sigma of a Gaussian. Down to 4 sigma, every maximisation must have converged."""
TOLERANCE, _LOOSE = 1e-8, 1e-5
"""The squared distance to a maximum, in standard deviations, that is aimed at, and that is accepted near a bound."""
_MANY = 20
"""With more nuisances than this, a Hessian at every value costs far more than the few digits that are needed."""
_SEARCHED_FALLS, _MOST_SEARCHES = (2.0, _CHECKED_DEPTH), 10
"""Higher maxima are then looked for where log L has fallen so far, and again after each that is found."""
_TOO_MANY_MODES = "the nuisances have too many modes to tell which is highest, so there is no profile"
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
        rough = nominal_scan(density)
        # A mode path keeps away from walls, on which a maximum may lie.
        is_for_climbs = density.size and (density.has_barrier or (model.bins and density.size > _MANY))
        coarse, is_settled = (_by_climbs if is_for_climbs else _by_mode_paths)(density, rough)

        def height(values: Array) -> Array:
            heights = coarse.function(values)
            if not is_settled(values[heights > coarse.heights.max() - _CHECKED_DEPTH]):
                raise IntegrationError("the likelihood has no clear maximum in the nuisances, so it cannot be profiled")
            return heights

        tolerance, splits = _WITHOUT if not density.size else _WITH_FEW if density.size <= _FEW else _WITH_MANY
        function = Exactly(height, tolerance)
        curve = Panels(function, lay_out(coarse, _DEPTH, model.landmarks()), coarse, most_splits=splits).resolve()
        return finished(LaplaceApproximation(density, coarse, []), curve, function, "profile", DEFAULT_SEED)


def _by_mode_paths(density: Density, rough: CoarseScan) -> tuple[CoarseScan, Callable[[Array], bool]]:
    """Scan the profile by Newton's method, which gives many digits. The function says if maxima were found."""
    if not density.size:
        return rough, lambda _: True
    mode_paths = [ModePath(density, tolerance=TOLERANCE)]
    coarse = marginal_scan(density, mode_paths, rough, _DEPTH, profile=True)
    first = LaplaceApproximation(density, coarse, mode_paths)
    found = search(first, folds_of(first), np.random.default_rng(DEFAULT_SEED))
    if not found.is_complete:
        raise IntegrationError(_TOO_MANY_MODES)
    if len(mode_paths := found.mode_paths(mode_paths[0], len(found.values) + 1)) > 1:
        coarse = marginal_scan(density, mode_paths, rough, _DEPTH, profile=True, also=found.values)
    return coarse, lambda values: bool(np.any([_is_settled(path, values) for path in mode_paths], axis=0).all())


def _by_climbs(density: Density, rough: CoarseScan) -> tuple[CoarseScan, Callable[[Array], bool]]:
    """The same by climbs that share one Hessian, and keep none for each value."""
    profiles = Profiles(density, {}, rough.centre, density.natural(np.zeros((density.size, 1, 1)))[:, 0].T)

    def height(values: Array) -> Array:
        return profiles.at(values[None])[0]

    def is_settled(values: Array) -> bool:
        return bool(np.isfinite(profiles.errors[0, profiles.places_of(values[None])[0]]).all())

    for _ in range(_MOST_SEARCHES):
        coarse = coarse_scan_of(height, density, rough, _DEPTH, ())
        height(marks := np.unique([*coarse.marks(_SEARCHED_FALLS), *coarse.points[coarse.summits]]))
        if not profiles.search(profiles.unsearched(marks[None])):
            return coarse, is_settled
    raise IntegrationError(_TOO_MANY_MODES)
