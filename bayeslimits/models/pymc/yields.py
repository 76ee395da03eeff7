"""The expected counts of a `Counting`, as a graph of a few matrix products whatever its size.

A sample's yield is (nominal + its shifts) times its factors, and a bin's mean is the sum of its background samples
plus the parameter times the sum of its signal samples. All effects of one kind are applied together, as a matrix that
takes the sources to the samples. Factors are multiplied by adding their logarithms wherever they are positive.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import reduce
from itertools import compress, repeat
from operator import add, mul
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from bayeslimits._core.checks import Array
from bayeslimits.models.constraints import LogNormal
from bayeslimits.models.counting.data import CountingData
from bayeslimits.models.counting.effects import CorrelatedShift, LogScale, Scale, Shift, Table
from bayeslimits.models.counting.formula import Formula
from bayeslimits.models.counting.templates import BinErrors, Morph
from bayeslimits.models.pymc.linear_maps import linear_map
from bayeslimits.models.pymc.morphing import Slopes, error_slopes, floored, morph_factors, smooth_step

type Term = tuple[Any, ...]
"""One effect on one sample: (source, sample, numbers...)."""

_FEWEST_IN_FAMILIES = 2000
"""Without templates, samples with the same factors are worth looking for only among so many."""
_SYMMETRIC = 1e-14
"""Two factors whose product is this near to one are each other's inverse, but for rounding."""
_SAFELY_POSITIVE = 1e-3
"""A polynomial's logarithm is taken only if it stays above this share of its values at the ends."""


class Yields:
    """`expected` has a mean for each bin; `non_negative` holds any yields that must not fall below zero.

    The nuisances in `own`, which gives the bin of each, enter last. The means are `offsets` plus `slopes` times the
    entries of `own_vectors`, each in its one of `own_bins`.
    """

    def __init__(
        self, model: CountingData, parameter: Any, nuisances: Mapping[Any, tuple[str, ...]], own: Mapping[str, int]
    ) -> None:
        self._size = len(model.samples)
        self.own_vectors = tuple(vector for vector, names in nuisances.items() if names[0] in own)
        own = {name: own[name] for vector in self.own_vectors for name in nuisances[vector]}
        self.own_bins = np.array(list(own.values()), dtype=int)
        self._gather_sources(model, parameter, {v: names for v, names in nuisances.items() if names[0] not in own})
        lognormal = {n.name for n in model.floating if isinstance(n.constraint, LogNormal)}
        terms: dict[str, list[Term]] = {kind: [] for kind in ("shift", "log", "combine", "histfactory", "factor")}
        correlated, own_scales = [], []
        first_alike = _first_alike(model)
        for effect in model.effects:
            match effect:
                case Scale(source) if source in own:
                    own_scales.append(effect)
                case Shift() | LogScale():
                    kind = "shift" if isinstance(effect, Shift) else effect.interpolation
                    columns: Iterable[Term] = zip(effect.samples, effect.down, effect.up, strict=True)
                    if kind == "combine":
                        columns = compress(columns, first_alike[list(effect.samples)] == effect.samples)
                    neutral = 0 if kind == "shift" else 1
                    terms[kind] += [(effect.source, s, d, u) for s, d, u in columns if (d, u) != (neutral, neutral)]
                case Scale(source, samples, None):
                    terms["log" if source in lognormal else "factor"] += [(source, s, 0.0, 1.0) for s in samples]
                case Scale(source, samples, slopes) if slopes:
                    terms["factor"] += [(source, s, 1.0, slope) for s, slope in zip(samples, slopes, strict=True)]
                case CorrelatedShift():
                    correlated.append(effect)

        nominal = np.array([sample.nominal for sample in model.samples], dtype=float)
        shifts = self._shifts(terms["shift"])
        restricted = []
        for effect in correlated:
            mixed = pt.dot(np.array(effect.mixing, dtype=float), self._take(effect.sources))
            shift = mixed * (np.array(effect.linear) + np.array(effect.quadratic) * mixed)
            restricted.append(nominal[list(effect.samples)] + shift)
            shifts.append(self._spread(shift, effect.samples, range(len(effect.samples))))
        self.non_negative = pt.concatenate(restricted) if restricted else None

        exponents = self._lognormal(terms["log"])
        factors = self._histfactory(terms["histfactory"]) + self._factors(terms["factor"])
        leaders, family_of = np.unique(first_alike, return_inverse=True)
        by_family = self._combine(terms["combine"], family_of, len(leaders))
        if len(leaders) == self._size:
            exponents += by_family
        elif by_family:
            factors.append(self._spread(pt.exp(reduce(add, by_family)), range(self._size), family_of.tolist()))
        if exponents:
            factors.append(pt.exp(reduce(add, exponents)))
        errors = [effect for effect in model.effects if isinstance(effect, BinErrors)]
        unmorphed = reduce(mul, factors) if factors else pt.constant(np.ones_like(nominal))
        factors = [unmorphed] if factors else []
        if morphs := [effect for effect in model.effects if isinstance(effect, Morph)]:
            factors.append(morph_factors(morphs, self._take, self._size))
        if shifts:
            factors.append(reduce(add, shifts) + nominal)
            nominal = np.ones_like(nominal)
        scaled = reduce(mul, factors) if factors else unmorphed
        is_signal = np.array([sample.signal for sample in model.samples])

        def summed(rows: ArrayLike, samples: Array, weights: Array, size: int) -> Any:
            """Weighted sums of the samples' yields, with the parameter on the signals."""
            signal, background = (
                linear_map(scaled, rows, samples, weights * (nominal * chosen)[samples], size)
                for chosen in (is_signal, ~is_signal)
            )
            return parameter * signal + background if (weights * is_signal[samples]).any() else background

        kept, linear = np.ones(self._size), error_slopes(model, errors, unmorphed, parameter)
        if own_scales:
            bins = {effect.source: own[effect.source] for effect in own_scales}
            rows = {name: i for i, name in enumerate(bins)}
            entries = [
                (rows[e.source], *pair)
                for e in own_scales
                for pair in zip(e.samples, e.slopes or repeat(1), strict=False)
            ]
            places, positions, weights = map(np.array, zip(*entries, strict=True))
            linear.append((bins, summed(places, positions, weights, len(rows))))
            kept[[sample for effect in own_scales if not effect.slopes for sample in effect.samples]] = 0
        self.offsets = summed(model.sample_bins, np.arange(self._size), kept, len(model.bins))
        expected = self._with_linear_terms(linear, own, len(model.bins))
        self.expected = floored(model, expected)

    def _with_linear_terms(self, linear: list[Slopes], own: Mapping[str, int], size: int) -> Any:
        """The means before any floor. The terms of shared nuisances become part of `offsets`."""
        if not linear:
            return self.offsets
        bins = {name: bin for bins, _ in linear for name, bin in bins.items()}
        places, slopes = {name: i for i, name in enumerate(bins)}, pt.concatenate([slopes for _, slopes in linear])

        def slopes_in(names: Iterable[str]) -> Any:
            positions = [places[name] for name in names]
            return slopes if positions == list(range(len(places))) else slopes[np.array(positions)]

        def by_bin(terms: Any, names: Collection[str]) -> Any:
            return linear_map(terms, [bins[name] for name in names], range(len(names)), np.ones(len(names)), size)

        if shared := [name for name in bins if name not in own]:
            self.offsets += by_bin(slopes_in(shared) * self._take(shared), shared)
        if not own:
            return self.offsets
        self.slopes = slopes_in(own)
        return self.offsets + by_bin(self.slopes * pt.concatenate(self.own_vectors), own)

    def _gather_sources(self, model: CountingData, parameter: Any, nuisances: Mapping[Any, tuple[str, ...]]) -> None:
        """One vector of everything that an effect may read."""
        vectors = dict(nuisances)
        floating = {name for names in nuisances.values() for name in names}
        if fixed := {n.name: n.constraint.nominal for n in model.nuisances if n.name not in floating}:
            vectors[pt.constant(np.array(list(fixed.values()), dtype=float))] = tuple(fixed)
        scalars = {} if model.is_strength else {model.parameter.name: parameter}
        places = {name: (vector, i) for vector, names in vectors.items() for i, name in enumerate(names)}

        def arguments_of(function: Formula | Table) -> dict[str, Any]:
            return {a: scalars[a] if a in scalars else places[a][0][places[a][1]] for a in function.arguments}

        # A peak has a formula for each bin. Those that differ only in their numbers make one vector.
        alike: dict[Any, dict[str, Formula]] = defaultdict(dict)
        inner = {argument for value in model.derived for argument in value.function.arguments}
        for value in model.derived_in_order:
            if isinstance(function := value.function, Table):
                scalars[value.name] = _interpolate(function, arguments_of(function)[function.argument])
            elif value.name in inner:
                scalars[value.name] = function.evaluate(arguments_of(function), pt)
            else:
                alike[function.form][value.name] = function
        for formulas in alike.values():
            first, columns = next(iter(formulas.values())), np.array([own.numbers for own in formulas.values()]).T
            result = first.evaluate(arguments_of(first), pt, [own if np.ptp(own) else own[0] for own in columns])
            if len(formulas) == 1:
                scalars[next(iter(formulas))] = result
            else:
                vectors[result * np.ones(len(formulas))] = tuple(formulas)
        if scalars:
            vectors[pt.stack(list(scalars.values()))] = tuple(scalars)
        self._index = {name: i for i, name in enumerate(name for names in vectors.values() for name in names)}
        self._sources = pt.concatenate(list(vectors)) if vectors else None

    def _take(self, names: Iterable[str]) -> Any:
        positions = [self._index[name] for name in names]
        if positions == list(range(len(self._index))):
            return self._sources
        return self._sources[np.array(positions)]  # type: ignore[index]

    def _spread(self, vector: Any, samples: Sequence[int], columns: Sequence[int], weights: Any = None) -> Any:
        return linear_map(vector, samples, columns, np.ones(len(samples)) if weights is None else weights, self._size)

    def _unpack(self, terms: list[Term]) -> tuple[Any, list[int], list[int], Array, Array]:
        """The terms' distinct sources as a vector, and each term's sample, source position and two numbers."""
        sources, samples, first, second = zip(*terms, strict=True)
        distinct = {name: i for i, name in enumerate(sorted(set(sources), key=self._index.__getitem__))}
        return self._take(distinct), list(samples), [distinct[s] for s in sources], np.array(first), np.array(second)

    def _shifts(self, terms: list[Term]) -> list[Any]:
        """pyhf's code4p: linear in x beyond |x| = 1, and a polynomial of degree six within."""
        if not terms:
            return []
        x, samples, columns, down, up = self._unpack(terms)
        inner = pt.sqr(_clip(x, 1.0))
        even = inner * (15 / 16 + inner * (3 / 16 * inner - 10 / 16)) + (pt.maximum(pt.abs(x), 1.0) - 1) / 2
        return [self._spread(x, samples, columns, (up - down) / 2), self._spread(even, samples, columns, up + down)]

    def _lognormal(self, terms: list[Term]) -> list[Any]:
        """The logarithms of the factors that are lognormal nuisances themselves."""
        if not terms:
            return []
        x, samples, columns, _, _ = self._unpack(terms)
        return [self._spread(pt.log(x), samples, columns)]

    def _combine(self, terms: list[Term], family_of: Array, count: int) -> list[Any]:
        """The logarithms of each family's lnN factors. A smooth step joins the two slopes within |x| = 1/2."""
        exponents = []
        if terms:
            x, samples, columns, down, up = self._unpack(terms)
            exponents.append(linear_map(x, family_of[samples], columns, np.log(up / down) / 2, count))
        if asymmetric := [term for term in terms if abs(term[2] * term[3] - 1) > _SYMMETRIC]:
            x, samples, columns, down, up = self._unpack(asymmetric)
            exponents.append(
                linear_map(x * smooth_step(2 * x), family_of[samples], columns, np.log(up * down) / 2, count)
            )
        return exponents

    def _histfactory(self, terms: list[Term]) -> list[Any]:
        """pyhf's code4: exponential in x beyond |x| = 1, and a polynomial of degree six within."""
        if not terms:
            return []
        # The bins of one sample share their factors, which are therefore worked out once for each such family.
        family_of, terms = _families(terms)
        count = max(family_of.values()) + 1
        x, families, columns, down, up = self._unpack(terms)
        inner = _clip(x, 1.0)
        excess = x - inner
        exponent = linear_map(excess, families, columns, np.log(up / down) / 2, count)
        exponent += linear_map(pt.abs(excess), families, columns, np.log(up * down) / 2, count)
        distinct, which = np.unique(np.column_stack([columns, down, up]), axis=0, return_inverse=True)
        coefficients = _code4_coefficients(distinct[:, 1], distinct[:, 2])
        lowest = 1 + (coefficients @ np.linspace(-1, 1, 201) ** np.arange(1, 7)[:, None]).min(axis=1)
        # Products are sums of logarithms, except for polynomials that dip below zero.
        positive = lowest > _SAFELY_POSITIVE * np.minimum(distinct[:, 1:].min(axis=1), 1)
        powers = [inner]
        while len(powers) < 6:
            powers.append(powers[-1] * inner)
        basis = pt.concatenate(powers)

        def polynomials(chosen: Any) -> Any:
            places = distinct[chosen, :1].astype(int) + x.type.shape[0] * np.arange(6)
            rows = np.repeat(np.arange(len(places)), 6)
            return linear_map(basis, rows.tolist(), places.ravel().tolist(), coefficients[chosen].ravel(), len(places))

        def members(chosen: Any) -> tuple[Any, list[int], Any, Array]:
            own = chosen[which]
            places = (np.cumsum(chosen) - 1)[which[own]]
            return polynomials(chosen), np.array(families)[own].tolist(), places, np.ones(len(places))

        if positive.any():
            values, rows, places, ones = members(positive)
            exponent += linear_map(pt.log(1 + values), rows, places, ones, count)
        factor = pt.exp(exponent)
        if not positive.all():
            values, rows, places, ones = members(~positive)
            factor = reduce(mul, _layers(values, rows, places, ones, ones, count), factor)
        untouched = np.array([sample not in family_of for sample in range(self._size)], dtype=float)
        return [self._spread(factor, list(family_of), list(family_of.values())) + untouched]

    def _factors(self, terms: list[Term]) -> list[Any]:
        return _layers(*self._unpack(terms), self._size) if terms else []


def _first_alike(model: CountingData) -> Array:
    """For each sample, the first that has the same lnN factors, as the bins of one template do; or itself, if few."""
    size = len(model.samples)
    if size < _FEWEST_IN_FAMILIES and not any(isinstance(effect, Morph) for effect in model.effects):
        return np.arange(size)
    labels, used = np.zeros(size, dtype=int), 1
    for effect in model.effects:
        if isinstance(effect, LogScale) and effect.interpolation == "combine":
            samples = np.array(effect.samples, dtype=int)
            factors, codes = np.unique(np.array(effect.down) + 1j * np.array(effect.up), return_inverse=True)
            # A sample that is named twice gets the factors of both entries, and so is like no other.
            keys = np.where(np.bincount(samples)[samples] > 1, -1 - samples, labels[samples] * len(factors) + codes)
            labels[samples] = used + np.unique(keys, return_inverse=True)[1]
            used += len(samples)
    _, first, which = np.unique(labels, return_index=True, return_inverse=True)
    return first[which]


def _families(terms: list[Term]) -> tuple[dict[int, int], list[Term]]:
    """A number for each sample, shared by those with the same terms, and the terms on those numbers."""
    by_sample: dict[int, list[Term]] = defaultdict(list)
    for source, sample, *numbers in terms:
        by_sample[sample].append((source, *numbers))
    known: dict[tuple[Term, ...], int] = {}
    family_of = {sample: known.setdefault(tuple(own), len(known)) for sample, own in by_sample.items()}
    return family_of, [(source, family, *numbers) for own, family in known.items() for source, *numbers in own]


def _layers(x: Any, rows: list[int], columns: Any, offsets: Array, slopes: Array, size: int) -> list[Any]:
    """Factors offset + slope * x, packed into as few vectors over all rows as the busiest row allows."""
    seen: Counter[int] = Counter()
    depth = np.empty(len(rows), dtype=int)
    for i, row in enumerate(rows):
        depth[i] = seen[row]
        seen[row] += 1
    layers = []
    for layer in range(depth.max() + 1):
        own, places = np.array(rows)[depth == layer], np.array(columns)[depth == layer]
        base = np.ones(size)
        base[own] = offsets[depth == layer]
        layers.append(linear_map(x, own.tolist(), places.tolist(), slopes[depth == layer], size) + base)
    return layers


def _clip(x: Any, bound: float) -> Any:
    return pt.clip(x, -bound, bound)


def _code4_coefficients(down: Array, up: Array) -> Array:
    """c1..c6 of the polynomial that meets up**x at +1 and down**-x at -1 with two derivatives."""
    k = np.arange(1.0, 7.0)
    conditions = [factor * end ** (k - order) for end in (1, -1) for order, factor in enumerate([1, k, k * (k - 1)])]
    log_down, log_up = np.log(down), np.log(up)
    targets = [up - 1, up * log_up, up * log_up**2, down - 1, -down * log_down, down * log_down**2]
    return np.linalg.solve(conditions, targets).T


def _interpolate(table: Table, argument: Any) -> Any:
    points, values = np.array(table.points), np.array(table.values)
    slopes = np.diff(values) / np.diff(points)
    last = np.arange(len(slopes)) == len(slopes) - 1
    within = (argument >= points[:-1]) & ((argument < points[1:]) | (last & pt.eq(argument, points[-1])))
    # Rounding must not take a line that ends at zero below it.
    lines = pt.maximum(values[:-1] + slopes * (argument - points[:-1]), values.min())
    return pt.switch(within, lines, 0.0).sum()
