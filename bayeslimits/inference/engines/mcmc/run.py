"""Samples in rounds until the chains agree and the limits are accurate enough, or the budget is spent.

An error falls as one over the root of the draws, so each round is sized from the square of the shortfall.
"""

import math
from typing import Protocol

from bayeslimits._core.progress import Step
from bayeslimits.errors import IntegrationError
from bayeslimits.inference.engines.base import Request
from bayeslimits.inference.engines.mcmc.chain_samples import ChainSamples
from bayeslimits.inference.engines.mcmc.curve_from_chains import likelihood_from_chains
from bayeslimits.inference.laplace.approximation import LaplaceApproximation
from bayeslimits.results.diagnostics import ChainDiagnostics
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.results.univariate.errors import WORST_ERROR

_CONVERGED, _FAILED = 1.1, 1.25
"""Below the first R-hat a run may stop. Above the second it gives no answer, and its draws so far are dropped."""
_MOST_DRIFT = 4.2
"""In standard errors. The largest of some hundred variables that do not drift seldom reaches this."""
_RESTART = 1.5
"""Draws are dropped only if the budget allows so many times as many new ones."""
_SPARE, _LEAST_GROWTH, _MOST_GROWTH, _WORTHWHILE = 1.2, 0.3, 2.0, 0.2
"""A round aims a little past the draws needed, and adds between these shares of those at hand. One that the budget
cuts below the last share is not made."""
_OVERDRAFT = 2.0
"""A round that should reach the accuracy may take the work up to so many budgets, rather than stop just short."""


class Chains(Protocol):
    name: str
    first_draws: int

    def sample(self, draws: int) -> ChainSamples:
        """Make this many more draws of each chain."""

    def affordable(self, budgets: float = 1.0) -> int:
        """Count how many more draws of each chain so many budgets allow."""

    def diagnostics(self) -> dict[str, float]:
        """Give the engine's own figures, or raise an `IntegrationError` if they put the result in doubt."""


def run_chains(chains: Chains, laplace: LaplaceApproximation, request: Request) -> Likelihood:
    accuracy = request.accuracy
    samples, have, draws = None, 0, chains.first_draws
    while True:
        later = chains.sample(draws)
        samples, have = (later, draws) if samples is None else (samples + later, have + draws)
        r_hat, growth = samples.r_hat, 1.0
        if r_hat > _FAILED:
            accuracy.progress(Step(f"{chains.name}: the chains do not agree yet (R-hat {r_hat:.2f})"))
            if chains.affordable() < _RESTART * have:
                raise IntegrationError(
                    f"the {chains.name} engine's chains do not agree (R-hat {r_hat:.2f}): the nuisances have modes "
                    "that are far apart, or are hardly confined. Constrain or bound them"
                )
            samples, draws = None, min(2 * have, chains.affordable())
            continue
        if samples.drift > _MOST_DRIFT and chains.affordable() > _RESTART * have:
            accuracy.progress(Step(f"{chains.name}: the chains are still settling"))
            samples, draws = None, min(math.ceil(_RESTART * have), chains.affordable())
            continue
        diagnostics = ChainDiagnostics(r_hat=r_hat, draws_per_chain=have, chains=samples.states.shape[1])
        likelihood = likelihood_from_chains(samples, laplace, chains.name, request.seed, diagnostics)
        shortfall = accuracy.shortfall(likelihood)
        accuracy.progress(Step(f"{chains.name}: the limit's error is {shortfall.error:.2%} so far (R-hat {r_hat:.2f})"))
        # More draws also carry the well-known part of the curve further into a rough tail.
        reducible = max(shortfall.reducible, min(shortfall.error / (WORST_ERROR / 2), 2))
        budgets = 1.0
        if r_hat <= _CONVERGED:
            needed = max(_SPARE * reducible**2 - 1, _LEAST_GROWTH)
            growth = min(needed, _MOST_GROWTH)
            budgets = _OVERDRAFT if needed * have <= chains.affordable(_OVERDRAFT) else 1.0
        draws = min(math.ceil(growth * have), chains.affordable(budgets))
        if (r_hat <= _CONVERGED and reducible <= 1) or draws < _WORTHWHILE * have:
            return likelihood.with_diagnostics(**chains.diagnostics())
