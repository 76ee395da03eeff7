"""How a limit changes when a nuisance is fixed or a channel is dropped, from one set of weighted points.

Each point of the joint posterior is weighted by the ratio r of the changed density to the original one. The new
cdf of the parameter is the curve's own, plus the sum of w (r - 1) over the points below, where w are the points'
weights and r has mean one. The new limit is read from that, and its error from the scatter between blocks of points.
"""

import numpy as np
from scipy.special import xlogy

from bayeslimits._core.checks import Array
from bayeslimits.inference.engines.fitted_model import FittedModel
from bayeslimits.inference.logdensity.outputs import Output
from bayeslimits.results.posterior import Posterior, numerics_of

_POINTS, _BLOCKS = 8192, 32
"""The number of points, and of the blocks whose scatter gives the errors; empirical choices."""
_LEAST_SHARE_FIXED, _LEAST_SHARE_DROPPED = 0.25, 0.9
"""The share of the effective points that reweighting must keep. The weights of a dropped channel have a long tail
wherever the channel matters, so they must be nearly even to be believed."""
_TREND_TERMS = 4
"""Each nuisance's trend with the parameter is taken out as a cubic in the parameter's rank."""
_CHUNK = 1024
"""The expected counts are computed for this many points at a time, to bound the memory."""
_NEARBY = 0.02
"""The density at the new limit is corrected by the mean ratio of the points within this much probability of it."""
_CDF_STRIDE, _NEARBY_STRIDE = 16, 4
"""To save time, a first guess at the limit and that mean ratio use only every so many points."""


class Conditioner:
    """Every change reweights the same points, so their noise cancels and a small change has a small error."""

    def __init__(self, posterior: Posterior, probability: float, rng: np.random.Generator) -> None:
        joint_source = posterior.likelihood.joint_source
        assert isinstance(joint_source, FittedModel)
        self._posterior, self._probability, self._density = posterior, probability, joint_source.laplace.density.full
        values, z, log_weights = joint_source.joint_points(posterior, _POINTS, rng)
        held = np.isfinite(log_weights)
        self._values, self._z, self._block = values[held], z[:, held], np.flatnonzero(held) * _BLOCKS // len(held)
        self.weights = np.exp(log_weights[held] - np.logaddexp.reduce(log_weights[held]))
        self.natural = self._density.natural(self._z[:, :, None])[:, :, 0]
        self._log_joint = self._log_density(self._z)
        self._order = np.argsort(self._values)

        ranks = posterior.cdf(self._values)
        trend, root = np.vander(ranks - 0.5, _TREND_TERMS), np.sqrt(self.weights)[:, None]
        self._residuals = self._z - (trend @ np.linalg.lstsq(trend * root, self._z.T * root)[0]).T
        self._covariance = (self._residuals * self.weights) @ self._residuals.T
        self._steering = self._covariance
        if type(joint_source) is FittedModel and self._density.size:
            # Near a Gaussian, Laplace's covariance is as good and has no noise.
            precision = joint_source.laplace.mode_paths[0].at(np.array([joint_source.laplace.reference])).precision[0]
            self._steering = np.linalg.inv(precision)

    def _log_density(self, z: Array) -> Array:
        return self._density.log(self._values[None], z[:, :, None])[:, 0]

    def holding(self, values: Array) -> list[tuple[float, float] | None]:
        """For each nuisance held at its entry in `values`: the limit's change and its error, or None if in doubt.

        Each point moves to the held value, with the shift of the other nuisances that goes with that. Weighting
        by any density of the value that it left makes this exact (Chen's estimator).
        """
        targets = self._density.standardised(values[:, None, None])[:, 0, 0] if values.size else values
        changes = []
        for j, target in enumerate(targets):
            moved = self._z + np.outer(self._steering[j] / self._steering[j, j], target - self._z[j])
            log_left = -(self._residuals[j] ** 2) / (2 * self._covariance[j, j])
            log_ratio = self._log_density(moved) - self._log_joint + log_left
            changes.append(self._change(log_ratio, _LEAST_SHARE_FIXED))
        return changes

    def dropping(self, groups: list[list[int]]) -> list[tuple[float, float] | None]:
        """The same for each group of bins left out."""
        if not groups:
            return []
        chunks = (slice(start, start + _CHUNK) for start in range(0, len(self._values), _CHUNK))
        points = ((self._values[None, own], self.natural[:, own, None]) for own in chunks)
        means = np.concatenate([self._density.evaluate(Output.EXPECTED, *own)[0] for own in points], axis=1)[:, :, 0]
        surprise = means - xlogy(np.array(self._density.model.require_counts())[:, None], means)
        return [self._change(surprise[bins].sum(axis=0), _LEAST_SHARE_DROPPED) for bins in groups]

    @np.errstate(all="ignore")
    def _change(self, log_ratio: Array, least_share: float) -> tuple[float, float] | None:
        if not np.isfinite(log_ratio.max()):
            return None
        ratio = np.exp(log_ratio - log_ratio.max())
        ratio /= self.weights @ ratio
        if not 1 / (self.weights @ ratio**2) > least_share:
            return None
        moved = self.weights * (ratio - 1)
        ordered, gained = self._values[self._order], np.cumsum(moved[self._order])
        before = float(numerics_of(self._posterior).rough_quantile(np.array([self._probability]))[0])
        cdf = np.maximum.accumulate(self._posterior.cdf(ordered[::_CDF_STRIDE]) + gained[::_CDF_STRIDE])
        limit = float(np.interp(self._probability, cdf, ordered[::_CDF_STRIDE]))
        wanted = self._probability - np.interp(limit, ordered, gained)
        if not 0 < wanted < 1:
            return None
        limit = float(numerics_of(self._posterior).rough_quantile(np.array([wanted]))[0])
        below = self._values <= limit
        influence = self.weights * (ratio * (below - self._probability) - (below - wanted))
        scatter = np.bincount(self._block, influence, _BLOCKS).std(ddof=1) * _BLOCKS**0.5
        values, ratio, weights = (x[::_NEARBY_STRIDE] for x in (self._values, ratio, self.weights))
        nearby = np.abs(self._posterior.cdf(values) - wanted) < _NEARBY
        local = float(np.average(ratio[nearby], weights=weights[nearby])) if nearby.any() else 1.0
        return limit - before, float(scatter / (local * self._posterior.pdf(limit)))
