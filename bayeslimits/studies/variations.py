"""Other reasonable priors for a model's nuisances: another shape, or another width."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from bayeslimits._core.defaults import SHAPES
from bayeslimits.models.base import Model
from bayeslimits.models.constraints import Constraint, Gamma, LogNormal, Normal, Uniform, uncertain


def nuisance_variations(model: Model) -> Iterator[tuple[str, str, Callable[[], Model]]]:
    """A name, a description and a builder for each variation that changes something.

    A sideband's prior follows from its count, and a free factor has no width, so neither is varied.
    """
    stated = model.constraints
    # A Gaussian about zero is the argument of an effect, and no yield or factor that could take another shape.
    yields = {n: c for n, c in stated.items() if isinstance(c, LogNormal | Gamma | Normal) and c.lower >= 0 < c.mean}
    for shape in SHAPES:
        if changed := {name: own for name, own in yields.items() if type(own).__name__.lower() != shape}:
            words = f"every x ± e as a {shape} with that mean and sd"
            yield f"all {shape}", words, partial(_reshaped, model, changed, shape)
    if any(_scaled(constraint, 2.0) != constraint for constraint in stated.values()):
        for name, factor in (("widths halved", 0.5), ("widths doubled", 2.0)):
            yield name, f"every stated uncertainty times {factor:g}", partial(_rescaled, model, factor)


def _reshaped(model: Model, changed: dict[str, LogNormal | Gamma | Normal], shape: str) -> Model:
    return model.with_constraints({name: uncertain(own.mean, own.sd, shape) for name, own in changed.items()})  # type: ignore[misc]


def _rescaled(model: Model, factor: float) -> Model:
    return model.with_constraints({name: _scaled(own, factor) for name, own in model.constraints.items()})


def _scaled(constraint: Constraint, factor: float) -> Constraint:
    match constraint:
        case Normal(sd=sd, sd_below=below):
            return replace(constraint, sd=sd * factor, sd_below=below and below * factor)
        case LogNormal(sd=sd) | Gamma(sd=sd):
            return replace(constraint, sd=sd * factor)
        case Uniform(lower, upper):
            middle, half = (lower + upper) / 2, (upper - lower) / 2 * factor
            return Uniform(max(middle - half, 0.0) if lower >= 0 else middle - half, middle + half)
    return constraint
