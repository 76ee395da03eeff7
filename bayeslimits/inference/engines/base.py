"""What every engine offers, and the steps that they share."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from bayeslimits.errors import BayesLimitsError
from bayeslimits.inference.accuracy import AccuracyTarget
from bayeslimits.inference.engines.fitted_model import FittedModel
from bayeslimits.inference.laplace.approximation import LaplaceApproximation
from bayeslimits.inference.laplace.coarse_scans import depth_for
from bayeslimits.inference.logdensity.collapsed import Collapsed
from bayeslimits.results.curve.adaptive_fit import Exactly, Integrator, Panels, lay_out
from bayeslimits.results.curve.coarse_scan import BULK
from bayeslimits.results.curve.piecewise import Curve
from bayeslimits.results.diagnostics import Diagnostics
from bayeslimits.results.likelihood import Likelihood

_READABLE_DEPTH = 20.0
"""A curve only approaches a zero of L, so log L at the insensitive value is read from it only down to this depth."""
_PEAK_DEPTH, _WIDTHS_TO_A_PEAK = 4 * BULK, 30
"""Every peak down to this depth lies within so many widths. The cut-offs that test for an improper posterior are
larger multiples of the width, so they cut off no peak."""
_PILOT_TOLERANCE, _PILOT_SPLITS = 1e-2, 2
"""Laplace's approximation is seldom better than this in log L, so its curve is not refined further."""
_NO_DIAGNOSTICS = Diagnostics()


@dataclass(frozen=True)
class Request:
    """What a fit asks of an engine. All random numbers come from `rng`, and `seed` is recorded in the result."""

    accuracy: AccuracyTarget
    seed: int
    rng: np.random.Generator


class Engine(Protocol):
    """A way to integrate the nuisances out. `choice.ENGINES` lists them by name."""

    integrates_per_bin: bool
    """Whether nuisances that act on one bin each may be integrated out before the engine sees the density."""

    def obstacle(self, laplace: LaplaceApproximation) -> BayesLimitsError | None:
        """Give the reason why this engine does not suit the model, or None if it does."""

    def run(self, laplace: LaplaceApproximation, request: Request) -> Likelihood:
        """Make the curve, with the engine's `Diagnostics`. Raise an `IntegrationError` if it cannot be trusted."""


def finished(
    laplace: LaplaceApproximation,
    curve: Curve,
    integrator: Integrator,
    engine: str = "",
    seed: int = 0,
    source: FittedModel | None = None,
    diagnostics: Diagnostics = _NO_DIAGNOSTICS,
) -> Likelihood:
    """Wrap a curve of log L, which `integrator` computes, as a likelihood whose peak is near one."""
    insensitive, coarse, top = np.array([laplace.insensitive]), laplace.coarse, laplace.coarse.heights.max()
    if curve.reach[0] <= laplace.insensitive <= curve.reach[1] and curve(insensitive)[0] > top - _READABLE_DEPTH:
        log_insensitive = curve(insensitive)[0]
    else:
        log_insensitive = integrator(insensitive, np.ones(1, dtype=int)).values[0]
    if isinstance(laplace.density, Collapsed):
        curve = replace(curve, errors=curve.errors + laplace.density.error)
    diagnostics = replace(diagnostics, nuisances=laplace.density.full.size, modes=max(len(laplace.mode_paths), 1))
    farthest = np.abs(coarse.points[coarse.summits][coarse.drops[coarse.summits] < _PEAK_DEPTH] - coarse.centre)
    place = coarse.centre, max(coarse.width, farthest.max(initial=0) / _WIDTHS_TO_A_PEAK), float(log_insensitive - top)
    return Likelihood(
        laplace.density.model, curve.shifted(-top), *place, engine, seed, diagnostics, source or FittedModel(laplace)
    )


def pilot_likelihood(laplace: LaplaceApproximation) -> Likelihood:
    """Give the likelihood in Laplace's approximation, which shows roughly where each prior's posterior lies."""
    coarse, rough = laplace.coarse, Exactly(laplace.rough, _PILOT_TOLERANCE)
    curve = Panels(rough, lay_out(coarse, depth_for(laplace.density.size)), coarse, _PILOT_SPLITS).resolve()
    return finished(laplace, curve, rough)
