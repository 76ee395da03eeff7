"""The options that say how a FILE is to be read, as the arguments of `load` and `load_points`."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from bayeslimits._core.checks import listed, parse_number
from bayeslimits._core.messages import some
from bayeslimits.errors import InputError, located
from bayeslimits.formats.loading import load
from bayeslimits.formats.readers import file_kind, options_for
from bayeslimits.models.counting.strengths import signals_matching, with_strengths
from bayeslimits.models.holding import names_matching
from bayeslimits.models.pair import Pair

_AS_TYPED = ("poi", "measurement", "patchset", "patch", "covariance", "tables")
_FOR_ALL_INPUTS = ("mass", "keywords")
"""In a combination these hold for every input that takes them. The other options are made for one file."""
_CHOICES = ("poi", "fixed", "strengths")
"""In a combination each input gets those entries of these that match something in it."""
_FLAGS = {"mass": "--mass", "fixed": "--set", "strengths": "--map"}


def flag(argument: str) -> str:
    """The option that gives this argument of `load`."""
    return _FLAGS.get(argument, f"--{argument.removesuffix('s')}")


def for_a_scan(options: Namespace) -> dict[str, Any]:
    """The arguments that were given. `mass` is a list."""
    given = vars(options)
    arguments = {name: given.get(name) for name in _AS_TYPED}
    if second := given.get("second_poi"):
        arguments["poi"] = [given["poi"], second]
    masses = [parse_number(text, "--mass") for texts in given.get("mass") or () for text in texts.split(",")]
    arguments |= {"mass": masses or None, "keywords": _pairs(given.get("keyword"), "--keyword", "ERA=2018")}
    arguments["columns"] = _pairs(given.get("column"), "--column", "observed=Data")
    arguments["strengths"] = _pairs(given.get("map"), "--map", "'*/ggH=r_ggH'")
    if values := _pairs(given.get("set"), "--set", "r=1"):
        arguments["fixed"] = {name: parse_number(value, f"--set {name}") for name, value in values.items()}
    return {name: value for name, value in arguments.items() if value is not None}


def as_typed(options: Namespace) -> list[str]:
    """The options that were given, as words for another command on the same file."""
    given = vars(options)
    texts = {flag(name): given.get(name) or given[flag(name).removeprefix("--")] for name in for_a_scan(options)}
    if second := given.get("second_poi"):
        texts["--poi"] = [given["poi"], second]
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
    choices = {name: arguments.pop(name) for name in _CHOICES if name in arguments}
    taken = {path: options_for(path) if arguments else () for path in paths}
    for name in arguments:
        if not (takers := [path for path in paths if name in taken[path]]):
            raise InputError(f"{flag(name)} applies to none of these inputs; leave it out")
        if len(takers) > 1 and name not in _FOR_ALL_INPUTS:
            raise InputError(
                f"{flag(name)} could be meant for any of {some(takers)}; run each with its own options and --save, "
                "and combine the saved results"
            )
    readings = [{name: value for name, value in arguments.items() if name in taken[path]} for path in paths]
    return _with_choices(paths, readings, **choices) if choices else readings


def _with_choices(
    paths: Sequence[str],
    readings: list[dict[str, Any]],
    poi: str | list[str] | None = None,
    fixed: dict[str, float] | None = None,
    strengths: dict[str, str] | None = None,
) -> list[dict[str, Any]]:
    """Add to each input's arguments the entries of --map and --set that match something in it."""
    if strengths and not set(listed(poi)) <= set(strengths.values()):
        raise InputError("in a combination --map needs --poi, which names one of its strengths, or two")
    for path, reading in zip(paths, readings, strict=True):
        if file_kind(path) != "model":
            raise InputError(
                f"{path}: --poi, --set and --map need the original input, and this holds a finished likelihood"
            )
        model = load(path, partial=True, **reading)
        model = model.models[0] if isinstance(model, Pair) else model
        reading |= {"poi": poi} if poi else {}
        if strengths:
            own = {pattern: name for pattern, name in strengths.items() if signals_matching(pattern, model)}
            reading["strengths"] = own
            with located(path):
                model = with_strengths(model, own, listed(poi)[0])
        names = [nuisance.name for nuisance in model.nuisances]
        reading["fixed"] = {pattern: x for pattern, x in (fixed or {}).items() if names_matching(pattern, names)}
    for name, entries in {"strengths": strengths, "fixed": fixed}.items():
        for pattern in (own for own in entries or () if not any(own in reading[name] for reading in readings)):
            raise InputError(f"{flag(name)}: {pattern!r} matches nothing in any of these inputs")
    return readings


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
