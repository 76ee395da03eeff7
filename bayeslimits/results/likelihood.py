"""The result of a fit: the likelihood of the parameter with every nuisance integrated out, and no prior."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, cast

import numpy as np
from numpy.typing import ArrayLike

from bayeslimits._core import notebook
from bayeslimits._core.checks import Array, positive
from bayeslimits.errors import ImproperPosteriorError, InputError, IntegrationError, NoAnswerError
from bayeslimits.models.base import Model
from bayeslimits.models.parameter import Parameter
from bayeslimits.priors import Prior
from bayeslimits.results.curve.coarse_scan import BULK, Span
from bayeslimits.results.curve.piecewise import Curve, Product, flat_curve
from bayeslimits.results.diagnostics import Diagnostics
from bayeslimits.results.posterior import Posterior, elementwise, numerics_of
from bayeslimits.results.univariate.continuous import Distribution, ladder
from bayeslimits.results.univariate.errors import WORST_ERROR

if TYPE_CHECKING:
    from bayeslimits.results.draws import Candidates

STANDARD_RATIO = 0.05
_CLOSED_BELOW = 1e-3


class JointSource(Protocol):
    """What stands behind a curve: a live model, a saved file, or several other curves."""

    def log_information(self, *, marginal: bool) -> Callable[[Array], Array]: ...

    def candidates(self, posterior: Posterior, number: int, rng: np.random.Generator) -> Candidates | None:
        """Weighted joint points that can be resampled into draws from this posterior, if there are any."""


@dataclass(frozen=True, eq=False, repr=False)
class Likelihood:
    """Get one from `fit`, `combine` or `open_result`. `centre` and `width` say roughly where it lives."""

    _repr_html_ = notebook.html_of

    model: Model
    curve: Curve | Product
    centre: float
    width: float
    log_insensitive: float
    engine: str
    seed: int
    diagnostics: Diagnostics
    joint_source: JointSource
    _posteriors: dict[Prior, Posterior] = field(default_factory=dict, init=False)

    @property
    def parameter(self) -> Parameter:
        return self.model.parameter

    def posterior(self, prior: Any = None) -> Posterior:
        """The posterior under any prior; by default the model's own, which is flat unless it says otherwise."""
        chosen = self.model.prior(prior)
        if chosen not in self._posteriors:
            self._posteriors[chosen] = Posterior(self, chosen)
        return self._posteriors[chosen]

    @property
    def reach(self) -> tuple[float, float]:
        """The range over which the curve was computed."""
        return max(self.curve.reach[0], self.parameter.lower), min(self.curve.reach[1], self.parameter.upper)

    @property
    def span(self) -> Span:
        return Span(self.parameter.lower, self.parameter.upper, self.centre, self.width)

    def grid(self, per_panel: int = 33) -> Array:
        """Rising values that resolve the curve over its whole reach."""
        around = self.centre + self.width * np.linspace(-6, 6, per_panel)
        return np.unique(np.append(self.curve.grid(per_panel), around).clip(*self.reach))

    def log(self, values: ArrayLike) -> Any:
        """log L relative to its maximum; NaN where the curve does not reach."""

        def reached(flat: Array) -> Array:
            inside = (flat >= self.parameter.lower) & (flat <= self.parameter.upper)
            known = (flat >= self.curve.reach[0]) & (flat <= self.curve.reach[1])
            log_l = np.where(inside & ~known, np.nan, self.curve(flat) - self._log_peak)
            return np.where(flat == self.parameter.insensitive_value, self.log_insensitive - self._log_peak, log_l)

        return elementwise(reached, values)

    def r(self, values: ArrayLike) -> Any:
        """D'Agostini's relative belief updating ratio: L over its value where the experiment is insensitive."""
        with np.errstate(over="ignore"):
            return np.exp(self.log(values) + self._log_peak - self._log_reference())

    @property
    def kind(self) -> Literal["open", "closed"]:
        """Closed if the data all but rule out the insensitive value, as a measurement does."""
        return "closed" if self.log_insensitive - self._log_peak < math.log(_CLOSED_BELOW) else "open"

    @cached_property
    def estimate(self) -> float:
        """Where this likelihood is greatest."""
        if self.parameter.integer:
            grid = np.unique(np.rint(self.grid(257)))
            return float(grid[self.curve(grid).argmax()])
        lower, upper = self.reach
        landmarks = np.append(self.curve.edges, ladder(self.centre, self.width, lower, upper))
        return Distribution(self.curve, lower, upper, landmarks).mode

    def sensitivity_bounds(self, ratio: float = STANDARD_RATIO) -> tuple[float | None, float | None]:
        """The values below and above the insensitive one past which R stays under `ratio`; None if it does not.

        They are no limits, and have no probability attached.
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
        """The span of `pieces_within`."""
        pieces = self.pieces_within(drop)
        return pieces[0][0], pieces[-1][1]

    def pieces_within(self, drop: float) -> tuple[tuple[float, float], ...]:
        """The stretches on which log L is within `drop` of its maximum. Several peaks can give several."""
        below, *inner, above = self._crossings(self._log_peak - drop)
        bounds = self.parameter.lower, self.parameter.upper
        for found, end, bound in zip((below, above), self.reach, bounds, strict=True):
            if found is None and end != bound and abs(end - self.centre) < 1e6 * self.width:
                raise IntegrationError(f"the likelihood curve ends before log L has fallen by {drop:g}")
        ends = [bounds[0] if below is None else below, *cast(list[float], inner), bounds[1] if above is None else above]
        return tuple(zip(ends[::2], ends[1::2], strict=True))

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
                return max(float(self.curve(np.array([start + share * step]))[0]) - threshold, -1e3)

            return float(start + step * brentq(excess, 0, 1, xtol=1e-14)) if excess(1) < 0 else float(grid[outer])

        if not above.size:
            return [None, None]
        runs = np.split(above, np.flatnonzero(np.diff(above) > 1) + 1)
        return [end for run in runs for end in (crossing(run[0], run[0] - 1), crossing(run[-1], run[-1] + 1))]

    def sensitivity_bound(self, ratio: float = STANDARD_RATIO) -> float | None:
        """D'Agostini's standard sensitivity bound. For a signed parameter it is the upper of `sensitivity_bounds`."""
        below, above = self.sensitivity_bounds(ratio)
        return below if self.parameter.limit_side == "lower" else above

    def bayes_factor(self, prior: Any) -> float:
        """The odds that the data add for a signal under this proper prior, against the insensitive value."""
        posterior = self.posterior(prior)
        log_mass = self.log_mass(posterior.prior)
        log_evidence, error = numerics_of(posterior).log_evidence()
        if error > WORST_ERROR:
            cause = "the likelihood curve is known only roughly"
            if not self.log(numerics_of(posterior).rough_quantile(np.array([0.5]))[0]) > -BULK:
                cause = (
                    f"the prior {posterior.prior.name} lies in the likelihood's far tail, which is known only roughly. "
                    f"A prior that also covers the peak at {self.estimate:.3g} has one"
                )
            raise IntegrationError(f"no Bayes factor: its numerical error would be {error:.0%}, because {cause}")
        with np.errstate(over="ignore"):
            return float(np.exp(log_evidence - log_mass - self.log_insensitive))

    def save(self, path: str | Path) -> None:
        """Write a netCDF file that ArviZ opens, and to which `open_result` applies any prior without a refit."""
        from bayeslimits.formats.saved_result import save_result

        save_result(self, path)

    def with_settings(self, model: Model) -> Likelihood:
        """The same curve with this model's priors, levels and variables, and its range if that is no wider."""
        old, new = self.parameter, model.parameter
        if new.lower < old.lower or new.upper > old.upper:
            raise InputError(f"the curve covers only [{old.lower:g}, {old.upper:g}]; fit the original input for more")
        if new.lower >= self.reach[1] or new.upper <= self.reach[0]:
            raise IntegrationError("the likelihood curve does not reach that range; fit the original input with it")
        # The fit's rtol was a goal for its own priors only.
        is_aimed = set(model.default_priors()) <= set(self.model.default_priors())
        diagnostics = self.diagnostics if is_aimed else replace(self.diagnostics, rtol=None)
        return replace(self, model=model, centre=min(max(self.centre, new.lower), new.upper), diagnostics=diagnostics)

    def with_diagnostics(self, **figures: Any) -> Likelihood:
        return replace(self, diagnostics=replace(self.diagnostics, **figures))

    def log_information(self, *, marginal: bool) -> Callable[[Array], Array]:
        return self.joint_source.log_information(marginal=marginal)

    def log_mass(self, prior: Prior) -> float:
        """log of a prior's integral over the parameter's range."""
        nothing_seen = flat_curve(self.parameter.lower, self.parameter.upper)
        blank = Likelihood(
            self.model, nothing_seen, self.centre, self.width, 0.0, "", 0, Diagnostics(), self.joint_source
        )
        try:
            return numerics_of(Posterior(blank, prior)).log_evidence()[0]
        except NoAnswerError:
            raise InputError(
                f"the prior {prior.name} has no finite integral, or a tail too long to find it, and a Bayes factor or "
                "a mixture needs that integral; use a proper prior such as flat:0,10 or half-normal:2"
            ) from None

    @cached_property
    def _log_peak(self) -> float:
        return float(self.curve(np.array([self.estimate]))[0])

    def _log_reference(self) -> float:
        if math.isinf(self.log_insensitive):
            raise ImproperPosteriorError(
                f"there is no R-function: the data are impossible at {self.parameter.name} = "
                f"{self.parameter.insensitive_value:g}, as when events are seen without background. Use log L instead"
            )
        return self.log_insensitive

    def __repr__(self) -> str:
        return f"<{self.kind} likelihood of {self.parameter.name}, engine {self.engine}>\n{self.model!r}"
