"""What repeated experiments would give: coverage, and confidence belts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from bayeslimits.classical.root_finding import Intervals
from bayeslimits.models.parameter import Parameter
from bayeslimits.reporting.figures.axes import Entries, add_legend, padded, quantity_axis, title_axis
from bayeslimits.reporting.figures.lettering import shortened, unit_text
from bayeslimits.reporting.figures.style import GREY, canvas, line_style, marker_style
from bayeslimits.reporting.look import PLAIN, Look
from bayeslimits.reporting.text.quoting import INTERVAL_WORDS
from bayeslimits.reporting.text.rounding import level_text
from bayeslimits.validation.coverage_study.study import Coverage


def plot_coverage(results: Coverage | Sequence[Coverage], *, ax: Any = None, look: Look = PLAIN) -> Any:
    """Draw the coverage against the true value.

    An exact result is a line with every jump, and one from toys is points with errors.

    Parameters
    ----------
    results : Coverage or a sequence of them
        The results of `validation.coverage`.
    ax : Axes, optional
        Where to draw. The default is a new figure.
    look : Look
        An experiment's style and label.

    Returns
    -------
    Axes
        What was drawn on. `save_figure` writes it to a file.
    """
    results = results if isinstance(results, Sequence) else [results]
    first, levels = results[0], sorted({result.level for result in results})
    heights = [100 * level for level in levels]
    with canvas(ax, look) as ax:
        entries: Entries = []
        for number, result in enumerate(results):
            shares, errors = 100 * result.coverage, 100 * result.error
            if result.curve is not None and len(result.curve[0]) > 1 and not result.parameter.integer:
                (drawn,) = ax.plot(result.curve[0], 100 * result.curve[1], linewidth=1.4, **line_style(number))
                heights += [100 * result.curve[1].min(), 100 * result.curve[1].max()]
            else:
                drawn = ax.errorbar(result.true, shares, errors, linestyle="none", **marker_style(number))
                heights += [*(shares - errors), *(shares + errors)]
            details = f", {level_text(result.level)}" * (len(levels) > 1) + f" ({result.toys} toys)" * bool(result.toys)
            entries.append((drawn, shortened(result.label) + details))
        for level in levels:
            nominal = ax.axhline(100 * level, color=GREY, linewidth=1, linestyle="--", zorder=1)
        entries.append((nominal, f"Level of {', '.join(map(level_text, levels))}"))
        ax.set_xlim(padded(np.concatenate([result.true for result in results]), 0.03))
        ax.set_ylim(padded([*heights, heights[0] - 1, heights[0] + 1]))
        quantity_axis(ax.xaxis, first.parameter, "True ")
        title_axis(ax.yaxis, f"Coverage of the {INTERVAL_WORDS[first.interval]}", "%")
        add_legend(ax, entries)
    return ax


def plot_belt(
    outcomes: ArrayLike,
    belts: Mapping[str, Intervals],
    parameter: Parameter,
    *,
    observed: float | None = None,
    ax: Any = None,
    look: Look = PLAIN,
) -> Any:
    """Draw the interval that each possible outcome would give.

    Parameters
    ----------
    outcomes : array_like
        Counts if they are of an integer type, and otherwise measured values.
    belts : mapping
        The result of `validation.belt` for those outcomes, by the name of each method.
    parameter : Parameter
        What the intervals are for.
    observed : float, optional
        An outcome to mark.
    ax : Axes, optional
        Where to draw. The default is a new figure.
    look : Look
        An experiment's style and label.

    Returns
    -------
    Axes
        What was drawn on. `save_figure` writes it to a file.
    """
    outcomes = np.asarray(outcomes)
    are_counts = outcomes.dtype.kind in "iu"
    bottom, top = padded(np.ravel(list(belts.values())), 0.03)
    with canvas(ax, look) as ax:
        entries: Entries = []
        for number, (name, ends) in enumerate(belts.items()):
            places, (lower, upper) = outcomes, np.clip(ends, 2 * bottom - top, 2 * top - bottom)
            if are_counts:
                places = np.add.outer(outcomes, [-0.5, 0.5]).ravel()
                lower, upper = np.repeat(lower, 2), np.repeat(upper, 2)
            style = line_style(number)
            ax.fill_between(places, lower, upper, color=style["color"], alpha=0.13, linewidth=0)
            ax.plot(places, lower, places, upper, linewidth=1.4, **style)
            entries.append((Line2D([], [], **style), shortened(name)))
        if observed is not None:
            entries.append((ax.axvline(observed, color="black", linewidth=1, linestyle=":"), "Observed"))
        ax.set(xlim=(outcomes.min() - are_counts / 2, outcomes.max() + are_counts / 2), ylim=(bottom, top))
        if are_counts:
            title_axis(ax.xaxis, "Observed events", integer=True)
        else:
            title_axis(ax.xaxis, "Measured value", unit_text(parameter.unit))
        quantity_axis(ax.yaxis, parameter, "Interval for ")
        add_legend(ax, entries)
    return ax
