"""What a report says about each kind of model. A kind that is not registered here is described in its own words."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import singledispatch
from typing import Any

import numpy as np

from bayeslimits.models.base import Model
from bayeslimits.models.constraints import Constraint, Free, Gamma, LogNormal, Normal, Sideband
from bayeslimits.models.counting.description import Counting
from bayeslimits.models.counting.effects import CorrelatedShift, Effect, LogScale, Shift, sources_of
from bayeslimits.models.counting.templates import BinErrors, Floor, Morph
from bayeslimits.models.measurements import SCEPTICAL_RATE, SCEPTICAL_SHAPE, Gaussian, Measurements
from bayeslimits.models.spectra.description import Unbinned
from bayeslimits.reporting.text.prose import MISSING, Number, Prose, Symbol, counted, listing, stated, unit_of
from bayeslimits.reporting.text.tables import Table

_MOST_VALUES = 12
"""The most observed values that a table lists one by one."""


def has_shapes(model: Model) -> bool:
    """Whether the counts are bins of histograms, and not channels of their own."""
    return any(bin.name.endswith("]") for bin in model.bins)


@singledispatch
def data_tables(model: Model) -> list[Table]:
    """List any data that are neither counts nor stated in the model's description."""
    if not (model.forward and (rows := [*_observed_rows(model.forward.model)])):
        return []
    return [
        Table(
            "observed",
            "The observed variables of the PyMC model.",
            ("Variable", "Distribution", "Size", "Values"),
            rows,
        )
    ]


def _observed_rows(stated_model: Any) -> Iterator[tuple[Prose, ...]]:
    from bayeslimits._core.pymc_compat import distribution_of

    for variable in stated_model.observed_RVs:
        values = np.ravel(stated_model.rvs_to_values[variable].eval(mode="FAST_COMPILE"))
        shown = [Number(f"{x:.6g}") for x in (values if len(values) <= _MOST_VALUES else (values.min(), values.max()))]
        words = listing([*shown]) if len(values) <= _MOST_VALUES else ("from ", shown[0], " to ", shown[1])
        family = distribution_of(variable.owner.op)
        yield variable.name, family.__name__ if family else "the model's own", Number(str(len(values))), words


@data_tables.register
def _measurements_table(model: Measurements) -> list[Table]:
    names = model.names or [str(number + 1) for number in range(len(model.values))]
    rows = list(zip(names, map(stated, model.values), map(stated, model.sigmas), strict=True))
    caption = f"The measurements{unit_of(model.parameter, ', in {}')}."
    return [Table("measurements", caption, ("Measurement", "Value", "Error"), rows)]


@singledispatch
def likelihood_sentences(model: Model) -> Iterator[Prose]:
    """Describe the likelihood and its nuisances, for the methods paragraph."""
    if model.forward:
        yield from _own_model(model)
        return
    yield "The likelihood of ", Symbol(model.parameter), f" comes from this input: {'; '.join(model.describe())}."
    if model.floating:
        yield _nuisances_sentence(model)
    if model.profiled:
        yield "Some or all nuisance parameters in it were maximised over, and not integrated out."


def _own_model(model: Model) -> Iterator[Prose]:
    stated, size = model.forward.model, sum(names.size for names in model.forward.names.values())
    terms: list[Prose] = [f"the observed {variable.name}" for variable in stated.observed_RVs]
    terms += [f"the potential {potential.name}" for potential in stated.potentials]
    yield "The likelihood of ", Symbol(model.parameter), " is that of a PyMC model, with ", listing(terms), "."
    if not size:
        yield "No nuisance parameters enter: all other quantities are taken as exactly known."
        return
    priors = "; ".join(f"for {name}, {words}" for name, words in model.stated_priors().items())
    yield "Uncertainties enter through ", counted(size, "nuisance parameter", "Nuisances"), "."
    yield f"The priors are: {priors}."


@likelihood_sentences.register
def _gaussian(model: Gaussian) -> Iterator[Prose]:
    symbol, unit = Symbol(model.parameter), unit_of(model.parameter)
    centre: Prose = "the measured value of ", stated(model.value, "Measured"), unit
    width: Prose = stated(model.sigma, "Sigma"), unit
    if model.sigma_below is None or model.sigma_below == model.sigma:
        yield "The likelihood of ", symbol, " is a Gaussian about ", centre, ", of width ", width, "."
    else:
        yield "The likelihood of ", symbol, " is a split normal, continuous at its peak at ", centre, ","
        yield "with a width of ", width, " above it and ", stated(model.sigma_below, "SigmaBelow"), unit, " below."


@likelihood_sentences.register
def _measurements(model: Measurements) -> Iterator[Prose]:
    measurements = counted(len(model.values), "independent Gaussian measurement", "Measurements")
    yield "The likelihood of ", Symbol(model.parameter), " is the product of those of ", measurements, "."
    if model.sceptical:
        yield (
            "Each true error is itself uncertain: the squared ratio of the stated to the true error has a "
            f"gamma prior of shape {SCEPTICAL_SHAPE} and rate {SCEPTICAL_RATE}, and is integrated out."
        )


@likelihood_sentences.register
def _counting(model: Counting) -> Iterator[Prose]:
    symbol = Symbol(model.parameter)
    yield _poisson_sentence(model)
    if model.is_strength:
        others = " plus a background" * any(not sample.signal and sample.nominal for sample in model.samples)
        yield "The expected count is a signal proportional to ", symbol, f"{others}."
    else:
        yield _dependence(model, symbol)
    yield from _uncertainties(model)


@singledispatch
def pair_sentences(model: Model, both: Prose, headline: str) -> Iterator[Prose]:
    """The same for two parameters. In `model`, the second is held fixed if there are counts."""
    yield f"The model is: {headline}."


@pair_sentences.register
def _counting_pair(model: Counting, both: Prose, headline: str) -> Iterator[Prose]:
    yield from (_poisson_sentence(model), _dependence(model, both), *_uncertainties(model))


def _dependence(model: Counting, parameters: Prose) -> Prose:
    how = "through the formulas that are listed with the data" if model.derived else "as the input states"
    return "The expected count depends on ", parameters, f" {how}."


@data_tables.register
def _formulas_table(model: Counting) -> list[Table]:
    rows = [(own.name, str(own.function)) for own in model.derived]
    return [Table("formulas", "The formulas of the model.", ("Name", "Formula"), rows)] if rows else []


def _poisson_sentence(model: Counting) -> Prose:
    total = () if model.is_blind else (stated(math.fsum(model.require_counts()), "Observed"),)
    if len(model.bins) == 1:
        return "The likelihood is the Poisson probability of the observed count", total and (", ", total), "."
    channels = counted(len(model.bins), "bin" if has_shapes(model) else "channel", "Channels")
    lead = "The likelihood is the product of the Poisson probabilities of the counts in "
    return lead, channels, total and (", with ", total, " events in all"), "."


def _uncertainties(model: Counting) -> Iterator[Prose]:
    symbol = Symbol(model.parameter)
    if model.parameter_constraint is not None:
        yield "An auxiliary measurement of ", symbol, f", {model.parameter_constraint}, is part of the likelihood."
    if not model.floating:
        yield "No nuisance parameters enter: all other quantities are taken as exactly known."
        return
    yield _nuisances_sentence(model)
    floating = model.constraints
    acting = (e for e in model.effects if isinstance(e, Floor) or not floating.keys().isdisjoint(sources_of(e)))
    yield from filter(None, dict.fromkeys(map(_effect_words, acting)))


@data_tables.register
def _spectra_tables(model: Unbinned) -> list[Table]:
    rows = [
        (spectrum.name, name, sample.count, str(sample.shape))
        for spectrum in model.spectra
        for name, sample in spectrum.samples.items()
    ]
    caption = "The samples of each spectrum, with their expected events in each partition and their shapes."
    tables = [Table("samples", caption, ("Spectrum", "Sample", "Count", "Shape"), rows)]
    if model.counts:
        counts = [
            (bin.name, Number(MISSING) if bin.observed is None else stated(bin.observed)) for bin in model.counts.bins
        ]
        tables.append(
            Table("channels", "The counts that are fitted with the spectra.", ("Channel", "Observed"), counts)
        )
    return tables


@likelihood_sentences.register
def _spectra(model: Unbinned) -> Iterator[Prose]:
    events = counted(sum(len(spectrum.events) for spectrum in model.spectra), "event", "Events")
    partitions = counted(sum(spectrum.size for spectrum in model.spectra), "partition", "Partitions")
    yield (
        "The likelihood of ",
        Symbol(model.parameter),
        " is the extended, unbinned one of ",
        "the events" if model.is_blind else events,
        " in ",
        partitions,
        ".",
    )
    yield "Each shape is normalised over the window in which events were kept."
    if model.counts:
        yield (
            "It is multiplied by the Poisson probabilities of the counts in ",
            counted(len(model.counts.bins), "channel", "Channels"),
            ".",
        )
    if model.parameter_constraint is not None:
        yield "An auxiliary measurement of the parameter, ", f"{model.parameter_constraint}, is part of the likelihood."
    if model.floating:
        yield _nuisances_sentence(model)
    else:
        yield "No nuisance parameters enter the fit."
    if len(model.blank().floating) > len(model.floating) and not model.is_blind:
        yield "Those of empty partitions that integrate to a constant are left out."


def _nuisances_sentence(model: Model) -> Prose:
    kinds = Counter(_prior_words(nuisance.constraint) for nuisance in model.floating)
    parts: list[Prose] = [(Number(str(number), macro), f" with {words}") for (words, macro), number in kinds.items()]
    only = f", {'each ' * (kinds.total() > 1)}with {next(iter(kinds))[0]}"
    how: Prose = (": ", listing(parts)) if len(parts) > 1 else only
    return "Uncertainties enter through ", counted(len(model.floating), "nuisance parameter", "Nuisances"), how, "."


def _prior_words(constraint: Constraint) -> tuple[str, str]:
    """The kind of prior, and the name of the macro that counts those of this kind."""
    natural_lower = -math.inf if isinstance(constraint, Normal) else 0.0
    cut = "truncated " * ((constraint.lower, constraint.upper) != (natural_lower, math.inf))
    match constraint:
        case LogNormal():
            words, kind = "a lognormal prior of the stated mean and standard deviation", "Lognormal"
        case Gamma():
            words, kind = f"a {cut}gamma prior", "Gamma"
        case Sideband() if constraint.power:
            shape, kind = f"N {1 + constraint.power:+g}".replace("+", "+ ").removesuffix(" + 0"), "SidebandOther"
            words = f"the {cut}gamma prior, of shape {shape}, that an auxiliary count N gives under the prior "
            words += constraint.prior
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
        case Morph():
            how = "the logarithms of the templates" if effect.logarithmic else "the templates"
            return f"Shape uncertainties interpolate {how} bin by bin between their variations, as in Combine."
        case BinErrors():
            return "The templates' own statistical errors have nuisances in each bin, as with Combine's autoMCStats."
        case Floor():
            return "As in Combine, an expected count that would be negative is raised to just above zero."
        case CorrelatedShift():
            skewed = ", with a quadratic term for their third moments" * any(effect.quadratic)
            return f"The backgrounds are correlated through their covariance{skewed}, and cannot be negative."
    return ""
