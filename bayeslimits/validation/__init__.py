"""Classical intervals, coverage, calibration of the engines, and the published figures recomputed."""

from bayeslimits.inference.toys import Toys
from bayeslimits.validation.calibration import calibrate
from bayeslimits.validation.classical import classical
from bayeslimits.validation.coverage import coverage
from bayeslimits.validation.published import validate
from bayeslimits.validation.results import Calibration, Check, Classical, Coverage, Figure, Validation
from bayeslimits.validation.rules import belt

__all__ = [
    "Calibration",
    "Check",
    "Classical",
    "Coverage",
    "Figure",
    "Toys",
    "Validation",
    "belt",
    "calibrate",
    "classical",
    "coverage",
    "validate",
]
