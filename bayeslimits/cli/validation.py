"""The commands `coverage` and `validate`."""

from argparse import Namespace

import numpy as np

from bayeslimits import validation
from bayeslimits._core.checks import Array, finite, parse_number
from bayeslimits._core.defaults import DEFAULT_LEVELS
from bayeslimits.cli.inputs import assumed, model_of, workers
from bayeslimits.cli.show import show
from bayeslimits.cli.streams import progress
from bayeslimits.errors import InputError, located
from bayeslimits.validation.coverage_study.study import DEFAULT_LEVEL, MOST_TRUE_VALUES


def coverage(options: Namespace) -> None:
    with located("--true"):
        true = _true_values(options.true)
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
    shared = {"toys": options.toys, "average": options.average, "assume": assumed(options), "seed": options.seed}
    shared |= {"workers": workers(options), "progress": progress}
    results = [validation.coverage(model, true, **case, **shared) for case in cases]
    show(results, options, source=model, seed=options.seed)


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
    show(result, options)
    return 0 if result.passed else 1
