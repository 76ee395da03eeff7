"""A likelihood curve from what Markov chains have seen of the parameter."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.interpolate import BSpline

from bayeslimits._core.checks import Array
from bayeslimits.errors import IntegrationError
from bayeslimits.inference.engines.fitted_model import FittedModel
from bayeslimits.inference.engines.integration.engine import depth_for, finished
from bayeslimits.inference.engines.mcmc.rao_blackwell import EDGES
from bayeslimits.inference.engines.mcmc.transport import DEPTH, NuisanceTransport
from bayeslimits.inference.laplace.approximation import LaplaceApproximation
from bayeslimits.results.curve.adaptive_fit import Estimate, Panels, lay_out
from bayeslimits.results.curve.coarse_scan import CoarseScan
from bayeslimits.results.diagnostics import ChainDiagnostics
from bayeslimits.results.draws import Candidates
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.results.posterior import Posterior, numerics_of

REPLICATES = 32
_MIDDLES = (EDGES[1:] + EDGES[:-1]) / 2
_BLOCK = 4
_ORDER = 5


@dataclass(frozen=True)
class ChainSamples:
    """`shares` (cells, replicates) is the chains' time in each cell of x, under the working prior `log_prior` in x.

    `states` (1 + size, chains, draws) holds some of the draws themselves: x, then the nuisances.
    """

    transport: NuisanceTransport
    log_prior: Callable[[Array], Array]
    shares: Array
    states: Array

    def __add__(self, later: ChainSamples) -> ChainSamples:
        return replace(self, shares=self.shares + later.shares, states=np.dstack([self.states, later.states]))

    @property
    def r_hat(self) -> float:
        """The worst variable's spread over all half-chains against that within them, its far tails trimmed."""
        states = self.states[:, :, self.states.shape[2] % 2 :]
        lower, upper = np.quantile(states[:, :, :: max(1, states.shape[2] // 16)], [0.05, 0.95], axis=(1, 2))
        halves = np.clip(states, lower[:, None, None], upper[:, None, None]).reshape(
            len(states), -1, states.shape[2] // 2
        )
        within = halves.var(axis=2, ddof=1).mean(axis=1) + 1e-300
        return float(np.sqrt(1 - 1 / halves.shape[2] + halves.mean(axis=2).var(axis=1, ddof=1) / within).max())

    @property
    def drift(self) -> float:
        """The most that any variable's mean over the chains moves from the first third to the last, in its errors.

        R-hat hardly notices hundreds of chains that are all still on their way, but their mean does.
        """
        chains, third = self.states.shape[1], self.states.shape[2] // 3
        if chains < REPLICATES or not third:
            return 0.0
        changes = self.states[:, :, -third:].mean(axis=2) - self.states[:, :, :third].mean(axis=2)
        return float((np.abs(changes.mean(axis=1)) / (changes.std(axis=1) + 1e-30)).max() * math.sqrt(chains))

    def likelihood(
        self, laplace: LaplaceApproximation, engine: str, seed: int, diagnostics: ChainDiagnostics
    ) -> Likelihood:
        smoothed = _Smoothed(self, laplace)
        rough = laplace.coarse
        coarse = CoarseScan(lambda values: smoothed(values, values).values, rough.lower, rough.upper)
        coarse.add(np.clip(self.transport.values(EDGES), *smoothed.ends), rough.points)
        # The chains may lift the tail a little, and it should not have to be surveyed again for that.
        coarse.extend(depth := depth_for(math.inf) - 10)
        layout = lay_out(coarse, depth, smoothed.ends, bulk=smoothed.ends)
        curve = Panels(smoothed, layout, coarse, most_splits=6).resolve()
        return finished(
            replace(laplace, coarse=coarse), curve, smoothed, engine, seed, _Chained(laplace, self), diagnostics
        )


def widened(
    transport: NuisanceTransport, log_prior: Callable[[Array], Array], shares: Array, coarse: CoarseScan
) -> NuisanceTransport | None:
    """A longer track, if the chains find the likelihood broader than Laplace's approximation had it."""
    middles = _MIDDLES.reshape(20, -1).mean(axis=1)
    log_l = np.log(np.maximum(shares.reshape(20, -1).sum(axis=1), 1e-300)) - log_prior(middles)
    ends, peak = [transport.lower, transport.upper], transport.values(middles)[log_l.argmax()]
    for side in (0, -1):
        if log_l.max() - log_l[side] < DEPTH - 4:
            step = (0.4 if side else -0.4) * max(abs(ends[side] - peak), (transport.upper - transport.lower) / 4)
            if log_l.max() - log_l[side] < 1:
                # L has not even begun to fall.
                step = math.copysign(transport.upper - transport.lower, step)
            ends[side] = float(np.clip(ends[side] + step, coarse.points[0], coarse.points[-1]))
    if ends == [transport.lower, transport.upper]:
        return None
    return replace(transport, lower=ends[0], upper=ends[1]).along(transport)


class _Smoothed:
    """An `Integrator`: a spline through the tally where that has enough draws, and Laplace's approximation beyond."""

    tolerance, noisy = 1e-4, False

    def __init__(self, samples: ChainSamples, laplace: LaplaceApproximation) -> None:
        self._samples, self._laplace = samples, laplace
        shares = samples.shares / samples.shares.sum(axis=0)
        blocks = shares.reshape(-1, _BLOCK, shares.shape[1]).sum(axis=1)
        visited = blocks.mean(axis=1) > 4 * blocks.std(axis=1) / math.sqrt(shares.shape[1]) + 1e-9
        # No spline follows log L where L falls to zero. Elsewhere the chains know its slope better than Laplace does.
        with np.errstate(invalid="ignore", divide="ignore"):
            x = EDGES[::_BLOCK]
            steps = np.abs(np.diff(laplace.rough(samples.transport.values(x)) + samples.log_prior(x)))
            seen_steps = np.abs(np.diff(np.log(blocks.mean(axis=1)), prepend=np.inf, append=np.inf))
            gentle = (steps < 2.5) | (np.isfinite(steps) & (np.maximum(seen_steps[:-1], seen_steps[1:]) < 1.5))
        seen = np.flatnonzero(visited & gentle)
        if len(seen) < 4:
            raise IntegrationError("the Markov chains did not explore the parameter; try another engine")
        first, last = _BLOCK * seen[0], _BLOCK * (seen[-1] + 1)
        edges = EDGES[first : last + 1]
        self._spline, self._misfit = _fit_spline(edges, shares[first:last], samples.log_prior)
        # The tails hang on the spline's ends, so those must be well known.
        scatter = np.linalg.norm(self._spline(edges)[:, 1:], axis=1)
        lower, upper = samples.transport.values(edges[scatter <= max(0.4, np.median(scatter))][[0, -1]])
        self.ends = float(lower), float(upper)
        values = np.linspace(*self.ends, 12)
        with np.errstate(invalid="ignore"):
            drift = self._within(values)[:, 0] - laplace.rough(values)
        # However far the approximation drifts, a tail that starts at the right height is only a few times off.
        self._rough_error = min(0.2 + float(np.std(drift[np.isfinite(drift)])), 2.0)

    def _within(self, values: Array) -> Array:
        """log L, then its scatter, for each value."""
        return self._spline(self._samples.transport.place(values))

    def __call__(self, values: Array, efforts: Array) -> Estimate:
        nearest = np.clip(values, *self.ends)
        columns, outside = self._within(nearest), values != nearest
        if outside.any():
            columns[outside, 0] += self._laplace.rough(values[outside]) - self._laplace.rough(nearest[outside])
        return Estimate(columns[:, 0], np.where(outside, self._rough_error, self._misfit), columns[:, 1:])


def _fit_spline(edges: Array, shares: Array, log_prior: Callable[[Array], Array]) -> tuple[BSpline, float]:
    """log L and its replicates, with as many knots as the data demand, and the error that remains."""
    fits = []
    for pieces in (8, 14, 24):
        # No piece may be so short that its cells leave it loose.
        fits.append(_spline_of(edges, shares, log_prior, min(pieces, 3 * len(shares) // (5 * _BLOCK))))
        if fits[-1][1] < 2e-4:
            return fits[-1]
    return next(fit for fit in fits if fit[1] <= 1.5 * min(misfit for _, misfit in fits))


def _spline_of(edges: Array, shares: Array, log_prior: Callable[[Array], Array], pieces: int) -> tuple[BSpline, float]:
    mean, count = np.maximum(shares.mean(axis=1), 0), shares.shape[1]
    deviations = (shares - shares.mean(axis=1, keepdims=True)) * 1.05 / math.sqrt(count * (count - 1))
    # Knots crowd towards the ends, where few draws could not reveal a spline that is too stiff.
    even = np.linspace(-1, 1, pieces + 1)
    places = (even + 2 * np.sin(np.pi * even / 2)) / 3
    knots = np.pad(edges[0] + np.ptp(edges) * (places + 1) / 2, _ORDER, mode="edge")
    gauss_points = [edges[:-1] + np.diff(edges) * (0.5 + side / math.sqrt(12)) for side in (-1, 1)]
    designs = np.array([BSpline.design_matrix(x, knots, _ORDER).toarray() for x in gauss_points])
    coefficients, fitted, curvature = _matched(designs, log_prior(np.array(gauss_points)), mean)
    design = designs.mean(axis=0)
    responses = np.linalg.solve(curvature, design.T @ deviations)
    residual, noise = mean - fitted, deviations - fitted[:, None] * (design @ responses)
    # What the spline misses beyond the noise: of the cdf, and of the density in each block of cells.
    tails = np.minimum(np.cumsum(mean), mean.sum() - np.cumsum(mean)) + 0.01
    overall = (np.abs(np.cumsum(residual)) - 4 * np.linalg.norm(np.cumsum(noise, axis=0), axis=1)) / tails
    blocks = np.kron(np.eye(len(mean) // _BLOCK), np.ones(_BLOCK))
    excess = np.abs(blocks @ residual) - 4 * np.linalg.norm(blocks @ noise, axis=1)
    local = excess / np.sqrt(blocks @ fitted * (blocks @ fitted).max() + 1e-300)
    misfit = float(max(overall.max(), local.max(), 0.0))
    return BSpline(knots, np.column_stack([coefficients, responses]), _ORDER), misfit


def _matched(designs: Array, offsets: Array, mean: Array) -> tuple[Array, Array, Array]:
    """Poisson regression of the cells' shares: its coefficients, its shares, and its curvature."""
    design = designs.mean(axis=0)
    # A slight stiffness bridges cells that no chain has visited.
    bending = np.diff(np.eye(design.shape[1]), 2, axis=0)
    stiffness = 1e-9 * bending.T @ bending
    coefficients = np.linalg.lstsq(design, np.log(np.maximum(mean, 1e-6 * mean.max())) - offsets.mean(axis=0))[0]
    for _ in range(200):
        fitted = np.exp(designs @ coefficients + offsets).mean(axis=0)
        curvature = design.T @ (fitted[:, None] * design) + stiffness
        step = np.linalg.solve(curvature, design.T @ (mean - fitted) - stiffness @ coefficients)
        coefficients = coefficients + step / max(1, np.abs(design @ step).max())
        if np.abs(design @ step).max() < 1e-7:
            break
    return coefficients, fitted, curvature


@dataclass(frozen=True)
class _Chained(FittedModel):
    """Offers the chains' own states as candidates for joint draws."""

    samples: ChainSamples

    def joint_points(self, posterior: Posterior, number: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        """All the states that were kept, chain after chain, however many are asked for."""
        states, transport = (
            self.samples.states.reshape(len(self.samples.states), -1).astype(float),
            self.samples.transport,
        )
        values = transport.values(states[0])
        log_weights = (
            numerics_of(posterior).log_prior(values)
            - self.samples.log_prior(states[0])
            + np.log(transport.stretch(states[0]))
        )
        return values, states[1:], np.where(np.isfinite(log_weights), log_weights, -np.inf)

    def candidates(self, posterior: Posterior, number: int, rng: np.random.Generator) -> Candidates | None:
        if posterior.parameter.integer:
            return None
        values, z, log_weights = self.joint_points(posterior, number, rng)
        return Candidates(values, log_weights, self.namer(values, z, rng), pool=len(values) / 4).resampled(number, rng)
