"""Finds the coordinates along which some mean of a model turns round, and lays a grid over each of them.

Such a fold lets two distant places predict the same data, so the likelihood can have a peak at each. A peak may be
a needle, but the means are smooth. A grid on which they are nearly straight between neighbours therefore shows
every peak as a local maximum, however narrow it is.

The means are measured in standard deviations of the data, so the thresholds here hold in any units.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from bayeslimits._core.checks import Array, ArrayFunction
from bayeslimits.errors import IntegrationError
from bayeslimits.inference.logdensity.density import Density
from bayeslimits.results.curve.coarse_scan import CoarseScan

type Line = Callable[..., Array]
"""Gives the means at points on one coordinate. With `trace`, it gives the model's intermediate results instead."""
type BendTest = Callable[[Array, Array, Array, Array], Array]
"""Says which intervals are bent, from the left, middle and right values and the middle's distance from the chord."""

_FELT = 0.4
"""A change of the means below this many standard deviations cannot make or hide a peak."""
_SMOOTH_FELT, _SMOOTH_REACH, _SMOOTH_POINTS = 2.0, 4, 13
"""A smooth turn that wins back less than 2 within 4 sigma of the prior leaves a valley that sampling can cross."""
_BENT, _FADED = 0.12, 0.01
"""An interval is split if its middle is off the chord by 12% of the change across it. An intermediate result is
ignored below 1% of its largest size (or of 1), since those computed from it then show the shape."""
_MIDDLE = 0.4655
"""Intervals are split off centre, so that neither a symmetric bump nor a wave can look straight."""
_MOST_HALVINGS, _ROUND_BUDGET, _INTERVALS = 40, 3e7, (500, 20_000)
"""The rounds of splitting, the numbers that one may compute, and bounds on the intervals that this budget allows."""
_PRIOR_DEPTH, _FAR_PRIOR_DEPTH = 60.0, 3000.0
"""A nuisance is followed until its log-prior has fallen by 60, which is 11 sigma of a Gaussian. An integral over one
nuisance goes further, since far out in the parameter the data may pull it that hard."""
_NEGLIGIBLE = 30.0
"""When the budget runs out, a stretch this far below the highest log-density may stay unresolved."""
_LONGEST_STEP, _KEPT_STEP, _FLAT_STEP = 10 * _FELT, 3 * _FELT, 1e-3 * _FELT
"""Changes of the means: the most that one step counts for, that between two points kept, and what counts as none."""
_CORE = 6
_OUTER = _CORE * 1.6 ** np.arange(1, 36)
_STANDARD_POINTS = np.concatenate([-_OUTER[::-1], np.linspace(-_CORE, _CORE, 17), _OUTER])
"""The first points on a standardised nuisance: even within 6 sigma, and ever further apart beyond."""
_FINER_FOR_JUMPS = 32
"""Where the means may jump, one nuisance's range is cut this many times finer."""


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


type Folds = Mapping[int, Fold]
"""The fold of each nuisance that has one, by the nuisance's position."""


def parameter_fold(density: Density, coarse: CoarseScan, z: Array) -> Fold:
    """The fold along the parameter, with the nuisances held at `z`. `coarse` must span all its magnitudes."""

    def height(points: Array) -> Array:
        return density.log(points[None], z[:, None, None])[:, 0]

    line, name = partial(density.means, z=z[:, None]), density.model.parameter.name
    points = _traced(line, height, coarse.points, name)
    return _fold_from(line, height, _thinned(points, line(points)), name)


def nuisance_folds(density: Density, values: Array, z: Array) -> dict[int, Fold]:
    """The fold of each nuisance that has one, by its position, on lines through `z` at these parameter values."""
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
    if density.model.folding.jumps:
        # Nothing hints at a window between two jumps, so a node must fall inside it.
        points = np.interp(np.arange(0, len(points) - 1 + 1e-9, 1 / _FINER_FOR_JUMPS), np.arange(len(points)), points)
    return np.unique(np.concatenate([points[::2], points[-1:], fold.points[::3] if fold else []]))


def _nuisance_fold(density: Density, values: Array, z: Array, index: int, is_wild: bool) -> Fold | None:
    """A wild nuisance enters through a formula or a table, and may do anything. Any other bends only smoothly."""

    def moved(points: Array) -> Array:
        return np.where(np.arange(len(z))[:, None] == index, points, z[:, None])

    def line(points: Array, *, trace: bool = False) -> Array:
        rows, places = np.repeat(values, len(points)), moved(np.tile(points, len(values)))
        return density.means(rows, places, moving=index, trace=trace).reshape(-1, len(points))

    def height(points: Array) -> Array:
        return density.log(values[None], moved(points)[:, None]).max(axis=0)

    def allowed(points: Array) -> Array:
        priors = density.log_priors(values[None, :1], moved(np.append(points, z[index]))[:, None])[0]
        return points[priors[:-1] >= min(priors[:-1].max() - _PRIOR_DEPTH, priors[-1])]

    name = density.names[index]
    if is_wild:
        points = np.union1d(_STANDARD_POINTS, z[index])
        traced = allowed(_traced(line, height, points if name in density.graph.odd_priors else allowed(points), name))
        points = np.union1d(allowed(points[np.abs(points) <= _CORE]), _thinned(traced, line(traced)))
        # Means that rise in steep steps can make several peaks without turning.
        valleys = np.concatenate([_valleys(points, own) for own in density.log(values[None], moved(points)[:, None])])
        if valleys.size:
            fold = _fold_from(line, height, points, name)
            return Fold(fold.points, np.union1d(valleys, fold.turns))
    else:
        points = np.linspace(-1, 1, _SMOOTH_POINTS) * (_SMOOTH_REACH + abs(z[index]))
    if len(points) < 3 or not _turns(points, line(points), 2 * _FELT if is_wild else _SMOOTH_FELT).size:
        return None
    return _fold_from(line, height, points, name)


def _traced(line: Line, height: ArrayFunction, points: Array, name: str) -> Array:
    """Points between which every intermediate result of the model is nearly straight.

    A bump exp(-u²) is zero at nearly every point that one might try. But u² is not, and refining it finds the bump.
    """
    largest = np.zeros(())

    def is_bent(left: Array, middle: Array, right: Array, departure: Array) -> Array:
        nonlocal largest
        size = np.maximum(np.maximum(np.abs(left), np.abs(right)), np.abs(middle))
        largest = np.maximum(largest, size.max(axis=1, keepdims=True))
        return (departure > _BENT * size + _FADED * np.minimum(largest, 1)).any(axis=0)

    return _refined(partial(line, trace=True), height, points, is_bent, name)


def _fold_from(line: Line, height: ArrayFunction, points: Array, name: str) -> Fold:
    """The fold, with points added until the means are nearly straight between them. They crowd towards each turn."""

    def is_bent(left: Array, middle: Array, right: Array, departure: Array) -> Array:
        return _length(departure) > _BENT * _length(right - left) + _FELT

    points = _refined(line, height, points, is_bent, name)
    return Fold(points, _turns(points, line(points)))


def _refined(function: ArrayFunction, height: ArrayFunction, points: Array, is_bent: BendTest, name: str) -> Array:
    """Splits each interval for as long as it `is_bent`, given the function at its ends and middle."""
    found, numbers = [points], _bounded(function(points))
    left, right, at_left, at_right = points[:-1], points[1:], numbers[:, :-1], numbers[:, 1:]
    most = int(np.clip(_ROUND_BUDGET / max(len(numbers), 1), *_INTERVALS))
    for _ in range(_MOST_HALVINGS):
        if not left.size or not len(numbers):
            break
        middle = left + _MIDDLE * (right - left)
        at_middle = _bounded(function(middle))
        bent = is_bent(at_left, at_middle, at_right, np.abs(at_middle - at_left - _MIDDLE * (at_right - at_left)))
        bent &= right - left > 1e-12 * np.abs(middle)
        if 2 * bent.sum() > most:
            heights = np.where(bent, height(middle), -np.inf)
            cut = np.sort(heights)[-(most // 2)]
            bent &= heights > cut
            if cut > max(heights.max(), height(points).max()) - _NEGLIGIBLE:
                raise IntegrationError(
                    f"the model goes up and down thousands of times as {name} changes, which is too often to "
                    f"follow. Give {name} a narrower range"
                )
        found.append(middle := middle[bent])
        left, right = np.append(left[bent], middle), np.append(middle, right[bent])
        at_left = np.hstack([at_left[:, bent], at_middle[:, bent]])
        at_right = np.hstack([at_middle[:, bent], at_right[:, bent]])
    return np.unique(np.concatenate(found))


def _thinned(points: Array, means: Array) -> Array:
    """Without the points across which the means hardly move."""
    steps = np.minimum(_length(np.diff(_bounded(means))), _LONGEST_STEP)
    marks = np.flatnonzero(np.diff(np.cumsum(np.append(0, steps)) // _KEPT_STEP))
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
    signs = np.sign(changes) * (np.abs(changes) > _FLAT_STEP)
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
