"""Lays patches over two parameters, and halves them until `Patches` hold log L to a tolerance.

The words are those of a curve's `adaptive_fit`. It is log L that is interpolated, and that is smooth where L is a
thin ring, so a few patches show every peak however narrow. A patch's ceiling is the most that log L may reach within
it. Its burden is the share of the likelihood's integral that its error may amount to. Where L ends along a line, no
series converges, and patches are halved until their burden is negligible. The thresholds are empirical choices.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.errors import IntegrationError
from bayeslimits.results.curve import chebyshev
from bayeslimits.results.curve.adaptive_fit import Estimate, Panel
from bayeslimits.results.curve.coarse_scan import BULK
from bayeslimits.results.curve.piecewise import UNKNOWN
from bayeslimits.results.surface.patches import DEGREE, FITTING, NODES, Patches

type PlaneIntegrator = Callable[[Array, Array], Estimate]
"""Gives log L at points (2, any), each with an effort as in a curve's `Integrator`."""

_FINER = (FITTING @ chebyshev.basis(np.linspace(-1, 1, 33), DEGREE + 1).T).T
"""Turns heights at the nodes into heights on a finer, even grid."""
_RINGING, _ROUGH = 4, 1.0
"""A series may be off by 4 misfits. With a misfit above 1 it may rise to false peaks, and straight lines replace it."""
_TAIL_SLACK, _IRRELEVANT = 100, 20.0
"""A tolerance grows as exp(drop), up to 100 (1 + drop) times. Past a drop of 20, a patch only has to stay that low."""
_FREE_SPLITS, _MOST_SPLITS = 5, 70
"""A patch is halved so often whatever its burden, since a later prior may favour it, and so often at most."""
_NEGLIGIBLE_BURDEN, _WALL_ERROR = 0.01, 0.03
"""A burden is negligible below this share of the wanted error. A patch in which L ends has at least this error."""
_DEVIATIONS = 3
"""Sampling explains a misfit of so many times the standard deviation that it gives to the last terms."""
_HIDDEN_SHARE = 1 / 3
"""A true misfit can hide among those that sampling explains. The error between the nodes is then about this share."""
_PROBE_SLACK, _PROBE_ROUNDS = 0.05, 40
"""How far log L at a probe may exceed the patches beyond their errors, and how often its patch is then halved."""


@dataclass(frozen=True, eq=False)
class _Tile:
    """A patch that is still to be computed, or that is the key of its `_Fit`."""

    panels: tuple[Panel, Panel]
    effort: int

    @property
    def splits(self) -> int:
        return self.panels[0].splits + self.panels[1].splits

    @property
    def log_area(self) -> float:
        return sum(math.log(panel.right - panel.left) for panel in self.panels)

    @property
    def points(self) -> Array:
        return np.reshape(np.meshgrid(*(panel.nodes for panel in self.panels), indexing="ij"), (2, -1))

    def holds(self, points: Array) -> Array:
        first, second = ((x >= panel.left) & (x <= panel.right) for panel, x in zip(self.panels, points, strict=True))
        return first & second


@dataclass(frozen=True)
class _Fit:
    """A tile's heights and replicates. `axis` is the one along which it is worse, and `noise` the misfit it excuses."""

    heights: Array
    scatter: Array
    highest: float
    ceiling: float
    misfit: float
    error: float
    noise: float
    axis: int


class Tiling:
    """A surface under construction. It keeps the patches' fits, so that refining evaluates only what is new.

    `tolerance` is the interpolation error wanted in the bulk of log L, and `rtol` the error wanted in the results.
    """

    def __init__(
        self,
        integrator: PlaneIntegrator,
        layouts: Sequence[Sequence[Panel]],
        ranges: Array,
        tolerance: float,
        rtol: float,
        most_patches: int,
    ) -> None:
        self._integrator, self._ranges, self.tolerance, self._rtol = integrator, ranges, tolerance, rtol
        panels = [[replace(panel, degree=DEGREE) for panel in own] for own in layouts]
        self._tiles = [_Tile((first, second), first.effort * second.effort) for first, second in product(*panels)]
        self._most_patches, self.effort = len(self._tiles) + most_patches, 1
        self._fits: dict[_Tile, _Fit] = {}
        self.aims: list[Array] = []
        """Samples (2, any) of posteriors, whose patches count as the bulk however low L is there."""

    def resolve(self, probes: Array | None = None) -> Patches:
        """Refine until every patch meets its tolerance or a limit of work, and agrees with log L at the probes."""
        patches = self._resolved()
        if probes is None:
            return patches
        found = self._integrator(probes, np.ones(probes.shape[1], dtype=int))
        least = found.values - _PROBE_SLACK - _RINGING * (found.errors + np.linalg.norm(found.scatter, axis=1))
        for _ in range(_PROBE_ROUNDS):
            owners = patches.patch_of(probes)
            is_known = patches.is_rough[owners] & np.isfinite(heights := patches(probes))
            missed = least > heights + _RINGING * np.maximum(patches.errors[owners], is_known)
            if not missed.any():
                return patches
            lacking = {self._tiles[owner] for owner in owners[missed]}
            self._tiles = [
                part
                for tile in self._tiles
                for part in (self._halves(tile, _less_split(tile), -np.inf) if tile in lacking else [tile])
            ]
            patches = self._resolved()
        first, second = probes[:, missed][:, 0]
        raise IntegrationError(f"the likelihood has a feature at ({first:.4g}, {second:.4g}) that is too fine to chart")

    def tighten(self, *, more_effort: bool) -> None:
        """Ask for smaller errors from the next `resolve`: of the nodes in the bulk, or else of the interpolation."""
        self.effort += more_effort
        factor = 2 if more_effort else 4
        self.tolerance, self._rtol = self.tolerance / factor, self._rtol / factor

    def _resolved(self) -> Patches:
        while True:
            self._fit([tile for tile in self._tiles if tile not in self._fits])
            self._fits = {tile: self._fits[tile] for tile in self._tiles}
            top = max(fit.highest for fit in self._fits.values())
            if math.isinf(top):
                raise IntegrationError("the likelihood is zero at every point that was tried")
            total = np.logaddexp.reduce([_log_mass(tile, fit.heights) for tile, fit in self._fits.items()])
            verdicts = {tile: self._judged(tile, top, total) for tile in self._tiles}
            needy = sorted((tile for tile in self._tiles if verdicts[tile][1]), key=lambda tile: -verdicts[tile][1])
            halved = set(needy[: max(self._most_patches - len(self._tiles), 0) // 2])
            refined = []
            for tile in self._tiles:
                if tile in halved:
                    refined += self._halves(tile, self._fits[tile].axis, top)
                elif tile.effort < self.effort and verdicts[tile][0] < BULK / (1 + (not tile.effort)):
                    refined.append(replace(tile, effort=self.effort))
                else:
                    refined.append(tile)
            if refined == self._tiles:
                return self._patches()
            self._tiles = refined

    def _judged(self, tile: _Tile, top: float, total: float) -> tuple[float, float]:
        """A tile's drop, and its burden if it should be halved, or else zero."""
        fit = self._fits[tile]
        if math.isinf(fit.highest):
            return math.inf, 0.0
        # A far patch weighs more than its height says, since it is large.
        log_share = fit.ceiling + tile.log_area - total
        aimed = max((tile.holds(sample).mean() for sample in self.aims), default=0.0)
        drop = 0.0 if aimed else max(min(top - fit.ceiling, -log_share), 0.0)
        wanted = self.tolerance * min(math.exp(min(drop, _IRRELEVANT)), _TAIL_SLACK * (1 + drop))
        wanted = max(wanted, (drop - _IRRELEVANT) / _RINGING / 2) + fit.noise
        ringing = _RINGING * fit.misfit if math.isfinite(fit.misfit) else 0.0
        burden = min(fit.error, 1.0) * max(math.exp(min(log_share + ringing, 0.0)), aimed)
        is_light = tile.splits >= _FREE_SPLITS and burden < _NEGLIGIBLE_BURDEN * self._rtol
        return drop, 0.0 if fit.misfit <= wanted or is_light or tile.splits >= _MOST_SPLITS else burden + 1e-300

    def _halves(self, tile: _Tile, axis: int, top: float) -> list[_Tile]:
        halves = tile.panels[axis].halves(*self._ranges[axis])
        if not all(half.right - half.left > 1e-13 * max(abs(half.left), abs(half.right)) for half in halves):
            return [tile]
        heights, middle = self._fits[tile].heights.max(axis=1 - axis), DEGREE // 2
        tiles = []
        for half, own in zip(halves, (heights[: middle + 1], heights[middle:]), strict=True):
            half = replace(half, degree=DEGREE)
            panels = (tile.panels[0], half) if axis else (half, tile.panels[1])
            tiles.append(_Tile(panels, tile.effort if own.max() >= top - BULK else 0))
        return tiles

    def _fit(self, tiles: list[_Tile]) -> None:
        if not tiles:
            return
        wanted = np.hstack([np.vstack([tile.points, np.full(NODES.size**2, tile.effort)]) for tile in tiles])
        distinct, places = np.unique(wanted, axis=1, return_inverse=True)
        found = self._integrator(distinct[:2], distinct[2].astype(int))
        for tile, own in zip(tiles, places.reshape(len(tiles), NODES.size, NODES.size), strict=True):
            self._fits[tile] = _fitted(tile, found.values[own], found.errors[own], found.scatter[own])

    def _patches(self) -> Patches:
        fits = [self._fits[tile] for tile in self._tiles]
        return Patches(
            np.array([[(panel.left, panel.right) for panel in tile.panels] for tile in self._tiles]),
            np.array([[panel.anchor for panel in tile.panels] for tile in self._tiles]),
            np.array([fit.heights for fit in fits]),
            np.array([fit.misfit > _ROUGH for fit in fits]),
            np.array([min(fit.error, UNKNOWN) for fit in fits]),
            np.array([fit.scatter for fit in fits]),
        )


def _less_split(tile: _Tile) -> int:
    return int(tile.panels[1].splits < tile.panels[0].splits)


def _log_mass(tile: _Tile, heights: Array, step: int = 1) -> float:
    """The log of the integral of L by the trapezoid rule, over every `step`-th node."""
    if math.isinf(top := heights.max()):
        return top
    first, second = (panel.nodes[::step] for panel in tile.panels)
    mass = np.trapezoid(np.trapezoid(np.exp(heights[::step, ::step] - top), second), first)
    return top + math.log(mass) if mass > 0 else -math.inf


@np.errstate(invalid="ignore")
def _ceiling(heights: Array) -> float:
    """The most that a smooth function reaches, given its heights on a grid that may step over a peak."""
    ceiling = heights.max()
    for own in (heights, heights.T):
        rise, fall = own[1:-1] - own[:-2], own[1:-1] - own[2:]
        gains = np.nan_to_num(np.maximum(rise, fall), posinf=0.0) / 4
        ceiling = max(ceiling, np.where((rise >= 0) & (fall >= 0), own[1:-1] + gains, -np.inf).max())
    return float(ceiling)


def _fitted(tile: _Tile, heights: Array, errors: Array, scatter: Array) -> _Fit:
    # No series survives the arithmetic on numbers near the largest that there is.
    heights = np.where(finite := np.isfinite(heights) & (heights > -1e200), heights, -np.inf)
    highest, summit = float(heights.max()), np.unravel_index(heights.argmax(), heights.shape)
    if not finite.any():
        return _Fit(heights, scatter, highest, highest, math.inf, 0.0, 0.0, 0)
    node_error = float((errors * np.exp(heights - highest)).max())
    if not finite.all():
        ceiling, crossings = _ceiling(heights), [np.diff(finite, axis=axis).sum() for axis in (0, 1)]
        coarser = abs(math.expm1(_log_mass(tile, heights, 2) - _log_mass(tile, heights)))
        error = max(min(coarser, 1.0) / 2, _WALL_ERROR) + node_error + ceiling - highest
        # A wall along an axis needs no cut across it, unless L changes much that way.
        spreads = [np.ptp(own[np.isfinite(own)]) for own in (heights.max(axis=1), heights.max(axis=0))]
        is_even = min(crossings) > 0 or spreads[int(np.argmin(crossings))] > 1
        axis = _less_split(tile) if is_even else int(np.argmax(crossings))
        return _Fit(heights, scatter, highest, ceiling, math.inf, error, 0.0, axis)
    # The last terms are what the other nodes would miss at one that is held out.
    misfits = [np.abs((own - highest) @ FITTING[:, -2:]).sum(axis=1).max() for own in (heights.T, heights)]
    # The part of the misfit that sampling explains is no reason to halve the patch.
    replicates = [np.einsum("ijr,jk->ikr", own, FITTING[:, -2:]) for own in (scatter.swapaxes(0, 1), scatter)]
    noises = np.array([_DEVIATIONS * np.linalg.norm(own, axis=2).sum(axis=1).max() for own in replicates])
    # But deep nodes, whose modes may not have been found, excuse nothing.
    usual = np.linalg.norm(scatter[heights >= highest - BULK], axis=1).max()
    excess = np.maximum(np.array(misfits) - np.minimum(noises, _DEVIATIONS * usual), 0)
    misfit, ceiling = float(sum(misfits)), _ceiling(_FINER @ heights @ _FINER.T)
    noise = misfit - excess.sum() + 1e-14 * np.abs(heights).max() + errors[summit]
    error = excess.sum() + _HIDDEN_SHARE * (misfit - excess.sum()) + node_error
    return _Fit(heights, scatter, highest, ceiling, misfit, error, noise, int(np.argmax(excess)))
