"""What every model description offers."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

from bayeslimits._core import notebook
from bayeslimits._core.defaults import DEFAULT_LEVELS
from bayeslimits.models.counting.folding import Folding
from bayeslimits.models.parameter import Parameter
from bayeslimits.priors.base import Prior
from bayeslimits.priors.objective import Flat
from bayeslimits.priors.parsing import as_prior

if TYPE_CHECKING:
    import pymc as pm

    from bayeslimits.models.pymc.statement import Statement


@dataclass(frozen=True)
class Source:
    """The file that a model was read from."""

    path: str
    sha256: str


@dataclass(frozen=True, kw_only=True, repr=False)
class Model(ABC):
    """A frozen description of an experiment, which can build its PyMC model.

    `priors` and `levels` are the defaults for its results. `notes` tell the reader
    which conventions were applied to the input.
    """

    _repr_html_ = notebook.html_of

    parameter: Parameter = field(default_factory=Parameter)
    title: str = ""
    priors: tuple[str | Prior, ...] = ("flat",)
    levels: tuple[float, ...] = DEFAULT_LEVELS
    notes: tuple[str, ...] = ()
    source: Source | None = field(default=None, compare=False)

    @abstractmethod
    def describe(self) -> tuple[str, ...]:
        """The model in words: a headline, then details."""

    @abstractmethod
    def state(self, prior: Prior) -> Statement:
        """Build the PyMC model under this prior, with what the engines need to know about it."""

    def likelihood_statement(self) -> Statement:
        """The model for an engine, which leaves out the parameter's own term and wants it continuous."""
        return self.continuous().state(Flat())

    def continuous(self) -> Self:
        return replace(self, parameter=replace(self.parameter, integer=False))

    def canonical(self) -> Model:
        """The description that engines, studies and saved results work with."""
        return self

    @property
    def study_levels(self) -> tuple[float, ...]:
        """The levels that were asked for; if none were, a study needs only one."""
        return (0.95,) if self.levels == DEFAULT_LEVELS else self.levels

    def default_priors(self) -> tuple[Prior, ...]:
        return tuple(self.prior(text) for text in self.priors)

    def prior(self, prior: Any = None) -> Prior:
        """Any accepted form of a prior as a `Prior`; the first default for None."""
        if prior is None:
            return self.default_priors()[0]
        return as_prior(prior, self.parameter.variables, self.parameter.name)

    def named_systematics(self) -> tuple[str, ...]:
        """The nuisances whose names the user chose, and which another input may therefore share."""
        return ()

    def landmarks(self) -> tuple[float, ...]:
        """Values of the parameter at which the likelihood may have a kink or a narrow peak."""
        return ()

    @property
    def folding(self) -> Folding:
        """What may give the nuisances a second mode. Unless a model says otherwise, anything may."""
        return Folding()

    @property
    def is_linear(self) -> bool:
        """Whether every mean is known to be linear in the parameter."""
        return False

    def with_range(self, lower: float = 0.0, upper: float = math.inf) -> Self:
        """The same model with the parameter confined to [lower, upper]."""
        insensitive = self.parameter.insensitive_value
        return replace(self, parameter=replace(self.parameter, lower=lower, upper=upper, insensitive=insensitive))

    def to_pymc(self, prior: Any = None) -> pm.Model:
        """An ordinary PyMC model, with this prior on the parameter."""
        return self.state(self.prior(prior)).model

    def settings(self, **changed: Any) -> dict[str, Any]:
        """The fields that all models share, to hand on to another description."""
        return {
            name: getattr(self, name) for name in ("parameter", "title", "priors", "levels", "notes", "source")
        } | changed

    def __repr__(self) -> str:
        return "\n  ".join(self.describe())
