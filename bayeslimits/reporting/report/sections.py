"""The parts of a report, before any medium is chosen for them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from bayeslimits.models.base import Model
from bayeslimits.reporting.figures.saving import rendered
from bayeslimits.reporting.look import Look
from bayeslimits.reporting.report.hepdata import Record
from bayeslimits.reporting.text.prose import Prose
from bayeslimits.reporting.text.tables import Table
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.results.posterior import Posterior
from bayeslimits.studies.outcome import Outcome

NOT_APPLICABLE = "Does not apply"


class TooCostly(Exception):
    """A section would take far longer than the rest of the report. The message says why."""


@dataclass(frozen=True)
class Request:
    """What the sections of one report share. `full` names those that may take as long as they need.

    For a `blind` model, `outcome` is that of simulated data, and `assume` has true values of its free factors.
    """

    outcome: Outcome
    look: Look
    full: frozenset[str]
    nuisances: tuple[str, ...] | None
    command: tuple[str, ...]
    progress: Callable[[str], None]
    blind: Model | None = None
    assume: Mapping[str, float] | None = None

    @property
    def model(self) -> Model:
        """The model as it was given."""
        return self.blind or self.likelihood.model

    def macro(self, name: str) -> str:
        """The macro of a figure that depends on the data. One from simulated data must not pass for the real one."""
        return "Simulated" * bool(self.blind) + name

    @property
    def likelihood(self) -> Likelihood:
        return self.outcome.likelihood

    @property
    def posterior(self) -> Posterior:
        """The posterior under the first prior, which the headline and the studies use."""
        return self.outcome.beliefs[0].posterior

    @property
    def level(self) -> float:
        return self.likelihood.model.study_levels[0]


@dataclass(frozen=True, eq=False)
class Illustration:
    """`axes` is what a `plot_` function returned, and `name` is the stem of its files.

    One that `is_appended` goes to the note's appendix.
    """

    name: str
    caption: Prose
    axes: Any
    is_appended: bool = False

    @cached_property
    def files(self) -> dict[str, bytes]:
        return {kind: rendered(self.axes, kind) for kind in ("pdf", "png")}


@dataclass(frozen=True)
class Content:
    """What a section holds.

    `asides` are notes for the analyser, which only the page shows. `summary` is a sentence for the report's opening,
    and `records` holds tables for HEPData, by the names of their files.
    """

    paragraphs: Sequence[Prose] = ()
    figures: Sequence[Illustration] = ()
    tables: Sequence[Table] = ()
    notes: Sequence[str] = ()
    facts: Sequence[tuple[str, str]] = ()
    warning: str = ""
    asides: Sequence[str] = ()
    summary: Prose = ()
    records: Mapping[str, Record] = field(default_factory=dict)


type Maker = Callable[[Request], Content]


@dataclass(frozen=True)
class Section:
    """A section of a report. One without content has the reason in `missing`, and any `command` that makes it."""

    key: str
    title: str
    content: Content
    missing: str = ""
    command: str = ""
