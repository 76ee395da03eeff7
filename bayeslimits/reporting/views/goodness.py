"""The view of a goodness of fit: the observed counts against the predicted ones."""

import math
from collections.abc import Iterable

from bayeslimits.reporting.text.prose import numbers
from bayeslimits.reporting.text.rounding import with_uncertainty
from bayeslimits.reporting.text.tables import Table
from bayeslimits.reporting.views.base import View, view_of
from bayeslimits.studies.goodness import GoodnessOfFit, Prediction


@view_of.register(GoodnessOfFit)
class GoodnessView(View[GoodnessOfFit]):
    def tables(self) -> list[Table]:
        return [counts_table(self.result.channels)]


def counts_table(channels: Iterable[Prediction]) -> Table:
    rows = []
    for row in channels:
        repeats = f"[{math.floor(row.lower)}, {math.ceil(row.upper)}]"
        rows.append((row.channel, *numbers(f"{row.observed:.10g}", *with_uncertainty(row.mean, row.sd), repeats)))
    caption = "Observed counts, the posterior mean and sd of the expected ones, and the range of 95% of repeats."
    return Table("counts", caption, ("Channel", "Observed", "Predicted", "sd", "Repeats"), rows)
