"""How accurate a fit has to be, and how far a curve is from that.

A limit's error must be below `rtol` times the limit, and below 2% of the posterior's width. The other ends of
intervals need only be good enough to be quoted.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.errors import NoAnswerError
from bayeslimits.priors import Prior
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.results.posterior import numerics_of
from bayeslimits.results.univariate.errors import WORST_ERROR

_SHARE_OF_WIDTH = 0.02
"""However large the limit, its error must be this small beside the posterior's width."""
_HOPELESS = 20.0
"""No affordable work shrinks an error by more than this factor. A larger one marks a quantile in an empty gap."""
_SPANNING = np.array([1e-4, 1e-3, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95, 0.99, 1 - 1e-3, 1 - 1e-4])
"""Quantiles that between them touch every panel which holds a posterior."""
_TAIL_SHARES, _PRECISE_TAIL_SHARE = (1, 0.1, 0.01), 1e-5
"""The panels beyond a limit are refined out to these shares of its tail. A precise rule has to go further."""


@dataclass(frozen=True)
class Shortfall:
    """How far a curve is from the accuracy, under the worst of the priors."""

    reducible: float
    """The factor by which more work should shrink the errors. The accuracy is reached if it is at most one."""
    error: float
    """The largest relative error of a limit."""
    is_coarse: bool
    """Whether interpolation, and not sampling, makes most of the error."""
    places: Array
    """Values of the parameter that span the posteriors which fall short."""
    core: Array
    """The peak, the limits and the tails that decide them, where the weights have to be sound."""
    uncharted: float
    """The largest share of a posterior that lies beyond the ends of the curve."""


@dataclass(frozen=True)
class AccuracyTarget:
    """The limits under these priors and at these levels are wanted to `rtol`."""

    priors: tuple[Prior, ...]
    levels: tuple[float, ...]
    rtol: float
    progress: Callable[[str], None]
    is_only_a_check: bool = False
    """Whether `rtol` is enough even with two nuisances, where quadrature could do better at a far higher cost."""

    def shortfall(self, likelihood: Likelihood, *, of_width: float | None = None) -> Shortfall:
        """Judge a curve. A rule without sampling aims at the share `of_width` of the width, in place of `rtol`."""
        ratio, error, uncharted, is_coarse = 0.0, 0.0, 0.0, False
        places, core = [np.empty(0)], [np.array([likelihood.centre])]
        levels, count, tail = np.array(self.levels), len(self.levels), 1 - max(self.levels)
        near = 1 - levels if likelihood.parameter.limit_side == "lower" else levels
        probabilities = np.concatenate([near, 1 - near, (1 - levels) / 2, (1 + levels) / 2])
        for prior in self.priors:
            try:
                numerics = numerics_of(likelihood.posterior(prior))
                values, errors, sampled, spread, outside = numerics.accuracy(probabilities)
            except NoAnswerError:
                # No accuracy mends an improper posterior; whoever asks for it is told.
                continue
            scales, quantile = np.maximum(np.abs(values), spread) + 1e-300, numerics.rough_quantile
            enough = np.maximum(np.minimum(WORST_ERROR * scales, spread / 4) / 2, self.rtol * scales)
            wanted = np.where(errors < _HOPELESS * enough, enough, np.inf)
            # Where there are several peaks, the distance between them is no measure of how well a limit is known.
            steps = np.minimum(near, 1 - near) / 2
            widths = np.minimum(4 * (quantile(near + steps) - quantile(near - steps)), spread)
            widths = np.where(widths > 0, widths, spread)
            limits, scales = values[:count], np.maximum(np.abs(values[:count]), widths) + 1e-300
            wanted[:count] = of_width * widths if of_width else np.minimum(self.rtol * scales, _SHARE_OF_WIDTH * widths)
            if likelihood.diagnostics.uses_chains:
                # More draws do nothing for the error of a rough tail.
                own = float((sampled / np.maximum(wanted - (errors - sampled), errors - sampled + 1e-300)).max())
            else:
                own = float((errors / (wanted + 1e-300)).max())
            is_coarse |= bool(np.any((errors > wanted) & (errors > 2 * sampled)))
            if own > 1:
                beyond = 1 - tail * np.array([*_TAIL_SHARES, _PRECISE_TAIL_SHARE if of_width else _TAIL_SHARES[-1]])
                places.append(quantile(np.concatenate([_SPANNING, beyond, 1 - beyond])))
            if len(core) < 3:
                far = tail * _TAIL_SHARES[-1]
                core.append(np.append(quantile(np.array([far, 1 - far])), [limits.min(), limits.max()]))
            ratio, error = max(ratio, own), max(error, (errors[:count] / scales).max())
            uncharted = max(uncharted, outside)
        return Shortfall(ratio, float(error), is_coarse, np.concatenate(places), np.concatenate(core), uncharted)
