"""The profile likelihood, which classical methods use: L(mu) is the maximum over the nuisances, not the integral.

The profile is scanned, searched for higher maxima, and held in the usual curve. That is repeated while any are found.
"""

import numpy as np

from bayeslimits._core.checks import Array, ArrayFunction
from bayeslimits._core.defaults import DEFAULT_SEED
from bayeslimits.errors import IntegrationError
from bayeslimits.inference.engines.base import finished
from bayeslimits.inference.laplace.approximation import LaplaceApproximation
from bayeslimits.inference.laplace.coarse_scans import coarse_scan_of, nominal_scan
from bayeslimits.inference.logdensity.density import Density
from bayeslimits.inference.profiling.maximise import HEIGHT_AIM
from bayeslimits.inference.profiling.profiles import Profiles
from bayeslimits.models.base import Model
from bayeslimits.models.constraints import Normal
from bayeslimits.parallel.threads import one_blas_thread
from bayeslimits.results.curve.adaptive_fit import Exactly, Panels, lay_out
from bayeslimits.results.curve.coarse_scan import CoarseScan
from bayeslimits.results.curve.piecewise import Curve
from bayeslimits.results.likelihood import Likelihood

_DEPTH, _CHECKED_DEPTH = 25.0, 8
"""The curve follows log L down to 7 sigma of a Gaussian. Down to 4 sigma, every maximisation must have converged."""
_SEARCHED_FALLS, _MOST_SEARCHES = (2.0, _CHECKED_DEPTH), 20
"""Higher maxima are looked for where log L has fallen so far, and again after each that is found."""
_BULK, _MOST_ACROSS, _CHEAP = 4.0, 17, 50_000
"""They are also sought at up to 17 values across a fall of 4, if those searches climb in no more coordinates."""
_SCAN_SLACK = 1.0
"""A scan has seen the top of the profile if it comes within this of it."""
_FEW, _AIM_WITH_FEW = 8, 1e-8
"""With no more nuisances than the first, the climbs can afford the second aim."""
_WITHOUT, _WITH_FEW, _WITH_MANY = (1e-11, 60), (1e-6, 8), (1e-3, 2)
"""The curve's tolerance and the most splits of a panel, by the number of nuisances, which make each node costly."""
_NEEDED, _SPLITS_A_ROUND, _MOST_ROUNDS = 3e-3, 2, 40
"""This tolerance gets as many splits as it needs. A series across a cliff would ring, and rise as a false peak."""


def profile(model: Model) -> Likelihood:
    """Each constraint counts as an auxiliary measurement; a lognormal one is Gaussian in the logarithm."""
    with one_blas_thread(), np.errstate(all="ignore"):
        density = Density(model, jacobian=False)
        coarse = nominal_scan(density)
        coarse, curve = (
            _over_nuisances(density, coarse) if density.size else (coarse, _panels(density, coarse).resolve())
        )
        laplace = LaplaceApproximation(density, coarse, [])
        return finished(laplace, curve, Exactly(coarse.function), "profile", DEFAULT_SEED)


def _panels(density: Density, coarse: CoarseScan) -> Panels:
    tolerance, splits = _WITHOUT if not density.size else _WITH_FEW if density.size <= _FEW else _WITH_MANY
    layout = lay_out(coarse, _DEPTH, density.model.landmarks())
    return Panels(Exactly(coarse.function, tolerance), layout, coarse, most_splits=splits)


def _over_nuisances(density: Density, rough: CoarseScan) -> tuple[CoarseScan, Curve]:
    start = density.natural(np.zeros((density.size, 1, 1)))[:, 0].T
    profiles = Profiles(density, {}, rough.centre, start, aim=_AIM_WITH_FEW if density.size <= _FEW else HEIGHT_AIM)
    peaks = np.empty(0)

    def height(values: Array) -> Array:
        return profiles.at(values[None])[0]

    def is_top_seen() -> bool:
        return bool(profiles.top[1][0] < coarse.heights.max() + _SCAN_SLACK)

    for _ in range(_MOST_SEARCHES):
        coarse = coarse_scan_of(height, density, rough, _DEPTH, peaks)
        height(marks := _marks(coarse, profiles.starts.count * density.size))
        if not profiles.search(profiles.unsearched(marks[None])):
            # Another mode may be the highest only between the values that were searched.
            profiles.forget_scale()
            profiles.climb_peaks(Normal(coarse.centre, coarse.width, coarse.lower, coarse.upper))
            if not profiles.mend_jumps() and is_top_seen():
                curve = _mended_curve(profiles, _panels(density, coarse), height)
                if curve and is_top_seen():
                    _require_maxima(profiles)
                    return coarse, curve
        peaks = profiles.peaks(_CHECKED_DEPTH)
    raise IntegrationError("the nuisances have too many modes to tell which is highest, so there is no profile")


def _mended_curve(profiles: Profiles, panels: Panels, height: ArrayFunction) -> Curve | None:
    """Refine the panels, and mend the profile wherever their nodes show it to jump. None means that it still does."""
    panels.resolve()
    for _ in range(_MOST_ROUNDS):
        before = panels.panels
        splits = max(panel.splits for panel in before) + _SPLITS_A_ROUND
        panels = Panels(Exactly(height, _NEEDED), before, panels.coarse, most_splits=splits)
        curve = panels.resolve()
        if not profiles.mend_jumps() and panels.panels == before:
            return curve
    return None


def _marks(coarse: CoarseScan, cost: int) -> Array:
    """The values at which higher maxima are sought. Each search climbs in `cost` coordinates."""
    ends = [*coarse.crossings(_BULK), *coarse.points[coarse.drops < _BULK]]
    across = np.linspace(min(ends), max(ends), min(_MOST_ACROSS, _CHEAP // max(cost, 1)))
    decisive = (coarse.crossings(fall) for fall in _SEARCHED_FALLS)
    return np.unique(np.concatenate([*decisive, coarse.points[coarse.summits], [coarse.centre], across]))


def _require_maxima(profiles: Profiles) -> None:
    if np.isinf(profiles.errors[profiles.heights > profiles.top[1][0] - _CHECKED_DEPTH]).any():
        raise IntegrationError("the likelihood has no clear maximum in the nuisances, so it cannot be profiled")
