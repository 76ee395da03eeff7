"""The asymptotic CLs limits at one point of a scan."""

import math
from collections.abc import Mapping

from bayeslimits._core.messages import sentence
from bayeslimits.classical.asymptotic.method import AsymptoticLimit
from bayeslimits.classical.methods import classical
from bayeslimits.inference.toys.free_factors import factor_notes, with_factors
from bayeslimits.inference.toys.generate import CountingSimulator
from bayeslimits.inference.toys.true_values import true_factors
from bayeslimits.models.base import Model
from bayeslimits.studies.scans.point_limits import PointLimits


def cls_limits(model: Model, *, observed: bool, expected: bool, assume: Mapping[str, float]) -> PointLimits:
    """A blind scan has no data to fit, so it takes the counts that the stated nuisances predict without a signal."""
    notes = []
    if not observed:
        model.require_bins("a blind scan of asymptotic-cls")
        null = model.parameter.insensitive_value
        factors = true_factors(model, [null], controls_first=True, assume=assume)
        model = model.with_observed(CountingSimulator(with_factors(model, factors)).asimov(null).tolist())
        notes = ["The Asimov data come from the nuisances' stated values, and not from a fit.", *factor_notes(factors)]
    (row,) = classical(model, "asymptotic-cls", model.levels[0])
    assert isinstance(row, AsymptoticLimit)
    return PointLimits(
        observed=row.upper_limit if observed else None,
        observed_error=row.error if observed else None,
        expected=row.expected if expected else None,
        expected_error=tuple(row.error if math.isfinite(x) else math.inf for x in row.expected) if expected else None,
        significance=row.significance if observed else None,
        form="asimov" if expected else "",
        engine="profile",
        notes=(*notes, *map(sentence, row.notes)),
    )
