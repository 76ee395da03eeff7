"""The work at one point of a scan."""

from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.metadata import version
from typing import Any

from bayeslimits.errors import InputError, NoAnswerError, NotApplicableError
from bayeslimits.formats import Point
from bayeslimits.formats.blinding import with_counts
from bayeslimits.inference.fit import as_model, fit, with_choices
from bayeslimits.models.base import Model
from bayeslimits.parallel.threads import one_blas_thread
from bayeslimits.results.posterior import numerics_of
from bayeslimits.studies.expected.limits import expected_limits
from bayeslimits.studies.scans.cls_point import cls_limits
from bayeslimits.studies.scans.point_limits import PointLimits, RCurve


@dataclass(frozen=True)
class Choices:
    """How each point's model is changed. `hidden` names the channels that a blind scan leaves unread."""

    prior: Any
    level: float | None
    parameter_range: tuple[float, float] | None
    hidden: frozenset[str] | None = None

    def model_at(self, point: Point) -> Model:
        model = as_model(point.model())
        if self.parameter_range:
            model = model.with_range(*self.parameter_range)
        if self.hidden is not None and model.spectra:
            model = model.blinded()
        elif self.hidden is not None:
            model.require_bins("a blind scan")
            bins = model.bins
            named = (position for position, bin in enumerate(bins) if bin.name in self.hidden)
            model = with_counts(model, lambda position: bins[position].observed, True, named)
        prior = model.priors[0] if self.prior is None else self.prior
        return with_choices(model, [prior], [self.level or model.study_levels[0]])


@dataclass(frozen=True)
class Settings:
    """All that decides a point's result, besides its model."""

    observed: bool
    expected: bool
    toys: int | None
    asimov: bool
    engine: str
    rtol: float
    seed: int
    version: str
    assume: tuple[tuple[str, float], ...] = ()
    method: str = "bayes"


def limits_at(choices: Choices, settings: Settings, point: Point) -> PointLimits:
    """The limits at one point. A failure is not raised, but is a result that keeps whichever limits were found."""
    if (own := version("bayeslimits")) != settings.version:
        return crashed(f"its worker has bayeslimits {own}, not {settings.version}; install the same version")
    limits, model = PointLimits(), cache(partial(choices.model_at, point))
    if settings.method != "bayes":
        try:
            return cls_limits(
                model(), observed=settings.observed, expected=settings.expected, assume=dict(settings.assume)
            )
        except Exception as error:
            return failure(error)
    for wanted, add in ((settings.expected, _with_expected), (settings.observed, _with_observed)):
        try:
            # Sums over several BLAS threads could differ in the last digit between this process and a worker.
            with one_blas_thread():
                limits = add(limits, model(), settings) if wanted else limits
        except NoAnswerError as error:
            which = "expected" if add is _with_expected else "observed"
            reasons = filter(None, [limits.reason, f"{which} limit: {error}"])
            limits = replace(limits, status="no answer", reason="; ".join(reasons))
        except Exception as error:
            failed = failure(error)
            return replace(limits, status=failed.status, reason=failed.reason)
    return limits


def failure(error: Exception) -> PointLimits:
    if isinstance(error, InputError):
        return PointLimits(status="bad input", reason=str(error))
    if isinstance(error, NoAnswerError):
        return PointLimits(status="no answer", reason=str(error))
    return crashed(f"unexpected {type(error).__name__}: {error}")


def crashed(reason: str) -> PointLimits:
    return PointLimits(status="crashed", reason=reason)


def _with_expected(limits: PointLimits, model: Model, settings: Settings) -> PointLimits:
    try:
        options = {name: getattr(settings, name) for name in ("toys", "asimov", "engine", "rtol", "seed")}
        (found,) = expected_limits(model, workers=1, assume=dict(settings.assume), **options)
    except NotApplicableError as error:
        if not settings.observed:
            raise
        return replace(limits, notes=(f"There are no expected limits: {error}.",))
    bands, errors = (tuple(map(float, figures)) for figures in (found.expected, found.errors))
    return replace(limits, expected=bands, expected_error=errors, form=found.form, toys=found.toys, notes=found.notes)


def _with_observed(limits: PointLimits, model: Model, settings: Settings) -> PointLimits:
    likelihood = fit(model, engine=settings.engine, rtol=settings.rtol, seed=settings.seed)
    limit, error = likelihood.posterior().limit(model.levels[0])
    closed = ("The likelihood is closed: the data rule out the insensitive value.",) * (likelihood.kind == "closed")
    return replace(
        limits,
        observed=float(limit),
        observed_error=float(error),
        sensitivity_bound=likelihood.sensitivity_bound(),
        engine=likelihood.engine,
        notes=limits.notes + closed + numerics_of(likelihood.posterior()).rtol_notes(),
        curve=RCurve.of(likelihood),
    )
