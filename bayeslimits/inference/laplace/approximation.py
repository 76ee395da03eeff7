"""Laplace's approximation to a model: where its likelihood lives, and the modes of its nuisances.

With `z(mu)` a mode of the log-density `f(mu, z)`, and `H` minus the Hessian there,
`log L(mu) = f(mu, z(mu)) - log det(H / 2 pi) / 2`. The engines start from this, and correct it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.laplace.coarse_scans import (
    LIMIT_FALL,
    MOST_NUISANCES,
    depth_for,
    interpolated_heights,
    marginal_scan,
)
from bayeslimits.inference.laplace.valleys import valley_depths
from bayeslimits.inference.logdensity.collapsed import Collapsed
from bayeslimits.inference.logdensity.per_bin import Integrand
from bayeslimits.inference.modes.mode_path import ModePath
from bayeslimits.inference.modes.shear import FOR_CHAINS, FOR_WEIGHTS, Flatness, shear_for
from bayeslimits.inference.modes.straightened import Straightened
from bayeslimits.inference.proposals.averaged import Averaged
from bayeslimits.inference.proposals.mixture import MOST_LEADING, Mixture
from bayeslimits.inference.proposals.recentred import Recentred, stiff_directions
from bayeslimits.inference.proposals.single_mode import Proposal, Sampler
from bayeslimits.results.curve.coarse_scan import BULK, CoarseScan

DEEP_VALLEY = 6.0
"""A Markov chain seldom crosses a valley this deep in the log-density of the nuisances."""
_DEEPEST_CROSSED = 4.0
"""Chains cross a dip of this much in log L itself, and their spline follows it."""
_AT_INFINITY = 1e140
"""This stands for an infinite insensitive value, since its square is still a number."""
_REFERENCE_FALL, _BODY_FALL = 1.0, 4.0
"""The reference value is the scanned one nearest to the first fall in log L, among those within the second."""
_VALLEY_FALL = 5.0
"""Valleys between modes are looked for wherever log L is within this of its peak."""
_FEWEST_AVERAGED = 20
"""With fewer nuisances, the bulk is seldom far from the mode, and Markov chains are quick where it is."""
_LEAST_FIRST_SHARE = 0.1
"""Beside a wall or a further mode, the fit to the bulk is given up if it starts with a smaller effective share."""
_WALL_PAIRS, _WALL_REACH = 32, 1.5
"""Walls are looked for with so many pairs of points, spread this much wider than the mode."""
_PER_BIN_SHARE, _PER_BIN_PAIRS = 0.2, 4
"""The share of the wanted error that the bin-by-bin integrals may use up, and the pairs of points that test them."""


@dataclass(frozen=True)
class LaplaceApproximation:
    """`mode_paths` follow the weightiest modes. Where one mode is not enough, a `mixture` holds them all.

    Importance sampling then needs the mixture, and Markov chains need the paths alone. `other_form` makes the
    approximation of the other kind. It is missing if there is one mode, or if there are too many for paths.
    """

    density: Integrand
    coarse: CoarseScan
    mode_paths: list[ModePath]
    mixture: Mixture | None = None
    other_form: Callable[[], LaplaceApproximation | None] | None = None
    combines_flips: bool = False
    """Whether each further path differs from the first in one nuisance, and any combination of those is a mode."""
    shoulders: tuple[Array, Array] | None = None
    """Values of the parameter, and the nuisances there, at which the density is high far from any mode."""
    is_listed: bool = True
    """Whether the paths and the shoulders are all that was found. Markov chains are left to find shallow modes."""
    folds: int = 0
    """The number of nuisances along which some mean turns round."""
    is_skewed: bool = False
    """Whether a first importance sample has shown a heavy tail of weights."""
    stiff: int = 0
    """The directions in which the sampler moves each point onto a thin sheet."""
    is_averaged: bool = False
    """Whether the sampler is fitted to the bulk of the nuisances, and not to their mode."""
    edges: Array | None = None
    """For one nuisance of any shape: points that span it, between which the means are nearly straight."""

    def with_rule_for(self, rtol: float) -> LaplaceApproximation:
        """Refine the bin-by-bin integrals of a collapsed density, judged at the peak and at the limits."""
        if not isinstance(self.density, Collapsed):
            return self
        values, z = self._about_the_mode(_PER_BIN_PAIRS)
        density = self.density.refined(values[None], z, rtol * _PER_BIN_SHARE)
        if not self.mode_paths:
            return LaplaceApproximation(
                density, marginal_scan(density, [], self.coarse, depth_for(density.full.size)), []
            )
        return replace(self, density=density)

    @cached_property
    def reference(self) -> float:
        """A scanned value in the thick of the posterior, which lies a little way from the peak."""
        coarse = self.coarse
        wanted = coarse.fall(1 if coarse.centre < coarse.upper else -1, _REFERENCE_FALL) or coarse.centre
        usable = coarse.points[coarse.drops < _BODY_FALL]
        return float(usable[np.abs(usable - wanted).argmin()])

    @cached_property
    def proposal(self) -> Proposal:
        """The importance proposal about the first mode alone."""
        return Proposal(self.density, self.mode_paths[0], self.reference, is_wary=self.is_wary)

    @property
    def sampler(self) -> Sampler:
        if self.stiff:
            return Recentred(self.density, self.mode_paths, self.stiff)
        return self._averaged if self.is_averaged else self.mixture or self.proposal

    @cached_property
    def _averaged(self) -> Averaged:
        ends = (self.coarse.fall(side, BULK) for side in (-1, 1))
        lower, upper = (self.coarse.points[i] if end is None else end for end, i in zip(ends, (0, -1), strict=True))
        return Averaged(self._flattened(FOR_WEIGHTS), self.mode_paths, self.reference, (lower, upper))

    def averaged(self) -> LaplaceApproximation | None:
        """Give the form that is fitted to the bulk, if that can hold all the density of many nuisances."""
        return self if self.is_averaged else self._as_averaged

    @cached_property
    def _as_averaged(self) -> LaplaceApproximation | None:
        if self.density.size < _FEWEST_AVERAGED or self.mixture or self.combines_flips or not self.is_listed:
            return None
        if self.coarse.has_several_peaks or self.density.model.folding.has_wild or self.has_deep_valley:
            return None
        form = replace(self, is_averaged=True)
        if (self.other_form or self._meets_walls) and not form._averaged.first.first_share > _LEAST_FIRST_SHARE:
            return None
        return form if self.shoulders is None or form._averaged.cover(*self.shoulders) else None

    @cached_property
    def _meets_walls(self) -> bool:
        """Whether an edge of the density cuts into the bulk of the nuisances, at the peak or at a limit."""
        if self.density.full.graph.statement.barrier is None:
            return False
        values, z = self._about_the_mode(_WALL_PAIRS, _WALL_REACH)
        return bool(np.isneginf(self.density.log(values[None], z)).any())

    def _about_the_mode(self, pairs: int, reach: float = 1.0) -> tuple[Array, Array]:
        """Give values at the peak and at the limits, and points there from the mode's Gaussian, widened by `reach`."""
        values = np.unique([self.reference, *self.coarse.marks([LIMIT_FALL])])
        if not self.mode_paths:
            return values, np.empty((0, 1, 1))
        modes, normal = (
            self.mode_paths[0].at(values),
            np.random.default_rng(0).standard_normal((self.density.size, pairs)),
        )
        steps = modes.axes(np.arange(self.density.size)) @ np.hstack([normal, -normal])
        return values, modes.z[:, :, None] + reach * steps.transpose(1, 0, 2)

    def mixed(self) -> LaplaceApproximation:
        """Give the form for importance sampling."""
        return (self.other_form() if self.other_form and not self.mixture else None) or self

    def for_chains(self) -> LaplaceApproximation | None:
        """Give the form for Markov chains, if paths can hold every mode."""
        return self if not self.mixture else self.other_form() if self.other_form else None

    def recentred(self) -> LaplaceApproximation | None:
        """Give the form that follows thin curved sheets, if the nuisances lie on one, or on a few far apart."""
        # A formula can put a plateau between the modes, and a shallow valley is no place to divide them.
        if (self.mixture or self.other_form) and self.density.model.folding.has_wild:
            return None
        laplace = self.for_chains()
        if not laplace or not laplace.mode_paths or laplace.is_collapsed or laplace.combines_flips:
            return None
        if laplace.other_form and not laplace.has_deep_valley and not laplace.straightened.stages:
            return None
        stiff = max(stiff_directions(laplace.mode_paths[0], value) for value in laplace.coarse.marks([LIMIT_FALL]))
        return replace(laplace, stiff=stiff) if stiff else None

    @cached_property
    def straightened(self) -> Straightened:
        return self._flattened(FOR_CHAINS)

    def _flattened(self, wanted: Flatness) -> Straightened:
        with np.errstate(all="ignore"):
            shear = shear_for(self.density, self.coarse, self.mode_paths, self.reference, self.rough, wanted)
            return Straightened(self.density, shear)

    def rough(self, values: Array) -> Array:
        """Give log L in Laplace's approximation, from the coarse scan wherever that has been."""
        return interpolated_heights(self.coarse, values)

    def highest(self, values: Array) -> Array:
        """Give the greatest log-density over the nuisances at each value."""
        if self.mixture:
            return self.mixture.highest(values)
        if not self.mode_paths:
            return self.coarse.function(values)
        return np.max([mode_path.at(values).value for mode_path in self.mode_paths], axis=0)

    def distances(self, value: float, z: Array) -> Array:
        """Give the squared Mahalanobis distance of each point (size, points) from the nearest known mode."""
        if self.mixture:
            return self.mixture.distances(value, z)
        modes = [mode_path.at(np.array([value])) for mode_path in self.mode_paths]
        squares = [((z - mode.z) * (mode.precision[0] @ (z - mode.z))).sum(axis=0) for mode in modes]
        return np.min(squares, axis=0) if modes else np.zeros(z.shape[1])

    def flips(self, values: Array) -> list[Array]:
        """Give the steps (size, values) from the first mode to each further one."""
        return [mode_path.at(values).z - self.mode_paths[0].at(values).z for mode_path in self.mode_paths[1:]]

    def valleys(self, values: Array, z: Array) -> Array:
        """Say how far the log-density dips on the way from the first mode to each point (size, values)."""
        return valley_depths(
            self.straightened, values, self.mode_paths[0].at(values).z, z, one_by_one=self.has_many_folds
        )

    @property
    def has_many_folds(self) -> bool:
        return self.folds > MOST_LEADING

    @cached_property
    def has_deep_valley(self) -> bool:
        """Whether a deep valley parts the first mode from another, at a value where both have some weight."""
        coarse = self.coarse
        values = coarse.points[coarse.drops < _VALLEY_FALL]
        for modes in (mode_path.at(values) for mode_path in self.mode_paths[1:]):
            weighty = np.minimum(modes.log_mass, self.mode_paths[0].at(values).log_mass) > coarse.heights.max() - BULK
            if weighty.any() and self.valleys(values[weighty], modes.z[:, weighty]).max() > DEEP_VALLEY:
                return True
        return False

    @property
    def is_for_chains(self) -> bool:
        """Whether it has several modes, and is in the form for Markov chains."""
        return self.combines_flips or bool(self.other_form and not self.mixture)

    @property
    def is_tangled(self) -> bool:
        """Whether the nuisances may have a shape that no single skewed peak describes."""
        folding, size = self.density.model.folding, self.density.size
        is_wild = (folding.has_wild and size > 0) or (folding.changes_sign and size > 1)
        return is_wild or self.folds > 0 or bool(self.mixture or self.other_form)

    @property
    def is_wary(self) -> bool:
        """Whether importance sampling should use longer tails and more points than a single skewed peak needs."""
        return self.is_tangled or self.is_skewed

    @property
    def has_distant_peaks(self) -> bool:
        """Whether L itself has peaks between which Markov chains cannot move."""
        return self.coarse.deepest_valley > _DEEPEST_CROSSED

    @property
    def may_need_chains(self) -> bool:
        """Whether Markov chains are an alternative to importance sampling."""
        is_plain = not (self.only_whole or self.has_distant_peaks)
        return self.density.size > MOST_NUISANCES and is_plain

    @property
    def can_have_several_peaks(self) -> bool:
        return self.is_tangled or not self.density.model.is_strength

    @property
    def is_collapsed(self) -> bool:
        return isinstance(self.density, Collapsed)

    @property
    def only_whole(self) -> bool:
        """Whether the parameter is a user's integer variable, which may have no likelihood in between."""
        return self.density.model.parameter.integer and self.density.full.graph.statement.foreign

    @property
    def insensitive(self) -> float:
        return float(np.clip(self.density.model.parameter.insensitive_value, -_AT_INFINITY, _AT_INFINITY))
