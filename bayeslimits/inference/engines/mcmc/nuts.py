"""The `nuts` engine: nutpie on the compiled PyMC model. It shares no sampler with the others, and so checks them."""

import math
import warnings
from typing import Any

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.errors import IntegrationError
from bayeslimits.inference.engines.mcmc.chain_samples import REPLICATES, ChainSamples, improved, widened
from bayeslimits.inference.engines.mcmc.rao_blackwell import CELLS, resample
from bayeslimits.inference.laplace.approximation import LaplaceApproximation
from bayeslimits.inference.logdensity.outputs import Output
from bayeslimits.inference.modes.straightened import Straightened
from bayeslimits.inference.modes.transport import NuisanceTransport
from bayeslimits.parallel.tasks import cores
from bayeslimits.priors import Flat

_CHAINS = 4
_SEGMENTS = REPLICATES // _CHAINS
"""Each chain is cut into this many consecutive segments, which serve as the replicates."""
_TUNING_DRAWS, _PILOT_DRAWS, _MOST_PILOTS = 500, 500, 6
"""Every run tunes afresh. Short pilot runs come first, to settle the range, the transport and the step size."""
_ACCEPTANCE, _CAREFUL_ACCEPTANCE = 0.85, 0.95
"""The target acceptance rate, and the one used once a pilot run has diverged."""
_FURTHEST_START = 0.8
"""Chains start within this of the middle in x, clear of the ends, where PyMC's interval transform is singular."""
_KEPT_DRAWS, _MOST_NUMBERS = 2000, 2e7
"""For memory's sake, the most states kept from a chain in a round, and the most numbers in a round's trace."""
_BUDGET, _EACH_EVALUATION = 6e10, 2000
"""The work allowed, in numbers computed, and what nutpie adds to each gradient in the same units."""
_MOST_DIVERGENT = 0.005
"""A larger share of divergent draws may bias the limit, and the result is refused."""


class Nuts:
    """Chains for `run_chains`, under a flat working prior over the range of the nuisance transport."""

    name, first_draws = "nuts", 2000

    def __init__(self, laplace: LaplaceApproximation, rng: np.random.Generator) -> None:
        self._laplace, self._rng = laplace, rng
        self._transport = NuisanceTransport.through(laplace.coarse, laplace.mode_paths)
        self._accept, self._work, self._cost = _ACCEPTANCE, 0.0, 1.0
        self._divergent = self._total = 0
        self._compile()
        for _ in range(_MOST_PILOTS):
            x, z, divergent = self._run(_PILOT_DRAWS)
            if laplace.density.size:
                density = Straightened(laplace.density)
                self._transport = improved(self._transport, density, x.ravel(), z.reshape(len(z), -1))
            shares = np.histogram(x, CELLS, (-1, 1))[0]
            if longer := widened(self._transport, self._log_prior, shares, laplace.coarse):
                self._transport = longer
                self._compile()
            elif divergent and self._accept < _CAREFUL_ACCEPTANCE and not self._has_walls:
                self._accept = _CAREFUL_ACCEPTANCE
            else:
                break

    @property
    def _has_walls(self) -> bool:
        """Whether the density drops to zero somewhere. A trajectory that ends there diverges, but leaves no bias."""
        return self._laplace.density.full.graph.statement.barrier is not None

    def _log_prior(self, x: Array) -> Array:
        return np.log(self._transport.stretch(x) / self._transport.scale)

    def _compile(self) -> None:
        import nutpie

        laplace, density = self._laplace, self._laplace.density.full
        self._statement = density.model.continuous().state(Flat(self._transport.lower, self._transport.upper))
        density.graph.impose_transforms(self._statement.model)
        centre = self._transport.place(np.array([laplace.coarse.centre]))
        start = self._transport.values(np.clip(centre, -_FURTHEST_START, _FURTHEST_START))
        starts = {self._statement.parameter.name: start[0]}
        if density.size:
            z = laplace.mode_paths[0].at(start).z[..., None]
            natural = density.evaluate(Output.NATURAL, start[None], density.natural(z))
            for block, values in zip(density.graph.blocks, natural, strict=True):
                starts[block.variable.name] = values[..., 0, 0]
        with warnings.catch_warnings(action="ignore"):
            self._compiled = nutpie.compile_pymc_model(self._statement.model, initial_points=starts)

    def _run(self, draws: int) -> tuple[Array, Array, int]:
        """x (chains, draws), the standardised nuisances (size, chains, draws), and the number of divergences."""
        import nutpie

        density = self._laplace.density.full
        options = {"chains": _CHAINS, "tune": _TUNING_DRAWS, "target_accept": self._accept}
        options |= {"cores": min(cores(), _CHAINS), "progress_bar": False, "save_warmup": False}
        options["store_unconstrained"] = any(block.natural is not block.value for block in density.graph.blocks)
        try:
            trace = nutpie.sample(self._compiled, draws=draws, seed=int(self._rng.integers(2**31)), **options)
        except RuntimeError as error:
            raise IntegrationError(f"nutpie could not sample the model: {error}") from None
        values = trace["posterior"][self._statement.parameter.name].values
        if values.shape[1] < draws or np.isnan(values).any():
            # nutpie answers Ctrl-C by returning what it has.
            raise KeyboardInterrupt
        self._cost = float(trace["sample_stats"]["n_steps"].mean()) * _CHAINS * (density.cost + _EACH_EVALUATION)
        self._work += self._cost * (draws + _TUNING_DRAWS)
        blocks = [self._read(trace, block).reshape(_CHAINS, draws, -1) for block in density.graph.blocks]
        natural = np.moveaxis(np.concatenate([np.empty((_CHAINS, draws, 0)), *blocks], axis=2), 2, 0)
        z = density.standardised(natural) if density.size else natural
        return np.clip(self._transport.place(values), -1, 1), z, int(trace["sample_stats"]["diverging"].sum())

    def _read(self, trace: Any, block: Any) -> Array:
        if block.natural is block.value:
            return trace["posterior"][block.variable.name].values
        model = self._statement.model
        return trace["unconstrained_posterior"][model.rvs_to_values[model[block.variable.name]].name].values

    def affordable(self, budgets: float = 1.0) -> int:
        in_memory = _MOST_NUMBERS / _CHAINS / (self._laplace.density.size + 20)
        return int(min((budgets * _BUDGET - self._work) / self._cost, in_memory))

    def sample(self, draws: int) -> ChainSamples:
        density, transport = Straightened(self._laplace.density), self._transport
        x, z, divergent = self._run(-(-draws // _SEGMENTS) * _SEGMENTS)
        self._divergent, self._total = self._divergent + divergent, self._total + x.size
        shares = np.zeros((CELLS, REPLICATES))
        places, points = x.reshape(REPLICATES, -1), z.reshape(len(z), REPLICATES, x.size // REPLICATES)
        for replicate, own in enumerate(places):
            offsets = points[:, replicate] - transport(own)
            shares[:, replicate] = resample(density, transport, self._log_prior, own, offsets, self._rng)[1].sum(1)
        states = np.concatenate([x[None], z])[:, :, :: math.ceil(draws / _KEPT_DRAWS)]
        return ChainSamples(transport, self._log_prior, shares, states.astype(np.float32))

    def diagnostics(self) -> dict[str, float]:
        if self._divergent > _MOST_DIVERGENT * self._total and not self._has_walls:
            raise IntegrationError(
                f"{self._divergent / self._total:.1%} of the NUTS draws diverged, so the limit may be biased; "
                "use the engine 'auto'"
            )
        return {"divergences": self._divergent}
