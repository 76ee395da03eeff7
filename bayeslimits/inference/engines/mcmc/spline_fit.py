"""A smooth log L from the chains' shares of the cells in x, by Poisson regression on B-splines.

Cell i is expected to hold m_i, the mean over the cell of exp(B(x) c + log prior(x)), and the coefficients c maximise
sum(s_i log m_i - m_i) for the shares s. Each replicate's deviation d from the mean shares moves the coefficients by
H^-1 B'd, with H the curvature of that sum. Those responses carry the sampling error into every figure.
"""

import math

import numpy as np
from scipy.interpolate import BSpline

from bayeslimits._core.checks import Array, ArrayFunction

BLOCK = 4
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


def fit_spline(edges: Array, shares: Array, log_prior: ArrayFunction) -> tuple[BSpline, float]:
    """A spline whose first column is log L and whose others are the replicates' deviations, and its misfit.

    The misfit is the relative error that remains beyond the noise. `shares` has the shape (cells, replicates).
    """
    fits = []
    for pieces in _PIECES:
        # At most three pieces for five blocks, so that the cells determine every piece.
        fits.append(_spline_of(edges, shares, log_prior, min(pieces, 3 * len(shares) // (5 * BLOCK))))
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
    blocks = np.kron(np.eye(len(mean) // BLOCK), np.ones(BLOCK))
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
