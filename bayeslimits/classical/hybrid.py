"""The hybrid methods, which are classical in the signal and average over the priors of the nuisances.

With P the chance of the observed count or fewer, and E the average over the nuisances, the upper limit on mu solves

    E[P(mu S + b)] = 1 - level               for Cousins and Highland's method,
    E[P(mu S + b)] / E[P(b)] = 1 - level     for CLs.

`upper_limits` solves the equation for a given E, and E is refined until the limit converges.

The nuisances are placed by their normal scores. One or two get an even grid, which converges exponentially on a
smooth integrand and, unlike a Gauss rule, keeps resolving the step that a high count makes. More get Sobol points.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from scipy.optimize.elementwise import bracket_root

from bayeslimits._core.checks import Array, positive
from bayeslimits._core.defaults import DEFAULT_SEED
from bayeslimits.classical.base import Classical, Method, Side
from bayeslimits.classical.inputs import counts, tail_chance
from bayeslimits.classical.poisson_tails import log_poisson_cdf
from bayeslimits.classical.root_finding import Intervals, root
from bayeslimits.classical.setups import nominal_yields, observed_data, require_one_channel, whole_counts, yields
from bayeslimits.errors import NoAnswerError, NotApplicableError
from bayeslimits.inference.toys.generate import CountingSimulator, Toys
from bayeslimits.models.base import Model
from bayeslimits.models.constraints import Free

_NOTICEABLE_SHARE = 1e-6
"""If more of the priors than this is left out, a note says so."""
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
_STRIDES = 6
"""The search doubles its stride in log(mu), so that six strides reach a factor of 1e55 on either side of the scale."""
_RELATIVE_TOLERANCE = 1e-11


type LogProbability = Callable[[Array, Array], Array]
"""From `n` and `mu` to the log of the chance of `n` counts or fewer at `mu`, averaged over the nuisances.

`n` and `mu` are one-dimensional float arrays of equal length. The chance must not rise with `mu`, and must
be defined from zero to far beyond the limit; there, its log may be -inf.
"""


@dataclass(frozen=True)
class Hybrid(Method):
    """`relative` divides the averaged chance by its value without a signal, which makes the method CLs."""

    relative: bool

    def require(self, model: Model, side: Side, level: float) -> None:
        require_one_channel(model)

    def intervals(self, model: Model, side: Side, level: float, outcomes: Toys) -> Intervals:
        limits = _averaged_limits(model, self.relative, level, outcomes, _FOR_TOYS).limits
        return Intervals(np.where(np.isnan(limits), np.nan, -np.inf), limits)

    def results(self, model: Model, levels: list[float]) -> list[Classical]:
        return [self._result(model, level) for level in levels]

    def _result(self, model: Model, level: float) -> Classical:
        name, data = self.name, observed_data(model)
        found = _averaged_limits(model, self.relative, level, data, _FOR_A_RESULT)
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
            cls = found if self.relative else _averaged_limits(model, True, level, data, _FOR_A_RESULT)
            cause = "so few events are too unlikely even without a signal"
            if cls.converged[0] and np.isnan(cls.limits[0]):
                cause = "the sensitivity is too often zero"
            return Classical(name, level, None, None, None, 0.0, (f"{name} has no {100 * level:.6g}% limit: {cause}",))
        if found.left_out > _NOTICEABLE_SHARE:
            notes.append(f"{name} leaves out the part of the nuisances' priors where signal or background is negative")
        interval = (bound, limit) if limit >= bound else None
        return Classical(name, level, interval, None, limit, float(found.errors[0]), tuple(notes))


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


_FOR_A_RESULT = Effort(agreeing=4, on_a_grid=1e-7, sampled=2e-4, most_points=2**18)
_FOR_TOYS = Effort(agreeing=2, on_a_grid=1e-3, sampled=5e-3, most_points=2**15)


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


def _averaged_limits(model: Model, relative: bool, level: float, toys: Toys, effort: Effort) -> Averaged:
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
    limits, too_far_out = np.where(converged, recent[0], np.nan), rims > _MOST_ON_THE_RIM
    return Averaged(limits[which], errors[which], converged[which], too_far_out[which], left_out)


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


def upper_limits(log_probability: LogProbability, n: ArrayLike, level: float, *, scale: float, relative: bool) -> Array:
    """For each count, the mu at which the averaged chance of so few counts is 1 - level.

    With `relative`, the chance is first divided by its value at mu = 0, which gives CLs. `scale` is a rough size for
    mu, in its own units. The limit is NaN where the chance starts below 1 - level, and where it never falls so low.
    """
    observed, scale = counts(n), positive(scale, "the scale of the parameter")
    distinct, position = np.unique(observed, return_inverse=True)
    log_tail = np.log(tail_chance(level))
    without_signal = _checked(log_probability, distinct, np.zeros_like(distinct))
    if relative and np.isinf(without_signal).any():
        raise NoAnswerError("CLs is undefined, because the observed count has no chance at all without a signal")
    target = log_tail + (without_signal if relative else np.zeros_like(distinct))
    limits = np.where(without_signal == target, 0.0, np.nan)
    if (solvable := without_signal > target).any():
        limits[solvable] = _crossing(log_probability, distinct[solvable], target[solvable], scale)
    return limits[position].reshape(observed.shape)[()]


def _crossing(log_probability: LogProbability, n: Array, target: Array, scale: float) -> Array:
    """Where the log-chance, which starts above `target`, falls to it; NaN if it never does."""

    def excess(log_mu: Array, seen: Array, wanted: Array) -> Array:
        # The log-chance falls exponentially in log(mu); arcsinh straightens it, which saves calls.
        difference = _checked(log_probability, seen, scale * np.exp(log_mu)) - wanted
        return np.arcsinh(np.maximum(difference, -np.finfo(float).max))

    search = bracket_root(excess, -1.0, 1.0, args=(n, target), maxiter=_STRIDES)
    found = search.success
    if np.any(~found & (search.f_bracket[0] < 0)):
        raise NoAnswerError(f"the limit lies too far below the expected scale of {scale:g} to be found")
    low, high = (end[found] for end in search.bracket)
    limits = np.full_like(n, np.nan)
    limits[found] = scale * np.exp(root(excess, low, high, n[found], target[found], tolerance=_RELATIVE_TOLERANCE))
    return limits


def _checked(log_probability: LogProbability, n: Array, mu: Array) -> Array:
    result = np.asarray(log_probability(n, mu), dtype=float)
    if (undefined := np.isnan(result)).any():
        raise NoAnswerError(f"the chance of {n[undefined][0]:g} counts or fewer is undefined at {mu[undefined][0]:g}")
    return result
