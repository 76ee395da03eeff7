"""A distribution that resembles the nuisances' conditional posterior at each value of the parameter."""

import math

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.linalg.lapack import dtrtri
from scipy.special import ndtr, ndtri

from bayeslimits.errors import IntegrationError
from bayeslimits.inference.modes import Modes
from bayeslimits.inference.ridge import Ridge, log_share
from bayeslimits.values import Array

_SLICE = 2 * np.sinh(np.linspace(-4.5, 4.5, 41))
_KNOTS = np.linspace(-4, 4, 11)


class Proposal:
    """Laplace's approximation about a ridge, with each axis bent to follow the density along it.

    The axes are the nuisances themselves, each with the shift of the better-constrained ones that goes with it.
    Skewness and kinks belong to single nuisances, and other axes would mix them.
    """

    def __init__(self, ridges: list[Ridge], which: int, reference: float, names: tuple[str, ...]) -> None:
        self.ridges, self._which, self.target = ridges, which, ridges[which].target
        mode = ridges[which].at(np.array([reference]))
        self._order = np.argsort(-np.diagonal(mode.precision[0]), kind="stable")
        self._frames: dict[float, tuple[Array, float]] = {}
        axes = self.frames(np.array([reference]))[1][0]
        # Quasi-random points are most even in their first dimensions, which go to the directions that the data see.
        self.rotation = np.linalg.eigh(axes.T @ axes)[1]
        self._bend = self._fit_bend(reference, mode, axes, names)

    def frames(self, values: Array) -> tuple[list[Modes], Array, Array]:
        """Every ridge's modes, and this one's axes (values, size, size) and their log-volume."""
        modes = [ridge.at(values) for ridge in self.ridges]
        if new := [i for i, value in enumerate(values.tolist()) if value not in self._frames]:
            roots = np.linalg.cholesky(modes[self._which].precision[new][:, self._order][:, :, self._order])
            for i, root in zip(new, roots, strict=True):
                axes = dtrtri(root, lower=True)[0].T[np.argsort(self._order)]
                self._frames[float(values[i])] = axes, -np.log(np.diagonal(root)).sum()
        all_axes, log_volumes = zip(*(self._frames[value] for value in values.tolist()), strict=True)
        return modes, np.array(all_axes), np.array(log_volumes)

    def bent(self, normal: Array) -> tuple[Array, Array]:
        """Unit normal points (size, points) as offsets along the axes, and their log-density."""
        place = (np.clip(normal, _KNOTS[0], _KNOTS[-1] - 1e-9) - _KNOTS[0]) / (_KNOTS[1] - _KNOTS[0])
        piece = place.astype(int)
        t = (place - piece) * (_KNOTS[1] - _KNOTS[0])
        piece += np.arange(len(normal))[:, None] * (len(_KNOTS) - 1)
        cubic, quadratic, linear, constant = (terms.take(piece) for terms in self._bend)
        slope = (3 * cubic * t + 2 * quadratic) * t + linear
        beyond = normal - np.clip(normal, _KNOTS[0], _KNOTS[-1] - 1e-9)
        offsets = ((cubic * t + quadratic) * t + linear) * t + constant + slope * beyond
        return offsets, -(normal * normal / 2 + np.log(slope)).sum(axis=0) - len(normal) * math.log(2 * math.pi) / 2

    def place(self, values: Array, offsets: Array) -> tuple[Array, Array]:
        """The points (size, values, points) at these offsets, and the log of what turns density into weight."""
        modes, axes, log_volumes = self.frames(values)
        z = (axes @ offsets).transpose(1, 0, 2) + modes[self._which].z[:, :, None]
        return z, log_volumes[:, None] + log_share(modes, self._which, z)

    def place_each(self, values: Array, offsets: Array, knots: Array) -> tuple[Array, Array]:
        """One point for each value, from the frames at the rising `knots` instead of one frame each."""
        modes, axes, log_volumes = self.frames(knots)
        nearest = np.rint(np.interp(values, knots, np.arange(len(knots))))
        z = np.array([np.interp(values, knots, centres) for centres in modes[self._which].z])
        log_factor = np.empty(len(values))
        for knot in range(len(knots)):
            own = nearest == knot
            z[:, own] += axes[knot] @ offsets[:, own]
            share = log_share([mode[[knot]] for mode in modes], self._which, z[:, None, own])
            log_factor[own] = log_volumes[knot] + np.ravel(share)
        return z, log_factor

    def _fit_bend(self, reference: float, mode: Modes, axes: Array, names: tuple[str, ...]) -> Array:
        """Monotone cubics that take normal quantiles to those of the density along each axis."""
        size = len(axes)
        z = mode.z[:, :, None] + (axes[:, :, None] * _SLICE).reshape(size, 1, -1)
        values = np.array([reference])
        heights = self.target.log(values[None], z) + log_share([r.at(values) for r in self.ridges], self._which, z)
        heights = heights.reshape(size, -1)
        heights = np.maximum(heights - heights.max(axis=1, keepdims=True), -300)
        if (unbounded := heights[:, [0, -1]].max(axis=1) > -3).any():
            raise unconstrained(names[self._order[unbounded.argmax()]])
        # A little too wide is far safer than a little too narrow.
        heights /= 1 + min(0.2, 0.3 / math.sqrt(size))
        fine = 2 * np.sinh(np.linspace(-4.5, 4.5, 321))
        density = np.exp(PchipInterpolator(_SLICE, heights, axis=1)(fine)) * np.gradient(fine)
        # A share of Laplace's own Gaussian keeps a wall on one slice from closing off what lies beside it.
        density = density / density.sum(axis=1, keepdims=True) + 0.02 * np.diff(ndtr(fine), prepend=0)
        below = (np.cumsum(density, axis=1) - density / 2) / density.sum(axis=1, keepdims=True)
        quantiles = np.array([np.interp(_KNOTS, ndtri(np.clip(row, 1e-15, 1 - 1e-15)), fine) for row in below])
        step = _KNOTS[1] - _KNOTS[0]
        secants = np.diff(quantiles, axis=1) / step
        inner = 2 / (1 / secants[:, 1:] + 1 / secants[:, :-1])
        slopes = np.column_stack([secants[:, 0], inner, secants[:, -1]])
        left, right = slopes[:, :-1], slopes[:, 1:]
        terms = (left + right - 2 * secants) / step**2, (3 * secants - 2 * left - right) / step, left, quantiles[:, :-1]
        return np.array([term.ravel() for term in terms])


def unconstrained(name: str) -> IntegrationError:
    return IntegrationError(
        f"the nuisance {name!r} cannot be integrated out: neither its prior nor the counts confine it, alone or "
        "together with another. Give it a range or a constraint, or add a control region"
    )
