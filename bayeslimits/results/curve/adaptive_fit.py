"""Lays panels over a scanned likelihood, and refines them until a `Curve` holds log L to a tolerance.

On each panel, log L is interpolated at Chebyshev nodes. The last two coefficients estimate the error, called the
misfit. A panel whose misfit is too large first doubles its degree, and is then split in two. A panel with an anchor
uses log|mu - anchor| as its coordinate, in which a power-law tail is a straight line. A panel's drop is how far it
lies below the peak, and a deeper one gets a looser tolerance. The thresholds are empirical choices.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Protocol

import numpy as np

from bayeslimits._core.checks import Array, ArrayFunction
from bayeslimits.results.curve import chebyshev
from bayeslimits.results.curve.coarse_scan import BULK, FARTHEST, CoarseScan, Extent, Span
from bayeslimits.results.curve.piecewise import DEGREE, UNKNOWN, Curve, between, coordinate

_LONGEST_SPAN, _WIDEST_BULK = 4.0, 30
"""The most that a first panel spans in the log of the distance to its anchor, and the bulk's reach in widths."""
_ANCHOR_RATIO = 15
"""When a panel at a bound is split, the outer half's anchor lies its length over this beyond the bound."""
_ABYSS, _DEEP_SPLITS, _RINGING = 1e3, 3, 4
"""A panel more than 1000 below the peak is an abyss if its series may be off by that much, taken as 4 misfits. After
3 splits it is replaced by a constant. Remote panels with costly nodes get no more splits either."""
_MOST_PANELS, _MOST_SAMPLED_PANELS, _MOST_FOR_EACH = 600, 40, 12
"""The panels that a curve may have if its nodes are cheap and if not, and how many more for each first panel."""
_FINE = 1e-6
"""Below this tolerance, the panels of the bulk start at the full degree."""
_PROMOTED, _REMOTE, _TAIL_SLACK = BULK / 3, 3 * BULK, 100
"""A tail panel with a drop below the first gets the normal effort, and one past the second is remote. Its tolerance
grows as exp(drop), up to 100 (1 + drop) times."""
_TAIL_SHARE = 0.1
"""The share of the tolerance that a tail's error, times its weight, may use up. A limit feels a tail most."""
_LEAST_DEGREE, _SPARED_DOUBLINGS = 4, 2
"""A thinned panel spends its whole effort on the nodes of this degree, and so many doublings less on each finer set."""
_TABLE_TOLERANCE, _TABLE_SPLITS = 1e-9, 45
"""For `tabulated`. That many splits narrow a jump down to near rounding."""


@dataclass(frozen=True)
class Estimate:
    """log L at some nodes, a bound on its error, and replicates (nodes, any) of its sampling error."""

    values: Array
    errors: Array
    scatter: Array


class Integrator(Protocol):
    """Gives log L, with the nuisances integrated out, at the nodes that the panels ask for."""

    tolerance: float
    """The interpolation error in log L that is wanted in the bulk."""
    noisy: bool
    """Whether nodes are costly and scatter about the true curve, so that no panel should chase that scatter."""

    def __call__(self, values: Array, efforts: Array) -> Estimate:
        """An effort of zero is a rough estimate, one the normal one, and each step beyond doubles the work."""


@dataclass
class Exactly:
    """An `Integrator` for a function that is known exactly."""

    function: ArrayFunction
    tolerance: float = 1e-11
    noisy: bool = False

    def __call__(self, values: Array, efforts: Array) -> Estimate:
        return Estimate(self.function(values), np.zeros(len(values)), np.zeros((len(values), 0)))


@dataclass(frozen=True, eq=False)
class Panel:
    """A stretch of the parameter with one series. `anchor` is as in `coordinate`, and `effort` as in `Integrator`."""

    left: float
    right: float
    anchor: float
    effort: int = 1
    degree: int = DEGREE // 2
    splits: int = 0

    @property
    def nodes(self) -> Array:
        return between(self.left, self.right, self.anchor, chebyshev.nodes(self.degree, ends=True))

    def levels(self) -> list[tuple[int, Panel]]:
        """Coarser and cheaper panels, with the signs in which their series add up to nearly this one's.

        Where every node is sampled with the same points, the noise is a smooth function. So only a few nodes need
        the whole effort, and the detail between them can come from fewer points. This is Smolyak's combination.
        """
        terms, own = [], replace(self, degree=_LEAST_DEGREE)
        while own.degree < self.degree and own.effort > 1:
            effort = max(own.effort - _SPARED_DOUBLINGS, 1)
            terms += [(1, own), (-1, replace(own, effort=effort))]
            own = replace(own, degree=2 * own.degree, effort=effort)
        return [*terms, (1, replace(own, degree=self.degree))]

    def halves(self, lower: float, upper: float) -> list[Panel]:
        middle = float(between(self.left, self.right, self.anchor, np.zeros(1))[0])
        first = replace(self, right=middle, degree=DEGREE // 2, splits=self.splits + 1)
        second = replace(first, left=middle, right=self.right)
        # Structure at a bound is usually on a logarithmic scale.
        if self.left == lower and self.anchor < lower:
            return [replace(first, anchor=lower - (middle - lower) / _ANCHOR_RATIO), replace(second, anchor=lower)]
        if self.right == upper and self.anchor > upper:
            return [replace(first, anchor=upper), replace(second, anchor=upper + (upper - middle) / _ANCHOR_RATIO)]
        return [first, second]


def lay_out(
    coarse: CoarseScan, depth: float, landmarks: Sequence[float] = (), bulk: tuple[float, float] | None = None
) -> list[Panel]:
    """Panels out to where log L has fallen by `depth`, with edges at the landmarks and at any further peaks."""
    low, high = (_Side.of(coarse, side, depth, bulk[side > 0] if bulk else None) for side in (-1, 1))
    shared = high.bulk_anchor if math.isnan(low.bulk_anchor) else low.bulk_anchor
    panels = [
        Panel(low.end, low.edge, low.tail_anchor, effort=0),
        Panel(low.edge, high.edge, shared),
        Panel(high.edge, high.end, high.tail_anchor, effort=0),
    ]
    summits = coarse.summits[1:]
    if not (coarse.is_exact or coarse.has_several_peaks):
        # Ripples in the bulk of a rough scan are its noise.
        summits = summits[coarse.drops[summits] > BULK]
    peaks = [] if bulk else coarse.points[summits].tolist()
    if peaks:
        # Each further peak gets panels of its own, so that the valleys between can stay rough.
        peaks += [x for x in coarse.crossings(BULK).tolist() if not low.edge <= x <= high.edge]
    cuts = sorted({*landmarks, *coarse.landmarks.tolist(), *peaks})
    return [piece for panel in panels if panel.left < panel.right for piece in _pieces(panel, cuts)]


@dataclass(frozen=True)
class _Side:
    """On one side of the peak: where the bulk ends, where the tail does, and the anchors that suit them."""

    edge: float
    end: float
    bulk_anchor: float
    tail_anchor: float

    @classmethod
    def of(cls, coarse: CoarseScan, side: int, depth: float, edge: float | None) -> _Side:
        centre, width = coarse.centre, coarse.width
        bound, last = (coarse.lower, 0) if side < 0 else (coarse.upper, -1)
        room, movable = abs(bound - centre), edge is None
        end = coarse.fall(side, depth, outermost=True) if math.isfinite(depth) else None
        if end is None:
            end = bound if room < FARTHEST * width else centre + side * FARTHEST * width
        if edge is None:
            edge = end if (fallen := coarse.fall(side, BULK)) is None else fallen
            edge = edge if abs(edge - centre) < _WIDEST_BULK * width else centre + side * _WIDEST_BULK * width
        end = side * max(side * end, side * edge)
        if coarse.points[last] == bound and math.isinf(coarse.heights[last]) and room > 0:
            # L vanishes at the bound, as a power of the distance to it.
            gap = min(max(1e-15 * room, 1e-11 * abs(bound)), room / 4)
            edge, end = (x if abs(bound - x) > gap else bound - side * gap for x in (edge, end))
            return cls(edge, end, bound if room < _WIDEST_BULK * width else math.nan, bound)
        if edge == bound or (movable and (abs(bound - edge) < abs(edge - centre) / 4 or room <= width)):
            return cls(bound, bound, bound + side * max(width, room) / 2, centre)
        return cls(edge, bound if abs(bound - end) < abs(end - centre) / 4 else end, math.nan, centre)


def _pieces(panel: Panel, cuts: list[float]) -> list[Panel]:
    """The panel, divided at the cuts and into spans that are not too long."""
    # A cut that differs from an end only by rounding would leave a panel of no width.
    left, right = panel.left + 1e-14 * abs(panel.left), panel.right - 1e-14 * abs(panel.right)
    edges = {panel.left, panel.right, *(cut for cut in cuts if left < cut < right)}
    if not math.isnan(panel.anchor):
        span = np.ptp(coordinate(np.array([panel.left, panel.right]), panel.anchor))
        steps = np.linspace(-1, 1, math.ceil(span / _LONGEST_SPAN) + 1)
        edges.update(between(panel.left, panel.right, panel.anchor, steps).tolist())
    return [replace(panel, left=left, right=right) for left, right in pairwise(sorted(edges))]


@dataclass(frozen=True)
class _Fit:
    """A panel's series, its highest node, and four errors in log L.

    `misfit` is that of interpolation, `rounding` that of arithmetic, and `node_error` that of the worst node. `noise`
    is the misfit that the nodes' errors alone could cause.
    """

    coefficients: Array
    scatter: Array
    highest: float
    misfit: float
    rounding: float
    noise: float
    node_error: float
    ends: Array
    """The heights at the panel's two ends."""

    @property
    def error(self) -> float:
        """The panel's error in log L. If L ends inside the panel, it is known only to a factor e."""
        return 1.0 if math.isinf(self.misfit) else min(self.misfit + self.node_error, UNKNOWN)

    @property
    def is_sheer(self) -> bool:
        """Whether it plunges so far that the errors of its lowest nodes say nothing about its highest."""
        return self.highest > self.ends.min() + _ABYSS


def _levelled(fit: _Fit) -> _Fit:
    """The panel as a constant at its highest node, marked as unknown."""
    return replace(fit, coefficients=fit.highest * np.eye(DEGREE + 1)[0], scatter=0 * fit.scatter, misfit=UNKNOWN)


def _is_abyss(fit: _Fit, drop: float) -> bool:
    """Whether a panel lies too deep to matter, as beside a pole of a mean, while its series oscillates."""
    return _ABYSS < drop < _RINGING * fit.misfit


class Panels:
    """A curve under construction. It keeps the panels' fits, so that refining evaluates only what is new.

    If it `is_thinned`, each panel is the sum of its `levels`.
    """

    def __init__(
        self,
        integrator: Integrator,
        panels: list[Panel],
        coarse: Extent,
        most_splits: int = 60,
        *,
        is_thinned: bool = False,
    ) -> None:
        self.integrator, self.coarse, self._most_splits, self._is_thinned = integrator, coarse, most_splits, is_thinned
        fine = integrator.tolerance < _FINE
        self.panels = [replace(panel, degree=DEGREE) if fine and panel.effort else panel for panel in panels]
        most = _MOST_SAMPLED_PANELS if integrator.noisy and not fine else _MOST_PANELS
        self._most_panels = most + _MOST_FOR_EACH * len(panels)
        self._fits: dict[Panel, _Fit] = {}
        self.is_pressed = False
        """Whether to spend further nodes on errors that more points at each node would shrink only slowly."""

    def strengthen(self, values: Array, steps: int) -> bool:
        """More effort on the panels that hold any of these values; says whether any got more."""
        before = self.panels.copy()
        for place, panel in enumerate(before):
            effort = max(panel.effort + steps, 1)
            if effort != panel.effort and np.any((values >= panel.left) & (values <= panel.right)):
                self.panels[place] = replace(panel, effort=effort)
        return self.panels != before

    def resolve(self) -> Curve:
        """Refines until every panel meets its tolerance or a limit of work, and gives the curve."""
        centre, width = self.coarse.centre, self.coarse.width
        while True:
            self._fit([panel for panel in self.panels if panel not in self._fits])
            top = max(self._fits[panel].highest for panel in self.panels)
            refined = []
            for panel in self.panels:
                # A far panel weighs more than its height says, since it is long.
                length = math.log1p(max(abs(panel.left - centre), abs(panel.right - centre)) / width)
                refined += self._refined(panel, top - self._fits[panel].highest - length)
            if refined == self.panels or len(refined) > self._most_panels:
                return self._curve()
            self.panels = refined

    def _refined(self, panel: Panel, drop: float) -> list[Panel]:
        """What replaces a panel in the next round: itself, a finer version, or its two halves."""
        fit, wanted = self._fits[panel], self.integrator.tolerance
        if not panel.effort and drop < _PROMOTED:
            return [replace(panel, effort=1)]
        if not panel.effort and math.isfinite(drop):
            wanted = min(wanted * math.exp(min(drop, 40.0)), _TAIL_SLACK * wanted * (1 + drop))
        narrow = panel.right - panel.left < 1e-12 * max(abs(panel.left), abs(panel.right))
        # Smooth noise is followed by a higher degree, whose further nodes are cheap. Its misfit would be counted twice.
        is_sharpened = self.is_pressed and self._is_thinned and panel.effort > 0 and panel.degree < DEGREE
        wanted += fit.rounding + (fit.noise * (not is_sharpened) if self.integrator.noisy else fit.node_error / 10)
        if self.is_pressed and self._is_overstated(panel, drop):
            return panel.halves(self.coarse.lower, self.coarse.upper)
        # Far down the tail, costly nodes are not worth adding. The error there is recorded instead.
        remote = self.integrator.noisy and not panel.effort and drop > _REMOTE
        # But a series that oscillates widely could rise from a valley as a false peak.
        remote &= not drop - _REMOTE < _RINGING * fit.misfit < math.inf
        # No splitting mends nodes that are themselves unknown.
        remote |= fit.node_error > 1 and not fit.is_sheer
        is_good = fit.misfit <= wanted and not (fit.is_sheer and fit.node_error > 1 and drop < _ABYSS)
        is_given_up = (_is_abyss(fit, drop) or remote) and panel.splits >= _DEEP_SPLITS
        if is_good or narrow or is_given_up or (not remote and panel.splits >= self._most_splits):
            return [panel]
        if panel.degree < DEGREE and math.isfinite(fit.misfit):
            return [replace(panel, degree=DEGREE)]
        halves = panel.halves(self.coarse.lower, self.coarse.upper)
        return halves if all(half.left < half.right for half in halves) else [panel]

    def _is_overstated(self, panel: Panel, drop: float) -> bool:
        """Whether a sampled tail's far end, which has no weight, gives its near end an error that would be felt."""
        fit = self._fits[panel]
        if panel.splits >= _DEEP_SPLITS or not BULK < np.ptp(fit.ends) < math.inf:
            return False
        is_felt = math.log(math.expm1(fit.error) + 1e-300) - drop > math.log(_TAIL_SHARE * self.integrator.tolerance)
        return is_felt and drop > _PROMOTED and fit.node_error > 0

    def _fit(self, panels: list[Panel]) -> None:
        if not panels:
            return
        levels = [panel.levels() if self._is_thinned else [(1, panel)] for panel in panels]
        parts = [part for own in levels for _, part in own]
        efforts = np.concatenate([np.full(part.degree + 1, part.effort) for part in parts])
        estimate = self.integrator(np.concatenate([part.nodes for part in parts]), efforts)
        start = 0
        for panel, (*coarser, _) in zip(panels, levels, strict=True):
            change = np.zeros((panel.degree + 1, 1 + estimate.scatter.shape[1]))
            for sign, part in coarser:
                own = slice(start, start := start + part.degree + 1)
                columns = np.column_stack([estimate.values[own], estimate.scatter[own]])
                with np.errstate(invalid="ignore"):
                    change += sign * chebyshev.refining(part.degree, panel.degree) @ columns
            own = slice(start, start := start + panel.degree + 1)
            # A panel in which L ends has no series to correct.
            change = change if np.isfinite(change).all() else np.zeros(change.shape)
            values, scatter = estimate.values[own] + change[:, 0], estimate.scatter[own] + change[:, 1:]
            self._fits[panel] = _fitted(panel, values, estimate.errors[own], scatter)

    def _curve(self) -> Curve:
        fits = [self._fits[panel] for panel in self.panels]
        top = max(fit.highest for fit in fits)
        fits = [_levelled(fit) if _is_abyss(fit, top - fit.highest) else fit for fit in fits]
        edges = np.array([self.panels[0].left, *(panel.right for panel in self.panels)])
        anchors = np.array([panel.anchor for panel in self.panels])
        spans = coordinate(np.array(list(pairwise(edges))), anchors[:, None])
        coefficients, errors = np.array([fit.coefficients for fit in fits]), np.array([fit.error for fit in fits])
        curve = Curve(edges, anchors, spans, coefficients, errors, np.array([fit.scatter for fit in fits]))
        return continued(curve, self.coarse, walls=np.isneginf([fits[0].ends[0], fits[-1].ends[1]]).tolist())


def tabulated(function: ArrayFunction, span: Span, landmarks: Sequence[float] = ()) -> Curve:
    """Any cheap function over the whole of a range, such as a prior's log-density; it may be singular at a bound."""
    lower, upper, width = span.lower, span.upper, min(span.width, (span.upper - span.lower) / 4)
    middle = float(np.clip(span.centre, lower + 2 * width, upper - 2 * width))
    panels = [Panel(middle - width, middle + width, math.nan)]
    for side, bound in ((-1, lower), (1, upper)):
        if math.isfinite(bound):
            end, anchor = bound - side * max(1e-15 * width, 1e-12 * abs(bound)), bound
        else:
            end, anchor = middle + side * FARTHEST * width, middle
        left, right = sorted([middle + side * width, end])
        panels.insert(0 if side < 0 else 2, Panel(left, right, anchor))
    pieces = [piece for panel in panels for piece in _pieces(panel, sorted(landmarks))]
    integrator = Exactly(function, _TABLE_TOLERANCE)
    return Panels(integrator, pieces, replace(span, centre=middle), most_splits=_TABLE_SPLITS).resolve()


def _fitted(panel: Panel, values: Array, errors: Array, scatter: Array) -> _Fit:
    coefficients, series = np.zeros(DEGREE + 1), np.zeros((scatter.shape[1], DEGREE + 1))
    # No series survives the arithmetic on numbers near the largest that there is.
    finite = np.isfinite(values) & (values > -1e200)
    highest = values[finite].max(initial=-np.inf)
    if not finite.all():
        # L ends inside this panel, which is split until it is too narrow to matter.
        coefficients[0] = highest
        return _Fit(coefficients, series, highest, math.inf if finite.any() else 0.0, 0.0, 0.0, 0.0, values[[0, -1]])
    fitting = chebyshev.fitting(panel.degree, ends=True)
    coefficients[: panel.degree + 1] = (values - highest) @ fitting
    coefficients[0] += highest
    series[:, : panel.degree + 1] = scatter.T @ fitting
    last = slice(panel.degree - 1, panel.degree + 1)
    # The last terms are what the other nodes would miss at one that is held out.
    misfit = np.abs(coefficients[last]).sum()
    spacing = max(abs(panel.left), abs(panel.right)) / (panel.right - panel.left)
    rounding = 2e-15 * (np.abs(values).max() + np.ptp(values) * spacing)
    noise = errors.max() + 3 * np.linalg.norm(series[:, last], axis=0).sum()
    return _Fit(coefficients, series, highest, misfit, rounding, noise, errors.max(), values[[0, -1]])


def continued(curve: Curve, coarse: Extent, walls: Sequence[bool] = (False, False)) -> Curve:
    """With a power law from each end of the curve to the end of the parameter's range, or zero past a wall."""
    parts = {name: list(getattr(curve, name)) for name in Curve.__dataclass_fields__}
    for side, bound in ((0, coarse.lower), (-1, coarse.upper)):
        end = curve.edges[side]
        if end == bound:
            continue
        anchor = bound if curve.anchors[side] == bound else coarse.centre
        inner = curve.edges[1 if side == 0 else -2]
        outermost = np.array([-1, -0.9] if side == 0 else [0.9, 1])
        points = between(min(end, inner), max(end, inner), curve.anchors[side], outermost)
        if curve.errors[side] > 1 and anchor == coarse.centre:
            # The last slope is only noise, so the fall of the whole tail is continued instead.
            points = np.sort([end, anchor + (end - anchor) / 3])
        first, last = curve(points)
        series = np.zeros(DEGREE + 1)
        is_alive = math.isfinite(first + last) and not walls[side]
        series[:2] = ((first + last) / 2, (last - first) / 2) if is_alive else (-math.inf, 0)
        added = (bound, anchor, coordinate(points, anchor), series, math.inf, curve.scatter[side] * 0)
        for values, value in zip(parts.values(), added, strict=True):
            values.insert(0 if side == 0 else len(values), value)
    return Curve(*map(np.array, parts.values()))
