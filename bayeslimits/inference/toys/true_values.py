"""The true values that toys give to the nuisances which are not drawn from their priors.

In a user's model, a prior may be flat, or only say roughly where to look, as `Uniform(0, 1000)` does. Toys drawn from
it would be nothing like the experiment. So such a nuisance is a free factor: it takes the value that fits the data.
"""

import warnings
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from bayeslimits._core.checks import Array, finite
from bayeslimits._core.defaults import DEFAULT_SEED
from bayeslimits.errors import InputError, NoAnswerError, NotApplicableError, unknown
from bayeslimits.inference.fit import fit
from bayeslimits.inference.logdensity.density import Density
from bayeslimits.inference.logdensity.outputs import Output
from bayeslimits.inference.modes.newton import find_modes
from bayeslimits.inference.profiling.profiles import maximum_near
from bayeslimits.inference.toys.free_factors import FreeFactor, free_factors
from bayeslimits.inference.toys.interval_rules import TOY_RTOL
from bayeslimits.models.base import Model
from bayeslimits.parallel.threads import one_blas_thread
from bayeslimits.results.draws import variable_name
from bayeslimits.results.likelihood import Likelihood

_VAGUE = 3.0
"""A prior that is this many times wider than the posterior holds a tenth of the information, and is only a range."""
_DRAWS, _ONE_SIGMA = 1000, (0.16, 0.84)
"""The draws and the quantiles that give both widths, to a few per cent."""
_TOLERANCE = 1e-8
"""The squared distance to the best fit, in standard deviations."""
_CHECKED_TOYS, _STEP, _MOST_SIGMAS = 400, 1e-4, 5.0
"""The toys that test a user's function, the step of the slope in widths, and how far its mean may lie from zero."""


def true_factors(
    model: Model, truths: Sequence[float], *, controls_first: bool, assume: Mapping[str, float] | None = None
) -> tuple[FreeFactor, ...]:
    """`free_factors`, for a user's PyMC model too. In that, `assume` may name any nuisance."""
    if not (forward := model.forward):
        return free_factors(model, truths, controls_first=controls_first, assume=assume)
    forward.require_toys()
    given = _assumed(forward, assume or {})
    factors = [FreeFactor(name, value, "assumed") for name, value in given.items()]
    left = [name for names in forward.names.values() for name in names.flat if name not in given]
    if left or forward.function:
        likelihood = fit(model, rtol=TOY_RTOL)
        best = best_fit(likelihood) if left else {}
        free = free_numbers(likelihood, best) if left else set()
        factors += [FreeFactor(name, best[name], "all data") for name in left if name in free]
        if forward.function:
            _check_function(likelihood, best | given)
    return tuple(factors)


def best_fit(likelihood: Likelihood) -> dict[str, float]:
    """Each number among the nuisances of a user's model, where the density is highest at the likelihood's peak."""
    laplace = likelihood.joint_source.laplace  # type: ignore[attr-defined]
    peak = likelihood.estimate
    rows = np.array([[peak if np.isfinite(peak) else likelihood.centre]])
    with one_blas_thread(), np.errstate(all="ignore"):
        density = Density(likelihood.model, jacobian=False)
        start = max((path.at(rows[0]) for path in laplace.mode_paths), key=lambda modes: modes.value[0]).z
        start = density.standardised(laplace.density.natural(start[..., None]))[..., 0]
        z = find_modes(density, rows, start, tolerance=_TOLERANCE).z
        best = maximum_near(density, rows.item(), density.natural(z[..., None]).ravel())
        return {name: own.item() for name, own in by_number(density, rows[0], best[:, None, None]).items()}


def by_number(density: Density, values: Array, coordinates: Array) -> dict[str, Array]:
    """Each number among the nuisances of a user's model, from the values (size, points, 1) that the engines move."""
    found: dict[str, Array] = {}
    arrays = density.evaluate(Output.NATURAL, values[None], coordinates) if density.size else []
    for block, array in zip(density.graph.blocks, arrays, strict=True):
        for name, own in block.by_variable(array).items():
            found |= zip(density.model.forward.names[name].flat, own.reshape(-1, len(values)), strict=True)
    return found


def free_numbers(likelihood: Likelihood, best: Mapping[str, float]) -> set[str]:
    """The numbers among the nuisances of a user's model that the data determine, and their priors do not."""
    forward = likelihood.model.forward
    free = {name for variable in forward.undrawable for name in forward.names[variable].flat}
    try:
        posterior = likelihood.posterior().draws(chains=1, draws=_DRAWS)["posterior"]
    except NoAnswerError:
        # Data without a posterior determine nothing.
        return free
    rng = np.random.default_rng(DEFAULT_SEED)
    # Parents come first, since a child of a vague parent need not be vague itself.
    drawn = {forward.poi: np.full(_DRAWS, likelihood.centre)}
    for variable, names in forward.names.items():
        fitted = np.reshape([best[name] for name in names.flat], names.shape)[..., None]
        is_free = np.ones(names.shape, dtype=bool)
        drawn[variable] = np.broadcast_to(fitted, (*names.shape, _DRAWS))
        if variable not in forward.undrawable:
            prior = forward.draw(variable, drawn, rng)
            width = _width(_within(prior, *forward.bounds(variable)))
            is_free = width > _VAGUE * _width(np.moveaxis(np.asarray(posterior[variable_name(variable)])[0], 0, -1))
            if getattr(forward.model[variable].owner.op, "ndim_supp", 1):
                is_free = np.full(names.shape, is_free.all())
            drawn[variable] = np.where(is_free[..., None], fitted, prior)
        free.update(names[is_free].tolist())
    return free


def prior_draws_given(likelihood: Likelihood, held: Mapping[str, float], number: int) -> dict[str, Array]:
    """Draws of each nuisance variable of a user's model, with NaN for a number that falls outside its range."""
    forward = likelihood.model.forward
    drawn = forward.drawn(np.full(number, likelihood.centre), held, np.random.default_rng(DEFAULT_SEED))
    return {name: _within(drawn[name], *forward.bounds(name)) for name in forward.names}


def _within(draws: Array, lower: Array, upper: Array) -> Array:
    return np.where((draws >= lower[..., None]) & (draws <= upper[..., None]), draws, np.nan)


def _width(draws: Array) -> Array:
    """NaN, without NumPy's warning, for a number of which no draw lies within its range."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.asarray(np.ptp(np.nanquantile(draws, _ONE_SIGMA, axis=-1), axis=0))


def _assumed(forward: Any, assume: Mapping[str, float]) -> dict[str, float]:
    """A pattern may name single numbers or whole variables."""
    values: dict[str, float] = {}
    for pattern, value in assume.items():
        matches = [
            (variable, place, name)
            for variable, names in forward.names.items()
            for place, name in np.ndenumerate(names)
            if pattern in (name, variable) or fnmatchcase(name, pattern)
        ]
        if not matches:
            raise unknown("nuisance", pattern, forward.names)
        for variable, place, name in matches:
            values[name], (lower, upper) = finite(value, f"the value assumed for {name}"), forward.bounds(variable)
            if not lower[place] <= value <= upper[place]:
                raise InputError(f"{name} cannot be assumed to be {value:g}, which lies outside its prior's range")
    return values


def _check_function(likelihood: Likelihood, nuisances: Mapping[str, float]) -> None:
    """Data that follow a likelihood give its logarithm a mean slope of zero at the true value, whatever the model."""
    from bayeslimits.inference.logdensity.user_model.statistics import log_likelihoods

    forward, parameter, rng = likelihood.model.forward, likelihood.parameter, np.random.default_rng(DEFAULT_SEED)
    value = min(likelihood.centre + 2 * likelihood.width, (likelihood.centre + parameter.upper) / 2)
    value = max(value if value < parameter.upper else value - likelihood.width, (value + parameter.lower) / 2)
    if parameter.integer:
        return
    truth = forward.stated(value, nuisances)
    toys = forward.repeats(forward.at(np.full(_CHECKED_TOYS, value), truth), rng)
    low, high = log_likelihoods(forward, toys, value + _STEP * likelihood.width * np.array([-1, 1]), truth).T
    with np.errstate(all="ignore"):
        slopes = (high - low) / (2 * _STEP)
        sigmas = abs(slopes.mean()) / slopes.std() * _CHECKED_TOYS**0.5
    if not np.isfinite(slopes).all():
        problem = "some of them are impossible under the model"
    elif sigmas > _MOST_SIGMAS:
        problem = f"they favour a {'higher' if slopes.mean() > 0 else 'lower'} value far more often than chance allows"
    else:
        return
    raise NotApplicableError(
        f"the data from simulate do not follow the model's likelihood: at {parameter.name} = {value:.4g}, {problem}. "
        "Check the function, and that the model takes all its data, even their number, from what the function returns"
    )
