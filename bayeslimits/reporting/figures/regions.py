"""Figures of two parameters: credible regions with the marginals, and maps of the likelihood."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path

from bayeslimits._core.checks import Array, finite, level, listed
from bayeslimits.errors import InputError
from bayeslimits.models.parameter import Parameter
from bayeslimits.reporting.figures.axes import Entries, add_legend, padded, quantity_axis
from bayeslimits.reporting.figures.lettering import shortened
from bayeslimits.reporting.figures.style import BLUE, GREY, RED, SHADE, canvas, line_style
from bayeslimits.reporting.look import PLAIN, Look
from bayeslimits.reporting.text.rounding import level_text
from bayeslimits.results.posterior import Level, numerics_of
from bayeslimits.results.surface.posterior import JointPosterior
from bayeslimits.results.surface.regions import Region
from bayeslimits.results.surface.surface import Surface
from bayeslimits.studies.joint_priors import JointPriorSensitivity

_POINTS, _MARGIN = 400, 0.15
"""The points along each axis at which a function is drawn, and the room around the regions as a share of them."""
_LIGHTEST, _DARKEST = 0.18, 0.75
"""The opacities of the outermost and the innermost region."""
_RATIOS = (0.01, 0.05, 0.5, 2, 20, 1000)
"""The values of R, or of L over its maximum, at which a map has lines."""


def plot_regions(
    posterior: JointPosterior[Surface],
    cl: Level | Iterable[Level] | None = None,
    *,
    point: Sequence[float] | None = None,
    point_label: str = "Reference",
    profile: bool = False,
    ax: Any = None,
    look: Look = PLAIN,
) -> Any:
    """Draw the densest credible regions of two parameters, with each marginal beside its axis.

    Parameters
    ----------
    posterior : JointPosterior
        What to draw.
    cl : float, str or several of them, optional
        The levels. The default is the model's.
    point : pair of float, optional
        A point to mark, such as the Standard Model's.
    point_label : str
        Its name in the legend.
    profile : bool
        Add the contours of the profile likelihood at the same levels, where −2 ln L has risen by the quantile of
        chi-squared with two degrees of freedom. This needs the model, and a second fit.
    ax : Axes or 2 by 2 of them, optional
        Where to draw. A single one gets the regions without the marginals. The default is a new figure.
    look : Look
        An experiment's style and label.

    Returns
    -------
    Axes or array of Axes
        What was drawn on. `save_figure` writes it to a file.
    """
    surface = posterior.surface
    levels = sorted(map(level, surface.model.levels if cl is None else listed(cl)), reverse=True)
    if point is not None and len(point) != 2:
        raise InputError("the reference point needs one value for each of the two parameters")
    marked = [[finite(x, "the reference point") for x in point]] if point is not None else []
    regions = [posterior.region(own) for own in levels]
    ranges = _ranges(posterior, regions, marked)
    alone = ax is not None and np.size(ax) == 1
    grid: dict[str, Any] = {"width_ratios": (4, 1), "height_ratios": (1, 4), "wspace": 0.04, "hspace": 0.04}
    with canvas(ax, look, (4.8, 4.6), (1, 1) if alone else (2, 2), **grid) as axes:
        main = axes if alone else axes[1, 0]
        entries: Entries = []
        for region, opacity in zip(regions, np.linspace(_LIGHTEST, _DARKEST, max(len(regions), 2)), strict=False):
            # Blended with white beforehand, so that the legend's colours are those of the nested regions.
            colour = 1 - opacity * (1 - np.array([0x00, 0x72, 0xB2]) / 255)
            main.add_artist(PathPatch(_path(region), facecolor=colour, edgecolor=BLUE, linewidth=0.8))
            entries.insert(0, (Patch(facecolor=colour, edgecolor=BLUE), f"{level_text(region.level)} credible"))
        if profile and levels:
            values = [np.linspace(*own, _POINTS) for own in ranges]
            heights = surface.log(values[0][None], values[1][:, None], profile=True)
            drops = [math.log(1 - own) for own in levels]
            main.contour(
                *values, np.nan_to_num(heights, nan=-1e3).clip(-1e3), drops, colors=RED, linestyles="--", linewidths=1.1
            )
            entries.append((Line2D([], [], color=RED, linestyle="--", linewidth=1.1), "Profile likelihood"))
        for own in marked:
            (star,) = main.plot(
                *own, "*", color="black", markersize=11, markeredgecolor="white", clip_on=False, zorder=5
            )
            entries.append((star, shortened(point_label)))
        _frame(main, surface.parameters, ranges)
        if not alone:
            axes[0, 1].set_axis_off()
            _marginals(axes[0, 0], axes[1, 1], posterior, ranges)
        if entries:
            add_legend(main, entries, shortened(f"Prior: {posterior.prior.name}"), centre=0.5 if alone else 0.62)
    return axes


def plot_prior_regions(study: JointPriorSensitivity, *, ax: Any = None, look: Look = PLAIN) -> Any:
    """Draw the outline of the region under each prior of a study."""
    regions = [row.region for row in study.rows if row.region]
    with canvas(ax, look, (4.2, 4.0)) as axes:
        entries: Entries = []
        for number, region in enumerate(regions):
            lines = [axes.plot(*contour.T, **line_style(number))[0] for contour in region.contours]
            entries.append((lines[0], shortened(region.prior)))
        _frame(axes, study.parameters, _around(study.parameters, [x for own in regions for x in own.contours]))
        add_legend(axes, entries, f"{level_text(study.level)} credible regions")
    return axes


def plot_r_surface(posterior: JointPosterior[Surface], *, ax: Any = None, look: Look = PLAIN) -> Any:
    """Draw lines of equal R, or of equal L if there is no R. The posterior only sets the range."""
    surface = posterior.surface
    ranges = view_of_surface(posterior)
    values = [np.linspace(*own, _POINTS) for own in ranges]
    heights = np.nan_to_num(surface.log(values[0][None], values[1][:, None]), nan=-np.inf)
    is_open = surface.kind == "open"
    heights -= surface.log(*(own.insensitive_value for own in surface.parameters)) if is_open else 0.0
    with canvas(ax, look, (4.2, 4.0)) as axes:
        entries: Entries = []
        for number, ratio in enumerate(own for own in _RATIOS if heights.min() < math.log(own) < heights.max()):
            style = line_style(number)
            lines = {"colors": style["color"], "linestyles": [style["linestyle"]]}
            axes.contour(*values, heights.clip(-1e3), [math.log(ratio)], **lines)
            entries.append((Line2D([], [], **style), f"{ratio:g}"))
        _frame(axes, surface.parameters, ranges)
        if entries:
            add_legend(axes, entries, "R" if is_open else "L over its maximum")
    return axes


def view_of_surface(posterior: JointPosterior[Surface]) -> list[tuple[float, float]]:
    """Ranges that hold nearly all of a posterior, within the surface's reach."""
    ranges = _ranges(posterior, [], [], tail=1e-4)
    return [
        (max(own[0], ends[0]), min(own[1], ends[1])) for own, ends in zip(ranges, posterior.surface.reach, strict=True)
    ]


def _path(region: Region) -> Path:
    return Path.make_compound_path(*(Path(contour, closed=True) for contour in region.contours))


def _ranges(
    posterior: JointPosterior[Surface], regions: list[Region], marked: list[list[float]], tail: float = 0.01
) -> list[tuple[float, float]]:
    ends = [numerics_of(posterior.marginal(axis)).rough_quantile(np.array([tail, 1 - tail])) for axis in (0, 1)]
    points = [np.transpose(ends), np.reshape(marked, (-1, 2)), *(x for own in regions for x in own.contours)]
    return _around(posterior.surface.parameters, points)


def _around(parameters: Sequence[Parameter], points: list[Array]) -> list[tuple[float, float]]:
    """Ranges with room around the points, but not past a bound unless a point is."""
    ranges = []
    for own, values in zip(parameters, np.vstack(points).T, strict=True):
        lower, upper = padded(values, _MARGIN)
        ranges.append((max(lower, min(own.lower, values.min())), min(upper, max(own.upper, values.max()))))
    return ranges


def _frame(ax: Any, parameters: Sequence[Parameter], ranges: list[tuple[float, float]]) -> None:
    ax.set(xlim=ranges[0], ylim=ranges[1])
    for axis, parameter in zip((ax.xaxis, ax.yaxis), parameters, strict=True):
        quantity_axis(axis, parameter)


def _marginals(top: Any, side: Any, posterior: JointPosterior[Surface], ranges: list[tuple[float, float]]) -> None:
    for axis, ax in enumerate((top, side)):
        marginal = posterior.marginal(axis)
        crowded = numerics_of(marginal).rough_quantile(np.linspace(0.01, 0.99, _POINTS))
        values = np.union1d(np.linspace(*ranges[axis], _POINTS), crowded)
        density = np.nan_to_num(marginal.pdf(values), posinf=0.0)
        (ax.fill_betweenx if axis else ax.fill_between)(values, density, color=SHADE, linewidth=0)
        ax.plot(*(values, density)[:: -1 if axis else 1], color=BLUE, linewidth=1.3)
        # A prior may be infinite at a bound.
        height = 0.0, 1.1 * min(density.max(), 4 * float(np.median(marginal.pdf(crowded))))
        ax.set(
            **dict(zip(("xlim", "ylim")[:: -1 if axis else 1], (ranges[axis], height), strict=True)),
            xticks=[],
            yticks=[],
        )
        ax.minorticks_off()
        ax.spines[:].set_color(GREY)
        ax.spines[["top", "right", "bottom" if axis else "left"]].set_visible(False)
