"""The sections of a report on two parameters."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from bayeslimits.errors import NotApplicableError
from bayeslimits.models.base import Model
from bayeslimits.models.holding import with_fixed
from bayeslimits.reporting.figures.regions import plot_prior_regions, plot_r_surface, plot_regions
from bayeslimits.reporting.report import result_sections
from bayeslimits.reporting.report.data_sections import data_of, with_stacks
from bayeslimits.reporting.report.model_words import pair_sentences
from bayeslimits.reporting.report.sections import Content, Illustration, Request
from bayeslimits.reporting.report.surface_hepdata import surface_tables
from bayeslimits.reporting.report.systematics_section import priors_of, systematics_of
from bayeslimits.reporting.report.yields import Yields, signal_scale
from bayeslimits.reporting.text.digits import SummaryText
from bayeslimits.reporting.text.phrases import range_text
from bayeslimits.reporting.text.prose import Number, Prose, Symbol, counted, spaced, stated, unit_of
from bayeslimits.reporting.text.rounding import level_text
from bayeslimits.reporting.views import tables_of, view_of
from bayeslimits.reporting.views.surface import ORDINALS, area_text, contour_words, correlation_text
from bayeslimits.studies.joint_outcome import JointOutcome
from bayeslimits.studies.joint_priors import joint_prior_sensitivity
from bayeslimits.studies.outcome import POOR_FIT as ALARM


@dataclass(frozen=True)
class SurfaceSections:
    """`request` is that of the first parameter's marginal, under the first prior."""

    outcome: JointOutcome
    request: Request
    point: Sequence[float] | None
    profile: bool

    def maker(self, key: str) -> Callable[[Request], Content]:
        """What makes a section, in the form that a report on one parameter has."""
        makers = {
            "result": self._result,
            "methods": self._methods,
            "inputs": self._inputs,
            "systematics": self._systematics,
            "priors": self._priors,
            "likelihood": self._likelihood,
            "fit": self._fit,
            "draws": lambda: result_sections.draws(self.request),
            "provenance": self._provenance,
        }

        def make(_: Request) -> Content:
            if key not in makers:
                raise self.outcome.surface.model.needs_one("this section")
            return makers[key]()

        return make

    @property
    def _both(self) -> Prose:
        first, second = map(Symbol, self.outcome.surface.parameters)
        return first, " and ", second

    def _result(self) -> Content:
        outcome, belief, level = self.outcome, self.outcome.beliefs[0], self.request.level
        posterior, levels = belief.posterior, [region.level for region in belief.regions]
        headline: list[Prose] = [f"With the {posterior.prior.name} prior, the ", Number(level_text(level), "Level")]
        for axis, (own, ordinal) in enumerate(zip(outcome.surface.parameters, ORDINALS, strict=True)):
            interval = Number(
                SummaryText(posterior.marginal(axis).summary(level), False).shortest(), f"Interval{ordinal}"
            )
            lead = ", and that for " if axis else " credible region of highest density for "
            headline += [lead, Symbol(own), " is ", interval, unit_of(own)]
        headline.append(", each with the other integrated out.")
        for region in (region for region in belief.regions if region.level == level):
            headline += [" The joint region has the area ", Number(area_text(region), "Area"), ", in "]
            headline += [counted(region.pieces, "piece", "Pieces"), "."]
        if belief.correlation:
            headline += [" The correlation is ", Number(correlation_text(belief.correlation), "Correlation"), "."]
        if self.point is not None:
            headline.append(f" The reference point lies {contour_words(posterior.level_of(*self.point))}.")
        axes = plot_regions(posterior, levels, point=self.point, profile=self.profile, look=self.request.look)
        drawn = Illustration("regions", ("The credible regions of ", self._both, ", and their marginals."), axes)
        is_poor = bool(outcome.goodness and outcome.goodness.is_poor)
        notes = [note for note in outcome.notes if note != ALARM]
        warning, records = result_sections.POOR_FIT * is_poor, surface_tables(outcome)
        return Content([tuple(headline)], [drawn], tables_of(outcome), notes, warning=warning, records=records)

    def methods_paragraph(self) -> Prose:
        surface, prior = self.outcome.surface, self.outcome.beliefs[0].posterior.prior
        first, second = ((Symbol(own), f" is {range_text(own)}") for own in surface.parameters)
        each = [(f"{own.words} for ", Symbol(p)) for own, p in zip(prior.each, surface.parameters, strict=True)]
        return (
            spaced(pair_sentences(self._held, self._both, surface.model.describe()[0])),
            " The likelihood of ",
            self._both,
            " is computed on a grid of points and interpolated between them",
            ", with every nuisance parameter integrated out under its prior. "
            if surface.diagnostics.nuisances
            else ". ",
            ("The range of ", first, ", and that of ", second, ". "),
            f"The prior is {prior.name}. " if prior.joint else ("The prior is ", each[0], ", and ", each[1], ". "),
            "Each region is the smallest that holds its probability. Limits and intervals are read from the marginal "
            "posteriors, and are rounded outwards.",
        )

    def _methods(self) -> Content:
        return Content((self.methods_paragraph(),))

    @cached_property
    def _second(self) -> Number:
        """The second parameter's best fit, as the text gives it."""
        second, best = self.outcome.surface.parameters[1], self.outcome.surface.estimate[1]
        return stated(min(max(float(f"{best:.3g}"), second.lower), second.upper))

    @cached_property
    def _held(self) -> Model:
        """The first parameter's model. If it has counts, the second is held at its best fit."""
        pair, value = self.outcome.surface.model, float(self._second.text)
        can_hold = bool(pair.models[0].bins) and math.isfinite(value)
        return with_fixed(pair.models[0], {pair.names[1]: value}) if can_hold else pair.models[0]

    @cached_property
    def _yields(self) -> Yields | None:
        if not self._held.bins or self.outcome.surface.parameters[1].name in self._held.constraints:
            return None
        with suppress(NotApplicableError):
            return Yields(self._held, signal_scale(self.request.likelihood))
        return None

    def _with_second_held(self, content: Content) -> Content:
        own = self.outcome.surface.parameters[1]
        second = Symbol(own), " = ", self._second, unit_of(own), ", its best fit"
        words = [("The expected events are tabulated for ", second, ".")] * bool(self._yields and content.tables)
        return replace(content, paragraphs=[spaced([*content.paragraphs, *words])])

    def _inputs(self) -> Content:
        content = self._with_second_held(data_of(self._held, self._yields))
        return with_stacks(content, self.outcome.surface, None, self.request.look)

    def _systematics(self) -> Content:
        pair = self.outcome.surface.model
        if not (priors := {name: own for name, own in self._held.stated_priors().items() if name not in pair.names}):
            return Content()
        if not self._yields:
            return priors_of(priors)
        return self._with_second_held(systematics_of(self._held, self._yields, self._yields.scale))

    def _priors(self) -> Content:
        study = joint_prior_sensitivity(self.outcome.surface, None, self.request.level)
        caption = f"The {level_text(study.level)} credible region under each prior."
        drawn = Illustration("priors", caption, plot_prior_regions(study, look=self.request.look))
        return Content((study.verdict,), (drawn,), tables_of(study), view_of(study).notes())

    def _likelihood(self) -> Content:
        axes = plot_r_surface(self.outcome.beliefs[0].posterior, look=self.request.look)
        if self.outcome.surface.kind == "open":
            paragraph = result_sections.r_function_words(self.outcome.surface.parameters)
            caption = "Lines of equal R for ", self._both, ", which need no prior."
        else:
            paragraph = (
                "The data all but rule out the point where ",
                result_sections.null_words(self.outcome.surface.parameters),
                ".",
            )
            caption = "Lines of equal likelihood for ", self._both, ", which need no prior."
        return Content((paragraph,), (Illustration("likelihood", caption, axes),))

    def _fit(self) -> Content:
        if self.outcome.goodness is None:
            raise NotApplicableError("goodness of fit needs the original input, and a model that can repeat its data")
        own = replace(self.request.outcome, goodness=self.outcome.goodness)
        content = result_sections.fit(replace(self.request, outcome=own))
        return replace(content, notes=["Both parameters have flat priors in this check."])

    def _provenance(self) -> Content:
        own = replace(self.request.outcome, likelihood=self.outcome.surface.axes[0])
        return result_sections.provenance(replace(self.request, outcome=own))
