"""A change of coordinates that flattens the curved posterior of a model with large counts.

Large counts fix a few nonlinear functions of the nuisances, so the posterior lies close to a curved surface, called
the sheet here. The directions across it are stiff: the counts narrow them far below their priors. A point y is carried
onto the sheet by Gauss-Newton steps along the stiff directions,

    z = y + along @ (target - response @ levels(y without its stiff part)),

where the levels are the expected counts on a logarithmic scale. Each step depends only on the coordinates that it
does not change, so the map is a shear and keeps volumes exactly. A poor one costs time, but never accuracy.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from bayeslimits._core.checks import Array, ArrayFunction
from bayeslimits.inference.logdensity import binned
from bayeslimits.inference.logdensity.per_bin import Integrand
from bayeslimits.inference.modes.mode_path import ModePath
from bayeslimits.inference.modes.sheet import Sheet
from bayeslimits.inference.modes.transport import NuisanceTransport
from bayeslimits.results.curve.coarse_scan import CoarseScan

type Slopes = Callable[[Array, Array], tuple[Array, Array]]

_MOST_STAGES, _GAIN_OF_A_STAGE = 3, 1.5
"""Each stage costs one more evaluation of the means, so it must reduce the bending by this factor."""
_SCANNED, _BULK, _TEST_POINTS = 65, 2.5, 128
"""The bending is judged at this many points, at those of the scanned values where log L is near its peak."""


@dataclass(frozen=True)
class Flatness:
    """How flat the sheet is wanted. Its bending away from a plane is measured in units of its thickness.

    Attributes
    ----------
    stiff
        A direction is stiff if the counts narrow it this many times.
    curved, flat
        Above the first bending a shear is tried, and stages are added until it is below the second.
    negligible
        The stages leave out directions that bend less than this.
    gain
        The shear is kept if it reduces the bending by this factor.
    """

    stiff: float
    curved: float
    flat: float
    negligible: float
    gain: float


FOR_CHAINS, FOR_WEIGHTS = Flatness(3.0, 1.5, 0.7, 0.25, 3.0), Flatness(1.5, 0.45, 0.4, 0.08, 2.0)
"""Chains follow a gentle bend by themselves, where importance weights already scatter. These are empirical choices."""


@dataclass(frozen=True)
class Shear:
    """The map onto the sheet.

    Attributes
    ----------
    anchor
        The mode's place in the stiff directions at each value of the parameter, from which the steps start.
    along, across
        The stiff directions (size, directions), stiffest first, and the matrix that reads a point's place on them.
    response, target
        `response` turns the levels of the counts into such a place, which equals `target` on the sheet.
    stages
        For each step, in how many directions it is taken.
    """

    density: Integrand
    anchor: NuisanceTransport
    along: Array
    across: Array
    response: Array
    target: Array
    stages: tuple[int, ...] = ()

    def _start(self, values: Array, points: Array) -> tuple[Array, Array]:
        """The points moved to the anchor in the stiff directions, and by how much."""
        rest = self.across @ points - self.anchor(self.anchor.place(values))
        rest[self.stages[0] :] = 0
        return points - self.along @ rest, rest

    def _step(self, values: Array, z: Array, count: int) -> tuple[Array, Callable[[Array], tuple[Array, Array]]]:
        levels, slopes = binned.levels(self.density, values, z)
        return self.target[:count] - self.response[:count] @ levels, slopes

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
    rough: ArrayFunction,
    wanted: Flatness,
) -> Shear | None:
    """The shear that flattens the sheet; None if that is flat enough already, or will not flatten.

    It is laid out at the parameter value `reference`, and judged wherever the approximate log L, `rough`, is high.
    """
    if not mode_paths:
        return None
    mode = mode_paths[0].at(at := np.array([reference]))
    sheet = Sheet.at(density, reference, mode, 2 * wanted.stiff)
    if not sheet or not (stiff := sheet.stiffness > wanted.stiff).any():
        return None
    directions, stiffness = sheet.directions[stiff], sheet.stiffness[stiff]
    along, across = (directions * sheet.spreads).T, directions / sheet.spreads
    response = sheet.patterns[stiff] / stiffness[:, None]
    transport = NuisanceTransport.through(coarse, mode_paths)
    anchor = replace(transport, coefficients=transport.coefficients @ across.T)
    shear = Shear(density, anchor, along, across, response, response @ binned.levels(density, at, mode.z)[0])

    x = np.append(np.linspace(-1, 1, _SCANNED), transport.place(at))
    heights = rough(transport.values(x))
    x = np.resize(x[heights > heights.max() - _BULK], _TEST_POINTS)
    axes = np.linalg.inv(np.linalg.cholesky(mode.precision[0])).T
    offsets = axes @ np.random.default_rng(0).standard_normal((density.size, len(x)))
    return _with_stages(shear, stiffness, transport.values(x), transport(x), offsets, wanted)


def _with_stages(
    shear: Shear, stiffness: Array, values: Array, mode_path: Array, offsets: Array, wanted: Flatness
) -> Shear | None:
    """Adds stages while they help, as judged at points that would lie on the sheet if it were flat."""

    def departures(z: Array) -> Array:
        places = shear.response @ binned.levels(shear.density, values, z)[0]
        return stiffness * (places - shear.across @ offsets).std(axis=1)

    left = departures(mode_path + offsets)
    if not (before := left.max()) > wanted.curved:
        return None
    while len(shear.stages) < _MOST_STAGES and left.max() > wanted.flat:
        count = min((np.flatnonzero(left > wanted.negligible)[-1] + 1, *shear.stages))
        longer = replace(shear, stages=(*shear.stages, int(count)))
        less = departures(longer.transformed(values, mode_path + offsets)[0])
        if not less.max() < left.max() / _GAIN_OF_A_STAGE:
            break
        shear, left = longer, less
    return shear if left.max() < before / wanted.gain else None
