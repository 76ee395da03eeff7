"""What a review asks for beyond the limit itself."""

from bayeslimits.studies.expected.limits import Expected, expected_limits
from bayeslimits.studies.goodness import GoodnessOfFit, goodness_of_fit
from bayeslimits.studies.impact.study import Impacts, impacts
from bayeslimits.studies.prior_dependence import PriorSensitivity, prior_sensitivity
from bayeslimits.studies.scans.result import Scan
from bayeslimits.studies.scans.run import scan

__all__ = [
    "Expected",
    "GoodnessOfFit",
    "Impacts",
    "PriorSensitivity",
    "Scan",
    "expected_limits",
    "goodness_of_fit",
    "impacts",
    "prior_sensitivity",
    "scan",
]
