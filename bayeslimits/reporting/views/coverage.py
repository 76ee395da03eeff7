"""The view of a coverage study."""

import math
from collections.abc import Iterator
from typing import Any

from bayeslimits.reporting.look import Look
from bayeslimits.reporting.text.digits import Digits, spread
from bayeslimits.reporting.text.phrases import named
from bayeslimits.reporting.text.prose import MISSING, numbers, titled
from bayeslimits.reporting.text.quoting import INTERVAL_WORDS
from bayeslimits.reporting.text.rounding import last_place, level_text, pdg_place, rounded, significant
from bayeslimits.reporting.text.tables import Table
from bayeslimits.reporting.views.as_json import plain
from bayeslimits.reporting.views.base import Block, Facts, Heading, StudyView, view_of
from bayeslimits.validation.coverage_study.study import Coverage

_FINEST_PLACE = -2
"""Coverage is given to a hundredth of a per cent at best, although an exact sum knows more digits."""
_SHOWN_SHARE = 5e-5
"""A smaller share of outcomes without an interval would be printed as 0.00%, and so gets no column."""


@view_of.register(Coverage)
class CoverageView(StudyView[Coverage]):
    def __init__(self, result: Any, seed: int | None = None, **context: Any) -> None:
        super().__init__(result, **context)
        self._seed = seed

    def tables(self) -> list[Table]:
        return [_table(result, quoted=True) for result in self.result]

    def findings(self) -> Facts:
        return [("Verdict", result.verdict) for result in self.result]

    def details(self) -> Iterator[Block]:
        for result in self.result:
            how = "exact" if result.toys is None else f"{result.toys} toys for each true value"
            yield from (Heading(f"Coverage of {_tested(result)} ({how})"), _table(result, quoted=False), result.verdict)

    def json(self) -> dict[str, Any]:
        return self._json(seed=self._seed, results=[plain(result, "parameter", "curve") for result in self.result])

    def figure(self, look: Look) -> Any:
        from bayeslimits.reporting.figures.coverage import plot_coverage

        return plot_coverage(self.result, look=look)


def _tested(result: Coverage) -> str:
    if result.interval == "bound":
        return "the sensitivity bound"
    # Most classical methods have one two-sided interval, which is neither central nor shortest.
    is_named = result.method in ("bayes", "garwood", "neyman") or result.interval in ("upper", "lower")
    kind = INTERVAL_WORDS[result.interval] if is_named else "interval"
    return f"the {level_text(result.level)} {kind}: {result.label}"


def quoted_percent(share: float, error: float) -> tuple[str, str]:
    """A coverage and its error in per cent. The coverage is rounded down, so that a shortfall is never hidden."""
    percent = max(100 * error, 10.0**_FINEST_PLACE)
    return rounded(100 * share, pdg_place(percent), "down"), rounded(percent, pdg_place(percent))


def _percent(share: float, error: float = 0.0) -> str:
    return f"{rounded(100 * share, max(_FINEST_PLACE, min(0, last_place(100 * error, digits=1))))}%"


def _table(result: Coverage, *, quoted: bool) -> Table:
    """A terminal repeats the true values as they were asked for, and adds what is known of the intervals."""
    if quoted:
        spacing = Digits(spread(result.true) or abs(result.true[0]), integer=result.parameter.integer, quoted=True)
        shares, errors = zip(*map(quoted_percent, result.coverage, result.error), strict=True)
        columns = {"True value": [*map(spacing.number, result.true)], "Coverage [%]": shares, "Error [%]": errors}
    else:
        columns = {f"True {named(result.parameter)}": [f"{value:.8g}" for value in result.true]}
        columns["Coverage"] = [*map(_percent, result.coverage, result.error)]
        if result.toys is not None:
            columns["Error"] = [f"{significant(100 * error, 2)}%" for error in result.error]
        if any(map(math.isfinite, result.mean_length)):
            columns["Mean length"] = [MISSING if math.isnan(x) else significant(x, 3) for x in result.mean_length]
        if result.without_interval.max() > _SHOWN_SHARE:
            columns["No interval"] = [*map(_percent, result.without_interval)]
    caption = f"Coverage of the {level_text(result.level)} {INTERVAL_WORDS[result.interval]} for "
    rows, is_cls = [*map(numbers, *columns.values())], result.method == "asymptotic-cls"
    return Table(
        "coverage" + "-cls" * is_cls,
        (caption, titled(result.parameter), ", by asymptotic CLs" * is_cls, "."),
        tuple(columns),
        rows,
    )
