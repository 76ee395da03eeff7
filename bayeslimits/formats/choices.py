"""The options that change a model after it has been read, and so apply to every format."""

from collections.abc import Mapping
from dataclasses import dataclass

from bayeslimits.errors import located
from bayeslimits.formats.blinding import with_counts
from bayeslimits.formats.point import Recipe
from bayeslimits.models.base import Model
from bayeslimits.models.counting.strengths import as_counts, with_strengths
from bayeslimits.models.holding import with_fixed


@dataclass(frozen=True)
class Choices:
    """The arguments of `load` that have these names."""

    poi: str | None
    fixed: Mapping[str, float] | None
    strengths: Mapping[str, str] | None
    blind: bool

    @property
    def poi_in_file(self) -> str | None:
        """What the reader is asked for. New strengths take the place of the file's own, so it must keep that."""
        return self.poi if self.strengths is None else None

    def applied(self, recipe: Recipe, place: object) -> Model:
        """The recipe's model with its new strengths, and then with its fixed values."""
        model = recipe()
        with located(place):
            if self.strengths is not None:
                model = with_strengths(model, self.strengths, self.poi)
                bins = model.bins
                model = with_counts(model, lambda position: bins[position].observed, self.blind)
            return model if self.fixed is None else with_fixed(as_counts(model), self.fixed)
