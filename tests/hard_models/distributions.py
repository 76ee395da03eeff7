"""Priors of nuisances and of the parameter, each with the points at which a grid must be cut to resolve it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

# A Gaussian holds 1e-15 of its mass beyond this many standard deviations.
REACH = 8.0
# An excess that the parameter leaves unexplained pulls a nuisance further, which is where the outer steps go.
_STEPS = np.concatenate([[-15, -11.5], np.linspace(-REACH, REACH, 7), [11.5, 15]])


@dataclass(frozen=True)
class Distribution:
    """A nuisance's prior. The input states `bounds`; `marks` run over the part of them that holds any mass."""

    family: str
    arguments: tuple
    bounds: tuple[float, float]
    density: Callable
    marks: np.ndarray

    @property
    def is_smooth(self):
        return self.family in ("normal", "flat", "gamma")


def _distribution(family, arguments, bounds, density, marks):
    return Distribution(family, arguments, bounds, density, np.unique(np.clip(marks, *bounds)))


def _bell(z):
    return np.exp(-0.5 * z * z)


def normal(mean=0.0, sd=1.0, bounds=(-np.inf, np.inf)):
    return _distribution("normal", (mean, sd), bounds, lambda t: _bell((t - mean) / sd), mean + sd * _STEPS)


def flat(low, high, cells=4):
    return _distribution("flat", (), (low, high), np.ones_like, np.linspace(low, high, cells + 1))


def sideband(count, bounds=(0.0, np.inf)):
    """A factor that is measured by `count` events: Gamma(count + 1, rate count)."""
    tails, counts = special.ndtr(-np.abs(_STEPS)), stats.gamma(count + 1)
    marks = np.where(_STEPS < 0, counts.ppf(tails), counts.isf(tails)) / count
    return _distribution("gamma", (count,), bounds, lambda t: np.exp(count * (np.log(t) - t + 1)), marks)


def split_normal(mean, below, above, bounds):
    def density(t):
        return _bell((t - mean) / np.where(t < mean, below, above))

    marks = mean + _STEPS * np.where(_STEPS < 0, below, above)
    return _distribution("split normal", (mean, below, above), bounds, density, marks)


def laplace(scale):
    marks = scale * np.linspace(-36, 36, 19)
    return _distribution("laplace", (scale,), (-np.inf, np.inf), lambda t: np.exp(-np.abs(t) / scale), marks)


def triangular(low, peak, high):
    corners = [low, peak, high]
    return _distribution("triangular", (peak,), (low, high), lambda t: np.interp(t, corners, [0, 1, 0]), corners)


def normal_mixture(weights, means, sds):
    def density(t):
        return sum(w / sd * _bell((t - mean) / sd) for w, mean, sd in zip(weights, means, sds, strict=True))

    marks = np.ravel([mean + sd * _STEPS for mean, sd in zip(means, sds, strict=True)])
    return _distribution("mixture", (weights, means, sds), (-np.inf, np.inf), density, marks)


@dataclass(frozen=True)
class Prior:
    """The parameter's prior: the text that a user types, and the density that the text means."""

    text: str
    density: Callable
    marks: tuple = ()


FLAT = Prior("flat", np.ones_like)
LOG_FLAT = Prior("log-flat", np.reciprocal)


def joined_points(places, heights):
    text = "points:" + ",".join(f"{x!r},{y!r}" for x, y in zip(places, heights, strict=True))
    return Prior(text, lambda x: np.interp(x, places, heights, left=0, right=0), tuple(places))


def positive_mixture(weights, means, sds):
    """Gaussians cut at zero. Each weight is the share of its part above zero."""
    text = "+".join(f"{w!r}*normal:{mean!r},{sd!r}" for w, mean, sd in zip(weights, means, sds, strict=True))
    mixture = normal_mixture(weights / special.ndtr(np.divide(means, sds)), means, sds)
    return Prior(text, mixture.density, tuple(mixture.marks))
