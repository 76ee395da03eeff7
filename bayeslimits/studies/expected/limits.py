"""Expected limits: the median and the bands of the limit over the data that the experiment might see."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Literal

import numpy as np

from bayeslimits._core import notebook
from bayeslimits._core.checks import check_seed, finite
from bayeslimits._core.defaults import DEFAULT_RTOL, DEFAULT_SEED
from bayeslimits.errors import InputError, NotApplicableError
from bayeslimits.inference.fit import as_model, fit, with_choices
from bayeslimits.inference.laplace.coarse_scans import MOST_NUISANCES
from bayeslimits.inference.toys.free_factors import FreeFactor, factor_notes, free_factors, with_factors
from bayeslimits.inference.toys.generate import CountingSimulator, as_counting
from bayeslimits.inference.toys.interval_rules import IntervalRule
from bayeslimits.inference.toys.regions import TRIAL_TOYS, batch_obstacle
from bayeslimits.models.base import Model
from bayeslimits.models.measurements import Gaussian
from bayeslimits.models.parameter import Parameter
from bayeslimits.studies.expected.bands import SIGMAS, Bands, Study
from bayeslimits.studies.expected.enumeration import enumerated
from bayeslimits.studies.expected.ranked_toys import MOST_FITS, RANKED_TOYS, ranked_bands

DEFAULT_TOYS, _FEWEST_TOYS = 1000, 50
_ASIMOV_NOTE = (
    "The Asimov bands are an approximation: they take the nuisances at their stated values, and the estimate as "
    "Gaussian. Their errors are those of the fits alone. With few events or lopsided nuisances they can lie 10% or "
    "more from the bands of toys, so quote those."
)

type Form = Literal["exact", "toys", "ranked", "asimov"]


@dataclass(frozen=True)
class Expected:
    """Five limits from -2 to +2 sigma, with their numerical errors, for data generated at `signal`.

    They are upper limits, or lower ones where `parameter.limit_side` says so.
    """

    _repr_html_ = notebook.html_of

    parameter: Parameter
    prior: str
    level: float
    signal: float
    form: Form
    toys: int
    expected: tuple[float, ...]
    errors: tuple[float, ...]
    notes: tuple[str, ...]
    free_factors: tuple[FreeFactor, ...] = ()
    """The true values that the free factors were given."""

    @property
    def median(self) -> float:
        return self.expected[2]


def expected_limits(
    model: Model,
    *,
    priors: Iterable[Any] | None = None,
    levels: Iterable[float | str] | None = None,
    signal: float | None = None,
    toys: int | None = None,
    asimov: bool = False,
    assume: Mapping[str, float] | None = None,
    engine: str = "auto",
    rtol: float = DEFAULT_RTOL,
    seed: int = DEFAULT_SEED,
    workers: Any = None,
    progress: Callable[[str], None] | None = None,
) -> tuple[Expected, ...]:
    """One result for each prior and level.

    Free factors are fitted to the control regions, and only if those are not enough to the signal regions too.
    `assume` states their true values instead, by name or by pattern.
    The nuisances are drawn from their priors. By default the outcomes are summed exactly where they are few enough,
    and otherwise sampled by toys; where each takes a full fit, many are ranked and a few dozen fitted.
    `engine` and `rtol` apply to the fits on which bands fall, and not to ranked toys. Toy and outer Asimov bands stop
    at 0.5%.
    """
    model = with_choices(as_model(model), priors, levels)
    model, parameter = replace(model, levels=model.study_levels), model.parameter
    truth = parameter.insensitive_value if signal is None else finite(signal, "the injected signal")
    if signal is not None and not parameter.lower <= truth <= parameter.upper:
        raise InputError(f"the injected signal {truth:g} lies outside [{parameter.lower:g}, {parameter.upper:g}]")
    if toys is not None and asimov:
        raise InputError("ask either for toys or for the Asimov form, not for both")
    if toys is not None and toys < _FEWEST_TOYS:
        raise InputError(f"the outer bands need {_FEWEST_TOYS} or more toys, not {toys}")
    cases = list(product(model.default_priors(), model.levels))
    readings = [IntervalRule(parameter.limit_side, cl, prior) for prior, cl in cases]
    form: Form
    factors: tuple[FreeFactor, ...] = ()
    if isinstance(model, Gaussian) and not assume:
        form, number, notes, bands = "exact", 0, [], _of_gaussian(model, truth, readings)
    else:
        counting = as_counting(model, "assuming a free factor" if assume else "an expected limit")
        factors = free_factors(counting, [truth], controls_first=True, assume=assume)
        options = {"engine": engine, "rtol": rtol, "seed": check_seed(seed), "progress": progress or (lambda _: None)}
        study = Study(CountingSimulator(with_factors(counting, factors)), truth, readings, options)
        form, number, bands, told = _of_counts(study, toys, asimov, workers)
        notes = [*factor_notes(factors), *told, *study.notes]
    results = []
    for (prior, cl), own in zip(cases, bands, strict=True):
        limits, errors = zip(*own, strict=True)
        results.append(Expected(parameter, prior.name, cl, truth, form, number, limits, errors, tuple(notes), factors))
    return tuple(results)


def _of_gaussian(model: Gaussian, truth: float, readings: list[IntervalRule]) -> list[Bands]:
    if model.sigma_below not in (None, model.sigma):
        raise NotApplicableError(
            "expected limits need a symmetric error: unequal ones do not say how repeated measurements scatter"
        )
    if not np.isfinite(truth):
        raise NotApplicableError("the measurement is insensitive only at infinity; give a true value with --signal")
    fits = [fit(replace(model, value=truth + k * model.sigma)) for k in SIGMAS]
    return [[likelihood.posterior(r.prior).limit(r.level) for likelihood in fits] for r in readings]


def _of_counts(study: Study, toys: int | None, asimov: bool, workers: Any) -> tuple[Form, int, list[Bands], list[str]]:
    """The form that suits the model, its number of toys, the bands, and any notes on that form."""
    if asimov:
        return "asimov", 0, study.asymptotic(), [_ASIMOV_NOTE]
    if toys is not None:
        return "toys", toys, study.sampled(toys, workers), []
    generator = study.generator
    outcomes = enumerated(generator, study.truth)
    is_quick = outcomes and len(outcomes[0]) <= MOST_FITS and len(generator.constraints) <= MOST_NUISANCES
    if not is_quick and (obstacle := batch_obstacle(generator.model.continuous(), study.toys(TRIAL_TOYS))):
        fitted, bands = ranked_bands(study, workers)
        note = (
            f"Each toy of this model takes a full fit, because {obstacle}. So {RANKED_TOYS} toys were ranked by a "
            f"linear estimate of the signal, and {fitted} of them were fitted; the errors allow for that."
        )
        return "ranked", fitted, bands, [note]
    if outcomes:
        return "exact", 0, study.summed(*outcomes), []
    return "toys", DEFAULT_TOYS, study.sampled(DEFAULT_TOYS, workers), []
