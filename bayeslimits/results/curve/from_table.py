"""A likelihood from a table of its values.

log L is interpolated by cubics. Each kind of cubic is tried with every second point left out, and the kind that best
predicts those points is used. Its misses give the curve's error.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline, PchipInterpolator

from bayeslimits._core.checks import Array, ArrayFunction
from bayeslimits._core.defaults import DEFAULT_SEED
from bayeslimits.errors import InputError, NotApplicableError
from bayeslimits.models.base import Model
from bayeslimits.priors.objective import Estimated, error_of
from bayeslimits.results.curve import chebyshev
from bayeslimits.results.curve.adaptive_fit import continued
from bayeslimits.results.curve.coarse_scan import CoarseScan, Span
from bayeslimits.results.curve.piecewise import DEGREE, UNKNOWN, Curve, coordinate
from bayeslimits.results.diagnostics import Diagnostics
from bayeslimits.results.likelihood import JointSource, Likelihood
from bayeslimits.results.posterior import Posterior
from bayeslimits.results.refusals import TABLE_ENGINE

_FEWEST_POINTS = 5
"""Four points of a Poisson likelihood leave a third of all limits wrong by more than 2%."""
_NEAR_ONE = 0.7
"""R = 1 is added at an insensitive lower bound if the first row's |log R| is below this, which is a factor of two."""


@dataclass(frozen=True)
class CurveOnly(JointSource):
    """The joint source of a likelihood that has no nuisances to draw. It may be the product of several `parts`."""

    parts: tuple[Likelihood, ...] = ()

    def log_information(self, *, marginal: bool) -> ArrayFunction:
        if not self.parts:
            raise NotApplicableError(
                "the jeffreys and reference priors need the model, and a table holds only its curve"
            )
        terms = [part.log_information(marginal=marginal) for part in self.parts]
        return Estimated(lambda values: np.logaddexp.reduce([own(values) for own in terms]), max(map(error_of, terms)))

    def candidates(self, posterior: Posterior, number: int, rng: np.random.Generator) -> None:
        return None


def interpolated(model: Model, values: Array, log_l: Array, *, is_ratio: bool, error: float = 0.0) -> Likelihood:
    """`is_ratio` says that log L is zero at the insensitive value. `error` is that of the points themselves."""
    parameter = model.parameter
    held = np.flatnonzero(np.isfinite(log_l))
    if len(held) < (fewest := 2 if parameter.integer else _FEWEST_POINTS):
        raise InputError(
            f"a curve needs {fewest} or more points above zero to be interpolated, and this has {len(held)}; add rows"
        )
    if len(held) != held[-1] - held[0] + 1:
        raise InputError(
            f"the curve is zero at {values[held[np.diff(held).argmax()] + 1]:g}, between points where it is not, and "
            "its logarithm cannot be interpolated there; give its small values with their digits, or as -2lnL"
        )
    vanishes = held[0] > 0
    values, log_l = values[held], log_l[held]
    if is_ratio and parameter.insensitive_value == parameter.lower < values[0] and abs(log_l[0]) < _NEAR_ONE:
        values, log_l = np.append(parameter.lower, values), np.append(0.0, log_l)
    # A likelihood that rises steeply from a bound is a power of the distance to it.
    anchors = [math.nan, *[parameter.lower] * bool(-math.inf < parameter.lower < values[0])]
    curve = _best_curve(values, log_l, anchors[::-1] if vanishes else anchors, error + 1e-15)
    coarse = CoarseScan.everywhere(curve, values[0], values[-1], values.tolist())
    curve = continued(curve, Span(parameter.lower, parameter.upper, (values[0] + values[-1]) / 2, coarse.width))
    insensitive = float(np.clip(parameter.insensitive_value, -1e140, 1e140))
    log_insensitive = 0.0 if is_ratio else float(curve(np.array([insensitive]))[0])
    place = coarse.centre, coarse.width, log_insensitive
    return Likelihood(model, curve, *place, TABLE_ENGINE, DEFAULT_SEED, Diagnostics(), CurveOnly())


def _best_curve(values: Array, log_l: Array, anchors: list[float], error: float) -> Curve:
    """Of cubics in the value or its logarithm, smooth or monotone, those that best predict points held out."""
    trials = []
    for anchor in anchors:
        x = coordinate(values, anchor)
        for kind in (CubicSpline, PchipInterpolator):
            misses = np.zeros(len(x))
            for start in (1, 2):
                out = np.arange(start, len(x) - 1, 2)
                misses[out] = np.abs(kind(np.delete(x, out), np.delete(log_l, out))(x[out]) - log_l[out])
            trials.append((misses @ np.exp(log_l - log_l.max()), anchor, x, kind(x, log_l), misses))
    _, anchor, x, spline, misses = min(trials, key=lambda trial: trial[0])
    spans = np.column_stack([x[:-1], x[1:]])
    at_nodes = spline(spans[:, :1] + np.diff(spans) * (chebyshev.nodes(3, ends=True) + 1) / 2)
    coefficients = np.pad(at_nodes @ chebyshev.fitting(3, ends=True), ((0, 0), (0, DEGREE - 3)))
    # With the held-out points back in, the spacing halves, which gains at least a factor of four.
    errors = np.minimum(np.maximum(misses[1:], misses[:-1]) / 4 + error, UNKNOWN)
    no_scatter = np.zeros((len(spans), 0, DEGREE + 1))
    return Curve(values, np.full(len(spans), anchor), spans, coefficients, errors, no_scatter)
