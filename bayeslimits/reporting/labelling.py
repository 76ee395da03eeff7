"""Gives a model, a fit or a scan the title, names, colours and units with which it is to be shown."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from bayeslimits._core.checks import is_number, parse_number
from bayeslimits._core.messages import require_known, some
from bayeslimits.errors import InputError, located, unknown
from bayeslimits.formats.labels_file import EVERY_POINT, CrossSectionEntry, LabelsEntry, read_labels
from bayeslimits.formats.text.input_file import FilePath
from bayeslimits.models.base import Model
from bayeslimits.models.labels import ChannelLabel, CrossSection, Label, Labels, SampleLabel, matches
from bayeslimits.models.pair import Pair
from bayeslimits.models.parameter import Parameter
from bayeslimits.reporting.text.labels import label_parts
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.results.surface.surface import Surface
from bayeslimits.studies.joint_sample import single
from bayeslimits.studies.scans.result import Scan
from bayeslimits.studies.stacking.binned import SINGLE_COUNTS, channels_of, counting_part, edges_of


def labelled[T](subject: T, file: FilePath | None = None, **entries: Any) -> T:
    r"""Give a copy whose figures and reports carry your title, names, colours and units. No fitted number changes.

    Parameters
    ----------
    subject : Model, Likelihood, Surface or Scan
        What to label. A model hands its labels on to its fit, and a saved result keeps them.
    file : str or Path, optional
        A labels file in YAML.
    **entries
        The keys of such a file, which take precedence over it: `title`, `parameter`, `parameters`, `samples`,
        `channels` and `nuisances`, and for a scan `axes` and `cross_section`. The manual's page on labels has them all.

    Returns
    -------
    Model, Likelihood, Surface or Scan
        A copy of `subject`.

    Raises
    ------
    InputError
        If a name matches nothing in the subject, or a label's mathematics does not parse.

    Examples
    --------
    >>> import bayeslimits as bl
    >>> model = labelled(bl.Poisson(3, 1.2), title="A search", parameter={"label": r"$\sigma$", "unit": "fb"})
    >>> model.title, model.parameter.unit
    ('A search', 'fb')
    """
    if not isinstance(subject, Model | Likelihood | Surface | Scan):
        raise InputError(f"labels go on a model, a fit or a scan, not on a {type(subject).__name__}")
    found: Any = subject
    for source in (own for own in (file, entries or None) if own is not None):
        entry = read_labels(source)
        with nullcontext() if source is entries else located(source):
            if isinstance(found, Scan | Model):
                found = _scan(found, entry) if isinstance(found, Scan) else _model(found, entry)
            else:
                found = found.with_settings(_model(found.model, entry))
    return found


def _model(model: Any, entry: LabelsEntry) -> Any:
    labels, whole = _labels(model.labels, entry), single(model)
    parameters = _parameters([model.parameter, *model.parameters], entry)
    _require_matches(whole, _labels(Labels(), entry))

    def changed(own: Model) -> Model:
        parameter, *declared = (parameters.get(x.name, x) for x in (own.parameter, *own.parameters))
        return replace(
            own, title=entry.title or own.title, parameter=parameter, parameters=tuple(declared), labels=labels
        )

    if isinstance(model, Pair):
        model = replace(model, models=(changed(model.models[0]), changed(model.models[1])))
    return changed(model)


def _scan(scan: Scan, entry: LabelsEntry) -> Scan:
    for name in entry.axes:
        with located("axes"):
            require_known("axis", name, scan.axes)
    labels = _labels(scan.labels, entry)
    if entry.cross_section:
        with located("cross_section"):
            labels = replace(labels, cross_section=_cross_section(scan, entry.cross_section))
    return replace(
        scan,
        title=entry.title or scan.title,
        parameter=_parameters([scan.parameter], entry)[scan.parameter.name],
        units=tuple(labels.axis(*own).unit for own in zip(scan.axes, scan.units, strict=True)),
        labels=labels,
        beside=scan.beside and _scan(scan.beside, entry),
    )


def _parameters(parameters: list[Parameter], entry: LabelsEntry) -> dict[str, Parameter]:
    """By name. The entry `parameter` is for the first of them."""
    names = [own.name for own in parameters] + [variable.name for own in parameters for variable in own.variables]
    with located("parameters"):
        for name in entry.parameters:
            require_known("parameter", name, names)

    def changed(quantity: Any) -> Any:
        for given in (entry.parameters.get(quantity.name), quantity.name == parameters[0].name and entry.parameter):
            if given:
                quantity = replace(quantity, label=given.label or quantity.label, unit=given.unit or quantity.unit)
                _check(quantity.name, given.label)
        return quantity

    return {own.name: replace(changed(own), variables=tuple(map(changed, own.variables))) for own in parameters[::-1]}


def _labels(old: Labels, entry: LabelsEntry) -> Labels:
    """Each key that the entry has replaces that of the old labels."""
    samples = tuple(
        SampleLabel(name, own.label, "", own.colour or own.color, tuple(own.members))
        for name, own in entry.samples.items()
    )
    channels = tuple(
        ChannelLabel(name, own.label, own.unit, own.axis, tuple(own.edges), own.log)
        for name, own in entry.channels.items()
    )
    nuisances, axes = (
        tuple(Label(name, own.label, own.unit) for name, own in part.items()) for part in (entry.nuisances, entry.axes)
    )
    named: list[Label] = [*samples, *channels, *nuisances, *axes]
    for part in named:
        _check(part.name, part.label, getattr(part, "axis", ""))
    for sample in (sample for sample in samples if sample.colour):
        from matplotlib.colors import is_color_like

        if not is_color_like(sample.colour):
            raise InputError(f"samples: {sample.colour!r} is no colour; write a name such as gold, or '#FFA90E'")
    given = {"samples": samples, "channels": channels, "nuisances": nuisances, "axes": axes}
    return replace(old, **{key: own for key, own in given.items() if own})  # type: ignore[arg-type]


def _check(name: str, *labels: str) -> None:
    for label in (label for label in labels if "$" in label):
        label_parts(Label(name, label))


def _require_matches(model: Model, labels: Labels) -> None:
    """A misspelt name would silently label nothing. Where the model has no names of a kind, none is checked."""
    counts = counting_part(model)
    samples = [name for spectrum in model.spectra for name in spectrum.samples]
    samples += [sample.name for sample in counts.samples] if counts else []
    channels = channels_of(counts.bins) if counts else {}
    _require_some("samples", (pattern for own in labels.samples for pattern in own.patterns), dict.fromkeys(samples))
    names = [*channels, *(spectrum.name for spectrum in model.spectra)]
    _require_some("channels", (own.name for own in labels.channels if own.name != SINGLE_COUNTS), names)
    for own in labels.nuisances if model.nuisances else ():
        with located("nuisances"):
            require_known("nuisance", own.name, [nuisance.name for nuisance in (*model.nuisances, *model.floating)])
    for own in labels.samples:
        if own.members and own.name in samples and labels.sample(own.name) == SampleLabel(own.name):
            raise InputError(f"samples: the group {own.name!r} has the name of a sample; add that to its members")
    for name, positions in channels.items():
        edges_of(labels.channel(name), [counts.bins[position] for position in positions])  # type: ignore[union-attr]
    for spectrum in (spectrum for spectrum in model.spectra if labels.channel(spectrum.name).edges):
        raise InputError(f"channels: {spectrum.name!r} is a spectrum, which has no bins; remove its edges")


def _require_some(key: str, patterns: Iterable[str], names: Collection[str]) -> None:
    for pattern in patterns if names else ():
        if not any(matches(name, [pattern]) for name in names):
            raise InputError(f"{key}: {unknown(key.removesuffix('s'), pattern, names)}")


def _cross_section(scan: Scan, entry: CrossSectionEntry) -> CrossSection:
    if scan.parameter.limit_side != "upper" or scan.parameter.lower < 0:
        raise InputError(f"this needs upper limits on a signal strength, and {scan.parameter.name} is none")
    if not (entry.signal or entry.theory):
        raise InputError("give the 'theory' at each point, or the cross-section that each point's 'signal' stands for")
    _check("cross_section", entry.label, entry.theory_label)
    theory = _at_points(scan, entry.theory, "theory")
    signal = _at_points(scan, entry.signal, "signal") or tuple(centre for _, centre, _ in theory)
    return CrossSection("cross-section", entry.label, entry.unit, signal, theory, entry.theory_label)


def _at_points[V](scan: Scan, given: Mapping[str, V], what: str) -> tuple[V, ...]:
    """A key is a point's name, or its coordinates. Those of points that the scan lacks do no harm."""
    by_place: dict[tuple[float, ...], V] = {}
    for key, value in given.items():
        if all(map(is_number, texts := [text.strip() for text in key.split(",")])):
            if (place := tuple(parse_number(text, "a coordinate") for text in texts)) in by_place:
                raise InputError(f"{what} has the point {key} twice; keep one")
            by_place[place] = value
    varying = [scan.axes.index(axis) for axis in scan.dimensions]
    found = {}
    for point in scan.points:
        on_grid = by_place.get(point.at, by_place.get(tuple(np.take(point.at, varying).tolist()) if varying else ()))
        if (value := given.get(point.name, on_grid or given.get(EVERY_POINT))) is not None:  # type: ignore[assignment]
            found[point.name] = value
    if given and (missing := [point.name for point in scan.points if point.name not in found]):
        raise InputError(f"{what} has no value for {some(missing)}; add each under its name or its coordinates")
    return tuple(found.values())
