"""The likelihood curve of one parameter, with the other integrated out of a surface under its prior.

Each node of the curve is an integral along a line. All lines are integrated at once, by Chebyshev series on
intervals that are halved until their last terms are negligible.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits._core.messages import ADVICE
from bayeslimits.errors import NoAnswerError
from bayeslimits.results.curve import chebyshev
from bayeslimits.results.curve.adaptive_fit import Estimate, Panel, Panels, continued
from bayeslimits.results.curve.coarse_scan import CoarseScan, Span
from bayeslimits.results.curve.piecewise import Curve, between
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.results.surface.patches import Sheet

_DEGREE = 11
_NODES, _FITTING = chebyshev.nodes(_DEGREE, ends=False), chebyshev.fitting(_DEGREE, ends=False)
_WEIGHTS = _FITTING @ chebyshev.integration(_DEGREE).sum(axis=1)
_TOLERANCE, _ROUGH_SHARE = 3e-6, 0.01
"""The error allowed in an interval: a share of its line's integral, or of the error that the surface has there."""
_MOST_ROUNDS, _AT_END = 60, 1 / 16
"""Limits the halving. An interval at an end of the range is cut this near to it, since a prior may be singular."""
_STEEP, _NEGLIGIBLE = 10, 20
"""Nodes that differ by 10 in the log may hide a narrow peak, which counts unless it stays 20 below the line's top."""
_CURVE_TOLERANCES = {False: 1e-5, True: 1e-4}
"""The interpolation error of the marginal's log L, by whether the surface was sampled."""
_RAGGED = 1.01
"""The error in log L that is added to an end whose slope is only noise."""
_STEP = 4.0
"""A first panel falls by no more than this, plus half of its drop."""
_MOST_EDGES, _MOST_SPLITS = 24, 12
"""The most edges of patches at which a curve's first panels end, and how often each is then halved."""


class _Lines:
    """An `Integrator` over the parameter that is not `axis`, between `edges` that include its prior's landmarks."""

    def __init__(self, sheet: Sheet, axis: int, log_prior: Callable[[Array], Array], landmarks: Array) -> None:
        self._sheet, self._axis, self._log_prior, self._landmarks = sheet, axis, log_prior, landmarks
        # Beside a wall the integrals are ragged within their errors, which no panel should chase.
        self.noisy = any(np.isneginf(factor.heights).any() for factor in sheet.factors)
        self.tolerance = _CURVE_TOLERANCES[any(factor.scatter.size for factor in sheet.factors)]
        self._edges = np.union1d(sheet.edges(1 - axis).clip(landmarks[0], landmarks[-1]), landmarks)

    @np.errstate(all="ignore")
    def __call__(self, values: Array, efforts: Array) -> Estimate:
        line, left, right = self._first_intervals(values)
        heights, known = self._heights(values[line], left, right)
        for number in range(_MOST_ROUNDS + 1):
            tops = np.full(len(values), -1e300)
            np.maximum.at(tops, line, heights.max(axis=1))
            density = np.exp(heights - tops[line, None]) * (right - left)[:, None] / 2
            masses, misfits = density @ _WEIGHTS, np.abs(density @ _FITTING[:, -2:]).sum(axis=1)
            totals = np.bincount(line, masses, len(values))
            failing = misfits > _TOLERANCE * totals[line] + _ROUGH_SHARE * np.minimum(known, 1) * masses
            failing |= _may_hide_a_peak(heights, tops[line])
            failing &= right - left > 1e-13 * np.maximum(np.abs(left), np.abs(right))
            if number == _MOST_ROUNDS or not failing.any():
                break
            ends = (left[failing] == self._edges[0]) * 1.0 - (right[failing] == self._edges[-1])
            middle = left[failing] + (right - left)[failing] * (0.5 - (number > 3) * ends * (0.5 - _AT_END))
            new = np.tile(line[failing], 2), np.append(left[failing], middle), np.append(middle, right[failing])
            old = (part[~failing] for part in (line, left, right, heights, known))
            added = (*new, *self._heights(values[new[0]], *new[1:]))
            line, left, right, heights, known = map(np.concatenate, zip(old, added, strict=True))
        totals = np.where(totals > 0, totals, np.nan)
        errors = np.bincount(line, masses * (known + failing) + misfits, len(values)) / totals
        # An interval's sampling error is that at its centre of mass.
        held = np.flatnonzero(masses > _TOLERANCE * totals[line])
        centres = density[held] @ (_WEIGHTS * _NODES) / masses[held]
        replicates = self._sheet.scatter_at(self._points(values[line[held]], left[held], right[held], centres[:, None]))
        scatter = np.zeros((len(values), replicates.shape[1]))
        np.add.at(scatter, line[held], replicates * (masses / totals[line])[held, None])
        log_totals = np.where(totals > 0, tops + np.log(totals), -np.inf)
        return Estimate(log_totals, np.log1p(np.nan_to_num(errors)), np.nan_to_num(scatter))

    def _first_intervals(self, values: Array) -> tuple[Array, Array, Array]:
        """Each line is cut at the landmarks, and wherever it passes from one patch to another."""
        edges = self._edges
        cells = self._arranged(*np.meshgrid(values, (edges[1:] + edges[:-1]) / 2, indexing="ij"))
        is_cut = np.tile(np.isin(edges, self._landmarks), (len(values), 1))
        for factor in self._sheet.factors:
            is_cut[:, 1:-1] |= np.diff(factor.patch_of(cells).reshape(len(values), -1)) != 0
        line, place = np.nonzero(is_cut)
        within = line[1:] == line[:-1]
        return line[1:][within], edges[place[:-1][within]], edges[place[1:][within]]

    def _arranged(self, own: Array, other: Array) -> Array:
        return np.array([own.ravel(), other.ravel()][:: -1 if self._axis else 1])

    def _points(self, values: Array, left: Array, right: Array, nodes: Array = _NODES) -> Array:
        other = left[:, None] + (right - left)[:, None] * (nodes + 1) / 2
        return self._arranged(np.broadcast_to(values[:, None], other.shape), other)

    def _heights(self, values: Array, left: Array, right: Array) -> tuple[Array, Array]:
        """The log-density at each interval's nodes, and the surface's relative error there."""
        points = self._points(values, left, right)
        heights = self._sheet(points) + self._log_prior(points)
        known = self._sheet.error_at(self._points(values, left, right, np.zeros(1)))
        return np.where(heights < np.inf, heights, -np.inf).reshape(-1, len(_NODES)), known


def _may_hide_a_peak(heights: Array, tops: Array) -> Array:
    steps = np.nan_to_num(np.abs(np.diff(heights)), posinf=0.0)
    is_beside = np.abs(np.arange(_DEGREE) + 0.5 - heights.argmax(axis=1)[:, None]) < 2
    steepest = (steps * is_beside).max(axis=1)
    return (steepest > _STEEP) & (heights.max(axis=1) + steepest / 2 > tops - _NEGLIGIBLE)


def marginal(
    sheet: Sheet, axis: int, blank: Likelihood, log_prior: Callable[[Array], Array], landmarks: list[Array]
) -> Likelihood:
    """`blank` with the curve along `axis`. The `landmarks` of each axis rise from one end of its range to the other."""
    own, parameter = landmarks[axis], blank.parameter
    edges = sheet.edges(axis).clip(own[0], own[-1])
    edges = np.union1d(edges[:: -(-len(edges) // _MOST_EDGES)], own)
    lines = _Lines(sheet, axis, log_prior, landmarks[1 - axis])
    edges = _graded(lines, sheet, axis, edges)
    panels = [Panel(left, right, _anchor(sheet, axis, left, right), effort=0) for left, right in pairwise(edges)]
    with np.errstate(all="ignore"):
        curve = Panels(lines, panels, blank.span, _MOST_SPLITS).resolve()
    if not np.isfinite(curve.coefficients[:, 0]).any():
        raise NoAnswerError(f"the prior is zero wherever the likelihood is not. {ADVICE}Widen the prior")
    curve = _without_false_rise(curve, blank.span)
    coarse = CoarseScan.everywhere(curve, *curve.reach, curve.grid(9).tolist())
    insensitive = np.clip([parameter.insensitive_value], -1e140, 1e140)
    return replace(
        blank, curve=curve, centre=coarse.centre, width=coarse.width, log_insensitive=float(curve(insensitive)[0])
    )


def _without_false_rise(curve: Curve, span: Span) -> Curve:
    """Where a deep, ragged end happens to rise outwards, continue the fall of the whole tail instead."""
    ends, computed = np.array(curve.reach), np.isfinite(curve.errors)
    beyond = ends + (ends - span.centre)
    heights = curve(ends)
    is_false = (curve(beyond) > heights) & (heights < curve(curve.grid(3)).max() - _NEGLIGIBLE)
    if not is_false.any():
        return curve
    parts = {name: getattr(curve, name)[computed] for name in Curve.__dataclass_fields__ if name != "edges"}
    # An end that is known only to this factor is what `continued` takes for noise.
    parts["errors"][[0, -1]] += is_false * _RAGGED
    return continued(Curve(curve.edges[(curve.edges >= ends[0]) & (curve.edges <= ends[1])], **parts), span)


def _graded(lines: _Lines, sheet: Sheet, axis: int, edges: Array) -> Array:
    """With more edges where log L falls steeply. A panel has its worst node's error, and deep nodes are the worst."""
    heights = lines(edges, edges).values
    for _ in range(_MOST_SPLITS):
        higher, lower = heights.max() - np.sort([heights[:-1], heights[1:]], axis=0)[::-1]
        with np.errstate(invalid="ignore"):
            steep = np.flatnonzero((lower - higher > _STEP + higher / 2) & (higher < _NEGLIGIBLE))
        if not steep.size:
            break
        ends = zip(edges[steep], edges[steep + 1], strict=True)
        middles = np.concatenate([between(a, b, _anchor(sheet, axis, a, b), np.zeros(1)) for a, b in ends])
        edges, order = np.unique(np.append(edges, middles), return_index=True)
        heights = np.append(heights, lines(middles, middles).values)[order]
    return edges


def _anchor(sheet: Sheet, axis: int, left: float, right: float) -> float:
    """The anchor of a patch that overlaps this stretch, if the stretch lies clear of it."""
    patches = sheet.factors[0]
    anchor = patches.anchors[patches.patch_of(np.full((2, 1), (left + right) / 2))[0], axis]
    return float(anchor) if anchor < left or anchor > right else np.nan
