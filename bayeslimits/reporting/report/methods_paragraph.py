"""The methods paragraph. Every sentence is derived from the model, the engine and the prior at hand."""

import math
from collections.abc import Iterator

from bayeslimits.models.base import Model
from bayeslimits.reporting.report.model_words import likelihood_sentences
from bayeslimits.reporting.text.prose import Number, Prose, Symbol, counted, listing, spaced, stated, titled, unit_of
from bayeslimits.reporting.text.rounding import significant
from bayeslimits.results.diagnostics import ChainDiagnostics, ImportanceDiagnostics
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.results.posterior import Posterior


def methods_paragraph(posterior: Posterior, blind: Model | None = None) -> Prose:
    """`blind` is the model as it was given, if simulated data were fitted in its place."""
    likelihood = posterior.likelihood
    return spaced([*likelihood_sentences(blind or likelihood.model), *_engine(likelihood), *_prior(posterior)])


def _engine(likelihood: Likelihood) -> Iterator[Prose]:
    found = likelihood.diagnostics
    lead = f"The nuisance {'parameter is' if found.nuisances == 1 else 'parameters are'} integrated out"
    if isinstance(found, ChainDiagnostics):
        chains, r_hat = counted(found.chains, "chain", "Chains"), Number(f"{found.r_hat:.2f}", "RHat")
        yield f"{lead} with {found.method}, in ", chains, " of ", counted(int(found.draws_per_chain), "draw"), " each."
        yield "The largest R-hat is ", r_hat, ", and the numerical errors come from the scatter between the chains."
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
        ends.append(("at least ", stated(lower, "RangeLower"), unit * bool(lower)))
    if math.isfinite(upper):
        ends.append(("at most ", stated(upper, "RangeUpper"), unit * bool(upper)))
    values = "whole values" if parameter.integer else "values"
    where: Prose = (f"over {values} of ", listing(ends)) if ends else f"over all {values}"
    yield "The prior on ", symbol, f" is {posterior.prior.words}, ", where, "."
    yield (
        f"The posterior is the product of this prior and the likelihood, normalised by "
        f"{'summation' if parameter.integer else 'numerical integration'}, and all credible limits and intervals are "
        "read from it. Quoted limits and intervals are rounded outwards."
    )
    if variable := parameter.quoted:
        value: Prose = ("the value of ", symbol, unit_of(parameter, " in {}")) if unit else symbol
        power: Prose = value, ", to the power " if unit else " to the power ", stated(variable.power)
        form = power if variable.power else ("the logarithm of ", value)
        times: Prose = (stated(variable.scale), " times ") * (variable.scale != 1)
        if variable.power == -1:
            times, form = (stated(variable.scale), " divided by "), value
        yield "The result is stated in ", titled(variable), ", which is ", times, form, "."
        yield "Limits carry over to it, and the prior remains that on ", symbol, "."
