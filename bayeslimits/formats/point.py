"""One signal hypothesis of a scan."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from bayeslimits.errors import InputError
from bayeslimits.models.base import Model

type Recipe = Callable[[], Model]


@dataclass(frozen=True)
class Point:
    """One signal hypothesis of a scan. Get them from `load_points`.

    A point holds all that its model needs, so it can be pickled and sent to a machine without the files.

    Attributes
    ----------
    name : str
        What messages and tables call the point.
    coordinates : tuple of (str, float)
        The name of each axis, with the point's place on it.
    units : tuple of str
        The unit of each axis, or "".
    recipe : callable
        Builds the model.
    """

    name: str
    coordinates: tuple[tuple[str, float], ...]
    units: tuple[str, ...]
    recipe: Recipe = field(repr=False, compare=False)

    def model(self) -> Model:
        """Build the model. Faults in this point's own input are raised here, and not before.

        Returns
        -------
        Model
            The experiment with this point's signal.
        """
        return self.recipe()


def deferring(prepare: Callable[[], Recipe]) -> Recipe:
    """The recipe that `prepare` gives. If `prepare` fails, the recipe raises that error when it is called."""
    try:
        return prepare()
    except InputError as error:
        return partial(_refuse, str(error))


def _refuse(message: str) -> Model:
    raise InputError(message)
