"""Where to start climbs that may end on another maximum of the nuisances than the known one.

Each nuisance along which a mean can turn round is tried across the turn, with the others left where they are. Draws
from wide priors look for maxima that no single nuisance leads to.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import product

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits._core.defaults import DEFAULT_SEED
from bayeslimits.inference.modes.folds import Folds, nuisance_folds
from bayeslimits.inference.profiling.landscape import Landscape

_UNDECIDED, _EITHER_SIDE, _FAR_SIDE = 0.2, 1.0, 1.6
"""In prior widths. A nuisance within the first of its centre is tried on both sides. Any other is mirrored, and is
also tried further out on that side, since its two variations may differ much in size."""
_DRAWS, _DRAWS_OF_ALL, _SPREADS = 6, 36, (1.0, 1.5, 2.5)
"""The draws for each search, those if every nuisance is drawn, and their spreads in prior widths: empirical choices."""
_DRAWS_IF_WILD = 200
"""Turns of unknown kind are not crossed in sets, so the draws alone must find a maximum that lies across several."""
_PAST_ZERO = 2.5
"""A nuisance that can change a yield's sign is tried so many prior widths out, where another may magnify that yield."""
_FEW = 12
"""Among more nuisances than this, only those that can fold the likelihood are drawn. The rest would climb back."""
_MOST_IN_SETS = 6
"""Turns may gain only if several are crossed together. Of so many nuisances, every set is tried."""
_MOST_ON_A_LINE = 48
"""Of the peaks along one nuisance of unknown effect, the highest so many are climbed."""
_LARGEST_ARRAY = 2**20
"""This bounds the memory."""


class Starts:
    """For the nuisances of a `landscape` in which the parameter is held. Its folds are traced at these `values`."""

    def __init__(self, landscape: Landscape, values: Array, home: Array) -> None:
        self._landscape, self._values, self._home = landscape, values, home
        density, folding = landscape.density, landscape.density.model.folding
        self._turning, self._signed = (
            np.flatnonzero([name in own for name in density.names])
            for own in (folding.smooth, folding.signed - folding.smooth)
        )
        may_fold = folding.smooth or folding.has_wild or folding.changes_sign or folding.creases
        draws_all = density.size <= _FEW or folding.has_wild
        number = (_DRAWS_OF_ALL if draws_all else _DRAWS) if may_fold else _DRAWS * (landscape.sets == 1)
        if folding.has_wild and density.size <= _FEW and landscape.sets == 1:
            number = _DRAWS_IF_WILD
        halves = np.random.default_rng(DEFAULT_SEED).standard_normal((density.size, number // 2))
        halves *= np.resize(_SPREADS, number // 2)
        self._draws = self._natural(np.hstack([halves, -halves]))
        self._is_drawn = np.isin(np.arange(density.size), np.append(self._turning, self._signed)) | draws_all
        self._draws = self._draws[: number * self._is_drawn.any()]
        flat = {name for name, own in density.model.constraints.items() if own.family == "flat"}
        self._is_flat = np.array([name in flat for name in density.names], dtype=bool)
        self._centre, above, below = self._natural(np.tile([0.0, 1.0, -1.0], (density.size, 1)))
        self._width = (above - below) / 2
        self._together = _mirrored_together(self._turning, density.size)

    def _natural(self, z: Array) -> Array:
        return self._landscape.density.natural(z[:, None])[:, 0].T

    @property
    def count(self) -> int:
        """About how many starts each search has."""
        return len(self._draws) + len(self._together) + 2 * (len(self._turning) + len(self._signed))

    @cached_property
    def _folds(self) -> Folds:
        density = self._landscape.density
        if not density.model.folding.has_wild:
            return {}
        return nuisance_folds(density, self._values, density.standardised(self._home[:, None, None]).ravel())

    def around(self, owners: Array, values: Array, homes: Array) -> tuple[Array, Array]:
        """The starts in the nuisances' own units, with the number of the home to which each belongs."""
        drawn = np.where(self._is_drawn, self._draws, homes[:, None]).reshape(-1, homes.shape[1])
        parts = [(np.arange(len(homes)).repeat(len(self._draws)), drawn), *self._across_turns(homes)]
        # A factor that has gone to zero would hide the yield whose sign is changed.
        raised = np.where(self._is_flat, np.maximum(homes, self._centre), homes)
        parts += [self._each_at(raised, self._signed, pull) for pull in (-_PAST_ZERO, _PAST_ZERO)]
        parts += [self._along_fold(owners, values, homes, index) for index in self._folds]
        return np.concatenate([own for own, _ in parts]), np.vstack([starts for _, starts in parts])

    def _across_turns(self, homes: Array) -> Iterator[tuple[Array, Array]]:
        turning = self._turning
        pulls = ((homes - self._centre) / self._width)[:, turning]
        is_central = np.abs(pulls) < _UNDECIDED
        yield self._each_at(homes, turning, np.where(is_central, _EITHER_SIDE, -pulls).ravel())
        yield self._each_at(homes, turning, -np.where(is_central, _EITHER_SIDE, np.sign(pulls) * _FAR_SIDE).ravel())
        mirrored = np.where(self._together, (2 * self._centre - homes)[:, None], homes[:, None])
        yield np.arange(len(homes)).repeat(len(self._together)), mirrored.reshape(-1, homes.shape[1])

    def _each_at(self, homes: Array, chosen: Array, pulls: Array | float) -> tuple[Array, Array]:
        """Each home with one of the chosen nuisances after another moved to a pull."""
        numbers, which = np.arange(len(homes)).repeat(len(chosen)), np.tile(chosen, len(homes))
        return _moved(homes, numbers, which, self._centre[which] + self._width[which] * pulls)

    def _along_fold(self, owners: Array, values: Array, homes: Array, index: int) -> tuple[Array, Array]:
        """The peaks of the likelihood along one nuisance, and its highest point between each two turns."""
        fold, landscape = self._folds[index], self._landscape
        places = self._natural(np.outer(np.arange(homes.shape[1]) == index, fold.points))[:, index]
        heights = np.empty((len(homes), len(places)))
        for own in np.array_split(np.arange(len(homes)), 1 + homes.size * len(places) // _LARGEST_ARRAY):
            numbers, line = _moved(homes, np.repeat(own, len(places)), index, np.tile(places, len(own)))
            found = landscape.at(owners[numbers], values[numbers], landscape.coordinates.of(line))[0]
            heights[own] = found.reshape(len(own), len(places))
        pieces, padded = fold.piece(fold.points), np.pad(heights, ((0, 0), (1, 1)), constant_values=-np.inf)
        # A turn ends a stretch, so that a slope which runs up to it counts as a peak.
        is_turn = np.diff(pieces, prepend=pieces[0], append=pieces[-1]) > 0
        before, after = np.where(is_turn[:-1], -np.inf, padded[:, :-2]), np.where(is_turn[1:], -np.inf, padded[:, 2:])
        scores = np.where((heights > before) & (heights >= after), heights, -np.inf)
        best = np.argsort(-scores, axis=1)[:, :_MOST_ON_A_LINE]
        numbers, ranks = np.nonzero(np.isfinite(np.take_along_axis(scores, best, axis=1)))
        return _moved(homes, numbers, index, places[best[numbers, ranks]])


def _mirrored_together(turning: Array, size: int) -> Array:
    """Masks (sets, nuisances) of all the `turning` ones or, among a few, of every set of more than one."""
    sets = np.ones((1, len(turning)), dtype=bool)
    if len(turning) <= _MOST_IN_SETS:
        sets = np.array(list(product((False, True), repeat=len(turning))), dtype=bool)
    masks = np.zeros((len(sets), size), dtype=bool)
    masks[:, turning] = sets
    return masks[masks.sum(axis=1) > 1]


def _moved(homes: Array, numbers: Array, which: Array | int, places: Array) -> tuple[Array, Array]:
    starts = homes[numbers]
    starts[np.arange(len(numbers)), which] = places
    return numbers, starts
