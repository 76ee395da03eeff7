"""Grids whose steps come from known widths, and the sums over them."""

from functools import cache

import numpy as np
from scipy import special

# A cell spans at most this many widths of the narrowest possible peak, so one of its ends lies on any peak within it.
CELL = 4.0
# Nodes with less than this share of the largest weight are dropped, which is 10 sigma of a Gaussian.
NEGLIGIBLE = 1e-22
_STENCIL = np.arange(-2, 4)

_legendre = cache(special.roots_legendre)


def poisson(count, mean):
    """The Poisson likelihood over its maximum, and zero where the mean is negative."""
    if count == 0:
        return np.exp(-np.abs(mean)) * (mean >= 0)
    excess = np.maximum((mean - count) / count, -1)
    with np.errstate(divide="ignore"):
        return np.exp(count * (np.log1p(excess) - excess))


@cache
def plausible_means(count):
    """The means within about 12 standard deviations, since a prior that is in tension pulls a mean far out."""
    root = np.sqrt(count)
    return max(root - 6, 0) ** 2, count + 12 * root + 60


def resolve(marks, ruler):
    """Halve the cells between `marks` until none is longer than CELL. `ruler` maps points to rows of widths."""
    edges = np.unique(marks)
    while True:
        # A cell is measured by way of its middle, so that a turning point inside it counts.
        points = np.append(np.column_stack([edges[:-1], (edges[:-1] + edges[1:]) / 2]), edges[-1])
        halves = np.linalg.norm(np.diff(np.reshape(ruler(points), (-1, len(points)))), axis=0)
        finer = np.union1d(edges, points[1::2][halves[::2] + halves[1::2] > CELL])
        if len(finer) == len(edges):
            return edges
        edges = finer


def gauss(low, high, order):
    """Gauss-Legendre nodes and weights on each interval, along a new last axis."""
    nodes, weights = _legendre(round(order))
    half = (np.asarray(high) - low)[..., None] / 2
    return np.asarray(low)[..., None] + half * (1 + nodes), half * weights


def cell_nodes(edges, fineness):
    nodes, weights = gauss(edges[:-1], edges[1:], 7 * fineness)
    return nodes.ravel(), weights.ravel()


def matters(weights):
    return np.abs(weights) > NEGLIGIBLE * np.max(weights)


def smeared(count, offset, scale, factor, density, table, fineness):
    """The integral over t of density(t) * poisson(count, offset + scale * factor(t)), for a monotonic factor.

    `table` holds rising values of the factor and their t. The nodes cover only the t at which the mean is plausible,
    so they resolve any count, and they end exactly where the mean turns negative.
    """
    offset, scale = np.broadcast_arrays(offset, np.where(scale == 0, 1e-200, scale))
    with np.errstate(over="ignore"):
        ends = [np.interp((mean - offset) / scale, *table) for mean in plausible_means(count)]
    t, weights = gauss(np.minimum(*ends), np.maximum(*ends), 48 * fineness)
    means = np.maximum(offset[..., None] + scale[..., None] * factor(t), 0)
    return np.sum(weights * density(t) * poisson(count, means), axis=-1)


def lattice_sum(terms, step):
    """The distribution of a sum of independent terms, each given as (values, weights), on multiples of `step`.

    Each weight is shared among six neighbours as in Lagrange's interpolation, which keeps five moments exactly.
    """
    first, total = 0, np.ones(1)
    for values, weights in terms:
        below, fraction = np.divmod(values / step, 1)
        index = (below - below.min()).astype(int)
        lattice = np.zeros(index.max() + len(_STENCIL))
        for place, node in enumerate(_STENCIL):
            share = np.prod([(fraction - other) / (node - other) for other in _STENCIL if other != node], axis=0)
            lattice += np.bincount(index + place, weights * share, len(lattice))
        total = np.convolve(total, lattice / lattice.sum())
        start, end = np.flatnonzero(matters(total))[[0, -1]]
        first, total = first + below.min() + _STENCIL[0] + start, total[start : end + 1]
    kept = matters(total)
    return (step * (first + np.arange(len(total))))[kept], total[kept]


def in_chunks(function, points, cost):
    """function(points), a few points at a time, where each takes `cost` numbers of memory."""
    pieces = min(len(points), 1 + len(points) * cost // 100_000)
    return np.concatenate([function(piece) for piece in np.array_split(points, pieces)])
