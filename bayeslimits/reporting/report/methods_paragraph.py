"""The methods paragraph. Every sentence is derived from the model, the engine and the prior at hand."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator

from bayeslimits.models.constraints import Constraint, Free, Gamma, LogNormal, Normal, Sideband
from bayeslimits.models.counting.description import Counting
from bayeslimits.models.counting.effects import CorrelatedShift, Effect, LogScale, Shift
from bayeslimits.models.curve_only import Described
from bayeslimits.models.measurements import SCEPTICAL_RATE, SCEPTICAL_SHAPE, Gaussian, Measurements
from bayeslimits.reporting.text.prose import Number, Prose, Symbol, counted, unit_of
from bayeslimits.reporting.text.rounding import significant
from bayeslimits.results.diagnostics import ChainDiagnostics, ImportanceDiagnostics
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.results.posterior import Posterior


def methods_paragraph(posterior: Posterior) -> Prose:
    likelihood = posterior.likelihood
    sentences = [*_model(likelihood), *_engine(likelihood), *_prior(posterior)]
    return tuple((" " * bool(place), sentence) for place, sentence in enumerate(sentences))


def listing(items: list[Prose]) -> Prose:
    """`a, b and c`."""
    joints = ["", *[", "] * (len(items) - 2), " and "]
    return tuple(zip(joints, items, strict=False))


def _stated(value: float, macro: str) -> Number:
    return Number(f"{value:.12g}", macro)


def _model(likelihood: Likelihood) -> Iterator[Prose]:
    model, symbol, unit = likelihood.model, Symbol(likelihood.parameter), unit_of(likelihood.parameter)
    match model:
        case Counting():
            yield from _counting(model)
        case Gaussian():
            centre: Prose = "the measured value of ", _stated(model.value, "Measured"), unit
            width: Prose = _stated(model.sigma, "Sigma"), unit
            if model.sigma_below in (None, model.sigma):
                yield "The likelihood of ", symbol, " is a Gaussian about ", centre, ", of width ", width, "."
            else:
                below = _stated(model.sigma_below or 0, "SigmaBelow"), unit
                yield "The likelihood of ", symbol, " is a split normal, continuous at its peak at ", centre, ", "
                yield "with a width of ", width, " above it and ", below, " below."
        case Measurements():
            measurements = counted(len(model.values), "independent Gaussian measurement", "Measurements")
            yield "The likelihood of ", symbol, " is the product of those of ", measurements, "."
            if model.sceptical:
                yield (
                    "Each true error is itself uncertain: the squared ratio of the stated to the true error has a "
                    f"gamma prior of shape {SCEPTICAL_SHAPE} and rate {SCEPTICAL_RATE}, and is integrated out."
                )
        case _:
            yield "The likelihood of ", symbol, f" comes from this input: {'; '.join(model.describe())}."
            if isinstance(model, Described) and model.profiled:
                yield "Some or all nuisance parameters in it were maximised over, and not integrated out."


def _counting(model: Counting) -> Iterator[Prose]:
    symbol = Symbol(model.parameter)
    total = _stated(math.fsum(model.require_counts()), "Observed")
    if len(model.bins) == 1:
        yield "The likelihood is the Poisson probability of the observed count, ", total, "."
    else:
        channels = counted(len(model.bins), "channel", "Channels")
        yield "The likelihood is the product of the Poisson probabilities of the counts in ", channels, ","
        yield "which add up to ", total, "."
    if model.is_linear:
        others = " plus a background" * any(not sample.signal and sample.nominal for sample in model.samples)
        yield "The expected count is a signal proportional to ", symbol, f"{others}."
    else:
        yield "The expected count depends on ", symbol, " as the input states, and need not be proportional to it."
    if model.parameter_constraint is not None:
        yield "An auxiliary measurement of ", symbol, f", {model.parameter_constraint}, is part of the likelihood."
    if not model.floating:
        yield "No nuisance parameters enter: all other quantities are taken as exactly known."
        return
    kinds = Counter(_prior_words(nuisance.constraint) for nuisance in model.floating)
    parts: list[Prose] = [(Number(str(number), macro), f" with {words}") for (words, macro), number in kinds.items()]
    only = f", {'each ' * (kinds.total() > 1)}with {next(iter(kinds))[0]}"
    how: Prose = (": ", listing(parts)) if len(parts) > 1 else only
    yield "Uncertainties enter through ", counted(len(model.floating), "nuisance parameter", "Nuisances"), how, "."
    floating = {nuisance.name for nuisance in model.floating}
    acting = (e for e in model.effects if isinstance(e, CorrelatedShift) or e.source in floating)
    yield from filter(None, dict.fromkeys(map(_effect_words, acting)))


def _prior_words(constraint: Constraint) -> tuple[str, str]:
    """The kind of prior, and the name of the macro that counts those of this kind."""
    natural_lower = -math.inf if isinstance(constraint, Normal) else 0.0
    cut = "truncated " * ((constraint.lower, constraint.upper) != (natural_lower, math.inf))
    match constraint:
        case LogNormal():
            words, kind = "a lognormal prior of the stated mean and standard deviation", "Lognormal"
        case Gamma():
            words, kind = f"a {cut}gamma prior", "Gamma"
        case Sideband():
            words, kind = f"the {cut}gamma prior, of shape N + 1, that an auxiliary count N gives", "Sideband"
        case Normal():
            is_split = constraint.sd_below not in (None, constraint.sd)
            words, kind = (f"a {cut}split normal prior", "Split") if is_split else (f"a {cut}Gaussian prior", "Normal")
        case _:
            is_free = isinstance(constraint, Free)
            return ("a flat prior", "NuisancesFree") if is_free else ("a uniform prior", "NuisancesUniform")
    return words, f"Nuisances{kind}{cut.strip().title()}"


def _effect_words(effect: Effect) -> str:
    match effect:
        case LogScale(interpolation="combine"):
            return "Rate uncertainties given as factors are exponential in their nuisance, as Combine's lnN is."
        case LogScale():
            return "Normalisation uncertainties are interpolated as in HistFactory (code 4)."
        case Shift():
            return "Shape uncertainties shift the yields, and are interpolated as in HistFactory (code 4p)."
        case CorrelatedShift():
            skewed = ", with a quadratic term for their third moments" * any(effect.quadratic)
            return f"The backgrounds are correlated through their covariance{skewed}, and cannot be negative."
    return ""


def _engine(likelihood: Likelihood) -> Iterator[Prose]:
    found, lead = likelihood.diagnostics, "The nuisance parameters are integrated out"
    if isinstance(found, ChainDiagnostics):
        chains, r_hat = counted(found.chains, "chain", "Chains"), Number(f"{found.r_hat:.2f}", "RHat")
        yield f"{lead} with {found.method}, in ", chains, " (R-hat ", r_hat, ")."
    elif isinstance(found, ImportanceDiagnostics):
        share = Number(significant(100 * found.effective_share, 2) + "%", "EffectiveShare")
        yield f"{lead} by {found.method}, whose effective share is ", share, "."
    elif found.method:
        yield f"{lead} by {found.method}."


def _prior(posterior: Posterior) -> Iterator[Prose]:
    parameter, support = posterior.parameter, posterior.prior.support
    symbol, unit = Symbol(parameter), unit_of(parameter)
    lower, upper = max(parameter.lower, support[0]), min(parameter.upper, support[1])
    ends: list[Prose] = []
    if math.isfinite(lower):
        ends.append(("at least ", _stated(lower, "RangeLower"), unit * bool(lower)))
    if math.isfinite(upper):
        ends.append(("at most ", _stated(upper, "RangeUpper"), unit * bool(upper)))
    values = "whole values" if parameter.integer else "values"
    where: Prose = (f"over {values} of ", listing(ends)) if ends else f"over all {values}"
    yield "The prior on ", symbol, f" is {posterior.prior.words}, ", where, "."
    yield (
        f"The posterior is the product of this prior and the likelihood, normalised by "
        f"{'summation' if parameter.integer else 'numerical integration'}, and all credible limits and intervals are "
        "read from it. Quoted limits and intervals are rounded outwards."
    )
