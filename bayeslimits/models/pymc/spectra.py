"""The PyMC model of some spectra: the extended likelihood, with any counting channels.

For each spectrum, log L is the sum over its events of the log of the rate there, minus the expected count. Only the
partitions that have events enter the first part. In the second, the known numbers of all partitions are added up
beforehand. So the graph grows with the events, and hardly with the partitions.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeslimits._core.checks import Array
from bayeslimits.models.counting.formula_terms import parsed
from bayeslimits.models.pymc.counting import add_counts, add_parameter_constraint
from bayeslimits.models.pymc.linear_maps import linear_map
from bayeslimits.models.pymc.statement import Statement
from bayeslimits.models.pymc.variables import add_jeffreys, add_nuisances, add_parameter, held, pymc_name
from bayeslimits.models.pymc.yields import Yields
from bayeslimits.models.spectra.activity import Activity
from bayeslimits.models.spectra.data import SpectraData, pool_name
from bayeslimits.models.spectra.layout import Layout, gathered, quadrature
from bayeslimits.models.spectra.shapes import Distribution
from bayeslimits.models.spectra.spectrum import count_terms
from bayeslimits.models.spectra.survey import Survey
from bayeslimits.priors.base import Prior

_PROBES_PER_WIDTH = 2
"""The search for further peaks looks at no more events than this in each width of the narrowest shape."""


def state_spectra(description: SpectraData, prior: Prior) -> Statement:
    """The density is zero wherever a count or a shape is negative. Events in a blind interval count as unobserved."""
    channels = description.channels
    with pm.Model(coords={"channel": [bin.name for bin in channels.bins]} if channels else None, model=None) as model:
        parameter = add_parameter(description.parameter, prior, pymc_name(description.parameter.name))
        names, inputs, nominal = add_nuisances(description.effective_constraints())
        value = pt.cast(parameter, "float64")
        pairs = zip(description.surveys, description.activities, strict=True)
        parts = [_Part(description, survey, activities, value, names) for survey, activities in pairs]
        for number, part in enumerate(parts):
            pm.Potential(f"spectrum_{number}_{pymc_name(part.spectrum.name)}", part.log_likelihood(inputs))
        known, barriers = add_parameter_constraint(description, value), [b for part in parts for b in part.barriers]
        expected = []
        if channels:
            inputs["counts"] = held(np.array(channels.require_counts(), dtype=float))
            yields = Yields(channels, value, names, {})
            barriers += filter(lambda own: own is not None, add_counts(channels, yields, inputs["counts"])[:1])
            known, expected = [*known, (1 / yields.expected, yields.expected)], [yields.expected]
        fisher = _Lazy(lambda: [*known, *(pair for part in parts for pair in part.fisher())])
        add_jeffreys(prior, parameter, value, fisher, nominal)

    def means() -> list[Any]:
        counts = [*expected, *(part.total for part in parts)]
        return [*(2 * pt.sqrt(pt.maximum(own, 0.0)) for own in counts), *(part.probes() for part in parts)]

    barrier = pt.add(pt.zeros(()), *barriers) if barriers else None
    return Statement(model, parameter, names, inputs, fisher=fisher, barrier=barrier, means=means)


class _Lazy(Sequence[Any]):
    """Terms that are built on first use, since most fits never need them."""

    def __init__(self, build: Callable[[], list[Any]]) -> None:
        self._build = cache(build)

    def __getitem__(self, position: Any) -> Any:
        return self._build()[position]

    def __len__(self) -> int:
        return len(self._build())


class _Scope(dict[str, Any]):
    """The values of the names in formulas, each made when it is first used."""

    def __init__(self, make: Callable[[str], Any]) -> None:
        self._make = make

    def __missing__(self, name: str) -> Any:
        return self.setdefault(name, self._make(name))

    def value(self, text: str) -> Any:
        return parsed(text).evaluate(self, pt)


class _Part:
    """The graph of one spectrum."""

    def __init__(
        self,
        model: SpectraData,
        survey: Survey,
        activities: Mapping[str, Activity],
        parameter: Any,
        names: Mapping[Any, tuple[str, ...]],
    ) -> None:
        self._model, self._survey, self._activities, self.spectrum = model, survey, activities, survey.spectrum
        self._places = {name: (vector, i) for vector, own in names.items() for i, name in enumerate(own)}
        self._parameter, self._parameter_name = parameter, model.parameter_in(survey.spectrum)
        self._everywhere = self._scope(np.arange(survey.spectrum.size))
        self.barriers: list[Any] = []

    def _scope(self, rows: Array) -> _Scope:
        """The values in the partitions at these positions. In a single partition they are scalars."""

        def make(name: str) -> Any:
            if name == self._parameter_name:
                return self._parameter
            if name in self.spectrum.outer_names:
                vector, i = self._places.get(self.spectrum.outer_names[name], (None, 0))
                return (
                    pt.constant(np.float64(self._survey.constraints[name][0].nominal)) if vector is None else vector[i]
                )
            own = self._own(name, rows) if name in self._activities else pt.constant(self.spectrum.columns[name][rows])
            return own[0] if len(rows) == 1 else own

        return _Scope(make)

    def _own(self, name: str, rows: Array) -> Any:
        activity, entries = self._activities[name], dict[Any, list[tuple[int, int]]]()
        for position, row in enumerate(rows.tolist()):
            if activity.explicit[row] or activity.weights[row]:
                full = self.spectrum.own_names[name][row] if activity.explicit[row] else pool_name(self.spectrum, name)
                vector, i = self._places[full]
                entries.setdefault(vector, []).append((position, i))
        moved = (linear_map(v, *np.transpose(own), np.ones(len(own)), len(rows)) for v, own in entries.items())  # type: ignore[call-arg]
        return sum(moved, pt.constant(np.where(activity.explicit, 0.0, activity.values)[rows]))

    def _shapes(self, scope: _Scope) -> dict[str, Distribution]:
        value, samples = cache(scope.value), self.spectrum.samples.items()
        return {name: Distribution(sample.shape, self.spectrum.window, value, pt) for name, sample in samples}

    def _rate(self, x: Any, scope: _Scope, spread: Callable[[Any], Any]) -> tuple[Any, dict[str, Distribution]]:
        """The events per unit of the observable at the places `x`, and the shapes. `spread` gives a place its row."""
        shapes = self._shapes(scope)
        first, *others = (
            shapes[name].density(x, scope.value(sample.count), lambda own: spread(own) if own.ndim else own)
            for name, sample in self.spectrum.samples.items()
        )
        return sum(others, first) + pt.zeros(x.type.shape), shapes

    def _rate_at(self, layout: Layout) -> tuple[Any, dict[str, Distribution]]:
        size = len(layout.x)

        def spread(own: Any) -> Any:
            return linear_map(pt.specify_shape(own, len(layout.rows)), range(size), layout.index, np.ones(size), size)

        return self._rate(pt.constant(layout.x), self._scope(layout.rows), spread)

    def _rate_of_toys(self, layout: Layout, inputs: dict[str, Any]) -> tuple[Any, dict[str, Distribution]]:
        """The same with the layout as inputs of the graph, which are added to `inputs`."""
        given = {name: held(values.astype(float)) for name, values in layout.inputs.items()}
        inputs |= {f"{self.spectrum.name}/{name}": variable for name, variable in given.items()}
        rows, index = (pt.cast(given[name], "int64") for name in ("@rows", "@index"))

        def make(name: str) -> Any:
            own = self._everywhere[name]
            own = own[rows] if own.ndim else own
            return own + given[name] if name in layout.held else own

        return self._rate(given["@x"], _Scope(make), lambda own: own if len(layout.rows) == 1 else own[index])

    def log_likelihood(self, inputs: dict[str, Any]) -> Any:
        layout = self._model.layout(self._survey)
        if self._model.takes_toys:
            (rate, shapes), weights = self._rate_of_toys(layout, inputs), inputs[f"{self.spectrum.name}/@weights"]
        else:
            (rate, shapes), weights = self._rate_at(layout), pt.constant(layout.weights)
        log_likelihood = (weights * pt.log(rate + pt.eq(weights, 0).astype("float64"))).sum() - self.total
        walls = [(name, *own) for name, shape in shapes.items() for own in shape.conditions()] + [*self._count_walls()]
        for sample, words, wall in walls:
            if (sample, words) in self._survey.near_walls and (words != "the count" or self._is_clear(sample)):
                self.barriers.append(pt.log(wall).mean())
        broken = [(wall < 0).any() for *_, wall in walls]
        return pt.switch(pt.any(pt.stack(broken)), -np.inf, log_likelihood) if broken else log_likelihood

    @cached_property
    def total(self) -> Any:
        """The expected events of all samples and partitions, outside any blind intervals."""
        total = pt.zeros(())
        for numbers, rest in self._survey.terms:
            value = pt.as_tensor(rest.value(self._everywhere, pt), dtype="float64")
            total += pt.dot(numbers.copy(), value) if value.ndim else numbers.sum() * value
        for name, shape in self._shapes(self._everywhere).items() if self.spectrum.blind else ():
            below = (shape.share_below(pt.constant(np.float64(x))) for x in np.ravel(self.spectrum.blind))
            hidden = sum(stop - start for start, stop in zip(below, below, strict=True))
            count = self._everywhere.value(self.spectrum.samples[name].count)
            total -= (count * hidden * np.ones(self.spectrum.size)).sum()
        return total

    def _is_clear(self, sample: str) -> bool:
        """Whether a count's wall stays in its place as the parameter changes."""
        return self._parameter_name not in self.spectrum.samples[sample].in_count or self._only_scales(sample)

    def _only_scales(self, sample: str) -> bool:
        name, terms = self._parameter_name, count_terms(self.spectrum)[sample]
        return self._model.parameter.lower >= 0 and all(name and rest.is_proportional_to(name) for _, rest in terms)

    def _count_walls(self) -> Iterator[tuple[str, str, Any]]:
        """For each count that could be negative, values that have its sign in the partitions where it is first so."""
        for sample, terms in count_terms(self.spectrum).items():
            if self._survey.is_never_negative(sample):
                continue
            numbers = np.array([own for own, _ in terms])
            rows = np.flatnonzero(numbers.any(axis=0))
            if not rows.size:
                continue
            is_common = self.spectrum.samples[sample].in_count.isdisjoint(self.spectrum.own_names)
            if is_common and len(terms) <= 2 and (numbers[0, rows] > 0).all():
                is_common = all(rest.names.isdisjoint(self.spectrum.columns) for _, rest in terms)
                ratios = numbers[-1, rows] / numbers[0, rows]
                rows = np.unique(rows[[ratios.argmin(), ratios.argmax()]]) if is_common else rows
            scope = self._scope(rows)
            if self._parameter_name and self._only_scales(sample):
                scope[self._parameter_name] = pt.ones((), dtype="float64")
            yield sample, "the count", scope.value(self.spectrum.samples[sample].count)

    def fisher(self) -> list[tuple[Any, Any]]:
        """The information of a Poisson process is the integral of the rate's squared slope over the rate."""
        if self._parameter_name is None:
            return []
        layout = quadrature(self._survey, self._parameter_name)
        rate, _ = self._rate(pt.constant(layout.x), self._scope(layout.rows), partial(pt.take, indices=layout.index))
        return [(layout.weights / rate, rate)]

    def probes(self) -> Any:
        """The log of the rate at some events, in about standard deviations: what must turn round for a second peak."""
        width, spectrum = self._survey.finest / _PROBES_PER_WIDTH, self.spectrum
        layout = gathered(self._survey, np.array(spectrum.events), spectrum.places, width)
        return np.sqrt(layout.weights) * pt.log(self._rate_at(layout)[0] + np.finfo(float).tiny)
