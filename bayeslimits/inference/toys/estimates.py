"""Rough intervals for thousands of toys of a large counting model, each from a few dozen gradients.

Each toy's density is maximised over the nuisances at a few values of the parameter. That profile differs from the
integral over the nuisances in nearly the same way for every toy, so the difference is taken from the full fit of one
typical data set. Nothing here has an error of its own: `correction` tests these estimates against full fits.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits._core.progress import Progress, counted
from bayeslimits.errors import NoAnswerError
from bayeslimits.inference.logdensity.density import Density
from bayeslimits.inference.modes.lbfgs import climb
from bayeslimits.inference.modes.mode_path import feasible_start
from bayeslimits.inference.modes.newton import gradient_at
from bayeslimits.inference.toys.batch_fit import constraint_inputs
from bayeslimits.inference.toys.generate import Toys
from bayeslimits.inference.toys.interval_rules import Grid, IntervalRule
from bayeslimits.inference.toys.linearised import Linearised, Sets
from bayeslimits.models.base import Model
from bayeslimits.parallel.threads import one_blas_thread
from bayeslimits.results.likelihood import Likelihood

_MOST_IN_BATCHES = 10
"""With more nuisances than this, a batch is too slow to be worth its smaller errors."""
_FALLS = 0.6, 2.5, 7.0, 16.0
"""The nodes lie where the typical log L has fallen by so much."""
_CLOSEST, _MOST_NODES, _FURTHER = 0.2, 24, 6
"""Those nodes are this many widths apart or more, and so many at most. Further ones double the range in turn."""
_DEPTH = 10.0
"""A toy is followed outwards until its log L has fallen by this much."""
_CELLS = 24
"""The cells of the grid between two nodes."""
_STEPS, _ROUNDS, _OWN_STEPS = 12, 20, 7
"""A toy takes so many steps with the typical covariance, and then so many rounds of so many steps with its own."""
_NEAR, _LEAST_GAIN = 0.3, 0.02
"""Rounds end at this squared distance from the mode in standard deviations, or when log L gains less than the second
figure, as on a kink. Like the steps, these are empirical choices."""
_DIFFERENCE = 1e-6
"""The step of the slope in the parameter, as a share of the way to the next node."""
_AT_ONCE, _MOST_TOYS = 2**21, 500
"""The most slopes, and the most toys, that are worked on at once. They bound the memory."""


def is_large(model: Model, most: int = _MOST_IN_BATCHES) -> bool:
    """Whether estimates can stand in for batches of this model's toys, and it has more nuisances than `most`."""
    return bool(model.bins) and len(model.floating) > most and not model.parameter.integer


class Estimator:
    """`typical` is the full fit of counts like those of the toys."""

    def __init__(self, typical: Likelihood) -> None:
        self._density, self._nodes = Density(typical.model), _nodes(typical)
        self._sets = Sets(typical.model, self._density.names)
        self._counts = np.array(typical.model.require_counts(), dtype=float)[:, None]
        steps = np.arange(2 * _CELLS * (len(self._nodes) - 1) + 1) / (2 * _CELLS)
        self._places = np.interp(steps, np.arange(len(self._nodes)), self._nodes)
        self._grid = Grid(self._places[::2], typical.parameter, typical)
        self._centre = self._nearest(typical.centre)
        self._covariances: dict[int, Linearised] = {}
        self._path = np.zeros((self._density.size, len(self._nodes)))
        with one_blas_thread(), np.errstate(all="ignore"):
            modes, log_l = self._profiles(Toys(self._counts), self._centre, 2 * _FALLS[-1])
            self._path, self._covariances = modes[:, 0], {}
            offset = typical.log(self._places.clip(*typical.reach)) - log_l[0]
            known = np.isfinite(offset) & (log_l[0] > -_FALLS[-1]) & (self._places == self._places.clip(*typical.reach))
        self._offset = np.interp(self._places, self._places[known], offset[known]) if known.any() else 0.0

    def ends(self, toys: Toys, rules: list[IntervalRule], truth: float, progress: Progress | None = None) -> Array:
        """The ends (rules, 2, toys) of the intervals of toys that were drawn at `truth`; NaN where there are none."""
        found, slopes = np.empty((len(rules), 2, len(toys))), len(self._counts) * len(self._sets.members.T)
        step = int(np.clip(_AT_ONCE // max(slopes, self._density.size, 1), 8, _MOST_TOYS))
        chunks = [slice(start, start + step) for start in range(0, len(toys), step)]
        with one_blas_thread(), np.errstate(all="ignore"):
            for own in counted(chunks, len(chunks), "batches of toys", progress):
                log_l = self._profiles(toys[own], self._nearest(truth), _DEPTH)[1] + self._offset
                at_edges, at_middles = np.nan_to_num(log_l[:, ::2], nan=-1e3), np.nan_to_num(log_l[:, 1::2], nan=-1e3)
                for i, rule in enumerate(rules):
                    found[i, 0, own], found[i, 1, own], _ = rule.of_grid(self._grid, at_edges, at_middles)
                found[..., own] = np.where(np.isnan(log_l).any(axis=1), np.nan, found[..., own])
        return found

    def _nearest(self, value: float) -> int:
        return int(np.abs(self._nodes - np.clip(value, *self._nodes[[0, -1]])).argmin())

    def _profiles(self, toys: Toys, first: int, depth: float) -> tuple[Array, Array]:
        """The modes (size, toys, nodes), and log L (toys, places) with its peak near zero."""
        density, data = self._density.varying({"observed": toys.observed} | constraint_inputs(toys, self._density))
        nodes, path, going = self._nodes, self._path, np.arange(len(toys))
        modes = np.repeat(path[:, None, [self._centre]], len(toys), axis=1).repeat(len(nodes), axis=2)
        heights, slopes = np.full((2, len(toys), len(nodes)), -np.inf)
        for node, before in _outwards(first, len(nodes)):
            if node != first:
                # A toy that has fallen far enough goes on in a straight line.
                step = nodes[node] - nodes[before]
                modes[..., node], slopes[:, node] = modes[..., before], slopes[:, before]
                heights[:, node] = heights[:, before] - np.abs(slopes[:, before] * step)
                is_done = (heights[:, before] < heights.max(axis=1) - depth) & ~(slopes[:, before] * step > 0)
                going = np.flatnonzero(~is_done)
            if going.size:
                rows, last = np.vstack([np.full(len(going), nodes[node]), data[:, going]]), modes[:, going, before]
                starts = last, last + path[:, [node]] - path[:, [self._centre if node == first else before]]
                z = feasible_start(density, rows, np.stack(starts, axis=2))
                modes[:, going, node] = z = self._climbed(density, rows, z, node, toys.observed[:, going])
                heights[going, node] = density.log(rows, z[..., None])[:, 0]
                rows[0] += (step := _DIFFERENCE * (nodes[abs(node - 1)] - nodes[node]))
                slopes[going, node] = (density.log(rows, z[..., None])[:, 0] - heights[going, node]) / step
        heights = np.maximum(heights - heights.max(axis=1, keepdims=True), -1e3)
        return modes, _joined(nodes, heights, slopes, self._places)

    def _climbed(self, density: Density, rows: Array, z: Array, node: int, counts: Array) -> Array:
        """The modes. Large counts make a narrow valley, which runs another way for each toy."""
        if not density.size:
            return z
        if node not in self._covariances:
            typical = self._nodes[[node]], self._path[:, [node]], self._counts
            self._covariances[node] = Linearised(self._density, self._sets, *typical)
        covariance, left = self._covariances[node], np.arange(z.shape[1])
        z, heights = climb(density, rows, z, covariance, most_steps=_STEPS)
        is_gaining = np.isfinite(heights)
        for _ in range(_ROUNDS):
            gradient = gradient_at(density, rows[:, left], z[:, left])[1]
            left = left[is_gaining & ((gradient * covariance(gradient, np.arange(len(left)))).sum(axis=0) > _NEAR)]
            if not left.size:
                break
            covariance = Linearised(self._density, self._sets, rows[0, left], z[:, left], counts[:, left])
            before = heights[left]
            z[:, left], heights[left] = climb(density, rows[:, left], z[:, left], covariance, most_steps=_OWN_STEPS)
            is_gaining = heights[left] > before + _LEAST_GAIN
        return z


def _outwards(first: int, number: int) -> Iterator[tuple[int, int]]:
    """Each node, with the one from which it is reached."""
    yield first, first
    yield from ((node, node - 1) for node in range(first + 1, number))
    yield from ((node, node + 1) for node in reversed(range(first)))


def _nodes(typical: Likelihood) -> Array:
    centre, width, parameter = typical.centre, typical.width, typical.parameter
    found = [typical.estimate]
    for fall in _FALLS:
        with suppress(NoAnswerError):
            found += np.ravel(typical.pieces_within(fall)).tolist()
    nodes = np.unique([centre, *filter(np.isfinite, found)])
    nodes = nodes[np.diff(nodes, prepend=-np.inf) > _CLOSEST * width]
    nodes = nodes[np.unique(np.linspace(0, len(nodes) - 1, _MOST_NODES).round().astype(int))]
    further = max(np.ptp(nodes), width) * (2.0 ** np.arange(1, _FURTHER + 1) - 1)
    return np.unique(np.clip([*nodes[0] - further, *nodes, *nodes[-1] + further], parameter.lower, parameter.upper))


def _joined(nodes: Array, heights: Array, slopes: Array, places: Array) -> Array:
    """Curves through the heights with these slopes. A rational form keeps one steep end from making a false peak."""
    i = np.clip(np.searchsorted(nodes, places) - 1, 0, len(nodes) - 2)
    width, rise = np.diff(nodes)[i], np.diff(heights)[:, i]
    t, left, right = (places - nodes[i]) / width, slopes[:, i] * width - rise, rise - slopes[:, i + 1] * width
    bend = np.where(left * right > 0, left * right / (right * (1 - t) + left * t), 0.0)
    return heights[:, i] + t * rise + t * (1 - t) * np.nan_to_num(bend)
