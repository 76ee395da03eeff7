"""The commands that give a limit: `poisson`, `gaussian`, `run` and `combine`."""

from argparse import Namespace
from dataclasses import replace

from bayeslimits._core.checks import count
from bayeslimits.cli.inputs import adjusted, fit_options, fitted, model_in, number, read, with_labels
from bayeslimits.cli.pairs import adjusted_pair, figure_options, fitted_surface, has_two, pair_in
from bayeslimits.cli.reading import for_each_file
from bayeslimits.cli.show import show
from bayeslimits.cli.streams import progress
from bayeslimits.errors import InputError, NotApplicableError, located
from bayeslimits.formats import parse_sigma, parse_yield
from bayeslimits.models.base import Model
from bayeslimits.models.constraints import Sideband, Yield
from bayeslimits.models.counting.builders import Poisson
from bayeslimits.models.curve_only import Described
from bayeslimits.models.measurements import Gaussian
from bayeslimits.models.pair import Pair
from bayeslimits.models.parameter import Parameter
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.results.surface.surface import Surface
from bayeslimits.studies.joint_outcome import summarise_surface
from bayeslimits.studies.outcome import summarise


def poisson(options: Namespace) -> None:
    floor = number(options, "sensitivity_floor") if options.sensitivity_floor else None
    with located("--sensitivity"):
        sensitivity = parse_yield(options.sensitivity, options.sensitivity_shape or "lognormal", floor)
    observed = count(number(options, "observed"), "--observed")
    model = Poisson(observed, _background(options), sensitivity, parameter=Parameter(options.name))
    _fit_and_show(with_labels(model, options), options)


def _background(options: Namespace) -> Yield:
    sizes = {name: number(options, name) for name in ("tau", "alpha") if getattr(options, name) is not None}
    if options.sideband is None and not sizes:
        if options.background_prior is not None:
            raise InputError("--background-prior goes with --sideband; for --background, choose a --background-shape")
        with located("--background"):
            text = "0" if options.background is None else options.background
            return parse_yield(text, options.background_shape or "lognormal")
    if options.background is not None or options.background_shape:
        raise InputError("give the background either with --background or with --sideband and --tau, not both")
    if len(sizes) > 1:
        raise InputError("give the sideband's size either with --tau or with --alpha, which is 1 / tau, not both")
    if options.sideband is None or not sizes:
        raise InputError(
            "--sideband and --tau go together: the sideband's events, and how many times larger it is (or --alpha, "
            "which is 1 / tau)"
        )
    prior = "flat" if options.background_prior is None else options.background_prior
    return Sideband(count(number(options, "sideband"), "--sideband"), prior=prior, **sizes)


def gaussian(options: Namespace) -> None:
    if "second_range" in options:
        raise InputError("--range is given twice; keep one")
    if options.range and options.given & {"lower", "upper"}:
        raise InputError("give the bounds either with --lower and --upper or with --range, not both")
    with located("--sigma"):
        above, below = parse_sigma(options.sigma)
    if options.range:
        (options.lower, options.upper), options.range = options.range, None
    bounds = number(options, "lower"), number(options, "upper")
    parameter = Parameter(options.name, *bounds, integer=options.integer)
    model = Gaussian(number(options, "value"), above, below, parameter=parameter)
    _fit_and_show(with_labels(model, options), options)


def run(options: Namespace) -> None:
    if has_two(found := read(options.file, options), options):
        _require_options_for_two(pair_in(found), options)
        _show_regions(fitted_surface(found, options, fit_options(options)), options)
    else:
        _fit_and_show(found, options)


def combine(options: Namespace) -> None:
    from bayeslimits.studies.combination import combine as combined

    readings = for_each_file(options.files, options)
    inputs = [read(path, options, reading, partial=True) for path, reading in zip(options.files, readings, strict=True)]
    wanted: Model
    if has_two(first := inputs[0], options):
        _require_options_for_two(wanted := adjusted_pair(first, options), options)
        # A range may be all that confines an input that is still to be fitted.
        inputs = [adjusted_pair(own, options) if isinstance(own, Pair) else own for own in inputs]
    else:
        # Only the first input's settings are needed, and a control region's card is no model on its own.
        wanted = adjusted(Described((), **model_in(first).settings()), Namespace(**vars(options) | {"range": None}))
    likelihood = combined(
        inputs,
        shared=options.shared or (),
        independent=options.independent or (),
        names=options.files,
        priors=wanted.priors if options.prior else None,
        levels=wanted.levels if options.cl else None,
        progress=progress,
        **fit_options(options),
    )
    likelihood = with_labels(likelihood, options)
    if isinstance(likelihood, Surface):
        _show_regions(fitted_surface(likelihood, options, {}), options)
    else:
        _show_limits(replace(fitted(likelihood, options), seed=options.seed), options)


def _require_options_for_two(pair: Pair, options: Namespace) -> None:
    """Refuse before the fit whatever needs one parameter."""
    for method in (own for own in options.method or () if own not in ("bayes", "all")):
        raise pair.needs_one(f"--method {method}")
    if options.bayes_factor:
        raise pair.needs_one("--bayes-factor")
    if options.export:
        raise NotApplicableError("--export writes a curve; keep a surface with --save, or publish it with `report`")
    figure_options(options)


def _show_regions(surface: Surface, options: Namespace) -> None:
    outcome = summarise_surface(surface, options.method or ["bayes"])
    if options.profile:
        # A saved result is refused here, before any file is written.
        surface.log(*surface.estimate, profile=True)
    if options.save:
        surface.save(options.save)
    show(outcome, options, **figure_options(options))


def _fit_and_show(found: Model | Likelihood, options: Namespace) -> None:
    """Asymptotic CLs alone needs no Bayesian fit, unless that is to be kept."""
    if set(options.method or ()) == {"asymptotic-cls"} and not (options.save or options.export):
        from bayeslimits.studies.confidence import confidence_of

        show(confidence_of(adjusted(found, options), "asymptotic-cls"), options)
    else:
        _show_limits(fitted(found, options), options)


def _show_limits(likelihood: Likelihood, options: Namespace) -> None:
    outcome = summarise(likelihood, options.method or ["bayes"], bayes_factor=options.bayes_factor)
    if options.save:
        likelihood.save(options.save)
    if options.export:
        from bayeslimits.formats.published import export_curve

        export_curve(likelihood, options.export)
    show(outcome, options)
