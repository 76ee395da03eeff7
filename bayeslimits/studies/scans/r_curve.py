"""What a scan keeps of each point's likelihood: enough for the R-function at any value."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.results.curve.piecewise import DEGREE, Curve
from bayeslimits.results.likelihood import Likelihood


@dataclass(frozen=True, repr=False)
class RCurve:
    """log R as the fit's own Chebyshev panels, in plain numbers. `insensitive` is the value at which R is 1."""

    reach: tuple[float, float]
    insensitive: float
    edges: tuple[float, ...]
    anchors: tuple[float | None, ...]
    spans: tuple[float, ...]
    coefficients: tuple[float, ...]

    @classmethod
    def of(cls, likelihood: Likelihood) -> RCurve | None:
        """None where the data are impossible without signal, so that R does not exist."""
        if math.isinf(likelihood.log_insensitive):
            return None
        (curve,) = likelihood.curve.factors
        curve = curve.shifted(-likelihood.log_insensitive)
        return cls(
            likelihood.reach,
            likelihood.parameter.insensitive_value,
            tuple(curve.edges.tolist()),
            tuple(None if math.isnan(anchor) else anchor for anchor in curve.anchors.tolist()),
            tuple(curve.spans.ravel().tolist()),
            tuple(curve.coefficients.ravel().tolist()),
        )

    def __call__(self, values: Array) -> Array:
        """R, or NaN where the curve does not reach."""
        panels = len(self.anchors)
        curve = Curve(
            np.array(self.edges),
            np.array(self.anchors, dtype=float),
            np.reshape(self.spans, (panels, 2)),
            np.reshape(self.coefficients, (panels, DEGREE + 1)),
            np.zeros(panels),
            np.zeros((panels, 0, DEGREE + 1)),
        )
        with np.errstate(over="ignore"):
            r = np.where((values >= self.reach[0]) & (values <= self.reach[1]), np.exp(curve(values)), np.nan)
        return np.where(values == self.insensitive, 1.0, r)
