"""The likelihood without any prior: the R-function and -2 ln L."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayeslimits.errors import InputError
from bayeslimits.priors.change_of_variable import Variable
from bayeslimits.reporting.figures.axes import Entries, add_legend, padded, quantity_axis, title_axis
from bayeslimits.reporting.figures.curve_points import LEAST_RATIO, is_logarithmic, log_likelihood_points, ratio_points
from bayeslimits.reporting.figures.lettering import amount, shortened
from bayeslimits.reporting.figures.shown import Shown
from bayeslimits.reporting.figures.style import GREY, canvas, line_style, marker_style
from bayeslimits.reporting.look import PLAIN, Look
from bayeslimits.reporting.text.quoting import quoted_bounds
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.results.likelihood_curve import STANDARD_RATIO

type Experiments = Likelihood | Mapping[str, Likelihood]

_POINTS, _HIGHEST, _WIDEST_SPAN = 400, 12.0, 1e3


def plot_r_function(
    likelihoods: Experiments,
    combined: Likelihood | None = None,
    *,
    variable: Variable | str | None = None,
    ax: Any = None,
    look: Look = PLAIN,
) -> Any:
    """Draw R, the likelihood over its value where the experiment is insensitive.

    The sensitivity bound that is marked is that of `combined`, or of the only likelihood.

    Parameters
    ----------
    likelihoods : Likelihood or mapping
        One likelihood, or several by name.
    combined : Likelihood, optional
        Their combination, which is drawn in black.
    variable : Variable or str, optional
        What to draw against. The default is the quoted variable if there is one; the parameter's name asks for itself.
    ax : Axes, optional
        Where to draw. The default is a new figure.
    look : Look
        An experiment's style and label.

    Returns
    -------
    Axes
        What was drawn on. `save_figure` writes it to a file.
    """
    curves = _named(likelihoods, combined, "R-function")
    everything = [likelihood for _, likelihood, _ in curves]
    values = np.unique(np.concatenate([ratio_points(likelihood, _POINTS) for likelihood in everything]))
    last, ratios = everything[-1], [likelihood.r(values) for likelihood in everything]
    shown = Shown.of(last.parameter, variable)
    values = shown(values)
    with canvas(ax, look) as ax:
        ax.set(xscale="log" if shown.is_reversed or (is_logarithmic(last) and shown.is_positive) else "linear")
        ax.set(yscale="log")
        ax.set(xlim=padded(values, 0), ylim=(LEAST_RATIO, 3 * max(1.0, np.nanmax(ratios))))
        ax.axhline(1, color=GREY, linewidth=0.6)
        entries: Entries = [
            (ax.plot(values, np.maximum(ratio, LEAST_RATIO / 1e3), **style)[0], name)
            for (name, _, style), ratio in zip(curves, ratios, strict=True)
        ]
        threshold = ax.axhline(STANDARD_RATIO, color=GREY, linewidth=1, linestyle=":")
        entries.append((threshold, f"$R$ = {STANDARD_RATIO}"))
        if (combined or len(curves) == 1) and (bounds := quoted_bounds(last)):
            places = shown([place for _, place, _ in bounds])
            ax.vlines(places, LEAST_RATIO, STANDARD_RATIO, color="black", linewidth=0.8)
            (marks,) = ax.plot(places, [STANDARD_RATIO] * len(places), "o", color="black", markerfacecolor="white")
            texts = (shown.bound(side, place, text) for side, place, text in bounds)
            words = " and ".join(amount(text, shown.quantity) for text in texts)
            entries.append((marks, f"Sensitivity bound: {words}"))
        quantity_axis(ax.xaxis, shown.quantity)
        title_axis(ax.yaxis, "Relative belief updating ratio $R$")
        add_legend(ax, entries)
    return ax


def plot_log_likelihood(
    likelihoods: Experiments,
    combined: Likelihood | None = None,
    *,
    variable: Variable | str | None = None,
    ax: Any = None,
    look: Look = PLAIN,
) -> Any:
    """Draw -2 ln L, with each curve counted from its own minimum.

    Parameters
    ----------
    likelihoods : Likelihood or mapping
        One likelihood, or several by name.
    combined : Likelihood, optional
        Their combination, which is drawn in black.
    variable : Variable or str, optional
        What to draw against. The default is the quoted variable if there is one; the parameter's name asks for itself.
    ax : Axes, optional
        Where to draw. The default is a new figure.
    look : Look
        An experiment's style and label.

    Returns
    -------
    Axes
        What was drawn on. `save_figure` writes it to a file.
    """
    curves = _named(likelihoods, combined, "")
    values = np.unique(np.concatenate([log_likelihood_points(likelihood, _POINTS) for _, likelihood, _ in curves]))
    shown = Shown.of(curves[-1][1].parameter, variable)
    if shown.variable and not shown.variable.power > 0 and values[0] <= 0:
        # Zero lies at infinity in such a variable.
        values = np.geomspace(values[-1] / _WIDEST_SPAN, values[-1], _POINTS)
    places = shown(values)
    with canvas(ax, look) as ax:
        ax.set(xscale="log" if shown.is_reversed and places.max() > 10 * places.min() else "linear")
        entries: Entries = [
            (ax.plot(places, np.minimum(-2 * likelihood.log(values), 100 * _HIGHEST), **style)[0], name)
            for name, likelihood, style in curves
        ]
        margin = 0.3 * curves[0][1].parameter.integer
        ax.set(xlim=(places.min() - margin, places.max() + margin), ylim=(0, _HIGHEST))
        quantity_axis(ax.xaxis, shown.quantity)
        title_axis(ax.yaxis, r"$-2\,\ln(L\,/\,L_\mathrm{max})$")
        if entries[0][1]:
            add_legend(ax, entries)
    return ax


def _named(
    likelihoods: Experiments, combined: Likelihood | None, lone_name: str
) -> list[tuple[str, Likelihood, dict[str, Any]]]:
    """Each curve's name and style, with the combination last."""
    named = {lone_name: likelihoods} if isinstance(likelihoods, Likelihood) else likelihoods
    curves = []
    for number, (name, likelihood) in enumerate(named.items()):
        marks = marker_style(number) | {"linewidth": 0.8} if likelihood.parameter.integer else {}
        curves.append((shortened(name), likelihood, line_style(number + bool(combined)) | marks))
    if combined:
        curves.append(("Combined", combined, {"color": "black", "linewidth": 2.4}))
    if not curves:
        raise InputError("there are no likelihoods to draw")
    for _, likelihood, _ in curves:
        curves[0][1].parameter.require_same_unit(likelihood.parameter)
    return curves
