"""The sections of a report on a scan."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from bayeslimits.errors import NotApplicableError
from bayeslimits.formats.saved_result import versions
from bayeslimits.models.base import Model
from bayeslimits.models.labels import CrossSection
from bayeslimits.models.parameter import Parameter
from bayeslimits.reporting import figures
from bayeslimits.reporting.look import Look
from bayeslimits.reporting.report.data_sections import data_of, with_stacks
from bayeslimits.reporting.report.hepdata import record_of
from bayeslimits.reporting.report.model_words import likelihood_sentences
from bayeslimits.reporting.report.result_sections import provenance_of, r_function_words
from bayeslimits.reporting.report.sections import Content, Illustration
from bayeslimits.reporting.report.systematics_section import systematics_of
from bayeslimits.reporting.report.yields import Yields
from bayeslimits.reporting.text.places import place_text
from bayeslimits.reporting.text.prose import (
    Number,
    Prose,
    Quantity,
    Symbol,
    as_text,
    counted,
    listing,
    spaced,
    stated,
    unit_of,
)
from bayeslimits.reporting.text.quoted_scan import as_quoted
from bayeslimits.reporting.text.quoting import ordinal_name
from bayeslimits.reporting.text.rounding import Direction, level_text
from bayeslimits.reporting.text.tables import Table
from bayeslimits.reporting.views.scan import LIMIT_TITLES, ScanView, interpolation_words
from bayeslimits.results.likelihood_curve import STANDARD_RATIO
from bayeslimits.studies.scans.exclusion import End, Exclusion
from bayeslimits.studies.scans.point_limits import ScanPoint
from bayeslimits.studies.scans.result import Line, Scan

_LINES: tuple[Line, ...] = ("observed", "expected")
_END_WORDS: dict[End, str] = {"crossing": "", "edge": " (the end of the scan)", "failed": " (next to a failed point)"}


def scan_contents(scan: Scan, model: Model | None, look: Look, command: Sequence[str]) -> dict[str, Content]:
    """Each section by its name. `model` is that of the first point."""
    contents, yields = {"result": _result(scan, look)}, None
    scale = next((x for line in _LINES for x in scan.limits(line).tolist() if x > 0), scan.threshold)
    if model:
        with suppress(NotApplicableError):
            yields = Yields(model, scale) if model.bins else None
        contents["inputs"] = _of_first_point(scan, with_stacks(data_of(model, yields), model, None, look))
    contents["methods"] = Content([spaced(_method(scan, model))], notes=ScanView(scan).notes())
    if model and model.floating:
        contents["systematics"] = _of_first_point(scan, systematics_of(model, yields, scale))
    if scan.has_r_function:
        paragraph = (
            r_function_words([scan.parameter]),
            f" It needs no prior. The sensitivity bound lies where it falls to {STANDARD_RATIO}, and has no level.",
        )
        drawn = Illustration("r-map", "The R-function at each point.", figures.plot_r_map(scan, look=look))
        contents["likelihood"] = Content([paragraph], [drawn])
    return contents | {"provenance": provenance_of(command, [("Seed", str(scan.seed))], versions())}


def _of_first_point(scan: Scan, content: Content) -> Content:
    first, labels = scan.points[0], map(scan.labels.axis, scan.axes, scan.units)
    place: Prose = first.name
    if first.name.startswith(f"{scan.axes[0]}="):
        place = listing(
            [(Symbol(own), " = ", stated(x), unit_of(own)) for own, x in zip(labels, first.at, strict=True)]
        )
    lead = "This section is for the first point, ", place, "."
    return replace(content, paragraphs=[spaced([lead, *content.paragraphs])])


def _result(scan: Scan, look: Look) -> Content:
    view, parameter, records = ScanView(scan), scan.parameter, {}
    shown_tables = [(table, parameter.as_quoted if "variable" in table.name else parameter) for table in view.tables()]
    if sizes := scan.labels.cross_section:
        shown_tables.insert(0, _in_cross_sections(scan, sizes))
    for table, quantity in shown_tables:
        titles = (as_text(title).replace("−", "-") for title in table.header)
        if keys := next((place for place, title in enumerate(titles) if title in LIMIT_TITLES), 0):
            name = f"Limits on {quantity.name}" + " by asymptotic CLs" * ("cls" in table.name)
            records[f"{table.name}.yaml"] = record_of(name, table, LIMIT_TITLES, quantity, keys)
    tables = [table for table, _ in shown_tables]
    shown = "excluded regions" if len(scan.dimensions) == 2 else f"{_quantity(scan)[0]} limits"
    bands = " The expected ones are for data without a signal." * any(point.expected for point in scan.points)
    caption = f"The {shown} at a level of {level_text(scan.level)}.{bands}"
    failures = [f"The point {point.name} lacks a limit: {point.reason.rstrip('.')}." for point in scan.failed]
    named = [f"These points lack a limit: {', '.join(dict.fromkeys(p.name for p in scan.failed))}."] * bool(failures)
    drawn = [Illustration("scan", caption, view.figure(look))]
    warning = "Some points lack a limit, and nothing is claimed next to them." * bool(failures)
    return Content([tuple(_headline(scan))], drawn, tables, named, warning=warning, asides=failures, records=records)


def _in_cross_sections(scan: Scan, sizes: CrossSection) -> tuple[Table, Parameter]:
    """The table of the limits, each times its point's cross-section, and the quantity that they are then on."""

    def scaled(point: ScanPoint, size: float) -> ScanPoint:
        single = {name: getattr(point, name) for name in ("observed", "observed_error", "sensitivity_bound")}
        bands = {name: getattr(point, name) for name in ("expected", "expected_error")}
        figures: dict[str, Any] = {name: x and x * size for name, x in single.items()}
        figures |= {name: own and tuple(x * size for x in own) for name, own in bands.items()}
        return replace(point, **figures)

    quantity = replace(scan.parameter, name=sizes.name, label=sizes.label, unit=sizes.unit, variables=())
    points = tuple(map(scaled, scan.points, sizes.signal))
    (table,) = ScanView(replace(scan, parameter=quantity, points=points, beside=None)).tables()
    return replace(table, name=f"cross-section-{table.name}"), quantity


def _quantity(scan: Scan) -> tuple[str, Quantity]:
    """The side of the limits that come first, and what they are limits on."""
    if sizes := scan.labels.cross_section:
        return scan.parameter.limit_side, sizes
    return scan.parameter.as_quoted.limit_side, scan.parameter.as_quoted


def _headline(scan: Scan) -> Iterator[Prose]:
    parameter, is_bayesian = scan.parameter, scan.method == "bayes"
    names_it = bool(parameter.quoted or scan.labels.cross_section) and "@" not in scan.prior
    yield "The analysis is blind, so there are no observed limits. " * scan.blind
    yield (
        (f"With the {scan.prior} prior", (" on ", Symbol(parameter)) * names_it, ", ")
        if is_bayesian
        else "With asymptotic CLs, "
    )
    yield Number(level_text(scan.level), "Level"), f" {'credible' if is_bayesian else 'confidence'} "
    side, quantity = _quantity(scan)
    yield f"{side} limits on ", Symbol(quantity), " are given at "
    yield counted(len(scan.points), "point", "Points"), "."
    tested: Prose = Symbol(parameter), " = ", stated(scan.threshold, "Threshold"), unit_of(parameter)
    if (other := as_quoted(scan)) is not scan and other.tests_threshold:
        value = Number(f"{other.threshold:.3g}")
        tested = Symbol(other.parameter), " = ", value, unit_of(other.parameter), " (", tested, ")"
    excluded = scan.excluded
    if (sizes := scan.labels.cross_section) and sizes.theory:
        tested, excluded = ("the theory's cross-section",), scan.theory_excluded
    if found := excluded("observed"):
        yield " The data exclude ", tested, " ", _where(scan, found, "Excluded"), "."
    if found := excluded("expected"):
        yield " Without a signal, the median expected limit excludes ", tested, " "
        yield _where(scan, found, "ExpectedExcluded"), "."


def _where(scan: Scan, found: Exclusion, macro: str) -> Prose:
    """A range is rounded inwards, so that it never looks larger than it is."""
    if not found.ranges:
        number: Prose = Number(str(len(found.points)), f"{macro}Points") if found.points else "none"
        return "at ", number, " of the points", ", in a region that reaches the scan's edge" * ("edge" in found.open_at)
    (axis,) = scan.dimensions
    label = scan.labels.axis(axis, scan.units[scan.axes.index(axis)])
    unit = unit_of(label)

    def end(value: float, kind: End, direction: Direction, name: str) -> Prose:
        text = place_text(scan, axis, value, direction) if kind == "crossing" else f"{value:.15g}"
        return Number(text, name), unit, _END_WORDS[kind]

    ranges: list[Prose] = []
    for place, own in enumerate(found.ranges):
        which = ordinal_name(place) * bool(place)
        lower = end(own.lower, own.lower_end, "up", f"{macro}From{which}")
        ranges.append(("from ", lower, " to ", end(own.upper, own.upper_end, "down", f"{macro}To{which}")))
    return "for ", Symbol(label), " ", listing(ranges)


def _method(scan: Scan, model: Model | None) -> Iterator[Prose]:
    yield "Each point is fitted by itself."
    if model:
        yield "The model is described here as it is at the first of them."
        yield from likelihood_sentences(model)
    if scan.method == "bayes":
        yield (
            "At every point, any nuisances are integrated out, and the prior on ",
            Symbol(scan.parameter),
            f" is {scan.prior}.",
        )
    if scan.method != "bayes" or scan.beside:
        yield "Asymptotic CLs uses the one-sided profile likelihood ratio, and Asimov data for its bands."
    if scan.dimensions and scan.tests_threshold:
        yield f"To find the edge of the excluded region, {interpolation_words(scan)}."
    legend = dict(ScanView(scan).findings())
    if "Expected" in legend:
        yield f"The expected limits are for {legend['Expected']}."
    if "Bound" in legend:
        yield f"The column Bound is {legend['Bound']}."
    yield f"The errors of the limits are {legend['Errors'].partition(';')[0]}. Quoted limits are rounded outwards."
