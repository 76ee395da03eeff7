"""The options that change a model after it has been read, and so apply to every format."""

from collections.abc import Mapping
from dataclasses import dataclass

from bayeslimits.errors import NotApplicableError, located
from bayeslimits.formats.blinding import with_counts
from bayeslimits.formats.point import Recipe
from bayeslimits.models.base import Model
from bayeslimits.models.counting.strengths import as_counts, with_strengths
from bayeslimits.models.holding import with_fixed
from bayeslimits.models.pair import of_interest


@dataclass(frozen=True)
class Choices:
    """The arguments of `load` that have these names."""

    poi: str | None
    fixed: Mapping[str, float] | None
    strengths: Mapping[str, str] | None
    blind: bool

    def __post_init__(self) -> None:
        if isinstance(self.poi, list | tuple):
            raise NotApplicableError("this study needs one parameter of interest; give --poi once")

    @property
    def poi_in_file(self) -> str | None:
        """What the reader is asked for. New strengths take the place of the file's own, so it must keep that."""
        return self.poi if self.strengths is None else None

    def applied(self, recipe: Recipe, place: object) -> Model:
        """The recipe's model with its new strengths, then its fixed values, then its parameters of interest."""
        model = recipe()
        with located(place):
            if self.strengths is not None:
                model = with_strengths(model, self.strengths, self.poi)
                bins = model.bins
                model = with_counts(model, lambda position: bins[position].observed, self.blind)
            model = model if self.fixed is None else with_fixed(as_counts(model), self.fixed)
            return model if self.poi else of_interest(model)
