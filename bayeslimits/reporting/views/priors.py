"""The view of a study of how the limit depends on the prior."""

from collections.abc import Iterator, Mapping
from typing import Any

from bayeslimits.reporting.look import Look
from bayeslimits.reporting.text.digits import BRIEF, Digits, is_relative
from bayeslimits.reporting.text.phrases import named
from bayeslimits.reporting.text.prose import MISSING, Number, Symbol, titled, with_numbers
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
    @property
    def as_quoted(self) -> list[PriorSensitivity]:
        """The studies in the variable that the result is stated in."""
        return [own.in_terms_of(own.parameter.quoted) if own.parameter.quoted else own for own in self.result]

    def tables(self) -> list[Table]:
        return [*map(_table, self.as_quoted, self.result)]

    def findings(self) -> Facts:
        return [("Verdict", study.verdict) for study in self.as_quoted]

    def details(self) -> Iterator[Block]:
        for study, fitted in zip(self.as_quoted, self.result, strict=True):
            scaled = any(row.power_scaling is not None for row in study.rows)
            others = ("Central", "Shortest") if study is fitted else (_fitted_title(fitted),)
            columns = "Prior", _limit_title(study), "Shift", *others, *["Power-scaling"] * scaled
            reasons = dict.fromkeys(row.reason for row in study.rows if row.reason)
            marks = {reason: f"({number})" for number, reason in enumerate(reasons, 1)}
            on = f", with each prior on {fitted.parameter.name}" * (study is not fitted)
            yield Heading(f"{level_text(study.level)} credible intervals for {named(study.parameter)}{on}")
            cells = _rows(study, fitted, marks=marks)
            for group, title in _GROUP_TITLES.items():
                if rows := [own for own, row in zip(cells, study.rows, strict=True) if row.group == group]:
                    yield from (Table.of(rows, columns).retitled({"Prior": title}), "")
            yield [*((mark, reason) for reason, mark in marks.items()), ("Verdict", study.verdict)]

    def json(self) -> dict[str, Any]:
        pairs = ((study, row) for study in self.result for row in study.rows)
        rows = [{"method": "bayes", "cl": study.level, **sided(row, study.parameter)} for study, row in pairs]
        if self.result[0].parameter.quoted:
            others = ((study.parameter, row) for study in self.as_quoted for row in study.rows)
            for row, (other, own) in zip(rows, others, strict=True):
                figures = {"limit": own.limit, "error": own.error, "central": own.central, "shift": own.shift}
                row["variables"] = {other.name: sided(figures, other)}
        return self._json(verdict=self.as_quoted[0].verdict, results=rows)

    def figure(self, look: Look) -> Any:
        from bayeslimits.reporting.figures.comparisons import plot_prior_sensitivity

        return plot_prior_sensitivity(self.as_quoted, look=look)


def _limit_title(study: PriorSensitivity) -> str:
    return f"{study.parameter.limit_side.title()} limit"


def _fitted_title(fitted: PriorSensitivity) -> str:
    return f"{_limit_title(fitted)} on {fitted.parameter.name}"


def _rows(
    study: PriorSensitivity, fitted: PriorSensitivity, *, quoted: bool = False, marks: Mapping[str, str] | None = None
) -> list[Row]:
    """`fitted` is the same study in the fitted parameter, whose limit each row has too."""
    return [
        _row(study, row, quoted=quoted, mark=(marks or {}).get(row.reason))
        | {_fitted_title(fitted): _row(fitted, original, quoted=quoted)[_limit_title(fitted)]}
        for row, original in zip(study.rows, fitted.rows, strict=True)
    ]


def _row(study: PriorSensitivity, row: PriorRow, *, quoted: bool = False, mark: str | None = None) -> Row:
    """`mark` points to a footnote. A quoted limit keeps its digits even where it is far below the baseline."""
    first, parameter = study.rows[0], study.parameter
    width = first.width or abs(first.limit or 1.0)
    width = min(width, abs(row.limit)) if quoted and row.limit else width
    digits = Digits(width, row.error or 0.0, parameter.integer, quoted, BRIEF, is_relative(parameter))
    shift = MISSING if row.shift is None else f"{row.shift:+{'z' * quoted}.1%}"
    return {
        "Prior": f"{row.prior} {mark}" if mark else row.prior,
        _limit_title(study): Number(digits.number(row.limit, parameter.limit_side)),
        "Shift": Number("baseline" if row is first and not quoted else shift),
        "Central": Number(digits.interval(row.central)),
        "Shortest": Number(digits.region(row.shortest_pieces)),
        "Power-scaling": Number("" if row.power_scaling is None else f"{row.power_scaling:.2f}"),
        "In words": with_numbers(row.words) if row.group == "priors" else _GROUP_TITLES[row.group].lower(),
    }


def _table(study: PriorSensitivity, fitted: PriorSensitivity) -> Table:
    limit = f"The {level_text(study.level)} credible {_limit_title(study).lower()} on ", titled(study.parameter)
    columns = "Prior", _limit_title(study), "Shift", *[_fitted_title(fitted)] * (study is not fitted), "In words"
    caption = limit, ", under each prior", (" on ", Symbol(fitted.parameter)) * (study is not fitted), "."
    return Table.of(_rows(study, fitted, quoted=True), columns, "priors", caption)
