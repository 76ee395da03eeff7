"""Chebyshev series sum(c_k T_k(x)) on [-1, 1], with T_k(x) = cos(k arccos x) and the c_k along the last axis."""

from functools import cache

import numpy as np
from numpy.polynomial import chebyshev

from bayeslimits._core.checks import Array

_MANY = 100
"""From this many points on, the recurrence is quicker than the cosines."""
_MOST_STEPS, _LAST_NEWTON_STEP, _LAST_BISECTION = 60, 1e-9, 1e-15
"""A root is at full precision after a step this small, since Newton's method squares the error. Bisection alone
gets there within 60 steps."""


@cache
def nodes(degree: int, *, ends: bool) -> Array:
    """Rising nodes. Those that include the ends are nested: doubling the degree keeps every one."""
    angles = np.arange(degree + 1) / max(degree, 1) if ends else (np.arange(degree + 1) + 0.5) / (degree + 1)
    return np.sin(np.pi * (angles - 0.5))


@cache
def fitting(degree: int, *, ends: bool) -> Array:
    """The matrix that turns a row of values at the nodes into coefficients."""
    return np.linalg.inv(chebyshev.chebvander(nodes(degree, ends=ends), degree)).T


@cache
def refining(degree: int, finer: int) -> Array:
    """The matrix that interpolates a column of values at the nested nodes of one degree to those of another."""
    return chebyshev.chebvander(nodes(finer, ends=True), degree) @ fitting(degree, ends=True).T


@cache
def integration(degree: int) -> Array:
    """The matrix that turns a row of coefficients into those of the integral from -1."""
    return chebyshev.chebint(np.eye(degree + 1), lbnd=-1, axis=1)


@cache
def differentiation(degree: int) -> Array:
    """The matrix that turns a row of coefficients into those of the derivative, padded to the same length."""
    return np.pad(chebyshev.chebder(np.eye(degree + 1), axis=1), ((0, 0), (0, 1)))


def basis(x: Array, length: int) -> Array:
    """T_k(x) for each k below `length`, along a new last axis."""
    if x.size < _MANY:
        return np.cos(np.arccos(x)[..., None] * np.arange(length))
    return chebyshev.chebvander(x, length - 1)


def evaluate(coefficients: Array, x: Array) -> Array:
    """The value of each series at its own x."""
    return np.vecdot(coefficients, basis(x, coefficients.shape[-1]))


def solve(coefficients: Array, targets: Array, lower: Array, upper: Array, start: Array) -> Array:
    """Where each series, which rises between `lower` and `upper`, meets its target: Newton's method, bracketed."""
    derivative = coefficients @ differentiation(coefficients.shape[-1] - 1)
    x, lower, upper = start.copy(), lower.copy(), upper.copy()
    active = np.arange(len(x))
    with np.errstate(all="ignore"):
        for _ in range(_MOST_STEPS):
            here = x[active]
            terms = basis(here, coefficients.shape[-1])
            excess = np.vecdot(coefficients[active], terms) - targets[active]
            lower[active], upper[active] = np.where(excess < 0, [here, upper[active]], [lower[active], here])
            newton = here - np.where(excess == 0, 0.0, excess / np.vecdot(derivative[active], terms))
            inside = (newton >= lower[active]) & (newton <= upper[active])
            x[active] = np.where(inside, newton, (lower[active] + upper[active]) / 2)
            active = active[np.abs(x[active] - here) > np.where(inside, _LAST_NEWTON_STEP, _LAST_BISECTION)]
            if not active.size:
                break
    return x
