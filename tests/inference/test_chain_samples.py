"""The R-hat of chain samples, on draws whose convergence is known."""

import numpy as np
import pytest

from bayeslimits.inference.engines.mcmc.chain_samples import ChainSamples
from bayeslimits.inference.modes.transport import NuisanceTransport


def r_hat(states):
    transport = NuisanceTransport(0.0, 1.0, 0.5, 1.0, np.zeros((3, len(states) - 1)))
    return ChainSamples(transport, np.zeros_like, np.empty(0), states.astype(np.float32)).r_hat


@pytest.fixture
def states():
    return np.random.default_rng(0).standard_normal((3, 256, 25))


def test_independent_draws_agree_and_a_constant_is_ignored(states):
    states[1] = 0.3
    assert r_hat(states) == pytest.approx(1, abs=0.01)


def test_one_far_excursion_does_not_hide_chains_in_two_modes(states):
    states[2, :128] += 3
    states[2, 0, 5] = 1e4
    assert r_hat(states) > 1.5


def test_stuck_chains_and_draws_that_are_not_numbers_never_pass(states):
    assert r_hat(np.repeat(states[:, :, :1], 24, axis=2)) == np.inf
    states[1, 0, 3] = np.nan
    assert r_hat(states) == np.inf
