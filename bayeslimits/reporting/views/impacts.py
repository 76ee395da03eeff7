"""The view of pulls and impacts."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from bayeslimits.models.labels import Labels
from bayeslimits.priors.change_of_variable import Variable
from bayeslimits.reporting.look import Look
from bayeslimits.reporting.text.digits import BRIEF, Digits, negligible
from bayeslimits.reporting.text.phrases import named, prior_label
from bayeslimits.reporting.text.prose import MISSING, Number, titled
from bayeslimits.reporting.text.rounding import last_place, level_text, pdg_place, rounded, with_uncertainty
from bayeslimits.reporting.text.tables import Row, Table
from bayeslimits.reporting.views.as_json import sided
from bayeslimits.reporting.views.base import Block, Heading, StudyView, view_of
from bayeslimits.studies.expected.limits import in_variable
from bayeslimits.studies.impact.study import Change, Impacts

_LEAST_ERROR = 1e-5
"""No change is shown with an error below this share of the limit, since further digits would only be clutter."""
_SHIFT = "Limit changes by", ""
"""The terminal's columns for a change: with its error, and as a share of the limit."""


@view_of.register(Impacts)
class ImpactsView(StudyView[Impacts]):
    @property
    def as_quoted(self) -> list[Impacts]:
        """The studies in the variable that the result is stated in."""
        return [_in(own.parameter.quoted, own) if own.parameter.quoted else own for own in self.result]

    def tables(self) -> list[Table]:
        return [table for study in self.as_quoted for table in _tables(study)]

    def details(self) -> Iterator[Block]:
        for study in self.as_quoted:
            limit = Digits(abs(study.limit)).number(study.limit, error=study.limit_error)
            yield Heading(f"{_limit_words(study)}{named(study.parameter)}, prior {study.prior}: {limit}")
            if study.nuisances:
                table = Table.of(_nuisance_rows(study, "+"), ("Nuisance", "Posterior", "Pull", "Width", *_SHIFT))
                yield table.retitled({"Nuisance": "Nuisance fixed", "Width": "Constraint"})
            for title, changes in (("Group fixed", _groups(study)), ("Channel left out", study.channels)):
                if changes:
                    yield from ("", Table.of([_row(study, change, title) for change in changes], (title, *_SHIFT)))
            yield [("No figure", f"{change.name}: {change.reason}") for change in without_figure(study)]

    def json(self) -> dict[str, Any]:
        rows = [{"method": "bayes"} | sided(study, study.parameter, "parameter", "notes") for study in self.result]
        for row, own in zip(rows, self.as_quoted, strict=True) if self.result[0].parameter.quoted else ():
            row["variables"] = {own.parameter.name: sided(own, own.parameter, "parameter", "notes", "prior", "level")}
        return self._json(results=rows)

    def figure(self, look: Look) -> Any:
        from bayeslimits.reporting.figures.nuisances import plot_impacts

        return plot_impacts(self.as_quoted, labels=self._model.labels if self._model else Labels(), look=look)


def _in(variable: Variable, study: Impacts) -> Impacts:
    """The same changes, of the limit on another variable."""
    limit, error = in_variable(variable, study.limit, study.limit_error)

    def moved[C: Change](row: C) -> C:
        if row.change is None:
            return row
        other, own = in_variable(variable, study.limit + row.change, row.error or 0.0)
        return replace(row, change=other - limit, error=own)

    def ranked[C: Change](rows: Iterable[C]) -> tuple[C, ...]:
        return tuple(sorted(map(moved, rows), key=lambda row: -abs(row.change or 0.0)))

    return replace(
        study,
        parameter=study.parameter.in_terms_of(variable),
        prior=prior_label(study.prior, study.parameter),
        limit=limit,
        limit_error=error,
        nuisances=ranked(study.nuisances),
        groups=ranked(study.groups),
        statistics_only=moved(study.statistics_only),
        channels=ranked(study.channels),
    )


def without_figure(study: Impacts) -> list[Change]:
    """The changes that have a reason in place of a figure."""
    return [change for change in (*study.nuisances, *_groups(study), *study.channels) if change.reason]


def _groups(study: Impacts) -> tuple[Change, ...]:
    return *study.groups, study.statistics_only


def _limit_words(study: Impacts) -> str:
    return f"{level_text(study.level)} {study.parameter.limit_side} limit on "


def _row(study: Impacts, row: Change, title: str) -> Row:
    """The name goes under `title`. A report has the change to three digits at most, with the error beside it."""
    texts = [MISSING] * 4
    if row.change is not None and row.error is not None:
        error = max(row.error, _LEAST_ERROR * abs(study.limit))
        place = pdg_place(error or 1.0)
        brief = rounded(row.change, max(place, last_place(abs(row.change) or error, digits=BRIEF)))
        full = " ± ".join(with_uncertainty(row.change, error))
        texts = [
            brief,
            negligible(error, brief) or rounded(error, place),
            full,
            f"{row.change / (abs(study.limit) or math.nan):+.2%}",
        ]
    return {title: row.name, **dict(zip(("Change", "Error", *_SHIFT), map(Number, texts), strict=True))}


def _nuisance_rows(study: Impacts, sign: str) -> Iterable[Row]:
    """`sign` is that of the pulls' format."""
    for row in study.nuisances:
        yield _row(study, row, "Nuisance") | {
            "Posterior": Number(" ± ".join(with_uncertainty(row.mean, row.sd))),
            "Pull": hundredths(row.pull, sign),
            "Width": hundredths(row.constraint),
        }


def hundredths(value: float | None, sign: str = "z") -> Number:
    return Number(MISSING if value is None or math.isnan(value) else f"{value:{sign}.2f}")


def _tables(study: Impacts) -> Iterator[Table]:
    """Each nuisance; and, where they have figures, the groups of nuisances and the channels."""
    limit, title = ("the ", _limit_words(study), titled(study.parameter)), "Group or channel"
    caption = "Pulls, posterior over prior widths, and the change of ", limit, ", when one nuisance is fixed."
    yield Table.of(_nuisance_rows(study, "z"), ("Nuisance", "Pull", "Width", "Change", "Error"), "impacts", caption)
    wholes = [("fixed", row) for row in _groups(study)] + [("left out", row) for row in study.channels]
    if rows := [_row(study, row, title) | {"How": how} for how, row in wholes if row.change is not None]:
        left_out = " or a channel is left out" * any(row["How"] == "left out" for row in rows)
        caption = "The change of ", limit, f", when a group of nuisances is fixed{left_out}."
        yield Table.of(rows, (title, "How", "Change", "Error"), "impacts-groups", caption)
