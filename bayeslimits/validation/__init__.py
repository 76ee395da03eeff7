"""Classical intervals, coverage, calibration of the engines, and the published figures recomputed."""

from bayeslimits.classical.base import Classical
from bayeslimits.classical.methods import classical
from bayeslimits.inference.toys.generate import Toys
from bayeslimits.validation.calibration import Calibration, calibrate
from bayeslimits.validation.coverage_study.rule import belt
from bayeslimits.validation.coverage_study.study import Coverage, coverage
from bayeslimits.validation.papers.checks import Check, Figure
from bayeslimits.validation.papers.run import Validation, validate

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
