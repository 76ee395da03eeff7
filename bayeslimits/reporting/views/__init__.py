"""One view for each kind of result. The terminal, notebooks, reports, JSON and `--plot` are all drawn from it."""

# Each module registers its views when it is imported.
from . import coverage, expected, impacts, limits, priors, scan, surface, validate  # noqa: F401
from .base import View, tables_of, view_of

__all__ = ["View", "tables_of", "view_of"]
