"""Hard models of two parameters, a and b, and their truth from a plain grid.

Each channel has at most one nuisance, on its own background. Its likelihood is then a function of its signal alone,
which is tabulated by a plain sum over that nuisance.
"""

from dataclasses import dataclass

import numpy as np
from scipy import interpolate, ndimage, special

from hard_models.case import Case
from hard_models.truth import FLOOR, Truth, TruthError

LEVELS = (float(special.ndtr(1) - special.ndtr(-1)), 0.95)
_POINTS = 1201, 2001
_Z = np.linspace(-9, 9, 3001)
_DEPTH, _MOST_WIDENINGS = 22, 5


@dataclass(frozen=True)
class Channel:
    """`signal` is a formula in a and b. `background` is one in a unit normal z, or else a number."""

    signal: str
    background: str
    observed: int

    @property
    def has_nuisance(self):
        return "z" in self.background

    def log_likelihood(self, signals):
        if not self.has_nuisance:
            return _log_poisson(self.observed, signals + float(self.background))
        backgrounds, spread = evaluate(self.background, z=_Z), np.sqrt(self.observed + 1)
        lowest, highest = (
            self.observed - 12 * spread - backgrounds.max(),
            self.observed + 12 * spread + 40 - backgrounds.min(),
        )
        table = np.linspace(max(lowest, signals.min()), min(highest, signals.max()), 3000)
        heights = special.logsumexp(_log_poisson(self.observed, table[:, None] + backgrounds) - _Z**2 / 2, axis=1)
        found = interpolate.PchipInterpolator(table, np.maximum(heights, -1e4), extrapolate=False)(signals)
        return np.nan_to_num(found, nan=-np.inf)


@dataclass(frozen=True)
class PairTruth:
    """Each marginal, and for each of `LEVELS` the area and its error. `shapes` are the counts of pieces and holes."""

    marginals: tuple
    areas: np.ndarray
    errors: np.ndarray
    shapes: tuple


@dataclass(frozen=True)
class PairCase(Case):
    def truth(self, cache_folder=None):
        return self.solve()


def evaluate(formula, exp=np.exp, **values):
    return eval(formula.replace("^", "**"), {"exp": exp}, values)


def _log_poisson(count, mean):
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.where(mean < 0, -np.inf, special.xlogy(count, mean) - mean)


def _channel(rng, signal, nominal, point, uncertain=0.5):
    """A channel whose count is drawn at `point`. An uncertain background is lognormal, or turns round."""
    nominal, size = round(nominal, 3), round(min(rng.uniform(0.3, 2.5) / np.sqrt(nominal), 0.3), 5)
    forms = f"{nominal} * exp({size} * z)", f"{nominal} * (1 + {2 * size} * ((z - 0.3)^2 - 1) / 3)"
    background = forms[int(rng.random() < 0.25)] if rng.random() < uncertain else f"{nominal}"
    mean = evaluate(signal, a=point[0], b=point[1]) + evaluate(background, z=rng.normal())
    return Channel(signal, background, int(rng.poisson(max(mean, 0))))


def ring(rng):
    """A rate that is quadratic in both parameters, and perhaps a weak linear one that tilts the ring."""
    events, radius, angle = 10 ** rng.uniform(1.8, 4), rng.uniform(1, 3), rng.uniform(0, 2 * np.pi)
    (a, b), squeeze, twist = (
        rng.normal(0, 2, 2).round(2),
        round(rng.uniform(0.4, 2.5), 2),
        round(rng.uniform(-0.6, 0.6), 2),
    )
    point = a + radius * np.cos(angle), b + radius * np.sin(angle)
    form = f"((a - {a})^2 + {squeeze} * (b - {b})^2 + {twist} * (a - {a}) * (b - {b}))"
    channels = [_channel(rng, f"{events / radius**2 / 2:.5g} * {form}", events / 2, point)]
    if rng.random() < 0.6:
        slopes = rng.normal(0, 6, 2).round(2)
        channels.append(_channel(rng, f"{slopes[0]} * (a - {a}) + {slopes[1]} * (b - {b})", 400, point))
    return _case(rng, channels, [(a - 14, a + 14), (b - 14, b + 14)])


def banana(rng):
    """A precise rate that is a product or a parabola, and a loose one that closes the ends."""
    events, point = 10 ** rng.uniform(1.3, 3.3), rng.uniform(0.7, 2.5, 2)
    if rng.random() < 0.5:
        channels = [
            _channel(rng, f"{events / 4:.5g} * a * b", events / 2, point),
            _channel(rng, "2 * a + 1.5 * b", 6, point),
        ]
        return _case(rng, channels, [(0, 45), (0, 60)], lower=0)
    bend = round(rng.uniform(0.2, 1), 2)
    precise = _channel(
        rng, f"{events / 4:.5g} * exp((b - {bend} * a^2) / 3)", events / 4, (point[0], bend * point[0] ** 2 + 1)
    )
    return _case(
        rng, [precise, _channel(rng, "9 * a", 150, point), _channel(rng, "3 * b", 200, point)], [(-18, 20), (-70, 60)]
    )


def islands(rng):
    """Two rates that are each quadratic in one combination, so that up to four separate points fit."""
    events, point = 10 ** rng.uniform(2, 4.3), rng.uniform(1, 3, 2) * rng.choice([-1, 1], 2)
    mixing, shift = round(rng.uniform(-0.3, 0.3), 2), round(rng.uniform(-0.5, 0.5), 2)
    forms = f"(a + {mixing} * b + {shift})^2", f"(b - {shift})^2"
    channels = [_channel(rng, f"{events * rng.uniform(0.05, 0.2):.5g} * {form}", events / 3, point) for form in forms]
    if rng.random() < 0.7:
        channels.append(_channel(rng, f"{rng.uniform(2, 9):.3g} * a + {rng.uniform(-6, 6):.3g} * b", 300, point))
    return _case(rng, channels, [(-14, 14), (-12, 12)])


def walls(rng):
    """Signed signals over a few events, so that the likelihood ends along slanted lines."""
    slope, point = round(rng.uniform(0.2, 1.5), 2), (0, 0)
    forms = f"a + {slope} * b", f"b - {rng.uniform(0.2, 1):.2f} * a"
    channels = [_channel(rng, form, rng.uniform(0.5, 4), point, uncertain=0.15) for form in forms]
    return _case(rng, channels, [(-70, 60), (-30, 70)])


KINDS = ring, banana, islands, walls


def _case(rng, channels, box, lower=-np.inf):
    prior = str(rng.choice(["flat", "flat", "normal:0.5,3"]))
    nuisances = sum(channel.has_nuisance for channel in channels)
    if rng.random() < 0.35:
        return PairCase(
            "pymc", nuisances, lambda: _pymc(channels, lower), prior, lambda: _truth(channels, box, prior, lower)
        )
    return PairCase("yaml", nuisances, _yaml(channels, lower), prior, lambda: _truth(channels, box, prior, lower))


def _yaml(channels, lower):
    lines = ["parameters:", *(f"  {name}: {{range: [{lower}, inf]}}" for name in "ab")]
    if named := [f"  z{i}: {{normal: [0, 1]}}" for i, channel in enumerate(channels) if channel.has_nuisance]:
        lines += ["nuisances:", *named]
    lines.append("channels:")
    for i, own in enumerate(channels):
        background = f"{{formula: '{own.background.replace('z', f'z{i}')}'}}" if own.has_nuisance else own.background
        signal = f"{{formula: '{own.signal}'}}"
        lines.append(f"  c{i}: {{observed: {own.observed}, signal: {signal}, backgrounds: {{all: {background}}}}}")
    return "\n".join(lines) + "\n"


def _pymc(channels, lower):
    import pymc as pm

    with pm.Model() as model:
        a, b = ((pm.HalfFlat if lower == 0 else pm.Flat)(name) for name in "ab")
        for i, own in enumerate(channels):
            z = pm.Normal(f"z{i}") if own.has_nuisance else 0.0
            mean = evaluate(f"{own.signal} + {own.background}", pm.math.exp, a=a, b=b, z=z)
            pm.Poisson(f"n{i}", mean, observed=own.observed)
    return model


def _heights(channels, lines, prior):
    a, b = np.meshgrid(*lines, indexing="ij")
    heights = sum(own.log_likelihood(evaluate(own.signal, a=a, b=b)) for own in channels)
    heights = heights - ((a - 0.5) ** 2 + (b - 0.5) ** 2) / 18 * (prior != "flat")
    return heights - heights.max()


def _extent(channels, box, prior, lower):
    """The ends of the posterior along each axis. Any side of the box that it reaches is moved outwards."""
    box = np.array(box, dtype=float)
    for _ in range(_MOST_WIDENINGS):
        lines = [np.linspace(*ends, _POINTS[0]) for ends in box]
        held = ndimage.binary_dilation(_heights(channels, lines, prior) > -_DEPTH, iterations=6)
        ends = np.array([own[held.any(axis=1 - axis)][[0, -1]] for axis, own in enumerate(lines)])
        if not (is_reached := (ends == box) & (box > lower)).any():
            return ends
        box = np.maximum(box + is_reached * np.diff(box) * [-0.5, 0.5], lower)
    raise TruthError("the posterior reaches the end of the grid")


def _truth(channels, box, prior, lower):
    ends = _extent(channels, box, prior, lower)
    coarse, fine = (_on_grid(channels, [np.linspace(*own, points) for own in ends], prior) for points in _POINTS)
    marginals = []
    for rough, own in zip(coarse[0], fine[0], strict=True):
        error = max(np.abs(own.cdf(own.starts) - rough.cdf(own.starts)).max(), FLOOR)
        marginals.append(Truth(own.starts, own.widths, own.densities, error))
    return PairTruth(tuple(marginals), fine[1], np.abs(fine[1] - coarse[1]) + 2e-4 * fine[1], fine[2])


def _on_grid(channels, lines, prior):
    density = np.exp(_heights(channels, lines, prior))
    weights = [np.gradient(own) * np.pad(np.ones(len(own) - 2), 1, constant_values=0.5) for own in lines]
    marginals = []
    for own, values in zip(lines, (density @ weights[1], weights[0] @ density), strict=True):
        cells = np.lib.stride_tricks.sliding_window_view(values, 5)[::4]
        marginals.append(Truth(own[:-1:4], np.diff(own[::4]), cells))
    order = np.argsort(-density, axis=None)
    heights, areas = density.ravel()[order], np.outer(*weights).ravel()[order]
    below = np.cumsum(heights * areas) / (heights @ areas)
    inside = [density >= np.interp(level, below, heights) for level in LEVELS]
    shapes = tuple((ndimage.label(own, np.ones((3, 3)))[1], ndimage.label(~np.pad(own, 1))[1] - 1) for own in inside)
    return marginals, np.interp(LEVELS, below, np.cumsum(areas)), shapes
