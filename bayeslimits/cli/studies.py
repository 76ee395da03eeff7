"""The commands that study one input: `priors`, `expected` and `impacts`."""

from argparse import Namespace
from itertools import product

from bayeslimits import studies
from bayeslimits.cli.inputs import adjusted, assumed, fit_options, fitted, model_of, number, read, workers
from bayeslimits.cli.pairs import adjusted_pair, fitted_surface, has_two
from bayeslimits.cli.show import show
from bayeslimits.cli.streams import progress
from bayeslimits.errors import NoAnswerError
from bayeslimits.inference.fit import fit
from bayeslimits.models.base import Model
from bayeslimits.reporting.views.expected import Observed
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.results.surface.surface import Surface


def priors(options: Namespace) -> None:
    likelihood: Likelihood | Surface
    if has_two(found := read(options.file, options), options):
        levels = adjusted_pair(found, options).study_levels
        likelihood = fitted_surface(found, Namespace(**vars(options) | {"cl": levels}), fit_options(options))
    else:
        likelihood = _likelihood(found, options)
    asked = likelihood.model.priors if options.prior else None
    extras = {"nuisances": options.nuisances, "power_scaling": options.power_scaling}
    results = [studies.prior_sensitivity(likelihood, asked, cl, **extras) for cl in likelihood.model.levels]
    show(results, options, source=likelihood)


def expected(options: Namespace) -> None:
    model = model_of(options)
    if options.blind and (model.bins or model.spectra):
        # A saved result holds its data.
        model = model.blinded()
    results = studies.expected_limits(
        model,
        signal=None if options.signal is None else number(options, "signal"),
        toys=options.toys,
        asimov=options.asimov,
        assume=assumed(options),
        workers=workers(options),
        progress=progress,
        **fit_options(options),
    )
    observed, notes = _observed(model, options)
    show(results, options, source=model, observed=observed, notes=notes)


def _observed(model: Model, options: Namespace) -> tuple[list[Observed], list[str]]:
    """The observed limit for each prior and level, or else any note on why there is none."""
    if options.blind or model.is_blind:
        return [], []
    try:
        likelihood = fit(model, levels=model.study_levels, progress=progress, **fit_options(options))
        return [likelihood.posterior(prior).limit(cl) for prior, cl in product(model.priors, model.study_levels)], []
    except NoAnswerError as error:
        return [], [f"There is no observed limit: {error}."]


def impacts(options: Namespace) -> None:
    likelihood = _likelihood(read(options.file, options), options)
    cases = product(likelihood.model.priors, likelihood.model.levels)
    shared = {"fix_at": options.fix_at, "workers": workers(options), "progress": progress}
    results = [studies.impacts(likelihood, *case, **shared) for case in cases]
    show(results, options, source=likelihood)


def _likelihood(found: Model | Likelihood, options: Namespace) -> Likelihood:
    """The input, fitted for the study's levels alone."""
    return fitted(found, Namespace(**vars(options) | {"cl": adjusted(found, options).study_levels}))
