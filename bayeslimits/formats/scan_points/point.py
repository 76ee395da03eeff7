"""One signal hypothesis of a scan."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from bayeslimits.errors import InputError
from bayeslimits.models.base import Model

type Recipe = Callable[[], Model]


@dataclass(frozen=True)
class Point:
    """`coordinates` pairs each axis with this point's place on it; `units` has a unit, or "", for each axis.

    A point holds all that its model needs, so it can be pickled and sent to a machine without the files.
    """

    name: str
    coordinates: tuple[tuple[str, float], ...]
    units: tuple[str, ...]
    recipe: Recipe = field(repr=False, compare=False)

    def model(self) -> Model:
        """Build the model. Faults in this point's own input are raised here, and not before."""
        return self.recipe()


def deferring(prepare: Callable[[], Recipe]) -> Recipe:
    """The recipe that `prepare` gives or, if that fails, one that raises its error when it is followed."""
    try:
        return prepare()
    except InputError as error:
        return partial(_refuse, str(error))


def _refuse(message: str) -> Model:
    raise InputError(message)
