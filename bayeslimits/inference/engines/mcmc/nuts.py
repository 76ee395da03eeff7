"""The `nuts` engine: nutpie on the compiled PyMC model. It shares no sampler with the others, and so checks them."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.errors import IntegrationError
from bayeslimits.inference.engines.mcmc.curve_from_chains import REPLICATES, ChainSamples, widened
from bayeslimits.inference.engines.mcmc.rao_blackwell import CELLS, resample
from bayeslimits.inference.engines.mcmc.transport import NuisanceTransport
from bayeslimits.inference.laplace.approximation import LaplaceApproximation
from bayeslimits.inference.modes.straightened import Straightened
from bayeslimits.parallel.threads import cores
from bayeslimits.priors import Flat

_CHAINS = 4
_SEGMENTS = REPLICATES // _CHAINS
_KEPT_DRAWS = 2000
_MOST_NUMBERS = 2e7
# In gradient evaluations times their cost.
_BUDGET = 6e10
_MOST_DIVERGENT = 0.005


class Nuts:
    name, first_draws = "nuts", 2000

    def __init__(self, laplace: LaplaceApproximation, rng: np.random.Generator) -> None:
        self._laplace, self._rng = laplace, rng
        self._transport = NuisanceTransport.through(laplace)
        self._accept, self._work, self._cost = 0.85, 0.0, 1.0
        self._divergent = self._total = 0
        self._compile()
        for _ in range(6):
            x, z, divergent = self._run(500)
            if laplace.density.size:
                self._transport = self._transport.improved(
                    Straightened(laplace.density), x.ravel(), z.reshape(len(z), -1)
                )
            shares = np.histogram(x, CELLS, (-1, 1))[0]
            if longer := widened(self._transport, self._log_prior, shares, laplace.coarse):
                self._transport = longer
                self._compile()
            elif divergent and self._accept < 0.95 and not self._has_walls:
                self._accept = 0.95
            else:
                break

    @property
    def _has_walls(self) -> bool:
        """A trajectory that meets a wall counts as divergent, but leaves no bias."""
        return self._laplace.density.full.graph.statement.barrier is not None

    def _log_prior(self, x: Array) -> Array:
        return np.log(self._transport.stretch(x) / self._transport.scale)

    def _compile(self) -> None:
        import nutpie

        laplace, density = self._laplace, self._laplace.density.full
        self._statement = density.model.continuous().state(Flat(self._transport.lower, self._transport.upper))
        density.graph.impose_transforms(self._statement.model)
        start = self._transport.values(np.clip(self._transport.place(np.array([laplace.coarse.centre])), -0.8, 0.8))
        starts = {self._statement.parameter.name: start[0]}
        if density.size:
            natural = density.evaluate(
                "natural", start[None], density.natural(laplace.mode_paths[0].at(start).z[..., None])
            )
            starts |= {
                block.variable.name: x[..., 0, 0] for block, x in zip(density.graph.blocks, natural, strict=True)
            }
        with warnings.catch_warnings(action="ignore"):
            self._compiled = nutpie.compile_pymc_model(self._statement.model, initial_points=starts)

    def _run(self, draws: int) -> tuple[Array, Array, int]:
        """x (chains, draws), the standardised nuisances (size, chains, draws), and the number of divergences."""
        import nutpie

        density = self._laplace.density.full
        options = {"chains": _CHAINS, "cores": min(cores(), _CHAINS), "progress_bar": False, "save_warmup": False}
        options["store_unconstrained"] = any(block.natural is not block.value for block in density.graph.blocks)
        try:
            seed = int(self._rng.integers(2**31))
            trace = nutpie.sample(
                self._compiled, draws=draws, tune=500, seed=seed, target_accept=self._accept, **options
            )
        except RuntimeError as error:
            raise IntegrationError(f"nutpie could not sample the model: {error}") from None
        if (
            trace["posterior"].sizes["draw"] < draws
            or np.isnan(trace["posterior"][self._statement.parameter.name]).any()
        ):
            # nutpie answers Ctrl-C by returning what it has.
            raise KeyboardInterrupt
        self._cost = float(trace["sample_stats"]["n_steps"].mean()) * _CHAINS * (density.cost + 2000)
        self._work += self._cost * (draws + 500)
        blocks = [self._read(trace, block).reshape(_CHAINS, draws, -1) for block in density.graph.blocks]
        natural = np.moveaxis(np.concatenate([np.empty((_CHAINS, draws, 0)), *blocks], axis=2), 2, 0)
        x = np.clip(self._transport.place(trace["posterior"][self._statement.parameter.name].values), -1, 1)
        return (
            x,
            density.standardised(natural) if density.size else natural,
            int(trace["sample_stats"]["diverging"].sum()),
        )

    def _read(self, trace: Any, block: Any) -> Array:
        if block.natural is block.value:
            return trace["posterior"][block.variable.name].values
        model = self._statement.model
        return trace["unconstrained_posterior"][model.rvs_to_values[model[block.variable.name]].name].values

    def affordable(self) -> int:
        return int(
            min((_BUDGET - self._work) / self._cost, _MOST_NUMBERS / _CHAINS / (self._laplace.density.size + 20))
        )

    def sample(self, draws: int) -> ChainSamples:
        density, transport = Straightened(self._laplace.density), self._transport
        x, z, divergent = self._run(-(-draws // _SEGMENTS) * _SEGMENTS)
        self._divergent, self._total = self._divergent + divergent, self._total + x.size
        shares = np.zeros((CELLS, REPLICATES))
        places, points = x.reshape(REPLICATES, -1), z.reshape(len(z), REPLICATES, x.size // REPLICATES)
        for replicate, own in enumerate(places):
            offsets = points[:, replicate] - transport(own)
            shares[:, replicate] = resample(density, transport, self._log_prior, own, offsets, self._rng)[1].sum(1)
        every = -(-draws // _KEPT_DRAWS)
        return ChainSamples(
            transport, self._log_prior, shares, np.concatenate([x[None], z])[:, :, ::every].astype(np.float32)
        )

    def close(self) -> None:
        pass

    def diagnostics(self) -> dict[str, float]:
        if self._divergent > _MOST_DIVERGENT * self._total and not self._has_walls:
            raise IntegrationError(
                f"{self._divergent / self._total:.1%} of the NUTS draws diverged, so the limit may be biased; "
                "use the engine 'auto'"
            )
        return {"divergences": self._divergent}
