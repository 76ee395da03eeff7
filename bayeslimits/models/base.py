"""The interface between a description of an experiment and everything that works with it."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self, cast

import numpy as np

from bayeslimits._core import notebook
from bayeslimits._core.checks import Array
from bayeslimits._core.defaults import DEFAULT_LEVELS
from bayeslimits.errors import NotApplicableError, unknown
from bayeslimits.models.constraints import Constraint, Free
from bayeslimits.models.labels import Labels
from bayeslimits.models.parameter import Parameter
from bayeslimits.models.pymc.statement import Statement
from bayeslimits.models.structure import Structure
from bayeslimits.priors.base import Prior
from bayeslimits.priors.objective import Flat
from bayeslimits.priors.parsing import as_prior

if TYPE_CHECKING:
    import pymc as pm

type Truth = Mapping[str, Any]
"""Values of the parameter and of each nuisance, by name: PyMC variables, or arrays with one entry for each toy."""

KINDS: dict[str, type[Model]] = {}
"""Every kind of model that has been defined, by module and name, so that a saved result can find its class."""
_STUDY_LEVEL = 0.95
"""The level at which searches usually quote their expected limits."""


@dataclass(frozen=True)
class Source:
    """The file that a model was read from."""

    path: str
    sha256: str


class Measurement(NamedTuple):
    """One Gaussian measurement of the parameter, with a known and symmetric error."""

    value: float
    sigma: float


@dataclass(frozen=True, kw_only=True, repr=False)
class Model(Structure, ABC):
    """A frozen description of an experiment, which can build its PyMC model.

    A new kind of model is a frozen dataclass that derives from this one. Each of its fields that holds a constraint,
    such as `LogNormal(1, 0.1)`, is a nuisance of that name. It needs `describe` and `observe` for limits, saved
    results and reports; `simulate` and `with_observed` for expected limits; and `discrepancies` for goodness of fit.

    Parameters
    ----------
    parameter : Parameter
        What the limit is set on.
    parameters : tuple of Parameter
        Where several are declared, all of them in their order. Those other than `parameter` are flat nuisances of
        the same names, until `with_parameter` picks one.
    title : str
        A heading for reports and plots.
    priors : tuple of str or Prior
        The priors of its results, unless others are asked for.
    levels : tuple of float
        The credibility levels of its results, unless others are asked for.
    notes : tuple of str
        Sentences that tell the reader which conventions were applied to the input.
    source : Source, optional
        The file that the model was read from.
    labels : Labels
        How figures show its samples, channels and nuisances. `reporting.labelled` sets them.
    """

    _repr_html_ = notebook.html_of
    spectra = cast(Sequence[Any], ())
    """The lists of events, if the model has any. Without an annotation, this is no field of every description."""

    parameter: Parameter = field(default_factory=Parameter)
    parameters: tuple[Parameter, ...] = ()
    title: str = ""
    priors: tuple[str | Prior, ...] = ("flat",)
    levels: tuple[float, ...] = DEFAULT_LEVELS
    notes: tuple[str, ...] = ()
    source: Source | None = field(default=None, compare=False)
    labels: Labels = field(default_factory=Labels)

    def __init_subclass__(cls) -> None:
        KINDS[f"{cls.__module__}.{cls.__qualname__}"] = cls

    @abstractmethod
    def describe(self) -> tuple[str, ...]:
        """Put the model into words.

        Returns
        -------
        tuple of str
            A headline, then any details.
        """

    def observe(self, truth: Truth) -> Sequence[tuple[Any, Any]] | None:
        """Add the observed variables to the PyMC model that is being built.

        Parameters
        ----------
        truth : mapping
            The PyMC variables of the parameter and of the nuisances, by name.

        Returns
        -------
        sequence of pairs, or None
            The terms of the Fisher information, as in `Statement.fisher`, which the Jeffreys prior needs. With None
            they are worked out for Poisson, normal and binomial data.
        """
        raise NotApplicableError(f"this needs the model itself, and only its curve is known ({self.describe()[0]})")

    def simulate(self, truth: Truth, rng: np.random.Generator) -> Array:
        """Draw the data of repeats of the experiment.

        Parameters
        ----------
        truth : mapping
            The true values of the parameter and of the nuisances, by name, each with one entry for each repeat.
        rng : numpy.random.Generator
            The source of all random numbers.

        Returns
        -------
        numpy.ndarray
            Shape (data, repeats). `with_observed` accepts each column.
        """
        raise self._lacks("toys need a model that can be simulated")

    def discrepancies(self, truth: Truth, rng: np.random.Generator) -> tuple[Array, Array]:
        """Measure how badly the real data, and repeated data, fit each of some true values.

        A model with `bins` needs none, since the Poisson deviance serves.

        Parameters
        ----------
        truth : mapping
            Posterior draws of the parameter and of the nuisances, by name.
        rng : numpy.random.Generator
            The source of all random numbers.

        Returns
        -------
        real, repeated : numpy.ndarray
            For each draw, a statistic such as chi-squared of the real data, and of data simulated at that draw.
        """
        raise self._lacks("goodness of fit needs a model that can repeat its data")

    def asimov(self, truth: Truth) -> Model | None:
        """Give the same experiment with exactly the data, and the auxiliary measurements, that a true point predicts.

        Asymptotic CLs needs this unless the data are `bins`, or Poisson, binomial or normal variables of `observe`.

        Parameters
        ----------
        truth : mapping
            One value of the parameter and of each nuisance, by name.

        Returns
        -------
        Model or None
            A model whose likelihood is highest at `truth`; or None, to have it worked out from `observe`.
        """
        return None

    def truth(self, values: Array, nuisances: Array) -> Truth:
        """Name the true values for `simulate` and `discrepancies`, and add those of the fixed nuisances.

        Parameters
        ----------
        values : numpy.ndarray
            Of the parameter, shape (points,).
        nuisances : numpy.ndarray
            Shape (nuisances, points), in the order of `floating`.

        Returns
        -------
        mapping
        """
        stated = {nuisance.name: np.full(len(values), nuisance.constraint.nominal) for nuisance in self.nuisances}
        return stated | dict(zip(self.constraints, nuisances, strict=True)) | {self.parameter.name: values}

    def with_observed(self, observed: Sequence[Any]) -> Self:
        """Put other data into the same experiment.

        Parameters
        ----------
        observed : sequence of float
            One column of `simulate`. With `bins`, that is a count for each, or None for a blind one.

        Returns
        -------
        Model
        """
        raise self._lacks("toys need a model whose data can be replaced")

    def blinded(self) -> Self:
        """Return the model without the data in which a signal would show."""
        self.require_bins("blinding")
        return self.with_observed([None if i in self.signal_bins else bin.observed for i, bin in enumerate(self.bins)])

    def with_constraints(self, constraints: Mapping[str, Constraint]) -> Self:
        """Change what is known about some nuisances.

        Parameters
        ----------
        constraints : mapping
            The new constraints, by the nuisances' names.

        Returns
        -------
        Model
        """
        names = [nuisance.name for nuisance in self.nuisances]
        for name in constraints.keys() - set(names):
            raise unknown("nuisance", name, names)
        return self._with_known_constraints(constraints)

    def _with_known_constraints(self, constraints: Mapping[str, Any]) -> Self:
        return replace(self, **constraints)

    def without_bins(self, dropped: Collection[int]) -> Self:
        """Leave out some counts.

        Parameters
        ----------
        dropped : collection of int
            Their positions in `bins`.

        Returns
        -------
        Model
        """
        raise self._lacks("leaving out a channel needs a counting model")

    def with_parameter(self, name: str) -> Model:
        """Make a nuisance the parameter of interest, where the model allows it.

        Parameters
        ----------
        name : str
            The nuisance's name.

        Returns
        -------
        Model
        """
        if name != self.parameter.name:
            raise unknown("parameter", str(name), [self.parameter.name])
        return self

    def declared(self, name: str) -> Parameter | None:
        """Find one of `parameters`.

        Parameters
        ----------
        name : str
            Its name.

        Returns
        -------
        Parameter or None
        """
        return next((own for own in self.parameters if own.name == name), None)

    def with_range(self, lower: float = 0.0, upper: float = math.inf) -> Self:
        """Confine the parameter to a range.

        Parameters
        ----------
        lower, upper : float
            The ends of the range.

        Returns
        -------
        Model
        """
        insensitive = self.parameter.insensitive_value
        return replace(self, parameter=replace(self.parameter, lower=lower, upper=upper, insensitive=insensitive))

    def continuous(self) -> Self:
        """Return the same model with a parameter that need not be a whole number."""
        return replace(self, parameter=replace(self.parameter, integer=False))

    def canonical(self) -> Model:
        """Return the description that engines, studies and saved results work with."""
        return self

    def as_measurement(self) -> Measurement | None:
        """State the model as one Gaussian measurement, for the methods that are exact for that set-up.

        Returns
        -------
        Measurement or None
            None if the data are not Gaussian measurements of the parameter.

        Raises
        ------
        NotApplicableError
            If they are, but with errors that are unequal or in doubt. The message starts with "needs".
        """
        return None

    def require_bins(self, purpose: str) -> None:
        """Refuse a model whose data are not Poisson counts.

        Parameters
        ----------
        purpose : str
            What needs the counts, for the message.

        Returns
        -------
        None
            Otherwise it raises `NotApplicableError`.
        """
        if not self.bins:
            raise self._lacks(f"{purpose} needs a counting model")

    @property
    def signal_bins(self) -> frozenset[int]:
        """The positions of the bins whose mean depends on the parameter."""
        return self.reach_of(self.parameter.name)

    def unbounded_factors(self) -> list[str]:
        """Return the free factors in the signal's bins that can grow with the parameter, and so make up for it."""
        free = {
            name: constraint
            for name, constraint in self.effective_constraints().items()
            if self.is_strength and isinstance(constraint, Free) and self.reach_of(name) & self.signal_bins
        }
        may_be_negative = [name for name, constraint in free.items() if constraint.lower == -math.inf]
        return may_be_negative or [name for name, constraint in free.items() if constraint.upper == math.inf]

    def state(self, prior: Prior) -> Statement:
        """Build the PyMC model, with pointers into its graph for the engines.

        Parameters
        ----------
        prior : Prior
            The parameter's prior.

        Returns
        -------
        Statement
        """
        from bayeslimits.models.pymc.variables import state_observed

        return state_observed(self.parameter, prior, self.nuisances, self.observe)

    def likelihood_statement(self) -> Statement:
        """Return the statement for an engine, which leaves out the parameter's own term and wants it continuous."""
        return self.continuous().state(Flat())

    def to_pymc(self, prior: Any = None) -> pm.Model:
        """Build an ordinary PyMC model.

        Parameters
        ----------
        prior : str or Prior, optional
            The parameter's prior; by default the first of `priors`.

        Returns
        -------
        pymc.Model
        """
        return self.state(self.prior(prior)).model

    @property
    def study_levels(self) -> tuple[float, ...]:
        """The levels that were asked for; if none were, a study needs only one."""
        return (_STUDY_LEVEL,) if self.levels == DEFAULT_LEVELS else self.levels

    def default_priors(self) -> tuple[Prior, ...]:
        """Return each of `priors` as a `Prior`."""
        return tuple(self.prior(text) for text in self.priors)

    def prior(self, prior: Any = None) -> Prior:
        """Read a prior on this model's parameter.

        Parameters
        ----------
        prior : str, Prior, distribution or None
            Any accepted form of a prior. None stands for the first of `priors`.

        Returns
        -------
        Prior
        """
        if prior is None:
            return self.default_priors()[0]
        return as_prior(prior, self.parameter.variables, self.parameter.name)

    def settings(self, **changed: Any) -> dict[str, Any]:
        """Collect the fields that all models share, to hand them on to another description.

        Parameters
        ----------
        **changed
            Other values for some of them.

        Returns
        -------
        dict
        """
        return {shared.name: getattr(self, shared.name) for shared in fields(Model)} | changed

    def _lacks(self, need: str) -> NotApplicableError:
        return NotApplicableError(f"{need}, and this is: {self.describe()[0]}")

    def __repr__(self) -> str:
        return "\n  ".join(self.describe())
