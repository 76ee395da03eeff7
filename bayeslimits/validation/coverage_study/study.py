"""How often an interval holds the true value."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayeslimits._core import notebook
from bayeslimits._core.checks import Array, check_seed, whole
from bayeslimits._core.defaults import DEFAULT_SEED
from bayeslimits._core.messages import some
from bayeslimits._core.progress import Progress
from bayeslimits.classical.inputs import numbers
from bayeslimits.errors import InputError, NotApplicableError
from bayeslimits.inference.fit import as_model
from bayeslimits.inference.laplace.coarse_scans import MOST_NUISANCES
from bayeslimits.inference.toys.free_factors import FreeFactor, factor_notes, with_factors
from bayeslimits.inference.toys.generate import simulator_of
from bayeslimits.inference.toys.regions import TRIAL_TOYS, batch_obstacle
from bayeslimits.inference.toys.true_values import true_factors
from bayeslimits.models.constraints import Sideband
from bayeslimits.models.parameter import Parameter
from bayeslimits.parallel.tasks import check_workers
from bayeslimits.results.likelihood_curve import STANDARD_RATIO
from bayeslimits.validation.coverage_study.estimated import can_estimate, estimated
from bayeslimits.validation.coverage_study.exact import Ensemble, exact_ensemble
from bayeslimits.validation.coverage_study.rule import Function, Rule
from bayeslimits.validation.coverage_study.toys import Simulation

DEFAULT_LEVEL, DEFAULT_TOYS = 0.9, 4000
MOST_TOYS, MOST_TRUE_VALUES = 10**9, 10_000
_FALSE_ALARM = 0.01
"""The chance that toys find undercoverage in a method that covers everywhere, whatever the number of true values."""
_BENEFIT = 2
"""Estimated toys are taken to undercover only if they still do with so many times their doubt added."""
_SAME_MINIMUM = 0.1
"""Minima of the coverage that differ by less than this share of its error are equal, and the first is reported."""
_WORTH_A_NOTE = 1e-6
"""If a larger share of the outcomes has no interval, a note says so."""


@dataclass(frozen=True, eq=False)
class Coverage:
    """How often one kind of interval holds the true value. Get one from `coverage`.

    Attributes
    ----------
    parameter : Parameter
        The parameter of interest.
    method : str
        The name of the method, or of the user's function.
    prior : str or None
        The name of the prior, for a credible interval.
    interval : str
        The kind of interval, such as `upper` or `central`.
    level : float
        The level with which the coverage is compared. The sensitivity bound does not depend on it.
    true : ndarray
        The true values. The next four arrays have one entry for each.
    coverage : ndarray
        The share of repeated experiments whose interval holds the true value.
    error : ndarray
        The standard error of toys, with that of any estimates, or a bound on the numerical error of an exact result.
    mean_length : ndarray
        The mean length of the intervals within the parameter's range, over the outcomes that have one.
    without_interval : ndarray
        The share of outcomes that have no interval, and so do not cover.
    worst, worst_at : float
        The least coverage, and the true value at which it occurs. An exact result also looks between the values
        of `true`.
    undercovers : bool
        Whether the coverage is below the level somewhere, by more than its errors can explain.
    verdict : str
        The finding, as a sentence.
    toys : int or None
        The number of toys for each true value, or None for an exact result.
    curve : tuple of ndarray, or None
        For an exact result, rising true values with one on each side of every jump, and the coverage at them.
    notes : tuple of str
        The conventions that were applied.
    free_factors : tuple of FreeFactor
        The true values that the free factors were given.
    """

    _repr_html_ = notebook.html_of

    parameter: Parameter = field(repr=False)
    method: str
    prior: str | None
    interval: str
    level: float
    true: Array = field(repr=False)
    coverage: Array = field(repr=False)
    error: Array = field(repr=False)
    mean_length: Array = field(repr=False)
    without_interval: Array = field(repr=False)
    worst: float
    worst_at: float
    undercovers: bool
    verdict: str
    toys: int | None
    curve: tuple[Array, Array] | None = field(repr=False)
    notes: tuple[str, ...] = field(repr=False)
    free_factors: tuple[FreeFactor, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        arrays = self.true, self.coverage, self.error, self.mean_length, self.without_interval
        for array in (*arrays, *(self.curve or ())):
            array.setflags(write=False)

    @property
    def label(self) -> str:
        """The method, with its prior if it has one."""
        return self.method if self.prior is None else f"{self.method}, prior {self.prior}"


def coverage(
    model: Any,
    true: ArrayLike,
    *,
    interval: str,
    poi: Any = None,
    method: str | Function = "bayes",
    prior: Any = None,
    level: float | str = DEFAULT_LEVEL,
    toys: int | None = None,
    average: bool = False,
    assume: Mapping[str, float] | None = None,
    seed: int = DEFAULT_SEED,
    workers: Any = None,
    progress: Progress | None = None,
) -> Coverage:
    """Find the share of repeated experiments whose interval holds the true value of the parameter.

    The result is exact where the data allow it: for counts without nuisances, and for a Gaussian measurement.
    Otherwise it comes from toys, in which the nuisances keep their stated values and their auxiliary measurements
    are redrawn. With over ten nuisances, the credible intervals of a counting model's toys are estimated, and
    corrected by a dozen full fits.

    Parameters
    ----------
    model : Model or pymc.Model
        The experiment. Its observed counts serve only to fit the true values of any free factors.
    true : array_like
        The true values of the parameter.
    interval : str
        `upper`, `lower`, `central`, `shortest`, or `bound` for the sensitivity bound.
    poi : str, PyMC variable or Parameter, optional
        The parameter of interest, as in `fit`.
    method : str or callable
        `bayes`, the name of a classical method, or a function from many outcomes to their `(lower, upper)`. The
        function gets `Toys`, or the measured values of a Gaussian.
    prior : str or Prior, optional
        The prior of a credible interval. The default is the model's first.
    level : float or str
        The level of the interval.
    toys : int, optional
        The number of toys for each true value. If given, toys are used even where an exact result exists.
    average : bool
        Draw the true nuisances from their priors, and leave the auxiliary measurements as they are stated.
    assume : mapping, optional
        The true values of free factors, by name or by pattern, in place of fitted ones.
    seed : int
        The seed of the toys. The result does not depend on the workers.
    workers : int, str, distributed.Client or Executor, optional
        A number of processes, a Dask scheduler's address, or a pool. By default, long work takes all cores.
    progress : callable, optional
        Called with a line of text as the work advances.

    Returns
    -------
    Coverage
        The coverage at each true value, its minimum, and a verdict.

    Examples
    --------
    >>> import bayeslimits as bl
    >>> coverage(bl.Poisson(None), [1, 8], interval="upper", prior="flat").undercovers
    False
    """
    model = as_model(model, poi)
    rule = Rule.of(model, method, interval, level, prior)
    values = _true_values(true, rule.model.parameter)
    toys = None if toys is None else whole(toys, "the number of toys", 1, MOST_TOYS)
    seed = check_seed(seed)
    check_workers(workers)
    factors = true_factors(model, [values.min(), values.max()], controls_first=False, assume=assume)
    rule = replace(rule, model=with_factors(rule.model, factors))
    if toys is None and (ensemble := exact_ensemble(rule, values, workers)):
        return _exact(ensemble, values)
    is_estimated = can_estimate(rule, (toys or DEFAULT_TOYS) * len(values))
    obstacle = None if is_estimated else _obstacle(rule, values, average)
    if toys is None and obstacle:
        raise NotApplicableError(
            f"this model's toys cannot be read in batches, because {obstacle}. Each takes a full fit, so give their "
            "number to go ahead, as in --toys 200"
        )
    simulation, tell = Simulation(rule, average, not obstacle, seed), progress or (lambda _: None)
    found = (_estimated if is_estimated else _simulated)(simulation, values, toys or DEFAULT_TOYS, workers, tell)
    return replace(found, notes=(*found.notes, *factor_notes(factors)), free_factors=factors)


def _true_values(true: ArrayLike, parameter: Parameter) -> Array:
    values = numbers(true, "the true value").ravel()
    if not 1 <= len(values) <= MOST_TRUE_VALUES:
        raise InputError(f"give from 1 to {MOST_TRUE_VALUES} true values, not {len(values)}")
    if (outside := values[(values < parameter.lower) | (values > parameter.upper)]).size:
        raise InputError(
            f"the true value {outside[0]:g} lies outside the range of {parameter.name}, "
            f"[{parameter.lower:g}, {parameter.upper:g}]"
        )
    if parameter.integer and (broken := values[values % 1 != 0]).size:
        raise InputError(f"{parameter.name} is an integer, so its true value cannot be {broken[0]:g}")
    return values


def _obstacle(rule: Rule, true: Array, average: bool) -> str | None:
    """Why each toy would take a slow full fit, if it would. The least and the greatest true value are tried."""
    if not rule.needs_fits:
        return None
    model, rng = rule.fitted_model, np.random.default_rng(DEFAULT_SEED)
    size = len(model.floating)
    if model.bins and (not size or (size <= MOST_NUISANCES and rule.model.parameter.integer)):
        return None
    simulator = simulator_of(rule.model)
    for value in np.unique([true.min(), true.max()]):
        # Drawn for any model, so that one without toys is refused here and is not told to ask for some.
        toys = simulator.toys(value, TRIAL_TOYS, rng, from_priors=average)
        if not (model.bins or model.forward or model.spectra):
            return "its data are not counts"
        if obstacle := batch_obstacle(model, toys, rule.is_profile):
            return obstacle
    return None


def _exact(ensemble: Ensemble, true: Array) -> Coverage:
    rule, (places, curve) = ensemble.rule, ensemble.curve(true)
    lowest = int(np.argmax(curve <= curve.min() + _SAME_MINIMUM * ensemble.error))
    worst, name = float(curve[lowest]), rule.model.parameter.name
    undercovers = worst < rule.level - 2 * ensemble.error
    span = f"{name} from {true.min():.6g} to {true.max():.6g}" if np.ptp(true) else f"{name} = {true[0]:.6g}"
    least = f"the least coverage for {span} is {_percent(worst)}" + f", at {places[lowest]:.5g}" * (len(places) > 1)
    length, missing = ensemble.length_and_missing(true)
    return Coverage(
        *_subject(rule),
        true=true,
        coverage=ensemble.coverage(true),
        error=np.full(len(true), ensemble.error),
        mean_length=length,
        without_interval=missing,
        worst=worst,
        worst_at=float(places[lowest]),
        undercovers=undercovers,
        verdict=f"{'Undercovers' if undercovers else 'Covers'} at {_percent(rule.level)}: {least}.",
        toys=None,
        curve=(places, curve),
        notes=tuple(_rule_notes(rule, missing)),
    )


def _simulated(simulation: Simulation, true: Array, toys: int, workers: Any, progress: Progress) -> Coverage:
    covered, missing, total_length = simulation.totals(true, toys, workers, progress)
    with np.errstate(invalid="ignore"):
        return _of_toys(simulation, true, toys, covered, missing, total_length / (toys - missing), np.zeros(len(true)))


def _estimated(simulation: Simulation, true: Array, toys: int, workers: Any, progress: Progress) -> Coverage:
    own = estimated(simulation.rule, true, toys, simulation.average, simulation.seed, workers, progress)
    found = _of_toys(simulation, true, toys, np.rint(own.shares * toys), np.zeros(len(true)), own.lengths, own.doubts)
    note = f"The toys' intervals were estimated, and corrected by full fits of {own.fits}; the errors allow for that."
    return replace(found, notes=(*found.notes, note))


def _of_toys(
    simulation: Simulation, true: Array, toys: int, covered: Array, missing: Array, length: Array, doubts: Array
) -> Coverage:
    """`doubts` are any errors of the shares that cover, beyond those from the number of toys."""
    rule, shares, lowest = simulation.rule, covered / toys, int(covered.argmin())
    # Half a toy on each side keeps the error above zero where every toy covers.
    softened = (covered + 0.5) / (toys + 1)
    errors = np.sqrt(softened * (1 - softened) / toys + doubts**2)
    at_most = min(covered[lowest] + np.rint(_BENEFIT * doubts[lowest] * toys), toys)
    undercovers = bool(special.bdtr(at_most, toys, rule.level) * len(true) < _FALSE_ALARM)
    share = f"{_percent(shares[lowest])} ± {100 * errors[lowest]:.2g}%"
    least = f"the least coverage is {share}, at {rule.model.parameter.name} = {true[lowest]:.5g}"
    if undercovers:
        verdict = f"Undercovers at {_percent(rule.level)}: {least}, which is too low for chance."
    else:
        verdict = f"No sign of undercoverage at {_percent(rule.level)}: {least}"
        tries = f" among {len(true)} true values" * (len(true) > 1)
        verdict += f", which chance can explain{tries}." if shares[lowest] < rule.level else "."
    return Coverage(
        *_subject(rule),
        true=true,
        coverage=shares,
        error=errors,
        mean_length=length,
        without_interval=missing / toys,
        worst=float(shares[lowest]),
        worst_at=float(true[lowest]),
        undercovers=undercovers,
        verdict=verdict,
        toys=toys,
        curve=None,
        notes=(*_toy_notes(simulation), *_rule_notes(rule, missing / toys)),
    )


def _subject(rule: Rule) -> tuple[Parameter, str, str | None, str, float]:
    return rule.model.parameter, rule.name, rule.prior.name if rule.prior else None, rule.kind, rule.level


def _percent(share: float) -> str:
    """The share in per cent, with enough digits that one just below 100% does not read as 100%."""
    digits = 4 if not 0.999 < share < 1 else 3 - int(np.log10(1 - share))
    return f"{100 * round(share, 8):.{digits}g}%"


def _rule_notes(rule: Rule, missing: Array) -> Iterator[str]:
    if rule.kind == "bound":
        yield f"The sensitivity bound (R = {STANDARD_RATIO}) claims no level; the level here is only a yardstick."
    if rule.collapses_at_zero and rule.prior:
        yield (
            f"Zero counts have no proper posterior under the prior {rule.prior.name}. For coverage alone, its limit "
            "is taken: all the probability at zero."
        )
    if missing.max() > _WORTH_A_NOTE:
        subject = rule.name if rule.prior is None else f"the prior {rule.prior.name}"
        yield f"With {subject}, up to {_percent(missing.max())} of outcomes have no interval, and do not cover."


def _toy_notes(simulation: Simulation) -> Iterator[str]:
    rule = simulation.rule
    yield "Toys see only the true values that were asked for; the coverage may be lower between them."
    has_nuisances, forward = bool(rule.model.stated_priors()), rule.model.forward
    if has_nuisances and simulation.average:
        yield "The true nuisances are drawn from their priors, and their auxiliary measurements stay as stated."
    elif has_nuisances and forward:
        redrawn = f"The priors of {some(forward.measured)} count as auxiliary measurements, and are redrawn about them"
        yield "The true nuisances keep their stated values."
        if forward.measured:
            yield f"{redrawn}, except for any free factors."
        if others := [name for name in forward.names if name not in forward.measured]:
            yield f"The priors of {some(others)} stay as they are in every toy."
    elif has_nuisances:
        yield "The true nuisances keep their stated values, and each auxiliary measurement is redrawn about them."
    empty = [n.name for n in rule.model.floating if isinstance(n.constraint, Sideband) and not n.constraint.nominal]
    if empty and not simulation.average:
        yield f"An empty sideband has a true value of zero: {some(empty)}."
