"""The best fit of the free nuisances of a model with spectra, with all others at their stated values."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.laplace.coarse_scans import LIMIT_FALL, marginal_scan, nominal_scan
from bayeslimits.inference.logdensity.density import Density
from bayeslimits.inference.modes.identifiability import first_mode_path
from bayeslimits.inference.modes.newton import find_modes
from bayeslimits.inference.profiling.profiles import maximum_near
from bayeslimits.models.spectra.description import Unbinned
from bayeslimits.models.spectra.forms import Sidebands
from bayeslimits.models.spectra.rates import Rates
from bayeslimits.models.spectra.spectrum import within
from bayeslimits.models.spectra.survey import Survey
from bayeslimits.parallel.threads import one_blas_thread
from bayeslimits.results.curve.coarse_scan import CoarseScan

_SEEN = 0.01
"""A nuisance is undetermined if the data that are read hold less than this share of the toys' information on it."""
_STEP, _TOLERANCE = 1e-3, 1e-8
"""The relative step that shows where a nuisance acts, and the squared distance to the best fit, in its errors."""
_LARGEST_VALUE = 1e140
"""This stands in for an infinite parameter, whose product with a zero would be undefined."""
_NO_PREFERENCE = 1e-2
"""Where a signal raises log L by less than this, the events are taken to be background."""


def best_fit(
    model: Unbinned, names: Sequence[str], given: Mapping[str, float], truths: Sequence[float], *, controls_first: bool
) -> tuple[dict[str, float], bool, list[str]]:
    """The values of the nuisances in `names`, whether they come from the sidebands, and any that are left open.

    With `controls_first`, the signal regions are read only if the sidebands are not enough.
    """
    free, insensitive = {**given} | dict.fromkeys(names), model.parameter.insensitive_value
    choices = [model] if model.is_blind else [model.blinded(), model] if controls_first else [model]
    for seen in choices:
        visible = Sidebands.of(seen, free)
        if not (left := list(_left_open(seen, visible, names, truths))):
            with one_blas_thread(), np.errstate(all="ignore"):
                values = _fitted(visible, np.clip(insensitive, -_LARGEST_VALUE, _LARGEST_VALUE), seen.is_blind)
            return (
                {n.name: values.get(n.name, n.constraint.nominal) for n in model.nuisances if n.name in names},
                seen.is_blind,
                [],
            )
    return {}, True, left


def _fitted(model: Sidebands, value: float, is_blind: bool) -> dict[str, float]:
    """Without the signal regions the parameter stays at `value`. With them it is fitted too."""
    if not model.floating:
        return {}
    density = Density(model, jacobian=False)
    rough = None if is_blind else nominal_scan(density)
    start = value if rough is None else min(rough.centre + rough.width * (rough.centre == rough.lower), rough.upper)
    integrand, path = first_mode_path(density, start)
    if rough is not None:
        coarse = marginal_scan(integrand, [path], rough, LIMIT_FALL, profile=True)
        is_preferred = not coarse.heights.max() - coarse.function(np.array([value]))[0] < _NO_PREFERENCE
        value = _peak(coarse) if is_preferred else value
    rows = np.array([[value]])
    z = find_modes(integrand, rows, path.at(rows[0]).z, tolerance=_TOLERANCE).z
    best = maximum_near(integrand.full, value, integrand.full.natural(z[..., None]).ravel())
    return dict(zip(integrand.names, best.tolist(), strict=True))


def _peak(coarse: CoarseScan) -> float:
    """The scan's highest point, refined between its neighbours."""
    from scipy.optimize import minimize_scalar

    top = int(coarse.heights.argmax())
    if not 0 < top < len(coarse.points) - 1:
        return float(coarse.points[top])
    options = {"bounds": coarse.points[[top - 1, top + 1]], "options": {"xatol": _STEP * coarse.width}}
    return float(minimize_scalar(lambda x: -coarse.function(np.array([x]))[0], **options).x)


def _left_open(model: Unbinned, visible: Sidebands, names: Sequence[str], truths: Sequence[float]) -> Iterator[str]:
    """The nuisances that change the toys, and hardly change the data that are read."""
    in_toys, seen = dict.fromkeys(names, 0.0), dict.fromkeys(names, 0.0)
    for survey in visible.surveys:
        spectrum, parameter = survey.spectrum, model.parameter_in(survey.spectrum)
        # A blind fit has no signal, so it cannot see what only moves one.
        values = np.clip([*truths, model.parameter.insensitive_value], -_LARGEST_VALUE, _LARGEST_VALUE)
        for name in (survey.in_counts | survey.in_shapes) - {parameter}:
            information, is_read = _information(survey, name, {parameter: values[None]} if parameter else {})
            for full in spectrum.own_names.get(name) or [spectrum.outer_names[name]]:
                if full in seen:
                    in_toys[full] += information[:, : len(truths)].sum(axis=0).max()
                    seen[full] += information[is_read, -1].sum() if model.is_blind else np.inf
    for name in names:
        is_counted = visible.channels and visible.channels.reach_of(name)
        is_hidden = model.channels and model.channels.reach_of(name) and not seen[name]
        if not is_counted and (is_hidden or seen[name] < _SEEN * in_toys[name]):
            yield name


def _information(survey: Survey, name: str, parameter: Mapping[str, Array]) -> tuple[Array, Array]:
    """What each cell of the window knows of a nuisance, shape (cells, values), and whether the cell is read."""
    spectrum, scope = survey.spectrum, survey.nominal.scope | {**parameter}
    edges = np.unique([*np.median(survey.nominal.panels(), axis=1).ravel(), *np.ravel(spectrum.blind)])
    moved = scope | {name: scope[name] + _STEP * np.where(scope[name] == 0, 1.0, scope[name])}
    before, after = (Rates(spectrum, own).between(edges) for own in (scope, moved))
    with np.errstate(all="ignore"):
        information = np.nan_to_num((after**0.5 - before**0.5) ** 2)
    return information, ~within((edges[1:] + edges[:-1]) / 2, spectrum.blind)
