"""The views of two parameters: a surface, its posterior, a run's outcome and the study of its priors."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from bayeslimits.errors import NoAnswerError
from bayeslimits.models.pair import Pair
from bayeslimits.reporting.look import Look
from bayeslimits.reporting.text.digits import BRIEF, Digits, error_text
from bayeslimits.reporting.text.phrases import named, p_value_text, range_text
from bayeslimits.reporting.text.prose import MISSING, Number, Prose, titled
from bayeslimits.reporting.text.quoting import case_name
from bayeslimits.reporting.text.rounding import last_place, level_text, rounded, significant
from bayeslimits.reporting.text.tables import Row, Table
from bayeslimits.reporting.views.as_json import model_json, plain
from bayeslimits.reporting.views.base import Block, Facts, Heading, StudyView, View, view_of
from bayeslimits.reporting.views.limits import OutcomeView, belief_details, limits_table
from bayeslimits.results.surface.posterior import JointPosterior
from bayeslimits.results.surface.regions import Region
from bayeslimits.results.surface.surface import Surface
from bayeslimits.studies.joint_outcome import JointBelief, JointOutcome
from bayeslimits.studies.joint_priors import JointPriorRow, JointPriorSensitivity

type Point = tuple[float, float]

ORDINALS = "First", "Second"
"""What the macros of each parameter end in."""
_REGION_COLUMNS = "Prior", "Level", "Area", "Error", "Pieces", "Holes"


def pair_facts(model: Pair) -> Facts:
    return [
        *([("Title", model.title)] if model.title else []),
        ("Model", "\n".join(model.describe())),
        ("Parameters", "\n".join(f"{named(own)}, {range_text(own)}" for own in model.parameters)),
    ]


def surface_json(surface: Surface) -> dict[str, Any]:
    parameters = [{"name": own.name, "unit": own.unit, "range": (own.lower, own.upper)} for own in surface.parameters]
    return model_json(surface.model) | {
        "parameters": parameters,
        "engine": surface.engine,
        "seed": surface.seed,
        "diagnostics": dict(surface.diagnostics),
        "likelihood": {"kind": surface.kind, "estimate": surface.estimate, "reach": surface.reach},
    }


def area_text(region: Region) -> str:
    return rounded(region.area, last_place(region.area, region.area_error))


def correlation_text(correlation: tuple[float, float]) -> str:
    return rounded(correlation[0], last_place(1.0, correlation[1], digits=4))


def regions_table(model: Pair, regions: Sequence[tuple[int, Region]]) -> Table:
    """Each region comes with the position of its prior."""
    rows: list[Row] = [
        {
            "Prior": region.prior,
            "Level": Number(level_text(region.level)),
            "Area": Number(area_text(region), f"Area{case_name(region.level, place)}"),
            "Error": Number(error_text(region.area_error)),
            "Pieces": Number(str(region.pieces)),
            "Holes": Number(str(region.holes)),
        }
        for place, region in regions
    ]
    first, second = map(titled, model.parameters)
    return Table.of(rows, _REGION_COLUMNS, "regions", ("The densest credible regions of ", first, " and ", second, "."))


@view_of.register(Pair)
class PairView(View[Pair]):
    def subject(self) -> Facts:
        names = (self.result.pair_prior(prior).name for prior in self.result.priors)
        return [*pair_facts(self.result), ("Priors", "\n".join(names))]


@view_of.register(Surface)
class SurfaceView(View[Surface]):
    def subject(self) -> Facts:
        return [*pair_facts(self.result.model), ("Engine", self.result.engine)]


@view_of.register(JointPosterior)
class JointPosteriorView(View[JointPosterior[Surface]]):
    def __init__(self, result: JointPosterior[Surface]) -> None:
        super().__init__(result)
        try:
            self._regions, self._refusal = [(0, result.region(level)) for level in result.surface.model.levels], []
        except NoAnswerError as error:
            self._regions, self._refusal = [], [("No region", str(error))]

    def tables(self) -> list[Table]:
        return [regions_table(self.result.surface.model, self._regions)] if self._regions else []

    def findings(self) -> Facts:
        return [("Prior", self.result.prior.name), *self._refusal]

    def figure(self, look: Look) -> Any:
        from bayeslimits.reporting.figures.regions import plot_regions

        return plot_regions(self.result, look=look)


@view_of.register(JointOutcome)
class JointOutcomeView(View[JointOutcome]):
    """`point` is a reference point, such as a theory's. With `profile`, the figure has the profile's contours too."""

    def __init__(self, result: JointOutcome, point: Point | None = None, profile: bool = False) -> None:
        super().__init__(result)
        self._point, self._profile = point, profile

    def subject(self) -> Facts:
        return pair_facts(self.result.surface.model)

    def tables(self) -> list[Table]:
        model, beliefs = self.result.surface.model, list(enumerate(self.result.beliefs))
        tables = [regions_table(model, [(place, region) for place, belief in beliefs for region in belief.regions])]
        for axis, (parameter, ordinal) in enumerate(zip(model.parameters, ORDINALS, strict=True)):
            rows = [
                (place, replace(row.summary, prior=belief.posterior.prior.name))
                for place, belief in beliefs
                for row in belief.marginals[axis].beliefs[0].rows
            ]
            tables.append(limits_table(f"limits-{ordinal.lower()}", parameter, rows, suffix=ordinal))
        return [table for table in tables if table.rows]

    def findings(self) -> Facts:
        surface, fit = self.result.surface, self.result.goodness
        marginals = [own.beliefs[0] for belief in self.result.beliefs for own in belief.marginals]
        worst = max(row.arviz.deviation for own in marginals for row in own.rows)
        checks = [f"engine {surface.engine}; seed {surface.seed}"]
        checks.append(f"joint draws match the marginals within {worst:.1f} Monte Carlo errors")
        if fit:
            chance = f"{'=' if fit.p_value else '<'} {p_value_text(fit)}"
            checks.append(f"goodness of fit: posterior predictive p {chance}{', FAILED' * fit.is_poor}")
        place = ", ".join(
            f"{own.name} = {rounded(x, last_place(axis.width, digits=2))}"
            for own, x, axis in zip(surface.parameters, surface.estimate, surface.axes, strict=True)
        )
        return [("Likelihood", f"{surface.kind}, and greatest at {place}"), ("Checks", "\n".join(checks))]

    def details(self) -> Iterator[Block]:
        model = self.result.surface.model
        for belief in self.result.beliefs:
            yield Heading(
                f"Densest credible regions of {' and '.join(model.names)}, prior {belief.posterior.prior.name}"
            )
            if belief.regions:
                table = regions_table(model, [(0, region) for region in belief.regions])
                yield replace(table, header=table.header[1:], rows=[row[1:] for row in table.rows])
            if belief.correlation:
                yield f"correlation {correlation_text(belief.correlation)}"
            if self._point:
                place, level = ", ".join(f"{x:g}" for x in self._point), belief.posterior.level_of(*self._point)
                yield f"the point ({place}) lies {contour_words(level)}"
            for marginal in belief.marginals:
                yield from belief_details(marginal.beliefs[0])
        yield from ("", self.findings())

    def json(self) -> dict[str, Any]:
        outcome = self.result
        rows = [
            {"parameter": name, **row, "joint_prior": belief.posterior.prior.name}
            for axis, name in enumerate(outcome.surface.model.names)
            for belief in outcome.beliefs
            for row in OutcomeView(belief.marginals[axis]).json()["results"]
        ]
        return surface_json(outcome.surface) | {
            "notes": outcome.notes,
            "goodness_of_fit": outcome.goodness,
            "results": rows,
            "regions": [row for belief in outcome.beliefs for row in self._region_rows(belief)],
        }

    def _region_rows(self, belief: JointBelief) -> Iterator[dict[str, Any]]:
        """A region that is refused keeps its row, with null figures."""
        extras = dict(zip(("correlation", "correlation_error"), belief.correlation or (None, None), strict=True))
        if self._point:
            extras["point_level"] = belief.posterior.level_of(*self._point)
        found = {region.level: plain(region) for region in belief.regions}
        for level in self.result.surface.model.levels:
            refused = {"prior": belief.posterior.prior.name, "cl": level, "area": None, "contours": None}
            yield found.get(level, refused) | extras

    def figure(self, look: Look) -> Any:
        from bayeslimits.reporting.figures.regions import plot_regions

        belief = self.result.beliefs[0]
        levels = [region.level for region in belief.regions]
        return plot_regions(belief.posterior, levels, point=self._point, profile=self._profile, look=look)


def contour_words(level: float) -> str:
    """Where a point lies, to the digits that a grid supports."""
    return (
        "outside the 99.9% region"
        if level > 0.999
        else f"on the {significant(100 * level, 2 + (level > 0.95))}% contour"
    )


@view_of.register(JointPriorSensitivity)
class JointPriorsView(StudyView[JointPriorSensitivity]):
    def __init__(self, result: Any, source: Surface | None = None) -> None:
        super().__init__(result)
        self._surface = source

    def subject(self) -> Facts:
        return pair_facts(self._surface.model) if self._surface else []

    def notes(self) -> Sequence[str]:
        refused = (
            f"No figures for {row.prior}: {row.reason}." for own in self.result for row in own.rows if row.reason
        )
        return list(dict.fromkeys([*(self._surface.model.notes if self._surface else ()), *refused]))

    def tables(self) -> list[Table]:
        return [_priors_table(study) for study in self.result]

    def findings(self) -> Facts:
        return [("Verdict", study.verdict) for study in self.result]

    def details(self) -> Iterator[Block]:
        for study in self.result:
            yield Heading(f"{level_text(study.level)} credible regions and limits")
            yield from (_priors_table(study), "", [("Verdict", study.verdict)])

    def json(self) -> dict[str, Any]:
        rows, regions = [], []
        for axis, parameter in enumerate(self.result[0].parameters):
            for study, row in ((own, line) for own in self.result for line in own.rows):
                shared, side = {"prior": row.prior, "cl": study.level, "reason": row.reason}, parameter.limit_side
                limit, error, shift = (*row.limits[axis], row.limit_shifts[axis]) if row.limits else (None,) * 3
                own = {f"{side}_limit": limit, f"{side}_limit_error": error, "shift": shift}
                rows.append({"parameter": parameter.name, "method": "bayes"} | shared | own)
                if not axis:
                    regions.append(shared | {"area": None, "shift": row.shift} | plain(row.region or {}))
        content = {"notes": self.notes(), "verdict": self.result[0].verdict, "results": rows, "regions": regions}
        return (surface_json(self._surface) if self._surface else {}) | content

    def figure(self, look: Look) -> Any:
        from bayeslimits.reporting.figures.regions import plot_prior_regions

        return plot_prior_regions(self.result[0], look=look)


def _priors_table(study: JointPriorSensitivity) -> Table:
    def cells(row: JointPriorRow) -> tuple[Prose, ...]:
        if not row.region:
            return row.prior, *[Number(MISSING)] * 4
        limits = (
            Digits(abs(limit) or 1.0, error, False, True, BRIEF).number(limit, own.limit_side)
            for own, (limit, error) in zip(study.parameters, row.limits, strict=True)
        )
        return row.prior, *map(Number, (area_text(row.region), f"{row.shift:+z.1%}", *limits))

    titles = (f"{own.limit_side.title()} limit on {named(own)}" for own in study.parameters)
    caption = f"The area of the {level_text(study.level)} credible region, and each limit, under each prior."
    return Table("priors", caption, ("Prior", "Area", "Shift", *titles), [cells(row) for row in study.rows])
