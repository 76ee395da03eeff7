"""A change of coordinates that straightens the ridges of a counting model.

Large counts fix a few nonlinear functions of the nuisances, so the posterior is a thin curved sheet. A point is
carried onto it by Gauss-Newton steps along the stiff directions. Each step depends only on the other coordinates,
so the map keeps volumes exactly, and a poor one costs time but never accuracy.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.logdensity import binned
from bayeslimits.inference.logdensity.density import Density
from bayeslimits.inference.logdensity.per_bin import Integrand
from bayeslimits.inference.modes.mode_path import ModePath
from bayeslimits.inference.modes.newton import bounded_step
from bayeslimits.inference.modes.transport import NuisanceTransport
from bayeslimits.results.curve.coarse_scan import CoarseScan

type Slopes = Callable[[Array, Array], tuple[Array, Array]]

# A direction is stiff if the counts narrow it this many times.
_STIFF = 3.0
# A sheet's departure from a plane, in its own thickness: what repays a shear, ends the stages, and is left alone.
_CURVED, _FLAT, _NEGLIGIBLE = 3.0, 0.7, 0.25
_MOST_STAGES = 3


@dataclass(frozen=True)
class Shear:
    """`along` (size, directions) holds the stiff directions, stiffest first, and `across` reads a point's place on
    them. `response` turns the levels of the counts into such a place, which is `accuracy` on the sheet. The steps start
    from the `anchor`, and each of the `stages` takes one in so many directions. `spreads` are the nuisances' widths.
    """

    density: Density
    anchor: NuisanceTransport
    along: Array
    across: Array
    response: Array
    accuracy: Array
    spreads: Array
    stages: tuple[int, ...] = ()

    def _start(self, values: Array, points: Array) -> tuple[Array, Array]:
        """The points moved to the anchor in the stiff directions, and by how much."""
        rest = self.across @ points - self.anchor(self.anchor.place(values))
        rest[self.stages[0] :] = 0
        return points - self.along @ rest, rest

    def _step(self, values: Array, z: Array, count: int) -> tuple[Array, Callable[[Array], tuple[Array, Array]]]:
        levels, slopes = binned.levels(self.density, values, z)
        return self.accuracy[:count] - self.response[:count] @ levels, slopes

    def transformed(self, values: Array, y: Array) -> tuple[Array, Slopes]:
        """The nuisances, and a function that turns slopes in the parameter and in them into slopes in `y`."""
        (z, rest), taken = self._start(values, y), []
        for count, left in pairwise((*self.stages, 0)):
            step, slopes = self._step(values, z, count)
            step[left:] += rest[left:count]
            z = z + self.along[:, :count] @ step
            taken.append((count, left, slopes))

        def pulled_back(by_value: Array, gradient: Array) -> tuple[Array, Array]:
            by_rest = np.zeros(rest.shape)
            for count, left, slopes in reversed(taken):
                by_step = self.along[:, :count].T @ gradient
                by_rest[left:count] = by_step[left:]
                more_by_value, more = slopes(-(self.response[:count].T @ by_step)[..., None])
                by_value, gradient = by_value + more_by_value[..., 0], gradient + more[..., 0]
            by_rest[: self.stages[0]] -= self.along[:, : self.stages[0]].T @ gradient
            x = self.anchor.place(values)
            return by_value - self.anchor.slope(x, by_rest) / self.anchor.stretch(x), gradient + self.across.T @ by_rest

        return z, pulled_back

    def settled(self, values: Array, z: Array) -> Array:
        """Nearby points on the sheet, by Newton's shortest steps."""
        for _ in range(5):
            wanted, slopes = self._step(values, z, len(self.accuracy))
            jacobians = (self.spreads[:, None, None] * slopes(self.response.T[:, None])[1]).transpose(1, 0, 2)
            gram = np.nan_to_num(jacobians.mT @ jacobians).clip(-1e100, 1e100)
            step = jacobians @ (np.linalg.pinv(gram, 1e-8, hermitian=True) @ wanted.T[..., None])
            z = z + np.nan_to_num(bounded_step(self.spreads[:, None] * step[..., 0].T, z))
        return z

    def straight(self, values: Array, z: Array) -> Array:
        """The inverse of `transformed`."""
        y = reached = self._start(values, z)[0]
        for count, left in pairwise((*self.stages, 0)):
            reached = reached + self.along[:, :count] @ self._step(values, reached, count)[0]
            missing = self.along[:, left:count] @ (self.across[left:count] @ (z - reached))
            y, reached = y + missing, reached + missing
        return y


def shear_for(
    density: Integrand,
    coarse: CoarseScan,
    mode_paths: list[ModePath],
    reference: float,
    rough: Callable[[Array], Array],
) -> Shear | None:
    """With as many stages as it takes to flatten the sheet; None if that is flat enough, or will not flatten.

    It is laid out at the parameter value `reference`, and judged wherever the approximate log L, `rough`, is high.
    """
    if not mode_paths or not isinstance(density, Density) or not density.model.bins:
        return None
    mode = mode_paths[0].at(np.array([reference]))
    axes = np.linalg.inv(np.linalg.cholesky(mode.precision[0])).T
    spreads = np.linalg.norm(axes, axis=1)
    # On a sheet, some nuisance is far narrower with the others held than with them free.
    if not (spreads**2 * np.diagonal(mode.precision[0])).max() > (2 * _STIFF) ** 2:
        return None

    def levels(z: Array) -> Array:
        return binned.levels(density, np.full(z.shape[1], reference), z)[0]

    weights, steps = np.sqrt(np.array(density.model.require_counts())[:, None] + 0.5), 0.3 * np.diag(spreads)
    jacobian = weights * (levels(mode.z + steps) - levels(mode.z - steps)) / 0.6
    patterns, stiffness, directions = np.linalg.svd(np.nan_to_num(jacobian, posinf=0, neginf=0), full_matrices=False)
    if not (stiff := stiffness > _STIFF).any():
        return None
    along, across = (directions[stiff] * spreads).T, directions[stiff] / spreads
    response, transport = (
        (patterns[:, stiff] * weights / stiffness[stiff]).T,
        NuisanceTransport.through(coarse, mode_paths),
    )
    anchor = replace(transport, coefficients=transport.coefficients @ across.T)
    shear = Shear(density, anchor, along, across, response, response @ levels(mode.z), spreads)

    x = np.append(np.linspace(-1, 1, 65), transport.place(np.array([reference])))
    heights = rough(transport.values(x))
    x = np.resize(x[heights > heights.max() - 2.5], 128)
    offsets = axes @ np.random.default_rng(0).standard_normal((density.size, len(x)))
    return _with_stages(shear, stiffness[stiff], transport.values(x), transport(x), offsets)


def _with_stages(shear: Shear, stiffness: Array, values: Array, mode_path: Array, offsets: Array) -> Shear | None:
    """Judged at points that would lie on the sheet if it were flat."""

    def departures(z: Array) -> Array:
        return stiffness * (shear.response @ binned.levels(shear.density, values, z)[0] - shear.across @ offsets).std(
            axis=1
        )

    left = departures(mode_path + offsets)
    if not (before := left.max()) > _CURVED:
        return None
    while len(shear.stages) < _MOST_STAGES and left.max() > _FLAT:
        count = min((np.flatnonzero(left > _NEGLIGIBLE)[-1] + 1, *shear.stages))
        longer = replace(shear, stages=(*shear.stages, int(count)))
        if not (less := departures(longer.transformed(values, mode_path + offsets)[0])).max() < left.max() / 1.5:
            break
        shear, left = longer, less
    return shear if left.max() < before / 3 else None
