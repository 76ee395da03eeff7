"""Posterior densities, drawn from the curve itself so that they are true at a boundary."""

from collections.abc import Sequence
from typing import Any, Literal, get_args

import numpy as np
from matplotlib.patches import Patch

from bayeslimits._core.checks import Array, level
from bayeslimits.errors import InputError, unknown
from bayeslimits.reporting.figures.axes import Entries, add_legend, quantity_axis, title_axis
from bayeslimits.reporting.figures.lettering import amount, shortened, symbol, unit_text
from bayeslimits.reporting.figures.style import BLUE, GREY, SHADE, canvas, line_style, marker_style
from bayeslimits.reporting.look import PLAIN, Look
from bayeslimits.reporting.text.digits import Side, SummaryText, is_relative, limit_of
from bayeslimits.reporting.text.phrases import prior_label
from bayeslimits.reporting.text.quoting import is_search, relation
from bayeslimits.reporting.text.rounding import level_text
from bayeslimits.results.posterior import Level, Posterior, numerics_of

type Interval = Literal["upper", "lower", "central", "shortest"]

_INTERVALS = get_args(Interval.__value__)
_MOST_BARS = 80
"""An integer with more values in view is drawn as a curve, since its bars would merge."""
_SPIKE, _HEIGHT_BESIDE_SPIKE = 12, 4
"""A peak this many times the usual density is a spike, and the axis then ends at the lower multiple. Set by eye."""
_WIDE = 8
"""A quantity that is bounded from below gets a logarithmic axis if its central 80% span this ratio. Set by eye."""
_TAIL_WIDTHS = 1.5
"""A long tail is cut this many widths of the central 80% beyond that interval. Set by eye."""


def plot_posterior(
    posterior: Posterior,
    cl: Level | None = None,
    *,
    interval: Interval | None = None,
    prior: bool = False,
    likelihood: bool = False,
    ax: Any = None,
    look: Look = PLAIN,
) -> Any:
    """Draw the posterior density, with an interval shaded.

    Parameters
    ----------
    posterior : Posterior
        What to draw.
    cl : float or str, optional
        The level. The default is the first that the model asks for, or 95%.
    interval : str, optional
        `upper`, `lower`, `central` or `shortest`. The default is the limit for a search, and otherwise `shortest`.
    prior, likelihood : bool
        Whether to add those curves, scaled to the posterior's height.
    ax : Axes, optional
        Where to draw. The default is a new figure.
    look : Look
        An experiment's style and label.

    Returns
    -------
    Axes
        What was drawn on. `save_figure` writes it to a file.

    Examples
    --------
    >>> import bayeslimits as bl
    >>> ax = plot_posterior(bl.fit(bl.Poisson(0)).posterior(), 0.9)
    >>> ax.get_legend().get_texts()[1].get_text()
    'mu < 2.31 (90% credible)'
    """
    parameter = posterior.parameter
    if (prior or likelihood) and parameter != posterior.likelihood.parameter:
        raise InputError("the prior and the likelihood are drawn only against the parameter, not another variable")
    region, words = _region(posterior, cl, interval)
    is_wide = _spans_decades(posterior) and not (prior or likelihood)
    values = _grid([posterior], np.ravel(region), is_wide)
    density, top = _density(posterior, values, is_wide), _height(posterior, values, is_wide)
    shaded = np.any([(values >= start) & (values <= end) for start, end in region], axis=0)
    with canvas(ax, look) as ax:
        if parameter.integer and len(values) <= _MOST_BARS:
            ax.bar(values, density, width=0.8, color=np.where(shaded, SHADE, "white"), edgecolor=BLUE)
            outline = Patch(facecolor="white", edgecolor=BLUE)
        else:
            (outline,) = ax.plot(values, _drawable(density, top), color=BLUE)
            ax.fill_between(values, _drawable(density, top), where=shaded, color=SHADE, linewidth=0)
        entries: Entries = [(outline, f"Posterior, prior {shortened(_prior_name(posterior))}")]
        entries.append((Patch(color=SHADE), words))
        if likelihood:
            entries.append((_scaled(ax, values, posterior.likelihood.log(values), top, 1), "Likelihood (scaled)"))
        if prior:
            logs = numerics_of(posterior).log_prior(values)
            entries.append((_scaled(ax, values, logs, top / 2, 2), "Prior (scaled)"))
        _finish(ax, posterior, values, top, entries, is_wide)
    return ax


def plot_posteriors(
    posteriors: Sequence[Posterior], cl: Level | None = None, *, ax: Any = None, look: Look = PLAIN
) -> Any:
    """Draw the densities under several priors, with a mark at each one's limit or at the ends of its interval.

    Parameters
    ----------
    posteriors : sequence of Posterior
        The posteriors of one parameter.
    cl : float or str, optional
        The level. The default is the first that the model asks for, or 95%.
    ax : Axes, optional
        Where to draw. The default is a new figure.
    look : Look
        An experiment's style and label.

    Returns
    -------
    Axes
        What was drawn on. `save_figure` writes it to a file.
    """
    if not posteriors:
        raise InputError("there are no posteriors to draw")
    regions = [_region(posterior, cl, None) for posterior in posteriors]
    is_wide = any(map(_spans_decades, posteriors))
    values = _grid(posteriors, np.concatenate([np.ravel(region) for region, _ in regions]), is_wide)
    top, entries = max(_height(posterior, values, is_wide) for posterior in posteriors), []
    with canvas(ax, look) as ax:
        for number, (posterior, (region, words)) in enumerate(zip(posteriors, regions, strict=True)):
            parameter = posterior.parameter
            ends = [end for end in np.ravel(region) if parameter.lower < end < parameter.upper]
            marked = np.flatnonzero(np.isin(values, ends)).tolist()
            style = line_style(number) | marker_style(number) | {"markevery": marked}
            style["drawstyle"] = "steps-mid" if parameter.integer else "default"
            (line,) = ax.plot(values, _drawable(_density(posterior, values, is_wide), top), **style)
            entries.append((line, f"{shortened(_prior_name(posterior), 26)}: {words}"))
        _finish(ax, posteriors[0], values, top, entries, is_wide)
    return ax


def _prior_name(posterior: Posterior) -> str:
    """Against another variable, it must say what the prior is a density in."""
    fitted, name = posterior.likelihood.parameter, posterior.prior.name
    return name if posterior.parameter.name == fitted.name else prior_label(name, fitted)


def _region(posterior: Posterior, cl: Level | None, interval: Interval | None) -> tuple[Any, str]:
    """The pieces of the interval, and the words for them."""
    likelihood, parameter = posterior.likelihood, posterior.parameter
    cl = level(likelihood.model.study_levels[0] if cl is None else cl)
    summary = posterior.summary(cl)
    if interval is None:
        has_limit = is_search(likelihood) and limit_of(summary, parameter.limit_side) is not None
        interval = parameter.limit_side if has_limit else "shortest"
    if interval not in _INTERVALS:
        raise unknown("interval", interval, _INTERVALS)
    text, credible = SummaryText.of(summary, parameter), f"{level_text(cl)} credible"
    if interval in ("upper", "lower"):
        side: Side = "upper" if interval == "upper" else "lower"
        limit = posterior.upper_limit(cl) if side == "upper" else posterior.lower_limit(cl)
        sign = relation(side, parameter.integer)
        words = f"{symbol(parameter)} {sign} {amount(text.limit(side), parameter)} ({credible})"
        return [(-np.inf, limit) if side == "upper" else (limit, np.inf)], words
    region = posterior.shortest_pieces(cl) if interval == "shortest" else (posterior.central(cl),)
    ends = amount(text.shortest() if interval == "shortest" else text.central(), parameter)
    return region, f"{ends if len(region) <= 2 else f'{len(region)} pieces'} ({credible}, {interval})"


def _view(posterior: Posterior, marks: Array) -> tuple[float, float]:
    """The range to draw: nearly all of the probability, but not so much of a long tail that the peak is lost."""
    parameter = posterior.parameter
    first, low, high, last = numerics_of(posterior).rough_quantile(np.array([0.001, 0.1, 0.9, 0.999]))
    first, last = max(first, low - _TAIL_WIDTHS * (high - low)), min(last, high + _TAIL_WIDTHS * (high - low))
    first, last = marks.min(initial=first), marks.max(initial=last)
    span = max(last - first, 10.0 * parameter.integer)
    near_lower, near_upper = first - parameter.lower < span / 3, parameter.upper - last < span / 3
    return parameter.lower if near_lower else first - span / 10, parameter.upper if near_upper else last + span / 10


def _spans_decades(posterior: Posterior) -> bool:
    """Whether it is a half-life or a mass scale, with a tail that would squeeze its limit out of sight."""
    if not is_relative(posterior.parameter) or posterior.parameter.integer:
        return False
    low, high = numerics_of(posterior).rough_quantile(np.array([0.1, 0.9]))
    return bool(0 < _WIDE * low < high)


def _density(posterior: Posterior, values: Array, is_wide: bool) -> Array:
    """Per decade on a logarithmic axis, so that an area is still a probability."""
    return posterior.pdf(values) * (np.log(10) * values if is_wide else 1.0)


def _wide_view(posterior: Posterior, marks: Array) -> tuple[float, float]:
    first, last = numerics_of(posterior).rough_quantile(np.array([0.0005, 0.97]))
    first, last = marks.min(initial=first, where=marks > 0), marks.max(initial=last)
    return max(first / 1.5, posterior.parameter.lower), min(1.5 * last, posterior.parameter.upper)


def _grid(posteriors: Sequence[Posterior], marks: Array, is_wide: bool) -> Array:
    marks = marks[np.isfinite(marks)]
    views = np.array([(_wide_view if is_wide else _view)(posterior, marks) for posterior in posteriors])
    first, last = views[:, 0].min(), views[:, 1].max()
    # Quantiles resolve a narrow peak, and a point on each side of a prior's end makes its step upright.
    fine = [numerics_of(posterior).rough_quantile(np.linspace(0.002, 0.998, 150)) for posterior in posteriors]
    steps = np.array([end for posterior in posteriors for end in posterior.prior.support if np.isfinite(end)])
    sides = np.nextafter(steps, -np.inf), np.nextafter(steps, np.inf)
    values = np.concatenate([(np.geomspace if is_wide else np.linspace)(first, last, 400), marks, *fine, steps, *sides])
    values = np.unique(np.rint(values) if posteriors[0].parameter.integer else values)
    return values[(values >= first) & (values <= last)]


def _height(posterior: Posterior, values: Array, is_wide: bool) -> float:
    """The height of the axis: that of the peak, unless that is a spike, which then runs off the top."""
    bulk = numerics_of(posterior).rough_quantile(np.linspace(0.1, 0.9, 17))
    usual, density = float(np.median(_density(posterior, bulk, is_wide))), _density(posterior, values, is_wide)
    peak = float(density[np.isfinite(density)].max())
    return peak if posterior.parameter.integer or peak < _SPIKE * usual else _HEIGHT_BESIDE_SPIKE * usual


def _drawable(density: Array, top: float) -> Array:
    return np.minimum(density, 100 * top)


def _scaled(ax: Any, values: Array, logs: Array, height: float, number: int) -> Any:
    inner = logs[(values > values[0] + np.ptp(values) / 50) & np.isfinite(logs)]
    heights = height * np.exp(np.minimum(logs - (inner.max() if inner.size else 0.0), 5))
    return ax.plot(values, heights, linewidth=1.4, **line_style(number) | ({"color": GREY} if number == 2 else {}))[0]


def _finish(ax: Any, posterior: Posterior, values: Array, top: float, entries: Entries, is_wide: bool) -> None:
    parameter = posterior.parameter
    margin = 0.6 * parameter.integer
    ax.set_xscale("log" if is_wide else "linear")
    ax.set(xlim=(values[0] - margin, values[-1] + margin), ylim=(0, 1.08 * top))
    quantity_axis(ax.xaxis, parameter)
    if parameter.integer or is_wide:
        title_axis(ax.yaxis, "Posterior probability" + " per decade" * is_wide)
    else:
        title_axis(ax.yaxis, "Posterior density", f"per {unit_text(parameter.unit)}" * bool(parameter.unit))
    add_legend(ax, entries)
