"""The commands `coverage` and `validate`."""

from argparse import Namespace

import numpy as np

from bayeslimits import validation
from bayeslimits._core.checks import Array, finite, parse_number
from bayeslimits._core.defaults import DEFAULT_LEVELS
from bayeslimits.cli.inputs import assumed, model_of
from bayeslimits.cli.outputs import check_destinations, emit
from bayeslimits.cli.streams import progress
from bayeslimits.errors import InputError, located
from bayeslimits.reporting.views.validation_text import coverage_json, coverage_parts, validation_json, validation_parts
from bayeslimits.validation.coverage_study.study import DEFAULT_LEVEL, MOST_TRUE_VALUES


def coverage(options: Namespace) -> None:
    check_destinations(options)
    with located("--true"):
        true = _true_values(options.true)
    if options.workers is not None and options.scheduler is not None:
        raise InputError("give either --workers or --scheduler, not both")
    model, methods = model_of(options), list(dict.fromkeys(options.method or ["bayes"]))
    takes_prior = [method for method in methods if method == "bayes" and options.interval != "bound"]
    if options.prior and not takes_prior:
        raise InputError("--prior applies only to the credible intervals of the method bayes")
    levels = model.levels if options.cl or model.levels != DEFAULT_LEVELS else (DEFAULT_LEVEL,)
    cases = [
        {"interval": options.interval, "method": method, "prior": prior, "level": level}
        for method in methods
        for prior in (model.priors if method in takes_prior else [None])
        for level in levels
    ]
    shared = {
        "toys": options.toys,
        "average": options.average,
        "assume": assumed(options),
        "seed": options.seed,
        "workers": options.workers if options.scheduler is None else options.scheduler,
    }
    results = tuple(validation.coverage(model, true, **case, **shared, progress=progress) for case in cases)
    emit(options, lambda: coverage_json(model, results, options.seed), lambda: coverage_parts(model, results), results)


def _true_values(text: str) -> Array:
    if len(parts := text.split(":")) != 3:
        raise InputError(f"write START:STOP:POINTS, as in 0:10:21, not {text!r}")
    names = "the start", "the stop", "the number of points"
    start, stop, points = (finite(parse_number(part, name), name) for part, name in zip(parts, names, strict=True))
    if not points.is_integer() or not 1 <= points <= MOST_TRUE_VALUES:
        raise InputError(f"the number of points must be a whole number from 1 to {MOST_TRUE_VALUES}, not {parts[2]}")
    if start > stop or (start == stop) != (points == 1):
        raise InputError("the stop must lie above the start, or be equal to it for a single point")
    return np.linspace(start, stop, int(points))


def validate(options: Namespace) -> int:
    result = validation.validate(nuts=not options.skip_nuts, seed=options.seed, progress=progress)
    emit(options, lambda: validation_json(result), lambda: validation_parts(result))
    return 0 if result.passed else 1
