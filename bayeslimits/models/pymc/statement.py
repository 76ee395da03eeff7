"""A PyMC model, together with what an engine needs to know about it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, eq=False)
class Statement:
    """`model` is the only statement of the likelihood; the other fields point into its graph.

    names: for each nuisance variable that holds several named nuisances, their names.
    inputs: shared variables that toys replace: the counts and the constraints' auxiliary values.
    fisher: pairs (weight, mean) such that the information is the sum of weight * (d mean / d parameter)².
    allowed: whether the nuisances are such that the density can be above zero.
    barrier: falls to minus infinity where the density ends abruptly, and keeps a mode search away from there.
    foreign: the graph is a user's, so it may need PyTensor's stabilising rewrites.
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
