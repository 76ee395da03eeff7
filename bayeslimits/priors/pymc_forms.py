"""Priors as PyMC variables, and PyMC variables as priors."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import Apply, Op, vectorize_graph

from bayeslimits._core.checks import Array, ArrayFunction
from bayeslimits._core.pymc_compat import INTERPRETED, default_transform, interpreted, random_parents
from bayeslimits.errors import InputError

_TRANSFORM_PROBES = (-math.inf, -1e150, -300.0, -7.0, -2.0, -0.5, 0.0, 0.5, 2.0, 7.0, 300.0, 1e150, math.inf)
"""Where a transform is tried. The large values stand in for infinity, at which a formula may give NaN."""
_ROUNDING = 1e-12
"""A relative change below this is taken to be rounding."""
_LARGEST_WHOLE = 2**30
"""Stands in for infinity as the bound of an integer, since PyMC has no integer variable without bounds."""
_STEP, _LEAST_STEP = 1e-6, 1e-300
"""The relative step of a central difference, and what keeps it above zero in any units."""
_LANDMARK_DRAWS = 200
"""Draws for a prior's rough quantiles, which only tell the integrator where to look."""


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
    """A flat variable, with its log-density as the potential `NAME_prior`."""
    variable = flat_within(name, lower, upper)
    pm.Potential(f"{name}_prior", log_density(variable))
    return variable


def whole_within(name: str, lower: float, upper: float, log_density: ArrayFunction | None) -> Any:
    """An integer variable between bounds that may be infinite. It is flat unless there is a `log_density`."""
    first, last = math.ceil(max(lower, -_LARGEST_WHOLE)), math.floor(min(upper, _LARGEST_WHOLE))
    variable = pm.DiscreteUniform(name, first, last, initval=min(max(1, first), last))
    if log_density:
        pm.Potential(f"{name}_prior", NumericalDensity(log_density)(variable))
    return variable


class NumericalDensity(Op):
    """A NumPy log-density of one number, with a central difference as its gradient."""

    def __init__(self, function: ArrayFunction) -> None:
        self.function = function

    def make_node(self, value: Any) -> Any:
        return Apply(self, [pt.cast(value, "float64")], [pt.dscalar()])

    def perform(self, node: Any, inputs: list[Array], outputs: list[list[Any]]) -> None:
        outputs[0][0] = self.function(np.reshape(inputs[0], 1)).reshape(())

    def pullback(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        step = _STEP * pt.abs(inputs[0]) + _LEAST_STEP
        return [cotangents[0] * (self(inputs[0] + step) - self(inputs[0] - step)) / (2 * step)]


def bounds_of(variable: Any, transform: Any) -> tuple[Array, Array]:
    """The range onto which an elementwise transform maps the whole line."""
    lower, upper = np.array(-math.inf), np.array(math.inf)
    for link in _links(transform):
        if isinstance(link, pm.distributions.transforms.CircularTransform):
            wraps = (lower < -math.pi) | (upper > math.pi)
            lower, upper = np.where(wraps, -math.pi, lower), np.where(wraps, math.pi, upper)
        else:
            lower, upper = _image(link, variable, lower, upper)
    return lower, upper


def _links(transform: Any) -> list[Any]:
    """The plain transforms of a chain, in the order that leads from the whole line to the variable."""
    if isinstance(transform, pm.distributions.transforms.ChainedTransform):
        return [link for part in reversed(transform.transform_list) for link in _links(part)]
    return [] if transform is None else [transform]


def _image(transform: Any, variable: Any, lower: Array, upper: Array) -> tuple[Array, Array]:
    """The range onto which one plain transform maps these bounds. It must be monotonic."""
    point = pt.tensor(shape=(None,) * variable.ndim)
    backward = pytensor.function([point], transform.backward(point, *variable.owner.inputs), mode=INTERPRETED)
    shape = np.broadcast_shapes(lower.shape, upper.shape, tuple(size or 1 for size in variable.type.shape))
    with np.errstate(all="ignore"):
        images = np.array([backward(np.broadcast_to(np.clip(x, lower, upper), shape)) for x in _TRANSFORM_PROBES])
        steps = np.diff(images, axis=0)
        steps = np.where(np.abs(steps) < _ROUNDING * np.abs(images[1:]), 0, steps)
    if ((steps > 0).any(axis=0) & (steps < 0).any(axis=0)).any():
        raise InputError(
            f"the transform {type(transform).__name__} of {variable.name!r} is not one to one; "
            "state the range with default_transform=pm.distributions.transforms.Interval(lower, upper)"
        )
    return np.fmin.reduce(images), np.fmax.reduce(images)


def sample_of(variable: Any, size: int) -> Array | None:
    """Seeded draws from a distribution, or None if it has none, as a flat one."""
    try:
        with interpreted():
            return np.asarray(pm.draw(variable, draws=size, random_seed=0, mode=INTERPRETED), dtype=float)
    except (NotImplementedError, ValueError):
        return None


def read_distribution(
    variable: Any, probabilities: Array
) -> tuple[ArrayFunction, tuple[float, float], tuple[float, ...]]:
    """The log-density, the support and some quantiles of a scalar PyMC distribution."""
    if variable.owner is None or variable.ndim or random_parents(variable):
        raise InputError("a PyMC prior must be a distribution of one number, without random parents")
    one, many = pt.scalar(dtype=variable.dtype), pt.vector(dtype=variable.dtype)
    try:
        graph = vectorize_graph(pm.logp(variable, one) + pt.zeros_like(one, dtype="float64"), {one: many})
    except NotImplementedError:
        raise InputError("PyMC cannot derive a density for this prior") from None
    function = pytensor.function([many], graph, mode=INTERPRETED, allow_input_downcast=True)
    lower, upper = bounds_of(variable, default_transform(variable))
    sample = sample_of(variable, _LANDMARK_DRAWS)
    landmarks = () if sample is None else tuple(np.quantile(sample, probabilities))

    def log_density(values: Array) -> Array:
        """A formula of the user's own may give NaN outside its support."""
        with np.errstate(all="ignore"):
            return np.fmax(function(values), -np.inf)

    return log_density, (float(lower), float(upper)), landmarks
