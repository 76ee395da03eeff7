"""Joint draws from the states that Markov chains kept, reweighted from the working prior to the user's."""

from dataclasses import dataclass

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.engines.fitted_model import FittedModel
from bayeslimits.inference.engines.mcmc.chain_samples import ChainSamples
from bayeslimits.results.draws import Candidates
from bayeslimits.results.posterior import Posterior, numerics_of

_STATES_PER_DRAW = 4
"""Successive states are correlated, so this many count as one independent draw: an empirical choice."""


@dataclass(frozen=True)
class ChainDraws(FittedModel):
    """The joint source of a likelihood that came from chains.

    It offers their states as candidates for draws, reweighted from the working prior to the user's.
    """

    samples: ChainSamples

    def joint_points(self, posterior: Posterior, number: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        """All the states that were kept, chain after chain, however many are asked for."""
        samples = self.samples
        states = samples.states.reshape(len(samples.states), -1).astype(float)
        x, values = states[0], samples.transport.values(states[0])
        log_ratio = numerics_of(posterior).log_prior(values) - samples.log_prior(x)
        log_weights = log_ratio + np.log(samples.transport.stretch(x))
        return values, states[1:], np.where(np.isfinite(log_weights), log_weights, -np.inf)

    def candidates(self, posterior: Posterior, number: int, rng: np.random.Generator) -> Candidates | None:
        if posterior.parameter.integer:
            return None
        values, z, log_weights = self.joint_points(posterior, number, rng)
        pool = len(values) / _STATES_PER_DRAW
        return Candidates(values, log_weights, self.namer(values, z, rng), pool=pool).resampled(number, rng)
