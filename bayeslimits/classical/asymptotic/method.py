"""The method `asymptotic-cls`: its checks, its results and what it says about them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits._core.messages import ADVICE, some
from bayeslimits.classical.asymptotic.asimov import expected_counts
from bayeslimits.classical.asymptotic.formulas import band_roots, gaussian_limits
from bayeslimits.classical.asymptotic.limits import Limits, limits_of
from bayeslimits.classical.base import ROUNDING, Classical, Method, Side
from bayeslimits.classical.root_finding import Intervals
from bayeslimits.classical.setups import observed_data
from bayeslimits.errors import IntegrationError, NoAnswerError, NotApplicableError
from bayeslimits.inference.logdensity.density import Density
from bayeslimits.inference.toys.generate import Toys
from bayeslimits.models.base import Measurement, Model
from bayeslimits.models.constraints import Gamma, Normal
from bayeslimits.parallel.threads import one_blas_thread

_FEW_EVENTS = 10.0
"""With fewer events than this, the limit of one channel differs from the exact CLs limit by 5% to 40%."""
_FELT_CHANGE = 0.01
"""Two equal fits are worth a note if the signals that they expect differ by this share."""
_MOST_NUISANCES = 4000
"""The work grows as the cube of the nuisances, and takes about a minute for so many."""
_TOYS_AT_ONCE, _COORDINATES_AT_ONCE = 2000, 10_000
"""These bound the memory of the outcomes that are fitted together."""


@dataclass(frozen=True, kw_only=True)
class AsymptoticLimit(Classical):
    """The result of `asymptotic-cls` at one level: a `Classical` with two further figures.

    Attributes
    ----------
    expected : tuple of float
        The five limits that are expected without a signal, from -2 to +2 sigma. One that does not exist is infinite.
    significance : float
        The discovery significance in standard deviations, which is 0 for a deficit.
    """

    expected: tuple[float, ...]
    significance: float


class AsymptoticCLs(Method):
    """The LHC's limit, for any model that can predict its data."""

    def require(self, model: Model, side: Side, level: float) -> None:
        parameter = model.parameter
        if level <= 0.5:
            raise NotApplicableError("has limits only at levels above 50%")
        if parameter.limit_side != "upper" or math.isinf(parameter.insensitive_value):
            raise NotApplicableError(
                f"needs a signal that grows with {parameter.name}, and this one fades; state the model in terms of a "
                "rate or a strength"
            )
        # The parameter's own measurement is no input of the graph, so it cannot be moved for the Asimov data.
        if (own := model.parameter_constraint) and not (
            isinstance(own, Normal) and own.mean == parameter.insensitive_value
        ):
            raise NotApplicableError(
                f"needs a value of {parameter.name} that means no signal, and this is a constrained nuisance; "
                "likelihood-ratio gives an interval for it"
            )
        spiked = [
            name
            for name, own in model.constraints.items()
            if isinstance(own, Gamma) and own.shape < 1 and not own.lower
        ]
        if spiked:
            raise NotApplicableError(
                f"needs a highest point, and the gamma prior of {some(spiked)} is infinite at zero, since its error "
                "exceeds its mean; use the shape 'lognormal' or 'normal'"
            )

    def results(self, model: Model, levels: list[float]) -> list[Classical]:
        if measurement := model.as_measurement():
            found, cautions = _of_measurement(model, measurement, np.array([measurement.value]), np.array(levels)), []
        else:
            with one_blas_thread(), np.errstate(all="ignore"):
                density, outcome = _density_of(model), observed_data(model) if model.bins else None
                found = limits_of(density, outcome, np.array(levels), with_bands=True)
                if not found.is_sound[0]:
                    raise IntegrationError(
                        "the likelihood has no clear maximum in the nuisances, so it cannot be profiled; hold any that "
                        "the data do not determine with --set"
                    )
                cautions = list(self._cautions(density, found))
        return [self._result(model, level, found, number, cautions) for number, level in enumerate(levels)]

    def _result(self, model: Model, level: float, found: Limits, number: int, cautions: list[str]) -> AsymptoticLimit:
        parameter, limit, expected = model.parameter, float(found.observed[0, number]), found.expected[0, number]
        notes, at_level = [], f"at {100 * level:.4g}%"
        if math.isinf(limit):
            notes.append(
                f"{self.name} has no limit {at_level}: it does not exclude the largest values of {parameter.name}"
            )
        elif np.isinf(expected).any():
            notes.append(
                f"{self.name} lacks some expected limits {at_level}: such data would not exclude the largest values "
                f"of {parameter.name}"
            )
        if math.isinf(found.significance[0]):
            notes.append(
                f"{self.name} finds an infinite significance, since these data are impossible without a signal"
            )
        if parameter.lower < parameter.insensitive_value:
            notes.append(f"{self.name} holds {parameter.name} at {parameter.insensitive_value:g} or above")
        notes.append(
            f"{self.name} is the LHC's limit: it maximises over the nuisances and relies on formulas for many events, "
            "whereas cls averages over their priors and sums the exact chances of one count"
        )
        error = float(found.errors[0, number] + ROUNDING * np.abs(expected[np.isfinite(expected)]).max(initial=0))
        interval, upper = (None, None) if math.isinf(limit) else ((parameter.insensitive_value, limit), limit)
        figures = {"expected": tuple(expected.tolist()), "significance": float(found.significance[0])}
        return AsymptoticLimit(self.name, level, interval, None, upper, error, (*notes, *cautions), **figures)  # type: ignore[arg-type]

    def _cautions(self, density: Density, found: Limits) -> Iterator[str]:
        model, medians = density.model, found.expected[0, :, 2]
        if model.bins and np.isfinite(medians).any():
            median = medians[np.isfinite(medians)].max()
            if name := _two_valued(density, median, found):
                yield (
                    f"{self.name} is ambiguous: without a signal, two values of {name} fit the data equally well, and "
                    "the other would give other Asimov data and other limits. "
                    f"{ADVICE}Check that its two variations are meant to have the same effect"
                )
            if _events_that_count(density, median, found.nuisances) < _FEW_EVENTS:
                yield (
                    f"{self.name} rests on under {_FEW_EVENTS:g} expected events, which are too few for its formulas, "
                    "so the limit may be too low and the significance is rough. "
                    f"{ADVICE}Check it with `bayeslimits coverage`"
                )
        elif not model.bins and model.may_have_few_events:
            yield f"{self.name} may be too low where few events are expected. {ADVICE}Check its coverage"

    def intervals(self, model: Model, side: Side, level: float, outcomes: Toys) -> Intervals:
        levels = np.array([level])
        if measurement := model.as_measurement():
            limits = _of_measurement(model, measurement, outcomes.observed[0], levels).observed[:, 0]
        else:
            distinct, which = outcomes.distinct()
            with one_blas_thread(), np.errstate(all="ignore"):
                limits = np.concatenate([np.empty(0), *_of_outcomes(model.continuous(), distinct, levels)])[which]
        return Intervals(np.where(np.isnan(limits), np.nan, -np.inf), limits)


def _of_outcomes(model: Model, outcomes: Toys, levels: Array) -> Iterator[Array]:
    """The limits of one group of outcomes after another, with NaN where a fit fails. Counts are fitted together."""
    step = int(np.clip(_COORDINATES_AT_ONCE // max(len(model.floating), 1), 1, _TOYS_AT_ONCE)) if model.bins else 1
    for start in range(0, len(outcomes), step):
        own = outcomes[start : start + step]
        try:
            density = _density_of(_typical(model, own) if model.bins else outcomes.model(model, start))
            found = limits_of(density, own if model.bins else None, levels, with_bands=False)
            yield np.where(found.is_sound, found.observed[:, 0], np.nan)
        except NoAnswerError:
            yield np.full(len(own), np.nan)


def _density_of(model: Model) -> Density:
    density = Density(model, jacobian=False)
    if density.size > _MOST_NUISANCES:
        raise NotApplicableError(
            f"needs the Hessian of all {density.size} nuisances, and has room for {_MOST_NUISANCES}; hold the least "
            "important ones with --set"
        )
    if odd := [block.variable.name for block in density.graph.blocks if not _is_as_written(block.transform)]:
        raise NotApplicableError(
            f"needs nuisances that are measured or free, and the maximum over {some(odd)} depends on how it is "
            "written; give each a normal, lognormal, gamma or flat prior with fixed arguments"
        )
    return density


def _is_as_written(transform: Any) -> bool:
    """Whether the graph has the variable's own density, without the Jacobian of some change of variable."""
    return getattr(transform, "inner", transform) is None


def _typical(model: Model, outcomes: Toys) -> Model:
    """The model with counts like those of the outcomes, from which the free factors take their scales."""
    return model.with_observed(outcomes.observed.mean(axis=1).tolist())


def _of_measurement(model: Model, measurement: Measurement, values: Array, levels: Array) -> Limits:
    null, sigma = model.parameter.insensitive_value, measurement.sigma
    pulls = (values - null) / sigma
    observed = null + sigma * gaussian_limits(pulls, levels)
    expected = null + sigma * band_roots(levels)[None]
    nothing = np.empty((len(values), 0))
    return Limits(
        observed, expected, np.zeros(observed.shape), pulls.clip(0), np.ones(len(values), bool), nothing, nothing
    )


def _two_valued(density: Density, value: float, found: Limits) -> str | None:
    """The nuisance that differs most between two equal fits without a signal, if they expect different signals."""
    fits, null = np.vstack([found.nuisances, found.ties]), density.model.parameter.insensitive_value
    without, means = (expected_counts(density, np.full(len(fits), own), fits) for own in (null, value))
    signals = (means - without) / np.sqrt(np.maximum(np.maximum(means, without), 1e-300))
    changes = np.linalg.norm(signals - signals[:, :1], axis=0)
    if not changes.max() > _FELT_CHANGE * np.linalg.norm(signals[:, 0]):
        return None
    places = density.standardised(fits[[0, changes.argmax()]].T[..., None])
    return density.names[np.ptp(places, axis=(1, 2)).argmax()]


def _events_that_count(density: Density, value: float, nuisances: Array) -> float:
    """The count of the one bin whose test would be as skewed as this model's, when the parameter has this value.

    Each bin enters the score with the weight signal / mean, and the skewness of one count is 1 / sqrt(mean).
    """
    values = np.array([density.model.parameter.insensitive_value, value])
    without, means = expected_counts(density, values, np.repeat(nuisances, 2, axis=0)).T
    means, changes = np.maximum(means, without), np.abs(means - without)
    weights = changes[means > 0] / means[means > 0]
    return float((means[means > 0] @ weights**2) ** 3 / (means[means > 0] @ weights**3) ** 2)
