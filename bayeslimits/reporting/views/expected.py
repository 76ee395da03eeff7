"""The view of expected limits and their bands."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from bayeslimits.priors.change_of_variable import Variable
from bayeslimits.reporting.look import Look
from bayeslimits.reporting.text.digits import BRIEF, Digits, error_text, is_relative, spread
from bayeslimits.reporting.text.phrases import named, prior_label
from bayeslimits.reporting.text.prose import Number, numbers, titled
from bayeslimits.reporting.text.quoting import case_name, variable_suffix
from bayeslimits.reporting.text.rounding import level_text
from bayeslimits.reporting.text.tables import Row, Table
from bayeslimits.reporting.views.as_json import plain
from bayeslimits.reporting.views.base import Block, Heading, StudyView, view_of
from bayeslimits.studies.expected.limits import Expected, in_variable

type Observed = tuple[float | None, float | None]
"""An observed limit and its error."""

UNSEEN: Observed = None, None
FORM_WORDS = {
    "exact": "an exact sum over the outcomes",
    "toys": "{toys} toys",
    "ranked": "full fits of {toys} ranked toys",
    "asimov": "the Asimov approximation",
}
BANDS = {"-2σ": "MinusTwo", "-1σ": "MinusOne", "Median": "Median", "+1σ": "PlusOne", "+2σ": "PlusTwo"}
"""Each band's title, and its name in a macro."""


@view_of.register(Expected)
class ExpectedView(StudyView[Expected]):
    """`observed` has an entry for each result, or none at all if the analysis is blind."""

    def __init__(self, result: Any, observed: Sequence[Observed] = (), **context: Any) -> None:
        super().__init__(result, **context)
        self._pairs = list(zip(self.result, observed or [UNSEEN] * len(self.result), strict=True))
        parameter = self.result[0].parameter
        self._variables = parameter.variables if parameter.lower >= 0 and not parameter.integer else ()

    def tables(self) -> list[Table]:
        parameter = self.result[0].parameter
        caption = f"Expected credible {parameter.limit_side} limits on ", titled(parameter), "."
        columns = "Prior", "Level", *BANDS
        table = Table.of(self._rows(quoted=True), columns, "expected", caption)
        tables = [table]
        for number, variable in enumerate(self._variables):
            view = self._in(variable)
            own = view.result[0].parameter
            rows = view._rows(quoted=True, macro=variable_suffix(number))
            caption = f"Expected credible {own.limit_side} limits on ", titled(own), "."
            tables.append(Table.of(rows, columns, f"expected-variable-{number + 1}", caption))
        return [table.retitled({band: band.replace("-", "−") for band in BANDS}) for table in tables]

    def _in(self, variable: Variable) -> "ExpectedView":
        """The view of the same limits in another variable."""
        observed = [UNSEEN if x is None else in_variable(variable, x, error or 0.0) for _, (x, error) in self._pairs]
        labelled = (replace(result, prior=prior_label(result.prior, result.parameter)) for result in self.result)
        return ExpectedView([result.in_terms_of(variable) for result in labelled], observed)

    @property
    def as_quoted(self) -> "ExpectedView":
        """The view in the variable that the result is stated in."""
        return self._in(self._variables[0]) if self._variables else self

    def details(self) -> Iterator[Block]:
        first, parameter = self.result[0], self.result[0].parameter
        is_null = first.signal == parameter.insensitive_value
        truth = "background only" if is_null else f"{parameter.name} = {first.signal:g}"
        yield Heading(f"Expected {parameter.limit_side} limits on {named(parameter)}, {truth}")
        yield self._with_errors()
        yield f"from {FORM_WORDS[first.form].format(toys=first.toys)}"
        for view in map(self._in, self._variables):
            own = view.result[0].parameter
            yield Heading(f"The same as {own.limit_side} limits on {named(own)}")
            yield view._with_errors()

    def _with_errors(self) -> Table:
        lead: Row = {"Prior": " fit error" if self.result[0].form == "asimov" else " error"}
        errors = [lead | dict(zip(BANDS, numbers(*map(error_text, x.errors)), strict=True)) for x in self.result]
        return Table.of(self._rows(quoted=False), ("Prior", "Level", *BANDS, "Observed"), asides=errors)

    def json(self) -> dict[str, Any]:
        lead = {"method": "bayes", "side": self.result[0].parameter.limit_side}
        rows = [lead | {"observed": seen[0]} | plain(result, "parameter", "notes") for result, seen in self._pairs]
        for variable in self._variables:
            for row, (result, seen) in zip(rows, self._in(variable)._pairs, strict=True):
                figures = {"observed": seen[0], "expected": result.expected, "errors": result.errors}
                row.setdefault("variables", {})[variable.name] = {"side": result.parameter.limit_side} | figures
        return self._json(results=rows)

    def figure(self, look: Look) -> Any:
        from bayeslimits.reporting.figures.comparisons import plot_expected

        view = self.as_quoted
        return plot_expected(view.result, [seen[0] for _, seen in view._pairs], look=look)

    def _rows(self, *, quoted: bool, macro: str = "") -> Iterator[Row]:
        priors = list(dict.fromkeys(result.prior for result in self.result))
        for result, observed in self._pairs:
            row: Row = {"Prior": result.prior, "Level": Number(level_text(result.level))}
            case = case_name(result.level, priors.index(result.prior))
            for (title, name), *figure in zip(BANDS.items(), result.expected, result.errors, strict=True):
                row[title] = Number(limit_text(result, *figure, quoted=quoted), f"Expected{name}{macro}{case}")
            yield row | {"Observed": Number(limit_text(result, *observed, quoted=quoted))}


def limit_text(result: Expected, limit: float | None, error: float | None, *, quoted: bool = True) -> str:
    """Format a limit to three digits of the bands' width, or by its own size if all outcomes give the same limit."""
    width, integer = spread(result.expected), result.parameter.integer
    digits = Digits(width, 0.0, integer, quoted, BRIEF) if width else Digits(abs(result.median), 0.0, integer, quoted)
    return replace(digits, relative=is_relative(result.parameter)).number(limit, result.parameter.limit_side, error)
