"""CLs and Cousins-Highland limits for one channel, with the average over the nuisances' priors refined to convergence.

The nuisances are placed by their normal scores. One or two get an even grid, which converges exponentially on a
smooth integrand and, unlike a Gauss rule, keeps resolving the step that a high count makes. More get Sobol points.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayeslimits._core.checks import Array
from bayeslimits._core.defaults import DEFAULT_SEED
from bayeslimits.classical.hybrid_solver import upper_limits
from bayeslimits.classical.poisson_tails import log_poisson_cdf
from bayeslimits.classical.setups import nominal_yields, whole_counts, yields
from bayeslimits.errors import NoAnswerError, NotApplicableError
from bayeslimits.inference.toys.generate import CountingSimulator, Toys
from bayeslimits.models.base import Model
from bayeslimits.models.constraints import Free

_MOST_ON_A_GRID = 2
"""With more nuisances than this, a fine enough grid would have too many points."""
_REACH = 8.0
"""The grid's half-width in sigmas. Beyond it, a probability rounds to one."""
_RIM, _MOST_ON_THE_RIM = 7.0, 1e-5
"""If more than this share of the average comes from beyond this many sigmas, the part off the grid may matter."""
_FIRST_SIDE, _GROWTH = 14, 1.4
"""The points along the first grid's side, and their growth from one grid to the next; empirical choices."""
_FIRST_SOBOL, _MOST_SOBOL_VALUES = 512, 2**24
"""The size of the first Sobol set, and the most coordinates in any, which bounds the memory."""
_LARGEST_ARRAY = 2**19
"""Toys are solved in blocks of about this many numbers, to bound the memory."""
_WORST_ERROR = 0.01
"""A limit with a larger relative error is not given."""
_SOLVER_ERROR = 1e-10
"""A bound on the root finder's relative error, which is added to that of every limit."""


@dataclass(frozen=True)
class Effort:
    """How far the average is refined.

    Refinement stops at `most_points`, or when `agreeing` successive limits lie within a relative tolerance, which is
    `on_a_grid` or `sampled` according to the kind of points.
    """

    agreeing: int
    on_a_grid: float
    sampled: float
    most_points: int


FOR_A_RESULT = Effort(agreeing=4, on_a_grid=1e-7, sampled=2e-4, most_points=2**18)
FOR_TOYS = Effort(agreeing=2, on_a_grid=1e-3, sampled=5e-3, most_points=2**15)


@dataclass(frozen=True, eq=False)
class Averaged:
    """For each outcome: the limit, its error, and whether it converged. A converged NaN means that there is none."""

    limits: Array
    errors: Array
    converged: Array
    too_far_out: Array
    """Whether the average depends on a nuisance beyond the rim of the grid."""
    left_out: float
    """The largest share of the priors in which the signal or the background is negative."""


@dataclass(frozen=True, eq=False)
class _Points:
    probabilities: Array
    log_weights: Array
    on_the_rim: Array


def averaged_limits(model: Model, relative: bool, level: float, toys: Toys, effort: Effort) -> Averaged:
    """The upper limit for each toy, under the priors that its own auxiliary measurements give."""
    simulator = CountingSimulator(model)
    for name in (name for name, constraint in simulator.constraints.items() if isinstance(constraint, Free)):
        raise NotApplicableError(f"averages over the nuisances' priors, and the free normalisation {name} has none")
    whole_counts(toys)
    toys, which = toys.distinct()
    size, one_event = len(simulator.constraints), 1 / nominal_yields(simulator)[0]
    tolerance = effort.on_a_grid if size <= _MOST_ON_A_GRID else effort.sampled
    recent = np.full((effort.agreeing if size else 1, len(toys)), -np.inf)
    errors, rims, left_out = np.full(len(toys), np.inf), np.zeros(len(toys)), 0.0
    open_ = np.arange(len(toys))
    for points in _ever_finer(size, effort.most_points):
        recent[:, open_] = np.roll(recent[:, open_], 1, axis=0)
        step = max(1, _LARGEST_ARRAY // points.log_weights.size // max(size, 1))
        for block in np.split(open_, range(step, len(open_), step)):
            average = _Average(simulator, toys[block], points)
            recent[0, block], rims[block] = average.solved(relative, level, one_event)
            left_out = max(left_out, average.left_out)
        with np.errstate(invalid="ignore"):
            errors = np.where(np.isnan(recent).all(axis=0), 0.0, np.nan_to_num(np.ptp(recent, axis=0), nan=np.inf))
        if not (open_ := np.flatnonzero(errors > tolerance * np.fmax(recent[0], one_event))).size:
            break
    sizes = np.fmax(recent[0], one_event)
    converged = (errors <= _WORST_ERROR * sizes) & (rims <= _MOST_ON_THE_RIM)
    errors = errors + (rims + _SOLVER_ERROR) * sizes
    columns = np.where(converged, recent[0], np.nan), errors, converged, rims > _MOST_ON_THE_RIM
    limits, errors, converged, too_far_out = (column[which] for column in columns)
    return Averaged(limits, errors, converged, too_far_out, left_out)


def _ever_finer(size: int, most_points: int) -> Iterator[_Points]:
    if not size:
        yield _Points(np.empty((0, 1)), np.zeros(1), np.zeros(1, dtype=bool))
    elif size <= _MOST_ON_A_GRID:
        side = _FIRST_SIDE
        while side**size <= most_points:
            # No grid holds the points of the one before, so an unresolved step cannot pass for convergence.
            axis = _REACH * ((2 * np.arange(side) + 1) / side - 1)
            scores = np.array(np.meshgrid(*[axis] * size)).reshape(size, -1)
            yield _Points(special.ndtr(scores), -(scores**2).sum(axis=0) / 2, np.abs(scores).max(axis=0) > _RIM)
            side = 2 * round(_GROWTH / 2 * side)
    else:
        from scipy.stats import qmc

        rng, number = np.random.default_rng(DEFAULT_SEED), _FIRST_SOBOL
        while number <= most_points and number * size <= _MOST_SOBOL_VALUES:
            probabilities = qmc.Sobol(size, bits=52, rng=rng).random(number).T
            yield _Points(probabilities, np.zeros(number), np.zeros(number, dtype=bool))
            number *= 2


class _Average:
    """The chance of so few counts, for some toys on one set of points."""

    def __init__(self, simulator: CountingSimulator, toys: Toys, points: _Points) -> None:
        nuisances = _nuisances(simulator, toys, points.probabilities)
        shape = nuisances.shape[1:]
        found = yields(simulator, nuisances.reshape(len(nuisances), shape[0] * shape[1]))
        sensitivity, background = (np.broadcast_to(x.reshape(shape), (len(toys), shape[1])) for x in found)
        allowed = np.isfinite(sensitivity)
        if not allowed.any(axis=1).all():
            raise NoAnswerError("has no limit: the nuisances' priors make the signal or the background negative")
        self.left_out = float((~allowed @ special.softmax(points.log_weights)).max())
        self._log_weights = special.log_softmax(np.where(allowed, points.log_weights, -np.inf), axis=1)
        self._sensitivity, self._background = np.where(allowed, sensitivity, 0), np.where(allowed, background, 0)
        self._counts, self._on_the_rim = toys.observed[0], points.on_the_rim

    def _log_terms(self, toy: Array, mu: Array) -> Array:
        row = toy.astype(int)
        means = mu[:, None] * self._sensitivity[row] + self._background[row]
        return log_poisson_cdf(self._counts[row, None], means) + self._log_weights[row]

    def _log_average(self, toy: Array, mu: Array) -> Array:
        return special.logsumexp(self._log_terms(toy, mu), axis=1)

    def solved(self, relative: bool, level: float, one_event: float) -> tuple[Array, Array]:
        """The limits, and the share of each one's average that comes from the rim of the grid."""
        # The solver tells its cases apart by a whole number. Toys with equal counts differ, so it gets their places.
        toys, scale = np.arange(len(self._counts), dtype=float), one_event * (1 + float(np.median(self._counts)))
        limits = upper_limits(self._log_average, toys, level, scale=scale, relative=relative)
        used = [limits, np.where(np.isnan(limits), np.nan, 0.0)] if relative else [limits]
        shares = [special.softmax(self._log_terms(toys, mu), axis=1) @ self._on_the_rim for mu in used]
        return limits, np.nan_to_num(np.max(shares, axis=0))


def _nuisances(simulator: CountingSimulator, toys: Toys, probabilities: Array) -> Array:
    """Shape (nuisances, toys, points), with one row for all toys if their priors are the same."""
    if not toys.auxiliary:
        return simulator.at_quantiles(probabilities)[:, None]
    nuisances = np.empty((len(probabilities), len(toys), probabilities.shape[1]))
    for i, (name, stated) in enumerate(simulator.constraints.items()):
        levels, place = np.unique(probabilities[i], return_inverse=True)
        measured, which = np.unique(toys.auxiliary.get(name, np.zeros(len(toys))), return_inverse=True)
        nuisances[i] = np.array([stated.with_auxiliary(x).quantiles(levels) for x in measured])[which][:, place]
    return nuisances
