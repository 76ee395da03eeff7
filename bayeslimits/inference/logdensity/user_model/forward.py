"""Repeats of the experiment that a user's model describes: by forward sampling, or by the user's own function."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import ancestors
from pytensor.tensor.shape import Shape, Shape_i

from bayeslimits._core.checks import Array
from bayeslimits._core.columns import side_by_side
from bayeslimits._core.messages import some
from bayeslimits._core.pymc_compat import copy_of, distribution_of, is_random, random_parents
from bayeslimits.errors import InputError, NoAnswerError, NotApplicableError, unknown
from bayeslimits.inference.logdensity.user_model.blocks import element_names
from bayeslimits.inference.logdensity.user_model.priors import OwnPrior, support_points
from bayeslimits.inference.logdensity.user_model.sampling import Function, Sampler, Values
from bayeslimits.inference.logdensity.user_model.toy_model import ToyModel, data_of, is_measured, shift_to, shifts_of
from bayeslimits.models.pymc.variables import poisson_mean

type Simulate = Callable[[dict[str, Any], np.random.Generator], Mapping[str, Any]]

_FEWEST_DRAWN, _MOST_ROUNDS = 64, 200
"""Draws that have no density are rejected. These bound the size and the number of the rounds."""
_PAST_A_WALL = -9e5
"""People write a number below this for minus infinity."""
_LINEAR = {pm.Poisson: 0, pm.Binomial: 0, pm.Normal: 1, pm.MvNormal: 1}
"""The distributions whose log-density at the mean is its expectation, up to a constant, if this argument is fixed."""
_CURE = (
    "give a function that draws one repeat of the data, as in from_pymc(model, poi, simulate=function). It gets the "
    "true values by name and a NumPy generator, and returns new values for the observed variables and pm.Data by name"
)


class Forward:
    """Draws toys of `model`, as the columns that `ToyModel` describes. They do not depend on the observed values.

    `held` gives true values by the names of single numbers, such as `b[2]`. The other nuisances are drawn from their
    priors or take their stated values.
    """

    def __init__(self, model: pm.Model, poi: str, left_out: Sequence[str], function: Simulate | None) -> None:
        self._whole, self.poi, self._left_out, self.function = model, poi, tuple(left_out), function
        self._replaced: tuple[str, ...] = ()

    def __getstate__(self) -> dict[str, Any]:
        """Another process builds the programs afresh."""
        return {name: value for name, value in vars(self).items() if not hasattr(Forward, name)}

    @cached_property
    def model(self) -> pm.Model:
        return copy_of(self._whole, self._left_out)

    @cached_property
    def _priors_alone(self) -> pm.Model:
        """The model without those potentials that count as likelihood."""
        return copy_of(self.model, [own.name for own in self.likelihood_potentials])

    @property
    def likelihood_potentials(self) -> list[Any]:
        """The potentials that are more than walls."""
        return [own for own in self.model.potentials if own not in self._walls]

    @cached_property
    def _walls(self) -> list[Any]:
        """The potentials that only confine the free variables."""
        data = {*self.model.observed_RVs, *self.model.data_vars}
        return [own for own in self.model.potentials if _is_wall(own) and data.isdisjoint(ancestors([own]))]

    @cached_property
    def priors(self) -> dict[str, OwnPrior]:
        """Each nuisance variable's prior, parents first."""
        model = self._priors_alone
        starts, order = support_points(model), sorted(model.free_RVs, key=lambda own: len(random_parents(own)))
        return {own.name: OwnPrior(model, own, starts[own]) for own in order if own.name != self.poi}

    @cached_property
    def names(self) -> dict[str, Array]:
        """For each nuisance variable, the name of each of its numbers, in an array of its shape."""
        return {name: element_names(name, prior.start.shape) for name, prior in self.priors.items()}

    @cached_property
    def shapes(self) -> dict[Any, tuple[int, ...]]:
        """The shape of each random variable."""
        shapes = {self.model[name]: prior.start.shape for name, prior in self.priors.items()}
        observed = {own: data_of(self.model, own.name).shape for own in self.model.observed_RVs}
        return {self.model[self.poi]: ()} | shapes | observed

    @cached_property
    def _samplers(self) -> dict[str, Sampler]:
        return {variable.name: Sampler(variable, self.shapes) for variable in self.shapes}

    @cached_property
    def undrawable(self) -> tuple[str, ...]:
        """The nuisance variables whose priors have no sampler, such as flat ones."""
        known = {name: prior.start[..., None] for name, prior in self.priors.items()} | {self.poi: np.ones(1)}
        known |= {own.name: data_of(self.model, own.name)[..., None] for own in self.model.observed_RVs}
        found = []
        for name in self.priors:
            try:
                self.draw(name, known, np.random.default_rng(0))
            except NotImplementedError:
                found.append(name)
        return tuple(found)

    @cached_property
    def measured(self) -> tuple[str, ...]:
        """The nuisance variables whose priors stand for auxiliary measurements."""
        return tuple(name for name in self.priors if is_measured(self.model[name]))

    @cached_property
    def toy_model(self) -> ToyModel:
        """With a function, this is known only once that has been called."""
        data = self._replaced if self.function else [own.name for own in self.model.observed_RVs]
        shifted = {own: self.names[name].shape for name in self.measured for own in shifts_of(self.model[name])}
        return ToyModel(self.model, self.poi, data, shifted)

    def require_toys(self) -> None:
        """Refuse a model that forward sampling would misrepresent, unless the user gave a function."""
        model = self.model
        for name in self.priors:
            for parent in set(random_parents(model[name])) & set(model.observed_RVs):
                raise NotApplicableError(
                    f"toys cannot be drawn, since the prior of {name!r} depends on the observed {parent.name!r}"
                )
        if self.function:
            return
        if potentials := [repr(own.name) for own in self.likelihood_potentials]:
            raise NotApplicableError(f"PyMC cannot simulate a potential, and this has {some(potentials)}; {_CURE}")
        for count, events in self._counted_lists:
            raise NotApplicableError(
                f"{count!r} counts the entries of {events!r}, but PyMC would keep their number fixed in toys; {_CURE}"
            )
        values = [model.rvs_to_values[own] for own in model.observed_RVs]
        roots = [*model.basic_RVs, *model.potentials]
        lengths = [own for own in ancestors(roots) if own.owner and isinstance(own.owner.op, Shape | Shape_i)]
        for twice in set(model.data_vars) & set(ancestors(values)) & set(ancestors(roots, blockers=lengths)):
            raise NotApplicableError(f"the observed {twice.name!r} are also used elsewhere in the model; {_CURE}")

    @cached_property
    def _counted_lists(self) -> list[tuple[str, str]]:
        """The Poisson counts and the lists of events that make an extended likelihood between them.

        Such a list is real, depends on a nuisance or on the parameter, and is as long as the count or its sum.
        """
        model = self.model
        counts = {own.name: data_of(model, own.name) for own in model.observed_RVs if poisson_mean(own) is not None}
        # An array of normal values is a set of measurements, whose length may equal a count by chance.
        lists = [
            own
            for own in model.observed_RVs
            if own.ndim and own.dtype.startswith("float") and own.name not in counts and random_parents(own)
            if distribution_of(own.owner.op) not in (pm.Normal, pm.MvNormal)
        ]
        pairs = ((name, seen, own) for name, seen in counts.items() for own in lists)
        return [(name, own.name) for name, seen, own in pairs if self.shapes[own][0] in (seen.sum(), *seen.ravel())]

    def stated(self, value: float, held: Mapping[str, float]) -> dict[str, Array]:
        """Each nuisance's stated value: the mean or the peak of its prior, given its parents'."""
        model, found = self._priors_alone, {}
        given = {model[self.poi]: np.array(value).astype(model[self.poi].dtype)}
        typical = support_points(model, given)
        for name, prior in self.priors.items():
            if not given.keys().isdisjoint(random_parents(model[name])):
                typical = support_points(model, given)
            fixed = self.held(name, held)
            found[name] = np.where(np.isnan(fixed), prior.nominal(typical[model[name]]), fixed)
            if not np.isnan(fixed).all():
                given[model[name]] = found[name]
        return found

    def bounds(self, name: str) -> tuple[Array, Array]:
        """The range of each number in a nuisance variable, as far as that is fixed."""
        prior = self.priors[name]
        everywhere = np.full(prior.start.shape, math.inf)
        return prior.range if prior.has_fixed_range else (-everywhere, everywhere)

    def draw(self, name: str, known: Values, rng: np.random.Generator) -> Array:
        """One variable, given the values of its parents and of the parameter."""
        return self._samplers[name](known, len(known[self.poi]), rng)

    def drawn(self, values: Array, held: Mapping[str, float], rng: np.random.Generator) -> dict[str, Array]:
        """The parameter at these values, and nuisances from their priors. Some may lie past a wall."""
        known = {self.poi: values}
        for name in self.priors:
            fixed = self.held(name, held)[..., None]
            if name in self.undrawable and np.isnan(fixed).any():
                raise NotApplicableError(f"the prior of {name!r} cannot be drawn from; give it a proper one")
            own = self.draw(name, known, rng) if np.isnan(fixed).any() else np.zeros(len(values))
            known[name] = np.where(np.isnan(fixed), own, fixed)
        return known

    def at(self, values: Array, nuisances: Mapping[str, Any]) -> dict[str, Array]:
        """The parameter at these values, and the same nuisances for each."""
        same = {name: np.multiply.outer(nuisances[name], np.ones(len(values))) for name in self.priors}
        return {self.poi: values} | same

    def toys(
        self, value: float, number: int, held: Mapping[str, float], rng: np.random.Generator, *, from_priors: bool
    ) -> Array:
        """The two ensembles of `Simulator.toys`."""
        if from_priors:
            return self.from_priors(lambda size: np.full(size, value), number, held, rng)[1]
        truth = self.at(np.full(number, value), self.stated(value, held))
        columns = self.repeats(truth, rng)
        return self.toy_model.with_shifts(columns, self._shifts(truth, held, rng))

    def from_priors(
        self, values_of: Callable[[int], Array], number: int, held: Mapping[str, float], rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """The parameter's true values, which `values_of` gives for any number of toys, and the toys."""
        self.require_toys()
        values, parts = np.empty(0), []
        for _ in range(_MOST_ROUNDS):
            truth = self.drawn(values_of(max(number - len(values), _FEWEST_DRAWN)), held, rng)
            allowed = self._is_allowed(truth)
            if allowed.any():
                columns = self._columns({name: own[..., allowed] for name, own in truth.items()}, rng)
                happened = np.isfinite(columns).all(axis=0)
                values = np.append(values, truth[self.poi][allowed][happened])
                parts.append(columns[:, happened])
            if len(values) >= number:
                return values[:number], side_by_side(parts)[:, :number]
        raise NoAnswerError(
            "nearly every draw from the priors lies past a wall, or gives a distribution a bad argument"
        )

    def repeats(self, truth: Values, rng: np.random.Generator) -> Array:
        """One toy for each of these true values."""
        self.require_toys()
        if not (self._is_allowed(truth).all() and np.isfinite(columns := self._columns(truth, rng)).all()):
            raise NotApplicableError(
                f"no data can be drawn at {self.poi} = {truth[self.poi][0]:g} with these true nuisances, since they "
                "lie past a wall or give a distribution a bad argument, such as a negative mean"
            )
        return columns

    def asimov(self, truth: Values) -> Array:
        """The column in which all data and auxiliary measurements equal their expectations at one true point."""
        self.require_toys()
        arrays = {}
        for variable in self.model.observed_RVs:
            family = pm.Poisson if poisson_mean(variable) is not None else distribution_of(variable.owner.op)
            arguments = variable.owner.op.dist_params(variable.owner) if family in _LINEAR else []
            if not arguments or (len(arguments) > 1 and any(map(is_random, ancestors([arguments[_LINEAR[family]]])))):
                raise NotApplicableError(
                    f"Asimov data need Poisson or binomial counts, or normal values of a fixed width, and "
                    f"{variable.name!r} is none of these"
                )
            first, *rest = self._samplers[variable.name].arguments(truth)
            mean = first * rest[0] if family is pm.Binomial else first
            arrays[variable.name] = np.broadcast_to(mean, (*self.shapes[variable], 1))
        if self.function:
            raise NotApplicableError("Asimov data cannot be made for a model that is simulated by a function")
        return self.toy_model.with_shifts(self.toy_model.columns(arrays), self._shifts(truth, {}, None))[:, 0]

    def each(self, truth: Values, rng: np.random.Generator) -> Iterator[dict[str, Array]]:
        """The data of one repeat after another, by name."""
        number = len(truth[self.poi])
        if not self.function:
            drawn = self._observed(truth, rng)
            yield from ({name: own[..., repeat] for name, own in drawn.items()} for repeat in range(number))
            return
        for repeat in range(number):
            yield self._checked(self.function({name: own[..., repeat][()] for name, own in truth.items()}, rng))

    def arguments(self, name: str, truth: Values) -> list[Array]:
        """The arguments of a plain distribution at these true values."""
        return self._samplers[name].arguments(truth)

    def _columns(self, truth: Values, rng: np.random.Generator) -> Array:
        if not self.function:
            return self.toy_model.columns(self._observed(truth, rng))
        repeats = list(self.each(truth, rng))
        return side_by_side([self.toy_model.column(arrays)[:, None] for arrays in repeats])

    def _observed(self, truth: Values, rng: np.random.Generator) -> dict[str, Array]:
        known, order = dict(truth), sorted(self.model.observed_RVs, key=lambda own: len(random_parents(own)))
        for name in (variable.name for variable in order):
            try:
                known[name] = self.draw(name, known, rng)
            except NotImplementedError:
                raise NotApplicableError(f"PyMC has no sampler for {name!r}; give it random=, or {_CURE}") from None
        return {variable.name: known[variable.name] for variable in order}

    def _checked(self, given: Any) -> dict[str, Array]:
        """What the user's function returned, as arrays."""
        if not isinstance(given, Mapping) or not given:
            raise InputError(f"simulate must return a dict of new data by name, not {type(given).__name__}")
        if not self._replaced:
            self._require_all_data(list(given))
            self._replaced = tuple(given)
        if set(given) != set(self._replaced):
            raise InputError(f"simulate must return the same names each time, and not {some(map(str, given))}")
        arrays = {}
        for name, real in self.toy_model.real.items():
            arrays[name] = np.asarray(given[name], dtype=float)
            if not arrays[name].size and real.ndim:
                arrays[name] = np.empty((0, *real.shape[1:]))
            if arrays[name].ndim != real.ndim or arrays[name].shape[1:] != real.shape[1:]:
                raise InputError(
                    f"simulate gave {name!r} the shape {arrays[name].shape}, and the data have {real.shape}; only the "
                    "first axis may differ"
                )
            if not np.isfinite(arrays[name]).all():
                raise InputError(f"simulate gave {name!r} a value that is not a finite number")
        return arrays

    def _require_all_data(self, names: list[Any]) -> None:
        model = self.model
        known = [own.name for own in (*model.observed_RVs, *model.data_vars)]
        if not known:
            raise InputError("the model's data are plain numbers in a potential; hold them in pm.Data to replace them")
        for name in (name for name in names if name not in known):
            raise unknown("observed variable or pm.Data", str(name), known)
        for variable in model.observed_RVs:
            if not {variable.name, *(own.name for own in ancestors([model.rvs_to_values[variable]]))} & set(names):
                raise InputError(f"simulate must return all the data, and it leaves out {variable.name!r}")

    @cached_property
    def _wall_heights(self) -> Function:
        return Function([own.sum() for own in self._walls], self.shapes)

    def _is_allowed(self, truth: Values) -> Array:
        """Whether each repeat's true values lie within the nuisances' ranges and the model's walls."""
        allowed = np.ones(len(truth[self.poi]), dtype=bool)
        for name in self.priors:
            lower, upper = self.bounds(name)
            inside = (truth[name] >= lower[..., None]) & (truth[name] <= upper[..., None])
            allowed &= inside.reshape(-1, len(allowed)).all(axis=0)
        for height in self._wall_heights(truth):
            allowed &= height > _PAST_A_WALL
        return allowed

    def held(self, name: str, held: Mapping[str, float]) -> Array:
        """A variable's held values, and NaN for its other numbers."""
        names = self.names[name]
        return np.reshape([held.get(own, np.nan) for own in names.flat], names.shape)

    def _shifts(self, truth: Values, held: Mapping[str, float], rng: np.random.Generator | None) -> dict[str, Array]:
        """The prior of a held number stays as it is."""
        shifts = {}
        for name in self.measured:
            with np.errstate(divide="ignore"):
                found = shift_to(self.model[name], self.arguments(name, truth), truth[name], rng)
            for own, shift in zip(shifts_of(self.model[name]), found, strict=True):
                shifts[own] = np.where(np.isnan(self.held(name, held))[..., None], shift, 0.0)
        return shifts


def _is_wall(potential: Any) -> bool:
    """Whether a potential only chooses between zero and minus infinity."""
    while potential.owner and isinstance(potential.owner.op, pt.math.Sum):
        potential = potential.owner.inputs[0]
    if not potential.owner or not isinstance(getattr(potential.owner.op, "scalar_op", None), ps.Switch):
        return False
    branches = potential.owner.inputs[1:]
    if any(map(is_random, ancestors(branches))):
        return False
    heights = np.concatenate([np.ravel(height) for height in Function(branches, {})({})])
    return bool(((heights == 0) | (heights < _PAST_A_WALL)).all())
