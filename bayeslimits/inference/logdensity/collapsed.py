"""A density in which each bin's own nuisances are integrated out, so that the cost grows only linearly with the bins.

Given the shared nuisances s, a nuisance that reaches only bin i is independent of those of any other bin. So

    p(data, s) = p(s) prod_i integral Poisson(n_i | mean_i(s, x_i)) p(x_i) dx_i,

and the engines see a density of s alone. `linear_bins` and `per_bin` have the two ways to take the integrals.
"""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Self

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.logdensity.density import Density


class Collapsed(ABC):
    """The density of the `shared` nuisances, which are positions among those of the `full` one.

    `error` is that of the bins' integrals, in differences of the log-density. The private methods take one column of
    the shared nuisances for each column of `rows`.
    """

    def __init__(self, full: Density, shared: Array, levels: int, level: int) -> None:
        """There are so many `levels` of ever finer rules, and `level` is the one to start with."""
        self.full, self.model, self.kinked, self.shared = full, full.model, full.kinked, shared
        self.creased = full.creased
        self.own = np.setdiff1d(np.arange(full.size), shared)
        self.size, self.names = len(shared), tuple(full.names[i] for i in shared)
        self._levels, self._level, self.error = levels, level, 0.0

    @property
    @abstractmethod
    def cost(self) -> int:
        """About how many numbers one evaluation computes."""

    def refined(self, rows: Array, z: Array, tolerance: float) -> Self:
        """With the coarsest rule, if any, whose differences between the rows match a finer one's to `tolerance`.

        Each row's points `z` should be spread as its posterior is, since their mean is what counts.
        """
        rules, before = [copy.copy(self) for _ in range(self._levels)], None
        for level, rule in enumerate(rules):
            rule._level = level
            heights = rule.log(rows, z)
            if before is not None:
                changes = np.ma.masked_invalid(heights - before).mean(axis=1).compressed()
                rules[level - 1].error = rule.error = float(np.ptp(changes)) / 2 if changes.size else np.inf
                if rule.error < tolerance:
                    return rules[level - 1]
            before = heights
        return rules[-1]

    def stretched(self, index: int) -> Self | None:
        """As `Density.stretched`."""
        if (full := self.full.stretched(self.shared[index])) is None:
            return None
        other = copy.copy(self)
        other.full = full
        return other

    def log(self, rows: Array, z: Array) -> Array:
        return self._over(self._log, rows, z)

    def guide(self, rows: Array, z: Array) -> Array:
        return self._over(self._guide, rows, z)

    def gradient(self, rows: Array, z: Array) -> tuple[Array, Array]:
        found = self._over(lambda rows, z: self._with_slopes(rows, z, is_guide=True), rows, z)
        return found[0], found[2:]

    def force(self, values: Array, z: Array) -> tuple[Array, Array, Array]:
        found = self._at_each(lambda rows, z: self._with_slopes(rows, z, is_guide=False), values, z)
        slopes = np.where(np.isfinite(found[1:]), found[1:], 0.0)
        return found[0], slopes[0], slopes[1:]

    def expanded(self, values: Array, z: Array, rng: np.random.Generator) -> Array:
        """All the nuisances, with each bin's own drawn given these shared ones (size, values)."""
        return self.full.standardised(self.all_natural(values, z, rng)[:, :, None])[:, :, 0]

    def all_natural(self, values: Array, z: Array, rng: np.random.Generator) -> Array:
        """The same in their own units."""
        return self._at_each(lambda rows, z: self._drawn(rows, z, rng), values, z)

    def terms_and_log(self, values: Array, z: Array) -> tuple[Array, Array]:
        """The log of each bin's integral (bins, values), and the log-density."""
        found = self._at_each(lambda rows, z: np.vstack(self._terms_and_log(rows, z)), values, z)
        return found[:-1], found[-1]

    def held_terms(self, values: Array, z: Array, held: Array) -> Array:
        """For each of the `own` nuisances, its bin's term with it fixed at its value in `held`, up to a constant."""
        return self._at_each(self._holding(held), values, z)

    def _at_each(self, function: Callable[[Array, Array], Array], values: Array, z: Array) -> Array:
        return self._over(function, values[None], z[:, :, None])[..., 0]

    @np.errstate(all="ignore")
    def _over(self, function: Callable[[Array, Array], Array], rows: Array, z: Array) -> Array:
        """A function of columns, at each pair of a row and a point."""
        found = None
        for columns, own, shared in self._flattened(rows, z):
            part = function(own, shared)
            found = np.empty((*part.shape[:-1], rows.shape[1] * z.shape[2])) if found is None else found
            found[..., columns] = part
        assert found is not None
        return found.reshape(*found.shape[:-1], rows.shape[1], z.shape[2])

    def _flattened(self, rows: Array, z: Array) -> Iterator[tuple[slice, Array, Array]]:
        """One column for each pair of a row and a point, a few at a time."""
        count, step = rows.shape[1] * z.shape[2], self._columns
        shared = np.broadcast_to(z, (self.size, rows.shape[1], z.shape[2])).reshape(self.size, count)
        rows = np.repeat(rows, z.shape[2], axis=1)
        return (
            (slice(i, i + step), rows[:, i : i + step], shared[:, i : i + step]) for i in range(0, max(count, 1), step)
        )

    @property
    @abstractmethod
    def _columns(self) -> int:
        """How many columns are worked on at once."""

    def _log(self, rows: Array, z: Array) -> Array:
        return self._terms_and_log(rows, z)[1]

    def _guide(self, rows: Array, z: Array) -> Array:
        return self._log(rows, z)

    @abstractmethod
    def _with_slopes(self, rows: Array, z: Array, *, is_guide: bool) -> Array:
        """The log-density or the guide, its slope in the parameter, and its slopes in z, one below the other."""

    @abstractmethod
    def _drawn(self, rows: Array, z: Array, rng: np.random.Generator) -> Array: ...

    @abstractmethod
    def _terms_and_log(self, rows: Array, z: Array) -> tuple[Array, Array]: ...

    @abstractmethod
    def _holding(self, held: Array) -> Callable[[Array, Array], Array]: ...
