"""Priors as PyMC variables, and PyMC variables as priors."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import Apply, Op, ancestors, vectorize_graph

from bayeslimits.errors import InputError
from bayeslimits.values import Array

# Interprets a graph as it stands: no compiler, and no time spent on rewrites.
INTERPRETED = pytensor.compile.mode.Mode(linker="py", optimizer=None)


def flat_within(name: str, lower: Any, upper: Any, start: Any = None, **kwargs: Any) -> Any:
    """A variable, or a vector of them, with constant density between bounds that may be infinite."""
    lower, upper = np.asarray(lower, dtype=float), np.asarray(upper, dtype=float)
    if np.isfinite([lower, upper]).all():
        return pm.Uniform(name, lower, upper, initval=start, **kwargs)
    if np.isinf([lower, upper]).all():
        return pm.Flat(name, initval=start, **kwargs)
    if (lower == 0).all() and np.isinf(upper).all():
        return pm.HalfFlat(name, initval=start, **kwargs)
    if start is None:
        start = np.where(np.isfinite(lower), lower + 1, upper - 1)
    bounds = pm.distributions.transforms.Interval(bounds_fn=lambda *_: (pt.constant(lower), pt.constant(upper)))
    return pm.Flat(name, default_transform=bounds, initval=start, **kwargs)


def with_density(name: str, lower: float, upper: float, log_density: Callable[[Any], Any]) -> Any:
    variable = flat_within(name, lower, upper)
    pm.Potential(f"{name}_prior", log_density(variable))
    return variable


def whole_within(name: str, lower: float, upper: float, log_density: Callable[[Array], Array] | None) -> Any:
    """An integer variable. PyMC has none without bounds, so 32-bit ones stand in for infinity."""
    first, last = math.ceil(max(lower, -(2**30))), math.floor(min(upper, 2**30))
    variable = pm.DiscreteUniform(name, first, last, initval=min(max(1, first), last))
    if log_density:
        pm.Potential(f"{name}_prior", NumericalDensity(log_density)(variable))
    return variable


class NumericalDensity(Op):
    """A NumPy log-density of one number, with a central difference as its gradient."""

    def __init__(self, function: Callable[[Array], Array]) -> None:
        self.function = function

    def make_node(self, value: Any) -> Any:
        return Apply(self, [pt.cast(value, "float64")], [pt.dscalar()])

    def perform(self, node: Any, inputs: list[Array], outputs: list[list[Any]]) -> None:
        outputs[0][0] = self.function(np.reshape(inputs[0], 1)).reshape(())

    def pullback(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        step = 1e-6 * pt.abs(inputs[0]) + 1e-300
        return [cotangents[0] * (self(inputs[0] + step) - self(inputs[0] - step)) / (2 * step)]


def random_parents(variable: Any) -> list[Any]:
    """The named random variables that a variable's distribution depends on."""
    found = ancestors(variable.owner.inputs)
    return [v for v in found if v.owner and v.name and isinstance(v.owner.op, pm.logprob.abstract.MeasurableOp)]


def bounds_of(variable: Any, transform: Any) -> tuple[Array, Array]:
    """Where an elementwise transform takes minus and plus infinity."""
    if transform is None:
        return np.array(-math.inf), np.array(math.inf)
    ends = [transform.backward(pt.constant(end), *variable.owner.inputs) for end in (-math.inf, math.inf)]
    with np.errstate(all="ignore"):
        first, second = pytensor.function([], ends, mode=INTERPRETED)()
    return np.fmin(first, second), np.fmax(first, second)


def sample_of(variable: Any, size: int) -> Array | None:
    """Seeded draws from a distribution, or None if it has none, as a flat one."""
    try:
        return np.asarray(pm.draw(variable, draws=size, random_seed=0, mode=INTERPRETED), dtype=float)
    except (NotImplementedError, ValueError):
        return None


def read_distribution(
    variable: Any, probabilities: Array
) -> tuple[Callable[[Array], Array], tuple[float, float], tuple[float, ...]]:
    """The log-density, the support and some quantiles of a scalar PyMC distribution."""
    if variable.owner is None or variable.ndim or random_parents(variable):
        raise InputError("a PyMC prior must be a distribution of one number, without random parents")
    one, many = pt.scalar(dtype=variable.dtype), pt.vector(dtype=variable.dtype)
    try:
        graph = vectorize_graph(pm.logp(variable, one) + pt.zeros_like(one, dtype="float64"), {one: many})
    except NotImplementedError:
        raise InputError("PyMC cannot derive a density for this prior") from None
    function = pytensor.function([many], graph, mode=INTERPRETED, allow_input_downcast=True)
    transform = pm.distributions.transforms._default_transform(variable.owner.op, variable)
    lower, upper = bounds_of(variable, transform)
    sample = sample_of(variable, 200)
    landmarks = () if sample is None else tuple(np.quantile(sample, probabilities))
    return function, (float(lower), float(upper)), landmarks
