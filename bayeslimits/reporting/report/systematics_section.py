"""The section on the systematic uncertainties, which gives the size of each."""

import math
from collections.abc import Iterator

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.models.base import Model
from bayeslimits.models.constraints import Free, Normal
from bayeslimits.models.spectra.description import unbinned
from bayeslimits.reporting.report.model_words import has_shapes
from bayeslimits.reporting.report.sections import Content, Request
from bayeslimits.reporting.report.sizes import down_and_up, percent, prior_cell
from bayeslimits.reporting.report.spectrum_systematics import spectrum_systematics
from bayeslimits.reporting.report.yields import Variations, Yields, own_variations, signal_scale, yields_of
from bayeslimits.reporting.text.prose import MISSING, Number, Prose, Symbol, listing, numbers, spaced, unit_of
from bayeslimits.reporting.text.tables import Table
from bayeslimits.studies.stacking.binned import channels_of

_MOST_OF_SINGLE_BINS = 8
"""More nuisances of single bins than this would hide the others in a table."""
_NEGLIGIBLE = 1e-6
"""A bin is as good as empty with a smaller share of the signal, or with fewer background events."""
_ROUNDING = 1e-9
"""A yield that changes by less than this share of its bin's total has not changed."""
_HIDDEN_BY_THE_SUM = 2
"""A change in one bin that is this many times the largest summed one gets a sentence."""


def systematics(request: Request) -> Content:
    model, found = request.model, request.likelihood
    if model.forward and model.stated_priors() and (variations := own_variations(found)):
        return _sizes(model, variations)
    return systematics_of(model, yields_of(request), signal_scale(found))


def systematics_of(model: Model, yields: Yields | None, scale: float) -> Content:
    """`scale` is a value of the parameter whose signal the data could see."""
    if not (priors := model.stated_priors()):
        return Content()
    if spectra := unbinned(model):
        return spectrum_systematics(spectra, scale)
    if yields and (variations := yields.variations()):
        return _sizes(model, variations)
    return priors_of(priors)


def priors_of(priors: dict[str, str]) -> Content:
    rows = [(name, prior_cell(prior)) for name, prior in priors.items()]
    table = Table("nuisances", "The nuisance parameters and their priors.", ("Nuisance", "Prior"), rows)
    return Content(["Each uncertainty is a nuisance parameter, whose prior states its size."], tables=[table])


def _sizes(model: Model, found: Variations) -> Content:
    names, changes = list(found.priors), _changes(found)
    sizes, is_single = np.nan_to_num(np.abs(changes)).max(axis=1), np.isin(names, _of_single_bins(model))
    is_own = is_single & (is_single.sum() > _MOST_OF_SINGLE_BINS)
    standard, meaning = _standard_priors(model)
    has_bins, rows = len(found.stated[0]) > 1, list[tuple[Prose, ...]]()
    for k in (k for k in np.argsort(-sizes[:2].max(axis=0), kind="stable").tolist() if not is_own[k]):
        largest = [percent(sizes[2, k], "") if sizes[2, k] else MISSING] * has_bins
        prior = "normal" if names[k] in standard else prior_cell(found.priors[names[k]])
        rows.append((names[k], prior, down_and_up(changes[1, :, k]), down_and_up(changes[0, :, k]), *numbers(*largest)))
    noun = "count" if not model.bins else "bin" if has_shapes(model) else "channel"
    caption = (
        "The change of the signal and of the background when one nuisance moves down, and then up, by one standard "
        "deviation of its prior" + f", summed over the {noun}s in which it acts" * has_bins + ".",
        f" The last column has the largest change of either in one {noun}." * has_bins,
        meaning,
        " A free factor has no such size." * found.has_free,
        " A question mark stands where a count would be negative." * bool(np.isnan(changes[:2]).any()),
    )
    header = "Nuisance", "Prior", "Signal", "Background", *["Largest"] * has_bins
    sentences = [*_parts_in_words(model, found), *_largest_in_words(names, sizes * ~is_single, noun * has_bins)]
    if sentences and is_single.any():
        sentences.append("These figures leave aside any nuisance that acts on a single bin.")
    if is_own.any():
        median, most = numbers(*(percent(x, "") for x in np.quantile(sizes[0, is_own], [0.5, 1])))
        number = Number(str(is_own.sum()))
        sentences.append(("The ", number, " nuisances of single bins, such as statistical errors, are not listed."))
        sentences.append(("They change their bin's background by ", median, " in the median, and up to ", most, "."))
    tables = [Table("nuisances", caption, header, rows)] * bool(rows)
    return Content([spaced(sentences)] * bool(sentences), tables=tables)


def _parts_in_words(model: Model, found: Variations) -> Iterator[Prose]:
    if not model.is_strength:
        null, scale = numbers(f"{found.null:g}", f"{found.scale:.3g}")
        symbol, unit = Symbol(model.parameter), unit_of(model.parameter)
        yield "Here the background is all that is expected for ", symbol, " = ", null, ","
        yield "and the signal is what ", symbol, " = ", scale, unit, " adds."


def _largest_in_words(names: list[str], sizes: Array, noun: str) -> Iterator[Prose]:
    """`noun` is empty if there is only one count."""

    def largest(part: int, macro: str = "") -> Prose:
        return Number(percent(sizes[part].max(), ""), macro), f" ({names[sizes[part].argmax()]})"

    parts = (part for part in ((1, "signal"), (0, "background")) if percent(sizes[part[0]].max()) != "0")
    if each := [(f"on the {what} is ", largest(k, f"Largest{what.title()}Uncertainty")) for k, what in parts]:
        lead = f"Summed over the {noun}s that it affects, the" if noun else "The"
        yield lead, " largest uncertainty ", listing([*each]), "."
    if noun and sizes[2].max() > _HIDDEN_BY_THE_SUM * sizes[:2].max():
        yield f"In one {noun}, the largest is ", largest(2), "."


def _of_single_bins(model: Model) -> list[str]:
    """The constrained nuisances that act on one bin of a histogram."""
    in_histograms = {bin for own in channels_of(model.bins).values() if len(own) > 1 for bin in own}
    reaches = {name: model.reach_of(name) for name, own in model.constraints.items() if not isinstance(own, Free)}
    return [name for name, bins in reaches.items() if len(bins) == 1 and min(bins) in in_histograms]


def _changes(found: Variations) -> Array:
    """Shape (3, down and up, nuisances): the shares by which the background, the signal and the worst bin change."""
    changes, total = np.zeros((3, 2, len(found.priors))), np.abs(found.stated[0]) + np.abs(found.stated[1])
    for side, moved in enumerate(found.ends):
        for part, (before, after) in enumerate(zip(found.stated, moved, strict=True)):
            acts = ~(np.abs(after - before) <= _ROUNDING * total)
            acts &= np.abs(before) > _NEGLIGIBLE * (np.abs(before).sum() if part else 1.0)
            with np.errstate(all="ignore"):
                summed = ((after - before) * acts).sum(axis=0) / (np.abs(before) * acts).sum(axis=0)
                worst = np.where(acts, np.abs(after / before - 1), 0).max(axis=0)
            # Where a count would be negative, a change has no size.
            changes[part, side] = np.where(acts.any(axis=0), np.where(np.isfinite(summed), summed, np.nan), 0.0)
            changes[2, side] = np.fmax(changes[2, side], worst)
    return changes


def _standard_priors(model: Model) -> tuple[set[str], str]:
    """The nuisances whose priors a table can call just `normal`, and the sentence that explains that word."""
    normals = {name: own for name, own in model.constraints.items() if isinstance(own, Normal)}
    units = {
        name: own.upper
        for name, own in normals.items()
        if (own.mean, own.sd, own.sd_below, own.lower) == (0, 1, None, -own.upper)
    }
    cuts = " or ".join(f"±{end:g}" for end in sorted(set(units.values()) - {math.inf}))
    cut = f", and {'any cut lies' if math.inf in units.values() else 'is cut'} at {cuts}" * bool(cuts)
    return set(units), f" A prior that is just called normal has mean 0 and width 1{cut}." * bool(units)
