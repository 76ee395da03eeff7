"""A peak of unknown mass in a spectrum, whose width and background may float too."""

from dataclasses import dataclass

import numpy as np
from scipy import interpolate, special

from hard_models import distributions, grids
from hard_models.case import Case
from hard_models.description import SIGNAL, Response
from hard_models.draft import Draft, rounded
from hard_models.truth import TruthError, settle, spread_out
from hard_models.writers import datacard

# A peak this many widths inside the spectrum loses 1e-10 of its events.
_CONTAINED = 6.5
_ROOT_TWO_PI = 2.5066282746


@dataclass(frozen=True)
class Spectrum:
    """Bins of unit width, with means x * a * shares + c * backgrounds. The factors a and c are lognormal.

    The mass and the width are flat on their ranges, and so is c if it has one. `signal_sizes` and `background_sizes`
    are the logarithmic widths of the factors that make up a and c. A peak `is_integrated` over each bin, or else is
    read at its centre.
    """

    counts: np.ndarray
    backgrounds: np.ndarray
    masses: tuple[float, float]
    widths: tuple[float, float]
    is_integrated: bool = False
    signal_sizes: tuple = ()
    background_sizes: tuple = ()
    background_range: tuple | None = None

    def shares(self, index, mass, width, exp=np.exp, erf=special.erf):
        if self.is_integrated:
            return (erf((index + 1 - mass) / width / 2**0.5) - erf((index - mass) / width / 2**0.5)) / 2
        return exp(-0.5 * ((index + 0.5 - mass) / width) ** 2) / (_ROOT_TWO_PI * width)


def spectrum_truth(spectrum):
    """With t = x a / c, the mass and the width integrate to one function of t, and c leaves only the total count.

    That needs the whole peak inside the spectrum wherever c can differ from 1.
    """
    counts, backgrounds, widest = spectrum.counts, spectrum.backgrounds, spectrum.widths[1]
    window = np.ones(int(np.ceil(4 * widest)))
    excess, expected = (np.convolve(values, window, "same") for values in (counts - backgrounds, backgrounds))
    noise = np.sqrt(expected + 1)
    largest = np.max(1.5 * np.maximum(excess, 0) + 12 * noise + 50)
    significance = 3 + np.max(excess / np.sqrt(expected + np.abs(excess) / 2 + 1))
    smallest = min(noise.min(), backgrounds.min()) / 2

    def density_at(fineness):
        a, a_weights = _lognormal_nodes(spectrum.signal_sizes, lambda a: significance * np.log(a), fineness)
        c, c_weights = _background_nodes(spectrum, largest, fineness)
        last = np.arcsinh(largest / smallest / min(c.min(), 1))
        t = smallest * np.sinh(np.linspace(0, last, round((20 + 4 * last) * fineness)))
        logs = _log_over_peaks(spectrum, t, significance, fineness)
        if np.interp(largest, t, logs) > logs.max() + np.log(1e-9):
            raise TruthError("the posterior reaches the end of the grid")
        spline = interpolate.make_interp_spline(t, logs - logs.max(), k=5)

        def density(x):
            events = x[:, None, None] * a[:, None]
            held = np.minimum(events, largest) / c
            return (np.exp(spline(held) - (c - 1) * held) * (events < largest)) @ c_weights @ a_weights

        return lambda x: grids.in_chunks(density, x, len(a) * len(c))

    marks = np.geomspace(smallest, largest, 2 + int(np.log(largest / smallest) * significance / grids.CELL))
    return settle(density_at, spread_out(marks, largest, (0, np.inf)), (0, np.inf))


def _log_over_peaks(spectrum, t, significance, fineness):
    """The log of the likelihood over that of no signal, summed over masses and widths, at t signal events."""
    (light, heavy), (narrow, wide), size = spectrum.masses, spectrum.widths, len(spectrum.counts)
    widths, width_weights = [narrow], [1.0]
    if wide > narrow:
        cells = 1 + int(np.log(wide / narrow) * significance / grids.CELL / 2)
        widths, width_weights = grids.cell_nodes(np.geomspace(narrow, wide, cells + 1), fineness)
    logs = []
    for width, width_weight in zip(widths, width_weights, strict=True):
        # A peak of z standard deviations fixes its mass to about 1.4 / z of its width.
        cells = 1 + int((heavy - light) * significance / (1.4 * width * grids.CELL))
        masses, weights = grids.cell_nodes(np.linspace(light, heavy, cells + 1), fineness)
        reach = int(np.ceil(_CONTAINED * width))
        index = masses.astype(int)[:, None] + np.arange(-reach, reach + 1)
        shares = spectrum.shares(index, masses[:, None], width) * (index >= 0) * (index < size)
        index = np.clip(index, 0, size - 1)
        counts, ratios, totals = spectrum.counts[index], shares / spectrum.backgrounds[index], shares.sum(axis=1)
        each = [np.sum(counts * np.log1p(events * ratios), axis=1) - events * totals for events in t]
        logs.append(special.logsumexp(each, axis=1, b=weights * width_weight))
    return special.logsumexp(logs, axis=0)


def _lognormal_nodes(sizes, ruler, fineness):
    if not sizes:
        return np.ones(1), np.ones(1)
    unit, size = distributions.normal(), np.linalg.norm(sizes)
    t, weights = grids.cell_nodes(grids.resolve(unit.marks, lambda t: ruler(np.exp(size * t))), fineness)
    return np.exp(size * t), weights * unit.density(t)


def _background_nodes(spectrum, largest, fineness):
    count, expected = int(spectrum.counts.sum()), spectrum.backgrounds.sum()
    low, high = np.divide(grids.plausible_means(count), [expected + largest, expected])

    def ruler(c):
        return 2 * np.sqrt(np.clip(c, low, high) * expected)

    if spectrum.background_range:
        # In a sparse spectrum the peak can explain every event, and then the background can vanish.
        marks = np.clip(np.append(spectrum.background_range, 0.25 ** np.arange(6)), low, high)
        c, weights = grids.cell_nodes(grids.resolve(marks, ruler), fineness)
    else:
        c, weights = _lognormal_nodes(spectrum.background_sizes, ruler, fineness)
    kept = (c >= low) & (c <= high) | (len(c) == 1)
    return c[kept], (weights * grids.poisson(count, c * expected))[kept]


def _pymc_model(spectrum):
    import pymc as pm
    import pytensor.tensor as pt

    def factor(name, sizes):
        return pt.exp(pt.dot(np.array(sizes), pm.Normal(name, shape=len(sizes)))) if sizes else 1.0

    with pm.Model() as model:
        narrow, wide = spectrum.widths
        mass, width = pm.Uniform("mass", *spectrum.masses), pm.Uniform("width", narrow, wide) if wide > narrow else wide
        shares = spectrum.shares(np.arange(len(spectrum.counts)), mass, width, pt.exp, pt.erf)
        free = spectrum.background_range
        scale = pm.Uniform("scale", *free) if free else factor("background", spectrum.background_sizes)
        signal = pm.HalfFlat("x") * factor("efficiency", spectrum.signal_sizes) * shares
        pm.Poisson("counts", signal + scale * spectrum.backgrounds, observed=spectrum.counts)
    return model


def _datacard(draft, spectrum):
    bins = [draft.add_bin(1.0, background) for background in spectrum.backgrounds]
    for each, count in zip(bins, spectrum.counts, strict=True):
        each.observed = count
    for sample, sizes in ((SIGNAL, spectrum.signal_sizes), ("bkg", spectrum.background_sizes)):
        for up in np.exp(sizes):
            draft.add_nuisance({(each, sample): Response("lnN", 1 / up, up) for each in bins})
    (light, heavy), (narrow, wide) = spectrum.masses, spectrum.widths
    lines = [
        f"mass extArg {(light + heavy) / 2} [{light},{heavy}]",
        f"width extArg {(narrow + wide) / 2} " + (f"[{narrow},{wide}]" if wide > narrow else "[const]"),
    ]
    for index, each in enumerate(bins):
        peak = f"exp(-0.5*(({index + 0.5}-@0)/@1)^2)/({_ROOT_TWO_PI}*@1)"
        lines.append(f"peak{index} rateParam {each.name} {SIGNAL} {peak} mass,width")
    if spectrum.background_range:
        lines.append("scale rateParam * bkg 1 [{},{}]".format(*spectrum.background_range))
    return datacard(draft.model) + "\n".join(lines) + "\n"


def _search(rng, bins, *, floats_width=False, floats_background=False, is_crowded=False):
    draft = Draft(rng, ("datacard", "pymc", "pymc"))
    size = draft.whole(*bins)
    is_integrated = draft.format == "pymc" and draft.chance(0.5)
    narrow = draft.scale(0.4 if is_integrated else 1, 1.5 if floats_width else min(3, size / 25))
    wide = rounded(narrow * draft.between(1.5, 2.5)) if floats_width else narrow
    margin = rounded(_CONTAINED * wide) if floats_background or is_crowded else draft.choose(0.0, rounded(3 * wide))
    masses = margin, rounded(size - margin, 7)
    falling = draft.scale(0.3, 1e5) * np.exp(-draft.between(0, 4) * np.arange(size) / size)
    backgrounds = np.array([rounded(events) for events in falling])
    means, peak = backgrounds.copy(), Spectrum(None, backgrounds, masses, (narrow, wide), is_integrated)
    significance = draft.between(1, 7)
    for _ in range(draft.choose(0, 1, 1, 2)):
        mass, width = rng.uniform(*masses), rng.uniform(narrow, wide)
        events = significance * np.sqrt(3.5 * width * backgrounds[int(mass)] + 1)
        means += events * peak.shares(np.arange(size), mass, width)
    extras = {"background_range": (0.0, draft.choose(2.0, 10.0))} if floats_background else {}
    nuisances = 1 + floats_width + floats_background
    if is_crowded:
        nuisances += (crowd := draft.whole(2, 99))
        for name, count in zip(("signal_sizes", "background_sizes"), draft.split(crowd, 2), strict=True):
            shares = rng.lognormal(size=count)
            extras[name] = tuple(draft.scale(0.02, 0.2) * shares / np.linalg.norm(shares))
    spectrum = Spectrum(rng.poisson(means), backgrounds, masses, (narrow, wide), is_integrated, **extras)
    source = _datacard(draft, spectrum) if draft.format == "datacard" else lambda: _pymc_model(spectrum)
    return Case(draft.format, nuisances, source, "flat", lambda: spectrum_truth(spectrum))


def mass(rng):
    return _search(rng, (25, 500))


def mass_and_width(rng):
    return _search(rng, (25, 60), floats_width=True)


def mass_and_background(rng):
    return _search(rng, (30, 200), floats_background=True)


def mass_crowded(rng):
    return _search(rng, (30, 150), is_crowded=True)


KINDS = (mass, mass_and_width, mass_and_background, mass_crowded)
