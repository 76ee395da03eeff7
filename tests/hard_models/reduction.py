"""The likelihood of a counting model, with its many nuisances reduced exactly to a few axes of a grid.

- Lognormal factors on the same samples multiply to one lognormal.
- A control bin that depends on one nuisance is part of that nuisance's weight.
- Other nuisances that act alike on the same samples matter only through their sum, which is a convolution.
- Given the shared axes, each bin sums over its own axes alone.
"""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from hard_models import grids
from hard_models.description import SIGNAL, Nuisance, Response, yields
from hard_models.distributions import normal
from hard_models.truth import settle, spread_out

# Draws from the fourth root of each nuisance's weight have twice its width, so this many reach about six of its widths.
_SCOUTS = 300
# Further than this many widths from a control bin's count, cells grow in proportion to the distance.
_NEAR = 12
# A signal can cancel the background, and so meet the wall at a mean of zero, only where events are this few.
_FEW_EVENTS = 30


def counting_truth(model, prior):
    reduction = _Reduction(replace(model, nuisances=_merge_lognormals(model.nuisances)))
    searches = [each for each in model.bins if each.signal]
    marks = np.concatenate([prior.marks, *(each.signal.marks for each in searches)])
    scale = np.ptp(marks) or min(reduction.width[each.name] / abs(each.signal(1.0)) for each in searches)
    edges = grids.resolve(spread_out(marks, scale, model.bounds), reduction.parameter_ruler)

    def density_at(fineness):
        likelihood = reduction.likelihood(fineness)
        return lambda x: prior.density(x) * likelihood(x)

    return settle(density_at, edges, model.bounds)


def _merge_lognormals(nuisances):
    groups, others = defaultdict(list), []
    for nuisance in nuisances:
        lines = {response.log_line for response in nuisance.effects.values()}
        if len(lines) == 1 and None not in lines and nuisance.prior.arguments == (0, 1):
            groups[tuple(nuisance.effects)].append(lines.pop())
        else:
            others.append(nuisance)
    for targets, lines in groups.items():
        intercepts, slopes = np.transpose(lines)
        response = Response("formula", formula=f"exp({intercepts.sum()}+{np.linalg.norm(slopes)}*t)")
        others.append(Nuisance(normal(), dict.fromkeys(targets, response)))
    return others


@dataclass(frozen=True)
class _Axis:
    """Weighted nodes. `factors` holds the factor at each node for each (bin, sample, whether it is additive)."""

    weights: np.ndarray
    factors: dict

    def where(self, kept):
        return _Axis(self.weights[kept], {key: values[kept] for key, values in self.factors.items()})


def _product(axes):
    indices = [index.ravel() for index in np.indices([len(axis.weights) for axis in axes])]
    weights, factors = np.ones(1), {}
    for axis, index in zip(axes, indices, strict=True):
        weights = weights * axis.weights[index]
        factors = _joined(factors, axis.where(index).factors)
    return _Axis(weights, factors).where(grids.matters(weights))


def _joined(first, second):
    both = first.keys() & second.keys()
    return first | second | {key: first[key] + second[key] - 1 if key[2] else first[key] * second[key] for key in both}


def _factors(effects, t):
    return {(*target, response.is_additive): response(t) for target, response in effects.items()}


class _Own:
    """A monotonic nuisance of one sample, which is integrated innermost. `spread` is its effect in events."""

    def __init__(self, nuisance, one_bin):
        self.nuisance, [((_, self.sample), self.response)] = nuisance, nuisance.effects.items()
        t = np.linspace(*nuisance.prior.marks[[0, -1]], 20001)
        factors, density = self.response(t), nuisance.prior.density(t)
        steps = np.diff(factors)
        is_smooth = nuisance.prior.is_smooth and not self.response.joins
        self.is_usable = is_smooth and (np.all(steps > 0) or np.all(steps < 0))
        self.table = (factors, t) if steps[0] > 0 else (factors[::-1], t[::-1])
        self.total = np.trapezoid(density, t)
        # The narrower side counts, since that is what a grid must resolve.
        low, middle, high = np.interp([0.16, 0.5, 0.84], np.cumsum(density) / density.sum(), factors)
        events = one_bin.backgrounds.get(self.sample, min(sum(one_bin.backgrounds.values()), _FEW_EVENTS))
        self.spread = abs(events) * min(abs(middle - low), abs(high - middle))
        # Only the innermost integral ends exactly at a wall, so a factor that can turn negative comes first.
        self.claim = (factors.min() < 0, self.spread)


class _Reduction:
    def __init__(self, model):
        self.model, self.bins = model, {each.name: each for each in model.bins}
        self.own = {}
        for nuisance in model.nuisances:
            if len(nuisance.effects) == 1:
                [(name, _)] = nuisance.effects
                own = _Own(nuisance, self.bins[name])
                if own.is_usable and (name not in self.own or own.claim > self.own[name].claim):
                    self.own[name] = own
        self.outer = [n for n in model.nuisances if not any(n is own.nuisance for own in self.own.values())]
        self.width = {name: self._width(each) for name, each in self.bins.items()}
        self.controls, self.open_bins = defaultdict(list), []
        for each in model.bins:
            acting = [n for n in self.outer if any(name == each.name for name, _ in n.effects)]
            (self.controls[acting[0]] if len(acting) == 1 and not each.signal else self.open_bins).append(each)
        self.edges = {n: grids.resolve(n.marks, lambda t, n=n: self._control_ruler(n, t)) for n in self.outer}
        self._scout()

    def _width(self, one_bin):
        """The least change in the bin's mean, in events, that can change its likelihood much."""
        own = self.own.get(one_bin.name)
        is_smoothed = own and own.sample != SIGNAL and own.nuisance.prior.family != "flat"
        return np.hypot(np.sqrt(one_bin.observed + 1), own.spread if is_smoothed else 0)

    def _control_ruler(self, nuisance, t):
        factors = replace(self.model, nuisances=[nuisance]).factors([t])
        means = replace(self.model, bins=self.controls[nuisance]).means(None, factors)
        return [
            _NEAR * np.arcsinh((mean - each.observed) / self.width[each.name] / _NEAR)
            for each, mean in zip(self.controls[nuisance], means, strict=True)
        ]

    def _weighted(self, nuisance, edges, fineness):
        t, steps = grids.cell_nodes(edges, fineness)
        density, factors = nuisance.prior.density(t), _factors(nuisance.effects, t)
        for each in self.controls[nuisance]:
            density = density * self._bin_likelihood(each, None, factors, fineness)
        kept = grids.matters(density * steps)
        return t[kept], steps[kept], density[kept] / (density @ steps)

    def _scout(self):
        """Find how far each sample's factor can range, and how many events the signal can be left to explain."""
        rng, draws = np.random.default_rng(0), []
        for nuisance in self.model.nuisances:
            t, steps, density = self._weighted(nuisance, self.edges.get(nuisance, nuisance.prior.marks), 1)
            chances = steps * density**0.25
            draws.append(rng.choice(t, _SCOUTS, p=chances / chances.sum()))
        self.scouted = defaultdict(lambda: np.ones(1), self.model.factors(draws))
        self.draws = dict(zip(self.model.nuisances, draws, strict=True))
        self.room, self.reach = {}, {}
        for each in self.open_bins:
            left = each.observed - sum(b * self.scouted[each.name, name] for name, b in each.backgrounds.items())
            margin = 12 * self.width[each.name]
            self.room[each.name] = np.min(left) - margin, np.max(left) + margin + 20
            # A background far above the count needs a signal that is negative.
            can_cancel = each.signal and (self.model.bounds[0] < 0 or (each.signal.rate or -1) < 0)
            self.reach[each.name] = np.max(np.abs(left) if can_cancel else np.maximum(left, 0)) + margin / 3

    def parameter_ruler(self, x):
        readings = []
        for each in self.open_bins:
            if each.signal:
                factor, (low, high) = self.scouted[each.name, SIGNAL], self.room[each.name]
                least, most, reach = factor.min(), factor.max(), self.reach[each.name]
                events = np.clip(each.signal(x), min(low / least, low / most), max(high / least, high / most))
                readings.append(np.arcsinh(events * most / reach) * reach / self.width[each.name])
        return readings

    def _open_ruler(self, nuisance, target, t):
        """The factor on a sample in widths of its bin: even in the events up to the count, and in their log beyond."""
        (name, sample), response = target, nuisance.effects[target]
        factor = response(t)
        if sample == SIGNAL:
            return np.log(factor) * self.reach[name] / self.width[name]
        nominal = abs(self.bins[name].backgrounds[sample])
        others = np.quantile(np.abs(self.scouted[target] / response(self.draws[nuisance])), 0.95)
        reach = self.bins[name].observed + 4 * self.width[name] + nominal
        return np.arcsinh(nominal * others * factor / reach) * reach / self.width[name]

    def _axes(self, fineness):
        groups, names = defaultdict(list), {each.name for each in self.open_bins}
        for nuisance in self.outer:
            effects = {target: response for target, response in nuisance.effects.items() if target[0] in names}
            edges = grids.resolve(
                self.edges[nuisance], lambda t, n=nuisance, e=effects: [self._open_ruler(n, key, t) for key in e]
            )
            t, steps, density = self._weighted(nuisance, edges, fineness)
            axis = _Axis(steps * density, _factors(effects, t))
            is_alike = len(set(effects.values())) == 1
            can_sum = is_alike and all(key[2] or np.all(factor > 0) for key, factor in axis.factors.items())
            groups[tuple(axis.factors) if can_sum else nuisance].append(axis)
        return [self._summed(axes, fineness) if len(axes) > 1 else axes[0] for axes in groups.values()]

    def _summed(self, axes, fineness):
        keys = list(axes[0].factors)
        is_additive, sharpness = keys[0][2], []
        for name, sample, _ in keys:
            each = self.bins[name]
            events = self.reach[name] if sample == SIGNAL else max(each.observed + 4, abs(each.backgrounds[sample]))
            sharpness.append(events / self.width[name])
        step = min(0.4 / np.linalg.norm(sharpness), 0.1) / fineness
        terms = [(a.factors[keys[0]] - 1 if is_additive else np.log(a.factors[keys[0]]), a.weights) for a in axes]
        sums, weights = grids.lattice_sum(terms, step)
        return _Axis(weights, dict.fromkeys(keys, 1 + sums if is_additive else np.exp(sums)))

    def _bin_likelihood(self, one_bin, x, factors, fineness):
        name, own = one_bin.name, self.own.get(one_bin.name)
        scaled = {s: events * factors.get((name, s, False), 1.0) for s, events in yields(one_bin, x).items()}
        shifted = {s: events * factors.get((name, s, True), 1.0) for s, events in scaled.items()}
        mean = sum(shifted.values())
        if not own:
            return grids.poisson(one_bin.observed, mean)
        scale = (scaled if own.response.is_additive else shifted)[own.sample]
        density = own.nuisance.prior.density
        integral = grids.smeared(one_bin.observed, mean - scale, scale, own.response, density, own.table, fineness)
        # The constant keeps a product over many bins from underflowing.
        return integral * (self.width[name] / np.sqrt(one_bin.observed + 1) / own.total)

    def likelihood(self, fineness):
        by_bin = defaultdict(list)
        for axis in self._axes(fineness):
            names = {key[0] for key in axis.factors}
            by_bin[names.pop() if len(names) == 1 else None].append(axis)
        local = {each.name: _product(by_bin[each.name]) for each in self.open_bins}

        def summed_over_local(one_bin, x, shared):
            axis = local[one_bin.name]
            columns = {key: values[:, None] for key, values in shared.factors.items() if key[0] == one_bin.name}
            values = self._bin_likelihood(one_bin, x, _joined(columns, axis.factors), fineness)
            return np.sum(values * axis.weights, axis=-1)

        shared = _product(by_bin[None])
        for each in self.open_bins:
            if not each.signal:
                weights = shared.weights * summed_over_local(each, None, shared)
                shared = _Axis(weights / weights.sum(), shared.factors).where(grids.matters(weights))
        searches = [each for each in self.open_bins if each.signal]

        def at(x):
            terms = shared.weights
            for each in searches:
                terms = terms * summed_over_local(each, x[:, None, None], shared)
            return terms.sum(axis=-1)

        nodes = max(len(local[each.name].weights) * (50 if each.name in self.own else 1) for each in searches)
        return lambda x: grids.in_chunks(at, x, len(shared.weights) * nodes)
