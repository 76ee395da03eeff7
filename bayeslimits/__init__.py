"""Bayesian limits for physics counting experiments.

Examples
--------
>>> import bayeslimits as bl
>>> round(bl.fit(bl.Poisson(observed=3)).posterior().upper_limit(0.9), 3)
6.681
"""

import lazy_loader

# The names in __init__.pyi load on first use, so that `--help` and saved results do not wait for PyMC.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
