"""The values that stand for the nuisances of a user's PyMC model, and its log-density in terms of them."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import clone_replace
from pytensor.scalar import Cast
from pytensor.tensor.random.op import RandomVariable

from bayeslimits._core.checks import Array
from bayeslimits._core.pymc_compat import conditional_logp, distribution_of, random_parents
from bayeslimits.inference.logdensity.backend.program import Program
from bayeslimits.inference.logdensity.unconstrain import Standardiser
from bayeslimits.inference.logdensity.user_model import line_scans
from bayeslimits.inference.logdensity.user_model.holding import Holding
from bayeslimits.inference.logdensity.user_model.priors import OwnPrior, log_density_of, no_density, support_points
from bayeslimits.inference.logdensity.user_model.stacking import members_of
from bayeslimits.models.constraints import Constraint, Normal
from bayeslimits.models.pymc.centred_forms import PartlyCentred, centred_form, whole_vector_form
from bayeslimits.models.pymc.counting import source_of
from bayeslimits.models.pymc.standard_forms import StandardForm, Uncensored, standard_form
from bayeslimits.models.pymc.statement import Statement
from bayeslimits.models.pymc.variables import poisson_mean

_SPREADS = (0.5, 1.0, 2.0) * 64
"""The spreads, in prior widths, of the points at which the means are tried. A wall that none meets is too far out."""
_FAR_VALUES = (0.0, -1e100, 1e100)
"""The values of the parameter at which the means are tried, once they are clipped to its range."""
_DEVIATIONS = 3.0
"""The k of `_data_scales`. So far out, a likelihood that levels off, as a low count's does where its background
vanishes, counts as no measurement."""
_SWEEPS = 2
"""Passes over all the elements. The second lets the early elements follow the moves of the later ones."""
_UNIT = Normal(0.0, 1.0)


@dataclass(frozen=True, eq=False)
class Block:
    """One nuisance variable. `value` stands for it in the graph, and `natural` differs if there is a `transform`.

    `shapes`, for a user's variable, are constraints that resemble the prior of `value`.
    """

    variable: Any
    value: Any
    natural: Any
    start: Array
    names: tuple[str, ...]
    transform: Any = None
    shapes: list[Constraint] = field(default_factory=list)

    def by_variable(self, natural: Array) -> dict[str, Array]:
        """The block's natural values by the names of the user's variables, of which it may stack several."""
        members = members_of(self.variable)
        return dict(zip(members, natural, strict=True)) if members else {self.variable.name: natural}


def element_names(name: str, shape: tuple[int, ...]) -> Array:
    """The name of each number in a variable, as in `b[2]`."""
    return np.array([f"{name}{list(index) or ''}" for index in np.ndindex(shape)], dtype=object).reshape(shape)


def log_densities(values: dict[Any, Any], parameter: Any, stand_in: Any) -> list[Any]:
    """Each variable's log-density at its value. The variables that it depends on may be left in it."""
    if all(isinstance(variable.owner.op, RandomVariable) for variable in values):
        # Skips PyMC's derivation of densities, which takes longer than most fits.
        return [log_density_of(variable, value) for variable, value in values.items()]
    try:
        return list(conditional_logp(values | {parameter: stand_in}, warn_rvs=False).values())[:-1]
    except (NotImplementedError, RuntimeError):
        derived = [variable for variable in values if not isinstance(variable.owner.op, RandomVariable)]
        for variable in derived:
            log_density_of(variable, variable.type())
        raise no_density(derived) from None


class OwnBlocks:
    """The `blocks` of a user's model, one for each nuisance variable.

    `terms` are the log-prior of each block's value, and then each observed variable's log-density.
    """

    def __init__(self, statement: Statement, parameter: Any) -> None:
        model, stand_in = statement.model, pt.cast(parameter, statement.parameter.dtype)
        starts = support_points(model)
        priors = {variable: OwnPrior(model, variable, starts[variable]) for variable in model.free_RVs}
        self._model, self._parameter, self._own = model, parameter, priors.pop(statement.parameter)
        self._priors, self._is_toy = priors, bool(statement.inputs)
        # At first each nuisance stands for itself, in its own units.
        self._plain = {variable: pt.tensor(variable.name, shape=starts[variable].shape) for variable in priors}
        self._starts = {parameter: self._own.start} | {self._plain[variable]: starts[variable] for variable in priors}
        values = self._plain | {variable: model.rvs_to_values[variable] for variable in model.observed_RVs}
        self._values = values | {statement.parameter: stand_in}
        terms = with_values(
            log_densities(values, statement.parameter, stand_in), self._values | _real_counts(statement)
        )
        self._observed = terms[len(priors) :]
        self._transforms = {variable: _transform_for(variable, prior) for variable, prior in priors.items()}
        self._measured = self._measure()

        self.blocks: list[Block] = []
        self.terms: list[Any] = []
        for variable, term in zip(priors, terms, strict=False):
            self._add(variable, term)
        self.terms += map(self._in_values, self._observed)

    def barrier(self) -> Any:
        """The sum of log(mean) over the empty bins whose mean can turn negative; None if there are none.

        Added to the log-density, it keeps a search for the mode on the side where the density is not zero.
        """
        means, probed = [], []
        for variable in self._model.observed_RVs:
            if (mean := poisson_mean(variable)) is not None:
                empty = self._model.rvs_to_values[variable] < 1
                means.append(pt.switch(empty, mean, 1.0).ravel())
                # In a toy, any bin may be empty.
                probed.append(pt.second(empty, mean).ravel() if self._is_toy else means[-1])
        if not means or not self.blocks:
            return None
        mean, rng = self._in_values(pt.concatenate(means)), np.random.default_rng(0)
        examples = {self._parameter: self._own.start} | {block.value: block.start for block in self.blocks}
        probes = [np.clip(_FAR_VALUES, *self._own.range)[:, None]]
        with np.errstate(all="ignore"):
            for block in self.blocks:
                z = rng.standard_normal((len(block.shapes), 1, len(_SPREADS))) * _SPREADS
                probes.append(Standardiser(block.shapes)(z).values.reshape(*block.start.shape, 1, -1))
        (found,) = Program(examples, [self._in_values(pt.concatenate(probed))])(*probes)
        exposed = np.flatnonzero((found < 0).any(axis=(1, 2)) & (found > 0).any(axis=(1, 2)))
        return pt.log(mean[exposed]).sum() if exposed.size else None

    def nominal(self) -> dict[Any, Any]:
        """Each nuisance's nominal value, as a constant. One without a proper prior takes its fitted value.

        Those that a counting model made are left out, since that model knows their values.
        """
        typical, values = support_points(self._model, {}), {}
        for variable, prior in self._priors.items():
            if source_of(variable):
                continue
            if self._transforms[variable] is None and prior.lacks_scale:
                value = self._measured[variable][0]
            else:
                value = prior.nominal(typical[variable])
            values[variable] = pt.constant(value, dtype="float64")
        return values

    def _measure(self) -> dict[Any, tuple[Array, Array]]:
        """What the data say of the nuisances whose priors do not fix their place and width."""
        starts, naturals, ranges, inputs = dict(self._starts), {}, {}, {}
        for variable, transform in self._transforms.items():
            value = self._plain[variable]
            if isinstance(transform, PartlyCentred):
                start = self._at_start(transform.level(value))
                level = inputs[variable] = pt.tensor(variable.name, shape=start.shape)
                starts[level], naturals[value] = start, pt.specify_shape(transform.at_level(level), value.type.shape)
                ranges[level] = np.array(-np.inf), np.array(np.inf)
            elif transform is None and self._priors[variable].lacks_scale:
                inputs[variable], ranges[value] = value, self._priors[variable].range
        if not ranges:
            return {}
        terms = [*self._observed, *with_values(self._model.potentials, self._values)]
        (log_likelihood,) = with_values([pt.add(*(term.sum() for term in terms))], naturals)
        found = _data_scales(log_likelihood, starts, {self._parameter: self._own.range} | ranges)
        return {variable: found[value] for variable, value in inputs.items()}

    def _at_start(self, expression: Any) -> Array:
        """An expression at the starting values. Zero stands in where it is not finite, as on a bound."""
        program = Program(self._starts, with_values([expression], self._values))
        (found,) = program(*(start[..., None, None] for start in self._starts.values()))
        return np.nan_to_num(found[..., 0, 0], posinf=0.0, neginf=0.0)

    def _add(self, variable: Any, term: Any) -> None:
        """Add a variable's block and its prior, which `term` gives in the user's own units."""
        transform, prior, inputs = self._transforms[variable], self._priors[variable], variable.owner.inputs
        value = natural = self._plain[variable]
        start, measured = prior.start, self._measured.get(variable)
        if isinstance(transform, PartlyCentred) and measured:
            transform = replace(transform, measured=measured[0], precision=measured[1] ** -2)
        if transform is None:
            shapes = prior.rough_shapes(measured)
        elif isinstance(transform, Uncensored):
            shapes = OwnPrior(self._model, inputs[0], start).rough_shapes()
        else:
            start = self._at_start(transform.forward(value, *inputs))
            start = np.zeros(start.shape) if isinstance(transform, StandardForm) else start
            shapes = [Normal(float(centre), 1.0) for centre in start.ravel()]
        if held := Holding.of(variable, transform):
            if held.is_held.all():
                start, shapes = np.zeros(prior.start.shape), [_UNIT] * prior.start.size
            transform, start = held, np.where(held.is_held, 0.0, start)
            shapes = [_UNIT if is_held else own for is_held, own in zip(held.is_held.flat, shapes, strict=True)]
        if transform is not None:
            value = pt.tensor(variable.name, shape=start.shape)
            natural = pt.specify_shape(transform.backward(value, *inputs), prior.start.shape)
            if isinstance(transform, StandardForm):
                term = transform.log_density(value, *inputs)
            else:
                term = term.sum() + transform.log_jac_det(value, *inputs).sum()
            natural = self._in_values(natural)
        names = members_of(variable) or tuple(element_names(variable.name, start.shape).flat)
        self.blocks.append(Block(variable, value, natural, start, names, transform, shapes))
        self.terms.append(self._in_values(term))

    def _in_values(self, expression: Any) -> Any:
        """The expression as a function of the values of the blocks made so far."""
        naturals = {self._plain[block.variable]: block.natural for block in self.blocks if block.transform is not None}
        return with_values(with_values([expression], self._values), naturals)[0]


def _real_counts(statement: Statement) -> dict[Any, Any]:
    """For a toy's Poisson and binomial counts, the inputs before they are made whole. Asimov counts are not whole."""
    model = statement.model
    counts = (own for own in model.observed_RVs if distribution_of(own.owner.op) in (pm.Poisson, pm.Binomial))
    values = (model.rvs_to_values[own] for own in counts if statement.inputs)
    return {own: own.owner.inputs[0] for own in values if _is_cast(own)}


def _is_cast(value: Any) -> bool:
    return bool(value.owner) and isinstance(getattr(value.owner.op, "scalar_op", None), Cast)


def _transform_for(variable: Any, prior: OwnPrior) -> Any:
    """The change of variable that suits a nuisance; None if `Standardiser` can map it as it is."""
    if prior.has_fixed_range:
        if distribution_of(variable.owner.op) is pm.Censored and prior.transform is None:
            return Uncensored(variable.owner.op)
        if random_parents(variable) and (form := centred_form(variable, *prior.range, is_cut=prior.is_cut)):
            return form
        return None if prior.is_cut else standard_form(variable)
    if random_parents(variable) and not prior.has_other_transform:
        return whole_vector_form(variable) or prior.transform
    return prior.transform


def with_values(expressions: list[Any], values: dict[Any, Any]) -> list[Any]:
    """With each of these variables replaced by its value, and the expressions themselves left as they are."""
    return clone_replace(list(expressions), values, rebuild_strict=False) if values else list(expressions)


def _data_scales(
    log_likelihood: Any, starts: dict[Any, Array], ranges: dict[Any, tuple[Any, Any]]
) -> dict[Any, tuple[Array, Array]]:
    """For each input in `ranges`, its elements' best values and standard deviations, which may be infinite.

    The inputs move in that order, from their `starts`, and any other stays there. Each element in turn moves to the
    peak of the log-likelihood along its own axis. Its standard deviation is d / k, where d is the distance at which the
    log-likelihood has fallen by k^2 / 2, as a normal's does k standard deviations out.
    """
    program = Program(starts, [log_likelihood])
    point = {value: np.array(start, dtype=float) for value, start in starts.items()}

    def move(value: Any, places: Any) -> float:
        """Gives these elements their best common value, if there is one, and returns its standard deviation."""

        def heights(points: Array) -> Array:
            inputs = {other: at[..., None, None] for other, at in point.items()}
            inputs[value] = np.repeat(inputs[value], points.size, axis=-1)
            inputs[value][places] = points
            found = np.broadcast_to(program(*inputs.values())[0], points.shape)
            return np.where((found < np.inf) & (points >= lower) & (points <= upper), found, -np.inf)

        lows, highs = (np.broadcast_to(end, point[value].shape)[places] for end in ranges[value])
        lower, upper = np.max(lows).reshape(1), np.min(highs).reshape(1)
        peak = line_scans.peak(heights, np.ravel(point[value][places])[:1], lower, upper)
        if np.isfinite(reach := line_scans.reach(heights, peak, _DEVIATIONS**2 / 2)[0]):
            point[value][places] = peak[0]
        return reach / _DEVIATIONS

    widths = {value: np.empty(point[value].shape) for value in ranges}
    with np.errstate(all="ignore"):
        for sweep in range(_SWEEPS):
            for value, own in widths.items():
                if own.size > 1 and not sweep:
                    # Where the start has no density, no single element could mend that.
                    move(value, ...)
                for place in np.ndindex(own.shape):
                    own[place] = move(value, place)
    return {value: (point[value], widths[value]) for value in ranges}
