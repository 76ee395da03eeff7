"""From a command's options to a surface, where there are two parameters of interest."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeGuard

from bayeslimits._core.checks import finite, level, parse_number
from bayeslimits.cli.streams import progress
from bayeslimits.errors import InputError, located
from bayeslimits.formats.prior_files import resolve_prior
from bayeslimits.models.pair import JOINT, Pair
from bayeslimits.priors.change_of_variable import find_variable
from bayeslimits.results.surface.surface import Surface


def has_two(found: object, options: Namespace) -> TypeGuard[Pair | Surface]:
    """Whether an input has two parameters of interest. If not, the options for two are refused."""
    if isinstance(found, Pair | Surface):
        return True
    for name in (name for name in ("point", "profile") if vars(options).get(name)):
        raise InputError(f"--{name} needs two parameters of interest; name them with --poi A --poi B")
    return False


def pair_in(found: Pair | Surface) -> Pair:
    return found.model if isinstance(found, Surface) else found


def figure_options(options: Namespace) -> dict[str, Any]:
    point = options.point and tuple(finite(parse_number(x, "--point"), "--point") for x in options.point)
    return {"point": point, "profile": options.profile}


def adjusted_pair(found: Pair | Surface, options: Namespace) -> Pair:
    """The model, with the options' ranges, variables, priors and levels in place of its own."""
    pair, parameters = pair_in(found), []
    for model, ends in zip(
        pair.models, (options.range, vars(options).get("second_range") or options.range), strict=True
    ):
        with located("--range"):
            own = (
                model.with_range(*(parse_number(end, "an end") for end in ends)).parameter if ends else model.parameter
            )
        with located("--quote"):
            quoted = [find_variable(text, own.variables, own.name) for text in vars(options).get("quote") or ()]
        parameters.append(replace(own, variables=tuple(dict.fromkeys([*own.variables, *quoted]))))
    pair = pair.with_parameters(parameters)
    with located("--cl"):
        levels = tuple(dict.fromkeys(map(level, options.cl or pair.levels)))
    return replace(pair, levels=levels, priors=_priors(pair, options.prior or []) or pair.priors)


def _priors(pair: Pair, texts: list[str]) -> tuple[Any, ...]:
    """`P` is for both parameters and `NAME=P` for one. The two lists pair off in order, and a single one repeats."""
    joint, each = [], (list[Any](), list[Any]())
    for text in dict.fromkeys(texts):
        name, sign, own = text.partition("=")
        if text.startswith(JOINT):
            pair.pair_prior(text)
            joint.append(text)
        elif sign and ":" not in name:
            with located("--prior"):
                axis = pair.axis_of(name.strip())
            each[axis].append(resolve_prior(own.strip(), Path(), pair.parameters[axis]))
        else:
            for priors, parameter in zip(each, pair.parameters, strict=True):
                priors.append(resolve_prior(text, Path(), parameter))
    count = max(map(len, each))
    if any(1 < len(own) < count for own in each):
        raise InputError(
            f"--prior: {pair.names[0]} has {len(each[0])} priors and {pair.names[1]} has {len(each[1])}; they are "
            "paired off in order, so give each as many, or give one of them a single prior"
        )
    first, second = (own if own[1:] else (own or [None]) * count for own in each)
    return *zip(first, second, strict=True), *joint


def fitted_surface(found: Pair | Surface, options: Namespace, fit_options: dict[str, Any]) -> Surface:
    pair = adjusted_pair(found, options)
    if not isinstance(found, Surface):
        from bayeslimits.inference.surface.charting import fit_pair

        return fit_pair(pair, progress=progress, **fit_options)
    if "file" in options and (refit := {"engine", "rtol"} & options.given):
        raise InputError(f"{options.file}: --{refit.pop()} needs the original input, and this is already fitted")
    surface = found.with_settings(pair)
    first, second = (replace(axis, seed=options.seed) for axis in surface.axes)
    return replace(surface, axes=(first, second)) if "seed" in options.given else surface
