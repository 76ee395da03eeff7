"""A distribution that resembles the nuisances' conditional posterior at each value of the parameter."""

import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from scipy.linalg.lapack import dtrtri

from bayeslimits._core.checks import Array
from bayeslimits.inference.logdensity.per_bin import Integrand
from bayeslimits.inference.modes.identifiability import require_proper_prior
from bayeslimits.inference.modes.mode_path import ModePath
from bayeslimits.inference.modes.newton import Modes
from bayeslimits.inference.proposals.quantile_map import SLICE, QuantileMap

_SEEN_DIRECTIONS = 8
# A wary proposal stretches each of those as sinh(a x) / a, with this a for a single direction.
_TAILS = 0.5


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
        """Does what work these values need, after which threads may place points there."""

    def transformed(self, normal: Array) -> tuple[Any, Array]:
        """Unit normal points (size, points) as offsets, and their log-density."""

    def place(self, values: Array, offsets: Any) -> tuple[Array, Array]:
        """The points (size, values, points) at these offsets, and the log of what turns density into weight."""

    def place_each(self, values: Array, offsets: Any, knots: Array) -> tuple[Array, Array]:
        """One point for each value, from what is known at the rising `knots`."""


class Proposal:
    """Laplace's approximation about a ridge, with each axis bent to follow the density along it.

    The axes are the nuisances themselves, each with the shift of the better-constrained ones that goes with it.
    Skewness and kinks belong to single nuisances, and other axes would mix them. Slices miss what lies between the
    axes, so where the model may put density there, the proposal `is_wary` and has longer tails.
    """

    def __init__(self, density: Integrand, mode_path: ModePath, reference: float, *, is_wary: bool = False) -> None:
        self._mode_path, self.target, self.size, self.cost = mode_path, density, density.size, density.cost
        mode = mode_path.at(np.array([reference]))
        self._order = np.argsort(-np.diagonal(mode.precision[0]), kind="stable")
        self._frames: dict[float, tuple[Array, float]] = {}
        axes = self.frames(np.array([reference]))[1][0]
        size = len(axes)

        def slices(directions: Array, place: Callable[[Array], tuple[Array, Array | float]]) -> Array:
            offsets, log_volume = place((directions[:, :, None] * SLICE).reshape(size, -1))
            z, log_factor = self.place(np.array([reference]), offsets)
            heights = density.log(np.array([[reference]]), z) + log_factor + log_volume
            return heights.reshape(-1, len(SLICE))

        heights = slices(np.eye(size), lambda offsets: (offsets, 0.0))
        for axis in np.flatnonzero(heights[:, [0, -1]].max(axis=1) > heights.max(axis=1) - 3):
            require_proper_prior(density, reference, self._order[axis])
        # A little too wide is far safer than a little too narrow.
        self._each = QuantileMap(heights / (1 + min(0.2, 0.4 / math.sqrt(size))))
        # Quasi-random points are most even in their first dimensions, which go to the directions that the data see.
        # Many nuisances act together along these, so they get a bend of their own.
        variances, self._rotation = np.linalg.eigh(axes.T @ axes)
        self._seen, self._tails = int(np.clip((variances < 0.95).sum(), 1, _SEEN_DIRECTIONS)), 0.0
        if is_wary:
            # Nuisances that act through a product also widen some directions, and make arms between those.
            order = np.argsort(-np.abs(np.log(variances)))
            variances, self._rotation = variances[order], self._rotation[:, order]
            self._seen = int(np.clip((np.abs(np.log(variances)) > 0.05).sum(), 1, _SEEN_DIRECTIONS))
            self._tails = _TAILS / self._seen**0.25
        heights = slices(self._rotation[:, : self._seen], self._each)
        self._together = QuantileMap(heights / (1 + 0.4 * np.sqrt(np.clip(1 - variances[: self._seen, None], 0, 1))))

    def frames(self, values: Array) -> tuple[Modes, Array, Array]:
        """The modes, their axes (values, size, size) and the log-volume of those."""
        modes = self._mode_path.at(values)
        if new := [i for i, value in enumerate(values.tolist()) if value not in self._frames]:
            roots = np.linalg.cholesky(modes.precision[new][:, self._order][:, :, self._order])
            for i, root in zip(new, roots, strict=True):
                axes = dtrtri(root, lower=True)[0].T[np.argsort(self._order)]
                self._frames[float(values[i])] = axes, -np.log(np.diagonal(root)).sum()
        all_axes, log_volumes = zip(*(self._frames[value] for value in values.tolist()), strict=True)
        return modes, np.array(all_axes), np.array(log_volumes)

    def prepare(self, values: Array) -> None:
        self.frames(values)

    def transformed(self, normal: Array) -> tuple[Array, Array]:
        """Unit normal points (size, points) as offsets along the axes, and their log-density."""
        seen, stretch = normal[: self._seen], np.zeros(1)
        if self._tails:
            seen, stretch = np.sinh(self._tails * seen) / self._tails, np.log(np.cosh(self._tails * seen)).sum(axis=0)
        seen, first_volume = self._together(seen)
        offsets, second_volume = self._each(self._rotation @ np.concatenate([seen, normal[self._seen :]]))
        log_normal = -((normal * normal).sum(axis=0) + len(normal) * math.log(2 * math.pi)) / 2
        return offsets, log_normal - stretch - first_volume - second_volume

    def place(self, values: Array, offsets: Array) -> tuple[Array, Array]:
        """The points (size, values, points) at these offsets, and the log of what turns density into weight."""
        modes, axes, log_volumes = self.frames(values)
        z = (axes @ offsets).transpose(1, 0, 2) + modes.z[:, :, None]
        return z, log_volumes[:, None]

    def place_each(self, values: Array, offsets: Array, knots: Array) -> tuple[Array, Array]:
        """One point for each value, from the frames at the rising `knots` instead of one frame each."""
        modes, axes, log_volumes = self.frames(knots)
        nearest = np.rint(np.interp(values, knots, np.arange(len(knots)))).astype(int)
        z = np.array([np.interp(values, knots, centres) for centres in modes.z])
        for knot in range(len(knots)):
            own = nearest == knot
            z[:, own] += axes[knot] @ offsets[:, own]
        return z, log_volumes[nearest]
