"""HistFactory XML as a workspace, by way of pyhf's reader, with a refusal or a note for what that reader leaves out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any
from xml.etree.ElementTree import Element, ElementTree

from bayeslimits._core.messages import ADVICE, refuse_repeats, require_known, some
from bayeslimits.errors import InputError, located
from bayeslimits.formats.histfactory.elements import place, root_element
from bayeslimits.formats.histfactory.histograms import Histograms, named_file
from bayeslimits.formats.pyhf.reader import workspace_model
from bayeslimits.formats.pyhf.schema import VERSION
from bayeslimits.formats.text.input_file import InputFile
from bayeslimits.models.counting.description import Counting


def is_histfactory(file: InputFile) -> bool:
    return file.text().lstrip().startswith("<") and any(tag in file.text() for tag in ("<Combination", "<Channel"))


def read_histfactory(file: InputFile, blind: bool, measurement: str | None = None, **options: Any) -> Counting:
    """The model of one measurement. `options` are those of a workspace."""
    top = root_element(file, "Combination")
    for function in top.findall("Function"):
        raise InputError(f"{place(function)}: pyhf's reader has no functions of parameters; use a NormFactor")
    chosen = _measurement(top, measurement)
    names = [(entry.text or "").strip() for entry in top.findall("Input")]
    if not names or not all(names):
        raise InputError("the Combination needs an Input with the name of a file for each channel")
    refuse_repeats("Input", names)
    histograms, channels = Histograms(file), []
    for name in names:
        other = named_file(file, name)
        with located(name):
            channels.append(root_element(other, "Channel"))
            histograms.collect(channels[-1])
    notes = [*_luminosity_notes(chosen, channels), *_constraint_notes(channels)]
    model = workspace_model(_workspace(top, channels, histograms), file, blind, measurement=measurement, **options)
    bins = (replace(bin, axis=histograms.axes.get(bin.name, "")) for bin in model.with_edges(histograms.edges).bins)
    return replace(model, bins=tuple(bins), notes=(*model.notes, *notes))


def _measurement(top: Element, name: str | None) -> Element:
    """The chosen measurement. The others lose their settings, so that they cannot make the reading fail."""
    measurements = top.findall("Measurement")
    if not (names := [entry.attrib["Name"] for entry in measurements]):
        raise InputError("the Combination has no Measurement; add one, with a POI")
    require_known("measurement", names[0] if name is None else name, names)
    chosen = measurements[0 if name is None else names.index(name)]
    for other in (other for other in measurements if other is not chosen):
        other[:] = []
    for term in chosen.findall("ConstraintTerm"):
        raise InputError(
            f"{place(term)}: pyhf's reader would make this constraint Gaussian; remove it if that will do, or choose "
            "a measurement without one with --measurement"
        )
    settings = []
    for setting in chosen.findall("ParamSetting"):
        for word in (setting.text or "").split():
            if word.startswith("gamma_") or word == "alpha_":
                raise InputError(f"{place(setting)}: pyhf's reader cannot set {word}; remove it")
            settings.append(Element("ParamSetting", setting.attrib))
            settings[-1].text = word
    # As in ROOT, the first of several parameters of interest is the one that counts.
    interest = " ".join(entry.text or "" for entry in chosen.findall("POI")).split()
    chosen[:] = settings
    for entry in measurements:
        entry.append(poi := Element("POI"))
        poi.text = "".join(interest[:1])
    return chosen


def _workspace(top: Element, channels: Sequence[Element], histograms: Histograms) -> dict[str, Any]:
    from pyhf import readxml

    with histograms.served() as resolver:
        parts = [readxml.process_channel(ElementTree(channel), resolver) for channel in channels]
    factors: dict[str, Any] = {}
    for factor in (factor for *_, own in parts for factor in own):
        factor.setdefault("fixed", False)
        if factors.setdefault(factor["name"], factor) != factor:
            raise InputError(f"the NormFactor {factor['name']!r} appears with different values; make them the same")
    return {
        "channels": [{"name": name, "samples": samples} for name, _, samples, _ in parts],
        "observations": [{"name": name, "data": counts} for name, counts, _, _ in parts],
        "measurements": readxml.process_measurements(ElementTree(top), list(factors.values())),
        "version": VERSION,
    }


def _luminosity_notes(measurement: Element, channels: Sequence[Element]) -> Iterator[str]:
    """A sample without NormalizeByTheory is scaled by the luminosity in ROOT, and is not in pyhf."""
    samples = (sample for channel in channels for sample in channel.findall("Sample"))
    if not (silent := some(dict.fromkeys(s.attrib["Name"] for s in samples if "NormalizeByTheory" not in s.attrib))):
        return
    settings = [s.attrib for s in measurement.findall("ParamSetting") if s.text == "Lumi"]
    values = [measurement.attrib["Lumi"], *(setting["Val"] for setting in settings if "Val" in setting)]
    for value in (value for value in map(float, values) if value != 1):
        raise InputError(
            f"ROOT multiplies these samples by the luminosity of {value:g}, and pyhf does not: {silent}; give each "
            'NormalizeByTheory="True" or "False"'
        )
    if float(measurement.attrib["LumiRelErr"]) and not any(setting.get("Const") == "True" for setting in settings):
        yield (
            f"As in pyhf, the luminosity's error does not apply to these samples: {silent}. In ROOT it does. "
            f'{ADVICE}Write NormalizeByTheory="True" for that.'
        )


def _constraint_notes(channels: Sequence[Element]) -> Iterator[str]:
    elements = [element for channel in channels for element in channel.iter()]
    if any(element.get("Activate") == "True" for element in elements):
        yield "As in pyhf, every StatError is Gaussian and has no threshold, whatever StatErrorConfig says."
    shapes = [element for element in elements if element.tag == "ShapeSys"]
    if gaussian := [s.attrib["Name"] for s in shapes if not s.get("ConstraintType", "Poisson").startswith("Pois")]:
        yield f"As in pyhf, these ShapeSys have a Poisson constraint in place of the stated one: {some(gaussian)}."
