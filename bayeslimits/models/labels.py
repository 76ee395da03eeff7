"""How the parts of a model are shown. Nothing here changes a fit.

A `label` or an `axis` may hold mathematics between dollar signs.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase


@dataclass(frozen=True)
class Label:
    """What a nuisance, or an axis of a scan, is called in figures."""

    name: str
    label: str = ""
    unit: str = ""


@dataclass(frozen=True)
class SampleLabel(Label):
    """One layer of a stack. It holds the samples that match `members`, or else those that match its name."""

    colour: str = ""
    members: tuple[str, ...] = ()

    @property
    def patterns(self) -> tuple[str, ...]:
        return self.members or (self.name,)


@dataclass(frozen=True)
class ChannelLabel(Label):
    """For the channels or spectra that match the name: the title, the observable with its unit, and the bins' edges."""

    axis: str = ""
    edges: tuple[float, ...] = ()
    log: bool | None = None


@dataclass(frozen=True)
class CrossSection(Label):
    """The physical unit of a scan, with one entry for each of its points.

    `signal` is the cross-section for which the parameter is one. `theory` holds the prediction, as (low, central,
    high), and is empty if there is none.
    """

    signal: tuple[float, ...] = ()
    theory: tuple[tuple[float, float, float], ...] = ()
    theory_label: str = ""


@dataclass(frozen=True)
class Labels:
    """All the labels of one model or scan. The samples are in the order of the legend, from the top of the stack."""

    samples: tuple[SampleLabel, ...] = ()
    channels: tuple[ChannelLabel, ...] = ()
    nuisances: tuple[Label, ...] = ()
    axes: tuple[Label, ...] = ()
    cross_section: CrossSection | None = None

    def sample(self, name: str) -> SampleLabel:
        """The layer that names this sample outright, or else the first with a pattern that matches it."""
        exact = (own for own in self.samples if name in own.patterns)
        alike = (own for own in self.samples if matches(name, own.patterns))
        return next(exact, None) or next(alike, None) or SampleLabel(name)

    def channel(self, name: str) -> ChannelLabel:
        """Each setting from the first entry that matches and has it. An entry of this very name comes first."""
        entries = sorted((own for own in self.channels if matches(name, [own.name])), key=lambda own: own.name != name)
        given = {key: x for own in reversed(entries) for key, x in vars(own).items() if x not in ("", (), None)}
        given.pop("name", None)
        return replace(ChannelLabel(name), **given)

    def nuisance(self, name: str) -> Label:
        return next((own for own in self.nuisances if own.name == name), Label(name))

    def axis(self, name: str, unit: str = "") -> Label:
        found = next((own for own in self.axes if own.name == name), Label(name))
        return Label(name, found.label, found.unit or unit)


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)
