"""A PyMC model, together with what an engine needs to know about it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from bayeslimits._core.checks import Array


@dataclass(frozen=True, eq=False)
class OwnErrors:
    """The last step of a graph in which each mean is an offset, plus a slope times each of the bin's own nuisances.

    Attributes
    ----------
    variables
        The PyMC vectors of those nuisances, which come after all others.
    bins
        The bin of each nuisance.
    offsets, slopes
        For each bin and for each nuisance. They depend only on the parameter and on the other nuisances.
    floors
        For each bin, the least that its mean can be. At zero there is no floor, and the density ends.
    log_count
        Gives the graph of a count's term, from the count and its mean.
    """

    variables: tuple[Any, ...]
    bins: Array
    offsets: Any
    slopes: Any
    floors: Array
    log_count: Callable[[Any, Any], Any]


@dataclass(frozen=True, eq=False)
class Statement:
    """A PyMC model, which is the only statement of the likelihood, and pointers into its graph.

    Attributes
    ----------
    model, parameter
        The `pm.Model`, and its variable for the parameter of interest.
    names
        For each vector of named nuisances, their names.
    inputs
        The shared variables that toys replace: the counts, and the arguments of each family of constraints.
    expected
        The mean of each count, for a model with `bins`.
    fisher
        Pairs (weight, mean) such that the Fisher information is the sum of weight * (d mean / d parameter)².
    barrier
        A term that falls to minus infinity where the density ends abruptly, and keeps a mode search away from there.
    allowed
        Whether the nuisances are such that the density can be above zero.
    foreign
        Whether the graph is a user's, so that it may need PyTensor's stabilising rewrites.
    own_errors
        Where many nuisances belong to one bin each and act on it linearly, how they enter.
    means
        For a model without `expected`, gives what has to turn round for the density to get a second peak, in about
        standard deviations of the data. By default that is each term of the density.
    """

    model: Any
    parameter: Any
    names: Mapping[Any, tuple[str, ...]] = field(default_factory=dict)
    inputs: Mapping[str, Any] = field(default_factory=dict)
    expected: Any = None
    fisher: Sequence[Sequence[Any]] | None = None
    barrier: Any = None
    allowed: Any = None
    foreign: bool = False
    own_errors: OwnErrors | None = None
    means: Callable[[], list[Any]] | None = None
