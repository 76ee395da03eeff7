"""The importance proposal for nuisances with one mode: Laplace's approximation, corrected for skewness and tails.

At each value of the parameter, a point is `z = mode + A f(n)`. Here `n` is a unit normal point, `A` is a root of the
covariance at the mode, and `f` is a monotone map that is fitted once to slices through the true density. The
proposal's density is known exactly, so a poor fit makes the weights uneven but causes no bias.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.linalg.lapack import dtrtri

from bayeslimits._core.checks import Array
from bayeslimits.inference.logdensity.per_bin import Integrand
from bayeslimits.inference.modes.identifiability import require_proper_prior
from bayeslimits.inference.modes.mode_path import ModePath
from bayeslimits.inference.modes.newton import Modes
from bayeslimits.inference.proposals.quantile_map import SLICE, QuantileMap

_MOST_INFORMED = 8
"""The most directions that get a quantile map of their own because the data change their width."""
_FELT = 0.05
"""The data change a direction's width if its variance differs from the prior's by this share."""
_TAILS = 0.5
"""Long tails are `sinh(a x) / a`. This `a` makes them longer than an exponential's, and costs a Gaussian little."""
_MOST_WALLS = 3
"""The number of directions in which a wall is expected. They are those in which the mode is narrowest."""
_WIDENING, _MOST_WIDENING = 0.4, 0.2
"""A little too wide is far safer than a little too narrow. The excess is shared out over the directions."""
_LEAST_FALL = 3.0
"""If the log-density has not fallen by this much at the end of a slice, that nuisance may have no integral."""
_MOST_KNOT_SPLITS, _KNOT_MISS = 12, 0.5
"""The modes are interpolated between knots. A gap is halved while that misses by so many standard deviations."""


class Sampler(Protocol):
    """Turns unit normal points of `size` dimensions into weighted points of the `target`, at any value."""

    @property
    def size(self) -> int: ...
    @property
    def target(self) -> Integrand: ...
    @property
    def cost(self) -> int:
        """About how many numbers it takes to place and weigh one point."""

    def prepare(self, values: Array) -> None:
        """Do the work that these values need, after which threads may place points there."""

    def transformed(self, normal: Array) -> tuple[Any, Array]:
        """Turn unit normal points (size, points) into offsets from a mode, and give their log-density."""

    def place(self, values: Array, offsets: Any) -> tuple[Array, Array]:
        """Give the points (size, values, points) at these offsets, and the log of the Jacobian of that step."""

    def place_each(self, values: Array, offsets: Any, knots: Array) -> tuple[Array, Array]:
        """Do the same with one point for each value, from what is known at the rising `knots`."""


@dataclass(frozen=True)
class _Frame:
    """The root `axes` of the covariance at one mode, and the directions (size, walls) that may face a wall."""

    axes: Array
    log_volume: float
    wall_directions: Array
    wall_tails: Array

    def __call__(self, offsets: Array) -> tuple[Array, Array | float]:
        """Give the steps from the mode, and the log of the Jacobian.

        A density that is pressed against a wall falls away from it exponentially, and a Gaussian proposal would give
        weights without a variance. Which wall that is changes with the parameter, so each frame lengthens its own.
        """
        if not self.wall_tails.size:
            return self.axes @ offsets, self.log_volume
        along = self.wall_directions.T @ offsets
        moved, log_gain = long_tailed(along, self.wall_tails)
        return self.axes @ (offsets + self.wall_directions @ (moved - along)), self.log_volume + log_gain


class Proposal:
    """A `Sampler` about one mode path, whose quantile maps are fitted at the value `reference`.

    The axes are the nuisances themselves, each with the shift of the better-constrained ones that goes with it.
    Skewness and kinks belong to single nuisances, and other axes would mix them. Slices miss what lies between the
    axes, so where the model may put density there, the proposal `is_wary` and has longer tails.
    """

    def __init__(self, density: Integrand, mode_path: ModePath, reference: float, *, is_wary: bool = False) -> None:
        self._mode_path, self.target, self.size, self.cost = mode_path, density, density.size, density.cost
        mode = mode_path.at(np.array([reference]))
        self._order = np.argsort(-np.diagonal(mode.precision[0]), kind="stable")
        self._frames: dict[float, _Frame] = {}
        self._walls = 0 if density.full.graph.statement.barrier is None else _MOST_WALLS
        frame = self._frames_at(np.array([reference]))[1][0]

        def slices(directions: Array, place: Callable[[Array], tuple[Array, Array | float]]) -> Array:
            offsets, log_volume = place((directions[:, :, None] * SLICE).reshape(self.size, -1))
            z = (mode.z + frame.axes @ offsets)[:, None]
            return (density.log(np.array([[reference]]), z) + frame.log_volume + log_volume).reshape(-1, len(SLICE))

        heights = slices(np.eye(self.size), lambda offsets: (offsets, 0.0))
        for axis in np.flatnonzero(heights[:, [0, -1]].max(axis=1) > heights.max(axis=1) - _LEAST_FALL):
            require_proper_prior(density, reference, self._order[axis])
        self._each = QuantileMap(heights / (1 + min(_MOST_WIDENING, _WIDENING / math.sqrt(self.size))))
        # Quasi-random points are most even in their first dimensions, which go to the directions that the data see.
        variances, self._rotation = np.linalg.eigh(frame.axes.T @ frame.axes)
        is_informed = variances < 1 - _FELT
        if is_wary:
            # Nuisances that act through a product also widen some directions, and make arms between those.
            order = np.argsort(-np.abs(np.log(variances)))
            variances, self._rotation = variances[order], self._rotation[:, order]
            is_informed = np.abs(np.log(variances)) > _FELT
        self._informed = int(np.clip(is_informed.sum(), 1, _MOST_INFORMED))
        self._tails = is_wary * _TAILS / self._informed**0.25
        heights = slices(self._rotation[:, : self._informed], self._each)
        narrowing = np.sqrt(np.clip(1 - variances[: self._informed, None], 0, 1))
        self._together = QuantileMap(heights / (1 + _WIDENING * narrowing))

    def axes(self, value: float) -> Array:
        """Give a root (size, size) of the covariance at the mode."""
        return self._frames_at(np.array([value]))[1][0].axes

    def prepare(self, values: Array) -> None:
        self._frames_at(values)

    def transformed(self, normal: Array) -> tuple[Array, Array]:
        informed, rest = normal[: self._informed], normal[self._informed :]
        informed, stretch = long_tailed(informed, self._tails) if self._tails else (informed, np.zeros(1))
        informed, first_volume = self._together(informed)
        offsets, second_volume = self._each(self._rotation @ np.concatenate([informed, rest]))
        log_normal = -((normal * normal).sum(axis=0) + len(normal) * math.log(2 * math.pi)) / 2
        return offsets, log_normal - stretch - first_volume - second_volume

    def steps(self, values: Array, offsets: Array) -> tuple[Array, Array]:
        """Give the steps (size, values, points) from the modes, and the log of the Jacobian."""
        steps, log_volumes = zip(*(frame(offsets) for frame in self._frames_at(values)[1]), strict=True)
        return np.stack(steps, axis=1), np.reshape(log_volumes, (len(values), -1))

    def place(self, values: Array, offsets: Array) -> tuple[Array, Array]:
        steps, log_volumes = self.steps(values, offsets)
        return steps + self._mode_path.at(values).z[:, :, None], log_volumes

    def place_each(self, values: Array, offsets: Array, knots: Array) -> tuple[Array, Array]:
        knots = knots if self.target.model.is_strength else self._refined(knots, values)
        modes, frames = self._frames_at(knots)
        nearest = np.rint(np.interp(values, knots, np.arange(len(knots)))).astype(int)
        z, log_volumes = np.array([np.interp(values, knots, centres) for centres in modes.z]), np.empty(len(values))
        for knot, frame in enumerate(frames):
            own = nearest == knot
            steps, log_volumes[own] = frame(offsets[:, own])
            z[:, own] += steps
        return z, log_volumes

    def _refined(self, knots: Array, values: Array) -> Array:
        """Add knots wherever the mode does not move in a straight line, as beside a narrow bump."""
        left, right = knots[:-1], knots[1:]
        for _ in range(_MOST_KNOT_SPLITS):
            is_used = np.searchsorted(np.sort(values), right) > np.searchsorted(np.sort(values), left)
            if not is_used.any():
                break
            left, right = left[is_used], right[is_used]
            middle = (left + right) / 2
            modes = self._mode_path.at(middle)
            miss = modes.z - (self._mode_path.at(left).z + self._mode_path.at(right).z) / 2
            is_bent = np.einsum("ik,kij,jk->k", miss, modes.precision, miss) > _KNOT_MISS**2
            knots = np.union1d(knots, middle[is_bent])
            left, right = np.append(left[is_bent], middle[is_bent]), np.append(middle[is_bent], right[is_bent])
        return knots

    def _frames_at(self, values: Array) -> tuple[Modes, list[_Frame]]:
        modes = self._mode_path.at(values)
        if new := [i for i, value in enumerate(values.tolist()) if value not in self._frames]:
            roots = np.linalg.cholesky(modes.precision[new][:, self._order][:, :, self._order])
            for i, root in zip(new, roots, strict=True):
                axes = dtrtri(root, lower=True)[0].T[np.argsort(self._order)]
                variances, vectors = np.linalg.eigh(axes.T @ axes) if self._walls else (np.empty(0), axes)
                tails = _TAILS * np.clip(1 - variances[: self._walls, None], 1e-6, 1)
                log_volume = -np.log(np.diagonal(root)).sum()
                self._frames[float(values[i])] = _Frame(axes, log_volume, vectors[:, : self._walls], tails)
        return modes, [self._frames[value] for value in values.tolist()]


def long_tailed(x: Array, a: Array | float) -> tuple[Array, Array]:
    """Give `sinh(a x) / a`, and the log of its Jacobian for each point."""
    return np.sinh(a * x) / a, np.log(np.cosh(a * x)).sum(axis=0)
