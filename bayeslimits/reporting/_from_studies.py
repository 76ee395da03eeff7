"""Names that `reporting` offers and `studies` defines. A stub for lazy_loader cannot reach outside its own package."""

from bayeslimits.studies.outcome import Outcome, summarise

__all__ = ["Outcome", "summarise"]
