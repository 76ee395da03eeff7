"""Counting experiments as people type them: one channel, or several with named systematics."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from types import MappingProxyType
from typing import Any

from bayeslimits._core.checks import count, finite, non_negative, total
from bayeslimits.errors import InputError, located, unknown
from bayeslimits.models.base import Model
from bayeslimits.models.constraints import Constraint, Free, Gamma, LogNormal, Normal, Sideband, Uniform, Yield
from bayeslimits.models.counting.data import Sample
from bayeslimits.models.counting.description import Counting
from bayeslimits.models.counting.effects import Derived, Effect, LogScale, Scale, Table
from bayeslimits.models.counting.formula import Formula
from bayeslimits.models.named import for_formulas, named
from bayeslimits.models.pymc.statement import Statement
from bayeslimits.models.structure import Bin, Nuisance
from bayeslimits.priors.base import Prior

type Size = float | tuple[float, float]


@dataclass(frozen=True)
class Negative:
    """An uncertain yield that is taken away from the others, as interference or a subtracted sample is."""

    magnitude: Yield


def check_signs(signal: float, background: float) -> None:
    """Single yields may be negative. These totals of one channel may not, and a minus sign there is a slip."""
    if background < 0:
        raise InputError(
            f"the backgrounds add up to {background:.6g}; one of them may be negative, but their sum must not be"
        )
    if signal < 0 and not background:
        raise InputError("the signal is negative, but there is no background for it to take events from")


@dataclass(frozen=True)
class Channel:
    """One count of an `Experiment`, with its signal and its backgrounds.

    Parameters
    ----------
    name : str
        The channel's name, which patterns such as `"run1/signal"` refer to.
    observed : int or None
        The count; None while it is blind.
    signal : float, constraint, Table or Formula
        The events per unit of the parameter. A `Table` or a `Formula` of the parameter gives the events themselves.
    backgrounds : mapping
        The expected events of each background, by name: a number, a constraint such as `LogNormal`, or a `Formula`.
        The signal or a single background may be negative.
    """

    name: str
    observed: int | None
    signal: Yield | Negative | Table | Formula = 0.0
    backgrounds: Mapping[str, Yield | Negative | Formula] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "backgrounds", MappingProxyType(dict(self.backgrounds)))

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Channel, (self.name, self.observed, self.signal, dict(self.backgrounds))


@dataclass(frozen=True)
class Systematic:
    """One named nuisance that scales several yields together.

    Parameters
    ----------
    name : str
        The nuisance's name. Inputs that are combined can share it by this name.
    sizes : mapping
        From patterns such as `"*/signal"` or `"run1/kaons"` to a size. A number is the standard deviation of a
        lognormal factor of mean 1, and anticorrelates if negative. A pair `(down, up)` is Combine's lnN, whose
        median is 1.
    groups : tuple of str
        The groups that it belongs to in a study of impacts.
    """

    name: str
    sizes: Mapping[str, Size]
    groups: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "sizes", MappingProxyType(dict(self.sizes)))

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Systematic, (self.name, dict(self.sizes), self.groups)


@dataclass(frozen=True)
class Normalisation:
    """A free factor on some yields, which only the counts determine. Its prior is flat.

    Parameters
    ----------
    name : str
        The factor's name.
    affects : str or sequence of str
        Patterns, such as `"*/top"`, of the samples that it multiplies.
    lower, upper : float
        Its range.
    """

    name: str
    affects: Sequence[str]
    lower: float = 0.0
    upper: float = math.inf

    def __post_init__(self) -> None:
        object.__setattr__(self, "affects", (self.affects,) if isinstance(self.affects, str) else tuple(self.affects))


@dataclass(frozen=True, repr=False)
class _Typed(Model):
    """A convenient form of a `Counting`."""

    def __post_init__(self) -> None:
        self.canonical()

    def canonical(self: Any) -> Counting:
        return self._counting

    def describe(self) -> tuple[str, ...]:
        return self.canonical().describe()

    def state(self, prior: Prior) -> Statement:
        return self.canonical().state(prior)


@dataclass(frozen=True, repr=False)
class Poisson(_Typed):
    """One count with the mean `parameter * sensitivity + background`.

    Parameters
    ----------
    observed : int or None
        The count; None while it is blind.
    background : float or constraint
        The expected background events: a number, or a `LogNormal`, `Gamma`, `Normal`, `Sideband` or `Uniform`.
    sensitivity : float or constraint
        The expected signal events per unit of the parameter, in the same forms.

    Examples
    --------
    >>> import bayeslimits as bl
    >>> search = bl.Poisson(3, background=bl.LogNormal(1.22, 0.26))
    >>> search.describe()[0]
    'Poisson counts in 1 channel (3 observed), 1 nuisance'
    >>> round(bl.fit(search).posterior().upper_limit(0.9), 1)
    5.5
    """

    observed: int | None
    background: Yield = 0.0
    sensitivity: Yield = 1.0

    @cached_property
    def _counting(self) -> Counting:
        parts = _Parts()
        parts.add_bin("counts", self.observed)
        for name, value in (("sensitivity", self.sensitivity), ("background", self.background)):
            non_negative(parts.add_yield(name, name, value, signal=name == "sensitivity"), f"the yield {name!r}")
        return parts.counting(self)


@dataclass(frozen=True, repr=False)
class Experiment(_Typed):
    """Several counts, with systematics and free normalisations that may act across them.

    Parameters
    ----------
    channels : sequence of Channel
        The counts.
    systematics : sequence of Systematic
        The nuisances that have a stated size.
    normalisations : sequence of Normalisation
        The factors that are left to the counts.
    nuisances : mapping
        Constraints by name, for formulas. A `Normal` is not cut at zero here. A `Uniform` on which a background
        depends is a free factor: toys take its fitted value, and do not draw it from its range.

    Examples
    --------
    >>> import bayeslimits as bl
    >>> runs = [bl.Channel("run1", 3, 1.4, {"kaons": 1.2}), bl.Channel("run2", 0, 1.1, {"kaons": 0.25})]
    >>> bl.Experiment(runs, [bl.Systematic("flux", {"*/signal": 0.05})]).describe()[0]
    'Poisson counts in 2 channels (3 observed), 1 nuisance'
    """

    channels: Sequence[Channel]
    systematics: Sequence[Systematic] = ()
    normalisations: Sequence[Normalisation] = ()
    nuisances: Mapping[str, Constraint] | Sequence[Nuisance] = ()  # type: ignore[assignment]

    def __post_init__(self) -> None:
        object.__setattr__(self, "nuisances", named(self.nuisances))
        for name in ("channels", "systematics", "normalisations"):
            object.__setattr__(self, name, tuple(getattr(self, name)))
        super().__post_init__()

    @cached_property
    def _counting(self) -> Counting:
        parts = _Parts()
        for channel in self.channels:
            with located(f"channel {channel.name!r}"):
                parts.add_channel(channel, is_signed=self.parameter.lower < 0)
        formulas = (own for c in self.channels for own in c.backgrounds.values() if isinstance(own, Formula))
        parts.nuisances += for_formulas(self, named(self.nuisances), {name for own in formulas for name in own.used})
        for systematic in self.systematics:
            with located(f"systematic {systematic.name!r}"):
                parts.add_systematic(systematic)
        for normalisation in self.normalisations:
            with located(f"normalisation {normalisation.name!r}"):
                parts.add_normalisation(normalisation)
        counting = parts.counting(self)
        points = counting.table_points
        if points and (self.parameter.lower < points[0] or self.parameter.upper > points[-1]):
            tables = [value.function for value in parts.derived if isinstance(value.function, Table)]
            lower = max(self.parameter.lower, *(table.points[0] for table in tables))
            upper = min(self.parameter.upper, *(table.points[-1] for table in tables))
            insensitive = math.inf if self.parameter.insensitive is None else self.parameter.insensitive
            counting = replace(
                counting,
                parameter=replace(self.parameter, lower=lower, upper=upper, insensitive=insensitive),
                notes=(*counting.notes, f"{self.parameter.name} is confined to its table, [{lower:g}, {upper:g}]."),
            )
        return counting


class _Parts:
    """Collects the pieces of a `Counting`."""

    def __init__(self) -> None:
        self.bins: list[Bin] = []
        self.samples: list[Sample] = []
        self.nuisances: list[Nuisance] = []
        self.effects: list[Effect] = []
        self.derived: list[Derived] = []
        self.notes: list[str] = []

    def counting(self, model: Model) -> Counting:
        parts = tuple(self.bins), tuple(self.samples), tuple(self.nuisances), tuple(self.effects), tuple(self.derived)
        return Counting(*parts, **model.settings(notes=tuple(dict.fromkeys([*model.notes, *self.notes]))))

    def add_bin(self, name: str, observed: int | None) -> None:
        self.bins.append(Bin(name, None if observed is None else count(observed, "the observed count")))

    def add_channel(self, channel: Channel, *, is_signed: bool) -> None:
        self.add_bin(channel.name, channel.observed)
        if isinstance(channel.signal, Table | Formula):
            signal = min(channel.signal.values) if isinstance(channel.signal, Table) else 0.0
            self.derived.append(Derived(f"{channel.name}/signal", channel.signal))
            self._add_scaled("signal", f"{channel.name}/signal", signal=False)
        else:
            signal = self.add_yield("signal", f"{channel.name}/signal", channel.signal, signal=True)
        backgrounds = []
        for name, value in channel.backgrounds.items():
            if name == "signal":
                raise InputError("a background cannot be called 'signal'")
            if isinstance(value, Formula):
                self.derived.append(Derived(f"{channel.name}/{name}", value))
                self._add_scaled(name, f"{channel.name}/{name}", signal=False)
            else:
                backgrounds.append(self.add_yield(name, f"{channel.name}/{name}", value, signal=False))
        if len(backgrounds) == len(channel.backgrounds):
            check_signs(0.0 if is_signed else signal, total(backgrounds))

    def add_yield(self, name: str, nuisance: str, value: Yield | Negative, *, signal: bool) -> float:
        """Returns the yield's central value."""
        sign, value = (-1.0, value.magnitude) if isinstance(value, Negative) else (1.0, value)
        if not isinstance(value, LogNormal | Gamma | Sideband | Normal | Uniform):
            self.samples.append(Sample(len(self.bins) - 1, name, sign * finite(value, f"the yield {name!r}"), signal))
            return self.samples[-1].nominal
        if isinstance(value, Normal):
            non_negative(value.mean, f"the yield {name!r}")
            value = replace(value, lower=max(value.lower, 0.0))
        elif isinstance(value, Sideband):
            count(value.count, "the sideband count")
        non_negative(value.lower, f"the lower end of {name!r}")
        self.nuisances.append(Nuisance(nuisance, value, built_in=True))
        self._add_scaled(name, nuisance, signal=signal, sign=sign)
        return sign * (value.shape / value.rate if isinstance(value, Sideband) else value.nominal)

    def _add_scaled(self, name: str, source: str, *, signal: bool, sign: float = 1.0) -> None:
        self.effects.append(Scale(source, (len(self.samples),)))
        self.samples.append(Sample(len(self.bins) - 1, name, sign, signal))

    def add_normalisation(self, normalisation: Normalisation) -> None:
        lower, upper = normalisation.lower, normalisation.upper
        samples = sorted({position for pattern in normalisation.affects for position in self._matching(pattern)})
        if not samples:
            raise InputError("it affects nothing; name some samples, as in '*/top'")
        self.nuisances.append(Nuisance(normalisation.name, Free.within(lower, upper)))
        self.effects.append(Scale(normalisation.name, tuple(samples)))

    def add_systematic(self, systematic: Systematic) -> None:
        sizes: dict[int, Size] = {}
        for pattern, size in systematic.sizes.items():
            for position in self._matching(pattern):
                if sizes.setdefault(position, size) != size:
                    raise InputError(f"{self._paths[position]!r} is given two sizes, {sizes[position]} and {size}")
        if not sizes:
            raise InputError("it affects nothing; name some samples, as in '*/signal'")
        name, distinct = systematic.name, set(sizes.values())
        if any(not isinstance(size, tuple) for size in distinct):
            self.notes.append("A systematic given as one size is a lognormal factor of mean 1.")
        if any(isinstance(size, tuple) for size in distinct):
            self.notes.append("A systematic given as down and up factors is Combine's lnN, whose median is 1.")
        only = next(iter(distinct))
        if len(distinct) == 1 and not isinstance(only, tuple) and finite(only, "the size") > 0:
            self.nuisances.append(Nuisance(name, LogNormal(1.0, only), systematic.groups))
            self.effects.append(Scale(name, tuple(sizes)))
            return
        down, up = zip(*(self._factors(position, size) for position, size in sizes.items()), strict=True)
        self.nuisances.append(Nuisance(name, Normal(0.0, 1.0), systematic.groups))
        self.effects.append(LogScale(name, tuple(sizes), down, up))

    def _factors(self, position: int, size: Size) -> tuple[float, float]:
        if isinstance(size, tuple):
            return size
        log_sd = math.copysign(LogNormal(1.0, abs(size)).log_sd, size) if finite(size, "the size") else 0.0
        sample = self.samples[position]
        # The median moves down so that the factor's mean is 1.
        self.samples[position] = replace(sample, nominal=sample.nominal * math.exp(-(log_sd**2) / 2))
        return math.exp(-log_sd), math.exp(log_sd)

    @cached_property
    def _paths(self) -> list[str]:
        return [f"{self.bins[sample.bin].name}/{sample.name}" for sample in self.samples]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {path: position for position, path in enumerate(self._paths)}

    @cached_property
    def _by_channel(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, path in enumerate(self._paths):
            positions.setdefault(path.partition("/")[0], []).append(position)
        return positions

    def _matching(self, pattern: str) -> list[int]:
        if pattern in self._positions:
            return [self._positions[pattern]]
        channel = pattern.partition("/")[0]
        # Trying only a named channel's samples keeps thousands of channels quick.
        candidates = self._by_channel.get(channel, range(len(self._paths)))
        if found := [position for position in candidates if fnmatchcase(self._paths[position], pattern)]:
            return found
        raise unknown("channel/sample", pattern, [*self._paths, *{f"*/{sample.name}" for sample in self.samples}])
