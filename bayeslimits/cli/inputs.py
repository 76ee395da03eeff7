"""From a command's options to a model or a likelihood."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

from bayeslimits._core.checks import level, parse_number
from bayeslimits._core.defaults import DEFAULT_RTOL
from bayeslimits.cli.reading import flag, for_one_file
from bayeslimits.cli.streams import progress
from bayeslimits.errors import InputError, located
from bayeslimits.formats import file_kind, load
from bayeslimits.formats.prior_files import resolve_prior
from bayeslimits.models.base import Model
from bayeslimits.priors.change_of_variable import find_variable
from bayeslimits.reporting.look import Look
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.results.surface.surface import Surface


def number(options: Namespace, name: str) -> float:
    return parse_number(getattr(options, name), f"--{name.replace('_', '-')}")


def assumed(options: Namespace) -> dict[str, float]:
    """The true values that --assume gives to free factors."""
    values = {}
    for text in options.assume or ():
        name, _, value = text.rpartition("=")
        if not name:
            raise InputError(f"--assume: write NAME=VALUE, as in mu_ttbar=1, not {text!r}")
        values[name] = parse_number(value, f"--assume {name}")
    return values


def workers(options: Namespace) -> int | str | None:
    return options.workers if options.scheduler is None else options.scheduler


def range_of(options: Namespace) -> tuple[float, float]:
    if "second_range" in options:
        raise InputError("it is given twice, which needs two parameters of interest")
    lower, upper = (parse_number(end, "an end") for end in options.range)
    return lower, upper


def model_in(found: Model | Likelihood | Surface) -> Model:
    return found if isinstance(found, Model) else found.model


def adjusted(found: Model | Likelihood, options: Namespace) -> Model:
    """The model, with the options' range, variables, priors and levels in place of its own."""
    model = model_in(found).canonical()
    if options.range:
        with located("--range"):
            model = model.with_range(*range_of(options))
    parameter = model.parameter
    with located("--quote"):
        quoted = [find_variable(text, parameter.variables, parameter.name) for text in vars(options).get("quote") or ()]
    parameter = replace(parameter, variables=tuple(dict.fromkeys([*quoted, *parameter.variables])))
    with located("--cl"):
        levels = tuple(dict.fromkeys(map(level, options.cl or model.levels)))
    priors = tuple(resolve_prior(text, Path(), parameter) for text in dict.fromkeys(options.prior or ()))
    return replace(model, parameter=parameter, levels=levels, priors=priors or model.priors)


def with_labels[T](subject: T, options: Namespace) -> T:
    """A model, a fit or a scan, with the labels that the options give."""
    given = vars(options)
    Look(given.get("style"))  # refuses an unknown style before any fit
    texts = ("label", given.get("parameter_label")), ("unit", given.get("unit"))
    parameter = {key: text for key, text in texts if text}
    entries = {key: own for key, own in (("title", given.get("title")), ("parameter", parameter)) if own}
    if not entries and given.get("labels") is None:
        return subject
    from bayeslimits.reporting.labelling import labelled

    return labelled(subject, options.labels, **entries)


def read(
    path: str, options: Namespace, reading: dict[str, Any] | None = None, partial: bool = False
) -> Model | Likelihood:
    """A model, or the likelihood in a saved result or a published table. `reading` overrides the options for that."""
    if reading is None:
        return with_labels(read(path, options, for_one_file(options), partial), options)
    if (kind := file_kind(path)) == "model":
        return load(path, blind=vars(options).get("blind", False), partial=partial, **reading)
    for name in reading:
        raise InputError(f"{path}: {flag(name)} needs the original input, and this holds a finished likelihood")
    if kind == "result":
        from bayeslimits.formats.saved_result import open_result

        return open_result(path)
    from bayeslimits.formats.published import open_curve

    return open_curve(path)


def model_of(options: Namespace) -> Model:
    return adjusted(read(options.file, options), options)


def fit_options(options: Namespace) -> dict[str, Any]:
    rtol = number(options, "rtol") if options.rtol else DEFAULT_RTOL
    return {"engine": options.engine, "rtol": rtol, "seed": options.seed}


def fitted(found: Model | Likelihood, options: Namespace) -> Likelihood:
    if isinstance(found, Model):
        from bayeslimits.inference.fit import fit

        return fit(adjusted(found, options), progress=progress, **fit_options(options))
    if "file" in options and (refit := {"engine", "rtol"} & options.given):
        raise InputError(f"{options.file}: --{refit.pop()} needs the original input, and this is already fitted")
    likelihood = found.with_settings(adjusted(found.model, options))
    return replace(likelihood, seed=options.seed) if "seed" in options.given else likelihood
