"""Scans: limits over a mass, exclusion contours, and the R-function in two dimensions."""

from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.colors import LogNorm, Normalize
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from bayeslimits._core.checks import Array
from bayeslimits.errors import NoAnswerError, NotApplicableError
from bayeslimits.models.labels import CrossSection, Label
from bayeslimits.reporting.figures.axes import Entries, add_legend, padded, quantity_axis, title_axis
from bayeslimits.reporting.figures.comparisons import band_entries
from bayeslimits.reporting.figures.lettering import amount, number_text, shortened, symbol, unit_text
from bayeslimits.reporting.figures.style import BLUE, GREY, INNER_BAND, OUTER_BAND, RED, canvas
from bayeslimits.reporting.look import PLAIN, Look
from bayeslimits.reporting.text.places import place_text
from bayeslimits.reporting.text.prose import Quantity
from bayeslimits.reporting.text.quoted_scan import as_quoted
from bayeslimits.reporting.text.rounding import level_text
from bayeslimits.results.likelihood_curve import STANDARD_RATIO
from bayeslimits.studies import Scan
from bayeslimits.studies.scans.point_limits import ScanPoint

_MOST_NAMES = 24
"""With more points their names would overlap, so they are numbered."""
_FAR_THRESHOLD = 30
"""A threshold further from the limits than this factor, such as 1 for a branching ratio, would flatten them."""
_RATIOS = (0.01, STANDARD_RATIO, 0.2, 0.5, 0.9, 1.1, 2, 5)
_THEORY_ON_MAP = "#19D3C5"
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

    If `labelled` gave the scan cross-sections, the limits are on those, with any theory and the place where they cross.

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
    scan, is_line = _shown(scan), len(scan.dimensions) == 1
    places = scan.coordinate(scan.dimensions[0]) if is_line else np.arange(len(scan.points), dtype=float)
    sizes, quantity = _physical(scan)
    observed, bands = sizes * scan.limits(), sizes * np.array([scan.limits(sigma) for sigma in range(-2, 3)])
    beside = {line: sizes * scan.beside.limits(line) for line in _BESIDE} if scan.beside else {}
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
        is_near = figures.min() / _FAR_THRESHOLD < scan.threshold < figures.max() * _FAR_THRESHOLD
        if (physical := scan.labels.cross_section) and physical.theory:
            figures = np.append(figures, physical.theory)
            entries += _draw_theory(ax, places, physical, is_line) + (_mark_crossings(ax, scan) if is_line else [])
        elif scan.tests_threshold and is_near and not physical:
            figures = np.append(figures, scan.threshold)
            words = f"Threshold {amount(f'{scan.threshold:.4g}'.replace('e+', 'e'), scan.parameter)}"
            entries.append((ax.axhline(scan.threshold, color=RED, linewidth=1.2), words))
        if failed := [place for place, point in zip(places, scan.points, strict=True) if point.status != "ok"]:
            (marks,) = ax.plot(failed, [0.03] * len(failed), "x", color=GREY, transform=ax.get_xaxis_transform())
            entries.append((marks, "Failed"))
        _set_range(ax, "y", figures, logarithmic=0 < figures.min() * (1 if physical else 10) < figures.max())
        if is_line:
            _scan_axis(ax, "x", scan, 0, margin=0.02)
        else:
            _name_points(ax, scan)
        quantity_axis(ax.yaxis, quantity, _limit_words(scan))
        add_legend(ax, entries, _conditions(scan))
    return ax


def _shown(scan: Scan) -> Scan:
    """Cross-sections go before a quoted variable."""
    return scan if scan.labels.cross_section else as_quoted(scan)


def _physical(scan: Scan) -> tuple[Array, Quantity]:
    """The factor on each point's limits, and what they are then limits on."""
    sizes = scan.labels.cross_section
    return (np.array(sizes.signal), sizes) if sizes else (np.ones(len(scan.points)), scan.parameter)


def _has_theory(scan: Scan) -> bool:
    return bool(scan.labels.cross_section and scan.labels.cross_section.theory)


def _draw_theory(ax: Any, places: Array, sizes: CrossSection, is_line: bool, colour: str = RED) -> Entries:
    theory = np.transpose(sizes.theory)
    if not is_line:
        places, theory = _strips(places, theory)
    band = ax.fill_between(places, theory[0], theory[2], color=colour, alpha=0.35, linewidth=0, zorder=3)
    (line,) = ax.plot(places, theory[1], color=colour, linewidth=1.6, zorder=3)
    return [((band, line) if np.ptp(theory, axis=0).any() else line, symbol(Label("Theory", sizes.theory_label)))]


def _mark_crossings(ax: Any, scan: Scan) -> Entries:
    """Where the observed limit, or else the median expected one, meets the theory."""
    line: Any = "observed" if np.isfinite(scan.limits()).any() else "expected"
    found, (name,) = scan.theory_excluded(line), scan.dimensions
    pairs = (end for x in (found.ranges if found else ()) for end in ((x.lower, x.lower_end), (x.upper, x.upper_end)))
    ends = [x for x, end in pairs if end == "crossing"]
    marks = [ax.axvline(x, color=GREY, linewidth=0.9, linestyle=":") for x in ends]
    texts = (number_text(place_text(scan, name, x)) for x in ends)
    words = f"{line.title()} crossing: {', '.join(texts)} {unit_text(_axis(scan, name).unit)}".rstrip()
    return [(marks[0], words)] if marks else []


def _strips(places: Array, rows: Array) -> tuple[Array, Array]:
    """Each point gets a strip of its own, with a gap after it."""
    return np.add.outer(places, [-0.35, 0.35, np.nan]).ravel(), np.repeat(rows, 3, axis=1)


def _draw_bands(ax: Any, places: Array, bands: Array, is_line: bool) -> Entries:
    if not is_line:
        places, bands = _strips(places, bands)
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
    shown = _shown(scan)
    (sizes, quantity), excluded_by = _physical(shown), Scan.theory_excluded if _has_theory(scan) else Scan.excluded
    limits, exclusion = sizes * shown.limits(line), excluded_by(scan, line)
    figures, (x, y) = _require_finite(limits), map(scan.coordinate, scan.dimensions)
    norm = (LogNorm if figures.min() > 0 else Normalize)(figures.min(), figures.max())
    excluded = np.array([exclusion is not None and point.name in exclusion.points for point in scan.points])
    with canvas(ax, look, (4.6, 3.6)) as ax:
        entries = {}
        for own, styles in ((scan, _CONTOURS), (scan.beside, _BESIDE)):
            for key, (name, style) in styles.items():
                for contour in found.contours if own and (found := excluded_by(own, key)) else ():
                    (entries[name],) = ax.plot(*np.transpose(contour.vertices), **style)
        theory = scan.labels.cross_section.theory if scan.labels.cross_section else ()
        for band in (-1, 1) if any(low < high for low, _, high in theory) else ():
            for contour in found.contours if (found := scan.theory_excluded("observed", band)) else ():
                (entries["Observed, theory's band"],) = ax.plot(*np.transpose(contour.vertices), ":", color=RED, lw=1)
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
        quantity_axis(bar.ax.yaxis, quantity, f"{line.title()} {_limit_words(shown).lower()}")
        add_legend(ax, [(handle, name) for name, handle in entries.items()], _conditions(shown))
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
    places, (sizes, quantity) = scan.coordinate(scan.dimensions[0]), _physical(scan)
    values, bounds = ratios["value"].values, sizes * ratios["sensitivity_bound"].values
    if scan.labels.cross_section:
        values = np.geomspace(values[0] * sizes.min(), values[-1] * sizes.max(), len(values))
    rows = [_ratios_at(point, values / size) for point, size in zip(scan.points, sizes, strict=True)]
    if not scan.labels.cross_section and (variable := scan.parameter.quoted):
        values, bounds, quantity = variable.of(values), variable.of(bounds), scan.parameter.as_quoted
    with canvas(ax, look, (4.6, 3.6)) as ax:
        logs = np.log10(np.clip(np.transpose(rows), 1e-30, 1e30))
        colours = mpl.colormaps["cividis"](np.linspace(0, 1, len(_RATIOS) + 1))
        filled = ax.contourf(places, values, logs, np.log10(_RATIOS), colors=colours, extend="both")
        (marks,) = ax.plot(places, bounds, "o-", color=RED, markersize=3)
        entries: Entries = [(marks, f"Sensitivity bound, $R$ = {STANDARD_RATIO}")]
        if (physical := scan.labels.cross_section) and physical.theory:
            entries += _draw_theory(ax, places, physical, is_line=True, colour=_THEORY_ON_MAP)
        entries += [(Patch(facecolor="white", edgecolor=GREY), "Not computed")] * bool(np.isnan(logs).any())
        _scan_axis(ax, "x", scan, 0, margin=0)
        _set_range(ax, "y", values, logarithmic=values.min() > 0, margin=0)
        quantity_axis(ax.yaxis, quantity)
        bar = ax.figure.colorbar(filled, cax=ax.inset_axes((1.03, 0, 0.04, 1)), label="$R$")
        bar.set_ticks(np.log10(_RATIOS), labels=[f"{ratio:g}" for ratio in _RATIOS])
        bar.minorticks_off()
        add_legend(ax, entries)
    return ax


def _ratios_at(point: ScanPoint, values: Array) -> Array:
    """A curve ends where the data have long ruled the signal out. Beyond such an end, R is in the lowest colour too."""
    if point.curve is None:
        return np.full(len(values), np.nan)
    ratios, nearest = point.curve(values), point.curve(np.clip(values, *point.curve.reach))
    return np.where(np.isnan(ratios) & (nearest < _RATIOS[0]), nearest, ratios)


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
    quantity_axis(getattr(ax, f"{which}axis"), _axis(scan, name))


def _axis(scan: Scan, name: str) -> Label:
    axis = scan.labels.axis(name, scan.units[scan.axes.index(name)])
    # This is the name of an axis for which the input gave none.
    return Label("Scan coordinate") if axis == Label("x") else axis
