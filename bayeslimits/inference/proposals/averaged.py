"""The importance proposal that is fitted to the bulk of the nuisances, about each of their few modes and shoulders.

A mode gets the same share of the points at every value of the parameter, and each point is weighed against the whole
mixture. So the weights change smoothly even where one mode takes over from another, or merges with it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import erf, logsumexp

from bayeslimits._core.checks import Array
from bayeslimits.inference.modes.mode_path import SAME_MODE, ModePath
from bayeslimits.inference.modes.newton import are_apart
from bayeslimits.inference.modes.straightened import Straightened
from bayeslimits.inference.proposals.bulk import Bulk, knots_between, log_volumes

_WEIGHTLESS = -8.0
"""A further mode or a shoulder needs no points of its own if it lies this far below the first mode, in the log."""
_LEAST_WEIGHT, _SHOULDER_WEIGHT = 1 / 7, 1 / 15
"""The fewest points that a further mode gets, and those of a shoulder, beside the points of the first mode."""
_MOST_SHOULDERS, _KNOTS = 8, 5
"""The parts that shoulders may get, and the values at which the mode is solved to compare them with it."""
_MOST_EXCESS = 4.0
"""A place with weight is covered if the log of that exceeds the weight at the first mode by less than this."""


@dataclass(frozen=True)
class _Part:
    """A Gaussian, the mode that it follows beyond the ends of its fit, its weight, and a step (size, 1) aside."""

    bulk: Bulk
    mode_path: ModePath
    weight: float = 1.0
    shift: Array | float = 0.0


@dataclass(frozen=True)
class _Offsets:
    """Offsets (size, points) from a centre, and the number of the part to which each point belongs."""

    steps: Array
    owners: Array


class Averaged:
    """A `Sampler` with a part for each mode path. With several, one more normal number picks each point's part."""

    def __init__(
        self, space: Straightened, mode_paths: Sequence[ModePath], reference: float, ends: tuple[float, float]
    ) -> None:
        self._space, self._mode_paths, self._ends = space, mode_paths, ends
        self.target, self.cost, self.first = space.density, space.cost, Bulk(space, mode_paths[0], reference, ends)

    @cached_property
    def _parts(self) -> list[_Part]:
        values = np.append(knots_between(self._ends), self._ends)
        main, parts = self._mode_paths[0].at(values), [_Part(self.first, self._mode_paths[0])]
        for mode_path in self._mode_paths[1:]:
            other = mode_path.at(values)
            counts = are_apart(main, other, SAME_MODE) & (other.log_mass > main.log_mass + _WEIGHTLESS)
            if not counts.any():
                parts.append(_Part(self.first, mode_path))
                continue
            masses = np.where(counts, other.log_mass, -np.inf)
            weight = max(math.exp(min(masses.max() - main.log_mass.max(), 0) / 2), _LEAST_WEIGHT)
            bulk = Bulk(self._space, mode_path, float(values[masses.argmax()]), self._ends)
            parts.append(_Part(bulk, mode_path, weight))
        return parts

    @property
    def size(self) -> int:
        return self._space.size + (len(self._parts) > 1)

    @property
    def _shares(self) -> Array:
        weights = np.array([part.weight for part in self._parts])
        return weights / weights.sum()

    def cover(self, values: Array, z: Array) -> bool:
        """Add parts until these places (size, values) get the points that their density asks for. Say if they do."""
        knots = np.linspace(values.min(), values.max(), _KNOTS)
        values, z = np.append(values, knots), np.hstack([z, self._mode_paths[0].at(knots).z])
        y = self._space.straight(values, z) - self._space.origin(values)

        def beside_mode(x: Array) -> Array:
            return x - np.interp(values, knots, x[-_KNOTS:])

        rise = beside_mode(self.target.log(values[None], z[:, :, None])[:, 0])
        for added in range(_MOST_SHOULDERS + 1):
            log_density = self._log_density(self._axes(values), self._centres(values, knots), y.T[:, :, None])
            excess = rise - beside_mode(log_density[:, 0])
            if not (is_bare := (rise > _WEIGHTLESS) & (excess > _MOST_EXCESS)).any() or added == _MOST_SHOULDERS:
                break
            worst = np.where(is_bare, rise + excess, -np.inf).argmax()
            shift = np.array([[beside_mode(own)[worst]] for own in y])
            self._parts.append(_Part(self.first, self._mode_paths[0], _SHOULDER_WEIGHT, shift))
        return not is_bare.any()

    def prepare(self, values: Array) -> None:
        self._centres(values)
        self.transformed(np.empty((self.size, 0)))

    def transformed(self, normal: Array) -> tuple[_Offsets, Array]:
        count = normal.shape[1]
        if len(self._parts) == 1:
            steps, log_density = self.first.offsets(normal)
            return _Offsets(steps, np.zeros(count, dtype=int)), log_density
        # A point and its mirror image go to the same part, so that their errors cancel.
        edges = np.cumsum(self._shares[:-1])
        owners, steps = np.searchsorted(edges, erf(np.abs(normal[0]) / math.sqrt(2))), np.empty(normal[1:].shape)
        for number, part in enumerate(self._parts):
            steps[:, owners == number] = part.bulk.offsets(normal[1:, owners == number])[0]
        return _Offsets(steps, owners), np.zeros(count)

    def place(self, values: Array, offsets: _Offsets) -> tuple[Array, Array]:
        y, log_factors = self._placed(self._axes(values), self._centres(values), offsets)
        y = y.transpose(1, 0, 2) + self._space.origin(values)[:, :, None]
        return self._space.all_transformed(values[None], y), log_factors

    def place_each(self, values: Array, offsets: _Offsets, knots: Array) -> tuple[Array, Array]:
        centres = [own.T for own in self._centres(values, knots)]
        nearest = np.rint(np.interp(values, knots, np.arange(len(knots)))).astype(int)
        y, log_factors = self._space.origin(values), np.empty(len(values))
        for knot in np.unique(nearest):
            own = nearest == knot
            chosen = _Offsets(offsets.steps[:, own], offsets.owners[own])
            points, factors = self._placed(self._axes(knots[[knot]]), [each[..., own] for each in centres], chosen)
            y[:, own], log_factors[own] = y[:, own] + points[0], factors[0]
        return self._space.transformed(values, y), log_factors

    def _axes(self, values: Array) -> list[Array]:
        return [part.bulk.axes(values) for part in self._parts]

    def _centres(self, values: Array, knots: Array | None = None) -> list[Array]:
        return [part.bulk.centres(values, part.mode_path, knots) + part.shift for part in self._parts]

    def _placed(self, axes: list[Array], centres: list[Array], offsets: _Offsets) -> tuple[Array, Array]:
        """Give the points (values, size, points) about each part's centres, and the log of their factors."""
        if len(self._parts) == 1:
            return centres[0] + axes[0] @ offsets.steps, log_volumes(axes[0])
        y = np.empty((len(axes[0]), *offsets.steps.shape))
        for number, (centre, root) in enumerate(zip(centres, axes, strict=True)):
            own = offsets.owners == number
            y[..., own] = np.broadcast_to(centre, y.shape)[..., own] + root @ offsets.steps[:, own]
        return y, -self._log_density(axes, centres, y)

    def _log_density(self, axes: list[Array], centres: list[Array], y: Array) -> Array:
        parts = zip(self._parts, axes, centres, strict=True)
        each = [part.bulk.log_density(root, y - centre) for part, root, centre in parts]
        return logsumexp(each, axis=0, b=self._shares[:, None, None])
