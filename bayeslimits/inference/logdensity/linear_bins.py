"""The collapsed density of a model whose means are linear in the bins' own nuisances.

The graph is run once for each shared point, as far as each bin's offset and slopes. `BinIntegrals` takes over from
there, and its derivatives are passed back through the graph, once too. A wall or a floor is a matter for its own bin.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.logdensity.bin_integrals import RULES, BinIntegrals
from bayeslimits.inference.logdensity.collapsed import Collapsed
from bayeslimits.inference.logdensity.density import Density, defined
from bayeslimits.inference.logdensity.unconstrain import Mapped
from bayeslimits.models.constraints import Normal

_AT_ONCE, _FEWEST_COLUMNS = 2**17, 8
"""The numbers in the widest array of one call, and the columns without which matrix products are slow."""


class LinearBins(Collapsed):
    """The density must be that of a model with `own_errors`."""

    def __init__(self, full: Density) -> None:
        own = full.graph.statement.own_errors
        assert own is not None
        super().__init__(full, np.arange(full.size - len(own.bins)), len(RULES), 0)
        self._counts, self._bins, self._floors = np.array(self.model.require_counts()), own.bins, own.floors
        stated = self.model.constraints
        constraints = [stated[name] for name in full.names[self.size :]]
        widths = np.array([c.sd if isinstance(c, Normal) else c.shape**0.5 / c.rate for c in constraints])  # type: ignore[union-attr]
        strength = np.clip(1.0, self.model.parameter.lower, self.model.parameter.upper)
        slopes = self._parts(np.array([[strength]]), np.zeros((self.size, 1)))[1][:, 0]
        # The largest nuisance of each bin comes first.
        self._order = np.argsort(-np.abs(slopes) * widths, kind="stable")
        self._constraints = [constraints[i] for i in self._order]
        self._place = np.argsort(self._order)

    def __getstate__(self) -> dict[str, Any]:
        """Another process builds the graph afresh."""
        return {name: value for name, value in vars(self).items() if name != "_integrals"}

    @cached_property
    def _integrals(self) -> BinIntegrals:
        laws, bins = self.full.graph.laws, self._bins[self._order]
        return BinIntegrals(laws, self._counts, self._floors, bins, self._constraints)

    @property
    def cost(self) -> int:
        return self.full.graph.shared_programs[0].work + self._integrals.cost(RULES[self._level])

    @property
    def _columns(self) -> int:
        return max(_AT_ONCE // self.full.graph.shared_programs[0].widest, _FEWEST_COLUMNS)

    def _inputs(self, rows: Array, mapped: list[Mapped]) -> list[Any]:
        return [rows[0][:, None], self._counts[:, None, None], None, *(block.values for block in mapped)]

    def _split(self, parts: Array, mapped: list[Mapped], columns: int) -> tuple[Array, Array, Array, Array]:
        """The offsets, the slopes, the rest of the log-density and the barrier."""
        parts, bins = np.broadcast_to(parts[..., 0], (len(parts), columns)), len(self._counts)
        return parts[:bins], parts[bins:-2], parts[-2] + sum(block.log_jacobian[:, 0] for block in mapped), parts[-1]

    def _parts(self, rows: Array, z: Array) -> tuple[Array, Array, Array, Array]:
        mapped = self.full.mapped(z[:, :, None])
        return self._split(self.full.graph.shared_programs[0](*self._inputs(rows, mapped))[0], mapped, z.shape[1])

    def _linear(self, rows: Array, z: Array) -> tuple[Array, Array, Any]:
        """The arguments of the bins' integrals."""
        offsets, slopes, _, _ = self._parts(rows, z)
        return offsets, slopes[self._order], RULES[self._level]

    def _terms_and_log(self, rows: Array, z: Array, *, is_guide: bool = False) -> tuple[Array, Array]:
        offsets, slopes, rest, barrier = self._parts(rows, z)
        terms = self._integrals(offsets, slopes[self._order], RULES[self._level]).log
        return terms, defined(terms.sum(axis=0) + (rest + barrier if is_guide else rest))

    def _guide(self, rows: Array, z: Array) -> Array:
        return self._terms_and_log(rows, z, is_guide=True)[1]

    def _with_slopes(self, rows: Array, z: Array, *, is_guide: bool) -> Array:
        mapped = self.full.mapped(z[:, :, None], slopes=True)
        parts, finish = self.full.graph.shared_programs[1].begin(*self._inputs(rows, mapped))
        offsets, slopes, rest, barrier = self._split(parts, mapped, z.shape[1])
        found = self._integrals(offsets, slopes[self._order], RULES[self._level], with_slopes=True)
        ones = np.ones(z.shape[1])
        *by_block, by_value = finish(
            np.vstack([found.by_offset, found.by_slope[self._place], ones, is_guide * ones])[..., None]
        )
        gradient = (block.slope * part + block.jacobian_slope for part, block in zip(by_block, mapped, strict=True))
        log = defined(found.log.sum(axis=0) + (rest + barrier if is_guide else rest))
        return np.vstack([log, by_value[:, 0] * ones, *(part[..., 0] for part in gradient)])

    def _drawn(self, rows: Array, z: Array, rng: np.random.Generator) -> Array:
        own = self._integrals.draw(*self._linear(rows, z), rng)[self._place]
        return np.vstack([self.full.natural(z[:, :, None])[:, :, 0], own])

    def _holding(self, held: Array) -> Callable[[Array, Array], Array]:
        integrals = self._integrals.holding(held[self._order])
        return lambda rows, z: integrals(*self._linear(rows, z))[self._place]
