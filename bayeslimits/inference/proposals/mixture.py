"""An importance proposal for nuisances with several modes, a plateau or a ring: a mixture of local approximations.

Each component is Laplace's approximation to the density times a Gaussian window about an anchor. The window keeps
a component in its own place as the parameter moves, and gives it a centre where the density has no mode. A pilot
sample at each value of the parameter sets the components' weights. Where that sample finds density that the mixture
lacks, new anchors are dropped. A poor mixture costs time, and shows in the weights, but causes no bias.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.logdensity.density import LogDensity
from bayeslimits.inference.logdensity.per_bin import Integrand
from bayeslimits.inference.modes.mode_path import ModePath, feasible_start
from bayeslimits.inference.modes.newton import Modes, find_modes, joined
from bayeslimits.inference.modes.widths import probed
from bayeslimits.inference.proposals.mixture_components import TELLING, Components, Offsets, freedom_for
from bayeslimits.inference.proposals.quick_integrals import normal_points

MOST_LEADING, _MOST_ADDED, _ADDED_AT_ONCE = 12, 300, 8
"""The most nuisances in which the components may differ, and the anchors that pilots may add in all and at first."""
_GROWTH_BUDGET = 3e6
"""The numbers that one Hessian for each added anchor may compute."""
_LOG_SHARE = -16.0
"""A component with less than this share of the largest one's mass, in the log, is left out."""
_GOOD_SHARE, _GROWTH_DEPTH, _MOST_ROUNDS, _LEAST_GAIN = 0.6, 12.0, 12, 1.03
"""Anchors are added while a pilot's effective share is below this, at values where log L is within this of its peak,
for so many rounds, and while the share still grows by this factor."""
_LACKING, _NOTICEABLE, _NEW_WINDOW = 3.0, 0.01, 0.6
"""A pilot point asks for an anchor if the density there is this many times the mixture's, and it makes this much of
the weights' mean square. Its window is a little narrower than the nearest component, or than the way to that."""
_SPREAD, _EM_STEPS = 0.1, 4
"""The weights are fitted by a few EM steps. This share stays as it was, in case the pilot has misjudged one."""
_PILOT_PAIRS, _PILOT_FREEDOM = 2048, 1.2
"""A pilot has far longer tails than the mixture, so that it visits the gaps which would give that rare huge weights."""
_PILOT_WORK, _PILOT_EACH, _SMALLEST_PILOT = 2e5, 32, 512
"""A pilot computes at least so many numbers, with so many points for each component and in all."""
_SKEW = 0.3
"""The counts skew the nuisances that they narrow, so those get tails that are longer by up to this much."""
_CENTRE_TOLERANCE, _MOST_SLIDE = 0.1, 0.5
"""A component needs only a rough centre. One that has slid this share of its window starts from its anchor again."""
_SAME_CENTRE, _SAME_VOLUME = 0.7, 0.5
"""Two components repeat each other within this many standard deviations, and this much in the log of the volume."""


class _Windowed:
    """A target times a window. After the parameter, the rows hold the window's centre and then its precision."""

    def __init__(self, target: LogDensity, coordinates: Array) -> None:
        self._target, self._coordinates, self.size, self.kinked = target, coordinates, target.size, target.kinked
        self.creased = target.creased

    def _window(self, rows: Array, z: Array) -> tuple[Array, Array]:
        centre, precision = rows[1:].reshape(2, len(self._coordinates), -1, 1)
        offsets = z[self._coordinates] - centre
        return -(precision * offsets**2).sum(axis=0) / 2, -precision * offsets

    def log(self, rows: Array, z: Array) -> Array:
        return self._target.log(rows[:1], z) + self._window(rows, z)[0]

    def guide(self, rows: Array, z: Array) -> Array:
        return self._target.guide(rows[:1], z) + self._window(rows, z)[0]

    def gradient(self, rows: Array, z: Array) -> tuple[Array, Array]:
        (values, gradient), (log_window, slope) = self._target.gradient(rows[:1], z), self._window(rows, z)
        gradient[self._coordinates] += slope
        return values + log_window, gradient


@dataclass(frozen=True)
class Anchors:
    """Points `z` (size, anchors), and the `widths` (leading, anchors) of their windows."""

    z: Array
    widths: Array

    def __len__(self) -> int:
        return self.z.shape[1]

    def __getitem__(self, chosen: Array | slice) -> Anchors:
        return Anchors(self.z[:, chosen], self.widths[:, chosen])

    def __add__(self, other: Anchors) -> Anchors:
        return Anchors(np.hstack([self.z, other.z]), np.hstack([self.widths, other.widths]))


@dataclass(frozen=True)
class _Node:
    """The mixture at one value, the `centres` (size, anchors) of all the anchors there, and the highest density."""

    components: Components
    centres: Array
    highest: float
    log_mass: float
    share: float = 0.0
    lacking: Anchors | None = None


class Mixture:
    """A `Sampler` whose components differ in the `leading` nuisances. `mode_path` follows one of the components."""

    def __init__(
        self, density: Integrand, mode_path: ModePath, reference: float, leading: Array, anchors: Anchors
    ) -> None:
        self.target, self.size, self._mode_path, self._leading = density, density.size + 2, mode_path, leading
        self._order = np.concatenate([leading, np.setdiff1d(np.arange(density.size), leading)])
        self._windowed, self._anchors = _Windowed(density, leading), anchors
        self._nodes: dict[float, _Node] = {}
        self._top = -np.inf
        self._most_anchors = len(anchors) + min(int(_GROWTH_BUDGET / (density.cost * density.size)), _MOST_ADDED)
        narrowed = np.diagonal(mode_path.at(np.array([reference])).axes(self._order)[0])[len(leading) :]
        self._skews = _SKEW * np.sqrt(np.clip(1 - narrowed**2, 0, 1))
        normal = normal_points(self.size, _PILOT_PAIRS, np.random.default_rng(0))
        paired = normal[:, np.arange(2 * _PILOT_PAIRS).reshape(2, -1).T.ravel()]
        self._pilot_offsets = Offsets.of(paired, len(leading), self._skews, _PILOT_FREEDOM)

    @property
    def cost(self) -> int:
        components = max((len(node.components.weights) for node in self._nodes.values()), default=1)
        return self.target.cost + 100 + components * (6 + 3 * min(len(self._leading) + TELLING, self.target.size))

    def log_mass(self, values: Array) -> Array:
        """Estimate log L from the pilot samples, to a few percent."""
        return np.array([node.log_mass for node in self._at(values)])

    def pilot_share(self, value: float) -> float:
        return self._at(np.array([value]))[0].share

    def highest(self, values: Array) -> Array:
        return np.array([node.highest for node in self._at(values)])

    def distances(self, value: float, z: Array) -> Array:
        """Give the squared distance of each point (size, points) from the nearest component, in its widths."""
        components, points = self._at(np.array([value]))[0].components, z[self._order]
        nearest = components.distances(points).argmin(axis=0)
        squares = np.empty(len(nearest))
        for i in np.unique(nearest):
            offsets = points[:, nearest == i] - components.centres[i, :, None]
            squares[nearest == i] = np.square(np.linalg.solve(components.axes[i], offsets)).sum(axis=0)
        return squares

    def prepare(self, values: Array) -> None:
        self._at(values)

    def transformed(self, normal: Array) -> tuple[Offsets, Array]:
        """Leave the density to `place`, since it depends on the components."""
        leading = len(self._leading)
        return Offsets.of(normal, leading, self._skews, freedom_for(leading)), np.zeros(normal.shape[1])

    def place(self, values: Array, offsets: Offsets) -> tuple[Array, Array]:
        z, log_factors = zip(*(self._placed(node.components, offsets) for node in self._at(values)), strict=True)
        return np.stack(z, axis=1), np.array(log_factors)

    def place_each(self, values: Array, offsets: Offsets, knots: Array) -> tuple[Array, Array]:
        nodes, places = self._at(knots), np.interp(values, knots, np.arange(len(knots)))
        z, log_factor = np.empty((self.target.size, len(values))), np.empty(len(values))
        for knot in np.unique(np.rint(places)).astype(int):
            own = np.flatnonzero(np.rint(places) == knot)
            z[:, own], log_factor[own] = self._placed(nodes[knot].components, offsets[own])
        return z, log_factor

    def _placed(self, components: Components, offsets: Offsets) -> tuple[Array, Array]:
        points, log_density = components.drawn(offsets)
        return points[np.argsort(self._order)], -log_density

    def _at(self, values: Array) -> list[_Node]:
        if (new := np.array(sorted(set(values.tolist()) - self._nodes.keys()))).size:
            self._nodes |= dict(zip(new.tolist(), self._built(new), strict=True))
        return [self._nodes[value] for value in values.tolist()]

    def _built(self, values: Array) -> list[_Node]:
        """Add anchors until the pilots' weights are even enough, or gain nothing more."""
        main = self._mode_path.at(values)
        modes = [joined([main[i : i + 1], own]) for i, own in enumerate(self._solved(values, 0))]
        nodes, best, idle = [self._node(*pair) for pair in zip(values.tolist(), modes, strict=True)], 0.0, 0
        for _ in range(_MOST_ROUNDS):
            self._top = max(self._top, *(node.log_mass for node in nodes))
            needy = [n for n in nodes if n.share < _GOOD_SHARE and n.log_mass > self._top - _GROWTH_DEPTH]
            share = float(np.mean([min(node.share, _GOOD_SHARE) for node in nodes]))
            best, idle = max(best, share), 0 if share > _LEAST_GAIN * best else idle + 1
            first = len(self._anchors)
            if idle > 1 or not self._grow([node.lacking for node in needy if node.lacking], first):
                break
            modes = [joined(list(pair)) for pair in zip(modes, self._solved(values, first), strict=True)]
            nodes = [self._node(*pair) for pair in zip(values.tolist(), modes, strict=True)]
        return nodes

    def _grow(self, wanted: list[Anchors], count: int) -> bool:
        if wanted and count < self._most_anchors:
            new = sum(wanted[1:], wanted[0])
            self._anchors += new[packed(new, self._leading)[: min(_ADDED_AT_ONCE + count, self._most_anchors - count)]]
        return len(self._anchors) > count

    def _solved(self, values: Array, first: int) -> list[Modes]:
        """Find the windowed modes at each value, for the anchors from `first` on."""
        anchors = self._anchors[first:]
        windows = np.vstack([anchors.z[self._leading], anchors.widths**-2.0])
        rows = np.vstack([np.repeat(values, len(anchors)), np.tile(windows, len(values))])
        starts = np.hstack([self._starts(value, first) for value in values.tolist()])
        modes = find_modes(self._windowed, rows, feasible_start(self._windowed, rows, starts), None, _CENTRE_TOLERANCE)
        modes = probed(self._windowed, rows, modes, self._order, len(self._leading))
        return [modes[i * len(anchors) : (i + 1) * len(anchors)] for i in range(len(values))]

    def _starts(self, value: float, first: int) -> Array:
        """Offer each anchor itself, and its centre at the nearest known value unless that has slid away."""
        anchors = self._anchors[first:]
        warm = anchors.z.copy()
        if self._nodes:
            known = self._nodes[min(self._nodes, key=lambda other: abs(other - value))].centres[:, 1 + first :]
            count = known.shape[1]
            slides = np.abs((known - warm[:, :count])[self._leading] / anchors.widths[:, :count]).max(axis=0)
            warm[:, :count] = np.where(slides > _MOST_SLIDE, warm[:, :count], known)
        return np.stack([anchors.z, warm], axis=2)

    def _node(self, value: float, modes: Modes) -> _Node:
        log_masses = np.maximum(modes.log_mass, -1e300)
        owners = np.argsort(-log_masses, kind="stable")[: np.sum(log_masses >= log_masses.max() + _LOG_SHARE)]
        weights = np.exp((log_masses[owners] - log_masses.max()) / 2)
        centres, axes = modes.z[self._order][:, owners].T, modes[owners].axes(self._order)
        components = Components(centres, axes, weights, len(self._leading))
        distinct = _distinct(components)
        distinct = distinct[np.argsort(centres[distinct, 0])]
        peak = float(modes.value.max()), float(modes.log_mass.max())
        return self._piloted(value, _Node(components[distinct], modes.z, *peak))

    def _heights(self, value: float, points: Array) -> Array:
        return self.target.log(np.array([[value]]), points[np.argsort(self._order)][:, None])[0]

    def _piloted(self, value: float, node: _Node) -> _Node:
        """Fit the weights to a pilot sample, and note the places where that finds the mixture lacking."""
        components = node.components
        least = max(_PILOT_EACH * len(components.weights), _PILOT_WORK / self.target.cost, _SMALLEST_PILOT)
        count = min(2 ** int(np.ceil(np.log2(least))), 2 * _PILOT_PAIRS)
        points, log_density = components.drawn(self._pilot_offsets[np.arange(count)])
        distances, log_weights = components.distances(points), self._heights(value, points) - log_density
        if not np.isfinite(top := log_weights.max()):
            return node
        shares, weights = np.exp(log_weights - top), components.weights
        densities = components.densities(distances, freedom_for(components.leading))
        marginal = shares * (weights @ components.densities(distances, _PILOT_FREEDOM))
        mass, shares = shares.mean(), shares / shares.sum()
        for _ in range(_EM_STEPS):
            weights = weights * (densities @ (shares / (weights @ densities)))
        weights = (1 - _SPREAD) * weights + _SPREAD * components.weights
        excess = marginal / mass / (weights @ densities)
        wanted = np.argsort(-shares * excess)[: 4 + len(weights) // 2]
        wanted = wanted[(excess[wanted] > _LACKING) & (shares[wanted] * excess[wanted] > _NOTICEABLE)]
        components = replace(components, weights=weights)
        lacking = self._anchors_at(components, points[:, wanted]) if wanted.size else None
        log_mass, share = float(top + np.log(mass)), float(1 / (shares @ excess))
        return replace(node, components=components, log_mass=log_mass, share=share, lacking=lacking)

    def _anchors_at(self, components: Components, points: Array) -> Anchors:
        leading, nearest = components.leading, components.distances(points).argmin(axis=0)
        widths = np.linalg.norm(components.axes[nearest, :leading], axis=2).T
        offsets = np.abs(points - components.centres[nearest].T)[:leading]
        return Anchors(points[np.argsort(self._order)], _NEW_WINDOW * np.maximum(widths, offsets))


def packed(anchors: Anchors, leading: Array) -> Array:
    """Give the positions of the anchors that lie outside the windows of those before them."""
    places = anchors.z[leading]
    return _greedy(len(anchors), lambda i: np.square((places - places[:, [i]]) / anchors.widths[:, [i]]).sum(0) < 1)


def _distinct(components: Components) -> Array:
    """Give the positions of the components that do not repeat one before them."""
    distances, volumes = components.distances(components.centres.T), components.log_volumes
    repeats = (np.maximum(distances, distances.T) < _SAME_CENTRE**2) & (
        np.abs(volumes - volumes[:, None]) < _SAME_VOLUME
    )
    return _greedy(len(volumes), repeats.__getitem__)


def _greedy(count: int, displaces: Callable[[int], Array]) -> Array:
    left, kept = np.ones(count, dtype=bool), []
    while left.any():
        kept.append(first := int(left.argmax()))
        left &= ~displaces(first)
        left[first] = False
    return np.array(kept, dtype=int)
