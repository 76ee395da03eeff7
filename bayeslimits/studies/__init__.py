"""What a review asks for beyond the limit itself."""

from bayeslimits.studies.expected.limits import Expected, expected_limits
from bayeslimits.studies.goodness import GoodnessOfFit, goodness_of_fit
from bayeslimits.studies.impact.study import Impacts, impacts
from bayeslimits.studies.nuisance_ranking import Ranking, ranking
from bayeslimits.studies.prior_dependence import PriorSensitivity, prior_sensitivity
from bayeslimits.studies.scans.result import Scan
from bayeslimits.studies.scans.run import scan
from bayeslimits.studies.stacking.result import Stack
from bayeslimits.studies.stacking.study import stacks

__all__ = [
    "Expected",
    "GoodnessOfFit",
    "Impacts",
    "PriorSensitivity",
    "Ranking",
    "Scan",
    "Stack",
    "expected_limits",
    "goodness_of_fit",
    "impacts",
    "prior_sensitivity",
    "ranking",
    "scan",
    "stacks",
]
