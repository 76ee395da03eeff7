"""The joint source of a likelihood whose model is at hand: it gives joint draws and the Fisher information.

For draws, the parameter comes from the posterior of the fitted curve L, and the nuisances z from a proposal q about
their mode at that value. Each point has the importance weight p(data, z | parameter) / (q(z) L(parameter)). The mean
weight is constant only if the curve is right, so the draws also put the curve to a test.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.errors import NotApplicableError
from bayeslimits.inference.engines.fisher import marginal_information
from bayeslimits.inference.laplace.approximation import LaplaceApproximation
from bayeslimits.inference.logdensity.outputs import Output
from bayeslimits.inference.proposals.quick_integrals import averaged
from bayeslimits.inference.proposals.single_mode import Sampler
from bayeslimits.inference.search.lost_peaks import require_no_lost_peak
from bayeslimits.inference.toys.free_factors import nominal_values
from bayeslimits.parallel.threads import one_blas_thread
from bayeslimits.priors import Prior
from bayeslimits.results.curve.coarse_scan import BULK, Span
from bayeslimits.results.draws import EXPECTED, MOST_EXPECTED, NUISANCES, Candidates, variable_name
from bayeslimits.results.posterior import Posterior, numerics_of

_KNOTS = (13, 49, 193)
"""The numbers of values of the parameter at which a sampler may be set up, in the order in which they are tried."""
_TRIAL_POINTS, _STRETCHES = 768, 8
"""A sampler is tried on this many points, and judged by its effective share in the worst of so many stretches."""
_GOOD_SHARE, _POOR_SHARE, _LEAST_GAIN = 0.3, 0.05, 1.3
"""The search ends at a good share, or at one that is not poor and gains less than this factor: empirical choices."""
_IN_THE_TAIL, _CHECKED = 4.0, (0.001, 0.5, 0.999)
"""If a prior puts the median this far down log L, the range between these quantiles is searched for lost peaks too."""
_AFFORDABLE = 2e6
"""The most numbers that one draw may compute."""
_PROBES = -0.3, 0.1, 0.7
"""Where the information is tried, in widths from the peak. They are uneven, so that no symmetry makes all zero."""
_OUTERMOST = 3e-4
"""The probability beyond the outermost knots, past which a few thousand draws hold about one."""


@dataclass(frozen=True)
class FittedModel:
    laplace: LaplaceApproximation
    _plans: dict[Prior, tuple[Sampler, int]] = field(default_factory=dict, init=False, compare=False)

    def log_information(self, *, marginal: bool) -> Callable[[Array], Array]:
        """log I(parameter), with the nuisances integrated out if `marginal`, and otherwise at their nominal values."""
        density = self.laplace.density.full
        if marginal and density.size:
            return self._marginal_information
        if density.model.forward and density.graph.statement.fisher is None:
            return self._simulated_information
        model, nominal = density.model, density.nominal[:, None, None]
        if model.floating:
            nominal = nominal_values(model, density.names)[:, :, None]
        density = density.with_data({name: nominal_values(*own)[:, 0] for name, own in density.graph.sources.items()})

        def log_information(values: Array) -> Array:
            (information,) = density.evaluate(Output.INFORMATION, values[None], nominal)
            with np.errstate(all="ignore"):
                return np.log(np.broadcast_to(information, (len(values), 1))[:, 0])

        coarse = self.laplace.coarse
        probes = np.clip(coarse.centre + coarse.width * np.array(_PROBES), coarse.lower, coarse.upper)
        if not (log_information(probes) > -np.inf).any():
            raise NotApplicableError(
                "there is no jeffreys prior: with the nuisances at their nominal values the data do not depend on "
                "the parameter"
            )
        return log_information

    @cached_property
    def _simulated_information(self) -> Callable[[Array], Array]:
        """For a user's model whose data have no formula for it. A nuisance with a flat prior takes its fitted value."""
        from bayeslimits.inference.logdensity.user_model.information import simulated_information

        laplace, coarse, model = self.laplace, self.laplace.coarse, self.laplace.density.model
        forward, held = model.forward, dict[str, float]()
        try:
            forward.require_toys()
            if model.parameter.integer:
                raise NotApplicableError("an integer has no slope")
            if forward.undrawable:
                values = np.array([coarse.centre])
                found = self.namer(values, laplace.mode_paths[0].at(values).z, np.random.default_rng(0))(np.arange(1))
                for name in forward.undrawable:
                    held |= zip(forward.names[name].flat, found[variable_name(name)].ravel().tolist(), strict=True)
            points = coarse.points[coarse.drops < BULK]
            first, last = max(points[0] - coarse.width, coarse.lower), min(points[-1] + coarse.width, coarse.upper)
            return simulated_information(forward, (coarse.lower, coarse.upper), (first, last), tuple(held.items()))
        except NotApplicableError as error:
            raise NotApplicableError(
                "the Fisher information is known only for Poisson, normal and binomial data without potentials on the "
                f"parameter, and otherwise comes from toys, but {error}"
            ) from None

    @cached_property
    def _marginal_information(self) -> Callable[[Array], Array]:
        return marginal_information(self.laplace)

    def joint_points(self, posterior: Posterior, number: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        """Values of the parameter, standardised nuisances (size, values) and log-weights."""
        if self.laplace.density.size:
            return self._placed(posterior, self._plan(posterior), rng.random(number), rng)
        values, z = numerics_of(posterior).rough_quantile(rng.random(number)), np.empty((0, number))
        return values, z, self._log_weights(posterior, values, z, 0.0)

    def candidates(self, posterior: Posterior, number: int, rng: np.random.Generator) -> Candidates | None:
        values, z, log_weights = self.joint_points(posterior, number, rng)
        return Candidates(values, log_weights, self.namer(values, z, rng))

    def require_every_peak(self, posterior: Posterior, rng: np.random.Generator) -> None:
        """Refuses if annealing from the priors, which knows nothing of the fit, finds a peak that the fit lacks."""
        laplace = self.laplace
        if not laplace.can_have_several_peaks:
            return
        log_l, by_chains = posterior.likelihood.curve, posterior.likelihood.diagnostics.uses_chains
        with one_blas_thread(), np.errstate(all="ignore"):
            require_no_lost_peak(laplace, rng, log_l=log_l, by_chains=by_chains)
            lower, centre, upper = numerics_of(posterior).rough_quantile(np.array(_CHECKED))
            if lower < upper and posterior.likelihood.log(centre) < -_IN_THE_TAIL:
                span = Span(lower, upper, centre, (upper - lower) / 6)
                require_no_lost_peak(laplace, rng, span, log_l=log_l, by_chains=by_chains)

    def namer(self, values: Array, z: Array, rng: np.random.Generator) -> Callable[[Array], dict[str, Array]]:
        """A function from positions among these points to the nuisances there, by name and in their own units."""
        density = self.laplace.density.full

        def nuisances(chosen: Array) -> dict[str, Array]:
            natural = self.laplace.density.all_natural(values[chosen], z[:, chosen], rng)[:, :, None]
            found, model = {}, density.model
            if model.floating:
                rows = dict(zip(density.names, natural[:, :, 0], strict=True))
                found[NUISANCES] = np.array([rows[name] for name in model.constraints]).T
            elif density.size:
                arrays = density.evaluate(Output.NATURAL, values[None, chosen], natural)
                for block, array in zip(density.graph.blocks, arrays, strict=True):
                    for name, own in block.by_variable(array).items():
                        found[variable_name(name)] = np.moveaxis(own[..., 0], -1, 0)
            if 0 < len(model.bins) <= MOST_EXPECTED:
                (expected,) = density.evaluate(Output.EXPECTED, values[None, chosen], natural)
                found[EXPECTED] = np.broadcast_to(expected[:, :, 0].T, (len(chosen), len(model.bins)))
            return found

        return nuisances

    def _placed(
        self, posterior: Posterior, plan: tuple[Sampler, int], probabilities: Array, rng: np.random.Generator
    ) -> tuple[Array, Array, Array]:
        sampler, knots = plan[0], np.unique(numerics_of(posterior).rough_quantile(_spread_to_tails(plan[1])))
        # The coarse scan has resolved every peak, even one too light to get a knot.
        coarse = self.laplace.coarse
        knots = np.union1d(knots, coarse.points[coarse.drops < 2 * BULK]) if coarse.has_several_peaks else knots
        values = numerics_of(posterior).rough_quantile(probabilities)
        offsets, log_density = sampler.transformed(rng.standard_normal((sampler.size, len(values))))
        z, log_factor = sampler.place_each(values, offsets, knots)
        return values, z, self._log_weights(posterior, values, z, log_factor - log_density)

    def _log_weights(self, posterior: Posterior, values: Array, z: Array, log_factor: Array | float) -> Array:
        log_joint = self.laplace.density.log(values[None], z[:, :, None])[:, 0]
        with np.errstate(invalid="ignore"):
            log_weights = log_joint + log_factor - posterior.likelihood.curve(values)
        return np.where(np.isfinite(log_weights), log_weights, -np.inf)

    def _plan(self, posterior: Posterior) -> tuple[Sampler, int]:
        """A sampler, and at how many values it is set up.

        Large counts make the nuisances' mode narrow beside its movement from one of those values to the next.
        """
        if posterior.prior not in self._plans:
            laplace, shares = self.laplace, dict[tuple[Sampler, int], float]()
            plans = [(laplace.sampler, knots) for knots in _KNOTS]
            if not laplace.stiff and (recentred := laplace.recentred()) and recentred.sampler.cost < _AFFORDABLE:
                plans.insert(1, (recentred.sampler, _KNOTS[1]))
            for plan in plans:
                trial = np.random.default_rng(0)
                with np.errstate(all="ignore"):
                    *_, weights = self._placed(posterior, plan, _spread_to_tails(_TRIAL_POINTS), trial)
                # The worst stretch counts, since a light peak that is badly served would go missing from the draws.
                share = float(averaged(weights.reshape(_STRETCHES, -1))[1].min())
                # More knots that gain little show that the sampler itself is the limit.
                is_stalled = share > _POOR_SHARE and share < _LEAST_GAIN * max(shares.values(), default=0)
                shares[plan] = share
                if share > _GOOD_SHARE or is_stalled:
                    break
            self._plans[posterior.prior] = max(shares, key=shares.__getitem__)
        return self._plans[posterior.prior]


def _spread_to_tails(count: int) -> Array:
    """Rising probabilities that crowd towards both ends."""
    return np.clip((1 - np.cos(np.linspace(0, np.pi, count))) / 2, _OUTERMOST, 1 - _OUTERMOST)
