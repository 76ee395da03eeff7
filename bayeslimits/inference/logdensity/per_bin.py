"""Chooses which nuisances are integrated out bin by bin, and integrates those that do not act linearly.

For such nuisances the whole graph is run at every node. Each integral has at most three dimensions, and is taken by
Gauss-Hermite quadrature about the bin's own mode, for all bins at once.
"""

from __future__ import annotations

import copy
import math
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from itertools import product

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.logdensity.binned import terms, weighted_slopes
from bayeslimits.inference.logdensity.collapsed import Collapsed
from bayeslimits.inference.logdensity.density import Density, defined
from bayeslimits.inference.logdensity.linear_bins import LinearBins
from bayeslimits.models.constraints import Free

MOST_DIMENSIONS = 1000
"""Past this many nuisances, the Hessians of the mode search take too long and too much memory."""
_FEWEST_LOCAL, _LOCAL_PER_SHARED, _MOST_PER_BIN = 120, 8, 3
"""Running the graph at every node repays for many local nuisances, far fewer shared ones, and few in any one bin: an
empirical choice."""
_QUICK_TOGETHER, _MOST_COSTLIER = 400, 15
"""Up to so many nuisances are quicker together, if their bins' integrals make a point so many times as costly."""
_SMOOTHING_COUNT = 3
"""With so many events, the density fades out smoothly as a mean nears zero. With fewer it has an edge there."""
_ORDERS, _MOST_POINTS = (4, 6, 9, 14, 22, 34), 800
"""The nodes in each dimension of ever finer rules, and the most nodes in all that one bin may have."""
_CHUNK, _CHUNK_POINTS = 150_000, 16
"""The numbers in one call, counting at most this many nodes. They bound the memory."""
_DIFFERENCE = 1e-4
"""The step, in standardised units, of the differences that give each bin's curvature."""
_MOST_STEPS, _FULL_STEPS, _LONGEST_STEP = 40, 10, 2
"""Newton's steps are at most this long, and are halved after the first few in case they go round in a circle."""
_NEAR_MODE = 0.25
"""A rule whose centre is within this many standard deviations of the mode is as good as one on it."""
_LEAST_PIVOT = 0.3
"""A bin's precision is kept from falling far below that of a unit prior, which would spread the nodes too far."""
_METROPOLIS_STEPS, _WIDER = 4, 1.1
"""The steps for each local nuisance of a draw, and how much wider than the mode their proposal is."""


@cache
def _gauss_hermite(order: int, size: int) -> tuple[Array, Array]:
    """The nodes (size, points) of a product rule, and their log-weights for an integrand without a weight function."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(order)
    points = np.array(list(product(nodes, repeat=size))).T
    return points, np.log(list(product(weights, repeat=size))).sum(axis=1) + (points**2).sum(axis=0) / 2


def collapsed(density: Density) -> Integrand:
    """The cheapest form of the density, which may be the density itself."""
    if not density.model.bins:
        return density
    own, local = density.graph.statement.own_errors, _smooth_local(density)
    linear, smooth = len(own.bins) if own else 0, sum(map(len, local.values()))

    def repays(count: int, ratio: int) -> bool:
        return density.size > MOST_DIMENSIONS or count >= ratio * (density.size - count)

    if smooth >= linear + _FEWEST_LOCAL and repays(smooth, _LOCAL_PER_SHARED):
        return SmoothBins(density, local)
    if not (linear and repays(linear, 1)):
        return density
    bins = LinearBins(density)
    return bins if density.size > _QUICK_TOGETHER or bins.cost < _MOST_COSTLIER * density.cost else density


def _smooth_local(density: Density) -> dict[int, list[int]]:
    """For each bin, the positions of nuisances that reach no other, and whose integral has one peak and no edge."""
    model, statement = density.model, density.graph.statement
    # Any other potential belongs to no bin and to no nuisance.
    if {p.name for p in statement.model.potentials} - {f"{vector.name}_constraint" for vector in statement.names}:
        return {}
    counts = model.require_counts()
    unfit = {name for name, constraint in model.constraints.items() if isinstance(constraint, Free)}
    unfit |= model.folding.turning | (model.folding.wild or set())
    edged = {i for i in model.bins_near_an_edge() if counts[i] < _SMOOTHING_COUNT}
    local: dict[int, list[int]] = defaultdict(list)
    for index, name in enumerate(density.names):
        reach = model.reach_of(name)
        if len(reach) == 1 and name not in unfit and not reach <= edged and len(local[min(reach)]) < _MOST_PER_BIN:
            local[min(reach)].append(index)
    return local


class SmoothBins(Collapsed):
    """`local` has, for some bins, the positions of the nuisances that are integrated there."""

    def __init__(self, full: Density, local: dict[int, list[int]]) -> None:
        self._bins = np.array(list(local))
        depth = max(map(len, local.values()))
        # A bin with fewer nuisances than the rest is padded with unit normals that nothing reads.
        self._local = np.array([own + [full.size] * (depth - len(own)) for own in local.values()]).T
        self._padding = (self._local == full.size)[:, :, None, None]
        self._other_bins = np.setdiff1d(np.arange(len(full.model.bins)), self._bins)
        self._held = np.zeros((full.size + 1, 1, 1))
        levels = sum(order**depth <= _MOST_POINTS for order in _ORDERS)
        super().__init__(full, np.setdiff1d(np.arange(full.size), self._local), levels, 1)

    @property
    def _order(self) -> int:
        return _ORDERS[self._level]

    @property
    def cost(self) -> int:
        return self.full.cost * (self._order ** len(self._local) + 8 * (len(self._local) + 1))

    @property
    def _columns(self) -> int:
        return max(1, _CHUNK // (self.full.size * min(self._order ** len(self._local), _CHUNK_POINTS)))

    def _terms_and_log(self, rows: Array, z: Array) -> tuple[Array, Array]:
        log, each, _, _ = self._integrated(rows, z)
        return each, log

    def _holding(self, held: Array) -> Callable[[Array, Array], Array]:
        natural = self.full.nominal.copy()
        natural[self.own] = held
        places, variants = np.append(self.full.standardised(natural[:, None, None]), 0), []
        for rank in range(len(self._local)):
            variants.append(other := copy.copy(self))
            other._held, other._local = places[:, None, None], self._local.copy()
            other._local[rank] = self.full.size
            other._padding = (other._local == self.full.size)[:, :, None, None]

        def held_terms(rows: Array, z: Array) -> Array:
            found = np.empty((self.full.size + 1, z.shape[1]))
            for positions, other in zip(self._local, variants, strict=True):
                found[positions] = other._terms_and_log(rows, z)[0][self._bins]
            return found[self.own]

        return held_terms

    def _drawn(self, rows: Array, z: Array, rng: np.random.Generator) -> Array:
        """By a few independent Metropolis steps."""
        steps, (centres, root) = _METROPOLIS_STEPS * len(self._local), self._centred(rows, z)
        normal = rng.standard_normal((*centres.shape[:-1], steps))
        trials = centres + _back_substituted(root, _WIDER * normal)
        weights = self._by_bin(rows, self._embedded(z, trials))[0] + (normal**2).sum(axis=0) / 2
        chosen, held = trials[..., 0], weights[..., 0]
        for step in range(1, steps):
            accepted = weights[..., step] + rng.exponential(size=held.shape) > held
            chosen = np.where(accepted, trials[..., step], chosen)
            held = np.where(accepted, weights[..., step], held)
        return self.full.natural(self._embedded(z, chosen[..., None]))[:, :, 0]

    def _embedded(self, shared: Array, local: Array) -> Array:
        z = np.broadcast_to(self._held, (self.full.size + 1, *local.shape[2:])).copy()
        z[self.shared], z[self._local] = shared[:, :, None], local
        return z[:-1]

    def _own(self, numbers: Array, padding: Array | float) -> Array:
        """From one number for each nuisance to (depth, bins, ...)."""
        own = numbers[np.minimum(self._local, self.full.size - 1)]
        return np.where(self._padding, padding, own) if self._padding.any() else own

    def _centred(self, rows: Array, shared: Array) -> tuple[Array, Array]:
        """Each bin's mode (depth, bins, columns, 1), and the Cholesky factor of its precision."""
        depth = len(self._local)
        centres, stencil = np.zeros((*self._local.shape, rows.shape[1], 1)), np.eye(depth, depth + 1, 1)[:, None, None]
        for number in range(_MOST_STEPS):
            points = centres + _DIFFERENCE * stencil
            slopes = self._own(
                np.nan_to_num(self.full.gradient(rows, self._embedded(shared, points), is_guide=False)[1]), -points
            )
            root = _cholesky(np.moveaxis(slopes[..., :1] - slopes[..., 1:], -1, 0)[..., None] / _DIFFERENCE)
            whitened = _forward_substituted(root, slopes[..., :1])
            step = _back_substituted(root, whitened)
            centres = centres + step / np.maximum(1 + (number > _FULL_STEPS), np.abs(step).max(axis=0) / _LONGEST_STEP)
            if not np.abs(whitened).max(initial=0) > _NEAR_MODE:
                break
        return centres, root

    def _by_bin(self, rows: Array, z: Array) -> tuple[Array, Array, Array]:
        """The terms of each collapsed bin (bins, columns, points), those of the other bins, and the shared priors."""
        counts, priors = terms(self.full, rows, z)
        blocks = counts[self._bins] + self._own(priors, 0.0).sum(axis=0)
        return defined(blocks), counts[self._other_bins, :, 0], priors[self.shared, :, 0].sum(axis=0)

    def _integrated(self, rows: Array, shared: Array) -> tuple[Array, Array, Array, Array]:
        """The log-density, each bin's term, the points that were used, and each one's share of each bin's integral."""
        centres, root = self._centred(rows, shared)
        nodes, log_weights = _gauss_hermite(self._order, len(self._local))
        spread = np.broadcast_to(nodes[:, None, None], (*centres.shape[:-1], len(nodes.T)))
        local = centres + _back_substituted(root, spread)
        z = self._embedded(shared, local)
        blocks, others, priors = self._by_bin(rows, z)
        blocks += log_weights - (self._padding * local**2).sum(axis=0) / 2 if self._padding.any() else log_weights
        top = blocks.max(axis=2, keepdims=True)
        shares = np.exp(blocks - top)
        totals = shares.sum(axis=2, keepdims=True)
        volumes = math.prod(root[i, i] for i in range(len(root)))
        each = np.empty((len(self.model.bins), shared.shape[1]))
        each[self._bins], each[self._other_bins] = (top + np.log(totals / volumes))[:, :, 0], others
        return defined(each.sum(axis=0) + priors), each, z, shares / totals

    def _with_slopes(self, rows: Array, z: Array, *, is_guide: bool) -> Array:
        values, _, points, shares = self._integrated(rows, z)
        # The mean of these weighted slopes over the points is the slope of each bin's integral.
        weights = np.ones((len(self.model.bins), *shares.shape[1:]))
        weights[self._bins] = shares * shares.shape[2]
        gradient, slope = weighted_slopes(self.full, rows, points, weights)
        return np.vstack([values, slope.mean(axis=1), gradient[self.shared].mean(axis=2)])


type Integrand = Density | Collapsed


def _cholesky(matrices: Array) -> Array:
    """The Cholesky factors of many tiny matrices, which are held in the two leading axes."""
    root = np.zeros(matrices.shape)
    for i in range(len(root)):
        for j in range(i + 1):
            rest = matrices[i, j] - (root[i, :j] * root[j, :j]).sum(axis=0)
            root[i, j] = np.sqrt(np.maximum(rest, _LEAST_PIVOT)) if i == j else rest / root[j, j]
    return root


def _forward_substituted(root: Array, vectors: Array) -> Array:
    result = np.empty(vectors.shape)
    for i in range(len(root)):
        result[i] = (vectors[i] - (root[i, :i] * result[:i]).sum(axis=0)) / root[i, i]
    return result


def _back_substituted(root: Array, vectors: Array) -> Array:
    return _forward_substituted(root[::-1, ::-1].swapaxes(0, 1), vectors[::-1])[::-1]
