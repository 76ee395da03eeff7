"""The nuisances that formulas refer to by name."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace

from bayeslimits.errors import InputError
from bayeslimits.models.base import Model
from bayeslimits.models.constraints import Constraint, Fixed, Free, Uniform
from bayeslimits.models.structure import Nuisance


def named(given: Mapping[str, Constraint | float] | Sequence[Nuisance]) -> tuple[Nuisance, ...]:
    """The nuisances as a tuple. A plain number is one that is held there."""
    if not isinstance(given, Mapping):
        return tuple(given)
    return tuple(Nuisance(name, as_constraint(value, name)) for name, value in given.items())


def as_constraint(value: Constraint | float, name: str) -> Constraint:
    if isinstance(value, int | float):
        return Fixed(float(value))
    if not isinstance(value, Constraint.__value__):
        raise InputError(f"the nuisance {name!r} needs a constraint such as Normal(0, 1), not {value!r}")
    return value


def left_to_the_data(constraint: Constraint) -> Constraint:
    """The range of a background's flat prior is seldom a belief, so toys must take its fitted value, and not a draw."""
    return (
        Free(constraint.nominal, constraint.lower, constraint.upper) if isinstance(constraint, Uniform) else constraint
    )


def for_formulas(model: Model, nuisances: Sequence[Nuisance], in_backgrounds: Container[str]) -> list[Nuisance]:
    """The stated nuisances, and a flat one for each declared parameter but that of interest."""
    others = [own for own in model.parameters if own.name != model.parameter.name]
    for whole in (own for own in others if own.integer):
        raise InputError(f"{whole.name!r} cannot be an integer: only the parameter of interest can")
    return [
        *(replace(n, constraint=left_to_the_data(n.constraint)) if n.name in in_backgrounds else n for n in nuisances),
        *(Nuisance(own.name, Free.within(own.lower, own.upper)) for own in others),
    ]
