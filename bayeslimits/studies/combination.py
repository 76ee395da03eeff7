"""Several experiments as one: the product of their curves, or a joint fit where they share systematics."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any, TypeGuard

import numpy as np

from bayeslimits._core.checks import level, listed
from bayeslimits._core.defaults import DEFAULT_LEVELS, DEFAULT_RTOL, DEFAULT_SEED
from bayeslimits._core.messages import some
from bayeslimits.errors import InputError, IntegrationError, NoAnswerError, located
from bayeslimits.inference.fit import as_model, as_pair, fit
from bayeslimits.inference.surface.charting import fit_pair
from bayeslimits.models.base import Model
from bayeslimits.models.constraints import Free
from bayeslimits.models.counting.card_merging import agreed_cards, names_in
from bayeslimits.models.counting.description import Counting
from bayeslimits.models.counting.joining import joined
from bayeslimits.models.curve_only import Described
from bayeslimits.models.pair import Pair, two_names
from bayeslimits.models.parameter import Parameter
from bayeslimits.models.spectra.joining import joined_spectra
from bayeslimits.priors import LogDensity, Prior
from bayeslimits.results.curve.coarse_scan import CoarseScan
from bayeslimits.results.curve.from_table import CurveOnly
from bayeslimits.results.curve.piecewise import Product
from bayeslimits.results.diagnostics import Diagnostics
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.results.posterior import Posterior, numerics_of
from bayeslimits.results.surface.product import product_of
from bayeslimits.results.surface.surface import Surface

_AIM_QUANTILES = 0.001, 0.999, 9
"""The first, the last and the number of the quantiles that tell a refit where the combined posterior lies."""


def combine(
    inputs: Iterable[Any],
    *,
    poi: Any = None,
    shared: Iterable[str] = (),
    independent: Iterable[str] = (),
    names: Sequence[str] | None = None,
    priors: Iterable[Any] | None = None,
    levels: Iterable[float | str] | None = None,
    seed: int = DEFAULT_SEED,
    **options: Any,
) -> Any:
    """Combine several experiments on one parameter into one likelihood.

    Independent inputs multiply their curves. Inputs that share a systematic are fitted together. Where several inputs
    use one name for a systematic, it must be listed as `shared` or as `independent`. With `shared="*"`, datacards
    are merged as by `combineCards.py`; read those that have no signal with `load(path, partial=True)`.

    Parameters
    ----------
    inputs : iterable of Model, pymc.Model or Likelihood
        Models, fits, saved results or published curves.
    poi : str or Parameter, optional
        The parameter of interest in each PyMC model. Where their names differ, wrap each with `from_pymc`.
    shared, independent : iterable of str
        Names of systematics, or patterns such as `*`.
    names : sequence of str, optional
        A label for each input, for messages and for the channels of a joint fit.
    priors, levels : iterable, optional
        The result's priors and levels. By default they are those of the inputs if all agree, and otherwise the
        library's defaults.
    seed : int
        The seed of the fits.
    **options
        Further options of `fit`.

    Returns
    -------
    Likelihood or Surface
        The combined curve, or the combined surface if the inputs have two parameters.

    Examples
    --------
    >>> import bayeslimits as bl
    >>> both = combine([bl.Poisson(0), bl.Poisson(0)])
    >>> round(both.posterior().upper_limit(0.9), 3)
    1.151
    """
    items: list[Any] = [
        as_pair(item, poi) or item if two_names(poi) and not isinstance(item, Surface) else item for item in inputs
    ]
    labels = list(names or (f"input {number + 1}" for number in range(len(items))))
    if any(isinstance(item, Pair | Surface) for item in items):
        return _of_two(items, labels, listed(shared), listed(independent), priors, levels, seed=seed, **options)
    given = [item if isinstance(item, Likelihood) or _is_card(item) else _model(item, poi) for item in items]
    models = [item.model if isinstance(item, Likelihood) else item for item in given]
    _refuse_repeats(models, labels)
    parameter = _common_parameter(models, labels)
    is_shared, together = _sharing(models, labels, listed(shared), listed(independent))
    cards, remarks = agreed_cards({own: m for own, m in zip(labels, models, strict=True) if _is_card(m)}, is_shared)
    sharing = {own: cards.get(own, m) for own, m in zip(labels, models, strict=True) if together & _names(m)}
    parts = [(own, item) for own, item in zip(labels, given, strict=True) if own not in sharing]
    idle = [own for own, card in cards.items() if own not in sharing and not card.signal_bins]
    if all(own in cards and not cards[own].signal_bins for own in sharing):
        idle, sharing = [*idle, *sharing], {}
    if len(idle) == len(labels):
        raise InputError("no input has a signal; add the signal region's card, whose signal has the number 0 or less")
    if idle:
        remarks.append(f"These are left out, since nothing ties them to an input with signal: {some(idle)}.")
    notes = [
        *(note for own, m in zip(labels, models, strict=True) for note in cards.get(own, m).notes),
        *_notes(models, parameter),
        *remarks,
    ]
    usual_levels = _agreed([m.levels for m in models], DEFAULT_LEVELS)
    settings: dict[str, Any] = {
        "priors": _agreed([m.priors for m in models], ("flat",)) if priors is None else tuple(listed(priors)),
        "levels": usual_levels if levels is None else tuple(map(level, listed(levels))),
        "notes": tuple(dict.fromkeys(notes)),
    }
    parts = [part for part in parts if part[0] not in idle]
    if sharing:
        joint = _joint(list(sharing.values()), list(sharing), together, parameter)
        parts = [("a joint fit", joint), *parts]
        if len(parts) == 1:
            return fit(replace(joint, **settings), seed=seed, **options)

    def fitted(number: int, aims: list[Prior], rtol: float) -> Likelihood:
        label, item = parts[number]
        with located(label):
            own: dict[str, Any] = options | {"priors": ["flat", *aims], "rtol": rtol, "seed": seed + number}
            return item if isinstance(item, Likelihood) else fit(item, **own)

    rtol, labels = options.pop("rtol", DEFAULT_RTOL), [label for label, _ in parts]
    fits = [fitted(number, [], rtol) for number in range(len(parts))]
    result = _product(fits, labels, parameter, settings, seed)
    # Each curve is most accurate around its own posterior, and the combined posterior may lie elsewhere.
    if short := _short_of(result, rtol):
        for number in range(len(parts)):
            others = fits[:number] + fits[number + 1 :]
            fits[number] = fitted(number, [_aim(posterior, others) for posterior in short], rtol / len(parts))
        result = _product(fits, labels, parameter, settings, seed)
    return result.with_diagnostics(rtol=rtol)


def _model(item: Any, poi: str | Parameter | None) -> Model:
    return as_model(item, None if isinstance(item, Model) else poi)


def _joint(models: list[Model], labels: list[str], shared: set[str], parameter: Parameter) -> Model:
    if any(model.forward for model in models):
        from bayeslimits.inference.logdensity.user_model.joining import joined_own

        return joined_own(models, labels, shared, parameter)
    return (joined_spectra if any(model.spectra for model in models) else joined)(models, labels, shared, parameter)


def _of_two(
    items: list[Any],
    labels: list[str],
    shared: list[str],
    independent: list[str],
    priors: Any,
    levels: Any,
    **options: Any,
) -> Surface:
    """Counting models are always fitted together, since each alone may leave a direction unconfined."""
    pairs = [item.model if isinstance(item, Surface) else item for item in items]
    _refuse_repeats([own.model if isinstance(own, Likelihood) else own for own in pairs], labels)
    names = next(pair.names for pair in pairs if isinstance(pair, Pair))
    for pair, label in zip(pairs, labels, strict=True):
        if not isinstance(pair, Pair) or pair.names != names:
            raise InputError(f"{label} must have the parameters of interest {' and '.join(names)}, in that order")
    parameters = [_common_parameter([pair.models[axis] for pair in pairs], labels) for axis in (0, 1)]
    is_shared, together = _sharing(pairs, labels, shared, independent)
    settings: dict[str, Any] = {
        "priors": _agreed([own.priors for own in pairs], ("flat",)) if priors is None else tuple(priors),
        "levels": tuple(map(level, listed(levels or _agreed([own.levels for own in pairs], DEFAULT_LEVELS)))),
        "notes": tuple(dict.fromkeys(note for pair in pairs for note in pair.notes)),
    }
    if together or all(isinstance(item, Pair) and isinstance(item.models[0], Counting) for item in items):
        sides = []
        for axis, parameter in enumerate(parameters):
            models = {own: pair.models[axis] for own, pair in zip(labels, pairs, strict=True)}
            other = {names[1 - axis]: Free.within(parameters[1 - axis].lower, parameters[1 - axis].upper)}
            cards = {own: model for own, model in models.items() if _is_card(model)}
            models |= agreed_cards(cards, lambda name: name in names or is_shared(name))[0]
            whole = [
                m.with_constraints({n: c for n, c in other.items() if isinstance(m.constraints.get(n), Free)})
                for m in models.values()
            ]
            sides.append(_joint(whole, labels, {*together, *other}, parameter))
        return fit_pair(replace(Pair.of(*sides), **settings), **options)
    fits = []
    for item, label in zip(items, labels, strict=True):
        with located(label):
            fits.append(item if isinstance(item, Surface) else fit_pair(replace(item, **settings), **options))
    product = product_of(fits, labels, parameters, options["seed"])
    return product.with_settings(replace(product.model, **settings))


def _is_card(model: object) -> TypeGuard[Counting]:
    return isinstance(model, Counting) and model.card_terms is not None


def _names(model: Model) -> set[str]:
    """The names that an input may share."""
    return {*model.named_systematics(), *(names_in(model) if _is_card(model) else ())}


def _agreed[T](choices: list[T], otherwise: T) -> T:
    return choices[0] if all(choice == choices[0] for choice in choices) else otherwise


def _refuse_repeats(models: list[Model], labels: list[str]) -> None:
    if not models or len(labels) != len(models):
        raise InputError(f"there are {len(models)} inputs to combine, with {len(labels)} names")
    for label, times in Counter(labels).items():
        if times > 1:
            raise InputError(f"{label} is given {times} times, which would count its data more than once")
    first: dict[tuple[str, str], str] = {}
    for model, label in zip(models, labels, strict=True):
        if model.source and (other := first.setdefault((model.source.sha256, model.describe()[0]), label)) != label:
            raise InputError(f"{other} and {label} come from the same file, which would count its data more than once")


def _common_parameter(models: list[Model], labels: list[str]) -> Parameter:
    first, parameters = models[0].parameter, [model.parameter for model in models]
    lower, upper = max(p.lower for p in parameters), min(p.upper for p in parameters)
    for other, label in zip(parameters, labels, strict=True):
        with located(f"{label} and {labels[0]}"):
            first.require_same_unit(other)
            if other.insensitive_value != first.insensitive_value:
                raise InputError(
                    f"one is insensitive at {other.insensitive_value:g} and the other at {first.insensitive_value:g}, "
                    "so they cannot be of the same parameter; give them the same range and insensitive value"
                )
    integer = any(parameter.integer for parameter in parameters)
    return replace(first, lower=lower, upper=upper, integer=integer, insensitive=first.insensitive_value)


def _notes(models: list[Model], parameter: Parameter) -> list[str]:
    notes = []
    if len(names := dict.fromkeys(model.parameter.name for model in models)) > 1:
        notes.append(f"The parameters {', '.join(names)} are taken to be one and the same.")
    if any((m.parameter.lower, m.parameter.upper) != (parameter.lower, parameter.upper) for m in models):
        notes.append(f"The inputs' ranges differ; their common part is [{parameter.lower:g}, {parameter.upper:g}].")
    return notes


def _sharing(
    models: list[Model], labels: list[str], shared: list[str], independent: list[str]
) -> tuple[Callable[[str], bool], set[str]]:
    """A test of whether a name is declared shared, and the names that several inputs therefore have in common."""
    users: dict[str, list[str]] = {}
    for model, label in zip(models, labels, strict=True):
        for name in set(model.named_systematics()):
            users.setdefault(name, []).append(label)
    floating = sorted(name for name, own in users.items() if len(own) > 1)
    # A name that one datacard only fixes, constrains or mentions has that meaning in the others too.
    in_cards = Counter(name for model in models if _is_card(model) for name in names_in(model))
    repeated = sorted({*floating, *(name for name, times in in_cards.items() if times > 1)})
    for pattern in shared + independent:
        if pattern != "*" and not any(name == pattern or fnmatchcase(name, pattern) for name in repeated):
            raise InputError(
                f"no two inputs have a systematic {pattern!r}; they share: {', '.join(repeated) or 'none'}"
            )

    def rank(name: str, patterns: list[str]) -> int:
        """A name that is spelt out beats a pattern, and any other pattern beats `*`."""
        return max(
            (3 if p == name else 1 if p == "*" else 2 for p in patterns if p == name or fnmatchcase(name, p)), default=0
        )

    if open_ := [name for name in floating if rank(name, shared) == rank(name, independent)]:
        raise InputError(
            f"{' and '.join(users[open_[0]])} use the same name for a systematic: {some(open_, 8)}. "
            "Declare each either shared (--shared NAME), which means a joint fit, or independent (--independent NAME)"
        )

    def is_shared(name: str) -> bool:
        return rank(name, shared) > rank(name, independent)

    return is_shared, set(filter(is_shared, repeated))


def _product(parts: list[Likelihood], labels: list[str], parameter: Parameter, settings: Any, seed: int) -> Likelihood:
    curve = Product(tuple(factor for part in parts for factor in part.curve.factors))
    lines = [f"{label}: {part.model.describe()[0]}" for label, part in zip(labels, parts, strict=True)]
    systematics = tuple(dict.fromkeys(name for part in parts for name in part.model.named_systematics()))
    profiled = any(part.model.profiled for part in parts)
    headline = f"The product of {len(parts)} independent likelihoods"
    model = Described((headline, *lines), systematics, profiled, parameter=parameter, **settings)
    model = replace(model, priors=tuple(p if isinstance(p, str) else model.prior(p) for p in model.priors))
    if max(curve.reach[0], parameter.lower) >= min(curve.reach[1], parameter.upper):
        raise IntegrationError("the inputs contradict each other: their likelihood curves do not even overlap")
    coarse = CoarseScan.everywhere(curve, parameter.lower, parameter.upper, [part.centre for part in parts])
    place = coarse.centre, coarse.width, math.fsum(part.log_insensitive for part in parts)
    engines = " and ".join(dict.fromkeys(part.engine for part in parts))
    return Likelihood(
        model, curve, *place, f"product of curves ({engines})", seed, Diagnostics(), CurveOnly(tuple(parts))
    )


def _short_of(likelihood: Likelihood, rtol: float) -> list[Posterior]:
    """The posteriors whose limits miss the accuracy target."""
    short = []
    for prior in likelihood.model.priors:
        try:
            posterior = likelihood.posterior(prior)
            limits, errors, _, spread, _ = numerics_of(posterior).accuracy(np.array(likelihood.model.levels))
        except NoAnswerError:
            continue
        if np.any(errors > rtol * np.maximum(np.abs(limits), spread)):
            short.append(posterior)
    return short


def _aim(combined: Posterior, others: list[Likelihood]) -> Prior:
    """The prior under which the remaining input alone has the combined posterior."""
    points = tuple(numerics_of(combined).rough_quantile(np.linspace(*_AIM_QUANTILES)).tolist())
    return LogDensity(
        lambda values: numerics_of(combined).log_prior(values) + sum(o.curve(values) for o in others), points=points
    )
