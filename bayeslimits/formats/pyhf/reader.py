"""pyhf's HistFactory workspaces."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from bayeslimits._core.checks import non_negative
from bayeslimits._core.messages import refuse_repeats, require_known, some
from bayeslimits.errors import InputError, located, unknown
from bayeslimits.formats.blinding import with_counts
from bayeslimits.formats.pyhf.channels import Channels
from bayeslimits.formats.pyhf.patchset import Patch
from bayeslimits.formats.pyhf.schema import check_schema
from bayeslimits.formats.text.input_file import InputFile
from bayeslimits.formats.text.json_tree import listed
from bayeslimits.formats.text.sizes import doubtful_factors
from bayeslimits.models.constraints import Fixed, Free
from bayeslimits.models.counting.description import Counting
from bayeslimits.models.parameter import Parameter
from bayeslimits.models.structure import Nuisance


def is_workspace(file: InputFile) -> bool:
    return bool(file.json.keys() & {"channels", "observations", "measurements"})


def read_workspace(file: InputFile, blind: bool, **options: Any) -> Counting:
    return workspace_model(file.json, file, blind, **options)


def workspace_model(
    tree: dict[str, Any],
    file: InputFile,
    blind: bool,
    poi: str | None = None,
    measurement: str | None = None,
    patch: Sequence[Patch] = (),
) -> Counting:
    """The model of one measurement of the workspace `tree`, which came from `file`, after each patch in turn."""
    for step in patch:
        with located(step.name) if len(patch) > 1 else nullcontext():
            tree = step.apply(tree)
    check_schema(_without_counts(tree), "workspace.json")
    notes = ["Constraint terms act as priors under a flat ur-prior, within the workspace's bounds."]
    config = _measurement(tree["measurements"], measurement, notes)
    channels = Channels(tree["channels"])
    counts = _counts(tree["observations"], channels.sizes)
    name = _parameter_of_interest(channels, poi, config["poi"])
    nuisances = _nuisances(channels, config["parameters"], name, notes)
    constraint = nuisances.pop(name).constraint
    is_strength = name in channels.sets and channels.sets[name].kind == "normfactor"
    if is_strength:
        signals = set(channels.scaled.pop(name))
        parameter = Parameter(name)
        notes.append(
            f"{name} may take any value from 0 up; the workspace's bounds, "
            f"[{constraint.lower:g}, {constraint.upper:g}], are not used."
        )
    elif isinstance(constraint, Fixed):
        raise InputError(f"{name!r} is {constraint}, so it cannot be the parameter of interest")
    else:
        signals = set()
        parameter = Parameter(name, constraint.lower, constraint.upper)
        notes.append(f"{name} is not a signal strength, so it keeps its bounds and constraint: {constraint}.")
    effects = channels.effects()
    model = Counting(
        bins=tuple(channels.bins),
        samples=tuple(replace(s, signal=True) if i in signals else s for i, s in enumerate(channels.samples)),
        nuisances=tuple(nuisances.values()),
        effects=tuple(effects),
        parameter_constraint=None if is_strength or isinstance(constraint, Free) else constraint,
        parameter=parameter,
        notes=(*notes, *channels.notes(), *doubtful_factors(effects)),
        title=" + ".join(Path(step.name).name for step in patch),
        source=file.source("".join(step.operations for step in patch)),
    )

    def count(position: int) -> float:
        return non_negative(counts[position], f"the observation in {model.bins[position].name!r}")

    return with_counts(model, count, blind, model.reach_of(config["poi"]))


def _without_counts(tree: dict[str, Any]) -> dict[str, Any]:
    """Keep the counts from the schema check, since they may be blind."""
    if not isinstance(observations := tree.get("observations"), list):
        return tree
    masked = [entry | {"data": [0]} if isinstance(entry, dict) else {} for entry in observations]
    return tree | {"observations": masked}


def _measurement(measurements: list[dict[str, Any]], name: str | None, notes: list[str]) -> dict[str, Any]:
    refuse_repeats("measurement", (measurement["name"] for measurement in measurements))
    configs = {measurement["name"]: measurement["config"] for measurement in measurements}
    if name is None:
        name, *others = configs
        if others:
            notes.append(f"The first measurement, {name}, is used; the workspace also has {some(others)}.")
    require_known("measurement", name, configs)
    return configs[name]


def _counts(observations: list[dict[str, Any]], sizes: dict[str, int]) -> list[Any]:
    """The unchecked count of each bin."""
    refuse_repeats("observation", (entry["name"] for entry in observations))
    data = {entry["name"]: entry.get("data") for entry in observations}
    if missing := [name for name in sizes if name not in data]:
        raise InputError(f"observations: there is none for the channel {some(missing)}; add one of the same name")
    return [n for name, size in sizes.items() for n in listed(data[name], size, f"the observed data of {name!r}")]


def _parameter_of_interest(channels: Channels, asked: str | None, own: str) -> str:
    name = asked or own
    if parameters := channels.sets.get(name):
        if parameters.size > 1:
            raise InputError(f"{name!r} has a parameter for each bin; choose one with --poi, as in '{name}[0]'")
        return parameters.component(0)
    if name in channels.scaled:
        return name
    if not name:
        raise InputError("the measurement names no parameter of interest; choose one with --poi")
    if name == own:
        raise InputError(
            f"no sample has the parameter of interest {name!r}, so this is a background-only workspace; "
            "add a signal with --patch FILE, or with --patchset FILE --patch NAME"
        )
    raise unknown("parameter", name, channels.sets)


def _nuisances(channels: Channels, entries: list[dict[str, Any]], poi: str, notes: list[str]) -> dict[str, Nuisance]:
    """Every parameter by name, the one of interest among them."""
    refuse_repeats("parameter setting", (entry["name"] for entry in entries))
    overrides = {entry["name"]: entry for entry in entries}
    if unused := [name for name in overrides if name not in channels.sets]:
        notes.append(f"As in pyhf, settings for parameters that no sample has are ignored: {some(unused)}.")
    if overrides.get(poi, {}).get("fixed"):
        overrides[poi] = overrides[poi] | {"fixed": False}
        notes.append(f"The measurement fixes {poi}; as the parameter of interest it is set free.")
    nuisances: list[Nuisance] = []
    noted: dict[str, list[str]] = defaultdict(list)
    for name, parameters in channels.sets.items():
        with located(f"{parameters.kind} {name!r}"):
            constraints = parameters.constraints(overrides.get(name, {}))
        nuisances += [Nuisance(key, value, tuple(sorted(parameters.kinds))) for key, value in constraints.items()]
        for note, names in parameters.notes().items():
            noted[note] += names
    notes += [f"{note}: {some(names)}." for note, names in noted.items()]
    refuse_repeats("parameter", (nuisance.name for nuisance in nuisances))
    return {nuisance.name: nuisance for nuisance in nuisances}
