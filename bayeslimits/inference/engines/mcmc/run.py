"""Runs either Markov-chain engine until its chains agree and the goal is met, or the budget is spent."""

from __future__ import annotations

import math
from typing import Protocol

import numpy as np

from bayeslimits.errors import IntegrationError
from bayeslimits.inference.accuracy import AccuracyTarget
from bayeslimits.inference.engines.mcmc.chain_samples import ChainSamples
from bayeslimits.inference.engines.mcmc.curve_from_chains import likelihood_from_chains
from bayeslimits.inference.laplace.approximation import LaplaceApproximation
from bayeslimits.results.diagnostics import ChainDiagnostics
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.results.univariate.errors import WORST_ERROR

# Below the first R-hat a run may stop. Above the second it gives no answer, and its draws so far are dropped.
_CONVERGED, _FAILED = 1.1, 1.25
# In standard errors. The largest of some hundred variables that do not drift seldom reaches this.
_MOST_DRIFT = 4.2


class Chains(Protocol):
    name: str
    first_draws: int

    def sample(self, draws: int) -> ChainSamples:
        """This many more draws of each chain."""

    def affordable(self) -> int:
        """How many more draws of each chain the budget allows."""

    def close(self) -> None:
        """Ends any process that the engine has started."""

    def diagnostics(self) -> dict[str, float]:
        """The engine's own; raises an `IntegrationError` if they put the result in doubt."""


def run_chains(chains: Chains, laplace: LaplaceApproximation, accuracy: AccuracyTarget, seed: int) -> Likelihood:
    samples, have, draws = None, 0, chains.first_draws
    while True:
        later = chains.sample(draws)
        samples, have = (later, draws) if samples is None else (samples + later, have + draws)
        r_hat, growth = samples.r_hat, 1.0
        if r_hat > _FAILED:
            accuracy.progress(f"{chains.name}: the chains do not agree yet (R-hat {r_hat:.2f})")
            if chains.affordable() < 1.5 * have:
                raise IntegrationError(
                    f"the {chains.name} engine's chains do not agree (R-hat {r_hat:.2f}): the nuisances have modes "
                    "that are far apart, or are hardly confined. Constrain or bound them"
                )
            samples, draws = None, min(2 * have, chains.affordable())
            continue
        if samples.drift > _MOST_DRIFT and chains.affordable() > 1.5 * have:
            accuracy.progress(f"{chains.name}: the chains are still settling")
            samples, draws = None, min(math.ceil(1.5 * have), chains.affordable())
            continue
        diagnostics = ChainDiagnostics(r_hat=r_hat, draws_per_chain=have, chains=samples.states.shape[1])
        likelihood = likelihood_from_chains(samples, laplace, chains.name, seed, diagnostics)
        shortfall = accuracy.shortfall(likelihood, chained=True)
        accuracy.progress(f"{chains.name}: the limit's error is {shortfall.error:.2%} so far (R-hat {r_hat:.2f})")
        # More draws also carry the well-known part of the curve further into a rough tail.
        reducible = max(shortfall.reducible, min(shortfall.error / (WORST_ERROR / 2), 2))
        if r_hat <= _CONVERGED:
            growth = float(np.clip(1.2 * reducible**2 - 1, 0.3, 2))
        draws = min(math.ceil(growth * have), chains.affordable())
        if (r_hat <= _CONVERGED and reducible <= 1) or draws < have / 5:
            return likelihood.with_diagnostics(**chains.diagnostics())
