"""Each bin's integral over its own nuisances, against plain quadrature of SciPy's distributions."""

import numpy as np
import pytest
from scipy import special, stats

from bayeslimits.inference.logdensity.bin_integrals import RULES, BinIntegrals, Laws
from bayeslimits.models.constraints import Gamma, Normal, Sideband

UNIT, STATERROR = Normal(0, 1, -7, 7), Normal(1, 0.6, 1e-10, 10)
FLOOR = 1e-9


def log_poisson(count, mean):
    return np.where(mean < 0, -np.inf, special.xlogy(count, mean) - mean)


LAWS = Laws(
    log_poisson,
    {False: stats.norm.logpdf, True: lambda x, shape, rate: stats.gamma.logpdf(x, shape, scale=1 / rate)},
)
CASES = {
    "smooth": (40, 0, 3, [(Normal(1, 0.05, 1e-10, 10), 35)]),
    "pulled far": (400, 0, 0, [(Normal(1, 0.05, 1e-10, 10), 100)]),
    "narrower than its prior": (5000, 0, 100, [(Sideband(9, 9, 1e-10, 10), 4000)]),
    "empty at a bound": (0, 0, 0.1, [(STATERROR, 3)]),
    "empty at a wall": (0, 0, -1.5, [(STATERROR, 3)]),
    "empty at a wall above": (0, 0, 2, [(STATERROR, -1.5)]),
    "empty past a wall": (0, 0, -9, [(STATERROR, 3)]),
    "gamma at a wall": (0, 0, -0.5, [(Sideband(2.5, 2.5, 1e-10, 10), 1)]),
    "gamma subtracted": (2, 0, 4, [(Gamma(1, 0.5), -3)]),
    "exponential": (1, 0, 0.2, [(Sideband(0, 2), 1)]),
    "empty at a floor": (0, FLOOR, 0.4, [(UNIT, 1.3)]),
    "empty below a floor": (0, FLOOR, -2, [(UNIT, 1.3)]),
    "empty with a wide error": (0, FLOOR, 30, [(UNIT, 25)]),
    "one event at a floor": (1, FLOOR, 0.2, [(UNIT, 0.8)]),
    "a fraction at a floor": (0.07, FLOOR, 0.2, [(UNIT, 0.8)]),
    "two gammas": (3, FLOOR, 0.1, [(Sideband(1, 1, 0, 30), 1.2), (Sideband(4, 4, 0, 12), 0.9)]),
    "two at a floor": (0, FLOOR, 0.05, [(UNIT, 0.7), (Sideband(2, 2, 0, 20), 0.5)]),
    "two on a ridge": (1300, 0, 0, [(Sideband(25, 25, 0, 10), 600), (Normal(1, 0.2, 0, 10), 400)]),
    "three": (7, FLOOR, 0.3, [(Sideband(1, 1, 0, 30), 1), (UNIT, 0.6), (Sideband(3, 3, 0, 15), 0.7)]),
}


def plain_grid(count, floor, offset, terms):
    """The integrand times its cell's volume, on a fine grid of midpoints, and that grid."""
    cells, axes, log = (2_000_000, 2500, 200)[len(terms) - 1], [], 0
    for axis, (own, _) in enumerate(terms):
        is_gamma = not isinstance(own, Normal)
        lower, upper = own.lower, min(own.upper, 14)
        x = (lower + (np.arange(cells) + 0.5) * (upper - lower) / cells).reshape(-1, *[1] * axis)
        log = log + LAWS.priors[is_gamma](x, *own.arguments()) + np.log((upper - lower) / cells)
        axes.append(x)
    mean = offset + sum(slope * x for x, (_, slope) in zip(axes, terms, strict=True))
    return log + log_poisson(count, np.maximum(mean, floor) if floor else mean), axes


def prepared(count, floor, offset, terms, points=1):
    constraints, slopes = zip(*terms, strict=True)
    integrals = BinIntegrals(LAWS, np.array([count], float), np.array([floor]), np.zeros(len(terms), int), constraints)
    return integrals, np.full((1, points), float(offset)), np.tile(np.array(slopes, float)[:, None], points)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_integrals_slopes_and_draws_match_a_plain_grid(case):
    log, axes = plain_grid(*CASES[case])
    exact, (integrals, offsets, slopes) = special.logsumexp(log), prepared(*CASES[case])
    errors = [abs(integrals(offsets, slopes, rule).log.item() - exact) for rule in RULES]
    assert errors[0] < 3e-3
    assert errors[-1] < (1e-5, 1e-4, 5e-4)[len(axes) - 1]

    found = integrals(offsets, slopes, RULES[-1], with_slopes=True)
    steps = 1e-5 * np.eye(1 + len(slopes))
    ahead, behind = (integrals(offsets + s[:1], slopes + s[1:], RULES[-1]).log[0] for s in (steps, -steps))
    derivatives = np.append(found.by_offset, found.by_slope)
    assert derivatives[:2] == pytest.approx((ahead - behind)[:2] / 2e-5, abs=1e-3)
    assert derivatives[2:] == pytest.approx((ahead - behind)[2:] / 2e-5, abs=0.02)

    integrals, offsets, slopes = prepared(*CASES[case], points=4000)
    weights = np.exp(log - exact)
    for drawn, x in zip(integrals.draw(offsets, slopes, RULES[0], np.random.default_rng(0)), axes, strict=True):
        mean = (weights * x).sum()
        sd = (weights * (x - mean) ** 2).sum() ** 0.5
        assert (drawn.mean(), drawn.std()) == pytest.approx((mean, sd), abs=0.08 * sd)
