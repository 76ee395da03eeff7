"""The hybrid methods, which are classical in the signal and average over the priors of the nuisances.

With P the chance of the observed count or fewer, and E the average over the nuisances, the upper limit on mu solves

    E[P(mu S + b)] = 1 - level               for Cousins and Highland's method,
    E[P(mu S + b)] / E[P(b)] = 1 - level     for CLs.

`averaging` computes E, and `hybrid_solver` solves the equation.
"""

import math
from dataclasses import dataclass

import numpy as np

from bayeslimits.classical.averaging import FOR_A_RESULT, FOR_TOYS, averaged_limits
from bayeslimits.classical.base import Classical, Method, Side
from bayeslimits.classical.root_finding import Intervals
from bayeslimits.classical.setups import observed_data, require_one_channel
from bayeslimits.errors import NoAnswerError
from bayeslimits.inference.toys.generate import Toys
from bayeslimits.models.base import Model

_NOTICEABLE_SHARE = 1e-6
"""If more of the priors than this is left out, a note says so."""


@dataclass(frozen=True)
class Hybrid(Method):
    """`relative` divides the averaged chance by its value without a signal, which makes the method CLs."""

    relative: bool

    def require(self, model: Model, side: Side, level: float) -> None:
        require_one_channel(model)

    def intervals(self, model: Model, side: Side, level: float, outcomes: Toys) -> Intervals:
        limits = averaged_limits(model, self.relative, level, outcomes, FOR_TOYS).limits
        return Intervals(np.where(np.isnan(limits), np.nan, -np.inf), limits)

    def results(self, model: Model, levels: list[float]) -> list[Classical]:
        return [self._result(model, level) for level in levels]

    def _result(self, model: Model, level: float) -> Classical:
        name, data = self.name, observed_data(model)
        found = averaged_limits(model, self.relative, level, data, FOR_A_RESULT)
        limit, bound, notes = float(found.limits[0]), model.parameter.lower, []
        if found.too_far_out[0]:
            raise NoAnswerError(
                "has no trustworthy limit: its average depends on nuisances more than 7 sigma from their stated "
                "values, as when the count lies far below a well-known background. The method bayes follows them there"
            )
        if not found.converged[0]:
            raise NoAnswerError("has no trustworthy limit: its average over the nuisances does not settle to within 1%")
        if math.isnan(limit):
            # A deficit cannot leave CLs without a limit, so if CLs has none either, the cause is the sensitivity.
            cls = found if self.relative else averaged_limits(model, True, level, data, FOR_A_RESULT)
            cause = "so few events are too unlikely even without a signal"
            if cls.converged[0] and np.isnan(cls.limits[0]):
                cause = "the sensitivity is too often zero"
            return Classical(name, level, None, None, None, 0.0, (f"{name} has no {100 * level:.6g}% limit: {cause}",))
        if found.left_out > _NOTICEABLE_SHARE:
            notes.append(f"{name} leaves out the part of the nuisances' priors where signal or background is negative")
        interval = (bound, limit) if limit >= bound else None
        return Classical(name, level, interval, None, limit, float(found.errors[0]), tuple(notes))
