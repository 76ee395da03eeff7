"""The log-density over standardised nuisances, for many values of the parameter and many data sets at once.

Each nuisance x is written as a function of a coordinate z that has no bounds, and in which its prior is near a unit
normal. The density is then log p(data | parameter, x(z)) + log p(x(z)) + log |dx/dz|, and its integral over z is the
likelihood of the parameter.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.logdensity.outputs import Output
from bayeslimits.inference.logdensity.unconstrain import Mapped, Standardiser
from bayeslimits.models.base import Model
from bayeslimits.models.constraints import Free, LogNormal, Normal, Sideband

if TYPE_CHECKING:
    from bayeslimits.inference.logdensity.backend.program import Program
    from bayeslimits.inference.logdensity.extract import Graph

_CHUNK = 60_000
"""The numbers in the widest array of one call: enough to hide Python's overhead, few enough for the cache."""
_FEWEST_POINTS, _FEWEST_IF_LARGE, _LARGE, _MOST_POINTS = 128, 16, 500, 16384
"""Bounds on the points in one call, with a lower one from `_LARGE` nuisances on: an empirical choice."""
_LARGEST_ARRAY = 2**20
"""The points in one call are fewer than that if an array would otherwise hold more numbers than this."""
_EACH_OWN_STEP = 4000
"""The work of one step in a user's graph, as measured on models of many scalars. Its slopes are guarded too."""
_EACH_STEP, _EACH_NUISANCE = 1000, 8
"""The work of starting one step in Python, and of standardising one nuisance, in numbers computed."""
_STRETCH, _WIDEST = 1e4, 1e60
"""The factor by which a nuisance's unit is widened, and the unit past which no data can need that."""
_PROBES, _OFF_CENTRE = 4, 0.1
"""A barrier is looked for at so many points, this far from the nominal one."""
_MOST_STEPS, _BRACKET, _TOLERANCE = 200, 1e6, 1e-5
"""For inverting x(z): enough steps to bisect the whole bracket, and a tolerance that suits a starting point."""


class LogDensity(Protocol):
    """A function of `z`, shape (size, rows, points). Each column of `rows` is a parameter value and any data for it."""

    size: int
    kinked: bool
    """Whether the gradient may jump, so that a mode search has to look further than the local curvature."""
    creased: bool
    """Whether it is smooth but for creases, so that its curvature has to be averaged over a good part of a width."""

    def log(self, rows: Array, z: Array) -> Array:
        """The log-density, shape (rows, points); minus infinity where it is undefined."""

    def guide(self, rows: Array, z: Array) -> Array:
        """The same with a barrier at any walls, for mode searches."""

    def gradient(self, rows: Array, z: Array) -> tuple[Array, Array]:
        """The guide and its gradient."""


class Density:
    """A model's `LogDensity`. Without `jacobian`, its maximum is the profile likelihood."""

    def __init__(self, model: Model, *, jacobian: bool = True) -> None:
        if not jacobian:
            # A profile counts a sideband's events, and no prior on its background.
            sidebands = {n: own for n, own in model.constraints.items() if isinstance(own, Sideband) and own.power}
            flat = {name: replace(own, prior="flat") for name, own in sidebands.items()}
            model = model.with_constraints(flat) if flat else model
        # A profile needs the exact maximum, even on a kink.
        self.model, self.kinked = model, jacobian and model.folding.has_wild
        self.creased = jacobian and model.folding.creases
        shapes = self._shapes = self.graph.shapes(model)
        # A lognormal constraint is a Gaussian measurement of the logarithm, so its Jacobian stays in a profile.
        self._jacobian = [jacobian or isinstance(block[0], LogNormal) for block in shapes]
        self._maps = [Standardiser(block) for block in shapes]
        ends = np.cumsum([0, *map(len, shapes)])
        self._spans = [slice(*ends[i : i + 2]) for i in range(len(shapes))]
        self.size = int(ends[-1])
        self.names = tuple(name for block in self.graph.blocks for name in block.names)
        self._fixed = {name: values[..., None, None] for name, values in model.graph_inputs().items()}
        self._varying: dict[str, tuple[int, ...]] = {}
        if model.bins:
            self._fixed["observed"] = np.array(model.require_counts())[:, None, None]
        if stated := model.constraints:
            self.nominal = np.array([stated[name].nominal for name in self.names], dtype=float)
        else:
            self.nominal = self.natural(np.zeros((self.size, 1, 1))).ravel()

    @cached_property
    def graph(self) -> Graph:
        from bayeslimits.inference.logdensity.extract import graph_of

        return graph_of(self.model)

    def __copy__(self) -> Density:
        other = object.__new__(Density)
        vars(other).update(vars(self))
        return other

    def __getstate__(self) -> dict[str, Any]:
        """Another process builds the graph afresh."""
        return {name: value for name, value in vars(self).items() if name != "graph"}

    def varying(self, data: Mapping[str, Array]) -> tuple[Density, Array]:
        """A density that reads these inputs from its rows, and those rows without the parameter.

        Each array has a trailing axis over the data sets.
        """
        other = copy.copy(self)
        other._varying = {name: values.shape[:-1] for name, values in data.items()}
        other._fixed = {name: values for name, values in self._fixed.items() if name not in data}
        return other, np.concatenate([values.reshape(-1, values.shape[-1]) for values in data.values()])

    def stretched(self, index: int) -> Density | None:
        """The density with a far wider unit for one nuisance; None unless its prior leaves its scale open."""
        block = next(i for i, span in enumerate(self._spans) if index < span.stop)
        shapes, place = list(self._shapes[block]), index - self._spans[block].start
        shape = shapes[place]
        if isinstance(shape, Free):
            shape = Normal(shape.nominal, abs(shape.nominal) or 1.0, shape.lower, shape.upper)
        if not isinstance(shape, Normal) or shape.sd > min(shape.upper - shape.lower, _WIDEST):
            return None
        shapes[place] = replace(shape, sd=_STRETCH * shape.sd)
        other = copy.copy(self)
        other._shapes = [shapes if i == block else own for i, own in enumerate(self._shapes)]
        other._maps = list(map(Standardiser, other._shapes))
        return other

    def with_data(self, data: Mapping[str, Array]) -> Density:
        """The density of one other data set."""
        other = copy.copy(self)
        other._fixed = self._fixed | {name: values[..., None, None] for name, values in data.items()}
        return other

    @property
    def cost(self) -> int:
        """About how many numbers one evaluation computes."""
        return self._program(Output.LOG).work + _EACH_NUISANCE * self.size

    def widest(self, output: Output) -> int:
        """The numbers in the widest array of one of the graph's programs, for each point."""
        return max(self._program(output).widest, self.size)

    def natural(self, z: Array) -> Array:
        """The nuisances in their own units."""
        with np.errstate(all="ignore"):
            return np.concatenate([z[:0], *(mapped.values for mapped in self.mapped(z))])

    def evaluate(self, output: Output, rows: Array, natural: Array) -> list[Array]:
        """Any of the graph's programs, at nuisances in their own units."""
        return self.run(output, rows, [natural[span] for span in self._spans])

    def means(self, values: Array, z: Array, *, moving: int | None = None, trace: bool = False) -> Array:
        """The data's means in standard deviations (means, points), or with `trace` every step on the way to them.

        There is one point at each value. Only the nuisance `moving` may differ between the columns of `z`, and numbers
        that depend neither on its block nor on the parameter are left out.
        """
        # With a single point, what varies could not be told from what does not.
        count, natural = len(values) + 1, self.natural(np.hstack([z, z[:, :1]])[:, :, None])
        blocks = [
            natural[span] if moving in range(span.start, span.stop) else natural[span, :1] for span in self._spans
        ]
        results = self.run(Output.MEANS, np.append(values, values[0])[None], blocks, trace=trace)
        rows = [x.reshape(-1, count) for x in results if isinstance(x, np.ndarray) and x.shape[-2:] == (count, 1)]
        return np.concatenate([np.empty((0, count)), *rows])[:, :-1]

    @property
    def overhead(self) -> int:
        """The work of one call however few its points, in the units of `cost`."""
        return (_EACH_OWN_STEP if self.graph.statement.foreign else _EACH_STEP) * self._program(Output.LOG).steps

    def log_priors(self, rows: Array, z: Array) -> Array:
        """The log-density without the data."""
        return self._value(Output.PRIORS, rows, z)

    def log(self, rows: Array, z: Array) -> Array:
        return self._value(Output.LOG, rows, z)

    def guide(self, rows: Array, z: Array) -> Array:
        return self._value(Output.LOG if self.graph.statement.barrier is None else Output.GUIDE, rows, z)

    @property
    def has_barrier(self) -> bool:
        """Whether the guide differs from the density for these data, so that its mode is not the maximum."""
        if self.graph.statement.barrier is None:
            return False
        value = np.clip(1.0, self.model.parameter.lower, self.model.parameter.upper)
        z = _OFF_CENTRE * np.random.default_rng(0).standard_normal((self.size, 1, _PROBES))
        return bool(self.evaluate(Output.BARRIER, np.array([[value]]), self.natural(z))[0].any())

    def gradient(self, rows: Array, z: Array, *, is_guide: bool = True) -> tuple[Array, Array]:
        return self._with_gradient(Output.GRADIENT if is_guide else Output.FORCE, rows, z)[:2]

    def force(self, values: Array, z: Array) -> tuple[Array, Array, Array]:
        """For one point (size, values) at each value: the log-density, and its slopes in the parameter and in z."""
        log_density, gradient, slope = (
            part[..., 0] for part in self._with_gradient(Output.FORCE, values[None], z[..., None])
        )
        return log_density, np.where(np.isfinite(slope), slope, 0.0), np.where(np.isfinite(gradient), gradient, 0.0)

    @property
    def full(self) -> Density:
        """The density of all the nuisances, which for a `Collapsed` one is another."""
        return self

    def expanded(self, values: Array, z: Array, rng: np.random.Generator) -> Array:
        """All the nuisances that go with these points. Only a `Collapsed` density has any to add."""
        return z

    def all_natural(self, values: Array, z: Array, rng: np.random.Generator) -> Array:
        """The same in their own units."""
        return self.natural(z[:, :, None])[:, :, 0]

    def standardised(self, natural: Array) -> Array:
        """The inverse of `natural`, by Newton's method within a bracket."""
        z, lower, upper = np.zeros(natural.shape), np.full(natural.shape, -_BRACKET), np.full(natural.shape, _BRACKET)
        with np.errstate(all="ignore"):
            for _ in range(_MOST_STEPS):
                mapped = self.mapped(z, slopes=True)
                excess = np.concatenate([block.values for block in mapped]) - natural
                lower, upper = np.where(excess < 0, z, lower), np.where(excess > 0, z, upper)
                reach = 1 + np.abs(z)
                step = np.clip(np.nan_to_num(excess / np.concatenate([block.slope for block in mapped])), -reach, reach)
                z = np.where((z - step >= lower) & (z - step <= upper), z - step, (lower + upper) / 2)
                if np.abs(step).max() < _TOLERANCE:
                    break
        return z

    def _with_gradient(self, output: Output, rows: Array, z: Array) -> tuple[Array, Array, Array]:
        values, gradient, by_value = np.empty(z.shape[1:]), np.empty(z.shape), np.empty(z.shape[1:])
        with np.errstate(all="ignore"):
            for row, point in self._chunks(output, *values.shape):
                mapped = self.mapped(z[:, row, point], slopes=True)
                value, *parts = self.run(output, rows[:, row], [block.values for block in mapped])
                values[row, point] = value + self._log_jacobian(mapped)
                by_value[row, point] = parts.pop() if output is Output.FORCE else np.nan
                for span, part, block, jacobian in zip(self._spans, parts, mapped, self._jacobian, strict=True):
                    slope = block.slope * part.reshape(-1, *part.shape[-2:])
                    gradient[span, row, point] = slope + block.jacobian_slope if jacobian else slope
        return defined(values), gradient, by_value

    def _value(self, output: Output, rows: Array, z: Array) -> Array:
        values = np.empty((rows.shape[1], z.shape[2]))
        shared = z.shape[1] == 1
        with np.errstate(all="ignore"):
            for row, point in self._chunks(output, *values.shape):
                mapped = self.mapped(z[:, slice(None) if shared else row, point])
                (value,) = self.run(output, rows[:, row], [block.values for block in mapped])
                values[row, point] = value + self._log_jacobian(mapped)
        return defined(values)

    def mapped(self, z: Array, *, slopes: bool = False) -> list[Mapped]:
        """Each block of nuisances in its own units, with the Jacobian of that map. `z` may lack the last blocks."""
        blocks = zip(self._maps, self._spans, strict=True)
        return [standardise(z[span], slopes=slopes) for standardise, span in blocks if span.start < len(z)]

    def _log_jacobian(self, mapped: list[Mapped]) -> Array | float:
        return sum(block.log_jacobian for block, kept in zip(mapped, self._jacobian, strict=True) if kept)

    def _program(self, output: Output, *more: str) -> Program:
        return self.graph.program(output, (*self._varying, *self._fixed, *more))

    def run(
        self, output: Output, rows: Array, values: list[Array], *, trace: bool = False, **more: Array
    ) -> list[Array]:
        """One of the graph's programs, at each block's values in their own units, and with any `more` inputs."""
        data, start = [], 1
        for shape in self._varying.values():
            data.append(rows[start : (start := start + math.prod(shape))].reshape(*shape, -1, 1))
        blocks = (
            x.reshape(*block.start.shape, *x.shape[1:]) for x, block in zip(values, self.graph.blocks, strict=True)
        )
        program = self._program(output, *more)
        return (program.trace if trace else program)(
            rows[0][:, None], *data, *self._fixed.values(), *more.values(), *blocks
        )

    def _chunks(self, output: Output, rows: int, points: int) -> Iterator[tuple[slice, slice]]:
        fewest = _FEWEST_POINTS if self.size < _LARGE else _FEWEST_IF_LARGE
        widest = self.widest(output)
        width = min(max(_CHUNK // widest, fewest), _MOST_POINTS, max(1, _LARGEST_ARRAY // widest))
        row_step = max(1, width // max(points, 1))
        for row in range(0, rows, row_step):
            for point in range(0, points, width):
                yield slice(row, row + row_step), slice(point, point + width)


def defined(values: Array) -> Array:
    """Log-densities, with minus infinity for those that are undefined."""
    return np.where(values < np.inf, values, -np.inf)
