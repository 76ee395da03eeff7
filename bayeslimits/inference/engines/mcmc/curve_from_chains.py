"""The likelihood curve that a set of chain samples gives.

The chains' density in x is L times the working prior. Where they have enough draws, log L is a spline fitted to
that density. Beyond, it is Laplace's approximation, shifted to meet the spline and given a large error.
"""

import math
from dataclasses import replace

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.errors import IntegrationError
from bayeslimits.inference.engines.base import finished
from bayeslimits.inference.engines.mcmc.chain_draws import ChainDraws
from bayeslimits.inference.engines.mcmc.chain_samples import REPLICATES, ChainSamples
from bayeslimits.inference.engines.mcmc.rao_blackwell import EDGES
from bayeslimits.inference.engines.mcmc.spline_fit import BLOCK, fit_spline
from bayeslimits.inference.laplace.approximation import LaplaceApproximation
from bayeslimits.inference.laplace.coarse_scans import depth_for
from bayeslimits.results.curve.adaptive_fit import Estimate, Panels, lay_out
from bayeslimits.results.curve.coarse_scan import CoarseScan
from bayeslimits.results.diagnostics import ChainDiagnostics
from bayeslimits.results.likelihood import Likelihood

_LEAST_SIGNIFICANCE = 4
"""A block of cells counts as visited if its share is this many standard errors above zero."""
_LEAST_SHARE = 1e-9
"""A smaller share may be the same in every replicate only because no chain came near."""
_STEEPEST_LAPLACE, _STEEPEST_SEEN = 2.5, 1.5
"""The largest change of the log-density across a block that a spline can follow, judged by Laplace's approximation
or by the chains. Both are empirical choices."""
_FEWEST_BLOCKS = 4
"""Fewer usable blocks than this do not determine a spline."""
_MOST_END_SCATTER = 0.4
"""The tails are joined to the spline where its standard error in log L is below this, or below its median."""
_LEAST_TAIL_ERROR, _MOST_TAIL_ERROR = 0.2, 2.0
"""Bounds on the error of log L in the tails. One that starts at the right height is at worst a few times off."""
_DEPTH_MARGIN = 10
"""The curve stops this far above the usual depth, so that a tail which the chains lift needs no second scan."""
_MOST_SPLITS = 6
"""How often the curve's panels may be split: an empirical choice."""


def likelihood_from_chains(
    samples: ChainSamples, laplace: LaplaceApproximation, engine: str, seed: int, diagnostics: ChainDiagnostics
) -> Likelihood:
    """The curve with its sampling error, and the chains' states as the source of joint draws."""
    smoothed = _Smoothed(samples, laplace)
    rough = laplace.coarse
    coarse = CoarseScan(lambda values: smoothed(values, values).values, rough.lower, rough.upper)
    coarse.add(np.clip(samples.transport.values(EDGES), *smoothed.ends), rough.points)
    coarse.extend(depth := depth_for(math.inf) - _DEPTH_MARGIN)
    layout = lay_out(coarse, depth, smoothed.ends, bulk=smoothed.ends)
    curve = Panels(smoothed, layout, coarse, most_splits=_MOST_SPLITS).resolve()
    source = ChainDraws(laplace, samples)
    return finished(replace(laplace, coarse=coarse), curve, smoothed, engine, seed, source, diagnostics)


class _Smoothed:
    """An `Integrator` that reads log L from the spline between `ends`, and from Laplace's approximation beyond."""

    tolerance, noisy = 1e-4, False

    def __init__(self, samples: ChainSamples, laplace: LaplaceApproximation) -> None:
        self._samples, self._laplace = samples, laplace
        shares = samples.shares / samples.shares.sum(axis=0)
        blocks = shares.reshape(-1, BLOCK, shares.shape[1]).sum(axis=1)
        visited = blocks.mean(axis=1) > _LEAST_SIGNIFICANCE * blocks.std(axis=1) / math.sqrt(REPLICATES) + _LEAST_SHARE
        # No spline follows log L where L falls to zero. Elsewhere the chains know its slope better than Laplace does.
        with np.errstate(invalid="ignore", divide="ignore"):
            x = EDGES[::BLOCK]
            steps = np.abs(np.diff(laplace.rough(samples.transport.values(x)) + samples.log_prior(x)))
            seen_steps = np.abs(np.diff(np.log(blocks.mean(axis=1)), prepend=np.inf, append=np.inf))
            seen_gentle = np.isfinite(steps) & (np.maximum(seen_steps[:-1], seen_steps[1:]) < _STEEPEST_SEEN)
        seen = np.flatnonzero(visited & ((steps < _STEEPEST_LAPLACE) | seen_gentle))
        if len(seen) < _FEWEST_BLOCKS:
            raise IntegrationError("the Markov chains did not explore the parameter; try another engine")
        first, last = BLOCK * seen[0], BLOCK * (seen[-1] + 1)
        edges = EDGES[first : last + 1]
        self._spline, self._misfit = fit_spline(edges, shares[first:last], samples.log_prior)
        scatter = np.linalg.norm(self._spline(edges)[:, 1:], axis=1)
        lower, upper = samples.transport.values(edges[scatter <= max(_MOST_END_SCATTER, np.median(scatter))][[0, -1]])
        self.ends = float(lower), float(upper)
        values = np.linspace(*self.ends, 12)
        with np.errstate(invalid="ignore"):
            drift = self._within(values)[:, 0] - laplace.rough(values)
        self._rough_error = min(_LEAST_TAIL_ERROR + float(np.std(drift[np.isfinite(drift)])), _MOST_TAIL_ERROR)

    def _within(self, values: Array) -> Array:
        """log L, then its scatter, for each value."""
        return self._spline(self._samples.transport.place(values))

    def __call__(self, values: Array, efforts: Array) -> Estimate:
        nearest = np.clip(values, *self.ends)
        columns, outside = self._within(nearest), values != nearest
        if outside.any():
            columns[outside, 0] += self._laplace.rough(values[outside]) - self._laplace.rough(nearest[outside])
        return Estimate(columns[:, 0], np.where(outside, self._rough_error, self._misfit), columns[:, 1:])
