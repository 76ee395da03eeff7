"""The values of the free factors, for whatever must hold them still: toys, Asimov counts and the Jeffreys prior.

A free factor's starting value means nothing, since it changes with the units of the yields that the factor scales.
So the factors are fitted, by minimising the Poisson deviance with all other nuisances at their stated values.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from typing import Literal

import numpy as np
from scipy.special import xlogy

from bayeslimits._core.checks import Array, finite
from bayeslimits._core.messages import some
from bayeslimits.errors import InputError, NotApplicableError, unknown
from bayeslimits.inference.laplace.coarse_scans import nominal_scan
from bayeslimits.inference.logdensity.density import Density
from bayeslimits.inference.toys.generate import CountingSimulator, simulator_of
from bayeslimits.inference.toys.spectrum_factors import best_fit
from bayeslimits.models.base import Model
from bayeslimits.models.constraints import Fixed, Free
from bayeslimits.models.spectra.description import unbinned

type Origin = Literal["assumed", "control regions", "all counts", "all data", "sidebands", "all events"]

_LEAK = 0.05
"""Channels that hold less than this share of the sensitivity between them count as control regions."""
_STEP, _NEGLIGIBLE = 1e-6, 1e-5
"""The relative step of the differences, and the size below which a slope made from them is only rounding."""
_NOTICEABLE = 1e-3
"""A factor is undetermined if this share of its effect on the toys is one that the fitted counts do not see."""
_MOST_SEARCHES, _FTOL = 12, 1e-12
"""One search, run to this tolerance, gains about eight orders of magnitude on a poor starting value."""
_MOST_LISTED = 8
"""A note that names more factors than this is no longer read."""
_ORIGIN_WORDS: dict[Origin, str] = {
    "assumed": "as assumed",
    "control regions": "as fitted to the control regions without signal",
    "all counts": "as fitted to all the counts, signal regions included",
    "sidebands": "as fitted to the events outside the signal region",
    "all events": "as fitted to all the events, signal regions included",
    "all data": "as fitted to all the data, since their priors are flat or far wider than the data allow",
}


@dataclass(frozen=True)
class FreeFactor:
    """The true value that a free factor is given in toys.

    Attributes
    ----------
    name : str
        The factor's name.
    value : float
        Its value.
    origin : {"assumed", "control regions", "all counts", "all data", "sidebands", "all events"}
        Where that value comes from.
    """

    name: str
    value: float
    origin: Origin


def free_factors(
    model: Model, truths: Sequence[float], *, controls_first: bool, assume: Mapping[str, float] | None = None
) -> tuple[FreeFactor, ...]:
    """The factors that make the counts likeliest, with the other nuisances at their stated values.

    They must settle the expected counts at each of the parameter's `truths`; if they do not, this refuses. With
    `controls_first`, the signal regions are read only if the control regions are not enough. The names in `assume`,
    which may be patterns, take the values that it gives.
    """
    given = _assumed(model, assume or {})
    factors = [FreeFactor(name, value, "assumed") for name, value in given.items()]
    if not (names := [name for name in _free(model) if name not in given]):
        return tuple(factors)
    if spectra := unbinned(model):
        best, is_blind, left = best_fit(spectra, names, given, truths, controls_first=controls_first)
        if left:
            raise _undetermined(left)
        return (*factors, *(FreeFactor(name, x, "sidebands" if is_blind else "all events") for name, x in best.items()))
    model.require_bins(f"fitting the free factor {names[0]}, unless its value is assumed,")
    fitter, insensitive = _Fitter(model, names, given), model.parameter.insensitive_value
    visible = [i for i, bin in enumerate(model.bins) if bin.observed is not None]

    def attempts() -> Iterator[tuple[list[int], float, Origin]]:
        """The bins to fit and the parameter's value in that fit, in the order of preference."""
        for controls in fitter.control_regions(visible) if controls_first else ():
            yield controls, insensitive, "control regions"
        if model.signal_bins.isdisjoint(visible):
            yield visible, insensitive, "control regions"
            return
        yield visible, fitter.estimate(visible), "all counts"
        # Where the counts cannot tell a signal from the background, they are taken to be background.
        yield visible, insensitive, "all counts"

    for bins, estimate, origin in attempts():
        values = fitter.fitted(bins, estimate)
        if not (left := fitter.left_open(values, bins, estimate, truths)):
            return (*factors, *(FreeFactor(name, x, origin) for name, x in zip(names, values.tolist(), strict=True)))
    raise _undetermined(left)


def _undetermined(left: list[str]) -> NotApplicableError:
    return NotApplicableError(
        f"the counts that are given do not determine the free factor {some(left, _MOST_LISTED)}, and a starting "
        f"value is no estimate. State the true value to assume, as in --assume '{left[0]}=1' (assume= in Python); the "
        "name may be a pattern such as *"
    )


def with_factors[M: Model](model: M, factors: Iterable[FreeFactor]) -> M:
    """The model with these values as its free factors' nominal ones. They stay free in every fit."""
    if model.forward:
        return replace(model, true_values=tuple((own.name, own.value) for own in factors))  # type: ignore[call-arg]
    free = _free(model)
    return model.with_constraints({own.name: replace(free[own.name], nominal=own.value) for own in factors})


def nominal_values(model: Model, names: Iterable[str] | None = None) -> Array:
    """The nuisances (nuisances, 1) at their stated values, and the free factors at their fitted ones.

    They are those in `names`, or else all, in the order of the model's simulator.
    """
    factors = free_factors(model, [model.parameter.insensitive_value], controls_first=True)
    stated = with_factors(model, factors).constraints
    names = simulator_of(model).constraints if names is None else names
    return np.array([stated[name].nominal for name in names], dtype=float)[:, None]


def factor_notes(factors: Sequence[FreeFactor]) -> tuple[str, ...]:
    listed = {
        words: [f"{factor.name} = {factor.value:.4g}" for factor in factors if factor.origin == origin]
        for origin, words in _ORIGIN_WORDS.items()
    }
    return tuple(f"True free factors, {words}: {some(own, _MOST_LISTED)}." for words, own in listed.items() if own)


def _free(model: Model) -> dict[str, Free]:
    # A toy may have events in a partition where the data have none.
    stated = spectra.blank().constraints if (spectra := unbinned(model)) else model.constraints
    return {name: constraint for name, constraint in stated.items() if isinstance(constraint, Free)}


def _assumed(model: Model, assume: Mapping[str, float]) -> dict[str, float]:
    free, values = _free(model), {}
    for pattern, value in assume.items():
        if not (matches := [name for name in free if name == pattern or fnmatchcase(name, pattern)]):
            raise unknown("free factor", pattern, free)
        for name in matches:
            values[name] = finite(value, f"the value assumed for {name}")
            if not free[name].lower <= value <= free[name].upper:
                raise InputError(f"{name} cannot be assumed to be {value:g}, as it is {free[name]}")
    return values


def _units(values: Array) -> Array:
    return np.where(values == 0, 1.0, np.abs(values))


def _least_squares(residuals: Callable[[Array], Array], x: Array, lower: Array, upper: Array) -> Array:
    from scipy.optimize import least_squares

    cost = np.inf
    for _ in range(_MOST_SEARCHES):
        units = _units(x)
        options = {"bounds": (lower / units, upper / units), "x_scale": "jac", "ftol": _FTOL, "args": (units,)}
        found = least_squares(lambda scaled, units: residuals(scaled * units), x / units, **options)
        x, gain, cost = np.clip(found.x * units, lower, upper), cost - found.cost, found.cost
        if gain < _STEP:
            break
    # The search only nears a bound, such as the zero at which an empty control region puts a factor.
    for i in np.flatnonzero(np.isfinite(lower)):
        moved = np.where(np.arange(len(x)) == i, lower, x)
        if (there := (residuals(moved) ** 2).sum() / 2) < cost:
            x, cost = moved, there
    return x


class _Fitter:
    """Fits the factors called `names` to some of the bins, at one value of the parameter."""

    def __init__(self, model: Model, names: list[str], given: Mapping[str, float]) -> None:
        self._model, self._names, self._simulator = model, names, CountingSimulator(model)
        order, free = list(self._simulator.constraints), _free(model)
        self._rows = [order.index(name) for name in names]
        self._stated = np.array([given.get(name, own.nominal) for name, own in self._simulator.constraints.items()])
        self._lower, self._upper = np.array([(free[name].lower, free[name].upper) for name in names]).T

    def _means(self, factors: Array, value: float) -> Array:
        """Shape (bins, points), from the factors (names, points)."""
        nuisances = np.repeat(self._stated[:, None], factors.shape[1], axis=1)
        nuisances[self._rows] = factors
        return self._simulator.expected(value, nuisances)

    def _residuals(self, factors: Array, bins: list[int], value: float) -> Array:
        """The deviance residuals, whose squares add up to the deviance."""
        counts = np.array([self._model.bins[i].observed for i in bins], dtype=float)
        means = self._means(factors[:, None], value)[bins, 0]
        deviance = 2 * np.abs(means - counts + xlogy(counts, counts / (means + 1e-300)))
        return np.nan_to_num(np.sign(means - counts) * deviance**0.5, nan=1e9)

    def fitted(self, bins: list[int], value: float) -> Array:
        residuals = partial(self._residuals, bins=bins, value=value)
        start = self._stated[self._rows]
        return _least_squares(residuals, start, self._lower, self._upper) if bins else start

    def estimate(self, bins: list[int]) -> float:
        """The parameter's value in a joint fit. It starts from the likelihood's peak for background-only factors."""
        model, parameter = self._model, self._model.parameter
        factors, values = self.fitted(bins, parameter.insensitive_value), self._stated.copy()
        values[self._rows] = factors
        held = model.with_constraints(dict(zip(self._simulator.constraints, map(Fixed, values.tolist()), strict=True)))
        with np.errstate(all="ignore"):
            rough = nominal_scan(Density(held.without_bins(set(range(len(model.bins))) - set(bins)).continuous()))
        # In widths from the peak, so that the parameter's own unit does not matter.
        lower, upper = ((end - rough.centre) / rough.width for end in (parameter.lower, parameter.upper))
        *_, offset = _least_squares(
            lambda x: self._residuals(x[:-1], bins, rough.centre + x[-1] * rough.width),
            np.append(factors, min(upper / 2, 1.0) or max(lower / 2, -1.0)),
            np.append(self._lower, lower),
            np.append(self._upper, upper),
        )
        if offset == lower:
            return parameter.lower
        return float(np.clip(rough.centre + offset * rough.width, parameter.lower, parameter.upper))

    def _slopes(self, factors: Array, value: float) -> Array:
        """How each bin's mean changes, in Poisson standard deviations, as each factor takes a small step."""
        steps = _STEP * np.diag(_units(factors))
        means = self._means(factors[:, None] + np.pad(steps, ((0, 0), (1, 0))), value)
        return np.nan_to_num((means[:, 1:] - means[:, :1]) / np.sqrt(1 + means[:, :1]))

    def left_open(self, factors: Array, bins: list[int], estimate: float, truths: Sequence[float]) -> list[str]:
        """The factors that can move, alone or together, so that the toys change and the fit to `bins` does not."""
        from scipy.linalg import null_space

        in_toys = np.vstack([self._slopes(factors, truth) for truth in truths])
        seen = self._slopes(factors, estimate)[bins]
        sizes = np.linalg.norm(np.vstack([in_toys, seen]), axis=0) + 1e-300
        seen = seen / sizes
        if estimate != self._model.parameter.insensitive_value:
            # What the parameter can mimic is not seen.
            here, moved = (self._means(factors[:, None], x)[bins] for x in (estimate, estimate * (1 + _STEP)))
            slope = np.nan_to_num((moved - here) / np.sqrt(1 + here))
            seen = seen - slope @ np.linalg.lstsq(slope, seen)[0]
        largest = np.abs(seen).max(initial=0)
        unseen = null_space(seen, _NEGLIGIBLE / largest) if largest > _NEGLIGIBLE else np.eye(len(factors))
        changes = in_toys / sizes @ unseen @ unseen.T
        return [name for name, own in zip(self._names, changes.T, strict=True) if np.linalg.norm(own) > _NOTICEABLE]

    def control_regions(self, visible: list[int]) -> Iterator[list[int]]:
        """First the channels without any signal, and then also those that the signal only leaks into."""
        model = self._model
        yield (pure := [i for i in visible if i not in model.signal_bins])
        if model.is_strength and len(pure) < len(visible):
            factors = self.fitted(visible, 0.0)[:, None]
            background = self._means(factors, 0.0)[:, 0] + 1e-300
            signal = np.abs(np.nan_to_num(self._means(factors, 1.0)[:, 0] - background))
            order = np.argsort(signal / background)
            information = np.cumsum((signal**2 / (background + signal))[order])
            yield sorted({*pure, *order[information < _LEAK * information[-1]].tolist()} & set(visible))
