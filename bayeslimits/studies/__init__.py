"""What a review asks for beyond the limit itself."""

from bayeslimits.studies.expected import Expected, expected_limits
from bayeslimits.studies.goodness import GoodnessOfFit, goodness_of_fit
from bayeslimits.studies.nuisance_impacts import Impacts, impacts
from bayeslimits.studies.prior_dependence import PriorSensitivity, prior_sensitivity
from bayeslimits.studies.scan_result import Scan
from bayeslimits.studies.scanning import scan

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
