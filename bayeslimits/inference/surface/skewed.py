"""The skewed proposal of a curve, fitted at one point of the plane and carried to all others."""

from typing import Any, cast

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.modes.mode_path import ModePath
from bayeslimits.inference.modes.newton import Modes
from bayeslimits.inference.proposals.single_mode import Proposal
from bayeslimits.inference.surface.plane import Plane


class _AlongFirst:
    """The plane's density as one of the first parameter alone, with the second at a standardised value."""

    def __init__(self, plane: Plane, second: float) -> None:
        self._plane, self._second = plane, second
        self.size, self.cost, self.full, self.names = plane.size, plane.density.cost, plane.density.full, plane.names

    def log(self, rows: Array, z: Array) -> Array:
        return self._plane.log(np.vstack([rows, np.full(rows.shape, self._second)]), z)


class Skewed:
    """Offsets that follow the skewness and the tails of the nuisances about `mode`, which lies at the plane's `row`."""

    def __init__(self, plane: Plane, row: Array, mode: Modes, *, is_wary: bool) -> None:
        along = cast(Any, _AlongFirst(plane, float(row[1])))
        path = ModePath(along).through(float(row[0]), mode)
        self.transformed = Proposal(along, path, float(row[0]), is_wary=is_wary).transformed
        # The order of the curve's proposal, in which each nuisance comes with the shift of those better constrained.
        self._order = np.argsort(-np.diagonal(mode.precision[0]), kind="stable")

    def axes(self, precisions: Array) -> tuple[Array, Array]:
        """What turns offsets into steps from each mode, and the log of its determinant."""
        roots = np.linalg.cholesky(precisions[:, self._order][:, :, self._order])
        return np.linalg.inv(roots).mT[:, np.argsort(self._order)], -np.log(np.einsum("rii->ri", roots)).sum(axis=1)
