"""Results for people: figures, tables, and the report for a note."""

import lazy_loader

# The names in __init__.pyi load on first use, so that a plain run does not wait for matplotlib.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
