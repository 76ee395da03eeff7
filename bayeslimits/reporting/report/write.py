"""The statistics section of a note: a web page, a LaTeX note, figures, tables and a HEPData submission."""

import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import MappingProxyType
from typing import Any, cast

from bayeslimits.errors import InputError, NoAnswerError, NotApplicableError, unknown
from bayeslimits.models.base import Model
from bayeslimits.reporting.look import PLAIN, Look
from bayeslimits.reporting.report import documents, result_sections, study_sections
from bayeslimits.reporting.report.folder import check_folder, write_folder
from bayeslimits.reporting.report.hepdata import files_of, submission_files
from bayeslimits.reporting.report.sections import Content, Request, Section, TooCostly
from bayeslimits.reporting.report.surface_hepdata import surface_tables
from bayeslimits.reporting.report.surface_sections import SurfaceSections
from bayeslimits.reporting.text.labels import label_parts
from bayeslimits.reporting.text.prose import as_text
from bayeslimits.reporting.views.as_json import model_json
from bayeslimits.reporting.views.base import Facts, View, view_of
from bayeslimits.results.draw_summary import nuisance_draws
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.results.surface.surface import Surface
from bayeslimits.studies.joint_outcome import summarise_surface
from bayeslimits.studies.outcome import summarise

PAGE, NOTE, MACROS = "report.html", "note.tex", "macros.tex"


@dataclass(frozen=True)
class _Plan:
    """`alone` is the command that makes a section by itself; one without it is always part of a report."""

    title: str
    make: Callable[[Request], Content]
    alone: str = ""


_PLANS = {
    "result": _Plan("Result", result_sections.result),
    "methods": _Plan("Method", result_sections.methods),
    "inputs": _Plan("Inputs", result_sections.inputs),
    "priors": _Plan("Dependence on the prior", study_sections.priors, "priors FILE"),
    "likelihood": _Plan("Likelihood and R-function", result_sections.likelihood, "run FILE --export R.csv"),
    "classical": _Plan("Classical intervals", study_sections.classical, "run FILE --method all"),
    "coverage": _Plan("Coverage", study_sections.coverage, "coverage FILE --interval upper --true START:STOP:POINTS"),
    "expected": _Plan("Expected limits", study_sections.expected, "expected FILE"),
    "impacts": _Plan("Pulls and impacts", study_sections.impacts, "impacts FILE"),
    "fit": _Plan("Goodness of fit", result_sections.fit, "run FILE"),
    "draws": _Plan("Draws and diagnostics", result_sections.draws, "run FILE --save RESULT.nc"),
    "provenance": _Plan("Reproducing this report", result_sections.provenance),
}
OPTIONAL_SECTIONS = tuple(key for key, plan in _PLANS.items() if plan.alone)


@dataclass(frozen=True)
class Report:
    """What `write_report` wrote.

    Attributes
    ----------
    folder : Path
        Where the report is.
    headline : str
        The result in a sentence or two, as the report opens with it.
    warning : str
        A warning that the model does not fit the data, or else an empty string.
    files : tuple of str
        The files, relative to `folder`.
    missing : mapping
        The reason for each section that is absent, by the section's name.
    """

    folder: Path
    headline: str
    warning: str
    files: tuple[str, ...]
    missing: Mapping[str, str]


@view_of.register(Report)
class _ReportView(View[Report]):
    def __init__(self, result: Report, model: Model | None = None) -> None:
        super().__init__(result)
        self._model = model

    def findings(self) -> Facts:
        report = self.result
        facts = [("Result", report.headline), *[("Warning", report.warning)] * bool(report.warning)]
        facts += [("Page", str(report.folder / PAGE)), ("Note", str(report.folder / NOTE))]
        return facts + [(f"No {key}", reason) for key, reason in report.missing.items()]

    def json(self) -> dict[str, Any]:
        own = {name: getattr(self.result, name) for name in ("headline", "warning", "folder", "files", "missing")}
        return (model_json(self._model) if self._model else {}) | own | {"folder": str(self.result.folder)}


def check_report(folder: str | Path, model: Model, skip: Iterable[str] = (), full: Iterable[str] = ()) -> None:
    """Raise now whatever is already known to be wrong with a report, so that no long fit is wasted."""
    for key in (key for key in (*skip, *(key for key in full if key != "all")) if key not in OPTIONAL_SECTIONS):
        raise unknown("optional section", key, OPTIONAL_SECTIONS)
    for key in set(skip) & set(full):
        raise InputError(f"the section {key} is asked for both in full and not at all")
    for parameter in (model.parameter, *model.parameters):
        label_parts(parameter)
    for variable in model.parameter.variables:
        label_parts(variable)
    check_folder(Path(folder), (PAGE, NOTE, MACROS))


def write_report(
    likelihood: Likelihood | Surface,
    folder: str | Path,
    *,
    skip: Iterable[str] = (),
    full: Iterable[str] = (),
    nuisances: Iterable[str] | None = None,
    look: Look = PLAIN,
    point: Sequence[float] | None = None,
    profile: bool = False,
    command: Sequence[str] = (),
    file_options: Sequence[str] = (),
    progress: Callable[[str], None] | None = None,
) -> Report:
    """Write the report of a fit, for its model's priors and levels.

    A failure leaves an earlier report whole, and no file is replaced unless a report wrote it.

    Parameters
    ----------
    likelihood : Likelihood or Surface
        The result of `fit` or `open_result`.
    folder : str or Path
        Where the page, the LaTeX note, the figures, the tables and the HEPData submission go.
    skip : iterable of str
        Sections to leave out: `priors`, `likelihood`, `classical`, `coverage`, `expected`, `impacts`, `fit` or `draws`.
    full : iterable of str
        Sections to compute whatever they cost, or `"all"`.
    nuisances : iterable of str, optional
        Those for the pair and trace plots. The default is the three most correlated with the parameter.
    look : Look
        The figures' style and label.
    point, profile : optional
        For two parameters, as in `plot_regions`.
    command : sequence of str
        The command line that the report gives for reproducing it.
    file_options : sequence of str
        The options that the input is read with, such as `--mass 125`, for the commands that make a missing section.
    progress : callable, optional
        Gets a line of text at each step of a long study.

    Returns
    -------
    Report
        The headline, the files, and the reason for each section that is missing.
    """
    if not isinstance(likelihood, Likelihood | Surface):
        raise InputError(f"a report needs a result from fit() or open_result(), not a {type(likelihood).__name__}")
    model, skipped, unlimited = likelihood.model, _names(skip), _names(full)
    check_report(folder, model, skipped, unlimited)
    joint = summarise_surface(likelihood) if isinstance(likelihood, Surface) else None
    outcome = joint.beliefs[0].marginals[0] if joint else summarise(cast(Likelihood, likelihood))
    chosen = _names(nuisances or ()) or None
    known = nuisance_draws(outcome.beliefs[0].draws, model.parameter)
    for name in (name for name in chosen or () if name not in known):
        raise unknown("nuisance", name, known)
    in_full = frozenset(OPTIONAL_SECTIONS if "all" in unlimited else unlimited)
    request = Request(outcome, look, in_full, chosen, tuple(command), progress or (lambda _: None))
    file = shlex.join([model.source.path if model.source else "FILE", *file_options])
    if joint:
        own = SurfaceSections(joint, request, point, profile)
        plans = {key: replace(plan, make=own.maker(key)) for key, plan in _PLANS.items()}
        names, hepdata = (
            " and ".join(joint.surface.model.names),
            files_of(surface_tables(joint), own.methods_paragraph()),
        )
    else:
        plans, names, hepdata = _PLANS, model.parameter.name, submission_files(outcome)
    sections = [_section(key, plan, request, file, is_skipped=key in skipped) for key, plan in plans.items()]
    files = _files(model.title or f"Bayesian analysis of {names}", sections, hepdata)
    write_folder(Path(folder), files)
    result, missing = sections[0].content, {section.key: section.missing for section in sections if section.missing}
    return Report(Path(folder), as_text(result.paragraphs[0]), result.warning, tuple(files), MappingProxyType(missing))


def _names(given: Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(dict.fromkeys(given))


def _section(key: str, plan: _Plan, request: Request, file: str, *, is_skipped: bool) -> Section:
    alone = "bayeslimits " + plan.alone.replace("FILE", file)
    if not plan.alone:
        return Section(key, plan.title, plan.make(request))
    if is_skipped:
        return Section(key, plan.title, Content(), "Left out on request.", alone)
    try:
        return Section(key, plan.title, plan.make(request))
    except TooCostly as error:
        again = shlex.join([*request.command, "--full", key]) if request.command else f"write_report(..., full={key!r})"
        reason, command = f"Too costly by default: {error}. Ask for it in full.", again
    except NotApplicableError as error:
        reason = f"Does not apply: {str(error).rstrip('.')}."
        command = f"bayeslimits {plan.alone}"
    except (InputError, NoAnswerError) as error:
        reason, command = f"No answer: {str(error).rstrip('.')}.", alone
    return Section(key, plan.title, Content(), reason, command)


def _files(title: str, sections: Sequence[Section], hepdata: Mapping[str, str]) -> dict[str, bytes]:
    texts = {
        PAGE: documents.page(title, sections),
        NOTE: documents.note(title, sections),
        MACROS: documents.macros(sections),
        **{f"hepdata/{name}": text for name, text in hepdata.items()},
    }
    for table in (table for section in sections for table in section.content.tables):
        forms = {"tex": table.to_latex(), "md": table.to_markdown(), "csv": table.to_csv()}
        texts |= {f"tables/{table.name}.{kind}": text for kind, text in forms.items()}
    # A file's name on the command line need not be valid Unicode.
    files = {name: text.encode(errors="replace") for name, text in texts.items()}
    for figure in (figure for section in sections for figure in section.content.figures):
        files |= {f"figures/{figure.name}.{kind}": content for kind, content in figure.files.items()}
    return files
