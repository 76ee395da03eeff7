"""How often an interval holds the true value."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayeslimits._core.checks import Array, check_seed
from bayeslimits._core.defaults import DEFAULT_SEED
from bayeslimits.classical.root_finding import numbers
from bayeslimits.errors import InputError, NotApplicableError
from bayeslimits.inference.engines.integration.quadrature import MOST_NUISANCES
from bayeslimits.inference.toys.free_factors import FreeFactor, factor_notes, free_factors, with_factors
from bayeslimits.inference.toys.generate import CountingSimulator, as_counting
from bayeslimits.inference.toys.regions import TRIAL_TOYS, batch_obstacle
from bayeslimits.models.constraints import Sideband
from bayeslimits.models.counting.description import Counting
from bayeslimits.models.parameter import Parameter
from bayeslimits.parallel.tasks import check_workers
from bayeslimits.results.likelihood import STANDARD_RATIO
from bayeslimits.validation.coverage_study.exact import Ensemble, exact_ensemble
from bayeslimits.validation.coverage_study.result import Coverage
from bayeslimits.validation.coverage_study.rule import Function, Rule
from bayeslimits.validation.coverage_study.toys import Simulation

DEFAULT_LEVEL, DEFAULT_TOYS = 0.9, 4000
MOST_TOYS, MOST_TRUE_VALUES = 10**9, 10_000
# The chance that toys call a method that covers everywhere one that undercovers, whatever the number of true values.
_FALSE_ALARM = 0.01
_WORTH_A_NOTE = 1e-6


def coverage(
    model: Any,
    true: ArrayLike,
    *,
    interval: str,
    method: str | Function = "bayes",
    prior: Any = None,
    level: float | str = DEFAULT_LEVEL,
    toys: int | None = None,
    average: bool = False,
    assume: Mapping[str, float] | None = None,
    seed: int = DEFAULT_SEED,
    workers: Any = None,
    progress: Callable[[str], None] | None = None,
) -> Coverage:
    """The share of repeated experiments whose interval holds the parameter, at each of its `true` values.

    `interval` is `upper`, `lower`, `central`, `shortest`, or `bound` for the sensitivity bound. `method` may be a
    function from many outcomes (`Toys`, or a Gaussian's measured values) to their `(lower, upper)`.

    The result is exact where the data allow it, unless `toys` gives a number for each true value. In toys the
    nuisances keep their stated values and their measurements are redrawn; with `average`, the measurements stay
    and the nuisances are drawn from their priors. The observed counts serve only to fit the true values of any
    free factors, which `assume` may state instead, by name or by pattern.

    >>> import bayeslimits as bl
    >>> coverage(bl.Poisson(None), [1, 8], interval="upper", prior="flat").undercovers
    False
    """
    rule = Rule.of(model, method, interval, level, prior)
    values = _true_values(true, rule.model.parameter)
    if toys is not None and (isinstance(toys, bool) or not isinstance(toys, Integral) or not 1 <= toys <= MOST_TOYS):
        raise InputError(f"the number of toys must be a whole number from 1 to {MOST_TOYS}, not {toys!r}")
    seed = check_seed(seed)
    check_workers(workers)
    factors: tuple[FreeFactor, ...] = ()
    if assume or isinstance(rule.model, Counting):
        counting = as_counting(model, "assuming a free factor")
        factors = free_factors(counting, [values.min(), values.max()], controls_first=False, assume=assume)
        rule = replace(rule, model=with_factors(as_counting(rule.model, "coverage"), factors))
    if toys is None and (ensemble := exact_ensemble(rule, values, workers)):
        return _exact(ensemble, values)
    obstacle = _obstacle(rule, values, average)
    if toys is None and obstacle:
        raise NotApplicableError(
            f"this model's toys cannot be read in batches, because {obstacle}. Each takes a full fit, so give their "
            "number to go ahead, as in --toys 200"
        )
    simulation = Simulation(rule, average, not obstacle, seed)
    found = _simulated(simulation, values, int(toys or DEFAULT_TOYS), workers, progress or (lambda _: None))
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
    if not isinstance(rule.model, Counting):
        return "it is a Gaussian measurement"
    size = len(rule.model.floating)
    if not size or (size <= MOST_NUISANCES and rule.model.parameter.integer):
        return None
    generator, rng = CountingSimulator(rule.model), np.random.default_rng(DEFAULT_SEED)
    for value in np.unique([true.min(), true.max()]):
        toys = generator.toys(value, TRIAL_TOYS, rng, from_priors=average)
        if obstacle := batch_obstacle(
            rule.model.continuous() if rule.is_profile else rule.model, toys, rule.is_profile
        ):
            return obstacle
    return None


def _exact(ensemble: Ensemble, true: Array) -> Coverage:
    rule, (places, curve) = ensemble.rule, ensemble.curve(true)
    # Of minima that differ only by numerical error, the first is reported.
    lowest = int(np.argmax(curve <= curve.min() + ensemble.error / 10))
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


def _simulated(
    simulation: Simulation, true: Array, toys: int, workers: Any, progress: Callable[[str], None]
) -> Coverage:
    rule, totals = simulation.rule, simulation.totals(true, toys, workers, progress)
    shares, lowest = totals.covered / toys, int(totals.covered.argmin())
    # Half a toy on each side keeps the error above zero where every toy covers.
    softened = (totals.covered + 0.5) / (toys + 1)
    errors = np.sqrt(softened * (1 - softened) / toys)
    undercovers = bool(special.bdtr(totals.covered[lowest], toys, rule.level) * len(true) < _FALSE_ALARM)
    least = (
        f"the least coverage is {_percent(shares[lowest])} ± {100 * errors[lowest]:.2g}%, "
        f"at {rule.model.parameter.name} = {true[lowest]:.5g}"
    )
    if undercovers:
        verdict = f"Undercovers at {_percent(rule.level)}: {least}, which is too low for chance."
    else:
        verdict = f"No sign of undercoverage at {_percent(rule.level)}: {least}"
        tries = f" among {len(true)} true values" * (len(true) > 1)
        verdict += f", which chance can explain{tries}." if shares[lowest] < rule.level else "."
    with np.errstate(invalid="ignore"):
        length = totals.length / (toys - totals.missing)
    return Coverage(
        *_subject(rule),
        true=true,
        coverage=shares,
        error=errors,
        mean_length=length,
        without_interval=totals.missing / toys,
        worst=float(shares[lowest]),
        worst_at=float(true[lowest]),
        undercovers=undercovers,
        verdict=verdict,
        toys=toys,
        curve=None,
        notes=(*_toy_notes(simulation), *_rule_notes(rule, totals.missing / toys)),
    )


def _subject(rule: Rule) -> tuple[Parameter, str, str | None, str, float]:
    return rule.model.parameter, rule.name, rule.prior.name if rule.prior else None, rule.kind, rule.level


def _percent(share: float) -> str:
    """With enough digits that a share just below one does not read as 100%."""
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
    if not isinstance(rule.model, Counting):
        return
    if rule.model.floating and simulation.average:
        yield "The true nuisances are drawn from their priors, and their auxiliary measurements stay as stated."
    elif rule.model.floating:
        yield "The true nuisances keep their stated values, and each auxiliary measurement is redrawn about them."
    empty = [n.name for n in rule.model.floating if isinstance(n.constraint, Sideband) and not n.constraint.nominal]
    if empty and not simulation.average:
        yield f"An empty sideband has a true value of zero: {', '.join(empty[:6])}."
