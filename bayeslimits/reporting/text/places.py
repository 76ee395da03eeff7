"""A place between the points of a scan, as tables and figures quote it."""

import numpy as np

from bayeslimits.reporting.text.rounding import Direction, last_place, rounded
from bayeslimits.studies.scans.result import Scan


def place_text(scan: Scan, axis: str, value: float, direction: Direction = "nearest") -> str:
    """An interpolated coordinate, to two digits of the step between the points on either side."""
    distinct = np.unique(scan.coordinate(axis))
    above = np.searchsorted(distinct, value).clip(1, len(distinct) - 1)
    step = distinct[above] - distinct[above - 1]
    return rounded(value, last_place(min(step * 0.99, abs(value) or step), digits=2), direction)
