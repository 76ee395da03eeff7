"""Names that `reporting` offers and `studies` defines. A stub for lazy_loader cannot reach outside its own package."""

from bayeslimits.studies.joint_outcome import summarise_surface
from bayeslimits.studies.outcome import Outcome, summarise

__all__ = ["Outcome", "summarise", "summarise_surface"]
