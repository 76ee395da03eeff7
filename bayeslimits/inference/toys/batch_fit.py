"""Intervals for thousands of toys, through one graph and on one set of nodes.

The typical toy, which has the median counts, gets a Laplace approximation. Its Hessians take every other toy to its
own mode of the nuisances in a few Newton steps, and its proposal integrates about that mode by importance sampling, to
a few parts in a thousand. log L is computed at Chebyshev nodes in the parameter that all toys share, and interpolated.
A batch says which toys fail its own checks, and `regions` tests the others against full fits.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.errors import NoAnswerError
from bayeslimits.inference.engines.base import finished
from bayeslimits.inference.laplace.approximation import LaplaceApproximation
from bayeslimits.inference.laplace.coarse_scans import MOST_NUISANCES, marginal_scan, nominal_scan
from bayeslimits.inference.logdensity.density import Density
from bayeslimits.inference.logdensity.outputs import Output
from bayeslimits.inference.logdensity.per_bin import collapsed
from bayeslimits.inference.modes.mode_path import ModePath, feasible_start
from bayeslimits.inference.modes.newton import find_modes
from bayeslimits.inference.proposals.quick_integrals import about_modes, averaged, normal_points
from bayeslimits.inference.search.explore import explore
from bayeslimits.inference.toys.free_factors import nominal_values
from bayeslimits.inference.toys.generate import Toys
from bayeslimits.inference.toys.interval_rules import Grid, IntervalRule
from bayeslimits.models.base import Model
from bayeslimits.models.constraints import Free, Sideband
from bayeslimits.priors import Jeffreys
from bayeslimits.results.curve import chebyshev
from bayeslimits.results.curve.adaptive_fit import Exactly, Panel, Panels, lay_out
from bayeslimits.results.curve.coarse_scan import CoarseScan
from bayeslimits.results.curve.piecewise import between, coordinate, flat_curve

_DEPTH = 16.0
"""How far down log L the nodes follow each toy. What lies beyond holds about 1e-7 of a posterior."""
_DEPTH_OF_PEAKS, _DEPTH_OF_VALLEYS = 60.0, 48.0
"""A peak this far down for the typical toy is 10 standard deviations from mattering for any other. A panel that is
nearly as low throughout is a valley.
"""
_MOST_PANELS, _MOST_SPLITS, _BISECTIONS = 200, 5, 10
"""These bound the work of laying out the nodes, past which full fits are cheaper."""
_NOISE, _NOISE_IF_EXACT = 1e-3, 1e-5
"""How closely the panels follow the typical log L, with nuisances and without."""
_CELLS, _SHRUNK_CELLS, _SMALL_CELLS, _SHRINKING = 96, 8, 40, 0.8
"""The cells in a panel. A prior may be singular at the lower end, so the first few give way to ever smaller ones."""
_NEAREST = 1e-10
"""How near, in widths, the nodes come to a bound at which L vanishes."""
_LARGEST_ARRAY = 2**19
"""This bounds the memory, and so the toys that are integrated at once."""
_PULL_PROBES = 0.3, 1.5
"""The rise of log L between these distances from the typical peak, in widths, ranks the toys."""
_NEWTON_STEPS, _LONGEST_STEP, _MODE_TOLERANCE = 4, 3, 1e-5
"""The steps towards each toy's mode, and the tolerance of a proper search where they do not suffice."""
_PAIRS, _TRIAL_PAIRS = 32, 512
"""The antithetic pairs of points for each toy and node, doubled for many nuisances, and for the first trial."""
_GOOD, _TAME, _POOR = 0.3, 0.1, 0.08
"""Effective shares of the points. Below the first a toy is integrated again with more care, below the second the
typical toy rules a batch out, and below the third a toy is not trusted. They are empirical choices.
"""
_BULK, _MISFIT = 6, 0.01
"""Nodes within this fall of log L must be well integrated, and a panel at the peak may miss by the second figure."""
_SEEN, _MOST_LEANING = 8, (1.1, 1.35)
"""The data see the points' first directions. Along these, a toy's variance may pass the proposal's by this factor, or
by the second where there are more directions, whose noise alone would pass the first.
"""


def _is_tame(laplace: LaplaceApproximation, rng: np.random.Generator) -> bool:
    proposal, value = laplace.proposal, np.array([laplace.reference])
    offsets, log_density = proposal.transformed(normal_points(laplace.density.size, _TRIAL_PAIRS, rng))
    log_weights = laplace.density.log(value[None], proposal.place(value, offsets)[0]) - log_density
    return bool(averaged(log_weights)[1][0] > _TAME)


def _resolved(layout: list[Panel], coarse: CoarseScan, noise: float) -> list[Panel]:
    panels = Panels(Exactly(coarse.function, noise), layout, coarse, most_splits=_MOST_SPLITS)
    panels.resolve()
    return panels.panels


@dataclass(frozen=True)
class _Nodes:
    """Nodes in the parameter, and matrices that take values at them to a fine grid and to the panels' last terms."""

    values: Array
    edges: Array
    to_edges: Array
    to_middles: Array
    to_misfits: Array
    panel_of: Array
    is_valley: Array

    @classmethod
    def of(cls, panels: list[Panel]) -> _Nodes:
        from scipy.linalg import block_diag

        x = np.linspace(-1, 1, _CELLS + 1)
        small = (x[_SHRUNK_CELLS] + 1) * _SHRINKING ** np.arange(_SMALL_CELLS, 0, -1) - 1
        first = np.concatenate([[-1], small, x[_SHRUNK_CELLS:]])
        edges = np.unique(
            np.concatenate([between(p.left, p.right, p.anchor, x if i else first) for i, p in enumerate(panels)])
        )
        fittings = [chebyshev.fitting(panel.degree, ends=True) for panel in panels]

        def interpolation(values: Array) -> Array:
            own = np.searchsorted([panel.right for panel in panels[:-1]], values)
            blocks = []
            for i, (panel, fitting) in enumerate(zip(panels, fittings, strict=True)):
                start, stop = coordinate(np.array([panel.left, panel.right]), panel.anchor)
                places = 2 * (coordinate(values[own == i], panel.anchor) - start) / (stop - start) - 1
                blocks.append(fitting @ chebyshev.basis(np.clip(places, -1, 1), len(fitting)).T)
            return block_diag(*blocks)

        return cls(
            np.concatenate([panel.nodes for panel in panels]),
            edges,
            interpolation(edges),
            interpolation((edges[1:] + edges[:-1]) / 2),
            block_diag(*(fitting[:, -1:] for fitting in fittings)),
            np.repeat(np.arange(len(panels)), [panel.degree + 1 for panel in panels]),
            np.array([panel.degree == 1 for panel in panels]),
        )


class Unsuitable(NoAnswerError):
    """Full fits may answer this model, but a batch cannot."""


def with_one_mode(model: Model, rng: np.random.Generator) -> LaplaceApproximation:
    """The model's Laplace approximation. Raises `Unsuitable` if the search finds a second mode."""
    laplace = explore(Density(model), _DEPTH, rng)
    if len(laplace.mode_paths) > 1 or laplace.mixture:
        raise Unsuitable("its nuisances have several modes")
    return laplace


class Batch:
    """Raises `Unsuitable` for a model that it cannot hold. `care` multiplies the number of points."""

    def __init__(self, model: Model, toys: Toys, is_profile: bool, rng: np.random.Generator, care: int = 1) -> None:
        if model.forward and np.ptp(model.forward.toy_model.lengths(toys.observed), axis=1).any():
            raise Unsuitable("its data vary in length")
        if not (model.bins or model.forward or model.spectra):
            raise Unsuitable("its data are not Poisson counts")
        if model.parameter.integer:
            raise Unsuitable("its parameter is an integer")
        self._is_profile, self._rng, self._toys, self._count = is_profile, rng, toys, len(toys)
        self._care = care
        typical = self._typical_of(model, toys)
        self._free = [name for name, constraint in typical.constraints.items() if isinstance(constraint, Free)]
        plain = Density(typical, jacobian=not is_profile)
        if collapsed(plain) is not plain:
            raise Unsuitable("it is integrated bin by bin")
        if is_profile and plain.size and plain.graph.statement.barrier is not None:
            raise Unsuitable("its maximum may lie where an expected count reaches zero")
        laplace = with_one_mode(typical, rng)
        self._laplace = self._pilot(plain) if is_profile else laplace
        if plain.size and not is_profile and not _is_tame(self._laplace, rng):
            raise Unsuitable("its nuisances are too far from Gaussian")
        inputs = self._inputs_of(toys, plain)
        self._density, self._data = plain.varying(inputs)
        blank = flat_curve(model.parameter.lower, model.parameter.upper)
        self._typical = finished(self._laplace, blank, Exactly(blank))
        if laplace.coarse.landmarks.size or len(laplace.coarse.summits) > 1:
            self._nodes = _Nodes.of(self._panels_for_several_peaks())
            return
        low, high = (self._pilot(plain.with_data({k: v[..., i] for k, v in inputs.items()})) for i in self._extremes())
        self._nodes = _Nodes.of(self._panels(high, [low, self._laplace, high]))

    def _typical_of(self, model: Model, toys: Toys) -> Model:
        typical = np.median(toys.observed, axis=1)
        if model.forward:
            # The medians of a user's data need not be possible together, as when they must add up to a total.
            offsets = (toys.observed.T - typical) / (toys.observed.std(axis=1) + 1e-300)
            typical = toys.observed[:, np.square(offsets).sum(axis=1).argmin()]
        return model.with_observed(typical.tolist())

    def _inputs_of(self, toys: Toys, density: Density) -> dict[str, Array]:
        """The graph's inputs that differ between the toys, each with a trailing axis over them."""
        if forward := density.model.forward:
            return forward.toy_model.inputs(toys.observed)
        return {"observed": toys.observed} | constraint_inputs(toys, density)

    def _panels_for_several_peaks(self) -> list[Panel]:
        """Where a mean turns round, a toy may peak far from the typical one, so the nodes follow that far down."""
        coarse = self._laplace.coarse
        coarse.extend(_DEPTH_OF_PEAKS)
        for _ in range(_BISECTIONS):
            # The coarse scan leaves the inner flanks of the peaks coarse.
            past = coarse.drops > _DEPTH_OF_PEAKS
            flanks = np.flatnonzero(past[1:] != past[:-1])
            coarse.add((coarse.points[flanks] + coarse.points[flanks + 1]) / 2)
        cuts = [*self._density.model.landmarks(), *coarse.crossings(_DEPTH_OF_PEAKS)]
        layout, floor = lay_out(coarse, _DEPTH_OF_PEAKS, cuts), coarse.heights.max() - _DEPTH_OF_VALLEYS
        # Peaks lie at the edges of panels, so one that is this low at all its nodes needs only a straight line.
        valleys = [panel for panel in layout if coarse.function(panel.nodes).max() < floor]
        panels = _resolved([panel for panel in layout if panel not in valleys], coarse, _NOISE)
        if len(panels) > _MOST_PANELS:
            raise Unsuitable("its likelihood has very many peaks")
        return sorted([*panels, *(replace(p, degree=1) for p in valleys)], key=lambda panel: panel.left)

    def _pilot(self, density: Density) -> LaplaceApproximation:
        """One data set's profile likelihood, which shows how far the nodes must reach."""
        coarse, mode_paths = nominal_scan(density), [ModePath(density)] if density.size else []
        if mode_paths:
            coarse = marginal_scan(density, mode_paths, coarse, _DEPTH, profile=True)
        return LaplaceApproximation(density, coarse, mode_paths)

    def _extremes(self) -> tuple[int, int]:
        """The toys that pull the parameter furthest down and up."""
        coarse = self._laplace.coarse
        values = np.clip(coarse.centre + coarse.width * np.array(_PULL_PROBES), coarse.lower, coarse.upper)
        rises = np.zeros(self._count)
        for own in self._chunks(2, 4):
            _, heights, left = self._climbed(values, own)
            rises[own] = np.where(left.max(axis=1) < 1, np.diff(heights, axis=1)[:, 0], np.nan)
        rises = np.where(np.isfinite(rises), rises, np.median(np.nan_to_num(rises)))
        return int(rises.argmin()), int(rises.argmax())

    @staticmethod
    def _panels(guide: LaplaceApproximation, pilots: list[LaplaceApproximation]) -> list[Panel]:
        reach = [lay_out(pilot.coarse, _DEPTH) for pilot in pilots]
        ends = min(layout[0].left for layout in reach), max(layout[-1].right for layout in reach)
        coarse = guide.coarse
        if math.isinf(coarse.heights[0]) and coarse.points[0] == coarse.lower:
            ends = max(ends[0], coarse.lower + _NEAREST * min(pilot.coarse.width for pilot in pilots)), ends[1]
        layout = [p for p in lay_out(coarse, _DEPTH, guide.density.model.landmarks(), bulk=ends) if p.effort]
        return _resolved(layout, coarse, _NOISE if guide.mode_paths else _NOISE_IF_EXACT)

    def _chunks(self, nodes: int, points: int) -> list[slice]:
        step = max(1, _LARGEST_ARRAY // (nodes * points * max(self._density.size, 2)))
        return [slice(start, start + step) for start in range(0, self._count, step)]

    def _rows(self, values: Array, own: slice | Array) -> Array:
        data = self._data[:, own]
        return np.vstack([np.tile(values, data.shape[1]), np.repeat(data, len(values), axis=1)])

    def _climbed(self, values: Array, own: slice) -> tuple[Array, Array, Array]:
        """Near-modes (size, toys, nodes) by steps with the typical toy's Hessians, their heights, and what is left."""
        rows, size = self._rows(values, own), self._density.size
        shape = (size, rows.shape[1] // len(values), len(values))
        if not size:
            heights = self._density.log(rows, np.empty((0, 1, 1))).reshape(shape[1:])
            return np.empty(shape), heights, np.zeros(shape[1:])
        modes = self._laplace.mode_paths[0].at(values)
        covariances, z = np.linalg.inv(modes.precision), np.broadcast_to(modes.z[:, None], shape)
        with np.errstate(all="ignore"):
            for _ in range(_NEWTON_STEPS):
                heights, gradient = self._density.gradient(rows, z.reshape(size, -1, 1))
                gradient = np.nan_to_num(gradient).reshape(shape).clip(-1e50, 1e50)
                step = (covariances @ gradient.transpose(2, 0, 1)).transpose(1, 2, 0)
                z = z + step / np.maximum(1, np.abs(step).max(axis=0) / _LONGEST_STEP)
        return z, heights.reshape(shape[1:]), (step * gradient).sum(axis=0)

    def _log_likelihoods(self, own: slice) -> tuple[Array, Array]:
        """log L (toys, nodes), and whether each toy's can be trusted."""
        values, density = self._nodes.values, self._density
        z, heights, left = self._climbed(values, own)
        if not density.size:
            return heights, np.ones(len(heights), dtype=bool)
        pairs, log_l, shares = self._pairs, heights.copy(), np.zeros(heights.shape)
        if not self._is_profile:
            log_l, shares = self._sampled(self._rows(values, own), z)
            shares[left > 1] = 0
        # A node whose mode was missed may be higher than it looks.
        with np.errstate(invalid="ignore"):
            matters = ~(heights + left < heights.max(axis=1, keepdims=True) - 1.5 * _DEPTH)
        doubtful = matters & (shares < _GOOD)
        if density.size <= MOST_NUISANCES and not self._is_profile:
            # The two routes err differently, which would put a step in the curve. Here one route for all is cheap.
            doubtful = matters & doubtful.any(axis=1, keepdims=True)
        if (redo := np.flatnonzero(doubtful.ravel())).size:
            rows = self._rows(values, own)[:, redo]
            typical = self._laplace.mode_paths[0].at(values).z[:, redo % len(values)]
            starts = np.stack([z.reshape(density.size, -1)[:, redo], typical], 2)
            modes = find_modes(density, rows, feasible_start(density, rows, starts), tolerance=_MODE_TOLERANCE)
            redone = (modes.value, modes.converged)
            if not self._is_profile:
                redone = about_modes(density, rows, modes, normal_points(density.size, 4 * pairs, self._rng))
            log_l.ravel()[redo], shares.ravel()[redo] = redone
        matters = log_l > log_l.max(axis=1, keepdims=True) - _BULK
        return log_l, ~(matters & (shares < _POOR)).any(axis=1)

    def _sampled(self, rows: Array, z: Array) -> tuple[Array, Array]:
        """log L and the effective share of the points, from the typical toy's proposal about each near-mode.

        A toy with fewer counts confines its nuisances less. The points then miss its tails while their weights
        still look even, so the share is set to zero wherever the weights lean outwards.
        """
        size, proposal = self._density.size, self._laplace.proposal
        normal = normal_points(size, self._pairs, self._rng)
        offsets, log_density = proposal.transformed(normal)
        steps, log_volumes = proposal.steps(self._nodes.values, offsets)
        points = (z[..., None] + steps[:, None]).reshape(size, -1, normal.shape[1])
        log_weights = self._density.log(rows, points).reshape(*z.shape[1:], -1) - log_density + log_volumes
        log_l, shares = averaged(log_weights)
        squares = normal[:_SEEN] ** 2
        with np.errstate(invalid="ignore"):
            leaning = np.exp(log_weights - log_l[..., None]) @ (squares / squares.sum(axis=1, keepdims=True)).T
        return log_l, np.where(leaning.max(axis=-1) > _MOST_LEANING[size > _SEEN], 0.0, shares)

    @property
    def _pairs(self) -> int:
        return self._care * _PAIRS * (1 if self._density.size <= MOST_NUISANCES else 2)

    def _with_own_prior(self, prior: Jeffreys, own: slice, at_edges: Array, at_middles: Array) -> tuple[Array, ...]:
        """A prior from the information follows each toy's measurements of the nuisances, unlike the grid's."""
        density, edges = self._laplace.density.full, self._nodes.edges
        toys, stated = self._toys[own], nominal_values(density.model)
        each = nominal_of(toys, density)
        if self._free:
            rows = [density.names.index(name) for name in self._free]
            models = map(density.model.with_observed, toys.observed.T.tolist())
            each[rows] = np.hstack([nominal_values(model)[rows] for model in models])
        nominal = np.hstack([stated, each])
        values = np.append(edges, (edges[1:] + edges[:-1]) / 2)
        (information,) = density.evaluate(Output.INFORMATION, values[None], nominal[:, None])
        with np.errstate(all="ignore"):
            change = np.log(information[:, 1:] / information[:, :1]).T / 2
        change[:, 0] = np.where(np.isfinite(change[:, 0]), change[:, 0], change[:, len(edges)])
        held = np.isfinite(change).all(axis=1) & (not prior.marginal)
        change = np.nan_to_num(change, posinf=0, neginf=0)
        return at_edges + change[:, : len(edges)], at_middles + change[:, len(edges) :], held

    def _curves(self) -> Iterator[tuple[slice, Array, Array]]:
        """Some toys at a time: their log L at the nodes, peaking at zero, and whether it is resolved and trusted."""
        nodes = self._nodes
        for own in self._chunks(len(nodes.values), 2 * self._pairs):
            log_l, sound = self._log_likelihoods(own)
            sound &= (np.isfinite(log_l) | nodes.is_valley[nodes.panel_of]).all(axis=1)
            log_l = np.nan_to_num(log_l - np.maximum(log_l.max(axis=1, keepdims=True), -1e300), neginf=-1e3)
            highest = np.maximum.reduceat(log_l, np.flatnonzero(np.diff(nodes.panel_of, prepend=-1)), axis=1)
            # Far down, a panel may miss by much, but not by so much that it could rise as a peak.
            misfits = np.abs(log_l @ nodes.to_misfits)
            resolved = misfits < _MISFIT * np.exp(np.minimum(-highest / 2 - misfits, 50))
            yield own, log_l, sound & np.where(nodes.is_valley, highest < -_DEPTH, resolved).all(axis=1)

    def integrated(self) -> Array:
        """Whether each toy passes the batch's own checks."""
        return np.concatenate([sound for _, _, sound in self._curves()])

    def read(self, rules: list[IntervalRule]) -> tuple[Array, Array]:
        """The ends (rules, 2, toys) of each toy's intervals, and whether they can be trusted."""
        nodes, parameter = self._nodes, self._density.model.parameter
        ends, sound = np.empty((len(rules), 2, self._count)), np.empty(self._count, dtype=bool)
        grid = Grid(nodes.edges, parameter, self._typical)
        for own, log_l, integrated in self._curves():
            sound[own] = integrated
            for i, rule in enumerate(rules):
                at_edges, at_middles = log_l @ nodes.to_edges, log_l @ nodes.to_middles
                if isinstance(rule.prior, Jeffreys) and (self._toys.auxiliary or self._free):
                    at_edges, at_middles, held = self._with_own_prior(rule.prior, own, at_edges, at_middles)
                    sound[own] &= held
                ends[i, 0, own], ends[i, 1, own], held = rule.of_grid(grid, at_edges, at_middles)
                sound[own] &= held
        return ends, sound


def nominal_of(toys: Toys, density: Density) -> Array:
    """The nuisances' stated values (nuisances, toys) as each toy's experimenter would have them."""
    stated = density.model.constraints
    nominal = np.repeat(density.nominal[:, None], len(toys), axis=1)
    for name, measured in toys.auxiliary.items():
        constraint = stated[name]
        values = measured / constraint.tau if isinstance(constraint, Sideband) else measured
        nominal[density.names.index(name)] = np.clip(values, constraint.lower, constraint.upper)
    return nominal


def constraint_inputs(toys: Toys, density: Density) -> dict[str, Array]:
    """The arguments of each family of constraints in which some measurement was redrawn."""
    stated, statement, inputs = density.model.constraints, density.graph.statement, {}
    for variable, names in statement.names.items():
        if toys.auxiliary.keys() & set(names):
            arguments = inputs[variable.name.removesuffix("_nuisances")] = np.empty((2, len(names), len(toys)))
            for i, name in enumerate(names):
                arguments[0, i], arguments[1, i] = stated[name].arguments(toys.auxiliary.get(name))
    return inputs
