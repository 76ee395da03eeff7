"""Classical intervals, coverage, calibration of the engines, and the published figures recomputed."""

from bayeslimits.validation.results import Calibration, Check, Classical, Coverage, Figure, Validation

__all__ = ["Calibration", "Check", "Classical", "Coverage", "Figure", "Validation"]
