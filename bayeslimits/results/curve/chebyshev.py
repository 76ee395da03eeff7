"""Chebyshev series on [-1, 1], with the coefficients along the last axis."""

from functools import cache

import numpy as np
from numpy.polynomial import chebyshev

from bayeslimits._core.checks import Array


@cache
def nodes(degree: int, *, ends: bool) -> Array:
    """Rising nodes. Those that include the ends are nested: doubling the degree keeps every one."""
    angles = np.arange(degree + 1) / max(degree, 1) if ends else (np.arange(degree + 1) + 0.5) / (degree + 1)
    return np.sin(np.pi * (angles - 0.5))


@cache
def fitting(degree: int, *, ends: bool) -> Array:
    """values at the nodes @ this = coefficients."""
    return np.linalg.inv(chebyshev.chebvander(nodes(degree, ends=ends), degree)).T


@cache
def integration(degree: int) -> Array:
    """coefficients @ this = coefficients of the integral from -1."""
    return chebyshev.chebint(np.eye(degree + 1), lbnd=-1, axis=1)


@cache
def differentiation(degree: int) -> Array:
    """coefficients @ this = coefficients of the derivative, padded to the same length."""
    return np.pad(chebyshev.chebder(np.eye(degree + 1), axis=1), ((0, 0), (0, 1)))


def basis(x: Array, length: int) -> Array:
    if x.size < 100:
        return np.cos(np.arccos(x)[..., None] * np.arange(length))
    # For many points the recurrence beats the cosines.
    return chebyshev.chebvander(x, length - 1)


def evaluate(coefficients: Array, x: Array) -> Array:
    """One series for each x."""
    return np.vecdot(coefficients, basis(x, coefficients.shape[-1]))


def solve(coefficients: Array, targets: Array, lower: Array, upper: Array, start: Array) -> Array:
    """Where each series, which rises between `lower` and `upper`, meets its target: Newton's method, bracketed."""
    derivative = coefficients @ differentiation(coefficients.shape[-1] - 1)
    x, lower, upper = start.copy(), lower.copy(), upper.copy()
    active = np.arange(len(x))
    with np.errstate(all="ignore"):
        for _ in range(60):
            here = x[active]
            terms = basis(here, coefficients.shape[-1])
            excess = np.vecdot(coefficients[active], terms) - targets[active]
            lower[active], upper[active] = np.where(excess < 0, [here, upper[active]], [lower[active], here])
            newton = here - np.where(excess == 0, 0.0, excess / np.vecdot(derivative[active], terms))
            inside = (newton >= lower[active]) & (newton <= upper[active])
            x[active] = np.where(inside, newton, (lower[active] + upper[active]) / 2)
            active = active[np.abs(x[active] - here) > np.where(inside, 1e-9, 1e-15)]
            if not active.size:
                break
    return x
