"""From a command's options to a model or a likelihood."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

from bayeslimits._core.checks import level, parse_number
from bayeslimits._core.defaults import DEFAULT_RTOL
from bayeslimits._core.messages import refuse_repeats
from bayeslimits.cli.streams import progress
from bayeslimits.errors import InputError, located
from bayeslimits.formats import file_kind, load
from bayeslimits.formats.prior_files import resolve_prior
from bayeslimits.models.base import Model
from bayeslimits.priors.change_of_variable import find_variable
from bayeslimits.results.likelihood import Likelihood

_READING = ("poi", "measurement", "patchset", "patch")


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


def masses(options: Namespace) -> list[float]:
    """Every value of --mass, which may be repeated and may hold a list."""
    return [parse_number(text, "--mass") for given in vars(options).get("mass") or () for text in given.split(",")]


def keywords(options: Namespace) -> dict[str, str] | None:
    pairs = [text.partition("=") for text in vars(options).get("keyword") or ()]
    with located("--keyword"):
        for word in (word for word, sign, _ in pairs if not sign):
            raise InputError(f"write WORD=VALUE, as in ERA=2018, not {word!r}")
        refuse_repeats("word", (word for word, _, _ in pairs))
    return {word: value for word, _, value in pairs} or None


def workers(options: Namespace) -> int | str | None:
    return options.workers if options.scheduler is None else options.scheduler


def range_of(options: Namespace) -> tuple[float, float]:
    lower, upper = (parse_number(end, "an end") for end in options.range)
    return lower, upper


def model_in(found: Model | Likelihood) -> Model:
    return found.model if isinstance(found, Likelihood) else found


def adjusted(found: Model | Likelihood, options: Namespace) -> Model:
    """The model, with the options' range, variables, priors and levels in place of its own."""
    model = model_in(found).canonical()
    if options.range:
        with located("--range"):
            model = model.with_range(*range_of(options))
    parameter = model.parameter
    with located("--quote"):
        quoted = [find_variable(text, parameter.variables, parameter.name) for text in vars(options).get("quote") or ()]
    parameter = replace(parameter, variables=tuple(dict.fromkeys([*parameter.variables, *quoted])))
    with located("--cl"):
        levels = tuple(dict.fromkeys(map(level, options.cl or model.levels)))
    priors = tuple(resolve_prior(text, Path(), parameter) for text in dict.fromkeys(options.prior or ()))
    return replace(model, parameter=parameter, levels=levels, priors=priors or model.priors)


def read(path: str, options: Namespace) -> Model | Likelihood:
    """A model, or the likelihood in a saved result or a published table."""
    reading: dict[str, Any] = {name: vars(options).get(name) for name in _READING}
    if len(given := masses(options)) > 1:
        raise InputError("only `bayeslimits scan` takes several masses; give one --mass")
    reading |= {"mass": given[0] if given else None, "keywords": keywords(options)}
    if (kind := file_kind(path)) == "model":
        return load(path, blind=vars(options).get("blind", False), **reading)
    for name in (name for name, value in reading.items() if value is not None):
        flag = name.removesuffix("s")
        raise InputError(f"{path}: --{flag} needs the original input, and this holds a finished likelihood")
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
