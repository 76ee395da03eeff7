"""The analysis file: from its checked entries to a model."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bayeslimits._core.checks import count, is_number, parse_number
from bayeslimits._core.messages import refuse_repeats
from bayeslimits.errors import InputError, located
from bayeslimits.formats.analysis import schema
from bayeslimits.formats.analysis.nuisances import constraint_of
from bayeslimits.formats.analysis.spectra import EventPlaces, SpectrumReader
from bayeslimits.formats.blinding import with_counts
from bayeslimits.formats.prior_files import resolve_prior
from bayeslimits.formats.text.ceilings import MAX_BINS, at_most
from bayeslimits.formats.text.input_file import InputFile
from bayeslimits.formats.text.quantities import parse_measurement, parse_sigma, parse_signed_yield
from bayeslimits.formats.text.sizes import parse_factors, parse_size
from bayeslimits.formats.text.yaml_tree import Key, parse_yaml, place
from bayeslimits.models.base import Model
from bayeslimits.models.constraints import Sideband, Yield
from bayeslimits.models.counting.builders import Channel, Experiment, Negative, Normalisation, Size, Systematic
from bayeslimits.models.counting.effects import Table
from bayeslimits.models.counting.formula import Formula
from bayeslimits.models.measurements import Gaussian, Measurements
from bayeslimits.models.parameter import Parameter
from bayeslimits.models.spectra.builder import Spectra
from bayeslimits.models.spectra.spectrum import Spectrum, Window
from bayeslimits.models.structure import Nuisance
from bayeslimits.priors.change_of_variable import Variable, find_variable

type Signal = Yield | Negative | Table | Formula

_YIELD_FORMS = ("value shape? floor?", "sideband tau")
_KINDS = ("channels", "gaussian", "measurements")
_BELONGS_TO = dict.fromkeys(("systematics", "normalisations", "scan", "nuisances", "parameters"), "channels")
_BELONGS_TO["sceptical"] = "measurements"


@dataclass(frozen=True)
class Design:
    """The channels and spectra of an analysis file, ready to become a model with their own signals or a scan point's.

    `counts` holds each channel's unchecked count with its place in the file. `places` holds the place of
    each part, under the words with which `Experiment` or `Spectra` starts an error about it.
    """

    channels: tuple[Channel, ...]
    counts: tuple[tuple[Any, str], ...]
    systematics: tuple[Systematic, ...]
    normalisations: tuple[Normalisation, ...]
    places: Mapping[str, str]
    settings: Mapping[str, Any]
    nuisances: tuple[Nuisance, ...]
    spectra: tuple[Spectrum, ...]
    events: tuple[EventPlaces, ...]

    def model(self, blind: bool, signals: Mapping[str, Signal], **settings: Any) -> Model:
        channels = [replace(c, signal=signals[c.name]) if c.name in signals else c for c in self.channels]
        parts = {"systematics": self.systematics, "normalisations": self.normalisations, "nuisances": self.nuisances}
        options = {**parts, **self.settings, **settings}
        # A channel is a signal region throughout a scan, also at a point that gives it no signal.
        scanned = [position for position, channel in enumerate(channels) if channel.name in signals]
        if not self.spectra:
            with self._placed():
                counting = Experiment(channels, **options).canonical()
            return with_counts(counting, self._count, blind, scanned)
        with self._placed():
            model = Spectra(self.spectra, channels=channels, **options).canonical()
        model = replace(model, counts=model.channels and with_counts(model.channels, self._count, blind, scanned))
        return model.blinded() if blind else model

    @contextmanager
    def _placed(self) -> Iterator[None]:
        """Put the place in the file in front of an error, instead of the words with which it starts."""
        try:
            yield
        except InputError as error:
            message = str(error)
            for spectrum, events in zip(self.spectra, self.events, strict=True):
                if placed := events.placed(message, f"spectrum {spectrum.name!r}, "):
                    raise InputError(placed) from None
            for words, where in self.places.items():
                if message.startswith(words):
                    raise InputError(where + message.removeprefix(words)) from None
            raise

    def _count(self, position: int) -> int | None:
        value, where = self.counts[position]
        with located(where):
            if value is not None and not isinstance(value, str):
                raise InputError("the observed count must be one number; give each bin a channel of its own")
            return None if value is None else count(parse_number(value, "the observed count"), "the observed count")


class Analysis:
    """A parsed and checked analysis file. Its errors name the line and key, and the caller adds the file."""

    def __init__(self, file: InputFile) -> None:
        self.file = file
        self.tree = parse_yaml(file.text())
        self.entry = schema.validated(schema.AnalysisEntry, self.tree, self.tree)
        given = self.entry.model_fields_set
        found = [kind for kind in ("spectra", *_KINDS) if kind in given]
        if len(kinds := {kind.replace("spectra", "channels") for kind in found}) != 1:
            raise InputError(
                "give exactly one of 'channels', 'gaussian' and 'measurements', or 'spectra' with or without "
                f"'channels'; the file has {' and '.join(found) or 'none'}"
            )
        (self.kind,) = kinds
        for key, kind in _BELONGS_TO.items():
            if key in given and kind != self.kind:
                raise InputError(f"{place(self.tree, [key])}: this goes with {kind!r}, not {self.kind!r}; remove it")
        self.parameters = self._parameters()
        self.parameter = self.parameters[0] if self.parameters else self._parameter(self.entry.parameter, "parameter")
        self.names = [*(own.name for own in self.parameters or [self.parameter]), *self.entry.nuisances]
        self.axes = scanned_names(self.entry.scan)
        self.names += self.axes
        with self.at("nuisances" if not self.axes else "scan"):
            refuse_repeats("parameter, nuisance or axis", self.names)

    def at(self, *keys: Key) -> AbstractContextManager[None]:
        return located(place(self.tree, keys))

    def model(self, blind: bool) -> Model:
        if self.kind == "channels":
            if self.entry.scan and (self.axes or not any(channel.signal for channel in self.entry.channels.values())):
                raise InputError("the signal is given only at the points of its scan; use `bayeslimits scan`")
            return self.design(blind).model(blind, {})
        if blind:
            raise InputError(f"'blind' hides counts, and a file with {self.kind!r} has none; leave the option out")
        settings = self._settings()
        if gaussian := self.entry.gaussian:
            with self.at("gaussian", "sigma"):
                sigmas = parse_sigma(gaussian.sigma)
            with self.at("gaussian"):
                return Gaussian(gaussian.value, *sigmas, **settings)
        pairs = [self._measurement(name, text) for name, text in self.entry.measurements.items()]
        values, errors = [value for value, _ in pairs], [error for _, error in pairs]
        with self.at("measurements"):
            return Measurements(values, errors, self.entry.sceptical, tuple(self.entry.measurements), **settings)

    def design(self, blind: bool, moving: Sequence[Nuisance] = ()) -> Design:
        """`moving` holds a scan's axis, over whose whole range the signal regions are hidden."""
        at_most(len(self.entry.channels), MAX_BINS, "channels")
        entries = self.entry.spectra.items()
        readers = [SpectrumReader(self.file, self.tree, name, own, self.names, blind) for name, own in entries]
        hidden: list[Window] = [()] * len(readers)
        if blind and any(own.signal for _, own in entries):
            # The signal regions are found without the events, so that no check ever sees a hidden one.
            empty = self._design(readers, tuple(reader.spectrum(is_empty=True) for reader in readers))
            hidden = [
                own.blind for own in replace(empty, nuisances=(*empty.nuisances, *moving)).model(True, {}).spectra
            ]
        return self._design(readers, tuple(map(SpectrumReader.spectrum, readers, hidden)))

    def _design(self, readers: Sequence[SpectrumReader], spectra: tuple[Spectrum, ...]) -> Design:
        entry = self.entry
        parts = {"channel": entry.channels, "systematic": entry.systematics, "normalisation": entry.normalisations}
        places = {words: at for r, own in zip(readers, spectra, strict=True) for words, at in r.places(own).items()}
        return Design(
            channels=tuple(self._channel(name, channel) for name, channel in entry.channels.items()),
            counts=tuple(
                (channel.observed, place(self.tree, ["channels", name, "observed"]))
                for name, channel in entry.channels.items()
            ),
            systematics=tuple(self._systematic(name, systematic) for name, systematic in entry.systematics.items()),
            normalisations=tuple(Normalisation(name, n.affects, *n.range) for name, n in entry.normalisations.items()),
            places=places
            | {
                f"{part} {name!r}": place(self.tree, [f"{part}s", name])
                for part, names in parts.items()
                for name in names  # type: ignore[attr-defined]
            },
            settings=self._settings(),
            nuisances=self._nuisances(),
            spectra=spectra,
            events=tuple(reader.event_places(own.blind) for reader, own in zip(readers, spectra, strict=True)),
        )

    def signal(self, entry: schema.SignalEntry) -> Signal:
        entry.require_form(*_YIELD_FORMS, "table", "formula")
        if "formula" in entry.model_fields_set:
            return self.formula(entry.formula)
        if "table" in entry.model_fields_set:
            rows = sorted((parse_number(point, "a table's point"), events) for point, events in entry.table.items())
            refuse_repeats("point", (point for point, _ in rows))
            return Table(self.parameter.name, tuple(point for point, _ in rows), tuple(events for _, events in rows))
        return _yield(entry)

    def formula(self, text: str) -> Formula:
        return Formula.among(text, self.names)

    def _nuisances(self) -> tuple[Nuisance, ...]:
        nuisances = []
        for name, entry in self.entry.nuisances.items():
            with self.at("nuisances", name):
                nuisances.append(Nuisance(name, constraint_of(entry), tuple(entry.group)))
        return tuple(nuisances)

    def _channel(self, name: str, entry: schema.ChannelEntry) -> Channel:
        with self.at("channels", name, "signal"):
            signal = self.signal(entry.signal) if entry.signal else 0.0
        backgrounds: dict[str, Yield | Negative | Formula] = {}
        for background, value in entry.backgrounds.items():
            with self.at("channels", name, "backgrounds", background):
                value.require_form(*_YIELD_FORMS, "formula")
                is_formula = "formula" in value.model_fields_set
                backgrounds[background] = self.formula(value.formula) if is_formula else _yield(value)
        return Channel(name, None, signal, backgrounds)

    def _systematic(self, name: str, entry: schema.SystematicEntry) -> Systematic:
        with self.at("systematics", name, "size"):
            common = _size(entry.size) if entry.size else None
            if common is not None and any(entry.affects.values()):
                raise InputError("the patterns in 'affects' have sizes of their own; give the size in one place")
        sizes: dict[str, Size] = {}
        for pattern, own in entry.affects.items():
            with self.at("systematics", name, "affects", pattern):
                if (size := _size(own) if own else common) is None:
                    raise InputError(f"{pattern!r} has no size; give 'size', or a size after each pattern")
                sizes[pattern] = size
        return Systematic(name, sizes, tuple(entry.group))

    def _measurement(self, name: str, text: str) -> tuple[float, float]:
        with self.at("measurements", name):
            value, error = parse_measurement(text)
            if not error:
                raise InputError(f"{text!r} needs an error above zero, as in 493.69 +- 0.04")
            return value, error

    def _parameters(self) -> tuple[Parameter, ...]:
        if "parameters" not in self.entry.model_fields_set:
            return ()
        with self.at("parameters"):
            if "parameter" in self.entry.model_fields_set:
                raise InputError("give either 'parameter' or 'parameters', not both")
            if not self.entry.parameters:
                raise InputError("name each parameter, as in 'a: {range: [0, inf]}'")
            for name, entry in self.entry.parameters.items():
                if "name" in entry.model_fields_set and entry.name != name:
                    raise InputError(
                        f"{name!r} is also called {entry.name!r}; its key is its name, as in '{name}: {{}}'"
                    )
        entries = self.entry.parameters.items()
        return tuple(replace(self._parameter(entry, "parameters", name), name=name) for name, entry in entries)

    def _parameter(self, entry: schema.ParameterEntry, *keys: Key) -> Parameter:
        variables = []
        for name, variable in entry.variables.items():
            with self.at(*keys, "variables", name):
                variables.append(Variable(name, _power(variable), variable.unit, variable.label, variable.scale))
        lower, upper = entry.range or (0.0 if self.kind == "channels" else -math.inf, math.inf)
        with self.at(*keys):
            return Parameter(
                name=entry.name,
                lower=lower,
                upper=upper,
                unit=entry.unit,
                label=entry.label,
                integer=entry.integer,
                insensitive=entry.insensitive,
                variables=tuple(variables),
            )

    def _settings(self) -> dict[str, Any]:
        settings = {"parameter": self.parameter, "title": self.entry.title.strip(), "source": self.file.source()}
        settings["parameters"] = self.parameters
        if self.entry.levels:
            settings["levels"] = tuple(self.entry.levels)
        if self.entry.priors:
            folder = Path(self.file.path).parent
            with self.at("priors"):
                settings["priors"] = tuple(resolve_prior(text, folder, self.parameter) for text in self.entry.priors)
        return settings


def scanned_names(scan: schema.ScanEntry | None) -> list[str]:
    """The axis of a scan whose points are plain values. Formulas then use it by name."""
    points = scan and scan.points
    is_plain = isinstance(points, str) or (isinstance(points, list) and any(isinstance(own, str) for own in points))
    return (scan.axes or [scan.axis]) if scan and is_plain else []


def _yield(entry: schema.YieldEntry) -> Yield | Negative:
    if "sideband" in entry.model_fields_set:
        return Sideband(count(entry.sideband, "the sideband count"), entry.tau)
    return parse_signed_yield(entry.value, entry.shape.casefold(), entry.floor)


def _size(entry: schema.SizeEntry) -> Size:
    entry.require_form("size", "down up")
    if "size" in entry.model_fields_set:
        return parse_size(entry.size)
    return parse_factors(entry.down, entry.up, "{{down: {}, up: {}}}")


def _power(entry: schema.VariableEntry) -> float:
    if entry.log == bool(entry.power):
        raise InputError("give either a power, as in 'power: 0.5', or 'log: true'")
    if not is_number(entry.power):
        return find_variable(entry.power or "log").power
    if not (power := parse_number(entry.power, "the power")):
        raise InputError("a power of 0 is a constant; write 'log: true' for the logarithm")
    return power
