"""The backing of a likelihood whose model is at hand."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeslimits.errors import NotApplicableError
from bayeslimits.inference.draws import EXPECTED, NUISANCES, Candidates
from bayeslimits.inference.posterior import Posterior
from bayeslimits.inference.terrain import Terrain
from bayeslimits.models.counting import Counting
from bayeslimits.values import Array

_KNOTS = np.array([0, 0.003, 0.02, 0.07, 0.16, 0.3, 0.5, 0.7, 0.84, 0.93, 0.98, 0.997, 1])


@dataclass(frozen=True)
class Live:
    terrain: Terrain

    def log_information(self, *, marginal: bool) -> Callable[[Array], Array]:
        density = self.terrain.density.full
        if marginal and density.size:
            return self._marginal_information
        nominal = density.nominal[:, None, None]
        if isinstance(density.model, Counting):
            from bayeslimits.inference.free_factors import nominal_values

            nominal = nominal_values(density.model)[:, :, None]

        def log_information(values: Array) -> Array:
            (information,) = density.evaluate("information", values[None], nominal)
            with np.errstate(all="ignore"):
                return np.log(np.broadcast_to(information, (len(values), 1))[:, 0])

        survey = self.terrain.survey
        probes = np.clip(survey.centre + survey.width * np.array([-0.3, 0.1, 0.7]), survey.lower, survey.upper)
        if not (log_information(probes) > -np.inf).any():
            raise NotApplicableError(
                "there is no jeffreys prior: with the nuisances at their nominal values the data do not depend on "
                "the parameter"
            )
        return log_information

    @cached_property
    def _marginal_information(self) -> Callable[[Array], Array]:
        from bayeslimits.inference.information import marginal_information

        return marginal_information(self.terrain)

    def joint_points(self, posterior: Posterior, number: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        """Values of the parameter, standardised nuisances (size, values) and log-weights.

        The values come from the curve's posterior and are weighed afresh by the model, which puts the curve to a test.
        """
        values = posterior.rough_quantile(rng.random(number))
        z, log_factor = self._from_proposal(values, rng)
        log_joint = self.terrain.density.log(values[None], z[:, :, None])[:, 0]
        with np.errstate(invalid="ignore"):
            log_weights = log_joint + log_factor - posterior.likelihood.curve(values)
        return values, z, np.where(np.isfinite(log_weights), log_weights, -np.inf)

    def candidates(self, posterior: Posterior, number: int, rng: np.random.Generator) -> Candidates | None:
        values, z, log_weights = self.joint_points(posterior, number, rng)
        return Candidates(values, log_weights, self.namer(values, z, rng))

    def namer(self, values: Array, z: Array, rng: np.random.Generator) -> Callable[[Array], dict[str, Array]]:
        """A function from positions among these points to the nuisances there, by name and in their own units."""
        density = self.terrain.density.full

        def nuisances(chosen: Array) -> dict[str, Array]:
            natural = density.natural(self.terrain.density.expanded(values[chosen], z[:, chosen], rng)[:, :, None])
            if isinstance(model := density.model, Counting):
                (expected,) = density.evaluate("expected", values[None, chosen], natural)
                rows = dict(zip(density.names, natural[:, :, 0], strict=True))
                ordered = {NUISANCES: np.array([rows[n.name] for n in model.floating]).T} if rows else {}
                return ordered | {EXPECTED: np.broadcast_to(expected[:, :, 0].T, (len(chosen), len(model.bins)))}
            arrays = density.evaluate("natural", values[None, chosen], natural)
            names = [block.variable.name for block in density.graph.blocks]
            return {name: np.moveaxis(array[..., 0], -1, 0) for name, array in zip(names, arrays, strict=True)}

        return nuisances

    def _from_proposal(self, values: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        size = self.terrain.density.size
        if not size:
            return np.empty((0, len(values))), np.zeros(len(values))
        proposal, survey = self.terrain.sampler, self.terrain.survey
        knots = np.quantile(values, _KNOTS, method="nearest")
        if self.terrain.mixture or survey.has_several_peaks:
            # The modes need not move smoothly, so no draw should lie far from a knot.
            knots = np.quantile(values, np.linspace(0, 1, 4 * len(_KNOTS)), method="nearest")
        offsets, log_density = proposal.bent(rng.standard_normal((proposal.size, len(values))))
        z, log_factor = proposal.place_each(values, offsets, np.unique(knots))
        return z, log_factor - log_density
