"""What a counting experiment may see: the truth to assume, and every outcome with its probability."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import gammaln, ndtr, xlogy

from bayeslimits.inference.marginals import normal_points
from bayeslimits.inference.toys import Generator, Toys
from bayeslimits.models.constraints import Free
from bayeslimits.models.counting import Counting
from bayeslimits.values import Array

_MOST_OUTCOMES = 3000
_LEAK = 0.05


def with_fitted_normalisations(model: Counting) -> tuple[Counting, tuple[str, ...]]:
    """With the free factors set from the control regions under background only, and notes that say so."""
    from scipy.optimize import least_squares

    free = {n.name: n.constraint for n in model.floating if isinstance(n.constraint, Free)}
    controls = [i for i, bin in enumerate(model.bins) if bin.observed is not None and i not in model.signal_bins]
    if not all(model.reach_of(name) & set(controls) for name in free):
        controls += _nearly_free_of_signal(model)
    fitted = {name: constraint for name, constraint in free.items() if model.reach_of(name) & set(controls)}
    notes = []
    if fitted:
        generator = Generator(model)
        rows = [list(generator.constraints).index(name) for name in fitted]
        counts = np.array([model.bins[i].observed for i in controls], dtype=float)
        start, lower, upper = np.array([(c.nominal, c.lower, c.upper) for c in fitted.values()]).T
        unit = np.where(start == 0, 1.0, np.abs(start))

        def residuals(scaled: Array) -> Array:
            nuisances = generator.nominal.copy()
            nuisances[rows, 0] = scaled * unit
            means = generator.expected(model.parameter.insensitive_value, nuisances)[controls, 0]
            deviance = 2 * np.abs(means - counts + xlogy(counts, counts / (means + 1e-300)))
            # The last terms hold still any combination of factors that the counts leave open.
            return np.append(
                np.nan_to_num(np.sign(means - counts) * deviance**0.5, nan=1e9), 1e-7 * (scaled - start / unit)
            )

        best = least_squares(residuals, start / unit, bounds=(lower / unit, upper / unit), x_scale="jac").x * unit
        values = dict(zip(fitted, np.clip(best, lower, upper).tolist(), strict=True))
        model = model.with_constraints({name: replace(fitted[name], nominal=x) for name, x in values.items()})
        listed = ", ".join(f"{name} = {x:.4g}" for name, x in list(values.items())[:8]) + ", ..." * (len(values) > 8)
        notes.append(f"Free normalisations are set to fit the control regions without signal: {listed}.")
    if others := [name for name in free if name not in fitted]:
        listed = ", ".join(others[:8]) + ", ..." * (len(others) > 8)
        notes.append(f"Free normalisations without a visible control region keep their starting values: {listed}.")
    return model, tuple(notes)


def _nearly_free_of_signal(model: Counting) -> list[int]:
    """The visible channels that signal only leaks into: the least pure, with little of the sensitivity between them."""
    if not model.is_linear:
        return []
    generator = Generator(model)
    background = generator.asimov(0.0) + 1e-300
    signal = np.nan_to_num(generator.expected(1.0, generator.nominal)[:, 0] - background)
    order = np.argsort(np.abs(signal) / background)
    information = np.cumsum((signal**2 / (background + np.abs(signal)))[order])
    leaky = order[information < _LEAK * information[-1]].tolist()
    return [i for i in leaky if i in model.signal_bins and model.bins[i].observed is not None]


def fluctuation(generator: Generator, value: float, towards: float) -> Array:
    """The mean change in the counts at `value` when the estimate lies one standard deviation nearer to `towards`.

    The estimate is the linear one that best tells the two apart, and the nuisances act linearly.
    """
    counts, size = generator.asimov(value), len(generator.constraints)
    signal = np.nan_to_num(generator.expected(towards, generator.nominal)[:, 0] - counts)
    is_free = np.array([isinstance(constraint, Free) for constraint in generator.constraints.values()], dtype=bool)
    ends = generator.at_quantiles(np.tile(ndtr([-1.0, 1.0]), (size, 1)))
    ends[is_free] *= [0.99, 1.01]
    effects = np.zeros((len(counts), size))
    for sign, end in zip((-1, 1), ends.T, strict=True) if size else ():
        moved = generator.expected(value, np.where(np.eye(size, dtype=bool), end[:, None], generator.nominal))
        effects += sign * np.nan_to_num(moved - counts[:, None]) / 2
    # The fit treats a free factor as unknown, though the toys hold it still.
    noise = np.sqrt(counts + np.abs(signal) / 2 + 1e-300)
    design = np.vstack([effects / noise[:, None], np.diag(np.where(is_free, 1e-4, 1.0))])
    wanted = np.append(signal / noise, np.zeros(size))
    weights = (wanted - design @ np.linalg.lstsq(design, wanted)[0])[: len(counts)] / noise
    covariance = counts * weights + effects[:, ~is_free] @ (weights @ effects[:, ~is_free])
    return covariance / math.sqrt(max(weights @ covariance, 1e-300))


def enumerated(generator: Generator, value: float) -> tuple[Toys, Array] | None:
    """Every set of counts and its probability, with nuisances drawn from their priors; None if too many."""
    if len(generator.model.bins) > 4:
        return None
    size = len(generator.constraints)
    scores = normal_points(size, 4096, np.random.default_rng(0)) if size else np.empty((0, 1))
    means = generator.expected(value, generator.at_quantiles(ndtr(scores)))
    if not (means := means[:, ~np.isnan(means).any(axis=0)]).size:
        return None
    least, most = np.quantile(means, [2e-4, 1 - 2e-4], axis=1)
    first, last = np.floor(np.maximum(least - 5 * least**0.5, 0)), np.ceil(most + 5 * most**0.5 + 4)
    if math.prod(last - first + 1) > _MOST_OUTCOMES:
        return None
    ranges = [np.arange(start, stop + 1) for start, stop in zip(first, last, strict=True)]
    chances = [
        np.exp(xlogy(n[:, None], own) - own - gammaln(n + 1)[:, None]) for n, own in zip(ranges, means, strict=True)
    ]
    operands = [part for axis, own in enumerate(chances) for part in (own, [axis, len(chances)])]
    probabilities = np.einsum(*operands, list(range(len(chances)))).ravel() / means.shape[1]
    counts = np.array(np.meshgrid(*ranges, indexing="ij")).reshape(len(ranges), -1)
    possible = probabilities > 1e-9
    return Toys(counts[:, possible]), probabilities[possible]
