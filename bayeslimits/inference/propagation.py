"""The numerical errors of a posterior's figures, from those of the curve."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bayeslimits.errors import IntegrationError
from bayeslimits.inference.cut_off import Shape
from bayeslimits.inference.lattice import Lattice
from bayeslimits.priors import Prior
from bayeslimits.values import Array

if TYPE_CHECKING:
    from bayeslimits.inference.likelihood import Likelihood

WORST_ERROR = 0.02
_ROUGH = 0.2


@dataclass(frozen=True)
class Propagation:
    """`in_parameter` turns values of a shape's variable into those of the curve's."""

    likelihood: Likelihood
    prior: Prior
    in_parameter: Callable[[Array], Array] = np.asarray

    def response(self, shape: Shape, influence: Array, *, bounds: bool = True) -> Array:
        """The error of each figure that changes by the mean of influence * (change in log L)."""
        held = np.flatnonzero(shape.weights > 1e-15)
        weighted = influence[:, held] * shape.weights[held]
        curve, places = self.likelihood.curve, self.in_parameter(shape.nodes[held])
        errors = curve.error_at(places) + self.prior.error
        bound = bounds * np.abs(weighted) @ np.where(np.isinf(errors), 1.0, np.expm1(np.minimum(errors, 50)))
        return bound + np.linalg.norm(curve.scatter_of(weighted, places), axis=1) if curve.is_sampled else bound

    def of_quantiles(self, shape: Shape, values: Array, *, bounds: bool = True) -> Array:
        """Without `bounds`, the part that comes from sampling."""
        if len(values) > 64:
            picked = np.quantile(values, np.linspace(0, 1, 33))
            return np.interp(values, picked, self.of_quantiles(shape, picked))
        below = shape.cdf(values)
        shifts = self.response(shape, below[:, None] - (shape.nodes <= values[:, None]), bounds=bounds)
        shifts += shape.error * np.minimum(1, 1e3 * np.minimum(below, 1 - below))
        if isinstance(shape, Lattice):
            return np.where(shifts < WORST_ERROR / 4, 0.0, 1.0)
        with np.errstate(all="ignore"):
            inside = (values > shape.lower) & (values < shape.upper)
            return np.where(inside, shifts / shape.pdf(values) + 4 * np.spacing(np.abs(values)), 0.0)

    def uncharted(self, shape: Shape) -> float:
        """The probability where the curve only continues its last slope."""
        return float(shape.weights[np.isinf(self.likelihood.curve.error_at(self.in_parameter(shape.nodes)))].sum())

    def is_rough(self, values: Array) -> bool:
        """Whether Markov chains have left the curve to an approximation at any of these values."""
        errors = self.likelihood.curve.error_at(self.in_parameter(values))
        return self.likelihood.engine != "integrate" and bool(np.any(np.isfinite(errors) & (errors >= _ROUGH)))

    def require_small(self, what: str, shape: Shape, values: Array, errors: Array, spread: float) -> None:
        allowed = np.minimum(WORST_ERROR * np.maximum(np.abs(values), spread), spread / 4)
        if np.all(errors <= allowed):
            return
        if self.uncharted(shape) > 1e-4:
            lower, upper = self.likelihood.curve.reach
            raise IntegrationError(
                f"no {what}: the prior {self.prior.name} puts weight where the likelihood curve does not reach "
                f"(it covers {lower:.4g} to {upper:.4g}). Fit the original input with this prior"
            )
        worst = int(np.argmax(errors - allowed))
        raise IntegrationError(
            f"no {what}: its numerical error, {errors[worst]:.2g} on {values[worst]:.3g}, is too large under the prior "
            f"{self.prior.name}. Fit the original input with this prior and a smaller rtol, or with another engine"
        )
