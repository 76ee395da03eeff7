"""What can be read from a likelihood curve without any prior."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from bayeslimits._core.checks import Array, positive
from bayeslimits._core.messages import ADVICE
from bayeslimits.errors import ImproperPosteriorError, InputError, IntegrationError
from bayeslimits.models.base import Model
from bayeslimits.models.parameter import Parameter
from bayeslimits.results.curve.coarse_scan import Span
from bayeslimits.results.curve.piecewise import Curve, Product
from bayeslimits.results.diagnostics import Diagnostics
from bayeslimits.results.univariate.continuous import Distribution, ladder

STANDARD_RATIO = 0.05
"""The value of R that defines D'Agostini's standard sensitivity bound."""
CLOSED_BELOW = 1e-3
"""A likelihood is closed if its value at the insensitive value is below this share of its maximum."""
_GRID_WIDTHS = 6
"""A grid has extra points within this many widths of the centre."""
_ENDLESS = 1e6
"""A curve that is still high this many widths from its centre is taken never to fall."""
_LOWEST_EXCESS = -1e3
"""Root finding needs finite values, so log L counts as no further than this below a threshold."""


@dataclass(frozen=True, eq=False, repr=False)
class LikelihoodCurve:
    """The part of a `Likelihood` that posteriors are computed from. The fields are described there."""

    model: Model
    curve: Curve | Product
    centre: float
    width: float
    log_insensitive: float
    engine: str
    seed: int
    diagnostics: Diagnostics

    @property
    def parameter(self) -> Parameter:
        """The parameter of interest, with its name, range and unit."""
        return self.model.parameter

    @property
    def reach(self) -> tuple[float, float]:
        """The range of the parameter over which the curve was computed."""
        return max(self.curve.reach[0], self.parameter.lower), min(self.curve.reach[1], self.parameter.upper)

    @property
    def span(self) -> Span:
        """The parameter's range, together with `centre` and `width`."""
        return Span(self.parameter.lower, self.parameter.upper, self.centre, self.width)

    def grid(self, per_panel: int = 33) -> Array:
        """Give values that resolve the curve over its whole reach, as for a plot or a table.

        Parameters
        ----------
        per_panel : int
            The number of values in each polynomial piece of the curve.

        Returns
        -------
        array
            Rising values of the parameter.
        """
        around = self.centre + self.width * np.linspace(-_GRID_WIDTHS, _GRID_WIDTHS, per_panel)
        return np.unique(np.append(self.curve.grid(per_panel), around).clip(*self.reach))

    def log(self, values: ArrayLike) -> Any:
        """Give log L relative to its maximum.

        Parameters
        ----------
        values : float or array
            Values of the parameter.

        Returns
        -------
        float or array
            In the shape of `values`. It is NaN inside the parameter's range where the curve does not reach.
        """

        def reached(flat: Array) -> Array:
            inside = (flat >= self.parameter.lower) & (flat <= self.parameter.upper)
            known = (flat >= self.curve.reach[0]) & (flat <= self.curve.reach[1])
            log_l = np.where(inside & ~known, np.nan, self.curve(flat) - self._log_peak)
            return np.where(flat == self.parameter.insensitive_value, self.log_insensitive - self._log_peak, log_l)

        return elementwise(reached, values)

    def r(self, values: ArrayLike) -> Any:
        """Give D'Agostini's R-function: L over its value where the experiment is insensitive.

        R is the factor by which the data change the odds of a value against no signal, whatever the prior.

        Parameters
        ----------
        values : float or array
            Values of the parameter.

        Returns
        -------
        float or array
            In the shape of `values`.

        Raises
        ------
        ImproperPosteriorError
            If the data are impossible without a signal.

        Examples
        --------
        >>> import bayeslimits as bl
        >>> likelihood = bl.fit(bl.Poisson(observed=0))
        >>> print(round(likelihood.r(1.0), 4))  # exp(-1)
        0.3679
        """
        with np.errstate(over="ignore"):
            return np.exp(self.log(values) + self._log_peak - self._log_reference())

    @property
    def kind(self) -> Literal["open", "closed"]:
        """`"closed"` if L at the insensitive value is below 1e-3 of its maximum, as in a measurement, or `"open"`."""
        return "closed" if self.log_insensitive - self._log_peak < math.log(CLOSED_BELOW) else "open"

    @cached_property
    def estimate(self) -> float:
        """The value of the parameter at which the likelihood is greatest."""
        if self.parameter.integer:
            grid = np.unique(np.rint(self.grid(257)))
            return float(grid[self.curve(grid).argmax()])
        lower, upper = self.reach
        landmarks = np.append(self.curve.edges, ladder(self.centre, self.width, lower, upper))
        return Distribution(self.curve, lower, upper, landmarks).mode

    def sensitivity_bound(self, ratio: float = STANDARD_RATIO) -> float | None:
        """Give D'Agostini's standard sensitivity bound, past which R stays below `ratio`.

        It needs no prior. It is not a limit, and has no probability attached.

        Parameters
        ----------
        ratio : float
            The value of R that marks the bound.

        Returns
        -------
        float or None
            The bound on the side of `Posterior.limit`. None if R does not fall so far, or does not exist.

        Examples
        --------
        >>> import bayeslimits as bl
        >>> likelihood = bl.fit(bl.Poisson(observed=0))
        >>> round(likelihood.sensitivity_bound(), 3)  # -log(0.05)
        2.996
        """
        below, above = self.sensitivity_bounds(ratio)
        return below if self.parameter.limit_side == "lower" else above

    def sensitivity_bounds(self, ratio: float = STANDARD_RATIO) -> tuple[float | None, float | None]:
        """Give the sensitivity bounds on both sides of the insensitive value, as a signed parameter needs.

        Parameters
        ----------
        ratio : float
            The value of R that marks the bound.

        Returns
        -------
        below, above : float or None
            The values past which R stays under `ratio`. None on a side where it does not.
        """
        if math.isinf(self.log_insensitive):
            return None, None
        below, *_, above = self._crossings(self.log_insensitive + math.log(positive(ratio, "the ratio")))
        insensitive = self.parameter.insensitive_value
        return (
            below if below is not None and below < insensitive else None,
            above if above is not None and above > insensitive else None,
        )

    def within(self, drop: float) -> tuple[float, float]:
        """Give the range in which log L is within `drop` of its maximum.

        Parameters
        ----------
        drop : float
            The fall in log L. For a Gaussian, 0.5 gives one standard deviation.

        Returns
        -------
        lower, upper : float
            The outer ends of `pieces_within`.
        """
        pieces = self.pieces_within(drop)
        return pieces[0][0], pieces[-1][1]

    def pieces_within(self, drop: float) -> tuple[tuple[float, float], ...]:
        """Give the stretches on which log L is within `drop` of its maximum.

        Parameters
        ----------
        drop : float
            The fall in log L. For a Gaussian, 0.5 gives one standard deviation.

        Returns
        -------
        tuple of (float, float)
            The ends of each stretch, in rising order. Several peaks can give several.
        """
        below, *inner, above = self._crossings(self._log_peak - drop)
        bounds = self.parameter.lower, self.parameter.upper
        for found, end, bound in zip((below, above), self.reach, bounds, strict=True):
            if found is None and end != bound and abs(end - self.centre) < _ENDLESS * self.width:
                raise IntegrationError(f"the likelihood curve ends before log L has fallen by {drop:g}")
        ends = [bounds[0] if below is None else below, *cast(list[float], inner), bounds[1] if above is None else above]
        return tuple(zip(ends[::2], ends[1::2], strict=True))

    def with_settings(self, model: Model) -> Self:
        """Give the same curve with other priors, levels or variables, or a narrower range.

        Parameters
        ----------
        model : Model
            The same experiment with the new settings. Its data are not looked at.

        Returns
        -------
        Likelihood
            A copy, made without a refit.
        """
        old, new = self.parameter, model.parameter
        if new.lower < old.lower or new.upper > old.upper:
            raise InputError(f"the curve covers only [{old.lower:g}, {old.upper:g}]; fit the original input for more")
        if new.lower >= self.reach[1] or new.upper <= self.reach[0]:
            raise IntegrationError("the likelihood curve does not reach that range; fit the original input with it")
        # The fit's rtol was a target for its own priors only.
        is_aimed = set(model.default_priors()) <= set(self.model.default_priors())
        diagnostics = self.diagnostics if is_aimed else replace(self.diagnostics, rtol=None)
        return replace(self, model=model, centre=min(max(self.centre, new.lower), new.upper), diagnostics=diagnostics)

    def with_diagnostics(self, **figures: Any) -> Self:
        """Give the same curve with some of its diagnostics replaced.

        Parameters
        ----------
        **figures
            New values for fields of `diagnostics`.

        Returns
        -------
        Likelihood
            A copy.
        """
        return replace(self, diagnostics=replace(self.diagnostics, **figures))

    def _crossings(self, threshold: float) -> list[float | None]:
        """Where each stretch above a threshold starts and stops. An outer end that is never reached is None."""
        from scipy.optimize import brentq

        grid = np.union1d(self.grid(65), [self.estimate])
        above = np.flatnonzero(self.curve(grid) >= threshold)

        def crossing(inner: int, outer: int) -> float | None:
            if not 0 <= outer < len(grid):
                return None
            start, step = grid[inner], grid[outer] - grid[inner]

            def excess(share: float) -> float:
                return max(float(self.curve(np.array([start + share * step]))[0]) - threshold, _LOWEST_EXCESS)

            return float(start + step * brentq(excess, 0, 1, xtol=1e-14)) if excess(1) < 0 else float(grid[outer])

        if not above.size:
            return [None, None]
        runs = np.split(above, np.flatnonzero(np.diff(above) > 1) + 1)
        return [end for run in runs for end in (crossing(run[0], run[0] - 1), crossing(run[-1], run[-1] + 1))]

    @cached_property
    def _log_peak(self) -> float:
        return float(self.curve(np.array([self.estimate]))[0])

    def _log_reference(self) -> float:
        if math.isinf(self.log_insensitive):
            raise ImproperPosteriorError(
                f"there is no R-function: the data are impossible at {self.parameter.name} = "
                f"{self.parameter.insensitive_value:g}, as when events are seen without background. "
                f"{ADVICE}Use log L instead"
            )
        return self.log_insensitive


def elementwise(function: Callable[[Array], Array], values: ArrayLike) -> Any:
    """Apply a function of flat arrays to a number or to an array of any shape."""
    array = np.asarray(values, dtype=float)
    result = function(array.ravel()).reshape(array.shape)
    return result if array.ndim else float(result)
