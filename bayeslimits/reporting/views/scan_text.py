"""A scan as a terminal table and as JSON."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from rich.console import RenderableType
from rich.text import Text

from bayeslimits._core.messages import some
from bayeslimits.reporting.render.terminal import facts, heading, notes_block, table
from bayeslimits.reporting.text.phrases import MISSING, Digits, named, range_text
from bayeslimits.reporting.text.rounding import last_place, level_text, rounded, significant
from bayeslimits.reporting.views.as_json import plain
from bayeslimits.reporting.views.study_text import FORM_WORDS
from bayeslimits.results.likelihood_curve import STANDARD_RATIO
from bayeslimits.studies.expected.bands import SIGMAS
from bayeslimits.studies.scans.exclusion import Contour, End, Exclusion, Range
from bayeslimits.studies.scans.result import INDEX, Line, Scan, ScanPoint

_LINES: dict[str, Line] = {"Observed": "observed", "Expected": 0, "Expected -1σ": -1, "Expected +1σ": 1}
_BANDS = ("-2σ", "-1σ", "Expected", "+1σ", "+2σ")
_OPEN_ENDS: dict[End, str] = {"edge": "the end of the scan", "failed": "a failed point"}
_MOST_VERTICES = 8
_NEGLIGIBLE = 1e-4


def scan_json(scan: Scan) -> dict[str, Any]:
    return {
        "parameter": scan.parameter.name,
        "unit": scan.parameter.unit,
        "side": scan.parameter.limit_side,
        "method": "bayes",
        "prior": scan.prior,
        "cl": scan.level,
        **{name: getattr(scan, name) for name in ("title", "threshold", "blind", "seed", "notes")},
        "axes": [{"name": axis, "unit": unit} for axis, unit in zip(scan.axes, scan.units, strict=True)],
        "dimensions": scan.dimensions,
        "log_axes": scan.log_axes,
        "results": [_point_json(scan, point) for point in scan.points],
        "excluded": {"observed": plain(scan.excluded()), "expected": [plain(scan.excluded(k)) for k in SIGMAS]},
    }


def _point_json(scan: Scan, point: ScanPoint) -> dict[str, Any]:
    figures = {name: value for name, value in vars(point).items() if name not in ("name", "at", "curve")}
    return {"name": point.name, "at": dict(zip(scan.axes, point.at, strict=True))} | figures


def scan_parts(scan: Scan) -> list[RenderableType]:
    parameter = scan.parameter
    opening = [
        *([("Title", scan.title)] if scan.title else []),
        ("Scan", f"{len(scan.points)} point{'s' * (len(scan.points) > 1)}{', blind' * scan.blind}"),
        ("Parameter", f"{named(parameter)}, {range_text(parameter)}"),
    ]
    title = f"{level_text(scan.level)} credible {parameter.limit_side} limits on {named(parameter)}, prior {scan.prior}"
    failures = [("FAILED", f"{point.name}: {point.reason}") for point in scan.failed]
    return [
        facts(opening),
        heading(title),
        _limits_table(scan),
        Text(),
        facts([*failures, *_legend(scan)]),
        *_exclusion_parts(scan),
        notes_block(scan.notes),
    ]


def _limits_table(scan: Scan) -> RenderableType:
    points = scan.points
    columns = {} if scan.axes == (INDEX,) else _coordinate_columns(scan)
    # A name that only repeats the coordinates needs no column.
    names = [] if columns and all(p.name.startswith(f"{scan.axes[0]}=") for p in points) else [p.name for p in points]
    listed = [("Point", names)] * bool(names) + list(columns.items())
    if any(point.observed is not None for point in points):
        listed.append(("Observed", [_figure(scan, p.observed, p.observed_error) for p in points]))
    if any(point.expected for point in points):
        for band, title in enumerate(_BANDS):
            pairs = (
                (p.expected[band], p.expected_error[band]) if p.expected and p.expected_error else (None, None)
                for p in points
            )
            listed.append((title, [_figure(scan, *pair) for pair in pairs]))
    if any(point.sensitivity_bound is not None for point in points):
        bounds = (point.sensitivity_bound for point in points)
        listed.append(("Bound", [MISSING if bound is None else significant(bound, 2) for bound in bounds]))
    if scan.failed:
        listed.append(("Status", [point.status.upper() * (point.status != "ok") for point in points]))
    header, cells = zip(*listed, strict=True)
    return table(header, zip(*cells, strict=True), text_columns=int(bool(names)))


def _coordinate_columns(scan: Scan) -> dict[str, list[str]]:
    return {_axis_title(scan, axis): [f"{x:.15g}" for x in scan.coordinate(axis)] for axis in scan.axes}


def _axis_title(scan: Scan, axis: str) -> str:
    return f"{axis} [{unit}]" if (unit := scan.units[scan.axes.index(axis)]) else axis


def _figure(scan: Scan, value: float | None, error: float | None) -> str:
    """Three digits, or fewer where the numerical error allows no more."""
    if value is None or error is None:
        return MISSING
    if not math.isfinite(error):
        return significant(value, 1)
    return Digits(10 * abs(value), integer=scan.parameter.integer).number(value, error=error)


def _legend(scan: Scan) -> Iterator[tuple[str, str]]:
    forms = Counter(FORM_WORDS[point.form].format(toys=point.toys) for point in scan.points if point.form)
    if forms:
        sources = (f"{words} ({times} of the points)" if len(forms) > 1 else words for words, times in forms.items())
        yield "Expected", f"background only, from {' or '.join(sources)}"
    if any(point.sensitivity_bound is not None for point in scan.points):
        yield "Bound", f"where R falls to {STANDARD_RATIO}; it needs no prior and has no level"
    shares = {
        "observed": [p.observed_error / abs(p.observed) for p in scan.points if p.observed and p.observed_error],
        "expected": [
            error / abs(value)
            for p in scan.points
            for value, error in zip(p.expected or (), p.expected_error or (), strict=True)
            if value and math.isfinite(value)
        ],
    }
    per_cent = {which: significant(100 * max(*own, _NEGLIGIBLE), 1, "up") for which, own in shares.items() if own}
    worst = [f"{float(figure):g}% {which}" for which, figure in per_cent.items()]
    yield "Errors", f"numerical, at most {', '.join(worst) or '0'}; seed {scan.seed}"


def _exclusion_parts(scan: Scan) -> list[RenderableType]:
    parameter = scan.parameter
    threshold = f"{scan.threshold:g} {parameter.unit}".rstrip()
    if not scan.tests_threshold:
        reason = f"its range and prior do not extend to both sides of {threshold}. Choose another --threshold"
        return [heading("No exclusion is tested"), Text(f"The data cannot decide on {parameter.name}: {reason}.")]
    side = "below" if parameter.limit_side == "upper" else "above"
    lines = [(title, _exclusion_text(scan, found)) for title, line in _LINES.items() if (found := scan.excluded(line))]
    return [
        heading(f"Excluded, where the limit on {parameter.name} is {side} {threshold}"),
        facts([*lines, ("Method", _method(scan))]),
    ]


def _method(scan: Scan) -> str:
    if not scan.dimensions:
        return "point by point: the coordinates form neither a line along one axis nor a plane"
    axes = " and ".join(f"log {axis}" if axis in scan.log_axes else axis for axis in scan.dimensions)
    within = ", within the hull of the points" if len(scan.dimensions) == 2 else ""
    return f"the log of the limit is interpolated linearly in {axes}{within}"


def _exclusion_text(scan: Scan, found: Exclusion) -> str:
    if not found.points:
        return "none of the points" + " that have a limit" * bool(scan.failed)
    if not scan.dimensions:
        return some(found.points, 12)
    if len(scan.dimensions) == 1:
        return "\n".join(_range_text(scan, one) for one in found.ranges)
    reached = " and ".join(_OPEN_ENDS[end] for end in found.open_at)
    summary = f"{len(found.points)} of {len(scan.points)} points" + f"; the region runs into {reached}" * bool(reached)
    return "\n".join([summary, *(_contour_text(scan, contour) for contour in found.contours)])


def _range_text(scan: Scan, found: Range) -> str:
    (axis,) = scan.dimensions
    unit = f" {scan.units[scan.axes.index(axis)]}".rstrip()

    def end(value: float, kind: End) -> str:
        if kind == "crossing":
            return f"{_place(scan, axis, value)}{unit}"
        return f"{value:.15g}{unit} ({'next to ' * (kind == 'failed')}{_OPEN_ENDS[kind]})"

    return f"{axis} from {end(found.lower, found.lower_end)} to {end(found.upper, found.upper_end)}"


def _contour_text(scan: Scan, contour: Contour) -> str:
    size = len(contour.vertices)
    shown = np.unique(np.linspace(0, size - 1, _MOST_VERTICES).round().astype(int))
    places = (
        ", ".join(_place(scan, axis, x) for axis, x in zip(scan.dimensions, contour.vertices[k], strict=True))
        for k in shown
    )
    more = f"; --json has all {size} vertices" * (size > len(shown))
    return f"{'closed ' * contour.closed}contour through {' '.join(f'({place})' for place in places)}{more}"


def _place(scan: Scan, axis: str, value: float) -> str:
    """Two digits of the step between the points on either side, since it is only interpolated."""
    distinct = np.unique(scan.coordinate(axis))
    above = np.searchsorted(distinct, value).clip(1, len(distinct) - 1)
    step = distinct[above] - distinct[above - 1]
    return rounded(value, last_place(min(step * 0.99, abs(value) or step), digits=2))
