"""How a limit changes when a nuisance is fixed or a channel is dropped, from one set of weighted points.

Each point of the joint posterior is weighted by the ratio r of the changed density to the original one. The new
cdf of the parameter is the curve's own, plus the sum of w (r - 1) over the points below, where w are the points'
weights and r has mean one. The new limit is read from that, and its error from the scatter between blocks of points.
"""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from bayeslimits._core.checks import Array
from bayeslimits._core.progress import Progress, counted
from bayeslimits.inference.engines.fitted_model import FittedModel
from bayeslimits.inference.logdensity import binned
from bayeslimits.inference.logdensity.collapsed import Collapsed
from bayeslimits.inference.toys.interval_rules import IntervalRule
from bayeslimits.results.posterior import Posterior, numerics_of
from bayeslimits.studies.impact.at_nodes import AtNodes, Found

_POINTS, _BLOCKS = 8192, 32
"""The number of points, and of the blocks whose scatter gives the errors; empirical choices."""
_FEWEST_POINTS, _BUDGET, _MOST_NUMBERS = 512, 1e10, 10**7
"""A large model gets fewer points, down to the first number, so that it computes no more numbers than the second and
keeps no more in one array than the third."""
_DIFFERENCE = 0.01
"""The step, in standard deviations, of the differences that give a bin's slopes."""
_LEAST_SHARE_FIXED, _LEAST_SHARE_DROPPED = 0.25, 0.9
"""The share of the effective points that reweighting must keep. The weights of a dropped channel have a long tail
wherever the channel matters, so they must be nearly even to be believed."""
_LARGEST_LOG = 300
"""A ratio is cut off here, so that its square is still a number. Only points without weight come so far."""
_TREND_TERMS = 4
"""Each nuisance's trend with the parameter is taken out as a cubic in the parameter's rank."""
_NEARBY = 0.02
"""The density at the new limit is corrected by the mean ratio of the points within this much probability of it."""
_CDF_STRIDE, _NEARBY_STRIDE = 16, 4
"""To save time, a first guess at the limit and that mean ratio use only every so many points."""


class Conditioner:
    """Every change reweights the same points, so their noise cancels and a small change has a small error.

    The far fewer points of `AtNodes` are tried first.
    """

    def __init__(
        self, posterior: Posterior, level: float, rng: np.random.Generator, progress: Progress | None = None
    ) -> None:
        joint_source = posterior.likelihood.joint_source
        assert isinstance(joint_source, FittedModel)
        side = posterior.parameter.limit_side
        probability = level if side == "upper" else 1 - level
        self._posterior, self._probability, self._progress = posterior, probability, progress
        self._nodes = AtNodes.of(posterior, IntervalRule(side, level, posterior.prior), joint_source.laplace)
        density = self._density = joint_source.laplace.density
        affordable = _MOST_NUMBERS / max(density.full.size, len(density.model.bins))
        if isinstance(density, Collapsed):
            affordable = min(affordable, _BUDGET / density.cost / (density.size + 1))
        number = int(np.clip(affordable, _FEWEST_POINTS, _POINTS))
        values, z, log_weights = joint_source.joint_points(posterior, number, rng)
        if isinstance(density, Collapsed):
            # Chains offer all the states that they kept.
            values, z, log_weights = (x[..., :: max(len(values) // number, 1)] for x in (values, z, log_weights))
        held = np.isfinite(log_weights)
        self._values, self._z, self._block = values[held], z[:, held], np.flatnonzero(held) * _BLOCKS // len(held)
        self.weights = np.exp(log_weights[held] - np.logaddexp.reduce(log_weights[held]))
        self.natural = density.all_natural(self._values, self._z, rng)
        self._log_joint = self._log_density(self._z)
        self._order = np.argsort(self._values)
        self._cdf = posterior.cdf(self._values[self._order][::_CDF_STRIDE])
        self._nearby_cdf = posterior.cdf(self._values[::_NEARBY_STRIDE])
        self._before = float(numerics_of(posterior).rough_quantile(np.array([probability]))[0])

        ranks = posterior.cdf(self._values)
        trend, root = np.vander(ranks - 0.5, _TREND_TERMS), np.sqrt(self.weights)[:, None]
        self._residuals = self._z - (trend @ np.linalg.lstsq(trend * root, self._z.T * root)[0]).T
        self._covariance = (self._residuals * self.weights) @ self._residuals.T
        self._steering = self._covariance
        is_near_gaussian = type(joint_source) is FittedModel and not joint_source.laplace.is_averaged
        if (is_near_gaussian or number < _POINTS) and density.size:
            # Near a Gaussian, Laplace's covariance is as good and has no noise.
            precision = joint_source.laplace.mode_paths[0].at(np.array([joint_source.laplace.reference])).precision[0]
            self._steering = np.linalg.inv(precision)

    @property
    def values(self) -> Array:
        """The parameter at each point."""
        return self._values

    def _log_density(self, z: Array) -> Array:
        return self._density.log(self._values[None], z[:, :, None])[:, 0]

    def holding(self, values: Array) -> list[Found]:
        """For each nuisance held at its entry in `values`: the limit's change and its error, or None if in doubt.

        Each point moves to the held value, with the shift of the other nuisances that goes with that. Weighting
        by any density of the value that it left makes this exact (Chen's estimator).
        """
        density, full = self._density, self._density.full
        shared = density.shared if isinstance(density, Collapsed) else np.arange(full.size)
        targets = full.standardised(values[:, None, None])[:, 0, 0] if values.size else values
        changes: list[Found] = [None] * full.size
        for j, index in counted(enumerate(shared), len(shared), "nuisances", self._progress):
            if self._nodes and (found := self._nodes.holding(np.array([j]), targets[[index]])):
                changes[index] = found
                continue
            moved = self._z + np.outer(self._steering[j] / self._steering[j, j], targets[index] - self._z[j])
            log_left = -(self._residuals[j] ** 2) / (2 * self._covariance[j, j])
            log_ratio = self._log_density(moved) - self._log_joint + log_left
            changes[index] = self._change(log_ratio, is_dropped=False)
        if isinstance(density, Collapsed):
            # Holding a bin's own nuisance changes that bin's integral alone, so no point has to move.
            held = density.held_terms(self._values, self._z, values[density.own])
            for index, terms in zip(density.own, held, strict=True):
                (bin,) = full.model.reach_of(full.names[index])
                changes[index] = self._change(terms - self._bin_terms[bin], is_dropped=False)
        return changes

    def holding_together(self, held: Mapping[str, float]) -> Found:
        """The same for several named nuisances at once. None of them may be integrated out in its bin."""
        density, full = self._density, self._density.full
        if not (self._nodes and held and held.keys() <= set(density.names)):
            return None
        natural = np.array([held.get(name, x) for name, x in zip(full.names, full.nominal, strict=True)])
        targets = dict(zip(full.names, full.standardised(natural[:, None, None]).ravel(), strict=True))
        places = np.array([i for i, name in enumerate(density.names) if name in held])
        return self._nodes.holding(places, np.array([targets[density.names[i]] for i in places]))

    def dropping(self, groups: list[list[int]]) -> list[Found]:
        """The same for each group of bins left out."""
        return [self._dropping(bins) for bins in counted(groups, len(groups), "channels", self._progress)]

    def _dropping(self, bins: list[int]) -> Found:
        found = self._change(-self._bin_terms[bins].sum(axis=0), is_dropped=True)
        if not found and self._nodes:
            return self._nodes.dropping(bins)
        if not found and isinstance(self._density, Collapsed) and self._density.size:
            return self._dropped_by_moving(bins)
        return found

    def _dropped_by_moving(self, bins: list[int]) -> Found:
        """With all points moved as the mode is when these bins are left out, which evens the weights."""
        moved = self._z - (self._steering @ self._bin_slopes[bins].sum(axis=0))[:, None]
        terms, log_density = self._density.terms_and_log(self._values, moved)  # type: ignore[union-attr]
        with np.errstate(invalid="ignore"):
            log_ratio = log_density - terms[bins].sum(axis=0) - self._log_joint
        return self._change(log_ratio, is_dropped=True)

    @cached_property
    def _bin_terms(self) -> Array:
        """Each bin's term in the log-density (bins, points), up to a constant."""
        return binned.bin_terms(self._density, self._values, self._z)

    @cached_property
    def _bin_slopes(self) -> Array:
        """The slopes (bins, shared nuisances) of those terms, in the thick of the posterior."""
        assert isinstance(self._density, Collapsed)
        size, steps = self._density.size, _DIFFERENCE * np.sqrt(np.diagonal(self._steering))
        points = (self._z @ self.weights)[:, None] + steps[:, None] * np.eye(size, size + 1, 1)
        terms = self._density.terms_and_log(np.full(size + 1, self._values @ self.weights), points)[0]
        return np.nan_to_num((terms[:, 1:] - terms[:, :1]) / steps)

    @np.errstate(all="ignore")
    def _change(self, log_ratio: Array, *, is_dropped: bool) -> Found:
        if not np.isfinite(log_ratio.max()):
            return None
        ratio = np.exp(np.minimum(log_ratio - logsumexp(log_ratio, b=self.weights), _LARGEST_LOG))
        # A dropped channel lets the posterior spread, which the ratio at even the faintest points gives away.
        judges, least = (self.weights, _LEAST_SHARE_DROPPED) if is_dropped else (self.weights**2, _LEAST_SHARE_FIXED)
        if not judges.sum() / (judges @ ratio**2) > least:
            return None
        moved = self.weights * (ratio - 1)
        ordered, gained = self._values[self._order], np.cumsum(moved[self._order])
        cdf = np.maximum.accumulate(self._cdf + gained[::_CDF_STRIDE])
        limit = float(np.interp(self._probability, cdf, ordered[::_CDF_STRIDE]))
        wanted = self._probability - np.interp(limit, ordered, gained)
        if not 0 < wanted < 1:
            return None
        limit = float(numerics_of(self._posterior).rough_quantile(np.array([wanted]))[0])
        below = self._values <= limit
        influence = self.weights * (ratio * (below - self._probability) - (below - wanted))
        scatter = np.bincount(self._block, influence, _BLOCKS).std(ddof=1) * _BLOCKS**0.5
        ratio, weights = ratio[::_NEARBY_STRIDE], self.weights[::_NEARBY_STRIDE]
        nearby = np.abs(self._nearby_cdf - wanted) < _NEARBY
        local = float(np.average(ratio[nearby], weights=weights[nearby])) if nearby.any() else 1.0
        return limit - self._before, float(scatter / (local * self._posterior.pdf(limit)))
