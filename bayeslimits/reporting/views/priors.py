"""The view of a study of how the limit depends on the prior."""

from collections.abc import Iterator
from typing import Any

from bayeslimits.reporting.look import Look
from bayeslimits.reporting.text.digits import BRIEF, Digits
from bayeslimits.reporting.text.phrases import named
from bayeslimits.reporting.text.prose import MISSING, Number, titled
from bayeslimits.reporting.text.rounding import level_text
from bayeslimits.reporting.text.tables import Row, Table
from bayeslimits.reporting.views.as_json import sided
from bayeslimits.reporting.views.base import Block, Facts, Heading, StudyView, view_of
from bayeslimits.studies.prior_dependence import PriorRow, PriorSensitivity

_GROUP_TITLES = {
    "priors": "Priors",
    "exponents": "Powers of the parameter",
    "cut-offs": "Cut-offs of log-flat",
    "nuisances": "Priors of the nuisances",
}


@view_of.register(PriorSensitivity)
class PriorsView(StudyView[PriorSensitivity]):
    def tables(self) -> list[Table]:
        return [_table(study) for study in self.result]

    def findings(self) -> Facts:
        return [("Verdict", study.verdict) for study in self.result]

    def details(self) -> Iterator[Block]:
        for study in self.result:
            scaled = any(row.power_scaling is not None for row in study.rows)
            columns = "Prior", _limit_title(study), "Shift", "Central", "Shortest", *["Power-scaling"] * scaled
            reasons = dict.fromkeys(row.reason for row in study.rows if row.reason)
            marks = {reason: f"({number})" for number, reason in enumerate(reasons, 1)}
            yield Heading(f"{level_text(study.level)} credible intervals for {named(study.parameter)}")
            for group, title in _GROUP_TITLES.items():
                if rows := [_row(study, row, mark=marks.get(row.reason)) for row in study.rows if row.group == group]:
                    yield from (Table.of(rows, columns).retitled({"Prior": title}), "")
            yield [*((mark, reason) for reason, mark in marks.items()), ("Verdict", study.verdict)]

    def json(self) -> dict[str, Any]:
        pairs = ((study, row) for study in self.result for row in study.rows)
        rows = [{"method": "bayes", "cl": study.level, **sided(row, study.parameter)} for study, row in pairs]
        return self._json(verdict=self.result[0].verdict, results=rows)

    def figure(self, look: Look) -> Any:
        from bayeslimits.reporting.figures.comparisons import plot_prior_sensitivity

        return plot_prior_sensitivity(self.result, look=look)


def _limit_title(study: PriorSensitivity) -> str:
    return f"{study.parameter.limit_side.title()} limit"


def _row(study: PriorSensitivity, row: PriorRow, *, quoted: bool = False, mark: str | None = None) -> Row:
    """`mark` points to a footnote. A quoted limit keeps its digits even where it is far below the baseline."""
    first, parameter = study.rows[0], study.parameter
    width = first.width or abs(first.limit or 1.0)
    width = min(width, abs(row.limit)) if quoted and row.limit else width
    digits = Digits(width, row.error or 0.0, parameter.integer, quoted, BRIEF)
    shift = MISSING if row.shift is None else f"{row.shift:+{'z' * quoted}.1%}"
    return {
        "Prior": f"{row.prior} {mark}" if mark else row.prior,
        _limit_title(study): Number(digits.number(row.limit, parameter.limit_side)),
        "Shift": Number("baseline" if row is first and not quoted else shift),
        "Central": Number(digits.interval(row.central)),
        "Shortest": Number(digits.region(row.shortest_pieces)),
        "Power-scaling": Number("" if row.power_scaling is None else f"{row.power_scaling:.2f}"),
        "In words": row.words if row.group == "priors" else _GROUP_TITLES[row.group].lower(),
    }


def _table(study: PriorSensitivity) -> Table:
    limit = f"The {level_text(study.level)} credible {_limit_title(study).lower()} on ", titled(study.parameter)
    rows = [_row(study, row, quoted=True) for row in study.rows]
    return Table.of(rows, ("Prior", _limit_title(study), "Shift", "In words"), "priors", (limit, ", under each prior."))
