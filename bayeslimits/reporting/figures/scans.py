"""Scans: limits over a mass, exclusion contours, and the R-function in two dimensions."""

from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.colors import LogNorm, Normalize
from matplotlib.lines import Line2D

from bayeslimits._core.checks import Array
from bayeslimits.errors import NoAnswerError, NotApplicableError
from bayeslimits.reporting.figures.axes import Entries, add_legend, padded, quantity_axis, title_axis
from bayeslimits.reporting.figures.comparisons import band_entries
from bayeslimits.reporting.figures.lettering import literal, shortened, unit_text
from bayeslimits.reporting.figures.style import BLUE, GREY, INNER_BAND, OUTER_BAND, RED, canvas
from bayeslimits.reporting.look import PLAIN, Look
from bayeslimits.reporting.text.rounding import level_text
from bayeslimits.results.likelihood_curve import STANDARD_RATIO
from bayeslimits.studies import Scan

_MOST_NAMES = 24
"""With more points their names would overlap, so they are numbered."""
_FAR_THRESHOLD = 30
"""A threshold further from the limits than this factor, such as 1 for a branching ratio, would flatten them."""
_RATIOS = (0.01, STANDARD_RATIO, 0.2, 0.5, 0.9, 1.1, 2, 5)
_CONTOURS: dict[Any, tuple[str, dict[str, Any]]] = {
    "observed": ("Observed", {"color": RED, "linewidth": 2.2}),
    "expected": ("Median expected", {"color": "black", "linewidth": 1.5, "linestyle": "--"}),
    -1: ("Expected ±1σ", {"color": "black", "linewidth": 1, "linestyle": ":"}),
    1: ("Expected ±1σ", {"color": "black", "linewidth": 1, "linestyle": ":"}),
}
_BESIDE: dict[Any, tuple[str, dict[str, Any]]] = {
    "observed": ("Observed CLs", {"color": BLUE, "linewidth": 1.3}),
    "expected": ("Median expected CLs", {"color": BLUE, "linewidth": 1.3, "linestyle": "-."}),
}


def plot_scan(scan: Scan, *, ax: Any = None, look: Look = PLAIN) -> Any:
    """Draw a scan's observed and expected limits, with their bands.

    Parameters
    ----------
    scan : Scan
        The result of `studies.scan`. Points that lie on no single axis stand side by side.
    ax : Axes, optional
        Where to draw. The default is a new figure.
    look : Look
        An experiment's style and label.

    Returns
    -------
    Axes
        What was drawn on. `save_figure` writes it to a file.
    """
    is_line = len(scan.dimensions) == 1
    places = scan.coordinate(scan.dimensions[0]) if is_line else np.arange(len(scan.points), dtype=float)
    observed, bands = scan.limits(), np.array([scan.limits(sigma) for sigma in range(-2, 3)])
    beside = {line: scan.beside.limits(line) for line in _BESIDE} if scan.beside else {}
    figures = _require_finite(np.concatenate([observed, *bands, *beside.values()]))
    with canvas(ax, look) as ax:
        entries: Entries = []
        if np.isfinite(observed).any():
            style = {"linestyle": "-" if is_line else "none", "markersize": 4}
            entries.append((ax.plot(places, observed, marker="o", color="black", zorder=4, **style)[0], "Observed"))
        if np.isfinite(bands).any():
            entries += _draw_bands(ax, places, bands, is_line)
        for line, limits in beside.items():
            if np.isfinite(limits).any():
                name, own = _BESIDE[line]
                own = own if is_line else own | {"linestyle": "none", "marker": "s" if line == "observed" else "_"}
                entries.append((ax.plot(places, limits, zorder=5, **own)[0], name))
        if scan.tests_threshold and figures.min() / _FAR_THRESHOLD < scan.threshold < figures.max() * _FAR_THRESHOLD:
            figures = np.append(figures, scan.threshold)
            entries.append((ax.axhline(scan.threshold, color=RED, linewidth=1.2), f"Threshold {scan.threshold:g}"))
        if failed := [place for place, point in zip(places, scan.points, strict=True) if point.status != "ok"]:
            (marks,) = ax.plot(failed, [0.03] * len(failed), "x", color=GREY, transform=ax.get_xaxis_transform())
            entries.append((marks, "Failed"))
        _set_range(ax, "y", figures, logarithmic=0 < 10 * figures.min() < figures.max())
        if is_line:
            _scan_axis(ax, "x", scan, 0, margin=0.02)
        else:
            _name_points(ax, scan)
        quantity_axis(ax.yaxis, scan.parameter, _limit_words(scan))
        add_legend(ax, entries, _conditions(scan))
    return ax


def _draw_bands(ax: Any, places: Array, bands: Array, is_line: bool) -> Entries:
    if not is_line:
        # Each point gets a strip of its own, with a gap after it.
        places, bands = np.add.outer(places, [-0.35, 0.35, np.nan]).ravel(), np.repeat(bands, 3, axis=1)
    ax.fill_between(places, bands[0], bands[4], color=OUTER_BAND, linewidth=0)
    ax.fill_between(places, bands[1], bands[3], color=INNER_BAND, linewidth=0)
    (median,) = ax.plot(places, bands[2], color="black", linestyle="--", linewidth=1.4)
    return [(median, "Median expected"), *band_entries()]


def _name_points(ax: Any, scan: Scan) -> None:
    ax.set_xlim(-0.6, len(scan.points) - 0.4)
    if len(scan.points) > _MOST_NAMES:
        title_axis(ax.xaxis, "Point", integer=True)
    else:
        names = [shortened(point.name, 30) for point in scan.points]
        ax.set_xticks(range(len(names)), names, rotation=35, ha="right", rotation_mode="anchor", fontsize="small")
        ax.tick_params(axis="x", which="minor", bottom=False, top=False)


def plot_exclusion(scan: Scan, *, ax: Any = None, look: Look = PLAIN) -> Any:
    """Draw the exclusion contours above the scan's points, which have the colour of their limits.

    Parameters
    ----------
    scan : Scan
        A scan over two axes.
    ax : Axes, optional
        Where to draw. The default is a new figure.
    look : Look
        An experiment's style and label.

    Returns
    -------
    Axes
        What was drawn on. `save_figure` writes it to a file.
    """
    if len(scan.dimensions) != 2:
        raise NotApplicableError("exclusion contours need a scan over two axes")
    line: Any = "observed" if np.isfinite(scan.limits()).any() else "expected"
    limits, exclusion = scan.limits(line), scan.excluded(line)
    figures, (x, y) = _require_finite(limits), map(scan.coordinate, scan.dimensions)
    norm = (LogNorm if figures.min() > 0 else Normalize)(figures.min(), figures.max())
    excluded = np.array([exclusion is not None and point.name in exclusion.points for point in scan.points])
    with canvas(ax, look, (4.6, 3.6)) as ax:
        entries = {}
        for own, styles in ((scan, _CONTOURS), (scan.beside, _BESIDE)):
            for key, (name, style) in styles.items():
                for contour in found.contours if own and (found := own.excluded(key)) else ():
                    (entries[name],) = ax.plot(*np.transpose(contour.vertices), **style)
        for name, marker, chosen in (("Excluded", "s", excluded), ("Not excluded", "o", ~excluded & ~np.isnan(limits))):
            if chosen.any():
                colours = {"c": limits[chosen], "norm": norm, "cmap": "cividis", "edgecolors": "black"}
                points = ax.scatter(x[chosen], y[chosen], 36, marker=marker, linewidths=0.4, zorder=3, **colours)
                entries[name] = Line2D([], [], marker=marker, color=GREY, linestyle="none")
        if (failed := np.isnan(limits)).any():
            (entries["Failed"],) = ax.plot(x[failed], y[failed], "x", color="black")
        _scan_axis(ax, "x", scan, 0, margin=0.05)
        _scan_axis(ax, "y", scan, 1, margin=0.05)
        bar = ax.figure.colorbar(points, cax=ax.inset_axes((1.03, 0, 0.04, 1)))
        quantity_axis(bar.ax.yaxis, scan.parameter, f"{line.title()} {_limit_words(scan).lower()}")
        add_legend(ax, [(handle, name) for name, handle in entries.items()], _conditions(scan))
    return ax


def plot_r_map(scan: Scan, *, ax: Any = None, look: Look = PLAIN) -> Any:
    """Draw R against the scan's axis and the parameter, with the line of the sensitivity bounds.

    Parameters
    ----------
    scan : Scan
        A scan over one axis.
    ax : Axes, optional
        Where to draw. The default is a new figure.
    look : Look
        An experiment's style and label.

    Returns
    -------
    Axes
        What was drawn on. `save_figure` writes it to a file.
    """
    ratios = scan.r_function()
    places, values = scan.coordinate(scan.dimensions[0]), ratios["value"].values
    with canvas(ax, look, (4.6, 3.6)) as ax:
        logs = np.log10(np.clip(ratios.values.T, 1e-30, 1e30))
        colours = mpl.colormaps["cividis"](np.linspace(0, 1, len(_RATIOS) + 1))
        filled = ax.contourf(places, values, logs, np.log10(_RATIOS), colors=colours, extend="both")
        (bounds,) = ax.plot(places, ratios["sensitivity_bound"].values, "o-", color=RED, markersize=3)
        _scan_axis(ax, "x", scan, 0, margin=0)
        _set_range(ax, "y", values, logarithmic=values[0] > 0, margin=0)
        quantity_axis(ax.yaxis, scan.parameter)
        bar = ax.figure.colorbar(filled, cax=ax.inset_axes((1.03, 0, 0.04, 1)), label="$R$")
        bar.set_ticks(np.log10(_RATIOS), labels=[f"{ratio:g}" for ratio in _RATIOS])
        bar.minorticks_off()
        add_legend(ax, [(bounds, f"Sensitivity bound, $R$ = {STANDARD_RATIO}")])
    return ax


def _require_finite(limits: Array) -> Array:
    if not np.isfinite(limits).any():
        raise NoAnswerError("no point of the scan has a limit, so there is nothing to draw")
    return limits[np.isfinite(limits)]


def _limit_words(scan: Scan) -> str:
    return f"{scan.parameter.limit_side.title()} limit on "


def _conditions(scan: Scan) -> str:
    if scan.method != "bayes":
        return f"{level_text(scan.level)} asymptotic CLs"
    return f"{level_text(scan.level)} credible, prior {shortened(scan.prior)}"


def _set_range(ax: Any, which: str, values: Array, *, logarithmic: bool, margin: float = 0.06) -> None:
    ends = np.exp(padded(np.log(values), margin)) if logarithmic else padded(values, margin)
    ax.set(**{f"{which}scale": "log" if logarithmic else "linear"})
    ax.set(**{f"{which}lim": ends})


def _scan_axis(ax: Any, which: str, scan: Scan, dimension: int, margin: float) -> None:
    name = scan.dimensions[dimension]
    _set_range(ax, which, scan.coordinate(name), logarithmic=name in scan.log_axes, margin=margin)
    title_axis(getattr(ax, f"{which}axis"), literal(name), unit_text(scan.units[scan.axes.index(name)]))
