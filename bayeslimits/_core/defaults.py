"""The names and defaults that the library and the command line share. Importing this is instant."""

import math

ONE_SIGMA = math.erf(1 / math.sqrt(2))
DEFAULT_LEVELS = (ONE_SIGMA, 0.9, 0.95)
DEFAULT_SEED = 1995
DEFAULT_RTOL = 1e-3
ENGINES = ("auto", "integrate", "ensemble", "nuts")
SHAPES = ("lognormal", "gamma", "normal")
METHODS = (
    "bayes",
    "root-n",
    "garwood",
    "crow-gardner",
    "likelihood-ratio",
    "neyman",
    "feldman-cousins",
    "cls",
    "cousins-highland",
    "asymptotic-cls",
)
"""Plain names, so that --help imports nothing heavy. A test holds them to the table in `classical.methods`."""
SCAN_METHODS = ("bayes", "asymptotic-cls")
"""The methods that have expected limits as well as an observed one."""
