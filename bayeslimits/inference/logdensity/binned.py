"""What the density of a model with `bins` offers beyond that of any model: its parts, count by count.

The log-density is sum_i log Poisson(n_i | mean_i) + sum_j log prior_j(z_j).
"""

from collections.abc import Callable

import numpy as np
from scipy.special import xlogy

from bayeslimits._core.checks import Array
from bayeslimits.inference.logdensity.collapsed import Collapsed
from bayeslimits.inference.logdensity.density import Density
from bayeslimits.inference.logdensity.outputs import Output

_AT_ONCE = 2**18
"""The most numbers in one array. It bounds the memory."""


@np.errstate(all="ignore")
def terms(density: Density, rows: Array, z: Array) -> tuple[Array, Array]:
    """The log-density's term for each count, and for each nuisance."""
    mapped = density.mapped(z, slopes=True)
    counts, priors = density.run(Output.TERMS, rows, [block.values for block in mapped])
    return counts, priors + np.log(np.concatenate([block.slope for block in mapped]))


@np.errstate(all="ignore")
def weighted_slopes(density: Density, rows: Array, z: Array, weights: Array) -> tuple[Array, Array]:
    """The slopes in z and in the parameter, with each count's term multiplied by its weight."""
    mapped = density.mapped(z, slopes=True)
    *parts, by_value = density.run(Output.WEIGHTED, rows, [block.values for block in mapped], weights=weights)
    gradient = [block.slope * part + block.jacobian_slope for part, block in zip(parts, mapped, strict=True)]
    return np.concatenate(gradient), by_value


def levels(
    density: Density | Collapsed, values: Array, z: Array
) -> tuple[Array, Callable[[Array], tuple[Array, Array]]]:
    """The expected counts on a logarithmic scale, for one point (size, values) at each value.

    With them comes a function from weights (bins, values, sums) to those sums' slopes in the parameter and in z.
    Nuisances that are integrated out stay at their centres.
    """
    shared = density.shared if isinstance(density, Collapsed) else slice(None)
    density, given, z = density.full, z, np.zeros((density.full.size, len(values)))
    z[shared] = given
    mapped = density.mapped(z[..., None], slopes=True)
    program = density.graph.program(Output.LEVELS, ("weights",))
    found, finish = program.begin(values[:, None], None, *(block.values for block in mapped))

    def slopes(weights: Array) -> tuple[Array, Array]:
        *parts, by_value = finish(weights)
        gradient = np.concatenate([block.slope * part for part, block in zip(parts, mapped, strict=True)])
        return by_value, gradient[shared]

    return found[..., 0], slopes


def level_noise(density: Density | Collapsed, values: Array, z: Array) -> Array:
    """The standard deviation of each level. A bin's own nuisances, if integrated out, blur it as its count does."""
    everything = np.ones((density.full.size, len(values)))
    everything[density.shared if isinstance(density, Collapsed) else slice(None)] = z
    blur = levels(density.full, values, everything)[0] - levels(density, values, z)[0]
    return np.sqrt(1 / (np.array(density.model.require_counts())[:, None] + 0.5) + blur**2)


@np.errstate(all="ignore")
def bin_terms(density: Density | Collapsed, values: Array, z: Array) -> Array:
    """Each bin's term in the log-density (bins, values) up to a constant, for one point at each value."""
    if isinstance(density, Collapsed):
        return density.terms_and_log(values, z)[0]
    step = max(1, _AT_ONCE // density.widest(Output.EXPECTED))
    chunks = (slice(start, start + step) for start in range(0, len(values), step))
    points = ((values[None, own], density.natural(z[:, own, None])) for own in chunks)
    means = np.concatenate([density.evaluate(Output.EXPECTED, *own)[0] for own in points], axis=1)[:, :, 0]
    return xlogy(np.array(density.model.require_counts())[:, None], means) - means
