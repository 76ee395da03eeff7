"""The numerical errors of a posterior's figures, from those of the curve.

A small change e(mu) of log L changes a figure by the posterior mean of influence(mu) e(mu). For the probability
below q, the influence is 1[mu <= q] - cdf(q), and for the mean it is mu - mean. Bounds on e add up with |influence|.
Sampling errors keep their signs within each replicate, and the replicates add in quadrature.
"""

from dataclasses import dataclass

import numpy as np

from bayeslimits._core.checks import Array, ArrayFunction
from bayeslimits.priors import Prior
from bayeslimits.results.curve.piecewise import UNKNOWN
from bayeslimits.results.likelihood_curve import LikelihoodCurve
from bayeslimits.results.univariate.integer import Lattice
from bayeslimits.results.univariate.propriety import Shape

WORST_ERROR = 0.02
"""No figure is given whose relative numerical error is larger."""
_ROUGH = 0.2
"""An error of log L from this size on marks a tail that Markov chains left to Laplace's approximation."""
_MOST_QUANTILES, _PICKED = 64, 33
"""The errors of more than 64 quantiles are interpolated between those of 33."""
_WEIGHTLESS, _TAIL_FACTOR = 1e-15, 1e3
"""Nodes with less probability than the first are skipped. In a tail thinner than one over the second, the
quadrature's error shrinks in proportion."""


@dataclass(frozen=True)
class Propagation:
    """Carries a curve's errors to figures. `in_parameter` turns a shape's variable into the curve's."""

    likelihood: LikelihoodCurve
    prior: Prior
    in_parameter: ArrayFunction = np.asarray

    def response(self, shape: Shape, influence: Array, *, bounds: bool = True) -> Array:
        """The error of each figure that changes by the mean of influence * (change in log L)."""
        held = np.flatnonzero(shape.weights > _WEIGHTLESS)
        weighted = influence[:, held] * shape.weights[held]
        curve, places = self.likelihood.curve, self.in_parameter(shape.nodes[held])
        errors = curve.error_at(places) + self.prior.error
        bound = bounds * np.abs(weighted) @ np.where(np.isinf(errors), 1.0, np.expm1(np.minimum(errors, UNKNOWN)))
        return bound + np.linalg.norm(curve.scatter_of(weighted, places), axis=1) if curve.is_sampled else bound

    def of_quantiles(self, shape: Shape, values: Array, *, bounds: bool = True) -> Array:
        """The error of each of these quantiles. Without `bounds`, only the part that comes from sampling."""
        if len(values) > _MOST_QUANTILES:
            picked = np.quantile(values, np.linspace(0, 1, _PICKED))
            return np.interp(values, picked, self.of_quantiles(shape, picked))
        if isinstance(shape, Lattice):
            return self.of_places(shape, values, bounds=bounds)
        errors = np.abs(self.reach_of(shape, values, bounds=bounds) - values).max(axis=0)
        return np.where((values > shape.lower) & (values < shape.upper), errors + 4 * np.spacing(np.abs(values)), 0.0)

    def reach_of(self, shape: Shape, values: Array, *, bounds: bool = True) -> Array:
        """The least and the most that each quantile can be. Beside a gap, a small error carries it right across."""
        below, shifts = self._probabilities(shape, values, bounds)
        return shape.quantile(np.clip(np.concatenate([below - shifts, below + shifts]), 0, 1)).reshape(2, -1)

    def of_places(self, shape: Shape, values: Array, *, bounds: bool = True) -> Array:
        """The error of a mode or of a densest region's end: that of the probability below it, over the density."""
        _, shifts = self._probabilities(shape, values, bounds)
        if isinstance(shape, Lattice):
            return np.where(shifts < WORST_ERROR / 4, 0.0, 1.0)
        with np.errstate(all="ignore"):
            # At a jump in the density, the higher side counts.
            step = 1e-9 * np.abs(values)
            heights = np.fmax.reduce([shape.pdf(values + side * step) for side in (-1, 0, 1)])
            inside = (values > shape.lower) & (values < shape.upper)
            return np.where(inside, shifts / heights + 4 * np.spacing(np.abs(values)), 0.0)

    def _probabilities(self, shape: Shape, values: Array, bounds: bool) -> tuple[Array, Array]:
        """The probability below each value, and its error."""
        below = shape.cdf(values)
        shifts = self.response(shape, below[:, None] - (shape.nodes <= values[:, None]), bounds=bounds)
        return below, shifts + shape.error * np.minimum(1, _TAIL_FACTOR * np.minimum(below, 1 - below))

    def uncharted(self, shape: Shape) -> tuple[Array, Array]:
        """The values of the parameter at which the curve only continues its last slope, and their probabilities."""
        values = self.in_parameter(shape.nodes)
        beyond = np.isinf(self.likelihood.curve.error_at(values))
        return values[beyond], shape.weights[beyond]

    def is_rough(self, values: Array) -> bool:
        """Whether Markov chains have left the curve to an approximation at any of these values."""
        errors = self.likelihood.curve.error_at(self.in_parameter(values))
        is_large = np.isfinite(errors) & (errors >= _ROUGH)
        return self.likelihood.diagnostics.tail_is_approximate and bool(is_large.any())


def allowed_error(values: Array, spread: float) -> Array:
    """The largest numerical error with which a figure is still given."""
    return np.minimum(WORST_ERROR * np.maximum(np.abs(values), spread), spread / 4)
