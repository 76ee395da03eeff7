"""A function of two parameters with its errors: the form in which a surface's log L is kept, combined and saved.

A patch is the product of two of a curve's panels, and holds the function at a grid of Chebyshev nodes.
"""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.results.curve import chebyshev
from bayeslimits.results.curve.piecewise import UNKNOWN, coordinate

DEGREE = 8
"""The degree of every patch's series in each parameter. It is part of the saved format."""
NODES = chebyshev.nodes(DEGREE, ends=True)
FITTING = chebyshev.fitting(DEGREE, ends=True)
_CHUNK = 2**13
"""The points that are evaluated at once, so that their series stay in the processor's cache."""


@dataclass(frozen=True, eq=False)
class Patches:
    """Rectangles that tile one larger rectangle. The function is minus infinity outside it.

    Attributes
    ----------
    boxes : array (patches, 2, 2)
        The lower and the upper end of each patch along each axis.
    anchors : array (patches, 2)
        The anchor of each axis's `coordinate`.
    heights : array (patches, 9, 9)
        The function at the nodes.
    is_rough : array (patches)
        Whether a patch is interpolated by straight lines, because no series follows it, as where L ends abruptly.
    errors : array (patches)
        Bounds on the error of interpolation.
    scatter : array (patches, 9, 9, replicates)
        Replicates of the sampling error at the nodes, whose squares add up to its variance.
    """

    boxes: Array
    anchors: Array
    heights: Array
    is_rough: Array
    errors: Array
    scatter: Array

    def __post_init__(self) -> None:
        for part in fields(self):
            getattr(self, part.name).setflags(write=False)

    def __call__(self, points: Array) -> Array:
        """The function at points (2, any)."""
        parts = [self._at(points[:, start : start + _CHUNK]) for start in range(0, points.shape[1], _CHUNK)]
        return np.concatenate([np.empty(0), *parts])

    @cached_property
    def edges(self) -> tuple[Array, Array]:
        """The ends of all patches along each axis."""
        return np.unique(self.boxes[:, 0]), np.unique(self.boxes[:, 1])

    @property
    def reach(self) -> Array:
        """The ends (axes, 2) of the whole rectangle."""
        return np.array([own[[0, -1]] for own in self.edges])

    def patch_of(self, points: Array) -> Array:
        first, second = (np.searchsorted(own[1:-1], x, side="right") for own, x in zip(self.edges, points, strict=True))
        return self._table[first, second]

    def scatter_at(self, points: Array) -> Array:
        """The replicates (points, any), interpolated as the function is. A rough patch takes its nearest node's."""
        patch, places = self._place(points)
        result = self.scatter[patch, *np.searchsorted((NODES[1:] + NODES[:-1]) / 2, places)]
        first, second = (chebyshev.basis(own, DEGREE + 1) @ FITTING.T for own in places)
        for own in np.unique(patch[~self.is_rough[patch]]):
            inside = patch == own
            shares = (first[inside, :, None] * second[inside, None]).reshape(-1, NODES.size**2)
            result[inside] = shares @ self.scatter[own].reshape(NODES.size**2, -1)
        return result

    def shifted(self, amount: float) -> Patches:
        return replace(self, heights=self.heights + amount)

    @cached_property
    def _table(self) -> Array:
        """The patch of each cell between neighbouring `edges`."""
        table = np.full([len(own) - 1 for own in self.edges], -1, dtype=np.int32)
        first, second = (np.searchsorted(own, self.boxes[:, axis]) for axis, own in enumerate(self.edges))
        for patch in range(len(self.boxes)):
            table[slice(*first[patch]), slice(*second[patch])] = patch
        if table.min() < 0:
            raise ValueError("its patches leave a gap")
        return table

    @cached_property
    def _series(self) -> Array:
        return FITTING.T @ np.where(self.is_rough[:, None, None], 0.0, self.heights) @ FITTING

    @cached_property
    def _spans(self) -> Array:
        return coordinate(self.boxes, self.anchors[:, :, None]).T

    def _place(self, points: Array) -> tuple[Array, Array]:
        patch = self.patch_of(points)
        first, last = self._spans[:, :, patch]
        places = 2 * (coordinate(points, self.anchors[patch].T) - first) / np.where(last == first, 1.0, last - first)
        return patch, np.clip(places - 1, -1, 1)

    def _at(self, points: Array) -> Array:
        patch, places = self._place(points)
        first, second = (chebyshev.basis(own, DEGREE + 1) for own in places)
        result = np.einsum("pi,pi->p", np.einsum("pij,pj->pi", self._series[patch], second), first)
        if (rough := self.is_rough[patch]).any():
            result[rough] = self._straight(patch[rough], places[:, rough])
        for own, values in zip(self.edges, points, strict=True):
            result[(values < own[0]) | (values > own[-1])] = -np.inf
        return result

    @np.errstate(all="ignore")
    def _straight(self, patch: Array, places: Array) -> Array:
        """Interpolate between the four nearest nodes: log L, or L itself if it is zero at any of them."""
        cell = np.searchsorted(NODES[1:-1], places)
        shares = (places - NODES[cell]) / np.diff(NODES)[cell]
        steps = np.array([[0, 0, 1, 1], [0, 1, 0, 1]])[:, :, None]
        corners = self.heights[patch, *(cell[:, None] + steps)]
        weights = np.where(steps, shares[:, None], 1 - shares[:, None]).prod(axis=0)
        in_l = np.logaddexp.reduce(corners + np.log(weights), axis=0)
        return np.where(np.isfinite(corners).all(axis=0), (weights * corners).sum(axis=0), in_l)


@dataclass(frozen=True, eq=False)
class Sheet:
    """log L as the sum of the `factors` of independent experiments. A single fit has one."""

    factors: tuple[Patches, ...]

    def __call__(self, points: Array) -> Array:
        return np.sum([factor(points) for factor in self.factors], axis=0)

    @cached_property
    def reach(self) -> Array:
        """The ends (axes, 2) of the rectangle on which every factor was computed."""
        ends = np.array([factor.reach for factor in self.factors])
        return np.column_stack([ends[..., 0].max(axis=0), ends[..., 1].min(axis=0)])

    def edges(self, axis: int) -> Array:
        return np.unique(np.concatenate([factor.edges[axis] for factor in self.factors]).clip(*self.reach[axis]))

    def error_at(self, points: Array) -> Array:
        """Bounds on the relative error of L."""
        errors = np.sum([factor.errors[factor.patch_of(points)] for factor in self.factors], axis=0)
        return np.expm1(np.minimum(errors, UNKNOWN))

    def scatter_at(self, points: Array) -> Array:
        # Fits made with one seed may err alike, so their errors are taken to add up.
        sampled = [factor.scatter_at(points) for factor in self.factors if factor.scatter.size]
        return np.hstack([np.empty((points.shape[1], 0)), *sampled]) * len(sampled) ** 0.5
