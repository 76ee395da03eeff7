"""The Fisher information of a user's model from its toys, where no formula gives it.

I(mu) is the mean square of the slope of log L over the data that mu produces. Toys are drawn at some knots, and all
of them serve every knot, each weighted by its likelihood there over its mean likelihood at all the knots. That makes
the noise nearly the same at neighbouring knots, and only the shape of I matters to a prior.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import logsumexp

from bayeslimits._core.checks import Array
from bayeslimits._core.defaults import DEFAULT_SEED
from bayeslimits._core.messages import ADVICE
from bayeslimits.errors import NotApplicableError
from bayeslimits.inference.logdensity.user_model.forward import Forward
from bayeslimits.inference.logdensity.user_model.statistics import log_likelihoods
from bayeslimits.priors.objective import Estimated

_KNOTS, _NEAR_A_BOUND = 16, np.logspace(-6, -2.5, 4)
"""The knots across the likelihood's bulk, and the further ones near a bound, as shares of that bulk's length."""
_MOST_TOYS, _FEWEST_TOYS, _BUDGET = 1200, 200, 5e4
"""The toys at each knot. Large data sets get fewer, down to the second figure, to hold the third's numbers."""
_PARTS = 8
"""The toys are split into so many parts, whose scatter gives the error."""
_STEP = 1e-4
"""The step of a slope, as a share of the distance to the next knot or to a bound."""
_END_KNOTS = 4
"""Beyond the knots, the information goes on as the power law through so many of the last."""
_MOST_BIAS = 0.2
"""The slopes have a mean of zero, unless the range of the data depends on the parameter. Noise leaves far less than
this share of their spread."""


@dataclass(frozen=True, eq=False)
class _Knots:
    """log I, from its `logs` at rising `places`."""

    lower: float
    upper: float
    places: Array
    logs: Array

    def __call__(self, values: Array) -> Array:
        from scipy.interpolate import PchipInterpolator

        places = _place(values, self.lower, self.upper)
        inside = np.clip(places, self.places[0], self.places[-1])
        ends = slice(_END_KNOTS), slice(-_END_KNOTS, None)
        slopes = (np.polyfit(self.places[own], self.logs[own], 1)[0] for own in ends)
        beyond = np.where(places < inside, *slopes) * np.isfinite([self.lower, self.upper]).any()
        return PchipInterpolator(self.places, self.logs)(inside) + beyond * (places - inside)


def _place(values: Array, lower: float, upper: float) -> Array:
    """A coordinate in which a power of the distance to a bound is a straight line."""
    distances = [own for own, end in ((values - lower, lower), (upper - values, upper)) if np.isfinite(end)]
    logs = [np.log(np.maximum(own, np.finfo(float).tiny)) for own in distances]
    return logs[0] - logs[1] if len(logs) == 2 else logs[0] * (1 if np.isfinite(lower) else -1) if logs else values


@lru_cache(maxsize=4)
def simulated_information(
    forward: Forward, bounds: tuple[float, float], bulk: tuple[float, float], held: tuple[tuple[str, float], ...]
) -> Estimated:
    """The information within the parameter's `bounds`, with the nuisances at their stated values or `held`."""
    (lower, upper), (first, last), rng = bounds, bulk, np.random.default_rng(DEFAULT_SEED)
    # The knots crowd towards the ends, where a count's information changes fastest.
    shares = (1 - np.cos(np.pi * (np.arange(_KNOTS) + 0.5) / _KNOTS)) / 2
    shares = np.concatenate([_NEAR_A_BOUND[: None if first == lower else 0], shares])
    shares = np.append(shares, 1 - _NEAR_A_BOUND[: None if last == upper else 0])
    knots = np.unique(first + (last - first) * shares)
    steps = _STEP * np.minimum(np.gradient(knots), np.minimum(knots - lower, upper - knots))
    truth = forward.stated(float(knots[len(knots) // 2]), dict(held))
    size = len(forward.repeats(forward.at(knots[-1:], truth), rng))
    number = int(np.clip(_BUDGET / size, _FEWEST_TOYS, _MOST_TOYS)) // _PARTS
    toys = forward.repeats(forward.at(np.tile(knots, number * _PARTS), truth), rng)
    with np.errstate(all="ignore"):
        low, high = np.hsplit(log_likelihoods(forward, toys, np.append(knots - steps, knots + steps), truth), 2)
        weights = np.nan_to_num(np.exp((low + high) / 2 - logsumexp((low + high) / 2, axis=1, keepdims=True)))
        slopes = np.where(weights > 0, (high - low) / (2 * steps), 0.0)
    sums = np.array([(weights * slopes**power).reshape(_PARTS, -1, len(knots)).sum(axis=1) for power in range(3)])
    total, mean, square = sums.sum(axis=1)
    if not (square > 0).all() or np.median(np.abs(mean) / np.sqrt(square * total)) > _MOST_BIAS:
        raise NotApplicableError(
            "these do not follow a likelihood that changes smoothly with the parameter. "
            f"{ADVICE}Give the prior as a log-density instead"
        )
    noise = sums[2] / sums[0] * (total / square) / 2
    error = np.median((noise - np.median(noise, axis=1, keepdims=True)).std(axis=0, ddof=1)) / _PARTS**0.5
    return Estimated(_Knots(lower, upper, _place(knots, lower, upper), np.log(square / total)), float(error))
