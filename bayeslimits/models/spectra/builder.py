"""A model with spectra as people type it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from numpy.typing import ArrayLike

from bayeslimits._core.checks import Array
from bayeslimits._core.messages import refuse_repeats
from bayeslimits.errors import InputError
from bayeslimits.models.base import Model
from bayeslimits.models.constraints import Constraint
from bayeslimits.models.counting.builders import Channel, Experiment, Normalisation, Systematic
from bayeslimits.models.counting.card_terms import CardTerms
from bayeslimits.models.counting.description import Counting
from bayeslimits.models.counting.effects import LogScale, Scale
from bayeslimits.models.named import for_formulas, left_to_the_data, named
from bayeslimits.models.pymc.statement import Statement
from bayeslimits.models.spectra.checks import check_names, check_values
from bayeslimits.models.spectra.description import Unbinned
from bayeslimits.models.spectra.spectrum import SIGNAL, Component, Spectrum
from bayeslimits.models.structure import Nuisance
from bayeslimits.priors.base import Prior


@dataclass(frozen=True, repr=False)
class Spectra(Model):
    """Lists of events, fitted by their extended likelihood, and any counting channels beside them.

    Parameters
    ----------
    spectra : sequence of Spectrum
        The lists of events.
    nuisances : mapping
        The constraints of the shared nuisances, by the names that formulas use. A `Uniform` on which a background
        depends is a free factor: toys take its fitted value, and do not draw it from its range.
    channels : sequence of Channel
        Counts that are fitted together with the spectra.
    systematics : sequence of Systematic
        As in `Experiment`. Their patterns also match the samples of the spectra, as in `"phase1/signal"`.
    normalisations : sequence of Normalisation
        As in `Experiment`, and likewise.

    Examples
    --------
    >>> import bayeslimits as bl
    >>> peak = bl.Component("mu", {"gaussian": {"mean": 50, "sigma": 1}})
    >>> spectrum = bl.Spectrum("run", (0, 100), [12.5, 31.0, 88.2], peak, {"continuum": bl.Component("b")})
    >>> model = bl.Spectra([spectrum], nuisances={"b": bl.Uniform(0, 50)})
    >>> round(bl.fit(model).posterior().upper_limit(0.9), 2)
    2.3
    """

    spectra: Sequence[Spectrum] = ()
    nuisances: Mapping[str, Constraint] | Sequence[Nuisance] = ()  # type: ignore[assignment]
    channels: Sequence[Channel] = ()
    systematics: Sequence[Systematic] = ()
    normalisations: Sequence[Normalisation] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "nuisances", named(self.nuisances))
        for name in ("spectra", "channels", "systematics", "normalisations"):
            given = getattr(self, name)
            object.__setattr__(self, name, (given,) if isinstance(given, Spectrum) else tuple(given))
        if not self.spectra or not all(isinstance(own, Spectrum) for own in self.spectra):
            raise InputError("give a list of one or more Spectrum")
        self.canonical()

    def canonical(self) -> Unbinned:
        return self._unbinned

    def describe(self) -> tuple[str, ...]:
        return self.canonical().describe()

    def state(self, prior: Prior) -> Statement:
        return self.canonical().state(prior)

    def blinded(self) -> Model:  # type: ignore[override]
        return self.canonical().blinded()

    def expected_density(self, spectrum: str, x: ArrayLike, values: Mapping[str, ArrayLike]) -> dict[str, Array]:
        """Compute each sample's expected events per unit of the observable, summed over the partitions.

        Parameters
        ----------
        spectrum : str
            The spectrum's name.
        x : array
            Values of the observable. Outside the window the density is zero.
        values : mapping
            The parameter and any nuisances, by name: numbers, or arrays of one length, such as draws. Other
            nuisances take their stated values. Free ones have none, and must be given.

        Returns
        -------
        dict
            By sample, an array with the shape of `x`, followed by that of the values.
        """
        return self.canonical().expected_density(spectrum, x, values)

    @cached_property
    def _unbinned(self) -> Unbinned:
        refuse_repeats("spectrum or channel", (own.name for own in (*self.spectra, *self.channels)))  # type: ignore[attr-defined]
        whole, first = self._as_channels(), len(self.channels)
        parameter, notes = whole.parameter, list(whole.notes)
        spectra = []
        for position, spectrum in enumerate(self.spectra, first):
            check_names(spectrum, [parameter.name, *(n.name for n in whole.nuisances)])
            if self._is_per_unit(spectrum):
                notes.append(f"The signal of {spectrum.name} is its count times {parameter.name}.")
                spectrum = _scaled(spectrum, SIGNAL, "{}", parameter.name)
            spectra.append(_left_to_the_events(_with_effects(spectrum, whole, position)))
        in_backgrounds = {own.outer_names.get(name, "") for own in spectra for name in _in_backgrounds(own)}
        shared = for_formulas(replace(whole, parameters=()), whole.nuisances, in_backgrounds)
        counts = None
        if self.channels:
            # Control channels alone have no signal, as a datacard that is one part of a combination may have none.
            part = replace(whole, card_terms=CardTerms(is_part=True), priors=("flat",), source=None)
            counts = part.without_bins(range(first, len(whole.bins)))
        settings = self.settings(parameter=parameter, notes=tuple(notes))
        model = Unbinned(tuple(spectra), tuple(shared), counts, **settings)
        for survey in model.surveys:
            check_values(survey, parameter, model.parameter_in(survey.spectrum))
        if not model.has_signal:
            raise InputError(f"the signal is zero everywhere, so the events say nothing about {parameter.name!r}")
        return model

    def _as_channels(self) -> Counting:
        """The channels, and after them one for each spectrum with yields of one, on which patterns can act."""
        stand_ins = [Channel(own.name, None, 1.0, dict.fromkeys(dict(own.backgrounds), 1.0)) for own in self.spectra]
        channels = [*self.channels, *stand_ins]
        return Experiment(
            channels, self.systematics, self.normalisations, self.nuisances, **self.settings()
        ).canonical()

    def _is_per_unit(self, spectrum: Spectrum) -> bool:
        used = spectrum.signal.in_count | spectrum.signal.in_shape if spectrum.signal else None
        declared = {own.name for own in (self.parameter, *self.parameters)}
        return used is not None and declared.isdisjoint(map(spectrum.outer_names.get, used))


def _in_backgrounds(spectrum: Spectrum) -> set[str]:
    return {name for _, own in spectrum.backgrounds for name in own.in_count | own.in_shape}


def _left_to_the_events(spectrum: Spectrum) -> Spectrum:
    free = _in_backgrounds(spectrum)
    own = [(name, list(map(left_to_the_data, each)) if name in free else each) for name, each in spectrum.nuisances]
    return replace(spectrum, nuisances=own) if own else spectrum


def _with_effects(spectrum: Spectrum, whole: Counting, position: int) -> Spectrum:
    """The spectrum with the factors that systematics and normalisations put on the channel that stands in for it."""
    for number, sample in enumerate(whole.samples):
        if sample.bin != position or sample.name not in spectrum.samples:
            continue
        if sample.nominal != 1:
            spectrum = _scaled(spectrum, sample.name, repr(sample.nominal))
        for effect in (effect for effect in whole.effects if number in effect.samples):
            assert isinstance(effect, Scale | LogScale)
            own = effect.samples.index(number)
            factor = _log_normal(effect.down[own], effect.up[own]) if isinstance(effect, LogScale) else "{}"
            spectrum = _scaled(spectrum, sample.name, factor, effect.source)
    return spectrum


def _log_normal(down: float, up: float) -> str:
    """Combine's lnN as a formula of `{0}`. A smooth step joins its two slopes within half a standard deviation."""
    mean, half = math.log(up / down) / 2, math.log(up * down) / 2
    u = "max(-1, min(1, 2 * {0}))"
    step = f" + ({half!r}) * {u} * (15 - 10 * {u}^2 + 3 * {u}^4) / 8" * (not math.isclose(up * down, 1))
    return f"exp({{0}} * ({mean!r}{step}))"


def _scaled(spectrum: Spectrum, sample: str, factor: str, source: str = "") -> Spectrum:
    """One sample's count times a formula, in which `{}` stands for the parameter or the nuisance `source`."""
    aliases = dict(spectrum.aliases)
    name = next((own for own, full in spectrum.outer_names.items() if full == source), source)
    if source and not (name.isidentifier() and name.isascii()):
        aliases[name := f"factor_{len(aliases)}_"] = source
    own = spectrum.samples[sample]
    samples = spectrum.samples | {sample: Component(f"({own.count}) * {factor.format(name)}", own.shape)}
    return replace(spectrum, signal=samples.pop(SIGNAL, None), backgrounds=samples, aliases=aliases)
