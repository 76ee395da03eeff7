"""Why a posterior cannot give a figure, as the curve and the model show it, and what cures that."""

from __future__ import annotations

import math
from collections.abc import Sized
from dataclasses import dataclass

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits._core.messages import ADVICE, some
from bayeslimits.errors import ImproperPosteriorError, IntegrationError, NoAnswerError, NotApplicableError
from bayeslimits.models.constraints import Constraint, Free, Gamma, LogNormal, Sideband
from bayeslimits.priors import Prior
from bayeslimits.results.curve.coarse_scan import FARTHEST
from bayeslimits.results.likelihood_curve import LikelihoodCurve
from bayeslimits.results.univariate.propriety import MOMENTS, Shape, Unsettled

TABLE_ENGINE = "interpolation of a table"

_LEVER = 1e3
"""The exponent of a tail is read over this factor in distance, which is that between the two cut-offs."""
_LEVEL = 0.05
"""An exponent that is smaller than this is taken for zero."""
_INTEGRABLE, _STEEP = -1.005, -2.5
"""A density must fall faster than the first of these powers to have an integral. The second gives sound limits."""
_FOLLOWED = 60.0
"""Every engine follows log L down at least this far, so a curve that ends higher up has a long tail."""
_GAP = 0.01
"""Between two peaks, a density below this share of the lower one is a gap."""
_MOST_NAMED = 4
_BOUND = "bound the range with --range, or use a prior such as normal:MEAN,SD; the result then depends on that choice"


class GapError(IntegrationError):
    """A quantile lies where the posterior is empty, so that it has no one value. The other figures stand."""


@dataclass(frozen=True)
class Refusals:
    """Makes the exceptions of one posterior, each with its cause and its cure."""

    likelihood: LikelihoodCurve
    prior: Prior

    def long_tail(self, found: Unsettled, far: Shape, near: Shape) -> NoAnswerError:
        """`far` and `near` are the posterior of the parameter with its far and its nearer cut-off."""
        below, above = far.cdf(np.array([np.nextafter(near.lower, -np.inf), near.upper]))
        ends = np.array([near.lower, far.lower] if below > 1 - above else [near.upper, far.upper])
        if self._has_table and abs(self.likelihood.parameter.insensitive_value) != math.inf:
            return self._table_ends(found.what, is_upper=ends[1] > ends[0])
        of_curve, of_prior = self._exponents(ends)
        if of_curve + of_prior > _INTEGRABLE and found.what not in MOMENTS:
            fault = "is improper, and has no limit"
        else:
            amount = f"{found.share:.2%}" if found.share < 1 else f"a factor of {1 + found.share:.2g}"
            fault = (
                f"has no {found.what} that can be trusted: its tail is so long that moving the cut-off from 1e3 to 1e6 "
                f"times the limit moves the {found.what} by {amount}"
            )
        cause = self._tail_cause(of_curve, of_prior)
        return ImproperPosteriorError(f"under the prior {self.prior.name} the posterior {fault}. {cause}")

    def divergence(self, where: float, inwards: float) -> ImproperPosteriorError:
        """For a density without an integral at `where`. `inwards` is the sign of a step into the range."""
        place = f"{self._name} = {where:g}"
        step = inwards * max(1e-12 * self.likelihood.width, 1e-9 * abs(where))
        of_curve, _ = self._exponents(where + step * np.array([1, _LEVER]))
        if of_curve < -_LEVEL and not self.likelihood.parameter.integer:
            cure = self._degeneracy or f"{ADVICE}End the range short of {where:g}, with --range"
            return ImproperPosteriorError(
                f"the posterior is improper: the likelihood grows without bound towards {place}. {cure}"
            )
        return ImproperPosteriorError(
            f"the posterior is improper: the prior {self.prior.name} has infinite weight at {place}, and the "
            f"likelihood does not vanish there fast enough. {ADVICE}Use a prior that is finite there, such as flat, or "
            f"end the range short of {where:g} with --range; the result then depends on where it ends"
        )

    def no_information(self, places: Array) -> NotApplicableError:
        nearest = places[np.abs(places - self.likelihood.parameter.insensitive_value).argmin()]
        return NotApplicableError(
            f"the {self.prior.name} prior does not exist at {self._name} = {nearest:.4g}, which the data allow: with "
            "the nuisances at their nominal values, an expected count is negative there. "
            f"{ADVICE}Use a prior such as flat"
        )

    def uncharted(self, what: str, values: Array, weights: Array) -> IntegrationError:
        """For a posterior with these `weights` at `values` of the parameter that the curve does not reach."""
        found, heaviest = self.likelihood, float(values[weights.argmax()])
        is_upper = heaviest > found.centre
        if self._has_table:
            return self._table_ends(what, is_upper=is_upper)
        end = found.reach[1 if is_upper else 0]
        fault = (
            f"no {what}: under the prior {self.prior.name} the posterior has weight beyond {self._name} = {end:.4g}, "
            "where the likelihood curve ends"
        )
        is_farthest = max(abs(end - found.centre), abs(heaviest - found.centre)) > FARTHEST * found.width / 2
        if not is_farthest and not self.is_aimed_at:
            return IntegrationError(f"{fault}. {ADVICE}Fit the original input with this prior")
        if (drop := -found.log(end)) < _FOLLOWED:
            ends = found.centre + (end - found.centre) * np.array([1 / _LEVER, 1])
            return IntegrationError(f"{fault}. {self._tail_cause(*self._exponents(ends))}")
        return IntegrationError(
            f"{fault}, and log L has fallen by {drop:.2g}. The prior contradicts the data, which put {self._name} "
            f"near {found.estimate:.3g}. {ADVICE}Check its arguments and their unit"
        )

    def imprecise(self, what: str, value: float, error: float, *, has_met_rtol: bool) -> IntegrationError:
        amount = f", {error:.2g} on {value:.3g}," * (error < abs(value))
        if self._degeneracy:
            cause = self._degeneracy
        elif self._has_table:
            cause = f"The rows of the table lie too far apart. {ADVICE}Add rows between them"
        elif not self.is_aimed_at:
            cause = f"The curve was refined for other priors. {ADVICE}Fit the original input with this one"
        elif has_met_rtol and self.likelihood.curve.is_sampled:
            rtol = self.likelihood.diagnostics.rtol
            cure = "Give it this level and a smaller rtol"
            cause = f"The fit stopped at the rtol of {rtol:g} for its own levels. {ADVICE}{cure}"
        else:
            cause = f"The engine {self.likelihood.engine} could not refine the curve further, whatever the rtol"
        return IntegrationError(
            f"no {what}: under the prior {self.prior.name} its numerical error{amount} is too large. {cause}"
        )

    @property
    def is_aimed_at(self) -> bool:
        """Whether the fit refined the curve for this prior."""
        found = self.likelihood
        return found.diagnostics.rtol is not None and self.prior.name in [p.name for p in found.model.default_priors()]

    @property
    def _name(self) -> str:
        return self.likelihood.parameter.name

    @property
    def _has_table(self) -> bool:
        return TABLE_ENGINE in self.likelihood.engine

    @property
    def _vanishing(self) -> dict[str, Constraint]:

        return self.likelihood.model.vanishing_factors()

    @property
    def _degeneracy(self) -> str:
        """The cause and the cure, if the signal has a factor that nothing measures and nothing bounds."""
        free = [name for name, x in self._vanishing.items() if isinstance(x, Free) and x.upper == math.inf]
        return f"The counts fix only the product of {self._name} and {_names(free)}. {_confine(free)}" if free else ""

    def _exponents(self, points: Array) -> tuple[float, float]:
        """The exponents of the likelihood and the prior, as power laws between two points `_LEVER` times apart."""
        with np.errstate(all="ignore"):
            rises = np.diff([self.likelihood.curve(points), self.prior.log_density(points)]).ravel()
        return float(rises[0]) / math.log(_LEVER), float(rises[1]) / math.log(_LEVER)

    def _table_ends(self, what: str, *, is_upper: bool) -> IntegrationError:
        end = self.likelihood.reach[1 if is_upper else 0]
        return IntegrationError(
            f"no {what}: the table ends at {self._name} = {end:.4g}, where the likelihood is still "
            f"{math.exp(self.likelihood.log(end)):.2g} of its maximum, and under the prior {self.prior.name} too much "
            f"of the posterior lies beyond. {ADVICE}Add rows there, or end the range with the table, with --range; "
            "the result then depends on that end"
        )

    def _tail_cause(self, of_curve: float, of_prior: float) -> str:

        falls = f"The likelihood falls only as {self._name}^{of_curve:.2g}"
        if of_prior > _LEVEL and of_curve < _STEEP:
            return f"{falls}, while the prior rises as {self._name}^{of_prior:.2g}. {ADVICE}Use flat, or {_BOUND}"
        if of_curve < -_LEVEL and (factors := self._vanishing):
            (name, first), *others = factors.items()
            through = _names(list(factors)) if others else f"{name!r}, which is {first}"
            reaches = "come close to" if isinstance(first, LogNormal) else "reach"
            return f"{falls}, because the sensitivity can {reaches} zero through {through}. {_keep_up(factors)}"
        if of_curve >= -_LEVEL:
            falls = f"The likelihood {'rises' if of_curve > _LEVEL else 'levels off'} far out in {self._name}"
        if free := self.likelihood.model.unbounded_factors():
            return (
                f"{falls}, because {_names(free)}, for want of bounds, can make up for any signal. "
                f"{ADVICE}Give {_it(free)} a finite range that is not negative, such as [0,10]"
            )
        like = ", as it does for a mass or a scale, whose large values the data cannot tell apart"
        return f"{falls}{like * (abs(of_curve) <= _LEVEL)}. {ADVICE}{_BOUND}"


def gap_error(what: str, shape: Shape, start: float, end: float) -> GapError | None:
    """The error for a quantile that may lie anywhere from `start` to `end`, if that is a gap between two peaks."""
    heights = shape.pdf(shape.nodes)
    peaks = [heights[side].max(initial=0.0) for side in (shape.nodes <= start, shape.nodes >= end)]
    if not shape.pdf(np.linspace(start, end, 33)).min() < _GAP * min(peaks):
        return None
    return GapError(
        f"no {what}: {shape.cdf(np.array([start]))[0]:.4g} of the probability lies on one side of the gap between "
        f"two peaks, which puts it anywhere from {start:.4g} to {end:.4g}. {ADVICE}Quote the shortest interval, "
        "which comes in pieces"
    )


def _names(names: list[str]) -> str:
    return some(map(repr, names), _MOST_NAMED)


def _it(names: Sized) -> str:
    return "each" if len(names) > 1 else "it"


def _confine(free: Sized) -> str:
    return f"{ADVICE}Give {_it(free)} a finite range above zero, such as [0.1,10]"


def _keep_up(factors: dict[str, Constraint]) -> str:
    """How to keep the signal from vanishing."""
    first = next(iter(factors.values()))
    if isinstance(first, Free):
        return _confine(factors)
    if isinstance(first, LogNormal):
        return f"{ADVICE}Check so large an error, or {_BOUND}"
    floor = "" if isinstance(first, Gamma | Sideband) else "a floor or bounds that keep the signal above zero, or "
    return f"{ADVICE}Give {_it(factors)} {floor}a lognormal shape. Or {_BOUND}"
