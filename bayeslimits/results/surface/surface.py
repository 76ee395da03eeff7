"""The result of a fit of two parameters: their likelihood with every nuisance integrated out, and no prior."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from bayeslimits._core import notebook
from bayeslimits._core.checks import Array
from bayeslimits.errors import ImproperPosteriorError, InputError, NotApplicableError
from bayeslimits.models.curve_only import Described
from bayeslimits.models.pair import Pair
from bayeslimits.models.parameter import Parameter
from bayeslimits.priors.joint import PairPrior
from bayeslimits.results.curve.piecewise import between, flat_curve
from bayeslimits.results.diagnostics import Diagnostics
from bayeslimits.results.likelihood import JointSource, Likelihood
from bayeslimits.results.likelihood_curve import CLOSED_BELOW
from bayeslimits.results.surface.patches import Sheet
from bayeslimits.results.surface.posterior import Chart, JointPosterior, PairSource, at_pairs

_ZOOM_POINTS, _ZOOMS, _ZOOM = 17, 14, 0.3
"""The peak is sought on a grid of so many points a side in every patch, which then shrinks about its best point."""
_MOST_CLIMBED = 16
"""The number of patches, highest first, in which that grid shrinks."""


class NoModel(PairSource):
    """The source of a saved surface, or of a product of surfaces."""


@dataclass(frozen=True, eq=False, repr=False)
class Surface(Chart):
    """The likelihood of two parameters with every nuisance integrated out, and no prior on the two.

    Get one from `fit` with two names as `poi`, from `combine` or from `open_result`.

    Attributes
    ----------
    model : Model
        The description that was fitted.
    sheet : callable
        log L up to a constant, with its numerical error. `log` is the form to use.
    axes : pair of Likelihood
        For each parameter, its scale and the engine's figures, which its marginals inherit. They hold no data.
    source : PairSource
        What supplies draws of the nuisances and the profile likelihood.
    log_insensitive : float
        `sheet` where both parameters have their insensitive values.

    Examples
    --------
    >>> import bayeslimits as bl
    >>> import pymc as pm
    >>> with pm.Model() as model:
    ...     a, b = pm.HalfFlat("a"), pm.HalfFlat("b")
    ...     _ = pm.Poisson("n", pm.math.stack([a, b]) + 1, observed=[0, 0])
    >>> posterior = bl.fit(model, poi=["a", "b"]).posterior()
    >>> round(posterior.marginal("a").upper_limit(0.9), 2), round(posterior.region(0.9).area, 1)
    (2.3, 7.6)
    """

    _repr_html_ = notebook.html_of

    log_insensitive: float
    _posteriors: dict[PairPrior, JointPosterior[Surface]] = field(default_factory=dict, init=False)

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """The two parameters, with their names, ranges and units."""
        return self.model.parameters

    @property
    def engine(self) -> str:
        """The way in which the surface was made."""
        return self.axes[0].engine

    @property
    def seed(self) -> int:
        """The seed of its random numbers."""
        return self.axes[0].seed

    @property
    def diagnostics(self) -> Diagnostics:
        """The engine's figures of health, as attributes or as a mapping."""
        return self.axes[0].diagnostics

    @property
    def reach(self) -> Array:
        """The lower and the upper end, for each parameter, of the rectangle on which the surface was computed."""
        return np.array([own.clip(p.lower, p.upper) for own, p in zip(self.sheet.reach, self.parameters, strict=True)])

    def posterior(self, prior: Any = None) -> JointPosterior[Surface]:
        """Apply a prior.

        Parameters
        ----------
        prior : optional
            One prior for both parameters, in any form that `Likelihood.posterior` takes; a pair of them, or a mapping
            from the parameters' names; or a joint one, as `priors.Joint`, `"joint:FORMULA"` or a SciPy distribution of
            two numbers. The default is the model's first prior.

        Returns
        -------
        JointPosterior
            The source of regions and marginals.

        Raises
        ------
        ImproperPosteriorError
            If the likelihood times this prior has no finite integral. The message names the direction.
        """
        chosen = self.model.pair_prior(prior)
        if chosen not in self._posteriors:
            self._posteriors[chosen] = JointPosterior(self, chosen)
        return self._posteriors[chosen]

    def log(self, first: ArrayLike, second: ArrayLike, *, profile: bool = False) -> Any:
        """Give log L relative to its maximum.

        Parameters
        ----------
        first, second : float or array
            Values of the two parameters, which are broadcast together.
        profile : bool
            Maximise over the nuisances instead of integrating them out. This needs the model, and a second fit.

        Returns
        -------
        float or array
            NaN inside the parameters' ranges where the surface does not reach.
        """
        sheet, peak = self._profile if profile else (self.sheet, self._peak[1])
        ranges, reach = np.array([(own.lower, own.upper) for own in self.parameters]), self.reach

        def reached(points: Array) -> Array:
            inside, known = (((points >= own[:, :1]) & (points <= own[:, 1:])).all(axis=0) for own in (ranges, reach))
            heights = np.where(known, sheet(points), np.where(inside, np.nan, -np.inf))
            is_insensitive = np.equal(points.T, [own.insensitive_value for own in self.parameters]).all(axis=1)
            return np.where(is_insensitive & (not profile), self.log_insensitive, heights) - peak

        return at_pairs(reached, first, second)

    def r(self, first: ArrayLike, second: ArrayLike) -> Any:
        """Give the R-function: L over its value where both parameters have their insensitive values.

        Parameters
        ----------
        first, second : float or array
            Values of the two parameters, which are broadcast together.

        Returns
        -------
        float or array
            The factor by which the data change the odds of each point against no signal, whatever the prior.

        Raises
        ------
        ImproperPosteriorError
            If the data are impossible without a signal.
        """
        if math.isinf(self.log_insensitive):
            place = " and ".join(f"{own.name} = {own.insensitive_value:g}" for own in self.parameters)
            raise ImproperPosteriorError(f"there is no R-function: the data are impossible at {place}. Use log L")
        with np.errstate(over="ignore"):
            return np.exp(self.log(first, second) + self._peak[1] - self.log_insensitive)

    @property
    def kind(self) -> Literal["open", "closed"]:
        """`"closed"` if L at the insensitive point is below 1e-3 of its maximum, as in a measurement, or `"open"`."""
        return "closed" if self.log_insensitive - self._peak[1] < math.log(CLOSED_BELOW) else "open"

    @property
    def estimate(self) -> tuple[float, float]:
        """A point at which the likelihood is greatest."""
        return float(self._peak[0][0]), float(self._peak[0][1])

    def with_settings(self, model: Pair) -> Surface:
        """Give the same surface with other priors, levels or variables, or narrower ranges.

        Parameters
        ----------
        model : Model
            The same experiment with the new settings. Its data are not looked at.

        Returns
        -------
        Surface
            A copy, made without a refit.
        """
        if model == self.model:
            return self
        for old, new in zip(self.parameters, model.parameters, strict=True):
            if new.lower < old.lower or new.upper > old.upper:
                raise InputError(
                    f"the surface covers {old.name} only in [{old.lower:g}, {old.upper:g}]; refit for more"
                )
        diagnostics = self.diagnostics if model.priors == self.model.priors else replace(self.diagnostics, rtol=None)
        places = [(own.centre, own.width) for own in self.axes]
        axes = axes_of(model, places, [own.joint_source for own in self.axes], self.engine, self.seed, diagnostics)
        return replace(self, model=model, axes=axes)

    def save(self, path: str | Path) -> None:
        """Write a netCDF file that ArviZ opens, and to which `open_result` applies any prior without a refit.

        Parameters
        ----------
        path : str or Path
            The file to write, usually ending in `.nc`.
        """
        from bayeslimits.formats.saved_surface import save_surface

        save_surface(self, path)

    def __repr__(self) -> str:
        return f"<likelihood of {' and '.join(self.model.names)}, engine {self.engine}>\n{self.model!r}"

    @cached_property
    def _peak(self) -> tuple[Array, float]:
        return peak_of(self.sheet, self.reach)

    @cached_property
    def _profile(self) -> tuple[Sheet, float]:
        if (sheet := self.source.profile()) is None:
            raise NotApplicableError("the profile likelihood needs the original input, and this holds only its surface")
        return sheet, peak_of(sheet, self.reach)[1]


def peak_of(sheet: Sheet, reach: Array) -> tuple[Array, float]:
    """The highest point of a sheet within a rectangle, and its height."""
    boxes, anchors = (np.concatenate([getattr(own, name) for own in sheet.factors]) for name in ("boxes", "anchors"))
    steps = np.array(np.meshgrid(*[np.linspace(-1, 1, _ZOOM_POINTS)] * 2)).reshape(2, -1)
    middles = np.zeros((len(boxes), 2, 1))
    for zoom in range(_ZOOMS):
        places = np.clip(middles + steps * _ZOOM**zoom, -1, 1)
        points = between(boxes[..., :1], boxes[..., 1:], anchors[..., None], places).clip(reach[:, :1], reach[:, 1:])
        heights = sheet(np.hstack(list(points))).reshape(len(boxes), -1)
        kept = np.argsort(-heights.max(axis=1))[:_MOST_CLIMBED]
        best = heights[kept].argmax(axis=1)
        boxes, anchors, middles = boxes[kept], anchors[kept], places[kept, :, best][..., None]
    return points[kept[0], :, best[0]], float(heights.max())


def axes_of(
    model: Pair,
    places: Sequence[tuple[float, float]],
    sources: Sequence[JointSource],
    engine: str,
    seed: int,
    diagnostics: Diagnostics,
) -> tuple[Likelihood, Likelihood]:
    """A surface's `axes`, from each parameter's centre and width, and the source of its Fisher information."""
    axes = []
    for parameter, own, (centre, width), source in zip(model.parameters, model.models, places, sources, strict=True):
        names = tuple(name for name in own.constraints or own.named_systematics() if name not in model.names)
        settings = model.settings(parameter=parameter, parameters=(), priors=("flat",), notes=())
        curve, centre = flat_curve(parameter.lower, parameter.upper), min(max(centre, parameter.lower), parameter.upper)
        words = Described(model.describe(), names, **settings)
        axes.append(Likelihood(words, curve, centre, width, 0.0, engine, seed, diagnostics, source))
    return axes[0], axes[1]
