"""The options that say how a FILE is to be read, as the arguments of `load` and `load_points`."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from bayeslimits._core.checks import listed, parse_number
from bayeslimits._core.messages import some
from bayeslimits.errors import InputError
from bayeslimits.formats.readers import options_for

_AS_TYPED = ("poi", "measurement", "patchset", "patch", "covariance", "tables")
_FOR_ALL_INPUTS = ("mass", "keywords")
"""In a combination these hold for every input that takes them. The other options are made for one file."""


def flag(argument: str) -> str:
    """The option that gives this argument of `load`."""
    return f"--{argument.removesuffix('s') if argument != 'mass' else argument}"


def for_a_scan(options: Namespace) -> dict[str, Any]:
    """The arguments that were given. `mass` is a list."""
    given = vars(options)
    arguments = {name: given.get(name) for name in _AS_TYPED}
    masses = [parse_number(text, "--mass") for texts in given.get("mass") or () for text in texts.split(",")]
    arguments |= {"mass": masses or None, "keywords": _pairs(given.get("keyword"), "--keyword", "ERA=2018")}
    arguments["columns"] = _pairs(given.get("column"), "--column", "observed=Data")
    return {name: value for name, value in arguments.items() if value is not None}


def as_typed(options: Namespace) -> list[str]:
    """The options that were given, as words for another command on the same file."""
    given = vars(options)
    texts = {flag(name): given.get(name) or given[flag(name).removeprefix("--")] for name in for_a_scan(options)}
    return [word for option, own in texts.items() for text in listed(own) for word in (option, text)]


def for_one_file(options: Namespace) -> dict[str, Any]:
    arguments = for_a_scan(options)
    if "mass" in arguments:
        arguments["mass"], *others = arguments["mass"]
        if others:
            raise InputError("only `bayeslimits scan` takes several masses; give one --mass")
    return arguments


def for_each_file(paths: Sequence[str], options: Namespace) -> list[dict[str, Any]]:
    """The arguments of each input of a combination, which are those that its format takes."""
    arguments = for_one_file(options)
    taken = {path: options_for(path) if arguments else () for path in paths}
    for name in arguments:
        if not (takers := [path for path in paths if name in taken[path]]):
            raise InputError(f"{flag(name)} applies to none of these inputs; leave it out")
        if len(takers) > 1 and name not in _FOR_ALL_INPUTS:
            raise InputError(
                f"{flag(name)} could be meant for any of {some(takers)}; run each with its own options and --save, "
                "and combine the saved results"
            )
    return [{name: value for name, value in arguments.items() if name in taken[path]} for path in paths]


def _pairs(texts: Sequence[str] | None, option: str, example: str) -> dict[str, str] | None:
    pairs: dict[str, str] = {}
    for text in texts or ():
        name, sign, value = text.partition("=")
        if not sign:
            raise InputError(f"{option}: write a name, = and a value, as in {example}, not {text!r}")
        if name in pairs:
            raise InputError(f"{option}: {name} is given twice; keep one")
        pairs[name] = value
    return pairs or None
