"""How a limit changes when nuisances are fixed or bins are dropped, from a few hundred points at a few nodes.

The fit's own sampler places the same points at several values of the parameter. For each change they are moved as the
mode would move, and weighed again. The ratio of the two mean weights is that of the likelihoods, and a spline through
the ratios turns the fitted curve into the changed one. Most of the noise is the same at every node, and drops out.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline

from bayeslimits._core.checks import Array
from bayeslimits.errors import NoAnswerError
from bayeslimits.inference.laplace.approximation import LaplaceApproximation
from bayeslimits.inference.logdensity import binned
from bayeslimits.inference.proposals.quick_integrals import averaged, normal_points
from bayeslimits.inference.toys.interval_rules import Grid, IntervalRule
from bayeslimits.models.constraints import Free
from bayeslimits.results.posterior import Posterior

type Found = tuple[float, float] | None
"""The change of the limit and its error, or None if the points cannot give it."""

_FEWEST_NUISANCES = 10
"""With fewer, thousands of joint points for each nuisance cost less than setting up the nodes."""
_FALLS, _CLOSEST, _CELLS = (0.7, 2.5, 7.0, 18.0), 0.2, 24
"""The nodes lie where log L has fallen by so much, and so many widths apart or more. So many cells lie between two."""
_BLOCKS, _PAIRS = 16, (2, 16, 64)
"""The independent blocks of points, whose scatter gives the error, and the pairs of points in each, try after try."""
_SMALL_ERROR, _SMALL_SHARE = 4e-3, 0.05
"""More points are tried until the error is below this share of the limit's distance from the peak, plus the second
share of the change."""
_UNEVEN, _LEAST_ERROR = 0.08, 1e-4
"""The scatter of uneven weights understates their error, which is therefore doubled at this effective share. No error
is below the second share of the limit's distance from the peak. Both come from comparisons with full fits."""
_LARGEST_ERROR = 2.0
"""The last try is kept if its error is at most so many times that."""
_LEAST_SHARE, _LEAST_KEPT, _FEWEST_EFFECTIVE = 0.05, 0.3, 16
"""The changed weights must have the first effective share, keep the second share of the unchanged ones' effective
points, and leave so many of those. These are empirical choices."""
_BULK, _AT_THE_END = 4.0, 7.0
"""Weights are judged where the changed log L is within the first fall. At the last node it must be past the second."""
_MOST_MISFIT = 0.15
"""In the bulk, the unchanged weights must give the fitted log L to within this, or the sampler misses something."""
_DIFFERENCE, _FREE_PRECISION = 0.01, 0.01
"""The step of differences, in conditional widths, and the precision that stands for a free factor's missing prior."""


class _Points(NamedTuple):
    """The nuisances (size, nodes, points), and the log of what the density is multiplied by to weigh them."""

    z: Array
    log_factor: Array


class AtNodes:
    """Get one from `of`."""

    def __init__(self, posterior: Posterior, rule: IntervalRule, laplace: LaplaceApproximation, nodes: Array) -> None:
        likelihood, self._rule, self._nodes = posterior.likelihood, rule, nodes
        self._density, self._sampler, self._modes = laplace.density, laplace.sampler, laplace.mode_paths[0].at(nodes)
        self._covariances, self._rng = np.linalg.inv(self._modes.precision), np.random.default_rng(likelihood.seed)
        places = np.interp(np.arange(2 * _CELLS * (len(nodes) - 1) + 1) / (2 * _CELLS), np.arange(len(nodes)), nodes)
        self._grid = Grid(places[::2], likelihood.parameter, likelihood)
        self._log_l = likelihood.log(places)
        self._smooth, self._rough = (make_interp_spline(nodes, np.eye(len(nodes)), k)(places).T for k in (3, 2))
        (self._limit,), (self._is_resolved,) = self._limits(self._log_l[None])
        self._scale = max(abs(self._limit - likelihood.centre), likelihood.width)
        # Weights that need chains or long tails have rare large values, which the fewest points would miss.
        self._tries = _PAIRS[likelihood.diagnostics.uses_chains or laplace.is_wary :]
        self._points, self._unchanged = cache(self._placed), cache(self._weighed)

    @classmethod
    def of(cls, posterior: Posterior, rule: IntervalRule, laplace: LaplaceApproximation) -> AtNodes | None:
        """None unless many nuisances have one mode, and the points bear out a curve that falls from one peak."""
        likelihood = posterior.likelihood
        has_one_mode = laplace.mode_paths and not (laplace.mixture or laplace.has_deep_valley)
        if laplace.density.size < _FEWEST_NUISANCES or not has_one_mode or laplace.coarse.has_several_peaks:
            return None
        with suppress(NoAnswerError):
            nodes = np.unique([likelihood.estimate, *(end for fall in _FALLS for end in likelihood.within(fall))])
            nodes = nodes[np.diff(nodes, prepend=-np.inf) > _CLOSEST * likelihood.width]
            if len(nodes) > len(_FALLS) - 1 and np.isfinite([nodes, likelihood.log(nodes)]).all():
                found = cls(
                    posterior, rule, (likelihood.diagnostics.uses_chains and laplace.averaged()) or laplace, nodes
                )
                return found if found._is_resolved and found._matches_the_curve() else None
        return None

    def holding(self, held: Array, targets: Array) -> Found:
        """With these coordinates of the density held at their `targets`.

        Each point moves there, with the shift of the others that goes with that. Weighting by any density of the
        place that it left makes this exact (Chen's estimator).
        """
        covariances = self._covariances[:, held]
        inverse, volumes = np.linalg.inv(covariances[..., held]), np.linalg.slogdet(covariances[..., held])[1]

        def log_weights(pairs: int) -> Array:
            z, log_factor = self._points(pairs)
            own = z[held].transpose(1, 0, 2)
            left = own - own.mean(axis=2, keepdims=True)
            moved = z + (covariances.mT @ (inverse @ (targets[:, None] - own))).transpose(1, 0, 2)
            log_left = -((left * (inverse @ left)).sum(axis=1) + volumes[:, None]) / 2
            return self._density.log(self._nodes[None], moved) + log_factor + log_left

        return self._change(log_weights)

    def dropping(self, bins: list[int]) -> Found:
        """With these bins left out. The points spread and move as they would if the means were linear."""
        design, slopes, prior = self._linear
        kept = np.delete(design, bins, axis=1)
        (before, axes_before), (after, axes) = (np.linalg.eigh(own.mT @ own + prior) for own in (design, kept))
        root = (axes / np.sqrt(after)[:, None]) @ axes.mT
        spread = root @ (axes_before * np.sqrt(before)[:, None]) @ axes_before.mT
        modes, log_volumes = self._modes.z.T[..., None], np.log(before / after).sum(axis=1)[:, None] / 2
        shifted = modes - root @ root @ slopes[:, bins].sum(axis=1)[..., None]

        def log_weights(pairs: int) -> Array:
            z, log_factor = self._points(pairs)
            moved = (shifted + spread @ (z.transpose(1, 0, 2) - modes)).transpose(1, 0, 2)
            # A point past a wall of the dropped bins has no weight that can be known, and gives NaN.
            log_density = self._density.log(self._nodes[None], moved) - self._terms(moved)[bins].sum(axis=0)
            return log_density + log_factor + log_volumes

        return self._change(log_weights)

    def _matches_the_curve(self) -> bool:
        log_l = self._log_l[:: 2 * _CELLS]
        return bool(np.ptp((averaged(self._unchanged(_PAIRS[1]))[0] - log_l)[log_l > -_BULK]) < _MOST_MISFIT)

    def _placed(self, pairs: int) -> _Points:
        normal = np.hstack([normal_points(self._sampler.size, pairs, self._rng) for _ in range(_BLOCKS)])
        offsets, log_density = self._sampler.transformed(normal)
        z, log_factor = self._sampler.place(self._nodes, offsets)
        return _Points(z, log_factor - log_density)

    def _weighed(self, pairs: int) -> Array:
        z, log_factor = self._points(pairs)
        return self._density.log(self._nodes[None], z) + log_factor

    def _terms(self, z: Array) -> Array:
        """Each bin's term in the log-density, shape (bins, nodes, points)."""
        return binned.bin_terms(self._density, np.repeat(self._nodes, z.shape[2]), z.reshape(len(z), -1)).reshape(
            -1, *z.shape[1:]
        )

    @cached_property
    def _linear(self) -> tuple[Array, Array, Array]:
        """The slopes (nodes, bins, size) of the means, in deviations, and of the terms; and the priors' precision."""
        density, size, model = self._density, self._density.size, self._density.model
        steps = _DIFFERENCE / np.sqrt(np.diagonal(self._modes.precision, axis1=1, axis2=2))
        z = self._modes.z[..., None] + steps.T[..., None] * np.eye(size, size + 1, 1)[:, None]
        levels = np.stack([binned.levels(density, np.full(size + 1, x), z[:, i])[0] for i, x in enumerate(self._nodes)])
        noise = binned.level_noise(density, self._nodes, self._modes.z).T[..., None]
        design, slopes = (
            np.nan_to_num((own[..., 1:] - own[..., :1]) / steps[:, None], posinf=0, neginf=0)
            for own in (levels / noise, self._terms(z).transpose(1, 0, 2))
        )
        stated = model.constraints
        return design, slopes, np.diag([_FREE_PRECISION if isinstance(stated[n], Free) else 1.0 for n in density.names])

    def _limits(self, log_l: Array) -> tuple[Array, Array]:
        log_l = log_l - log_l.max(axis=1, keepdims=True)
        *ends, is_resolved = self._rule.of_grid(self._grid, log_l[:, ::2], log_l[:, 1::2])
        return np.asarray(ends[self._rule.kind == "upper"]), is_resolved

    def _change(self, log_weights: Callable[[int], Array]) -> Found:
        for pairs in self._tries:
            found, share = self._estimate(np.stack([log_weights(pairs), self._unchanged(pairs)]))
            if not found:
                return None
            wanted = _SMALL_ERROR * self._scale + _SMALL_SHARE * abs(found[0])
            allowed = wanted * (_LARGEST_ERROR if pairs == _PAIRS[-1] else 1)
            if found[1] < allowed and share * 2 * pairs * _BLOCKS > _FEWEST_EFFECTIVE:
                return found
        return None

    def _estimate(self, log_weights: Array) -> tuple[Found, float]:
        """From the changed and the unchanged weights (2, nodes, points). With it comes the worst effective share."""
        top = log_weights.max(axis=2, keepdims=True)
        weights = np.exp(log_weights - top)
        sums = weights.reshape(*weights.shape[:2], _BLOCKS, -1).sum(axis=3)
        # The whole sample comes first, and then the sample without each block in turn.
        logs = top + np.log(sums.sum(axis=2, keepdims=True) - np.pad(sums, ((0, 0), (0, 0), (1, 0))))
        if not np.isfinite(ratios := (logs[0] - logs[1]).T).all():
            return None, 0.0
        log_l = self._log_l + np.vstack([ratios[:1] @ self._rough, ratios @ self._smooth])
        falls, parameter = log_l[1].max() - log_l[1, :: 2 * _CELLS], self._grid.parameter
        is_cut = (self._nodes[[0, -1]] != [parameter.lower, parameter.upper]) & (falls[[0, -1]] < _AT_THE_END)
        matters = falls < max(_BULK, np.sort(falls)[1] + 1)
        changed, unchanged = (weights.mean(axis=2) ** 2 / (weights**2).mean(axis=2))[:, matters].min(axis=1)
        if is_cut.any() or changed < max(_LEAST_SHARE, _LEAST_KEPT * unchanged):
            return None, 0.0
        rough, limit, *others = self._limits(log_l)[0]
        scatter = np.std(others) * (_BLOCKS - 1) ** 0.5 * (1 + _UNEVEN / changed)
        return (float(limit - self._limit), math.hypot(scatter, rough - limit, _LEAST_ERROR * self._scale)), changed
