"""The sections of a report on two parameters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from bayeslimits.errors import NotApplicableError
from bayeslimits.reporting.figures.regions import plot_prior_regions, plot_r_surface, plot_regions
from bayeslimits.reporting.report import result_sections
from bayeslimits.reporting.report.data_sections import counts_sentence, priors_table, with_stacks
from bayeslimits.reporting.report.sections import Content, Illustration, Request
from bayeslimits.reporting.report.surface_hepdata import surface_tables
from bayeslimits.reporting.text.digits import SummaryText
from bayeslimits.reporting.text.phrases import range_text
from bayeslimits.reporting.text.prose import Number, Prose, Symbol, counted, numbers, unit_of
from bayeslimits.reporting.text.rounding import level_text
from bayeslimits.reporting.text.tables import Table
from bayeslimits.reporting.views import tables_of, view_of
from bayeslimits.reporting.views.surface import ORDINALS, area_text, contour_words, correlation_text
from bayeslimits.studies.joint_outcome import JointOutcome
from bayeslimits.studies.joint_priors import joint_prior_sensitivity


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
        notes = [note for note in outcome.notes if not note.startswith("THE MODEL")]
        warning, records = result_sections.POOR_FIT * is_poor, surface_tables(outcome)
        return Content([tuple(headline)], [drawn], tables_of(outcome), notes, warning=warning, records=records)

    def methods_paragraph(self) -> Prose:
        surface, prior = self.outcome.surface, self.outcome.beliefs[0].posterior.prior
        first, second = ((Symbol(own), f" is {range_text(own)}") for own in surface.parameters)
        each = [(f"{own.words} for ", Symbol(p)) for own, p in zip(prior.each, surface.parameters, strict=True)]
        return (
            f"The model is: {surface.model.describe()[0]}. The likelihood of ",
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

    def _inputs(self) -> Content:
        pair, tables = self.outcome.surface.model, []
        if counts := [(bin.name, *numbers(f"{bin.observed:.10g}")) for bin in pair.models[0].bins]:
            tables.append(Table("channels", "The observed events.", ("Channel", "Observed"), counts))
        lead = [counts_sentence(pair.models[0])] if counts else []
        content = Content(lead, tables=tables, facts=[("Model", "; ".join(pair.describe()))])
        return with_stacks(content, self.outcome.surface, None, self.request.look)

    def _systematics(self) -> Content:
        pair = self.outcome.surface.model
        rows = [(name, own) for name, own in pair.models[0].stated_priors().items() if name not in pair.names]
        return Content(tables=[priors_table(rows)] if rows else [])

    def _priors(self) -> Content:
        study = joint_prior_sensitivity(self.outcome.surface, None, self.request.level)
        caption = f"The {level_text(study.level)} credible region under each prior."
        drawn = Illustration("priors", caption, plot_prior_regions(study, look=self.request.look))
        return Content((study.verdict,), (drawn,), tables_of(study), view_of(study).notes())

    def _likelihood(self) -> Content:
        axes = plot_r_surface(self.outcome.beliefs[0].posterior, look=self.request.look)
        if self.outcome.surface.kind == "open":
            paragraph = "The R-function is the likelihood over its value where the experiment is insensitive."
            caption = "Lines of equal R for ", self._both, ", which need no prior."
        else:
            paragraph = "The likelihood is closed: the data all but rule out the insensitive point."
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
