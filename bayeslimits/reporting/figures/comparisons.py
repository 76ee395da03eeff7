"""Limits and intervals side by side, one to a row: by method, by prior, and as expected."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from bayeslimits._core.checks import level
from bayeslimits.classical.asymptotic.method import AsymptoticLimit
from bayeslimits.errors import InputError
from bayeslimits.models.parameter import Parameter
from bayeslimits.priors.change_of_variable import Variable
from bayeslimits.reporting.figures.axes import Entries, add_legend, name_rows, padded, quantity_axis, rows_size
from bayeslimits.reporting.figures.lettering import shortened
from bayeslimits.reporting.figures.shown import Shown
from bayeslimits.reporting.figures.style import BLUE, GREY, INNER_BAND, OUTER_BAND, RED, canvas, marker_style
from bayeslimits.reporting.look import PLAIN, Look
from bayeslimits.reporting.text.digits import limit_of
from bayeslimits.reporting.text.phrases import prior_label
from bayeslimits.reporting.text.rounding import level_text
from bayeslimits.results.posterior import Level
from bayeslimits.results.summary import Summary
from bayeslimits.studies import Expected, PriorSensitivity
from bayeslimits.studies.confidence import Confidence
from bayeslimits.studies.outcome import Belief, Outcome


def plot_intervals(
    outcome: Outcome | Confidence,
    cl: Level | None = None,
    *,
    variable: Variable | str | None = None,
    ax: Any = None,
    look: Look = PLAIN,
) -> Any:
    """Draw each method's interval as a bar, with a mark at its one-sided limit.

    Parameters
    ----------
    outcome : Outcome
        The result of `summarise`, usually for several methods.
    cl : float or str, optional
        The level. The default is the first that the model asks for, or 95%.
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
    model, beliefs = (
        (outcome.likelihood.model, outcome.beliefs) if isinstance(outcome, Outcome) else (outcome.model, ())
    )
    shown, cl = Shown.of(model.parameter, variable), level(model.study_levels[0] if cl is None else cl)
    parameter, side = shown.quantity, shown.quantity.limit_side
    credible = [own for belief in beliefs for own in _summaries(belief, cl, shown)]
    rows = [(f"bayes, {row.prior}", row.shortest_pieces or (), limit_of(row, side), BLUE) for row in credible]
    classical, bands = [row for row in outcome.classical if row.level == cl], {}
    for row in classical:
        if isinstance(row, AsymptoticLimit):
            bands[len(rows)] = np.sort(shown(row.expected)).tolist()
        pieces = tuple(tuple(np.sort(shown(piece))) for piece in row.interval_pieces if shown.holds(piece[1]))
        limit = limit_of(row, model.parameter.limit_side)
        rows.append((row.method, pieces, None if limit is None or not shown.holds(limit) else float(shown(limit)), RED))
    if not rows:
        raise InputError(f"the outcome has no results at {level_text(cl)}")
    figures = [x for _, region, limit, _ in rows for x in (*np.ravel(region), limit) if x is not None]
    figures += [x for own in bands.values() for x in own]
    # A half-life's intervals span decades, and many have no upper end.
    with np.errstate(divide="ignore"):
        view = tuple(np.exp(padded(np.log(figures), 0.15))) if shown.is_reversed else padded(figures)
    with canvas(ax, look, rows_size(len(rows) + 2 + 2 * len(bands))) as ax:
        ax.set_xscale("log" if shown.is_reversed else "linear")
        name_rows(ax, [name for name, *_ in rows])
        expected = [entry for place, own in bands.items() for entry in _band_row(ax, place, own, view, 0.8)]
        for place, (_, region, limit, colour) in enumerate(rows):
            for start, end in np.clip(np.reshape(region, (-1, 2)), *view):
                ax.barh(place, end - start, 0.4, start, **_bar(colour))
            if limit is not None:
                ax.plot(limit, place, **_limit_mark(side))
            elif not region:
                ax.text(0.5, place, "empty", transform=ax.get_yaxis_transform(), ha="center", va="center", color=GREY)
        entries: Entries = [(Patch(**_bar(BLUE)), "Shortest credible interval")] * bool(credible)
        entries += [(Patch(**_bar(RED)), "Confidence interval")] * (len(rows) > len(credible))
        if any(limit is not None for _, _, limit, _ in rows):
            entries.append((Line2D([], [], **_limit_mark(side)), f"One-sided {side} limit"))
        entries += expected + _mark_bounds(ax, parameter, view)
        ax.set_xlim(view)
        quantity_axis(ax.xaxis, parameter)
        add_legend(ax, entries, f"At a level of {level_text(cl)}")
    return ax


def _summaries(belief: Belief, cl: float, shown: Shown) -> list[Summary]:
    """The belief's summary at this level, if it has one. A shortest interval cannot simply be converted."""
    found = [row.summary for row in belief.rows if row.summary.level == cl]
    if not (found and shown.variable):
        return found
    summary = belief.posterior.in_terms_of(shown.variable).summary(cl)
    return [replace(summary, prior=prior_label(summary.prior, belief.posterior.parameter))]


def _bar(colour: str) -> dict[str, Any]:
    filled = colour == BLUE
    return {"facecolor": colour if filled else "white", "edgecolor": colour, "hatch": None if filled else "/////"}


def _limit_mark(side: str) -> dict[str, Any]:
    marker = "<" if side == "upper" else ">"
    return {"marker": marker, "color": "black", "markeredgecolor": "white", "markersize": 9, "linestyle": "none"}


def _mark_bounds(ax: Any, parameter: Parameter, view: tuple[float, float]) -> Entries:
    bounds = [bound for bound in (parameter.lower, parameter.upper) if view[0] < bound < view[1]]
    return [(ax.axvline(bound, color=GREY, linewidth=1, linestyle=":"), "Physical bound") for bound in bounds][:1]


def plot_prior_sensitivity(
    studies: PriorSensitivity | Sequence[PriorSensitivity], *, ax: Any = None, look: Look = PLAIN
) -> Any:
    """Draw the limit under each prior, with a line that carries the baseline through all rows.

    Parameters
    ----------
    studies : PriorSensitivity or a sequence of them
        The result of `studies.prior_sensitivity`, for one level or several.
    ax : Axes, optional
        Where to draw. The default is a new figure.
    look : Look
        An experiment's style and label.

    Returns
    -------
    Axes
        What was drawn on. `save_figure` writes it to a file.
    """
    studies = [studies] if isinstance(studies, PriorSensitivity) else studies
    parameter = studies[0].parameter
    rows = list(dict.fromkeys((row.group, row.prior) for study in studies for row in study.rows))
    limits = [{(row.group, row.prior): row.limit for row in study.rows} for study in studies]
    with canvas(ax, look, rows_size(len(rows))) as ax:
        name_rows(ax, [name for _, name in rows])
        entries: Entries = []
        for number, (study, own) in enumerate(zip(studies, limits, strict=True)):
            style = marker_style(number)
            (marks,) = ax.plot(np.array([own.get(row) for row in rows], float), range(len(rows)), ls="none", **style)
            ax.axvline(study.rows[0].limit, color=style["color"], linewidth=0.8, linestyle="--")
            entries.append((marks, f"{level_text(study.level)} credible"))
        for place, row in enumerate(rows):
            if place and row[0] != rows[place - 1][0]:
                ax.axhline(place - 0.5, color=GREY, linewidth=0.6)
            if all(own.get(row) is None for own in limits):
                ax.text(0.02, place, "no limit", transform=ax.get_yaxis_transform(), va="center", color=GREY, size=9)
        baseline = Line2D([], [], color=GREY, linewidth=0.8, linestyle="--")
        entries.append((baseline, f"Baseline: {shortened(studies[0].rows[0].prior, 26)}"))
        figures = [limit for own in limits for limit in own.values() if limit is not None]
        # Limits that all but agree should look so.
        first = studies[0].rows[0]
        room = np.ptp(first.central or 0) / 10
        ax.set_xlim(padded([*figures, figures[0] - room, figures[0] + room]))
        quantity_axis(ax.xaxis, parameter, f"{parameter.limit_side.title()} limit on ", ticks=6)
        add_legend(ax, entries)
    return ax


def plot_expected(
    results: Expected | Sequence[Expected], observed: Sequence[float | None] = (), *, ax: Any = None, look: Look = PLAIN
) -> Any:
    """Draw the median and the bands of each expected limit.

    Parameters
    ----------
    results : Expected or a sequence of them
        The result of `studies.expected_limits`.
    observed : sequence of float, optional
        The observed limits, in the same order. None stands for one that is missing.
    ax : Axes, optional
        Where to draw. The default is a new figure.
    look : Look
        An experiment's style and label.

    Returns
    -------
    Axes
        What was drawn on. `save_figure` writes it to a file.
    """
    results = [results] if isinstance(results, Expected) else results
    parameter, first = results[0].parameter, results[0]
    seen = np.array(observed, dtype=float)
    view = padded([*np.ravel([result.expected for result in results]), *seen], 0.1)
    with canvas(ax, look, rows_size(2 * len(results) + 1, 4.6)) as ax:
        name_rows(ax, [f"{level_text(result.level)}, {result.prior}" for result in results])
        for place, result in enumerate(results):
            entries = _band_row(ax, place, result.expected, view, 0.6)
        if np.isfinite(seen).any():
            entries.insert(0, (ax.plot(seen, range(len(seen)), "o", color="black")[0], "Observed"))
        ax.set_xlim(view)
        quantity_axis(ax.xaxis, parameter, f"Credible {parameter.limit_side} limit on ", ticks=6)
        injected = first.signal != parameter.insensitive_value
        add_legend(ax, entries, f"With a signal of {first.signal:g} injected" * injected)
    return ax


def _band_row(ax: Any, place: int, expected: Sequence[float], view: tuple[float, float], height: float) -> Entries:
    """Draw five expected limits as two bands and their median."""
    bands = np.clip(expected, *view)
    for (start, end), colour in ((bands[[0, 4]], OUTER_BAND), (bands[[1, 3]], INNER_BAND)):
        ax.barh(place, end - start, height, start, color=colour)
    (median,) = ax.plot([expected[2]] * 2, [place - height / 2, place + height / 2], color="black", linestyle="--")
    return [(median, "Median expected"), *band_entries()]


def band_entries() -> Entries:
    return [(Patch(color=INNER_BAND), "Expected ±1σ"), (Patch(color=OUTER_BAND), "Expected ±2σ")]
