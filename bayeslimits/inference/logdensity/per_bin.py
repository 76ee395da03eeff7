"""Many channels with nuisances of their own, integrated out bin by bin so that the cost grows only linearly.

Given the shared nuisances s, a nuisance that reaches only bin i is independent of those of any other bin. So

    p(data, s) = p(s) prod_i integral Poisson(n_i | mean_i(s, x_i)) p(x_i) dx_i,

and each integral has at most three dimensions. It is taken by Gauss-Hermite quadrature about the bin's own mode, for
all bins at once. The engines then see a density of s alone.
"""

from __future__ import annotations

import copy
import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import product

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.logdensity.binned import terms, weighted_slopes
from bayeslimits.inference.logdensity.density import Density
from bayeslimits.models.constraints import Free

_FEWEST_LOCAL, _MOST_SHARED, _LOCAL_PER_SHARED, _MOST_PER_BIN = 120, 60, 8, 3
"""Collapsing repays for many local nuisances, few shared ones, and few in any one bin: an empirical choice."""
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


class Collapsed:
    """The density of the shared nuisances alone. Given those, each bin is a small integral of its own."""

    def __init__(self, full: Density, local: dict[int, list[int]], bins: int) -> None:
        self.full, self.model, self.kinked = full, full.model, full.kinked
        self._bins = np.array(list(local))
        depth = max(map(len, local.values()))
        # A bin with fewer nuisances than the rest is padded with unit normals that nothing reads.
        self._local = np.array([own + [full.size] * (depth - len(own)) for own in local.values()]).T
        self._padding = (self._local == full.size)[:, :, None, None]
        self._shared = np.setdiff1d(np.arange(full.size), self._local)
        self._other_bins = np.setdiff1d(np.arange(bins), self._bins)
        self.size, self.names = len(self._shared), tuple(full.names[i] for i in self._shared)
        self._order, self.error = _ORDERS[1], 0.0

    @classmethod
    def of(cls, density: Density) -> Collapsed | Density:
        """The collapsed density if it is the cheaper one, and otherwise the density itself."""
        model = density.model
        if not model.bins or model.parameter_constraint or density.graph.statement.barrier is not None:
            return density
        free = {name for name, constraint in model.constraints.items() if isinstance(constraint, Free)}
        # A bin's own integral is taken about one mode.
        free |= model.folding.turning | (model.folding.wild or set())
        local: dict[int, list[int]] = defaultdict(list)
        for index, name in enumerate(density.names):
            if len(reach := model.reach_of(name)) == 1 and name not in free and len(local[min(reach)]) < _MOST_PER_BIN:
                local[min(reach)].append(index)
        count = sum(map(len, local.values()))
        repays = count >= _FEWEST_LOCAL and density.size - count <= min(_MOST_SHARED, count / _LOCAL_PER_SHARED)
        return cls(density, local, len(model.bins)) if repays else density

    def refined(self, rows: Array, z: Array, tolerance: float) -> Collapsed:
        """With the coarsest rule, if any, whose differences between these points match a finer one's to `tolerance`."""
        rules = [copy.copy(self) for order in _ORDERS if order ** len(self._local) <= _MOST_POINTS]
        before = None
        for number, (rule, order) in enumerate(zip(rules, _ORDERS, strict=False)):
            rule._order = order
            heights = rule.log(rows, z)
            if before is not None:
                rules[number - 1].error = rule.error = float(np.ptp(heights - before)) / 2
                if rule.error < tolerance:
                    return rules[number - 1]
            before = heights
        return rules[-1]

    @property
    def cost(self) -> int:
        return self.full.cost * (self._order ** len(self._local) + 8 * (len(self._local) + 1))

    def stretched(self, index: int) -> None:
        return None

    def log(self, rows: Array, z: Array) -> Array:
        parts = [self._integrated(*flat)[0] for flat in self._flattened(rows, z)]
        return np.concatenate(parts).reshape(rows.shape[1], z.shape[2])

    guide = log

    def gradient(self, rows: Array, z: Array) -> tuple[Array, Array]:
        return self._with_slopes(rows, z)[:2]

    def force(self, values: Array, z: Array) -> tuple[Array, Array, Array]:
        log_density, gradient, slope = (part[..., 0] for part in self._with_slopes(values[None], z[..., None]))
        return log_density, np.nan_to_num(slope), np.nan_to_num(gradient)

    def expanded(self, values: Array, z: Array, rng: np.random.Generator) -> Array:
        """With each bin's own nuisances drawn given the shared ones, by a few independent Metropolis steps."""
        parts, steps = [], _METROPOLIS_STEPS * len(self._local)
        for rows, shared in self._flattened(values[None], z[:, :, None]):
            centres, root = self._centred(rows, shared)
            normal = rng.standard_normal((*centres.shape[:-1], steps))
            trials = centres + _back_substituted(root, _WIDER * normal)
            weights = self._by_bin(rows, self._embedded(shared, trials))[0] + (normal**2).sum(axis=0) / 2
            chosen, held = trials[..., 0], weights[..., 0]
            for step in range(1, steps):
                accepted = weights[..., step] + rng.exponential(size=held.shape) > held
                chosen = np.where(accepted, trials[..., step], chosen)
                held = np.where(accepted, weights[..., step], held)
            parts.append(self._embedded(shared, chosen[..., None])[:, :, 0])
        return np.hstack(parts)

    def _flattened(self, rows: Array, z: Array) -> Iterator[tuple[Array, Array]]:
        """One column for each pair of a row and a point, a few at a time."""
        count = rows.shape[1] * z.shape[2]
        shared = np.broadcast_to(z, (self.size, rows.shape[1], z.shape[2])).reshape(self.size, count)
        rows = np.repeat(rows, z.shape[2], axis=1)
        step = max(1, _CHUNK // (self.full.size * min(self._order ** len(self._local), _CHUNK_POINTS)))
        return ((rows[:, i : i + step], shared[:, i : i + step]) for i in range(0, max(count, 1), step))

    def _embedded(self, shared: Array, local: Array) -> Array:
        z = np.empty((self.full.size + 1, *local.shape[2:]))
        z[self._shared], z[self._local] = shared[:, :, None], local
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
            slopes = self._own(np.nan_to_num(self.full.gradient(rows, self._embedded(shared, points))[1]), -points)
            root = _cholesky(np.moveaxis(slopes[..., :1] - slopes[..., 1:], -1, 0)[..., None] / _DIFFERENCE)
            whitened = _forward_substituted(root, slopes[..., :1])
            step = _back_substituted(root, whitened)
            centres = centres + step / np.maximum(1 + (number > _FULL_STEPS), np.abs(step).max(axis=0) / _LONGEST_STEP)
            if not np.abs(whitened).max(initial=0) > _NEAR_MODE:
                break
        return centres, root

    def _by_bin(self, rows: Array, z: Array) -> tuple[Array, Array]:
        """The log-density's terms for each collapsed bin (bins, columns, points), and the sum of all others."""
        counts, priors = terms(self.full, rows, z)
        blocks = counts[self._bins] + self._own(priors, 0.0).sum(axis=0)
        others = counts[self._other_bins, :, 0].sum(axis=0) + priors[self._shared, :, 0].sum(axis=0)
        return np.where(blocks < np.inf, blocks, -np.inf), others

    def _integrated(self, rows: Array, shared: Array) -> tuple[Array, Array, Array]:
        """The log-density, the points that were used, and each one's share of each bin's integral."""
        with np.errstate(all="ignore"):
            centres, root = self._centred(rows, shared)
            nodes, log_weights = _gauss_hermite(self._order, len(self._local))
            spread = np.broadcast_to(nodes[:, None, None], (*centres.shape[:-1], len(nodes.T)))
            local = centres + _back_substituted(root, spread)
            z = self._embedded(shared, local)
            blocks, others = self._by_bin(rows, z)
            blocks += log_weights - (self._padding * local**2).sum(axis=0) / 2 if self._padding.any() else log_weights
            top = blocks.max(axis=2, keepdims=True)
            shares = np.exp(blocks - top)
            totals = shares.sum(axis=2, keepdims=True)
            volumes = math.prod(root[i, i] for i in range(len(root)))
            values = (top + np.log(totals / volumes)).sum(axis=0)[:, 0] + others
            return np.where(values < np.inf, values, -np.inf), z, shares / totals

    def _with_slopes(self, rows: Array, z: Array) -> tuple[Array, Array, Array]:
        parts = []
        for own, shared in self._flattened(rows, z):
            values, points, shares = self._integrated(own, shared)
            # The mean of these weighted slopes over the points is the slope of each bin's integral.
            weights = np.ones((len(self._bins) + len(self._other_bins), *shares.shape[1:]))
            weights[self._bins] = shares * shares.shape[2]
            gradient, slope = weighted_slopes(self.full, own, points, weights)
            parts.append(np.vstack([values, slope.mean(axis=1), gradient[self._shared].mean(axis=2)]))
        joined = np.hstack(parts).reshape(-1, rows.shape[1], z.shape[2])
        return joined[0], joined[2:], joined[1]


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
