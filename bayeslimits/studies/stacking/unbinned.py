"""The stack of a spectrum: curves on a fine grid, and its events in bins that serve only the eye."""

from typing import Any

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.models.labels import ChannelLabel
from bayeslimits.models.spectra.cells import number_of_cells
from bayeslimits.models.spectra.description import Unbinned
from bayeslimits.models.spectra.rates import Rates
from bayeslimits.models.spectra.spectrum import within
from bayeslimits.models.spectra.survey import Survey
from bayeslimits.studies.stacking.points import Ensemble, Points
from bayeslimits.studies.stacking.result import Stage

_PLACES = 150
"""The places of a curve across the window, and as many again across the signal's region."""
_FOR_A_BAND, _FOR_A_LINE, _AT_ONCE = 1000, 50, 2**22
"""The points behind a band, those behind the line of a signal, and the most densities that are held at once."""


def spectrum_part(model: Unbinned, survey: Survey, before: Ensemble | None, after: Ensemble | None) -> dict[str, Any]:
    """The fields that are the stack's own."""
    spectrum, given = survey.spectrum, model.labels.channel(survey.spectrum.name)
    edges, x = _bins(survey), _places(survey)
    events = np.array(spectrum.events, dtype=float)
    counts = np.bincount(np.searchsorted(edges[:, 0], events, side="right") - 1, minlength=len(edges))
    axis = given.axis or spectrum.observable.replace("$", r"\$")
    return {
        "channel": ChannelLabel(given.name, given.label, given.unit or spectrum.unit, axis, log=given.log),
        "bins": (),
        "edges": edges,
        "has_edges": True,
        "observed": np.where(within(edges.mean(axis=1), spectrum.blind), np.nan, counts),
        "before": _stage(model, survey, before, x, edges) if before and not after else None,
        "after": after and _stage(model, survey, after, x, edges),
        "x": x,
        "events": events,
    }


def _bins(survey: Survey) -> Array:
    """Bins of about one width. None reaches into a gap, or across the end of a blind interval."""
    spectrum = survey.spectrum
    width = np.diff(spectrum.window).sum() / number_of_cells(len(spectrum.events))
    cuts = np.unique([*np.ravel(spectrum.window), *np.ravel(spectrum.blind)])
    pieces = np.column_stack([cuts[:-1], cuts[1:]])
    pieces = pieces[within(pieces.mean(axis=1), spectrum.window)]
    edges = [np.linspace(start, stop, 1 + max(1, round((stop - start) / width))) for start, stop in pieces]
    return np.vstack([np.column_stack([own[:-1], own[1:]]) for own in edges])


def _places(survey: Survey) -> Array:
    """Places within the window that resolve every shape, with NaN at each gap."""
    window, panels = survey.spectrum.window, np.median(survey.nominal.panels()[:, survey.is_live, 0], axis=1)
    spans = [(window[0][0], window[-1][1]), *survey.signal_region]
    x = np.unique(np.concatenate([np.ravel(window), panels, *(np.linspace(*span, _PLACES) for span in spans)]))
    return np.concatenate([[np.nan, *x[(x >= start) & (x <= stop)]] for start, stop in window])[1:]


def _stage(model: Unbinned, survey: Survey, ensemble: Ensemble, x: Array, edges: Array) -> Stage:
    def rates(points: Points) -> Rates:
        return Rates.at(survey.spectrum, model.truth(points.values, points.nuisances))

    def densities(points: Points) -> dict[str, Array]:
        own, number = rates(points), len(points.values)
        stretches = np.array_split(x, min(len(x), 1 + len(x) * survey.spectrum.size * number // _AT_ONCE))
        parts = [own.densities(stretch) for stretch in stretches]
        return {name: np.vstack([part[name] for part in parts]) * np.ones(number) for name in parts[0]}

    def totals(points: Points) -> Array:
        return np.sum(list(densities(points).values()), axis=0)

    centre = ensemble.centre.thinned(_FOR_A_BAND)
    samples = densities(centre)
    lower, upper = ensemble.band(totals, np.sum(list(samples.values()), axis=0))
    means, with_signal = {name: own.mean(axis=1) for name, own in samples.items()}, None
    if ensemble.signal is not None:
        few = centre.thinned(_FOR_A_LINE)
        loud, quiet = totals(few.at(ensemble.signal)), totals(few)
        with_signal = np.sum(list(means.values()), axis=0) + (loud - quiet).mean(axis=1)
    in_bins = rates(centre).between(np.append(edges[:, 0], edges[-1, 1])).mean(axis=1)
    return Stage(means, lower, upper, with_signal, in_bins)
