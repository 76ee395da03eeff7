"""The view of a scan: the limits at each point, and the region that they exclude."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayeslimits._core.messages import some
from bayeslimits.reporting.look import Look
from bayeslimits.reporting.text.digits import BRIEF, WEAKER, Digits
from bayeslimits.reporting.text.phrases import named, range_text
from bayeslimits.reporting.text.places import place_text
from bayeslimits.reporting.text.prose import MISSING, Number, Prose, numbers, titled
from bayeslimits.reporting.text.quoted_scan import as_quoted
from bayeslimits.reporting.text.rounding import level_text, significant
from bayeslimits.reporting.text.tables import Table
from bayeslimits.reporting.views.as_json import plain
from bayeslimits.reporting.views.base import Block, Facts, Heading, View, view_of
from bayeslimits.reporting.views.expected import FORM_WORDS
from bayeslimits.results.likelihood_curve import STANDARD_RATIO
from bayeslimits.studies.expected.bands import SIGMAS
from bayeslimits.studies.scans.exclusion import Contour, End, Exclusion, Range
from bayeslimits.studies.scans.point_limits import ScanPoint
from bayeslimits.studies.scans.result import INDEX, Line, Scan

_LINES: dict[str, Line] = {"Observed": "observed", "Expected": 0, "Expected -1σ": -1, "Expected +1σ": 1}
_THEORY_BANDS = {"Observed, low theory": -1, "Observed, high theory": 1}
_BANDS = ("-2σ", "-1σ", "Expected", "+1σ", "+2σ")
LIMIT_TITLES = ("Observed", *_BANDS)
_OPEN_ENDS: dict[End, str] = {"edge": "the end of the scan", "failed": "a failed point"}
_MOST_VERTICES, _MOST_NAMES = 8, 12
"""About as many of a contour's vertices, and of the excluded points' names, as fit on two lines."""
_NEGLIGIBLE = 1e-4
"""A smaller relative error is stated as this one, since it is below the last digit of any limit in the table."""


@view_of.register(Scan)
class ScanView(View[Scan]):
    def subject(self) -> Facts:
        scan = self.result
        return [
            *([("Title", scan.title)] if scan.title else []),
            ("Scan", f"{len(scan.points)} point{'s' * (len(scan.points) > 1)}{', blind' * scan.blind}"),
            ("Parameter", f"{named(scan.parameter)}, {range_text(scan.parameter)}"),
        ]

    def tables(self) -> list[Table]:
        tables = [_table(own, quoted=True) for own in _both(self.result)]
        if self.result.parameter.quoted:
            others = (_table(own, quoted=True) for own in _both(as_quoted(self.result)))
            tables[:0] = (replace(table, name=f"{table.name}-variable-1") for table in others)
        return [table.retitled({band: band.replace("-", "−") for band in _BANDS}) for table in tables]

    def findings(self) -> Facts:
        return _findings(self.result)

    def notes(self) -> Sequence[str]:
        return list(dict.fromkeys(note for own in _both(self.result) for note in own.notes))

    def details(self) -> Iterator[Block]:
        for scan in _both(self.result):
            yield Heading(f"{_limit_words(scan)}{named(scan.parameter)}{_prior_words(scan)}")
            yield _table(scan, quoted=False)
            if (other := as_quoted(scan)) is not scan:
                yield Heading(f"The same as {other.parameter.limit_side} limits on {named(other.parameter)}")
                yield _table(other, quoted=False)
            yield from ("", _findings(scan), *_exclusion_details(scan))
            yield from _theory_details(scan)

    def json(self) -> dict[str, Any]:
        scan = self.result
        absent = ["significance"] * (scan.method == "bayes")
        return {
            "parameter": scan.parameter.name,
            "unit": scan.parameter.unit,
            "side": scan.parameter.limit_side,
            "method": scan.method,
            "prior": scan.prior or None,
            "cl": scan.level,
            **{name: getattr(scan, name) for name in ("title", "threshold", "blind", "seed", "notes")},
            "axes": [{"name": axis, "unit": unit} for axis, unit in zip(scan.axes, scan.units, strict=True)],
            "dimensions": scan.dimensions,
            "log_axes": scan.log_axes,
            "results": [
                {"name": point.name, "at": dict(zip(scan.axes, point.at, strict=True))}
                | plain(point, "at", "curve", *absent)
                | _variables(scan, other)
                for point, other in zip(scan.points, as_quoted(scan).points, strict=True)
            ],
            "excluded": {"observed": scan.excluded(), "expected": [scan.excluded(sigma) for sigma in SIGMAS]},
            **_cross_sections(scan),
        } | ({"beside": ScanView(scan.beside).json()} if scan.beside else {})

    def figure(self, look: Look) -> Any:
        from bayeslimits.reporting.figures.scans import plot_exclusion, plot_scan

        return (plot_exclusion if len(self.result.dimensions) == 2 else plot_scan)(self.result, look=look)


def _variables(scan: Scan, quoted: ScanPoint) -> dict[str, Any]:
    names = "observed", "observed_error", "expected", "expected_error", "sensitivity_bound"
    variable = scan.parameter.quoted
    return {"variables": {variable.name: {name: getattr(quoted, name) for name in names}}} if variable else {}


def _both(scan: Scan) -> list[Scan]:
    """The scan, and any that stands beside it, each on its own."""
    return [replace(scan, beside=None), scan.beside] if scan.beside else [scan]


def _findings(scan: Scan) -> Facts:
    return [*(("FAILED", f"{point.name}: {point.reason}") for point in scan.failed), *_legend(scan)]


def _prior_words(scan: Scan) -> str:
    return f", prior {scan.prior}" if scan.prior else ""


def _limit_words(scan: Scan) -> str:
    kind = "credible" if scan.method == "bayes" else "asymptotic CLs"
    return f"{level_text(scan.level)} {kind} {scan.parameter.limit_side} limits on "


def _table(scan: Scan, *, quoted: bool) -> Table:
    """A column in which no point has a figure is left out."""
    axes = [] if scan.axes == (INDEX,) else list(zip(scan.axes, scan.units, strict=True))
    # A name that only repeats the coordinates needs no column.
    is_named = not axes or not all(point.name.startswith(f"{scan.axes[0]}=") for point in scan.points)
    columns: list[tuple[str, Sequence[Prose]]] = [("Point", [point.name for point in scan.points])] * is_named
    for axis, unit in axes:
        columns.append((f"{axis} [{unit}]" if unit else axis, [Number(f"{x:.15g}") for x in scan.coordinate(axis)]))
    figures = zip(*(_figures(scan, point, quoted) for point in scan.points), strict=True)
    for title, texts in zip((*LIMIT_TITLES, "Bound", "Significance"), figures, strict=True):
        columns += [(title, numbers(*texts))] * (set(texts) != {MISSING})
    if scan.failed:
        columns.append(("Status", [Number(point.status.upper() * (point.status != "ok")) for point in scan.points]))
    header, cells = zip(*columns, strict=True)
    caption = _limit_words(scan), titled(scan.parameter), f"{_prior_words(scan)}."
    return Table("scan" if scan.method == "bayes" else "scan-cls", caption, header, list(zip(*cells, strict=True)))


def _figures(scan: Scan, point: ScanPoint, quoted: bool) -> list[str]:
    """The observed limit, the five expected ones, the sensitivity bound and the significance."""
    side, bound, blank = scan.parameter.limit_side, point.sensitivity_bound, [None] * len(_BANDS)

    def brief(value: float, digits: int) -> str:
        return significant(value, digits, WEAKER[side] if quoted else "nearest")

    def limit(value: float | None, error: float | None) -> str:
        if value is None or error is None or math.isnan(value):
            return MISSING
        digits = Digits(abs(value), 0.0, scan.parameter.integer, quoted, BRIEF)
        return digits.number(value, side, error) if math.isfinite(error) else brief(value, 1)

    bands = map(limit, point.expected or blank, point.expected_error or blank)
    others = (
        MISSING if bound is None else brief(bound, 2),
        MISSING if point.significance is None else f"{point.significance:.2f}",
    )
    return [limit(point.observed, point.observed_error), *bands, *others]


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


def _exclusion_details(scan: Scan) -> list[Block]:
    parameter = scan.parameter
    threshold = f"{scan.threshold:g} {'× ' * parameter.unit.startswith('1e')}{parameter.unit}".rstrip()
    if not scan.tests_threshold:
        reason = f"its range and prior do not extend to both sides of {threshold}. Choose another --threshold"
        return [Heading("No exclusion is tested"), f"The data cannot decide on {parameter.name}: {reason}."]
    side = "below" if parameter.limit_side == "upper" else "above"
    lines = [(title, _exclusion_text(scan, found)) for title, line in _LINES.items() if (found := scan.excluded(line))]
    heading = Heading(f"Excluded, where the limit on {parameter.name} is {side} {threshold}")
    return [heading, [*lines, ("Method", interpolation_words(scan))]]


def theory_lines(scan: Scan) -> list[tuple[str, str]]:
    """For each line of the limits, and for the ends of the theory's band, where the theory is excluded."""
    found = {title: scan.theory_excluded(line) for title, line in _LINES.items()}
    if (sizes := scan.labels.cross_section) and any(low < high for low, _, high in sizes.theory):
        found |= {title: scan.theory_excluded("observed", band) for title, band in _THEORY_BANDS.items()}
    return [(title, _exclusion_text(scan, own)) for title, own in found.items() if own]


def _theory_details(scan: Scan) -> list[Block]:
    lines = theory_lines(scan)
    return [Heading("Excluded, where the limit on the cross-section is below the theory"), lines] if lines else []


def _cross_sections(scan: Scan) -> dict[str, Any]:
    if not (sizes := scan.labels.cross_section):
        return {}
    excluded = {
        "observed": scan.theory_excluded(),
        "expected": [scan.theory_excluded(sigma) for sigma in SIGMAS],
        "observed_theory_band": [scan.theory_excluded("observed", band) for band in _THEORY_BANDS.values()],
    }
    return {"cross_section": {"unit": sizes.unit, "signal": sizes.signal, "theory": sizes.theory, "excluded": excluded}}


def interpolation_words(scan: Scan) -> str:
    if not scan.dimensions:
        return "point by point: the coordinates form neither a line along one axis nor a plane"
    axes = " and ".join(f"log {axis}" if axis in scan.log_axes else axis for axis in scan.dimensions)
    within = ", within the hull of the points" if len(scan.dimensions) == 2 else ""
    return f"the log of the limit is interpolated linearly in {axes}{within}"


def _exclusion_text(scan: Scan, found: Exclusion) -> str:
    if not found.points:
        return "none of the points" + " that have a limit" * bool(scan.failed)
    if not scan.dimensions:
        return some(found.points, _MOST_NAMES)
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
            return f"{place_text(scan, axis, value)}{unit}"
        return f"{value:.15g}{unit} ({'next to ' * (kind == 'failed')}{_OPEN_ENDS[kind]})"

    return f"{axis} from {end(found.lower, found.lower_end)} to {end(found.upper, found.upper_end)}"


def _contour_text(scan: Scan, contour: Contour) -> str:
    size = len(contour.vertices)
    shown = np.unique(np.linspace(0, size - 1, _MOST_VERTICES).round().astype(int))
    places = (
        ", ".join(place_text(scan, axis, x) for axis, x in zip(scan.dimensions, contour.vertices[k], strict=True))
        for k in shown
    )
    more = f"; --json has all {size} vertices" * (size > len(shown))
    return f"{'closed ' * contour.closed}contour through {' '.join(f'({place})' for place in places)}{more}"
