"""The size of each systematic uncertainty of a model with spectra."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.errors import NotApplicableError
from bayeslimits.inference.toys.free_factors import free_factors, with_factors
from bayeslimits.inference.toys.generate import CountingSimulator
from bayeslimits.models.constraints import Constraint, Fixed, Free
from bayeslimits.models.spectra.description import Unbinned
from bayeslimits.models.spectra.rates import Rates
from bayeslimits.models.spectra.survey import Survey
from bayeslimits.reporting.report.sections import Content
from bayeslimits.reporting.report.sizes import down_and_up, percent, prior_cell
from bayeslimits.reporting.report.yields import ENDS
from bayeslimits.reporting.text.prose import MISSING, Number, Prose, listing
from bayeslimits.reporting.text.tables import Table

_STEPS = np.arange(16) / 16
"""Each panel of a shape is cut at these shares, which finds the events that move to two digits."""
_ROUNDING = 1e-9
"""A smaller change is none."""


class _Size(NamedTuple):
    """`change` is that of the sample's count at each end, and `moved` the larger share of its events that move."""

    nuisance: str
    prior: str
    sample: str
    change: Array
    moved: float = 0.0


def spectrum_systematics(model: Unbinned, scale: float) -> Content:
    """The parameter is at `scale`, and free factors are fitted if the data determine them."""
    fitted = model
    with suppress(NotApplicableError):
        fitted = with_factors(model, free_factors(model, [model.parameter.insensitive_value], controls_first=True))
    sizes = [size for survey in fitted.surveys for size in _in_spectrum(model, survey, scale)]
    sizes = sorted([*sizes, *_in_channels(fitted, scale)], key=lambda own: -max(_reach(own), own.moved))
    rows = [
        (
            x.nuisance,
            prior_cell(x.prior),
            x.sample,
            down_and_up(x.change),
            Number(percent(x.moved, "") if x.moved else MISSING),
        )
        for x in sizes
    ]
    caption = (
        "The change of a sample's count when one nuisance moves down, and then up, by one standard deviation of its "
        "prior, and the share of its events that its shape then puts elsewhere.",
        " A star stands for every partition: here their nuisances move together, and in the fit each by itself."
        * any("/*/" in own.nuisance for own in sizes),
        " A free factor has no such size." * any(isinstance(own, Free) for own in model.constraints.values()),
    )
    most, widest = max(sizes, key=_reach), max(sizes, key=lambda own: own.moved)
    parts: list[Prose] = [("of a count is ", _named(most, _reach(most)))] * bool(_reach(most))
    parts += [("of a shape moves ", _named(widest, widest.moved, " of the events"))] * bool(widest.moved)
    lead = [("The largest uncertainty ", listing([parts[0], *(("that ", x) for x in parts[1:])]), ".")] if parts else []
    return Content(lead, tables=[Table("nuisances", caption, ("Nuisance", "Prior", "Sample", "Count", "Shape"), rows)])


def _reach(size: _Size) -> float:
    return float(np.nan_to_num(np.abs(size.change)).max())


def _named(size: _Size, share: float, noun: str = "") -> Prose:
    return Number(percent(share, "")), f"{noun} ({size.nuisance}, on {size.sample})"


def _ends(constraint: Constraint) -> Array:
    return np.full(2, constraint.nominal) if isinstance(constraint, Free | Fixed) else constraint.quantiles(ENDS)


def _in_spectrum(model: Unbinned, survey: Survey, scale: float) -> Iterator[_Size]:
    spectrum, parameter = survey.spectrum, model.parameter_in(survey.spectrum)
    stated = Rates(spectrum, survey.nominal.scope | ({parameter: np.array([[scale]])} if parameter else {}))
    panels = stated.panels()
    inner = panels[:-1, None] + np.diff(panels, axis=0)[:, None] * _STEPS[:, None, None]
    edges = np.concatenate([inner.reshape(-1, *panels.shape[1:]), panels[-1:]])
    for name in sorted(survey.varying - {parameter}):
        each = survey.constraints[name]
        moved = Rates(spectrum, stated.scope | {name: np.array([*map(_ends, each)])})
        full = spectrum.outer_names.get(name) or (
            f"{spectrum.name}/*/{name}" if each[1:] else spectrum.own_names[name][0]
        )
        for sample in (key for key, own in spectrum.samples.items() if name in own.in_count | own.in_shape):
            before, after = stated.counts[sample], moved.counts[sample]
            with np.errstate(all="ignore"):
                count = after.sum(axis=0) / before.sum() - 1
                first, second = (np.diff(own.shapes[sample].share_below(edges), axis=0) for own in (stated, moved))
                shares = np.nan_to_num(np.abs(second - first).sum(axis=0) / 2 * before / before.sum()).sum(axis=0)
            count, share = np.where(np.abs(count) > _ROUNDING, count, 0), float(shares.max())
            yield _Size(full, _priors(each), f"{spectrum.name}/{sample}", count, share * (share > _ROUNDING))


def _priors(each: Sequence[Constraint]) -> str:
    """A nuisance's prior or, if the partitions differ in it, the range of its widths."""
    if len(texts := dict.fromkeys(map(str, each))) == 1:
        return next(iter(texts))
    widths = [float(np.ptp(_ends(own))) / 2 for own in each]
    least, most = f"{min(widths):.2g}", f"{max(widths):.2g}"
    return f"by partition, of width {least}" + f" to {most}" * (least != most) if max(widths) else "by partition"


def _in_channels(model: Unbinned, scale: float) -> Iterator[_Size]:
    """The change of all that is expected in those counting channels in which a nuisance acts."""
    if not (model.channels and model.channels.floating):
        return
    simulator = CountingSimulator(model.channels)
    before = simulator.expected(scale, simulator.nominal)
    for row, (name, constraint) in enumerate(simulator.constraints.items()):
        points = np.repeat(simulator.nominal, 2, axis=1)
        points[row] = _ends(constraint)
        change = simulator.expected(scale, points) - before
        acts = (np.abs(change) > _ROUNDING * before).any(axis=1)
        yield _Size(name, str(constraint), "counting channels", change[acts].sum(axis=0) / (before[acts].sum() or 1))
