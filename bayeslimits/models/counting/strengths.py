"""Signal strengths of their own for some of the signal samples, in place of the common one."""

from collections.abc import Mapping
from dataclasses import replace
from fnmatch import fnmatchcase

from bayeslimits._core.messages import shown, some
from bayeslimits.errors import InputError, NotApplicableError
from bayeslimits.models.base import Model
from bayeslimits.models.constraints import Free
from bayeslimits.models.counting.description import Counting
from bayeslimits.models.counting.effects import Scale, sources_of
from bayeslimits.models.holding import without_index
from bayeslimits.models.parameter import Parameter
from bayeslimits.models.structure import Nuisance


def signals_matching(pattern: str, model: Model) -> list[int]:
    """The positions of the signal samples that `CHANNEL/SAMPLE` matches. A channel stands for all of its bins."""
    if not isinstance(model := as_counts(model), Counting):
        return []
    return [
        position
        for position, sample in enumerate(model.samples)
        if sample.signal
        and (f"{model.bins[sample.bin].name}/{sample.name}" == pattern or fnmatchcase(_label(model, position), pattern))
    ]


def with_strengths(model: Model, strengths: Mapping[str, str], poi: str | None = None) -> Counting:
    """The model in which each pattern's signal samples are scaled by its strength. A later pattern prevails.

    `poi` may be any strength or nuisance. By default it is the common strength, or the only one that is left.
    """
    if not isinstance(model := as_counts(model), Counting):
        raise NotApplicableError(f"--map needs signal samples in channels, and this is: {model.describe()[0]}")
    scaled, common = _scaled_by(model, strengths), model.parameter.name
    # A rateParam or a formula may use the common strength too.
    used = {source for effect in model.effects for source in sources_of(effect)}
    if common in used.union(*(value.function.arguments for value in model.derived)):
        scaled.setdefault(common, [])
    is_part = model.card_terms is not None and model.card_terms.is_part
    if poi is None and common not in scaled and len(scaled) > 1:
        raise InputError(f"{common} no longer scales anything; choose among {some(scaled)} with --poi")
    poi = poi or (common if common in scaled or not scaled else next(iter(scaled)))
    if is_part and poi not in {nuisance.name for nuisance in model.nuisances}:
        scaled.setdefault(poi, [])
    if poi not in scaled and poi in (common, *strengths.values()):
        raise InputError(f"{poi} no longer scales anything; choose among {some(scaled)} with --poi")
    main = poi if poi in scaled else next(iter(scaled), common)
    signals, others = set(scaled.get(main, ())), {name: own for name, own in scaled.items() if name != main}
    old = model.parameter
    free = {common: model.parameter_constraint or Free(min(max(1.0, old.lower), old.upper), old.lower, old.upper)}
    notes = [note for note in model.notes if main == common or not note.startswith(f"{common} may take any value")]
    for name, own in scaled.items():
        labels = some(dict.fromkeys(_label(model, position) for position in own))
        notes += [f"{name} scales {labels}."] * bool(own)
        notes += [f"{name} is integrated out: {free.get(name, Free())}."] * (name != main)
    return replace(
        model,
        parameter=old if main == common else Parameter(main),
        parameter_constraint=model.parameter_constraint if main == common else None,
        samples=tuple(replace(s, signal=i in signals) if s.signal else s for i, s in enumerate(model.samples)),
        nuisances=(*model.nuisances, *(Nuisance(name, free.get(name, Free())) for name in others)),
        effects=(*model.effects, *(Scale(name, tuple(own)) for name, own in others.items() if own)),
        notes=tuple(notes),
    ).with_parameter(poi)


def _scaled_by(model: Counting, strengths: Mapping[str, str]) -> dict[str, list[int]]:
    """The signal samples of each strength that has any."""
    if not isinstance(strengths, Mapping) or not all(isinstance(x, str) for pair in strengths.items() for x in pair):
        raise InputError(
            f"the strengths must map patterns to names, as in {{'*/ggH': 'r_ggH'}}, not {shown(strengths)}"
        )
    owners = {position: model.parameter.name for position, sample in enumerate(model.samples) if sample.signal}
    taken = {own.name for own in model.nuisances} | {own.name for own in model.derived}
    for pattern, name in strengths.items():
        if not name.isidentifier():
            raise InputError(f"{name!r} cannot name a strength; for a fixed one, map to a name and --set that")
        if name in taken:
            raise InputError(f"the model already has a {name!r}; give the strength another name")
        if not (matched := signals_matching(pattern, model)):
            labels = some(dict.fromkeys(_label(model, position) for position in owners), 12)
            raise InputError(f"{pattern!r} matches no signal's CHANNEL/SAMPLE; the signals are: {labels or 'none'}")
        owners |= dict.fromkeys(matched, name)
    scaled: dict[str, list[int]] = {}
    for position, name in owners.items():
        scaled.setdefault(name, []).append(position)
    return scaled


def as_counts(model: Model) -> Model:
    """The canonical description, except that a card which is part of a combination stays one."""
    return model if isinstance(model, Counting) else model.canonical()


def _label(model: Counting, position: int) -> str:
    sample = model.samples[position]
    return f"{without_index(model.bins[sample.bin].name)}/{sample.name}"
