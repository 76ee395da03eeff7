"""A surface times a prior: its densest regions, its marginals and its draws."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from bayeslimits._core import notebook
from bayeslimits._core.checks import Array, level
from bayeslimits._core.defaults import DEFAULT_SEED
from bayeslimits._core.messages import ADVICE
from bayeslimits.errors import ImproperPosteriorError, InputError, IntegrationError, NoAnswerError
from bayeslimits.models.pair import Pair
from bayeslimits.priors.joint import PairPrior
from bayeslimits.results.draws import Candidates, variable_name
from bayeslimits.results.likelihood import JointSource, Likelihood
from bayeslimits.results.posterior import Level, Posterior, numerics_of
from bayeslimits.results.surface.marginals import marginal
from bayeslimits.results.surface.patches import Sheet
from bayeslimits.results.surface.regions import Grid, Region, enclosed
from bayeslimits.results.univariate.errors import WORST_ERROR
from bayeslimits.results.univariate.prior_features import landmarks_of

if TYPE_CHECKING:
    import xarray as xr

_CELLS = (128, 256, 512, 1024, 2048)
"""The cells along each axis of ever finer grids."""
_GRID_ERROR = 2e-3
"""The grid is made finer while it adds more than this relative error to an area."""
_LOST_MASS_GAIN = 20
"""Probability that a grid has lost changes a 95% region's area by less than this many times as much."""
_UNCHARTED = 1e-5
"""The most probability that may lie beyond the surface's edge, where one marginal can be continued but not both."""


class UnchartedError(IntegrationError):
    """A posterior reaches past the rectangle on which the surface was computed."""


class PairSource(Protocol):
    """What a surface came from. Without its model, it knows no more than the surface does."""

    def candidates(self, prior: PairPrior, axis: int, number: int, rng: np.random.Generator) -> Candidates | None:
        """Weighted values of the parameter `axis`, with the other and the nuisances, if the model can supply them."""
        return None

    def profile(self) -> Sheet | None:
        """log L with the nuisances maximised over, if the model is at hand."""
        return None

    def curve(self) -> Likelihood | None:
        """A fit of the first parameter, with the second as a flat nuisance, if the model is at hand."""
        return None


@dataclass(frozen=True, eq=False, repr=False)
class Chart:
    """The part of a `Surface` that posteriors are computed from. The fields are described there."""

    model: Pair
    sheet: Sheet
    axes: tuple[Likelihood, Likelihood]
    source: PairSource
    _curves: dict[tuple[Any, ...], Likelihood] = field(default_factory=dict, init=False)


def curve_along(chart: Chart, axis: int, prior: PairPrior) -> Likelihood:
    """The likelihood of one parameter, with the other integrated out under its part of a bound prior."""
    other, key = prior.each[1 - axis], (axis, prior.each[1 - axis], prior.joint)
    if key not in chart._curves:
        landmarks = []
        for place, own in enumerate(chart.axes):
            ends = [chart.sheet.reach[place], (own.parameter.lower, own.parameter.upper)]
            marks = prior.landmarks(place)
            if place != axis:
                ends, marks = [*ends, other.support], marks + landmarks_of(other, own.span)
            lower, upper = np.max(ends, axis=0)[0], np.min(ends, axis=0)[1]
            if lower >= upper:
                raise _uncharted(prior, own)
            landmarks.append(np.unique(np.clip([lower, upper, *marks], lower, upper)))

        def log_prior(points: Array) -> Array:
            return other.log_density(points[1 - axis]) + prior.log_joint(*points)

        found = marginal(chart.sheet, axis, chart.axes[axis], log_prior, landmarks)
        chart._curves[key] = replace(found, joint_source=_MarginalSource(chart, axis, prior))
    return chart._curves[key]


def _uncharted(prior: PairPrior, axis: Likelihood) -> UnchartedError:
    name = axis.parameter.name
    return UnchartedError(
        f"under the prior {prior.name} the posterior reaches values of {name} at which the surface was not computed. "
        f"{ADVICE}Fit the original input with this prior, and with a range for {name} if its prior has no finite "
        "integral"
    )


@dataclass(frozen=True)
class _MarginalSource(JointSource):
    chart: Chart
    axis: int
    prior: PairPrior
    _posteriors: dict[PairPrior, JointPosterior] = field(default_factory=dict, init=False, compare=False)

    def log_information(self, *, marginal: bool) -> Callable[[Array], Array]:
        return self.chart.axes[self.axis].log_information(marginal=marginal)

    def candidates(self, posterior: Posterior, number: int, rng: np.random.Generator) -> Candidates | None:
        """From the model where it can serve, and otherwise the two parameters alone, from the surface."""
        prior = self.prior.with_prior(self.axis, posterior.prior)
        if found := self.chart.source.candidates(prior, self.axis, number, rng):
            return found
        if prior not in self._posteriors:
            self._posteriors[prior] = JointPosterior(self.chart, prior)
        points, log_weights = sample_of(self._posteriors[prior], number, rng)
        name = variable_name(self.chart.model.names[1 - self.axis])
        return Candidates(points[self.axis], log_weights, lambda chosen: {name: points[1 - self.axis, chosen]})


class JointPosterior[S: Chart]:
    """The probability distribution of two parameters, given the data and one prior.

    Get one from `Surface.posterior`. As with a `Posterior`, a figure that cannot be trusted is not given.

    Parameters
    ----------
    surface, prior
        The likelihood and the prior, which `Surface.posterior` supplies.
    """

    _repr_html_ = notebook.html_of

    def __init__(self, surface: S, prior: PairPrior) -> None:
        for own, axis in zip(prior.each, surface.axes, strict=True):
            own.check_range(axis.parameter.lower, axis.parameter.upper, integer=False)
            if own.support[0] >= axis.parameter.upper or own.support[1] <= axis.parameter.lower:
                raise InputError(f"the prior {own.name} has no weight within the range of {axis.parameter.name}")
        first, second = (own.bind(axis) for own, axis in zip(prior.each, surface.axes, strict=True))
        self._surface, self._prior = surface, replace(prior, each=(first, second))
        self._marginals = self._proper_marginal(0), self._proper_marginal(1)
        self._grids: dict[int, Grid] = {}
        self._regions: dict[float, Region] = {}
        # Each marginal lacks whatever lies past the edge in the other parameter.
        for posterior in self._marginals:
            lower, upper = posterior.likelihood.reach
            if posterior.cdf(lower) + 1 - posterior.cdf(upper) > _UNCHARTED:
                raise _uncharted(prior, posterior.likelihood)

    @property
    def surface(self) -> S:
        """The `Surface` that this posterior came from."""
        return self._surface

    @property
    def prior(self) -> PairPrior:
        """The prior, whose `name` is its short form."""
        return self._prior

    def marginal(self, parameter: str | int) -> Posterior[Likelihood]:
        """Integrate the other parameter out.

        Parameters
        ----------
        parameter : str or int
            The name of the parameter that is kept, or its position, 0 or 1.

        Returns
        -------
        Posterior
            An ordinary posterior, with its limits and intervals.
        """
        return self._marginals[self._surface.model.axis_of(parameter)]

    def region(self, cl: Level = 0.95) -> Region:
        """Give the region of highest density that holds the probability `cl`.

        Parameters
        ----------
        cl : float or str
            The credibility level, such as `0.9`, `"90%"` or `"1sigma"`, which is 68.27% as for one parameter.

        Returns
        -------
        Region
            Its area with the numerical error, and its contours.
        """
        if (probability := level(cl)) not in self._regions:
            self._regions[probability] = self._region(probability)
        return self._regions[probability]

    def level_of(self, first: ArrayLike, second: ArrayLike) -> Any:
        """Give the level of the densest region whose contour passes through a point, such as a theory's.

        Parameters
        ----------
        first, second : float or array
            Values of the two parameters.

        Returns
        -------
        float or array
            The probability of all denser points: 0 at the peak, and 1 where the density is zero.
        """
        grid = self._finest
        return at_pairs(lambda points: grid.level_at(self._log_density(points) - grid.log_total), first, second)

    def pdf(self, first: ArrayLike, second: ArrayLike) -> Any:
        """Give the normalised density.

        Parameters
        ----------
        first, second : float or array
            Values of the two parameters, which are broadcast together.

        Returns
        -------
        float or array
            Zero outside the ranges.
        """
        return at_pairs(lambda points: np.exp(self._log_density(points) - self._log_total), first, second)

    def correlation(self) -> tuple[float, float]:
        """Give Pearson's correlation of the two parameters and its numerical error. A long tail can rule it out."""
        for posterior in self._marginals:
            posterior.sd()
        grid = self._finest
        rougher = self._grid(_CELLS[_CELLS.index(max(self._grids)) - 1])
        value, other = (float((own.standardised().prod(axis=0) * own.masses).sum()) for own in (grid, rougher))
        first, second = grid.standardised()
        influence = first * second - value * (first**2 + second**2) / 2
        if (error := abs(value - other) + grid.response(self._surface.sheet, influence)) > WORST_ERROR:
            raise IntegrationError(f"no correlation: its numerical error would be {error:.2g}")
        return value, error

    def draws(self, *, chains: int = 4, draws: int | None = None, seed: int = DEFAULT_SEED) -> xr.DataTree:
        """Draw both parameters and the nuisances together, for use with ArviZ.

        The nuisances are left out for a saved result, for a product of surfaces, and for a prior that is far narrower
        than the likelihood.

        Parameters
        ----------
        chains : int
            The number of chains.
        draws : int, optional
            The draws in each chain. The default is 1000, or 250 for more than 500 nuisances.
        seed : int
            The same seed gives the same draws.

        Returns
        -------
        xarray.DataTree
            The groups `posterior` and `log_prior`. A joint prior's log-density stands under the first parameter.
        """
        tree = self._marginals[0].draws(chains=chains, draws=draws, seed=seed)
        first, second = (tree["posterior"].dataset[variable_name(name)] for name in self._surface.model.names)
        values = np.ravel(first), np.ravel(second)
        terms = self._prior.each[0].log_density(values[0]) + self._prior.log_joint(*values)
        for own, heights in ((first, terms), (second, self._prior.each[1].log_density(values[1]))):
            tree["log_prior"][str(own.name)] = own.copy(data=heights.reshape(own.shape))
        tree["posterior"].attrs["prior"] = self._prior.name
        return tree

    def __repr__(self) -> str:
        return f"<posterior of {' and '.join(self._surface.model.names)} under the prior {self._prior.name}>"

    def _proper_marginal(self, axis: int) -> Posterior[Likelihood]:
        try:
            posterior = curve_along(self._surface, axis, self._prior).posterior(self._prior.each[axis])
            numerics_of(posterior).accuracy(np.array([0.05, 0.95]))
        except ImproperPosteriorError as error:
            raise ImproperPosteriorError(f"in the direction of {self._surface.model.names[axis]}, {error}") from None
        return posterior

    def _log_density(self, points: Array) -> Array:
        first, second = (numerics_of(own).log_prior(x) for own, x in zip(self._marginals, points, strict=True))
        with np.errstate(invalid="ignore"):
            heights = self._surface.sheet(points) + first + second
        inside = heights > -np.inf
        heights[inside] += self._prior.log_joint(*points[:, inside])
        return np.where(inside, heights, -np.inf)

    @cached_property
    def _log_total(self) -> float:
        return numerics_of(self._marginals[0]).cut_offs.shape.log_total

    def _grid(self, cells: int) -> Grid:
        if cells not in self._grids:
            shapes = [numerics_of(own).cut_offs.shape for own in self._marginals]
            self._grids[cells] = Grid(self._log_density, shapes, cells)
        return self._grids[cells]

    @cached_property
    def _finest(self) -> Grid:
        """A grid that resolves the posterior, as far as one does."""
        with suppress(NoAnswerError):
            self.region()
        return self._grids[max(self._grids)]

    def _region(self, probability: float) -> Region:
        totals = [numerics_of(own).cut_offs.shape.log_total for own in self._marginals]
        for rougher, cells in pairwise(_CELLS):
            grid = self._grid(cells)
            height, area = grid.densest(probability)
            contours = grid.contours(height)
            lost = max(abs(grid.log_total - total) for total in totals)
            traced = abs(sum(map(enclosed, contours)) - area)
            own = traced + abs(self._grid(rougher).densest(probability)[1] - area) + _LOST_MASS_GAIN * lost * area / 4
            inherited = grid.area_error(self._surface.sheet, probability)
            if own < max(_GRID_ERROR * area, inherited / 2):
                break
        if not (error := own + inherited) <= WORST_ERROR * area:
            cause = (
                f"the surface is known too roughly there. {ADVICE}Fit the input with this prior and a smaller rtol"
                if inherited > own
                else "the density is level along its edge, so that it has no one shape. The marginals stand"
                if np.mean(np.abs(grid.heights - height)[grid.heights > height - 1] < 1e-4) > WORST_ERROR
                else f"it is too thin to be traced; the marginals stand. {ADVICE}Choose parameters along and across it"
            )
            raise IntegrationError(
                f"no {probability:.4g} region under the prior {self._prior.name}: the error of its area would be "
                f"{error / area:.0%}, because {cause}"
            )
        pieces = sum(enclosed(line) > 0 for line in contours)
        return Region(self._prior.name, probability, area, float(error), pieces, len(contours) - pieces, contours)


def sample_of(posterior: JointPosterior, number: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Points (2, number) from the surface alone, and their log-weights, which are nearly equal."""
    return posterior._finest.sample(number, rng)


def aim_of(
    posterior: JointPosterior, levels: Sequence[float], number: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """What a fit refines by: rough draws (2, number), and the relative error that the surface gives to each area."""
    grid = posterior._grid(_CELLS[1])
    errors = [grid.area_error(posterior.surface.sheet, own) / grid.densest(own)[1] for own in levels]
    return grid.sample(number, rng)[0], np.array(errors)


def at_pairs(function: Callable[[Array], Array], first: ArrayLike, second: ArrayLike) -> Any:
    """Apply a function of points (2, any) to two numbers, or to two arrays that are broadcast together."""
    points = np.array(np.broadcast_arrays(first, second), dtype=float)
    result = function(points.reshape(2, -1)).reshape(points.shape[1:])
    return result if result.ndim else float(result)
