"""The nuisances integrated out at each point of the plane, by importance sampling about their modes there.

The proposal is an even mixture of Laplace's approximations, one for each branch of modes, with long tails in the
directions that the data shape. Where the density may have a shoulder that is no mode yet, a wide form of the priors
joins the mixture, and bounds the weights. A single branch of many nuisances takes a curve's skewed proposal.

As along a curve, all points share one set of quasi-random numbers, and the roots of the covariances are triangular in
one fixed basis. The errors therefore vary smoothly, and mostly cancel in a posterior.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np
from scipy.spatial import KDTree

from bayeslimits._core.checks import Array
from bayeslimits.inference.engines.integration.sobol import SobolBlocks
from bayeslimits.inference.engines.integration.weights import REPLICATES, Health, Sums, estimate_from, largest_of
from bayeslimits.inference.modes.mode_path import feasible_start
from bayeslimits.inference.modes.newton import Modes, find_modes
from bayeslimits.inference.surface.plane import Plane
from bayeslimits.inference.surface.skewed import Skewed
from bayeslimits.results.curve.adaptive_fit import Estimate

_MOST_BRANCHES, _SAME_MODE, _LIGHTEST = 6, 1.5, -9.0
"""A mode starts a new branch if it is this many standard deviations from the others, and has this log of their mass."""
_TAILS, _FELT = 0.45, 0.1
"""The `a` of the long tails `sinh(a x) / a`, and the change in a direction's log-variance from which it has them."""
_FEW = 2
"""Long tails serve so many nuisances. With more, they would waste the points, and the skewness is fitted instead."""
_SOFTEST = 0.5
"""A wary proposal has at least this share of a prior's precision, or of the least at the first mode."""
_WIDE = 2.0
"""The width of a wary mixture's fixed component, in those of the priors."""
_FIRST_WORK, _FEWEST_PAIRS, _MOST_PAIRS, _GROWTH = 8e3, 4, 16, 4
"""The numbers that each replicate's first pairs compute, bounds on those pairs, and their growth with each effort."""
_LARGEST_ARRAY, _LARGEST_BATCH = 2**18, 256
"""The numbers in the points of one call, and the nodes whose modes are sought together, from those found before."""
_GRADIENTS_PER_NUISANCE = 8
"""A mode search costs about so many evaluations for each nuisance."""


class PlaneModes:
    """Follows the modes of the nuisances over the plane. `scales` (2, 2) are each parameter's centre and width.

    The first branch starts from the nearest point that is solved already. Any others start from their `anchors`.
    """

    def __init__(self, plane: Plane, scales: Array, points: Array, z: Array, tolerance: float = 1e-3) -> None:
        """`points` and `z` are seeds, which lie in all the peaks that a search has found."""
        self.plane, self._scales, self._tolerance = plane, scales, tolerance
        rows, offsets = plane.rows(points)
        own = find_modes(plane, rows, z, tolerance=tolerance)
        masses = np.nan_to_num(own.log_mass + offsets, nan=-np.inf, neginf=-np.inf)
        first = int(masses.argmax())
        self.reference = rows[:, first], own[first : first + 1]
        self.precision, self._anchors = own.precision[first], [own.z[:, first]]
        self._places, self._solved = self._scaled(points[:, [first]]), own.z[:, [first]]
        left = np.flatnonzero(own.converged & (masses > masses[first] + 2 * _LIGHTEST))
        while left.size and len(self._anchors) < _MOST_BRANCHES:
            found = self._from(rows[:, left], self._anchors[-1][:, None, None])
            steps = (own.z[:, left] - found.z).T
            is_other = np.einsum("ki,kij,kj->k", steps, found.precision, steps) > _SAME_MODE**2
            left = left[is_other & ~(own.log_mass[left] < found.log_mass + _LIGHTEST)]
            if left.size:
                self._anchors.append(own.z[:, best := left[masses[left].argmax()]])
                left = left[left != best]

    @property
    def branches(self) -> int:
        return 1 if len(self._anchors) == 1 else len(self._anchors) + 1

    def batches(self, points: Array) -> list[Array]:
        """The points' positions in groups, the nearest to what is solved first."""
        order = np.argsort(KDTree(self._places).query(self._scaled(points))[0], kind="stable")
        size = int(np.clip(8 * _LARGEST_ARRAY // self.plane.size**2, 1, _LARGEST_BATCH))
        return np.array_split(order, -(-len(order) // size))

    def at(self, points: Array, rows: Array) -> list[Modes]:
        places = self._scaled(points)
        nearest = self._solved[:, KDTree(self._places).query(places)[1]]
        starts = np.stack(np.broadcast_arrays(nearest, self._anchors[0][:, None], 0.0), axis=2)
        main = self._from(rows, starts)
        self._places = np.vstack([self._places, places[main.converged]])
        self._solved = np.hstack([self._solved, main.z[:, main.converged]])
        return [main, *(self._from(rows, anchor[:, None, None]) for anchor in self._anchors if self.branches > 1)]

    def highest(self, points: Array, efforts: Array) -> Estimate:
        """A `PlaneIntegrator` of the greatest log-density, which is the profile likelihood."""
        (rows, heights), count = self.plane.rows(points), points.shape[1]
        for own in self.batches(points):
            heights[own] += np.max([modes.value for modes in self.at(points[:, own], rows[:, own])], axis=0)
        return Estimate(heights, np.zeros(count), np.zeros((count, 0)))

    def _from(self, rows: Array, starts: Array) -> Modes:
        size, count = self.plane.size, rows.shape[1]
        start = feasible_start(self.plane, rows, np.broadcast_to(starts, (size, count, starts.shape[2])))
        return find_modes(self.plane, rows, start, np.tile(self.precision, (count, 1, 1)), self._tolerance)

    def _scaled(self, points: Array) -> Array:
        return np.arcsinh((points.T - self._scales[:, 0]) / self._scales[:, 1])


class PlaneIntegrals:
    """A `PlaneIntegrator`. `work` counts the numbers that it has computed."""

    def __init__(self, modes: PlaneModes, rng: np.random.Generator, *, is_wary: bool) -> None:
        """A wary proposal has long tails in more directions, as a density with walls or thin arms needs."""
        self._modes, self._plane, size = modes, modes.plane, modes.plane.size
        self._sobol, self.work = SobolBlocks(size, rng), 0.0
        stiffness, directions = np.linalg.eigh(modes.precision)
        # Quasi-random points are most even in their first dimensions, which go to the directions that the data see.
        order = np.argsort(-np.abs(np.log(stiffness)))
        self._basis, felt = directions[:, order], np.abs(np.log(stiffness[order]))
        shares = np.clip(np.sqrt(felt), max(1e-3, is_wary / math.sqrt(size)), 1)
        self._is_wary, self._softest = is_wary, _SOFTEST * min(stiffness[0], 1.0)
        self._tails = (_TAILS * shares / max(int((felt > _FELT).sum()), 1) ** 0.25)[:, None]
        is_skewed = modes.branches == 1 and size > _FEW
        self._parts = modes.branches + (is_wary and not is_skewed)
        self._cost = self._plane.density.cost + (self._parts - 1) * (20 * size + 20) + 10 * size + size**2 / 8
        self._first = 2 ** int(math.log2(np.clip(_FIRST_WORK / self._cost, _FEWEST_PAIRS, _MOST_PAIRS)))
        self._normal: dict[int, Array] = {}
        self._skewed = None
        if is_skewed:
            self._skewed = Skewed(self._plane, *modes.reference, is_wary=is_wary)
        self._offsets: dict[int, tuple[Array, Array]] = {}

    def work_of(self, effort: int) -> float:
        """The work of one point."""
        points = 2 * REPLICATES * self._pairs(effort) + _GRADIENTS_PER_NUISANCE * self._plane.size
        return self._parts * points * self._cost

    def __call__(self, points: Array, efforts: Array) -> Estimate:
        (rows, offsets), sums = self._plane.rows(points), dict[int, Sums]()
        for places, log_weights in self._weighed(points, rows, efforts):
            sums |= dict(zip(places.tolist(), Sums.of(log_weights), strict=True))
        found = estimate_from([sums[place] for place in range(len(sums))])
        return Estimate(found.values + offsets, found.errors, found.scatter)

    def health(self, points: Array, effort: int) -> Health:
        """The worst health of the weights at these points."""
        weighed = self._weighed(points, self._plane.rows(points)[0], np.full(points.shape[1], effort))
        nodes = (node for _, own in weighed for node in zip(Sums.of(own), largest_of(own.clip(-1e300)), strict=True))
        return Health.worst((sums, largest) for sums, largest in nodes if np.ptp(largest) > 0)

    def _weighed(self, points: Array, rows: Array, efforts: Array) -> Iterator[tuple[Array, Array]]:
        """The positions of one group of points after another, with their log-weights."""
        weigh: Callable[..., Array] = self._skewed_weights if self._skewed else self._log_weights
        for batch in self._modes.batches(points):
            frames = self._frames(self._modes.at(points[:, batch], rows[:, batch]))
            for effort in np.unique(efforts[batch]).tolist():
                chosen, pairs = np.flatnonzero(efforts[batch] == effort), self._pairs(effort)
                self.work += len(chosen) * self.work_of(effort)
                step = max(1, _LARGEST_ARRAY // (self._plane.size * 2 * REPLICATES * pairs * self._parts**2))
                for own in np.array_split(chosen, -(-len(chosen) // step)):
                    yield batch[own], weigh(rows[:, batch[own]], *(part[:, own] for part in frames), pairs)

    def _pairs(self, effort: int) -> int:
        return self._first * _GROWTH ** (effort - 1) if effort else 2

    def _points(self, pairs: int) -> Array:
        if pairs not in self._normal:
            self._sobol.extend(pairs)
            self._normal[pairs] = self._sobol.block(0, pairs)
        return self._normal[pairs]

    def _skewed_weights(self, rows: Array, centres: Array, axes: Array, log_volumes: Array, pairs: int) -> Array:
        assert self._skewed
        if pairs not in self._offsets:
            self._offsets[pairs] = self._skewed.transformed(self._points(pairs))
        offsets, log_density = self._offsets[pairs]
        z = (centres[0] + axes[0] @ offsets).transpose(1, 0, 2)
        return self._plane.log(rows, z) + log_volumes[0, :, None] - log_density

    def _frames(self, modes: list[Modes]) -> tuple[Array, ...]:
        """What places the points about each branch's modes, as arrays (branches, rows, ...)."""
        precisions = np.array([own.precision for own in modes])
        if self._is_wary:
            # Where two modes merge, Laplace's approximation is far too wide, and changes abruptly.
            stiffness, directions = np.linalg.eigh(precisions)
            precisions = directions * np.maximum(stiffness, self._softest)[..., None, :] @ directions.mT
        centres = np.array([own.z.T for own in modes])
        if self._skewed:
            return centres[..., None], *(part[None] for part in self._skewed.axes(precisions[0]))
        if self._parts > len(modes):
            wide = np.broadcast_to(np.eye(self._plane.size) / _WIDE**2, precisions[:1].shape)
            centres, precisions = np.vstack([centres, np.zeros(centres[:1].shape)]), np.vstack([precisions, wide])
        # In reversed order, so that the first coordinate alone moves along the first direction's whole spread.
        roots = np.linalg.cholesky((self._basis.T @ precisions @ self._basis)[..., ::-1, ::-1])
        return (centres @ self._basis)[..., None], roots.mT[..., ::-1, ::-1].copy()

    def _log_weights(self, rows: Array, centres: Array, roots: Array, pairs: int) -> Array:
        """Weights (rows, points), ordered by replicate. `roots` (branches, rows, size, size) whiten the offsets."""
        size, branches = self._plane.size, len(roots)
        normal = self._points(pairs)
        volumes = np.log(np.einsum("brii->bri", roots)).sum(axis=2)[..., None]
        placed = centres + np.linalg.inv(roots) @ (np.sinh(self._tails * normal) / self._tails)
        log_weights = []
        for own in placed:
            scaled = np.sinh(self._tails * normal) if branches == 1 else self._tails * (roots @ (own - centres))
            each = volumes - ((np.arcsinh(scaled) / self._tails) ** 2 + np.log1p(scaled**2)).sum(axis=-2) / 2
            top = each.max(axis=0)
            proposal = top + np.log(np.exp(each - top).mean(axis=0)) - size * math.log(2 * math.pi) / 2
            log_weights.append(self._plane.log(rows, (self._basis @ own).transpose(1, 0, 2)) - proposal)
        stacked = np.stack(log_weights, axis=2).reshape(rows.shape[1], -1)
        return np.where(stacked < np.inf, stacked, -np.inf)


def exact_heights(plane: Plane, points: Array, efforts: Array) -> Estimate:
    """The `PlaneIntegrator` of a model without further nuisances."""
    (rows, offsets), count = plane.rows(points), points.shape[1]
    heights = plane.log(rows, np.empty((0, count, 1)))[:, 0] + offsets
    return Estimate(heights, np.zeros(count), np.zeros((count, 0)))
