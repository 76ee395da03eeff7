"""What a run reports if it is asked only for a method that needs no Bayesian fit."""

from dataclasses import dataclass

from bayeslimits._core import notebook
from bayeslimits._core.messages import sentence
from bayeslimits.classical.base import Classical
from bayeslimits.classical.methods import classical
from bayeslimits.models.base import Model


@dataclass(frozen=True, eq=False)
class Confidence:
    """A model with one classical method's result at each of its levels, and the notes of both."""

    _repr_html_ = notebook.html_of

    model: Model
    classical: tuple[Classical, ...]
    notes: tuple[str, ...]


def confidence_of(model: Model, method: str) -> Confidence:
    rows = classical(model, method)
    return Confidence(
        model, rows, tuple(dict.fromkeys([*model.notes, *(sentence(n) for row in rows for n in row.notes)]))
    )
