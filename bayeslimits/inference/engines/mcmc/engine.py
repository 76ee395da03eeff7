"""The two Markov-chain engines: which models each suits, and how it starts. `run.py` then drives the chains."""

from contextlib import closing, suppress

import numpy as np

from bayeslimits._core.progress import Step
from bayeslimits.errors import BayesLimitsError, IntegrationError, NoAnswerError, NotApplicableError
from bayeslimits.inference.engines.base import Request, pilot_likelihood
from bayeslimits.inference.laplace.approximation import LaplaceApproximation
from bayeslimits.inference.modes.transport import DEPTH
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.results.posterior import numerics_of

_BODY, _TAILS = (0.005, 0.995), (1e-4, 1 - 1e-4)
"""If a posterior's body ends outside the chains' usual range, they are sent out to these tails of it."""
_MARGIN = 2.0
"""The body counts as outside if log L there is within this of the depth at which the usual range ends."""


class EnsembleEngine:
    """An `Engine` that runs hundreds of Hamiltonian chains at once, with jumps between the known modes."""

    integrates_per_bin = True

    def obstacle(self, laplace: LaplaceApproximation) -> BayesLimitsError | None:
        if (shared := _obstacle("ensemble", laplace, jumps=True)) or laplace.density.size:
            return shared
        return NotApplicableError("the ensemble engine needs nuisances; this model has none, so 'auto' is exact")

    def run(self, laplace: LaplaceApproximation, request: Request) -> Likelihood:
        # These bring in SciPy's interpolation and the process pool, which most fits do without.
        from bayeslimits.inference.engines.mcmc.hmc_adaptation import Ensemble
        from bayeslimits.inference.engines.mcmc.run import run_chains

        laplace = laplace.for_chains() or laplace
        request.accuracy.progress(Step("ensemble: tuning the chains"))
        with closing(Ensemble(laplace, request.rng, _beyond_bulk(laplace, request))) as chains:
            return run_chains(chains, laplace, request)


class NutsEngine:
    """An `Engine` that runs nutpie on the compiled PyMC model, as an independent check of the others."""

    integrates_per_bin = False

    def obstacle(self, laplace: LaplaceApproximation) -> BayesLimitsError | None:
        return _obstacle("nuts", laplace, jumps=False)

    def run(self, laplace: LaplaceApproximation, request: Request) -> Likelihood:
        from bayeslimits.inference.engines.mcmc.nuts import Nuts
        from bayeslimits.inference.engines.mcmc.run import run_chains

        laplace = laplace.for_chains() or laplace
        request.accuracy.progress(Step("nuts: tuning the chains"))
        return run_chains(Nuts(laplace, request.rng), laplace, request)


def _obstacle(engine: str, laplace: LaplaceApproximation, *, jumps: bool) -> BayesLimitsError | None:
    """Chains that make `jumps` can move between distant modes of the nuisances, though not of the parameter."""
    if laplace.only_whole:
        return NotApplicableError(f"the {engine} engine cannot move a discrete variable; use 'auto' or 'integrate'")
    own = laplace.for_chains()
    if own and not own.has_distant_peaks and (jumps or not (own.combines_flips or own.has_deep_valley)):
        return None
    return IntegrationError(
        f"the likelihood has peaks that are far apart, between which the {engine} engine's chains cannot move. "
        "Use the engine 'auto'"
    )


def _beyond_bulk(laplace: LaplaceApproximation, request: Request) -> list[float]:
    """Find the values that the priors need the chains to reach, where that is past the likelihood's own bulk."""
    pilot, values = pilot_likelihood(laplace), []
    for prior in request.accuracy.priors:
        with suppress(NoAnswerError):
            body, tails = numerics_of(pilot.posterior(prior)).rough_quantile(np.array([*_BODY, *_TAILS])).reshape(2, 2)
            if prior.name != "flat":
                values += tails[pilot.log(body) < _MARGIN - DEPTH].tolist()
    return values
