"""What every prior on the parameter of interest offers."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Protocol

from bayeslimits._core import notebook
from bayeslimits._core.checks import Array, ArrayFunction


class Context(Protocol):
    """A likelihood, as far as the priors that depend on it are concerned."""

    def log_information(self, *, marginal: bool) -> ArrayFunction:
        """log Fisher information against the parameter, with the nuisances nominal or integrated out."""

    def log_mass(self, prior: Prior) -> float:
        """log of the prior's integral over the parameter's range; an error if there is none."""


class Prior(ABC):
    """A density on the parameter, up to a constant. It is cut to the parameter's range wherever it is used.

    A subclass defines `log_density`, `name` and `words`, and must be hashable. If its density has narrow peaks or
    jumps, it also defines `landmarks` or `is_opaque`. For a single function, `LogDensity` is simpler.
    """

    _repr_html_ = notebook.html_of

    error: ClassVar[float] = 0.0
    """The error of the log-density, where that is itself a numerical result."""

    @abstractmethod
    def log_density(self, values: Array) -> Array:
        """Give the log of the density, up to a constant.

        Parameters
        ----------
        values : array
            A flat array of values inside `support`.

        Returns
        -------
        array
            One log-density for each value.
        """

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
        """The lower and upper end of the range outside which the density is zero."""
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
        """Raise an `InputError` if this prior makes no sense for such a parameter.

        Parameters
        ----------
        lower, upper : float
            The parameter's range.
        integer : bool
            Whether the parameter takes only whole values.
        """

    def bind(self, context: Context) -> Prior:
        """Complete a prior that depends on the model. `Likelihood.posterior` calls this.

        Parameters
        ----------
        context : Likelihood
            The source of the Fisher information and of the parameter's range.

        Returns
        -------
        Prior
            A prior whose density can be evaluated. Most priors return themselves.
        """
        return self

    def to_pymc(self, name: str, lower: float, upper: float) -> Any:
        """Add the parameter, under this prior, to the PyMC model in context.

        Parameters
        ----------
        name : str
            The name of the new variable.
        lower, upper : float
            The parameter's range.

        Returns
        -------
        TensorVariable
            The parameter.
        """
        from bayeslimits.priors.pymc_forms import NumericalDensity, with_density

        return with_density(name, lower, upper, NumericalDensity(self.log_density))

    def __repr__(self) -> str:
        return f"<prior {self.name}: {self.words}>"


def spelled(family: str, *arguments: float) -> str:
    """`family:1,2`, with every digit that is needed to read it back."""
    return f"{family}:{','.join(repr(float(x)).removesuffix('.0') for x in arguments)}" if arguments else family
