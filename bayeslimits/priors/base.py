"""What every prior on the parameter of interest offers."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Protocol

from bayeslimits._core import notebook
from bayeslimits._core.checks import Array


class Context(Protocol):
    """A likelihood, as far as the priors that depend on it are concerned."""

    def log_information(self, *, marginal: bool) -> Callable[[Array], Array]:
        """log Fisher information against the parameter, with the nuisances nominal or integrated out."""

    def log_mass(self, prior: Prior) -> float:
        """log of the prior's integral over the parameter's range; an error if there is none."""


class Prior(ABC):
    """A density on the parameter, up to a constant. It is cut to the parameter's range wherever it is used."""

    _repr_html_ = notebook.html_of

    error: ClassVar[float] = 0.0
    """Of the log-density, where that is itself a numerical result."""

    @abstractmethod
    def log_density(self, values: Array) -> Array:
        """The log-density at a flat array of values inside `support`."""

    @property
    @abstractmethod
    def name(self) -> str:
        """The short form that tables show, and that `--prior` reads where there is one."""

    @property
    @abstractmethod
    def words(self) -> str:
        """The prior in a phrase, for a methods section."""

    @property
    def support(self) -> tuple[float, float]:
        return -math.inf, math.inf

    @property
    def landmarks(self) -> tuple[float, ...]:
        """Kinks, and enough points across any peak that an integration cannot step over it."""
        return ()

    @property
    def is_opaque(self) -> bool:
        """Whether the density may have peaks or jumps that `landmarks` do not show, so that it must be scanned."""
        return False

    def check_range(self, lower: float, upper: float, *, integer: bool) -> None:  # noqa: B027
        """Raise an `InputError` if this prior makes no sense for such a parameter."""

    def bind(self, context: Context) -> Prior:
        """This prior as it is for one likelihood."""
        return self

    def to_pymc(self, name: str, lower: float, upper: float) -> Any:
        """Add the parameter, under this prior and within these bounds, to the PyMC model in context."""
        from bayeslimits.priors.pymc_forms import NumericalDensity, with_density

        return with_density(name, lower, upper, NumericalDensity(self.log_density))

    def __repr__(self) -> str:
        return f"<prior {self.name}: {self.words}>"


def spelled(family: str, *arguments: float) -> str:
    """`family:1,2`, with every digit that is needed to read it back."""
    return f"{family}:{','.join(repr(float(x)).removesuffix('.0') for x in arguments)}" if arguments else family
