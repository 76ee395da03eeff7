"""A log-density restricted to a line or a plane, so that a mode can be sought within it."""

from collections.abc import Callable

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.logdensity.density import LogDensity


class Restricted:
    """The function u -> target(origin + u @ directions). The last rows hold the origin and the `size` directions."""

    def __init__(self, target: LogDensity, size: int) -> None:
        self._target, self.size, self.kinked = target, size, target.kinked
        self.creased = target.creased

    @staticmethod
    def rows(rows: Array, origin: Array, directions: Array) -> Array:
        """The target's rows, with the origin and the directions appended. `directions` has shape (size, the
        target's size, rows).
        """
        return np.concatenate([rows, origin, directions.reshape(-1, rows.shape[1])])

    def _call[T](self, method: Callable[[Array, Array], T], rows: Array, u: Array) -> tuple[T, Array]:
        own = (1 + self.size) * self._target.size
        frame = rows[-own:].reshape(1 + self.size, self._target.size, -1)
        return method(rows[:-own], frame[0, :, :, None] + np.einsum("jdk,jkn->dkn", frame[1:], u)), frame[1:]

    def log(self, rows: Array, z: Array) -> Array:
        return self._call(self._target.log, rows, z)[0]

    def guide(self, rows: Array, z: Array) -> Array:
        return self._call(self._target.guide, rows, z)[0]

    def gradient(self, rows: Array, z: Array) -> tuple[Array, Array]:
        (values, gradient), directions = self._call(self._target.gradient, rows, z)
        return values, np.einsum("jdk,dkn->jkn", directions, gradient)
