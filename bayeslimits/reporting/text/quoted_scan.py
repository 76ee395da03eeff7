"""A scan's limits in the variable that its result is stated in, such as a half-life."""

import math
from dataclasses import replace

from bayeslimits.priors.change_of_variable import Variable
from bayeslimits.reporting.text.phrases import prior_label
from bayeslimits.studies.expected.limits import in_variable
from bayeslimits.studies.scans.point_limits import ScanPoint
from bayeslimits.studies.scans.result import Scan


def as_quoted(scan: Scan) -> Scan:
    """The scan itself if it has no such variable. Otherwise a copy to show, which holds no R-function.

    Take exclusions from the original: a variable that is a logarithm would be interpolated in another way.
    """
    if not (variable := scan.parameter.quoted):
        return scan
    threshold = float(variable.of(scan.threshold))
    is_tested = scan.tests_threshold and threshold > 0
    return replace(
        scan,
        parameter=scan.parameter.as_quoted,
        points=tuple(_in(variable, point) for point in scan.points),
        prior=scan.prior and prior_label(scan.prior, scan.parameter),
        threshold=threshold if is_tested else 1.0,
        support=(0.0, math.inf if is_tested else 0.0),
        beside=scan.beside and as_quoted(scan.beside),
    )


def _in(variable: Variable, point: ScanPoint) -> ScanPoint:
    """A limit that is not positive, or not finite, has no counterpart."""

    def moved(limit: float | None, error: float | None) -> tuple[float, float]:
        return in_variable(variable, limit, error or 0.0) if limit and 0 < limit < math.inf else (math.nan, math.nan)

    def known(value: float) -> float | None:
        return None if math.isnan(value) else value

    observed, error = map(known, moved(point.observed, point.observed_error))
    bands = [*map(moved, point.expected or (), point.expected_error or ())][:: 1 if variable.rising else -1]
    return replace(
        point,
        observed=observed,
        observed_error=error,
        expected=tuple(limit for limit, _ in bands) or None,
        expected_error=tuple(own for _, own in bands) or None,
        sensitivity_bound=known(moved(point.sensitivity_bound, None)[0]),
        curve=None,
    )
