"""What can be computed from a model's graph. This module loads no PyMC, so that any other may name these."""

from enum import StrEnum, auto


class Output(StrEnum):
    """Each is one program, of the parameter and of the nuisances in their own units."""

    LOG = auto()
    """The log-density of the data and the nuisances, without the parameter's prior."""
    GUIDE = auto()
    """The same plus the model's barrier, for mode searches."""
    GRADIENT = auto()
    """The guide, and its slopes in each block of nuisances."""
    FORCE = auto()
    """The log-density, and its slopes in each block and in the parameter."""
    BARRIER = auto()
    """The model's barrier alone, and its slopes in each block and in the parameter."""
    PRIORS = auto()
    """The log-density of the nuisances alone."""
    NATURAL = auto()
    """Each block's value as the PyMC model has it."""
    MEANS = auto()
    """Whatever has to turn round for the density to get a second peak."""
    INFORMATION = auto()
    """The Fisher information on the parameter."""
    EXPECTED = auto()
    """The mean of each count. This and the rest exist only for a model with `bins`."""
    ALLOWED = auto()
    """Whether the density can be above zero."""
    TERMS = auto()
    """The log-density's term for each count, and for each nuisance."""
    WEIGHTED = auto()
    """The slopes of the log-density in which each count's term has a weight."""
    LEVELS = auto()
    """The inverse hyperbolic sine of each mean, and the slopes of a weighted sum of those."""
