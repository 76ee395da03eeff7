"""A PyMC model, together with what an engine needs to know about it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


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
