"""What the fit does with the nuisances and the counts: pulls and impacts, and observed against predicted."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import betainc, betaincc, ndtri

from bayeslimits._core.checks import Array
from bayeslimits.errors import NotApplicableError
from bayeslimits.models.labels import Label, Labels
from bayeslimits.reporting.figures.axes import (
    Entries,
    add_legend,
    name_rows,
    padded,
    quantity_axis,
    rows_size,
    title_axis,
)
from bayeslimits.reporting.figures.lettering import labelled_name, number_text, shortened, unit_text
from bayeslimits.reporting.figures.style import BLUE, GREY, SHADE, canvas, marker_style
from bayeslimits.reporting.look import PLAIN, Look
from bayeslimits.reporting.text.rounding import level_text, with_uncertainty
from bayeslimits.studies import GoodnessOfFit, Impacts, Ranking

MOST_ROWS = 20
_HATCHES = (None, "////", "....", "xxxx")
_GAP, _PRIOR = 0.08, "#F9DC7C99"
_MOST_CORRELATED, _DARK = 12, 0.6
"""The nuisances whose correlations fit on a page, and the correlation whose colour needs white figures."""
_CORRELATIONS = -1, -0.5, 0, 0.5, 1
_CLEAR, _FEWEST_ROWS = 3, 5
"""A shift of fewer Monte Carlo errors than this has no sure rank, and is shown only among so many first ones."""
_NO_EXCESS = 1e-9
"""A mean that is known exactly gets this variance, relative to the count's own."""


def plot_impacts(
    studies: Impacts | Sequence[Impacts],
    *,
    most: int = MOST_ROWS,
    labels: Labels | None = None,
    ax: Any = None,
    look: Look = PLAIN,
) -> Any:
    """Draw the nuisances' pulls beside the changes of the limit when each is fixed.

    Parameters
    ----------
    studies : Impacts or a sequence of them
        The results of `studies.impacts`. The first gives the order and the pulls.
    most : int
        How many nuisances to show, of those that move the limit furthest.
    labels : Labels, optional
        The model's `labels`, for the nuisances' names.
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
        left, right = _side_by_side(axes, [(labels or Labels()).nuisance(row.name) for row in rows])
        entries, extent = _draw_pulls(left, rows), [0.0]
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


def plot_ranking(ranking: Ranking, *, most: int = MOST_ROWS, ax: Any = None, look: Look = PLAIN) -> Any:
    """Draw the nuisances' pulls beside the shift that each gives to the parameter's posterior mean.

    Parameters
    ----------
    ranking : Ranking
        The result of `studies.ranking`.
    most : int
        How many nuisances to show at most. After the first five, those whose shifts are only noise are left out.
    ax : array of Axes, optional
        A pair. The default is a new figure.
    look : Look
        An experiment's style and label.

    Returns
    -------
    array of Axes
        What was drawn on. `save_figure` writes it to a file.
    """
    clear = [place for place, row in enumerate(ranking.nuisances[:most], 1) if abs(row.shift) > _CLEAR * row.error]
    rows, parameter = ranking.nuisances[: max([*clear, min(most, _FEWEST_ROWS)])], ranking.parameter
    places, (shifts, errors) = np.arange(len(rows)), np.array([(row.shift, row.error) for row in rows]).T
    with canvas(ax, look, rows_size(len(rows) + 1, 4.8), (1, 2), wspace=_GAP) as axes:
        left, right = _side_by_side(axes, rows)
        entries = _draw_pulls(left, rows)
        entries.append((right.barh(places, shifts, 0.7, color=BLUE), "Nuisance 1 sd higher"))
        entries.append((right.barh(places, -shifts, 0.7, color=SHADE, edgecolor=BLUE, lw=0.5), "Nuisance 1 sd lower"))
        bars = right.errorbar(shifts, places, xerr=errors, fmt="none", color="black", elinewidth=0.8)
        right.axvline(0, color="black", linewidth=0.6)
        reach = 1.15 * np.max(np.abs(shifts) + errors)
        right.set_xlim(-reach, reach)
        quantity_axis(right.xaxis, parameter, "Shift of ", ticks=4)
        title = f"The first {len(rows)} of {len(ranking.nuisances)} nuisances" * (len(rows) < len(ranking.nuisances))
        title += f"; {len(clear)} with a shift above {_CLEAR} errors" * (len(rows) < min(most, len(ranking.nuisances)))
        add_legend(left, [*entries, (bars, "Monte Carlo error")], title, centre=1 + _GAP / 2)
    return axes[0]


def plot_correlations(ranking: Ranking, *, most: int = _MOST_CORRELATED, ax: Any = None, look: Look = PLAIN) -> Any:
    """Draw the matrix of posterior correlations, for the parameter and the nuisances that have the strongest.

    Parameters
    ----------
    ranking : Ranking
        The result of `studies.ranking`.
    most : int
        How many nuisances to show. They stay in the order of the ranking.
    ax : Axes, optional
        Where to draw. The default is a new figure.
    look : Look
        An experiment's style and label.

    Returns
    -------
    Axes
        What was drawn on. `save_figure` writes it to a file.
    """
    whole, named = ranking.correlations, (ranking.parameter, *ranking.nuisances)
    strongest = np.abs(whole - np.eye(len(whole))).max(axis=0)
    # The top of the ranking is shown whatever its correlations.
    strongest[: 1 + most // 3] = np.inf
    shown = np.sort(np.argsort(-strongest, kind="stable")[: most + 1])
    matrix, names = whole[np.ix_(shown, shown)], [labelled_name(named[i], 30) for i in shown]
    with canvas(ax, look, (max(2.0, 0.34 * len(shown)),) * 2) as ax:
        ends = np.arange(len(shown) + 1) - 0.5
        image = ax.pcolormesh(ends, ends, matrix, cmap="RdBu_r", vmin=-1, vmax=1)
        for (row, column), value in np.ndenumerate(matrix):
            colour = "white" if abs(value) > _DARK else "black"
            ax.text(column, row, number_text(f"{value:z.2f}"), ha="center", va="center", size=7, color=colour)
        ax.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor", fontsize="small")
        ax.set_yticks(range(len(names)), names, fontsize="small")
        ax.set_ylim(ends[-1], ends[0])
        ax.tick_params(which="both", length=0)
        words = f" ({len(shown) - 1} of {len(ranking.nuisances)} nuisances)" * (len(shown) < len(named))
        place = ax.inset_axes((1.03, 0, 0.04, 1))
        ax.figure.colorbar(image, cax=place, ticks=_CORRELATIONS, label=f"Correlation{words}")
    return ax


def _draw_pulls(ax: Any, rows: Sequence[Any]) -> Entries:
    """A nuisance without a pull has its posterior mean and sd written out."""
    pulls, widths = (np.array([getattr(row, key) for row in rows], dtype=float) for key in ("pull", "constraint"))
    reach = max(2.4, *np.nan_to_num(1.1 * (np.abs(pulls) + widths)))
    ax.set_xlim(-reach, reach)
    for place in np.flatnonzero(np.isnan(pulls)).tolist():
        words = " ± ".join(map(number_text, with_uncertainty(rows[place].mean, rows[place].sd)))
        ax.text(0, place, words, ha="center", va="center", size=8)
    if np.isnan(pulls).all():
        ax.set(xticks=[], xlabel="Posterior mean ± sd")
        return []
    prior = ax.axvspan(-1, 1, color=_PRIOR, linewidth=0, zorder=0.5)
    marks = ax.errorbar(pulls, range(len(rows)), xerr=widths, fmt="o", color="black", markersize=4, elinewidth=1.2)
    title_axis(ax.xaxis, "Pull", ticks=5)
    return [(marks, "Posterior mean ± sd"), (prior, "Prior mean ± sd")]


def plot_counts(fit: GoodnessOfFit, *, most: int = MOST_ROWS, ax: Any = None, look: Look = PLAIN) -> Any:
    """Draw the observed and the predicted counts beside the significance of their difference.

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
    residuals = _significance(*columns[:3])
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
        title_axis(right.xaxis, "Significance [σ]", ticks=4)
        title = f"The {len(shown)} of {len(fit.channels)} counts that deviate most" * (len(shown) < len(fit.channels))
        add_legend(left, [(counts, "Observed"), (means, "Predicted"), (band, "95% of repeats")], title, centre=0.7)
    return axes[0]


def _significance(observed: Array, mean: Array, sd: Array) -> Array:
    """The chance of so many events or more (or so few or fewer), as a signed number of standard deviations.

    It is zero where that chance is above one half. The count is Poisson about a mean that has a gamma distribution.
    """
    mean = np.maximum(mean, 1e-300)
    excess = np.maximum((sd / np.sqrt(mean)) ** 2, _NO_EXCESS)
    shape, share = mean / excess, excess / (1 + excess)
    as_many = np.where(observed > 0, betainc(np.maximum(observed, 1e-300), shape, share), 1.0)
    as_few = betaincc(observed + 1, shape, share)
    return ndtri(np.clip(as_few, 1e-300, 0.5)) - ndtri(np.clip(as_many, 1e-300, 0.5))


def _side_by_side(axes: Any, names: Sequence[str | Label]) -> tuple[Any, Any]:
    left, right = axes[0]
    name_rows(left, names)
    name_rows(right, [""] * len(names))
    right.set_yticks([])
    return left, right
