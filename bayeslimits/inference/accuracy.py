"""How accurate a fit has to be, and how far a curve is from that."""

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

# However large the limit, its error must be small beside the posterior's width.
_SHARE_OF_WIDTH = 0.02
_HELD = np.array([1e-4, 1e-3, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95, 0.99, 1 - 1e-3, 1 - 1e-4])
# No affordable work shrinks an error by more than this factor.
_HOPELESS = 20.0


@dataclass(frozen=True)
class Shortfall:
    """`error` is the worst limit's relative error. `reducible` exceeds one by the factor that more work should gain.

    If `is_coarse`, interpolation and not sampling makes most of the error. `places` are where the posteriors that
    fall short live. `core` holds the limits, and the tails that decide them.
    """

    reducible: float
    error: float
    is_coarse: bool
    places: Array
    core: Array
    uncharted: float


@dataclass(frozen=True)
class AccuracyTarget:
    """The limits under these priors and at these levels are wanted to `rtol`."""

    priors: tuple[Prior, ...]
    levels: tuple[float, ...]
    rtol: float
    progress: Callable[[str], None]

    def shortfall(self, likelihood: Likelihood, *, of_width: float | None = None) -> Shortfall:
        ratio, error, uncharted, is_coarse = 0.0, 0.0, 0.0, False
        places, core = [np.empty(0)], [np.array([likelihood.centre])]
        levels, count = np.array(self.levels), len(self.levels)
        near = 1 - levels if likelihood.parameter.limit_side == "lower" else levels
        for prior in self.priors:
            try:
                posterior = likelihood.posterior(prior)
                probabilities = np.concatenate([near, 1 - near, (1 - levels) / 2, (1 + levels) / 2])
                values, errors, sampled, spread, outside = numerics_of(posterior).accuracy(probabilities)
            except NoAnswerError:
                # No accuracy mends an improper posterior; whoever asks for it is told.
                continue
            scales = np.maximum(np.abs(values), spread) + 1e-300
            # The other ends of intervals need only be good enough to be quoted, unless they lie in an empty gap.
            enough = np.maximum(np.minimum(WORST_ERROR * scales, spread / 4) / 2, self.rtol * scales)
            # Where there are several peaks, the distance between them is no measure of how well a limit is known.
            steps = np.minimum(near, 1 - near) / 2
            widths = np.minimum(
                4
                * (
                    numerics_of(posterior).rough_quantile(near + steps)
                    - numerics_of(posterior).rough_quantile(near - steps)
                ),
                spread,
            )
            widths = np.where(widths > 0, widths, spread)
            scales[:count] = np.maximum(np.abs(values[:count]), widths) + 1e-300
            wanted = np.empty(len(values))
            wanted[:count] = (
                of_width * widths if of_width else np.minimum(self.rtol * scales[:count], _SHARE_OF_WIDTH * widths)
            )
            wanted[count:] = np.where(errors < _HOPELESS * enough, enough, np.inf)[count:]
            if likelihood.diagnostics.uses_chains:
                # More draws do nothing for the error of a rough tail.
                own = float((sampled / np.maximum(wanted - (errors - sampled), errors - sampled + 1e-300)).max())
            else:
                own = float((errors / (wanted + 1e-300)).max())
            is_coarse |= bool(np.any((errors > wanted) & (errors > 2 * sampled)))
            limits, errors, scales = values[:count], errors[:count], scales[:count]
            if own > 1:
                beyond = 1 - (1 - max(self.levels)) * np.array([1, 0.1, 0.01, 1e-5 if of_width else 0.01])
                places.append(numerics_of(posterior).rough_quantile(np.concatenate([_HELD, beyond, 1 - beyond])))
            if len(core) < 3:
                tail = (1 - max(self.levels)) / 100
                core.append(
                    np.append(
                        numerics_of(posterior).rough_quantile(np.array([tail, 1 - tail])), [limits.min(), limits.max()]
                    )
                )
            ratio, error, uncharted = max(ratio, own), max(error, (errors / scales).max()), max(uncharted, outside)
        return Shortfall(ratio, float(error), is_coarse, np.concatenate(places), np.concatenate(core), uncharted)
