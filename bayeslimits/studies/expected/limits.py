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
from bayeslimits._core.messages import ADVICE
from bayeslimits.errors import InputError, NotApplicableError
from bayeslimits.inference.fit import as_model, fit, with_choices
from bayeslimits.inference.laplace.coarse_scans import MOST_NUISANCES
from bayeslimits.inference.toys.estimates import is_large
from bayeslimits.inference.toys.free_factors import FreeFactor, factor_notes, with_factors
from bayeslimits.inference.toys.generate import simulator_of
from bayeslimits.inference.toys.interval_rules import IntervalRule
from bayeslimits.inference.toys.regions import TRIAL_TOYS, batch_obstacle
from bayeslimits.inference.toys.true_values import true_factors
from bayeslimits.models.base import Model
from bayeslimits.models.measurements import Gaussian
from bayeslimits.models.parameter import Parameter
from bayeslimits.priors.change_of_variable import Variable, find_variable
from bayeslimits.studies.expected.bands import DEFAULT_TOYS, SIGMAS, Bands, Study
from bayeslimits.studies.expected.enumeration import enumerated
from bayeslimits.studies.expected.ranked_toys import MOST_FITS, estimated_bands, ranked_bands, ranked_number

_FEWEST_TOYS = 50
"""With fewer, not even one toy is expected beyond an outer band."""
_MOST_TOYS, _MOST_COUNTS = 10**6, 5 * 10**7
"""The most toys, and the most counts in all of them, since all are held at once. A million fix the bands to 0.1%."""
_ASIMOV_NOTE = (
    "The Asimov bands are an approximation: they take the nuisances at their stated values, and the estimate as "
    "Gaussian. Their errors are those of the fits alone. With few events or lopsided nuisances they can lie 10% or "
    f"more from the bands of toys. {ADVICE}Quote the bands of toys."
)
_ESTIMATED_NOTE = "The limits of the {} were estimated, and corrected by full fits of {}; the errors allow for that."

type Form = Literal["exact", "toys", "ranked", "asimov"]


@dataclass(frozen=True)
class Expected:
    """The limits that an experiment should expect, from -2 to +2 standard deviations.

    Attributes
    ----------
    parameter : Parameter
        What the limits are on. They are upper limits, or lower ones where its `limit_side` says so.
    prior : str
        The prior's name.
    level : float
        The credibility level.
    signal : float
        The true value of the parameter in the simulated data.
    form : {"exact", "toys", "ranked", "asimov"}
        How the bands were computed.
    toys : int
        The number of toys that were fitted; zero for the exact and Asimov forms.
    expected, errors : tuple of float
        The five limits, and their numerical errors.
    notes : tuple of str
        What a reader must know about these figures.
    free_factors : tuple of FreeFactor
        The true values that the free factors were given.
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

    @property
    def median(self) -> float:
        """The median expected limit."""
        return self.expected[2]

    def in_terms_of(self, variable: Variable | str) -> Expected:
        """Quote the same limits in another variable, as an upper limit on a rate is a lower one on a half-life.

        Parameters
        ----------
        variable : Variable or str
            One of the parameter's `variables` by name, or a name such as `"sqrt"`.

        Returns
        -------
        Expected
            Its five limits rise, so their order is reversed where the variable falls with the parameter.
        """
        own = self.parameter
        variable = find_variable(variable, own.variables, own.name) if isinstance(variable, str) else variable
        pairs = [in_variable(variable, *pair) for pair in zip(self.expected, self.errors, strict=True)]
        limits, errors = zip(*(pairs if variable.rising else pairs[::-1]), strict=True)
        signal = float(variable.of(self.signal))
        return replace(self, parameter=own.in_terms_of(variable), signal=signal, expected=limits, errors=errors)


def in_variable(variable: Variable, limit: float, error: float) -> tuple[float, float]:
    """A limit and its error in another variable."""
    return float(variable.of(limit)), float(error and error * np.exp(variable.log_slope(limit)))


def expected_limits(
    model: Any,
    *,
    poi: Any = None,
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
    """Compute the median and the bands of the limit, over the data that the experiment might see.

    The nuisances are drawn from their priors. By default the outcomes are summed exactly where they are few enough,
    and otherwise sampled by toys. The toys of a large counting model are estimated together, and full fits of about
    ten correct that. Where each toy of another model takes a full fit, many are ranked and a few dozen are fitted.

    Parameters
    ----------
    model : Model or pymc.Model
        A counting model, which may be blind; a Gaussian measurement; or any model that can `simulate` its data.
    poi : str, PyMC variable or Parameter, optional
        The parameter of interest, as in `fit`.
    priors, levels : iterable, optional
        By default the model's priors, and its levels if it states any, or else 95%.
    signal : float, optional
        The true value of the parameter; by default the one at which the experiment is insensitive.
    toys : int, optional
        Use this many toys, from 50 to a million. They may hold 50 million counts in all.
    asimov : bool
        Use the expected counts in place of toys, which is fast and approximate.
    assume : mapping, optional
        The true values of free factors, by name or by pattern. Any others are fitted to the control regions, and
        only if those are not enough to the signal regions too.
    engine, rtol : str, float
        As in `fit`, for the fits on which bands fall. Toy bands and outer Asimov bands stop at an error of 0.5%.
    seed : int
        The seed of the toys and the fits.
    workers : int, str or client, optional
        The number of processes, or a Dask scheduler.
    progress : callable, optional
        Is called with a line of text as the work goes on.

    Returns
    -------
    tuple of Expected
        One for each prior and level.

    Examples
    --------
    >>> import bayeslimits as bl
    >>> (found,) = expected_limits(bl.Poisson(None, background=3), levels=[0.9])
    >>> found.form, round(found.median, 2)
    ('exact', 4.36)
    """
    model = with_choices(as_model(model, poi), priors, levels)
    model, parameter = replace(model, levels=model.study_levels), model.parameter
    truth = parameter.insensitive_value if signal is None else finite(signal, "the injected signal")
    if signal is not None and not parameter.lower <= truth <= parameter.upper:
        raise InputError(f"the injected signal {truth:g} lies outside [{parameter.lower:g}, {parameter.upper:g}]")
    if toys is not None and asimov:
        raise InputError("ask either for toys or for the Asimov form, not for both")
    check_toys(toys, len(model.bins))
    cases = list(product(model.default_priors(), model.levels))
    rules = [IntervalRule(parameter.limit_side, cl, prior) for prior, cl in cases]
    form: Form
    if not (model.bins or model.spectra) and not np.isfinite(truth):
        raise NotApplicableError("the measurement is insensitive only at infinity; give a true value with --signal")
    factors = true_factors(model, [truth], controls_first=True, assume=assume)
    if exact := _of_measurement(model, truth, rules):
        form, number, bands, notes = "exact", 0, exact, []
    else:
        options = {"engine": engine, "rtol": rtol, "seed": check_seed(seed), "progress": progress or (lambda _: None)}
        study = Study(simulator_of(with_factors(model, factors)), truth, rules, options)
        form, number, bands, told = _of_simulations(study, toys, asimov, workers)
        notes = [*factor_notes(factors), *told, *study.notes]
    results = []
    for (prior, cl), own in zip(cases, bands, strict=True):
        limits, errors = zip(*own, strict=True)
        results.append(Expected(parameter, prior.name, cl, truth, form, number, limits, errors, tuple(notes), factors))
    return tuple(results)


def check_toys(toys: int | None, length: int = 0) -> None:
    """Refuse a number of toys that is too small for the bands, or too large to hold if each has this length."""
    if toys is not None and toys < _FEWEST_TOYS:
        raise InputError(f"the outer bands need {_FEWEST_TOYS} or more toys, not {toys}")
    if toys is not None and toys > (most := min(_MOST_TOYS, _MOST_COUNTS // max(length, 1))):
        of = f" of {length:,} numbers each" * (most < _MOST_TOYS)
        raise InputError(f"expected limits can take at most {most:,} toys{of}, not {toys:,}; ask for fewer")


def _of_measurement(model: Model, truth: float, rules: list[IntervalRule]) -> list[Bands] | None:
    """The limit rises with a Gaussian's measured value, so each band is the limit at that value's own quantile."""
    try:
        if (measurement := model.as_measurement()) is None:
            return None
    except NotApplicableError as error:
        raise NotApplicableError(f"an expected limit {error}") from None
    fits = [fit(Gaussian(truth + k * measurement.sigma, measurement.sigma, **model.settings())) for k in SIGMAS]
    return [[likelihood.posterior(rule.prior).limit(rule.level) for likelihood in fits] for rule in rules]


def _of_simulations(
    study: Study, toys: int | None, asimov: bool, workers: Any
) -> tuple[Form, int, list[Bands], list[str]]:
    """The form that suits the model, its number of toys, the bands, and any notes on that form."""
    simulator, model = study.simulator, study.simulator.model
    if asimov:
        model.require_bins("the Asimov form")
        return "asimov", 0, study.asymptotic(), [_ASIMOV_NOTE]
    check_toys(toys, length := simulator.length(study.truth))
    number = toys or min(DEFAULT_TOYS, _MOST_COUNTS // max(length, 1))

    def obstacle() -> str | None:
        return batch_obstacle(model.continuous(), study.toys(TRIAL_TOYS))

    if toys is None and model.bins and (outcomes := enumerated(simulator, study.truth)):
        is_few, is_small = len(outcomes[0]) <= MOST_FITS, len(simulator.constraints) <= MOST_NUISANCES
        if (is_few and is_small) or ((is_few or not is_large(model)) and not obstacle()):
            return "exact", 0, study.summed(*outcomes), []
        fitted, bands = estimated_bands(study, *outcomes, None, workers)
        return "exact", 0, bands, [_ESTIMATED_NOTE.format("outcomes", fitted)]
    # Only a signal strength is sure to have the one smooth peak that a few nodes describe.
    is_estimated = is_large(model) or (model.is_strength and is_large(model, MOST_NUISANCES))
    if is_estimated or (model.bins and toys is None and obstacle()):
        distinct, which = study.toys(number).distinct()
        fitted, bands = estimated_bands(study, distinct, np.bincount(which) / number, number, workers)
        return "toys", number, bands, [_ESTIMATED_NOTE.format("toys", fitted)]
    is_quick = toys or model.bins or (not model.spectra and len(study.toys(DEFAULT_TOYS).distinct()[0]) <= MOST_FITS)
    if is_quick or not (reason := obstacle()):
        return "toys", number, study.sampled(number, workers), []
    fitted, bands = ranked_bands(study, workers)
    note = (
        f"Each toy of this model takes a full fit, because {reason}. So {ranked_number(study)} toys were "
        f"ranked by a linear estimate of the signal, and {fitted} of them were fitted; the errors allow for that."
    )
    return "ranked", fitted, bands, [note]
