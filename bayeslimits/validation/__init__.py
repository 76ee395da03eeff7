"""Classical intervals, coverage, calibration of the engines, and the published figures recomputed."""

from bayeslimits.classical.methods import classical
from bayeslimits.classical.result import Classical
from bayeslimits.inference.toys.generate import Toys
from bayeslimits.validation.calibration import calibrate
from bayeslimits.validation.coverage_study.rule import belt
from bayeslimits.validation.coverage_study.study import coverage
from bayeslimits.validation.papers.run import validate
from bayeslimits.validation.results import Calibration, Check, Coverage, Figure, Validation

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
