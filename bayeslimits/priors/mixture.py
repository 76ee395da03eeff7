"""A weighted sum of priors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from bayeslimits._core.checks import Array, positive
from bayeslimits.errors import InputError
from bayeslimits.priors.base import Context, Prior
from bayeslimits.priors.single_forms import single_prior


@dataclass(frozen=True, repr=False)
class Mixture(Prior):
    """A weighted sum of proper priors, each normalised over the parameter's range.

    The density is the sum of `weight * p(mu) / Z`, where Z is the integral of p over that range. The text form is
    `"0.7*half-normal:1+0.3*flat:0,20"`.

    Parameters
    ----------
    parts : sequence of (float, prior)
        Positive weights, which need not add up to 1, and their priors. A prior may also be its text form, a SciPy or
        PyMC distribution, or a log-density function.
    log_masses : tuple of float, optional
        Each part's log Z. Leave it out: it is filled in when the prior is applied to a likelihood.

    Examples
    --------
    >>> import bayeslimits as bl
    >>> prior = bl.priors.Mixture([(0.7, bl.priors.Exponential(1)), (0.3, "flat:0,20")])
    >>> round(bl.fit(bl.Poisson(observed=0)).posterior(prior).upper_limit(0.9), 3)
    1.197
    """

    parts: Sequence[tuple[float, Prior]]
    log_masses: tuple[float, ...] | None = field(default=None, compare=False, kw_only=True)

    def __post_init__(self) -> None:
        parts = tuple((positive(weight, "a mixture's weight"), single_prior(prior)) for weight, prior in self.parts)
        object.__setattr__(self, "parts", parts)
        if not parts:
            raise InputError("a mixture needs at least one prior")

    def check_range(self, lower: float, upper: float, *, integer: bool) -> None:
        for _, prior in self.parts:
            prior.check_range(lower, upper, integer=integer)

    def bind(self, context: Context) -> Prior:
        parts = [(weight, prior.bind(context)) for weight, prior in self.parts]
        return Mixture(parts, log_masses=tuple(context.log_mass(prior) for _, prior in parts))

    def log_density(self, values: Array) -> Array:
        if self.log_masses is None:
            raise InputError("a mixture depends on the parameter's range; take it from likelihood.posterior(...).prior")
        total = np.full(values.shape, -np.inf)
        for (weight, prior), log_mass in zip(self.parts, self.log_masses, strict=True):
            inside = (values >= prior.support[0]) & (values <= prior.support[1])
            term = prior.log_density(values[inside]) + math.log(weight) - log_mass
            total[inside] = np.logaddexp(total[inside], term)
        return total

    @property
    def support(self) -> tuple[float, float]:
        return min(prior.support[0] for _, prior in self.parts), max(prior.support[1] for _, prior in self.parts)

    @property
    def landmarks(self) -> tuple[float, ...]:
        return tuple(x for _, prior in self.parts for x in (*prior.landmarks, *prior.support))

    @property
    def is_opaque(self) -> bool:
        return any(prior.is_opaque for _, prior in self.parts)

    @property
    def name(self) -> str:
        return "+".join(f"{weight:.15g}*{prior.name}" for weight, prior in self.parts)

    @property
    def words(self) -> str:
        return "a mixture of " + " and ".join(f"({prior.words}; weight {weight:g})" for weight, prior in self.parts)
