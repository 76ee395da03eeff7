"""The range and the rough shape of each variable in a user's PyMC model, before the data are seen."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import ancestors, graph_replace
from pytensor.graph.traversal import toposort

from bayeslimits._core import pymc_compat as compat
from bayeslimits._core.checks import Array
from bayeslimits.errors import InputError
from bayeslimits.inference.logdensity.backend.program import Program
from bayeslimits.inference.logdensity.user_model import line_scans
from bayeslimits.models.constraints import Constraint, Gamma, LogNormal, Normal
from bayeslimits.models.pymc.standard_forms import has_known_support
from bayeslimits.priors.pymc_forms import bounds_of, sample_of

_ONE_SIGMA = np.array([0.16, 0.5, 0.84])
"""The probabilities of a normal's median, and of one standard deviation on either side of it."""
_DRAWS = 64
"""Draws for a prior's rough quantiles. An error in these costs time, but never accuracy."""
_NARROWEST, _TINY = 1e-11, 1e-300
"""The least width of a rough shape, relative to its centre and absolute, so that a step still changes the value."""
_WIDEST = 3
"""The greatest width of a positive rough shape, relative to its centre; an empirical choice."""


class Terms:
    """The sum of log-densities that depend on one variable, element by element, as a function of its values."""

    def __init__(self, variable: Any, terms: list[Any], start: Array) -> None:
        self._start, self._value = start, pt.tensor(name=variable.name, shape=start.shape)
        total = pt.add(pt.zeros(start.shape), *(term if start.ndim else term.sum() for term in terms))
        self._total = graph_replace(total, {variable: self._value.astype(variable.dtype)}, strict=False)

    @cached_property
    def _program(self) -> Program:
        return Program({self._value: self._start}, [self._total])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_program"}

    def __call__(self, values: Array) -> Array:
        """`values` has one row for each element; for a variable that is one number, it may be flat."""
        points = np.reshape(values, (*self._start.shape, 1, -1))
        heights = np.broadcast_to(self._program(points)[0], points.shape).reshape(np.shape(values))
        return np.where(heights < np.inf, heights, -np.inf)


class OwnPrior:
    """What a variable's distribution, its transform and the potentials on it alone say about it."""

    def __init__(self, model: pm.Model, variable: Any, start: Array) -> None:
        self._model, self._variable, self.start = model, variable, start
        self._family = compat.distribution_of(variable.owner.op)
        self._default = compat.default_transform(variable)
        self.transform = model.rvs_to_transforms.get(variable) or self._default

    @cached_property
    def has_fixed_range(self) -> bool:
        """Whether the transform does nothing but confine each element between two constants."""
        if self.transform is None:
            return True
        if self._variable.ndim and getattr(self.transform, "ndim_supp", None) != 0:
            return False
        natural = self.transform.backward(self._variable.type(), *self._variable.owner.inputs)
        return not any(map(compat.is_random, ancestors([natural])))

    @cached_property
    def range(self) -> tuple[Array, Array]:
        """Each element's bounds: the transform's, moved in to where the density or a potential ends."""
        if not self.has_fixed_range:
            raise InputError(f"the transform of {self._variable.name!r} has random bounds; give it fixed ones")
        lower, upper = (np.broadcast_to(end, self.start.shape).ravel() for end in self._stated_range)
        if self._potentials or not has_known_support(self._variable):
            with np.errstate(all="ignore"):
                lower, upper = line_scans.support(self._terms, np.clip(self.start.ravel(), lower, upper), lower, upper)
        if (lower >= upper).any():
            raise InputError(f"the transform of {self._variable.name!r} leaves none of its distribution's range")
        return lower.reshape(self.start.shape), upper.reshape(self.start.shape)

    @property
    def is_cut(self) -> bool:
        """Whether a transform or a wall leaves less than the distribution's own range."""
        if not (self.has_other_transform or self._potentials):
            return False
        if isinstance(self._default, pm.logprob.transforms.IntervalTransform) and not self._is_alone:
            # Its own bounds may be random.
            return True
        own = bounds_of(self._variable, self._default)
        return any((first != second).any() for first, second in zip(self.range, own, strict=True))

    @cached_property
    def _stated_range(self) -> tuple[Array, Array]:
        lower, upper = bounds_of(self._variable, self.transform)
        if self.has_other_transform and self._is_alone:
            own_lower, own_upper = bounds_of(self._variable, self._default)
            return np.maximum(lower, own_lower), np.minimum(upper, own_upper)
        return lower, upper

    @property
    def has_other_transform(self) -> bool:
        """Whether the user gave a transform other than the distribution's default one."""
        return not compat.is_same_transform(self.transform, self._default)

    @cached_property
    def _is_alone(self) -> bool:
        """Whether each element has a density of its own, which no other variable affects."""
        return not compat.random_parents(self._variable) and not getattr(self._variable.owner.op, "ndim_supp", 1)

    @cached_property
    def _potentials(self) -> list[Any]:
        found = (_by_element(potential, self._variable, self.start) for potential in self._model.potentials)
        return [term for term in found if term is not None]

    @cached_property
    def _terms(self) -> Terms:
        if not self._is_alone:
            return Terms(self._variable, self._potentials, self.start)
        value = self._variable.type()
        own = graph_replace(log_density_of(self._variable, value), {value: self._variable}, strict=False)
        return Terms(self._variable, [own, *self._potentials], self.start)

    def nominal(self, typical: Array) -> Array:
        """PyMC's `typical` value, which is the mean where there is one. For a cut or constrained prior, its peak."""
        if not (self.has_fixed_range and self._is_alone):
            return typical
        if not (self._potentials or self.is_cut or self._family in (pm.Truncated, pm.TruncatedNormal)):
            return typical
        with np.errstate(all="ignore"):
            peak = line_scans.peak(self._terms, self._quantiles[1], *(end.ravel() for end in self.range))
        return peak.reshape(self.start.shape)

    @property
    def lacks_scale(self) -> bool:
        """Whether the prior of any element is improper."""
        return not np.isfinite(self._quantiles).all()

    def rough_shapes(self, measured: tuple[Array, Array] | None = None) -> list[Constraint]:
        """For each element, a constraint with its bounds and about its place and width.

        Where the prior has none, they come from the `measured` values and errors, or else from the start.
        """
        lower, upper = (end.ravel() for end in self.range)
        low, centres, high = self._quantiles
        widths = np.maximum((high - low) / 2, _NARROWEST * np.abs(centres)) + _TINY
        place, error = (part.ravel() for part in measured or (self.start, np.array(np.inf)))
        place = np.clip(place, lower, upper)
        scale = np.maximum(np.abs(place), np.where(np.isfinite(error), error, 1.0))
        widths = np.where(np.isfinite(widths), widths, scale)
        centres = np.where(np.isfinite(centres), centres, np.where((lower == 0) & (upper == math.inf), scale, place))
        positive = LogNormal if self._family is pm.LogNormal else Gamma
        shapes: list[Constraint] = []
        for low, centre, width, high in zip(lower, centres, widths, upper, strict=True):
            if (low, high) == (0, math.inf) and centre > 0 and self._family not in (pm.Normal, pm.TruncatedNormal):
                shapes.append(positive(centre, min(width, _WIDEST * centre)))
            else:
                shapes.append(Normal(centre, width, low, high))
        return shapes

    @cached_property
    def _quantiles(self) -> Array:
        """The `_ONE_SIGMA` quantiles: from draws unless it is cut, else from the density; NaN if improper."""
        if not (self._is_alone and (self._potentials or self.has_other_transform)):
            sample = sample_of(self._variable, _DRAWS)
            if sample is not None and np.isfinite(sample).all():
                return np.quantile(sample.reshape(len(sample), -1), _ONE_SIGMA, axis=0)
        lower, upper = (end.ravel() for end in self.range)
        with np.errstate(all="ignore"):
            start = np.clip(self.start.ravel(), lower, upper)
            return line_scans.quantiles(self._terms, start, lower, upper, _ONE_SIGMA)


def _by_element(potential: Any, variable: Any, start: Array) -> Any:
    """The potential's term for each element of the variable; None if it ties them together, or to another variable."""
    if [found for found in ancestors([potential], blockers=[variable]) if compat.is_random(found)] != [variable]:
        return None
    if not variable.ndim:
        return potential
    while isinstance(potential.owner.op, pt.math.Sum):
        potential = potential.owner.inputs[0]
    dependent = {variable}
    for node in toposort([potential], blockers=[variable]):
        if not dependent.isdisjoint(node.inputs):
            if not isinstance(node.op, pt.elemwise.Elemwise):
                return None
            dependent.update(node.outputs)
    value = pt.tensor(shape=start.shape)
    (example,) = Program({value: start}, [graph_replace(potential, {variable: value})])(start[..., None, None])
    return potential if example.shape[:-2] == start.shape else None


def log_density_of(variable: Any, value: Any) -> Any:
    """The graph of a variable's log-density at `value`."""
    try:
        return pm.logp(variable, value, warn_rvs=False)
    except NotImplementedError:
        raise no_density([variable]) from None


def no_density(variables: list[Any]) -> InputError:
    """The error for variables of which at least one has no density that PyMC can derive."""
    names = " or ".join(repr(variable.name) for variable in variables)
    return InputError(f"PyMC cannot derive the density of {names}; give it one, as pm.CustomDist(..., logp=...) does")


def support_points(model: pm.Model, given: dict[Any, Any] | None = None) -> dict[Any, Array]:
    """Each free variable's value in `given`, by default the model's starting values, or else PyMC's typical value.

    It is untransformed, and need not lie within a transform's bounds.
    """
    with np.errstate(all="ignore"):
        values = compat.initial_values(model, model.rvs_to_initial_values if given is None else given)
    return {variable: np.asarray(value, dtype=float) for variable, value in zip(model.free_RVs, values, strict=True)}
