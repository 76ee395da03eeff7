"""The likelihood curve that a set of chain samples gives, and joint draws from the states that they kept.

The chains' density in x is L times the working prior. Where they have enough draws, log L is a spline fitted to
that density. Beyond, it is Laplace's approximation, shifted to meet the spline and given a large error.

The spline comes from the chains' shares of the cells in x, by Poisson regression on B-splines. Cell i is expected to
hold m_i, the mean over the cell of exp(B(x) c + log prior(x)), and the coefficients c maximise sum(s_i log m_i - m_i)
for the shares s. Each replicate's deviation d from the mean shares moves the coefficients by H^-1 B'd, with H the
curvature of that sum. Those responses carry the sampling error into every figure.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.interpolate import BSpline

from bayeslimits._core.checks import Array, ArrayFunction
from bayeslimits.errors import IntegrationError
from bayeslimits.inference.engines.base import finished
from bayeslimits.inference.engines.fitted_model import FittedModel
from bayeslimits.inference.engines.mcmc.chain_samples import REPLICATES, ChainSamples
from bayeslimits.inference.engines.mcmc.rao_blackwell import EDGES
from bayeslimits.inference.laplace.approximation import LaplaceApproximation
from bayeslimits.inference.laplace.coarse_scans import depth_for
from bayeslimits.results.curve.adaptive_fit import Estimate, Panels, lay_out
from bayeslimits.results.curve.coarse_scan import CoarseScan
from bayeslimits.results.diagnostics import ChainDiagnostics
from bayeslimits.results.draws import Candidates
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.results.posterior import Posterior, numerics_of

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
_STATES_PER_DRAW = 4
"""Successive states are correlated, so this many count as one independent draw: an empirical choice."""
_BLOCK = 4
"""Cells are judged in blocks of this many, which are less noisy."""
_DEGREE = 5
_PIECES = (8, 14, 24)
"""The numbers of polynomial pieces that are tried in turn."""
_GOOD_MISFIT, _NEAR_BEST = 2e-4, 1.5
"""The first spline with a misfit below 2e-4 is taken, or else the simplest within this factor of the best."""
_NOISE_ALLOWED = 4
"""Residuals within this many standard errors are noise, and do not count as misfit."""
_ERROR_MARGIN = 1.05
"""Sampling errors are enlarged by this factor: an empirical choice."""
_THINNEST_TAIL = 0.01
"""Errors of the cdf are taken relative to the nearer tail's probability plus this, so that far tails do not decide."""
_STIFFNESS = 1e-9
"""A penalty on the coefficients' second differences, just enough to bridge cells that no chain has visited."""
_MOST_ITERATIONS, _SETTLED = 200, 1e-7
"""Newton's method stops after this many steps, or when a step changes log L by less than this."""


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
        blocks = shares.reshape(-1, _BLOCK, shares.shape[1]).sum(axis=1)
        visited = blocks.mean(axis=1) > _LEAST_SIGNIFICANCE * blocks.std(axis=1) / math.sqrt(REPLICATES) + _LEAST_SHARE
        # No spline follows log L where L falls to zero. Elsewhere the chains know its slope better than Laplace does.
        with np.errstate(invalid="ignore", divide="ignore"):
            x = EDGES[::_BLOCK]
            steps = np.abs(np.diff(laplace.rough(samples.transport.values(x)) + samples.log_prior(x)))
            seen_steps = np.abs(np.diff(np.log(blocks.mean(axis=1)), prepend=np.inf, append=np.inf))
            seen_gentle = np.isfinite(steps) & (np.maximum(seen_steps[:-1], seen_steps[1:]) < _STEEPEST_SEEN)
        seen = np.flatnonzero(visited & ((steps < _STEEPEST_LAPLACE) | seen_gentle))
        if len(seen) < _FEWEST_BLOCKS:
            raise IntegrationError("the Markov chains did not explore the parameter; try another engine")
        first, last = _BLOCK * seen[0], _BLOCK * (seen[-1] + 1)
        edges = EDGES[first : last + 1]
        self._spline, self._misfit = _fit_spline(edges, shares[first:last], samples.log_prior)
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


def _fit_spline(edges: Array, shares: Array, log_prior: ArrayFunction) -> tuple[BSpline, float]:
    """A spline whose first column is log L and whose others are the replicates' deviations, and its misfit.

    The misfit is the relative error that remains beyond the noise. `shares` has the shape (cells, replicates).
    """
    fits = []
    for pieces in _PIECES:
        # At most three pieces for five blocks, so that the cells determine every piece.
        fits.append(_spline_of(edges, shares, log_prior, min(pieces, 3 * len(shares) // (5 * _BLOCK))))
        if fits[-1][1] < _GOOD_MISFIT:
            return fits[-1]
    return next(fit for fit in fits if fit[1] <= _NEAR_BEST * min(misfit for _, misfit in fits))


def _spline_of(edges: Array, shares: Array, log_prior: ArrayFunction, pieces: int) -> tuple[BSpline, float]:
    mean, count = np.maximum(shares.mean(axis=1), 0), shares.shape[1]
    deviations = (shares - shares.mean(axis=1, keepdims=True)) * _ERROR_MARGIN / math.sqrt(count * (count - 1))
    # Knots crowd towards the ends, where few draws could not reveal a spline that is too stiff.
    even = np.linspace(-1, 1, pieces + 1)
    places = (even + 2 * np.sin(np.pi * even / 2)) / 3
    knots = np.pad(edges[0] + np.ptp(edges) * (places + 1) / 2, _DEGREE, mode="edge")
    gauss_points = [edges[:-1] + np.diff(edges) * (0.5 + side / math.sqrt(12)) for side in (-1, 1)]
    designs = np.array([BSpline.design_matrix(x, knots, _DEGREE).toarray() for x in gauss_points])
    coefficients, fitted, curvature = _poisson_regression(designs, log_prior(np.array(gauss_points)), mean)
    design = designs.mean(axis=0)
    responses = np.linalg.solve(curvature, design.T @ deviations)
    residual, noise = mean - fitted, deviations - fitted[:, None] * (design @ responses)
    # What the spline misses beyond the noise: of the cdf, and of the density in each block of cells.
    tails = np.minimum(np.cumsum(mean), mean.sum() - np.cumsum(mean)) + _THINNEST_TAIL
    overall = (np.abs(np.cumsum(residual)) - _NOISE_ALLOWED * np.linalg.norm(np.cumsum(noise, axis=0), axis=1)) / tails
    blocks = np.kron(np.eye(len(mean) // _BLOCK), np.ones(_BLOCK))
    excess = np.abs(blocks @ residual) - _NOISE_ALLOWED * np.linalg.norm(blocks @ noise, axis=1)
    local = excess / np.sqrt(blocks @ fitted * (blocks @ fitted).max() + 1e-300)
    misfit = float(max(overall.max(), local.max(), 0.0))
    return BSpline(knots, np.column_stack([coefficients, responses]), _DEGREE), misfit


def _poisson_regression(designs: Array, offsets: Array, mean: Array) -> tuple[Array, Array, Array]:
    """The coefficients that best match the `mean` shares, the shares that they predict, and the curvature H."""
    design = designs.mean(axis=0)
    bending = np.diff(np.eye(design.shape[1]), 2, axis=0)
    stiffness = _STIFFNESS * bending.T @ bending
    coefficients = np.linalg.lstsq(design, np.log(np.maximum(mean, 1e-6 * mean.max())) - offsets.mean(axis=0))[0]
    for _ in range(_MOST_ITERATIONS):
        fitted = np.exp(designs @ coefficients + offsets).mean(axis=0)
        curvature = design.T @ (fitted[:, None] * design) + stiffness
        step = np.linalg.solve(curvature, design.T @ (mean - fitted) - stiffness @ coefficients)
        coefficients = coefficients + step / max(1, np.abs(design @ step).max())
        if np.abs(design @ step).max() < _SETTLED:
            break
    return coefficients, fitted, curvature
