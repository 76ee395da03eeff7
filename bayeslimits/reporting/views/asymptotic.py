"""The view of asymptotic CLs limits, alone or as a part of an outcome."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from bayeslimits.classical.asymptotic.method import AsymptoticLimit
from bayeslimits.classical.base import Classical
from bayeslimits.models.parameter import Parameter
from bayeslimits.reporting.look import Look
from bayeslimits.reporting.text.digits import Digits, error_text
from bayeslimits.reporting.text.phrases import named
from bayeslimits.reporting.text.prose import Number, titled
from bayeslimits.reporting.text.quoting import case_name, quoted_limit
from bayeslimits.reporting.text.rounding import level_text
from bayeslimits.reporting.text.tables import Row, Table
from bayeslimits.reporting.views.as_json import model_json, plain
from bayeslimits.reporting.views.base import Block, Facts, Heading, View, model_facts, view_of
from bayeslimits.reporting.views.expected import BANDS
from bayeslimits.studies.confidence import Confidence


@view_of.register(Confidence)
class ConfidenceView(View[Confidence]):
    def subject(self) -> Facts:
        return model_facts(self.result.model)

    def tables(self) -> list[Table]:
        return asymptotic_tables(self.result.model.parameter, self.result.classical)

    def details(self) -> Iterator[Block]:
        return asymptotic_details(self.result.model.parameter, self.result.classical)

    def json(self) -> dict[str, Any]:
        content: dict[str, Any] = {
            "engine": "profile",
            "diagnostics": {},
            "likelihood": None,
            "notes": self.result.notes,
        }
        return model_json(self.result.model) | content | {"results": plain(self.result.classical)}

    def figure(self, look: Look) -> Any:
        from bayeslimits.reporting.figures.comparisons import plot_intervals

        return plot_intervals(self.result, look=look)


def asymptotic_tables(parameter: Parameter, results: Sequence[Classical], observed: bool = True) -> list[Table]:
    """Tables of those of the results that have expected limits. Without `observed`, they hold nothing else."""
    if not (own := [row for row in results if isinstance(row, AsymptoticLimit)]):
        return []
    lead, columns = "Observed and expected" if observed else "Expected", ("Level", *["Observed"] * observed, *BANDS)
    significance = " The significance is ", Number(_significance(own[0]), "Significance"), " standard deviations."
    caption = f"{lead} asymptotic CLs upper limits on ", titled(parameter), ".", significance * observed
    tables = [Table.of([_row(row, quoted=True) for row in own], columns, "asymptotic-cls", caption)]
    if parameter.quoted:
        rows, other = [_quoted_row(parameter, row, quoted=True) for row in own], parameter.as_quoted
        words = f"{lead} asymptotic CLs {other.limit_side} limits on ", titled(other), "."
        tables.append(Table.of(rows, columns, "asymptotic-cls-variable-1", words))
    return [table.retitled({band: band.replace("-", "−") for band in BANDS}) for table in tables]


def asymptotic_details(parameter: Parameter, results: Sequence[Classical]) -> Iterator[Block]:
    if own := [row for row in results if isinstance(row, AsymptoticLimit)]:
        yield Heading(f"Asymptotic CLs upper limits on {named(parameter)}, observed and expected")
        yield Table.of([_row(row, quoted=False) for row in own], ("Level", "Observed", *BANDS, "Error"))
        yield f"significance {_significance(own[0])}σ"
        if parameter.quoted:
            yield Heading(f"The same as {parameter.as_quoted.limit_side} limits on {named(parameter.quoted)}")
            yield Table.of([_quoted_row(parameter, row, quoted=False) for row in own], ("Level", "Observed", *BANDS))


def _quoted_row(parameter: Parameter, result: AsymptoticLimit, *, quoted: bool) -> Row:
    """The bands rise in the quoted variable too."""
    bands = result.expected[:: 1 if parameter.as_quoted.limit_side == "upper" else -1]
    cells = (Number(quoted_limit(parameter, x, result.error, quoted)) for x in (result.upper_limit, *bands))
    return {"Level": Number(level_text(result.level)), **dict(zip(("Observed", *BANDS), cells, strict=True))}


def _row(result: AsymptoticLimit, *, quoted: bool) -> Row:
    def cell(limit: float | None, name: str) -> Number:
        limit = limit if limit is not None and math.isfinite(limit) else None
        text = Digits(abs(limit or 1.0), result.error, quoted=quoted).number(limit, "upper")
        return Number(text, f"Cls{name}{case_name(result.level, 0)}")

    bands = {title: cell(limit, name) for (title, name), limit in zip(BANDS.items(), result.expected, strict=True)}
    observed = cell(result.upper_limit, "Limit")
    others = {"Level": Number(level_text(result.level)), "Error": Number(error_text(result.error, observed.text))}
    return {"Observed": observed, **bands, **others}


def _significance(result: AsymptoticLimit) -> str:
    return f"{result.significance:.2f}"
