"""What a model tells the engines and the studies about its form.

Every answer has a default that is safe for any model. A model that says more gets faster or more detailed results:
named nuisances have impacts and are redrawn in toys, and the toys of Poisson counts are fitted in batches.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

from bayeslimits._core.checks import MAX_COUNT, Array, non_negative
from bayeslimits.errors import InputError
from bayeslimits.models.constraints import Constraint, Fixed


@dataclass(frozen=True)
class Bin:
    """One count. `observed` is None while it is blind, and may be fractional in imported files.

    `edges` are those of a histogram's bin, where the input has them, and `axis` is the title of that histogram's axis.
    Only figures use them.
    """

    name: str
    observed: float | None
    edges: tuple[float, float] | None = field(default=None, compare=False)
    axis: str = field(default="", compare=False)

    def __post_init__(self) -> None:
        if self.observed is not None and non_negative(self.observed, f"the count in {self.name!r}") > MAX_COUNT:
            raise InputError(f"the count in {self.name!r} is {self.observed:g}, past the limit of {MAX_COUNT:g}")


@dataclass(frozen=True)
class Nuisance:
    """A named nuisance. `built_in` marks a name that the user did not choose, which is never shared between inputs."""

    name: str
    constraint: Constraint
    groups: tuple[str, ...] = ()
    built_in: bool = False


@dataclass(frozen=True)
class Folding:
    """What may give the nuisances a second mode: a mean that is not monotonic "folds" the likelihood.

    Attributes
    ----------
    smooth : frozenset of str
        The nuisances along which a mean may turn round, on the scale of their priors.
    turning : frozenset of str
        Those of `smooth` that are known to turn a mean round, and are not merely lopsided.
    wild : frozenset of str or None
        The nuisances along which a mean may do anything. None stands for all of them.
    changes_sign : bool
        Whether a yield can change sign, which lets two nuisances fold the likelihood together.
    jumps : bool
        Whether a mean may jump as a nuisance moves. A fixed rule of quadrature would then understate its error.
    creases : bool
        Whether a yield may meet a floor. The density has a crease there, and a mode often lies right on it.
    signed : frozenset of str
        The nuisances that are known to be able to change a yield's sign.
    """

    smooth: frozenset[str] = frozenset()
    turning: frozenset[str] = frozenset()
    wild: frozenset[str] | None = None
    changes_sign: bool = False
    jumps: bool = False
    creases: bool = False
    signed: frozenset[str] = frozenset()

    @property
    def has_wild(self) -> bool:
        return self.wild is None or bool(self.wild)


class Structure:
    """The questions about a model's form, with their default answers. Ask them of `Model.canonical()`."""

    # These have no annotations, which would make them fields of every description.
    bins = cast(tuple[Bin, ...], ())
    """The data, if they are independent Poisson counts. The model's `Statement` then gives their means."""
    parameter_constraint = cast(Constraint | None, None)
    """An auxiliary measurement of the parameter itself, which is part of the likelihood."""
    profiled = False
    """Whether some nuisances were maximised over, and not integrated out, before the model reached us."""
    forward = cast(Any, None)
    """For a model that is known only by its graph, what draws its toys and names its nuisances."""

    @cached_property
    def nuisances(self) -> tuple[Nuisance, ...]:
        """The nuisances that have a name and a stated constraint: by default, each field that holds a constraint."""
        stated = ((name, getattr(self, name)) for name in getattr(self, "__dataclass_fields__", ()))
        return tuple(Nuisance(name, x) for name, x in stated if isinstance(x, Constraint.__value__))

    @cached_property
    def floating(self) -> tuple[Nuisance, ...]:
        """Those of `nuisances` that are integrated out."""
        return tuple(nuisance for nuisance in self.nuisances if not isinstance(nuisance.constraint, Fixed))

    @property
    def constraints(self) -> dict[str, Constraint]:
        """The stated constraint of each floating nuisance, by name."""
        return {nuisance.name: nuisance.constraint for nuisance in self.floating}

    def effective_constraints(self) -> dict[str, Constraint]:
        """Return `constraints`, with any further bounds that the likelihood implies."""
        return self.constraints

    def rough_shapes(self) -> dict[str, Constraint]:
        """Return a guess at each floating nuisance's posterior. It steers the integration, and changes no result."""
        return self.effective_constraints()

    def named_systematics(self) -> tuple[str, ...]:
        """Return the nuisances whose names the user chose, and which another input may therefore share."""
        return tuple(nuisance.name for nuisance in self.floating if not nuisance.built_in)

    def stated_priors(self) -> dict[str, str]:
        """Return each nuisance's prior in words, by its name."""
        return {name: str(constraint) for name, constraint in self.constraints.items()}

    def graph_inputs(self) -> dict[str, Array]:
        """Return the data that replace those in the model's `Statement`, by the names of its inputs."""
        return {}

    @property
    def may_have_few_events(self) -> bool:
        """Whether the data may be counts or events, of which a few are far from Gaussian."""
        return bool(self.bins)

    def landmarks(self) -> tuple[float, ...]:
        """Return the values of the parameter at which the likelihood may have a kink or a narrow peak."""
        return ()

    @property
    def folding(self) -> Folding:
        """What may give the nuisances a second mode. Unless a model says otherwise, anything may."""
        return Folding()

    @property
    def is_linear(self) -> bool:
        """Whether every mean is known to be linear in the parameter."""
        return False

    @property
    def is_strength(self) -> bool:
        """Whether the parameter only scales the signal. The signal's own errors, or a floor, may still bend a mean."""
        return self.is_linear

    @property
    def may_subtract(self) -> bool:
        """Whether some yield may be negative at its nominal value, as one of interference is."""
        return True

    def bins_near_an_edge(self) -> frozenset[int]:
        """Return the positions of the counts whose mean may reach zero, or a floor, without an absurd pull."""
        return frozenset(range(len(self.bins)))

    def vanishing_factors(self) -> dict[str, Constraint]:
        """Return the nuisances that are likeliest to take the signal to zero, the likeliest first.

        The refusal of an improper posterior names them as its cause.
        """
        return {}

    def reach_of(self, name: str) -> frozenset[int]:
        """Find the counts whose mean may depend on a nuisance or on the parameter.

        Parameters
        ----------
        name : str
            The name of the nuisance or of the parameter.

        Returns
        -------
        frozenset of int
            Positions in `bins`.
        """
        return frozenset(range(len(self.bins)))

    @property
    def is_blind(self) -> bool:
        """Whether some count has not been given."""
        return any(bin.observed is None for bin in self.bins)

    def require_counts(self) -> tuple[float, ...]:
        """Return the count in each bin, or raise `InputError` if one is blind."""
        if blind := [bin.name for bin in self.bins if bin.observed is None]:
            raise InputError(f"channel {blind[0]!r} has no observed count; give it one, or ask for expected limits")
        return tuple(bin.observed or 0.0 for bin in self.bins)
