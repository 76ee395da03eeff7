"""What the fit does with the nuisances and the counts: pulls and impacts, and observed against predicted."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayeslimits.errors import NotApplicableError
from bayeslimits.reporting.figures.axes import Entries, add_legend, name_rows, padded, rows_size, title_axis
from bayeslimits.reporting.figures.lettering import shortened, unit_text
from bayeslimits.reporting.figures.style import BLUE, GREY, SHADE, canvas, marker_style
from bayeslimits.reporting.look import PLAIN, Look
from bayeslimits.reporting.text.rounding import level_text
from bayeslimits.studies import GoodnessOfFit, Impacts

MOST_ROWS = 20
_HATCHES = (None, "////", "....", "xxxx")
_GAP = 0.08


def plot_impacts(
    studies: Impacts | Sequence[Impacts], *, most: int = MOST_ROWS, ax: Any = None, look: Look = PLAIN
) -> Any:
    """Draw the nuisances' pulls beside the changes of the limit when each is fixed.

    Parameters
    ----------
    studies : Impacts or a sequence of them
        The results of `studies.impacts`. The first gives the order and the pulls.
    most : int
        How many nuisances to show, of those that move the limit furthest.
    ax : array of Axes, optional
        A pair. The default is a new figure.
    look : Look
        An experiment's style and label.

    Returns
    -------
    array of Axes
        What was drawn on. `save_figure` writes it to a file.
    """
    studies = [studies] if isinstance(studies, Impacts) else studies
    first, parameter = studies[0], studies[0].parameter
    if not (rows := first.nuisances[:most]):
        raise NotApplicableError("the model has no nuisances, so there are no pulls or impacts to draw")
    places, thickness = np.arange(len(rows)), 0.7 / len(studies)
    with canvas(ax, look, rows_size(len(rows) + 1, 4.8), (1, 2), wspace=_GAP) as axes:
        left, right = _side_by_side(axes, [row.name for row in rows])
        pulls, widths = (np.array([getattr(row, key) for row in rows], dtype=float) for key in ("pull", "constraint"))
        prior = left.axvspan(-1, 1, color=SHADE, alpha=0.6, linewidth=0)
        marks = left.errorbar(pulls, places, xerr=widths, fmt="o", color="black", markersize=4, elinewidth=1.2)
        for place in np.flatnonzero(np.isnan(pulls)).tolist():
            left.text(0, place, "free", ha="center", va="center", color=GREY, size=9)
        reach = max(2.4, *np.nan_to_num(1.1 * (np.abs(pulls) + widths)))
        left.set_xlim(-reach, reach)
        title_axis(left.xaxis, "Pull", ticks=5)
        entries: Entries = [(marks, "Posterior mean ± sd"), (prior, "Prior mean ± sd")]
        extent = [0.0]
        for number, study in enumerate(studies):
            by_name = {row.name: (row.change, row.error) for row in study.nuisances}
            changes, errors = np.array([by_name[row.name] for row in rows], dtype=float).T
            heights = places - 0.35 + thickness * (number + 0.5)
            style = {"color": marker_style(number)["color"], "hatch": _HATCHES[number % 4], "edgecolor": "white"}
            bars = right.barh(heights, np.nan_to_num(changes), thickness, linewidth=0, **style)
            right.errorbar(changes, heights, xerr=errors, fmt="none", color="black", elinewidth=0.8)
            entries.append((bars, f"{level_text(study.level)} limit, prior {shortened(study.prior, 20)}"))
            extent += [*(changes - errors), *(changes + errors)]
        for place in (place for place, row in enumerate(rows) if row.change is None):
            right.text(0.5, place, "no figure", transform=right.get_yaxis_transform(), va="center", color=GREY, size=9)
        right.axvline(0, color="black", linewidth=0.6)
        right.set_xlim(padded(extent, 0.12))
        title_axis(right.xaxis, "Change if fixed", unit_text(parameter.unit), ticks=4)
        title = f"The {len(rows)} of {len(first.nuisances)} nuisances that move the limit most"
        add_legend(left, entries, title * (len(rows) < len(first.nuisances)), centre=1 + _GAP / 2)
    return axes[0]


def plot_counts(fit: GoodnessOfFit, *, most: int = MOST_ROWS, ax: Any = None, look: Look = PLAIN) -> Any:
    """Draw the observed and the predicted counts beside their difference.

    Parameters
    ----------
    fit : GoodnessOfFit
        The result of `studies.goodness_of_fit`.
    most : int
        How many channels to show, of those that deviate most.
    ax : array of Axes, optional
        A pair. The default is a new figure.
    look : Look
        An experiment's style and label.

    Returns
    -------
    array of Axes
        What was drawn on. `save_figure` writes it to a file.
    """
    if not fit.channels:
        raise NotApplicableError("the model has no counts to draw")
    columns = np.array([(c.observed, c.mean, c.sd, c.lower, c.upper) for c in fit.channels]).T
    residuals = (columns[0] - columns[1]) / np.sqrt(columns[1] + columns[2] ** 2 + 1e-300)
    shown = np.sort(np.argsort(-np.abs(residuals), kind="stable")[:most])
    observed, mean, _, lower, upper = columns[:, shown]
    places, largest = np.arange(len(shown)), max(upper.max(), observed.max(), 1.0)
    with canvas(ax, look, rows_size(len(shown) + 1, 4.8), (1, 2), wspace=_GAP, width_ratios=(2, 1)) as axes:
        left, right = _side_by_side(axes, [fit.channels[position].channel for position in shown])
        band = left.barh(places, upper - lower, 0.6, lower, color=SHADE)
        (means,) = left.plot(mean, places, "|", color=BLUE, markersize=13, markeredgewidth=2)
        (counts,) = left.plot(observed, places, "o", color="black", markersize=4.5)
        if largest > 10 * max(upper.min(), 1.0):
            left.set_xscale("symlog", linthresh=1, linscale=0.4)
            left.set_xlim(max(0.5 * min(lower.min(), observed.min()), 0) - 0.3, 1.6 * largest)
        else:
            left.set_xlim(padded([*lower, *observed, largest]))
        title_axis(left.xaxis, "Events", integer=True, ticks=5)
        right.barh(places, residuals[shown], 0.6, color=GREY)
        right.axvline(0, color="black", linewidth=0.6)
        reach = max(2.6, 1.15 * np.abs(residuals).max())
        right.set_xlim(-reach, reach)
        title_axis(right.xaxis, "Excess / sd", ticks=4)
        title = f"The {len(shown)} of {len(fit.channels)} channels that deviate most" * (len(shown) < len(fit.channels))
        add_legend(left, [(counts, "Observed"), (means, "Predicted"), (band, "95% of repeats")], title, centre=0.7)
    return axes[0]


def _side_by_side(axes: Any, names: Sequence[str]) -> tuple[Any, Any]:
    left, right = axes[0]
    name_rows(left, names)
    name_rows(right, [""] * len(names))
    right.set_yticks([])
    return left, right
