"""Batches of toys that are lists of events, through the one graph of their `ToyForm`."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.logdensity.density import Density
from bayeslimits.inference.logdensity.outputs import Output
from bayeslimits.inference.modes.mode_path import feasible_start
from bayeslimits.inference.modes.newton import Modes, find_modes
from bayeslimits.inference.proposals.quick_integrals import about_modes, normal_points
from bayeslimits.inference.toys.batch_fit import Batch, Unsuitable, constraint_inputs, nominal_of
from bayeslimits.inference.toys.free_factors import nominal_values
from bayeslimits.inference.toys.generate import SpectrumSimulator, Toys
from bayeslimits.models.base import Model
from bayeslimits.models.spectra.description import Unbinned
from bayeslimits.models.spectra.forms import ToyForm
from bayeslimits.priors import Jeffreys

_MOST_NUISANCES = 60
"""With more, a full fit of only the nuisances that a toy needs is as quick."""
_KNOTS, _LONGEST_STEP = (0.05, 0.5, 0.85), 2.0
"""Each toy's modes are found at these quantiles of the nodes. One step of up to so many widths leads to the rest."""
_PAIRS, _SECOND_TRY = 32, 8
"""The antithetic pairs of points at each node, and their factor on a second try. All nodes share them, so most of their
error cancels in a limit."""
_BULK, _LEAST_SHARE = 6, 0.15
"""A toy is trusted if, wherever its log L is within the first of its peak, this share of the points is effective."""
_PRIOR_PLACES = 16
"""The values of the parameter at which each toy's Jeffreys prior is compared with the typical one."""


class SpectrumBatch(Batch):
    """A `Batch` for a model with spectra."""

    def _typical_of(self, model: Unbinned, toys: Toys) -> Model:  # type: ignore[override]
        features = SpectrumSimulator(model).features(toys.observed)
        offsets = (features.T - np.median(features, axis=1)) / (features.std(axis=1) + 1e-300)
        self._form, self._layouts = ToyForm.of(model, toys.observed, int((offsets**2).sum(axis=1).argmin()))
        if len(self._form.floating) > _MOST_NUISANCES:
            raise Unsuitable("its partitions have very many nuisances")
        return self._form

    def _inputs_of(self, toys: Toys, density: Density) -> dict[str, Array]:
        self._toys = Toys(toys.observed, self._form.auxiliary(toys.auxiliary))
        self._inputs = self._form.inputs(toys.observed, self._layouts, toys.auxiliary)
        self._inputs |= constraint_inputs(self._toys, density)
        return self._inputs

    @property
    def _pairs(self) -> int:
        return self._care * _PAIRS

    def _log_likelihoods(self, own: slice) -> tuple[Array, Array]:
        """With few events, toys confine their nuisances very differently. So each has Hessians of its own."""
        values, density = self._nodes.values, self._density
        if not density.size or self._is_profile:
            return super()._log_likelihoods(own)
        knots = np.unique(np.quantile(values, _KNOTS, method="nearest"))
        rows, typical = self._rows(knots, own), self._laplace.mode_paths[0].at(knots).z
        number = rows.shape[1] // len(knots)
        modes = find_modes(density, rows, feasible_start(density, rows, np.tile(typical, number)[..., None]))
        weights = np.array([np.interp(values, knots, one) for one in np.eye(len(knots))])
        z = (modes.z.reshape(density.size, number, -1) @ weights).reshape(density.size, -1)
        precision = np.einsum("tkij,kn->tnij", modes.precision.reshape(number, len(knots), density.size, -1), weights)
        precision, rows = precision.reshape(-1, density.size, density.size), self._rows(values, own)
        heights, gradient = density.gradient(rows, z[..., None])
        gradient = np.nan_to_num(gradient).clip(-1e50, 1e50).transpose(1, 0, 2)
        step = np.linalg.solve(precision, gradient)
        distances = np.sqrt((step * gradient).sum(axis=(1, 2)))
        near = Modes(
            z + step[..., 0].T / np.maximum(distances / _LONGEST_STEP, 1),
            heights[:, 0],
            precision,
            distances < _LONGEST_STEP,
        )
        log_l, sound = np.empty((number, len(values))), np.zeros(number, dtype=bool)
        # One point far out in a long tail can spoil a small sample, so the toys that fail get a larger one.
        for pairs in (self._pairs, _SECOND_TRY * self._pairs):
            if (left := np.repeat(~sound, len(values))).any():
                found = about_modes(density, rows[:, left], near[left], normal_points(density.size, pairs, self._rng))
                log_l[~sound], shares = (own.reshape(-1, len(values)) for own in found)
                matters = log_l[~sound] > log_l[~sound].max(axis=1, keepdims=True) - _BULK
                sound[~sound] = ~(matters & ~(shares > _LEAST_SHARE)).any(axis=1)
        return log_l, sound

    def _with_own_prior(self, prior: Jeffreys, own: slice, at_edges: Array, at_middles: Array) -> tuple[Array, ...]:
        """Each toy's free nuisances are those at the peak of its likelihood. The prior's change with them is smooth."""
        from scipy.interpolate import CubicSpline

        density, edges = self._laplace.density.full, self._nodes.edges
        each = nominal_of(self._toys[own], density)
        if free := [density.names.index(name) for name in self._free]:
            peaks, profile = edges[at_edges.argmax(axis=1)], self._profile
            start = profile.standardised(density.natural(self._laplace.mode_paths[0].at(edges[:1]).z[..., None]))
            z = find_modes(profile, np.vstack([peaks, self._data[:, own]]), np.repeat(start[..., 0], len(peaks), 1)).z
            each[free] = profile.natural(z[..., None])[free, :, 0]
        places = np.unique(np.rint(np.linspace(1, len(edges) - 1, _PRIOR_PLACES)).astype(int))

        def log_prior(nominal: Array) -> Array:
            (information,) = density.evaluate(Output.INFORMATION, edges[None, places], nominal[:, None, None])
            return np.log(information[:, 0]) / 2

        changes = np.array([log_prior(nominal) for nominal in each.T]) - log_prior(self._stated)
        held = np.isfinite(changes).all(axis=1) & (not prior.marginal)
        halves = CubicSpline(places, np.nan_to_num(changes, posinf=0, neginf=0), axis=1)(
            np.arange(0, len(edges) - 0.9, 0.5)
        )
        return at_edges + halves[:, ::2], at_middles + halves[:, 1::2], held

    @cached_property
    def _stated(self) -> Array:
        """The nuisances that the typical toy's prior was made with."""
        return nominal_values(self._form, self._laplace.density.full.names)[:, 0]

    @cached_property
    def _profile(self) -> Density:
        density = Density(self._form, jacobian=False)
        return density.varying({name: own[..., :1] for name, own in self._inputs.items()})[0]
