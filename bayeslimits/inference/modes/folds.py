"""Finds the coordinates along which some mean of a model turns round, and lays a grid over each of them.

Such a fold lets two distant places predict the same data, so the likelihood can have a peak at each. A peak may be
a needle, but the means are smooth. A grid on which they are nearly straight between neighbours therefore shows
every peak as a local maximum, however narrow it is.

The means are measured in standard deviations of the data, so the thresholds here hold in any units.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.errors import IntegrationError
from bayeslimits.inference.logdensity.density import Density
from bayeslimits.results.curve.coarse_scan import CoarseScan

# Takes points on a line, and with `trace` returns every step of the model's arithmetic in place of the means.
type Line = Callable[..., Array]

# A change of the means below this many standard deviations cannot make or hide a peak.
_FELT = 0.4
# A smooth turn that wins back less than this within 4 sigma of the prior leaves a valley that sampling crosses.
_SMOOTH_FELT = 2.0
# An interval is split where its middle is further from the chord than this share of the change across it.
_BENT = 0.12
# Off centre, so that neither a symmetric bump nor a wave can look straight.
_MIDDLE = 0.4655
_MOST_HALVINGS = 40
# The numbers that one round of halving may compute, and the most intervals that it may split.
_ROUND_BUDGET, _MOST_INTERVALS = 3e7, 20_000
# A nuisance is followed until its prior has fallen by this much in the log, which is 11 sigma of a Gaussian.
_PRIOR_DEPTH = 60.0
# An integral over one nuisance goes further, since far out in the parameter the data may pull it that hard.
_FAR_PRIOR_DEPTH = 3000.0
# Past that, a stretch this far below the highest log-density may stay unresolved.
_NEGLIGIBLE = 30.0
_OUTER = 6 * 1.6 ** np.arange(1, 36)
_STANDARD_POINTS = np.concatenate([-_OUTER[::-1], np.linspace(-6, 6, 17), _OUTER])


@dataclass(frozen=True)
class Fold:
    """Rising `points` on one coordinate, and those among them, `turns`, at which some mean changes direction."""

    points: Array
    turns: Array

    def piece(self, places: Array) -> Array:
        """The number of the stretch between two turns in which each place lies."""
        return np.searchsorted(self.turns, places)

    def spacing(self, places: Array) -> Array:
        """The distance between the points near each place."""
        return np.interp(places, self.points, np.gradient(self.points))


def parameter_fold(density: Density, coarse: CoarseScan, z: Array) -> Fold:
    """With the nuisances held at `z`. `coarse` has looked at every order of magnitude of the parameter."""

    def height(points: Array) -> Array:
        return density.log(points[None], z[:, None, None])[:, 0]

    line, name = partial(density.means, z=z[:, None]), density.model.parameter.name
    points = _traced(line, height, coarse.points, name)
    points = _straightened(line, height, _thinned(points, line(points)), name)
    return Fold(points, _turns(points, line(points)))


def nuisance_folds(density: Density, values: Array, z: Array) -> dict[int, Fold]:
    """By position among the nuisances, on the lines through `z` at these values of the parameter."""
    folding, folds = density.model.folding, {}
    for index, name in enumerate(density.names):
        is_wild = folding.wild is None or name in folding.wild
        if (is_wild or name in folding.smooth) and (fold := _nuisance_fold(density, values, z, index, is_wild)):
            folds[index] = fold
    return folds


def spanning_points(density: Density, value: float, fold: Fold | None) -> Array:
    """For a model with one nuisance: points over all that its prior allows, with some of those of its fold."""
    priors = density.log_priors(np.array([[value]]), _STANDARD_POINTS[None, None])[0]
    points = _STANDARD_POINTS[priors > priors.max() - _FAR_PRIOR_DEPTH]
    return np.unique(np.concatenate([points[::2], points[-1:], fold.points[::3] if fold else []]))


def _nuisance_fold(density: Density, values: Array, z: Array, index: int, is_wild: bool) -> Fold | None:
    def moved(points: Array) -> Array:
        return np.where(np.arange(len(z))[:, None] == index, points, z[:, None])

    def line(points: Array, *, trace: bool = False) -> Array:
        means = density.means(
            np.repeat(values, len(points)), moved(np.tile(points, len(values))), moving=index, trace=trace
        )
        return means.reshape(-1, len(points))

    def height(points: Array) -> Array:
        return density.log(values[None], moved(points)[:, None]).max(axis=0)

    def allowed(points: Array) -> Array:
        priors, here = np.split(
            density.log_priors(values[None, :1], moved(np.append(points, z[index]))[:, None])[0], [-1]
        )
        return points[priors >= min(priors.max() - _PRIOR_DEPTH, here[0])]

    name = density.names[index]
    if is_wild:
        points = np.union1d(_STANDARD_POINTS, z[index])
        traced = allowed(_traced(line, height, points if name in density.graph.odd_priors else allowed(points), name))
        points = np.union1d(allowed(points[np.abs(points) <= 6]), _thinned(traced, line(traced)))
        # Means that rise in steep steps can make several peaks without turning.
        valleys = np.concatenate([_valleys(points, own) for own in density.log(values[None], moved(points)[:, None])])
        if valleys.size:
            points = _straightened(line, height, points, name)
            return Fold(points, np.union1d(valleys, _turns(points, line(points))))
    else:
        points = np.linspace(-1, 1, 13) * (4 + abs(z[index]))
    if len(points) < 3 or not _turns(points, line(points), 2 * _FELT if is_wild else _SMOOTH_FELT).size:
        return None
    points = _straightened(line, height, points, name)
    return Fold(points, _turns(points, line(points)))


def _traced(line: Line, height: Callable[[Array], Array], points: Array, name: str) -> Array:
    """Points on which every step of the arithmetic is nearly straight.

    A bump exp(-u²) is zero at nearly every point that one might try, but u² is not, and leads to it.
    """
    largest = np.zeros(())

    def is_bent(left: Array, middle: Array, right: Array, departure: Array) -> Array:
        nonlocal largest
        size = np.maximum(np.maximum(np.abs(left), np.abs(right)), np.abs(middle))
        largest = np.maximum(largest, size.max(axis=1, keepdims=True))
        # Once a step is this small, the steps that follow from it have taken over the lead.
        return (departure > _BENT * size + 0.01 * np.minimum(largest, 1)).any(axis=0)

    return _refined(partial(line, trace=True), height, points, is_bent, name)


def _straightened(line: Line, height: Callable[[Array], Array], points: Array, name: str) -> Array:
    """Points between which the means are nearly straight. They crowd towards each turn."""

    def is_bent(left: Array, middle: Array, right: Array, departure: Array) -> Array:
        return _length(departure) > _BENT * _length(right - left) + _FELT

    return _refined(line, height, points, is_bent, name)


def _refined(
    function: Callable[[Array], Array],
    height: Callable[[Array], Array],
    points: Array,
    is_bent: Callable[[Array, Array, Array, Array], Array],
    name: str,
) -> Array:
    """Splits each interval for as long as it `is_bent`, given the function at its ends and middle."""
    found, numbers = [points], _bounded(function(points))
    left, right, at_left, at_right = points[:-1], points[1:], numbers[:, :-1], numbers[:, 1:]
    most = int(np.clip(_ROUND_BUDGET / max(len(numbers), 1), 500, _MOST_INTERVALS))
    for _ in range(_MOST_HALVINGS):
        if not left.size or not len(numbers):
            break
        middle = left + _MIDDLE * (right - left)
        at_middle = _bounded(function(middle))
        transformed = is_bent(
            at_left, at_middle, at_right, np.abs(at_middle - at_left - _MIDDLE * (at_right - at_left))
        )
        transformed &= right - left > 1e-12 * np.abs(middle)
        if 2 * transformed.sum() > most:
            heights = np.where(transformed, height(middle), -np.inf)
            cut = np.sort(heights)[-(most // 2)]
            transformed &= heights > cut
            if cut > max(heights.max(), height(points).max()) - _NEGLIGIBLE:
                raise IntegrationError(
                    f"the model goes up and down thousands of times as {name} changes, which is too often to "
                    f"follow. Give {name} a narrower range"
                )
        found.append(middle := middle[transformed])
        left, right = np.append(left[transformed], middle), np.append(middle, right[transformed])
        at_left, at_right = (
            np.hstack([at_left[:, transformed], at_middle[:, transformed]]),
            np.hstack([at_middle[:, transformed], at_right[:, transformed]]),
        )
    return np.unique(np.concatenate(found))


def _thinned(points: Array, means: Array) -> Array:
    """Without the points across which the means hardly move."""
    steps = np.minimum(_length(np.diff(_bounded(means))), 10 * _FELT)
    marks = np.flatnonzero(np.diff(np.cumsum(np.append(0, steps)) // (3 * _FELT)))
    # Both sides of a long step are kept, since a flat stretch ends or begins there.
    long = np.flatnonzero(steps > _FELT)
    return points[np.unique(np.concatenate([[0, len(points) - 1], marks + 1, long, long + 1]))]


def _turns(points: Array, means: Array, least: float = 2 * _FELT) -> Array:
    """Where some mean changes direction; nowhere if all such changes together come to less than `least`."""
    changes = np.diff(_bounded(means))
    reversals = np.minimum(np.maximum(changes, 0).sum(axis=1), np.maximum(-changes, 0).sum(axis=1))
    if not np.linalg.norm(reversals) > least:
        return np.empty(0)
    changes = changes[reversals > min(_FELT, reversals.max() / 10)]
    signs = np.sign(changes) * (np.abs(changes) > 1e-3 * _FELT)
    # A flat stretch keeps the direction that went before it.
    latest = np.maximum.accumulate(np.abs(signs) * np.arange(signs.shape[1]), axis=1).astype(int)
    signs = np.take_along_axis(signs, latest, axis=1)
    return points[1:-1][(signs[:, 1:] * signs[:, :-1] < 0).any(axis=0)]


def _valleys(points: Array, heights: Array) -> Array:
    """The local minima that have clearly higher ground on both sides."""
    heights = _bounded(heights)
    sides = np.minimum(np.maximum.accumulate(heights), np.maximum.accumulate(heights[::-1])[::-1])
    lowest = (heights[1:-1] < heights[:-2]) & (heights[1:-1] <= heights[2:])
    return points[1:-1][lowest & (sides - heights > _FELT)[1:-1]]


def _bounded(numbers: Array) -> Array:
    return np.nan_to_num(numbers).clip(-1e140, 1e140)


def _length(vectors: Array) -> Array:
    return np.linalg.norm(vectors, axis=0)
