"""What a scan keeps of each point: its limits, and enough of its likelihood to give the R-function at any value."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.results.curve.piecewise import DEGREE, Curve
from bayeslimits.results.likelihood import Likelihood

type Status = Literal["ok", "bad input", "no answer", "crashed"]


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


@dataclass(frozen=True, kw_only=True)
class PointLimits:
    """The limits at one point. A figure that was not asked for, or that failed, is None, and `status` tells which."""

    status: Status = "ok"
    reason: str = ""
    observed: float | None = None
    observed_error: float | None = None
    expected: tuple[float, ...] | None = None
    """From -2 to +2 sigma."""
    expected_error: tuple[float, ...] | None = None
    form: str = ""
    """Of the expected limits: exact, toys, ranked or asimov."""
    toys: int = 0
    sensitivity_bound: float | None = None
    significance: float | None = None
    """Of a discovery, which only asymptotic CLs gives."""
    engine: str = ""
    notes: tuple[str, ...] = ()
    curve: RCurve | None = field(default=None, repr=False)


@dataclass(frozen=True, kw_only=True)
class ScanPoint(PointLimits):
    """A point's limits, with its name and its coordinates."""

    name: str
    at: tuple[float, ...]
    """The place on each of the scan's axes."""
