"""What a view offers to each medium, and how the view of a result is found.

To show a new kind of result, derive a class from `View`, decorate it with `@view_of.register(TheResult)`, and import
its module in this package's `__init__`.

The simplest views are here too: those of priors, models and likelihoods, which a notebook shows before any limit.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import singledispatch
from typing import Any

from bayeslimits.errors import InputError
from bayeslimits.models.base import Model
from bayeslimits.priors.base import Prior
from bayeslimits.reporting.look import Look
from bayeslimits.reporting.text.phrases import engine_text, likelihood_line, named, prior_words, range_text
from bayeslimits.reporting.text.tables import Table
from bayeslimits.reporting.views.as_json import likelihood_json, model_json
from bayeslimits.results.likelihood import Likelihood


@dataclass(frozen=True)
class Heading:
    """A bold line after a blank one. An `alarm` is also red."""

    text: str
    alarm: bool = False


type Facts = list[tuple[str, str]]
"""Texts, each with its label."""
type Block = Heading | Table | Facts | str


class View[Result]:
    """How one result is shown. A view computes no fit and no study.

    A terminal shows `subject`, `details` and `notes`. A notebook shows `subject`, `tables`, `findings` and `notes`.
    A report takes `tables` and `figure`.
    """

    def __init__(self, result: Result) -> None:
        self.result = result

    def subject(self) -> Facts:
        """Say what the result is about, which is usually a model."""
        return []

    def tables(self) -> list[Table]:
        """Give the figures as they are quoted, with limits rounded outwards."""
        return []

    def findings(self) -> Facts:
        """Say what the tables amount to."""
        return []

    def details(self) -> Iterable[Block]:
        """Give the tables and findings for a terminal, with more columns and rounded to the nearest digit."""
        return [*self.tables(), self.findings()]

    def notes(self) -> Sequence[str]:
        return getattr(self.result, "notes", ())

    def json(self) -> dict[str, Any]:
        """Give the unrounded figures, for `as_json.dumps`."""
        raise InputError(f"there is no JSON for a {type(self.result).__name__}")

    def figure(self, look: Look) -> Any:
        """Draw the usual figure, and return its axes. Only this method may import matplotlib."""
        raise InputError(f"there is no figure for a {type(self.result).__name__}; pass what a plot_ function returned")


class StudyView[Study](View[Sequence[Study]]):
    """The results of one study, for one prior and level or for several.

    They do not hold what was studied, so a command gives that as the `source`, with any `notes` of its own.
    """

    def __init__(
        self, result: Study | Sequence[Study], source: Model | Likelihood | None = None, notes: Sequence[str] = ()
    ) -> None:
        super().__init__(result if isinstance(result, Sequence) else [result])
        self._source, self._notes = source, notes
        self._model = source.model if isinstance(source, Likelihood) else source

    def subject(self) -> Facts:
        return model_facts(self._model) if self._model else []

    def notes(self) -> Sequence[str]:
        own = (note for part in (self._model, *self.result) for note in getattr(part, "notes", ()))
        return list(dict.fromkeys([*own, *self._notes]))

    def _json(self, **content: Any) -> dict[str, Any]:
        """Put `content` after the keys that describe the source."""
        if isinstance(self._source, Likelihood):
            return likelihood_json(self._source) | {"notes": self.notes()} | content
        return (model_json(self._source) if self._source else {}) | {"notes": self.notes()} | content


@singledispatch
def view_of(result: Any, **context: Any) -> View[Any]:
    """Find the view of a result, or of several results of one study. `context` goes to the view's constructor."""
    if isinstance(result, View):
        return result
    if isinstance(result, list | tuple) and result and isinstance(first := view_of(result[0]), StudyView):
        return type(first)(result, **context)
    raise InputError(f"a {type(result).__name__} is not a result that has tables or a figure")


def tables_of(result: Any) -> list[Table]:
    """Give the tables of a result, with limits and intervals rounded outwards.

    Parameters
    ----------
    result : object
        What `summarise`, one of the `studies`, `validation.coverage` or `validation.validate` returned, or a
        `Posterior`.

    Returns
    -------
    list of Table

    Examples
    --------
    >>> import bayeslimits as bl
    >>> (table,) = bl.reporting.tables_of(bl.fit(bl.Poisson(0), levels=[0.9]).posterior())
    >>> print(table.to_markdown().splitlines()[-1])
    | flat | 90% | 2.31 | 0.10 | [0.051, 3.00] | [0, 2.31] |
    """
    if not (tables := view_of(result).tables()):
        raise InputError(f"there are no tables for a {type(result).__name__}")
    return tables


def model_facts(model: Model) -> Facts:
    parameter = model.parameter
    return [
        *([("Title", model.title)] if model.title else []),
        ("Model", "\n".join(model.describe())),
        ("Parameter", f"{named(parameter)}{', an integer' * parameter.integer}, {range_text(parameter)}"),
    ]


def note_facts(notes: Iterable[str]) -> Facts:
    return [("Note", note) for note in dict.fromkeys(notes)]


@view_of.register(Prior)
class PriorView(View[Prior]):
    def subject(self) -> Facts:
        return [("Prior", prior_words(self.result))]


@view_of.register(Model)
class ModelView(View[Model]):
    def subject(self) -> Facts:
        priors = (prior if isinstance(prior, str) else prior_words(prior) for prior in self.result.priors)
        return [*model_facts(self.result), ("Priors", "\n".join(priors))]


@view_of.register(Likelihood)
class LikelihoodView(View[Likelihood]):
    def subject(self) -> Facts:
        own = ("Likelihood", likelihood_line(self.result, None)), ("Engine", engine_text(self.result))
        return [*model_facts(self.result.model), *own]
