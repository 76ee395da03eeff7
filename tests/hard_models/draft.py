"""The random choices that all kinds of model share."""

import numpy as np

from hard_models import distributions
from hard_models.case import Case
from hard_models.description import SIGNAL, Bin, Counting, Nuisance, Response, Signal
from hard_models.reduction import counting_truth
from hard_models.writers import WRITERS

MOST_NUISANCES = 100
ALL_FORMATS = tuple(WRITERS)
_UNIT_BOUNDS = {"datacard": (-7, 7), "workspace": (-5, 5)}


def rounded(value, digits=4):
    return float(f"{value:.{digits}g}")


class Draft:
    """A counting model being drawn, with the true values from which its counts will come."""

    def __init__(self, rng, formats=ALL_FORMATS, bounds=(0.0, np.inf)):
        self.rng, self.format = rng, formats[rng.integers(len(formats))]
        self.model = Counting([], [], bounds)
        self.prior, self.x, self.values = distributions.FLAT, 0.0, []
        self.form = self.choose("normsys", "histosys") if self.format == "workspace" else "lnN"
        # A third of the models stay bare, and the rest are crowded with ordinary nuisances.
        self.wanted = 1 if self.chance(1 / 3) else self.whole(2, MOST_NUISANCES)

    def chance(self, probability):
        return self.rng.random() < probability

    def choose(self, *options):
        return options[self.rng.integers(len(options))]

    def sign(self):
        return self.choose(-1, 1)

    def between(self, low, high):
        return rounded(self.rng.uniform(low, high))

    def scale(self, low, high):
        """A number that is uniform in its logarithm."""
        return rounded(np.exp(self.rng.uniform(np.log(low), np.log(high))))

    def whole(self, low, high):
        return min(int(self.scale(low, high + 1)), high)

    def add_bin(self, signal, background, **others):
        """`signal` is a Signal, a number of events for each unit of the parameter, or None in a control bin."""
        if isinstance(signal, float):
            signal = Signal(rate=rounded(signal))
        name = f"{'search' if signal else 'control'}{len(self.model.bins)}"
        self.model.bins.append(Bin(name, signal, {"bkg": rounded(background)} | others))
        return self.model.bins[-1]

    def add_searches(self, count, low, high):
        """Bins with a proportional signal, in any unit, and a true signal that is absent or clear to see."""
        unit, typical = self.scale(1e-3, 1e3), self.scale(low, high)
        backgrounds = [typical * self.scale(0.3, 3) for _ in range(count)]
        self.x = self.choose(0, self.between(0, 6)) / unit / np.sqrt(count)
        return [self.add_bin(float(unit * np.sqrt(b + 1) * self.scale(0.5, 2)), b) for b in backgrounds]

    def add_nuisance(self, effects, prior=None, value=None):
        """`effects` is keyed by (Bin, sample). By default the prior is a unit Gaussian, and the value is drawn."""
        prior = prior or distributions.normal(bounds=_UNIT_BOUNDS.get(self.format, (-np.inf, np.inf)))
        if value is None:
            places = np.linspace(*prior.marks[[0, -1]], 2001)[1:-1]
            value = self.rng.choice(places, p=prior.density(places) / prior.density(places).sum())
        self.model.nuisances.append(Nuisance(prior, {(b.name, sample): r for (b, sample), r in effects.items()}))
        self.values.append(value)

    def symmetric(self, size, sample="bkg"):
        """An ordinary response of about this relative size, as the format would have it."""
        size = rounded(size)
        if self.form == "histosys" and sample != SIGNAL:
            return Response("histosys", 1 - size, 1 + size)
        if self.format == "workspace":
            return Response("normsys", 1 / (1 + size), 1 + size)
        if self.format == "yaml" and self.chance(0.5):
            return Response("lognormal", size=size)
        return Response("lnN", 1 / (1 + size), 1 + size)

    def one_sided(self, size):
        """A response whose two variations go the same way."""
        shift = self.sign() * size
        ratio = self.choose(1, self.scale(0.5, 2))
        return Response(self.form, rounded(np.exp(shift * ratio), 6), rounded(np.exp(shift), 6))

    def two_sided(self, size):
        shift = self.sign() * size
        return Response(self.form, rounded(np.exp(-shift * self.scale(0.7, 1.4)), 6), rounded(np.exp(shift), 6))

    def add_ordinary(self, bins, sample, size, count=1):
        """`count` nuisances on this sample of all these bins, which add in quadrature to about `size`."""
        shares = self.rng.lognormal(size=count)
        for share in shares / np.linalg.norm(shares):
            self.add_nuisance(dict.fromkeys([(each, sample) for each in bins], self.symmetric(size * share, sample)))

    def add_own(self, one_bin, size, sample="bkg"):
        """One nuisance of this sample alone: lognormal, or measured in a sideband, or Gaussian."""
        shape, bounds = self.choose("usual", "usual", "gamma", "normal"), (0.0, np.inf)
        if self.format == "workspace":
            bounds = (1e-10, 10.0)
        elif self.format == "datacard" and shape == "normal":
            bounds = (0.0, rounded(1 + 5 * size, 6))
        if shape == "usual":
            self.add_ordinary([one_bin], sample, size)
        elif shape == "gamma":
            prior = distributions.sideband(int(np.ceil(size**-2)), bounds)
            self.add_nuisance({(one_bin, sample): Response("scale")}, prior)
        else:
            self.add_nuisance({(one_bin, sample): Response("scale")}, distributions.normal(1, rounded(size), bounds))

    @property
    def missing(self):
        return max(self.wanted - len(self.model.nuisances), 0)

    def crowd(self, bins, size):
        """Give each background an error of about `size`, and add ordinary nuisances up to the wanted number.

        The rest act on all the signals, or on all the backgrounds, or each on one background.
        """
        sample = self.choose(SIGNAL, "bkg", None)
        if self.missing <= len(bins) or (sample is None and self.format != "workspace"):
            for each, count in zip(bins, self.split(max(self.missing, len(bins)), len(bins)), strict=True):
                self.add_ordinary([each], "bkg", size * self.scale(0.7, 1.4), count)
            return
        for each in bins:
            self.add_own(each, size * self.scale(0.7, 1.4))
        # The truth's grid grows with a shared error over the bins' joint resolution.
        events = [abs(each.signal(self.x)) if sample == SIGNAL else each.backgrounds["bkg"] for each in bins]
        widths = [np.hypot(np.sqrt(each.backgrounds["bkg"] + 1), size * each.backgrounds["bkg"]) for each in bins]
        largest = min(0.25, 2 / (np.linalg.norm(np.divide(events, widths)) + 1e-9))
        self.add_ordinary(bins, sample or "bkg", largest * self.scale(0.1, 1), self.missing)

    def crowd_aside(self):
        """Put the missing nuisances in one more search bin, which is less sensitive than the first."""
        if self.missing:
            first = next(each for each in self.model.bins if each.signal)
            aside = self.add_bin(first.signal.rate * self.scale(0.05, 0.5), first.backgrounds["bkg"])
            self.add_ordinary([aside], "bkg", self.scale(0.03, 0.25), self.missing)

    def split(self, total, parts):
        return 1 + self.rng.multinomial(total - parts, np.full(parts, 1 / parts))

    def observe(self):
        for each, mean in zip(self.model.bins, self.model.means(self.x, self.model.factors(self.values)), strict=True):
            if each.observed is None:
                each.observed = int(self.rng.poisson(max(mean, 0)))

    def case(self):
        self.observe()
        model, prior = self.model, self.prior
        source = WRITERS[self.format](model)
        return Case(self.format, len(model.nuisances), source, prior.text, lambda: counting_truth(model, prior))
