"""A slow, obvious evaluator of a `Counting`, against which the readers and the PyMC graph are checked."""

import math

import numpy as np

from bayeslimits.models.constraints import Fixed, Free, Gamma, LogNormal, Normal, Sideband, Uniform
from bayeslimits.models.counting.effects import CorrelatedShift, LogScale, Scale, Shift, Table


class SlowLikelihood:
    """`values` maps names to numbers. The parameter must be among them; a nuisance left out is nominal."""

    def __init__(self, model):
        self.model = model.canonical()

    def expected(self, values):
        """The expected count in each bin."""
        counts = np.zeros(len(self.model.bins))
        shifted, factors = self._yields(values)
        for sample, events, factor in zip(self.model.samples, shifted, factors, strict=True):
            counts[sample.bin] += events * factor
        return counts

    def log_density(self, values):
        """The log of the Poisson terms times the constraints, up to a constant, without a prior on the parameter."""
        model, expected, (shifted, _) = self.model, self.expected(values), self._yields(values)
        restricted = [s for effect in model.effects if isinstance(effect, CorrelatedShift) for s in effect.samples]
        if expected.min() < 0 or any(shifted[s] < 0 for s in restricted):
            return -math.inf
        total = sum(_log_power(mean, bin.observed) - mean for bin, mean in zip(model.bins, expected, strict=True))
        total += sum(log_constraint(n.constraint, values.get(n.name, n.constraint.nominal)) for n in model.nuisances)
        if model.parameter_constraint:
            total += log_constraint(model.parameter_constraint, values[model.parameter.name])
        return total

    def _sources(self, values):
        known = {nuisance.name: nuisance.constraint.nominal for nuisance in self.model.nuisances}
        assert values.keys() <= {*known, self.model.parameter.name}, "a value has an unknown name"
        known |= values
        for derived in self.model.derived_in_order:
            if isinstance(table := derived.function, Table):
                known[derived.name] = np.interp(known[table.argument], table.points, table.values, left=0, right=0)
            else:
                known[derived.name] = float(derived.function.evaluate(known, np))
        return known

    def _yields(self, values):
        """Each sample's nominal yield plus its shifts, and the product of its factors."""
        x = self._sources(values)
        shifted = [sample.nominal for sample in self.model.samples]
        factors = [x[self.model.parameter.name] if sample.signal else 1.0 for sample in self.model.samples]
        for effect in self.model.effects:
            for i, s in enumerate(effect.samples):
                match effect:
                    case Scale(source, slopes=None):
                        factors[s] *= x[source]
                    case Scale(source):
                        factors[s] *= 1 + effect.slopes[i] * x[source]
                    case LogScale(source):
                        interpolate = combine_factor if effect.interpolation == "combine" else histfactory_factor
                        factors[s] *= interpolate(x[source], effect.down[i], effect.up[i])
                    case Shift(source):
                        shifted[s] += histfactory_shift(x[source], effect.down[i], effect.up[i])
                    case CorrelatedShift(sources):
                        t = np.dot(effect.mixing[i], [x[source] for source in sources])
                        shifted[s] += effect.linear[i] * t + effect.quadratic[i] * t**2
        return shifted, factors


def log_constraint(constraint, x):
    """The log-density of a nuisance at x, up to a constant."""
    if not constraint.lower <= x <= constraint.upper:
        return -math.inf
    match constraint:
        case Normal(mean, sd, sd_below=below):
            return -0.5 * ((x - mean) / (below if below and x < mean else sd)) ** 2
        case LogNormal(mean, sd):
            variance = math.log(1 + (sd / mean) ** 2)
            return -math.log(x) - (math.log(x / mean) + variance / 2) ** 2 / (2 * variance) if x else -math.inf
        case Gamma(mean, sd):
            return _log_power(x, (mean / sd) ** 2 - 1) - x * mean / sd**2
        case Sideband(count, tau):
            return _log_power(x, count) - tau * x
        case Uniform() | Free() | Fixed():
            return 0.0
    raise TypeError(constraint)


def combine_factor(x, down, up):
    y = min(max(2 * x, -1), 1)
    step = (3 * y**5 - 10 * y**3 + 15 * y) / 8
    return math.exp(x * (math.log(up / down) + step * math.log(up * down)) / 2)


def histfactory_factor(x, down, up):
    """Exponential outside [-1, 1]; inside, the polynomial that matches its value and two derivatives at both ends."""
    if abs(x) >= 1:
        return up**x if x > 0 else down**-x
    k = np.arange(1, 7)
    rows, targets = [], []
    for end, value, rate in ((1.0, up, math.log(up)), (-1.0, down, -math.log(down))):
        rows += [end**k, k * end ** (k - 1), k * (k - 1) * end ** (k - 2)]
        targets += [value - 1, value * rate, value * rate**2]
    return 1 + np.linalg.solve(rows, targets) @ x**k


def histfactory_shift(x, down, up):
    if abs(x) > 1:
        return x * up if x > 0 else -x * down
    return x * (up - down) / 2 + (up + down) * (15 * x**2 - 10 * x**4 + 3 * x**6) / 16


def _log_power(base, exponent):
    if exponent == 0:
        return 0.0
    return exponent * math.log(base) if base > 0 else -math.copysign(math.inf, exponent)
